package model

import (
	"slices"
	"strings"
)

// checkAnswer wants a cause for each failure, and a failure for each mistake. It comes before the oracle follows the event.
func (o *oracle) checkAnswer(e event) {
	switch reason := e.Answer.Reason; {
	case e.deletes() || e.rollsBack():
		o.must(e.Answer.OK(), "the stack is stuck in %s: %s", e.Phase, reason)
	case !e.Answer.OK():
		o.must(o.mayFail(e), "failed for no reason: %s", reason)
	default:
		o.must(!slices.Contains([]flaw{invalid, unready, garbled}, e.next.flaw), "it is %s, and should have failed", e.next.flaw)
		o.must(e.next.quirk != unserved || e.mayReturn, "an apiVersion that is not served was accepted")
		for _, th := range e.next.things() {
			o.must(!o.needsLeave(e, th) || o.hasStandingLeave(e, th) || e.mayReturn || o.takesBack(e, th), takenWithoutLeave, th)
		}
	}
}

const takenWithoutLeave = "%v was taken without leave"

// hasStandingLeave reports whether the thing is a copy of the resource's, an Update that failed without rollback had
// leave to take it, or its release has it in a revision or by annotation.
func (o *oracle) hasStandingLeave(e event, th thing) bool {
	if _, copied := o.facts(th).copiedFrom[e.next.name]; copied {
		return true
	}
	if slices.ContainsFunc(e.unfinished, func(s slot) bool { return s.lists(th) && s.mayTake(th, true) }) {
		return true
	}
	if e.next.kind != chart || th.kind != manifest {
		return false
	}
	release := e.next.target()
	return o.last.states[th].release == release.name || slices.Contains(o.last.installedWith(th), release)
}

// takesBack reports whether the resource has let go of this very thing within a day, and goes back to properties that it has had.
func (o *oracle) takesBack(e event, th thing) bool {
	recent := e.date.Sub(o.facts(th).droppedAt[e.next.name]) < day
	return recent && o.courseOf(e.life()).hasHad(e) && o.meets(editLikeRollback)
}

// mustPassBy reports whether a return finds a thing that it may not take: one that the resource has never had,
// and that nothing in the stack holds.
func (o *oracle) mustPassBy(e event, th thing, now view) bool {
	if !e.mayReturn || !e.Answer.OK() || !o.needsLeave(e, th) || o.hasStandingLeave(e, th) {
		return false
	}
	f := o.facts(th)
	switch {
	case len(o.claimants(th)) > 0, len(o.holders(th)) > 0 && !f.unmarked:
		return false
	case !f.listedBy[e.next.name] || o.passedBy[listing{e.next.name, th}]:
		return true
	}
	return f.unmarked && now.states[th].value != e.next.valueOf(th) && o.meets(claimMissing)
}

func (o *oracle) mayFail(e event) bool {
	says := func(text string) bool { return strings.Contains(e.Answer.Reason, text) }
	switch s := e.next; {
	case s.flaw == invalid || s.flaw == unready || s.flaw == garbled || e.cutShort:
		return true
	case s.flaw == guarded || s.flaw == frozen:
		if says("denied the request") {
			return true
		}
	case s.quirk != "":
		return true // going back to it by hand
	}
	return slices.ContainsFunc(e.next.things(), func(th thing) bool {
		f := o.facts(th)
		if says("exists") && f.doubted && o.meets(claimMissing) {
			return true
		}
		restored := th.kind == e.next.kind && f.copiedFrom[e.next.name] && !f.listedBy[e.next.name]
		return (says("exists") || says("another release")) && o.needsLeave(e, th) && !restored ||
			says("immutable") && o.cannotChange(e, th) || o.removesTwice(e, th) ||
			says("set RestorePatchJson") && slices.ContainsFunc(o.round.old.listers(th), slot.hasRestorePatch)
	})
}

// needsLeave reports whether the thing exists, is not the resource's, and the properties do not allow taking it.
func (o *oracle) needsLeave(e event, th thing) bool {
	if !o.last.has(th) || th.kind == patch || e.next.mayTake(th, e.updates()) || o.stillHas(e, th) {
		return false
	}
	return !slices.ContainsFunc(o.holders(th), func(l life) bool {
		if e.next.kind == chart && th.kind == manifest {
			_, sameRelease := o.holds[l][e.next.target()]
			return sameRelease
		}
		return l == life{e.next.name, e.Event.PhysicalResourceID}
	})
}

func (s slot) mayTake(th thing, inUpdate bool) bool {
	if s.kind == chart && th.kind == manifest {
		return s.takeOwnership
	}
	return s.adopt || s.kind == manifest && s.cdk && inUpdate
}

// stillHas reports whether an Update that failed without rollback has made the thing, or has failed to drop it.
func (o *oracle) stillHas(e event, th thing) bool {
	f := o.facts(th)
	if e.unfinished == nil || !e.listed(th) || !f.listedBy[e.next.name] || f.fate != own {
		return false
	}
	return len(o.holders(th)) == 0 || e.unfinished[0].lists(th)
}

// cannotChange reports whether an immutable object would have to be replaced, and may not be.
func (o *oracle) cannotChange(e event, th thing) bool {
	others := slices.ContainsFunc(o.holders(th), func(l life) bool { return l != e.life() })
	return th.name == immutable && o.last.has(th) && o.last.states[th].value != e.next.valueOf(th) &&
		(!e.next.replace || others || o.facts(th).fate != own)
}

// removesTwice reports whether a JSON patch removes a label that another resource's patch has removed already.
func (o *oracle) removesTwice(e event, th thing) bool {
	v, sets := e.next.labels["old"]
	return th.kind == patch && sets && v == "" && o.last.states[th].oldLabel == "" &&
		(o.facts(th).isCopy || slices.ContainsFunc(o.holders(th), func(l life) bool { return l != e.life() }))
}
