package model

import (
	"slices"
	"strings"
)

func isTheirs(v string) bool { return strings.HasPrefix(v, theirPrefix) }

// checkWritten wants each object as a successful event has listed it, whatever had drifted.
func (o *oracle) checkWritten(e event, now view) {
	if !e.Answer.OK() || e.deletes() || e.rollsBack() || e.idle || e.next.flaw == frozen {
		return
	}
	for _, th := range movable(e.next) {
		o.must(now.states[th].value == e.next.valueOf(th), "%v has %q after an event that lists %s", th, now.states[th].value, e.next.valueOf(th))
	}
}

// checkWrite finds a value of another party's that has given way to anything but what the event's properties ask for.
func (o *oracle) checkWrite(e event, th thing, now view) {
	was, is := o.last.states[th], now.states[th]
	if e.overlaps != nil && e.overlaps.writes(th) {
		return // the cancelled event may have written over it, as it was asked to
	}
	const harm = "%v had %s from someone else, and putting back has made it %q"
	if th.kind == patch {
		asked, sets := e.next.labels["old"]
		restores := e.old.hasRestorePatch() || e.next.hasRestorePatch()
		// A copy goes back to the patch that it came with, over the value that the undoing of that patch had brought back.
		f := o.facts(th)
		asCopied := f.isCopy && !e.writes(th) && was.oldLabel == f.broughtBack && is.oldLabel == f.displaced
		o.must(!isTheirs(was.oldLabel) || is.oldLabel == was.oldLabel || restores || sets && e.writes(th) && is.oldLabel == asked ||
			asCopied && o.meets(claimCopied),
			harm, th, was.oldLabel, is.oldLabel)
		if isTheirs(is.oldLabel) && is.oldLabel != was.oldLabel {
			f.broughtBack, f.displaced = is.oldLabel, was.oldLabel
		}
		return
	}
	// The Delete that rolls a chart's rename back undoes what that had put back.
	undone := o.facts(th).broughtBack == was.value && e.next.kind == chart && e.deletes() && e.rollsBack()
	if isTheirs(is.value) && is.value != was.value {
		o.facts(th).broughtBack = is.value
	}
	if isTheirs(was.value) && is.value != was.value && !undone {
		// A failed event has written over the value itself, and then gone back to the revision that ran.
		wentBack := e.next.kind == chart && !e.Answer.OK() && !e.cutShort && was == e.before.states[th]
		o.must(e.writes(th) && (is.value == e.next.valueOf(th) || wentBack && o.meets(driftedRelease)), harm, th, was.value, is.value)
	}

	if f := o.facts(th); f.original != "" && e.drops(th) && e.Answer.OK() && len(o.holders(th)) == 0 {
		// An object that a rollback hands back to another resource, or that a release still lists, has not been let go of.
		inUse := e.rollsBack() && o.round.old.lists(th) || len(now.installedWith(th)) > 0
		o.must(inUse || is.value == f.original, "%v has %s, and RestoreAdopted should have made it %s", th, is.value, f.original)
		o.tally["put back by RestoreAdopted"]++
		f.original = ""
	}
}

// promiseOriginal notes what RestoreAdopted must bring back, for as long as every holder asks for that.
func (o *oracle) promiseOriginal(e event, th thing, held bool) {
	switch f, was := o.facts(th), o.last.states[th]; {
	case !e.next.restore || f.neighbours || o.seemsHeld(th):
		f.original = ""
	case len(o.last.installedWith(th)) > 0: // that release holds it, and may know an earlier original
	case !held && !o.round.old.lists(th) && f.fate == foreign && e.Answer.OK() && (th.kind != chart || !isTheirs(was.value)):
		f.original = was.value
	}
}

func (o *oracle) settleContent(th thing, listers template, rolledBack bool) {
	f, r, is := o.facts(th), o.round, o.last.states[th]
	was, written := r.start.states[th], r.written[th]
	byChart := slices.ContainsFunc(r.next.listers(th), func(s slot) bool { return s.kind == chart })
	// A restored release has the revisions of the other cluster's, whoever had written its objects last.
	inBackup := f.isCopy && slices.ContainsFunc(r.old, func(s slot) bool { return s.kind == chart && s.values[th.name] == is.value })
	inRevision := r.deployed[listing{is.release, th}] == is.value
	var wanted []string
	for _, s := range listers {
		wanted = append(wanted, s.valueOf(th))
	}
	switch {
	case r.meddled[th]: // each write since has been checked
		return
	case r.unfenced[th] && slices.Contains(r.tried[th], is.value) && o.meets(slowWriter):
		return
	case rolledBack && r.forgotten[th] && slices.Contains(r.tried[th], is.value) && o.meets(addonSettings):
		return
	case is.broken && !was.broken:
		o.must(false, "%v keeps the settings on which it failed", th)
	case !rolledBack && len(written) > 0:
		o.must(is.value == written[len(written)-1], "%v has %s, and should have %s", th, is.value, written[len(written)-1])
	case !rolledBack:
		// A holder that lets go may put back what it found, and a release goes back with all its objects.
		o.must(is.value == was.value || r.relieved[th] || is.release != "", "%v went from %s to %s unasked", th, was.value, is.value)
	case is.value == was.value || slices.Contains(wanted, is.value):
		if len(written) == 0 || r.claimed[th] {
			for key := range strings.FieldsSeq(is.keys) {
				stray := slices.Contains(r.tried[th], key) && !slices.Contains(append(strings.Fields(was.keys), wanted...), key)
				o.must(!stray || r.overtaken(th, key) && o.meets(writtenSince), "%v keeps the field of %s after the rollback", th, key)
			}
		}
	case is.release != "" && (!slices.Contains(r.tried[th], is.value) || byChart && (isTheirs(was.value) || inBackup || inRevision)):
		o.meets(driftedRelease)
	default:
		kept := slices.Contains(written, is.value) && o.mayKeepContent(th) || r.overtaken(th, is.value) && o.meets(writtenSince)
		o.must(kept, "%v has %s after the rollback, and had %s before", th, is.value, was.value)
	}
	if th.ordinary() && f.fate == own && len(f.listedBy) == 1 && slices.Contains(wanted, is.value) {
		o.must(is.keys == is.value, "%v has %s, and the fields of %s", th, is.value, is.keys)
	}
}

// overtaken reports whether an event has written the value, and another resource has set about writing the thing since.
func (r round) overtaken(th thing, v string) bool {
	at, by := slices.Index(r.tried[th], v), r.triedBy[th]
	return slices.Contains(r.written[th], v) && slices.ContainsFunc(by[at:], func(name string) bool { return name != by[at] })
}

// mayKeepContent reports whether a rollback may leave what a successful event wrote.
func (o *oracle) mayKeepContent(th thing) bool {
	switch {
	case th.kind == addon:
		return o.meets(addonSettings)
	case slices.ContainsFunc(o.last.installedWith(th), o.isLeftInstalled):
		return o.meets(rollbackLikeEdit) // the object has the content of a release that was adopted
	case o.round.claimed[th]:
		return false
	case o.round.old.lists(th):
		return o.meets(claimMissing)
	}
	return o.meets(rollbackLikeEdit)
}

// settleCopiedPatch is for a target that came from a backup with a patch in force. That patch must not be applied again,
// nor undone by a rollback.
func (o *oracle) settleCopiedPatch(th thing, s slot) {
	is, r := o.last.states[th], o.round
	items := strings.Split(is.value, "v")[1:]
	times := len(where(items, func(item string) bool { return "v"+item == s.valueOf(th) }))
	// To any other resource the copied patch was there before, and a different one comes on top of it.
	onTop := !o.facts(th).copiedFrom[s.name] && times == 2
	o.must(!s.lists(th) || times == 1 || onTop || o.facts(th).drifted, "%v has %q, and should have %s once", th, is.value, s.valueOf(th))
	if found := r.start.states[th].value; !s.lists(th) && !r.old.lists(th) && !o.facts(th).drifted {
		o.must(is.value == found, "%v came from a backup with %q, and has %q after the rollback", th, found, is.value)
	}
}

// settlePatch wants the target as it began, with the patch in force. A patch that has not changed corrects no drift.
func (o *oracle) settlePatch(th thing, listers template) {
	var s slot
	if len(listers) > 0 {
		s = listers[0]
	}
	f, is, want := o.facts(th), o.last.states[th], "theirs"+s.valueOf(th)
	if f.isCopy {
		o.settleCopiedPatch(th, s)
		return
	}
	o.must(is.value == want || f.drifted && is.value == "theirs", "%v has %q, and should have %q", th, is.value, want)
	for _, label := range []string{"old", "new"} {
		want, set := s.labels[label]
		if !set {
			want = startingLabels[label]
		}
		got := is.label(label)
		drifted := isTheirs(got) || f.drifted && got == startingLabels[label]
		o.must(got == want || drifted, "%v has the label %s=%q, and should have %q", th, label, got, want)
	}
	f.drifted = f.drifted && len(listers) > 0
}
