package test

import (
	"encoding/json"
	"fmt"

	"github.com/stretchr/testify/require"

	"github.com/cfnkube/cfnkube/internal/sandbox/cfn"
)

// manifest is a resource of our type, named App.
func (w *world) manifest(objects ...string) cfn.Resource {
	list := []any{}
	for _, text := range objects {
		list = append(list, w.object(text).Object)
	}
	text, err := json.Marshal(list)
	require.NoError(w.t, err)
	return cfn.Resource{Name: "App", Type: "Custom::KubernetesManifest", Properties: cfn.Properties{"ClusterName": w.name, "Manifest": string(text)}}
}

const pruneLabel = "aws.cdk.eks/prune-c8aa"

// cdkManifest is a resource as CDK synthesizes it, with pruning on.
func (w *world) cdkManifest(objects ...string) cfn.Resource {
	labelledObjects := make([]string, len(objects))
	for i, text := range objects {
		labelledObjects[i] = w.labelled(text)
	}
	r := with(w.manifest(labelledObjects...), "PruneLabel", pruneLabel)
	r.Type = "Custom::AWSCDK-EKS-KubernetesResource"
	return r
}

func (w *world) labelled(text string) string {
	obj := w.object(text)
	obj.SetLabels(map[string]string{pruneLabel: ""})
	data, err := json.Marshal(obj.Object)
	require.NoError(w.t, err)
	return string(data)
}

const cdkID = "0b7c3f0e-5d0a-4a53-9c1e-7f2d6b8a9e41"

// madeByCDK leaves the stack and the cluster as CDK's handler would have.
func (w *world) madeByCDK(objects ...string) {
	for _, text := range objects {
		w.createLikeKubectl(w.labelled(text))
	}
	w.Import(w.cdkManifest(objects...), cdkID)
}

func configMap(name, value string) string {
	return fmt.Sprintf(`{apiVersion: v1, kind: ConfigMap, metadata: {name: %s}, data: {v: %q}}`, name, value)
}

// deployment takes further members of the spec and of the one container.
func deployment(spec, container string) string {
	return `{apiVersion: apps/v1, kind: Deployment, metadata: {name: web}, spec: {selector: {matchLabels: {app: web}},
		template: {metadata: {labels: {app: web}}, spec: {containers: [{name: web, image: nginx, ` + container + `}]}}, ` + spec + `}}`
}

var (
	web = deployment("", "")
	// invalid is refused by the API server, in a later stage than any ConfigMap.
	invalid = deployment("replicas: -1", "")
)

func container(path ...any) []any {
	return append([]any{"spec", "template", "spec", "containers", 0}, path...)
}

func namespace(name string) string {
	return `{apiVersion: v1, kind: Namespace, metadata: {name: ` + name + `}}`
}

// crd defines Widget in a group of the world's own.
func crd(versions string) string {
	return `{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: widgets.$NS.example.com},
		spec: {group: $NS.example.com, scope: Namespaced, names: {kind: Widget, plural: widgets}, versions: [` + versions + `]}}`
}

func crdVersion(name string, served, storage bool, specProperties string) string {
	return fmt.Sprintf(`{name: %s, served: %t, storage: %t,
		schema: {openAPIV3Schema: {type: object, properties: {spec: {type: object, properties: {size: {type: integer}, %s}}}}}}`,
		name, served, storage, specProperties)
}

var widgetCRD = crd(crdVersion("v1", true, true, ""))

func widget(version, spec string) string {
	return `{apiVersion: $NS.example.com/` + version + `, kind: Widget, metadata: {name: one}, spec: {` + spec + `}}`
}

// deadWebhook fails every write of a ConfigMap in the world's namespace. Nothing listens on port 1.
const deadWebhook = `{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingWebhookConfiguration, metadata: {name: $NS},
	webhooks: [{name: dead.example.com, admissionReviewVersions: [v1], sideEffects: None, clientConfig: {url: "https://127.0.0.1:1/"},
	namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: $NS}},
	rules: [{apiGroups: [""], apiVersions: [v1], resources: [configmaps], operations: [CREATE, UPDATE, DELETE]}]}]}`
