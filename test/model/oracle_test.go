package model

import (
	"maps"
	"time"

	"github.com/google/uuid"
)

const (
	deletedInUse   = "%v was deleted, though a live resource lists it"
	deletedForeign = "%v was deleted, though it is foreign"
)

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

// facts are what the oracle has learnt of one thing since it was made.
type facts struct {
	fate fate
	// neighbours says that the other stack holds it.
	neighbours bool
	// listedBy has every resource that has tried to write it.
	listedBy map[string]bool
	// droppedAt has the time at which each last let go of it.
	droppedAt map[string]time.Time
	// faults counts the rare ones that have cut an event on it short, or removed its record.
	faults int
	// keptBy is the resource that dropped it without pruning.
	keptBy string
	// isCopy says that it came with another thing's record. copiedFrom has the resources that this may name, and is true
	// for those that it must.
	isCopy     bool
	copiedFrom map[string]bool
	// early says that the first release has claimed it, or the thing of which it is a copy.
	early bool
	// leftRenamed says that a release let go of it as another resource took that release over.
	leftRenamed bool
	// unmarked says that it has lost its record. doubted says that a return has listed it since, and may have left it alone.
	unmarked, doubted bool
	// leftFailed says that a release has a failed revision that a limit leaves on top of the one that runs.
	leftFailed bool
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
	// forgotten add-ons were being taken by a function that was killed, and knew their old settings.
	forgotten map[thing]bool
	// unfenced things are listed by a chart or an add-on whose cancelled event was held up beyond its rollback.
	unfenced map[thing]bool
	// unpruned has the earlier fate of what Prune false has left.
	unpruned map[thing]fate
	// deployed is the oracle's at the start.
	deployed map[listing]string
	// forward is each resource's event before any rollback.
	forward map[string]event
}

// listing is an object in a release or a resource.
type listing struct {
	by     string
	object thing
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
	// passedBy has what a resource lists and a return has left to its owner.
	passedBy map[listing]bool
	// courses say which properties each resource may return to.
	courses map[life]*course
}

func newOracle(t *transcript) *oracle {
	return &oracle{
		transcript: t, holds: map[life]map[thing]bool{}, known: map[thing]*facts{}, completed: map[string]bool{}, deployed: map[listing]string{},
		courses: map[life]*course{}, passedBy: map[listing]bool{},
	}
}

func (o *oracle) facts(th thing) *facts {
	if o.known[th] == nil {
		o.known[th] = &facts{listedBy: map[string]bool{}, droppedAt: map[string]time.Time{}, copiedFrom: map[string]bool{}}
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
		unfenced: map[thing]bool{}, triedBy: map[thing][]string{}, forgotten: map[thing]bool{}, deployed: maps.Clone(o.deployed),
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
	f.faults++
	f.unmarked = true
	clear(f.copiedFrom)
	delete(o.round.unpruned, th)
	for _, l := range o.holders(th) {
		o.courseOf(l).guessed = o.courseOf(l).guessed || th.kind == patch // whose ledger is in the record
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
