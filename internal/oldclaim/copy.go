package claim

import (
	"cmp"
	"errors"
	"slices"
	"time"
)

// Delivery says whether an event has been here before.
type Delivery int

// The deliveries.
const (
	First Delivery = iota
	// Repeat is a copy of the latest event, which may have stopped halfway.
	Repeat
	// Late is a copy of one that later events have followed. It must change nothing.
	Late
)

// ErrFailedBefore is the answer to a late copy of an event that failed.
var ErrFailedBefore = errors.New("this request failed before, and later events have followed it")

// Delivered tells from the actor's claims, any of which may be nil, whether its event is a copy, and
// whether that event is known to have failed.
func (a Actor) Delivered(mine ...*Claim) (delivery Delivery, failed bool) {
	for _, c := range mine {
		switch {
		case c == nil || !slices.Contains(c.Requests, a.request()):
			continue
		case c.last() == a.request():
			delivery = max(delivery, Repeat)
		default:
			delivery = Late
		}
		failed = failed || slices.Contains(c.Failed, a.request())
	}
	for _, c := range mine {
		if c != nil && a.Precedes(time.Unix(c.Issued, 0)) {
			return Late, failed || delivery == First && len(c.Requests) < remembered // if it has not been forgotten, it could write nothing
		}
	}
	return delivery, failed
}

// leeway allows for two clocks.
const leeway = 5 * time.Second

// Precedes reports whether CloudFormation is known to have issued the event before a moment that another clock has given.
func (a Actor) Precedes(moment time.Time) bool {
	return !a.Issued.IsZero() && moment.After(a.Issued.Add(leeway))
}

// OnlyByFailures returns a test for a claim of the first release that only failed events have written. A
// failure is noted on one thing alone, so it takes all of the resource's claims to tell. Any of them may be nil.
func OnlyByFailures(mine []*Claim) func(*Claim) bool {
	failed := map[string]bool{}
	for _, c := range mine {
		for _, request := range cmp.Or(c, &Claim{}).Failed {
			failed[request] = true
		}
	}
	return func(c *Claim) bool {
		return c != nil && c.Properties == "" && !slices.ContainsFunc(c.Requests, func(request string) bool { return !failed[request] })
	}
}

// Trace returns what the record recalls of the actor's events: its claim, or one made from the note that
// it left, or nil.
func (r Record) Trace(a Actor) *Claim {
	if note := r.ReleaseBy(a); note != nil { // beside which only a later life of the resource can have a claim
		return &Claim{Requests: note.Requests, Failed: note.Failed, Issued: note.Issued}
	}
	return r.Claims.Of(a)
}

// Recall merges the freshest of the resource's claims, and returns those.
func (a *Actor) Recall(mine []*Claim) (freshest []*Claim) {
	a.recent = Claim{}
	mine = slices.DeleteFunc(slices.Clone(mine), func(c *Claim) bool { return c == nil })
	for _, c := range mine {
		a.recent.Serial, a.recent.Failed = max(a.recent.Serial, c.Serial), union(a.recent.Failed, c.Failed)
	}
	for _, c := range mine {
		if c.Serial == a.recent.Serial {
			freshest = append(freshest, c)
			a.recent.Requests = weave(a.recent.Requests, c.Requests)
			a.recent.Course = cmp.Or(a.recent.Course, c.Course)
			if a.recent.Properties != a.Properties {
				a.recent.Properties, a.recent.Previous, a.recent.Issued = c.Properties, c.Previous, c.Issued
			}
		}
	}
	if !slices.Contains(a.recent.Requests, a.request()) {
		a.recent.Serial++
	}
	return freshest
}

// Bypassed reports whether the event before this one went forward, which writes every claim, and never came to c.
func (a Actor) Bypassed(c *Claim) bool {
	return a.recent.Course == "" && !a.recent.latest(a) && c.Serial > 0 && c.Serial < a.recent.Serial-1
}

// UndoesUnfinished records that the event before this one stopped halfway, though it could not say so itself.
func (a *Actor) UndoesUnfinished() {
	if last := a.recent.last(); last != "" && last != a.request() {
		a.recallFailure(last)
	}
}

// Abandon follows [Actor.Orient] in the rollback of a move, whose claims at the other target are about to go. They
// may be all that recalls the move, if the old target had lost its own. Any of them may be nil.
func (a *Actor) Abandon(there ...*Claim) {
	for _, c := range there {
		if a.Aim == Back && c != nil && c.Properties == a.OldProperties {
			a.recallFailure(c.last())
		}
	}
}

func (a *Actor) recallFailure(request string) {
	a.recent.Requests, a.recent.Failed = union(a.recent.Requests, []string{request}), union(a.recent.Failed, []string{request})
}

// inherit gives the claim the requests that the resource's other claims recall. So a copy is recognised
// although the things that its event wrote have gone.
func (c *Claim) inherit(a Actor) {
	if a.recent.Serial < c.Serial {
		return
	}
	own := slices.DeleteFunc(slices.Clone(c.Requests), func(r string) bool { return slices.Contains(a.recent.Requests, r) })
	c.Requests = slices.DeleteFunc(append(own, a.recent.Requests...), func(r string) bool { return r == a.request() })
	c.Serial, c.Failed = a.recent.Serial, union(c.Failed, a.recent.Failed)
}

func union(list, more []string) []string {
	list = slices.Clone(list)
	for _, item := range more {
		if !slices.Contains(list, item) {
			list = append(list, item)
		}
	}
	return list
}

// weave merges two lists of requests, each oldest first. One that only more has goes before the next that both have, or last.
func weave(list, more []string) []string {
	list = slices.Clone(list)
	at := len(list)
	for _, request := range slices.Backward(more) {
		if known := slices.Index(list, request); known >= 0 {
			at = known
		} else {
			list = slices.Insert(list, at, request)
		}
	}
	return list
}

// away is the stored course of an event that has turned to another target.
const away = "away"

// Depart notes on a claim at the old target that the actor's event moves the resource away. Should that fail,
// the rollback clears the new target, and only here can a late copy be known. c may be nil.
func (c *Claim) Depart(a Actor, all ...*Claim) {
	if c != nil {
		a.Recall(all)
		c.inherit(a)
		c.note(a.request())
		c.Course = away
	}
}
