package addon

import (
	"encoding/json"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/cfnkube/cfnkube/internal/aws/eksapi"
	claim "github.com/cfnkube/cfnkube/internal/oldclaim"
	"github.com/cfnkube/cfnkube/pkg/cfnresponse"
)

// testdata/v1 holds what the first release wrote. Every later release must read it, so the files never change.
func readStored(t *testing.T, name string) []byte {
	data, err := os.ReadFile("testdata/v1/" + name)
	require.NoError(t, err)
	return data
}

const storedStack = "arn:aws:cloudformation:us-east-1:123456789012:stack/shop/1"

func storedMap(t *testing.T, name string) (members map[string]string) {
	require.NoError(t, json.Unmarshal(readStored(t, name), &members))
	return members
}

func TestStoredIDs(t *testing.T) {
	ids := storedMap(t, "ids.json")
	for name, cluster := range map[string]eksapi.Cluster{"addon": {Name: "live"}, "farAddon": {Name: "far", Region: "eu-west-1"}} {
		got, ok := targetOf(ids[name])
		require.True(t, ok)
		require.Equal(t, target{cluster: cluster, name: "coredns"}, got)
		require.Equal(t, ids[name], got.id())
	}
}

func TestStoredClaimTags(t *testing.T) {
	const (
		id                    = "live:coredns"
		old, standard, latest = "v1.12.1-eksbuild.2", "v1.12.3-eksbuild.1", "v1.12.4-eksbuild.10"
	)
	digest := func(name string) string { return claim.PropertiesDigest(readStored(t, name+".properties.json")) }
	first, second, adopting := digest("first"), digest("second"), digest("adopting")
	create1, create2, update1, update2 := claim.Digest("create-1"), claim.Digest("create-2"), claim.Digest("update-1"), claim.Digest("update-2")
	actor := claim.Actor{Event: cfnresponse.Event{StackID: storedStack, LogicalResourceID: "App"}, ID: id}

	for name, want := range map[string]struct {
		mine              claim.Claim
		others            claim.Claims
		current, previous memo
		adopted, undoing  bool
	}{
		"created": {mine: claim.Claim{Requests: []string{create1}, Invocation: "2a3977bd5602"}, current: memo{first, standard}},
		"failed": {
			mine:    claim.Claim{Requests: []string{create1, update1}, Failed: []string{update1}},
			current: memo{second, latest}, previous: memo{first, standard},
		},
		// The failed Update was rolled back.
		"undone": {
			mine:    claim.Claim{Requests: []string{create1, update1, update2}, Failed: []string{update1}},
			current: memo{first, standard}, previous: memo{second, ""}, undoing: true,
		},
		// A second Create met the claim of a retained resource.
		"retaken": {
			mine:    claim.Claim{Requests: []string{create1, update1, update2, create2}, Failed: []string{update1}, Invocation: "85ebd3a099fd", Prior: id},
			current: memo{adopting, standard}, previous: memo{"", standard},
		},
		"adopted": {
			mine:    claim.Claim{Requests: []string{create1}, Invocation: "205ebdc1958a"},
			others:  claim.Claims{{Stack: storedStack, Resource: "Other"}},
			current: memo{adopting, old}, previous: memo{"", old}, adopted: true,
		},
	} {
		t.Run(name, func(t *testing.T) {
			tags := storedMap(t, name+".json")
			l, err := readLedger(tags, actor, id, true)
			require.NoError(t, err)
			want.mine.Stack, want.mine.Resource, want.mine.ID = storedStack, "App", id
			want.mine.Properties, want.mine.Previous = want.current.properties, want.previous.properties
			require.Equal(t, append(claim.Claims{want.mine}, want.others...), l.Claims)
			require.Equal(t, []memo{want.current, want.previous}, []memo{l.current, l.previous})
			require.Equal(t, want.adopted, l.Adopted)
			require.Equal(t, want.undoing, l.undoing)
			require.True(t, l.judged)
			require.Equal(t, tags[l.key], l.value())
		})
	}
}

func TestStoredProgress(t *testing.T) {
	for name, want := range map[string]progress{
		"creating": {Wrote: true, Sent: true, Judge: true, Version: "v1.15.0-eksbuild.1"},
		"updating": {Wrote: true, Sent: true, Judge: true, Version: "v1.20.0-eksbuild.12", UpdateID: "ba26769f-0749-43d4-b058-8769f45d343d"},
		"unwell":   {Wrote: true, Sent: true, Judge: true, Version: "v1.12.3-eksbuild.1", Unwell: time.Date(2026, 12, 27, 7, 15, 8, 845077256, time.UTC)},
		"cleared":  {Wrote: true, Sent: true, Judge: true, Version: "v1.12.3-eksbuild.1", Cleared: true},
		"deleting": {Removal: &removal{ARN: "arn:aws:eks:us-east-1:012345678912:addon/slow/vpc-cni/838de2f2-4c42-403f-8e31-986a0c913a96"}},
	} {
		text := readStored(t, "progress-"+name+".json")
		var got progress
		require.NoError(t, json.Unmarshal(text, &got))
		require.Equal(t, want, got, name)
		again, err := json.Marshal(got)
		require.NoError(t, err)
		require.JSONEq(t, string(text), string(again), name)
	}
}
