// Package helmrender renders a chart with Helm's engine, ahead of Helm's action. An action would not let the values be
// settled after merging, and its post-rendering rewrites every document by the rules of another version of YAML.
package helmrender

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"text/template"

	"helm.sh/helm/v4/pkg/action"
	"helm.sh/helm/v4/pkg/chart/common"
	"helm.sh/helm/v4/pkg/chart/common/util"
	chart "helm.sh/helm/v4/pkg/chart/v2"
	chartutil "helm.sh/helm/v4/pkg/chart/v2/util"
	"helm.sh/helm/v4/pkg/engine"
)

// Files are what templates have rendered, by paths such as web/templates/service.yaml.
type Files = map[string]string

// Render takes an action's steps up to its templates. Like an action, it rewrites the chart for its enabled subcharts.
func Render(
	ctx context.Context, cfg *action.Configuration, c *chart.Chart, given map[string]any, release common.ReleaseOptions,
) (Files, error) {
	if err := chartutil.ProcessDependencies(c, given); err != nil {
		return nil, fmt.Errorf("chart dependencies processing failed: %w", err)
	}
	top, err := util.ToRenderValuesWithSchemaValidation(c, given, release, cfg.Capabilities, true)
	if err != nil {
		return nil, err
	}
	values, err := validValues(c, given)
	if err != nil {
		return nil, err
	}
	wanted, version := c.Metadata.KubeVersion, cfg.Capabilities.KubeVersion
	if wanted != "" && !chartutil.IsCompatibleRange(wanted, version.String()) {
		return nil, fmt.Errorf("chart requires kubeVersion: %s which is incompatible with Kubernetes %s", wanted, version.Version)
	}
	cluster, err := cfg.RESTClientGetter.ToRESTConfig()
	if err != nil {
		return nil, err
	}
	e := engine.New(cluster)
	e.CustomTemplateFuncs = template.FuncMap{"printf": printf}
	top["Values"] = common.Values(values)
	return e.RenderWithContext(ctx, c, top)
}

// StandIn returns a chart of the same name that renders just these files, whatever its values.
func StandIn(c *chart.Chart, files Files) *chart.Chart {
	standIn := &chart.Chart{Metadata: &chart.Metadata{APIVersion: chart.APIVersionV2, Name: c.Name(), Version: c.Metadata.Version}}
	for path, text := range files {
		name := strings.TrimPrefix(path, c.Name()+"/")
		standIn.Files = append(standIn.Files, &common.File{Name: name, Data: []byte(text)})
		standIn.Templates = append(standIn.Templates, &common.File{Name: name, Data: []byte("{{ .Files.Get " + strconv.Quote(name) + " }}")})
	}
	return standIn
}
