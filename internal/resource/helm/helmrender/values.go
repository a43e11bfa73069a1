package helmrender

import (
	"fmt"
	"slices"

	"helm.sh/helm/v4/pkg/chart/common"
	"helm.sh/helm/v4/pkg/chart/common/util"
	chart "helm.sh/helm/v4/pkg/chart/v2"
	"helm.sh/helm/v4/pkg/chart/v2/loader"

	"github.com/cfnkube/cfnkube/internal/input/schematypes"
)

// validValues returns what the templates see. The nulls of values.yaml are among them, as they were until Helm 4.2 began
// to drop them. A chart whose schema accepts its values only without them was written for that Helm, and gets its way.
func validValues(c *chart.Chart, given map[string]any) (map[string]any, error) {
	values := copyOf(given)
	addDefaults(values, c)
	invalid := util.ValidateAgainstSchema(c, values)
	if invalid == nil {
		return values, nil
	}
	if values, err := util.CoalesceValues(c, given); err == nil && util.ValidateAgainstSchema(c, values) == nil {
		return values, nil
	}
	return nil, fmt.Errorf("values don't meet the specifications of the schema(s) in the following chart(s):\n%w", invalid)
}

// addDefaults completes the values of a chart and of its subcharts.
func addDefaults(values map[string]any, c *chart.Chart) {
	for key, byDefault := range copyOf(c.Values) {
		forSubchart := slices.ContainsFunc(c.Dependencies(), func(sub *chart.Chart) bool { return sub.Name() == key })
		if forSubchart && isMap(byDefault) && isMap(values[key]) {
			// The nulls stay until they have met the subchart's own defaults.
			values[key] = loader.MergeMaps(asMap(byDefault), asMap(values[key]))
			continue
		}
		addDefault(values, key, byDefault)
	}
	for _, sub := range c.Dependencies() {
		inner := copyOf(asMap(values[sub.Name()]))
		inner[common.GlobalKey] = inherit(asMap(inner[common.GlobalKey]), asMap(values[common.GlobalKey]))
		addDefaults(inner, sub)
		values[sub.Name()] = inner
	}
}

func addDefault(values map[string]any, key string, byDefault any) {
	switch value, given := values[key]; {
	case !given:
		values[key] = byDefault
	case value == nil:
		delete(values, key)
	case isMap(value):
		for key, byDefault := range asMap(byDefault) {
			addDefault(asMap(value), key, byDefault)
		}
	}
}

// inherit puts a parent's globals over a subchart's, except where only one of the two is a map.
func inherit(own, parents map[string]any) map[string]any {
	parents = copyOf(parents)
	for key, value := range own {
		if value != nil && isMap(value) != isMap(parents[key]) {
			delete(parents, key)
		}
	}
	return loader.MergeMaps(own, parents)
}

func isMap(value any) bool { return asMap(value) != nil }

func asMap(value any) map[string]any {
	fields, _ := value.(map[string]any)
	return fields
}

// copyOf returns a deep copy, which is never nil.
func copyOf(values map[string]any) map[string]any {
	if values == nil {
		return map[string]any{}
	}
	return asMap(schematypes.Replace(values, nil, nil, func(s schematypes.Scalar) any { return s.Value }))
}
