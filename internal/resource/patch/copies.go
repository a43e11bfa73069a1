package patch

import (
	"cmp"
	"context"
	"slices"
	"time"

	claim "github.com/cfnkube/cfnkube/internal/oldclaim"
	"github.com/cfnkube/cfnkube/internal/resource"
)

// Lambda may deliver an event again after later ones. This file keeps the traces by which such a copy is known.

// mostNotes bounds the notes on one object.
const mostNotes = 10

// trace returns the actor's claim, or else the note that it left, or nil.
func (r *record) trace(actor claim.Actor) *claim.Claim {
	_, mine := r.heldBy(actor)
	return cmp.Or(mine, r.Released.Of(actor))
}

// leaveNote keeps what a claim recalled, for as long as the object has a patch.
func (r *record) leaveNote(actor claim.Actor, was *claim.Claim) *claim.Claim {
	r.dropNote(actor)
	r.Released = append(r.Released[max(0, len(r.Released)+1-mostNotes):], *was.Memoir())
	return r.Released.Of(actor)
}

// ended reports whether this life of the resource has had its Delete. That gives away even an Update that left no trace.
// A later life's note replaces this one's. Since an old backup may bring an earlier life's, that counts only for an idle Update.
func (r *record) ended(actor claim.Actor, idle bool) bool {
	note := r.Released.Of(actor)
	return note != nil && actor.Established() && (note.ID == actor.ID || idle && note.ID != "")
}

func (r *record) dropNote(actor claim.Actor) {
	r.Released = slices.DeleteFunc(r.Released, func(c claim.Claim) bool { return claim.Claims{c}.Of(actor) != nil })
}

// sparingTime ends early enough for a failure to be recorded.
func sparingTime(ctx context.Context) (context.Context, context.CancelFunc) {
	if deadline, ok := ctx.Deadline(); ok {
		return context.WithDeadline(ctx, deadline.Add(-min(time.Until(deadline)/4, 5*time.Second)))
	}
	return context.WithCancel(ctx)
}

// readFormer reads the target of the old properties, which may be out of reach, and returns the resource's trace there.
func (u *update) readFormer(ctx context.Context) *claim.Claim {
	ctx, cancel := resource.Glance(ctx, true)
	defer cancel()
	old := &target{req: u.req}
	if old.find(ctx, u.clusters, u.old) != nil || old.live == nil {
		return nil
	}
	r, err := old.recordFor(ctx, u.actor, u.leavesFormer())
	if err != nil {
		return nil
	}
	u.former = old
	return r.trace(old.placed(u.actor))
}

// leavesFormer reports whether the resource had the target of the old properties, as far as its id tells.
func (u *update) leavesFormer() bool {
	return u.ref.Name == "" || claim.TargetOf(u.req.PhysicalResourceID) != u.nameOf(u.ref)
}

// witness records how the event has ended, wherever its own write has not.
func (u *update) witness(ctx context.Context, failed bool) {
	ctx, cancel := resource.Briefly(ctx)
	defer cancel()
	if failed && u.live != nil {
		u.witnessAt(ctx, &u.target, u.actor.Established(), failed)
	}
	// The rollback of a move takes the claim from the new target, and sends the old one no event.
	if u.former != nil && u.actor.Aim == claim.Move {
		u.witnessAt(ctx, u.former, true, failed)
	}
}

func (u *update) witnessAt(ctx context.Context, t *target, had, failed bool) {
	start, actor := time.Now(), t.placed(u.actor)
	err := t.run(ctx, nil, func(ctx context.Context) (step, error) {
		r, err := t.recordFor(ctx, actor, had)
		if err != nil {
			return step{}, err
		}
		c := r.trace(actor)
		if c == nil && failed && slices.ContainsFunc(r.Patches, func(e *entry) bool { return e.inStackOf(actor) }) {
			c = r.leaveNote(actor, &claim.Claim{Stack: actor.StackID, Resource: actor.LogicalResourceID})
		}
		switch delivery, known := actor.Delivered(c); {
		case c == nil, delivery == claim.Late, known, delivery == claim.Repeat && !failed:
			return step{}, nil
		case failed:
			c.MarkFailed(actor)
		default:
			c.Witness(actor)
		}
		return step{edit: &edit{view: t.live.Object, record: r}}, nil
	})
	if err != nil {
		u.req.Info(start, "could not record the request, so a late copy of it may count as new", "object", t.ref.String(),
			"error", u.resolved.Error(err).Error())
	}
}
