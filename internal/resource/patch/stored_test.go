package patch

import (
	"encoding/json"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/cfnkube/cfnkube/internal/claim"
	"github.com/cfnkube/cfnkube/internal/cluster/fielddiff"
	"github.com/cfnkube/cfnkube/internal/ledger"
	"github.com/cfnkube/cfnkube/pkg/cfnresponse"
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

// withoutRetired takes out of a record the members that only recalled events, and are no longer read.
func withoutRetired(t *testing.T, text string) string {
	var tree object
	require.NoError(t, json.Unmarshal([]byte(text), &tree))
	for r := tree; r != nil; r, _ = fielddiff.ValueAt(r, []string{".pending", ".next"}).(object) {
		delete(r, "released")
		patches, _ := r["patches"].([]any)
		for _, patch := range patches {
			claims, _ := patch.(object)["claims"].([]any)
			for _, c := range claims {
				for _, member := range []string{"requests", "failed", "serial", "course", "guessed", "revived"} {
					delete(c.(object), member)
				}
			}
		}
	}
	rest, err := json.Marshal(tree)
	require.NoError(t, err)
	return string(rest)
}

func TestStoredRecords(t *testing.T) {
	created := func(resource, request, target, invocation string) claim.Claim {
		return claim.Claim{
			Stack: storedStack, Resource: resource, Invocation: invocation,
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
			require.JSONEq(t, withoutRetired(t, text), got.encode())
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

// testdata/bda5b86 holds what that release wrote. These files never change either.
func TestRecordsWithoutALedgerOpenWhole(t *testing.T) {
	files, err := filepath.Glob("testdata/bda5b86/*.json")
	require.NoError(t, err)
	require.Len(t, files, 9)
	for _, file := range files {
		text, err := os.ReadFile(file)
		require.NoError(t, err)
		r, err := parseRecord(string(text))
		require.NoError(t, err)
		require.JSONEq(t, withoutRetired(t, string(text)), r.encode(), file)
	}
}

// heldByApp opens a record on the ConfigMap that it was written on, and returns the resource App as it gets its next Update.
func heldByApp(t *testing.T, name string) (*record, *entry, claim.Actor) {
	text, err := os.ReadFile("testdata/bda5b86/" + name + ".json")
	require.NoError(t, err)
	r, err := parseRecord(string(text))
	require.NoError(t, err)
	var c claim.Claim
	for _, e := range r.Patches {
		if len(e.Claims) > 0 && e.Claims[0].Resource == "App" {
			c = e.Claims[0]
		}
	}
	at := addressIn(c.ID)
	home := target{cluster: at.cluster, live: &unstructured.Unstructured{}}
	home.ref.Kind, home.ref.Namespace, home.ref.Name = at.kind, at.namespace, at.name
	actor := home.placed(claim.Writer(cfnresponse.Event{
		RequestType: cfnresponse.Update, RequestID: "next", StackID: c.Stack, LogicalResourceID: "App", PhysicalResourceID: c.ID,
		Issued: time.Unix(c.Issued+60, 0),
	}))
	actor.OldProperties = c.Properties
	home.localize(r, actor)
	held, _ := r.heldBy(actor)
	require.NotNil(t, held, "the claim counts where it was made")
	return r, held, actor
}

func TestRecordsWithoutALedgerMeanWhatTheyMeant(t *testing.T) {
	for name, want := range map[string]string{
		"edited": "original", "rolled-back": "original", "recreated": "original", "revived": "original", "secret": "original",
		"layered": "second", "copied": "original",
	} {
		t.Run(name, func(t *testing.T) {
			r, held, actor := heldByApp(t, name)
			require.Equal(t, object{"data": object{"v": want}}, fielddiff.PutBack(object{"data": object{"v": "patched"}}, held.known()))

			actor.Properties = "new"
			require.Equal(t, ledger.Forward, r.ledgerOf(actor, false).Decide(actor).Kind)
			if previous := held.Claims.Of(actor).Previous; previous != "" {
				actor.Properties = previous
				require.Equal(t, ledger.Return, r.ledgerOf(actor, false).Decide(actor).Kind)
			}
			actor.Issued = actor.Issued.Add(-2 * time.Minute)
			require.Equal(t, ledger.Stale, r.ledgerOf(actor, false).Decide(actor).Kind)
		})
	}
}
