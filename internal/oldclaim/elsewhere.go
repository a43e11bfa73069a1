package claim

import (
	"slices"
	"strings"
)

// Witness records that the actor's event has been carried out, though not on this thing. c may be nil.
func (c *Claim) Witness(a Actor) {
	if c != nil {
		c.note(a.request())
	}
}

// Memoir returns what the claim recalls of requests, and nothing that could steer an event. c may be nil.
func (c *Claim) Memoir() *Claim {
	if c == nil {
		return nil
	}
	return &Claim{
		Stack: c.Stack, Resource: c.Resource, Requests: slices.Clone(c.Requests), Failed: slices.Clone(c.Failed),
		Issued: c.Issued, Serial: c.Serial,
	}
}

// CopiedFromOnly reports whether the actor's claim, made elsewhere, is the only one that came with the thing.
func (r Record) CopiedFromOnly(a Actor) bool { return len(r.Copied) == 1 && r.copiedFrom(a) }

// OfNamesake reports whether one of the claims is of a deleted stack that had this one's name. No two of one name exist at once.
func (cs Claims) OfNamesake(stackID string) bool {
	return slices.ContainsFunc(cs, func(c Claim) bool { return c.Stack != stackID && nameIn(c.Stack) == nameIn(stackID) })
}

// nameIn is a stack's id without its UUID.
func nameIn(stackID string) string {
	if end := strings.LastIndex(stackID, "/"); end > 0 {
		return stackID[:end]
	}
	return stackID
}
