package patch

import (
	"encoding/json"
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/cfnkube/cfnkube/internal/cluster/fielddiff"
	claim "github.com/cfnkube/cfnkube/internal/oldclaim"
	"github.com/cfnkube/cfnkube/internal/resource"
	"github.com/cfnkube/cfnkube/pkg/cfnresponse"
)

// setting is a merge patch with a restore patch, which can be decided on without a cluster.
func setting(value string) properties {
	set := func(value string) *document { return &document{kind: merge, body: object{"data": object{"v": value}}} }
	return properties{apply: set(value), restore: set("original")}
}

func acting(name, request string, aim claim.Aim) claim.Actor {
	event := cfnresponse.Event{StackID: "shop", LogicalResourceID: name, RequestID: request, RequestType: cfnresponse.Update}
	return claim.Actor{Event: event, ID: "cfnkube:target:" + name, Aim: aim}
}

func entryOf(value string, writers ...claim.Actor) *entry {
	e := &entry{Digest: setting(value).digest(), Remembers: true}
	for _, writer := range writers {
		e.Claims.Stamp(writer)
	}
	return e
}

func holding(value string, entries ...*entry) target {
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
	create, edit, other := acting("App", "1", claim.Fresh), acting("App", "2", claim.Same), acting("Other", "3", claim.Fresh)
	cdk := edit
	cdk.ID = "0b7c3f0e-5d0a-4a53-9c1e-7f2d6b8a9e41"
	for name, c := range map[string]struct {
		target         target
		actor          claim.Actor
		had, new, want string
	}{
		"a new patch":                 {holding("original"), create, "", "a", "configure a 1"},
		"one that changes nothing":    {holding("a"), create, "", "a", "adopt a 1"},
		"one that another has":        {holding("a", entryOf("a", other)), create, "", "a", "adopt a 1"},
		"an edit":                     {holding("a", entryOf("a", create)), edit, "a", "b", "configure b 1"},
		"no edit, despite drift":      {holding("drift", entryOf("a", create)), edit, "a", "a", "unchanged"},
		"no edit, but a lost record":  {holding("original"), edit, "a", "a", "configure a 1"},
		"no edit of CDK's patch":      {holding("a"), cdk, "a", "a", "unchanged"},
		"the rollback of a refusal":   {holding("a", entryOf("a", create)), edit, "b", "a", "unchanged a 1"},
		"a copy of the latest event":  {holding("a", entryOf("a", create)), create, "", "a", "unchanged"},
		"a copy of an earlier event":  {holding("b", entryOf("b", create, edit)), create, "", "a", "unchanged"},
		"a copy that stopped halfway": {holding("original", entryOf("none", edit)), edit, "none", "b", "configure b 1"},
	} {
		t.Run(name, func(t *testing.T) {
			u := update{target: c.target, actor: c.actor, had: setting(c.had), new: setting(c.new)}
			u.had.restore = nil // which would need a dry run
			s, err := u.decide(t.Context())
			require.NoError(t, err)
			require.Equal(t, c.want, outcome(s))
			require.NotEmpty(t, s.Why)
		})
	}
}

func TestDecidingOnARestore(t *testing.T) {
	app, other := acting("App", "1", claim.Fresh), acting("Other", "2", claim.Fresh)
	adopted, garbled := entryOf("a", app), holding("a")
	adopted.Adopted = true
	annotate(garbled.live, claim.PatchAnnotation, "{")
	for name, c := range map[string]struct {
		target target
		want   string
	}{
		"the last claim":       {holding("a", entryOf("a", app)), "prune original 0"},
		"a shared patch":       {holding("a", entryOf("a", app, other)), "release a 1"},
		"an adopted patch":     {holding("a", adopted), "release a 0"},
		"another's patch":      {holding("a", entryOf("a", other)), "leave"},
		"an unreadable record": {garbled, "leave"},
	} {
		t.Run(name, func(t *testing.T) {
			s, err := c.target.restore(t.Context(), app, setting("a"))
			require.NoError(t, err)
			require.Equal(t, c.want, outcome(s))
		})
	}
}

// The target has no client, so a write would panic.
func TestAPendingWriteIsSettledInMemory(t *testing.T) {
	create := acting("App", "1", claim.Fresh)
	for status, want := range map[string]resource.Action{"before": resource.Leave, "after": resource.Prune} {
		target := holding("a")
		target.live.Object["status"] = status
		announced, err := json.Marshal(record{Version: version, Pending: &pending{
			Subresource: "status", Before: fingerprint(object{"status": "before"}, "status"),
			Next: &record{Version: version, Patches: []*entry{entryOf("a", create)}},
		}})
		require.NoError(t, err)
		annotate(target.live, claim.PatchAnnotation, string(announced))
		s, err := target.restore(t.Context(), create, setting("a"))
		require.NoError(t, err)
		require.Equal(t, want, s.Action)
		require.Equal(t, status == "after", target.settled)
	}
}
