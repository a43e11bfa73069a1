package test

import (
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/cfnkube/cfnkube/internal/sandbox/cfn"
	"github.com/cfnkube/cfnkube/internal/sandbox/localaws"
)

// untilCalls returns a channel that is closed after n more calls of an action.
func (w *world) untilCalls(action string, n int) <-chan struct{} {
	done := make(chan struct{})
	w.t.Cleanup(box.AWS.Fail(func(call localaws.Call) *localaws.Error {
		if call.Action == action && w.concerns(call) {
			if n--; n == 0 {
				close(done)
			}
		}
		return nil
	}))
	return done
}

// untilTaggedAfterUpdate returns a channel that is closed at the first change of tags that follows an UpdateAddon.
func (w *world) untilTaggedAfterUpdate() <-chan struct{} {
	done := make(chan struct{})
	awaited := []string{"eks:UpdateAddon", "eks:TagResource"}
	w.t.Cleanup(box.AWS.Fail(func(call localaws.Call) *localaws.Error {
		if len(awaited) > 0 && call.Action == awaited[0] && w.concerns(call) {
			if awaited = awaited[1:]; len(awaited) == 0 {
				close(done)
			}
		}
		return nil
	}))
	return done
}

func TestAddonDegraded(t *testing.T) {
	w := addonWorld(t)
	w.onAddon(func(localaws.AddonRequest) localaws.Outcome { return localaws.Outcome{Issues: noReplicas} })
	w.deploy(w.addon("coredns"))
	require.Equal(t, "DEGRADED", w.Answer("App").Data["Status"])

	denied := append([]localaws.Issue{{Code: "AdmissionRequestDenied", Message: "a webhook denied the value hunter2-secret"}}, noReplicas...)
	w.onAddon(func(r localaws.AddonRequest) localaws.Outcome {
		if r.Configuration != "{}" {
			return localaws.Outcome{Issues: denied}
		}
		return localaws.Outcome{}
	})
	reason := w.refuse(w.addon("coredns", "ConfigurationValues", "computeType: hunter2-secret"))
	require.Contains(t, reason, "DEGRADED: AdmissionRequestDenied: a webhook denied")
	require.NotContains(t, reason+w.log(), "hunter2")

	w.editDNS(func(a *localaws.Addon) { a.Status, a.Issues = "DEGRADED", denied })
	w.deploy(w.addon("coredns", "Tags", map[string]any{"only": "tags"}))
	require.Equal(t, "DEGRADED", w.Answer("App").Data["Status"])
}

func TestAddonDegradedForAWhile(t *testing.T) {
	w := addonWorld(t, setup{env: patient})
	w.whenAddon("CreateAddon", localaws.Outcome{Issues: []localaws.Issue{{Code: "ClusterUnreachable"}}})
	looks := w.untilCalls("eks:DescribeAddon", 7)
	go func() {
		<-looks
		w.editDNS(func(a *localaws.Addon) { a.Status, a.Issues = "ACTIVE", nil })
	}()
	w.deploy(w.addon("coredns"))
	require.Equal(t, "ACTIVE", w.Answer("App").Data["Status"])
}

func TestAddonSlowUpdateThatEKSMarksFailed(t *testing.T) {
	w := addonWorld(t)
	w.deploy(w.addon("coredns"))
	latest := w.addon("coredns", "AddonVersion", "latest")
	firstUpdate := func(outcome localaws.Outcome) {
		w.whenAddon("UpdateAddon", outcome)
		w.OnStep = func(cfn.Step) { w.onAddon(nil) }
	}
	slow := localaws.Outcome{Fails: true, Applied: true, Degrades: true, Issues: noReplicas}

	// A DEGRADED add-on hides neither an update that was undone nor one that was refused.
	for _, outcome := range []localaws.Outcome{
		{Fails: true, Degrades: true, Issues: noReplicas}, {Fails: true, Applied: true, Degrades: true, Issues: fieldConflict},
	} {
		firstUpdate(outcome)
		require.Regexp(t, `coredns on cluster \S+: update \S+ ended as Failed`, w.refuse(latest))
	}

	firstUpdate(slow)
	require.Regexp(t, "Timeout .* is still DEGRADED, after update .* ended as Failed: InsufficientNumberOfReplicas", w.refuse(with(latest, "Timeout", 4)))
	require.Equal(t, dnsDefault, w.liveAddon("coredns").Version)

	firstUpdate(slow)
	looks := w.untilCalls("eks:DescribeUpdate", 7)
	go func() {
		<-looks
		w.editDNS(func(a *localaws.Addon) { a.Status, a.Issues = "ACTIVE", nil })
	}()
	w.deploy(latest)
	require.Equal(t, []string{"ACTIVE", dnsLatest}, []string{w.Answer("App").Data["Status"], w.Answer("App").Data["AddonVersion"]})
}

// AWS does not say what DeleteAddon does during an update.
func TestAddonIsDeletedDuringAnUpdate(t *testing.T) {
	t.Parallel()
	for name, refusal := range map[string]*localaws.Error{
		"accepted": nil,
		"400":      {Status: http.StatusBadRequest, Code: "InvalidRequestException", Message: "it is UPDATING"},
		"409":      {Status: http.StatusConflict, Code: "ResourceInUseException", Message: "it is UPDATING"},
	} {
		t.Run(name, func(t *testing.T) {
			w := addonWorld(t)
			w.deploy(w.addon("coredns"))
			w.whenAddon("UpdateAddon", localaws.Outcome{Takes: time.Hour})
			w.deploy(w.addon("coredns", "AddonVersion", "latest", "Wait", false))
			tries := 0
			t.Cleanup(box.AWS.Fail(func(call localaws.Call) *localaws.Error {
				if call.Action != "eks:DeleteAddon" || !w.concerns(call) || tries == 2 {
					return nil
				}
				tries++
				return refusal
			}))
			w.destroy()
			eventually(t, func() bool { return w.liveAddon("coredns").Name == "" })
		})
	}
}

func TestAddonWaitsOutARunningOperation(t *testing.T) {
	w := addonWorld(t)
	w.whenAddon("CreateAddon", localaws.Outcome{Until: w.untilCalls("eks:DescribeAddon", 6)})
	w.deploy(w.addon("coredns", "Wait", false))
	require.Equal(t, "CREATING", w.Answer("App").Data["Status"])
	w.deploy(w.addon("coredns", "AddonVersion", "latest"))
	require.Equal(t, dnsLatest, w.liveAddon("coredns").Version)

	// The status lags, so only the 409 tells that an update is running.
	w.whenAddon("UpdateAddon", localaws.Outcome{Lag: time.Hour, Until: w.untilCalls("eks:UpdateAddon", 3)})
	w.deploy(w.addon("coredns", "AddonVersion", dnsOld, "Wait", false))
	require.Equal(t, dnsOld, w.Answer("App").Data["AddonVersion"])
	w.deploy(w.addon("coredns", "AddonVersion", dnsDefault))
	require.Equal(t, dnsDefault, w.liveAddon("coredns").Version)

	w.whenAddon("DeleteAddon", localaws.Outcome{Until: w.untilCalls("eks:DescribeAddon", 6)})
	require.True(t, w.send(w.event("Delete", w.addon("coredns", "Wait", false), w.name+":coredns")).OK())
	require.Equal(t, "DELETING", w.liveAddon("coredns").Status)
	w.otherStack().deploy(w.addon("coredns"))
	require.Len(t, w.addonRequests("CreateAddon"), 2)
}

func TestAddonTimeout(t *testing.T) {
	inBothModes(t, func(t *testing.T, s setup) {
		w := addonWorld(t, s)
		w.whenAddon("CreateAddon", localaws.Outcome{Takes: time.Hour})
		reason := w.refuse(w.addon("coredns", "Timeout", "3s"))
		require.Contains(t, reason, "Timeout (3s) has passed")
		require.Contains(t, reason, "still CREATING")
		require.Zero(t, w.liveAddon("coredns"))
	})
}

func TestAddonUpdateThatOutlastsItsTimeoutIsUndone(t *testing.T) {
	w := addonWorld(t)
	w.deploy(w.addon("coredns"))
	w.OnStep = func(cfn.Step) { w.onAddon(nil) }
	// That change of tags records the failure.
	w.whenAddon("UpdateAddon", localaws.Outcome{Until: w.untilTaggedAfterUpdate(), Takes: 4 * time.Second})
	require.Contains(t, w.refuse(w.addon("coredns", "AddonVersion", "latest", "Timeout", 3)), "is still InProgress")
	require.Len(t, w.addonRequests("UpdateAddon"), 2)
	require.Equal(t, dnsDefault, w.liveAddon("coredns").Version)
}

func TestAddonRidesOutThrottling(t *testing.T) {
	w := addonWorld(t, setup{env: patient})
	tries := map[string]int{}
	t.Cleanup(box.AWS.Fail(func(call localaws.Call) *localaws.Error {
		if !w.concerns(call) || call.Action == "eks:TagResource" && tries["eks:UpdateAddon"] == 0 {
			return nil
		}
		switch tries[call.Action]++; tries[call.Action] {
		case 1:
			return &localaws.Error{Status: http.StatusTooManyRequests, Code: "TooManyRequestsException", Message: "Rate exceeded"}
		case 2:
			return &localaws.Error{Status: http.StatusInternalServerError, Code: "ServerException", Message: "try again"}
		case 3:
			if call.Action == "eks:CreateAddon" {
				return &localaws.Error{Status: http.StatusBadRequest, Code: "InvalidParameterException", Message: "The role does not exist"}
			}
		}
		return nil
	}))
	w.deploy(w.addon("coredns"))
	w.deploy(w.addon("coredns", "AddonVersion", "latest"))
	w.destroy()
	require.Len(t, box.AWS.AddonRequests(w.name), 3)
	require.Len(t, w.ownCalls("eks:CreateAddon"), 4)
}

func TestAddonDeleteErrors(t *testing.T) {
	w := addonWorld(t)
	allow := w.denyCalls("eks:CreateAddon")
	require.Contains(t, w.refuse(w.addon("coredns")), "AddonRoleArns")
	allow()
	w.deploy(w.addon("coredns"))
	allow = w.denyCalls("eks:DeleteAddon")
	require.Contains(t, w.refuseDestroy(), "needs eks:DeleteAddon")
	require.True(t, w.send(w.event("Delete", w.addon("coredns", "IgnoreDeleteErrors", true), w.name+":coredns")).OK())
	allow()

	w.whenAddon("DeleteAddon", localaws.Outcome{Fails: true, Issues: []localaws.Issue{{Code: "ClusterUnreachable", Message: "no route"}}})
	require.Contains(t, w.refuseDestroy(), "DELETE_FAILED: ClusterUnreachable: no route")
	w.whenAddon("DeleteAddon", localaws.Outcome{Lag: time.Hour, Until: w.untilCalls("eks:DescribeAddon", 3)})
	w.destroy()
	require.Zero(t, w.liveAddon("coredns"))
}

func TestAddonGoesWithItsCluster(t *testing.T) {
	w := addonWorld(t)
	w.deploy(w.addon("coredns"))
	w.whenAddon("DeleteAddon", localaws.Outcome{Takes: time.Hour})
	box.AWS.EditCluster(w.name, func(c *localaws.Cluster) { c.Status = "DELETING" })
	require.True(t, w.send(w.event("Delete", w.addon("coredns"), w.name+":coredns")).OK())
	require.Contains(t, w.otherStack().refuse(w.addon(ebsDriver)), "the cluster is DELETING")
	box.AWS.RemoveCluster(w.name)
	w.destroy()
}
