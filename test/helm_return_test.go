package test

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/cfnkube/cfnkube/internal/sandbox/cfn"
	"github.com/cfnkube/cfnkube/internal/sandbox/localaws"
)

func TestHelmReturnLeavesWhatCannotGoBack(t *testing.T) {
	volume := func(size string) string {
		return `{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data, labels: {size: ` + size + `}},
			spec: {accessModes: [ReadWriteOnce], storageClassName: $NS, volumeName: $NS, resources: {requests: {storage: ` + size + `}}}}`
	}
	fixed := func(label, more string) string {
		return `{apiVersion: v1, kind: ConfigMap, metadata: {name: fixed, labels: {a: ` + label + `}}, data: {v: same}, ` + more + `}`
	}
	t.Parallel()
	for name, c := range map[string]struct {
		before, after string
		prepare       func(*world)
	}{
		"an immutable ConfigMap": {before: fixed("old", ""), after: fixed("new", "immutable: true")},
		"a new storage version":  {before: widgetCRD, after: crd(crdVersion("v1", true, false, "") + ", " + crdVersion("v2", true, true, ""))},
		"a grown volume claim": {before: volume("1Gi"), after: volume("2Gi"), prepare: func(w *world) {
			w.create(`{apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: {name: $NS}, provisioner: example.com/none, allowVolumeExpansion: true}`)
			w.edit(volume("1Gi"), `{status: {phase: Bound, capacity: {storage: 2Gi}}}`, "status")
		}},
	} {
		for _, failed := range []bool{false, true} {
			t.Run(fmt.Sprint(name, ", failed: ", failed), func(t *testing.T) {
				w := newWorld(t)
				r := w.small()
				w.deploy(w.valued(r, "1", c.before))
				if c.prepare != nil {
					c.prepare(w)
				}
				state := func() []any {
					live := w.get(c.after)
					return []any{live.GetLabels(), live.Object["spec"], live.Object["immutable"]}
				}
				first := state()
				var updated []any
				w.beforeRollback(func() { updated = state() })
				if failed {
					w.refuse(neverReady(w.valued(r, "2", c.after, web)))
				} else {
					w.rollBack(w.valued(r, "2", c.after))
				}
				require.NotEqual(t, first, updated)
				require.Equal(t, updated, state())
				require.Equal(t, "1", w.value("app"))
				require.Contains(t, w.warned("msg"), "left an object as it is, since the API server does not let it go back")
			})
		}
	}
}

func TestHelmReturnWaitsOnlyForWhatItWrote(t *testing.T) {
	w := newWorld(t)
	r := with(w.small(), "Wait", true, "Timeout", 3)
	w.when(watchOf("deployments"), w.readyWeb)
	w.deploy(w.valued(r, "1", web))
	w.edit(web, `{status: {readyReplicas: 0, availableReplicas: 0}}`, "status")
	require.Contains(t, w.refuse(w.valued(r, "2", web)), "/web is not ready")
	require.Equal(t, "1", w.value("app"))

	failure := w.failure(w.Deploy(t.Context(), w.valued(r, "1", deployment("minReadySeconds: 1", ""))))
	require.Equal(t, "UPDATE_ROLLBACK_FAILED", failure.Status, "it has written the workload, which stays down")
}

func TestHelmReturnGoesOnWaitingInAnotherInvocation(t *testing.T) {
	w := newWorld(t, short)
	r := endless(w.small())
	w.when(watchOf("deployments"), w.readyWeb)
	w.deploy(w.valued(r, "1", web))
	w.deploy(w.valued(r, "2"))
	invocations := func() int { return strings.Count(w.log(), "going on in a new invocation") }
	earlier := invocations()
	w.eachAfterAHop(func() {}, w.readyWeb)
	w.deploy(w.valued(r, "1", web))
	require.GreaterOrEqual(t, invocations(), earlier+2)
}

func TestHelmLeavesAStrangersObjectOfTheSameName(t *testing.T) {
	secret := func(v string) string {
		return `{apiVersion: v1, kind: Secret, metadata: {name: s}, stringData: {v: ` + v + `}}`
	}
	t.Parallel()
	for name, turnOffAndOn := range map[string]func(w *world, on, off cfn.Resource, meanwhile func()){
		"by a revert": func(w *world, on, off cfn.Resource, meanwhile func()) {
			w.deploy(off)
			meanwhile()
			w.deploy(on)
		},
		"by a rollback": func(w *world, _, off cfn.Resource, meanwhile func()) {
			w.beforeRollback(meanwhile)
			w.refuse(neverReady(w.valued(off, "2", web)))
		},
		"with rollback off": func(w *world, on, off cfn.Resource, meanwhile func()) {
			require.Equal(w.t, "UPDATE_FAILED", w.failure(w.DeployWithoutRollback(w.t.Context(), cfn.LastGood, neverReady(w.valued(off, "2", web)))).Status)
			meanwhile()
			require.Contains(w.t, w.refuse(with(on, "MaxHistory", 9)), "set TakeOwnership to true")
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			r := w.small()
			on := w.valued(r, "1", secret("ours"))
			w.deploy(on)
			var version string
			turnOffAndOn(w, on, w.valued(r, "2"), func() {
				w.create(secret("theirs"))
				version = w.get(secret("")).GetResourceVersion()
			})
			require.Equal(t, "1", w.value("app"))
			require.Contains(t, w.warned("msg"), "left someone else's object untouched, and out of the release")

			later := w.valued(r, "3", secret("ours"))
			require.Contains(t, w.refuse(later), "set TakeOwnership to true")
			require.Equal(t, version, w.get(secret("")).GetResourceVersion())
			w.deploy(with(later, "TakeOwnership", true))
			w.destroy()
			require.Equal(t, "b3Vycw==", w.field(secret(""), "data", "v"), "it is adopted, and so stays")
		})
	}
}

func TestHelmRollbackTakesBackWhatAReleaseOfItsStackHasMadeAgain(t *testing.T) {
	w := newWorld(t)
	chart := holders["chart"](w)
	w.deploy(chart.listing("A", given), chart.listing("B"))
	w.RollbackOrder = func(keys []string) []string { return slices.Sorted(slices.Values(keys)) }
	w.rollBack(chart.listing("A"), chart.listing("B", taken))
	require.Equal(t, "given", w.value("x"))
	w.destroy()
	require.Equal(t, "gone", w.value("x"))
}

func TestHelmRevertReadsFilesAndSecretsAsTheyAreNow(t *testing.T) {
	w := newWorld(t)
	reference, _ := w.secret()
	url, replace := valuesFile(`set: {a: 1, password: "` + reference + `"}`)
	r := with(w.chart(showingValues), "ValuesUrls", []any{url}, "ResolveSecrets", true)
	w.deploy(r)
	replace(`set: {a: 2, password: "` + reference + `"}`)
	box.AWS.PutSecret(localaws.Region, w.name, `{"password": "rotated-word"}`)
	w.deploy(w.valued(r, "forced"))
	w.deploy(r)
	const now = `{"a": 2, "gone": "default", "password": "rotated-word"}`
	require.JSONEq(t, now, w.value("values"))

	replace("set: {a: 3}")
	w.refuse(w.valued(r, "2", invalid))
	require.JSONEq(t, now, w.value("values"), "the rollback of a failure has the values that ran")
}

func TestHelmRevertHasTheVersionThatARangeMeantForADay(t *testing.T) {
	w := newWorld(t)
	repository := "s3://" + localaws.Bucket + "/" + w.name
	var entries []string
	publish := func(version string) {
		box.AWS.PutObject(localaws.Bucket, w.name+"/"+version+".tgz", smallChart(version).tgz(t))
		entries = append(entries, `{"version": "`+version+`", "urls": ["`+version+`.tgz"]}`)
		box.AWS.PutObject(localaws.Bucket, w.name+"/index.yaml", []byte(`{"apiVersion": "v1", "entries": {"small": [`+strings.Join(entries, ",")+`]}}`))
	}
	r := with(w.small(), "ChartAssetURL", nil, "Repository", repository, "Chart", "small", "Version", "^1")
	deployed := func(r cfn.Resource) string {
		w.deploy(r)
		return w.Answer("App").Data["ChartVersion"]
	}
	publish("1.0.0")
	w.deploy(r)
	publish("1.1.0")
	require.Equal(t, "1.1.0", deployed(w.valued(r, "2")))
	require.Equal(t, "1.0.0", deployed(r))
	require.Equal(t, "1.1.0", deployed(w.valued(r, "3")))
	w.Clock().Advance(25 * time.Hour)
	require.Equal(t, "1.1.0", deployed(r))
}

func TestHelmDoesNotTakeAChildForItsOwn(t *testing.T) {
	t.Parallel()
	for name, owned := range map[string]bool{"one with an owner": true, "one with a copied claim": false} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			r := w.small()
			if !owned {
				w.create(given)
			}
			w.deploy(with(w.valued(r, "1", given), "TakeOwnership", true))
			child := w.copyOf(w.get(given))
			child.SetName("child")
			if owned { // by something that outlasts the release
				owner := w.get(namespace("$NS"))
				child.SetOwnerReferences([]metav1.OwnerReference{{APIVersion: "v1", Kind: "Namespace", Name: w.name, UID: owner.GetUID()}})
			}
			w.createAs("controller", child)

			listing := w.valued(r, "2", given, configMap("child", "ours"))
			require.Contains(t, w.refuse(listing), "copied from another of the release's objects; set TakeOwnership")
			require.Equal(t, "1 deployed", w.revisions())
			w.refuse(with(w.valued(r, "2", given, configMap("child", "ours"), hookJob("pre-upgrade")), "TakeOwnership", true, "Timeout", 1))
			require.Equal(t, "given", w.value("child"))

			w.deploy(with(listing, "TakeOwnership", true))
			w.destroy()
			require.Equal(t, "ours", w.value("child"))
		})
	}
}

func TestHelmKeepsNoOldValueOfWhatItTook(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		setup
		take func(w *world, r cfn.Resource)
		kept bool
	}{
		"after a success": {take: func(w *world, r cfn.Resource) { w.deploy(r) }},
		"after a failure": {take: func(w *world, r cfn.Resource) {
			require.Equal(w.t, "CREATE_FAILED", w.failure(w.DeployWithoutRollback(w.t.Context(), cfn.LastGood, neverReady(r))).Status)
		}},
		"after several invocations": {setup: short, take: func(w *world, r cfn.Resource) {
			w.eachAfterAHop(w.readyWeb)
			w.deploy(endless(r))
		}},
		"unless RestoreAdopted asks": {kept: true, take: func(w *world, r cfn.Resource) { w.deploy(with(r, "RestoreAdopted", true)) }},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, c.setup)
			w.create(withPassword("old-word"))
			annotations := w.playDeploymentController()
			c.take(w, with(w.valued(w.small(), "1", withPassword("new-word")), "TakeOwnership", true))
			require.NotNil(t, w.claims(web))
			require.Equal(t, c.kept, strings.Contains(annotations(), "old-word"))
		})
	}
}

func TestHelmRollbackPutsBackADeploymentThatAKilledUpdateTook(t *testing.T) {
	w := newWorld(t)
	r := w.small()
	before, after := w.valued(r, "1"), endless(with(w.valued(r, "2", withPassword("new-word")), "TakeOwnership", true))
	w.deploy(before)
	w.create(withPassword("old-word"))
	id := w.Answer("App").PhysicalResourceID
	w.killChartWhileItWaits(w.updateEvent(before, after, id))
	require.True(t, w.send(w.updateEvent(after, before, id)).OK())
	require.Equal(t, "old-word", w.field(web, container("env", 0, "value")...))
}

func TestHelmSecondDeliverySettlesWhatTheFirstTook(t *testing.T) {
	w := newWorld(t)
	w.create(given)
	create := w.event("Create", with(w.valued(w.small(), "1", taken), "TakeOwnership", true), "")
	second, _ := w.twin(setup{})
	w.killAt(func(r *http.Request) bool { return r.Method == http.MethodPut && strings.HasSuffix(r.URL.Path, ".v1") }, true)
	w.killed(create)
	require.Equal(t, "1 deployed", w.revisions())
	require.Contains(t, w.claims(given), "given")

	answer, err := second.Send(t.Context(), create)
	require.NoError(t, err)
	require.True(t, answer.OK(), answer.Reason)
	require.Equal(t, "1 deployed", w.revisions())
	require.NotContains(t, w.claims(given), "given")
}

func TestHelmSaysWhichObjectsHaveSecrets(t *testing.T) {
	forEachHolder(t, func(t *testing.T, w *world, taker holder) {
		reference, _ := w.secret()
		kept := `{apiVersion: v1, kind: ConfigMap, metadata: {name: kept, annotations: {helm.sh/resource-policy: keep}}, data: {v: "` + reference + `"}}`
		r := with(w.small(), "ResolveSecrets", true)
		w.deploy(w.valued(r, "plain", configMap("x", reference), kept))
		require.Nil(t, w.claims(configMap("app", "")))
		r = w.valued(r, reference, configMap("x", reference), kept)
		w.deploy(r)

		w.deploy(r, taker.taking("B", configMap("x", "taken"), configMap("app", "taken")))
		for _, name := range []string{"x", "app"} {
			require.Equal(t, "taken", w.value(name))
			require.NotContains(t, w.json(configMap(name, ""), "metadata"), planted)
		}
		w.destroy()
		require.Equal(t, []string{"gone", "gone", planted}, []string{w.value("x"), w.value("app"), w.value("kept")})
		w.deploy(r) // which finds the kept object its own
	})
}

func TestHelmWritesOnlyTheObjectsThatDiffer(t *testing.T) {
	t.Parallel()
	for _, restores := range []bool{false, true} {
		t.Run(fmt.Sprint("RestoreAdopted: ", restores), func(t *testing.T) {
			w := newWorld(t)
			reference, _ := w.secret()
			r := with(w.small(), "TakeOwnership", true, "ResolveSecrets", true, "RestoreAdopted", restores)
			listing := func(edited string) cfn.Resource {
				return w.valued(r, "1", configMap("adopted", "1"), configMap("secret", reference), configMap("drifted", "1"), configMap("edited", edited))
			}
			for _, name := range []string{"adopted", "drifted", "edited"} {
				w.create(configMap(name, "theirs"))
			}
			w.deploy(listing("1"))
			w.edit(configMap("drifted", ""), `{data: {v: edited}}`)
			seen := w.requests()
			w.deploy(listing("2"))
			var written []string
			for _, request := range writesAmong(seen()) {
				if _, name, ok := strings.Cut(request, "/configmaps/"); ok && !slices.Contains(written, name) {
					written = append(written, name)
				}
			}
			require.ElementsMatch(t, []string{"drifted", "edited"}, written)
		})
	}
}
