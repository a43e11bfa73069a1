package claim

import (
	"errors"
	"slices"
	"strings"

	"github.com/cfnkube/cfnkube/pkg/cfnresponse"
)

// ErrOvertaken stops an event that a later one of the same resource has followed.
var ErrOvertaken = errors.New("a later event of this resource has taken over, so this one has stopped")

// Claim is one resource's hold on a thing.
type Claim struct {
	Stack    string `json:"stack"`
	Resource string `json:"resource"`
	ID       string `json:"id"`
	// Place is a digest of where the claim was made.
	Place string `json:"place,omitempty"`
	// Issued is the date of the event that stamped it. No older event may write or delete the thing.
	Issued int64 `json:"issued,omitempty"`
	// Properties is a digest of that event's, and Previous of its old ones if it went forward. They stand in for a missing ledger.
	Properties string `json:"properties,omitempty"`
	Previous   string `json:"previous,omitempty"`
	// Listing is a digest of the object as that event listed it, until another holder writes it.
	Listing string `json:"listing,omitempty"`
	// Secrets says that the resource resolves secrets, so that nobody may store the thing's old values.
	Secrets bool `json:"secrets,omitempty"`
	// Restores says of a claim on a release that its properties have RestoreAdopted, for the objects that a successor drops.
	Restores bool `json:"restores,omitempty"`
	// Invocation is a digest of the invocation in which a Create made the claim.
	Invocation string `json:"invocation,omitempty"`
	// Prior is the id that the claim had before a Create of the same resource took it over.
	Prior string `json:"prior,omitempty"`
	// Takeover is set for as long as the taking of the thing could be undone.
	Takeover *Takeover `json:"gain,omitempty"`
}

// belongsTo reports whether the claim is that of the actor's resource. A release is the same in any stack.
func (c Claim) belongsTo(a Actor) bool {
	return c.Resource == a.LogicalResourceID && (c.Stack == a.StackID || a.release != "")
}

// String names the resource as a stack's owner would look for it.
func (c Claim) String() string {
	if c.release() != "" {
		return c.Resource
	}
	stack := c.Stack
	if parts := strings.Split(stack, "/"); len(parts) == 3 {
		stack = parts[1]
	}
	return c.Resource + " in stack " + stack
}

// StampedBy reports whether the actor's own event has stamped the claim. c may be nil.
func (c *Claim) StampedBy(a Actor) bool {
	return c != nil && c.ID == a.ID && c.Properties == a.Properties && c.Issued == a.Date()
}

// Resume hands a Create's claim to the invocation that tries again, whose clean-up must follow its work. c may be nil.
func (c *Claim) Resume(a Actor) {
	if c != nil && c.Invocation != "" {
		c.Invocation = Digest(a.InvocationID)
	}
}

// answersTo reports whether the actor may give the claim up. A logical id that is removed and added again
// has another physical id, and a Delete for the earlier one must not touch it.
func (c *Claim) answersTo(a Actor) bool {
	switch {
	case a.Before(c.Issued):
		return false
	case a.CleanUp:
		return c.Invocation == Digest(a.InvocationID)
	case a.ID == "":
		return c.ID != a.PhysicalResourceID
	}
	return c.ID == a.ID
}

// Claims are all the holds on one thing, at most one for each resource.
type Claims []Claim

// Of returns the claim of the actor's resource, or nil.
func (cs Claims) Of(a Actor) *Claim {
	for i := range cs {
		if cs[i].belongsTo(a) {
			return &cs[i]
		}
	}
	return nil
}

// String lists the resources that hold a claim.
func (cs Claims) String() string {
	names := make([]string, len(cs))
	for i, c := range cs {
		names[i] = c.String()
	}
	return strings.Join(names, " and ")
}

// InStack reports whether one of the claims is of a resource in that stack.
func (cs Claims) InStack(stackID string) bool {
	return slices.ContainsFunc(cs, func(c Claim) bool { return c.Stack == stackID })
}

// Stamp records that the actor's event writes the thing, and makes the claim if there is none.
func (cs *Claims) Stamp(a Actor) {
	c := cs.Of(a)
	if c == nil {
		*cs = append(*cs, Claim{Resource: a.LogicalResourceID})
		c = &(*cs)[len(*cs)-1]
	}
	if a.RequestType != cfnresponse.Create {
		c.Prior, c.Invocation = "", ""
	} else if c.ID != a.ID {
		c.Prior, c.Invocation = c.ID, Digest(a.InvocationID)
	}
	if c.Properties != a.Properties && !c.Provisional() {
		c.Takeover = nil // the resource has built on it since, which makes it final
	}
	c.Stack, c.ID, c.Place, c.Secrets = a.StackID, a.ID, a.Place, a.Secrets
	c.Issued, c.Properties, c.Previous = max(c.Issued, a.Date()), a.Properties, a.OldProperties
	if a.Returning {
		c.Previous = "" // they may have failed, and another try at them goes forward
	}
}

// Withdraw removes the actor's claim, and reports whether that changed anything. A Create that never
// succeeded hands the claim back to the physical id that had it before.
func (cs *Claims) Withdraw(a Actor) bool {
	c := cs.Of(a)
	if c == nil || !c.answersTo(a) {
		return false
	}
	if a.Aborting && c.Prior != "" {
		c.ID, c.Prior, c.Invocation = c.Prior, "", ""
		return true
	}
	*cs = slices.DeleteFunc(*cs, func(c Claim) bool { return c.belongsTo(a) })
	return true
}
