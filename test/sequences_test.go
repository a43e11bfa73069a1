package test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/cfnkube/cfnkube/internal/sandbox/cfn"
)

// subject is a resource type, as far as the sequences that hold for every type need to know it.
// It has two targets, 0 and 1.
type subject struct {
	// resource puts value on a target.
	resource func(target int, value string) cfn.Resource
	// broken writes to a target, where the type can, and then fails.
	broken func(target int) cfn.Resource
	// adopt lets a resource take over what exists.
	adopt func(cfn.Resource) cfn.Resource
	// state is the value on a target, or "gone".
	state func(target int) string
	// foreign gives target 0 the value "theirs", as someone else, and returns a resource that is refused there.
	foreign func() cfn.Resource
}

var sequences = map[string]func(t *testing.T, w *world, s subject){
	"a rename keeps the thing": func(t *testing.T, w *world, s subject) {
		w.deploy(named("A", s.resource(0, "1")))
		w.deploy(named("B", s.adopt(s.resource(0, "1"))))
		require.Equal(t, "Delete", w.lastStep().Event.RequestType)
		require.Equal(t, "1", s.state(0))
		w.destroy()
		require.Equal(t, "gone", s.state(0))
	},
	"a rename that is rolled back keeps the thing": func(t *testing.T, w *world, s subject) {
		w.deploy(named("A", s.resource(0, "1")))
		w.rollBack(named("B", s.adopt(s.resource(0, "1"))))
		require.Equal(t, "1", s.state(0))
		w.destroy()
		require.Equal(t, "gone", s.state(0))
	},
	"a refused Create leaves what exists untouched": func(t *testing.T, w *world, s subject) {
		w.refuse(s.foreign())
		require.Equal(t, "theirs", s.state(0))
	},
	"a Create that fails halfway leaves nothing, and can be mended": func(t *testing.T, w *world, s subject) {
		w.refuse(s.broken(0))
		require.Equal(t, "gone", s.state(0))
		w.deploy(s.resource(0, "1"))
		require.Equal(t, "1", s.state(0))
	},
	"an Update that fails halfway is rolled back": func(t *testing.T, w *world, s subject) {
		w.deploy(s.resource(0, "1"))
		id := w.Answer("App").PhysicalResourceID
		w.refuse(s.broken(0))
		require.Equal(t, "1", s.state(0))
		require.Equal(t, id, w.Answer("App").PhysicalResourceID)
		w.destroy()
		require.Equal(t, "gone", s.state(0))
	},
	"a new target replaces the old one": func(t *testing.T, w *world, s subject) {
		w.deploy(s.resource(0, "1"))
		id := w.Answer("App").PhysicalResourceID
		w.deploy(s.resource(1, "2"))
		require.NotEqual(t, id, w.Answer("App").PhysicalResourceID)
		require.Equal(t, []string{"gone", "2"}, []string{s.state(0), s.state(1)})
		w.destroy()
		require.Equal(t, "gone", s.state(1))
	},
	"a new target that is rolled back is deleted": func(t *testing.T, w *world, s subject) {
		w.deploy(s.resource(0, "1"))
		w.rollBack(s.resource(1, "2"))
		require.Equal(t, []string{"1", "gone"}, []string{s.state(0), s.state(1)})
		w.destroy()
		require.Equal(t, "gone", s.state(0))
	},
	"a new target that is rolled back by an Update gives the old id back": func(t *testing.T, w *world, s subject) {
		first, second := s.resource(0, "1"), s.resource(1, "2")
		w.deploy(first)
		move := w.event("Update", second, w.Answer("App").PhysicalResourceID)
		move.OldResourceProperties = first.Properties
		back := w.event("Update", first, w.send(move).PhysicalResourceID)
		back.OldResourceProperties = second.Properties
		require.Equal(t, move.PhysicalResourceID, w.send(back).PhysicalResourceID)
		require.True(t, w.send(w.event("Delete", second, back.PhysicalResourceID)).OK())
		require.Equal(t, []string{"1", "gone"}, []string{s.state(0), s.state(1)})
	},
	"a failed change of target keeps the id and the first target": func(t *testing.T, w *world, s subject) {
		w.deploy(s.resource(0, "1"))
		id := w.Answer("App").PhysicalResourceID
		w.refuse(s.broken(1))
		for _, step := range w.Steps {
			require.Equal(t, id, step.Answer.PhysicalResourceID)
		}
		require.Equal(t, []string{"1", "gone"}, []string{s.state(0), s.state(1)})
		w.destroy()
		require.Equal(t, "gone", s.state(0))
	},
	"a Delete with an invented id removes what is claimed": func(t *testing.T, w *world, s subject) {
		w.deploy(s.resource(0, "1"))
		require.True(t, w.send(w.event("Delete", s.resource(0, "1"), w.name+"-App-1A2B3C4D5E6F")).OK())
		require.Equal(t, "gone", s.state(0))
	},
	"a Delete with an invented id leaves what is not claimed": func(t *testing.T, w *world, s subject) {
		s.foreign()
		require.True(t, w.send(w.event("Delete", s.adopt(s.resource(0, "1")), w.name+"-App-1A2B3C4D5E6F")).OK())
		require.Equal(t, "theirs", s.state(0))
	},
	"a failed Update without rollback is followed by a third set of properties": func(t *testing.T, w *world, s subject) {
		afterFailedUpdates(t, w, s, func() {
			w.deploy(s.resource(0, "3"))
			require.Equal(t, []string{"3", "gone"}, []string{s.state(0), s.state(1)})
		})
	},
	"a failed Update without rollback is followed by a Delete": func(t *testing.T, w *world, s subject) {
		afterFailedUpdates(t, w, s, func() {})
	},
	"every event delivered twice has one effect and one answer": func(t *testing.T, w *world, s subject) {
		w.OnStep = func(step cfn.Step) {
			again := w.send(step.Event)
			require.Equal(t, step.Answer.Status, again.Status, again.Reason)
			require.Equal(t, step.Answer.PhysicalResourceID, again.PhysicalResourceID)
			require.Equal(t, step.Answer.Data, again.Data)
		}
		w.deploy(s.resource(0, "1"))
		w.deploy(s.resource(0, "2"))
		w.refuse(s.broken(0))
		require.Equal(t, "2", s.state(0))
		w.deploy(s.resource(1, "3"))
		require.Equal(t, []string{"gone", "3"}, []string{s.state(0), s.state(1)})
		w.destroy()
		require.Equal(t, "gone", s.state(1))
	},
	"a late copy does not undo a later event": func(t *testing.T, w *world, s subject) {
		w.deploy(s.resource(0, "1"))
		w.deploy(s.resource(0, "2"))
		w.refuse(s.broken(0))
		w.deploy(s.resource(0, "3"))
		for _, step := range w.Steps {
			w.send(step.Event)
			require.Equal(t, "3", s.state(0))
		}
	},
	"properties that never parsed are rolled back": func(t *testing.T, w *world, s subject) {
		w.deploy(s.resource(0, "1"))
		id := w.Answer("App").PhysicalResourceID
		require.Contains(t, w.refuse(with(s.resource(1, "2"), "ClusterName", []any{"x"})), "ClusterName")
		require.Equal(t, id, w.Answer("App").PhysicalResourceID)
		require.Equal(t, []string{"1", "gone"}, []string{s.state(0), s.state(1)})
		w.destroy()
		require.Equal(t, "gone", s.state(0))
	},
}

// afterFailedUpdates fails an edit and a change of target, with either kind of old properties. It runs next, and deletes the stack.
func afterFailedUpdates(t *testing.T, w *world, s subject, next func()) {
	for target := range 2 {
		for _, old := range []cfn.OldProperties{cfn.LastGood, cfn.LastTried} {
			t.Logf("target %d, with the failed properties as the old ones: %t", target, old == cfn.LastTried)
			w.deploy(s.resource(0, "1"))
			w.leaveFailed(old, s.broken(target))
			next()
			w.destroy()
			requireNothingLeft(t, w, s)
		}
	}
}

// leaveFailed deploys with rollback off, and expects an Update to fail.
func (w *world) leaveFailed(old cfn.OldProperties, resources ...cfn.Resource) {
	w.t.Helper()
	require.Equal(w.t, "UPDATE_FAILED", w.failure(w.DeployWithoutRollback(w.t.Context(), old, resources...)).Status)
}

func requireNothingLeft(t *testing.T, w *world, s subject) {
	t.Helper()
	require.Equal(t, []string{"gone", "gone"}, []string{s.state(0), s.state(1)})
	require.Zero(t, w.inventories())
	require.Empty(t, w.secretsLabelled(""))
}

// cancellations are the sequences in which an event is still running. cancel deploys the value stalled to target 0, has the
// stack rolled back while that event is held up, and returns once it has stopped.
var cancellations = map[string]func(t *testing.T, w *world, s subject, cancel func()){
	"a cancelled Create that is still running leaves nothing": func(t *testing.T, w *world, s subject, cancel func()) {
		cancel()
		requireNothingLeft(t, w, s)
		w.otherStack().deploy(s.resource(0, "1"))
		require.Equal(t, "1", s.state(0))
	},
	"an Update that is still waiting is rolled back": func(t *testing.T, w *world, s subject, cancel func()) {
		w.deploy(s.resource(0, "1"))
		id := w.Answer("App").PhysicalResourceID
		cancel()
		require.Equal(t, "1", s.state(0))
		require.Equal(t, id, w.Answer("App").PhysicalResourceID)
		w.destroy()
		requireNothingLeft(t, w, s)
	},
}

func playSequences(t *testing.T, function string, subjectIn func(*world) subject) {
	inBothModes(t, func(t *testing.T, s setup) {
		t.Parallel()
		s.function = function
		for name, play := range sequences {
			t.Run(name, func(t *testing.T) {
				w := newWorld(t, s)
				play(t, w, subjectIn(w))
			})
		}
		for name, play := range cancellations {
			t.Run(name, func(t *testing.T) {
				w := newWorld(t, setup{function: function, framework: s.framework, env: patient})
				subject := subjectIn(w)
				play(t, w, subject, func() {
					held := w.stallFunction(function)
					w.cancel(held.reached, subject.resource(0, stalled))
					held.release()
					w.requireStopped()
				})
			})
		}
	})
}
