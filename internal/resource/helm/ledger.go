package helm

import (
	"cmp"
	"context"
	"time"

	"github.com/cfnkube/cfnkube/internal/claim"
	"github.com/cfnkube/cfnkube/internal/ledger"
	"github.com/cfnkube/cfnkube/internal/resource"
	"github.com/cfnkube/cfnkube/internal/resource/helm/helmkube"
	"github.com/cfnkube/cfnkube/pkg/kube"
)

// This file keeps a resource's ledger in the release's record, and lets two of its events overlap.

func ledgerKey(a claim.Actor) string { return ledger.Key(a.StackID, a.LogicalResourceID, a.Place) }

// ledgerOf returns nil if the actor's resource has none.
func (rec record) ledgerOf(a claim.Actor) *ledger.Ledger { return rec.Ledgers[ledgerKey(a)] }

// begin gives the ledger to the actor's event.
func (rec *record) begin(a claim.Actor, l ledger.Ledger, event ledger.Decision) {
	if l.Latest.Kind == ledger.Delete && !event.Again {
		rec.Deleting = time.Time{} // that Delete stops like any other event
	}
	l.Begin(a, event)
	if rec.Ledgers == nil {
		rec.Ledgers = map[string]*ledger.Ledger{}
	}
	rec.Ledgers[ledgerKey(a)] = &l
}

// saveBeginning stores the record in which the event has begun.
func (r *release) saveBeginning(ctx context.Context, rec record) error {
	err := r.save(ctx, rec)
	if err == nil && textOf(r.secret) != "" {
		r.begun.Store(true)
	}
	return err
}

// end records how the event has ended, along with a last edit if it still has the ledger. The answer does not depend on it.
func (r *release) end(ctx context.Context, succeeded bool, edit func(*record)) {
	ctx, cancel := resource.Aftermath(ctx, r.req.Arrived)
	defer cancel()
	err := untilSettled(ctx, func(bool) error {
		rec, err := r.stored()
		l := rec.ledgerOf(r.actor)
		if l == nil {
			return err
		}
		if l.IsLatest(r.actor) {
			edit(&rec)
		}
		l.End(r.actor, succeeded)
		return r.save(ctx, rec)
	})
	if err != nil {
		r.warn("could not update the record", "error", err.Error())
	}
}

// overtakenIn reports whether the event has begun, and must stop. A ledger that has gone shows that only to an event
// that has issued its id: the resource is deleted. Any other event can do without one.
func (r *release) overtakenIn(rec record) bool {
	l := rec.ledgerOf(r.actor)
	switch {
	case !r.begun.Load():
		return false
	case l == nil:
		return r.actor.IssuedID() && !r.actor.Deleting()
	}
	return !l.IsLatest(r.actor) || l.Latest.Kind == ledger.Delete && !r.actor.Deleting()
}

// peek reads the record, and leaves the event's view of the release as it is.
func (r *release) peek(ctx context.Context, client *kube.Client) (record, error) {
	secret, err := client.Get(ctx, r.recordRef())
	if err != nil {
		return record{}, err
	}
	return parseRecord(textOf(secret))
}

// confirm looks at the ledger once more, before something that a later event could not undo.
func (r *release) confirm(ctx context.Context) error {
	rec, err := r.peek(ctx, r.Client)
	if err == nil && r.overtakenIn(rec) {
		return claim.ErrOvertaken
	}
	return err
}

// overtaken is what [ledger.Watch] asks while the event writes or waits.
func (r *release) overtaken(ctx context.Context) bool {
	if !r.begun.Load() {
		return false
	}
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	rec, err := r.peek(ctx, r.Client.Once())
	return err == nil && r.overtakenIn(rec)
}

// interrupts reports whether the actor's event has taken the ledger from one that has yet to say that it has stopped.
func (rec record) interrupts(a claim.Actor) bool {
	l := rec.ledgerOf(a)
	return l != nil && l.IsLatest(a) && l.Stopping != ""
}

// othersAtWork reports whether the revision in progress may be that of the helm program or of another resource.
func (r *release) othersAtWork(rec record) bool {
	for key, l := range rec.Ledgers {
		if key != ledgerKey(r.actor) && l.Latest.State == ledger.Open {
			return true
		}
	}
	return !helmkube.ByFunction(r.last())
}

// awaitEarlierEvent gives the interrupted event a few seconds to stop. After them it counts as killed, and the revision
// that it has left as abandoned. It returns errRaced.
func (r *release) awaitEarlierEvent(ctx context.Context) error {
	ledger.AwaitStop(ctx, func(ctx context.Context) bool {
		rec, err := r.peek(ctx, r.Client)
		return err == nil && !rec.interrupts(r.actor)
	})
	rec, err := r.readRecord(ctx)
	if err != nil || !rec.interrupts(r.actor) {
		return cmp.Or(err, errRaced)
	}
	if r.inProgress() && !r.othersAtWork(rec) {
		if err := r.recoverAbandoned(ctx); err != nil {
			return err
		}
	}
	rec.ledgerOf(r.actor).Stopping = ""
	return cmp.Or(r.save(ctx, rec), errRaced)
}
