package test

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/cfnkube/cfnkube/internal/sandbox/localaws"
)

const selfInvoke = "lambda:InvokeFunction"

// brief is a function whose invocations end long before the work does.
var brief = setup{timeout: 5 * time.Second}

// The provider refuses any event that does not get exactly one answer.
func TestAddonContinuesInNewInvocations(t *testing.T) {
	w := addonWorld(t, brief)
	w.whenAddon("CreateAddon", localaws.Outcome{Until: w.untilCalls(selfInvoke, 2)})
	w.deploy(w.addon("coredns"))
	require.Equal(t, "ACTIVE", w.Answer("App").Data["Status"])

	w.whenAddon("UpdateAddon", localaws.Outcome{Until: w.untilCalls(selfInvoke, 1), Fails: true, Issues: fieldConflict})
	require.Contains(t, w.refuse(w.addon("coredns", "AddonVersion", "latest")), "ended as Failed: ConfigurationConflict")

	w.whenAddon("DeleteAddon", localaws.Outcome{Until: w.untilCalls(selfInvoke, 1)})
	require.True(t, w.send(w.event("Delete", w.addon("coredns", "IgnoreDeleteErrors", true), w.name+":coredns")).OK())
	require.Zero(t, w.liveAddon("coredns"))
	require.Len(t, box.AWS.AddonRequests(w.name), 3)
	require.NotContains(t, w.log(), "X-Amz-Signature")
	require.NotContains(t, w.log(), `"level":"WARN"`)
}

func TestAddonContinuationEnds(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		properties []any
		framework  bool
		denied     bool
		reason     string
	}{
		"at Timeout":             {properties: []any{"Timeout", 6}, reason: "Timeout (6s) has passed"},
		"at ServiceTimeout":      {properties: []any{"ServiceTimeout", 8}, reason: "ServiceTimeout (8s) is used up"},
		"behind the framework":   {framework: true, reason: "provider framework allows one invocation only"},
		"without the permission": {denied: true, reason: "allow the function's role lambda:InvokeFunction"},
		"with too large an event": {
			properties: []any{"ConfigurationValues", map[string]any{"corefile": strings.Repeat("x", 1<<20)}}, reason: "RequestEntityTooLarge"},
	} {
		t.Run(name, func(t *testing.T) {
			w := addonWorld(t, setup{timeout: brief.timeout, framework: test.framework})
			w.whenAddon("CreateAddon", localaws.Outcome{Takes: time.Hour})
			if test.denied {
				w.denyCalls(selfInvoke)
			}
			reason := w.refuse(w.addon("coredns", test.properties...))
			require.Contains(t, reason, "still CREATING")
			require.Contains(t, reason, test.reason)
			require.Equal(t, test.framework, len(w.ownCalls(selfInvoke)) == 0)
			require.True(t, w.addonRequests("DeleteAddon")[0].Preserve)
		})
	}
}
