package manifest

import (
	"context"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/cfnkube/cfnkube/internal/claim"
	"github.com/cfnkube/cfnkube/internal/cluster/fielddiff"
	"github.com/cfnkube/cfnkube/internal/cluster/holding"
	"github.com/cfnkube/cfnkube/internal/resource"
	"github.com/cfnkube/cfnkube/pkg/kube"
)

var (
	core       = schema.GroupVersion{Version: "v1"}
	configMaps = kube.Resource{GroupVersionKind: core.WithKind("ConfigMap"), Plural: "configmaps", Namespaced: true}
	namespaces = kube.Resource{GroupVersionKind: core.WithKind("Namespace"), Plural: "namespaces"}
)

// item is one object of a manifest, located in a cluster.
type item struct {
	ref     kube.Ref
	desired *unstructured.Unstructured
	live    *unstructured.Unstructured // as last seen; nil if it is not there
	unread  bool                       // ref has changed since live was read
	controls
	// definedBy is the CRD of its kind, if that is in the same manifest.
	definedBy *item
	// digest stands for the listing, and edited says that the old properties are known to list it otherwise, or not at all.
	digest string
	edited bool
	// listedBefore says that the old properties have it, and inventoried that the inventory has it as the resource's.
	listedBefore, inventoried bool
	// had says that the resource had it before this event.
	had     bool
	planned resource.Change
	// redefined says of a CRD that this event changed its spec.
	redefined bool
	// neighboured says that a release of the same stack may hold the object.
	neighboured bool
	// unserved says why the object cannot be written as it is listed.
	unserved error
	// irreplaceable says that a rollback could not make it again from its old listing.
	irreplaceable bool

	// rehearsed is what a dry run made of the object, and taken what the event changed in taking it.
	rehearsed *unstructured.Unstructured
	taken     []fielddiff.Field
	// takes says that the event has begun to take the object, and written that it has applied it.
	takes, written bool
	// changed says that the event has changed its content.
	changed bool
}

// key is an object's identity, which its apiVersion is no part of.
type key struct {
	schema.GroupKind
	namespace, name string
}

func (it *item) key() key { return key{it.ref.GroupKind(), it.ref.Namespace, it.ref.Name} }

// listedKey is an object's identity as the manifest spells it.
func listedKey(obj *unstructured.Unstructured) key {
	return key{obj.GroupVersionKind().GroupKind(), obj.GetNamespace(), obj.GetName()}
}

// listedIn returns the last of a manifest's objects that is this one, or nil.
func (it *item) listedIn(objects []*unstructured.Unstructured) *unstructured.Unstructured {
	for _, obj := range slices.Backward(objects) {
		listed := listedKey(obj)
		if listed.namespace == "" && it.ref.Namespace == "default" || it.ref.Namespace == "" {
			listed.namespace = it.ref.Namespace
		}
		if listed.GroupKind == it.desired.GroupVersionKind().GroupKind() {
			listed.GroupKind = it.ref.GroupKind() // it may have moved to another group
		}
		if listed == it.key() {
			return obj
		}
	}
	return nil
}

func (it *item) change(action resource.Action, why string) resource.Change {
	return resource.Change{Thing: resource.Thing{Kind: "object", Name: it.ref.String()}, Action: action, Why: why}
}

// adopted reports whether the plan adopts the object. it may be nil.
func (it *item) adopted() bool { return it != nil && it.planned.Action == resource.Adopt }

// hold returns the object as the event's resource deals with it.
func (s site) hold(it *item) holding.Object {
	start := time.Now()
	return holding.Object{
		Client: s.Client, Ref: it.ref, Actor: holding.Place(s.actor, s.cluster, it.ref),
		Warn: func(message, why string) { s.req.Warn(start, message, "object", it.ref.String(), "why", why) },
	}
}

// claimOn returns the resource's claim on the object as last seen, or nil.
func (s site) claimOn(it *item) *claim.Claim {
	record, _ := s.hold(it).Record(it.live)
	return record.Claims.Of(s.actor)
}

// editRecord changes the claims on an object that exists, and nothing else about it.
func (s site) editRecord(ctx context.Context, it *item, edit func(*claim.Record, claim.Actor)) (err error) {
	held := s.hold(it)
	it.live, err = held.Edit(ctx, it.live, func(record *claim.Record, _ *unstructured.Unstructured) error {
		edit(record, held.Actor)
		return nil
	})
	return err
}

// withRecord returns an object with its claims, sharing all else with the original.
func withRecord(desired *unstructured.Unstructured, record claim.Record) *unstructured.Unstructured {
	obj := maps.Clone(desired.Object)
	metadata, _ := obj["metadata"].(map[string]any)
	own, _ := metadata["annotations"].(map[string]any)
	annotations := map[string]any{}
	maps.Copy(annotations, own)
	annotations[claim.ManifestAnnotation] = record.Encode()
	delete(annotations, claim.PatchAnnotation) // pasted from a live object
	metadata = maps.Clone(metadata)
	metadata["annotations"], obj["metadata"] = annotations, metadata
	return &unstructured.Unstructured{Object: obj}
}

func terminating(live *unstructured.Unstructured) bool {
	return live != nil && live.GetDeletionTimestamp() != nil
}

// kept reports whether the object is to be released instead of deleted.
func (it *item) kept() bool { return holding.Kept(it.live) }

func keptAmong(items []*item) []*item {
	return slices.DeleteFunc(slices.Clone(items), func(it *item) bool { return !it.kept() && !it.irreplaceable })
}

// contains reports whether the object is a Namespace or CRD whose deletion would take one of others along.
func (it *item) contains(others []*item) bool {
	switch it.ref.GroupKind() {
	case namespaces.GroupKind():
		return slices.ContainsFunc(others, func(other *item) bool { return other.ref.Namespace == it.ref.Name })
	case crdKind:
		return slices.ContainsFunc(others, func(other *item) bool { return other.ref.GroupKind() == definedKind(it.live) })
	}
	return false
}
