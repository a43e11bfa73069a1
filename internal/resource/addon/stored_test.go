package addon

import (
	"encoding/json"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/cfnkube/cfnkube/internal/aws/eksapi"
	"github.com/cfnkube/cfnkube/internal/claim"
	"github.com/cfnkube/cfnkube/internal/ledger"
	"github.com/cfnkube/cfnkube/pkg/cfnresponse"
)

// testdata has a folder of what each earlier release wrote. Every later release must read it, so the files never change.
func readStored(t *testing.T, name string) []byte {
	data, err := os.ReadFile("testdata/" + name)
	require.NoError(t, err)
	return data
}

const storedStack = "arn:aws:cloudformation:us-east-1:123456789012:stack/shop/1"

func storedMap(t *testing.T, name string) (members map[string]string) {
	require.NoError(t, json.Unmarshal(readStored(t, name), &members))
	return members
}

func TestStoredIDs(t *testing.T) {
	ids := storedMap(t, "v1/ids.json")
	for name, cluster := range map[string]eksapi.Cluster{"addon": {Name: "live"}, "farAddon": {Name: "far", Region: "eu-west-1"}} {
		got, ok := targetOf(ids[name])
		require.True(t, ok)
		require.Equal(t, target{cluster: cluster, name: "coredns"}, got)
		require.Equal(t, ids[name], got.id())
	}
}

const dnsOld, dnsDefault, dnsLatest = "v1.12.1-eksbuild.2", "v1.12.3-eksbuild.1", "v1.12.4-eksbuild.10"

// storedClaim is what a stored set of tags means to the resource App.
type storedClaim struct {
	history
	adopted, retaken bool
	invocation       string
	others           claim.Claims
}

func requests(ids ...string) []string {
	digests := []string{}
	for _, id := range ids {
		digests = append(digests, claim.Digest(id))
	}
	return digests
}

func latest(id string, date int64, kind ledger.Kind, state ledger.State) ledger.Entry {
	return ledger.Entry{Request: claim.Digest(id), Date: date, Kind: kind, State: state}
}

func readStoredTags(t *testing.T, name, cluster string) *ownership {
	actor := claim.Actor{Event: cfnresponse.Event{StackID: storedStack, LogicalResourceID: "App"}}.At("us-east-1", cluster, "coredns")
	own, err := readOwnership(storedMap(t, name+".json"), actor, testID)
	require.NoError(t, err)
	return own
}

// check also reads the tag once it has been written in today's form.
func (want storedClaim) check(t *testing.T, own *ownership) {
	want.ledger.ID = testID
	require.Equal(t, want.history, own.history)
	require.Equal(t, want.adopted, own.Adopted)
	require.Equal(t, want.retaken, own.mine().Prior == testID)
	require.Equal(t, want.invocation, own.mine().Invocation)
	require.Equal(t, want.others.String(), own.Others(own.actor).String())

	again, err := readOwnership(own.saved().set, own.actor, testID)
	require.NoError(t, err)
	require.Equal(t, want.history, again.history)
}

func TestClaimTagsOfTheFirstRelease(t *testing.T) {
	digest := func(name string) string { return claim.PropertiesDigest(readStored(t, "v1/"+name+".properties.json")) }
	first, second, adopting := digest("first"), digest("second"), digest("adopting")
	type versions = map[string]string
	for name, want := range map[string]storedClaim{
		"created": {invocation: "2a3977bd5602", history: history{
			ledger:  ledger.Ledger{New: true, InForce: first, Earlier: requests(), Latest: latest("create-1", 0, ledger.Forward, "")},
			written: first, versions: versions{first: dnsDefault},
		}},
		"failed": {history: history{
			ledger:  ledger.Ledger{InForce: first, Earlier: requests("create-1"), Latest: latest("update-1", 0, ledger.Forward, ledger.Failed)},
			written: second, versions: versions{first: dnsDefault, second: dnsLatest}, updating: true,
		}},
		// The failed Update was rolled back.
		"undone": {history: history{
			ledger:  ledger.Ledger{InForce: first, Earlier: requests("create-1", "update-1"), Latest: latest("update-2", 0, ledger.Return, "")},
			written: first, versions: versions{first: dnsDefault},
		}},
		// A second Create met the claim of a retained resource.
		"retaken": {retaken: true, invocation: "85ebd3a099fd", history: history{
			ledger: ledger.Ledger{
				New: true, InForce: adopting, Earlier: requests("create-1", "update-1", "update-2"), Latest: latest("create-2", 0, ledger.Forward, ""),
			},
			written: adopting, versions: versions{adopting: dnsDefault},
		}},
		"adopted": {adopted: true, invocation: "205ebdc1958a", others: claim.Claims{{Stack: storedStack, Resource: "Other"}}, history: history{
			ledger:  ledger.Ledger{New: true, InForce: adopting, Earlier: requests(), Latest: latest("create-1", 0, ledger.Forward, "")},
			written: adopting, versions: versions{adopting: dnsOld},
		}},
	} {
		t.Run(name, func(t *testing.T) { want.check(t, readStoredTags(t, "v1/"+name, "live")) })
	}
}

func TestClaimTagsOfTheSecondRelease(t *testing.T) {
	digest := func(name string) string {
		return claim.PropertiesDigest(readStored(t, "bda5b86/"+name+".properties.json"))
	}
	first, second, adopting, moved := digest("first"), digest("second"), digest("adopting"), digest("moved")
	date := time.Date(2027, 1, 2, 11, 38, 28, 0, time.UTC).Unix()
	all := requests("create-1", "update-1", "update-2", "update-3", "update-4")
	type versions = map[string]string
	taker := history{
		ledger:  ledger.Ledger{New: true, InForce: adopting, Earlier: requests(), Latest: latest("create-4", date+1, ledger.Forward, "")},
		written: adopting, versions: versions{adopting: dnsOld},
	}
	for name, want := range map[string]storedClaim{
		"created": {invocation: "24aa8f048f65", history: history{
			ledger:  ledger.Ledger{New: true, InForce: first, Earlier: requests(), Latest: latest("create-1", date-1, ledger.Forward, "")},
			written: first, versions: versions{first: dnsDefault},
		}},
		"failed": {history: history{
			ledger:  ledger.Ledger{InForce: first, Earlier: all[:1], Latest: latest("update-1", date, ledger.Forward, ledger.Failed)},
			written: second, versions: versions{first: dnsDefault, second: dnsLatest}, updating: true,
		}},
		"undone": {history: history{
			ledger:  ledger.Ledger{InForce: first, Earlier: all[:2], Latest: latest("update-2", date, ledger.Return, "")},
			written: first, versions: versions{first: dnsDefault},
		}},
		// Another try at the failed properties, which that release took for a return.
		"updated": {history: history{
			ledger:  ledger.Ledger{InForce: second, Before: first, Changed: date, Earlier: all[:3], Latest: latest("update-3", date, ledger.Return, "")},
			written: second, versions: versions{first: dnsDefault, second: dnsLatest},
		}},
		// A revert, and then an Update that was refused.
		"returned": {history: history{
			ledger:  ledger.Ledger{InForce: first, Before: second, Changed: date, Earlier: all[:4], Latest: latest("update-4", date, ledger.Return, "")},
			written: first, versions: versions{first: dnsDefault, second: dnsLatest},
		}},
		"retaken": {retaken: true, invocation: "a4f3b3c03036", history: history{
			ledger:  ledger.Ledger{New: true, InForce: adopting, Earlier: all, Latest: latest("create-2", date, ledger.Forward, "")},
			written: adopting, versions: versions{adopting: dnsOld},
		}},
		"shared": {adopted: true, invocation: "377ed394cee1", history: taker, others: claim.Claims{{Stack: storedStack, Resource: "Other"}}},
		"noted":  {adopted: true, invocation: "377ed394cee1", history: taker},
	} {
		t.Run(name, func(t *testing.T) { want.check(t, readStoredTags(t, "bda5b86/"+name, "live")) })
	}
	require.NotContains(t, listableTags(storedMap(t, "bda5b86/noted.json")), notePrefix+claim.Digest(storedStack, "Other"))

	// The resource has moved to a restored cluster, and has then let go.
	storedClaim{adopted: true, history: history{
		ledger:  ledger.Ledger{New: true, InForce: moved, Earlier: append(requests("update-5"), all...), Latest: latest("move-1", date, ledger.Forward, "")},
		written: moved, versions: versions{moved: dnsDefault}, copied: true,
	}}.check(t, readStoredTags(t, "bda5b86/copied", "restored"))
	for _, name := range []string{"elsewhere", "created"} {
		own := readStoredTags(t, "bda5b86/"+name, "restored")
		require.Empty(t, own.Claims, name)
		require.True(t, own.Adopted && own.CopiedFrom(own.actor), name)
	}
}

func TestProgressOfTheSecondRelease(t *testing.T) {
	text := readStored(t, "bda5b86/progress.json")
	var got progress
	require.NoError(t, json.Unmarshal(text, &got))
	require.Equal(t, "replicaCount: 7", got.Taken.Before.Configuration)
	require.Equal(t, "coredns", *got.Replaced[0].ServiceAccount)
	again, err := json.Marshal(got)
	require.NoError(t, err)
	require.JSONEq(t, string(text), string(again))
}

func TestStoredProgress(t *testing.T) {
	for name, want := range map[string]progress{
		"creating": {Wrote: true, Sent: true, Judge: true, Version: "v1.15.0-eksbuild.1"},
		"updating": {Wrote: true, Sent: true, Judge: true, Version: "v1.20.0-eksbuild.12", UpdateID: "ba26769f-0749-43d4-b058-8769f45d343d"},
		"unwell":   {Wrote: true, Sent: true, Judge: true, Version: "v1.12.3-eksbuild.1", Unwell: time.Date(2026, 12, 27, 7, 15, 8, 845077256, time.UTC)},
		"cleared":  {Wrote: true, Sent: true, Judge: true, Version: "v1.12.3-eksbuild.1", Cleared: true},
		"deleting": {Removal: &removal{ARN: "arn:aws:eks:us-east-1:012345678912:addon/slow/vpc-cni/838de2f2-4c42-403f-8e31-986a0c913a96"}},
	} {
		text := readStored(t, "v1/progress-"+name+".json")
		var got progress
		require.NoError(t, json.Unmarshal(text, &got))
		require.Equal(t, want, got, name)
		again, err := json.Marshal(got)
		require.NoError(t, err)
		require.JSONEq(t, string(text), string(again), name)
	}
}
