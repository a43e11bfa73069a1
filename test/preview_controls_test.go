package test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/cfnkube/cfnkube/internal/preview"
	"github.com/cfnkube/cfnkube/internal/sandbox/cfn"
)

func TestPreviewOfAnObjectsControls(t *testing.T) {
	t.Parallel()
	for _, name := range []string{"ours", "CDK's"} {
		t.Run(name, func(t *testing.T) {
			w := newPreviewWorld(t)
			manifest := map[string]func(...string) cfn.Resource{"ours": w.manifest, "CDK's": w.cdkManifest}[name]
			version := func(spec, seed string, more ...string) cfn.Resource {
				return manifest(append(more, w.annotated(deployment(spec, ""), "ignore", "/spec/replicas"),
					w.annotated(configMap("seed", seed), "create-only", "true"))...)
			}
			w.put(version("replicas: 2", "1"))
			w.edit(web, `{spec: {replicas: 7}}`)
			w.edit(configMap("seed", ""), `{data: {v: edited}}`)
			w.drift()
			w.foresees(all(version("replicas: 3, minReadySeconds: 4", "2")), "App: changed Deployment web; spec.minReadySeconds: <nil> -> 4")

			w.remove(configMap("seed", ""))
			w.edit(web, `{spec: {minReadySeconds: 5}}`)
			w.drift("App: missing ConfigMap seed", "App: changed Deployment web; spec.minReadySeconds: 4 -> 5")
			awaited := w.annotated(configMap("a", "1"), "wait-for", "jsonpath={.data.never}")
			w.says(w.steps(version("replicas: 3, minReadySeconds: 5", "3", awaited)), "App: created ConfigMap a", "App: created ConfigMap seed")
			require.Contains(t, w.foreseesFailure(version("", "3", w.annotated(configMap("a", "1"), "wait-for", "ready"))), "wait-for")
		})
	}
}

func TestPreviewOfAChartsControls(t *testing.T) {
	w := newPreviewWorld(t)
	chart := w.valued(w.small(), "1", web)
	w.put(chart)
	patched := with(chart, "Patches", []any{patchItem(`[{op: add, path: /spec/replicas, value: 3}]`, "Kind", "Deployment")})
	w.foresees(all(patched), "App: changed Deployment web; spec.replicas: 1 -> 3")
	w.drift()
	w.edit(web, `{spec: {replicas: 4}}`)
	w.drift("App: changed Deployment web; spec.replicas: 3 -> 4")
	require.Contains(t, w.foreseesFailure(with(chart, "Patches", []any{patchItem(`[{op: remove, path: /a}]`, "Kind", "Service")})), "Patches")

	w.put(w.valued(chart, "1"))
	w.says(w.steps(with(w.valued(chart, "1", migration("a")), "Wait", true, "WaitForJobs", true, "Timeout", "50m")), "App: created Job migrate")

	w.hide("bucket-2", preview.Opaque{Source: "Ref Bucket", Changes: true})
	outcomes := w.says(w.steps(with(chart, "ValuesUrls", []any{"s3://bucket-2/values.yaml"})), "App: unknown ")
	require.Equal(t, "Ref Bucket, which is in ValuesUrls", outcomes[0].Gaps[0].Source)
}

func TestAPreviewGivesAChartNoValuesThatItsCallerLacks(t *testing.T) {
	w := newPreviewWorld(t)
	const content = "password: " + planted
	url, _ := valuesFile(content)
	first := with(w.valued(w.small(), "1"), "ValuesUrls", []any{url})
	w.put(first)
	w.put(w.valued(first, "2"))
	w.drift()

	printing := smallChart("1.0.0").plus("templates/configmap.yaml",
		`{apiVersion: v1, kind: ConfigMap, metadata: {name: app}, data: {chart: 1.0.0, v: {{ .Values.password | upper | quote }} }}`)
	caller := preview.Caller{Files: map[string][]byte{fmt.Sprint(first.Properties["ChartAssetURL"]): printing.zip(t)}}
	ask := func(steps []preview.Step) preview.Outcome {
		reply, err := throughAlias(w.function)(t.Context(), preview.Request{Steps: steps, Caller: caller})
		require.NoError(t, err)
		return reply.Outcomes[0]
	}
	for _, r := range []cfn.Resource{w.valued(first, "3"), first} { // a revert reads the file as any Update does
		withheld := ask(w.steps(r))
		require.Empty(t, withheld.Changes)
		require.Contains(t, withheld.Gaps[0].Source, "only if you can read it yourself")
	}

	caller.Proofs = []string{preview.Proof([]byte(content))}
	require.Equal(t, "HUNTER2-PA55", ask(w.steps(w.valued(first, "3"))).Changes[0].Fields[0].New)

	caller.Proofs = nil
	broken := w.valued(first, "3", invalid)
	rollback := w.steps(broken)
	rollback[0].Properties, rollback[0].OldProperties = rollback[0].OldProperties, rollback[0].Properties
	require.False(t, w.send(w.updateEvent(w.valued(first, "2"), broken, w.Answer("App").PhysicalResourceID)).OK())
	require.Equal(t, []preview.Field{{Path: "data.v", Old: "3", New: "2"}}, ask(rollback).Changes[0].Fields, "a rollback shows the stored revision")
}
