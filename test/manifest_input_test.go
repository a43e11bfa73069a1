package test

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/cfnkube/cfnkube/pkg/cfnresponse"
)

func TestMistakesAreRefusedByNameAndChangeNothing(t *testing.T) {
	nested := func(depth int) string { return strings.Repeat("[", depth) + strings.Repeat("]", depth) }
	const a = `{"apiVersion":"v1","kind":"ConfigMap","metadata":{"name":"a"}}`
	for name, tc := range map[string]struct {
		properties []any
		want       []string
	}{
		"missing":               {[]any{"ClusterName", nil, "Manifest", nil}, []string{"ClusterName is required", "Manifest is required"}},
		"malformed":             {[]any{"Prune", "perhaps", "RoleArn", "admin", "ServiceTimeout", "soon", "PruneLabel", "a b"}, []string{"Prune must", "RoleArn must", "ServiceTimeout must", "PruneLabel must"}},
		"a list for a scalar":   {[]any{"Overwrite", []any{true}}, []string{"Overwrite must"}},
		"an ARN for a name":     {[]any{"ClusterName", "arn:aws:eks:us-east-1:012345678912:cluster/x"}, []string{"ClusterName must be the cluster's name"}},
		"unknown":               {[]any{"Overwite", true}, []string{"Overwite is not a property", "nearest is Overwrite"}},
		"a deep property":       {[]any{"Prune", json.RawMessage(nested(5000))}, []string{"Prune must"}},
		"a deep manifest":       {[]any{"Manifest", nested(100000)}, []string{"Manifest", "levels deep"}},
		"broken JSON":           {[]any{"Manifest", "[\n" + a + ",\n{\"a\": 1]"}, []string{"Manifest", "line 3"}},
		"not objects":           {[]any{"Manifest", "[" + a + `, 7, {"kind":"Secret"}]`}, []string{"item 2 is not an object", "item 3", "apiVersion"}},
		"only generateName":     {[]any{"Manifest", `[{"apiVersion":"batch/v1","kind":"Job","metadata":{"generateName":"migrate-"}}]`}, []string{`generateName "migrate-"`}},
		"a name that is a path": {[]any{"Manifest", "[" + strings.Replace(a, `"a"`, `"../secrets/a"`, 1) + "]"}, []string{"metadata.name"}},
		"listed twice":          {[]any{"Manifest", "[" + a + "," + strings.Replace(a, `"a"`, `"a","namespace":"default"`, 1) + "]"}, []string{"ConfigMap default/a twice"}},
		"an unknown kind":       {[]any{"Manifest", "[" + a + "," + strings.Replace(a, "ConfigMap", "Configmap", 1) + "]"}, []string{"Configmap", "nearest in its group is ConfigMap"}},
		"an unknown cluster":    {[]any{"ClusterName", "nowhere"}, []string{`no cluster "nowhere"`, "ClusterName"}},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			good := w.manifest(configMap("a", "1"))
			requests := w.requests()
			reason := w.refuse(with(good, tc.properties...))
			for _, want := range tc.want {
				require.Contains(t, reason, want)
			}
			require.Equal(t, cfnresponse.NotCreatedID, w.Steps[0].Answer.PhysicalResourceID)
			require.Empty(t, writesAmong(requests()))

			w.deploy(good)
			w.refuse(with(good, tc.properties...))
			require.Equal(t, "1", w.value("a"))
			w.destroy()
			require.Equal(t, "gone", w.value("a"))
		})
	}
}

func TestUnknownType(t *testing.T) {
	w := newWorld(t)
	r := w.manifest()
	r.Type = "Custom::KubernetesManifests"
	require.Contains(t, w.refuse(r), `"Custom::KubernetesManifests" (the nearest is Custom::KubernetesManifest)`)
}

func TestUnknownPropertyOnCDKsTypeIsLogged(t *testing.T) {
	w := newWorld(t)
	w.deploy(with(w.cdkManifest(configMap("a", "1")), "FromTheFuture", "x"))
	require.Contains(t, w.log(), "FromTheFuture")
}

func TestDeleteOfTheReservedIDMakesNoCall(t *testing.T) {
	w := newWorld(t)
	require.True(t, w.send(w.event("Delete", w.manifest(configMap("a", "1")), cfnresponse.NotCreatedID)).OK())
	require.Zero(t, w.awsCalls("eks:DescribeCluster"))
}

func TestBadSettingIsTheAnswer(t *testing.T) {
	w := newWorld(t, setup{env: []string{"CFNKUBE_FAULT_RETRY_SECONDS=long"}})
	require.Contains(t, w.refuse(w.manifest()), "CFNKUBE_FAULT_RETRY_SECONDS must be a number of seconds")
}
