package model

import (
	"context"
	"encoding/json"
	"net/http"
	"reflect"
	"strings"
	"sync/atomic"

	"github.com/stretchr/testify/require"

	"github.com/cfnkube/cfnkube/internal/sandbox/cfn"
)

// cancellation befalls one event. It runs up to one of its writes, or to its wait, and is held there while CloudFormation
// cancels it. It goes on when its own rollback has begun, so that the two race. One with fewer writes ends unheard.
type cancellation struct {
	resource string
	// stop holds the event. It is nil until that has begun.
	stop *stop
	// begun and ended are closed by the event, and succeeded is set in between.
	begun, ended chan struct{}
	succeeded    bool
	// event is set from the cancellation until its rollback has ended.
	event *event
}

// isFor reports whether the step is the one to cancel. c may be nil.
func (c *cancellation) isFor(step cfn.Step) bool {
	return c != nil && c.stop == nil && step.Event.LogicalResourceID == c.resource &&
		step.Event.RequestType != "Delete" && !strings.Contains(step.Phase, "ROLLBACK")
}

// awaits reports whether the request rolls the cancelled event back. c may be nil.
func (c *cancellation) awaits(request cfn.Event) bool {
	return c != nil && c.event != nil && request.LogicalResourceID == c.resource
}

// drawVictim picks among the resources that get an event, and prefers one that is going to wait.
func (h *history) drawVictim(next template) string {
	edited := where(next, func(s slot) bool { return !reflect.DeepEqual(h.resource(s), h.resource(h.inForce.named(s.name))) })
	if waits := where(next, func(s slot) bool { return s.flaw == waiting }); len(waits) > 0 {
		return waits[0].name
	}
	if len(edited) == 0 {
		return ""
	}
	return pick(h.dice, edited).name
}

func (h *history) deployAndCancel(resources []cfn.Resource) error {
	c := &cancellation{resource: h.drawVictim(h.round.next), begun: make(chan struct{}), ended: make(chan struct{})}
	h.plan.cancellation = c
	over := make(chan struct{})
	until := func() {
		defer endQuietly()
		select {
		case <-c.begun:
			h.cancel(c)
		case <-over: // some other resource has failed first
		}
	}
	err := h.stack.RunAndCancel(context.Background(), until, func(put cfn.Put) error {
		defer close(over)
		return cfn.InTurn(resources)(put)
	})
	if c.stop != nil {
		c.stop.release() // if the history has failed
	}
	_, unheardErr := h.stack.AwaitCancelled()
	h.gate.stop.Store(nil)
	require.NoError(h, unheardErr)
	return err
}

// serveUntilCancelled touches nothing of the history once the event has begun, since that goes on beside it.
func (h *history) serveUntilCancelled(ctx context.Context, payload []byte, c *cancellation) ([]byte, error) {
	request := h.delivery.step.Event
	old, s := h.slotsOf(request)
	c.stop = newStop(h.drawWrite(s))
	if s.flaw == waiting {
		c.stop.write = 0
	}
	// The first write at a target is the ledger's. A resource that CDK's handler made first writes to the one that it leaves.
	if first := request.RequestType == "Create" || old.target() != s.target() || old.quirk != ""; first && c.stop.write == 1 && h.meets(afterItsLedger) {
		c.stop.write = 2
	}
	if (life{id: request.PhysicalResourceID}).madeByCDK() && old.target() != s.target() && s.flaw != waiting && h.meets(afterItsLedger) {
		c.stop.write += len(old.values) + 2
	}
	h.gate.stop.Store(c.stop)
	close(c.begun)

	out, err := h.second.Invoke(ctx, payload)
	var answer cfn.Answer
	_ = json.Unmarshal(out, &answer) // behind the framework a failure is an error
	c.succeeded = err == nil && answer.Status != "FAILED"
	close(c.ended)
	c.stop.reachEnd()
	return out, err
}

// cancel judges what the event has done by the time that it is held.
func (h *history) cancel(c *cancellation) {
	c.stop.await()
	step := h.delivery.step
	step.Answer = cfn.Answer{Status: "CANCELLED", PhysicalResourceID: step.Event.PhysicalResourceID}
	h.delivery.cutShort = true
	h.tally["cancelled: "+step.Event.RequestType]++
	h.logf("    cancelled at write %d", c.stop.write)
	e := h.judge(step)
	c.event = &e
}

// expectSlowWrite accepts what Helm and EKS write without a precondition.
func (o *oracle) expectSlowWrite(e event) {
	for _, th := range e.next.things() {
		o.facts(th).faults++
		o.round.unfenced[th] = e.next.kind == chart || e.next.kind == addon
		if th.kind == chart && o.meets(slowWriter) {
			o.facts(th).leftFailed = true
		}
	}
}

// serveBesideCancelled serves the rollback of the cancelled event, which goes on at one of its first requests.
// It returns when both have ended.
func (h *history) serveBesideCancelled(ctx context.Context, payload []byte, c *cancellation) ([]byte, error) {
	at := int32(1 + h.IntN(8))
	if h.plan.rare == slowWrite {
		h.plan.rare, at = noFault, 0
		h.tally["fault: "+slowWrite]++
		h.expectSlowWrite(*c.event)
	}
	// headStart says that it went on before the rollback had written, so that it may have finished before it could know.
	var requests, writes atomic.Int32
	var headStart atomic.Bool
	count := func(write bool) {
		if requests.Add(1) == at {
			headStart.Store(writes.Load() == 0)
			c.stop.release()
		}
		if write {
			writes.Add(1)
		}
	}
	h.logf("    the cancelled event goes on at request %d", at)
	defer box.AWS.Fail(h.observing(count))()
	h.intercept(h.delivery.step.Event, func(w http.ResponseWriter, r *http.Request, next http.Handler) {
		count(isWrite(r))
		next.ServeHTTP(w, r)
	}, nil)
	defer h.intercept(cfn.Event{}, nil, nil)

	out, err := h.first.Invoke(ctx, payload)
	c.stop.release()
	<-c.ended
	h.logf("    the cancelled event has succeeded: %t", c.succeeded)
	if c.succeeded || headStart.Load() {
		h.complete(*c.event)
	}
	h.delivery.overlaps, c.event = c.event, nil
	return out, err
}
