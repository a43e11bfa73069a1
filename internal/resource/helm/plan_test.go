package helm

import (
	"encoding/json"
	"fmt"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	chart "helm.sh/helm/v4/pkg/chart/v2"
	"helm.sh/helm/v4/pkg/release/common"
	releasev1 "helm.sh/helm/v4/pkg/release/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/cfnkube/cfnkube/internal/claim"
	"github.com/cfnkube/cfnkube/internal/resource"
	"github.com/cfnkube/cfnkube/pkg/cfnresponse"
)

const cdkID = "0b7e1f6a-3c52-4d0e-9a41-5f2d8c7b6e10"

func propertiesWith(more string) json.RawMessage {
	return json.RawMessage(`{"ClusterName": "prod", "Release": "app", "ChartAssetURL": "s3://charts/app.tgz", ` + more + `}`)
}

var one, two, adopting = propertiesWith(`"Values": "v: 1"`), propertiesWith(`"Values": "v: 2"`), propertiesWith(`"Adopt": "true"`)

func creation(logicalID string, given json.RawMessage) cfnresponse.Event {
	return cfnresponse.Event{
		RequestType: cfnresponse.Create, StackID: storedStack, LogicalResourceID: logicalID, RequestID: "create", ResourceProperties: given,
	}
}

func appID() string { return claim.NewID(creation("App", one), "prod/default/app") }

func updating(request, id string, from, to json.RawMessage) cfnresponse.Event {
	event := creation("App", to)
	event.RequestType, event.RequestID, event.PhysicalResourceID, event.OldResourceProperties = cfnresponse.Update, request, id, from
	return event
}

// state stands in for what a cluster holds of a release.
type state struct {
	t *testing.T
	history
	rec record
}

func (s *state) open(event cfnresponse.Event) *release {
	req := Type.NewRequest(event, nil)
	p, err := decode(req.New)
	require.NoError(s.t, err)
	actor := claim.Writer(event)
	if event.RequestType == cfnresponse.Delete {
		actor = claim.Deleter(event)
	}
	r := &release{req: req, props: p, actor: actor.At(p.target()), begun: &atomic.Bool{}, history: s.history, secret: &unstructured.Unstructured{}}
	r.secret.SetAnnotations(map[string]string{recordAnnotation: s.rec.encode()})
	return r
}

func (s *state) decide(event cfnresponse.Event) *deployment {
	r := &rollout{release: s.open(event)}
	rec, err := r.record()
	r.chooseID(rec)
	return r.newDeployment(rec, err)
}

// add appends a revision as another program would.
func (s *state) add(status common.Status, labels map[string]string) {
	s.history = append(s.history, &releasev1.Release{
		Version: len(s.history) + 1, Labels: labels, Chart: &chart.Chart{Metadata: &chart.Metadata{Version: "1.0.0"}},
		Info: &releasev1.Info{Status: status, FirstDeployed: s.rec.Installed, LastDeployed: time.Now()},
	})
}

// begin stores the record with which an event begins.
func (s *state) begin(event cfnresponse.Event) *deployment {
	d := s.decide(event)
	require.NoError(s.t, d.err)
	s.rec = d.stamped
	return d
}

// play stores an event's record and its revision, and ends it. It succeeds if that is deployed.
func (s *state) play(event cfnresponse.Event, statuses ...common.Status) {
	d := s.begin(event)
	for _, status := range statuses {
		s.rec.Starting = false
		s.add(status, d.labels())
	}
	l, succeeded := s.rec.ledgerOf(d.actor), slices.Contains(statuses, common.StatusDeployed)
	if succeeded {
		s.rec.Settle(d.actor)
	}
	l.End(d.actor, succeeded)
}

// pending begins an event, and adds the revision that its function is working on.
func (s *state) pending(event cfnresponse.Event) {
	s.begin(event)
	s.add(common.StatusPendingUpgrade, map[string]string{
		"cfnkube.io/deadline": fmt.Sprintf("%d_%d", len(s.history)+1, time.Now().Add(time.Hour).Unix()),
	})
}

func nothing(*state)     {}
func foreign(s *state)   { s.add(common.StatusDeployed, nil) }
func installed(s *state) { s.play(creation("App", one), common.StatusDeployed) }

func TestDecide(t *testing.T) {
	create, upgrade, rollback := creation("App", one), updating("up", appID(), one, two), updating("back", appID(), two, one)
	for name, test := range map[string]struct {
		given                 func(*state)
		event                 cfnresponse.Event
		task                  task
		action                resource.Action
		beginsAtOnce, adopted bool
		backTo, waysBack      int
		refusal               string
	}{
		"a new release is created":    {given: nothing, event: create, task: deploy, action: resource.Create},
		"one that exists is refused":  {given: foreign, event: create, refusal: "it already exists; set Adopt to true"},
		"or adopted, if that is set":  {given: foreign, event: creation("App", adopting), task: deploy, action: resource.Adopt, adopted: true},
		"sharing is not an adoption":  {given: installed, event: creation("Other", adopting), task: deploy, action: resource.Adopt},
		"a copy finds its work done":  {given: installed, event: create, task: keep, action: resource.Unchanged},
		"an Update leaves a way back": {given: installed, event: upgrade, task: deploy, action: resource.Configure, beginsAtOnce: true, waysBack: 1},
		"a claim holds before its first revision": {
			given: func(s *state) { s.play(creation("Other", one)) },
			event: create, refusal: "it already exists, claimed by Other in stack shop; set Adopt",
		},
		"claims go with a release that is uninstalled": {
			given: func(s *state) { s.play(creation("Other", one), common.StatusUninstalled) },
			event: create, task: deploy, action: resource.Create,
		},
		"what CDK's handler made is the resource's own": {
			given: foreign, event: updating("up", cdkID, adopting, two), task: deploy, action: resource.Configure, beginsAtOnce: true, waysBack: 1,
		},
		"a lost claim counts as an adoption if it could have been one": {
			given: foreign, event: updating("up", appID(), one, adopting),
			task: deploy, action: resource.Configure, beginsAtOnce: true, waysBack: 1, adopted: true,
		},
		"a pending revision is waited for": {
			given: func(s *state) { installed(s); s.add(common.StatusPendingUpgrade, nil) },
			event: upgrade, task: await, action: resource.Configure, beginsAtOnce: true, waysBack: 1,
		},
		"so is a Delete": {
			given: func(s *state) { installed(s); s.rec.Deleting = time.Now().Add(time.Hour) },
			event: upgrade, task: await, action: resource.Configure, beginsAtOnce: true, waysBack: 1,
		},
		"a rollback leaves an upgrade by hand alone": {
			given: func(s *state) { installed(s); s.add(common.StatusPendingUpgrade, s.last().Labels) },
			event: rollback, task: keep, action: resource.Unchanged, beginsAtOnce: true, backTo: 1,
		},
		"the rollback of an Update that touched nothing adds no revision": {
			given: func(s *state) { installed(s); s.play(upgrade) },
			event: rollback, task: keep, action: resource.Unchanged, beginsAtOnce: true, backTo: 1, waysBack: 1,
		},
		"the rollback of a failed upgrade returns to what was running": {
			given: func(s *state) { installed(s); s.play(upgrade, common.StatusFailed) },
			event: rollback, task: deploy, action: resource.Configure, beginsAtOnce: true, backTo: 1, waysBack: 1,
		},
		"and another resource's": {
			given: func(s *state) { installed(s); s.pending(creation("Other", adopting)) },
			event: rollback, task: keep, action: resource.Unchanged, beginsAtOnce: true, backTo: 1,
		},
		"it waits for an Update that has not ended": {
			given: func(s *state) { installed(s); s.begin(upgrade) },
			event: rollback, task: awaitEarlier, action: resource.Configure, beginsAtOnce: true, backTo: 1, waysBack: 1,
		},
		"or that has left its revision pending": {
			given: func(s *state) { installed(s); s.pending(upgrade) },
			event: rollback, task: awaitEarlier, action: resource.Configure, beginsAtOnce: true, backTo: 1, waysBack: 1,
		},
		"even while another resource waits for that revision": {
			given: func(s *state) { installed(s); s.pending(upgrade); s.begin(creation("Other", adopting)) },
			event: rollback, task: awaitEarlier, action: resource.Configure, beginsAtOnce: true, backTo: 1, waysBack: 1,
		},
		"a copy waits for the first delivery": {
			given: func(s *state) { installed(s); s.pending(upgrade) },
			event: upgrade, task: await, action: resource.Configure, beginsAtOnce: true, waysBack: 1,
		},
		"a late copy is refused": {
			given: func(s *state) { installed(s); s.play(upgrade, common.StatusDeployed) },
			event: create, refusal: claim.ErrOvertaken.Error(),
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := &state{t: t}
			test.given(s)
			d := s.decide(test.event)
			if test.refusal != "" {
				require.ErrorContains(t, d.err, test.refusal)
				require.False(t, d.beginsAtOnce)
				return
			}
			require.NoError(t, d.err)
			require.Equal(t, test.task, d.task)
			require.Equal(t, test.action, d.planned.Action)
			require.Equal(t, test.beginsAtOnce, d.beginsAtOnce)
			require.Equal(t, test.adopted, d.stamped.Adopted)
			require.Len(t, d.stamped.Back, test.waysBack)
			require.Equal(t, test.backTo != 0, d.back != nil)
			if d.back != nil {
				require.Equal(t, test.backTo, d.returnsTo().Version)
			}
		})
	}
}

func TestDecideRemoval(t *testing.T) {
	adopted := func(s *state) { foreign(s); s.play(creation("App", adopting), common.StatusDeployed) }
	for name, test := range map[string]struct {
		given      func(*state)
		id         string
		properties json.RawMessage
		want       string
	}{
		"its own is uninstalled":       {installed, appID(), one, "uninstalled"},
		"so is what CDK made":          {foreign, cdkID, one, "uninstalled"},
		"someone else's is left":       {foreign, appID(), one, "left"},
		"an adopted one is released":   {adopted, appID(), adopting, "released"},
		"unless DeleteAdopted is set":  {adopted, appID(), propertiesWith(`"DeleteAdopted": "true"`), "uninstalled"},
		"a shared one is released":     {func(s *state) { installed(s); s.play(creation("Other", adopting)) }, appID(), one, "released"},
		"one installed anew is left":   {func(s *state) { installed(s); s.rec.Installed = time.Unix(1, 0) }, appID(), one, "left"},
		"a claim with no history goes": {func(s *state) { s.play(creation("App", one)) }, appID(), one, "deleted"},
	} {
		t.Run(name, func(t *testing.T) {
			s := &state{t: t}
			test.given(s)
			event := creation("App", test.properties)
			event.RequestType, event.RequestID, event.PhysicalResourceID = cfnresponse.Delete, "delete", test.id
			d, err := s.open(event).decideRemoval()
			require.NoError(t, err)
			require.Equal(t, test.want, d.change.Done())
		})
	}
}
