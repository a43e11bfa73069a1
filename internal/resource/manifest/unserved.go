package manifest

import (
	"context"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/cfnkube/cfnkube/internal/cluster/holding"
	"github.com/cfnkube/cfnkube/internal/parallel"
	"github.com/cfnkube/cfnkube/internal/resource"
)

// This file deals with objects that are listed in an apiVersion which the cluster no longer serves.

// takeUnserved never changes the content of an object. It only claims one, or makes one that is missing.
func (r *rollout) takeUnserved(it *item, live *unstructured.Unstructured) (resource.Change, error) {
	if !r.actor.Returning {
		return resource.Change{}, it.unserved
	}
	kindIsGone := it.ref.Plural == ""
	if live != nil || kindIsGone {
		r.req.Warn(time.Now(), holding.LeftUnserved, "object", it.ref.String(), "why", it.unserved.Error())
	}
	if kindIsGone || live != nil && r.claimOn(it) != nil {
		return it.change(resource.Leave, "its apiVersion is not served"), nil
	}
	it.createOnly = true
	w, err := r.take(it, live)
	return w.change, err
}

// restated returns an object, as some properties list it, in the version that is served.
func (r *rollout) restated(ctx context.Context, it *item, listed *unstructured.Unstructured, p properties) (*unstructured.Unstructured, error) {
	obj := holding.Restated(listed, it.ref.GroupVersionKind)
	if p.Manifest.Native == nil {
		return obj, nil
	}
	s, err := r.schemaOf(ctx, obj)
	obj.Object, _ = s.Restore(obj.Object).(map[string]any)
	return obj, err
}

// spareIrreplaceable marks the objects that are about to be pruned, and that a rollback could not make again.
func (r *rollout) spareIrreplaceable(ctx context.Context) error {
	pruning := r.pruning(slices.DeleteFunc(slices.Clone(r.dropped), func(it *item) bool {
		return it.desired.GroupVersionKind() == it.ref.GroupVersionKind
	}))
	return parallel.All(ctx, pruning.items, func(ctx context.Context, it *item) error {
		if _, _, change := pruning.decide(it); change.Action != resource.Prune {
			return nil
		}
		objects, _, _ := r.oldObjects(ctx)
		listed := it.listedIn(objects)
		if listed == nil {
			return nil // its URL has lost it, so that the version is not what a rollback lacks
		}
		restated, err := r.restated(ctx, it, listed, r.old)
		if err == nil {
			it.irreplaceable, err = r.hold(it).Irreplaceable(ctx, restated, it.live)
		}
		return err
	})
}
