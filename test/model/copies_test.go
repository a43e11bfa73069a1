package model

import (
	"context"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/stretchr/testify/require"

	"github.com/cfnkube/cfnkube/internal/sandbox/cfn"
)

const copyHadEffect = "a copy of an event had an effect:%s"

// recalled is how many of its requests a resource promises to know again.
const recalled = 10

var place = regexp.MustCompile(`,"place":"\w+"`)

// copyEvents may deliver the latest event again, and then an earlier one.
func (h *history) copyEvents(e event, meddled bool) {
	if h.earlyDeployments > 0 {
		// The first release knows a request only on the things that it wrote.
		h.copies = where(h.copies, func(earlier event) bool { return earlier.next.name != e.next.name })
	}
	if e.deletes() {
		// An add-on's id comes back with its target, and the events of its earlier life must not pass for known then.
		h.copies = where(h.copies, func(earlier event) bool { return earlier.life() != e.life() || h.isKnown(earlier) })
	}
	if e.rollsBack() && e.updates() && !e.next.variant && slices.Equal(e.next.things(), []thing{h.frozen}) && h.meets(unwitnessedRollback) {
		h.copies = where(h.copies, func(earlier event) bool { return earlier.life() != e.life() || earlier.next.flaw != frozen })
	}
	// Given more time, or after the cluster has changed, an event may well go another way.
	repeatable := !e.cutShort && !meddled && h.policies[e.next.name] == nil && (e.Answer.OK() || e.next.flaw != "")
	if repeatable && h.earlyDeployments == 0 && h.oneIn(6) {
		h.redeliver("duplicate", e)
	}
	traced := slices.ContainsFunc(e.things(), func(th thing) bool {
		// Giving a first release's claim its place writes the record, and says nothing of the event. Nor does a pruned object.
		pruned := e.updates() && e.Answer.OK() && h.last.records[th] == ""
		return !pruned && place.ReplaceAllString(e.before.records[th], "") != place.ReplaceAllString(h.last.records[th], "")
	})
	h.untraced[e.Event.RequestID] = !traced && !e.Answer.OK()
	needsTrace := !e.Answer.OK() && (e.next.flaw != garbled || e.life().madeByCDK()) || h.frozen != thing{}
	emptiedEarly := e.early && e.updates() && len(e.next.things()) == 0 // the first release records requests only on objects
	if untraced := needsTrace && !traced || emptiedEarly; !meddled && (!untraced || !h.meets(untracedEvent)) {
		h.copies = append(h.copies[max(0, len(h.copies)-12):], e)
	}
	if h.earlyDeployments > 0 || !h.oneIn(3) {
		return
	}
	late := where(h.copies, func(earlier event) bool {
		return earlier.Event.RequestID != e.Event.RequestID && h.mayComeLate(earlier)
	})
	if len(late) == 0 {
		return
	}
	if chosen := pick(h.dice, late); h.isKnown(chosen) || !h.meets(forgottenEvent) {
		h.redeliver("late copy", chosen)
	}
}

// stepsSince lists the later events of the same logical id.
func (h *history) stepsSince(e event) []cfn.Step {
	at := slices.IndexFunc(h.stack.Steps, func(step cfn.Step) bool { return step.Event.RequestID == e.Event.RequestID })
	return where(h.stack.Steps[at+1:], func(step cfn.Step) bool { return step.Event.LogicalResourceID == e.next.name })
}

// mayComeLate leaves out a resource's latest event where another try at it would have work to do.
func (h *history) mayComeLate(e event) bool {
	drifted := slices.ContainsFunc(e.next.things(), func(th thing) bool {
		is := h.last.states[th]
		unnoticed := th.kind == manifest && (!h.holds[e.life()][th] || is.value == h.facts(th).unrecorded)
		return isTheirs(is.value) || is.broken || !h.last.has(th) || unnoticed && is.value != e.next.valueOf(th)
	})
	followed := slices.ContainsFunc(h.stepsSince(e), func(step cfn.Step) bool {
		sameLife := step.Event.RequestType != "Delete" || step.Event.PhysicalResourceID == e.life().id || !e.Answer.OK()
		return sameLife && !h.untraced[step.Event.RequestID]
	})
	return e.deletes() || followed || e.Answer.OK() && !drifted || !h.meets(repeatedEvent)
}

// isKnown reports whether a thing that the event lists can still tell that it has been here.
func (h *history) isKnown(e event) bool {
	if e.deletes() {
		// An add-on's id comes back with its target, and here too soon for the event's date to tell.
		comesBack := e.next.kind == addon && h.round.next.named(e.next.name).target() == e.next.target()
		return h.holds[e.life()] == nil && !e.life().madeByCDK() && !comesBack
	}
	return len(h.stepsSince(e)) < recalled-1 && slices.ContainsFunc(e.things(), func(th thing) bool {
		return th.kind == e.next.kind && (h.holds[e.life()][th] || h.facts(th).leftToOthers[e.life()])
	})
}

// forgetCopies follows the loss of a thing's record. A copy of a resource's latest event would rightly claim it again.
func (h *history) forgetCopies(th thing) {
	h.copies = where(h.copies, func(e event) bool { return e.deletes() || !h.facts(th).listedBy[e.next.name] })
}

func (h *history) redeliver(as string, e event) {
	h.logf("    %s of %s %s (%.4s)", as, e.Event.RequestType, e.next.name, e.Event.RequestID)
	h.tally["copy: "+as]++
	h.tally["events"]++
	again, err := h.first.provider(h.framework).Send(context.Background(), e.Event)
	require.NoError(h, err)
	h.must(!strings.Contains(again.Reason, planted), "the reason has the secret")
	if slices.ContainsFunc(e.things(), func(th thing) bool { return h.facts(th).restored }) {
		h.forecast.outcomes = nil // the copy may have taken its fields back from the restorer, which no view shows
	}
	now := h.observe(h)
	if as == "duplicate" && !e.Answer.OK() {
		h.logf("     %s", changes(h.last, now))
		h.check(e, nil, now) // trying again may get further before it fails
	} else {
		h.must(maps.Equal(h.last.states, now.states), copyHadEffect, changes(h.last, now))
		h.last = now
	}
	// An event that did all its work before it was cut short has left no sign of failure.
	switch {
	case e.cutShort && h.completed[e.Event.RequestID] && h.meets(killedAtTheEnd):
	case e.shortOfAdditions && e.next.kind == manifest && again.OK() && h.meets(killedBeforeAdding):
	default:
		h.requireSameAnswer(e.Answer, again)
	}
}

func (h *history) requireSameAnswer(first, again cfn.Answer) {
	h.must(first.Status == again.Status, "a copy of an event got another answer: %s %s", again.Status, again.Reason)
	h.must(!first.OK() || first.PhysicalResourceID == again.PhysicalResourceID, "a copy of an event got another id")
}

// changes words the difference of two views for a transcript.
func changes(before, after view) (text string) {
	for _, th := range allThings {
		switch was, is := before.states[th], after.states[th]; {
		case was == is:
		case is.uid == "":
			text += fmt.Sprintf(" [%v gone]", th)
		default:
			words := []string{is.value, is.oldLabel, is.newLabel, is.release, is.status}
			if was.uid != is.uid {
				words = append(words, "made")
			}
			text += fmt.Sprintf(" [%v %s]", th, strings.Join(strings.Fields(strings.Join(words, " ")), " "))
		}
	}
	return text
}
