package claim

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

var noon = time.Date(2026, 1, 1, 12, 0, 0, 0, time.UTC)

// going returns an Update of a resource with a known course, some time after noon.
func going(course Course, resource, request, old, next string, after time.Duration) Actor {
	a := as("s", resource, updater(request, ourID, old, next))
	a.Course, a.Arrived = course, noon.Add(after)
	return a
}

func take(t *testing.T, r *Record, a Actor) Hold {
	hold, _, err := r.Take(a, Bid{Exists: true, MayAdopt: true})
	require.NoError(t, err)
	return hold
}

func drop(r *Record, a Actor) Verdict {
	verdict, _ := r.Drop(a, Terms{Properties: a.OldProperties})
	return verdict
}

func TestUndoingATakeOverNeverDeletes(t *testing.T) {
	moved := func() *Record {
		r := stamped(false, as("s", "A", creator()))
		take(t, &r, going(Forward, "B", "take", "b1", "b2", 0))
		require.Equal(t, Save, drop(&r, going(Forward, "A", "give", "a1", "a2", 0)))
		return &r
	}
	r := moved()
	require.Equal(t, Save, drop(r, going(Return, "B", "back", "b2", "b1", 0)))
	require.Equal(t, Held, take(t, r, going(Return, "A", "back", "a2", "a1", 0)))
	require.False(t, r.Adopted)

	require.Equal(t, Delete, drop(moved(), going(Forward, "B", "on", "b2", "b3", 0)), "going forward undoes nothing")
	require.Equal(t, Delete, drop(moved(), as("s", "B", deleter(ourID))), "nor does a Delete")
	r = moved()
	take(t, r, going(Forward, "B", "on", "b2", "b3", 0))
	require.Equal(t, Delete, drop(r, going(Return, "B", "back", "b3", "b2", 0)), "a later event has made it final")
}

func TestAReleaseHoldsByItsAnnotations(t *testing.T) {
	release := deleter(ourID).ForRelease("ns/app")
	shared := func() *Record {
		r := &Record{}
		r.Mark("ns/app")
		require.Equal(t, Adopted, take(t, r, creator()))
		return r
	}
	r := shared()
	require.Equal(t, Save, drop(r, release))
	r.Mark("ns/app")
	require.Empty(t, r.Release(), "annotations that outlast the hold mean nothing")
	require.Equal(t, Delete, drop(r, deleter(ourID)))

	r = shared()
	require.Equal(t, Save, drop(r, deleter(ourID)))
	require.Equal(t, Delete, drop(r, release))

	r = &Record{}
	r.Mark("ns/other")
	require.Equal(t, Leave, drop(r, release))
	take(t, r, creator().ForRelease("ns/app"))
	require.Equal(t, Save, drop(r, release))
	require.Equal(t, "ns/other", r.Release())
}

func TestAClaimCountsOnlyWhereItWasMade(t *testing.T) {
	here, there := updater("u", ourID, "p1", "p2").At("prod", "a"), creator().At("prod", "b")
	for name, c := range map[string]struct {
		maker   Actor
		had     bool
		hold    Hold
		refused bool
	}{
		"here":                          {maker: creator().At("prod", "a"), hold: Held},
		"elsewhere":                     {maker: there, had: true, hold: Adopted},
		"elsewhere, by another":         {maker: as("s", "Other", there), refused: true},
		"nowhere, on what it had":       {maker: creator(), had: true, hold: Held},
		"nowhere, on what it never had": {maker: creator(), hold: Adopted},
	} {
		r := stamped(false, c.maker)
		r.Localize(here, c.had)
		hold, _, err := r.Take(here, Bid{Exists: true})
		if require.Equal(t, c.refused, err != nil, name); !c.refused {
			require.Equal(t, []any{c.hold, c.hold == Adopted, here.Place}, []any{hold, r.Adopted, r.Claims[0].Place}, name)
		}
	}
}

func TestOwed(t *testing.T) {
	memory := Memory{Old: []byte(`"before"`)}
	taken := func(from ...Actor) *Record {
		r, taker := stamped(false, from...), going(Forward, "B", "take", "b1", "b2", 0)
		take(t, &r, taker)
		r.Gained(taker).Memory = memory
		return &r
	}
	written := func(resource string) *Record {
		r := taken(creator())
		take(t, r, going(Forward, resource, "later", "p1", "p3", 0))
		return r
	}
	for name, c := range map[string]struct {
		record *Record
		after  time.Duration
		terms  Terms
		owed   bool
	}{
		"to the holder that stays":        {record: taken(creator()), after: 23 * time.Hour, owed: true},
		"not after a day":                 {record: taken(creator()), after: 25 * time.Hour},
		"not after the taker's next":      {record: written("B")},
		"not after the other has written": {record: written("App"), terms: Terms{Failed: true}},
		"not to nobody":                   {record: taken()},
		"to nobody after a failure":       {record: taken(), after: 25 * time.Hour, terms: Terms{Failed: true}, owed: true},
		"to nobody on request":            {record: taken(), after: 25 * time.Hour, terms: Terms{Restore: true}, owed: true},
	} {
		require.Equal(t, c.owed, !c.record.Owed(going(Forward, "B", "go", "b2", "b3", c.after), c.terms).Empty(), name)
	}
}

func TestANewClaimRecallsWhatTheOthersDo(t *testing.T) {
	failed, back := updater("failed", ourID, "p1", "p2"), updater("back", ourID, "p2", "p1")
	failed.Orient(nil, stamped(false, creator()).Claims.Of(failed))
	added := stamped(false, failed).Claims.Of(failed)
	added.MarkFailed(failed)
	back.Orient(nil, added)
	remade := stamped(false, back).Claims.Of(back)

	delivery, hasFailed := failed.Delivered(remade)
	require.Equal(t, []any{Late, true}, []any{delivery, hasFailed})
	copied, retry := updater("back", ourID, "p2", "p1"), updater("retry", ourID, "p1", "p2")
	copied.Orient(nil, remade, added)
	retry.Orient(nil, remade, added)
	require.Equal(t, []Course{Return, Return, Forward}, []Course{back.Course, copied.Course, retry.Course})
}

func TestALateRollbackOfAMoveIsNoNewMove(t *testing.T) {
	back := updater("back", cdkID, "elsewhere", "p1")
	r := stamped(false, as("s", "Other", creator()), back)
	require.Equal(t, Save, drop(&r, deleter(cdkID)))
	back.AimAt("prod", Before{Sound: true}, r.Served(back, "prod"))
	delivery, _ := back.Delivered(r.Trace(back))
	require.Equal(t, []any{Back, cdkID, Late}, []any{back.Aim, back.ID, delivery})
	require.Nil(t, r.Served(updater("another", cdkID, "elsewhere", "p1"), "prod"))
}

func TestALateCopyOfAMoveGetsTheIDOfItsFirstDelivery(t *testing.T) {
	aimed := func(r Record) Actor {
		move := updater("move", "cfnkube:elsewhere:0", "p1", "p2")
		move.AimAt("prod", Before{Sound: true}, r.Claims.Of(move))
		return move
	}
	t.Run("under a later life", func(t *testing.T) {
		move := aimed(Record{})
		require.Equal(t, move.ID, aimed(stamped(false, move, creator())).ID)
	})
	t.Run("that took up an earlier life", func(t *testing.T) {
		move := aimed(stamped(false, creator()))
		again := aimed(stamped(false, creator(), move, updater("next", ourID, "p2", "p3")))
		require.Equal(t, []string{ourID, ourID}, []string{move.ID, again.ID})
	})
}

func TestWhatTheRollbackOfUnreadablePropertiesFindsUnclaimedIsAdopted(t *testing.T) {
	r, undo := Record{}, updater("u", ourID, "garbled", "p1")
	undo.Aim = Undo
	_, _, err := r.Take(undo, Bid{Exists: true, Listed: true})
	require.NoError(t, err)
	require.True(t, r.Adopted)
}
