package claim

import (
	"cmp"
	"slices"
	"time"
)

// Course is which way an event goes. CloudFormation marks no event as a rollback.
type Course int

// The courses.
const (
	// Unknown is an Update of which neither the claims nor the thing itself tell.
	Unknown Course = iota
	// Forward is a Create, or an Update to properties that the resource has not just had.
	Forward
	// Return is an Update to the properties before those in force.
	Return
	// Stay is an Update to the properties in force: the rollback of one that changed nothing.
	Stay
)

// Orient settles the actor's course from its aim and its claims, any of which may be nil. Where none records its
// properties, as those of the first release do not, shown says what the thing itself suggests.
func (a *Actor) Orient(shown func() Course, mine ...*Claim) {
	freshest := a.Recall(mine)
	a.Course, a.Blind = map[Aim]Course{Fresh: Forward, Undo: Stay, Back: Stay}[a.Aim], false
	for _, c := range mine {
		if a.Aim == Back && c != nil && c.Course == away {
			a.recallFailure(c.last())
		}
	}
	if a.Course != Unknown {
		return
	}
	for _, c := range freshest {
		switch {
		case c.Properties == "" && !c.latest(*a) && slices.Contains(c.Failed, c.last()):
			a.Course = Return // only its rollback follows a failed Update
			return
		case c.Properties == "":
		case c.latest(*a) && c.Properties == a.Properties:
			a.Course, a.Blind = Course(max(0, slices.Index(storedCourses, c.Course))), c.Guessed
			return
		case c.Previous == a.Properties && c.Properties != a.Properties:
			a.Course = Return
			return
		case c.Properties == a.Properties:
			a.Course = Stay
		case a.Course == Unknown:
			a.Course = Forward
		}
	}
	switch {
	case a.Course != Unknown:
	case a.Aim != Move:
		a.Course, a.Blind = shown(), true
	case len(freshest) > 0:
		a.Course = Return
	default:
		a.Course = Forward
	}
}

var storedCourses = []string{Unknown: "unknown", Forward: "", Return: "return", Stay: "stay"}

// GoesBack reports whether the event is known to be an Update to properties that the resource has just had.
func (a Actor) GoesBack() bool { return !a.Blind && (a.Course == Return || a.Course == Stay) }

// Retraces reports whether it also follows an event that gave a place to each claim that it wrote, as the first release did not.
func (a Actor) Retraces() bool { return a.GoesBack() && a.recent.Properties != "" }

// Missed reports of a thing without a claim whether the latest Update on record was just like this one, and found it there.
// That Update then never finished, and this is another try, after a rollback that was skipped or whose record is lost.
func (a Actor) Missed(created time.Time) bool {
	newer := a.recent.Issued > 0 && created.After(time.Unix(a.recent.Issued, 0).Add(leeway))
	return a.recent.Properties == a.Properties && a.recent.Previous == a.OldProperties && !newer
}

// MayGoBack reports whether the event could be a rollback.
func (a Actor) MayGoBack() bool { return a.Blind || a.Course != Forward }

// Staying returns the actor as it records that the old properties remain in force.
func (a Actor) Staying() Actor {
	a.Properties, a.Course, a.Blind = a.OldProperties, Stay, false
	return a
}

// Shown is the course that a thing suggests by matching the old properties, the new ones, both or neither.
func Shown(matchesOld, matchesNew bool) Course {
	switch {
	case matchesOld == matchesNew:
		return Unknown
	case matchesNew:
		return Stay
	}
	return Forward
}

// follow records the actor's properties as those in force.
func (c *Claim) follow(a Actor) {
	switch {
	case a.recent.latest(a) && a.recent.Properties == a.Properties:
		c.Previous = a.recent.Previous
	case a.Course == Stay && !a.Blind: // a guess may rest on an edit by hand, and must not cost the way back
		c.Previous = cmp.Or(a.recent.Previous, c.Previous)
	case a.Course == Return && slices.Contains(a.recent.Failed, a.recent.last()):
		c.Previous = "" // properties that failed were never in force, so another try goes forward
	case a.OldProperties != a.Properties:
		c.Previous = a.OldProperties
	}
	c.Properties, c.Course, c.Guessed = a.Properties, storedCourses[a.Course], a.Blind && a.Course == Forward
	if a.Blind && !c.Guessed {
		c.Course = storedCourses[Unknown]
	}
}
