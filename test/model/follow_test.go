package model

import (
	"maps"
	"slices"
	"strings"

	"github.com/cfnkube/cfnkube/internal/sandbox/programs"
)

// standing is who held what when an event came.
type standing struct {
	// held things had some holder.
	held map[thing]bool
	// own is the resource's own entry in [oracle.holds], and nil if it has never succeeded.
	own map[thing]bool
}

// check follows one event, and finds anything that it has lost or overwritten.
func (o *oracle) check(e event, meddled []func(), now view) {
	before := standing{held: map[thing]bool{}, own: maps.Clone(o.holds[e.life()])}
	for _, th := range allThings {
		before.held[th] = len(o.holders(th)) > 0
	}
	unwritten := func(th thing) bool { return !strings.HasSuffix(now.states[th].value, e.next.valueOf(th)) }
	o.completed[e.Event.RequestID] = e.Answer.OK() || e.cutShort && !slices.ContainsFunc(e.next.things(), unwritten)

	passedBy := where(e.next.things(), func(th thing) bool { return o.mustPassBy(e, th, now) })
	e.next = e.next.without(passedBy)
	o.follow(e)
	for _, th := range passedBy {
		o.must(o.last.states[th] == now.states[th], takenWithoutLeave, th)
		o.passedBy[listing{e.next.name, th}] = true
		o.tally["passed by in a return"]++
	}
	for _, learn := range meddled {
		learn()
	}
	for _, th := range allThings {
		o.checkThing(e, th, before, now)
	}
	for _, th := range allThings {
		if slices.ContainsFunc(now.installedWith(th), o.isLeftInstalled) {
			o.blur(th, handedOver)
		}
	}
	if len(meddled) == 0 {
		o.checkWritten(e, now)
	}
	o.last = now
}

func (o *oracle) checkThing(e event, th thing, before standing, now view) {
	f, was, is := o.facts(th), o.last.states[th], now.states[th]
	if e.drops(th) {
		f.droppedAt[e.next.name] = e.date
	}
	established := before.own != nil
	forced := established && o.deletesAdopted(e, th)
	switch {
	case e.writes(th):
		o.take(e, th, before.held[th])
	case e.drops(th) && e.Answer.OK() && established:
		o.letGo(e, th, forced, before.own[th])
	case slices.Contains(o.last.installedWith(th), e.next.target()):
		o.round.relieved[th] = true // by a release that was left installed, and that this event has adopted
	}
	if f.fate == lost && e.deletes() && e.drops(th) && e.life().madeByCDK() && o.meets(claimMissing) {
		f.fate = either // re-created in the middle of the event
	}

	switch was.uid {
	case "":
	case is.uid:
		o.must(is.marked || f.marked != is.uid, "%v has lost another party's label", th)
		o.checkWrite(e, th, now)
	default:
		o.checkDeletion(e, th, before.held[th], forced, now)
		delete(o.known, th)
		delete(o.round.unpruned, th)
		o.facts(th).missed = len(o.holders(th)) > 0 && !e.writes(th)
	}
	if is.uid != "" && is.uid != was.uid {
		o.facts(th).listedBy[e.next.name] = true
	}
}

func (o *oracle) isLeftInstalled(release thing) bool {
	return o.facts(release).fate != own && len(o.claimants(release)) == 0
}

// follow keeps holds up to date.
func (o *oracle) follow(e event) {
	if e.deletes() {
		delete(o.holds, e.life())
		delete(o.courses, e.life())
		return
	}
	o.courseOf(e.life()).follow(e)
	if !e.rollsBack() {
		o.round.forward[e.next.name] = e
	}
	// What an event drops may go before it fails. A release has one list of objects, whoever upgrades it.
	for l, things := range o.holds {
		_, sameRelease := things[e.next.target()]
		if e.next.kind == chart && sameRelease || l == e.life() && e.old.target() == e.next.target() {
			for th := range things {
				o.facts(th).leftRenamed = o.facts(th).leftRenamed || !e.next.lists(th) && l != e.life()
			}
			maps.DeleteFunc(things, func(th thing, _ bool) bool { return !e.next.lists(th) })
		}
	}
	if !e.Answer.OK() {
		return
	}
	maps.DeleteFunc(o.passedBy, func(l listing, _ bool) bool { return l.by == e.next.name })
	before := o.holds[e.life()]
	o.holds[e.life()] = map[thing]bool{}
	for _, th := range e.next.things() {
		// What may be a rollback can find an object as it should be, and be unable to write its claim.
		claimed, held := before[th]
		o.holds[e.life()][th] = claimed || !held || !e.rollsBack() && e.next.flaw != frozen
	}
}

// complete learns that a cancelled event went on to do all its work.
func (o *oracle) complete(e event) {
	o.completed[e.Event.RequestID] = true
	for _, th := range e.next.things() {
		o.round.written[th] = append(o.round.written[th], e.next.valueOf(th))
	}
}

// undoesFailure reports whether the event rolls back one that did not do all its work.
func (o *oracle) undoesFailure(e event) bool {
	forward := o.round.forward[e.next.name]
	return e.rollsBack() && !o.completed[forward.Event.RequestID]
}

func (o *oracle) deletesAdopted(e event, th thing) bool {
	if e.overlaps != nil && o.deletesAdopted(*e.overlaps, th) {
		return true
	}
	return e.drops(th) && e.next.deleteAdopted && (e.deletes() || e.old.deleteAdopted && !e.next.keep && !e.rollsBack())
}

func (o *oracle) take(e event, th thing, held bool) {
	f, v := o.facts(th), e.next.valueOf(th)
	if f.fate == lost && e.listed(th) && o.meets(claimMissing) ||
		f.fate == foreign && f.keptBy == e.next.name && o.meets(editLikeRollback) {
		f.fate = either
	}
	if f.unmarked && e.mayReturn && !held && e.Answer.OK() {
		f.doubted, o.holds[e.life()][th] = true, false
	}
	o.promiseOriginal(e, th, held)
	f.early = f.early || e.servedBy == programs.First
	if e.killed || e.next.flaw == hurried {
		f.faults++
	}
	if th.kind == addon && e.killed && !e.old.lists(th) {
		o.round.forgotten[th] = true
	}
	f.listedBy[e.next.name], o.round.tried[th] = true, append(o.round.tried[th], v)
	o.round.triedBy[th] = append(o.round.triedBy[th], e.next.name)
	// EKS is asked to update an add-on only when its settings are edited.
	if o.completed[e.Event.RequestID] && !e.idle && (th.kind != addon || e.rollsBack() || e.old.valueOf(th) != v || len(e.unfinished) > 0) {
		o.round.written[th] = append(o.round.written[th], v)
	}
	if e.next.kind == chart && e.Answer.OK() {
		o.deployed[listing{e.next.target().name, th}] = v
	} else if e.next.kind == chart && e.cutShort {
		f.unrecorded = v
	}
	f.missed = f.missed && (!o.holds[e.life()][th] || len(o.claimants(th)) < len(o.holders(th)))
}

// letGo settles what becomes of a thing that a resource no longer lists.
func (o *oracle) letGo(e event, th thing, forced, claimed bool) {
	f, others := o.facts(th), len(o.holders(th)) > 0
	o.round.relieved[th] = true
	switch {
	case th.kind == patch:
	case e.updates() && e.next.keep && !o.undoesFailure(e):
		o.keep(e, th, others)
	case forced && f.fate != own:
		claimed, f.fate = claimed && f.fate != lost, either // it may have been re-created in the middle of the event
		annotated := len(o.last.installedWith(th)) > 0 || f.isCopy && th.kind == manifest && o.last.states[th].release != ""
		if !others && claimed && !e.rollsBack() && !e.mayReturn && th.kind == e.next.kind && !annotated && !o.seemsHeld(th) {
			f.fate = own
		} else {
			o.meets(mixedWishes)
		}
	case e.mayReturn && !e.rollsBack() && len(f.listedBy) > 1:
		o.blur(th, editLikeRollback)
	case e.updates() && e.rollsBack() && !others && !o.round.old.lists(th) && len(o.round.next.listers(th)) > 1:
		o.blur(th, editLikeRollback)
	}
	if slices.ContainsFunc(o.holders(th), func(l life) bool { return l.madeByCDK() && !o.holds[l][th] }) {
		o.blur(th, claimMissing) // the taker may have removed that holder's prune label
	}
	if e.deletes() && f.leftRenamed && !others {
		o.blur(th, editLikeRollback)
	}
}

func (o *oracle) seemsHeld(th thing) bool {
	return o.facts(th).isCopy && o.facts(th).early && o.meets(claimCopied)
}

// keep follows an object that is dropped and not pruned.
func (o *oracle) keep(e event, th thing, others bool) {
	f := o.facts(th)
	if f.original = ""; f.neighbours {
		f.keptBy = "-"
	}
	if f.fate != own {
		return
	}
	if !e.rollsBack() {
		o.round.unpruned[th] = f.fate
	}
	switch {
	case others || e.rollsBack() && o.round.old.lists(th) || len(e.unfinished) > 0:
		o.blur(th, mixedWishes)
	case e.rollsBack():
		o.blur(th, rollbackLikeEdit)
	default:
		f.fate, f.keptBy = foreign, e.next.name
	}
}

func (o *oracle) checkDeletion(e event, th thing, heldBefore, forced bool, now view) {
	f, holders := o.facts(th), o.holders(th)
	shared := slices.ContainsFunc(o.claimants(th), func(l life) bool { return l != e.life() })
	replaced := th.name == immutable && e.writes(th) && (o.last.states[th].value != e.next.valueOf(th) || e.overlaps != nil) &&
		(e.rollsBack() || (e.next.replace || e.mayReturn) && !shared)
	needed := heldBefore && len(holders) > 0 || o.round.old.lists(th) && o.round.next.lists(th)
	unheard := len(holders) > 0 && len(o.claimants(th)) == 0 && (forced || f.missed || f.fate == either)
	o.must(!needed || replaced || unheard && o.meets(claimMissing), deletedInUse, th)
	o.must(f.fate == own || f.fate == either || forced, deletedForeign, th)
	for _, release := range now.installedWith(th) {
		// An upgrade that drops the object and then fails has it made again, as the rollback of any prune does.
		pruned := release == e.next.target() && !e.deletes() && (!e.writes(th) || e.overlaps != nil)
		o.must(forced || pruned || o.last.states[th].release != release.name, "%v was deleted, though the release %v lists it", th, release)
	}
}
