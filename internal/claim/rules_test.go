package claim

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/cfnkube/cfnkube/pkg/cfnresponse"
)

const cdkID = "0b7c3f0e-5d0a-4a53-9c1e-7f2d6b8a9e41"

// event is one of the resource App in the stack s. Properties are given by name.
func event(kind cfnresponse.RequestType, request, id, old, next string) cfnresponse.Event {
	return cfnresponse.Event{
		RequestType: kind, RequestID: request, InvocationID: request + "/1", StackID: "s", LogicalResourceID: "App", PhysicalResourceID: id,
		OldResourceProperties: []byte(old), ResourceProperties: []byte(next),
	}
}

var ourID = NewID(event(cfnresponse.Create, "create", "", "", "p1"), "prod")

func creator() Actor {
	a := Writer(event(cfnresponse.Create, "create", "", "", "p1"))
	a.AimAt("prod", Before{}, nil)
	return a
}

func updater(request, id, old, next string) Actor {
	a := Writer(event(cfnresponse.Update, request, id, old, next))
	a.Aim = Same
	return a
}

func deleter(id string) Actor { return Deleter(event(cfnresponse.Delete, "delete", id, "", "p1")) }

func as(stack, resource string, a Actor) Actor {
	a.StackID, a.LogicalResourceID = stack, resource
	return a
}

func stamped(adopted bool, actors ...Actor) Record {
	r := Record{Adopted: adopted}
	for _, a := range actors {
		r.Stamp(a)
	}
	return r
}

func releasedBy(a Actor, properties string, adopted bool) Record {
	return Record{Adopted: adopted, Released: []Release{{By: a.Key(), Properties: PropertiesDigest([]byte(properties)), Adopted: adopted}}}
}

func TestTake(t *testing.T) {
	update, cdk, other := updater("u", ourID, "p1", "p2"), updater("u", cdkID, "p1", "p2"), as("s", "Other", creator())
	for name, c := range map[string]struct {
		record  Record
		actor   Actor
		bid     Bid
		hold    Hold
		adopted bool
		refusal string
	}{
		"what is not there is made":             {actor: creator(), hold: Made},
		"what is claimed is held":               {record: stamped(false, creator()), actor: update, bid: Bid{Exists: true}, hold: Held},
		"what was adopted stays so":             {record: stamped(true, creator()), actor: update, bid: Bid{Exists: true}, hold: Held, adopted: true},
		"what exists is refused":                {actor: creator(), bid: Bid{Exists: true}, refusal: "already exists"},
		"a refusal names the holder":            {record: stamped(false, other), actor: creator(), bid: Bid{Exists: true}, refusal: "already exists, claimed by Other in stack s"},
		"what nobody claimed is adopted":        {actor: creator(), bid: Bid{Exists: true, MayAdopt: true}, hold: Adopted, adopted: true},
		"what another made is shared":           {record: stamped(false, other), actor: creator(), bid: Bid{Exists: true, MayAdopt: true}, hold: Adopted},
		"what another adopted stays adopted":    {record: stamped(true, other), actor: creator(), bid: Bid{Exists: true, MayAdopt: true}, hold: Adopted, adopted: true},
		"a lost claim is made again":            {actor: update, bid: Bid{Exists: true, Listed: true}, hold: Held},
		"a lost claim may have been adoption":   {actor: update, bid: Bid{Exists: true, Listed: true, MightHaveAdopted: true}, hold: Held, adopted: true},
		"CDK's handler made what it listed":     {record: stamped(true, other), actor: cdk, bid: Bid{Exists: true, Listed: true, MightHaveAdopted: true}, hold: Held},
		"CDK's handler made what it labelled":   {actor: cdk, bid: Bid{Exists: true, Labelled: true}, hold: Held},
		"the label means nothing on our ids":    {actor: update, bid: Bid{Exists: true, Labelled: true}, refusal: "already exists"},
		"what CDK's resource let go is not its": {record: releasedBy(cdk, "p0", false), actor: cdk, bid: Bid{Exists: true, Listed: true}, hold: Held, adopted: true},
		"a return takes back what it made":      {record: releasedBy(update, "p2", false), actor: update, bid: Bid{Exists: true}, hold: Held},
		"a return takes back what it adopted":   {record: releasedBy(update, "p2", true), actor: update, bid: Bid{Exists: true}, hold: Held, adopted: true},
		"other properties do not take it back":  {record: releasedBy(update, "p0", false), actor: update, bid: Bid{Exists: true}, refusal: "already exists"},
	} {
		t.Run(name, func(t *testing.T) {
			hold, why, err := c.record.Take(c.actor, c.bid)
			if c.refusal != "" {
				require.EqualError(t, err, c.refusal)
				require.Nil(t, c.record.Claims.Of(c.actor))
				return
			}
			require.NoError(t, err)
			require.NotEmpty(t, why)
			require.Equal(t, c.hold, hold)
			require.Equal(t, c.adopted, c.record.Adopted)
			require.Equal(t, c.actor.ID, c.record.Claims.Of(c.actor).ID)
			require.Nil(t, c.record.ReleaseBy(c.actor))
		})
	}
}

func TestDrop(t *testing.T) {
	neighbour, stranger := as("s", "Other", creator()), as("t", "App", creator())
	afterFailure, cleanUp := deleter(ourID), deleter(ourID)
	afterFailure.FailedCreate, afterFailure.ID = "create", ""
	cleanUp.CleanUp, cleanUp.InvocationID, cleanUp.ID = true, "create/2", ""
	for name, c := range map[string]struct {
		record  Record
		actor   Actor
		terms   Terms
		verdict Verdict
		adopted bool // afterwards, where the record is saved
		noted   bool
	}{
		"the last claim takes the thing along": {record: stamped(false, creator()), actor: deleter(ourID), verdict: Delete},
		"another claim keeps it":               {record: stamped(false, creator(), neighbour), actor: deleter(ourID), verdict: Save, noted: true},
		"an adopted thing is released":         {record: stamped(true, creator()), actor: deleter(ourID), verdict: Save, adopted: true},
		"a kept thing is released":             {record: stamped(false, creator()), actor: deleter(ourID), terms: Terms{Keep: true}, verdict: Save},
		"without a claim it is left":           {actor: deleter(ourID), terms: Terms{Unclaimed: true, DeleteAdopted: true}, verdict: Leave},
		"a later life's claim is left":         {record: stamped(false, creator()), actor: deleter("cfnkube:prod:earlier"), verdict: Leave},
		"an invented id finds its claim":       {record: stamped(false, creator()), actor: deleter("s-App-X1"), verdict: Delete},
		"a failed Create's Delete finds it":    {record: stamped(false, creator()), actor: afterFailure, verdict: Delete},
		"a clean-up spares another invocation": {record: stamped(false, creator()), actor: cleanUp, verdict: Leave},

		"DeleteAdopted deletes":                    {record: stamped(true, creator()), actor: deleter(ourID), terms: Terms{DeleteAdopted: true}, verdict: Delete},
		"DeleteAdopted overrides another stack":    {record: stamped(false, creator(), stranger), actor: deleter(ourID), terms: Terms{DeleteAdopted: true}, verdict: Delete},
		"DeleteAdopted yields to its own stack":    {record: stamped(false, creator(), neighbour), actor: deleter(ourID), terms: Terms{DeleteAdopted: true}, verdict: Save, noted: true},
		"DeleteAdopted is void after a failure":    {record: stamped(true, creator()), actor: afterFailure, terms: Terms{DeleteAdopted: true}, verdict: Save, adopted: true},
		"CDK's resource owns what it lists":        {actor: deleter(cdkID), terms: Terms{Unclaimed: true}, verdict: Delete},
		"CDK's resource prunes only by its label":  {actor: deleter(cdkID), verdict: Leave},
		"CDK's resource leaves it to its heir":     {record: stamped(true, neighbour), actor: deleter(cdkID), terms: Terms{Unclaimed: true}, verdict: Save},
		"CDK's resource spares what it has let go": {record: releasedBy(deleter(cdkID), "", true), actor: deleter(cdkID), terms: Terms{Unclaimed: true}, verdict: Leave},

		"an Update leaves a way back": {record: stamped(false, creator()), actor: updater("u", ourID, "p1", "p2"), terms: Terms{Keep: true, Properties: "p1"}, verdict: Save, noted: true},
		"adopting again needs none":   {record: stamped(true, creator()), actor: updater("u", ourID, "p1", "p2"), terms: Terms{Properties: "p1", MayAdopt: true}, verdict: Save, adopted: true},
	} {
		t.Run(name, func(t *testing.T) {
			verdict, why := c.record.Drop(c.actor, c.terms)
			require.Equal(t, c.verdict, verdict, why)
			require.NotEmpty(t, why)
			if verdict == Save {
				require.Nil(t, c.record.Claims.Of(c.actor))
				require.Equal(t, c.adopted, c.record.Adopted)
				require.Equal(t, c.noted, c.record.ReleaseBy(c.actor) != nil)
			}
		})
	}
}

func TestAFailedCreateHandsTheClaimBack(t *testing.T) {
	again := Writer(event(cfnresponse.Create, "again", "", "", "p2"))
	again.AimAt("prod", Before{}, nil)
	r, undo := stamped(false, creator(), again), deleter(again.ID)
	undo.FailedCreate, undo.ID = "again", ""
	verdict, _ := r.Drop(undo, Terms{})
	require.Equal(t, Save, verdict)
	require.Equal(t, ourID, r.Claims.Of(undo).ID)
}

func TestAimAt(t *testing.T) {
	sound, same := Before{Sound: true}, Before{Sound: true, SameTarget: true}
	partly, inForce := Before{SameTarget: true, Readable: true}, &Claim{Properties: updater("u", cdkID, "p1", "p2").Properties}
	fresh := NewID(event(cfnresponse.Update, "u", "", "", ""), "test")
	for name, c := range map[string]struct {
		id, target string
		before     Before
		mine       *Claim
		aim        Aim
		wantID     string
		mustClaim  bool
	}{
		"the same target keeps its id":                    {id: ourID, target: "prod", before: same, aim: Same, wantID: ourID},
		"CDK's id is kept":                                {id: cdkID, target: "prod", before: same, aim: Same, wantID: cdkID},
		"unsound old properties changed nothing":          {id: ourID, target: "prod", aim: Undo, wantID: ourID},
		"unsound old properties hide no move":             {id: ourID, target: "test", aim: Move, wantID: fresh},
		"CDK's handler may have written what is readable": {id: cdkID, target: "prod", before: partly, aim: Same, wantID: cdkID},
		"unless the claim has the new properties":         {id: cdkID, target: "prod", before: partly, mine: inForce, aim: Undo, wantID: cdkID},
		"no release wrote unsound properties":             {id: ourID, target: "prod", before: partly, aim: Undo, wantID: ourID},
		"another target gets another id":                  {id: ourID, target: "test", before: sound, aim: Move, wantID: fresh},
		"an earlier life's id is taken up":                {id: ourID, target: "test", before: sound, mine: &Claim{ID: "cfnkube:test:1"}, aim: Move, wantID: "cfnkube:test:1"},
		"the id's own target is a rollback":               {id: ourID, target: "prod", before: sound, aim: Back, wantID: ourID},
		"CDK's resource claims before it moves":           {id: cdkID, target: "test", before: sound, aim: Move, wantID: fresh, mustClaim: true},
		"CDK's resource knows home by that claim":         {id: cdkID, target: "prod", before: sound, mine: &Claim{ID: cdkID}, aim: Back, wantID: cdkID},
		"a target that was not found is not its own":      {id: cdkID, before: sound, aim: Move, wantID: NewID(event("", "u", "", "", ""), ""), mustClaim: true},
	} {
		t.Run(name, func(t *testing.T) {
			a := updater("u", c.id, "p1", "p2")
			a.AimAt(c.target, c.before, c.mine)
			departing, mustClaim := a.Departing()
			require.Equal(t, []any{c.aim, c.wantID, c.mustClaim}, []any{a.Aim, a.ID, mustClaim})
			require.Equal(t, c.id, departing.ID)
		})
	}
}

func TestDelivered(t *testing.T) {
	first, second := updater("first", ourID, "p1", "p2"), updater("second", ourID, "p2", "p1")
	both, onlyFirst := stamped(false, first, second).Claims.Of(first), stamped(false, first).Claims.Of(first)
	failed := stamped(false, first, second).Claims.Of(first)
	failed.MarkFailed(first)
	for name, c := range map[string]struct {
		actor    Actor
		mine     []*Claim
		delivery Delivery
		failed   bool
	}{
		"no claim knows it":          {second, []*Claim{nil, onlyFirst}, First, false},
		"it is the latest":           {second, []*Claim{both, onlyFirst}, Repeat, false},
		"one later write is enough":  {first, []*Claim{both, onlyFirst}, Late, false},
		"one note of failure is too": {first, []*Claim{failed, both}, Late, true},
		"another's failure is not":   {second, []*Claim{failed}, Repeat, false},
	} {
		delivery, failed := c.actor.Delivered(c.mine...)
		require.Equal(t, []any{c.delivery, c.failed}, []any{delivery, failed}, name)
	}

	onlyFirst.Properties, both.Properties = "", "" // as in the first release
	undone := OnlyByFailures([]*Claim{nil, failed, onlyFirst})
	require.Equal(t, []bool{true, false, false}, []bool{undone(onlyFirst), undone(both), undone(nil)})
}

func TestOrient(t *testing.T) {
	// play runs Updates, given as old and new properties in turn. Those to "refused" at most record what is in force.
	play := func(r Record, shown Course, steps ...string) (course Course) {
		for i := 0; i < len(steps); i += 2 {
			a := updater(string(rune('a'+i)), ourID, steps[i], steps[i+1])
			a.Orient(func() Course { return shown }, nil, r.Claims.Of(a))
			if course = a.Course; steps[i+1] != "refused" {
				r.Stamp(a)
			} else if a.Blind {
				r.Stamp(a.Staying())
			}
		}
		return course
	}
	made := func() Record { return stamped(false, creator()) }
	firstRelease := func() Record { return Record{Claims: Claims{{Stack: "s", Resource: "App", ID: ourID}}} }
	for name, c := range map[string][2]Course{
		"new properties go forward":                 {Forward, play(made(), Unknown, "p1", "p2")},
		"those before are a return":                 {Return, play(made(), Unknown, "p1", "p2", "p2", "p1")},
		"older ones go forward":                     {Forward, play(made(), Unknown, "p1", "p2", "p2", "p3", "p3", "p1")},
		"the rollback of a refusal stays":           {Stay, play(made(), Unknown, "p1", "refused", "refused", "p1")},
		"and opens no way to what was refused":      {Forward, play(made(), Unknown, "p1", "refused", "refused", "p1", "p1", "refused")},
		"nor closes the way back":                   {Return, play(made(), Unknown, "p1", "p2", "p2", "refused", "refused", "p2", "p2", "p1")},
		"the first release's claims do not tell":    {Unknown, play(firstRelease(), Unknown, "p1", "p2")},
		"the thing itself may":                      {Stay, play(firstRelease(), Stay, "refused", "p1")},
		"they tell once they have been written":     {Return, play(firstRelease(), Unknown, "p1", "p2", "p2", "p1")},
		"even by an event that guessed wrongly":     {Return, play(firstRelease(), Stay, "p1", "p2", "p2", "p1")},
		"but not of properties that never were set": {Forward, play(firstRelease(), Forward, "p1", "refused", "refused", "p1", "p1", "refused")},
	} {
		require.Equal(t, c[0], c[1], name)
	}

	for aim, want := range map[Aim]Course{Fresh: Forward, Undo: Stay, Back: Stay, Move: Forward} {
		a := Actor{Aim: aim}
		a.Orient(nil)
		require.Equal(t, want, a.Course)
	}
}
