package model

import (
	"slices"
	"strings"
	"time"

	"github.com/cfnkube/cfnkube/internal/sandbox/cfn"
	"github.com/cfnkube/cfnkube/internal/sandbox/programs"
)

// event is a step, with what its properties were made from. Those of a Delete are next.
type event struct {
	cfn.Step
	old, next slot
	// unfinished has the resource's last good properties and those that have failed since, if there was no rollback.
	unfinished template
	before     view
	date       time.Time
	servedBy   programs.Release
	// cutShort says that it was cancelled, killed or out of time. One that was killed may instead have come again.
	cutShort, killed bool
	// overlaps is the cancelled event that it rolls back, and that ran beside it.
	overlaps *event
	// reverts says that it is part of a rollback by hand, after a failure without one.
	reverts bool
	// mayReturn says that it is a rollback, or an Update that the function may take for one.
	mayReturn bool
	// idle says that it is a return to a release's running revision, and has made no other.
	idle bool
}

func (e event) life() life      { return life{e.Event.LogicalResourceID, e.Answer.PhysicalResourceID} }
func (e event) deletes() bool   { return e.Event.RequestType == "Delete" }
func (e event) updates() bool   { return e.Event.RequestType == "Update" }
func (e event) rollsBack() bool { return e.reverts || strings.Contains(e.Phase, "ROLLBACK") }
func (e event) key() string     { return slotKey(e.next.name, e.Event.ResourceProperties) }

func (e event) writes(th thing) bool { return !e.deletes() && e.next.lists(th) }

// listed reports whether the resource's earlier properties have the thing, at the target that an Update goes to.
func (e event) listed(th thing) bool {
	return slices.ContainsFunc(append(template{e.old}, e.unfinished...), func(s slot) bool {
		return s.lists(th) && (e.deletes() || s.target() == e.next.target())
	})
}

// drops reports whether the event lets go of the thing, if it succeeds.
func (e event) drops(th thing) bool {
	return !e.writes(th) && (e.listed(th) || e.next.lists(th))
}

// day is how long after a change an Update may still be its rollback.
const day = 24 * time.Hour

// course is the properties that a resource has had, as far as they make an Update a return.
type course struct {
	target  thing
	inForce string
	// before were in force until the time changed. doubtful were those of events that were cut short, perhaps at their very end.
	before, doubtful []string
	changed          time.Time
	all              []string
	// guessed says that someone has deleted the ledger, so that the function has only claims to go by.
	guessed bool
}

func (o *oracle) courseOf(l life) *course {
	if o.courses[l] == nil {
		o.courses[l] = &course{}
	}
	return o.courses[l]
}

func (o *oracle) ledgerLost(resource string) {
	for l, c := range o.courses {
		c.guessed = c.guessed || l.name == resource
	}
	for th, f := range o.known {
		if f.listedBy[resource] {
			o.facts(th).faults++
		}
	}
}

func (c *course) follow(e event) {
	c.all = append(c.all, e.key(), c.inForce)
	if e.cutShort {
		c.doubtful = append(c.doubtful, e.key())
	}
	if !e.Answer.OK() {
		return
	}
	if e.key() != c.inForce {
		c.before, c.changed = []string{c.inForce}, e.date
	}
	if c.doubtful != nil {
		c.before, c.changed = append(c.before, c.doubtful...), e.date
	}
	c.target, c.inForce, c.doubtful = e.next.target(), e.key(), nil
}

func (c *course) hasHad(e event) bool { return slices.Contains(c.all, e.key()) }

func (c *course) mayReturn(e event) bool {
	if e.key() == c.inForce || slices.Contains(c.doubtful, e.key()) || c.guessed && c.hasHad(e) {
		return true
	}
	return slices.Contains(c.before, e.key()) && e.date.Sub(c.changed) < day
}
