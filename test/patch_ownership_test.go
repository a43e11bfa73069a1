package test

import (
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/cfnkube/cfnkube/internal/claim"
	"github.com/cfnkube/cfnkube/internal/sandbox/cfn"
)

func (w *world) setting(target, value string) cfn.Resource {
	return w.patch("cm/"+target, "merge", fmt.Sprintf(`{data: {v: %q}}`, value), "")
}

// underEitherRelease gives the test a way to make its first deployment.
func underEitherRelease(t *testing.T, function string, test func(t *testing.T, w *world, deployFirst func(cfn.Resource))) {
	t.Parallel()
	t.Run("this release", func(t *testing.T) {
		w := newWorld(t, setup{function: function})
		test(t, w, func(r cfn.Resource) { w.deploy(r) })
	})
	t.Run("the first release", func(t *testing.T) {
		w := newWorld(t, setup{function: function})
		test(t, w, func(r cfn.Resource) { w.deployWithFirstRelease(function, r) })
	})
}

// replay delivers events again, which must leave the state alone. Nobody listens to what a copy answers.
func (w *world) replay(steps []cfn.Step, state func() any) {
	w.t.Helper()
	before := state()
	for i, step := range slices.Clone(steps) {
		w.send(step.Event)
		require.Equal(w.t, before, state(), "event %d", i)
	}
}

func TestPatchLeavesAFieldThatItsOwnerHasSetSince(t *testing.T) {
	underEitherRelease(t, "patch", func(t *testing.T, w *world, deployFirst func(cfn.Resource)) {
		a := configMap("a", "original")
		w.create(a)
		w.edit(a, `{data: {changed: original, removed: original}}`)
		for _, end := range []func(){w.destroy, func() { w.deploy(w.patch("cm/a", "merge", `{metadata: {labels: {other: x}}}`, "")) }} {
			deployFirst(w.patch("cm/a", "merge", `{data: {v: ours, changed: ours, added: ours, removed: null}}`, ""))
			w.edit(a, `{data: {changed: theirs, added: theirs, removed: theirs}}`)
			end()
			require.JSONEq(t, `{"v":"original","changed":"theirs","added":"theirs","removed":"theirs"}`, w.json(a, "data"))
			w.edit(a, `{data: {changed: original, added: null, removed: original}}`)
		}
		require.Equal(t, 2, strings.Count(w.log(), `["data.added","data.changed","data.removed"]`))
	})
}

func TestPatchFollowsItsTargetToACopy(t *testing.T) {
	t.Parallel()
	for _, restore := range []string{"", restoreArg} {
		for _, property := range []string{"ResourceName", "ClusterName"} {
			t.Run(fmt.Sprint(property, " with a restore patch: ", restore != ""), func(t *testing.T) {
				underEitherRelease(t, "patch", func(t *testing.T, w *world, deployFirst func(cfn.Resource)) {
					w.create(withArgs)
					r := w.patch("deployment/web", "json", appendArg, restore)
					deployFirst(r)
					id, copied, there, moved := w.Answer("App").PhysicalResourceID, w.get(web), w.cluster, with(r, property, "deployment/copy")
					if property == "ClusterName" {
						there, moved = w.elsewhere(), with(r, property, w.secondName())
					} else {
						copied.SetName("copy")
					}
					copied.SetResourceVersion("")
					copied.SetUID("")
					there.createAs("backup", copied)
					theCopy := strings.Replace(web, "name: web", "name: "+copied.GetName(), 1)
					args := func() string {
						return fmt.Sprint(w.field(web, container("args")...), there.field(theCopy, container("args")...))
					}
					edited := with(moved, "ApplyPatchJson", `[{"op": "add", "path": "/spec/template/spec/containers/0/args/-", "value": "other"}]`)

					w.refuse(with(moved, "ApplyPatchJson", `[{"op": "replace", "path": "/spec/replicas", "value": -1}]`))
					require.Equal(t, "[first more] [first more]", args())
					for _, next := range []cfn.Resource{moved, edited, with(moved, "RestorePatchJson", nil)} {
						w.rollBack(next)
						require.Equal(t, "[first more] [first more]", args())
						require.Equal(t, id, w.Answer("App").PhysicalResourceID)
					}
					w.deploy(moved)
					require.NotEqual(t, id, w.Answer("App").PhysicalResourceID)
					require.Equal(t, "[first] [first more]", args())
					w.deploy(edited)
					require.Equal(t, "[first] [first other]", args())
				})
			})
		}
	}
}

// secondName lets the world's function reach the second cluster, and returns its name.
func (w *world) secondName() string {
	second, err := secondCluster()
	require.NoError(w.t, err)
	front, err := box.AddFront(w.name+"-restored", second)
	require.NoError(w.t, err)
	w.t.Cleanup(func() { front.Close() })
	return w.name + "-restored"
}

// refuseWrites answers the dry run of each patch of one object with 400, until stop is called.
func (w *world) refuseWrites(name string) (stop func()) {
	w.front.Intercept(func(rw http.ResponseWriter, r *http.Request, next http.Handler) {
		if r.URL.Query().Has("dryRun") && strings.HasSuffix(r.URL.Path, "/"+name) {
			http.Error(rw, "refused", http.StatusBadRequest)
			return
		}
		next.ServeHTTP(rw, r)
	})
	return func() { w.front.Intercept(nil) }
}

func TestLateCopiesOfAPatchChangeNothing(t *testing.T) {
	t.Parallel()
	for name, history := range map[string]func(w *world){
		"an edit rolled back": func(w *world) { w.rollBack(w.setting("a", "2")); w.deploy(w.setting("a", "2")) },
		"a failed edit":       func(w *world) { defer w.refuseWrites("a")(); w.refuse(w.setting("a", "2")) },
		"a failed move":       func(w *world) { defer w.refuseWrites("b")(); w.refuse(w.setting("b", "2")) },
		"a move rolled back, and then an edit": func(w *world) {
			w.rollBack(w.setting("b", "2"))
			w.deploy(w.setting("a", "3"))
		},
		"Updates that write nothing, and then an edit": func(w *world) {
			w.refuse(with(w.setting("a", "1"), "PatchType", "unknown"))
			w.deploy(with(w.setting("a", "1"), "ResourceName", "configmap/a"))
			w.deploy(w.setting("a", "2"))
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, small)
			a, b := configMap("a", "original"), configMap("b", "original")
			w.create(a)
			w.create(b)
			w.deploy(w.setting("a", "1"))
			history(w)
			w.replay(w.Steps, func() any { return []any{w.get(a), w.get(b)} })
			w.destroy()
			require.Equal(t, []string{"original", "original"}, []string{w.value("a"), w.value("b")})
			require.Empty(t, w.get(a).GetAnnotations())
			require.Empty(t, w.get(b).GetAnnotations())
		})
	}
}

func TestPatchThatRunsOutOfTimeIsRolledBack(t *testing.T) {
	t.Parallel()
	for name, lands := range map[string]bool{"its write lands": true, "its write is lost": false} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, small)
			a := configMap("a", "original")
			w.create(a)
			w.deploy(w.setting("a", "1"))
			hang := make(chan struct{}, 1)
			hang <- struct{}{}
			close(hang)
			w.front.Intercept(func(rw http.ResponseWriter, r *http.Request, next http.Handler) {
				if r.Method == http.MethodGet || r.URL.Query().Has("dryRun") {
					next.ServeHTTP(rw, r)
				} else if _, first := <-hang; !first {
					next.ServeHTTP(rw, r)
				} else {
					if !lands {
						r.URL.RawQuery += "&dryRun=All"
					}
					next.ServeHTTP(httptest.NewRecorder(), r)
					<-r.Context().Done()
				}
			})
			w.refuse(with(w.setting("a", "2"), "ServiceTimeout", 20))
			require.Equal(t, "1", w.value("a"))
			w.replay(w.Steps, func() any { return w.get(a) })
			w.destroy()
			require.Equal(t, "original", w.value("a"))
		})
	}
}

func TestPatchIsRolledBackUnderAPolicyThatForbidsItsTarget(t *testing.T) {
	play := func(t *testing.T, w *world, r cfn.Resource) {
		w.enforce(echoingPolicy("Invalid")...)
		before := w.get(configMap("a", ""))
		require.Contains(t, w.refuse(with(r, "ApplyPatchJson", `{"data": {"v": "2"}}`)), "denied request")
		require.Equal(t, before, w.get(configMap("a", "")))
	}
	underEitherRelease(t, "patch", func(t *testing.T, w *world, deployFirst func(cfn.Resource)) {
		w.create(configMap("a", "original"))
		deployFirst(w.setting("a", "1"))
		play(t, w, w.setting("a", "1"))
	})
	t.Run("CDK's handler", func(t *testing.T) {
		w := newWorld(t, small)
		w.create(configMap("a", "1"))
		r := asCDKPatch(with(w.setting("a", "1"), "RestorePatchJson", `{"data": {"v": "original"}}`))
		w.Import(r, cdkID)
		play(t, w, r)
	})
}

func TestPatchWhoseTargetIsGoneDoesNotJamTheStack(t *testing.T) {
	w := newWorld(t, small)
	w.create(configMap("a", "original"))
	w.deploy(w.setting("a", "1"))
	id := w.Answer("App").PhysicalResourceID
	w.remove(configMap("a", ""))
	w.rollBack(w.setting("a", "2"))
	require.Contains(t, w.refuse(w.setting("absent", "2")), "it does not exist")
	require.Equal(t, id, w.Answer("App").PhysicalResourceID)
	require.Contains(t, w.log(), "the target is gone, so nothing is patched")
}

func TestPatchWarnsOfAStrippedRecord(t *testing.T) {
	w := newWorld(t, small)
	a := configMap("a", "original")
	w.create(a)
	webhook := httptest.NewTLSServer(http.HandlerFunc(func(rw http.ResponseWriter, r *http.Request) {
		var review struct{ Request struct{ UID string } }
		assert.NoError(t, json.NewDecoder(r.Body).Decode(&review))
		_ = json.NewEncoder(rw).Encode(map[string]any{"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": map[string]any{
			"uid": review.Request.UID, "allowed": true, "patchType": "JSONPatch",
			"patch": []byte(`[{"op": "add", "path": "/metadata/annotations", "value": {"only": "this"}}]`),
		}})
	}))
	t.Cleanup(webhook.Close)
	authority := base64.StdEncoding.EncodeToString(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: webhook.Certificate().Raw}))
	w.create(`{apiVersion: admissionregistration.k8s.io/v1, kind: MutatingWebhookConfiguration, metadata: {name: $NS},
		webhooks: [{name: strip.example.com, admissionReviewVersions: [v1], sideEffects: None,
		clientConfig: {url: "` + webhook.URL + `", caBundle: "` + authority + `"}, namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: $NS}},
		rules: [{apiGroups: [""], apiVersions: [v1], resources: [configmaps], operations: [UPDATE]}]}]}`)
	eventually(t, func() bool {
		w.edit(a, `{metadata: {annotations: {probe: x}}}`)
		return w.get(a).GetAnnotations()["only"] != ""
	})
	w.deploy(w.patch("cm/a", "json", operations("remove /data/v", "add /data/w x"), ""))
	require.Contains(t, w.log(), claim.PatchAnnotation+", so Delete will not restore the object")
	w.refuse(w.patch("cm/a", "json", operations("replace /nothing x"), ""))
}

func TestPatchThatADeletedStackOfTheSameNameHolds(t *testing.T) {
	w := newWorld(t, small)
	w.create(configMap("a", "original"))
	retained := with(w.setting("a", "1"), "RestorePatchJson", "{}")
	retained.Retain = true
	w.deploy(retained)
	w.destroy()
	w.Stack = cfn.NewStack(w.name, w.Provider)
	require.Contains(t, w.refuse(w.setting("a", "1")), "a deleted stack that had this one's name")
	require.Contains(t, w.log(), "to take over, remove that claim")
}

func TestPatchStoresNoDigestOfASecret(t *testing.T) {
	t.Parallel()
	for _, restore := range []string{"", inContainer(`args: [first], workingDir: null`)} {
		t.Run(fmt.Sprint("with a restore patch: ", restore != ""), func(t *testing.T) {
			w := newWorld(t, small)
			w.create(withArgs)
			original := w.json(web, "spec")
			reference, _ := w.secret()
			secretly := func(name, more string) cfn.Resource {
				apply := inContainer(fmt.Sprintf(`args: [first, %q%s], workingDir: %[1]q`, reference, more))
				return named(name, with(w.patch("deploy/web", "strategic", apply, restore), "ResolveSecrets", true))
			}
			w.OnStep = func(cfn.Step) {
				record := w.get(web).GetAnnotations()[claim.PatchAnnotation]
				assert.NotRegexp(t, planted+"|"+claim.Digest(`"`+planted+`"`)+"|"+claim.Digest(`["first","`+planted+`"]`), record)
			}
			w.deploy(secretly("A", ""))
			w.deploy(secretly("B", ", more"))
			require.Equal(t, []any{"first", planted, "more"}, w.field(web, container("args")...))
			require.Equal(t, planted, w.field(web, container("workingDir")...))
			w.destroy()
			require.JSONEq(t, original, w.json(web, "spec"))
		})
	}
}

func TestACopyOfAMoveLeavesTheTargetThatCDKHadPatched(t *testing.T) {
	w := newWorld(t)
	w.create(configMap("a", "patched"))
	w.create(configMap("b", "original"))
	r := asCDKPatch(w.patch("cm/a", "merge", `{"data": {"v": "patched"}}`, `{"data": {"v": "original"}}`))
	w.Import(r, cdkID)
	w.deploy(with(r, "ResourceName", "cm/b"))
	require.Equal(t, []string{"original", "patched"}, []string{w.value("a"), w.value("b")})
	w.replay(w.Steps[:1], func() any { return w.get(configMap("a", "")).GetAnnotations() })
}
