package kube

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"
)

// prepare returns the merge patch that must come before the apply, or nil.
func prepare(desired, live *unstructured.Unstructured, takeOver bool) map[string]any {
	body := map[string]any{}
	if entries, changed := foldManagers(live.GetManagedFields(), takeOver); changed {
		body["metadata"] = map[string]any{"managedFields": entries}
	}
	// The defaulted rollingUpdate has no owner, so an apply keeps it, and other strategies forbid it.
	if field, ok := strategyFields[desired.GroupVersionKind().GroupKind().String()]; ok {
		strategy := stringAt(desired.Object, "spec", field, "type")
		if (strategy == "Recreate" || strategy == "OnDelete") && valueAt(desired.Object, "spec", field, "rollingUpdate") == nil &&
			valueAt(live.Object, "spec", field, "rollingUpdate") != nil {
			body["spec"] = map[string]any{field: map[string]any{"type": strategy, "rollingUpdate": nil}}
		}
	}
	if len(body) == 0 {
		return nil
	}
	return body
}

var strategyFields = map[string]string{"Deployment.apps": "strategy", "DaemonSet.apps": "updateStrategy", "StatefulSet.apps": "updateStrategy"}

// kubectlManagers are named exactly: kubectl-patch and kubectl-edit stand for changes that must survive.
var kubectlManagers = []string{"kubectl-create", "kubectl-client-side-apply"}

// foldManagers rewrites ownership so that a field removed from the manifest is removed from the
// object, which happens only if no other entry owns it. Our own updates always join our apply entry.
// kubectl's join it under takeOver, and otherwise give up just the fields that we applied.
//
// client-go's csaupgrade cannot do the latter, and drops an entry recorded at another apiVersion.
func foldManagers(entries []metav1.ManagedFieldsEntry, takeOver bool) (folded []metav1.ManagedFieldsEntry, changed bool) {
	fromKubectl := func(e metav1.ManagedFieldsEntry) bool {
		return e.Subresource == "" && e.Operation == metav1.ManagedFieldsOperationUpdate && slices.Contains(kubectlManagers, e.Manager)
	}
	joins := func(e metav1.ManagedFieldsEntry) bool {
		return e.Subresource == "" && e.Manager == fieldManager || takeOver && fromKubectl(e)
	}
	if !slices.ContainsFunc(entries, func(e metav1.ManagedFieldsEntry) bool {
		return fromKubectl(e) || joins(e) && e.Operation == metav1.ManagedFieldsOperationUpdate
	}) {
		return nil, false
	}

	ours := metav1.ManagedFieldsEntry{Manager: fieldManager, Operation: metav1.ManagedFieldsOperationApply, FieldsType: "FieldsV1"}
	owned := fieldpath.NewSet()
	for _, e := range entries {
		if joins(e) {
			owned, ours.APIVersion, ours.Time = owned.Union(fieldsOf(e)), e.APIVersion, e.Time
			changed = changed || e.Operation == metav1.ManagedFieldsOperationUpdate
		}
	}
	for _, e := range entries {
		if joins(e) {
			continue
		}
		if fromKubectl(e) {
			if all, rest := fieldsOf(e), fieldsOf(e).Difference(owned.Leaves()); !rest.Equals(all) {
				e, changed = withFields(e, rest), true
			}
		}
		folded = append(folded, e)
	}
	return append(folded, withFields(ours, owned)), changed
}

func fieldsOf(entry metav1.ManagedFieldsEntry) *fieldpath.Set {
	set := fieldpath.NewSet()
	if entry.FieldsV1 != nil {
		_ = set.FromJSON(entry.FieldsV1.GetRawReader()) // the server has parsed it before
	}
	return set
}

func withFields(entry metav1.ManagedFieldsEntry, set *fieldpath.Set) metav1.ManagedFieldsEntry {
	raw, _ := set.ToJSON()
	entry.FieldsV1 = metav1.NewFieldsV1(string(raw))
	return entry
}

// staleManagers recognises an apply that failed because an ownership entry is in an older version
// of a CRD, which lacks a field that the object now has.
func staleManagers(err error) bool {
	return says(err, unknownField) && !says(err, "failed to create typed patch object")
}

func restampManagers(live *unstructured.Unstructured, apiVersion string) map[string]any {
	entries := live.GetManagedFields()
	for i := range entries {
		entries[i].APIVersion = apiVersion
	}
	return map[string]any{"metadata": map[string]any{"managedFields": entries}}
}
