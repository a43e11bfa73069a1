// Package ledger says what kind of event a resource has got. Each resource has one ledger, which its type stores,
// and [Ledger.Decide] is the one place that reads it. docs/formats.md describes the stored format.
package ledger

import (
	"slices"

	"github.com/cfnkube/cfnkube/internal/claim"
)

// remembered is how many earlier requests a ledger recalls. Lambda redelivers within minutes, so a few suffice.
const remembered = 5

// Ledger is all that is known about a resource's events at one target.
type Ledger struct {
	// ID is the physical id that it is about. New says that only the event which issued it has used it, or a Delete.
	ID  string `json:"id"`
	New bool   `json:"new,omitempty"`
	// InForce is a digest of the last properties that succeeded, and Before of those that they replaced at the time Changed.
	InForce string `json:"inForce,omitempty"`
	Before  string `json:"before,omitempty"`
	Changed int64  `json:"changed,omitempty"`
	Latest  Entry  `json:"latest,omitzero"`
	// Earlier are digests of the request ids before the latest, oldest first.
	Earlier []string `json:"earlier,omitempty"`
	// Stopping is the one among them that was still open when the latest came, until it says that it has stopped.
	Stopping string `json:"stopping,omitempty"`
}

// Key names a resource's ledger in a record that several share. It has the place, so that a copied ledger is nobody's.
func Key(stackID, logicalID, place string) string { return claim.Digest(stackID, logicalID, place) }

// Entry is one event.
type Entry struct {
	// Request is a digest of its id, and Date is in seconds since 1970, or 0.
	Request string `json:"request,omitempty"`
	Date    int64  `json:"date,omitempty"`
	Kind    Kind   `json:"kind,omitempty"`
	State   State  `json:"state,omitempty"`
}

// State is how far an event has come.
type State string

// The states. An event that is killed stays open.
const (
	Open   State = "open"
	Failed State = "failed"
	Done   State = "done"
)

func request(a claim.Actor) string { return claim.Digest(a.RequestID) }

// IsLatest reports whether the actor's event is the one that has the ledger.
func (l Ledger) IsLatest(a claim.Actor) bool {
	return l.Latest.Request == request(a) && !l.Latest.olderThan(a) && !a.Before(l.Latest.Date)
}

func (e Entry) olderThan(a claim.Actor) bool { return e.Date != 0 && e.Date < a.Date() }

// Begin gives the ledger to an event that is not stale.
func (l *Ledger) Begin(a claim.Actor, d Decision) {
	if l.missedASuccess(a, d) {
		l.putInForce(a.OldProperties, a)
	}
	if !l.IsLatest(a) {
		l.retireLatest()
	}
	l.Latest = Entry{Request: request(a), Date: max(a.Date(), l.Latest.Date), Kind: d.Kind, State: Open}
	if a.Deleting() {
		return
	}
	if l.ID != a.ID { // a logical id that is added again starts afresh
		l.InForce, l.Before, l.Changed = "", "", 0
	}
	l.ID, l.New = a.ID, a.IssuedID()
}

// missedASuccess reports whether an Update starts from other properties than the ledger has, though it knows of no failure.
// Their event could not record its end, as when it has installed a webhook that is not up yet.
func (l Ledger) missedASuccess(a claim.Actor, d Decision) bool {
	if d.Kind != Forward || d.Again || a.Target != claim.SameTarget {
		return false
	}
	return l.Latest.State != Failed && a.OldProperties != a.Properties
}

func (l *Ledger) putInForce(properties string, a claim.Actor) {
	if l.InForce != properties {
		l.InForce, l.Before, l.Changed = properties, l.InForce, a.Now()
	}
}

func (l *Ledger) retireLatest() {
	l.Stopping = ""
	if l.Latest.State == Open {
		l.Stopping = l.Latest.Request
	}
	if l.Latest.Request != "" {
		l.Earlier = append(slices.Clone(l.Earlier[max(0, len(l.Earlier)+1-remembered):]), l.Latest.Request)
	}
}

// End records how an event has ended. Of one that has been overtaken it records only that it has stopped.
func (l *Ledger) End(a claim.Actor, succeeded bool) {
	switch {
	case !l.IsLatest(a):
		if l.Stopping == request(a) {
			l.Stopping = ""
		}
	case l.Latest.State == Done: // another delivery has finished the work
	case !succeeded:
		l.Latest.State = Failed
	default:
		l.Latest.State, l.Stopping = Done, ""
		l.putInForce(a.Properties, a)
	}
}

// Ends reports whether a Delete, or the clearing of a failed move, is meant for the physical id that the ledger
// is about. If so, an actor that could not know that id is given it.
func (l Ledger) Ends(a *claim.Actor) bool {
	switch {
	case a.ID != "":
		return a.ID == l.ID
	case l.ID == a.PhysicalResourceID:
		return true // the resource is elsewhere, so this is left from a rollback that passed for a move
	case l.New:
		a.ID = l.ID
	}
	return l.New
}
