package test

import (
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/cfnkube/cfnkube/internal/sandbox/cfn"
)

func manifestSubject(w *world, build func(...string) cfn.Resource) subject {
	names, clusters := []string{w.name, "second"}, []*cluster{w.cluster, w.elsewhere()}
	return subject{
		resource: func(target int, value string) cfn.Resource {
			return with(build(configMap("a", value)), "ClusterName", names[target])
		},
		broken: func(target int) cfn.Resource {
			return with(build(configMap("a", "half"), configMap("extra", "half"), invalid), "ClusterName", names[target])
		},
		adopt: func(r cfn.Resource) cfn.Resource { return with(r, "Overwrite", true) },
		state: func(target int) string {
			require.Equal(w.t, "gone", clusters[target].value("extra"))
			return clusters[target].value("a")
		},
		foreign: func() cfn.Resource {
			w.create(configMap("a", "theirs"))
			return build(configMap("a", "ours"))
		},
	}
}

func TestManifestSequences(t *testing.T) {
	playSequences(t, "kubectl", func(w *world) subject { return manifestSubject(w, w.manifest) })
}

func TestCDKManifestSequences(t *testing.T) {
	playSequences(t, "kubectl", func(w *world) subject { return manifestSubject(w, w.cdkManifest) })
}

func TestCreateNamesWhatExistsAndWhoClaimsIt(t *testing.T) {
	w := newWorld(t)
	w.otherStack().deploy(named("Owner", w.manifest(configMap("a", "theirs"))))
	w.create(configMap("b", "theirs"))
	requests := w.requests()
	reason := w.refuse(w.manifest(configMap("a", "ours"), configMap("b", "ours"), configMap("c", "ours")))
	require.Contains(t, reason, "ConfigMap "+w.name+"/a already exists, claimed by Owner in stack "+w.name+"-other; set Overwrite")
	require.Contains(t, reason, "ConfigMap "+w.name+"/b already exists; set Overwrite")
	require.Empty(t, writesAmong(requests()))
}

func TestAdoptedObjectIsReleased(t *testing.T) {
	w := newWorld(t)
	w.create(configMap("a", "theirs"))
	w.create(configMap("b", "theirs"))
	w.deploy(with(w.manifest(configMap("a", "ours"), configMap("b", "ours")), "Overwrite", "TRUE"))
	w.deploy(with(w.manifest(configMap("a", "ours")), "Overwrite", true))
	w.destroy()
	for _, name := range []string{"a", "b"} {
		require.Equal(t, "ours", w.value(name))
		require.Nil(t, w.claims(configMap(name, "")))
	}
}

func TestMistakeDoesNotChangeAdoptedObjects(t *testing.T) {
	for name, exists := range map[string]bool{"in a new object": false, "in another adopted object": true} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			w.create(configMap("a", "theirs"))
			if exists {
				w.create(web)
			}
			before := w.get(configMap("a", ""))
			w.refuse(with(w.manifest(configMap("a", "ours"), invalid), "Overwrite", true, "DeleteAdopted", true))
			require.Equal(t, before, w.get(configMap("a", "")))
		})
	}
}

func TestDeleteAdopted(t *testing.T) {
	forceful := func(w *world) cfn.Resource {
		return with(w.manifest(configMap("a", "ours")), "Overwrite", true, "DeleteAdopted", true)
	}
	t.Run("deletes what was adopted", func(t *testing.T) {
		w := newWorld(t)
		w.create(configMap("a", "theirs"))
		w.deploy(forceful(w))
		w.destroy()
		require.Equal(t, "gone", w.value("a"))
	})
	t.Run("overrides the claim that another stack retained", func(t *testing.T) {
		w := newWorld(t)
		other, retained := w.otherStack(), w.manifest(configMap("a", "theirs"))
		retained.Retain = true
		other.deploy(retained)
		other.destroy()
		w.deploy(forceful(w))
		w.destroy()
		require.Equal(t, "gone", w.value("a"))
	})
	t.Run("does not break a rename", func(t *testing.T) {
		w := newWorld(t)
		w.deploy(named("A", forceful(w)))
		w.deploy(named("B", forceful(w)))
		require.Equal(t, "ours", w.value("a"))
	})
	t.Run("is ignored after a failed Create", func(t *testing.T) {
		inBothModes(t, func(t *testing.T, s setup) {
			w := newWorld(t, s)
			w.create(configMap("a", "theirs"))
			w.create(web)
			w.front.Intercept(func(rw http.ResponseWriter, r *http.Request, next http.Handler) {
				if r.Method == http.MethodPatch && r.URL.Path == "/apis/apps/v1/namespaces/"+w.name+"/deployments/web" && !r.URL.Query().Has("dryRun") {
					http.Error(rw, "down", http.StatusServiceUnavailable)
					return
				}
				next.ServeHTTP(rw, r)
			})
			w.refuse(with(w.manifest(configMap("a", "ours"), web), "Overwrite", true, "DeleteAdopted", true))
			require.Equal(t, "theirs", w.value("a"))
			require.Nil(t, w.claims(configMap("a", "")))
		})
	})
}

func TestSharedObjectGoesWithTheLastClaim(t *testing.T) {
	w := newWorld(t)
	other := w.otherStack()
	w.deploy(w.manifest(configMap("a", "1")))
	other.deploy(with(w.manifest(configMap("a", "2")), "Overwrite", true))
	w.destroy()
	require.Equal(t, "2", w.value("a"))
	other.destroy()
	require.Equal(t, "gone", w.value("a"))
}

func TestUpdateThatNewlyListsAnExistingObject(t *testing.T) {
	t.Run("needs Overwrite on our type", func(t *testing.T) {
		w := newWorld(t)
		w.create(configMap("b", "theirs"))
		w.deploy(w.manifest(configMap("a", "1")))
		require.Contains(t, w.refuse(w.manifest(configMap("a", "2"), configMap("b", "2"))), "Overwrite")
		w.destroy()
		require.Equal(t, "theirs", w.value("b"))
	})
	t.Run("adopts it on CDK's type", func(t *testing.T) {
		w := newWorld(t)
		w.create(configMap("b", "theirs"))
		w.deploy(w.cdkManifest(configMap("a", "1")))
		w.deploy(w.cdkManifest(configMap("a", "2"), configMap("b", "2")))
		w.destroy()
		require.Equal(t, []string{"gone", "2"}, []string{w.value("a"), w.value("b")})
	})
}

func TestLostClaims(t *testing.T) {
	w := newWorld(t)
	w.deploy(w.manifest(configMap("recreated", "1"), configMap("deleted", "1"), configMap("dropped", "1")))
	for _, name := range []string{"recreated", "deleted", "dropped"} {
		w.remove(configMap(name, ""))
	}
	w.create(configMap("recreated", "theirs"))
	w.create(configMap("dropped", "theirs"))
	w.deploy(w.manifest(configMap("recreated", "2"), configMap("deleted", "2")))
	require.Equal(t, []string{"2", "2"}, []string{w.value("recreated"), w.value("deleted")})
	w.destroy()
	require.Equal(t, []string{"gone", "gone", "theirs"}, []string{w.value("recreated"), w.value("deleted"), w.value("dropped")})
}

func TestRaces(t *testing.T) {
	t.Run("an object that appears before the apply is not overwritten", func(t *testing.T) {
		w := newWorld(t)
		w.before(http.MethodPatch, func() { w.create(configMap("a", "theirs")) })
		require.Contains(t, w.refuse(w.manifest(configMap("a", "ours"))), "already exists")
		require.Equal(t, "theirs", w.value("a"))
	})
	t.Run("an object that goes before the apply is made again", func(t *testing.T) {
		w := newWorld(t)
		w.deploy(w.manifest(configMap("a", "1")))
		w.before(http.MethodPatch, func() { w.remove(configMap("a", "")) })
		w.deploy(w.manifest(configMap("a", "2")))
		require.Equal(t, "2", w.value("a"))
	})
	t.Run("an object re-created before the apply is claimed again", func(t *testing.T) {
		w := newWorld(t)
		w.deploy(w.manifest(configMap("a", "1")))
		w.before(http.MethodPatch, func() {
			w.remove(configMap("a", ""))
			w.create(configMap("a", "theirs"))
		})
		w.deploy(w.manifest(configMap("a", "2")))
		require.Equal(t, "2", w.value("a"))
	})
	t.Run("an object re-created before the delete stays", func(t *testing.T) {
		w := newWorld(t)
		w.deploy(w.manifest(configMap("a", "1")))
		w.before(http.MethodDelete, func() {
			w.remove(configMap("a", ""))
			w.create(configMap("a", "theirs"))
		})
		w.destroy()
		require.Equal(t, "theirs", w.value("a"))
	})
	t.Run("an object claimed before the delete stays", func(t *testing.T) {
		w := newWorld(t)
		other := w.otherStack()
		other.Provider.Function = w.start(setup{})
		w.deploy(w.manifest(configMap("a", "1")))
		w.before(http.MethodDelete, func() { other.deploy(with(w.manifest(configMap("a", "2")), "Overwrite", true)) })
		w.destroy()
		require.Equal(t, "2", w.value("a"))
	})
}

func TestDeleteMeantForAnEarlierLife(t *testing.T) {
	t.Run("that was deleted", func(t *testing.T) {
		w := newWorld(t)
		w.deploy(w.manifest(configMap("a", "1")))
		w.destroy()
		late := w.lastStep().Event
		w.deploy(w.manifest(configMap("a", "2")))
		require.True(t, w.send(late).OK())
		require.Equal(t, "2", w.value("a"))
	})
	t.Run("whose Create failed", func(t *testing.T) {
		w := newWorld(t)
		broken := w.manifest(configMap("a", "half"), invalid)
		failed := w.send(w.event("Create", broken, ""))
		w.deploy(w.manifest(configMap("a", "2")))
		require.True(t, w.send(w.event("Delete", broken, failed.PhysicalResourceID)).OK())
		require.Equal(t, "2", w.value("a"))
		w.destroy()
		require.Equal(t, "gone", w.value("a"))
	})
}

func TestFailedCreateKeepsWhatWasRetained(t *testing.T) {
	inBothModes(t, func(t *testing.T, s setup) {
		w := newWorld(t, s)
		retained := w.manifest(configMap("a", "1"))
		retained.Retain = true
		w.deploy(retained)
		w.deploy()
		w.refuse(w.manifest(configMap("a", "1"), invalid))
		require.Equal(t, "1", w.value("a"))
	})
}

func TestCleanUpRemovesOnlyWhatThatInvocationMade(t *testing.T) {
	w := newWorld(t, setup{framework: true})
	create := w.event("Create", neverReady(w.manifest(configMap("a", "1"), web)), "")
	w.killAt(func(r *http.Request) bool {
		return r.Method == http.MethodPatch && strings.HasSuffix(r.URL.Path, "/web")
	}, false)
	w.killed(create)
	require.False(t, w.send(create).OK())
	require.Equal(t, "1", w.value("a"), "the first invocation may yet succeed")
	require.Nil(t, w.get(web))
}

func TestUnreadableClaimsAreLeftAlone(t *testing.T) {
	w := newWorld(t)
	w.deploy(w.manifest(configMap("a", "1")))
	w.edit(configMap("a", ""), `{metadata: {annotations: {cfnkube.io/claims: '{"v":99}'}}}`)
	require.Contains(t, w.otherStack().refuse(with(w.manifest(configMap("a", "2")), "Overwrite", true)), "format version 99")
	w.destroy()
	require.Equal(t, "1", w.value("a"))
}
