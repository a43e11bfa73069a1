package manifest

import (
	"cmp"
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	holding "github.com/cfnkube/cfnkube/internal/cluster/oldholding"
	claim "github.com/cfnkube/cfnkube/internal/oldclaim"
	"github.com/cfnkube/cfnkube/pkg/cfnresponse"
)

// This file tells from the claims what kind of event this is: a move, a copy, a rollback or none of them.

// aim settles the physical id.
func (r *rollout) aim(ctx context.Context, reached bool) {
	var oldErr error
	if r.req.RequestType == cfnresponse.Update {
		r.old, oldErr = decode(r.req.Old)
	}
	before := claim.Before{Sound: oldErr == nil, SameTarget: r.old.Cluster == r.new.Cluster, Readable: len(r.old.objects) > 0}
	mine := cmp.Or(r.claims()...)
	if !before.SameTarget {
		for _, it := range r.items {
			record, _ := claim.Parse(holding.Stored(it.live))
			mine = cmp.Or(record.Served(r.actor, r.new.Cluster), mine)
		}
		if reached && r.old.Cluster != "" {
			r.readCDKJournal(ctx)
			mine = cmp.Or(mine, r.journalClaim())
		}
	}
	r.actor.AimAt(r.new.Cluster, before, mine)
}

// claims are those that the resource has made in this cluster, each nil where an object has none.
func (r *rollout) claims() []*claim.Claim {
	mine := []*claim.Claim{}
	for _, it := range r.all() {
		mine = append(mine, r.storedClaim(it))
	}
	return append(mine, r.journalClaim())
}

// storedClaim includes one of the first release that may be a copy, which says as much about the resource's past.
func (r *rollout) storedClaim(it *item) *claim.Claim {
	record, _ := claim.Parse(holding.Stored(it.live))
	return record.Claims.MadeAt(r.hold(it).Actor, r.cluster)
}

// delivered tells whether the event is a copy.
func (r *rollout) delivered() (_ claim.Delivery, failed bool) {
	claims, notes, pruned := []*claim.Claim{r.journalClaim()}, r.departure.traces(), false
	for _, it := range r.all() {
		record, _ := r.hold(it).Record(it.live)
		trace, letGo := record.Trace(r.actor), record.ReleaseBy(r.actor) != nil
		claims, notes = append(claims, record.Claims.Of(r.actor)), append(notes, trace)
		if delivery, _ := r.actor.Delivered(trace); delivery == claim.Repeat && letGo && !holding.Judges(it.ref.GroupKind()) {
			pruned = true
		}
	}
	delivery, failed := r.actor.Delivered(append(claims, notes...)...)
	ofThisLife := func(c *claim.Claim) bool { return c != nil && c.ID == r.actor.ID }
	if pruned && (len(r.items) > 0 || r.new.URL != "") && !slices.ContainsFunc(claims, ofThisLife) {
		delivery = claim.Late // it made its claims before it pruned, so a later event has taken them away
	}
	return delivery, failed
}

// orient settles which way the event goes, and what the old properties had of each object.
func (r *rollout) orient(ctx context.Context) {
	r.pairWith(r.old.objects)
	r.actor.Orient(r.shownCourse, r.claims()...)
	r.actor.Abandon(r.departure.traces()...)
	for _, it := range r.dropped {
		// An Update that wrote nothing leaves no sign that it is being undone.
		it.onlyTried = r.actor.Retraces() || r.actor.MayGoBack() && r.hold(it).MayBeCopy(it.live)
	}
	oldRefused := r.actor.GoesBack() && r.actor.Course == claim.Stay && r.old.misreading != nil
	if r.actor.Aim == claim.Undo || r.actor.Aim == claim.Back || oldRefused {
		// The old properties changed nothing here, so the resource still has all that the new ones list.
		r.old.Overwrite = r.new.Overwrite
		for _, it := range r.items {
			it.listedBefore, it.before = true, it.desired
		}
	}
	if !r.actor.GoesBack() || r.actor.Course != claim.Return {
		return
	}
	if r.old.URL != "" && r.actor.Aim == claim.Same {
		if objects, asApplied, _ := r.oldObjects(ctx); asApplied { // otherwise every object counts as edited
			r.pairWith(objects)
		}
	}
	if slices.ContainsFunc(r.all(), r.leftHalfway) || !r.repeat && r.journal != nil && r.journal.Unfinished {
		r.actor.UndoesUnfinished()
	}
}

func (r *rollout) pairWith(old []*unstructured.Unstructured) {
	before := map[key]*unstructured.Unstructured{}
	for _, obj := range old {
		before[listedKey(obj)] = obj
	}
	for _, it := range r.items {
		it.before = before[listedKey(it.desired)]
	}
}
