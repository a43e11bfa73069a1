package claim

import (
	"encoding/json"
	"slices"
	"time"
)

// undoWindow is how long after a take-over the taker's going counts as its undoing.
const undoWindow = 24 * time.Hour

// Gain is what it takes to undo the event that made a claim.
type Gain struct {
	// At is when the event came, in seconds since 1970.
	At int64 `json:"at"`
	// Shared says that another held the thing, or had let go of it and could come back.
	Shared bool `json:"shared,omitempty"`
	// Open says that the event is an Update that has not finished. One that is killed cannot say that it failed.
	Open bool `json:"open,omitempty"`
	Memory
}

func (g Gain) recent(a Actor) bool { return a.Arrived.Sub(time.Unix(g.At, 0)) < undoWindow }

// Memory is what a thing was like before a write.
type Memory struct {
	// Old has a form that the type chooses.
	Old json.RawMessage `json:"old,omitempty"`
	// Unsaved says that it was secret or too large, and so is known only within the event.
	Unsaved bool `json:"unsaved,omitempty"`
}

// Empty reports whether nothing was changed.
func (m Memory) Empty() bool { return m.Old == nil && !m.Unsaved }

// Gained returns the gain of the actor's claim if this very event made it, or nil.
func (r Record) Gained(a Actor) *Gain {
	if c := r.Claims.Of(a); c.latest(a) {
		return c.Gain
	}
	return nil
}

// Settle records that the actor's event has finished.
func (r *Record) Settle(a Actor) {
	if gain := r.Gained(a); gain != nil && gain.Open {
		if gain.Open = false; !gain.Shared {
			gain.Memory = Memory{}
		}
	}
}

// Unfinished reports whether the claim was made by an Update that failed or never ended. c may be nil.
func (c *Claim) Unfinished() bool { return c != nil && c.Gain != nil && c.Gain.Open }

// Owed returns what to put back if the actor lets go of the thing now, and the thing stays.
func (r Record) Owed(a Actor, terms Terms) Memory {
	c := r.Claims.Of(a)
	switch {
	case c == nil || !c.answersTo(a):
		return Memory{}
	case terms.Restore && r.Adopted && len(r.Claims) == 1 && r.Original != nil:
		return *r.Original
	case c.Gain == nil:
		return Memory{}
	case terms.Failed, terms.Restore && r.Adopted && len(r.Claims) == 1:
		return c.Gain.Memory
	}
	if c.Gain.Shared && c.Gain.recent(a) && (r.mayServeOthers(a) || a.GoesBack() || r.awaitedByDelete()) {
		return c.Gain.Memory
	}
	return Memory{}
}

// mayServeOthers reports whether the thing has another holder, or came with the only sign that a CDK-made one leaves.
func (r Record) mayServeOthers(a Actor) bool {
	return len(r.Others(a)) > 0 || r.Adopted && len(r.Labels) > 0
}

// Overwritten records that the actor has written the thing, so that no other holder puts anything back over that.
// A gentle write, or a rollback that takes its own back, leaves the others their memories, for the fields that they added.
func (r *Record) Overwritten(a Actor) {
	spares := a.Gentle || a.GoesBack() && r.Gained(a) != nil
	for i := range r.Claims {
		c := &r.Claims[i]
		if c.Overtaken = !c.belongsTo(a); c.Overtaken && c.Gain != nil && !spares {
			c.Gain.Memory = Memory{}
		}
	}
}

// PutBack records that the actor has undone its own work, over which the others' copies must not write again.
func (r *Record) PutBack(a Actor) {
	for i := range r.Claims {
		r.Claims[i].Overtaken = r.Claims[i].Overtaken || !r.Claims[i].belongsTo(a)
	}
}

// Overtook reports whether another holder has written the thing since this very event did, so that a copy must not.
func (r Record) Overtook(a Actor) bool {
	c := r.Claims.Of(a)
	return c.latest(a) && c.Overtaken && (c.Properties == a.Properties || c.Properties == "" && len(c.Failed) == 0)
}

// LastWrittenByAnother reports whether the holder that wrote the thing last is not the actor, and still holds it.
func (r Record) LastWrittenByAnother(a Actor) bool {
	return slices.ContainsFunc(r.Others(a), func(c Claim) bool { return !c.Overtaken })
}

// awaited reports whether another has let go of the thing in an event whose rollback would take it back.
func (r Record) awaited(a Actor) bool {
	return slices.ContainsFunc(r.Released, func(note Release) bool { return note.By != a.Key() && (note.Properties != "" || note.Tentative) })
}

// giversHaveReturned reports whether all such events went back themselves.
func (r Record) giversHaveReturned(a Actor) bool {
	forward := Record{Released: slices.DeleteFunc(slices.Clone(r.Released), func(note Release) bool { return note.Returned })}
	return r.awaited(a) && !forward.awaited(a)
}

// awaitedByDelete reports whether the rollback of such an event would be a Delete.
func (r Record) awaitedByDelete() bool {
	return slices.ContainsFunc(r.Released, func(note Release) bool { return note.Tentative })
}
