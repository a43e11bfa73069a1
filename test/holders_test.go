package test

import (
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/cfnkube/cfnkube/internal/sandbox/cfn"
)

// holder makes resources of one type that list some objects, and may take those that exist.
type holder struct {
	listing func(name string, objects ...string) cfn.Resource
	leave   string
}

func (h holder) taking(name string, objects ...string) cfn.Resource {
	return with(h.listing(name, objects...), h.leave, true)
}

var holders = map[string]func(*world) holder{
	"manifest": func(w *world) holder {
		return holder{func(name string, objects ...string) cfn.Resource { return named(name, w.manifest(objects...)) }, "Overwrite"}
	},
	"chart": func(w *world) holder {
		small := w.small()
		return holder{func(name string, objects ...string) cfn.Resource {
			return named(name, with(w.valued(small, "own", objects...), "Release", strings.ToLower(name)))
		}, "TakeOwnership"}
	},
}

func forEachHolder(t *testing.T, test func(t *testing.T, w *world, h holder)) {
	t.Parallel()
	for name, of := range holders {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			test(t, w, of(w))
		})
	}
}

// forEachPair begins with the giver A deployed, and holding x.
func forEachPair(t *testing.T, test func(t *testing.T, w *world, giver, taker holder)) {
	t.Parallel()
	for from, giver := range holders {
		for to, taker := range holders {
			t.Run(from+" to "+to, func(t *testing.T) {
				w := newWorld(t)
				a, b := giver(w), taker(w)
				w.deploy(a.listing("A", given))
				test(t, w, a, b)
			})
		}
	}
}

var (
	given = `{apiVersion: v1, kind: ConfigMap, metadata: {name: x}, data: {v: given, old: here}}`
	taken = `{apiVersion: v1, kind: ConfigMap, metadata: {name: x}, data: {v: taken, new: here}}`
)

func (c *cluster) requireAsGiven() {
	c.tb.Helper()
	require.JSONEq(c.tb, `{"v":"given","old":"here"}`, c.json(given, "data"))
}

func reversed(keys []string) []string {
	slices.Reverse(keys)
	return keys
}

// neverReady fails a Wait, since no pod ever runs.
func neverReady(r cfn.Resource) cfn.Resource { return with(r, "Wait", true, "Timeout", 1) }

func inBothReleases(t *testing.T, test func(t *testing.T, w *world, deploy func(cfn.Resource))) {
	t.Parallel()
	t.Run("claims of this release", func(t *testing.T) {
		w := newWorld(t)
		test(t, w, func(r cfn.Resource) { w.deploy(r) })
	})
	t.Run("claims of the first release", func(t *testing.T) {
		w := newWorld(t)
		test(t, w, func(r cfn.Resource) { w.deployWithFirstRelease("kubectl", r) })
	})
}

func TestAGiverThatFailedHasTheObjectAgainThoughTheTakerRollsBackFirst(t *testing.T) {
	forEachPair(t, func(t *testing.T, w *world, giver, taker holder) {
		a, b := giver.listing("A", given), taker.taking("B", configMap("own", "1"))
		w.deploy(a, b)
		update := func(from, to cfn.Resource) bool {
			return w.send(w.updateEvent(from, to, w.Answer(to.Name).PhysicalResourceID)).OK()
		}
		giving, taking := neverReady(giver.listing("A", web)), taker.taking("B", configMap("own", "1"), given)
		require.Equal(t, []bool{true, false, true, true}, []bool{update(b, taking), update(a, giving), update(taking, b), update(giving, a)})
		w.destroy()
		require.Nil(t, w.get(given))
	})
}

func TestPuttingBackDoesNotNameAReleaseThatHasGone(t *testing.T) {
	w := newWorld(t)
	chart := holders["chart"](w)
	first, second, third := chart.listing("A", given), chart.taking("B", given), chart.taking("C", taken)
	w.deploy(first, second, third)
	w.deploy(first, third)
	w.deploy(first)
	w.requireAsGiven()
	w.destroy()
	require.Nil(t, w.get(given))
}

func TestAGiverThatIsStillRunningSparesWhatItsTakerHasGivenBack(t *testing.T) {
	t.Parallel()
	t.Run("of ours", func(t *testing.T) {
		forEachPair(t, func(_ *testing.T, w *world, giver, taker holder) {
			w.rollBackTakerFirst(giver.listing("A", given), giver.listing("A", configMap("givers", "1")), taker)
		})
	})
	t.Run("that CDK's handler made", func(t *testing.T) {
		forEachHolder(t, func(_ *testing.T, w *world, taker holder) {
			w.madeByCDK(given)
			w.rollBackTakerFirst(w.cdkManifest(given), w.cdkManifest(configMap("givers", "1")), taker)
		})
	})
}

// rollBackTakerFirst moves x to a taker, whose rollback comes before the giver's cancelled Update has pruned.
func (w *world) rollBackTakerFirst(holding, dropping cfn.Resource, taker holder) {
	empty, taking := taker.listing("B", configMap("takers", "1")), taker.taking("B", configMap("takers", "1"), taken)
	w.deploy(empty, holding)
	uid := w.get(given).GetUID()
	update := func(from, to cfn.Resource) cfn.Event {
		event := w.event("Update", to, w.Answer(to.Name).PhysicalResourceID)
		event.OldResourceProperties = from.Properties
		w.Clock().Date(event)
		return event
	}
	take, cancelled := update(empty, taking), update(holding, dropping)
	for _, event := range []cfn.Event{take, update(taking, empty), cancelled, update(dropping, holding)} {
		require.True(w.t, w.send(event).OK())
	}
	require.Equal(w.t, uid, w.get(given).GetUID())
	w.requireAsGiven()
	w.destroy()
	require.Nil(w.t, w.get(given))
}
