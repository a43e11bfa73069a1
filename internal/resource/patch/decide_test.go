package patch

import (
	"encoding/json"
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/cfnkube/cfnkube/internal/claim"
	"github.com/cfnkube/cfnkube/internal/cluster/fielddiff"
	"github.com/cfnkube/cfnkube/internal/resource"
	"github.com/cfnkube/cfnkube/pkg/cfnresponse"
)

// setting is a merge patch with a restore patch, which can be decided on without a cluster.
func setting(value string) properties {
	set := func(value string) *document { return &document{kind: merge, body: object{"data": object{"v": value}}} }
	return properties{apply: set(value), restore: set("original")}
}

func acting(name, request string, change claim.TargetChange) claim.Actor {
	event := cfnresponse.Event{StackID: "shop", LogicalResourceID: name, RequestID: request, RequestType: cfnresponse.Update}
	return new(target).placed(claim.Actor{Event: event, ID: "cfnkube:target:" + name, Target: change, Properties: request})
}

func entryOf(value string, writers ...claim.Actor) *entry {
	e := &entry{Digest: setting(value).digest(), Remembers: true}
	for _, writer := range writers {
		e.Claims.Stamp(writer)
	}
	return e
}

// after gives the record a ledger in which the events have succeeded in turn.
func (t target) after(events ...claim.Actor) target {
	r, _ := parseRecord(t.annotation())
	for _, actor := range events {
		l := r.ledgerOf(actor, false)
		l.Begin(actor, l.Decide(actor))
		l.End(actor, true)
		r.setLedger(actor, l)
	}
	annotate(t.live, claim.PatchAnnotation, r.encode())
	return t
}

func showing(value string, entries ...*entry) target {
	live := &unstructured.Unstructured{Object: object{"data": object{"v": value}}}
	annotate(live, claim.PatchAnnotation, (&record{Version: version, Patches: entries}).encode())
	return target{live: live}
}

// outcome gives a step's action, and the value and the number of patches that it stores.
func outcome(s step) string {
	if s.edit == nil {
		return string(s.Action)
	}
	return fmt.Sprint(s.Action, " ", fielddiff.ValueAt(s.edit.view, []string{".data", ".v"}), " ", len(s.edit.record.Patches))
}

func TestDecidingOnAPatch(t *testing.T) {
	create, edit, other := acting("App", "1", claim.FirstTarget), acting("App", "2", claim.SameTarget), acting("Other", "3", claim.FirstTarget)
	cdk := edit
	cdk.ID = "0b7c3f0e-5d0a-4a53-9c1e-7f2d6b8a9e41"
	for name, c := range map[string]struct {
		target         target
		actor          claim.Actor
		had, new, want string
	}{
		"a new patch":                  {showing("original"), create, "", "a", "configure a 1"},
		"one that changes nothing":     {showing("a"), create, "", "a", "adopt a 1"},
		"one that another has":         {showing("a", entryOf("a", other)), create, "", "a", "adopt a 1"},
		"an edit":                      {showing("a", entryOf("a", create)), edit, "a", "b", "configure b 1"},
		"no edit, despite drift":       {showing("drift", entryOf("a", create)), edit, "a", "a", "unchanged"},
		"no edit, but a lost record":   {showing("original"), edit, "a", "a", "configure a 1"},
		"no edit of CDK's patch":       {showing("a"), cdk, "a", "a", "unchanged"},
		"the rollback of a refusal":    {showing("a", entryOf("a", create)), edit, "b", "a", "unchanged a 1"},
		"a copy of the latest event":   {showing("a", entryOf("a", create)).after(create), create, "", "a", "unchanged"},
		"an edit that stopped halfway": {showing("original", entryOf("none", create)), edit, "none", "b", "configure b 1"},
	} {
		t.Run(name, func(t *testing.T) {
			u := update{target: c.target, actor: c.actor, old: setting(c.had), new: setting(c.new)}
			u.old.restore, u.actor.OldProperties = nil, create.Properties // a restore patch would need a dry run
			s, err := u.decide(t.Context())
			require.NoError(t, err)
			require.Equal(t, c.want, outcome(s))
			require.NotEmpty(t, s.Why)
		})
	}
}

func TestACopyOfAnEarlierEventIsStale(t *testing.T) {
	create, edit := acting("App", "1", claim.FirstTarget), acting("App", "2", claim.SameTarget)
	u := update{target: showing("b", entryOf("b", create, edit)).after(create, edit), actor: create, new: setting("a")}
	_, err := u.decide(t.Context())
	require.ErrorIs(t, err, claim.ErrOvertaken)
}

func TestDecidingOnARestore(t *testing.T) {
	app, other := acting("App", "1", claim.FirstTarget), acting("Other", "2", claim.FirstTarget)
	adopted, garbled := entryOf("a", app), showing("a")
	adopted.Adopted = true
	annotate(garbled.live, claim.PatchAnnotation, "{")
	for name, c := range map[string]struct {
		target target
		want   string
	}{
		"the last claim":       {showing("a", entryOf("a", app)), "prune original 0"},
		"a shared patch":       {showing("a", entryOf("a", app, other)), "release a 1"},
		"an adopted patch":     {showing("a", adopted), "release a 0"},
		"another's patch":      {showing("a", entryOf("a", other)), "leave"},
		"an unreadable record": {garbled, "leave"},
	} {
		t.Run(name, func(t *testing.T) {
			s, err := c.target.release(t.Context(), app, setting("a"))
			require.NoError(t, err)
			require.Equal(t, c.want, outcome(s))
		})
	}
}

// The target has no client, so a write would panic.
func TestAPendingWriteIsSettledInMemory(t *testing.T) {
	create := acting("App", "1", claim.FirstTarget)
	for status, want := range map[string]resource.Action{"before": resource.Leave, "after": resource.Prune} {
		target := showing("a")
		target.live.Object["status"] = status
		announced, err := json.Marshal(record{Version: version, Pending: &pending{
			Subresource: "status", Before: fingerprint(object{"status": "before"}, "status"),
			Next: &record{Version: version, Patches: []*entry{entryOf("a", create)}},
		}})
		require.NoError(t, err)
		annotate(target.live, claim.PatchAnnotation, string(announced))
		s, err := target.release(t.Context(), create, setting("a"))
		require.NoError(t, err)
		require.Equal(t, want, s.Action)
		require.Equal(t, status == "after", target.settled)
	}
}
