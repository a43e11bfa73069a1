package model

import (
	"context"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/google/uuid"
	"github.com/stretchr/testify/require"

	"github.com/cfnkube/cfnkube/internal/sandbox/cfn"
	"github.com/cfnkube/cfnkube/internal/sandbox/localaws"
	"github.com/cfnkube/cfnkube/internal/sandbox/programs"
)

// history is the life of one stack.
type history struct {
	site
	*dice
	*oracle
	stack, neighbour *cfn.Stack
	framework        bool
	// servedBy is the past release that serves the next pastDeployments, and is empty once the checkout has taken over.
	servedBy        programs.Release
	pastDeployments int
	// daysPassed says that the clock is a day or more ahead of real time.
	daysPassed bool

	inForce, neighbours template
	// other is the template before the one in force, or that of a deployment that has rolled back.
	other template
	slots map[string]slot // by logical id and properties, to know an event's things

	plan     plan
	stalled  *stalled
	delivery delivery
	forecast forecast
	meddling sync.Mutex // guards delivery.meddled
	copies   []event    // that may be delivered again
}

// delivery is what befell the current event.
type delivery struct {
	step     cfn.Step
	struck   bool       // by a fault
	cutShort bool       // its function was killed, or had little time
	killed   bool       // it may have come again afterwards
	twin     cfn.Answer // to a copy at the same time
	overlaps *event     // that was cancelled, and ran beside it
	meddled  []func()   // what the oracle must learn of another party's doings
}

// neighbours is another stack's template, whose things the history may adopt and must leave.
var neighbours = template{
	{name: "Theirs", kind: manifest, values: map[string]string{"m3": "theirs"}},
	{name: "Release", kind: chart, values: map[string]string{"r1": "theirs"}},
	{name: "Apart", kind: chart, values: map[string]string{"r3": "theirs", "m5": "theirs"}},
}

func play(r *rig, seed uint64) (played *transcript) {
	played = &transcript{seed: seed, tally: map[string]int{}}
	defer endQuietly()
	h := &history{site: r.newSite(played), dice: &dice{Rand: rand.New(rand.NewPCG(seed, seed))}, oracle: newOracle(played)}
	h.slots, h.framework = map[string]slot{}, h.oneIn(2)
	h.stack = cfn.NewStack(h.namespace, cfn.Provider{AWS: box.AWS, Function: faulty{r.first, h}, Framework: h.framework})
	h.stack.OnStart, h.stack.OnStep, h.stack.RollbackOrder = h.beforeEvent, h.afterEvent, h.shuffled
	h.logf("behind the framework: %t", h.framework)
	defer h.checkLogs()

	h.populate()
	switch h.IntN(6) {
	case 0, 1:
		h.servedBy, h.pastDeployments = pick(h.dice, []programs.Release{programs.First, programs.Second}), 1+h.IntN(3)
	case 2:
		h.inheritFromCDK()
	}
	for range 8 + h.IntN(12) {
		h.passTime()
		h.deploy()
	}
	h.deleteStack()
	require.NoError(h, h.neighbour.Delete(context.Background()))
	h.checkNeighbourHasGone(h.observe(h))
	return played
}

// passTime lets some minutes go by, or more than a day. A past release goes by real time.
func (h *history) passTime() {
	if h.servedBy != "" {
		return
	}
	if h.stalled == nil && h.oneIn(5) {
		h.logf("a day passes")
		h.tally["days"]++
		h.daysPassed = true
		h.stack.Clock().Advance(day + time.Hour)
	} else {
		h.stack.Clock().Advance(10 * time.Minute)
	}
}

func (h *history) deleteStack() {
	h.logf("delete the stack")
	h.plan = plan{rare: h.drawRare()}
	h.begin(h.inForce, nil)
	h.requireNoJam(h.stack.Delete(context.Background()))
	h.inForce = nil
	h.checkSettled(false)
}

// populate makes what is there before the stack.
func (h *history) populate() {
	provider := h.first.provider(false)
	provider.Clock = h.stack.Clock()
	h.neighbour, h.neighbours = cfn.NewStack("neighbour", provider), neighbours.clone()
	require.NoError(h, h.neighbour.Deploy(context.Background(), h.resources(h.neighbours)...))
	for cluster := range clusters {
		_, err := h.makeForeign(thing{manifest, cluster, "m4"})
		require.NoError(h, err)
	}
	theirs := localaws.Addon{Name: "coredns", Version: "v1.12.3-eksbuild.1", Configuration: `{"computeType": "theirs"}`}
	box.AWS.PutAddon(h.clusterNames[1], theirs)
	h.startFrom(h.observe(h))
}

// inheritFromCDK starts the stack with a manifest that CDK's handler made.
func (h *history) inheritFromCDK() {
	s := slot{name: h.fresh("R"), kind: manifest, values: map[string]string{"m0": h.fresh("v"), "m1": h.fresh("v"), budget: h.fresh("v")}}
	s.cdk = true
	for _, th := range s.things() {
		obj := h.objectOf(s, th)
		metadata := obj["metadata"].(object)
		metadata["annotations"] = object{"kubectl.kubernetes.io/last-applied-configuration": asJSON(obj)}
		metadata["labels"] = object{pruneLabel + s.name: "", "v": s.valueOf(th)}
		_, err := h.create(h.collectionOf(th), obj)
		require.NoError(h, err)
	}
	s.quirk = pick(h.dice, []quirk{"", unserved, unserved, generated, twice})
	h.logf("CDK's handler made %v", s)
	h.tally["stacks that CDK's handler made"]++
	id, r := uuid.NewString(), h.resources(template{s})[0]
	h.inForce = template{s}
	h.stack.Import(r, id)
	h.inherited(life{s.name, id}, s, h.observe(h))
	h.courseOf(life{s.name, id}).inForce = slotKey(r.Name, r.Properties)
}

func (h *history) resources(tpl template) (resources []cfn.Resource) {
	for _, s := range tpl.clone() {
		r := h.resource(s)
		h.slots[slotKey(r.Name, r.Properties)], resources = s, append(resources, r)
	}
	return resources
}

// slotKey is the same for properties before and after CloudFormation has made strings of them.
func slotKey(name string, p cfn.Properties) string {
	p = maps.Clone(p)
	delete(p, "ServiceToken")
	return name + strings.ReplaceAll(asJSON(p), `"`, "")
}

// slotsOf returns what an event's old and new properties were made from.
func (h *history) slotsOf(request cfn.Event) (old, next slot) {
	name := request.LogicalResourceID
	return h.slots[slotKey(name, request.OldResourceProperties)], h.slots[slotKey(name, request.ResourceProperties)]
}

func (h *history) requireNoJam(err error) {
	if h.symptom != "" {
		h.FailNow()
	}
	h.must(err == nil, "the stack is stuck: %v", err)
}

func (h *history) beforeEvent(step cfn.Step) { h.delivery = delivery{step: step} }

func (h *history) afterEvent(step cfn.Step) {
	defer endQuietly()
	if h.symptom != "" {
		return
	}
	e := h.judge(step)
	h.plan.events = append(h.plan.events, e)
	h.acceptUnfinished(e)
	h.copyEvents(e)
	h.meddleSometimes(12)
}

// judge holds an event that has ended, or been cancelled, to the promises.
func (h *history) judge(step cfn.Step) event {
	h.meddling.Lock()
	how := h.delivery
	h.meddling.Unlock()

	request, answer := step.Event, step.Answer
	e, now := h.eventOf(step, how), h.observe(h)
	target := e.next.target()
	e.idle = e.mayReturn && e.unfinished != nil && target.kind == chart && now.states[target].revision == h.last.states[target].revision
	cause, _, _ := strings.Cut(strings.TrimPrefix(answer.Reason, "SUCCESS"), "\n")
	h.logf("  %s %s (%.4s): %s %.400s%s", request.RequestType, e.next.name, request.RequestID, answer.Status, cause, changes(h.last, now))
	h.tally["events"]++
	for _, th := range allThings {
		if now.records[th] != h.last.records[th] {
			h.logf("      record of %v: %s", th, strings.Join(strings.Fields(now.records[th]), " "))
		}
	}

	h.must(!strings.Contains(answer.Reason, planted), "the reason has the secret")
	if how.twin.Status != "" {
		h.requireSameAnswer(answer, how.twin)
		// A Create that fails removes its ledger, which stops the other delivery. So only one of the two may know the cause.
		e.Answer.Reason += how.twin.Reason
	}
	h.checkAnswer(e)
	h.check(e, how.meddled, now)
	return e
}

func (h *history) eventOf(step cfn.Step, how delivery) event {
	request := step.Event
	e := event{
		Step: step, before: h.last, date: h.stack.Clock().Date(request), servedBy: h.servedBy,
		cutShort: how.cutShort, killed: how.killed, overlaps: how.overlaps, reverts: h.plan.reverts,
	}
	e.old, e.next = h.slotsOf(request)
	if h.stalled != nil {
		e.unfinished = h.stalled.unfinished[e.next.name]
	}
	e.mayReturn = e.updates() && (e.rollsBack() || h.courseOf(e.life()).mayReturn(e))
	return e
}

func (h *history) checkSettled(rolledBack bool) {
	h.settle(h.inForce, rolledBack, h.stack.ID)
	for _, l := range h.ledgers(h, h.stack.ID) {
		s := h.inForce.named(l.resource)
		h.must(s.kind == manifest && s.cluster == l.cluster, "the ledger of %s remains in cluster %d", l.resource, l.cluster)
	}
	for cluster := range clusters {
		for _, c := range []collection{{cluster, h.namespace, deployments}, {cluster, "", webhooks}} {
			h.must(len(h.list(h, c)) == 0, "one of the %s that a failed deployment added remains", c.plural)
		}
	}
}

func (h *history) checkLogs() {
	lines := slices.Concat(h.past[programs.First].log(), h.past[programs.Second].log(), h.second.log(), h.first.log())
	if h.symptom != "" {
		h.logf("the log's end:\n%s", strings.Join(lines[max(0, len(lines)-40):], "\n"))
	}
	requireDiscreet(h, lines)
}

func requireDiscreet(t require.TestingT, lines []string) {
	log := strings.Join(lines, "\n")
	for _, never := range []string{planted, "k8s-aws-v1", "X-Amz-Signature", "DATA RACE", `"panic"`} {
		if at := strings.Index(log, never); at >= 0 {
			require.Fail(t, "the log has "+never, log[max(0, at-300):min(len(log), at+4000)])
		}
	}
}
