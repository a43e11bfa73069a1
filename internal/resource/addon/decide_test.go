package addon

import (
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/eks/types"
	"github.com/stretchr/testify/require"

	claim "github.com/cfnkube/cfnkube/internal/oldclaim"
	"github.com/cfnkube/cfnkube/internal/resource"
	"github.com/cfnkube/cfnkube/pkg/cfnresponse"
)

// The claims in these tables have seen the requests "earlier" and "this", the second being the event under test.
var earlier, this = claim.Digest("earlier"), claim.Digest("this")

// deciding is an event from the properties "old" to "new", on an add-on with the given claims. It has no client.
func deciding(t *testing.T, aim claim.Aim, mine, theirs string) (*operation, *types.Addon, *ledger) {
	o := &operation{properties: properties{target: target{name: "coredns"}, digest: "new", tags: map[string]string{}, Wait: true}}
	event := cfnresponse.Event{StackID: "shop", LogicalResourceID: "App", RequestID: "this"}
	o.actor = claim.Actor{Event: event, ID: o.id(), Properties: o.digest, Aim: aim}
	if aim == claim.Same {
		o.old.digest = "old"
	}
	live := &types.Addon{Status: types.AddonStatusActive, AddonVersion: new("v2"), Tags: map[string]string{}}
	for key, fields := range map[string]string{claimKey(o.actor): mine, claimPrefix + "0:0:other/Theirs": theirs} {
		if fields != "" {
			live.Tags[key] = "v=1 " + fields
		}
	}
	l, err := readLedger(live.Tags, o.actor, o.id(), true)
	require.NoError(t, err)
	return o, live, l
}

func TestCourse(t *testing.T) {
	for name, c := range map[string]struct {
		aim  claim.Aim
		mine string
		want course
	}{
		"forward":                         {claim.Same, "c=old:v2 r=" + earlier, course{}},
		"a lost claim":                    {claim.Same, "", course{}},
		"a return":                        {claim.Same, "c=old:v2 p=new:v1 r=" + earlier, course{version: "v1", returning: true}},
		"a return after a failure":        {claim.Same, "c=old:v2 p=new:v1 r=" + earlier + "-", course{version: "v1", returning: true, afterFailure: true}},
		"a return past another's upgrade": {claim.Same, "c=old:v0 p=new:v1 r=" + earlier, course{returning: true}},
		"the rollback of a refusal":       {claim.Same, "c=new:v2 r=" + earlier, course{idle: true}},
		"the rollback of a move":          {claim.Back, "c=new:v2 r=" + earlier, course{idle: true}},
		"a copy of a rollback":            {claim.Same, "u=1 c=new:v1 p=old r=" + this, course{version: "v1", returning: true, afterFailure: true}},
		"a copy of a return":              {claim.Same, "b=1 c=new:v1 p=old:v2 r=" + this, course{version: "v1", returning: true}},
		"a copy of a Create":              {claim.Fresh, "c=new:v1 r=" + this, course{version: "v1"}},
		"a new life with old properties":  {claim.Fresh, "c=old:v2 p=new:v1 r=" + earlier, course{}},
	} {
		o, _, l := deciding(t, c.aim, c.mine, "")
		require.Equal(t, c.want, o.course(l, "v2"), name)
	}
}

func TestDecidingOnAnAddonThatExists(t *testing.T) {
	for name, c := range map[string]struct {
		aim          claim.Aim
		mine, theirs string
		status       types.AddonStatus
		adopt        bool
		want         resource.Action
		adopted      bool
		refusal      string
	}{
		"nobody's":                 {refusal: "it already exists; set Adopt"},
		"another's":                {theirs: "r=0", refusal: "claimed by Theirs in stack other"},
		"adopted":                  {adopt: true, want: resource.Adopt, adopted: true},
		"shared":                   {theirs: "r=0", adopt: true, want: resource.Adopt},
		"a lost claim":             {aim: claim.Same, want: resource.Unchanged, adopted: true},
		"being deleted":            {status: types.AddonStatusDeleting, want: resource.Create},
		"a late copy":              {mine: "r=" + this + "." + earlier, want: resource.Unchanged},
		"a late copy of a failure": {mine: "r=" + this + "-." + earlier, refusal: claim.ErrFailedBefore.Error()},
		"its own failed creation":  {aim: claim.Same, mine: "c=old", status: types.AddonStatusCreateFailed, want: resource.Replace},
		"a shared failed creation": {mine: "c=old", theirs: "r=0", status: types.AddonStatusCreateFailed, refusal: "not this resource's alone"},
		"a foreign failure":        {adopt: true, status: types.AddonStatusCreateFailed, refusal: "not this resource's alone"},
	} {
		t.Run(name, func(t *testing.T) {
			o, live, l := deciding(t, c.aim, c.mine, c.theirs)
			o.Adopt, live.Status = c.adopt, c.status
			s, err := o.decide(t.Context(), live, l)
			if c.refusal != "" {
				require.ErrorContains(t, err, c.refusal)
				return
			}
			require.NoError(t, err)
			require.Equal(t, c.want, s.Action)
			require.Equal(t, c.adopted, l.Adopted)
		})
	}
}

func TestDecidingOnADelete(t *testing.T) {
	for name, c := range map[string]struct {
		mine, theirs string
		want         resource.Action
	}{
		"the last claim": {"c=new", "", resource.Prune},
		"a shared one":   {"c=new", "r=0", resource.Release},
		"an adopted one": {"a=1", "", resource.Release},
		"another's":      {"", "r=0", resource.Leave},
		"nobody's":       {"", "", resource.Leave},
	} {
		o, live, l := deciding(t, claim.Fresh, c.mine, c.theirs)
		require.Equal(t, c.want, o.decideDelete(live, l).Action, name)
	}
}
