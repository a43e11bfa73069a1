package test

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/cfnkube/cfnkube/internal/sandbox/cfn"
)

// copyOf returns an object as a backup holds it.
func (c *cluster) copyOf(obj *unstructured.Unstructured) *unstructured.Unstructured {
	for _, field := range []string{"uid", "resourceVersion", "managedFields", "creationTimestamp", "generation"} {
		unstructured.RemoveNestedField(obj.Object, "metadata", field)
	}
	return obj
}

// restoreInto copies the namespace's ConfigMaps and Secrets, as a backup does.
func (w *world) restoreInto(restored *cluster) {
	for _, kind := range []string{"ConfigMap", "Secret"} {
		list, err := w.resource(w.object(`{apiVersion: v1, kind: `+kind+`}`)).List(w.t.Context(), metav1.ListOptions{})
		require.NoError(w.t, err)
		for _, obj := range list.Items {
			if obj.GetName() != "kube-root-ca.crt" {
				restored.createAs("velero", w.copyOf(&obj))
			}
		}
	}
}

func TestARestoredReleaseGoesBackToWhatTheBackupHad(t *testing.T) {
	w := newWorld(t)
	w.deploy(w.valued(w.small(), "theirs"))
	w, restored := w.otherStack(), w.elsewhere()
	r := with(w.valued(w.small(), "ours"), "Adopt", true, "RestoreAdopted", true)
	w.deploy(r)
	w.restoreInto(restored)
	w.deploy(with(w.valued(r, "moved"), "ClusterName", "second"))
	w.destroy()
	require.Equal(t, []string{"theirs", "ours"}, []string{w.value("app"), restored.value("app")})
}

func TestAMoveToAClusterRestoredFromABackup(t *testing.T) {
	t.Parallel()
	for name, of := range holders {
		t.Run(name, func(t *testing.T) {
			inBothReleases(t, func(t *testing.T, w *world, deploy func(cfn.Resource)) {
				r, restored := of(w).listing("App", given), w.elsewhere()
				deploy(r)
				w.restoreInto(restored)
				uid := restored.get(given).GetUID()
				restored.create(configMap("strangers", "1"))
				require.Contains(t, w.refuse(with(of(w).listing("App", given, configMap("strangers", "2")), "ClusterName", "second")), "exists")
				w.rollBack(with(r, "ClusterName", "second"))
				require.Equal(t, uid, restored.get(given).GetUID())
				w.requireAsGiven()

				w.deploy(with(r, "ClusterName", "second"))
				require.Equal(t, "gone", w.value("x"))
				require.Equal(t, uid, restored.get(given).GetUID())
			})
		})
	}
}

func TestACopyUnderAnotherNameWasThereBefore(t *testing.T) {
	inBothReleases(t, func(t *testing.T, w *world, deploy func(cfn.Resource)) {
		deploy(w.manifest(given))
		twin := w.copyOf(w.get(given))
		twin.SetName("z")
		w.createAs("someone", twin)
		w.deploy(w.manifest(given, configMap("z", "ours")))
		w.destroy()
		require.Equal(t, []string{"gone", "ours"}, []string{w.value("x"), w.value("z")})
	})
}

func TestTheRollbackOfAnUpdateThatNeverReachedACopyLeavesIt(t *testing.T) {
	inBothReleases(t, func(t *testing.T, w *world, deploy func(cfn.Resource)) {
		deploy(w.manifest(given))
		copyTo := func(name string) {
			twin := w.copyOf(w.get(given))
			twin.SetName(name)
			w.createAs("someone", twin)
		}
		copyTo("k")
		copyTo("z")
		// Its first write fails, so that no claim tells of it.
		w.refuse(w.manifest(`{apiVersion: v1, kind: ConfigMap, metadata: {name: x}, data: {"no key": "1"}}`, configMap("k", "ours")))
		require.Equal(t, "given", w.value("k"))

		// Here the function dies before it has written anything.
		before, after := w.manifest(taken), w.manifest(taken, configMap("z", "ours"))
		w.deploy(before)
		require.True(t, w.send(w.updateEvent(after, before, w.Answer("App").PhysicalResourceID)).OK())
		require.Equal(t, "given", w.value("z"))
	})
}

func TestTheRollbackOfAFirstUpdateThatWroteNothingLeavesACopy(t *testing.T) {
	t.Parallel()
	for _, listedAs := range []string{"given", "ours"} {
		t.Run(listedAs, func(t *testing.T) {
			w := newWorld(t)
			before, after := w.manifest(given), w.manifest(given, configMap("z", listedAs))
			w.deployWithFirstRelease("kubectl", before)
			twin := w.copyOf(w.get(given))
			twin.SetName("z")
			w.createAs("someone", twin)
			require.True(t, w.send(w.updateEvent(after, before, w.Answer("App").PhysicalResourceID)).OK())
			w.destroy()
			require.Equal(t, []string{"gone", "given"}, []string{w.value("x"), w.value("z")})
		})
	}
}

func TestTheRollbackOfAFirstUpdateThatWroteNothingLeavesACopyWithItsManagers(t *testing.T) {
	w := newWorld(t)
	z := configMap("z", "given")
	before, after := w.manifest(given), w.manifest(given, z)
	w.deployWithFirstRelease("kubectl", before)
	twin, managers := w.copyOf(w.get(given)), w.get(given).GetManagedFields()
	twin.SetName("z")
	w.createAs("velero", twin)
	for i := range managers {
		managers[i].Time = &metav1.Time{Time: time.Now().Add(-time.Hour)}
	}
	twin = w.get(z)
	twin.SetManagedFields(managers)
	_, err := w.resource(twin).Update(t.Context(), twin, metav1.UpdateOptions{})
	require.NoError(t, err)
	require.Equal(t, "cfnkube", w.get(z).GetManagedFields()[0].Manager)

	require.True(t, w.send(w.updateEvent(after, before, w.Answer("App").PhysicalResourceID)).OK())
	w.destroy()
	require.Equal(t, []string{"gone", "given"}, []string{w.value("x"), w.value("z")})
}

func TestARestoredObjectThatTheFirstUpdateDropsIsLeftWithoutItsClaim(t *testing.T) {
	w := newWorld(t)
	z := configMap("z", "1")
	w.deployWithFirstRelease("kubectl", with(w.manifest(given, z), "Overwrite", true))
	w.restoreFromBackup(z)
	w.deploy(with(w.manifest(given), "Overwrite", true))
	require.Equal(t, "1", w.value("z"))
	require.NotContains(t, w.claims(z), w.ID)
}

func TestARollbackKeepsWhatTheFirstReleaseMadeAsItsOwn(t *testing.T) {
	t.Parallel()
	for name, mistake := range map[string]string{"refused": widget("v1", ""), "failed halfway": invalid} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			w.deployWithFirstRelease("kubectl", w.manifest(given, configMap("z", "1")))
			w.refuse(w.manifest(given, mistake))
			w.destroy()
			require.Equal(t, []string{"gone", "gone"}, []string{w.value("x"), w.value("z")})
		})
	}
}

func TestACopyOfAReleasesObjectMovesToThatReleaseAndBack(t *testing.T) {
	w := newWorld(t)
	chart, copied := holders["chart"](w), configMap("z", "1")
	w.deploy(chart.listing("A", given))
	twin := w.copyOf(w.get(given))
	twin.SetName("z")
	w.createAs("someone", twin)
	w.deploy(chart.listing("A", given), chart.taking("B", copied))
	uid := w.get(copied).GetUID()
	w.RollbackOrder = func(keys []string) []string { return slices.Sorted(slices.Values(keys)) }
	w.rollBack(chart.taking("A", given, configMap("z", "2")), chart.taking("B"))
	require.Equal(t, uid, w.get(copied).GetUID())
	require.Equal(t, "1", w.value("z"))
}

func TestACopyWithItsTakersOwnRecordIsPutBack(t *testing.T) {
	forEachHolder(t, func(t *testing.T, w *world, h holder) {
		w.create(given)
		w.deploy(h.taking("A", given))
		twin := w.copyOf(w.get(given))
		twin.SetName("z")
		w.createAs("someone", twin)
		w.refuse(neverReady(h.taking("A", given, configMap("z", "ours"), web)))
		require.Equal(t, "given", w.value("z"))
	})
}

func TestACopyOfWhatTheFirstReleaseMadeIsLeftThoughAnotherTookItFirst(t *testing.T) {
	w := newWorld(t)
	a, copied := configMap("a", "1"), configMap("copied", "1")
	w.deployWithFirstRelease("kubectl", w.manifest(a))
	obj := w.copyOf(w.get(a))
	obj.SetName("copied")
	w.createAs("someone", obj)
	other := named("Other", with(w.manifest(copied), "Overwrite", true))
	w.deploy(w.manifest(a), other)
	w.deploy(w.manifest(a, copied), other)
	w.destroy()
	require.Equal(t, []string{"gone", "1"}, []string{w.value("a"), w.value("copied")})
}

// The copy's claim makes the Update look like the rollback of one that had failed to drop the object.
func TestARollbackPassesAPolicyAfterAnUpdateThatListedACopyOfTheFirstReleases(t *testing.T) {
	w := newWorld(t)
	a, frozen := configMap("a", "1"), configMap("b", "forbidden")
	w.deployWithFirstRelease("kubectl", w.manifest(a, frozen))
	obj := w.copyOf(w.get(a))
	obj.SetName("copied")
	w.createAs("someone", obj)
	for _, text := range forbidding("object.data.v == 'forbidden'") {
		w.create(text)
	}
	w.awaitDenial("forbidden")
	w.rollBack(w.manifest(a, frozen, configMap("copied", "2")))
	require.NotEqual(t, "gone", w.value("copied"))
}
