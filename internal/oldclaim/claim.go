package claim

import (
	"slices"
	"strings"

	"github.com/cfnkube/cfnkube/pkg/cfnresponse"
)

// remembered is how many requests a claim recalls. Lambda redelivers within minutes, so a few suffice.
const remembered = 10

// Claim is one resource's hold on a thing.
type Claim struct {
	Stack    string `json:"stack"`
	Resource string `json:"resource"`
	ID       string `json:"id"`
	// Requests are digests of the latest request ids, oldest first; Failed are those known to have failed.
	Requests []string `json:"requests,omitempty"`
	Failed   []string `json:"failed,omitempty"`
	// Issued is when CloudFormation issued the latest event, in seconds since 1970.
	Issued int64 `json:"issued,omitempty"`
	// Invocation is a digest of the invocation in which a Create made the claim.
	Invocation string `json:"invocation,omitempty"`
	// Prior is the id that the claim had before a Create of the same resource took it over.
	Prior string `json:"prior,omitempty"`
	// Revived is a digest of the request whose move took up this id again, and so issued none.
	Revived string `json:"revived,omitempty"`
	// Replaced is a digest of the properties in force before the latest event deleted and remade the thing.
	Replaced string `json:"replaced,omitempty"`
	// Properties is a digest of the properties last written, and Previous of those in force before.
	Properties string `json:"properties,omitempty"`
	Previous   string `json:"previous,omitempty"`
	// Course is that of the latest event, unless it went forward. A copy of the event could not tell.
	Course string `json:"course,omitempty"`
	// Guessed says that it went forward only by the look of things, and so was borne with like a rollback.
	Guessed bool `json:"guessed,omitempty"`
	// Serial counts the resource's events, since one that does not write a thing leaves an older claim on it.
	Serial int `json:"serial,omitempty"`
	// Place is a digest of where the claim was made. The first release recorded none.
	Place string `json:"place,omitempty"`
	// Overtaken says that another holder has written the thing since.
	Overtaken bool `json:"overtaken,omitempty"`
	// Restores says of a claim on a release that its properties have RestoreAdopted, for the objects that a successor drops.
	Restores bool `json:"restores,omitempty"`
	// Gain is set while the event that made the claim is the latest, and could be undone.
	Gain *Gain `json:"gain,omitempty"`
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

// Stamp records that the actor's event has written the thing, and makes the claim if there is none.
func (cs *Claims) Stamp(a Actor) {
	c := cs.Of(a)
	if c == nil {
		*cs = append(*cs, Claim{Stack: a.StackID, Resource: a.LogicalResourceID})
		c = &(*cs)[len(*cs)-1]
	}
	switch {
	case a.RequestType != cfnresponse.Create:
		c.Prior, c.Invocation = "", ""
	case !c.latest(a):
		c.Prior, c.Invocation = c.ID, a.invocation()
	}
	if !c.latest(a) {
		c.Replaced, c.Gain, c.Issued = "", nil, max(c.Issued, a.Issued.Unix())
		c.Serial++
	}
	if a.revives != "" && a.revives == a.ID {
		c.Revived = a.request()
	}
	c.Stack, c.ID, c.Place = a.StackID, a.ID, a.Place
	c.inherit(a)
	c.follow(a)
	c.proceed(a)
}

// proceed makes the actor's event the latest, and one that has not failed.
func (c *Claim) proceed(a Actor) {
	c.Requests = slices.DeleteFunc(c.Requests, func(r string) bool { return r == a.request() })
	c.note(a.request())
	c.Failed = slices.DeleteFunc(c.Failed, func(r string) bool { return r == a.request() || !slices.Contains(c.Requests, r) })
}

// Resume hands a Create's claim to the invocation that tries again, whose clean-up must follow its work. c may be nil.
func (c *Claim) Resume(a Actor) {
	if c != nil && c.Invocation != "" {
		c.Invocation = a.invocation()
	}
}

// MarkFailed records that the actor's event failed. c may be nil.
func (c *Claim) MarkFailed(a Actor) {
	if c == nil {
		return
	}
	c.inherit(a)
	c.note(a.request())
	if !slices.Contains(c.Failed, a.request()) {
		c.Failed = append(c.Failed, a.request())
	}
}

func (c *Claim) note(request string) {
	if !slices.Contains(c.Requests, request) {
		c.Requests = append(c.Requests, request)
		c.Requests = c.Requests[max(0, len(c.Requests)-remembered):]
	}
}

func (c *Claim) last() string {
	if c == nil || len(c.Requests) == 0 {
		return ""
	}
	return c.Requests[len(c.Requests)-1]
}

// latest reports whether the actor's event is the last that the claim has seen. c may be nil.
func (c *Claim) latest(a Actor) bool { return c.last() == a.request() }

// answersTo reports whether the actor may give the claim up. A later life of the same logical id
// has another physical id, and a Delete meant for an earlier life must not touch it.
func (c *Claim) answersTo(a Actor) bool {
	switch {
	case a.CleanUp:
		return c.Invocation == a.invocation()
	case a.FailedCreate != "":
		return c.last() == Digest(a.FailedCreate)
	}
	return a.ID == "" || a.ID == c.ID
}

// Withdraw removes the actor's claim, and reports whether that changed anything. A Create that never
// succeeded hands the claim back to the life of the resource that held it before.
func (cs *Claims) Withdraw(a Actor) bool {
	c := cs.Of(a)
	if c == nil || !c.answersTo(a) {
		return false
	}
	if a.ID == "" && c.Prior != "" {
		c.ID, c.Prior, c.Invocation = c.Prior, "", ""
		c.Requests = c.Requests[:max(0, len(c.Requests)-1)]
		return true
	}
	*cs = slices.DeleteFunc(*cs, func(c Claim) bool { return c.belongsTo(a) })
	return true
}
