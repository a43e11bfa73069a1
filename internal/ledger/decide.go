package ledger

import (
	"errors"
	"slices"
	"time"

	"github.com/cfnkube/cfnkube/internal/claim"
	"github.com/cfnkube/cfnkube/pkg/cfnresponse"
)

// Kind is what an event is. CloudFormation marks none as a rollback or as a copy.
type Kind string

// The kinds.
const (
	// Forward is a Create, or an Update to properties that the resource has not just had.
	Forward Kind = "forward"
	// Return is an Update to the properties in force, or to those before. It is a rollback, or a revert that looks like one.
	Return Kind = "return"
	// Delete is a Delete, or the clearing of a move that failed.
	Delete Kind = "delete"
	// Stale is an event that CloudFormation no longer waits for. It changes nothing.
	Stale Kind = "stale"
)

// Decision is all that a type needs to know about its event.
type Decision struct {
	Kind Kind
	// Again says that an earlier delivery of the event has begun, and Done that it has also succeeded, which leaves nothing to write.
	Again, Done bool
	// AfterFailure says that a return goes to the properties still in force, and so undoes an event that did not succeed.
	AfterFailure bool
	// Err is the answer to a stale event.
	Err error
}

// ErrExpired answers an event that has waited in Lambda's queue for too long.
var ErrExpired = errors.New("this event arrived more than a minute after its ServiceTimeout had passed, so it was not carried out")

// Decide says what kind of event the actor has. The first rule that fits decides.
func (l Ledger) Decide(a claim.Actor) Decision {
	switch {
	case Expired(a.Event):
		return Decision{Kind: Stale, Err: ErrExpired}
	case l.Overtook(a):
		return Decision{Kind: Stale, Err: claim.ErrOvertaken}
	}
	d := Decision{Kind: Forward, Again: l.IsLatest(a)}
	d.Done = d.Again && l.Latest.State == Done
	switch {
	case a.Deleting():
		d.Kind = Delete
	case d.Again && l.Latest.Kind != Delete: // a Create and its own clean-up share a request
		d.Kind = l.Latest.Kind
	case a.RequestType == cfnresponse.Create:
	case a.Properties == l.InForce:
		d.Kind = Return
	case a.Properties == l.Before && a.MayRollBack(l.Changed):
		d.Kind = Return
	}
	d.AfterFailure = d.Kind == Return && a.Properties == l.InForce && !d.Done
	return d
}

// Expired reports whether CloudFormation had given up on the event when it arrived.
func Expired(event cfnresponse.Event) bool {
	return !event.Issued.IsZero() && event.Arrived.After(event.Issued.Add(event.ServiceTimeout+time.Minute))
}

// Overtook reports whether a later event than the actor's has the ledger. A retried deployment may use a request id
// again, which only its later date shows.
func (l Ledger) Overtook(a claim.Actor) bool {
	if l.Latest.olderThan(a) || l.IsLatest(a) {
		return false
	}
	return a.Before(l.Latest.Date) || slices.Contains(l.Earlier, request(a))
}
