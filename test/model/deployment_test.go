package model

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/cfnkube/cfnkube/internal/sandbox/cfn"
	"github.com/cfnkube/cfnkube/internal/sandbox/programs"
)

// ending is how a deployment is meant to end. Any may also fail by itself, as when it lists what it may not take.
type ending string

const (
	succeeds   ending = "deploy"
	rollsBack  ending = "deploy and roll back" // for a flaw, or because some other resource fails at the end
	cancels    ending = "deploy and cancel"
	noRollback ending = "deploy with rollback off"
)

var endings = []ending{succeeds, succeeds, succeeds, succeeds, succeeds, rollsBack, rollsBack, rollsBack, cancels, cancels, noRollback}

// plan is what has been drawn for the current deployment, beside its template.
type plan struct {
	// rare is its one rare fault, until that has struck.
	rare         string
	policies     map[string]policy // by the logical id whose events they judge
	frozen       thing
	cancellation *cancellation
	// reverts says that it takes a stalled stack back to its last good template.
	reverts bool
	events  []event
}

func (h *history) deploy() {
	h.plan = plan{rare: h.drawRare(), policies: map[string]policy{}}
	end := h.drawEnding()
	if end == cancels && h.plan.rare == twin {
		h.plan.rare = slowWrite // the second execution environment is busy
	}
	f := h.drawFlaw(end)
	h.meddleSometimes(3)
	a := h.draft()
	for _, s := range a.backups {
		h.restoreElsewhere(s)
	}
	intended, next := a.next.clone(), a.next
	if !h.plan.reverts {
		h.spoil(next, f)
	}
	h.logf("%s %s", end, h.servedBy)
	h.tally[string(end)]++
	for _, s := range next {
		h.logf("  - %v", s)
	}

	h.foresee(next, end == rollsBack || end == cancels)
	if !h.plan.reverts { // otherwise it is the second half of the round that failed
		h.begin(h.inForce, next)
	}
	err := h.run(end, h.resources(next))
	// The failure that has ended a deployment has been judged with its event.
	failure, failed := errors.AsType[*cfn.Failure](err)
	switch {
	case failed && end == noRollback && strings.HasSuffix(failure.Status, "_FAILED"):
		h.requireNoJam(nil)
		h.stall(intended)
		return
	case failed && strings.HasSuffix(failure.Status, "ROLLBACK_COMPLETE"):
		end, err = rollsBack, nil
	}
	h.requireNoJam(err)
	h.conclude(next, intended, end == rollsBack || end == cancels)
}

func (h *history) drawEnding() ending {
	switch {
	case h.stalled != nil:
		return noRollback
	case h.servedBy != "":
		return pick(h.dice, []ending{succeeds, succeeds, rollsBack})
	}
	return pick(h.dice, endings)
}

func (h *history) run(end ending, resources []cfn.Resource) error {
	switch end {
	case rollsBack:
		return h.stack.DeployAndRollBack(context.Background(), resources...)
	case cancels:
		return h.deployAndCancel(resources)
	case noRollback:
		return h.stack.DeployWithoutRollback(context.Background(), h.drawOldProperties(), resources...)
	}
	return h.stack.Deploy(context.Background(), resources...)
}

// conclude follows a deployment that has left the stack in a stable state.
func (h *history) conclude(next, intended template, rolledBack bool) {
	switch {
	case rolledBack:
		h.other = intended
	case h.plan.reverts:
		h.inForce = next
	default:
		h.inForce, h.other = next, h.inForce
		if h.stalled != nil {
			h.other = h.stalled.lastGood
		}
	}
	h.stalled = nil
	h.checkSettled(rolledBack || h.plan.reverts)
	h.renewCopiedTargets()
	if h.pastDeployments--; h.pastDeployments == 0 {
		h.servedBy = ""
	}
}

// draft draws the next template: an edit of the one in force, the one before it, or another try at one that failed.
func (h *history) draft() *author {
	for {
		a := &author{dice: h.dice, old: h.inForce, next: h.inForce.clone(), seen: h.last, early: h.servedBy == programs.First}
		switch {
		case h.stalled != nil:
			h.draftWayOut(a)
		case h.other != nil && h.servedBy == "" && h.oneIn(5):
			if h.oneIn(3) {
				h.reuseName()
			}
			a.next = h.other.clone()
			h.tally["edit: revert or try again"]++
		default:
			h.edit(a, 1+h.IntN(3))
		}
		if a.arrange() || h.plan.reverts || !h.meets(givenBeforeTaken) {
			return a
		}
	}
}

func (h *history) edit(a *author, times int) {
	for range times {
		h.tally["edit: "+a.edit()]++
	}
}

// drawFlaw lets a flaw that is a rare fault take the place of the one that was drawn.
func (h *history) drawFlaw(end ending) flaw {
	var f flaw
	switch {
	case h.servedBy != "" || end == succeeds:
	case end == cancels:
		f = pick(h.dice, []flaw{"", "", "", waiting})
	case end == rollsBack:
		f = pick(h.dice, []flaw{"", "", "", invalid, invalid, unready, unready, garbled, hurried, doomed, guarded, frozen})
	case h.stalled == nil || h.oneIn(5):
		f = pick(h.dice, []flaw{invalid, invalid, unready, unready, garbled})
	}
	if slices.Contains([]flaw{hurried, doomed, frozen}, f) {
		h.plan.rare = noFault
	}
	return f
}

// spoil gives the flaw to a resource that can have it, if there is one.
func (h *history) spoil(next template, f flaw) {
	for _, i := range h.Perm(len(next)) {
		s, old := &next[i], h.inForce.named(next[i].name)
		updated := old.name != "" && old.target() == s.target()
		fits := map[flaw]bool{
			garbled: true, invalid: names[s.kind] != nil, doomed: old.name != "" && names[s.kind] != nil,
			unready: s.hasObjects(), waiting: s.hasObjects(),
			hurried: updated && (s.hasObjects() || s.kind == patch), guarded: updated && s.hasObjects(), frozen: updated,
		}[f]
		if !fits || f == guarded && old.keep && h.meets(rollbackLikeEdit) || f == frozen && !h.freezeOne(old, *s, next) {
			continue
		}
		if f == invalid && h.retriesWithoutLedger(*s) && h.meets(claimMissing) {
			continue
		}
		if f == guarded {
			h.plan.policies[s.name] = h.guard(old, *s)
		}
		s.flaw, s.quirk = f, ""
		h.tally["flaw: "+string(f)]++
		return
	}
}

// retriesWithoutLedger reports whether the resource has lost its ledger, and has been invalid in just this way before.
func (h *history) retriesWithoutLedger(s slot) bool {
	s.flaw, s.quirk = invalid, ""
	c := h.courseOf(life{s.name, h.stack.Answer(s.name).PhysicalResourceID})
	return c.guessed && slices.Contains(c.all, slotKey(s.name, h.resource(s).Properties))
}

// freezeOne has a policy forbid an object that the Update leaves as it is, and reports whether there is one.
func (h *history) freezeOne(old, s slot, next template) bool {
	for _, th := range s.objects() {
		v, live := s.valueOf(th), h.last.states[th]
		unchanged := old.valueOf(th) == v && live.value == v && live.keys == v
		if th.ordinary() && unchanged && len(next.listers(th)) == 1 && len(h.inForce.listers(th)) == 1 {
			h.plan.frozen, h.plan.policies[s.name] = th, h.freeze(th)
			h.logf("a policy forbids %v", th)
			return true
		}
	}
	return false
}
