package helmkube

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"path"
	"slices"
	"strings"

	sdk "helm.sh/helm/v4/pkg/kube"
	releasev1 "helm.sh/helm/v4/pkg/release/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	utilyaml "k8s.io/apimachinery/pkg/util/yaml"
	"k8s.io/cli-runtime/pkg/resource"
	"k8s.io/client-go/rest"

	"github.com/cfnkube/cfnkube/internal/cluster/holding"
	"github.com/cfnkube/cfnkube/internal/parallel"
	"github.com/cfnkube/cfnkube/pkg/kube"
)

// Parse splits a manifest into objects, and unwraps lists.
func Parse(manifest io.Reader) (objects []*unstructured.Unstructured, err error) {
	for dec := utilyaml.NewYAMLOrJSONDecoder(manifest, 4096); ; {
		var document runtime.RawExtension
		if err := dec.Decode(&document); errors.Is(err, io.EOF) {
			return objects, nil
		} else if err != nil {
			return nil, err
		}
		var tree any
		if raw := bytes.TrimSpace(document.Raw); len(raw) > 0 {
			if err := utiljson.Unmarshal(raw, &tree); err != nil {
				return nil, err
			}
		}
		if objects, err = flatten(objects, tree); err != nil {
			return nil, err
		}
	}
}

func flatten(objects []*unstructured.Unstructured, tree any) (_ []*unstructured.Unstructured, err error) {
	fields, _ := tree.(map[string]any)
	obj := &unstructured.Unstructured{Object: fields}
	switch items, isList := fields["items"].([]any); {
	case tree == nil, obj.GetKind() == "List" && !isList:
	case isList && strings.HasSuffix(obj.GetKind(), "List"):
		for _, item := range items {
			if objects, err = flatten(objects, item); err != nil {
				return nil, err
			}
		}
	case obj.GetKind() == "" || obj.GetAPIVersion() == "":
		return nil, fmt.Errorf("a document (kind %q, name %q) lacks its apiVersion or its kind", obj.GetKind(), obj.GetName())
	default:
		objects = append(objects, obj)
	}
	return objects, nil
}

// Build finds the kinds of a manifest's objects. Helm asks for validation of just those that it is about
// to write, and their kinds are waited for. Any others are found in whichever version is served, or left
// out if the kind is gone, so that a removed API never blocks an upgrade or a Delete.
func (c *Client) Build(manifest io.Reader, toWrite bool) (sdk.ResourceList, error) {
	if c.halted != nil {
		return nil, c.halted
	}
	objects, err := c.parse(manifest)
	if err != nil || c.RenderOnly {
		return nil, err
	}
	if rendered := c.Rendered; rendered != nil {
		c.Rendered = nil
		c.halted = rendered()
		if c.halted != nil {
			return nil, c.halted
		}
	}
	var wanted []*unstructured.Unstructured
	for _, obj := range objects {
		if c.Uninstall == nil || isHook(obj) {
			wanted = append(wanted, obj)
		}
	}
	list, err := c.locate(wanted, toWrite)
	if err == nil && toWrite && c.Edit != nil { // only now are their kinds known to be served
		for _, obj := range wanted {
			c.Edit(obj)
		}
	}
	if toWrite && len(list) > 0 && !isHook(list[0].Object) {
		c.readAhead(refsOf(list)) // Helm is about to look for what is in the way
		return list, c.refuseBorrowers(list)
	}
	return list, err
}

// parse reads each manifest once, of the several times that an action builds it.
func (c *Client) parse(manifest io.Reader) ([]*unstructured.Unstructured, error) {
	text, err := io.ReadAll(manifest)
	if err != nil {
		return nil, err
	}
	digest := sha256.Sum256(text)
	if c.parsed[digest] == nil {
		if c.parsed[digest], err = Parse(bytes.NewReader(text)); err != nil {
			return nil, err
		}
	}
	objects := slices.Clone(c.parsed[digest])
	for i, obj := range objects {
		objects[i] = obj.DeepCopy()
	}
	return objects, nil
}

func isHook(obj runtime.Object) bool {
	annotations, _ := meta.NewAccessor().Annotations(obj)
	return annotations[releasev1.HookAnnotation] != ""
}

func (c *Client) locate(objects []*unstructured.Unstructured, toWrite bool) (list sdk.ResourceList, err error) {
	client := c.release.Client
	kinds := findKinds(c.ctx, objects, func(ctx context.Context, gvk schema.GroupVersionKind) (kube.Resource, error) {
		if toWrite {
			if kind, err := client.Resolve(ctx, gvk); err == nil || !c.Actor.Returning {
				return kind, err
			}
		}
		return client.Find(ctx, gvk)
	})
	for _, obj := range objects {
		kind, err := kinds(obj)
		if errors.Is(err, kube.ErrNoKind) && (!toWrite || c.Actor.Returning) {
			if toWrite {
				c.Warn(holding.LeftUnserved, "why", err.Error())
			}
			continue
		}
		if err != nil {
			return nil, fmt.Errorf("%s %s: %w", obj.GetKind(), obj.GetName(), err)
		}
		info, err := c.info(kind, obj)
		if err != nil {
			return nil, err
		}
		list = append(list, info)
	}
	return list, nil
}

// findKinds asks about all the objects' kinds at once.
func findKinds(
	ctx context.Context, objects []*unstructured.Unstructured, find func(context.Context, schema.GroupVersionKind) (kube.Resource, error),
) func(*unstructured.Unstructured) (kube.Resource, error) {
	kinds := map[schema.GroupVersionKind]*parallel.Future[kube.Resource]{}
	for _, obj := range objects {
		if gvk := obj.GroupVersionKind(); kinds[gvk] == nil {
			kinds[gvk] = parallel.Start(ctx, func(ctx context.Context) (kube.Resource, error) { return find(ctx, gvk) })
		}
	}
	return func(obj *unstructured.Unstructured) (kube.Resource, error) {
		return kinds[obj.GroupVersionKind()].Wait()
	}
}

// Refs names those of a manifest's objects that can be found at the first try, the last one first, as they are deleted.
func (r Release) Refs(ctx context.Context, manifest string) (refs []kube.Ref, _ error) {
	objects, err := Parse(strings.NewReader(manifest))
	kinds := findKinds(ctx, objects, r.Client.Once().Find)
	for _, obj := range slices.Backward(objects) {
		if kind, err := kinds(obj); err == nil {
			refs = append(refs, kind.Ref(cmp.Or(obj.GetNamespace(), r.Namespace), obj.GetName()))
		}
	}
	return refs, err
}

func (c *Client) info(kind kube.Resource, obj *unstructured.Unstructured) (*resource.Info, error) {
	plural := kind.GroupVersion().WithResource(kind.Plural)
	mapping := &meta.RESTMapping{Resource: plural, GroupVersionKind: kind.GroupVersionKind, Scope: meta.RESTScopeNamespace}
	if !kind.Namespaced {
		mapping.Scope = meta.RESTScopeRoot
		obj.SetNamespace("")
	} else if obj.GetNamespace() == "" {
		obj.SetNamespace(c.release.Namespace)
	}
	config := rest.CopyConfig(c.config)
	config.Transport = recalling{c, kind.Ref(obj.GetNamespace(), obj.GetName())}
	config.ContentConfig = resource.UnstructuredPlusDefaultContentConfig()
	config.GroupVersion, config.APIPath = new(kind.GroupVersion()), "/apis"
	if kind.Group == "" {
		config.APIPath = "/api"
	}
	client, err := rest.RESTClientFor(config)
	if err != nil {
		return nil, fmt.Errorf("%s %s: %w", kind.Kind, path.Join(obj.GetNamespace(), obj.GetName()), err)
	}
	return &resource.Info{Client: client, Mapping: mapping, Namespace: obj.GetNamespace(), Name: obj.GetName(), Object: obj}, nil
}

func refOf(info *resource.Info) kube.Ref {
	m := info.Mapping
	kind := kube.Resource{GroupVersionKind: m.GroupVersionKind, Plural: m.Resource.Resource, Namespaced: info.Namespaced()}
	return kind.Ref(info.Namespace, info.Name)
}

func objectOf(info *resource.Info) *unstructured.Unstructured {
	obj, _ := info.Object.(*unstructured.Unstructured) // Build makes no other
	return obj
}

// copyOf is needed because Helm overwrites an object with the server's reply.
func copyOf(list sdk.ResourceList) (copied sdk.ResourceList) {
	for _, info := range list {
		twin := *info
		twin.Object = info.Object.DeepCopyObject()
		copied = append(copied, &twin)
	}
	return copied
}
