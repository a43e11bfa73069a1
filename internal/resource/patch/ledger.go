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

// deleteMarkLife outlasts the longest ServiceTimeout, after which the Create that a mark is meant for has expired anyway.
const deleteMarkLife = 2 * time.Hour

// ledgerKey has the place in it, so that a copied ledger is nobody's.
func ledgerKey(stack, logicalID, place string) string { return claim.Digest(stack, logicalID, place) }

func keyOf(actor claim.Actor) string {
	return ledgerKey(actor.StackID, actor.LogicalResourceID, actor.Place)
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

// dropStrayLedgers leaves only those that have a claim here, and the recent marks of a Delete.
func (r *record) dropStrayLedgers(actor claim.Actor) {
	claimed := map[string]bool{}
	for _, e := range r.Patches {
		for _, c := range e.Claims {
			claimed[ledgerKey(c.Stack, c.Resource, actor.Place)] = true
		}
	}
	maps.DeleteFunc(r.Ledgers, func(key string, l ledger.Ledger) bool {
		recent := time.Duration(actor.Now()-l.Latest.Date)*time.Second < deleteMarkLife
		return !claimed[key] && (l.Latest.Kind != ledger.Delete || !recent)
	})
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
	// Should this fail, the mark expires.
	if u.read(ctx, u.new.object()) != nil {
		return
	}
	_ = u.run(ctx, nil, func(ctx context.Context) (step, error) {
		r, err := u.recordFor(ctx, u.actor)
		if err != nil || r.Ledgers[keyOf(u.actor)].Latest.Kind != ledger.Delete {
			return step{}, err
		}
		delete(r.Ledgers, keyOf(u.actor))
		return step{edit: u.recordOnly(r)}, nil
	})
}
