package test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/cfnkube/cfnkube/internal/claim"
	"github.com/cfnkube/cfnkube/internal/sandbox/cfn"
)

// growableClaim makes a bound volume claim of 1Gi.
func (w *world) growableClaim() string {
	const volume = `{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data},
		spec: {storageClassName: $NS, accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}`
	w.create(`{apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: {name: $NS}, provisioner: example.com/none, allowVolumeExpansion: true}`)
	w.create(volume)
	w.edit(volume, `{status: {phase: Bound, capacity: {storage: 1Gi}}}`, "status")
	return volume
}

func TestWhatAPatchCannotTakeBackStays(t *testing.T) {
	t.Parallel()
	const shrink = `{metadata: {labels: null}, spec: {resources: {requests: {storage: 1Gi}}}}`
	growing := func(w *world, size, restore string) cfn.Resource {
		return w.patch("pvc/data", "merge", fmt.Sprintf(`{metadata: {labels: {size: %s}}, spec: {resources: {requests: {storage: %[1]s}}}}`, size), restore)
	}
	state := func(w *world, volume string) string {
		return fmt.Sprint(w.field(volume, "spec", "resources", "requests", "storage"), " ", w.get(volume).GetLabels())
	}
	t.Run("on Delete", func(t *testing.T) {
		w := newWorld(t, small)
		volume := w.growableClaim()
		w.deploy(growing(w, "2Gi", ""))
		w.destroy()
		require.Equal(t, "2Gi map[]", state(w, volume))
		require.NotContains(t, w.get(volume).GetAnnotations(), claim.PatchAnnotation)
		require.Regexp(t, `"WARN".*does not let go back.*\["spec.resources.requests.storage"\]`, w.log())
	})
	t.Run("unless the restore patch asks for it", func(t *testing.T) {
		w := newWorld(t, small)
		w.growableClaim()
		w.deploy(growing(w, "2Gi", shrink))
		require.Contains(t, w.refuseDestroy(), "spec.resources.requests.storage")
	})
	for _, restore := range []string{"", shrink} {
		t.Run(fmt.Sprint("in a rollback, with a restore patch: ", restore != ""), func(t *testing.T) {
			w := newWorld(t, small)
			volume := w.growableClaim()
			w.deploy(growing(w, "1Gi", restore))
			w.deploy(with(growing(w, "1Gi", restore), "ResourceName", "persistentvolumeclaim/data")) // which leaves no trace
			w.rollBack(growing(w, "3Gi", restore))
			require.Equal(t, "3Gi map[size:1Gi]", state(w, volume))
			require.Contains(t, w.log(), "does not let go back")
			w.deploy(growing(w, "4Gi", restore))
			require.Equal(t, "4Gi map[size:4Gi]", state(w, volume))
		})
	}
	t.Run("but a revert after a day is refused", func(t *testing.T) {
		w := newWorld(t, small)
		volume := w.growableClaim()
		w.deploy(growing(w, "1Gi", ""))
		w.deploy(growing(w, "2Gi", ""))
		w.Clock().Advance(25 * time.Hour)
		require.Contains(t, w.refuse(growing(w, "1Gi", "")), "spec.resources.requests.storage")
		require.Equal(t, "2Gi map[size:2Gi]", state(w, volume))
	})
	t.Run("of an object that it made immutable", func(t *testing.T) {
		w := newWorld(t, small)
		a := configMap("a", "original")
		w.create(a)
		w.deploy(w.setting("a", "1"))
		w.rollBack(w.patch("cm/a", "merge", `{metadata: {labels: {new: x}}, data: {v: "2"}, immutable: true}`, ""))
		require.Equal(t, "2", w.value("a"))
		require.Empty(t, w.get(a).GetLabels())
		w.destroy()
		require.Empty(t, w.get(a).GetAnnotations())
	})
}

func TestAPatchRecordThatWasCopiedToAChildCountsForNothing(t *testing.T) {
	t.Parallel()
	adding := operations("replace /data/v patched")
	for name, c := range map[string]struct {
		owned, moves, byCDK bool
	}{
		"for a new resource":                    {},
		"for one that moves to the child":       {owned: true, moves: true},
		"where CDK's id does not name a parent": {owned: true, byCDK: true},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, small)
			w.create(configMap("a", "parent"))
			parent := w.patch("cm/a", "json", adding, "")
			if c.byCDK {
				w.Import(w.patch("cm/a", "merge", `{}`, `{}`), cdkID)
			}
			w.deploy(parent)
			child, owner := w.object(configMap("child", "original")), w.get(configMap("a", ""))
			child.SetAnnotations(owner.GetAnnotations())
			if c.owned {
				child.SetOwnerReferences([]metav1.OwnerReference{*metav1.NewControllerRef(owner, owner.GroupVersionKind())})
			}
			w.createAs("controller", child)

			if onChild := with(parent, "ResourceName", "cm/child"); c.moves {
				w.deploy(onChild)
			} else {
				w.deploy(parent, named("Child", onChild))
			}
			require.Equal(t, "patched", w.value("child"))
			w.destroy()
			require.Equal(t, "parent", w.value("a"))
			w.requireUnpatched("child")
		})
	}
}

func TestPatchStoresNoOldValueBesideAnotherResourcesSecret(t *testing.T) {
	t.Parallel()
	a := configMap("a", "")
	for name, plant := range map[string]func(w *world, reference string) cfn.Resource{
		"of a manifest": func(w *world, reference string) cfn.Resource { return w.manifest(configMap("a", reference)) },
		"of a patch": func(w *world, reference string) cfn.Resource {
			w.create(configMap("a", "original"))
			return w.setting("a", reference)
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			reference, _ := w.secret()
			w.otherStack().deploy(with(plant(w, reference), "ResolveSecrets", true))
			w.edit(a, `{data: {url: "db://`+planted+`"}}`)
			w.OnStep = func(cfn.Step) { require.NotContains(t, w.json(a, "metadata"), planted) }

			r := w.patch("cm/a", "merge", `{data: {v: ours, url: ours, added: x}}`, "")
			w.deploy(r)
			require.Contains(t, w.log(), "old values are not recorded")
			w.rollBack(with(r, "ApplyPatchJson", `{"data": {"v": "2", "url": "2"}}`))
			w.destroy()
			require.JSONEq(t, `{"v":"ours","url":"ours"}`, w.json(a, "data"))

			w.edit(a, `{data: {url: "db://`+planted+`"}}`)
			w.deploy(w.patch("cm/a", "json", `[{op: copy, from: /data/url, path: /data/copy}, {op: replace, path: /data/url, value: x}]`, ""))
			require.NotContains(t, w.json(a, "metadata"), claim.Digest(`"db://`+planted+`"`))
			w.destroy()
			require.JSONEq(t, `{"v":"ours","url":"x"}`, w.json(a, "data"))
			require.Regexp(t, `"WARN".*left fields as the patch set them.*\["data.url"\]`, w.log())
			w.requireDiscreet()
		})
	}
}

func TestPatchKeepsTheOldValuesThatItHadBeforeASecretCame(t *testing.T) {
	w := newWorld(t, small)
	w.create(configMap("a", "original"))
	reference, _ := w.secret()
	secret := named("Secret", with(w.patch("cm/a", "merge", fmt.Sprintf(`{data: {password: %q}}`, reference), ""), "ResolveSecrets", true))
	w.deploy(w.setting("a", "1"), secret)
	w.deploy(w.setting("a", "2"), secret)
	w.deploy(secret)
	require.Equal(t, "original", w.value("a"))
}

func TestATargetThatResolvesToAnotherName(t *testing.T) {
	t.Parallel()
	t.Run("its kind has moved to another group, where the object counts as a copy", func(t *testing.T) {
		w := newWorld(t, smallAndPatient)
		kind := "Gadget" + w.name
		define := func(group string) (crd, gadget string) {
			crd = fmt.Sprintf(`{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: %[1]ss.%[2]s},
				spec: {group: %[2]s, scope: Namespaced, names: {kind: %[3]s, plural: %[1]ss}, versions: [{name: v1, served: true, storage: true,
				schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]}}`, strings.ToLower(kind), group, kind)
			w.create(crd)
			return crd, fmt.Sprintf(`{apiVersion: %s/v1, kind: %s, metadata: {name: one}, list: [first]}`, group, kind)
		}
		oldCRD, before := define("old.example.com")
		w.create(before)
		appending := func(item string) cfn.Resource {
			return w.patch(kind+"/one", "json", operations("add /list/- "+item), "")
		}
		w.deploy(appending("more"))
		id, stored := w.Answer("App").PhysicalResourceID, w.get(before)
		w.remove(oldCRD)
		eventually(t, func() bool { return w.get(oldCRD) == nil })
		_, after := define("new.example.com")
		stored.SetAPIVersion("new.example.com/v1")
		stored.SetResourceVersion("")
		stored.SetManagedFields(nil)
		w.createAs("someone", stored)
		w.Provider.Function = w.start(smallAndPatient) // which knows the cluster as it is now

		w.refuse(with(appending("more"), "ResourceName", "pod/no/name"))
		w.deploy(appending("other"))
		require.NotEqual(t, id, w.Answer("App").PhysicalResourceID)
		require.JSONEq(t, `["first","other"]`, w.json(after, "list"))
		w.destroy()
		require.JSONEq(t, `["first"]`, w.json(after, "list"))
		require.Empty(t, w.get(after).GetAnnotations())
	})
	t.Run("the version in its name is no longer served", func(t *testing.T) {
		w := newWorld(t, small)
		w.create(crd(crdVersion("v1", true, true, "size: {type: integer}") + ", " + crdVersion("v1beta1", true, false, "size: {type: integer}")))
		w.create(widget("v1beta1", "size: 1"))
		r := w.patch("widget.v1beta1."+w.name+".example.com/one", "merge", `{spec: {size: 2}}`, "")
		w.deploy(r)
		id := w.Answer("App").PhysicalResourceID
		w.edit(widgetCRD, `{spec: {versions: [`+crdVersion("v1", true, true, "size: {type: integer}")+`]}}`)
		w.Provider.Function = w.start(small)
		w.rollBack(with(r, "ServiceTimeout", 600))
		require.Equal(t, id, w.Answer("App").PhysicalResourceID)
		w.destroy()
		require.EqualValues(t, 1, w.field(widget("v1", ""), "spec", "size"))
	})
}

func TestPatchIsRolledBackUnderAPolicyThatRefusesTheObjectWithoutIt(t *testing.T) {
	w := newWorld(t, small)
	w.create(configMap("a", "x"))
	w.deploy(w.setting("a", "1"))
	w.enforce(forbidding("object.data.v == 'x'")...)
	w.rollBack(w.setting("a", "2"))
	require.Equal(t, "1", w.value("a"))
	require.Contains(t, w.refuseDestroy(), "denied request", "a policy's denial is not passed over")
}
