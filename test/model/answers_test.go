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
		mustFail := slices.Contains([]flaw{invalid, unready, garbled}, e.next.flaw)
		o.must(!mustFail || e.next.flaw == garbled && e.life().madeByCDK() && o.meets(unknownCourse), "it is %s, and should have failed", e.next.flaw)
		o.must(e.next.quirk != unserved || e.familiar, "an apiVersion that is not served was accepted")
		for _, th := range e.next.things() {
			_, copied := o.facts(th).copiedFrom[e.next.name]
			// A return takes what exists, and a release what has its annotations or is in its revision.
			helms := e.next.kind == chart && th.kind == manifest &&
				(o.last.states[th].release == e.next.target().name || slices.Contains(o.last.installedWith(th), e.next.target()))
			o.must(!o.needsLeave(e, th) || copied || e.familiarUpdate() || helms, "%v was taken without leave", th)
		}
	}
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
		restored := th.kind == e.next.kind && f.copiedFrom[e.next.name] && !f.listedBy[e.next.name]
		return (says("exists") || says("another release")) && o.needsLeave(e, th) && !restored ||
			says("immutable") && o.cannotChange(e, th) || o.removesTwice(e, th) ||
			says("set RestorePatchJson") && slices.ContainsFunc(o.round.old.listers(th), slot.hasRestorePatch)
	})
}

// needsLeave reports whether the thing exists, is not the resource's, and the properties do not allow taking it.
func (o *oracle) needsLeave(e event, th thing) bool {
	s := e.next
	allowed := s.adopt || s.kind == manifest && s.cdk && e.updates()
	if s.kind == chart && th.kind == manifest {
		allowed = s.takeOwnership
	}
	return o.last.has(th) && th.kind != patch && !allowed && !slices.ContainsFunc(o.holders(th), func(l life) bool {
		_, sameRelease := o.holds[l][s.target()]
		if s.kind == chart && th.kind == manifest {
			return sameRelease
		}
		return l == life{s.name, e.Event.PhysicalResourceID}
	})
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
