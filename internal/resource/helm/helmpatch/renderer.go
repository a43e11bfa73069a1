package helmpatch

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	jsonpatch "gopkg.in/evanphx/json-patch.v4" // Kustomize's, whose replace may add a member
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	"sigs.k8s.io/kustomize/api/resmap"
)

// Renderer patches what a chart has rendered.
type Renderer struct {
	Patches []Patch
	// Namespace is the release's, which an object or a patch that names none is in.
	Namespace string
	// Unmatched may forgive a patch that matches nothing, by returning nil.
	Unmatched func(error) error
}

// Run applies the patches in order, each to what those before it have left.
func (r Renderer) Run(files map[string]string) (map[string]string, error) {
	documents := documentsOf(files)
	for _, p := range r.Patches {
		if err := r.apply(p, documents); err != nil {
			return nil, fmt.Errorf("Patches item %d: %w", p.item, err) //nolint:staticcheck // a property's name
		}
	}
	return rewritten(files, documents)
}

func (r Renderer) apply(p Patch, documents []*document) error {
	var others []*unstructured.Unstructured
	var unreadable error
	matched := false
	for _, d := range documents {
		for _, obj := range d.objects {
			matches, err := r.matches(p, obj)
			if err != nil {
				return err
			}
			if !matches {
				others = append(others, obj)
				continue
			}
			patched, err := p.applyTo(obj)
			if err != nil {
				return fmt.Errorf("%s: %w", nameOf(obj), err)
			}
			obj.Object, d.patched, matched = patched, true, true
		}
		d.objects = slices.DeleteFunc(d.objects, func(obj *unstructured.Unstructured) bool { return obj.Object == nil })
		unreadable = cmp.Or(unreadable, d.unreadable)
	}
	if matched {
		return nil
	}
	return r.Unmatched(cmp.Or(unreadable, fmt.Errorf("it matches nothing that the chart renders; %s", p.candidates(others))))
}

func nameOf(obj *unstructured.Unstructured) string {
	return obj.GetKind() + " " + path.Join(obj.GetNamespace(), obj.GetName())
}

// matches asks about one object at a time, since Kustomize refuses a set in which two hooks have one name.
func (r Renderer) matches(p Patch, obj *unstructured.Unstructured) (bool, error) {
	head := new(trees).resource(map[string]any{"apiVersion": obj.GetAPIVersion(), "kind": obj.GetKind(), "metadata": obj.Object["metadata"]})
	namespace := cmp.Or(obj.GetNamespace(), r.Namespace)
	if p.target == nil {
		named := unstructured.Unstructured{Object: p.strategic}
		sameNamespace := cmp.Or(named.GetNamespace(), r.Namespace) == namespace || head.GetGvk().IsClusterScoped()
		return sameNamespace && named.GetAPIVersion() == obj.GetAPIVersion() && named.GetKind() == obj.GetKind() &&
			named.GetName() == obj.GetName(), nil
	}
	one := resmap.New()
	if err := errors.Join(head.SetNamespace(namespace), one.Append(head)); err != nil {
		return false, err
	}
	found, err := one.Select(*p.target)
	return len(found) > 0, err
}

// applyTo returns the patched object, or nil for one that is deleted.
func (p Patch) applyTo(obj *unstructured.Unstructured) (map[string]any, error) {
	if p.strategic == nil {
		return p.operateOn(obj)
	}
	// Beside a Target, what the patch calls itself counts for nothing.
	patch := unstructured.Unstructured{Object: runtime.DeepCopyJSON(p.strategic)}
	patch.SetAPIVersion(obj.GetAPIVersion())
	patch.SetKind(obj.GetKind())
	patch.SetName(obj.GetName())
	return merge(obj.Object, patch.Object)
}

func (p Patch) operateOn(obj *unstructured.Unstructured) (patched map[string]any, _ error) {
	text, _ := json.Marshal(p.operations)
	operations, err := jsonpatch.DecodePatch(text)
	if err != nil {
		return nil, err
	}
	// An operation may add an annotation whether or not the chart gives the object any.
	if metadata, ok := obj.Object["metadata"].(map[string]any); ok && metadata["annotations"] == nil {
		metadata["annotations"] = map[string]any{}
	}
	text, _ = json.Marshal(obj.Object)
	if text, err = operations.Apply(text); err != nil {
		return nil, err
	}
	if err := utiljson.Unmarshal(text, &patched); err != nil {
		return nil, err
	}
	if annotations, found, _ := unstructured.NestedMap(patched, "metadata", "annotations"); found && len(annotations) == 0 {
		unstructured.RemoveNestedField(patched, "metadata", "annotations")
	}
	return patched, nil
}

// candidates names the objects that the patch may have been meant for.
func (p Patch) candidates(all []*unstructured.Unstructured) string {
	const shown = 8
	kind, _ := p.strategic["kind"].(string)
	if p.target != nil {
		kind = p.target.Kind
	}
	var names, kinds []string
	for _, obj := range all {
		if kinds = append(kinds, obj.GetKind()); strings.EqualFold(obj.GetKind(), kind) || kind == "" {
			names = append(names, nameOf(obj))
		}
	}
	switch {
	case len(all) == 0:
		return "the chart renders no object"
	case names == nil:
		return "its kinds are " + strings.Join(slices.Compact(slices.Sorted(slices.Values(kinds))), ", ")
	case len(names) > shown:
		names = append(names[:shown], fmt.Sprint("and ", len(names)-shown, " more"))
	}
	return "it has " + strings.Join(names, ", ")
}
