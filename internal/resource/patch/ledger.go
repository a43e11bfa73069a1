package patch

import (
	"context"
	"maps"
	"time"

	"github.com/cfnkube/cfnkube/internal/claim"
	"github.com/cfnkube/cfnkube/internal/ledger"
	"github.com/cfnkube/cfnkube/internal/resource"
	"github.com/cfnkube/cfnkube/pkg/cfnresponse"
)

// A resource's ledger is in the record, and every write is conditional on the version of the object that was read. So an event
// that is still retrying when a later one takes the ledger meets a conflict, reads again, and finds that it is stale.

func keyOf(actor claim.Actor) string {
	return ledger.Key(actor.StackID, actor.LogicalResourceID, actor.Place)
}

// ledgerOf returns the stored ledger, or one that is made up from the claim.
func (r *record) ledgerOf(actor claim.Actor, oldRefused bool) ledger.Ledger {
	var stored *ledger.Ledger
	if l, ok := r.Ledgers[keyOf(actor)]; ok {
		stored = &l
	}
	_, mine := r.heldBy(actor)
	l, _ := ledger.OrFromClaims(stored, actor, oldRefused, mine)
	return l
}

func (r *record) setLedger(actor claim.Actor, l ledger.Ledger) {
	if r.Ledgers == nil {
		r.Ledgers = map[string]ledger.Ledger{}
	}
	r.Ledgers[keyOf(actor)] = l
}

// endEvent records how the event that has begun in the ledger ends.
func (r *record) endEvent(actor claim.Actor, succeeded bool) {
	l := r.Ledgers[keyOf(actor)]
	l.End(actor, succeeded)
	r.setLedger(actor, l)
}

// dropStrayLedgers leaves only those that have a claim here, and the marks of a Delete.
func (r *record) dropStrayLedgers(actor claim.Actor) {
	claimed := map[string]bool{}
	for _, e := range r.Patches {
		for _, c := range e.Claims {
			claimed[ledger.Key(c.Stack, c.Resource, actor.Place)] = true
		}
	}
	maps.DeleteFunc(r.Ledgers, func(key string, l ledger.Ledger) bool {
		return !claimed[key] && l.Latest.Kind != ledger.Delete
	})
}

// begin gives the event the ledger in the record, unless it is stale or done.
func (u *update) begin(r *record) {
	l := r.ledgerOf(u.actor, u.oldRefused)
	u.decision = l.Decide(u.actor)
	if u.decision.Err != nil || u.decision.Done {
		return
	}
	u.actor.Returning = u.decision.Kind == ledger.Return
	if u.actor.HadTarget() {
		r.markUnresolved(u.actor, u.had())
		r.assumeCDKs(u.actor, u.had())
	}
	l.Begin(u.actor, u.decision)
	r.setLedger(u.actor, l)
}

// recordFailure tells the next event that the old patch is still in force, although it may name only the properties that failed.
func (u *update) recordFailure(ctx context.Context) {
	if u.live == nil || !u.actor.HadTarget() {
		return
	}
	ctx, cancel := resource.Aftermath(ctx, u.req.Arrived)
	defer cancel()
	err := u.amend(ctx, u.actor, func(r *record) bool {
		u.begin(r)
		if held, _ := r.heldBy(u.actor); held == nil || u.decision.Err != nil || u.decision.Done {
			return false
		}
		r.endEvent(u.actor, false)
		return true
	})
	if err != nil {
		u.req.Info(time.Now(), "could not record that the event failed", "error", u.resolved.Error(err).Error())
	}
}

// overtaken looks whether a later event has the ledger, for an event whose writes are refused before they can conflict.
// A move looks at the old target, which may be out of reach. It runs beside the event's work, so it reads into a target of its own.
func (u *update) overtaken(ctx context.Context) bool {
	ctx, cancel := resource.Glance(ctx, true)
	defer cancel()
	moves, p := u.actor.Target == claim.Moved, u.new
	if moves {
		p = u.old
	}
	t := &target{req: u.req}
	if _, err := t.findByID(ctx, u.clusters, u.req.PhysicalResourceID, p); err != nil {
		return false
	}
	actor := t.placed(claim.Writer(u.req.Event))
	l := t.recordAsStored(actor).Ledgers[keyOf(actor)]
	if moves && l.ID != actor.ID {
		return false // only its rollback has the id that it came with
	}
	return l.Overtook(actor)
}

// followsCancelledCreate reports whether CloudFormation invented the id of a Delete, so that the Create may still be running.
// Without a date that Create could not tell that it came first.
func followsCancelledCreate(actor claim.Actor) bool {
	return actor.RequestType == cfnresponse.Delete && actor.ID == "" && actor.Date() != 0
}

// removeDeleteMark lets a cancelled Create that has stopped take away the ledger which its Delete left to stop it.
func (u *update) removeDeleteMark(ctx context.Context) {
	if u.req.RequestType != cfnresponse.Create {
		return
	}
	ctx, cancel := resource.Briefly(ctx)
	defer cancel()
	if u.read(ctx, u.new.object()) != nil {
		return // a mark that stays does no harm
	}
	_ = u.amend(ctx, u.actor, func(r *record) bool {
		marked := r.Ledgers[keyOf(u.actor)].Latest.Kind == ledger.Delete
		delete(r.Ledgers, keyOf(u.actor))
		return marked
	})
}
