package patch

import (
	"encoding/json"
	"os"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/cfnkube/cfnkube/internal/cluster/fielddiff"
	claim "github.com/cfnkube/cfnkube/internal/oldclaim"
)

// testdata/v1 holds what the first release wrote. Every later release must read it, so the files never change.
func readStored(t *testing.T, name string) []byte {
	data, err := os.ReadFile("testdata/v1/" + name)
	require.NoError(t, err)
	return data
}

const storedStack = "arn:aws:cloudformation:us-east-1:123456789012:stack/shop/1"

func storedObject(t *testing.T, name string) (object map[string]any) {
	require.NoError(t, json.Unmarshal(readStored(t, name), &object))
	return object
}

func digestOf(t *testing.T, subresource, kind, text string) string {
	var body any
	require.NoError(t, json.Unmarshal([]byte(text), &body))
	p := properties{apply: &document{kind: kind, body: body}}
	p.target.Subresource = subresource
	return p.digest()
}

func TestStoredRecords(t *testing.T) {
	created := func(resource, request, target, invocation string) claim.Claim {
		return claim.Claim{
			Stack: storedStack, Resource: resource, Requests: []string{claim.Digest(request)}, Invocation: invocation,
			ID: "cfnkube:prod/" + target + ":" + claim.Digest(storedStack, resource, request),
		}
	}
	inPod := func(steps ...string) []string { return append([]string{".spec", ".template", ".spec"}, steps...) }
	replicas := fielddiff.Field{Path: []string{".spec", ".replicas"}, Old: []byte("1")}

	for name, want := range map[string]record{
		"remembered": {Patches: []*entry{{
			Digest: digestOf(t, "", strategic, `{"spec": {"minReadySeconds": null, "replicas": 3, "template": {"spec": {"nodeSelector": {"disk": "ssd"},
				"containers": [{"name": "web", "args": ["a", "b", "c"], "env": [{"name": "B", "$patch": "delete"}]}]}}}}`),
			Claims:    claim.Claims{created("App", "create-1", "Deployment.apps/prod/web", "183fa97a917d")},
			Remembers: true,
			Fields: []fielddiff.Field{
				{Path: []string{".spec", ".minReadySeconds"}, Old: []byte("4")},
				replicas,
				{Path: inPod(".containers", "=web", ".args", "#"+claim.Digest(`"c"`))},
				{Path: inPod(".containers", "=web", ".env", "=B"), Old: []byte(`{"name":"B","value":"2"}`), At: 1},
				{Path: inPod(".nodeSelector", ".disk")},
				{Path: inPod(".nodeSelector"), Made: true},
			},
		}}},
		// Both resources have a restore patch, so the fields hold no old values.
		"shared": {Patches: []*entry{{
			Digest: digestOf(t, "", merge, `{"data": {"v": "2"}}`),
			Claims: claim.Claims{
				created("App", "create-1", "ConfigMap/prod/p", "99e21a577b69"),
				created("Other", "create-2", "ConfigMap/prod/p", "bc8f4060c76e"),
			},
			Fields: []fielddiff.Field{{Path: []string{".data", ".v"}}},
		}}},
		"adopted": {Patches: []*entry{{
			Digest:  digestOf(t, "", merge, `{"data": {"v": "1"}}`),
			Claims:  claim.Claims{created("App", "create-1", "ConfigMap/prod/q", "2f11ffa24598")},
			Adopted: true, Remembers: true,
		}}},
		"restored": {Restored: []string{claim.Digest(storedStack, "App", "0b7c3f0e-5d0a-4a53-9c1e-7f2d6b8a9e41")}},
		"pending": {Pending: &pending{
			Subresource: "scale",
			Before:      fingerprint(storedObject(t, "pending.scale.json"), "scale"),
			Next: &record{Version: 1, Patches: []*entry{{
				Digest:    digestOf(t, "scale", merge, `{"spec": {"replicas": 5}}`),
				Claims:    claim.Claims{created("App", "create-1", "Deployment.apps/prod/web", "6bdff12acaf3")},
				Remembers: true, Subresource: "scale", Fields: []fielddiff.Field{replicas},
			}}},
		}},
	} {
		t.Run(name, func(t *testing.T) {
			text := string(readStored(t, name+".json"))
			got, err := parseRecord(text)
			require.NoError(t, err)
			want.Version = 1
			require.Equal(t, &want, got)
			require.JSONEq(t, text, got.encode())
		})
	}
}

func TestStoredFieldsArePutBack(t *testing.T) {
	stored, err := parseRecord(string(readStored(t, "remembered.json")))
	require.NoError(t, err)
	restored, err := json.Marshal(fielddiff.PutBack(storedObject(t, "after.json"), stored.Patches[0].Fields))
	require.NoError(t, err)
	require.JSONEq(t, string(readStored(t, "before.json")), string(restored))
}
