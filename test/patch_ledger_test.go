package test

import (
	"fmt"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/cfnkube/cfnkube/internal/claim"
	"github.com/cfnkube/cfnkube/internal/sandbox/cfn"
)

var smallAndPatient = setup{function: "patch", env: patient}

// requireUnpatched checks that ConfigMaps are as they were made, without a record.
func (w *world) requireUnpatched(names ...string) {
	w.t.Helper()
	for _, name := range names {
		require.JSONEq(w.t, `{"v":"original"}`, w.json(configMap(name, ""), "data"), name)
		require.Empty(w.t, w.get(configMap(name, "")).GetAnnotations(), name)
	}
}

func TestCancelledPatchDoesNotWriteAfterItsRollback(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ first, target string }{
		"a Create":  {"", "a"},
		"an Update": {"1", "a"},
		"a move":    {"1", "b"},
	} {
		for _, code := range []int{http.StatusForbidden, http.StatusServiceUnavailable} {
			t.Run(fmt.Sprint(name, " that is answered ", code), func(t *testing.T) {
				w := newWorld(t, smallAndPatient)
				w.create(configMap("a", "original"))
				w.create(configMap("b", "original"))
				if c.first != "" {
					w.deploy(w.setting("a", c.first))
				}
				other := w.get(configMap("b", ""))
				held := w.stallWrites(code)
				w.cancel(held.reached, with(w.setting(c.target, stalled), "RestorePatchJson", `{"data": {"v": "original"}}`))
				w.requireStopped()
				require.Equal(t, other, w.get(configMap("b", "")))
				if c.first != "" {
					require.Equal(t, c.first, w.value("a"))
					w.destroy()
				}
				w.requireUnpatched("a")
			})
		}
	}
}

func TestCancelledPatchOfASubresourceDoesNotWriteAfterItsDelete(t *testing.T) {
	w := newWorld(t, smallAndPatient)
	w.create(deployment("replicas: 2", ""))
	held := w.stallRequests(http.StatusForbidden, func(r *http.Request, _ string) bool {
		return strings.HasSuffix(r.URL.Path, "/scale") && !r.URL.Query().Has("dryRun")
	})
	w.cancel(held.reached, with(w.patch("deploy/web", "merge", `{spec: {replicas: 5}}`, ""), "Subresource", "scale"))
	held.release()
	w.requireStopped()
	require.EqualValues(t, 2, w.field(web, "spec", "replicas"))
	require.NotContains(t, w.json(web, "metadata"), claim.PatchAnnotation)
}

func TestCancelledPatchStopsWhileItsDryRunIsRefused(t *testing.T) {
	w := newWorld(t, smallAndPatient)
	w.create(configMap("a", "original"))
	held := w.stallRequests(http.StatusForbidden, func(r *http.Request, _ string) bool { return r.URL.Query().Has("dryRun") })
	w.cancel(held.reached, w.setting("a", "1"))
	w.requireStopped()
	w.requireUnpatched("a")
}

// Here the rollback is refused as long as the cancelled event is, and either may be first once that ends.
func TestCancelledPatchAndItsRollbackRetryTogether(t *testing.T) {
	t.Parallel()
	for _, first := range []string{"", "1"} {
		t.Run(fmt.Sprint("an Update: ", first != ""), func(t *testing.T) {
			w := newWorld(t, smallAndPatient)
			w.create(configMap("a", "original"))
			if first != "" {
				w.deploy(w.setting("a", first))
			}
			var bothRefused atomic.Bool
			held := w.stallRequests(http.StatusForbidden, func(_ *http.Request, body string) bool {
				return !bothRefused.Load() && bothRefused.CompareAndSwap(false, !strings.Contains(body, stalled))
			})
			w.cancel(held.reached, w.setting("a", stalled))
			_, err := w.AwaitCancelled()
			require.NoError(t, err)
			if first != "" {
				require.Equal(t, first, w.value("a"))
				w.destroy()
			}
			w.requireUnpatched("a")
		})
	}
}

// missed returns a function that waits until the function has looked for a ConfigMap in vain.
func (w *world) missed(name string) (wait func()) {
	looked := make(chan struct{})
	w.when(func(r *http.Request) bool { return strings.HasSuffix(r.URL.Path, "/configmaps/"+name) }, func() { close(looked) })
	return func() { <-looked }
}

func TestCancelledPatchThatWaitsForItsTarget(t *testing.T) {
	t.Parallel()
	t.Run("a Create", func(t *testing.T) {
		w := newWorld(t, smallAndPatient)
		var making sync.WaitGroup
		w.OnStep = func(cfn.Step) { making.Wait() }
		w.beforeRollback(func() {
			making.Go(func() {
				time.Sleep(time.Second) // so that the Delete most likely misses the target too
				w.create(configMap("a", "original"))
			})
		})
		w.cancel(w.missed("a"), w.setting("a", "1"))
		_, err := w.AwaitCancelled()
		require.NoError(t, err)
		w.requireUnpatched("a")
	})
	t.Run("a move", func(t *testing.T) {
		w := newWorld(t, smallAndPatient)
		w.create(configMap("a", "original"))
		w.deploy(w.setting("a", "1"))
		w.cancel(w.missed("b"), w.setting("b", "2"))
		requests := w.requests()
		w.create(configMap("b", "original"))
		w.requireStopped()
		require.Empty(t, writesAmong(requests()))
		require.Equal(t, "1", w.value("a"))
	})
}

func TestAMoveWhoseWriteLandsAfterItsRollbackTakesItBack(t *testing.T) {
	w := newWorld(t, smallAndPatient)
	w.create(configMap("a", "original"))
	w.create(configMap("b", "original"))
	w.deploy(w.setting("a", "1"))
	move := w.updateEvent(w.setting("a", "1"), w.setting("b", "2"), w.Answer("App").PhysicalResourceID)
	require.NoError(t, w.function.Scale(t.Context()))
	var once sync.Once
	w.front.Intercept(func(rw http.ResponseWriter, r *http.Request, next http.Handler) {
		if r.Method == http.MethodPatch && strings.HasSuffix(r.URL.Path, "/b") && !r.URL.Query().Has("dryRun") {
			once.Do(func() { w.send(w.updateEvent(w.setting("b", "2"), w.setting("a", "1"), move.PhysicalResourceID)) })
		}
		next.ServeHTTP(rw, r)
	})
	require.Contains(t, w.send(move).Reason, "a later event")
	require.Equal(t, "1", w.value("a"))
	w.requireUnpatched("b")
}

func TestTheMarkOfADeleteWhoseCreateNeverCameStopsNoLaterOne(t *testing.T) {
	w := newWorld(t, small)
	w.create(configMap("a", "original"))
	require.True(t, w.send(w.event("Delete", w.setting("a", "1"), "invented")).OK())
	require.NotEmpty(t, w.get(configMap("a", "")).GetAnnotations())
	w.deploy(w.setting("a", "1"))
	require.Equal(t, "1", w.value("a"))
	w.destroy()
	w.requireUnpatched("a")
}

func TestAPatchThatArrivesHoursLateIsNotApplied(t *testing.T) {
	w := newWorld(t, small)
	w.create(configMap("a", "original"))
	create := w.event("Create", w.setting("a", "1"), "")
	create.Age = 3 * time.Hour
	require.Contains(t, w.send(create).Reason, "ServiceTimeout")
	w.requireUnpatched("a")
}

func TestPatchWithoutRollbackLeavesNothingBehind(t *testing.T) {
	t.Parallel()
	const restore = `{data: {v: original, first: null}}`
	for failure, failing := range map[string]func(first cfn.Resource) cfn.Resource{
		"an edit": func(first cfn.Resource) cfn.Resource {
			return with(first, "ApplyPatchJson", `{"data": {"bad key": "x"}}`)
		},
		"an edit of both patches": func(first cfn.Resource) cfn.Resource {
			return with(first, "ApplyPatchJson", `{"data": {"bad key": "x"}}`, "RestorePatchJson", `{"data": {"other": null}}`)
		},
		"a mistake in the properties": func(first cfn.Resource) cfn.Resource {
			return with(first, "ApplyPatchJson", `{"data": `, "RestorePatchJson", `{}`)
		},
		"a move": func(first cfn.Resource) cfn.Resource {
			return with(first, "ResourceName", "cm/absent", "RestorePatchJson", `{"data": {"v": "another's"}}`)
		},
	} {
		for _, restore := range []string{"", restore} {
			t.Run(fmt.Sprint(failure, " with a restore patch: ", restore != ""), func(t *testing.T) {
				w := newWorld(t, small)
				w.create(configMap("a", "original"))
				w.create(configMap("b", "original"))
				first := w.patch("cm/a", "merge", `{data: {v: "1", first: x}}`, restore)
				for _, old := range []cfn.OldProperties{cfn.LastGood, cfn.LastTried} {
					if old == cfn.LastTried && restore != "" && failure != "an edit" {
						continue // see TestPatchWithOnlyTheFailedPropertiesAtHand
					}
					for _, third := range []string{"", "a", "b"} {
						w.deploy(first)
						w.leaveFailed(old, failing(first))
						if third != "" {
							w.deploy(w.patch("cm/"+third, "merge", `{data: {third: x}}`, ""))
							require.JSONEq(t, `{"v":"original","third":"x"}`, w.json(configMap(third, ""), "data"))
						}
						w.destroy()
						w.requireUnpatched("a", "b")
					}
				}
			})
		}
	}
}

func TestPatchWithOnlyTheFailedPropertiesAtHand(t *testing.T) {
	t.Parallel()
	const broken, untouched = `{"data": {"bad key": "x"}}`, `{"v":"1","added":"x"}`
	for name, c := range map[string]struct {
		edits      []any
		want, left string
	}{
		"another restore patch": {
			[]any{"ApplyPatchJson", broken, "RestorePatchJson", `{"data": {"v": "original", "other": "x"}}`},
			`{"v":"original","added":"x"}`, `"data.added"`,
		},
		"no restore patch":            {[]any{"ApplyPatchJson", broken, "RestorePatchJson", nil}, untouched, `"data.added","data.v"`},
		"a mistake in the properties": {[]any{"ApplyPatchJson", `{"data": `, "RestorePatchJson", `{}`}, untouched, `"data.added","data.v"`},
		"another target": {
			[]any{"ResourceName", "cm/absent", "RestorePatchJson", `{"data": {"added": null, "other": "x"}}`},
			`{"v":"1"}`, `"data.v"`,
		},
	} {
		for _, third := range []bool{false, true} {
			t.Run(fmt.Sprint(name, ", and then a move: ", third), func(t *testing.T) {
				w := newWorld(t, small)
				w.create(configMap("a", "original"))
				w.create(configMap("b", "original"))
				first := w.patch("cm/a", "merge", `{data: {v: "1", added: x}}`, `{data: {v: original, added: null}}`)
				w.deploy(first)
				w.leaveFailed(cfn.LastTried, with(first, c.edits...))
				if third {
					w.deploy(w.setting("b", "3"))
				}
				w.destroy()
				require.JSONEq(t, c.want, w.json(configMap("a", ""), "data"))
				require.Empty(t, w.get(configMap("a", "")).GetAnnotations())
				require.Regexp(t, `"WARN".*left fields as the patch set them.*\[`+c.left+`\]`, w.log())
				w.requireUnpatched("b")
			})
		}
	}
}

func TestPatchOfACustomResourceIsDeletedWithAFailedPatchType(t *testing.T) {
	w := newWorld(t, small)
	w.create(crd(crdVersion("v1", true, true, "size: {type: integer}")))
	w.create(widget("v1", "size: 1"))
	r := w.patch("widget."+w.name+".example.com/one", "merge", `{spec: {size: 2}}`, `{spec: {size: 1}}`)
	w.deploy(r)
	w.leaveFailed(cfn.LastTried, with(r, "PatchType", "strategic"))
	w.destroy()
	require.Regexp(t, `"WARN".*left fields as the patch set them.*\["spec.size"\]`, w.log())
}

func TestPatchLosesItsRestorePatchAfterAFailedUpdate(t *testing.T) {
	w := newWorld(t, small)
	w.create(configMap("a", "original"))
	first := w.patch("cm/a", "merge", `{data: {v: "1"}}`, `{data: {v: original}}`)
	w.deploy(first)
	w.leaveFailed(cfn.LastTried, with(first, "ApplyPatchJson", `{"data": {"bad key": "x"}}`))
	w.deploy(with(first, "RestorePatchJson", nil))
	require.Equal(t, "1", w.value("a"))
	w.destroy()
	w.requireUnpatched("a")
}

func TestARestorePatchIsNeverStored(t *testing.T) {
	w := newWorld(t, small)
	w.create(configMap("a", "confidential"))
	w.OnStep = func(cfn.Step) { require.NotContains(t, w.json(configMap("a", ""), "metadata"), "confidential") }
	r := w.patch("cm/a", "merge", `{data: {v: "1"}}`, `{data: {v: confidential}}`)
	w.deploy(r)
	w.leaveFailed(cfn.LastGood, with(r, "ApplyPatchJson", `{"data": {"bad key": "x"}}`))
	w.leaveFailed(cfn.LastGood, with(r, "ApplyPatchJson", `{"data": {"bad key": "x"}}`, "RestorePatchJson", "{}"))
	w.refuse(with(r, "ResourceName", "cm/absent"))
}

func TestPatchOfASecretWithoutRollback(t *testing.T) {
	w := newWorld(t, small)
	secret := `{apiVersion: v1, kind: Secret, metadata: {name: s}, stringData: {k: old}}`
	w.create(secret)
	w.deploy(w.patch("secret/s", "merge", `{stringData: {k: new, added: x}}`, `{data: {k: b2xk, added: null}}`))
	w.leaveFailed(cfn.LastTried, w.patch("secret/s", "merge", `{typo: 1}`, `{data: {k: b2xk}}`))
	require.NotContains(t, w.json(secret, "metadata"), "b2xk")
	w.destroy()
	require.JSONEq(t, `{"k":"b2xk","added":"eA=="}`, w.json(secret, "data"))
	require.Regexp(t, `left fields as the patch set them.*\["data.added"\]`, w.log())
}

func TestPatchGivesASecretNoValueThatWasMeantForAnother(t *testing.T) {
	w := newWorld(t, small)
	secret := `{apiVersion: v1, kind: Secret, metadata: {name: s}, stringData: {k: old}}`
	w.create(secret)
	w.deploy(w.patch("secret/s", "merge", `{stringData: {k: new}}`, `{stringData: {k: old}}`))
	w.leaveFailed(cfn.LastTried, w.patch("secret/absent", "merge", `{stringData: {k: new}}`, `{stringData: {k: theirs}}`))
	w.destroy()
	require.JSONEq(t, `{"k":"bmV3"}`, w.json(secret, "data"))
	require.Regexp(t, `left fields as the patch set them.*\["data.k"\]`, w.log())
}

func TestPatchThatCDKAppliedWithoutRollback(t *testing.T) {
	t.Parallel()
	for restore, want := range map[string]string{`{data: {v: original}}`: "original", `{}`: "1"} {
		t.Run(restore, func(t *testing.T) {
			w := newWorld(t, small)
			w.create(configMap("a", "1"))
			w.Import(asCDKPatch(w.patch("cm/a", "merge", `{data: {v: "1"}}`, `{data: {v: original}}`)), cdkID)
			w.leaveFailed(cfn.LastTried, asCDKPatch(w.patch("cm/a", "merge", `{data: {"bad key": x}}`, restore)))
			w.destroy()
			require.Equal(t, want, w.value("a"))
			require.Empty(t, w.get(configMap("a", "")).GetAnnotations())
			require.Regexp(t, `"WARN".*the restore patch of the patch in force is not known`, w.log())
		})
	}
}
