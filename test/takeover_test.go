package test

import (
	"bytes"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/cfnkube/cfnkube/internal/sandbox/cfn"
)

func TestAnObjectGoesWithItsLastHolder(t *testing.T) {
	t.Parallel()
	for name, rest := range map[string]func(giver holder) []cfn.Resource{
		"the giver is deleted": func(holder) []cfn.Resource { return nil },
		"the giver drops it":   func(giver holder) []cfn.Resource { return []cfn.Resource{giver.listing("A")} },
	} {
		t.Run(name, func(t *testing.T) {
			forEachPair(t, func(t *testing.T, w *world, giver, taker holder) {
				uid := w.get(given).GetUID()
				w.deploy(append([]cfn.Resource{taker.taking("B", taken)}, rest(giver)...)...)
				require.Equal(t, uid, w.get(given).GetUID())
				require.Equal(t, "taken", w.value("x"))
				w.deploy(rest(giver)...)
				require.Equal(t, "gone", w.value("x"))
			})
		})
	}
	t.Run("the taker goes first", func(t *testing.T) {
		forEachPair(t, func(t *testing.T, w *world, giver, taker holder) {
			uid := w.get(given).GetUID()
			w.rollBack(taker.taking("B", taken))
			require.Equal(t, uid, w.get(given).GetUID())
			w.requireAsGiven()
			w.deploy(giver.listing("A", configMap("x", "later")))
			require.JSONEq(t, `{"v":"later"}`, w.json(given, "data"))
			w.destroy()
			require.Equal(t, "gone", w.value("x"))
		})
	})
}

func TestAChartTakesAManifestsCRDWithItsObjects(t *testing.T) {
	w := newWorld(t)
	definition := strings.Replace(widgetCRD, "metadata: {", `metadata: {namespace: "", `, 1)
	w.deploy(named("A", w.manifest(definition)))
	w.create(widget("v1", "size: 1"))
	w.deploy(holders["chart"](w).taking("B", definition))
	require.Nil(t, w.get(definition).GetDeletionTimestamp())
	require.NotNil(t, w.get(widget("v1", "")))
	w.destroy()
	require.Nil(t, w.get(definition))
}

func TestAMoveIntoAResourceThatExistsRollsBackInAnyOrder(t *testing.T) {
	t.Parallel()
	for name, order := range map[string]func([]string) []string{"new owner first": slices.Clone[[]string], "old owner first": reversed} {
		t.Run(name, func(t *testing.T) {
			forEachPair(t, func(t *testing.T, w *world, giver, taker holder) {
				w.deploy(taker.listing("B", configMap("other", "1")), giver.listing("A", given))
				uid := w.get(given).GetUID()
				w.RollbackOrder = order
				for range 2 { // the second try looks like a return itself
					w.rollBack(with(taker.taking("B", configMap("other", "1"), taken), "DeleteAdopted", true), giver.listing("A"))
					require.Equal(t, uid, w.get(given).GetUID())
					w.requireAsGiven()
				}
				w.deploy(taker.listing("B", configMap("other", "1")))
				require.Equal(t, "gone", w.value("x"))
			})
		})
	}
}

func TestWhatAGiverKeepsIsNotTheOtherTypesToDelete(t *testing.T) {
	t.Parallel()
	for from, keep := range map[string]string{"manifest": `cfnkube.io/keep: "true"`, "chart": "helm.sh/resource-policy: keep"} {
		t.Run(from, func(t *testing.T) {
			w := newWorld(t)
			w.deploy(holders[from](w).listing("A", strings.Replace(given, "name: x", "name: x, annotations: {"+keep+"}", 1)))
			w.deploy(holders[map[string]string{"manifest": "chart", "chart": "manifest"}[from]](w).taking("B", taken))
			w.destroy()
			require.Equal(t, "taken", w.value("x"))
		})
	}
}

func TestTakingIsNoWayToDeleteWhatNobodyClaimed(t *testing.T) {
	t.Run("alone", func(t *testing.T) {
		forEachHolder(t, func(t *testing.T, w *world, h holder) {
			w.create(given)
			w.create(configMap("z", "given"))
			require.Contains(t, w.refuse(h.listing("B", taken)), "set "+h.leave+" to true")
			w.deploy(h.taking("B", taken, configMap("z", "taken")))
			w.deploy(h.taking("B", taken))
			w.destroy()
			require.Equal(t, []string{"taken", "taken"}, []string{w.value("x"), w.value("z")})
			require.Empty(t, w.get(given).GetAnnotations())
		})
	})
	t.Run("handed on", func(t *testing.T) {
		forEachPair(t, func(t *testing.T, w *world, giver, taker holder) {
			w.create(configMap("z", "given"))
			w.deploy(giver.taking("A", configMap("z", "1")))
			w.deploy(taker.taking("B", configMap("z", "2")))
			w.destroy()
			require.Equal(t, "2", w.value("z"))
		})
	})
	t.Run("by a second try at a refused Update", func(t *testing.T) {
		forEachHolder(t, func(t *testing.T, w *world, h holder) {
			w.create(given)
			w.deploy(h.listing("B"))
			for range 3 {
				require.Contains(t, w.refuse(h.listing("B", taken)), "set "+h.leave+" to true")
			}
			w.destroy()
			w.requireAsGiven()
			require.Zero(t, w.inventories())
		})
	})
}

// stripClaims acts as a mutating webhook that lets none of our annotations on ConfigMaps pass.
func (w *world) stripClaims() {
	w.front.Intercept(func(rw http.ResponseWriter, r *http.Request, next http.Handler) {
		body, _ := io.ReadAll(r.Body)
		body = bytes.ReplaceAll(body, []byte("cfnkube.io/claims"), []byte("example.com/stripped"))
		r.Body, r.ContentLength = io.NopCloser(bytes.NewReader(body)), int64(len(body))
		next.ServeHTTP(rw, r)
	})
}

func TestAStrippedClaimIsNoticed(t *testing.T) {
	t.Parallel()
	t.Run("by a manifest", func(t *testing.T) {
		w := newWorld(t)
		w.stripClaims()
		w.deploy(w.manifest(given))
		require.Equal(t, []string{"Delete will leave this object"}, w.warned("msg"))
	})
	t.Run("by a chart, which could not tell the object from its own", func(t *testing.T) {
		w := newWorld(t)
		w.create(given)
		w.stripClaims()
		require.Contains(t, w.refuse(holders["chart"](w).taking("B", taken)), "removes its annotation cfnkube.io/claims")
		w.requireAsGiven()
	})
}

func TestTheClaimOfADeletedStackWithTheSameName(t *testing.T) {
	t.Parallel()
	for name, of := range holders {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			r := of(w).listing("App", given)
			retained := r
			retained.Retain = true
			w.deploy(retained)
			w.destroy()
			w.Stack = cfn.NewStack(w.name, w.Provider)
			require.Regexp(t, `a deleted stack that had this one's name.*; set (Overwrite|Adopt) to true`, w.refuse(r))
		})
	}
}

func TestAHookDoesNotDeleteAManifestsObject(t *testing.T) {
	w := newWorld(t)
	hook := strings.Replace(taken, "name: x", "name: x, annotations: {helm.sh/hook: 'pre-install,pre-delete'}", 1)
	w.deploy(named("A", w.manifest(given)))
	uid := w.get(given).GetUID()
	w.rollBack(holders["chart"](w).listing("B", hook))
	require.Equal(t, uid, w.get(given).GetUID())
	w.requireAsGiven()
}

func TestDeleteAdoptedYieldsToAChartOfItsOwnStack(t *testing.T) {
	t.Parallel()
	for name, want := range map[string]string{"the same stack": "given", "another stack": "gone"} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			owner := map[string]*world{"the same stack": w, "another stack": w.otherStack()}[name]
			owner.deploy(holders["chart"](w).listing("A", given))
			w.rollBack(with(named("B", w.manifest(taken)), "Overwrite", true, "DeleteAdopted", true))
			require.Equal(t, want, w.value("x"))
		})
	}
}

func TestAnObjectThatThreeHaveHeldGoesWithTheLast(t *testing.T) {
	w := newWorld(t)
	chart := holders["chart"](w)
	w.deploy(chart.listing("A", given), holders["manifest"](w).taking("B", taken), chart.taking("C", taken))
	w.destroy()
	require.Equal(t, "gone", w.value("x"))
}

func TestAReleaseGetsANewNameAndKeepsItsObjects(t *testing.T) {
	w := newWorld(t)
	r := holders["chart"](w).taking("App", given)
	w.deploy(r)
	uid := w.get(given).GetUID()
	renamed := func(objects ...string) cfn.Resource {
		return with(holders["chart"](w).taking("App", objects...), "Release", "renamed")
	}
	w.rollBack(renamed(taken))
	w.requireAsGiven()
	w.refuse(neverReady(renamed(taken, web)))
	w.requireAsGiven()
	w.deploy(renamed(taken))
	require.JSONEq(t, `{"v":"taken","new":"here"}`, w.json(given, "data"))
	require.Equal(t, uid, w.get(given).GetUID())
	w.destroy()
	require.Equal(t, "gone", w.value("x"))
}

func TestAMoveOutOfAChartThatIsRenamedRollsBackInAnyOrder(t *testing.T) {
	t.Parallel()
	for name, order := range map[string]func([]string) []string{"the chart first": slices.Clone[[]string], "the taker first": reversed} {
		t.Run(name, func(t *testing.T) {
			forEachHolder(t, func(t *testing.T, w *world, taker holder) {
				chart := holders["chart"](w)
				w.deploy(chart.listing("A", given))
				uid := w.get(given).GetUID()
				w.RollbackOrder = order
				w.rollBack(taker.taking("B", taken), named("Renamed", with(chart.listing("A"), "Adopt", true)))
				require.Equal(t, uid, w.get(given).GetUID())
				require.Equal(t, "given", w.value("x"))
				w.destroy()
				require.Equal(t, "gone", w.value("x"))
			})
		})
	}
}

func TestAReleaseGetsItsAnnotationsBackForGood(t *testing.T) {
	w := newWorld(t)
	chart, manifest := holders["chart"](w), holders["manifest"](w)
	w.deploy(chart.listing("A", given), manifest.taking("B", given), chart.taking("C", given))
	w.deploy(chart.listing("A", given), manifest.taking("B", given))
	w.deploy(chart.listing("A", given), manifest.taking("B", taken))
	require.Equal(t, "a", w.get(given).GetAnnotations()["meta.helm.sh/release-name"])
}

func TestAMoveOutOfWhatCDKMadeRollsBackNewOwnerFirst(t *testing.T) {
	forEachHolder(t, func(t *testing.T, w *world, taker holder) {
		other := configMap("other", "1")
		w.madeByCDK(given)
		w.deploy(taker.listing("B", other), w.cdkManifest(given))
		uid := w.get(given).GetUID()
		w.RollbackOrder = func(keys []string) []string { return reversed(slices.Sorted(slices.Values(keys))) }
		w.rollBack(taker.taking("B", other, taken), w.cdkManifest())
		require.Equal(t, "B", w.Steps[len(w.Steps)-2].Event.LogicalResourceID)
		require.Equal(t, uid, w.get(given).GetUID())
		require.Equal(t, "given", w.value("x"))
	})
}

func TestARollbackDeletesWhatAnUpdateAddedAndAFailedCreateShared(t *testing.T) {
	added := configMap("added", "1")
	forEachPair(t, func(t *testing.T, w *world, maker, taker holder) {
		w.refuse(maker.listing("A", given, added), neverReady(taker.taking("B", added, web)))
		require.Equal(t, "gone", w.value("added"))
	})
}
