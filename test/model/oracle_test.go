package model

import (
	"maps"
	"slices"

	"github.com/stretchr/testify/require"

	"github.com/cfnkube/cfnkube/internal/sandbox/cfn"
)

// fate is what must become of a thing once no resource lists it.
type fate int

const (
	own     fate = iota // it must go
	foreign             // it must stay
	lost                // another party re-created it, so it must stay unless an Update claims it again
	either              // an Update may have claimed it again, as its own or as adopted
)

// life is one physical resource.
type life struct{ name, id string }

// oracle knows what must be true of the clusters.
type oracle struct {
	last  view
	holds map[life][]thing // what each live resource lists
	fates map[thing]fate
	// drifted things have another party's content, and adopted ones have had ours.
	drifted, adopted map[thing]bool
	// noted things may keep a note that holds nothing, by which a rollback takes them back.
	noted  map[thing]bool
	marked map[thing]string // the uid that got another party's edit
}

func newOracle(start view) oracle {
	o := oracle{
		last: start, holds: map[life][]thing{}, fates: map[thing]fate{}, marked: map[thing]string{},
		drifted: map[thing]bool{}, adopted: map[thing]bool{}, noted: map[thing]bool{},
	}
	for th := range start.states {
		o.fates[th] = foreign
	}
	return o
}

func (o *oracle) recreated(th thing, uid string) {
	o.last.states = maps.Clone(o.last.states)
	o.last.states[th], o.drifted[th], o.adopted[th] = state{uid: uid}, true, true
	if th.kind != patch {
		o.fates[th] = lost
	}
}

func (o *oracle) held(th thing) bool {
	for _, things := range o.holds {
		if slices.Contains(things, th) {
			return true
		}
	}
	return false
}

// check follows one event, and finds anything that it has lost.
func (o *oracle) check(t require.TestingT, step cfn.Step, old, next slot, meddled []func(), now view) {
	heldBefore := map[thing]bool{}
	for _, th := range allThings() {
		heldBefore[th] = o.held(th)
	}
	o.follow(step, old, next)
	for _, learn := range meddled {
		learn()
	}
	for _, th := range allThings() {
		was, is := o.last.states[th], now.states[th]
		if step.Event.RequestType == "Update" && next.lists(th) && o.fates[th] == lost {
			o.fates[th] = either
		}
		if was.uid != "" && was.uid != is.uid {
			require.False(t, heldBefore[th] && o.held(th), "%v was deleted, though a live resource lists it", th)
			require.Contains(t, []fate{own, either}, o.fates[th], "%v was deleted, though it is foreign", th)
			o.fates[th], o.drifted[th] = own, false
		}
		require.True(t, is.marked || is.uid == "" || o.marked[th] != is.uid, "%v has lost another party's edit", th)
	}
	o.last = now
}

func (o *oracle) follow(step cfn.Step, old, next slot) {
	event, answer := step.Event, step.Answer
	this := life{event.LogicalResourceID, answer.PhysicalResourceID}
	if event.RequestType == "Delete" {
		delete(o.holds, this)
		return
	}
	for _, th := range next.things() {
		o.adopted[th] = o.adopted[th] || next.adopt || next.cdk && event.RequestType == "Update"
		// An unchanged patch corrects no drift.
		o.drifted[th] = o.drifted[th] && (!answer.OK() || th.kind == patch)
	}
	for _, th := range old.things() {
		o.noted[th] = o.noted[th] || th.kind == manifest && !next.lists(th)
	}
	switch {
	case answer.OK():
		o.holds[this] = append([]thing{}, next.things()...)
	case event.RequestType == "Update" && next.kind == manifest && old.cluster == next.cluster && !next.garbled:
		o.holds[this] = slices.DeleteFunc(o.holds[this], func(th thing) bool { return !next.lists(th) })
	}
}

// checkAgainst holds the clusters to the template that is in force, between two deployments.
func (o *oracle) checkAgainst(t require.TestingT, inForce template, stackID string) {
	for _, th := range allThings() {
		is, want := o.last.states[th], inForce.valueOf(th)
		switch {
		case th.kind == patch:
			require.True(t, is.value == "theirs"+want || o.drifted[th] && is.value == "theirs", "%v has %q, and should have theirs%s", th, is.value, want)
			o.drifted[th] = o.drifted[th] && want != ""
		case want != "":
			require.True(t, is.value == want || o.drifted[th] && is.uid != "", "%v has %q, and should have %s", th, is.value, want)
		case o.fates[th] == own:
			require.Empty(t, o.last.records[th], "%v remains", th)
		case !o.adopted[th]:
			require.Equal(t, "theirs", is.value, "%v was written without leave to adopt it", th)
		}
		if want == "" {
			require.NotContains(t, o.last.records[th], stackID, "%v keeps a claim", th)
		}
		if want == "" && !o.noted[th] && neighbours.valueOf(th) == "" {
			require.NotContains(t, o.last.records[th], "cfnkube", "%v keeps a record", th)
		}
	}
}
