package helm

import (
	"encoding/json"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/cfnkube/cfnkube/internal/claim"
	"github.com/cfnkube/cfnkube/internal/ledger"
	"github.com/cfnkube/cfnkube/internal/resource"
	"github.com/cfnkube/cfnkube/internal/resource/helm/helmkube"
	"github.com/cfnkube/cfnkube/pkg/cfnresponse"
)

// testdata/bda5b86 holds what the second release wrote, which had no ledgers. The files never change.
func readSecond(t *testing.T, name string) []byte {
	data, err := os.ReadFile("testdata/bda5b86/" + name + ".json")
	require.NoError(t, err)
	return data
}

func secondRecord(t *testing.T, name string) record {
	var secret unstructured.Unstructured
	require.NoError(t, secret.UnmarshalJSON(readSecond(t, name)))
	rec, err := parseRecord(textOf(&secret))
	require.NoError(t, err)
	again, err := parseRecord(rec.encode())
	require.NoError(t, err)
	require.Equal(t, rec, again)
	return rec
}

// eventAfter is an event of the resource that has one of a record's claims, a minute after the last.
func eventAfter(c claim.Claim, requestType cfnresponse.RequestType, from, to json.RawMessage) cfnresponse.Event {
	event := updating("next", c.ID, from, to)
	event.RequestType, event.StackID, event.LogicalResourceID = requestType, c.Stack, c.Resource
	event.Issued = time.Unix(c.Issued, 0).Add(time.Minute)
	event.Arrived = event.Issued
	return event
}

func TestRecordsOfTheSecondReleaseOpen(t *testing.T) {
	require.True(t, secondRecord(t, "starting").Starting)
	require.Equal(t, "2027-01-02T11:59:28Z", secondRecord(t, "deleting").Deleting.Format(time.RFC3339))
	require.Equal(t, secondRecord(t, "upgraded").Claims[0].ID, secondRecord(t, "recreated").Claims[0].Prior)
	require.Len(t, secondRecord(t, "noted").Notes, 1)

	copied := secondRecord(t, "copied")
	require.True(t, copied.Adopted && copied.restores())
	require.Len(t, copied.Copied, 1)
	require.Equal(t, 6, revisionIn(copied.Original))

	shared := secondRecord(t, "shared")
	taker := claim.Deleter(eventAfter(shared.Claims[1], cfnresponse.Delete, nil, nil))
	require.Equal(t, 4, revisionIn(new(shared.Owed(taker, claim.Terms{}))))

	pending := revisionOf(t, readSecond(t, "revision-pending"))
	require.True(t, helmkube.ByFunction(pending))
	require.EqualValues(t, 1798891162, helmkube.AbandonedAt(pending).Unix())
}

func TestEventsAfterTheSecondRelease(t *testing.T) {
	first, second, broken := readSecond(t, "first.properties"), readSecond(t, "second.properties"), readSecond(t, "broken.properties")
	running := history{revisionOf(t, readSecond(t, "revision"))}
	for name, test := range map[string]struct {
		record   string
		from, to json.RawMessage
		kind     ledger.Kind
		backTo   int
	}{
		"the rollback of a success": {"upgraded", second, first, ledger.Return, 1},
		"the rollback of a failure": {"failed", broken, second, ledger.Return, 2},
		"a new Update":              {"upgraded", second, broken, ledger.Forward, 0},
		"another try at a failure":  {"failed", second, broken, ledger.Forward, 0},
		"one after its rollback":    {"returned", second, broken, ledger.Forward, 0},
	} {
		t.Run(name, func(t *testing.T) {
			s := &state{t: t, history: running, rec: secondRecord(t, test.record)}
			d := s.decide(eventAfter(s.rec.Claims[0], cfnresponse.Update, test.from, test.to))
			require.NoError(t, d.err)
			require.Equal(t, test.kind, d.event.Kind)
			require.False(t, d.stamped.Adopted)
			if test.backTo != 0 {
				require.Equal(t, test.backTo, d.back.Revision)
			}
		})
	}
	for name, want := range map[string]resource.Action{"returned": resource.Prune, "shared": resource.Release} {
		t.Run("a Delete: "+name, func(t *testing.T) {
			s := &state{t: t, history: running, rec: secondRecord(t, name)}
			d, err := s.open(eventAfter(s.rec.Claims[0], cfnresponse.Delete, nil, second)).decideRemoval()
			require.NoError(t, err)
			require.Equal(t, want, d.change.Action)
		})
	}
}
