package claim

import "encoding/json"

// Takeover is what it takes to undo the taking of a thing.
type Takeover struct {
	// At is when the event came, in seconds since 1970.
	At int64 `json:"at"`
	// Shared says that another held the thing, or had let go of it and could come back.
	Shared bool `json:"shared,omitempty"`
	// Open says that no event has succeeded with the thing yet.
	Open bool `json:"open,omitempty"`
	Memory
}

// Memory is what a thing was like before a write.
type Memory struct {
	// Old has a form that the type chooses.
	Old json.RawMessage `json:"old,omitempty"`
	// Unsaved says that it was secret or too large, and so is known only within the event.
	Unsaved bool `json:"unsaved,omitempty"`
}

// Empty reports whether nothing was changed.
func (m Memory) Empty() bool { return m.Old == nil && !m.Unsaved }

// Provisional reports whether only events that have not succeeded have held the thing. c may be nil.
func (c *Claim) Provisional() bool { return c != nil && c.Takeover != nil && c.Takeover.Open }

// Taking returns the actor's take-over while it is provisional, or nil.
func (r Record) Taking(a Actor) *Takeover {
	if c := r.Claims.Of(a); c.Provisional() && !r.Fenced(a) {
		return c.Takeover
	}
	return nil
}

// Settle records that the actor's event has succeeded with the thing, and forgets the old values that nothing can use
// any more. It reports whether that changed the record.
func (r *Record) Settle(a Actor) bool {
	c := r.Claims.Of(a)
	if c == nil || c.Takeover == nil || r.Fenced(a) {
		return false
	}
	if c.Takeover.Open && c.Takeover.Shared {
		c.Takeover.Open = false
		return true
	}
	if c.Takeover.Shared && a.MayRollBack(c.Takeover.At) {
		return false
	}
	c.Takeover = nil
	return true
}

// Owed returns what to put back if the actor lets go of the thing now, and the thing stays.
func (r Record) Owed(a Actor, terms Terms) Memory {
	c := r.Claims.Of(a)
	if c == nil || !c.answersTo(a) {
		return Memory{}
	}
	restores := terms.Restore && r.Adopted && len(r.Claims) == 1
	if restores && r.Original != nil {
		return *r.Original
	}
	if c.Takeover == nil {
		return Memory{}
	}
	othersRely := r.mayServeOthers(a) || a.Returning || r.awaitedByDelete()
	if restores || terms.failed(a, *c) || c.mayUndoTakeover(a) && othersRely {
		return c.Takeover.Memory
	}
	return Memory{}
}

// mayUndoTakeover reports whether the actor's going may be the rollback of taking the thing from another holder.
func (c Claim) mayUndoTakeover(a Actor) bool {
	return c.Takeover != nil && c.Takeover.Shared && a.MayRollBack(c.Takeover.At)
}

// mayServeOthers reports whether the thing has another holder, or came with the only sign that a CDK-made one leaves.
func (r Record) mayServeOthers(a Actor) bool {
	return len(r.Others(a)) > 0 || r.Adopted && len(r.Labels) > 0
}

// Overwritten records that the actor has written the thing, which is then as no other holder has listed it. Nor may one of them
// put anything back over that, unless the write was gentle or a rollback of its own take-over, and so spared the fields that they added.
func (r *Record) Overwritten(a Actor) {
	spares := a.Gentle || a.Returning && r.Taking(a) != nil
	for i := range r.Claims {
		other := &r.Claims[i]
		if other.belongsTo(a) {
			continue
		}
		other.Listing = ""
		if other.Takeover != nil && !spares {
			other.Takeover.Memory = Memory{}
		}
	}
}
