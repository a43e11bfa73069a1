package model

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/stretchr/testify/require"

	"github.com/cfnkube/cfnkube/internal/sandbox/cfn"
)

// copyEvents delivers the event again, or an earlier one, if that is the deployment's rare fault.
func (h *history) copyEvents(e event) {
	if e.deletes() {
		h.copies = where(h.copies, func(earlier event) bool { return earlier.life() != e.life() })
	}
	// Given more time, or after the cluster has changed, an event may well go another way.
	repeatable := !e.cutShort && h.plan.policies[e.next.name] == nil && (e.Answer.OK() || e.next.flaw != "")
	if repeatable && h.strikes(duplicate) {
		h.requireSameAnswer(e.Answer, h.redeliver(duplicate, e))
	}
	late := where(h.copies, h.hasBeenFollowed)
	if len(late) > 0 && h.strikes(lateCopy) {
		if chosen := pick(h.dice, late); h.hasLedgerFor(chosen) || !h.meets(afterItsLedger) {
			h.redeliver(lateCopy, chosen)
		}
	}
	h.copies = append(h.copies[max(0, len(h.copies)-12):], e)
}

// hasBeenFollowed reports whether the checkout has since served the resource an event that succeeded. A copy of one that
// has failed and is still the latest is no late one, and tries again.
func (h *history) hasBeenFollowed(e event) bool {
	return slices.ContainsFunc(h.copies, func(later event) bool {
		return later.life() == e.life() && later.date.After(e.date) && later.Answer.OK() && later.servedBy == ""
	}) || e.deletes()
}

// hasLedgerFor reports whether the resource is still at the target that the event names. A Delete needs no ledger,
// unless it goes by what it lists.
func (h *history) hasLedgerFor(e event) bool {
	if e.deletes() {
		return !e.life().madeByCDK()
	}
	return h.holds[e.life()] != nil && h.courseOf(e.life()).target == e.next.target()
}

// forgetCopies follows the loss of a record that may have been a ledger.
func (h *history) forgetCopies(th thing) {
	h.copies = where(h.copies, func(e event) bool { return e.deletes() || !h.facts(th).listedBy[e.next.name] })
}

func (h *history) redeliver(as string, e event) cfn.Answer {
	h.logf("    fault: %s, %s %s (%.4s)", as, e.Event.RequestType, e.next.name, e.Event.RequestID)
	h.tally["fault: "+as]++
	h.tally["events"]++
	again, err := h.first.provider(h.framework).Send(context.Background(), e.Event)
	require.NoError(h, err)
	h.must(!strings.Contains(again.Reason, planted), "the reason has the secret")
	now := h.observe(h)
	if as == duplicate && !e.Answer.OK() {
		h.logf("     %s", changes(h.last, now))
		h.check(e, nil, now) // trying again may get further before it fails
		return again
	}
	h.must(maps.Equal(h.last.states, now.states), "a copy of an event had an effect:%s", changes(h.last, now))
	h.last = now
	return again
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
