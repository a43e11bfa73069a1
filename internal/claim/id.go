package claim

import (
	"regexp"
	"strings"

	"github.com/cfnkube/cfnkube/pkg/cfnresponse"
)

const idPrefix = "cfnkube:"

// NewID issues the physical id for a target. Every delivery of the event gets the same one.
func NewID(event cfnresponse.Event, target string) string {
	return idPrefix + target + ":" + Digest(event.StackID, event.LogicalResourceID, event.RequestID)
}

// TargetOf returns the target for which NewID issued id, or "" if it did not.
func TargetOf(id string) string {
	rest, ok := strings.CutPrefix(id, idPrefix)
	if end := strings.LastIndex(rest, ":"); ok && end > 0 {
		return rest[:end]
	}
	return ""
}

var bareUUID = regexp.MustCompile(`^(?i)[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$`)

// MadeByCDK reports whether the actor has the id that CDK's own handler left.
func (a Actor) MadeByCDK() bool { return bareUUID.MatchString(a.ID) }

// TargetChange is how an event's target stands to the one that the resource had.
type TargetChange int

// The changes of target.
const (
	// FirstTarget is that of a Create.
	FirstTarget TargetChange = iota
	// SameTarget is that of an ordinary Update.
	SameTarget
	// Moved is an Update to another target, which gets another id.
	Moved
	// MovedBack is the rollback of a move that failed. It keeps its id, and clears the other target away.
	MovedBack
)

// ChooseID settles the physical id of a Create or an Update, and how its target has changed. oldElsewhere says that
// the old properties name another target. knownID is the id under which the resource is on record at this one, if it is.
func (a *Actor) ChooseID(target string, oldElsewhere bool, knownID string) {
	given := a.PhysicalResourceID
	if a.RequestType == cfnresponse.Create {
		a.Target, a.ID = FirstTarget, NewID(a.Event, target)
		return
	}
	// The id knows best, since the old properties may be those of an Update that failed. One of CDK's names no target.
	staysHere := TargetOf(given) == target
	if TargetOf(given) == "" {
		staysHere = !oldElsewhere || knownID == given
	}
	switch {
	case staysHere && oldElsewhere:
		a.Target = MovedBack
	case staysHere:
		a.Target = SameTarget
	case knownID != "":
		a.Target, a.ID = Moved, knownID // it comes back before its Delete here, as a rollback may
	default:
		a.Target, a.ID = Moved, NewID(a.Event, target)
	}
}

// HadTarget reports whether the resource had this target before the event.
func (a Actor) HadTarget() bool { return a.Target == SameTarget || a.Target == MovedBack }

// IssuedID reports whether this very event has issued the actor's id.
func (a Actor) IssuedID() bool { return a.ID == NewID(a.Event, TargetOf(a.ID)) }

// Leaving returns the actor as it was at the target that it moves away from. If that one [Actor.MadeByCDK],
// it must be put on record there first, since only that tells the move's rollback from another move.
func (a Actor) Leaving() Actor {
	a.ID, a.Properties, a.Target, a.Returning = a.PhysicalResourceID, a.OldProperties, SameTarget, true
	return a
}
