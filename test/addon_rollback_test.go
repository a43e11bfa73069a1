package test

import (
	"maps"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/cfnkube/cfnkube/internal/sandbox/cfn"
	"github.com/cfnkube/cfnkube/internal/sandbox/localaws"
)

// takingDNS adopts coredns, and replaces every setting of theirDNS.
func (w *world) takingDNS() cfn.Resource {
	return w.addon("coredns", "Adopt", true, "AddonVersion", "latest", "ConfigurationValues", map[string]any{"replicaCount": 2},
		"ServiceAccountRoleArn", roleTwo, "PodIdentityAssociations", podIdentities("coredns", roleTwo),
		"Tags", map[string]any{"theirs": "2", "ours": "1"})
}

// whenTaken gives that outcome to the update that takingDNS starts.
func (w *world) whenTaken(outcome localaws.Outcome) {
	w.onAddon(func(r localaws.AddonRequest) localaws.Outcome {
		if r.Role == roleTwo {
			return outcome
		}
		return localaws.Outcome{}
	})
}

var failsApplied = localaws.Outcome{Fails: true, Applied: true, Issues: fieldConflict}

func TestAddonIsPutBackAfterAFailedAdoption(t *testing.T) {
	inBothModes(t, func(t *testing.T, s setup) {
		w := addonWorld(t, s)
		theirs := w.theirDNS()
		w.whenTaken(failsApplied)
		require.Contains(t, w.refuse(w.takingDNS()), "ConfigurationConflict")
		require.Equal(t, theirs, w.liveAddon("coredns"), "a Create")

		w.deploy(w.addon(ebsDriver))
		w.refuse(w.takingDNS())
		require.Equal(t, theirs, w.liveAddon("coredns"), "a change of target")

		w.deploy(w.addon("coredns", "Adopt", true))
		w.refuse(w.takingDNS())
		w.destroy()
		require.Equal(t, theirs, w.liveAddon("coredns"), "an Update that replaces what no template listed")
		require.NotContains(t, w.log(), `"level":"WARN"`)
		require.NotContains(t, w.log(), "replicaCount")
	})
}

func TestAddonIsPutBackOnlyWhereItHoldsOurValue(t *testing.T) {
	w := addonWorld(t, setup{env: patient})
	want := w.theirDNS()
	w.whenTaken(localaws.Outcome{Issues: []localaws.Issue{{Code: "ClusterUnreachable"}}})
	var claims map[string]string
	edited := make(chan struct{})
	go func() {
		defer close(edited)
		eventually(t, func() bool { return w.liveAddon("coredns").Status == "DEGRADED" })
		w.editDNS(func(a *localaws.Addon) {
			claims = maps.Clone(a.Tags)
			a.Status, a.Configuration, a.Tags["ours"] = "UPDATE_FAILED", "replicaCount: 9", "edited"
		})
	}()
	w.refuse(w.takingDNS())
	<-edited
	want.Configuration, want.Tags["ours"] = "replicaCount: 9", "edited"
	require.Equal(t, want, w.liveAddon("coredns"))
	for _, value := range claims {
		require.NotRegexp(t, "replicaCount|role/", value)
	}
}

func TestAddonIsPutBackAfterItsTimeout(t *testing.T) {
	t.Parallel()
	for name, timeout := range map[string]time.Duration{"in one invocation": time.Minute, "in several": 3 * time.Second} {
		t.Run(name, func(t *testing.T) {
			w := addonWorld(t, setup{env: patient, timeout: timeout})
			theirs := w.theirDNS()
			// The second TagResource puts the tags back, and the update then goes on for a while.
			w.whenTaken(localaws.Outcome{Until: w.untilCalls("eks:TagResource", 2), Takes: 8 * time.Second})
			require.Contains(t, w.refuse(with(w.takingDNS(), "Timeout", 4)), "Timeout (4s) has passed")
			require.Equal(t, theirs, w.liveAddon("coredns"))
		})
	}
}

func TestAddonLeavesTimeForPuttingBack(t *testing.T) {
	w := addonWorld(t, setup{env: patient})
	theirs := w.theirDNS()
	w.whenTaken(localaws.Outcome{Until: w.untilCalls("eks:TagResource", 2)})
	require.Contains(t, w.refuse(with(w.takingDNS(), "ServiceTimeout", 25)), "the time is up")
	require.Equal(t, theirs, w.liveAddon("coredns"))
}

func TestAddonWarnsWhereItCannotPutBack(t *testing.T) {
	w := addonWorld(t)
	w.theirDNS()
	w.onAddon(func(r localaws.AddonRequest) localaws.Outcome {
		return localaws.Outcome{Fails: true, Applied: r.Role == roleTwo, Issues: fieldConflict}
	})
	w.refuse(w.takingDNS())
	require.Contains(t, w.log(), "could not put back what the failed event had changed")
	require.Equal(t, map[string]string{"theirs": "1"}, w.liveAddon("coredns").Tags)
}

// killAtCall sends an event whose function dies at a call, and gives the world another function.
func (w *world) killAtCall(action string, event cfn.Event) {
	dying := w.function
	stop := box.AWS.Fail(func(call localaws.Call) *localaws.Error {
		if !w.concerns(call) || call.Action != action {
			return nil
		}
		dying.Close()
		return &localaws.Error{Status: 503, Code: "ServiceUnavailableException"}
	})
	answer, err := w.Provider.Send(w.t.Context(), event)
	stop()
	require.False(w.t, err == nil && answer.OK(), "the function survived")
	w.function = w.start(setup{function: "addon", env: []string{"CFNKUBE_MODE=direct"}})
	w.Provider.Function = earlierCode{w.function, dying.ARN()}
}

func TestAddonDoesNotClaimToPutBackWhatAKilledDeliveryHadReplaced(t *testing.T) {
	w := addonWorld(t)
	w.theirDNS()
	taker := w.addon("coredns", "Adopt", true, "ConfigurationValues", map[string]any{"replicaCount": 2})
	create := w.event("Create", taker, "")
	w.whenAddon("UpdateAddon", failsApplied)
	w.killAtCall("eks:DescribeUpdate", create)
	answer := w.send(create)
	require.False(t, answer.OK())
	require.True(t, w.send(w.event("Delete", taker, answer.PhysicalResourceID)).OK())
	require.NotContains(t, w.log(), "put back what the event had changed")
	require.Contains(t, w.log(), "released the add-on, with its settings as they are")
}

func TestAddonThatIsRenamedAndEditedAtOnce(t *testing.T) {
	w := addonWorld(t)
	const warning = "the add-on keeps the settings that this resource gave it"
	w.deploy(w.addon("coredns", "ConfigurationValues", "replicaCount: 3"))
	w.whenTaken(failsApplied)
	w.refuse(named("B", w.takingDNS()))
	require.Equal(t, []string{dnsDefault, "replicaCount: 3"}, []string{w.liveAddon("coredns").Version, w.liveAddon("coredns").Configuration})
	require.NotContains(t, w.log(), warning)

	w.onAddon(nil)
	w.rollBack(named("B", w.takingDNS()))
	require.Contains(t, w.log(), warning)
}

// The claim is written, and the function dies before it starts the update.
func TestAddonUpdateThatIsKilledClearsNothingInItsRollback(t *testing.T) {
	w := addonWorld(t)
	theirs, adopter := w.theirDNS(), w.addon("coredns", "Adopt", true)
	w.deploy(adopter)
	id := w.Answer("App").PhysicalResourceID
	require.True(t, w.send(w.updateEvent(adopter, w.takingDNS(), id)).OK())
	w.editDNS(func(a *localaws.Addon) {
		tags := a.Tags
		*a, tags["theirs"] = theirs, "1"
		a.Tags = tags
	})
	require.True(t, w.send(w.updateEvent(w.takingDNS(), adopter, id)).OK())
	w.destroy()
	require.Equal(t, theirs, w.liveAddon("coredns"))
}

func TestAddonIsRolledBackWhereItMayNotBeTagged(t *testing.T) {
	w := addonWorld(t)
	w.deploy(w.addon("coredns"))
	w.denyCalls("eks:TagResource")
	require.Contains(t, w.refuse(w.addon("coredns", "AddonVersion", "latest")), "eks:TagResource")
}

func TestAddonIsFollowedToARestoredCluster(t *testing.T) {
	underEitherRelease(t, "addon", func(t *testing.T, w *world, deployFirst func(cfn.Resource)) {
		r, restored := w.addon("coredns"), w.name+"-restored"
		deployFirst(r)
		box.AWS.PutCluster(localaws.Cluster{Name: restored})
		box.AWS.PutAddon(restored, w.liveAddon("coredns"))
		moved := with(r, "ClusterName", restored)
		w.refuse(with(moved, "AddonVersion", "v9"))
		w.rollBack(moved)
		w.deploy(moved)
		require.Zero(t, w.liveAddon("coredns"))
		w.destroy()
		require.Empty(t, box.AWS.AddonRequests(restored))
	})
}

func TestAddonNotesOfAnEarlierReleaseAreClearedAway(t *testing.T) {
	w := addonWorld(t)
	theirs, adopter := w.theirDNS(), w.addon("coredns", "Adopt", true)
	leaveNote := func() {
		w.editDNS(func(a *localaws.Addon) { a.Tags["cfnkube:released:d2e9aed0ba08"] = "v=1 l=47bc8561a482 x=2af83c65dbc5" })
	}
	leaveNote()
	w.deploy(adopter)
	w.deploy(named("B", adopter))
	require.Equal(t, theirs.Tags, w.corednsTags())
	require.Len(t, w.liveAddon("coredns").Tags, 2)
	leaveNote()
	w.destroy()
	require.Equal(t, theirs, w.liveAddon("coredns"))
}

func TestAddonThatADeletedStackOfTheSameNameHolds(t *testing.T) {
	w := addonWorld(t)
	retained := w.addon("coredns")
	retained.Retain = true
	w.deploy(retained)
	w.destroy()
	w.Stack = cfn.NewStack(w.name, w.Provider)
	require.Regexp(t, "a deleted stack that had this one's name.*DeleteAdopted.*set Adopt", w.refuse(w.addon("coredns")))
}
