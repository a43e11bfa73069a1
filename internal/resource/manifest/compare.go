package manifest

import (
	"encoding/base64"
	"slices"
	"strconv"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/cfnkube/cfnkube/internal/cluster/fielddiff"
	"github.com/cfnkube/cfnkube/internal/managed"
	claim "github.com/cfnkube/cfnkube/internal/oldclaim"
	"github.com/cfnkube/cfnkube/pkg/kube"
)

// shownCourse compares the cluster with both sets of properties, where they differ from each other. An
// object that someone has edited cannot stop a rollback, since one match with the new properties leaves it open.
func (r *rollout) shownCourse() claim.Course {
	switch {
	case r.new.URL != "" && r.inventory.lastApplied(r.actor.Properties) != nil:
		return claim.Return
	case r.old.URL != "" && r.inventory.lastApplied(r.actor.OldProperties) != nil:
		return claim.Forward
	case r.old.URL != "" || len(r.old.objects) == 0:
		return claim.Unknown // nothing could have recorded what came before
	}
	e := evidence{forOld: slices.ContainsFunc(r.dropped, r.wasWritten)}
	for _, it := range r.items {
		switch {
		case it.live == nil:
			e.forOld = e.forOld || !it.listedBefore
		case !it.listedBefore:
			e.forNew = e.forNew || r.storedClaim(it) != nil || r.new.labelled(it.live)
		case it.before != nil:
			e.weigh(asStored(it.ref, it.before), asStored(it.ref, it.desired), r.asWritten(it.live))
		}
	}
	return claim.Shown(e.forOld, e.forNew)
}

// provenCourse is the one on which a refusal may rest. If no object is as the first release or CDK's handler left
// it, the claims have been lost, and the old properties may be those of an Update that is being rolled back.
func (r *rollout) provenCourse() claim.Course {
	inherited := func(it *item) bool {
		c := r.storedClaim(it)
		return c != nil && !tellCourse(c) || c == nil && r.stillKubectls(it)
	}
	if r.actor.Blind && r.old.URL == "" && !slices.ContainsFunc(r.all(), inherited) {
		return claim.Unknown
	}
	return r.actor.Course
}

// stillKubectls reports whether an object without a claim has what CDK's handler left on it.
func (r *rollout) stillKubectls(it *item) bool {
	return r.actor.MadeByCDK() && it.live != nil && it.live.GetAnnotations()[lastApplied] != ""
}

// listedKey is an object's identity as the manifest spells it.
func listedKey(obj *unstructured.Unstructured) key {
	return key{obj.GroupVersionKind().GroupKind(), obj.GetNamespace(), obj.GetName()}
}

// evidence says whether anything live is as only the old properties have it, or as only the new ones do.
type evidence struct{ forOld, forNew bool }

func (e *evidence) weigh(old, next, live any) {
	oldParts, nextParts, liveParts := partsOf(old), partsOf(next), partsOf(live)
	if oldParts == nil && nextParts == nil && !fielddiff.Covers(old, next) {
		e.forOld, e.forNew = e.forOld || fielddiff.Covers(live, old), e.forNew || fielddiff.Covers(live, next)
	}
	for name := range oldParts {
		e.weigh(oldParts[name], nextParts[name], liveParts[name])
	}
	for name := range nextParts {
		if _, seen := oldParts[name]; !seen {
			e.weigh(nil, nextParts[name], liveParts[name])
		}
	}
}

// unedited reports whether both sets of properties list the object alike.
func (it *item) unedited() bool {
	return it.before != nil && fielddiff.Alike(it.before.Object, it.desired.Object)
}

// matches reports whether live has all that the new properties list, and nothing that only the old ones do.
func (it *item) matches(live *unstructured.Unstructured) bool {
	if it.createOnly {
		return true
	}
	wanted := it.over(it.desired, live)
	desired := asStored(it.ref, wanted)
	var e evidence
	if it.before != nil {
		e.weigh(asStored(it.ref, it.over(it.before, live)), desired, live.Object)
	}
	return !e.forOld && fielddiff.Covers(live.Object, desired) && managed.Switches(wanted, live) == nil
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
