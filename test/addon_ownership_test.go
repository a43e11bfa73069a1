package test

import (
	"fmt"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/cfnkube/cfnkube/internal/sandbox/cfn"
	"github.com/cfnkube/cfnkube/internal/sandbox/localaws"
)

// theirDNS installs coredns with every setting, as someone outside the stack.
func (w *world) theirDNS() localaws.Addon {
	a := localaws.Addon{
		Name: "coredns", Version: dnsOld, Status: "ACTIVE", Configuration: "replicaCount: 7", Role: roleOne,
		Associations: map[string]string{"coredns": roleOne}, Tags: map[string]string{"theirs": "1"},
	}
	box.AWS.PutAddon(w.name, a)
	return a
}

func TestAddonAdoption(t *testing.T) {
	w := addonWorld(t)
	theirs := w.theirDNS()
	require.Contains(t, w.refuse(w.addon("coredns")), "set Adopt to true")
	require.Empty(t, w.eksWrites())

	w.deploy(w.addon("coredns", "Adopt", true))
	require.Empty(t, box.AWS.AddonRequests(w.name))
	require.Contains(t, w.otherStack().refuse(w.addon("coredns")), "claimed by App in stack "+w.name)
	w.deploy(w.addon("coredns", "Adopt", true, "AddonVersion", "latest"))
	w.destroy()
	theirs.Version = dnsLatest
	require.Equal(t, theirs, w.liveAddon("coredns"))

	w.deploy(w.addon("coredns", "Adopt", true, "DeleteAdopted", true))
	w.destroy()
	require.Zero(t, w.liveAddon("coredns"))
}

func TestAddonRollbackKeepsWhatWasAdopted(t *testing.T) {
	w := addonWorld(t)
	theirs, adopter := w.theirDNS(), w.addon("coredns", "Adopt", true)
	w.deploy(adopter)
	w.OnStep = func(step cfn.Step) { require.Equal(t, step.Answer.Status, w.send(step.Event).Status) }
	ours := with(adopter, "ConfigurationValues", map[string]any{"replicaCount": 2}, "ServiceAccountRoleArn", roleTwo,
		"PodIdentityAssociations", podIdentities("coredns", roleTwo))
	w.refuse(with(ours, "AddonVersion", "v9", "Tags", map[string]any{"theirs": "2"}))
	w.whenAddon("UpdateAddon", localaws.Outcome{Fails: true, Issues: fieldConflict})
	reason := w.refuse(ours)
	require.Contains(t, reason, ".data.Corefile")
	require.Contains(t, reason, "ResolveConflictsOnUpdate")
	require.Len(t, w.addonRequests("UpdateAddon"), 1)
	w.destroy()
	theirs.Status, theirs.Issues = "UPDATE_FAILED", fieldConflict
	require.Equal(t, theirs, w.liveAddon("coredns"))
}

func TestAddonConflictDoesNotFailTheRollback(t *testing.T) {
	w := addonWorld(t)
	w.deploy(w.addon("coredns"))
	w.onAddon(func(r localaws.AddonRequest) localaws.Outcome {
		return localaws.Outcome{Fails: r.ResolveConflicts == "NONE", Applied: true}
	})
	w.refuse(w.addon("coredns", "AddonVersion", "latest", "ConfigurationValues", map[string]any{"replicaCount": 2}, "ServiceAccountRoleArn", roleOne))
	live := w.liveAddon("coredns")
	require.Equal(t, []string{"ACTIVE", dnsDefault, "{}", ""}, []string{live.Status, live.Version, live.Configuration, live.Role})
}

func TestAddonFailedAdoptionDeletesNothing(t *testing.T) {
	inBothModes(t, func(t *testing.T, s setup) {
		w := addonWorld(t, s)
		theirs := w.theirDNS()
		w.whenAddon("UpdateAddon", localaws.Outcome{Fails: true})
		w.refuse(w.addon("coredns", "Adopt", true, "DeleteAdopted", true, "AddonVersion", "latest"))
		require.Empty(t, w.addonRequests("DeleteAddon"))
		require.Equal(t, theirs.Tags, w.liveAddon("coredns").Tags)

		w.editDNS(func(a *localaws.Addon) { a.Status = "CREATE_FAILED" })
		require.Contains(t, w.refuse(w.addon("coredns", "Adopt", true)), "delete-addon --preserve")
		require.Empty(t, w.addonRequests("DeleteAddon"))
	})
}

func TestAddonPreserve(t *testing.T) {
	w := addonWorld(t)
	for i, test := range []struct {
		name     string
		property any
		want     bool
	}{{"vpc-cni", nil, true}, {"coredns", nil, true}, {"kube-proxy", nil, true}, {ebsDriver, nil, false}, {"coredns", "False", false}, {ebsDriver, true, true}} {
		w.deploy(w.addon(test.name, "Preserve", test.property))
		w.destroy()
		require.Equal(t, test.want, w.addonRequests("DeleteAddon")[i].Preserve, test)
	}
}

func TestAddonFailedCreateIsPreservedAndCleared(t *testing.T) {
	inBothModes(t, func(t *testing.T, s setup) {
		w := addonWorld(t, s)
		w.onAddon(func(r localaws.AddonRequest) localaws.Outcome {
			if r.ResolveConflicts == "NONE" {
				return localaws.Outcome{Fails: true, Issues: fieldConflict}
			}
			return localaws.Outcome{}
		})
		driver := w.addon(ebsDriver, "Preserve", false, "PodIdentityAssociations", podIdentities("ebs-csi-controller-sa", roleOne))
		reason := w.refuse(driver)
		require.Contains(t, reason, "CREATE_FAILED: ConfigurationConflict: Conflicts found")
		require.Contains(t, reason, "ResolveConflictsOnCreate to OVERWRITE")
		require.True(t, w.addonRequests("DeleteAddon")[0].Preserve)

		// Without Wait the stack never learns of the failure, and the next Update has to clear it.
		w.deploy(with(driver, "Wait", false))
		eventually(t, func() bool { return w.liveAddon(ebsDriver).Status == "CREATE_FAILED" })
		w.deploy(with(driver, "ResolveConflictsOnCreate", "OVERWRITE"))
		require.True(t, w.addonRequests("DeleteAddon")[1].Preserve)
		require.Equal(t, "ACTIVE", w.liveAddon(ebsDriver).Status)
	})
}

func TestAddonSharedByStacks(t *testing.T) {
	w := addonWorld(t)
	other := w.otherStack()
	other.Provider.Function = w.start(setup{function: "addon"})
	// Long names fill the claim's key, and differ only beyond its end.
	first, second := named(strings.Repeat("A", 200)+"1", w.addon("coredns", "Adopt", true)), named(strings.Repeat("A", 200)+"2", w.addon("coredns", "Adopt", true))
	w.deploy(first, second)
	w.deploy(second)
	other.deploy(first)
	w.destroy()
	require.Equal(t, "ACTIVE", w.liveAddon("coredns").Status)
	other.destroy()
	require.Zero(t, w.liveAddon("coredns"))

	for range 5 {
		w.deploy(first)
		other.deploy(first)
		var both sync.WaitGroup
		both.Go(func() { assert.NoError(t, w.Delete(t.Context())) })
		both.Go(func() { assert.NoError(t, other.Delete(t.Context())) })
		both.Wait()
		require.Zero(t, w.liveAddon("coredns"), "each left it to the other")
	}
}

func TestAddonLostOrUnreadableClaims(t *testing.T) {
	w := addonWorld(t)
	w.deploy(w.addon("coredns"))
	box.AWS.RemoveAddon(w.name, "coredns")
	for i := range 15 { // more requests than a claim has room for
		w.deploy(w.addon("coredns", "Tags", map[string]any{"n": i}))
	}
	require.Len(t, w.addonRequests("CreateAddon"), 2)

	w.editDNS(func(a *localaws.Addon) { a.Tags = nil })
	w.deploy(w.addon("coredns", "Tags", map[string]any{"n": "again"}))
	require.Len(t, w.liveAddon("coredns").Tags, 2)
	w.destroy()
	require.Equal(t, "ACTIVE", w.liveAddon("coredns").Status, "it may be someone else's by now")

	w.deploy(w.addon("coredns", "Adopt", true))
	w.editDNS(func(a *localaws.Addon) {
		for key, value := range a.Tags {
			a.Tags[key] = strings.Replace(value, "v=1", "v=2", 1)
		}
	})
	require.Contains(t, w.refuseDestroy(), "format version 1")
}

func TestAddonLateRollbackLeavesALaterMove(t *testing.T) {
	w := addonWorld(t)
	w.deploy(w.addon("coredns"))
	w.whenAddon("CreateAddon", localaws.Outcome{Fails: true})
	w.refuse(w.addon(ebsDriver))
	rollback := w.lastStep().Event
	w.onAddon(nil)
	w.deploy(w.addon(ebsDriver))
	w.send(rollback)
	require.Equal(t, "ACTIVE", w.liveAddon(ebsDriver).Status)
}

func TestAddonCopiesThatRunAtOnce(t *testing.T) {
	w := addonWorld(t)
	twin := cfn.Provider{AWS: box.AWS, Function: w.start(setup{function: "addon"})}
	first := w.addon("coredns")
	update := w.event("Update", with(first, "AddonVersion", "latest"), w.name+":coredns")
	update.OldResourceProperties = first.Properties
	for _, event := range []cfn.Event{w.event("Create", first, ""), update, w.event("Delete", first, update.PhysicalResourceID)} {
		answers := make(chan string)
		go func() { answers <- fmt.Sprint(twin.Send(t.Context(), event)) }()
		answer := w.send(event)
		require.True(t, answer.OK(), answer.Reason)
		require.Equal(t, fmt.Sprint(answer, nil), <-answers)
		require.Len(t, w.addonRequests(event.RequestType+"Addon"), 1)
	}
}

func TestAddonThatWasRetained(t *testing.T) {
	inBothModes(t, func(t *testing.T, s setup) {
		w := addonWorld(t, s)
		retained := w.addon("coredns")
		retained.Retain = true
		w.deploy(retained)
		w.deploy()

		// A new life of the resource finds its own claim, and does not take the add-on along when it fails.
		w.whenAddon("UpdateAddon", localaws.Outcome{Fails: true})
		require.Contains(t, w.refuse(w.addon("coredns", "AddonVersion", "latest")), "ended as Failed")
		require.Empty(t, w.addonRequests("DeleteAddon"))
		w.onAddon(nil)
		w.deploy(w.addon("coredns"))
		require.Equal(t, "ACTIVE", w.liveAddon("coredns").Status)
		w.destroy()
		require.Zero(t, w.liveAddon("coredns"))
	})
}
