package test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/yaml"

	"github.com/cfnkube/cfnkube/internal/sandbox"
)

// cluster is an administrator's view of one namespace, which shares no code with the functions.
//
// Objects are written as YAML in which $NS stands for the namespace, and are named by such text too.
type cluster struct {
	tb        testing.TB
	rest      *rest.RESTClient
	dynamic   dynamic.Interface
	namespace string
}

func connect(t testing.TB, c *sandbox.Cluster, namespace string) *cluster {
	client, err := rest.UnversionedRESTClientFor(dynamic.ConfigFor(c.Config))
	require.NoError(t, err)
	view := &cluster{tb: t, rest: client, dynamic: dynamic.New(client), namespace: namespace}
	view.create(`{apiVersion: v1, kind: Namespace, metadata: {name: $NS}}`)
	return view
}

// object parses text, and puts it in the namespace unless it names one, or "" for none.
func (c *cluster) object(text string) *unstructured.Unstructured {
	c.tb.Helper()
	data := []byte(strings.ReplaceAll(text, "$NS", c.namespace))
	if !json.Valid(data) {
		var err error
		data, err = yaml.YAMLToJSON([]byte(strings.ReplaceAll(string(data), "\t", " ")))
		require.NoError(c.tb, err, text)
	}
	obj := &unstructured.Unstructured{}
	require.NoError(c.tb, utiljson.Unmarshal(data, &obj.Object))
	if _, ok, _ := unstructured.NestedFieldNoCopy(obj.Object, "metadata", "namespace"); !ok {
		obj.SetNamespace(c.namespace)
	}
	return obj
}

// resource returns nil if the kind is not served.
func (c *cluster) resource(obj *unstructured.Unstructured) dynamic.ResourceInterface {
	c.tb.Helper()
	gvk := obj.GroupVersionKind()
	path := "/apis/" + obj.GetAPIVersion()
	if gvk.Group == "" {
		path = "/api/v1"
	}
	body, err := c.rest.Get().AbsPath(path).DoRaw(c.tb.Context())
	if apierrors.IsNotFound(err) {
		return nil
	}
	require.NoError(c.tb, err)
	var list metav1.APIResourceList
	require.NoError(c.tb, json.Unmarshal(body, &list))
	for _, r := range list.APIResources {
		if r.Kind == gvk.Kind && !strings.Contains(r.Name, "/") {
			client := c.dynamic.Resource(gvk.GroupVersion().WithResource(r.Name))
			if !r.Namespaced {
				return client
			}
			if obj.GetNamespace() == "" {
				return client.Namespace("default")
			}
			return client.Namespace(obj.GetNamespace())
		}
	}
	return nil
}

func (c *cluster) create(text string) { c.tb.Helper(); c.createAs("someone", c.object(text)) }

func (c *cluster) createAs(manager string, obj *unstructured.Unstructured) {
	c.tb.Helper()
	eventually(c.tb, func() bool { return c.resource(obj) != nil })
	_, err := c.resource(obj).Create(c.tb.Context(), obj, metav1.CreateOptions{FieldManager: manager})
	require.NoError(c.tb, err)
}

// createLikeKubectl does what kubectl create --save-config does, as CDK's handler calls it.
func (c *cluster) createLikeKubectl(text string) {
	c.tb.Helper()
	obj := c.object(text)
	config, err := json.Marshal(obj.Object)
	require.NoError(c.tb, err)
	obj.SetAnnotations(map[string]string{"kubectl.kubernetes.io/last-applied-configuration": string(config)})
	c.createAs("kubectl-create", obj)
}

// get returns nil if the object is not there.
func (c *cluster) get(text string) *unstructured.Unstructured {
	c.tb.Helper()
	obj := c.object(text)
	resource := c.resource(obj)
	if resource == nil {
		return nil
	}
	live, err := resource.Get(c.tb.Context(), obj.GetName(), metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return nil
	}
	require.NoError(c.tb, err)
	return live
}

// field returns a field of an object that must exist. The path's elements are keys and list indexes.
func (c *cluster) field(text string, path ...any) any {
	c.tb.Helper()
	live := c.get(text)
	require.NotNil(c.tb, live, "%s is not there", text)
	var node any = live.Object
	for _, step := range path {
		switch parent := node.(type) {
		case map[string]any:
			node = parent[fmt.Sprint(step)]
		case []any:
			index, _ := step.(int)
			node = parent[index]
		}
	}
	return node
}

// json returns a field as JSON, for comparing with require.JSONEq.
func (c *cluster) json(text string, path ...any) string {
	c.tb.Helper()
	data, err := json.Marshal(c.field(text, path...))
	require.NoError(c.tb, err)
	return string(data)
}

// edit applies a merge patch as someone else.
func (c *cluster) edit(text, patch string, subresource ...string) {
	c.tb.Helper()
	obj := c.object(text)
	body, err := yaml.YAMLToJSON([]byte(strings.ReplaceAll(patch, "\t", " ")))
	require.NoError(c.tb, err)
	_, err = c.resource(obj).Patch(c.tb.Context(), obj.GetName(), types.MergePatchType, body, metav1.PatchOptions{FieldManager: "someone"}, subresource...)
	require.NoError(c.tb, err)
}

func (c *cluster) remove(text string) {
	c.tb.Helper()
	obj := c.object(text)
	require.NoError(c.tb, c.resource(obj).Delete(c.tb.Context(), obj.GetName(), metav1.DeleteOptions{}))
}

// value returns a ConfigMap's key "v", or "gone".
func (c *cluster) value(name string) string {
	c.tb.Helper()
	if c.get(configMap(name, "")) == nil {
		return "gone"
	}
	return fmt.Sprint(c.field(configMap(name, ""), "data", "v"))
}

func (c *cluster) claims(text string) any {
	c.tb.Helper()
	return c.field(text, "metadata", "annotations", "cfnkube.io/claims")
}
