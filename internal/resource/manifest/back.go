package manifest

import (
	"context"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/cfnkube/cfnkube/internal/claim"
	"github.com/cfnkube/cfnkube/internal/cluster/holding"
	"github.com/cfnkube/cfnkube/internal/resource"
	"github.com/cfnkube/cfnkube/pkg/kube"
)

// This file has what only a return does. It may be a rollback, which must succeed.

// passOver lets a return go on after a refused write, if the object cannot go back or need not. Otherwise it returns the refusal.
func (r *rollout) passOver(ctx context.Context, w *objectWrite, refusal error, dryRun bool) error {
	held := r.hold(w.item)
	switch {
	case !r.actor.Returning || kube.InDoubt(refusal):
		return refusal
	case w.unserved != nil && w.seen == nil && holding.Unfit(refusal):
		held.Warn(holding.NotRemade, r.resolved.Error(refusal).Error())
	case holding.Unfit(refusal) && dryRun:
	case holding.Unfit(refusal):
		held.Warn("left an object as it is, since the API server does not let it go back", r.resolved.Error(refusal).Error())
		if err := r.claimAsItIs(ctx, w); err != nil && !holding.Refused(err) {
			return err
		}
	case w.seen == nil || !holding.Refused(refusal) || !r.nothingToUndo(w):
		return refusal
	case !dryRun:
		held.Warn("passed over a refusal, since there is nothing to undo in this object", r.resolved.Error(refusal).Error())
	}
	w.change = w.item.change(resource.Unchanged, "it cannot be written")
	return nil
}

// nothingToUndo reports whether no other listing has been written to the object.
func (r *rollout) nothingToUndo(w *objectWrite) bool {
	record, _ := r.hold(w.item).Record(w.seen)
	if mine := record.Claims.Of(r.actor); mine != nil && mine.Listing != "" {
		return mine.Listing == w.digest
	}
	return !w.edited && w.had || w.matches(w.seen)
}

// claimAsItIs stamps an object that keeps its content, which is then that of no listing.
func (r *rollout) claimAsItIs(ctx context.Context, w *objectWrite) (err error) {
	if w.seen == nil {
		return nil
	}
	w.record.Claims.Of(r.actor).Listing = ""
	w.result, err = r.Client.Annotate(ctx, w.ref, w.seen, claim.ManifestAnnotation, w.record.Encode())
	return err
}

// undoJudges takes back the webhooks and policies that the old properties added or changed, which may refuse
// what the new ones list.
func (r *rollout) undoJudges(ctx context.Context) error {
	others := func(it *item) bool { return !holding.Judges(it.ref.GroupKind()) }
	listedAny := slices.ContainsFunc(r.old.objects, func(obj *unstructured.Unstructured) bool {
		return holding.Judges(obj.GroupVersionKind().GroupKind())
	})
	added := slices.DeleteFunc(slices.Clone(r.dropped), others)
	changed := slices.DeleteFunc(r.writable(), func(it *item) bool {
		return others(it) || it.live == nil || it.planned.Action != resource.Configure
	})
	if !r.actor.Returning || !listedAny && len(added)+len(changed) == 0 {
		return nil
	}
	r.Client = r.Client.DespiteDenials(time.Now().Add(holding.PolicyLag))
	if pruning := r.pruning(added); len(pruning.items) > 0 {
		r.wrote.Store(true)
		if err := pruning.run(ctx); err != nil {
			return err
		}
		r.dropped = slices.DeleteFunc(r.dropped, func(it *item) bool { return !others(it) })
	}
	err := r.applyInStages(ctx, changed)
	r.Client = r.Client.DespiteDenials(time.Now().Add(holding.PolicyLag))
	return err
}
