package test

import (
	"fmt"
	"net/http"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/cfnkube/cfnkube/internal/claim"
	"github.com/cfnkube/cfnkube/internal/sandbox/cfn"
	"github.com/cfnkube/cfnkube/internal/sandbox/localaws"
)

// cancellingAddonWorld can run an event beside its rollback.
func cancellingAddonWorld(t *testing.T, s setup) *world {
	s.env = patient
	w := addonWorld(t, s)
	require.NoError(t, w.function.Scale(t.Context()))
	return w
}

// throttleEKS fails every call of an action until stop is called. tried is closed at the first.
func (w *world) throttleEKS(action string) (tried <-chan struct{}, stop func()) {
	first := make(chan struct{})
	var once sync.Once
	stop = box.AWS.Fail(func(call localaws.Call) *localaws.Error {
		if call.Action != action || !w.concerns(call) {
			return nil
		}
		once.Do(func() { close(first) })
		return &localaws.Error{Status: http.StatusTooManyRequests, Code: "TooManyRequestsException", Message: "Rate exceeded"}
	})
	w.t.Cleanup(stop)
	return first, stop
}

// cancelAddon deploys, and rolls back as soon as moment is closed.
func (w *world) cancelAddon(moment <-chan struct{}, r cfn.Resource) {
	w.t.Helper()
	require.NoError(w.t, w.DeployAndCancel(w.t.Context(), func() { <-moment }, r))
}

func (w *world) requireAddonEventStopped() {
	w.t.Helper()
	steps, err := w.AwaitCancelled()
	require.NoError(w.t, err)
	require.Len(w.t, steps, 1)
	require.Contains(w.t, steps[0].Answer.Reason, claim.ErrOvertaken.Error())
}

// holdUntilRolledBack keeps the first update in progress until a later event has taken the ledger, and a little longer.
func (w *world) holdUntilRolledBack() (waiting <-chan struct{}) {
	held, first := w.untilTaggedAfterUpdate(), true
	w.onAddon(func(localaws.AddonRequest) (outcome localaws.Outcome) {
		if first {
			outcome, first = localaws.Outcome{Until: held, Takes: 3 * time.Second}, false
		}
		return outcome
	})
	return w.untilCalls("eks:DescribeUpdate", 1)
}

func TestAddonUpdateThatIsCancelledWhileItWaits(t *testing.T) {
	inBothModes(t, func(t *testing.T, s setup) {
		w := cancellingAddonWorld(t, s)
		w.deploy(w.addon("coredns"))
		w.cancelAddon(w.holdUntilRolledBack(), w.addon("coredns", "AddonVersion", "latest", "ServiceAccountRoleArn", roleOne, "Tags", map[string]any{"new": "1"}))
		w.requireAddonEventStopped()
		live := w.liveAddon("coredns")
		require.Equal(t, []string{"ACTIVE", dnsDefault, ""}, []string{live.Status, live.Version, live.Role})
		require.Empty(t, w.corednsTags())
		require.Len(t, w.addonRequests("UpdateAddon"), 2)
	})
}

func TestAddonUpdateThatIsCancelledWhileItRetries(t *testing.T) {
	t.Parallel()
	// The first is a read, which comes before the event has written to the ledger.
	for _, action := range []string{"eks:DescribeCluster", "eks:UpdateAddon"} {
		t.Run(action, func(t *testing.T) {
			w := cancellingAddonWorld(t, setup{})
			w.deploy(w.addon("coredns"))
			tried, stop := w.throttleEKS(action)
			w.cancelAddon(tried, w.addon("coredns", "AddonVersion", "latest", "Tags", map[string]any{"new": "1"}))
			rolledBack := w.liveAddon("coredns")
			stop()
			w.requireAddonEventStopped()
			require.Equal(t, rolledBack, w.liveAddon("coredns"))
			require.Empty(t, w.corednsTags())
			require.Empty(t, w.addonRequests("UpdateAddon"))
		})
	}
}

func TestAddonRollbackDoesNotWaitForAnOperationThatItsUpdateWaitedFor(t *testing.T) {
	w := cancellingAddonWorld(t, setup{})
	w.deploy(w.addon("coredns"))
	w.editDNS(func(a *localaws.Addon) { a.Status = "UPDATING" })
	w.cancelAddon(w.untilCalls("eks:TagResource", 1), w.addon("coredns", "AddonVersion", "latest"))
	w.requireAddonEventStopped()
	require.Equal(t, "UPDATING", w.Answer("App").Data["Status"])
	require.Empty(t, w.addonRequests("UpdateAddon"))
}

func TestAddonAdoptionThatIsCancelledWhileAnotherOperationRuns(t *testing.T) {
	w := cancellingAddonWorld(t, setup{})
	w.theirDNS()
	w.editDNS(func(a *localaws.Addon) { a.Status = "UPDATING" })
	theirs := w.liveAddon("coredns")
	w.cancelAddon(w.untilCalls("eks:TagResource", 1), w.takingDNS())
	w.requireAddonEventStopped()
	require.Equal(t, theirs, w.liveAddon("coredns"))
}

func TestAddonCreateThatIsCancelledWhileItWaits(t *testing.T) {
	inBothModes(t, func(t *testing.T, s setup) {
		w := cancellingAddonWorld(t, s)
		w.whenAddon("CreateAddon", localaws.Outcome{Takes: time.Hour})
		driver := w.addon(ebsDriver, "PodIdentityAssociations", podIdentities("ebs-csi-controller-sa", roleOne))
		w.cancelAddon(w.untilCalls("eks:CreateAddon", 1), driver)
		w.requireAddonEventStopped()
		require.Zero(t, w.liveAddon(ebsDriver))
		require.Zero(t, box.AWS.Association(w.name, "ebs-csi-controller-sa"))
		w.onAddon(nil)
		w.otherStack().deploy(driver)
	})
}

func TestAddonCreateThatIsCancelledBeforeItsFirstWriteHasLanded(t *testing.T) {
	w := cancellingAddonWorld(t, setup{})
	w.whenAddon("CreateAddon", localaws.Outcome{Takes: time.Hour})
	tried, stop := w.throttleEKS("eks:CreateAddon")
	// The fault ends once the Delete has found no add-on, which it then asks about again.
	w.OnStart = func(step cfn.Step) {
		if step.Event.RequestType == "Delete" {
			looked := w.untilCalls("eks:DescribeAddon", 6)
			go func() { <-looked; stop() }()
		}
	}
	w.cancelAddon(tried, w.addon("coredns"))
	w.requireAddonEventStopped()
	require.Zero(t, w.liveAddon("coredns"))
}

func TestAddonAdoptionThatIsCancelled(t *testing.T) {
	t.Parallel()
	for name, cancel := range map[string]func(w *world){
		"a Create that waits": func(w *world) { w.cancelAddon(w.holdUntilRolledBack(), w.takingDNS()) },
		"a Create that retries": func(w *world) {
			tried, stop := w.throttleEKS("eks:UpdateAddon")
			w.cancelAddon(tried, w.takingDNS())
			stop()
		},
		"an Update that replaces what no template listed": func(w *world) {
			w.deploy(w.addon("coredns", "Adopt", true))
			w.cancelAddon(w.holdUntilRolledBack(), w.takingDNS())
		},
		"a change of target": func(w *world) {
			w.deploy(w.addon(ebsDriver))
			w.cancelAddon(w.holdUntilRolledBack(), w.takingDNS())
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := cancellingAddonWorld(t, setup{})
			theirs := w.theirDNS()
			cancel(w)
			w.requireAddonEventStopped()
			w.destroy()
			require.Equal(t, theirs, w.liveAddon("coredns"))
		})
	}
}

func TestAddonMoveThatIsCancelled(t *testing.T) {
	t.Parallel()
	for name, cancel := range map[string]func(w *world){
		"while it waits": func(w *world) {
			w.whenAddon("CreateAddon", localaws.Outcome{Takes: time.Hour})
			w.cancelAddon(w.untilCalls("eks:CreateAddon", 1), w.addon(ebsDriver))
		},
		"while it retries": func(w *world) {
			tried, stop := w.throttleEKS("eks:CreateAddon")
			w.cancelAddon(tried, w.addon(ebsDriver))
			stop()
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := cancellingAddonWorld(t, setup{})
			w.deploy(w.addon("coredns"))
			cancel(w)
			w.requireAddonEventStopped()
			require.Zero(t, w.liveAddon(ebsDriver))
			require.Equal(t, "ACTIVE", w.liveAddon("coredns").Status)
		})
	}
}

func TestAddonMoveThatWasKilledIsClearedAway(t *testing.T) {
	t.Parallel()
	for _, next := range []string{"Update", "Delete"} {
		t.Run(next, func(t *testing.T) {
			w := addonWorld(t)
			before, after := w.addon("coredns"), w.addon(ebsDriver)
			w.deploy(before)
			id, dying := w.Answer("App").PhysicalResourceID, w.function
			w.onAddon(func(localaws.AddonRequest) localaws.Outcome { dying.Close(); return localaws.Outcome{} })
			_, err := w.Provider.Send(t.Context(), w.updateEvent(before, after, id))
			require.Error(t, err)
			require.NotZero(t, w.liveAddon(ebsDriver))
			w.function = w.start(setup{function: "addon"})
			w.Provider.Function = w.function

			event := w.event("Delete", after, id)
			if next == "Update" {
				event = w.updateEvent(after, before, id)
			}
			require.True(t, w.send(event).OK())
			require.Zero(t, w.liveAddon(ebsDriver))
			require.Equal(t, next == "Update", w.liveAddon("coredns").Name != "")
		})
	}
}

func TestAddonFailureWithRollbackOffOrphansNothing(t *testing.T) {
	t.Parallel()
	failing := map[string]func(w *world, second cfn.Resource) cfn.Resource{
		"applied": func(w *world, second cfn.Resource) cfn.Resource {
			w.whenAddon("UpdateAddon", failsApplied)
			return second
		},
		"undone by EKS": func(w *world, second cfn.Resource) cfn.Resource {
			w.whenAddon("UpdateAddon", localaws.Outcome{Fails: true})
			return second
		},
		"refused":    func(_ *world, second cfn.Resource) cfn.Resource { return with(second, "AddonVersion", "v9") },
		"unparsable": func(_ *world, second cfn.Resource) cfn.Resource { return with(second, "Wait", "maybe") },
		"a move": func(w *world, second cfn.Resource) cfn.Resource {
			w.whenAddon("CreateAddon", localaws.Outcome{Fails: true})
			return with(second, "AddonName", "vpc-cni")
		},
	}
	for name, fail := range failing {
		for _, old := range []cfn.OldProperties{cfn.LastGood, cfn.LastTried} {
			t.Run(fmt.Sprint(name, ", with the failed properties as old: ", old == cfn.LastTried), func(t *testing.T) {
				w := addonWorld(t)
				first := w.addon(ebsDriver, "ConfigurationValues", "controller: {region: one}", "Tags", map[string]any{"first": "1", "both": "1"})
				second := w.addon(ebsDriver, "ServiceAccountRoleArn", roleTwo, "PodIdentityAssociations", podIdentities("sa", roleTwo),
					"Tags", map[string]any{"second": "1", "both": "1"})
				failSecond := func() {
					w.deploy(first)
					require.ErrorContains(t, w.DeployWithoutRollback(t.Context(), old, fail(w, second)), "UPDATE_FAILED")
					w.onAddon(nil)
				}

				failSecond()
				w.deploy(w.addon(ebsDriver, "Tags", map[string]any{"third": "1"}))
				live := w.liveAddon(ebsDriver)
				require.Equal(t, []any{"ACTIVE", "{}", "", 0}, []any{live.Status, live.Configuration, live.Role, len(live.Associations)})
				require.JSONEq(t, `{"third": "1"}`, w.Answer("App").Data["TagsAll"])
				require.Zero(t, w.liveAddon("vpc-cni"))

				failSecond()
				w.destroy()
				require.Zero(t, w.liveAddon(ebsDriver))
				require.Zero(t, w.liveAddon("vpc-cni"))
				require.Zero(t, box.AWS.Association(w.name, "sa"))
				if deletes := w.addonRequests("DeleteAddon"); name != "unparsable" {
					require.False(t, deletes[len(deletes)-1].Preserve)
				}
			})
		}
	}
}

func TestAddonKeepsWhatWasAdoptedAfterAFailureWithRollbackOff(t *testing.T) {
	t.Parallel()
	for _, old := range []cfn.OldProperties{cfn.LastGood, cfn.LastTried} {
		t.Run(fmt.Sprint("with the failed properties as old: ", old == cfn.LastTried), func(t *testing.T) {
			w := addonWorld(t)
			theirs, adopter := w.theirDNS(), w.addon("coredns", "Adopt", true)
			w.deploy(adopter)
			w.whenTaken(failsApplied)
			require.ErrorContains(t, w.DeployWithoutRollback(t.Context(), old, w.takingDNS()), "UPDATE_FAILED")
			require.ErrorContains(t, w.DeployWithoutRollback(t.Context(), old, with(adopter, "ConfigurationValues", theirs.Configuration, "AddonVersion", "v9")), "UPDATE_FAILED")
			w.deploy(with(adopter, "Timeout", 60))
			w.destroy()
			require.Equal(t, theirs, w.liveAddon("coredns"))
		})
	}
}

func TestStaleEventsOfAnAddonChangeNothing(t *testing.T) {
	inBothModes(t, func(t *testing.T, s setup) {
		w := addonWorld(t, s)
		first := w.addon("coredns")
		w.deploy(first)
		w.deploy(w.addon(ebsDriver))
		w.deploy(first)
		w.rollBack(with(first, "AddonVersion", "latest"))
		id := w.Answer("App").PhysicalResourceID
		unseen := w.updateEvent(first, with(first, "AddonVersion", dnsOld), id)
		w.Clock().Date(unseen)
		w.deploy(with(first, "Tags", map[string]any{"last": "1"}))
		expired := w.event("Delete", first, id)
		expired.Age = 3 * time.Hour

		// The first steps are a Create, a move away, and the Delete of the add-on that has been made again since.
		stale := []cfn.Event{unseen, expired}
		for _, step := range w.Steps[:len(w.Steps)-1] {
			if step.Event.RequestType != "Delete" || step.Event.PhysicalResourceID == id {
				stale = append(stale, step.Event)
			}
		}
		writes := w.eksWrites()
		for i, event := range stale {
			require.Regexp(t, "a later event of this resource has taken over|ServiceTimeout had passed", w.send(event).Reason, "event %d", i)
		}
		require.Equal(t, writes, w.eksWrites())
		w.destroy()
		require.Zero(t, w.liveAddon("coredns"))
	})
}

func TestACopyOfAnAddonsCreateLeavesALaterHoldersSettings(t *testing.T) {
	w := addonWorld(t)
	w.deploy(w.addon("coredns", "AddonVersion", dnsOld))
	w.otherStack().deploy(w.addon("coredns", "Adopt", true, "AddonVersion", dnsLatest))
	writes := w.eksWrites()
	require.Equal(t, w.Answer("App").PhysicalResourceID, w.send(w.lastStep().Event).PhysicalResourceID)
	require.Equal(t, writes, w.eksWrites())
}

func TestAddonDeploymentThatIsRetriedUnderItsRequestID(t *testing.T) {
	w := addonWorld(t)
	w.deploy(w.addon("coredns"))
	w.whenAddon("UpdateAddon", localaws.Outcome{Fails: true})
	w.refuse(w.addon("coredns", "AddonVersion", "latest"))
	w.onAddon(nil)
	retried := w.Steps[1].Event
	retried.Date = w.Clock().Advance(time.Second)
	require.Equal(t, dnsLatest, w.send(retried).Data["AddonVersion"])
}

func TestAddonReturnSucceedsThoughItWasUnhealthyBefore(t *testing.T) {
	w := addonWorld(t)
	w.deploy(w.addon("coredns"))
	unreachable := []localaws.Issue{{Code: "ClusterUnreachable"}}
	for _, status := range []string{"DEGRADED", "UPDATE_FAILED"} {
		w.editDNS(func(a *localaws.Addon) { a.Status, a.Issues = status, unreachable })
		w.rollBack(w.addon("coredns", "Tags", map[string]any{"only": status}))
		w.refuse(w.addon("coredns", "AddonVersion", "v9"))
		require.Equal(t, status, w.Answer("App").Data["Status"])
	}
	w.whenAddon("UpdateAddon", localaws.Outcome{Fails: true, Degrades: true, Issues: unreachable})
	w.refuse(w.addon("coredns", "AddonVersion", "latest"))
	require.Equal(t, "DEGRADED", w.Answer("App").Data["Status"])
	require.Len(t, w.addonRequests("UpdateAddon"), 1)
}

func TestAddonReturnLeavesAStrangers(t *testing.T) {
	w := addonWorld(t)
	ours := w.addon("coredns", "ConfigurationValues", "replicaCount: 2", "Tags", map[string]any{"theirs": "2"})
	w.deploy(ours)
	box.AWS.RemoveAddon(w.name, "coredns")
	theirs := w.theirDNS()
	w.refuse(with(ours, "Wait", "maybe"))
	w.refuse(w.addon(ebsDriver, "AddonVersion", "v9"))
	require.Contains(t, w.log(), "left the add-on as it is")
	require.Equal(t, theirs, w.liveAddon("coredns"))

	// The add-on is turned off and on again.
	w.deploy(w.addon(ebsDriver))
	for range 2 {
		require.Contains(t, w.refuse(ours), "set Adopt to true")
	}
	w.destroy()
	require.Equal(t, theirs, w.liveAddon("coredns"))
}

func TestAddonRevertKeepsToItsVersionForADay(t *testing.T) {
	w := addonWorld(t)
	box.AWS.EditCluster(w.name, func(c *localaws.Cluster) { c.Version = "1.33" })
	first := w.addon("coredns", "AddonVersion", "latest", "ConfigurationValues", "replicaCount: 2")
	second := with(first, "ConfigurationValues", "replicaCount: 3")
	w.deploy(first)
	meant := w.liveAddon("coredns").Version
	require.NotEqual(t, dnsLatest, meant)
	box.AWS.EditCluster(w.name, func(c *localaws.Cluster) { c.Version = "1.34" })

	w.deploy(second)
	w.refuse(with(second, "AddonVersion", "v9"))
	w.deploy(first)
	require.Equal(t, []string{meant, "replicaCount: 2"}, []string{w.liveAddon("coredns").Version, w.liveAddon("coredns").Configuration})

	w.deploy(second)
	w.Clock().Advance(25 * time.Hour)
	w.deploy(first)
	require.Equal(t, dnsLatest, w.liveAddon("coredns").Version)
}

func TestAddonReturnTakesTheDefaultTagsAsTheyAreNow(t *testing.T) {
	w := addonWorld(t, setup{env: []string{"CFNKUBE_DEFAULT_TAGS=team=old"}})
	first := w.addon("coredns")
	w.deploy(first)
	w.deploy(with(first, "AddonVersion", "latest"))
	changed := w.start(setup{function: "addon", env: []string{"CFNKUBE_DEFAULT_TAGS=team=new", "CFNKUBE_MODE=direct"}})
	w.Provider.Function = earlierCode{changed, w.function.ARN()}
	w.deploy(first)
	require.Equal(t, dnsDefault, w.liveAddon("coredns").Version)
	require.Equal(t, map[string]string{"team": "new"}, w.corednsTags())
}
