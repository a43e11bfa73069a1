package test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"go.yaml.in/yaml/v2"
)

// showing is a template for a ConfigMap whose value is what some template text gives.
func showing(name, text string) string {
	return "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: " + name + "\ndata:\n  v: |-\n    " + text + "\n"
}

func TestHelmLargeNumbersPrintAsTheyAreWritten(t *testing.T) {
	w := newWorld(t)
	r := w.chart(smallChart("1.0.0").plus(
		"values.yaml", "{size: 3000000, float: 5000000}",
		"values.schema.json", `{"properties": {"size": {"type": "integer"}}}`,
		"templates/size.yaml", showing("size", `{{ $n := .Values.size }}{{ printf "%.0f" $n }} {{ $n }} {{ printf "%d %.1f" $n $n }} `+
			`{{ int $n }} {{ toYaml $n }} {{ quote $n }} {{ tpl "{{ printf \"%.0f\" .Values.size }}" . }} {{ gt $n 7 }}`),
		"templates/untyped.yaml", showing("untyped", `{{ with .Values.untyped }}{{ printf "%.0f" . }} {{ . }}{{ end }}`),
		"templates/float.yaml", showing("float", `{{ kindOf .Values.float }} {{ gt .Values.float 1.5 }} {{ printf "%.0f" .Values.float }}`),
	))
	requireSize := func(n string) {
		t.Helper()
		require.Equal(t, strings.ReplaceAll(`N N N N.0 N N "N" N true`, "N", n), w.value("size"))
		require.Equal(t, "float64 true 5000000", w.value("float"))
	}
	w.deploy(with(r, "Values", "size: 2000000"))
	requireSize("2000000")
	w.deploy(with(r, "Values", "size: 9007199254740993"))
	requireSize("9007199254740993")
	w.deploy(w.nativeValues(r, `{size: "2000001", untyped: "2000002"}`))
	requireSize("2000001")
	require.Equal(t, "2000002 2000002", w.value("untyped"))

	url, replace := valuesFile("size: 2000000")
	fromFile := with(r, "ValuesUrls", []any{url})
	w.deploy(fromFile)
	requireSize("2000000")
	replace("size: 4000000")
	w.refuse(w.valued(fromFile, "2", invalid))
	requireSize("2000000")
}

func TestHelmLargeDefaultsPrintAsWithHelm(t *testing.T) {
	w := newWorld(t)
	files := smallChart("1.0.0").plus("values.yaml", "v: 2000000",
		"templates/size.yaml", showing("size", `{{ printf "%.0f" .Values.v }} {{ .Values.v }} {{ gt .Values.v 1.5 }}`))
	w.deploy(w.chart(files))
	ours := w.value("size")
	require.Equal(t, "2000000 2e+06 true", ours)

	w.helmProgram("3.19.0")("upgrade", "app", files.file(t))
	require.Equal(t, w.value("size"), ours)
}

func TestHelmKeepsTheNullsOfAChartAsHelm3Does(t *testing.T) {
	t.Parallel()
	const dependencies = `, dependencies: [{name: sub, version: 1.0.0, import-values: [{child: nested, parent: imported}]}]`
	for name, declared := range map[string]string{"a declared subchart": dependencies, "one that is only in charts/": ""} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			files := chartFiles{
				"Chart.yaml": "{apiVersion: v2, name: top, version: 1.0.0" + declared + "}",
				"values.yaml": `{token: null, set: null, unset: null, gone: 1, nested: {a: null, b: 1, c: 1}, list: [null, {a: null}],
  global: {a: null, b: 1, deep: {a: 1}, other: {a: 1}}, sub: {dropped: null, extra: null, nested: {dropped: null}}}`,
				"values.schema.json":     `{"required": ["token"]}`,
				"templates/NOTES.txt":    "Revision {{ .Release.Revision }} of {{ .Chart.Name }}",
				"templates/all.yaml":     showing("all", `{{ hasKey .Values "token" }} {{ toJson .Values }}`),
				"charts/sub/Chart.yaml":  "{apiVersion: v2, name: sub, version: 1.0.0}",
				"charts/sub/values.yaml": "{own: null, dropped: 1, mine: 1, nested: {own: null, dropped: 1, b: 1}, global: {b: 2, deep: {b: 2}}}",
			}
			const values = `{"set": 1, "unset": null, "gone": null, "nested": {"c": null}, "sub": {"mine": null}}`
			w.deploy(with(w.chart(files), "Values", values))
			ours := w.value("all")
			require.Contains(t, ours, `true {`)

			helm := w.helmProgram("3.19.0")
			require.JSONEq(t, values, helm("get", "values", "app", "--output", "json"))
			require.Contains(t, helm("get", "values", "app", "--all"), "token: null", "the revision has the chart itself")
			require.Contains(t, helm("get", "notes", "app"), "Revision 1 of top")
			require.Contains(t, helm("get", "manifest", "app"), "# Source: top/templates/all.yaml\n")
			helm("upgrade", "app", files.file(t))
			require.Equal(t, w.value("all"), ours)
		})
	}
}

func TestHelmDropsTheNullsThatASchemaRefuses(t *testing.T) {
	w := newWorld(t)
	r := w.chart(smallChart("1.0.0").plus("values.yaml", "{v: unset, token: null}",
		"values.schema.json", `{"properties": {"token": {"type": "string"}}}`))
	w.deploy(r)
	require.Equal(t, "unset", w.value("app"))
	require.Contains(t, w.refuse(with(r, "Values", "token: 1")), "at '/token'")
}

const awkwardDeployment = `apiVersion: apps/v1
kind: Deployment
metadata:
  name: web
  labels: &labels
    app: other
    app: web
  annotations: &notes
    day: 2024-01-01
    switch: 'on'
    folded: >
      one
      two

        indented
      three
    odd: "\ttab\n \x85\x7f"
spec:
  minReadySeconds: 1
  minReadySeconds: 2
  selector:
    matchLabels: *labels
  template:
    metadata:
      labels:
        <<: *labels
        y: "n"
      annotations: *notes
    spec:
      enableServiceLinks: no
      volumes: [{name: a, secret: {secretName: a, defaultMode: 0400}}, {name: b, emptyDir: }]
      containers:
        - name: web
          image: nginx
          args: [2024-01-01, 'no', "1e3", "1:30"]
          ports: [{containerPort: 53}, {containerPort: 53, protocol: UDP}]
        - name: side
          image: nginx
          env: [{name: A, value: "1"}, {name: B, value: "$(A)"}, {name: A, value: "2"}]
`

const awkwardConfigMap = `apiVersion: v1
kind: ConfigMap
metadata:
  name: %s
  annotations: {%s}
data:
  day: 2024-01-01
  v: first
  v: 'on'
  z: |+
    kept

`

func TestPatchesChangeNothingElse(t *testing.T) {
	w := newWorld(t)
	r := w.chart(smallChart("1.0.0").plus("templates/awkward.yaml", strings.Join([]string{
		awkwardDeployment, fmt.Sprintf(awkwardConfigMap, "patched", ""), fmt.Sprintf(awkwardConfigMap, "beside", ""),
		fmt.Sprintf(awkwardConfigMap, "hook", `helm.sh/hook: "pre-install,pre-upgrade"`),
	}, "---\n")))
	state := func() string {
		all := map[string]any{"spec": w.field(web, "spec"), "labels": w.field(web, "metadata", "labels")}
		for _, name := range []string{"patched", "beside", "hook"} {
			all[name] = w.field(configMap(name, ""), "data")
		}
		text, err := yaml.Marshal(all)
		require.NoError(t, err)
		return string(text)
	}
	w.deploy(r)
	want := strings.NewReplacer("minReadySeconds: 2", "minReadySeconds: 5", "- \"1:30\"\n", "- \"1:30\"\n        env:\n        - name: C\n          value: \"yes\"\n").
		Replace(state())
	require.Contains(t, want, "enableServiceLinks: false")

	same := patchItem(`[{op: add, path: /metadata/annotations/a, value: "no"}, {op: add, path: /metadata/annotations/b, value: <no value>}]`, "Name", "patched")
	hook := patchItem("metadata: {labels: {a: b}}", "Name", "hook")
	for _, patch := range []string{
		`spec: {minReadySeconds: 5, template: {spec: {containers: [{name: web, env: [{name: C, value: "yes"}]}]}}}`,
		`[{op: replace, path: /spec/minReadySeconds, value: 5}, {op: add, path: /spec/template/spec/containers/0/env, value: [{name: C, value: "yes"}]}]`,
	} {
		w.destroy()
		w.deploy(with(r, "Patches", []any{patchItem(patch, "LabelSelector", "app=web"), same, hook}))
		require.Equal(t, want, state(), patch)
		require.Equal(t, "no", w.field(configMap("patched", ""), "metadata", "annotations", "a"))
		require.Equal(t, "<no value>", w.field(configMap("patched", ""), "metadata", "annotations", "b"))
	}
}

func TestPatchesDecideWhatIsAHook(t *testing.T) {
	w := newWorld(t)
	hook := func(name string) string { return fmt.Sprintf(awkwardConfigMap, name, "helm.sh/hook: pre-delete") }
	r := w.chart(smallChart("1.0.0").plus("templates/a.yaml", hook("ordinary"), "templates/b.yaml", hook("deleted")))
	w.deploy(with(r, "Patches", []any{
		patchItem("metadata: {annotations: {helm.sh/hook: null}}", "Name", "ordinary"), patchItem("$patch: delete", "Name", "deleted"),
	}))
	require.Equal(t, "on", w.value("ordinary"))
	w.destroy()
	require.Equal(t, []string{"gone", "gone"}, []string{w.value("ordinary"), w.value("deleted")})
}
