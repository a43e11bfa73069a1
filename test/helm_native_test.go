package test

import (
	"errors"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/cfnkube/cfnkube/internal/sandbox/cfn"
	"github.com/cfnkube/cfnkube/internal/sandbox/programs"
)

// bareChart has only these templates, given as names and contents in turn.
func bareChart(defaults string, templates ...string) chartFiles {
	files := chartFiles{"Chart.yaml": "{apiVersion: v2, name: bare, version: 1.0.0}", "values.yaml": defaults}
	for i := 0; i < len(templates); i += 2 {
		files["templates/"+templates[i]+".yaml"] = templates[i+1]
	}
	return files
}

// passThrough hands its values to a Deployment, and to a hook of every event.
var passThrough = bareChart("{podSecurityContext: {}, tolerations: [], volumes: [], strategy: {}, resources: {}, env: [], annotations: {}}",
	"web", `{apiVersion: apps/v1, kind: Deployment, metadata: {name: web}, spec: {selector: {matchLabels: {app: web}},
  strategy: {{ toJson .Values.strategy }}, template: {metadata: {labels: {app: web}, annotations: {{ toJson .Values.annotations }} }, spec: {
  securityContext: {{ toJson .Values.podSecurityContext }}, tolerations: {{ toJson .Values.tolerations }}, volumes: {{ toJson .Values.volumes }},
  containers: [{name: web, image: nginx, env: {{ toJson .Values.env }}, resources: {{ toJson .Values.resources }} }]} } } }`,
	"hook", `{apiVersion: v1, kind: PodTemplate, metadata: {name: hook, annotations: {helm.sh/hook: "pre-install,post-upgrade,post-rollback,pre-delete"}},
  template: {spec: {securityContext: {{ toJson .Values.podSecurityContext }}, containers: [{name: hook, image: nginx}]} } }`)

const podHook = `{apiVersion: v1, kind: PodTemplate, metadata: {name: hook}}`

func (w *world) nativeValues(r cfn.Resource, text string) cfn.Resource {
	return with(r, "Values", w.object(`{values: ` + text + `}`).Object["values"])
}

func (w *world) runAs(r cfn.Resource, user string) cfn.Resource {
	return w.nativeValues(r, `{podSecurityContext: {runAsUser: `+user+`}}`)
}

func (w *world) requireRunsAs(user int) {
	w.t.Helper()
	require.EqualValues(w.t, user, w.field(web, "spec", "template", "spec", "securityContext", "runAsUser"))
	require.EqualValues(w.t, user, w.field(podHook, "template", "spec", "securityContext", "runAsUser"))
}

// warned returns the value of one member in each warning that has it.
func (w *world) warned(member string) (values []string) {
	for _, line := range w.function.Log() {
		if entry := w.object(line).Object; entry["level"] == "WARN" && entry[member] != nil {
			value, _ := entry[member].(string)
			values = append(values, value)
		}
	}
	return values
}

func TestHelmNativeValuesGiveTheObjectsOfText(t *testing.T) {
	w := newWorld(t)
	const values = `{podSecurityContext: {runAsUser: 1000, runAsNonRoot: true, fsGroup: 1000660000, supplementalGroups: [0, 7]},
  tolerations: [{operator: Exists, effect: NoExecute, tolerationSeconds: 60}], volumes: [{name: a, secret: {secretName: "1", optional: false, defaultMode: 0400}}],
  strategy: {rollingUpdate: {maxSurge: 25%, maxUnavailable: 1}}, resources: {limits: {cpu: 0.5}},
  env: [{name: A, value: "1000"}, {name: B, value: "false"}, {name: C, value: "0400"}], annotations: {a: "true", b: "false", c: "60", d: "yes\n"}}`
	r, requests := w.chart(passThrough), w.requests()
	w.deploy(with(r, "Values", values))
	require.NotContains(t, strings.Join(requests(), "\n"), "openapi", "text needs no schema")
	fromText := w.json(web, "spec") + w.json(podHook, "template")
	w.destroy()

	w.deploy(w.nativeValues(r, strings.Replace(values, "defaultMode: 0400", `defaultMode: "0400"`, 1)))
	require.Equal(t, fromText, w.json(web, "spec")+w.json(podHook, "template"))
	require.Equal(t, []string{"volumes[0].secret.optional"}, w.warned("path"))
	w.deploy(with(r, "Values", values))
	require.EqualValues(t, 1, w.field(web, "metadata", "generation"))
	require.Contains(t, w.refuse(w.runAs(r, "root")), "runAsUser")
}

func TestHelmStoresRestoredTypes(t *testing.T) {
	w := newWorld(t)
	r := w.chart(passThrough)
	w.deploy(w.nativeValues(r, `{podSecurityContext: {runAsUser: 1, runAsNonRoot: true}, env: [{name: A, value: 1}], annotations: {a: true}}`))
	w.deploy(w.runAs(r, "2"))
	w.rollBack(w.runAs(r, "3"))
	w.requireRunsAs(2)
	// Nothing here becomes ready, so both the upgrade and Atomic's rollback end at the wait, after they have written.
	require.Contains(t, w.send(w.updateTo(with(w.runAs(r, "4"), "Atomic", true, "Timeout", "1s"), w.runAs(r, "2"))).Reason, "is not ready")
	w.requireRunsAs(2)

	program, err := programs.Helm(t.Context(), os.Stderr, "3.19.0")
	if errors.Is(err, programs.ErrNoConda) {
		t.Skipf("skipped, since the helm program comes from conda-forge: %v", err)
	}
	require.NoError(t, err)
	home := folder(t, "bare.tgz", string(passThrough.tgz(t)))
	for _, line := range []string{"rollback app 1", "upgrade app bare.tgz --reuse-values"} {
		helm := exec.CommandContext(t.Context(), program, append(strings.Fields(line), "--namespace", w.name)...)
		helm.Dir, helm.Env = home, []string{"HOME=" + home, "KUBECONFIG=" + box.Cluster.Kubeconfig}
		out, err := helm.CombinedOutput()
		require.NoError(t, err, string(out))
		w.requireRunsAs(1)
	}

	w.remove(podHook)
	w.destroy()
	require.Nil(t, w.get(web))
	require.NotNil(t, w.get(podHook), "the delete hook ran from the stored revision")
}

func (w *world) updateTo(next, old cfn.Resource) cfn.Event {
	event := w.event("Update", next, w.Answer(old.Name).PhysicalResourceID)
	event.OldResourceProperties = old.Properties
	return event
}

func TestHelmNativeValuesInACustomResource(t *testing.T) {
	t.Parallel()
	const either = "{x-kubernetes-int-or-string: true}"
	kind := crd(crdVersion("v1", true, true, `label: {type: string}, open: {type: boolean}, port: `+either+`, cpu: `+either+`, asked: `+either+
		`, free: {type: object, x-kubernetes-preserve-unknown-fields: true}`))
	one := widget("v1", `size: {{ toJson .Values.size }}, label: {{ toJson .Values.label }}, open: {{ toJson .Values.open }},
  port: {{ toJson .Values.port }}, cpu: "1", asked: {{ quote .Values.port }}, free: {{ toJson .Values.free }} `)
	for name, files := range map[string]func(w *world) chartFiles{
		"from the crds folder": func(*world) chartFiles { return bareChart("", "one", one).plus("crds/kind.yaml", kind) },
		"from a template, for a hook": func(*world) chartFiles {
			return bareChart("", "kind", kind, "one", strings.Replace(one, "name: one", "name: one, annotations: {helm.sh/hook: post-install}", 1))
		},
		"from the cluster": func(w *world) chartFiles {
			w.otherStack().deploy(w.manifest(kind))
			return bareChart("", "one", one)
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, setup{env: patient})
			chart := files(w)
			for file, text := range chart {
				chart[file] = strings.NewReplacer("$NS", w.name, "\t", " ").Replace(text)
			}
			w.deploy(w.nativeValues(w.chart(chart), `{size: 3, label: "false", open: true, port: 1, free: {count: 2, lit: false}}`))
			require.JSONEq(t, `{"size": 3, "label": "false", "open": true, "port": 1, "cpu": "1", "asked": "1", "free": {"count": "2", "lit": false}}`,
				w.json(widget("v1", ""), "spec"))
		})
	}
}

// optional has a ConfigMap for each switch that is on, and uses the other values as strings.
var optional = bareChart("{unset: null, word: auto}",
	"switched", `{{ range $name := list "unset" "absent" "word" }}{{ if get $.Values $name }}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: {{ $name }} }, data: {v: "on", fixed: "false"}}
{{ end }}{{ end }}`,
	"data", `{apiVersion: v1, kind: ConfigMap, metadata: {name: data}, data: {{ toJson .Values.data }} }`,
	"encoded", `{apiVersion: v1, kind: ConfigMap, metadata: {name: encoded}, data: {v: "{{ range .Values.encoded }}{{ b64enc . }}{{ end }}"}}`,
	"chosen", `{{ if hasKey .Values "choice" }}{apiVersion: v1, kind: ConfigMap, metadata: {name: chosen}, data: {v: {{ ternary "a" "b" .Values.choice }} } }{{ end }}`,
	"broken", `{{ if .Values.broken }}{{ fail "it is broken" }}{{ end }}`)

func TestHelmNativeFalse(t *testing.T) {
	t.Parallel()
	const all = `unset: false, absent: false, word: false, data: {v: false}, encoded: [false, false]`
	for name, test := range map[string]struct {
		values   string
		booleans []string
	}{
		"the chart renders with strings":  {all, []string{"absent", "unset"}},
		"the chart needs both of the two": {all + ", choice: false", []string{"absent", "choice", "unset"}},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			r := w.chart(optional)
			w.deploy(w.nativeValues(r, "{"+test.values+"}"))
			require.Equal(t, []string{"gone", "gone", "on", "false", "ZmFsc2U=ZmFsc2U="},
				[]string{w.value("unset"), w.value("absent"), w.value("word"), w.value("data"), w.value("encoded")})
			require.ElementsMatch(t, test.booleans, w.warned("path"))

			require.Contains(t, w.refuse(w.nativeValues(r, "{data: {}, encoded: [false], broken: yes-indeed}")), "it is broken")
			require.Equal(t, "1 deployed", w.revisions())
		})
	}
}

func TestHelmRollsBackToAFalseThatWasAString(t *testing.T) {
	w := newWorld(t)
	r := w.chart(optional)
	earlier := w.nativeValues(r, `{absent: false}`)
	w.deploy(with(r, "Values", `{absent: "false"}`)) // the revision that the first release of the function made of earlier
	w.disown()
	w.send(w.updateTo(w.nativeValues(r, `{absent: true}`), earlier))
	require.True(t, w.send(w.updateTo(earlier, w.nativeValues(r, `{absent: true}`))).OK())
	require.Equal(t, "1 superseded, 2 superseded, 3 deployed", w.revisions())
	require.Equal(t, "on", w.value("absent"))
}

func TestHelmNativeValuesBeforeALookupCanWork(t *testing.T) {
	w := newWorld(t, setup{env: patient})
	files := optional.plus("crds/kind.yaml", strings.ReplaceAll(strings.ReplaceAll(widgetCRD, "\t", " "), "$NS", w.name),
		"templates/lookup.yaml", `{{ $_ := lookup "`+w.name+`.example.com/v1" "Widget" "" "" }}`)
	w.deploy(w.nativeValues(w.chart(files), `{absent: false, data: {v: false}}`))
	require.Equal(t, []string{"gone", "false"}, []string{w.value("absent"), w.value("data")})
}

func TestHelmNativeValuesWithoutSchemas(t *testing.T) {
	w := newWorld(t)
	var asked atomic.Int64
	w.front.Intercept(func(rw http.ResponseWriter, r *http.Request, next http.Handler) {
		if !strings.HasPrefix(r.URL.Path, "/openapi") {
			next.ServeHTTP(rw, r)
			return
		}
		asked.Add(1)
		http.Error(rw, "forbidden", http.StatusForbidden)
	})
	w.deploy(w.nativeValues(w.chart(optional), `{absent: false, data: {v: false, count: 1}}`))
	require.Equal(t, []string{"gone", "false"}, []string{w.value("absent"), w.value("data")})
	require.Equal(t, []string{"ConfigMap"}, w.warned("kind"))
	require.EqualValues(t, 1, asked.Load(), "a refusal is not retried")
}

func TestHelmCorpusWithNativeValues(t *testing.T) {
	shared(t, "corpus/charts")
	w := newWorld(t, setup{env: patient})
	own, err := box.AddCluster(t.Context(), "native")
	require.NoError(t, err)
	view := connect(t, own, w.name)
	const common = `podSecurityContext: {runAsUser: 1000}, securityContext: {privileged: false}, podAnnotations: {scrape: "false", port: "80"},
  tolerations: [{operator: Exists, effect: NoExecute, tolerationSeconds: 60}], resources: {limits: {cpu: 1}}, replicaCount: 2, podDisruptionBudget: {maxUnavailable: 1},
  topologySpreadConstraints: [{maxSkew: 1, topologyKey: zone, whenUnsatisfiable: DoNotSchedule, labelSelector: {matchLabels: {a: "1"}}}], `
	for name, own := range map[string]string{
		"podinfo": `extraEnvs: [{name: A, value: "false"}], service: {hostPort: 8080}`,
		"aws-load-balancer-controller": `clusterName: native, enableServiceMutatorWebhook: false, enableShield: false, enableWaf: false, env: {A: "false"},
  updateStrategy: {rollingUpdate: {maxSurge: 1}}, extraVolumes: [{name: a, secret: {secretName: a, defaultMode: 256}}]`,
	} {
		r, values := with(w.chart(corpusChart(t, name)), "ClusterName", "native"), "{"+common+own+"}"
		specs := func() string {
			return view.json(`{apiVersion: apps/v1, kind: Deployment, metadata: {name: app-`+name+`}}`, "spec") +
				view.json(`{apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {name: app-`+name+`}}`, "spec")
		}
		w.deploy(w.nativeValues(r, values))
		fromNative := specs()
		w.deploy(with(r, "Values", values))
		require.Equal(t, specs(), fromNative, name)
		w.destroy()
	}
}
