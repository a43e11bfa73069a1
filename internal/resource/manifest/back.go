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

// passOver lets the event go on after a refused write, if the object cannot go back or need not be written. Otherwise it
// returns the refusal.
func (r *rollout) passOver(ctx context.Context, w *objectWrite, refusal error, dryRun bool) error {
	cannotGoBack := r.actor.Returning && holding.Unfit(refusal)
	needNotWrite := w.seen != nil && holding.Refused(refusal) && r.hasNothingToChange(w)
	if kube.InDoubt(refusal) || !cannotGoBack && !needNotWrite {
		return refusal
	}
	if dryRun {
		return nil
	}
	w.change = w.item.change(resource.Unchanged, "it cannot be written")
	held, why := r.hold(w.item), r.resolved.Error(refusal).Error()
	switch {
	case !cannotGoBack:
		held.Warn("passed over a refusal, since the event has nothing to change in this object", why)
	case w.seen == nil && w.unserved != nil:
		held.Warn(holding.NotRemade, why)
	case w.seen == nil:
		held.Warn("could not make a missing object again", why)
	default:
		held.Warn("left an object as it is, since the API server does not let it go back", why)
		return r.claimAsItIs(ctx, w)
	}
	return nil
}

// hasNothingToChange reports whether the write was only for the claim, or in a return only to correct an edit by hand.
func (r *rollout) hasNothingToChange(w *objectWrite) bool {
	record, _ := r.hold(w.item).Record(w.seen)
	if mine := record.Claims.Of(r.actor); mine != nil && mine.Listing != "" && mine.Listing != w.digest {
		return false
	}
	return r.actor.Returning || w.had && !w.edited && w.matches(w.seen)
}

// claimAsItIs stamps an object that keeps its content, which is then that of no listing.
func (r *rollout) claimAsItIs(ctx context.Context, w *objectWrite) (err error) {
	w.record.Claims.Of(r.actor).Listing = ""
	w.result, err = r.Client.Annotate(ctx, w.ref, w.seen, claim.ManifestAnnotation, w.record.Encode())
	if holding.Refused(err) {
		return nil
	}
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
