package test

import (
	"testing"

	"github.com/stretchr/testify/require"
)

const heldByBalancer = `{apiVersion: v1, kind: ConfigMap, metadata: {name: held, finalizers: [example.com/balancer]}}`

func TestHelmDeleteNamesWhatIsStuck(t *testing.T) {
	w := newWorld(t)
	w.deploy(with(w.valued(w.small(), "1", heldByBalancer, hookJob("pre-delete")), "Timeout", "3s"))
	w.when(watching("jobs"), func() { w.endJob(true) })
	reason := w.refuseDestroy()
	require.Contains(t, reason, "ConfigMap "+w.name+"/held is still being deleted, held by the finalizers example.com/balancer")
	require.Equal(t, "1 failed", w.revisions())

	// Nothing would complete the hook a second time.
	w.when(watching("configmaps"), func() { w.edit(heldByBalancer, `{metadata: {finalizers: null}}`) })
	w.destroy()
	require.Nil(t, w.get(heldByBalancer))
	require.Empty(t, w.secretsLabelled(""))
}

func TestHelmDeleteOnCDKsTypeOnlyLogsWhatIsStuck(t *testing.T) {
	w := newWorld(t)
	w.deploy(with(w.valued(asCDKChart(w.small()), "1", heldByBalancer), "Timeout", "1s"))
	w.destroy()
	require.Contains(t, w.log(), "example.com/balancer")
	require.Empty(t, w.secretsLabelled(""))
}

func TestHelmRefusedDeleteFails(t *testing.T) {
	w := newWorld(t)
	role := w.limitedRole(`[{apiGroups: [""], resources: [secrets, configmaps], verbs: [get, list, create, update, patch, delete]},
		{apiGroups: [apps], resources: [deployments], verbs: [get, create]}]`)
	w.deploy(with(w.valued(w.small(), "1", web), "RoleArn", role))
	require.Contains(t, w.refuseDestroy(), `cannot delete resource "deployments"`)
	require.Equal(t, "gone", w.value("app"), "one refusal does not spare the others")

	w.edit(`{apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {name: limited}}`, `{rules: [{apiGroups: [""], resources: ["*"], verbs: ["*"]}]}`)
	require.Contains(t, w.refuseDestroy(), `cannot get resource "deployments"`, "what may not be read is not gone")
	require.NotEmpty(t, w.revisions())
}

func TestHelmDeleteTakesOnlyWhatIsTheReleases(t *testing.T) {
	w := newWorld(t)
	w.create(widgetCRD)
	r := w.small()
	keep := `{apiVersion: v1, kind: ConfigMap, metadata: {name: kept, annotations: {helm.sh/resource-policy: keep}}, data: {v: "1"}}`
	w.deploy(w.valued(r, "1", keep, configMap("moved", "1"), configMap("dropped", "1"), widget("v1", "")))
	for _, name := range []string{"moved", "dropped"} {
		w.edit(configMap(name, ""), `{metadata: {annotations: {meta.helm.sh/release-name: another}}}`)
	}
	w.deploy(w.valued(r, "2", keep, widget("v1", ""), configMap("taken", "1")))
	w.edit(configMap("taken", ""), `{metadata: {annotations: null}}`)
	w.remove(widgetCRD)
	eventually(t, func() bool { return w.get(widgetCRD) == nil })
	w.destroy()
	require.Equal(t, []string{"gone", "1", "1", "1"}, []string{w.value("app"), w.value("kept"), w.value("moved"), w.value("taken")})
}

func TestHelmGoneIsSuccess(t *testing.T) {
	w := newWorld(t)
	w.deploy(w.small(), named("Other", with(w.small(), "Release", "other")))
	w.remove(namespace("$NS"))
	eventually(t, func() bool { return w.get(namespace("$NS")) == nil })
	require.True(t, w.send(w.event("Delete", w.small(), w.Answer("App").PhysicalResourceID)).OK())
	box.AWS.RemoveCluster(w.name)
	w.front.Close()
	w.destroy()
	require.Contains(t, w.log(), "the cluster is gone")
}
