package model

import (
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"maps"
	"net/http"
	"reflect"
	"slices"
	"strings"
	"sync/atomic"

	"github.com/stretchr/testify/require"

	"github.com/cfnkube/cfnkube/internal/cluster/objectdiff"
	"github.com/cfnkube/cfnkube/internal/preview"
	"github.com/cfnkube/cfnkube/internal/sandbox/cfn"
	"github.com/cfnkube/cfnkube/internal/sandbox/localaws"
)

// Each deployment is previewed as a whole. An event that this did not foresee, such as a rollback or one after another party's
// doings, is previewed by itself.

var previews = flag.Bool("previews", true, "preview each event before it is served")

func aliases() []string {
	if *previews {
		return []string{preview.Alias}
	}
	return nil
}

// forecast is what the preview of a deployment says of the events that are still to come.
type forecast struct {
	outcomes map[string]preview.Outcome // by kind and logical id
	// from is the state that they start from.
	from view
}

func (h *history) mayPreview() bool {
	return *previews && h.servedBy == "" && h.blindfold == nil
}

// foresee previews the way to the next template.
func (h *history) foresee(next template, rollsBack bool) {
	if h.forecast = (forecast{map[string]preview.Outcome{}, h.observe(h)}); !h.mayPreview() || h.plan.frozen != (thing{}) || h.stalled != nil {
		return // a policy judges the events of one resource only, and a stalled stack has events that no template shows
	}
	token := h.first.ARN()
	if h.framework {
		token = localaws.FunctionARN("framework-onEvent")
	}
	sent := func(s slot) map[string]any {
		properties := h.resource(s).Properties
		properties["ServiceToken"] = token
		return properties.Sent()
	}
	var steps []preview.Step
	add := func(kind preview.Kind, s slot, old map[string]any) {
		steps = append(steps, preview.Step{
			Kind: kind, ResourceType: h.resource(s).Type, StackID: h.stack.ID, LogicalResourceID: s.name,
			PhysicalResourceID: h.stack.Answer(s.name).PhysicalResourceID, Properties: sent(s), OldProperties: old,
		})
	}
	for _, s := range next {
		if old := h.inForce.named(s.name); old.name == "" {
			add(preview.Create, s, nil)
		} else if !reflect.DeepEqual(sent(old), sent(s)) {
			add(preview.Update, s, sent(old))
		}
	}
	for _, old := range slices.Backward(h.inForce) {
		if next.named(old.name).name == "" && !rollsBack {
			add(preview.Delete, old, nil)
		}
	}
	outcomes := h.preview(steps)
	// The outcome of a replacement has its Delete too, whose place in the clean-up is open.
	replaces := slices.ContainsFunc(outcomes, func(o preview.Outcome) bool { return o.Replaced })
	for i, step := range steps {
		if !outcomes[i].Replaced && (!replaces || step.Kind != preview.Delete) {
			h.forecast.outcomes[string(step.Kind)+step.LogicalResourceID] = outcomes[i]
		}
	}
}

// preview asks each function about its steps, which run one after another, and holds it to writing nothing.
func (h *history) preview(steps []preview.Step) []preview.Outcome {
	var writes atomic.Int32
	var denies policy
	if h.plan.frozen != (thing{}) { // a guard comes and goes with its webhook, which the front cannot see in a preview
		denies = h.plan.policies[steps[0].LogicalResourceID]
	}
	h.intercept(cfn.Event{}, func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		if isWrite(r) {
			writes.Add(1)
		}
		next.ServeHTTP(w, r)
	}, denies)
	defer h.intercept(cfn.Event{}, nil, nil)

	before, outcomes := h.observe(h), make([]preview.Outcome, len(steps))
	for _, name := range []string{"kubectl", "addon"} {
		var request preview.Request
		var places []int
		for i, step := range steps {
			if strings.HasPrefix(step.ResourceType, "Custom::Eks") != (name == "addon") {
				continue
			}
			if len(places) > 0 {
				step.After = []int{len(places) - 1}
			}
			request.Steps, places = append(request.Steps, step), append(places, i)
		}
		if places == nil {
			continue
		}
		function, err := h.first.function(context.Background(), name)
		require.NoError(h, err)
		reply, err := preview.Remote(func(ctx context.Context, payload []byte) ([]byte, error) {
			return function.InvokeAlias(ctx, preview.Alias, payload)
		})(context.Background(), request)
		require.NoError(h, err)
		for i, place := range places {
			outcomes[place] = reply.Outcomes[i]
		}
	}
	after := h.observe(h)
	h.must(writes.Load() == 0 && reflect.DeepEqual(before, after), "a preview has written:%s", changes(before, after))
	return outcomes
}

// servePreviewed serves an event, and holds its preview to what it does.
func (h *history) servePreviewed(ctx context.Context, payload []byte) ([]byte, error) {
	if !h.mayPreview() || h.plan.cancellation.awaits(h.delivery.step.Event) {
		return h.serve(ctx, payload)
	}
	var e cfn.Event
	require.NoError(h, json.Unmarshal(payload, &e))
	if !reflect.DeepEqual(h.forecast.from, h.observe(h)) {
		h.forecast.outcomes = nil
	}
	key, how := e.RequestType+e.LogicalResourceID, "with their deployment"
	outcome, foreseen := h.forecast.outcomes[key]
	if delete(h.forecast.outcomes, key); !foreseen {
		outcome, how = h.preview([]preview.Step{{
			Kind: preview.Kind(e.RequestType), ResourceType: e.ResourceType, StackID: e.StackID, LogicalResourceID: e.LogicalResourceID,
			PhysicalResourceID: e.PhysicalResourceID, Properties: e.ResourceProperties, OldProperties: e.OldResourceProperties, RetainReplaced: true,
		}})[0], "by themselves"
	}
	before, dated := h.objects(), h.dependsOnDate()
	out, err := h.serve(ctx, payload)
	var answer cfn.Answer
	_ = json.Unmarshal(out, &answer) // behind the framework a failure is an error
	_, s := h.slotsOf(e)
	failed, struck := err != nil || answer.Status == "FAILED", h.delivery.struck || h.delivery.cutShort
	if h.forecast.from = h.observe(h); failed || struck || dated {
		h.forecast.outcomes = nil
	}
	if struck || dated {
		h.tally["previews: not compared, for a fault or a date"]++
		return out, err
	}
	h.tally["previews: compared, "+how]++
	h.must(outcome.Trouble == "" && outcome.Gaps == nil, "a preview could not tell: %s %s: %+v", key, how, outcome)
	h.must(!strings.Contains(outcome.Failure, planted), "the reason has the secret")
	// Nothing foresees that an object will not get ready, that a new webhook will refuse, or that EKS will fail an add-on.
	if unforeseeable := s.flaw == unready || s.flaw == guarded || s.flaw == invalid && s.kind == addon; !unforeseeable || outcome.Failure != "" {
		h.must(failed == (outcome.Failure != ""), "a preview was wrong about failing: %s %s: %q, and then %q %v", key, how, outcome.Failure, answer.Reason, err)
	}
	if named, made := worded(outcome.Changes), worded(changesOf(before, h.objects())); !failed {
		h.must(named == made, "a preview named other changes than followed: %s %s:\n%s\nand then:\n%s", key, how, named, made)
	}
	return out, err
}

// dependsOnDate reports whether the event may go another way for the days that have passed on the stack's clock.
// A preview has no date, and goes by real time.
func (h *history) dependsOnDate() bool {
	step := h.delivery.step
	step.Answer.PhysicalResourceID = step.Event.PhysicalResourceID
	e := h.eventOf(step, delivery{})
	if !h.daysPassed || e.rollsBack() {
		return false
	}
	if c := h.courseOf(e.life()); e.updates() && c.hasHad(e) && (!e.mayReturn || c.guessed) {
		return true
	}
	return slices.ContainsFunc(allThings, func(th thing) bool {
		f := h.facts(th)
		inRelease := slices.Contains(h.last.installedWith(th), e.next.target())
		dropped := e.drops(th) || inRelease && !e.writes(th)
		return th.kind != patch && dropped && (len(f.listedBy) > 1 || f.neighbours || f.isCopy)
	})
}

var kindOf = map[string]string{
	"configmaps": "ConfigMap", "serviceaccounts": "ServiceAccount", budgets: "PodDisruptionBudget", deployments: "Deployment",
	webhooks: "ValidatingWebhookConfiguration",
}

// objects has all that a template can change, by cluster and name.
func (h *history) objects() map[[2]string]object {
	all := map[[2]string]object{}
	add := func(cluster, name string, obj object) {
		var plain object
		require.NoError(h, json.Unmarshal([]byte(asJSON(obj)), &plain))
		all[[2]string{cluster, name}] = plain
	}
	for cluster, clusterName := range h.clusterNames {
		for plural, kind := range kindOf {
			c := collection{cluster, h.namespace, plural}
			if plural == webhooks {
				c.namespace = ""
			}
			for _, it := range h.list(h, c) {
				var secrets []object
				for _, secret := range it.ImagePullSecrets {
					secrets = append(secrets, object{"name": secret.Name})
				}
				m := it.Metadata
				metadata := object{"name": m.Name, "namespace": c.namespace, "uid": m.UID, "labels": m.Labels, "annotations": m.Annotations}
				obj := object{"kind": kind, "metadata": metadata, "data": it.Data, "imagePullSecrets": secrets}
				add(clusterName, objectdiff.Name(obj), obj)
			}
		}
		if live := box.AWS.Addon(clusterName, "coredns"); live.Name != "" {
			var values object
			_ = json.Unmarshal([]byte(live.Configuration), &values) // it may have none
			metadata := object{"uid": fmt.Sprint(h.addonsMade[cluster].Load())}
			add(clusterName, "add-on coredns", object{"metadata": metadata, "AddonVersion": live.Version, "ConfigurationValues": values})
		}
	}
	return all
}

func changesOf(before, after map[[2]string]object) (made []preview.Change) {
	either := maps.Clone(before)
	maps.Copy(either, after)
	for key := range either {
		action, fields := objectdiff.Objects(before[key], after[key])
		made = append(made, preview.Change{Cluster: key[0], Object: key[1], Action: action, Fields: fields})
	}
	return made
}

// worded leaves out who holds a thing, which only claims show.
func worded(changes []preview.Change) string {
	var lines []string
	for _, c := range changes {
		if c.Action == preview.Adopted || c.Action == preview.Released {
			c.Action = preview.Changed
		}
		if c.Action != "" && (c.Action != preview.Changed || c.Fields != nil) {
			lines = append(lines, fmt.Sprintln(c.Cluster, c.Object, c.Action, c.Fields))
		}
	}
	slices.Sort(lines)
	return strings.Join(lines, "")
}
