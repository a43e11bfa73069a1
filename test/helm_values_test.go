package test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestHelmNativeValues(t *testing.T) {
	w := newWorld(t)
	const probe = `{apiVersion: v1, kind: ConfigMap, metadata: {name: %s}, data: {v: {{ toJson .Values | quote }} }}`
	r := w.chart(chartFiles{
		"Chart.yaml": `{apiVersion: v2, name: top, version: 1.0.0, dependencies: [
  {name: sub, version: 1.0.0, alias: first}, {name: sub, version: 1.0.0, alias: second, condition: second.wanted}]}`,
		"values.yaml":                     "{replicas: 1, big: 1, debug: true, tag: latest, ports: [{port: 80, name: http}], limits: {cpu: 1}, gone: {a: b}}",
		"values.schema.json":              `{"properties": {"bySchema": {"type": "integer"}, "either": {"type": ["string", "integer"]}}}`,
		"templates/probe.yaml":            `{apiVersion: v1, kind: ConfigMap, metadata: {name: top}, data: {v: {{ omit .Values "first" "second" | toJson | quote }} }}`,
		"charts/sub/Chart.yaml":           "{apiVersion: v2, name: sub, version: 1.0.0}",
		"charts/sub/values.yaml":          "{size: 1, global: {shared: false}}",
		"charts/sub/templates/probe.yaml": fmt.Sprintf(probe, "{{ .Chart.Name }}"),
	})
	w.deploy(with(r, "Values", nativeValue(t, `{replicas: 3, big: "9007199254740993", debug: false, tag: "1.10", ports: [{port: 443, name: "443"}],
		limits: {cpu: 500m}, gone: "null", bySchema: 7, either: 8, unknown: 9, first: {size: 2}, second: {wanted: false}, global: {shared: true}}`)))
	require.Equal(t, `{"big":9007199254740993,"bySchema":7,"debug":false,"either":"8","global":{"shared":true},"limits":{"cpu":"500m"},`+
		`"ports":[{"name":"443","port":443}],"replicas":3,"tag":"1.10","unknown":"9"}`, w.value("top"))
	require.JSONEq(t, `{"size": 2, "global": {"shared": true}}`, w.value("first"))
	require.Equal(t, "gone", w.value("second"))

	require.Contains(t, w.refuse(with(r, "Values", map[string]any{"bySchema": "many"})), "at '/bySchema'")
	require.Contains(t, w.refuse(with(r, "Values", []any{"a"})), "Values must be a map")
}

func TestHelmValuesWithASecret(t *testing.T) {
	w := newWorld(t)
	reference, arn := w.secret()
	r := w.chart(smallChart("1.0.0").plus("templates/fail.yaml", `{{ if .Values.name }}{{ fail (print "no good: " .Values.name) }}{{ end }}`))
	require.Contains(t, w.refuse(w.valued(r, reference)), "set ResolveSecrets")

	r = with(r, "ResolveSecrets", true)
	w.deploy(w.valued(r, "a: "+reference))
	require.Equal(t, "a: "+planted, w.value("app"))
	require.NotContains(t, w.json(releaseRecord, "metadata"), planted)
	require.Contains(t, w.refuse(with(r, "Values", map[string]any{"name": reference})), "no good: [hidden]")

	box.AWS.RemoveSecret(arn)
	w.rollBack(w.valued(r, "plain"))
	require.Equal(t, "a: "+planted, w.value("app"), "the rollback needs no secret")
	w.destroy()
	require.Equal(t, "gone", w.value("app"))
	w.requireDiscreet()
}
