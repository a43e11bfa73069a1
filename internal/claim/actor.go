// Package claim decides who holds a thing. It is pure: each resource type stores the records itself.
// docs/ownership.md describes the rules, and docs/formats.md the stored format.
package claim

import (
	"cmp"
	"time"

	"github.com/cfnkube/cfnkube/pkg/cfnresponse"
)

// Actor is a resource acting on one event.
type Actor struct {
	cfnresponse.Event
	// ID is the physical id that its claims carry. Empty, it matches any claim of the resource, which
	// is all that a Delete can go by when CloudFormation invented the id.
	ID string
	// Properties and OldProperties are digests of the event's.
	Properties, OldProperties string
	// Target is set by [Actor.ChooseID].
	Target TargetChange
	// Returning is the ledger's word that the event goes back to properties that were in force.
	Returning bool
	// Aborting says that the actor takes back a Create or a move that never succeeded.
	Aborting bool
	// Secrets says that the properties have ResolveSecrets.
	Secrets bool
	// Gentle says that it only takes its own work back, and leaves the fields that anyone has set since.
	Gentle bool
	// Place is a digest of where the thing at hand is: see [Actor.At].
	Place string

	// at is what Place is a digest of.
	at location
	// release is set where a Helm release acts, as the holder of its objects.
	release string
	// deleting says that the resource gives up all that it has at the target.
	deleting bool
	// afterUpdates says that the event is CloudFormation's own Delete, which comes after all the Updates of a rollback.
	afterUpdates bool
}

// Writer is the actor for a Create or an Update.
func Writer(event cfnresponse.Event) Actor {
	a := Actor{Event: event, ID: event.PhysicalResourceID, Properties: PropertiesDigest(event.ResourceProperties)}
	if event.RequestType == cfnresponse.Update {
		a.OldProperties = PropertiesDigest(event.OldResourceProperties)
	}
	return a
}

// Deleter is the actor for a Delete event.
func Deleter(event cfnresponse.Event) Actor {
	a := Actor{Event: event, ID: event.PhysicalResourceID, deleting: true, afterUpdates: !event.CleanUp}
	if !a.MadeByCDK() && TargetOf(a.ID) == "" {
		a.ID = "" // the Create was cancelled, or died, before it could give one
	}
	a.Aborting = a.ID == "" || event.FailedCreate != ""
	return a
}

// Aborter is the actor with which a Create or an Update clears away what never succeeded under an id: its
// own work, or that of the move which it rolls back. An empty id stands for any but the event's own.
func Aborter(event cfnresponse.Event, id string) Actor {
	return Actor{Event: event, ID: id, Aborting: true, deleting: true}
}

// Deleting reports whether the actor is a [Deleter] or an [Aborter].
func (a Actor) Deleting() bool { return a.deleting }

// Key stands for the resource under its physical id, without naming it.
func (a Actor) Key() string { return a.keyWith(a.ID) }

func (a Actor) keyWith(id string) string {
	if a.release != "" {
		return Digest(a.release)
	}
	return Digest(a.StackID, a.LogicalResourceID, id)
}

// Date is when CloudFormation issued the event, in seconds since 1970, or 0 if that is not known.
func (a Actor) Date() int64 { return max(0, a.Issued.Unix()) }

// Before reports whether the event is known to be older than a date.
func (a Actor) Before(date int64) bool { return a.Date() != 0 && a.Date() < date }

// Now is the event's time in seconds since 1970: its date, or else when it arrived.
func (a Actor) Now() int64 { return cmp.Or(a.Date(), a.Arrived.Unix()) }

// rollbackWindow is how long after a change an event may be its rollback.
const rollbackWindow = 24 * time.Hour

// MayRollBack reports whether the event comes soon enough after a time to be the rollback of what happened then.
func (a Actor) MayRollBack(then int64) bool {
	return time.Unix(a.Now(), 0).Before(time.Unix(then, 0).Add(rollbackWindow))
}
