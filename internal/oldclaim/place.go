package claim

import (
	"slices"
	"strings"
)

// At returns the actor as it deals with the thing that the parts name, such as cluster, kind, namespace and name.
func (a Actor) At(parts ...string) Actor {
	a.Place = Digest(parts...)
	return a
}

// Localize sets aside what was copied from another place, as by a restore from a backup. A claim of the
// first release records no place, so the actor's own counts only if it is known to have had the thing.
func (r *Record) Localize(a Actor, had bool) {
	elsewhere := func(place string) bool { return place != "" && place != a.Place }
	r.Released = slices.DeleteFunc(slices.Clone(r.Released), func(note Release) bool { return elsewhere(note.Place) })
	var here Claims
	misled := false // those who have claimed it since took a copy without a place for a holder
	for _, c := range r.Claims {
		known := had || slices.Contains(c.Requests, a.request()) || a.Aim == Move && c.ID == a.ID
		// A move writes under a new id, so a claim with the id that its rollback returns to came with a backup.
		known = known && (!a.sweeps || c.ID != a.PhysicalResourceID)
		if elsewhere(c.Place) || c.Place == "" && c.belongsTo(a) && !known {
			r.Copied = union(r.Copied, []string{holderKey(c.Stack, c.Resource)})
			misled = misled || c.Place == "" && !r.Adopted
		} else {
			here = append(here, c)
		}
	}
	if misled || len(here) < len(r.Claims) && !slices.ContainsFunc(here, func(c Claim) bool { return c.Place != "" }) {
		r.Adopted, r.Original, r.Labels = true, nil, nil
	}
	r.Claims = here
}

func holderKey(stack, resource string) string {
	if strings.HasPrefix(resource, releasePrefix) {
		stack = ""
	}
	return Digest(stack, resource)
}

// copiedFrom reports whether the thing came with a claim that the actor's resource made elsewhere.
func (r Record) copiedFrom(a Actor) bool {
	return slices.Contains(r.Copied, holderKey(a.StackID, a.LogicalResourceID))
}

// MadeAt returns the actor's claim for [Actor.AimAt], unless it was made at another target.
func (cs Claims) MadeAt(a Actor, target string) *Claim {
	c := cs.Of(a)
	if c == nil || c.Place != "" && c.Place != a.Place {
		return nil
	}
	if c.Place == "" && TargetOf(c.ID) != target {
		return nil // with an id of CDK's it may be a copy, and a move taken for a rollback would clear the old target at once
	}
	return c
}

// Served returns a stand-in for [Claims.MadeAt] if the resource has let go of the thing since this very event held it, under
// the id that the event came with or under the one that it issued. A late copy would otherwise pass for a new move.
func (r Record) Served(a Actor, target string) *Claim {
	for _, a.ID = range []string{a.PhysicalResourceID, NewID(a.Event, target)} {
		if note := r.ReleaseBy(a); note != nil && slices.Contains(note.Requests, a.request()) {
			return &Claim{ID: a.ID}
		}
	}
	return nil
}

// Locate gives the actor's claim, if it has one, its place.
func (r *Record) Locate(a Actor) {
	if c := r.Claims.Of(a); c != nil {
		c.Place = a.Place
	}
}
