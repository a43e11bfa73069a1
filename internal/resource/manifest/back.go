package manifest

import (
	"context"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	holding "github.com/cfnkube/cfnkube/internal/cluster/oldholding"
	claim "github.com/cfnkube/cfnkube/internal/oldclaim"
	"github.com/cfnkube/cfnkube/internal/resource"
)

// This file has what only an Update that goes back does. A rollback must succeed, and undo only what was done.

// leftHalfway reports whether the object shows that the event being undone did not finish.
func (r *rollout) leftHalfway(it *item) bool {
	if it.live == nil || it.unserved != nil || terminating(it.live) {
		return false
	}
	// An event that went back has passed over an apiVersion that is not served.
	edited := it.before != nil && it.before.GetAPIVersion() == it.desired.GetAPIVersion() && !it.unedited()
	mine := r.claimOn(it)
	unreached := edited && (mine == nil && r.stillKubectls(it) || (mine == nil || mine.Properties != r.actor.OldProperties) && it.matches(it.live))
	return mine.Unfinished() || unreached || mine != nil && r.actor.Bypassed(mine)
}

// untouched reports whether the old properties would have left the object as the new ones do, or never came to it.
func (r *rollout) untouched(it *item, live *unstructured.Unstructured) bool {
	record, _ := r.hold(it).Record(live)
	mine := record.Claims.Of(r.actor)
	if it.unedited() || !r.actor.GoesBack() {
		return it.unedited()
	}
	if mine != nil {
		return mine.Properties == r.actor.Properties
	}
	missed := !it.listedBefore && r.actor.Missed(live.GetCreationTimestamp().Time) && !holding.MayBeStripped(live)
	return r.actor.Course == claim.Stay && !missed
}

// skips reports whether the event need not write the object at all.
func (r *rollout) skips(it *item, live *unstructured.Unstructured, change resource.Change) bool {
	record, _ := r.hold(it).Record(live)
	mine := record.Claims.Of(r.actor)
	// A copy must not undo what another holder has written since the first delivery wrote, or found nothing to write.
	if record.Overtook(r.actor) || r.repeat && r.actor.MayGoBack() && mine != nil && mine.Overtaken && r.untouched(it, live) {
		return true
	}
	return r.actor.GoesBack() && change.Action == resource.Unchanged && mine != nil && mine.Gain == nil && mine.ID == r.actor.ID
}

// bears reports whether the event succeeds although a write was refused, since it has nothing to undo there.
func (r *rollout) bears(it *item, live *unstructured.Unstructured, refusal error) bool {
	if live == nil || !r.actor.MayGoBack() || !holding.Refused(refusal) {
		return false
	}
	if r.actor.GoesBack() {
		return r.untouched(it, live) || it.matches(live)
	}
	return it.listedBefore && it.matches(live)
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
	if r.actor.Course == claim.Forward || !listedAny && len(added)+len(changed) == 0 {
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
