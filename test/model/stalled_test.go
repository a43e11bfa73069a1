package model

import (
	"context"
	"slices"

	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/cfnkube/cfnkube/internal/sandbox/cfn"
)

// stalled is a stack whose last deployment failed with rollback off. CloudFormation keeps it off until one succeeds.
type stalled struct {
	lastGood template
	failures int
	// lingering has every resource of the templates since the last good one.
	lingering template
	// unfinished is as in [event], by logical id.
	unfinished map[string]template
	// unready has the resources that have failed on the Deployment of that name.
	unready map[string]bool
}

func (h *history) drawOldProperties() cfn.OldProperties {
	movesFromCDK := slices.ContainsFunc(h.round.next, func(s slot) bool {
		return life{id: h.stack.Answer(s.name).PhysicalResourceID}.madeByCDK() && s.target() != h.inForce.named(s.name).target()
	})
	if h.oneIn(2) || movesFromCDK && h.meets(targetUnknown) {
		return cfn.LastGood
	}
	return cfn.LastTried
}

// stall follows a deployment that has failed with rollback off. What has succeeded in it is in force.
func (h *history) stall(intended template) {
	if h.stalled == nil {
		h.stalled = &stalled{
			lastGood: h.inForce, lingering: h.inForce.clone(), unfinished: map[string]template{}, unready: map[string]bool{},
		}
	}
	st := h.stalled
	st.failures++
	st.lingering, h.other = append(st.lingering, intended...), intended
	for _, e := range h.plan.events {
		name := e.next.name
		if e.next.flaw == unready {
			st.unready[name] = true
		}
		switch {
		case e.deletes():
		case e.Answer.OK():
			h.inForce = append(where(h.inForce, func(s slot) bool { return s.name != name }), e.next)
			delete(st.unfinished, name)
		case e.updates():
			st.unfinished[name] = append(st.unfinished[name], h.inForce.named(name), e.next)
		}
	}
	h.tally["stalled stacks"]++
}

// draftWayOut goes back to the last good template, or on to the one that failed, mended and perhaps edited.
func (h *history) draftWayOut(a *author) {
	a.lingering = h.stalled.lingering
	if h.plan.reverts = h.stalled.failures == 1 && h.oneIn(3); h.plan.reverts {
		a.next = h.stalled.lastGood.clone()
		h.tally["edit: back to the last good template"]++
		return
	}
	a.next = h.other.clone()
	if last := h.lastFailure(); last.flaw == "" && h.oneIn(2) {
		a.next = where(a.next, func(s slot) bool { return s.name != last.name }) // it would only fail again
	}
	h.edit(a, h.IntN(3))
}

func (h *history) lastFailure() slot {
	_, s := h.slotsOf(h.stack.Steps[len(h.stack.Steps)-1].Event)
	return s
}

// acceptUnfinished finds what a failed Update has written and its resource's next event rightly leaves.
func (h *history) acceptUnfinished(e event) {
	if !e.Answer.OK() {
		return
	}
	prunedBefore := slices.ContainsFunc(e.unfinished, func(s slot) bool { return !s.keep })
	if e.updates() && e.next.keep && prunedBefore && h.meets(mixedWishes) {
		h.deleteUnready(e.next.cluster)
	}
	if st := h.stalled; st != nil && st.unready[e.next.name] && len(st.unready) > 1 && h.meets(editLikeRollback) {
		h.deleteUnready(e.next.cluster) // one may have taken it from another
	}
	for _, s := range e.unfinished {
		release := s.target()
		leaves := e.deletes() || release != e.next.target()
		if s.kind != chart || !leaves || h.facts(release).fate == own || !h.meets(writtenSince) {
			continue
		}
		h.facts(release).leftFailed = true
		h.deleteUnready(s.cluster)
		for _, th := range s.objects() {
			h.blur(th, writtenSince)
		}
	}
}

func (h *history) deleteUnready(cluster int) {
	err := h.client(collection{cluster, h.namespace, deployments}).Delete(context.Background(), string(unready), metav1.DeleteOptions{})
	if !apierrors.IsNotFound(err) {
		require.NoError(h, err)
	}
}
