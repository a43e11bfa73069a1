package test

import (
	"maps"
	"strings"
	"sync/atomic"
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
			// The third TagResource puts the tags back, and the update then goes on for a while.
			w.whenTaken(localaws.Outcome{Until: w.untilCalls("eks:TagResource", 3), Takes: 8 * time.Second})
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

func TestAddonDoesNotClaimToPutBackWhatAKilledDeliveryHadReplaced(t *testing.T) {
	w := addonWorld(t)
	w.theirDNS()
	taker := w.addon("coredns", "Adopt", true, "ConfigurationValues", map[string]any{"replicaCount": 2})
	create := w.event("Create", taker, "")
	require.True(t, w.send(create).OK())
	w.editDNS(func(a *localaws.Addon) { a.Status = "UPDATE_FAILED" }) // as the update of a function that died would end
	w.whenAddon("UpdateAddon", failsApplied)
	answer := w.send(create)
	require.False(t, answer.OK())
	require.True(t, w.send(w.event("Delete", taker, answer.PhysicalResourceID)).OK())
	require.NotContains(t, w.log(), "put back what the event had changed")
	require.Contains(t, w.log(), "keeps the settings that this resource gave it")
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

func TestLateCopiesOfAnAddonChangeNothing(t *testing.T) {
	t.Parallel()
	refused := func(w *world, r cfn.Resource) {
		defer box.AWS.Fail(func(call localaws.Call) *localaws.Error {
			if call.Action == "eks:DescribeCluster" && w.concerns(call) {
				return &localaws.Error{Status: 400, Code: "InvalidRequestException", Message: "not now"}
			}
			return nil
		})()
		w.refuse(r)
	}
	latest := func(w *world) cfn.Resource { return w.addon("coredns", "Adopt", true, "AddonVersion", "latest") }
	for name, history := range map[string]func(w *world){
		"a rename":                func(w *world) { w.deploy(named("B", latest(w))) },
		"a rename there and back": func(w *world) { w.deploy(named("B", latest(w))); w.deploy(latest(w)) },
		"a rename rolled back":    func(w *world) { w.rollBack(named("B", latest(w))) },
		"an edit rolled back":     func(w *world) { w.rollBack(latest(w)) },
		"a move rolled back":      func(w *world) { w.rollBack(w.addon(ebsDriver)) },
		"a refused edit":          func(w *world) { refused(w, latest(w)) },
		"a refused rename":        func(w *world) { refused(w, named("B", latest(w))) },
		"a refused move":          func(w *world) { refused(w, w.addon(ebsDriver)) },
		"a refused move, and then one that succeeds": func(w *world) {
			refused(w, w.addon(ebsDriver))
			w.deploy(w.addon(ebsDriver))
			w.Steps = w.Steps[1:] // the Create names only an add-on that has gone
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := addonWorld(t)
			w.deploy(w.addon("coredns", "Adopt", true))
			history(w)
			w.replay(w.Steps, func() any { return []any{w.liveAddon("coredns"), w.liveAddon(ebsDriver)} })
			w.destroy()
			require.Zero(t, w.liveAddon("coredns"))
			require.Zero(t, w.liveAddon(ebsDriver))
		})
	}
}

func TestACopyOfAnAddonsCreateLeavesALaterHoldersSettings(t *testing.T) {
	underEitherRelease(t, "addon", func(_ *testing.T, w *world, deployFirst func(cfn.Resource)) {
		s := corednsSubject(w)
		deployFirst(s.resource(0, "1"))
		other := w.otherStack()
		other.deploy(s.adopt(s.resource(0, "2")))
		w.replay(w.Steps, func() any { return s.state(0) })
		other.destroy()
		w.replay(w.Steps, func() any { return s.state(0) })
	})
}

func TestAddonKnowsALateCopyThoughItsDeleteEndedWithTheClaim(t *testing.T) {
	w := addonWorld(t)
	w.deploy(w.addon("coredns", "Adopt", true, "AddonVersion", dnsOld))
	create := w.lastStep().Event
	var released atomic.Bool
	stop := box.AWS.Fail(func(call localaws.Call) *localaws.Error {
		if w.concerns(call) && call.Action == "eks:TagResource" && released.Load() {
			return &localaws.Error{Status: 400, Code: "BadRequestException", Message: "as if the function had died"}
		}
		released.CompareAndSwap(false, w.concerns(call) && call.Action == "eks:UntagResource")
		return nil
	})
	w.deploy(named("B", w.addon("coredns", "Adopt", true, "AddonVersion", dnsLatest)))
	stop()
	require.True(t, released.Load())
	require.True(t, w.send(create).OK())
	require.Equal(t, dnsLatest, w.liveAddon("coredns").Version)
}

func TestAddonNotesGiveWayAndGoWithTheLastClaim(t *testing.T) {
	w := addonWorld(t)
	theirs, tags := w.theirDNS(), map[string]any{}
	w.deploy(w.addon("coredns", "Adopt", true))
	w.deploy(named("B", w.addon("coredns", "Adopt", true)))
	require.Len(t, w.liveAddon("coredns").Tags, 3)
	require.JSONEq(t, `{"theirs":"1"}`, w.Answer("B").Data["TagsAll"])
	for i := range 48 {
		tags[strings.Repeat("k", i+1)] = "x"
	}
	w.rollBack(named("B", w.addon("coredns", "Adopt", true, "Tags", tags)))
	w.deploy(w.addon("coredns", "Adopt", true))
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

func TestALateCopyOfAnAddonsUpdateThatWasKilledBeforeItBeganFails(t *testing.T) {
	w := addonWorld(t, setup{framework: true})
	s := corednsSubject(w)
	w.deploy(s.resource(0, "1"))
	before, after, id, dying := s.resource(0, "1"), s.resource(0, "2"), w.Answer("App").PhysicalResourceID, w.function
	update := w.updateEvent(before, after, id)
	stop := box.AWS.Fail(func(call localaws.Call) *localaws.Error {
		if !w.concerns(call) || call.Action != "eks:UpdateAddon" {
			return nil
		}
		dying.Close()
		return &localaws.Error{Status: 503, Code: "ServiceUnavailableException"}
	})
	answer, err := w.Provider.Send(t.Context(), update)
	stop()
	require.False(t, err == nil && answer.OK(), "the function survived")
	w.function = w.start(setup{function: "addon"})
	w.Provider.Function = w.function
	require.True(t, w.send(w.updateEvent(after, before, id)).OK())
	require.Contains(t, w.send(update).Reason, "failed before")
	require.Equal(t, "1", s.state(0))
}

func TestALateCopyOfAnAddonsMoveThatWasKilledMakesNothing(t *testing.T) {
	w := addonWorld(t, setup{framework: true})
	before, after := w.addon("coredns"), w.addon(ebsDriver)
	w.deploy(before)
	id, dying := w.Answer("App").PhysicalResourceID, w.function
	move := w.updateEvent(before, after, id)
	w.onAddon(func(localaws.AddonRequest) localaws.Outcome {
		dying.Close()
		return localaws.Outcome{}
	})
	answer, err := w.Provider.Send(t.Context(), move)
	require.False(t, err == nil && answer.OK(), "the function survived")
	require.NotZero(t, w.liveAddon(ebsDriver))
	w.function = w.start(setup{function: "addon"})
	w.Provider.Function = w.function
	require.True(t, w.send(w.updateEvent(after, before, id)).OK())
	require.Contains(t, w.send(move).Reason, "failed before")
	require.Zero(t, w.liveAddon(ebsDriver))
}

func TestAnAddonRecallsAResourcesRequestsThoughItsNextClaimIsNeverWritten(t *testing.T) {
	w := addonWorld(t)
	first, second := named("A", w.addon("coredns")), named("B", w.addon("coredns", "Adopt", true))
	w.deploy(first)
	w.rollBack(second)
	create := w.Steps[1].Event
	stop := w.denyCalls("eks:TagResource")
	w.refuse(second)
	stop()
	require.True(t, w.send(create).OK())
	w.destroy()
	require.Zero(t, w.liveAddon("coredns"))
}

func TestALateDeleteLeavesAnAddonThatTheResourceHasMadeAgain(t *testing.T) {
	inBothModes(t, func(t *testing.T, s setup) {
		w := addonWorld(t, s)
		w.deploy(w.addon("coredns"))
		w.deploy(w.addon(ebsDriver))
		late := w.lastStep().Event
		require.Equal(t, "Delete", late.RequestType)
		w.deploy(w.addon("coredns"))
		late.Age = time.Minute
		require.True(t, w.send(late).OK())
		require.Equal(t, "ACTIVE", w.liveAddon("coredns").Status)
		w.destroy()
		require.Zero(t, w.liveAddon("coredns"))
	})
}
