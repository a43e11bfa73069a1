package model

import (
	"context"
	"errors"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"

	"github.com/google/uuid"
	"github.com/stretchr/testify/require"

	"github.com/cfnkube/cfnkube/internal/sandbox/cfn"
	"github.com/cfnkube/cfnkube/internal/sandbox/localaws"
)

// history is the life of one stack.
type history struct {
	site
	*dice
	*oracle
	stack, neighbour *cfn.Stack
	framework        bool
	// earlyDeployments is how many more the first release serves.
	earlyDeployments int

	inForce, neighbours template
	// other is the template before the one in force, or that of a deployment that has rolled back.
	other template
	slots map[string]slot // by logical id and properties, to know an event's things
	sent  map[string]bool // the same keys, once an event has had them

	policies map[string]policy // of this deployment, by the logical id whose events they judge
	frozen   thing
	delivery delivery
	forecast forecast
	meddling sync.Mutex // guards delivery.meddled
	copies   []event    // that may be delivered again
	// untraced has the requests that failed without writing anything.
	untraced map[string]bool
}

// delivery is what befell the current event.
type delivery struct {
	forward  bool       // a failure only rolls the deployment back
	cutShort bool       // its function was killed, or had little time
	killed   bool       // it may have come again afterwards
	twin     cfn.Answer // to a copy at the same time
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
	h.slots, h.sent, h.untraced, h.framework = map[string]slot{}, map[string]bool{}, map[string]bool{}, h.oneIn(2)
	h.stack = cfn.NewStack(h.namespace, cfn.Provider{AWS: box.AWS, Function: faulty{r.first, h}, Framework: h.framework})
	h.stack.OnStart, h.stack.OnStep, h.stack.RollbackOrder = h.beforeEvent, h.afterEvent, h.shuffled
	h.logf("behind the framework: %t", h.framework)
	defer h.checkLogs()

	h.populate()
	switch h.IntN(4) {
	case 0:
		h.earlyDeployments = 1 + h.IntN(3)
	case 1:
		h.inheritFromCDK()
	}
	for range 8 + h.IntN(12) {
		h.meddleBetween(2)
		h.deploy()
	}

	h.logf("delete the stack")
	h.policies, h.frozen = nil, thing{}
	h.begin(h.inForce, nil)
	h.requireNoJam(h.stack.Delete(context.Background()))
	h.inForce = nil
	h.checkSettled(false)
	require.NoError(h, h.neighbour.Delete(context.Background()))
	h.checkNeighbourHasGone(h.observe(h))
	return played
}

// populate makes what is there before the stack.
func (h *history) populate() {
	h.neighbour, h.neighbours = cfn.NewStack("neighbour", h.first.provider(false)), neighbours.clone()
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
	h.inForce, h.sent[slotKey(r.Name, r.Properties)] = template{s}, true
	h.stack.Import(r, id)
	h.inherited(life{s.name, id}, s, h.observe(h))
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

// draft draws the next template: an edit of the one in force, the one before it, or another try at one that failed.
func (h *history) draft() *author {
	for {
		a := &author{dice: h.dice, old: h.inForce, next: h.inForce.clone(), seen: h.last, early: h.earlyDeployments > 0}
		if h.other != nil && !a.early && h.oneIn(8) {
			a.next = h.other.clone()
			h.tally["edit: revert or try again"]++
		} else {
			for range 1 + h.IntN(3) {
				h.tally["edit: "+a.edit()]++
			}
		}
		if a.arrange() || !h.meets(givenBeforeTaken) {
			return a
		}
	}
}

func (h *history) deploy() {
	a := h.draft()
	for _, s := range a.backups {
		h.restoreElsewhere(s)
	}
	intended := a.next.clone()
	h.policies, h.frozen = map[string]policy{}, thing{}
	rollBack := h.oneIn(2)
	if rollBack && !a.early && len(a.next) > 0 {
		h.spoil(a.next, pick(h.dice, []flaw{"", "", "", invalid, invalid, unready, unready, garbled, hurried, doomed, guarded, frozen}))
	}
	deploy, title := h.stack.Deploy, "deploy"
	if rollBack {
		deploy, title = h.stack.DeployAndRollBack, "deploy and roll back"
	}
	h.logf("%s (first release: %t):", title, a.early)
	for _, s := range a.next {
		h.logf("  - %v", s)
	}

	h.foresee(a.next, rollBack)
	h.begin(h.inForce, a.next)
	err := deploy(context.Background(), h.resources(a.next)...)
	// The failure that began a rollback has been judged with its event.
	if failure, ok := errors.AsType[*cfn.Failure](err); ok && strings.HasSuffix(failure.Status, "ROLLBACK_COMPLETE") {
		rollBack, err = true, nil
	}
	h.requireNoJam(err)
	if h.other = intended; !rollBack {
		h.inForce, h.other = a.next, h.inForce
	}
	h.earlyDeployments = max(0, h.earlyDeployments-1)
	h.checkSettled(rollBack)
	h.renewCopiedTargets()
}

// spoil gives the flaw to a resource that can have it, if there is one.
func (h *history) spoil(next template, f flaw) {
	for _, i := range h.Perm(len(next)) {
		s, old := &next[i], h.inForce.named(next[i].name)
		updated := old.name != "" && old.target() == s.target()
		fits := map[flaw]bool{
			garbled: true, invalid: names[s.kind] != nil, unready: s.hasObjects(), doomed: old.name != "" && names[s.kind] != nil,
			hurried: updated && (s.hasObjects() || s.kind == patch), guarded: updated && s.hasObjects(), frozen: updated,
		}[f]
		if !fits || f == guarded && old.keep && h.meets(keptWebhook) {
			continue
		}
		switch f {
		case guarded:
			h.policies[s.name] = h.guard(old, *s)
		case frozen:
			unchanged := where(s.objects(), func(th thing) bool {
				v, live := s.valueOf(th), h.last.states[th]
				return th.ordinary() && old.valueOf(th) == v && live.value == v && live.keys == v &&
					len(next.listers(th)) == 1 && len(h.inForce.listers(th)) == 1
			})
			if len(unchanged) == 0 {
				continue
			}
			h.frozen, h.policies[s.name] = unchanged[0], h.freeze(unchanged[0])
			h.logf("a policy forbids %v", h.frozen)
		}
		s.flaw, s.quirk = f, ""
		h.tally["flaw: "+string(f)]++
		return
	}
}

func (h *history) requireNoJam(err error) {
	if h.symptom != "" {
		h.FailNow()
	}
	h.must(err == nil, "the stack is stuck: %v", err)
}

func (h *history) beforeEvent(step cfn.Step) {
	h.delivery = delivery{forward: !event{Step: step}.rollsBack() && step.Event.RequestType != "Delete"}
	if !h.delivery.forward && h.earlyDeployments == 1 && h.oneIn(2) {
		h.logf("  the checkout takes over")
		h.earlyDeployments = 0
	}
}

func (h *history) afterEvent(step cfn.Step) {
	defer endQuietly()
	if h.symptom != "" {
		return
	}
	h.meddling.Lock()
	how := h.delivery
	h.meddling.Unlock()

	request, answer := step.Event, step.Answer
	key := slotKey(request.LogicalResourceID, request.ResourceProperties)
	e := event{Step: step, cutShort: how.cutShort, killed: how.killed, early: h.earlyDeployments > 0, familiar: h.sent[key], before: h.last}
	e.old, e.next = h.slotsOf(request)
	h.sent[key] = true
	now := h.observe(h)
	e.shortOfAdditions = e.cutShort && e.next.flaw != hurried && !slices.ContainsFunc(e.next.things(), func(th thing) bool {
		replaced := !h.holds[e.life()][th] && now.states[th].value != e.old.valueOf(th)
		return e.old.lists(th) && now.has(th) && !replaced && now.states[th].value != e.next.valueOf(th)
	})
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
	}
	h.checkAnswer(e)
	h.check(e, how.meddled, now)
	h.copyEvents(e, len(how.meddled) > 0)
	h.meddleBetween(12)
}

func (h *history) checkSettled(rolledBack bool) {
	h.settle(h.inForce, rolledBack, h.stack.ID)
	for _, name := range h.inventories(h, h.stack.ID) {
		s := h.inForce.named(name)
		h.must(s.name != "" && (s.variant || len(s.values) == 0), "the inventory of %s remains", name)
	}
	for cluster := range clusters {
		for _, c := range []collection{{cluster, h.namespace, deployments}, {cluster, "", webhooks}} {
			h.must(len(h.list(h, c)) == 0, "one of the %s that a failed deployment added remains", c.plural)
		}
	}
}

func (h *history) checkLogs() {
	lines := slices.Concat(h.early.log(), h.second.log(), h.first.log())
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
