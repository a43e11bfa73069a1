package manifest

import (
	"encoding/base64"
	"encoding/json"
	"slices"
	"strconv"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/cfnkube/cfnkube/internal/cluster/fielddiff"
	"github.com/cfnkube/cfnkube/internal/managed"
	"github.com/cfnkube/cfnkube/pkg/kube"
)

// matches reports whether live has all that the new properties list.
func (it *item) matches(live *unstructured.Unstructured) bool {
	if it.createOnly {
		return true
	}
	wanted := it.over(it.desired, live)
	return fielddiff.Covers(live.Object, asStored(it.ref, wanted)) && managed.Switches(wanted, live) == nil
}

// editedByOthers reports whether anyone else has written more than an object's metadata and status. Such a writer may
// have added to a value that only counts as a whole, like a selector, which no comparison with the listing shows.
func editedByOthers(live *unstructured.Unstructured) bool {
	return slices.ContainsFunc(live.GetManagedFields(), func(e metav1.ManagedFieldsEntry) bool {
		if e.Manager == "cfnkube" && e.Operation == metav1.ManagedFieldsOperationApply || e.FieldsV1 == nil {
			return false
		}
		var fields map[string]json.RawMessage
		_ = json.Unmarshal([]byte(e.FieldsV1.GetRawString()), &fields)
		delete(fields, "f:metadata")
		delete(fields, "f:status")
		return len(fields) > 0
	})
}

// contentChanged reports whether a write changed more than an object's claims. before may be nil.
func contentChanged(before, after *unstructured.Unstructured) bool {
	return before == nil || slices.ContainsFunc(fielddiff.Changes(before.Object, after.Object), func(f fielddiff.Field) bool {
		return !f.Made && f.Path[0] != ".status" && f.Path[0] != ".apiVersion"
	})
}

// asStored returns a listed object without what the API server does not keep as it stands.
func asStored(ref kube.Ref, listed *unstructured.Unstructured) map[string]any {
	obj := withStringDataFolded(listed)
	obj.SetNamespace(ref.Namespace)
	for _, path := range [][]string{{"apiVersion"}, {"status"}, {"metadata", "creationTimestamp"}} {
		unstructured.RemoveNestedField(obj.Object, path...)
	}
	return obj.Object
}

// withStringDataFolded returns a copy in which a Secret has only data.
func withStringDataFolded(listed *unstructured.Unstructured) *unstructured.Unstructured {
	obj := listed.DeepCopy()
	plain, found, _ := unstructured.NestedStringMap(obj.Object, "stringData")
	if !found || obj.GroupVersionKind().GroupKind().String() != "Secret" {
		return obj
	}
	if delete(obj.Object, "stringData"); obj.Object["data"] == nil {
		delete(obj.Object, "data")
	}
	for key, text := range plain {
		_ = unstructured.SetNestedField(obj.Object, base64.StdEncoding.EncodeToString([]byte(text)), "data", key)
	}
	return obj
}

// partsOf gives a map's members or a list's items, and nil for a scalar.
func partsOf(node any) map[string]any {
	parts, _ := node.(map[string]any)
	if items, isList := node.([]any); isList {
		parts = make(map[string]any, len(items))
		for i, item := range items {
			parts[strconv.Itoa(i)] = item
		}
	}
	return parts
}
