package test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/cfnkube/cfnkube/internal/sandbox/cfn"
)

// backupOf deletes an object, and returns it as a backup holds it.
func (c *cluster) backupOf(text string) *unstructured.Unstructured {
	saved := c.copyOf(c.get(text))
	c.remove(text)
	return saved
}

func (c *cluster) restoreFromBackup(text string) { c.createAs("velero", c.backupOf(text)) }

var restorers = map[string]func(w *world, text string){
	"by a create": func(w *world, text string) { w.restoreFromBackup(text) },
	"by kubectl":  func(w *world, text string) { w.createAs("kubectl-create", w.backupOf(text)) },
	"by an apply": func(w *world, text string) {
		saved := w.backupOf(text)
		_, err := w.resource(saved).Apply(w.t.Context(), saved.GetName(), saved, metav1.ApplyOptions{FieldManager: "argo"})
		require.NoError(w.t, err)
	},
	"without owners": func(w *world, text string) {
		w.restoreFromBackup(text)
		w.edit(text, `{metadata: {managedFields: [{}]}}`)
	},
}

var (
	fullWeb = deployment("replicas: 2, minReadySeconds: 5, progressDeadlineSeconds: 100",
		`env: [{name: A, value: "1"}, {name: B, valueFrom: {fieldRef: {fieldPath: metadata.name}}}], args: [x],
		ports: [{containerPort: 80}], resources: {limits: {cpu: 0.5}}, livenessProbe: {httpGet: {port: 80}}`)
	leanWeb = deployment("", `env: [{name: A, value: "1"}]`)
)

// restoreAmongOthers has someone set fields, listed and not, before the backup and after the restore.
func (w *world) restoreAmongOthers(restore func(*world, string)) {
	w.edit(web, `{spec: {replicas: 7, revisionHistoryLimit: 3, template: {metadata: {labels: {theirs: x}}}}}`)
	restore(w, web)
	w.edit(web, `{spec: {progressDeadlineSeconds: 200}}`)
}

func (w *world) requireLean() {
	w.t.Helper()
	require.JSONEq(w.t, `{"name":"web","image":"nginx","env":[{"name":"A","value":"1"}],"resources":{},"imagePullPolicy":"Always",
		"terminationMessagePath":"/dev/termination-log","terminationMessagePolicy":"File"}`, w.json(web, container()...))
	require.Nil(w.t, w.field(web, "spec", "minReadySeconds"))
	require.Equal(w.t, "7 3 200 x", fmt.Sprint(w.field(web, "spec", "replicas"), w.field(web, "spec", "revisionHistoryLimit"),
		w.field(web, "spec", "progressDeadlineSeconds"), " ", w.field(web, "spec", "template", "metadata", "labels", "theirs")))
}

func TestAFieldDroppedAfterARestoreGoes(t *testing.T) {
	t.Parallel()
	for name, restore := range restorers {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			w.deploy(w.manifest(fullWeb))
			w.restoreAmongOthers(restore)
			w.deploy(w.manifest(leanWeb))
			w.requireLean()
		})
	}
}

func TestAFieldDroppedAfterARestoreGoesWhateverListedIt(t *testing.T) {
	t.Parallel()
	for name, listing := range map[string]func(w *world, object string) cfn.Resource{
		"a URL": func(w *world, object string) cfn.Resource {
			return with(w.inS3(strings.ReplaceAll(object, "\t", " ")), "Namespace", w.name)
		},
		"a native manifest": func(w *world, object string) cfn.Resource {
			return with(w.manifest(), "Manifest", []any{w.object(object).Object})
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			w.deploy(listing(w, fullWeb))
			w.restoreAmongOthers(restorers["by a create"])
			w.deploy(listing(w, leanWeb))
			w.requireLean()
		})
	}
	t.Run("CDK's handler", func(t *testing.T) {
		w := newWorld(t)
		w.madeByCDK(fullWeb)
		w.restoreAmongOthers(restorers["by a create"])
		w.deploy(w.cdkManifest(leanWeb))
		w.requireLean()
	})
	t.Run("a reference to a secret", func(t *testing.T) {
		w := newWorld(t)
		reference, _ := w.secret()
		secret := func(more string) string {
			return `{apiVersion: v1, kind: Secret, metadata: {name: s}, stringData: {a: x, ` + more + `}}`
		}
		w.deploy(with(w.manifest(secret(fmt.Sprintf("b: %q", reference))), "ResolveSecrets", true))
		w.restoreFromBackup(secret(""))
		w.deploy(w.manifest(secret("")))
		require.JSONEq(t, `{"a":"eA=="}`, w.json(secret(""), "data"))
	})
}

func TestAFieldDroppedLongAfterARestoreGoes(t *testing.T) {
	t.Parallel()
	for name, between := range map[string]func(w *world){
		"an Update":        func(w *world) { w.deploy(w.manifest(fullWeb, configMap("a", "1"))) },
		"a rollback":       func(w *world) { w.rollBack(w.manifest(leanWeb)) },
		"a refused Update": func(w *world) { w.refuse(w.manifest(invalid)) },
		"a failure before the object's turn": func(w *world) {
			w.refuse(w.manifest(leanWeb, configMap("a", "1"), configMap("Bad_Name", "1")))
		},
		"a rename": func(w *world) { w.deploy(named("B", with(w.manifest(fullWeb), "Overwrite", true))) },
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			w.deploy(w.manifest(fullWeb))
			w.restoreFromBackup(web)
			between(w)
			require.NotNil(t, w.field(web, container("livenessProbe")...))
			w.restoreAmongOthers(func(*world, string) {})
			w.deploy(named(map[bool]string{true: "B", false: "App"}[name == "a rename"], w.manifest(leanWeb)))
			w.requireLean()
		})
	}
}

func TestARollbackAfterARestoreRemovesWhatWasAdded(t *testing.T) {
	w := newWorld(t)
	lean, full := w.manifest(leanWeb), w.manifest(fullWeb)
	w.deploy(lean)
	w.deploy(full)
	w.restoreAmongOthers(restorers["by a create"])
	back := w.event("Update", lean, w.Answer("App").PhysicalResourceID)
	back.OldResourceProperties = full.Properties
	require.True(t, w.send(back).OK())
	w.requireLean()
}

func TestARestoreWhoseOldURLHasChanged(t *testing.T) {
	w := newWorld(t)
	s := w.site()
	data := func(data string) string {
		return `{apiVersion: v1, kind: ConfigMap, metadata: {name: a}, data: {` + data + `}}`
	}
	w.deploy(s.publish("one", data("a: x, b: x, c: x")))
	w.restoreFromBackup(data(""))
	s.publish("one", data("a: x"))
	w.deploy(s.publish("two", data("a: x, b: x")))
	require.Contains(t, w.log(), "a field that this Update drops stays")
	w.deploy(s.publish("three", data("a: x")))
	require.JSONEq(t, `{"a":"x","c":"x"}`, w.json(data(""), "data"))
}

func TestAnOrdinaryUpdateIsOneWrite(t *testing.T) {
	w := newWorld(t)
	w.deploy(w.manifest(fullWeb))
	seen := w.requests()
	w.deploy(w.manifest(deployment("", `env: [{name: B, value: "2"}], livenessProbe: {tcpSocket: {port: 80}}`)))
	path := " /apis/apps/v1/namespaces/" + w.name + "/deployments/web"
	require.Equal(t, []string{"GET" + path, "PATCH" + path}, besideLedger(seen()))
	require.Len(t, seen(), 5, "the ledger is read once, and written twice")
}

// alternatives are objects in which one part is one thing or another.
var alternatives = func() map[string]alternative {
	inContainer := func(name, format string, choices ...string) alternative {
		object := func(part string) string { return deployment("", name+": "+fmt.Sprintf(format, part)) }
		return alternative{object, container(name), choices}
	}
	inPodSpec := func(name, format string, choices ...string) alternative {
		object := func(part string) string {
			return strings.Replace(web, "spec: {containers", "spec: {"+name+": "+fmt.Sprintf(format, part)+", containers", 1)
		}
		return alternative{object, []any{"spec", "template", "spec", name}, choices}
	}
	whole := func(format string, path []any, choices ...string) alternative {
		return alternative{func(part string) string { return fmt.Sprintf(format, part) }, path, choices}
	}
	const secretKey, configKey = `valueFrom: {secretKeyRef: {name: s, key: k}}`, `valueFrom: {configMapKeyRef: {name: c, key: k}}`
	return map[string]alternative{
		"env":        inContainer("env", `[{name: A, %s}]`, `value: x`, secretKey),
		"env source": inContainer("env", `[{name: A, %s}]`, configKey, secretKey),
		"probe":      inContainer("readinessProbe", `{%s}`, `httpGet: {port: 80}`, `exec: {command: [ok]}`),
		"lifecycle":  inContainer("lifecycle", `{preStop: {%s}}`, `sleep: {seconds: 1}`, `httpGet: {port: 80}`),
		"volume":     inPodSpec("volumes", `[{name: v, %s}]`, `emptyDir: {}`, `configMap: {name: c}`),
		"seccomp":    inPodSpec("securityContext", `{seccompProfile: {%s}}`, `type: RuntimeDefault`, `type: Localhost, localhostProfile: p`),
		"strategy": {
			func(part string) string { return deployment("strategy: {"+part+"}", "") }, []any{"spec", "strategy"},
			[]string{`type: Recreate`, `type: RollingUpdate, rollingUpdate: {maxSurge: 2}`},
		},
		"cron job": whole(`{apiVersion: batch/v1, kind: CronJob, metadata: {name: c}, spec: {schedule: "@daily",
			jobTemplate: {spec: {template: {spec: {restartPolicy: Never, volumes: [{name: v}],
			containers: [{name: c, image: i, volumeMounts: [{name: v, mountPath: /v, %s}]}]}}}}}}`,
			[]any{"spec"}, `subPath: a`, `subPathExpr: b`),
		"budget": whole(`{apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {name: b}, spec: {%s}}`,
			[]any{"spec"}, `minAvailable: 0`, `maxUnavailable: 1`),
		"ingress": whole(`{apiVersion: networking.k8s.io/v1, kind: Ingress, metadata: {name: i}, spec: {defaultBackend: {%s}}}`,
			[]any{"spec"}, `service: {name: s, port: {number: 80}}`, `resource: {kind: Bucket, name: b}`),
		"config map": whole(`{apiVersion: v1, kind: ConfigMap, metadata: {name: c}, %s}`,
			[]any{"data"}, `data: {k: x}`, `binaryData: {k: eA==}`),
		"webhook": whole(`{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingWebhookConfiguration, metadata: {name: $NS},
			webhooks: [{name: idle.example.com, admissionReviewVersions: [v1], sideEffects: None, clientConfig: {%s}}]}`,
			[]any{"webhooks"}, `url: "https://127.0.0.1:1/"`, `service: {namespace: $NS, name: s}`),
	}
}()

type alternative struct {
	object  func(part string) string
	path    []any
	choices []string
}

// rewrite replaces an object's content as someone else, who thereby owns what differs.
func (c *cluster) rewrite(text string) {
	obj := c.object(text)
	obj.Object["metadata"] = c.get(text).Object["metadata"]
	_, err := c.resource(obj).Update(c.tb.Context(), obj, metav1.UpdateOptions{FieldManager: "someone"})
	require.NoError(c.tb, err)
}

func TestAFieldThatExcludesAListedOneGoesWhoeverSetIt(t *testing.T) {
	t.Parallel()
	for name, a := range alternatives {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			for i, choice := range a.choices {
				ours, theirs := a.object(choice), a.object(a.choices[1-i])
				w.create(ours)
				want := w.json(ours, a.path...)
				// Adopting makes a dry run first, and an Update does not.
				for _, r := range []cfn.Resource{with(w.manifest(ours), "Overwrite", true), w.manifest(ours)} {
					w.rewrite(theirs)
					generation := w.get(ours).GetGeneration()
					w.deploy(r)
					require.JSONEq(t, want, w.json(ours, a.path...))
					if r.Properties["Overwrite"] != nil {
						generation++ // taking the old values out of its annotation counts for a Deployment
					}
					require.LessOrEqual(t, w.get(ours).GetGeneration(), generation+1, "one write changes the object")
				}
				w.remove(ours)
				w.deploy()
			}
		})
	}
}

func TestARefusedSwitchLeavesTheOthersField(t *testing.T) {
	w := newWorld(t)
	w.deploy(w.manifest(web))
	w.rewrite(deployment("", `env: [{name: A, value: theirs}]`))
	switched := deployment("replicas: -1", `env: [{name: A, valueFrom: {secretKeyRef: {name: s, key: k}}}]`)
	require.NotContains(t, w.refuse(w.manifest(switched)), "valueFrom")
	w.deploy(w.manifest(deployment("replicas: 2", "")))
	require.JSONEq(t, `[{"name":"A","value":"theirs"}]`, w.json(web, container("env")...))
}

func TestASwitchBesideAnImmutableChangeReplacesTheObject(t *testing.T) {
	w := newWorld(t)
	w.deploy(w.manifest(leanWeb))
	w.rewrite(deployment("", `env: [{name: A, valueFrom: {secretKeyRef: {name: s, key: k}}}]`))
	uid := w.get(web).GetUID()
	w.deploy(with(w.manifest(strings.ReplaceAll(leanWeb, "app: web", "app: other")), "Replace", true))
	require.NotEqual(t, uid, w.get(web).GetUID())
}
