package test

import (
	"slices"
	"testing"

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

// copyTo makes an object with another's annotations, as a controller does for a child.
func (w *world) copyTo(name, original string) {
	twin := w.copyOf(w.get(original))
	twin.SetName(name)
	w.createAs("someone", twin)
}

func TestAClaimThatWasCopiedToAnotherNameCountsForNothing(t *testing.T) {
	w := newWorld(t)
	w.deploy(w.manifest(given))
	w.copyTo("z", given)
	both := w.manifest(given, configMap("z", "ours"))
	require.Contains(t, w.refuse(both), "/z already exists; set Overwrite")
	require.Equal(t, "given", w.value("z"))
	w.deploy(with(both, "Overwrite", true))
	w.destroy()
	require.Equal(t, []string{"gone", "ours"}, []string{w.value("x"), w.value("z")})
}

func TestTheRollbackOfAnUpdateThatNeverReachedACopyLeavesIt(t *testing.T) {
	w := newWorld(t)
	before := w.manifest(given)
	w.deploy(before)
	w.copyTo("k", given)
	w.copyTo("z", given)
	w.refuse(with(w.manifest(`{apiVersion: v1, kind: ConfigMap, metadata: {name: x}, data: {"no key": "1"}}`, configMap("k", "ours")), "Overwrite", true))
	require.Equal(t, "given", w.value("k"))

	// Here the function dies before it has written anything.
	after := w.manifest(given, configMap("z", "ours"))
	require.True(t, w.send(w.updateEvent(after, before, w.Answer("App").PhysicalResourceID)).OK())
	require.Equal(t, "given", w.value("z"))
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
	w.copyTo("z", given)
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
		w.copyTo("z", given)
		w.refuse(neverReady(h.taking("A", given, configMap("z", "ours"), web)))
		require.Equal(t, "given", w.value("z"))
	})
}
