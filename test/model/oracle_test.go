package model

import (
	"maps"
	"slices"
	"strings"

	"github.com/google/uuid"

	"github.com/cfnkube/cfnkube/internal/sandbox/cfn"
)

const deletedInUse = "%v was deleted, though a live resource lists it"

// fate is what must become of a thing once no resource lists it.
type fate int

const (
	own     fate = iota // it must go
	foreign             // it must stay
	lost                // its record is gone, so it must stay unless an Update claims it again
	either              // it has met a limit
)

// life is one physical resource.
type life struct{ name, id string }

func (l life) madeByCDK() bool { return uuid.Validate(l.id) == nil }

// event is a step, with what its properties were made from. Those of a Delete are next.
type event struct {
	cfn.Step
	old, next slot
	before    view
	cutShort  bool
	killed    bool
	// early says that the first release served it.
	early bool
	// familiar says that the resource has had these properties before.
	familiar bool
	// shortOfAdditions says that it was killed when all that it had left to write were objects that are missing, new to it, or replaced by others.
	shortOfAdditions bool
}

func (e event) life() life      { return life{e.Event.LogicalResourceID, e.Answer.PhysicalResourceID} }
func (e event) deletes() bool   { return e.Event.RequestType == "Delete" }
func (e event) updates() bool   { return e.Event.RequestType == "Update" }
func (e event) rollsBack() bool { return strings.Contains(e.Phase, "ROLLBACK") }
func (e event) things() []thing { return slices.Concat(e.old.things(), e.next.things()) }

func (e event) writes(th thing) bool { return !e.deletes() && e.next.lists(th) }

// drops reports whether the event lets go of the thing, if it succeeds.
func (e event) drops(th thing) bool {
	if e.deletes() {
		return e.next.lists(th)
	}
	return e.old.lists(th) && !e.next.lists(th) && e.old.target() == e.next.target()
}

// facts are what the oracle has learnt of one thing since it was made.
type facts struct {
	fate fate
	// neighbours says that the other stack holds it.
	neighbours bool
	// listedBy has every resource that has tried to write it, and leftToOthers those that let go while others held it.
	listedBy     map[string]bool
	leftToOthers map[life]bool
	// keptBy is the resource that dropped it without pruning.
	keptBy string
	// isCopy says that it came with another thing's record. copiedFrom has the resources that this may name, and is true
	// for those that it must.
	isCopy     bool
	copiedFrom map[string]bool
	// early says that the first release has claimed it, or the thing of which it is a copy.
	early bool
	// restored says that someone has made it again from a backup.
	restored bool
	// leftRenamed says that a release let go of it as another resource took that release over.
	leftRenamed bool
	// missed says that it was deleted behind the back of a resource that still lists it.
	missed bool
	// drifted says that someone has changed a patch target since its patch was applied.
	drifted bool
	marked  string // the uid that got another party's label
	// original is the value that RestoreAdopted must bring back.
	original string
	// unrecorded is a value that a chart may have written before it was cut short, and so could not record for the other holders.
	unrecorded string
	// broughtBack is another party's value that an event has last put back, and displaced what a patch's target had until then.
	broughtBack, displaced string
}

// round is what the oracle knows of the current deployment.
type round struct {
	old, next template
	start     view
	// claimed things had a holder at the start that others could know of.
	claimed map[thing]bool
	// tried has the values that the templates' events may have written, and written those of the ones that succeeded.
	tried, written map[thing][]string
	// triedBy names the resource behind each of the tried values.
	triedBy map[thing][]string
	// meddled things have been written by another party, and relieved ones have had a holder let go.
	meddled, relieved map[thing]bool
	// passedOver objects were as they should be when the latest event to list them, a revert, came.
	passedOver map[thing]bool
	// forgotten add-ons were being taken by a function that was killed, and knew their old settings.
	forgotten map[thing]bool
	// unpruned has the earlier fate of what Prune false has left.
	unpruned map[thing]fate
	// deployed is the oracle's at the start.
	deployed map[listing]string
	// forward is each resource's event before any rollback.
	forward map[string]event
}

// listing is an object in a release.
type listing struct {
	release string
	object  thing
}

// oracle knows what must be true of the clusters.
type oracle struct {
	*transcript
	last view
	// holds has what each live resource lists. It is false where the resource has no claim by which others could know.
	holds map[life]map[thing]bool
	known map[thing]*facts
	round round
	// completed has the requests that wrote everything, though they may then have been cut short.
	completed map[string]bool
	// deployed has the value with which each release last wrote an object.
	deployed map[listing]string
	// unplaced lives have had no successful Update since the first release served them.
	unplaced map[life]bool
}

func newOracle(t *transcript) *oracle {
	return &oracle{
		transcript: t, holds: map[life]map[thing]bool{}, known: map[thing]*facts{}, completed: map[string]bool{}, deployed: map[listing]string{},
		unplaced: map[life]bool{},
	}
}

func (o *oracle) facts(th thing) *facts {
	if o.known[th] == nil {
		o.known[th] = &facts{listedBy: map[string]bool{}, leftToOthers: map[life]bool{}, copiedFrom: map[string]bool{}}
	}
	return o.known[th]
}

func (o *oracle) startFrom(start view) {
	for th := range start.states {
		o.facts(th).fate, o.facts(th).neighbours = foreign, neighbours.lists(th)
	}
	o.last = start
	o.begin(nil, nil)
}

func (o *oracle) begin(old, next template) {
	o.round = round{
		old: old, next: next, start: o.last, claimed: map[thing]bool{}, tried: map[thing][]string{}, written: map[thing][]string{},
		meddled: map[thing]bool{}, relieved: map[thing]bool{}, unpruned: map[thing]fate{}, forward: map[string]event{},
		triedBy: map[thing][]string{}, forgotten: map[thing]bool{}, passedOver: map[thing]bool{}, deployed: maps.Clone(o.deployed),
	}
	for _, th := range allThings {
		o.round.claimed[th] = len(o.claimants(th)) > 0 || o.facts(th).neighbours
	}
}

func (o *oracle) holders(th thing) (lives []life) {
	for l, things := range o.holds {
		if _, held := things[th]; held {
			lives = append(lives, l)
		}
	}
	return lives
}

func (o *oracle) claimants(th thing) []life {
	return where(o.holders(th), func(l life) bool { return o.holds[l][th] })
}

// blur accepts that a thing which should have gone is left.
func (o *oracle) blur(th thing, l limit) {
	if f := o.facts(th); f.fate == own && o.meets(l) {
		f.fate = either
	}
}

func (o *oracle) inherited(l life, s slot, now view) {
	o.holds[l], o.last = map[thing]bool{}, now
	for _, th := range s.things() {
		o.holds[l][th], o.facts(th).listedBy[s.name] = false, true
	}
}

func (o *oracle) recordLost(th thing) {
	f := o.facts(th)
	f.fate, f.original, f.keptBy, o.round.meddled[th] = lost, "", "", true
	clear(f.leftToOthers)
	clear(f.copiedFrom)
	delete(o.round.unpruned, th)
	for _, l := range o.holders(th) {
		if o.holds[l][th] = false; l.madeByCDK() && th.kind != patch {
			f.fate = either // what such a resource lists is its own without a claim
		}
	}
}

func (o *oracle) recreated(th thing, uid string) {
	o.recordLost(th)
	o.last.states = maps.Clone(o.last.states)
	o.last.states[th], o.facts(th).drifted = state{uid: uid}, true
}

func (o *oracle) overwritten(th thing, v string) {
	s := o.last.states[th]
	if th.kind == patch {
		s.oldLabel = v
	} else {
		s.value = v
	}
	o.last.states = maps.Clone(o.last.states)
	o.last.states[th], o.round.meddled[th], o.facts(th).original, o.facts(th).drifted = s, true, "", true
}

func (o *oracle) copied(from, to thing) {
	delete(o.known, to)
	f, source := o.facts(to), o.facts(from)
	f.fate, f.isCopy, f.drifted, o.round.meddled[to] = foreign, true, source.drifted, true
	f.early = source.early
	for _, names := range []map[string]bool{source.listedBy, source.copiedFrom} {
		for name := range names {
			f.copiedFrom[name] = false
		}
	}
	for _, l := range o.claimants(from) {
		f.copiedFrom[l.name] = from.cluster != to.cluster
	}
	if to.kind == manifest && o.last.states[from].release != "" && o.meets(handedOver) {
		f.fate = either
	}
}

// check follows one event, and finds anything that it has lost or overwritten.
func (o *oracle) check(e event, meddled []func(), now view) {
	heldBefore := map[thing]bool{}
	for _, th := range allThings {
		heldBefore[th] = len(o.holders(th)) > 0
	}
	unwritten := func(th thing) bool { return !strings.HasSuffix(now.states[th].value, e.next.valueOf(th)) }
	o.completed[e.Event.RequestID] = e.Answer.OK() || e.cutShort && !slices.ContainsFunc(e.next.things(), unwritten)
	established, claimed := o.holds[e.life()] != nil, maps.Clone(o.holds[e.life()])
	o.follow(e)
	for _, learn := range meddled {
		learn()
	}
	o.doubtUnplaced(e, claimed, now)
	for _, th := range allThings {
		f, was, is := o.facts(th), o.last.states[th], now.states[th]
		forced := established && o.deletesAdopted(e, th)
		if e.writes(th) {
			o.take(e, th, heldBefore[th])
		} else if e.drops(th) && e.Answer.OK() && established {
			o.letGo(e, th, forced, claimed[th])
		} else if slices.Contains(o.last.installedWith(th), e.next.target()) {
			o.round.relieved[th] = true // by a release that was left installed, and that this event has adopted
		}
		if f.fate == lost && e.deletes() && e.drops(th) && e.life().madeByCDK() {
			f.fate = either // re-created in the middle of the event
		}
		if was.uid != "" && was.uid != is.uid {
			o.checkDeletion(e, th, heldBefore[th], forced, now)
			delete(o.known, th)
			o.facts(th).missed = len(o.holders(th)) > 0 && !e.writes(th)
			delete(o.round.unpruned, th)
		} else if is.uid != "" {
			o.must(is.marked || f.marked != is.uid, "%v has lost another party's label", th)
			o.checkWrite(e, th, now)
		}
		if is.uid != "" && is.uid != was.uid {
			o.facts(th).listedBy[e.next.name] = true
		}
		if len(o.claimants(th)) == 0 && !f.neighbours {
			clear(f.leftToOthers)
		}
	}
	for _, th := range allThings {
		if slices.ContainsFunc(now.installedWith(th), o.isLeftInstalled) {
			o.blur(th, handedOver)
		}
	}
	o.last = now
}

// doubtUnplaced takes from claimed what a manifest drops and cannot tell from a copy.
func (o *oracle) doubtUnplaced(e event, claimed map[thing]bool, now view) {
	if e.updates() && e.old.kind == manifest && !e.early && o.unplaced[life{e.next.name, e.Event.PhysicalResourceID}] {
		for _, th := range where(e.old.things(), e.drops) {
			if o.facts(th).restored {
				o.blur(th, restoredWithoutPlace)
				delete(claimed, th)
			} else if e.cutShort && o.last.records[th] == now.records[th] {
				o.blur(th, droppedWithoutTrace)
			}
		}
	}
	if e.Answer.OK() && (e.early || !e.rollsBack()) {
		o.unplaced[e.life()] = e.early
	}
}

func (o *oracle) isLeftInstalled(release thing) bool {
	return o.facts(release).fate != own && len(o.claimants(release)) == 0
}

// follow keeps holds up to date.
func (o *oracle) follow(e event) {
	if e.deletes() {
		delete(o.holds, e.life())
		return
	}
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
	before := o.holds[e.life()]
	o.holds[e.life()] = map[thing]bool{}
	for _, th := range e.next.things() {
		// What may be a rollback can find an object as it should be, and be unable to write its claim.
		claimed, held := before[th]
		o.holds[e.life()][th] = claimed || !held || !e.rollsBack() && e.next.flaw != frozen
	}
}

// undoesFailure reports whether the event rolls back one that did not do all its work.
func (o *oracle) undoesFailure(e event) bool {
	forward := o.round.forward[e.next.name]
	return e.rollsBack() && !o.completed[forward.Event.RequestID]
}

func (o *oracle) deletesAdopted(e event, th thing) bool {
	return e.drops(th) && e.next.deleteAdopted && (e.deletes() || e.old.deleteAdopted && !e.next.keep && !o.undoesFailure(e))
}

func (o *oracle) take(e event, th thing, held bool) {
	f, v := o.facts(th), e.next.valueOf(th)
	if f.fate == lost && e.old.lists(th) && o.meets(recordLost) ||
		f.fate == foreign && f.keptBy == e.next.name && o.meets(revertLikeRollback) {
		f.fate = either
	}
	o.promiseOriginal(e, th, held)
	f.early = f.early || e.early
	if th.kind == addon && e.killed && !e.old.lists(th) {
		o.round.forgotten[th] = true
	}
	f.listedBy[e.next.name], o.round.tried[th] = true, append(o.round.tried[th], v)
	o.round.triedBy[th] = append(o.round.triedBy[th], e.next.name)
	o.round.passedOver[th] = e.familiarUpdate() && o.last.states[th].value == v
	// EKS is asked to update an add-on only when its settings are edited.
	if o.completed[e.Event.RequestID] && (th.kind != addon || e.rollsBack() || e.old.valueOf(th) != v) {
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
	f.leftToOthers[e.life()] = claimed && (len(o.claimants(th)) > 0 || f.neighbours)
	switch {
	case th.kind == patch:
	case e.updates() && e.next.keep && !o.undoesFailure(e):
		o.keep(e, th, others)
	case forced && f.fate != own:
		claimed, f.fate = claimed && f.fate != lost, either // it may have been re-created in the middle of the event
		annotated := len(o.last.installedWith(th)) > 0 || f.isCopy && th.kind == manifest && o.last.states[th].release != ""
		if !others && claimed && !e.rollsBack() && !e.familiarUpdate() && th.kind == e.next.kind && !annotated && !o.seemsHeld(th) {
			f.fate = own
		} else {
			o.meets(mixedWishes)
		}
	case e.familiarUpdate() && !e.rollsBack() && len(f.listedBy) > 1:
		o.blur(th, revertLikeRollback)
	case e.updates() && e.rollsBack() && !others && !o.round.old.lists(th) && len(o.round.next.listers(th)) > 1:
		o.blur(th, addedTwice)
	}
	if slices.ContainsFunc(o.holders(th), func(l life) bool { return l.madeByCDK() && !o.holds[l][th] }) {
		o.blur(th, unclaimedHolder) // the taker may have removed that holder's prune label
	}
	if e.deletes() && f.leftRenamed && !others {
		o.blur(th, deleteLikeRollback)
	}
}

func (o *oracle) seemsHeld(th thing) bool {
	return o.facts(th).isCopy && o.facts(th).early && o.meets(copiedWithoutPlace)
}

func (e event) familiarUpdate() bool { return e.updates() && e.familiar }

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
	switch forward := o.round.forward[e.next.name]; {
	case others || e.rollsBack() && o.round.old.lists(th):
		o.blur(th, mixedWishes)
	case e.rollsBack() && forward.cutShort:
		o.blur(th, killedAtTheEnd)
	case e.rollsBack():
		o.blur(th, succeededAndRolledBack)
	default:
		f.fate, f.keptBy = foreign, e.next.name
	}
}

func (o *oracle) checkDeletion(e event, th thing, heldBefore, forced bool, now view) {
	f, holders := o.facts(th), o.holders(th)
	shared := slices.ContainsFunc(o.claimants(th), func(l life) bool { return l != e.life() })
	replaced := th.name == immutable && e.writes(th) && o.last.states[th].value != e.next.valueOf(th) &&
		(e.rollsBack() || (e.next.replace || e.familiar) && !shared)
	needed := heldBefore && len(holders) > 0 || o.round.old.lists(th) && o.round.next.lists(th)
	unheard := len(holders) > 0 && len(o.claimants(th)) == 0 && (forced || f.missed || f.fate == either)
	o.must(!needed || replaced || unheard && o.meets(unclaimedHolder), deletedInUse, th)
	o.must(f.fate == own || f.fate == either || forced, "%v was deleted, though it is foreign", th)
	for _, release := range now.installedWith(th) {
		// An upgrade that drops the object and then fails has it made again, as the rollback of any prune does.
		pruned := release == e.next.target() && !e.deletes() && !e.writes(th)
		o.must(forced || pruned || o.last.states[th].release != release.name, "%v was deleted, though the release %v lists it", th, release)
	}
}

// settle holds the clusters to the template that is in force, between two deployments.
func (o *oracle) settle(inForce template, rolledBack bool, stackID string) {
	if rolledBack {
		for th, earlier := range o.round.unpruned {
			if o.round.old.lists(th) && len(o.round.next.listers(th)) == 0 {
				o.facts(th).fate, o.facts(th).keptBy = earlier, ""
			}
		}
		for l, things := range o.holds {
			if s := inForce.named(l.name); s.kind == chart {
				for _, th := range s.objects() {
					things[th] = true // putting a release back brings back its list
				}
			}
		}
	}
	for _, th := range allThings {
		f, is, listers := o.facts(th), o.last.states[th], inForce.listers(th)
		switch {
		case th.kind == patch:
			o.settlePatch(th, listers)
		case len(listers) > 0:
			o.must(is.uid != "" || f.missed, "%v is missing", th)
		case f.fate == own:
			o.must(o.last.records[th] == "", "%v remains: %s", th, o.last.records[th])
		}
		if is.uid != "" && th.kind != patch {
			o.settleContent(th, listers, rolledBack)
		}
		o.must(is.status == "" || is.status == "deployed", "%v is left %s", th, is.status)
		if len(listers) == 0 && !f.isCopy && len(o.last.installedWith(th)) == 0 {
			o.must(!strings.Contains(o.last.records[th], stackID), "%v keeps a claim: %s", th, o.last.records[th])
		}
	}
	o.begin(inForce, inForce)
}

func (o *oracle) checkNeighbourHasGone(now view) {
	for _, th := range allThings {
		if f := o.facts(th); f.neighbours && f.fate == foreign && f.keptBy == "" && len(now.installedWith(th)) == 0 {
			gone := now.records[th] == ""
			o.must(gone || f.leftRenamed && o.meets(deleteLikeRollback), "%v did not go with the neighbour, its last holder: %s", th, now.records[th])
		}
	}
}
