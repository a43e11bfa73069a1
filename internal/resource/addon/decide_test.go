package addon

import (
	"cmp"
	"fmt"
	"strings"
	"testing"

	"github.com/aws/aws-sdk-go-v2/service/eks/types"
	"github.com/stretchr/testify/require"

	"github.com/cfnkube/cfnkube/internal/claim"
	"github.com/cfnkube/cfnkube/internal/ledger"
	"github.com/cfnkube/cfnkube/internal/resource"
	"github.com/cfnkube/cfnkube/pkg/cfnresponse"
)

// The claims in these tables have seen the requests "earlier" and "this", the second being the event under test.
var earlier, this = claim.Digest("earlier"), claim.Digest("this")

const testID = "live:coredns"

// deciding is an event on an add-on with the given claims. An Update goes from the properties "old" to "new". It has no client.
func deciding(t *testing.T, event cfnresponse.Event, mine, theirs string) (*operation, *types.Addon, *ownership) {
	event.StackID, event.LogicalResourceID, event.RequestID = "shop", "App", "this"
	o := &operation{properties: properties{digest: "new", tags: map[string]string{}, Wait: true}}
	o.target, _ = targetOf(testID)
	o.req.Event, o.actor = event, claim.Actor{Event: event, ID: testID, Properties: o.digest}
	switch event.RequestType {
	case cfnresponse.Update:
		o.old.digest, o.actor.OldProperties, o.actor.Target = "old", "old", claim.SameTarget
	case cfnresponse.Delete:
		o.actor = deleterOf(event)
	}
	live := &types.Addon{Status: types.AddonStatusActive, AddonVersion: new("v2"), Tags: map[string]string{}}
	for key, fields := range map[string]string{claimKey(o.actor): mine, claimPrefix + "0:0:other/Theirs": theirs} {
		if fields != "" {
			live.Tags[key] = "v=1 " + fields
		}
	}
	own, err := readOwnership(live.Tags, o.actor, testID)
	require.NoError(t, err)
	return o, live, own
}

func TestRememberedVersion(t *testing.T) {
	const today = " h=zzzzzz"
	for name, c := range map[string]struct{ mine, want string }{
		"going forward":                        {"c=old:v2 f=old k=f s=d", ""},
		"a return":                             {"c=old:v2 f=old g=new:v1 k=f s=d" + today, "v1"},
		"a return after a failure":             {"c=old:v3 f=new:v1 y=1 k=f s=f", "v1"},
		"a return past a failure":              {"c=bad:v3 f=old:v2 g=new:v1 y=1 k=f s=f" + today, "v1"},
		"a return past someone else's upgrade": {"c=old:v0 f=old g=new:v1 k=f s=d" + today, ""},
		"another try at what failed":           {"c=new:v3 f=old:v2 y=1 k=f s=f r=" + earlier, ""},
		"a copy":                               {"c=new:v3 f=old:v2 y=1 k=f s=o r=" + this, "v3"},
	} {
		o, _, own := deciding(t, cfnresponse.Event{RequestType: cfnresponse.Update}, c.mine, "")
		d := own.ledger.Decide(o.actor)
		o.actor.Returning = d.Kind == ledger.Return
		require.Equal(t, c.want, o.rememberedVersion(own.history, d, "v2"), name)
	}
}

func TestDecidingOnAnAddonThatExists(t *testing.T) {
	for name, c := range map[string]struct {
		request      cfnresponse.RequestType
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
		"a lost claim":             {request: cfnresponse.Update, want: resource.Unchanged, adopted: true},
		"being deleted":            {status: types.AddonStatusDeleting, want: resource.Create},
		"a copy of a success":      {mine: "k=f s=d r=" + this, want: resource.Unchanged},
		"a stale event":            {mine: "k=f s=d r=" + this + "." + earlier, refusal: claim.ErrOvertaken.Error()},
		"its own failed creation":  {request: cfnresponse.Update, mine: "c=old", status: types.AddonStatusCreateFailed, want: resource.Replace},
		"a shared failed creation": {mine: "c=old", theirs: "r=0", status: types.AddonStatusCreateFailed, refusal: "not this resource's alone"},
		"a foreign failure":        {adopt: true, status: types.AddonStatusCreateFailed, refusal: "not this resource's alone"},
	} {
		t.Run(name, func(t *testing.T) {
			o, live, own := deciding(t, cfnresponse.Event{RequestType: cmp.Or(c.request, cfnresponse.Create)}, c.mine, c.theirs)
			o.Adopt, live.Status = c.adopt, c.status
			s, err := o.decide(t.Context(), live, own)
			if c.refusal != "" {
				require.ErrorContains(t, err, c.refusal)
				return
			}
			require.NoError(t, err)
			require.Equal(t, c.want, s.Action)
			require.Equal(t, c.adopted, own.Adopted)
		})
	}
}

func TestDecidingOnADelete(t *testing.T) {
	const invented = "shop-App-1A2B3C"
	for name, c := range map[string]struct {
		id, failedCreate string
		mine, theirs     string
		want             resource.Action
	}{
		"the last claim":                   {mine: "c=new", want: resource.Prune},
		"a shared one":                     {mine: "c=new", theirs: "r=0", want: resource.Release},
		"an adopted one":                   {mine: "a=1", want: resource.Release},
		"another's":                        {theirs: "r=0", want: resource.Leave},
		"nobody's":                         {want: resource.Leave},
		"a cancelled Create":               {id: invented, mine: "n=1 k=f s=o r=" + earlier, want: resource.Prune},
		"one that had just succeeded":      {id: invented, mine: "f=new n=1 k=f s=d r=" + earlier, want: resource.Prune},
		"one that never came to the claim": {id: invented, mine: "f=old k=f s=d r=" + earlier, want: resource.Leave},
		"a failed Create":                  {failedCreate: "earlier", mine: "n=1 k=f s=f r=" + earlier, want: resource.Prune},
		"one over a retained claim":        {failedCreate: "earlier", mine: "e=1 f=old n=1 k=f s=f r=" + earlier, want: resource.Release},
		"one over another that failed":     {failedCreate: "earlier", mine: "e=1 n=1 k=f s=f r=" + earlier, want: resource.Prune},
		"one that a success has followed":  {failedCreate: "first", mine: "f=new n=1 k=f s=d r=" + earlier, want: resource.Leave},
	} {
		event := cfnresponse.Event{RequestType: cfnresponse.Delete, PhysicalResourceID: cmp.Or(c.id, testID), FailedCreate: c.failedCreate}
		o, live, own := deciding(t, event, c.mine, c.theirs)
		s, err := o.decideDelete(live, own)
		require.NoError(t, err, name)
		require.Equal(t, c.want, s.Action, name)
	}
}

func TestTheClaimTagKeepsWhatIsMostNeeded(t *testing.T) {
	digest := claim.Digest
	for name, c := range map[string]struct {
		version                  string
		given                    int
		requests, kept, versions int
	}{
		"a short version":       {version: "v1", requests: 2, versions: 3},
		"a real one":            {version: "v1.34.0-minimal-eksbuild.12", given: 1, requests: 1, kept: 1, versions: 3},
		"many tags":             {version: "v1", given: 50, requests: 1, kept: 12, versions: 3},
		"a long version":        {version: strings.Repeat("1", 40), requests: 1, versions: 2},
		"the longest permitted": {version: strings.Repeat("1", 64), given: 50, requests: 1},
	} {
		t.Run(name, func(t *testing.T) {
			o, _, own := deciding(t, cfnresponse.Event{RequestType: cfnresponse.Create}, "a=1 e=1 o=1 i="+digest("i"), "")
			own.actor = o.actor.At("here")
			own.written, own.updating = digest("c"), true
			own.versions = map[string]string{digest("c"): c.version, digest("f"): c.version, digest("g"): c.version}
			own.ledger = ledger.Ledger{
				ID: testID, New: true, InForce: digest("f"), Before: digest("g"), Changed: 1798890000,
				Latest:  ledger.Entry{Request: this, Date: 1798890001, Kind: ledger.Return, State: ledger.Open},
				Earlier: []string{digest("0"), earlier}, Stopping: earlier,
			}
			for i := range c.given {
				own.given = append(own.given, digest(fmt.Sprint(i))[:6])
			}
			require.LessOrEqual(t, len(own.encode()), maxTagValue)

			read, err := readOwnership(own.saved().set, own.actor, testID)
			require.NoError(t, err)
			own.ledger.Earlier = own.ledger.Earlier[2-c.requests:]
			require.Equal(t, own.ledger, read.ledger)
			require.Equal(t, strings.Join(own.given[:c.kept], "."), strings.Join(read.given, "."))
			require.Len(t, read.versions, c.versions)
			require.Equal(t, own.encode(), read.encode())
		})
	}
}
