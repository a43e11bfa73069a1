package claim

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/cfnkube/cfnkube/pkg/cfnresponse"
)

// testdata/v1 holds what dc7f8e4 wrote, and testdata/bda5b86 what that release wrote.
// Every later release must read both, so the files never change.
func readStored(t *testing.T, name string) []byte {
	data, err := os.ReadFile("testdata/" + name + ".json")
	require.NoError(t, err)
	return data
}

const storedStack = "arn:aws:cloudformation:us-east-1:123456789012:stack/shop/1"

func storedEvent(request string) cfnresponse.Event {
	return cfnresponse.Event{StackID: storedStack, LogicalResourceID: "App", RequestID: request}
}

func TestStoredIDs(t *testing.T) {
	var ids map[string]string
	require.NoError(t, json.Unmarshal(readStored(t, "v1/ids"), &ids))
	for name, target := range map[string]string{
		"manifest": "prod", "patch": "prod/Deployment.apps/prod/web", "clusterPatch": "prod/Namespace/prod", "release": "prod/prod/app",
	} {
		require.Equal(t, target, TargetOf(ids[name]))
		require.Equal(t, ids[name], NewID(storedEvent("create-1"), target), "a copy of the event gets the same id")
	}
}

// retired are the members that only recalled events. docs/formats.md lists them.
var retired = map[string][]string{
	"claims":   {"requests", "failed", "revived", "replaced", "course", "guessed", "serial", "overtaken"},
	"released": {"requests", "failed", "brief"},
}

func TestStoredRecordsLoseNothingButRetiredMembers(t *testing.T) {
	files, err := filepath.Glob("testdata/*/*.json")
	require.NoError(t, err)
	met := map[string]bool{}
	for _, file := range files {
		if strings.HasSuffix(file, ".properties.json") || filepath.Base(file) == "ids.json" {
			continue
		}
		text, err := os.ReadFile(file)
		require.NoError(t, err)
		var want map[string]any
		require.NoError(t, json.Unmarshal(text, &want))
		for list, members := range retired {
			entries, _ := want[list].([]any)
			for _, entry := range entries {
				for _, member := range members {
					met[list+member] = met[list+member] || entry.(map[string]any)[member] != nil
					delete(entry.(map[string]any), member)
				}
			}
		}
		wanted, err := json.Marshal(want)
		require.NoError(t, err)
		record, err := Parse(string(text))
		require.NoError(t, err, file)
		require.JSONEq(t, string(wanted), record.Encode(), file)
	}
	for member, found := range met {
		require.True(t, found, "no stored record has %s", member)
	}
}

// Each record's last holder is deleted a minute after it wrote.
func TestWhatStoredClaimsMeanForADelete(t *testing.T) {
	for name, c := range map[string]struct {
		object  string // its cluster, kind, namespace and name
		restore bool
		verdict Verdict
		owed    string
	}{
		"v1/created":                      {object: "prod ConfigMap prod a", verdict: Delete},
		"v1/failed":                       {object: "prod ConfigMap prod a", verdict: Delete},
		"v1/prior":                        {object: "prod ConfigMap prod a", verdict: Delete},
		"v1/replaced":                     {object: "prod ConfigMap prod a", verdict: Delete},
		"v1/cdk":                          {object: "prod ConfigMap prod a", verdict: Delete},
		"v1/shared":                       {object: "prod ConfigMap prod a", verdict: Save},
		"v1/adopted":                      {object: "prod ConfigMap prod a", verdict: Save},
		"bda5b86/cdk":                     {object: "w26 ConfigMap w26 a", verdict: Delete},
		"bda5b86/guessed":                 {object: "w69 ConfigMap w69 added", verdict: Delete},
		"bda5b86/replaced":                {object: "w3 StatefulSet w3 db", verdict: Delete},
		"bda5b86/prior":                   {object: "w22 ConfigMap w22 a", verdict: Delete},
		"bda5b86/leaving-without-a-place": {object: "w286 ConfigMap w286 x", verdict: Delete},
		"bda5b86/labelled":                {object: "w24 ConfigMap w24 a", verdict: Save},
		"bda5b86/shared-copy":             {object: "w123 ConfigMap w123 copied", verdict: Save},
		"bda5b86/unsaved":                 {object: "w136 ConfigMap w136 x", restore: true, verdict: Save},
		"bda5b86/renamed":                 {object: "w252 ConfigMap w252 x", restore: true, verdict: Save, owed: `"old":"given"`},
		"bda5b86/restores-after-failure":  {object: "w244 ConfigMap w244 x", restore: true, verdict: Save, owed: `"old":"given"`},
		"bda5b86/moved-back":              {object: "prod Deployment shop web", restore: true, verdict: Save, owed: `"at":1`},
	} {
		t.Run(name, func(t *testing.T) {
			record, err := Parse(string(readStored(t, name)))
			require.NoError(t, err)
			last, place := record.Claims[len(record.Claims)-1], strings.Fields(c.object)
			a := Deleter(cfnresponse.Event{
				RequestType: cfnresponse.Delete, StackID: last.Stack, LogicalResourceID: last.Resource, PhysicalResourceID: last.ID,
				Issued: time.Unix(last.Issued+60, 0),
			})
			elsewhere := record
			elsewhere.Localize(a.At("restored", place[1:]...))
			require.Equal(t, a.MadeByCDK() && last.Place == "", elsewhere.Claims.Of(a) != nil, "it counts in another cluster")

			a = a.At(place[0], place[1:]...)
			record.Localize(a)
			terms := Terms{Restore: c.restore}
			owed := string(record.Owed(a, terms).Old)
			require.Equal(t, c.owed == "", owed == "")
			require.Contains(t, owed, c.owed)
			verdict, why := record.Drop(a, terms)
			require.Equal(t, c.verdict, verdict, why)
		})
	}
}

func TestAStoredNoteLetsItsPropertiesTakeTheObjectBack(t *testing.T) {
	record, err := Parse(string(readStored(t, "v1/released")))
	require.NoError(t, err)
	event := storedEvent("update-2")
	event.RequestType, event.ResourceProperties = cfnresponse.Update, readStored(t, "v1/released.properties")
	event.PhysicalResourceID = NewID(storedEvent("create-1"), "prod")
	hold, _, err := record.Take(Writer(event), Bid{Exists: true})
	require.NoError(t, err)
	require.Equal(t, Held, hold)
	require.False(t, record.Adopted)
}

func TestAStoredNoteStopsTheDeleteOfWhatCDKsResourceAdopted(t *testing.T) {
	record, err := Parse(string(readStored(t, "v1/released-adopted")))
	require.NoError(t, err)
	event := storedEvent("delete-1")
	event.PhysicalResourceID = cdkID
	verdict, _ := record.Drop(Deleter(event), Terms{Unclaimed: true})
	require.Equal(t, Leave, verdict)
}
