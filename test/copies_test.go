package test

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/cfnkube/cfnkube/internal/sandbox/cfn"
)

func TestALateCreateAfterARenameOrphansNothing(t *testing.T) {
	forEachRenaming(t, func(t *testing.T, w *world, content func(name, object string) cfn.Resource) {
		w.deploy(content("A", given))
		create := w.lastStep()
		w.deploy(content("B", taken))
		again := w.send(create.Event)
		require.True(t, again.OK(), again.Reason)
		require.Equal(t, create.Answer.PhysicalResourceID, again.PhysicalResourceID)
		require.Equal(t, "taken", w.value("x"))
		w.destroy()
		require.Equal(t, "gone", w.value("x"))
	})
}

func TestALateUpdateAfterItsRollbackChangesNothing(t *testing.T) {
	t.Parallel()
	for name, before := range map[string][]string{"no object is shared": {configMap("a", "1")}, "the manifest was empty": nil} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			w.deploy(w.manifest(before...))
			w.rollBack(w.manifest(configMap("b", "2")))
			require.True(t, w.send(w.Steps[1].Event).OK())
			require.Equal(t, "gone", w.value("b"))
			require.Equal(t, before == nil, w.value("a") == "gone")
			w.destroy()
			require.Zero(t, w.inventories())
		})
	}
}

func TestWhatCDKMadeKnowsALateCopyAfterItHasBeenEmpty(t *testing.T) {
	w := newWorld(t)
	a := configMap("a", "1")
	w.madeByCDK(a)
	w.deploy(w.cdkManifest(a, configMap("b", "1")))
	w.deploy(w.cdkManifest(a))
	w.rollBack(w.cdkManifest())
	w.replay(w.Steps, func() any { return []string{w.value("a"), w.value("b")} })
	require.Zero(t, w.inventories())
	w.deploy(w.cdkManifest())
	w.destroy()
	require.Zero(t, w.inventories())
}

func TestACopyDoesNotOverwriteAnotherHolder(t *testing.T) {
	forEachRenaming(t, func(t *testing.T, w *world, content func(name, object string) cfn.Resource) {
		w.deploy(with(content("A", given), "MaxHistory", nil), with(content("B", taken), "MaxHistory", nil))
		require.True(t, w.send(w.Steps[0].Event).OK())
		require.Equal(t, "taken", w.value("x"))
	})
}

func TestAnUpdateThatAnotherHolderHasFollowedStillCountsAsASuccess(t *testing.T) {
	forEachRenaming(t, func(t *testing.T, w *world, content func(name, object string) cfn.Resource) {
		other := w.otherStack()
		other.deploy(content("B", given))
		w.deploy(content("A", configMap("x", "1")))
		w.deploy(content("A", configMap("x", "2")))
		update := w.lastStep().Event
		other.deploy(content("B", taken))
		w.deploy(content("A", configMap("x", "1")))
		answer := w.send(update)
		require.True(t, answer.OK(), answer.Reason)
		require.Equal(t, "1", w.value("x"))
	})
}

func TestALateCopyOfAFailedMoveMakesNothing(t *testing.T) {
	forEachHolder(t, func(t *testing.T, w *world, h holder) {
		second := w.elsewhere()
		w.deploy(h.listing("App", given))
		w.refuse(with(h.listing("App", given, invalid), "ClusterName", "second"))
		require.Contains(t, w.send(w.Steps[1].Event).Reason, "this request failed before")
		require.Equal(t, "gone", second.value("x"))
	})
}

func TestALateCopyOfAFailedMoveMakesNothingThoughTheOldTargetHadLostItsClaim(t *testing.T) {
	forEachHolder(t, func(t *testing.T, w *world, h holder) {
		second := w.elsewhere()
		w.deploy(h.listing("App", given))
		if w.claims(given) != nil {
			w.edit(given, `{metadata: {annotations: null}}`)
		} else {
			w.remove(releaseRecord)
		}
		w.refuse(with(h.listing("App", given, invalid), "ClusterName", "second"))
		require.Contains(t, w.send(w.Steps[1].Event).Reason, "this request failed before")
		require.Equal(t, "gone", second.value("x"))
	})
}

func TestASecondDeliveryOfAFailedUpdateStillAdopts(t *testing.T) {
	w := newWorld(t)
	w.create(given)
	w.deploy(w.inS3("[]"))
	w.beforeRollback(func() { require.False(t, w.send(w.lastStep().Event).OK()) })
	w.refuse(with(w.inS3(taken+"\n---\n"+invalid), "Overwrite", true))
	w.requireAsGiven()
}

func TestALateCopyOfAKilledUpdateFailsThoughTheObjectThatItMissedHadNoClaim(t *testing.T) {
	w := newWorld(t, setup{framework: true})
	before := []string{configMap("a", "1"), deployment("minReadySeconds: 1", "")}
	after := []string{configMap("a", "2"), deployment("minReadySeconds: 2", "")}
	w.madeByCDK(before...)
	w.edit(web, `{spec: {minReadySeconds: 3}}`)
	w.killAt(func(r *http.Request) bool {
		return r.Method == http.MethodPatch && strings.HasSuffix(r.URL.Path, "/web")
	}, false)
	update := w.updateEvent(w.cdkManifest(before...), w.cdkManifest(after...), cdkID)
	w.killed(update)
	require.Equal(t, "2", w.value("a"))
	require.True(t, w.send(w.updateEvent(w.cdkManifest(after...), w.cdkManifest(before...), cdkID)).OK())
	require.Contains(t, w.send(update).Reason, "failed before")
	require.Equal(t, "1", w.value("a"))
}

func TestALateCopyOfAnUpdateFailsThoughItsOnlyClaimCameFromAnUnansweredWrite(t *testing.T) {
	w := newWorld(t, setup{framework: true})
	before, after := w.cdkManifest(configMap("a", "1")), w.cdkManifest(configMap("a", "2"))
	w.madeByCDK(configMap("a", "1"))
	w.front.Intercept(func(rw http.ResponseWriter, r *http.Request, next http.Handler) {
		if !r.URL.Query().Has("force") || r.URL.Query().Has("dryRun") {
			next.ServeHTTP(rw, r)
			return
		}
		next.ServeHTTP(httptest.NewRecorder(), r)
		<-r.Context().Done()
	})
	update := w.updateEvent(before, after, cdkID)
	hasty := cfn.Provider{AWS: box.AWS, Function: w.start(setup{timeout: 15 * time.Second}), Framework: true}
	answer, err := hasty.Send(t.Context(), update)
	require.NoError(t, err)
	require.Contains(t, answer.Reason, "timed out")
	w.front.Intercept(nil)
	require.True(t, w.send(w.updateEvent(after, before, cdkID)).OK())
	require.Contains(t, w.send(update).Reason, "failed before")
	require.Equal(t, "1", w.value("a"))
}

func TestACopyOfWhatMayBeARollbackLeavesAnObjectThatAnotherHolderHasWritten(t *testing.T) {
	w := newWorld(t)
	r, policy := w.manifest(configMap("a", "1"), configMap("b", "forbidden")), forbidding("object.data.v == 'forbidden'")
	w.deployWithFirstRelease("kubectl", r)
	for _, text := range policy {
		w.create(text)
	}
	w.awaitDenial("forbidden")
	w.deploy(with(r, "ServiceTimeout", 600))
	for _, text := range policy {
		w.remove(text)
	}
	w.otherStack().deploy(with(w.manifest(configMap("b", "2")), "Overwrite", true))
	w.replay(w.Steps[1:], func() any { return w.value("b") })
}

func TestACopyBearsARefusalThatTheFirstDeliveryBore(t *testing.T) {
	w := newWorld(t)
	frozen := configMap("frozen", "x")
	w.deployWithFirstRelease("kubectl", w.manifest(frozen))
	w.enforce(forbidding("object.data.v == 'x'")...)
	w.deploy(w.manifest(frozen, configMap("added", "1")))
	again := w.send(w.lastStep().Event)
	require.True(t, again.OK(), again.Reason)
}

func TestAnUpdateThatArrivesOnlyAfterItsRollbackChangesNothing(t *testing.T) {
	forEachStoringType(t, func(t *testing.T, w *world, s subject, _ string) {
		before, after := s.resource(0, "1"), s.resource(0, "2")
		w.deploy(before)
		id := w.Answer("App").PhysicalResourceID
		require.True(t, w.send(w.updateEvent(after, before, id)).OK())
		update := w.updateEvent(before, after, id)
		update.Age = time.Hour
		require.Contains(t, w.send(update).Reason, "later events have followed it")
		require.Equal(t, "1", s.state(0))
	})
}

func TestALateCopyOfAnUpdateIsKnownByItsNoteBesideALaterLifesClaim(t *testing.T) {
	w := newWorld(t)
	h := holders["manifest"](w)
	a, other := configMap("a", "1"), h.listing("Other", given)
	w.deploy(other, h.taking("App", a, given))
	w.deploy(other, h.taking("App", a))
	dropping := w.lastStep().Event
	w.deploy(other)
	w.deploy(other, h.taking("App", given))
	require.True(t, w.send(dropping).OK())
	require.Equal(t, "gone", w.value("a"))
}

func TestALateCopyOfAnUpdateThatOnlyItsNoteRecordedPrunesNothingAfterItsRollback(t *testing.T) {
	w := newWorld(t)
	h := holders["manifest"](w)
	frozen, other := configMap("frozen", "x"), h.listing("Other", given)
	w.deploy(other, h.taking("App", frozen, given))
	w.rollBack(other, h.taking("App", frozen))
	w.enforce(forbidding("object.data.v == 'x'")...)
	next := len(w.Steps)
	w.rollBack(other, h.taking("App", frozen))
	dropping := w.Steps[next].Event
	w.deploy(h.taking("App", frozen, given))
	require.True(t, w.send(dropping).OK())
	require.Equal(t, "given", w.value("x"))
}
