package test

import (
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/cfnkube/cfnkube/internal/sandbox/cfn"
)

// forbidding denies the ConfigMaps of the namespace for which an expression holds.
func forbidding(expression string) []string {
	policy := echoingPolicy("Forbidden")
	policy[0] = strings.Replace(policy[0], `expression: "false"`, `expression: "!(`+expression+`)"`, 1)
	return policy
}

// awaitDenial waits until the cluster refuses a ConfigMap with this value.
func (w *world) awaitDenial(value string) {
	probe := w.object(configMap("probe", value))
	eventually(w.t, func() bool {
		_, err := w.resource(probe).Create(w.t.Context(), probe, metav1.CreateOptions{DryRun: []string{"All"}})
		return err != nil
	})
}

// beforeRollback runs act once, between an Update and its rollback.
func (w *world) beforeRollback(act func()) {
	var once sync.Once
	w.OnStart = func(step cfn.Step) {
		if strings.Contains(step.Phase, "ROLLBACK") {
			once.Do(act)
		}
	}
}

func TestARollbackFirstUndoesWhatWouldRefuseIt(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ before, after []string }{
		"a policy that was added":   {nil, forbidding("object.data.v == 'old'")},
		"a policy that was changed": {forbidding("object.data.v == 'never'"), forbidding("object.data.v == 'old'")},
	} {
		t.Run(name, func(t *testing.T) {
			forEachHolder(t, func(t *testing.T, w *world, h holder) {
				w.deploy(h.listing("App", append([]string{configMap("a", "old"), configMap("b", "old")}, c.before...)...))
				w.beforeRollback(func() { w.awaitDenial("old") })
				w.rollBack(h.listing("App", append([]string{configMap("a", "new")}, c.after...)...))
				require.Equal(t, []string{"old", "old"}, []string{w.value("a"), w.value("b")})
				require.Equal(t, c.before == nil, w.get(c.after[0]) == nil)
			})
		})
	}
	t.Run("before it takes or remembers adopted objects", func(t *testing.T) {
		forEachHolder(t, func(t *testing.T, w *world, h holder) {
			listing := func(objects ...string) cfn.Resource { return with(h.taking("App", objects...), "RestoreAdopted", true) }
			w.create(configMap("edited", "theirs"))
			w.create(configMap("dropped", "original"))
			w.deploy(listing(configMap("edited", "old"), configMap("dropped", "old")))
			w.beforeRollback(func() { w.awaitDenial("old") })
			w.rollBack(listing(append(forbidding("object.data.v == 'old'"), configMap("edited", "new"))...))
			w.destroy()
			require.Equal(t, []string{"theirs", "original"}, []string{w.value("edited"), w.value("dropped")})
		})
	})
	t.Run("a chart whose record has been lost", func(t *testing.T) {
		w := newWorld(t)
		r := w.small()
		w.deploy(w.valued(r, "own", configMap("a", "old")))
		w.beforeRollback(func() {
			w.remove(releaseRecord)
			w.awaitDenial("old")
		})
		w.rollBack(w.valued(r, "own", append(forbidding("object.data.v == 'old'"), configMap("a", "new"))...))
		require.Equal(t, "old", w.value("a"))
	})
	t.Run("a webhook that never came up", func(t *testing.T) {
		w := newWorld(t, setup{env: patient})
		w.deploy(w.manifest(configMap("a", "old")))
		w.beforeRollback(func() { w.awaitDenial("old") })
		w.refuse(neverReady(w.manifest(configMap("a", "new"), web, deadWebhook)))
		require.Equal(t, "old", w.value("a"))
		require.Nil(t, w.get(deadWebhook))
	})
}

func TestARollbackDoesNotWriteWhatNeverChanged(t *testing.T) {
	t.Run("as it is listed", func(t *testing.T) {
		forEachHolder(t, func(t *testing.T, w *world, h holder) {
			w.deploy(h.listing("App", configMap("a", "1"), configMap("b", "forbidden")))
			var seen func() []string
			w.beforeRollback(func() { seen = w.requests() })
			w.rollBack(h.listing("App", configMap("a", "2"), configMap("b", "forbidden")))
			require.Equal(t, "1", w.value("a"))
			require.NotContains(t, seen(), "PATCH /api/v1/namespaces/"+w.name+"/configmaps/b")
		})
	})
	t.Run("edited by hand, and forbidden", func(t *testing.T) {
		forEachHolder(t, func(t *testing.T, w *world, h holder) {
			w.deploy(h.listing("App", configMap("a", "1"), configMap("b", "forbidden")))
			w.edit(configMap("b", ""), `{data: {v: theirs}}`)
			for _, text := range forbidding("object.data.v == 'forbidden'") {
				w.create(text)
			}
			w.awaitDenial("forbidden")
			require.Contains(t, w.refuse(h.listing("App", configMap("a", "2"), configMap("b", "forbidden"))), "we do not allow")
			require.Equal(t, []string{"1", "theirs"}, []string{w.value("a"), w.value("b")})
		})
	})
	t.Run("dropped by a revert that never came to it, edited by hand, and forbidden", func(t *testing.T) {
		forEachHolder(t, func(t *testing.T, w *world, h holder) {
			first := h.listing("App", configMap("a", "1"))
			w.deploy(first)
			w.deploy(h.listing("App", configMap("a", "2"), configMap("b", "2")))
			w.edit(configMap("b", ""), `{data: {v: theirs}}`)
			w.enforce(echoingPolicy("Forbidden")...)
			require.Contains(t, w.refuse(first), "we do not allow")
			require.Equal(t, []string{"2", "theirs"}, []string{w.value("a"), w.value("b")})
		})
	})
	t.Run("the only object, and forbidden", func(t *testing.T) {
		inBothReleases(t, func(t *testing.T, w *world, deploy func(cfn.Resource)) {
			deploy(w.manifest(configMap("a", "1")))
			w.enforce(echoingPolicy("Invalid")...)
			require.Contains(t, w.refuse(w.manifest(configMap("a", "2"))), "we do not allow")
			require.Equal(t, "1", w.value("a"))
		})
	})
}

func TestARollbackToAnObjectThatLostItsClaim(t *testing.T) {
	t.Parallel()
	kept := configMap("kept", "1")
	for name, c := range map[string]struct{ beside, next []string }{
		"beside one that stays":     {[]string{kept}, []string{configMap("kept", "2")}},
		"from an empty manifest":    {nil, nil},
		"from a refused Update":     {nil, []string{widget("v1", "")}},
		"from one that wrote none":  {nil, []string{invalid}},
		"from one that wrote a few": {nil, []string{kept, invalid}},
	} {
		t.Run(name, func(t *testing.T) {
			inBothReleases(t, func(t *testing.T, w *world, deploy func(cfn.Resource)) {
				deploy(w.manifest(append(c.beside, configMap("dropped", "1"))...))
				w.remove(configMap("dropped", ""))
				w.create(configMap("dropped", "theirs"))
				want := "theirs" // an Update that has succeeded has let go of it
				if err := w.DeployAndRollBack(t.Context(), w.manifest(c.next...)); err != nil {
					require.Equal(t, "UPDATE_ROLLBACK_COMPLETE", w.failure(err).Status, err)
					want = "1" // what a return takes without a claim is adopted
				}
				w.destroy()
				require.Equal(t, want, w.value("dropped"))
			})
		})
	}
}

func TestARollbackToAnObjectThatLostItsClaimThoughTheOthersHaveLostTheirsSince(t *testing.T) {
	w := newWorld(t)
	const stripped = `{metadata: {annotations: null}}`
	w.deploy(w.manifest(configMap("dropped", "1")))
	w.edit(configMap("dropped", ""), stripped)
	w.beforeRollback(func() { w.edit(configMap("added", ""), stripped) })
	w.rollBack(w.manifest(configMap("added", "2")))
	w.destroy()
	require.Equal(t, "1", w.value("dropped"), "what a return takes without a claim is adopted")
}

func TestARollbackByURLToAnObjectThatLostItsClaim(t *testing.T) {
	w := newWorld(t)
	s, kept := w.site(), configMap("kept", "1")
	w.deploy(s.publish("one", kept, configMap("dropped", "1")))
	w.remove(configMap("dropped", ""))
	w.create(configMap("dropped", "theirs"))
	w.refuse(s.publish("two", kept, invalid))
	w.destroy()
	require.Equal(t, []string{"gone", "1"}, []string{w.value("kept"), w.value("dropped")})
}

// killAt kills the function when a request arrives, and carries that out only if asked to.
func (w *world) killAt(match func(*http.Request) bool, carryOut bool) {
	var once sync.Once
	dying := w.function
	w.front.Intercept(func(rw http.ResponseWriter, r *http.Request, next http.Handler) {
		struck := false
		if match(r) {
			once.Do(func() { struck = true })
		}
		if !struck {
			next.ServeHTTP(rw, r)
			return
		}
		if carryOut {
			next.ServeHTTP(httptest.NewRecorder(), r)
		}
		dying.Close()
	})
}

// killed sends an event that the function does not survive, and starts another function.
func (w *world) killed(event cfn.Event) {
	answer, err := w.Provider.Send(w.t.Context(), event)
	require.False(w.t, err == nil && answer.OK(), "the function survived")
	w.function = w.start(setup{})
	w.Provider.Function = w.function
}

func TestAnUpdateThatNeverEndsIsRolledBack(t *testing.T) {
	t.Parallel()
	for name, interrupt := range map[string]func(*world, cfn.Event){
		"out of time": func(w *world, event cfn.Event) {
			w.front.Intercept(func(rw http.ResponseWriter, r *http.Request, next http.Handler) {
				if r.Method == http.MethodPatch && strings.HasSuffix(r.URL.Path, "/web") && !r.URL.Query().Has("dryRun") {
					_, _ = io.Copy(io.Discard, r.Body)
					<-r.Context().Done()
					return
				}
				next.ServeHTTP(rw, r)
			})
			hasty := cfn.Provider{AWS: box.AWS, Function: w.start(setup{timeout: 10 * time.Second}), Framework: true}
			answer, err := hasty.Send(w.t.Context(), event)
			require.NoError(w.t, err)
			require.Contains(w.t, answer.Reason, "timed out")
			w.front.Intercept(nil)
		},
		"killed": func(w *world, event cfn.Event) {
			w.killAt(func(r *http.Request) bool {
				return r.Method == http.MethodPatch && strings.HasSuffix(r.URL.Path, "/web") && !r.URL.Query().Has("dryRun")
			}, true)
			w.killed(event)
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, setup{framework: true})
			w.create(given)
			w.create(web)
			manifest := func(objects ...string) cfn.Resource {
				return with(w.manifest(objects...), "Prune", false, "Overwrite", true, "DeleteAdopted", true)
			}
			before, after := manifest(configMap("a", "1")), manifest(configMap("a", "2"), configMap("added", "2"), taken, web)
			w.deploy(before)
			id := w.Answer("App").PhysicalResourceID
			update := w.updateEvent(before, after, id)
			interrupt(w, update)
			back := w.send(w.updateEvent(after, before, id))
			require.True(t, back.OK(), back.Reason)

			require.False(t, w.send(update).OK(), "a late copy")
			require.Equal(t, []string{"1", "gone"}, []string{w.value("a"), w.value("added")})
			require.NotNil(t, w.get(web))
			w.requireAsGiven()
		})
	}
}

func TestARevertWithoutPruneDeletesNothing(t *testing.T) {
	w := newWorld(t)
	before := with(w.manifest(configMap("a", "1")), "Prune", false)
	w.deploy(before)
	w.deploy(with(w.manifest(configMap("a", "1"), configMap("added", "1")), "Prune", false))
	w.deploy(before)
	require.Equal(t, "1", w.value("added"))
}

func TestAnUpdateKilledInTheMiddleOfAReplacement(t *testing.T) {
	t.Parallel()
	for name, retried := range map[string]bool{"and rolled back": false, "tried again, and rolled back": true} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, setup{framework: true})
			before, after := w.manifest(web), with(w.manifest(strings.ReplaceAll(web, "app: web", "app: other"), configMap("a", "1")), "Replace", true)
			w.deploy(before)
			id := w.Answer("App").PhysicalResourceID
			update := w.updateEvent(before, after, id)
			w.killAt(func(r *http.Request) bool { return r.Method == http.MethodDelete }, true)
			w.killed(update)
			require.Nil(t, w.get(web))
			if retried {
				require.True(t, w.send(update).OK())
			}
			back := w.send(w.updateEvent(after, before, id))
			require.True(t, back.OK(), back.Reason)
			require.Equal(t, "web", w.field(web, "spec", "selector", "matchLabels", "app"))
		})
	}
}

func TestALateCopyOfAnUpdateKilledInTheMiddleOfAReplacementChangesNothing(t *testing.T) {
	t.Parallel()
	const ingress = `{apiVersion: networking.k8s.io/v1, kind: Ingress, metadata: {name: i}, spec: {rules: [{host: a.example}]}}`
	for name, others := range map[string][]string{"of its only object": nil, "before its other object": {ingress}} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, setup{framework: true})
			before := w.manifest(append(others, web)...)
			after := with(w.manifest(append(others, strings.ReplaceAll(web, "app: web", "app: other"))...), "Replace", true)
			w.deploy(before)
			id := w.Answer("App").PhysicalResourceID
			update := w.updateEvent(before, after, id)
			w.killAt(func(r *http.Request) bool { return r.Method == http.MethodDelete }, true)
			w.killed(update)
			require.True(t, w.send(w.updateEvent(after, before, id)).OK())
			restored := w.get(web).GetUID()
			require.Contains(t, w.send(update).Reason, "a later event")
			require.Equal(t, restored, w.get(web).GetUID())
		})
	}
}

func TestAPolicyAgainstAnObjectThatIsNotEditedStopsNeitherAnUpdateNorItsRollback(t *testing.T) {
	forEachHolder(t, func(t *testing.T, w *world, h holder) {
		listing := func(v string) cfn.Resource {
			return with(h.taking("App", configMap("a", v), configMap("b", "forbidden")), "RestoreAdopted", true)
		}
		w.create(configMap("b", "theirs"))
		w.deploy(listing("1"))
		for _, text := range forbidding("object.data.v == 'forbidden'") {
			w.create(text)
		}
		w.awaitDenial("forbidden")
		w.rollBack(listing("2"))
		require.Equal(t, "1", w.value("a"))
	})
}
