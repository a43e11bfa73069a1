package test

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/cfnkube/cfnkube/internal/sandbox/cdkhandler"
	"github.com/cfnkube/cfnkube/internal/sandbox/cfn"
)

// oddity is a mistake that CDK's handler accepts, and the reason with which it is refused here.
type oddity struct {
	add    func(w *world, r cfn.Resource) cfn.Resource
	reason string
}

func oddProperty(name string, value any) oddity {
	return oddity{func(_ *world, r cfn.Resource) cfn.Resource { return with(r, name, value) }, name}
}

func oddObject(text, reason string) oddity {
	return oddity{func(w *world, r cfn.Resource) cfn.Resource {
		list := strings.TrimSuffix(fmt.Sprint(r.Properties["Manifest"]), "]")
		return with(r, "Manifest", list+","+w.labelled(text)+"]")
	}, reason}
}

// withOddities has CDK's real handler make a resource with each oddity, and then swaps it for ours.
func withOddities(t *testing.T, oddities map[string]oddity, test func(w *world, o oddity, makeByCDK func(cfn.Resource))) {
	t.Parallel()
	for name, o := range oddities {
		t.Run(name, func(t *testing.T) {
			w := newCDKWorld(t, cdkhandler.EKSv2)
			test(w.world, o, func(r cfn.Resource) {
				w.deploy(r)
				w.swapToOurs()
			})
		})
	}
}

var manifestOddities = map[string]oddity{
	"generateName": oddObject(`{apiVersion: v1, kind: ConfigMap, metadata: {generateName: job-}}`, "generateName"),
	"apiVersion":   oddObject(`{apiVersion: /v1, kind: ConfigMap, metadata: {name: odd}}`, "apiVersion"),
	"namespace": oddObject(`{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: $NS, namespace: n/a}}`,
		"metadata.namespace"),
	"boolean":            oddProperty("Overwrite", "yes"),
	"a property of ours": oddProperty("Timeout", "soon"),
}

func TestAManifestThatOnlyCDKAccepted(t *testing.T) {
	withOddities(t, manifestOddities, func(w *world, o oddity, makeByCDK func(cfn.Resource)) {
		odd := o.add(w, w.cdkManifest(configMap("a", "1"), configMap("dropped", "1")))
		mended := w.cdkManifest(configMap("a", "2"), configMap("adopted", "2"))
		values := func() []string { return []string{w.value("a"), w.value("dropped")} }
		makeByCDK(odd)
		w.create(configMap("adopted", "theirs"))

		for range 2 { // the rollback of the first try must not open the way for the second
			require.Contains(w.t, w.refuse(o.add(w, mended)), o.reason)
		}
		w.refuse(w.cdkManifest(configMap("a", "2"), `{apiVersion: v1, kind: ConfigMap, metadata: {}}`))
		w.rollBack(mended)
		require.Equal(w.t, []string{"1", "1"}, values())

		w.deploy(mended)
		require.Equal(w.t, []string{"2", "gone"}, values())
		require.Contains(w.t, w.refuse(o.add(w, mended)), o.reason)
		w.destroy()
		require.Equal(w.t, "gone", w.value("a"))
		require.NotEqual(w.t, "gone", w.value("adopted"))
	})
}

func TestMendingAndDeletingAManifestThatOnlyCDKAccepted(t *testing.T) {
	t.Parallel()
	oddities := map[string]oddity{
		"unreadable in part": oddObject(`{apiVersion: v1, kind: ConfigMap, metadata: {}}`, "metadata.name"),
		"label":              oddProperty("PruneLabel", "no such label"),
	}
	maps.Copy(oddities, manifestOddities)
	for name, o := range oddities {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			begin := func(objects ...string) {
				w.madeByCDK(objects...)
				w.Import(o.add(w, w.cdkManifest(objects...)), cdkID)
			}
			begin(configMap("a", "1"), configMap("dropped", "1"))
			w.create(configMap("adopted", "theirs"))
			w.deploy(w.cdkManifest(configMap("a", "2"), configMap("adopted", "2")))
			require.Equal(t, "gone", w.value("dropped"))
			w.destroy()
			require.Equal(t, []string{"gone", "2"}, []string{w.value("a"), w.value("adopted")})

			w.createLikeKubectl(w.labelled(configMap("b", "1")))
			require.True(t, w.send(w.event("Delete", o.add(w, w.cdkManifest(configMap("b", "1"))), cdkID)).OK())
			require.Equal(t, "gone", w.value("b"))
		})
	}
}

func TestWhatOnlyCDKAcceptedIsRefusedOnOurOwnResource(t *testing.T) {
	w := newWorld(t)
	r := w.cdkManifest(configMap("a", "1"))
	w.deploy(r)
	for _, o := range manifestOddities {
		require.Contains(t, w.refuse(o.add(w, r)), o.reason)
	}
}

func TestAChartThatOnlyCDKAccepted(t *testing.T) {
	withOddities(t, map[string]oddity{
		"boolean": oddProperty("CreateNamespace", "yes"), "timeout": oddProperty("Timeout", "0s"),
		"a property of ours": oddProperty("MaxHistory", "all"),
	}, func(w *world, o oddity, makeByCDK func(cfn.Resource)) {
		chart := asCDKChart(w.small())
		odd := o.add(w, w.valued(chart, "1", configMap("dropped", "1")))
		values := func() []string { return []string{w.value("app"), w.value("dropped")} }
		makeByCDK(odd)
		for range 2 {
			require.Contains(w.t, w.refuse(o.add(w, w.valued(chart, "2"))), o.reason)
		}
		w.rollBack(w.valued(chart, "2"))
		require.Equal(w.t, []string{"1", "1"}, values())
		require.Contains(w.t, w.refuse(o.add(w, w.valued(chart, "3"))), o.reason)
		w.destroy()
		require.Equal(w.t, []string{"gone", "gone"}, values())
	})
}

func TestAChartFromALayerOfCDKsHandler(t *testing.T) {
	w := newCDKWorld(t, cdkhandler.EKSv2)
	path := filepath.Join(t.TempDir(), "small.tgz")
	require.NoError(t, os.WriteFile(path, smallChart("1.0.0").tgz(t), 0o600))
	chart := asCDKChart(w.small())
	w.deploy(w.valued(with(chart, "ChartAssetURL", nil, "Chart", path), "1"))
	w.swapToOurs()
	w.rollBack(w.valued(chart, "2"))
	require.Equal(t, "1", w.value("app"))
	w.deploy(w.valued(chart, "2"))
	require.Equal(t, "2", w.value("app"))
}

func TestAPatchThatOnlyCDKAccepted(t *testing.T) {
	set := func(value string) string { return `[{"op": "replace", "path": "/data/v", "value": "` + value + `"}]` }
	withOddities(t, map[string]oddity{
		"a restore patch of another type": oddProperty("RestorePatchJson", `{"data": {"v": "0"}}`),
		"an empty restore patch":          oddProperty("RestorePatchJson", ""),
		"a property of ours":              oddProperty("ResolveSecrets", "no"),
		"an operation without a value": {func(_ *world, r cfn.Resource) cfn.Resource {
			list := strings.TrimSuffix(fmt.Sprint(r.Properties["ApplyPatchJson"]), "]")
			return with(r, "ApplyPatchJson", list+`, {"op": "add", "path": "/metadata/labels"}]`)
		}, "ApplyPatchJson"},
	}, func(w *world, o oddity, makeByCDK func(cfn.Resource)) {
		to := func(value string) cfn.Resource { return asCDKPatch(w.patch("cm/a", "json", set(value), set("0"))) }
		w.create(configMap("a", "0"))
		makeByCDK(o.add(w, to("1")))
		w.rollBack(to("2"))
		require.Equal(w.t, "1", w.value("a"))
		require.Contains(w.t, w.refuse(o.add(w, to("3"))), o.reason)
		require.Equal(w.t, "1", w.value("a"))
		w.deploy(to("2"))
		require.Equal(w.t, "2", w.value("a"))
		w.destroy()
		require.Equal(w.t, "0", w.value("a"))

		// Without a record, both as the first event after the swap.
		w.create(configMap("b", "1"))
		odd := o.add(w, with(to("1"), "ResourceName", "cm/b"))
		mend := w.event("Update", with(to("2"), "ResourceName", "cm/b"), cdkID)
		mend.OldResourceProperties = odd.Properties
		require.True(w.t, w.send(mend).OK())
		require.Equal(w.t, "2", w.value("b"))
		w.create(configMap("c", "1"))
		require.True(w.t, w.send(w.event("Delete", with(odd, "ResourceName", "cm/c"), cdkID)).OK())
		require.Equal(w.t, map[bool]string{true: "1", false: "0"}[o.reason == "RestorePatchJson"], w.value("c"))
	})
}

func TestAnObjectValueThatOnlyCDKAccepted(t *testing.T) {
	w := newCDKWorld(t, cdkhandler.EKSv2)
	w.create(configMap("a", "1"))
	r := cfn.Resource{Name: "App", Type: "Custom::AWSCDK-EKS-KubernetesObjectValue", Properties: cfn.Properties{
		"ClusterName": w.name, "ObjectType": "cm", "ObjectName": "a", "ObjectNamespace": w.name,
		"JsonPath": ".data.v", "TimeoutSeconds": 172800,
	}}
	w.deploy(r)
	w.swapToOurs()
	w.rollBack(with(r, "TimeoutSeconds", 10))
	require.EqualValues(t, "1", w.Answer("App").Data["Value"])
	require.Contains(t, w.refuse(r, named("New", r)), "TimeoutSeconds")
}

// Without a claim, only the objects tell a rollback, and these Updates make them suggest the wrong thing.
func TestTheFirstUpdateOfAManifestThatOnlyCDKAccepted(t *testing.T) {
	t.Parallel()
	begin := func(t *testing.T) *world {
		w := newWorld(t)
		w.madeByCDK(web)
		w.Import(manifestOddities["generateName"].add(w, w.cdkManifest(web)), cdkID)
		w.create(configMap("adopted", "theirs"))
		return w
	}
	t.Run("fails before it adopts", func(t *testing.T) {
		w := begin(t)
		w.refuse(w.cdkManifest(web, `{apiVersion: v1, kind: ConfigMap, metadata: {name: adopted}, data: {"bad key": x}}`))
		require.Equal(t, "theirs", w.value("adopted"))
	})
	t.Run("spells out a default", func(t *testing.T) {
		w := begin(t)
		mended := w.cdkManifest(deployment("replicas: 1", ""), configMap("adopted", "2"))
		w.rollBack(mended)
		w.deploy(mended)
		w.destroy()
		require.NotEqual(t, "gone", w.value("adopted"))
	})
}
