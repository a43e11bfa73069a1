package test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/cfnkube/cfnkube/internal/sandbox/cfn"
)

func TestTakeOverInPlace(t *testing.T) {
	inBothModes(t, func(t *testing.T, s setup) {
		w := newWorld(t, s)
		w.madeByCDK(deployment("minReadySeconds: 5", `env: [{name: A, value: "1"}, {name: B, value: "2"}]`), configMap("old", "1"))
		w.edit(web, `{spec: {revisionHistoryLimit: 3}}`)
		uid := w.get(web).GetUID()

		w.deploy(w.cdkManifest(deployment("", `env: [{name: A, value: "1"}]`)))
		require.Equal(t, cdkID, w.Answer("App").PhysicalResourceID)
		require.Equal(t, uid, w.get(web).GetUID())
		require.Nil(t, w.field(web, "spec", "minReadySeconds"))
		require.JSONEq(t, `[{"name":"A","value":"1"}]`, w.json(web, container("env")...))
		require.EqualValues(t, 3, w.field(web, "spec", "revisionHistoryLimit"))
		require.NotContains(t, w.get(web).GetAnnotations(), "kubectl.kubernetes.io/last-applied-configuration")
		require.Equal(t, "gone", w.value("old"))

		w.destroy()
		require.Nil(t, w.get(web))
	})
}

func TestTakeOverDoesNotRollAnUnchangedDeployment(t *testing.T) {
	w := newWorld(t)
	w.madeByCDK(web)
	spec := w.json(web, "spec")
	w.deploy(w.cdkManifest(web, configMap("a", "1")))
	require.JSONEq(t, spec, w.json(web, "spec"))
}

func TestDeleteOfWhatCDKMade(t *testing.T) {
	w := newWorld(t)
	w.create(configMap("a", "1"))
	w.Import(w.cdkManifest(configMap("a", "1"), configMap("a", "listed twice, as kubectl apply allows"), configMap("never-made", "1")), cdkID)
	w.destroy()
	require.Equal(t, "gone", w.value("a"))
}

func TestWhatCDKMadeIsPrunedOnlyWithItsLabel(t *testing.T) {
	w := newWorld(t)
	w.madeByCDK(configMap("labelled", "1"), configMap("bare", "1"))
	w.edit(configMap("bare", ""), `{metadata: {labels: null}}`)
	w.deploy(w.cdkManifest())
	require.Equal(t, []string{"gone", "1"}, []string{w.value("labelled"), w.value("bare")})
}

func TestRenameOfWhatCDKMade(t *testing.T) {
	for name, rollBackFirst := range map[string]bool{"at once": false, "after a rolled-back try": true} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			w.madeByCDK(configMap("a", "1"))
			renamed := named("B", with(w.cdkManifest(configMap("a", "1")), "Overwrite", true))
			if rollBackFirst {
				w.rollBack(renamed)
			}
			w.deploy(renamed)
			require.Equal(t, "1", w.value("a"))
			w.destroy()
			require.Equal(t, "gone", w.value("a"))
		})
	}
}

// The taker's write removes the label by which the giver knows the object as its own.
func TestAnObjectMovesOutOfWhatCDKMade(t *testing.T) {
	w := newWorld(t)
	w.madeByCDK(configMap("a", "1"), configMap("b", "1"))
	taker := with(named("Taker", w.cdkManifest()), "Manifest", w.manifest(configMap("b", "2")).Properties["Manifest"], "Overwrite", true)
	uid := w.get(configMap("b", "")).GetUID()
	w.deploy(taker, w.cdkManifest(configMap("a", "1")))
	require.Equal(t, uid, w.get(configMap("b", "")).GetUID())
	require.Empty(t, w.get(configMap("b", "")).GetLabels())
	w.destroy()
	require.Equal(t, []string{"gone", "gone"}, []string{w.value("a"), w.value("b")})
}

func TestRepeatedEventOfCDKResourceSparesWhatItAdopted(t *testing.T) {
	w := newWorld(t)
	w.madeByCDK(configMap("a", "1"))
	w.create(configMap("pruned", "theirs"))
	w.create(configMap("deleted", "theirs"))
	w.deploy(w.cdkManifest(configMap("a", "1"), configMap("pruned", "2"), configMap("deleted", "2")))
	w.deploy(w.cdkManifest(configMap("a", "1"), configMap("deleted", "2")))
	require.True(t, w.send(w.lastStep().Event).OK())
	w.destroy()
	require.True(t, w.send(w.lastStep().Event).OK())
	require.Equal(t, []string{"gone", "2", "2"}, []string{w.value("a"), w.value("pruned"), w.value("deleted")})
}

func TestFailedMoveOfWhatCDKMade(t *testing.T) {
	for name, cluster := range map[string]string{"half-written": "second", "unknown": "nowhere"} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			there := w.elsewhere()
			w.madeByCDK(configMap("a", "1"))
			w.refuse(with(w.cdkManifest(configMap("a", "half"), invalid), "ClusterName", cluster))
			require.Equal(t, cdkID, w.Answer("App").PhysicalResourceID)
			require.Equal(t, []string{"1", "gone"}, []string{w.value("a"), there.value("a")})
			w.destroy()
			require.Equal(t, "gone", w.value("a"))
		})
	}
}

// The old cluster must recall the id, or the rollback is another move, whose Delete takes all that is listed for CDK's.
func TestFailedMoveOfWhatCDKMadeWhenNoObjectKeepsItsClaim(t *testing.T) {
	a, strangers := configMap("a", "1"), configMap("strangers", "1")
	for name, start := range map[string]func(*world){
		"empty":    func(w *world) { w.madeByCDK() },
		"missing":  func(w *world) { w.Import(w.cdkManifest(a), cdkID) },
		"replaced": func(w *world) { w.madeByCDK(a); w.beforeRollback(func() { w.remove(a) }) },
	} {
		for how, objects := range map[string][]string{"refused": {strangers, widget("v1", "")}, "half-written": {configMap("b", "1"), invalid}} {
			t.Run(name+", "+how, func(t *testing.T) {
				w := newWorld(t)
				there := w.elsewhere()
				there.create(strangers)
				start(w)
				w.refuse(with(w.cdkManifest(objects...), "ClusterName", "second"))
				require.Equal(t, cdkID, w.Answer("App").PhysicalResourceID)
				w.replay(w.Steps, func() any { return there.value("b") })
				w.destroy()
				require.Equal(t, []string{"1", "gone", "gone"}, []string{there.value("strangers"), there.value("b"), w.value("a")})
				require.Zero(t, w.inventories())
			})
		}
	}
}

func TestARollbackOfWhatCDKMadeThatFirstCannotReadItsClusterDeletesNoStranger(t *testing.T) {
	w := newWorld(t)
	there, a := w.elsewhere(), configMap("a", "1")
	there.create(configMap("a", "theirs"))
	w.madeByCDK(a)
	before, after := w.cdkManifest(a), with(w.cdkManifest(a, widget("v1", "")), "ClusterName", "second")
	require.False(t, w.send(w.updateEvent(before, after, cdkID)).OK())
	require.False(t, w.send(w.updateEvent(after, with(before, "RoleArn", w.role()), cdkID)).OK())
	require.Equal(t, cdkID, w.send(w.updateEvent(after, before, cdkID)).PhysicalResourceID)
	require.Equal(t, []string{"1", "theirs"}, []string{w.value("a"), there.value("a")})

	w.deploy(with(before, "ClusterName", "second"))
	w.destroy()
	require.Equal(t, []string{"gone", "1"}, []string{w.value("a"), there.value("a")})
}

func TestMoveOfWhatCDKMade(t *testing.T) {
	w := newWorld(t)
	there := w.elsewhere()
	w.madeByCDK(configMap("a", "1"))
	w.rollBack(with(w.cdkManifest(configMap("a", "2")), "ClusterName", "second"))
	w.Steps = nil
	w.deploy(with(w.cdkManifest(configMap("a", "2")), "ClusterName", "second"))
	require.NotRegexp(t, `^[0-9a-f-]{36}$`, w.Answer("App").PhysicalResourceID)
	require.Equal(t, []string{"gone", "2"}, []string{w.value("a"), there.value("a")})
	require.Zero(t, w.inventories())

	w.create(configMap("a", "theirs"))
	w.replay(w.Steps[:1], func() any { return w.get(configMap("a", "")).GetAnnotations() })
}

func TestAdoptionKeepsWhatKubectlWroteAndWeNeverListed(t *testing.T) {
	w := newWorld(t)
	data := func(data string) string {
		return `{apiVersion: v1, kind: ConfigMap, metadata: {name: a}, data: {` + data + `}}`
	}
	w.createLikeKubectl(data(`theirs: x, both: x`))
	w.deploy(with(w.manifest(data(`both: x, ours: x`)), "Overwrite", true))
	w.deploy(w.manifest(data(`ours: x`)))
	require.JSONEq(t, `{"theirs":"x","ours":"x"}`, w.json(data(""), "data"))
}

func TestAdoptionThatSwapsExclusiveFields(t *testing.T) {
	w := newWorld(t)
	w.createLikeKubectl(deployment("", `livenessProbe: {httpGet: {port: 80}}`))
	w.deploy(with(w.cdkManifest(deployment("strategy: {type: Recreate}", `livenessProbe: {tcpSocket: {port: 80}}`)), "Overwrite", true))
	require.Nil(t, w.field(web, container("livenessProbe", "httpGet")...))
	require.JSONEq(t, `{"type":"Recreate"}`, w.json(web, "spec", "strategy"))
}

func TestARenameOfWhatCDKMadeIsRolledBack(t *testing.T) {
	t.Parallel()
	for name, taker := range map[string]func(*world) cfn.Resource{
		"our type": func(w *world) cfn.Resource { return w.manifest(configMap("a", "2")) },
		"CDK's type": func(w *world) cfn.Resource {
			r := w.manifest(configMap("a", "2"))
			r.Type = w.cdkManifest().Type
			return with(r, "PruneLabel", pruneLabel+"-renamed")
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			w.madeByCDK(configMap("a", "1"))
			w.rollBack(named("Renamed", with(taker(w), "Overwrite", true)))
			require.Equal(t, "1", w.value("a"))
			w.deploy(w.cdkManifest(configMap("b", "1")))
			require.Equal(t, "gone", w.value("a"), "it has its prune label again")
		})
	}
}

func TestARollbackLeavesWhatCameWithTheResourcesPruneLabelAndWasNotListed(t *testing.T) {
	w := newWorld(t)
	w.madeByCDK(configMap("a", "1"))
	w.deploy(w.cdkManifest(configMap("a", "2")))
	w.createLikeKubectl(w.labelled(configMap("stray", "theirs")))
	w.rollBack(w.cdkManifest(configMap("a", "2"), configMap("stray", "2")))
	require.Equal(t, "theirs", w.value("stray"))
}

func TestARollbackLeavesALabelledObjectThatTheUpdateNeverReached(t *testing.T) {
	w := newWorld(t)
	w.madeByCDK(configMap("a", "1"))
	w.deploy(w.cdkManifest(configMap("a", "2")))
	w.createLikeKubectl(w.labelled(configMap("stray", "theirs")))
	w.refuse(w.cdkManifest(configMap("a", "2"), invalid, configMap("stray", "2")))
	require.Equal(t, "theirs", w.value("stray"))
}
