package test

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/cfnkube/cfnkube/internal/sandbox/localaws"
)

func migration(image string) string {
	return `{apiVersion: batch/v1, kind: Job, metadata: {name: migrate}, spec: {template: {spec: {restartPolicy: Never, containers: [{name: c, image: "` + image + `"}]}}}}`
}

// endJob writes the status that the Job controller would.
func (w *world) endJob(interim, final, reason string) {
	const at = "2026-01-01T00:00:00Z"
	extra := map[string]string{"Complete": "succeeded: 1, completionTime: " + at, "Failed": "failed: 1"}[final]
	w.edit(migration(""), fmt.Sprintf(`{status: {startTime: %s, %s, conditions: [{type: %s, status: "True", reason: %s}, {type: %s, status: "True", reason: %[4]s}]}}`,
		at, extra, interim, reason, final), "status")
}

func watching(r *http.Request) bool { return r.URL.Query().Has("watch") }

func TestWaitAnswersWhenAllIsReady(t *testing.T) {
	w := newWorld(t)
	w.when(watching, func() {
		w.edit(web, `{status: {observedGeneration: 1, replicas: 1, updatedReplicas: 1, readyReplicas: 1, availableReplicas: 1,
			conditions: [{type: Available, status: "True"}, {type: Progressing, status: "True", reason: NewReplicaSetAvailable}]}}`, "status")
		w.edit(loadBalancer, `{status: {loadBalancer: {ingress: [{hostname: lb}]}}}`, "status")
		w.endJob("SuccessCriteriaMet", "Complete", "CompletionsReached")
	})
	w.deploy(with(w.manifest(web, loadBalancer, migration("v1"), configMap("a", "1")), "Wait", true, "Timeout", "5m"))
	require.EqualValues(t, 1, w.field(migration(""), "status", "succeeded"))
}

func TestWaitFailsAtOnceOnAFailedJob(t *testing.T) {
	w := newWorld(t)
	var objects []string
	for i := range 40 { // more than are applied at a time, and never ready
		objects = append(objects, strings.Replace(web, "{name: web}", fmt.Sprintf("{name: web%d}", i), 1))
	}
	w.when(watching, func() { w.endJob("FailureTarget", "Failed", "BackoffLimitExceeded") })
	reason := w.refuse(with(w.manifest(append(objects, migration("v1"))...), "Wait", true, "Timeout", 60))
	require.Regexp(t, "^Job "+w.name+"/migrate.*BackoffLimitExceeded", reason)
	require.NotContains(t, reason, "Timeout is")
}

func TestWaitExplainsWhatIsNotReady(t *testing.T) {
	w := newWorld(t)
	pod := `{apiVersion: v1, kind: Pod, metadata: {name: web-1, labels: {app: web}}, spec: {serviceAccountName: app, containers: [{name: web, image: nginx}]}}`
	w.create(`{apiVersion: v1, kind: ServiceAccount, metadata: {name: app}}`)
	w.create(pod)
	w.edit(pod, `{status: {phase: Pending, containerStatuses: [{name: web, image: nginx, imageID: "", ready: false, restartCount: 0,
		state: {waiting: {reason: ImagePullBackOff}}}]}}`, "status")
	w.deploy(w.manifest(configMap("old", "1"), loadBalancer))
	w.create(`{apiVersion: v1, kind: Event, metadata: {name: e}, type: Warning, reason: SyncLoadBalancerFailed, message: no subnets,
		involvedObject: {apiVersion: v1, kind: Service, name: lb, namespace: $NS, uid: "` + string(w.get(loadBalancer).GetUID()) + `"}}`)
	uid := w.get(configMap("old", "")).GetUID()
	reason := w.refuse(with(w.manifest(web, loadBalancer), "Wait", true, "Timeout", 2))
	for _, want := range []string{"Deployment " + w.name + "/web", "ImagePullBackOff", "Service " + w.name + "/lb", "no subnets", "Timeout is 2s"} {
		require.Contains(t, reason, want)
	}
	require.Equal(t, uid, w.get(configMap("old", "")).GetUID(), "nothing is pruned before the new objects are ready")
}

func TestWaitingOutlastsAnInvocation(t *testing.T) {
	w := newWorld(t, setup{timeout: 4 * time.Second})
	w.eachAfterAHop(func() { w.endJob("SuccessCriteriaMet", "Complete", "CompletionsReached") })
	requests := w.requests()
	w.deploy(with(w.manifest(migration("v1"), held), "Wait", true, "Timeout", "2m"))
	require.Len(t, writesAmong(requests()), 4, "beside the ledger's two writes, a later invocation only waits")

	w.eachAfterAHop(func() { w.edit(held, `{metadata: {finalizers: null}}`) })
	w.destroy()
	require.Equal(t, "gone", w.value("held"))
	require.True(t, slices.ContainsFunc(box.AWS.Calls(), func(call localaws.Call) bool { return call.Action == "lambda:InvokeFunction" }))
}

func TestWaitBehindTheFrameworkFailsInTime(t *testing.T) {
	w := newWorld(t, setup{timeout: 8 * time.Second, framework: true})
	require.Regexp(t, "(?s)Job .*/migrate.*framework, allows less", w.refuse(with(w.manifest(migration("v1")), "Wait", true, "Timeout", "30m")))
	require.Nil(t, w.get(migration("")))
}

func TestReplace(t *testing.T) {
	image := func(w *world) any { return w.field(migration(""), container("image")...) }
	t.Run("is named when an immutable field changes", func(t *testing.T) {
		w := newWorld(t)
		w.deploy(w.manifest(migration("v1")))
		require.Regexp(t, "spec.template: .*immutable; set Replace", w.refuse(w.manifest(migration("v2"))))
	})
	t.Run("makes the object again, and so does its rollback", func(t *testing.T) {
		w := newWorld(t)
		w.deploy(w.manifest(migration("v1")))
		w.rollBack(with(w.manifest(migration("v2")), "Replace", true))
		require.Equal(t, "v1", image(w))
		w.deploy(with(w.manifest(migration("v3")), "Replace", true))
		require.Equal(t, []any{"v3", string(w.get(migration("")).GetUID())}, []any{image(w), w.Answer("App").Data["Uid"]})
		w.refuse(w.manifest(migration("v4")))
		w.destroy()
		require.Nil(t, w.get(migration("")))
	})
	t.Run("deletes nothing for an invalid successor", func(t *testing.T) {
		w := newWorld(t)
		w.deploy(w.manifest(migration("v1")))
		uid := w.get(migration("")).GetUID()
		require.Contains(t, w.refuse(with(w.manifest(migration("")), "Replace", true)), "image: Required value")
		require.Equal(t, uid, w.get(migration("")).GetUID())
	})
	t.Run("never takes a volume claim", func(t *testing.T) {
		w := newWorld(t)
		volume := func(class string) string {
			return `{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data},
				spec: {storageClassName: ` + class + `, accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}`
		}
		w.deploy(w.manifest(volume("gp2")))
		require.Contains(t, w.refuse(with(w.manifest(volume("gp3")), "Replace", true)), "Replace does not apply, since this kind holds data")
	})
	t.Run("never takes what is not ours alone", func(t *testing.T) {
		w := newWorld(t)
		other := w.otherStack()
		other.deploy(w.manifest(migration("v1")))
		uid, replacing := w.get(migration("")).GetUID(), with(w.manifest(migration("v2")), "Replace", true, "Overwrite", true)
		require.Contains(t, w.refuse(replacing), "since it is claimed by")
		w.edit(migration(""), `{metadata: {annotations: null}}`)
		require.Contains(t, w.refuse(replacing), "since it was adopted")
		require.Equal(t, uid, w.get(migration("")).GetUID())
	})
	t.Run("orphans what a StatefulSet owns", func(t *testing.T) {
		w := newWorld(t)
		set := func(service string) string {
			return `{apiVersion: apps/v1, kind: StatefulSet, metadata: {name: db}, spec: {serviceName: ` + service + `, selector: {matchLabels: {app: db}},
				template: {metadata: {labels: {app: db}}, spec: {containers: [{name: db, image: db}]}}}}`
		}
		w.deploy(w.manifest(set("one")))
		volume := fmt.Sprintf(`{apiVersion: v1, kind: PersistentVolumeClaim, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}},
			metadata: {name: data, ownerReferences: [{apiVersion: apps/v1, kind: StatefulSet, name: db, uid: %s}]}}`, w.get(set("x")).GetUID())
		w.create(volume)
		eventually(t, func() bool { return len(w.get(volume).GetFinalizers()) > 0 })
		w.deploy(with(w.manifest(set("two")), "Replace", true))
		require.Equal(t, "two", w.field(set("x"), "spec", "serviceName"))
		require.Empty(t, w.get(volume).GetOwnerReferences())
		require.Nil(t, w.get(volume).GetDeletionTimestamp())
	})
}

func TestKeepAnnotation(t *testing.T) {
	w := newWorld(t)
	kept := func(name string) string {
		return `{apiVersion: v1, kind: ConfigMap, metadata: {name: ` + name + `, namespace: $NS-inner, annotations: {cfnkube.io/keep: "true"}}}`
	}
	w.deploy(w.manifest(namespace("$NS-inner"), kept("pruned"), kept("deleted"), configMap("a", "1")))
	smaller := w.manifest(namespace("$NS-inner"), kept("deleted"), configMap("a", "1"))
	w.rollBack(smaller)
	w.deploy(smaller)
	w.destroy()
	require.Equal(t, "gone", w.value("a"))
	require.NotNil(t, w.get(kept("pruned")))
	require.Nil(t, w.claims(kept("deleted")))
	require.Nil(t, w.get(namespace("$NS-inner")).GetDeletionTimestamp(), "its namespace would take it along")
}
