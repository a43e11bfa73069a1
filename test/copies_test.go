package test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/cfnkube/cfnkube/internal/claim"
	"github.com/cfnkube/cfnkube/internal/ledger"
	"github.com/cfnkube/cfnkube/internal/sandbox/cfn"
)

// requireStale sends events that later ones have followed, each of which must be refused and write nothing.
func (w *world) requireStale(events ...cfn.Event) {
	w.t.Helper()
	seen := w.requests()
	for _, event := range events {
		require.Contains(w.t, w.send(event).Reason, claim.ErrOvertaken.Error())
	}
	require.Empty(w.t, writesAmong(seen()))
}

func TestALateCopyChangesNothing(t *testing.T) {
	forEachHolder(t, func(_ *testing.T, w *world, h holder) {
		w.deploy(h.listing("App", configMap("a", "1")))
		w.rollBack(h.listing("App", configMap("b", "2")))
		w.refuse(h.listing("App", configMap("c", "3"), invalid))
		w.deploy(h.listing("App"))
		for _, step := range w.Steps[:len(w.Steps)-1] {
			w.requireStale(step.Event)
		}
	})
}

func TestALateCopyChangesNothingOfWhatCDKMade(t *testing.T) {
	w := newWorld(t)
	a := configMap("a", "1")
	w.madeByCDK(a)
	w.deploy(w.cdkManifest(a, configMap("b", "1")))
	update := w.lastStep().Event
	w.deploy(w.cdkManifest())
	w.requireStale(update)
}

func TestAnUpdateThatArrivesOnlyAfterItsRollbackChangesNothing(t *testing.T) {
	forEachStoringType(t, func(t *testing.T, w *world, s subject, _ string) {
		before, after := s.resource(0, "1"), s.resource(0, "2")
		w.deploy(before)
		id := w.Answer("App").PhysicalResourceID
		update := w.updateEvent(before, after, id)
		w.Clock().Date(update)
		require.True(t, w.send(w.updateEvent(after, before, id)).OK())
		require.Contains(t, w.send(update).Reason, claim.ErrOvertaken.Error())
		require.Equal(t, "1", s.state(0))
	})
}

func TestAnEventThatArrivesHoursLateChangesNothing(t *testing.T) {
	forEachStoringType(t, func(t *testing.T, w *world, s subject, _ string) {
		create := w.event("Create", s.resource(0, "1"), "")
		create.Age = 3 * time.Hour
		require.Contains(t, w.send(create).Reason, ledger.ErrExpired.Error())
		require.Equal(t, "gone", s.state(0))
	})
}

func TestARequestIDThatIsUsedAgainLaterIsANewEvent(t *testing.T) {
	forEachHolder(t, func(t *testing.T, w *world, h holder) {
		w.deploy(h.listing("App", given))
		w.rollBack(h.listing("App", taken))
		retried := w.Steps[1].Event
		retried.Date = w.Clock().Advance(time.Second)
		answer := w.send(retried)
		require.True(t, answer.OK(), answer.Reason)
		require.Equal(t, "taken", w.value("x"))
	})
}

func TestACopyOfTheLatestEventDoesNotOverwriteAnotherHolder(t *testing.T) {
	forEachRenaming(t, func(t *testing.T, w *world, content func(name, object string) cfn.Resource) {
		w.deploy(with(content("A", given), "MaxHistory", nil), with(content("B", taken), "MaxHistory", nil))
		seen := w.requests()
		require.Equal(t, w.Steps[0].Answer, w.send(w.Steps[0].Event))
		require.Empty(t, writesAmong(seen()))
	})
}

func TestASecondDeliveryOfAFailedUpdateStillAdopts(t *testing.T) {
	forEachHolder(t, func(t *testing.T, w *world, h holder) {
		w.create(given)
		w.deploy(h.listing("App"))
		w.beforeRollback(func() { require.False(t, w.send(w.lastStep().Event).OK()) })
		w.refuse(h.taking("App", taken, invalid))
		w.requireAsGiven()
	})
}

func TestALateCopyOfAFailedMoveLeavesNothing(t *testing.T) {
	forEachHolder(t, func(t *testing.T, w *world, h holder) {
		second := w.elsewhere()
		w.deploy(h.listing("App", given))
		w.refuse(with(h.listing("App", given, invalid), "ClusterName", "second"))
		require.False(t, w.send(w.Steps[1].Event).OK())
		require.Equal(t, []string{"given", "gone"}, []string{w.value("x"), second.value("x")})
	})
}
