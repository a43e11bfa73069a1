package claim

import (
	"slices"

	"github.com/cfnkube/cfnkube/pkg/cfnresponse"
)

// Aim is how an event's target stands to the one that the resource had.
type Aim int

// The aims.
const (
	// Fresh is a Create.
	Fresh Aim = iota
	// Same is an Update of the same target.
	Same
	// Undo is the rollback of properties that never parsed, and so changed nothing.
	Undo
	// Move is an Update to another target, which gets another id.
	Move
	// Back is the rollback of a move that failed. It keeps its id, and clears the other target away.
	Back
)

// Before is what an Update's old properties say about the target.
type Before struct {
	Sound, SameTarget bool
	// Readable says of unsound properties that they still name things, which CDK's handler may have written.
	Readable bool
}

// AimAt settles the aim and the physical id of a Create or an Update. mine is the resource's claim at
// the target, if it has one.
func (a *Actor) AimAt(target string, before Before, mine *Claim) {
	switch named := TargetOf(a.PhysicalResourceID); {
	case a.RequestType == cfnresponse.Create:
		a.Aim, a.ID = Fresh, NewID(a.Event, target)
	case before.Readable && before.SameTarget && a.MadeByCDK() && (mine == nil || mine.Properties != a.Properties):
		a.Aim = Same // an undo would take all that the new properties list for the resource's own
	case !before.Sound && (before.SameTarget || named == "" || named == target):
		a.Aim = Undo
	case before.SameTarget:
		a.Aim = Same
	case named != "" && named == target, named == "" && mine != nil && mine.ID == a.PhysicalResourceID:
		a.Aim = Back
	default:
		a.moveTo(target, mine)
	}
}

// moveTo lets what an earlier life of the resource holds at the target keep that life's id. A late copy may find a later life there.
func (a *Actor) moveTo(target string, mine *Claim) {
	if a.Aim, a.ID = Move, NewID(a.Event, target); mine == nil {
		return
	}
	a.departed = slices.Contains(mine.Requests, a.request())
	if delivery, _ := a.Delivered(mine); mine.ID != a.ID && (delivery != Late || mine.Revived == a.request()) {
		a.ID, a.revives = mine.ID, mine.ID
	}
}

// Established reports whether the resource had this target before the event.
func (a Actor) Established() bool { return a.Aim != Fresh && a.Aim != Move }

// ChangesTarget reports whether the old properties name another target.
func (a Actor) ChangesTarget() bool { return a.Aim == Move || a.Aim == Back }

// Departing returns the actor as it was at the old target, and whether it must leave a claim there before
// it moves, even if the move is refused. An id of CDK's names no target, so only by that claim can
// the rollback be told from another move.
func (a Actor) Departing() (_ Actor, mustClaim bool) {
	a.ID, a.Properties, a.Course = a.PhysicalResourceID, a.OldProperties, Stay
	return a, a.Aim == Move && a.MadeByCDK() && !a.departed
}
