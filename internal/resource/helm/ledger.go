package helm

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"github.com/cfnkube/cfnkube/internal/claim"
	"github.com/cfnkube/cfnkube/internal/ledger"
	"github.com/cfnkube/cfnkube/internal/resource/helm/helmkube"
)

// This file keeps a resource's ledger in the release's record, and lets two of its events overlap.

// turn is an event's hold on its ledger.
type turn struct {
	// begun says that the event has stored its beginning. The watcher reads it too.
	begun atomic.Bool
	// awaited says that it has given the event before it the time to stop.
	awaited bool
	// watched, if set, ends when it must stop itself, and halt ends that at once.
	watched context.Context
	halt    context.CancelCauseFunc
}

// ledgerKey has the place, so that a ledger which came with a backup of another cluster counts for nothing.
func ledgerKey(a claim.Actor) string { return claim.Digest(a.StackID, a.LogicalResourceID, a.Place) }

// ledgerOf returns nil if the actor's resource has none.
func (rec record) ledgerOf(a claim.Actor) *ledger.Ledger {
	if l, ok := rec.Ledgers[ledgerKey(a)]; ok {
		return &l
	}
	return nil
}

// begin gives the ledger to the event, in a record that has yet to be stored. It reports whether an earlier event may still be at work.
func (r *release) begin(rec *record, l ledger.Ledger, event ledger.Decision) (overlaps bool) {
	if l.Latest.Kind == ledger.Delete && !event.Again {
		rec.Deleting = time.Time{} // that Delete stops like any other event
	}
	l.Begin(r.actor, event)
	if r.turn.awaited {
		l.Stopping = ""
	}
	if rec.Ledgers == nil {
		rec.Ledgers = map[string]ledger.Ledger{}
	}
	rec.Ledgers[ledgerKey(r.actor)] = l
	return l.Stopping != "" || r.leftByEarlierEvent()
}

// saveBeginning stores such a record.
func (r *release) saveBeginning(ctx context.Context, rec record) error {
	err := r.save(ctx, rec)
	if err == nil && textOf(r.secret) != "" {
		r.turn.begun.Store(true)
	}
	return err
}

// end records how the event has ended, along with a last edit if it still has the ledger. It reports whether a later
// event has gone on without waiting for that.
func (r *release) end(ctx context.Context, succeeded bool, edit func(*record)) (late bool) {
	inTime := false
	r.note(ctx, func(rec *record) {
		l := rec.ledgerOf(r.actor)
		if l == nil {
			inTime = false
			return
		}
		stopping, latest := l.Stopping, l.IsLatest(r.actor)
		l.End(r.actor, succeeded)
		rec.Ledgers[ledgerKey(r.actor)] = *l
		inTime = latest || l.Stopping != stopping
		if latest {
			edit(rec)
		}
	})
	return r.turn.begun.Load() && (!inTime || r.secret == nil)
}

// overtakenIn reports whether the event has begun, and must stop. A ledger that has gone shows that only to an event
// that has issued its id: the resource is deleted. Any other event can do without one.
func (r *release) overtakenIn(rec record) bool {
	l := rec.ledgerOf(r.actor)
	switch {
	case !r.turn.begun.Load():
		return false
	case l == nil:
		return r.actor.IssuedID() && !r.actor.Deleting()
	}
	return !l.IsLatest(r.actor) || l.Latest.Kind == ledger.Delete && !r.actor.Deleting()
}

// peek reads the record, and leaves the event's view of the release as it is.
func (r *release) peek(ctx context.Context) (record, error) {
	secret, err := r.Client.Get(ctx, r.recordRef())
	if err != nil {
		return record{}, err
	}
	return parseRecord(textOf(secret))
}

// watch looks at the ledger until stop is called. Being overtaken ends only what runs under [release.whileLatest],
// so that the event can still mark its revision as failed.
func (r *release) watch(ctx context.Context) (stop func(error) error) {
	own := *r
	own.Connection = r.Once()
	ctx, r.turn.halt = context.WithCancelCause(ctx)
	watched, stopWatching := ledger.Watch(ctx, func(ctx context.Context) bool {
		if !own.turn.begun.Load() {
			return false
		}
		ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
		defer cancel()
		rec, err := own.peek(ctx)
		return err == nil && own.overtakenIn(rec)
	})
	r.turn.watched = watched
	return func(err error) error {
		err = stopWatching(err)
		r.turn.halt(nil)
		r.turn.watched = nil
		return err
	}
}

// whileLatest returns a context that also ends when a later event takes the ledger.
func (r *release) whileLatest(ctx context.Context, deadline time.Time) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithDeadline(ctx, deadline)
	if watched := r.turn.watched; watched != nil {
		context.AfterFunc(watched, func() {
			if errors.Is(context.Cause(watched), claim.ErrOvertaken) {
				cancel()
			}
		})
	}
	return ctx, cancel
}

// stopped reports whether the event has been found to be overtaken.
func (r *release) stopped() bool {
	return r.turn.watched != nil && errors.Is(context.Cause(r.turn.watched), claim.ErrOvertaken)
}

// confirm looks at the ledger once more, before something that a later event could not undo.
func (r *release) confirm(ctx context.Context) error {
	if r.turn.watched == nil || !r.turn.begun.Load() {
		return nil
	}
	rec, err := r.peek(ctx)
	if err == nil && r.overtakenIn(rec) {
		r.turn.halt(claim.ErrOvertaken)
		return claim.ErrOvertaken
	}
	return err
}

// leftByEarlierEvent reports whether the last revision is in progress for another event of the same resource.
func (r *release) leftByEarlierEvent() bool {
	if !r.inProgress() {
		return false
	}
	writer, _ := helmkube.WriterOf(r.last())
	return writer.Resource == r.Writer.Resource && writer.Event != r.Writer.Event
}

// succeedEarlierEvent gives that event a few seconds to stop, and after them marks what it has left as failed. It returns errRaced.
func (r *release) succeedEarlierEvent(ctx context.Context) error {
	if r.turn.awaited && r.leftByEarlierEvent() {
		return r.recoverAbandoned(ctx, r.last())
	}
	stopped := func(rec record, err error) bool {
		l := rec.ledgerOf(r.actor)
		return err == nil && (l == nil || l.Stopping == "")
	}
	if !stopped(r.stored()) {
		ledger.AwaitStop(ctx, func(ctx context.Context) bool { return stopped(r.peek(ctx)) })
	}
	r.turn.awaited = true
	return errRaced
}
