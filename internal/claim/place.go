package claim

import (
	"slices"
	"strings"
)

// location is where a thing is. The target is as in a physical id, and the name tells a manifest's objects apart.
type location struct {
	target string
	name   []string
}

func (l location) digest() string { return Digest(append([]string{l.target}, l.name...)...) }

// At returns the actor as it deals with a thing: a target, or one object in a cluster.
func (a Actor) At(target string, name ...string) Actor {
	a.at = location{target, name}
	a.Place = a.at.digest()
	return a
}

// madeHere reports whether the claim was made where the actor finds it. One without a place has only its id to tell.
func (c Claim) madeHere(a Actor) bool {
	if c.Place != "" {
		return c.Place == a.Place
	}
	return TargetOf(c.ID) == "" || a.at.target == "" || TargetOf(c.ID) == a.at.target
}

// madeUnderAnotherName reports whether the claim is known to have been made on another thing, and not on this one
// in another cluster.
func (c Claim) madeUnderAnotherName(a Actor) bool {
	origin := location{TargetOf(c.ID), a.at.name}
	if origin.target == "" {
		return false
	}
	_, there, _ := strings.Cut(origin.target, "/")
	_, here, _ := strings.Cut(a.at.target, "/")
	return there != here || c.Place != "" && c.Place != origin.digest()
}

// Localize sets aside what was copied from another place, as by a restore from a backup, or by a controller
// that hands an object's annotations to its child. Call it on each record that is read.
func (r *Record) Localize(a Actor) {
	r.Notes = slices.DeleteFunc(slices.Clone(r.Notes), func(note Note) bool { return note.Place != "" && note.Place != a.Place })
	var here Claims
	for _, c := range r.Claims {
		key := holderKey(c.Stack, c.Resource)
		switch {
		case c.madeHere(a):
			here = append(here, c)
		case !c.madeUnderAnotherName(a) && !slices.Contains(r.Copied, key):
			r.Copied = append(slices.Clone(r.Copied), key)
		}
	}
	if len(here) == 0 && len(r.Claims) > 0 {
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

// CopiedFrom reports whether the thing came with a claim that the actor's resource made in another cluster.
func (r Record) CopiedFrom(a Actor) bool {
	return slices.Contains(r.Copied, holderKey(a.StackID, a.LogicalResourceID))
}
