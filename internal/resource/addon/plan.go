package addon

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/eks/types"

	"github.com/cfnkube/cfnkube/internal/claim"
	"github.com/cfnkube/cfnkube/internal/ledger"
	"github.com/cfnkube/cfnkube/internal/resource"
	"github.com/cfnkube/cfnkube/pkg/cfnresponse"
)

// step is what an event does next to the add-on as it was last read.
type step struct {
	resource.Change
	// do makes the writes, or says what has to be waited for before deciding again. The zero step decides first.
	do func(context.Context) (pending string, err error)
}

// decider reads, and writes nothing.
type decider func(context.Context) (step, error)

// performer starts from the planned step, and goes on until the event has its answer.
type performer func(context.Context, step) (cfnresponse.Result, error)

func (o *operation) change(action resource.Action, verb, why string, details ...any) resource.Change {
	return resource.Change{Thing: resource.Thing{Kind: "addon", Name: o.id()}, Action: action, Verb: verb, Why: why, Details: details}
}

// retagging is a step that changes tags, if any, and nothing else.
func (o *operation) retagging(change resource.Change, live *types.Addon, tags tagChange) step {
	return step{change, func(ctx context.Context) (string, error) {
		start := time.Now()
		err := o.retagInTurn(ctx, live, tags)
		if err == nil {
			o.req.Done(start, change)
		}
		return "", err
	}}
}

// reporting is a step that writes nothing.
func (o *operation) reporting(change resource.Change) step {
	return o.retagging(change, nil, tagChange{})
}

// waiting is a step that expects to take an action once something has passed.
func (o *operation) waiting(action resource.Action, pending string) step {
	return step{o.change(action, "", pending), func(context.Context) (string, error) { return pending, nil }}
}

// take does a step and uses it up.
func (s *step) take(ctx context.Context, decide decider) (pending string, err error) {
	next := *s
	if *s = (step{}); next.do == nil {
		if next, err = decide(ctx); err != nil {
			return "", err
		}
	}
	return next.do(ctx)
}

// plan resumes the event, and decides unless only waiting is left.
func (o *operation) plan(ctx context.Context, decide decider, perform performer) (plan resource.Plan) {
	if !o.req.CleanUp {
		o.req.Resume(&o.state)
	}
	var planned step
	var refusal error
	if !o.state.Sent && o.state.Removal == nil && o.failure() == nil {
		bounded, cancel := context.WithDeadline(ctx, o.deadline())
		defer cancel()
		planned, refusal = decide(bounded)
	}
	if refusal != nil {
		plan.Err = o.explain(refusal)
	} else if planned.Action != "" {
		plan.Changes = []resource.Change{planned.Change}
	}
	plan.CarryOut = func(ctx context.Context) (cfnresponse.Result, error) {
		return o.carryOut(ctx, perform, planned, refusal)
	}
	return plan
}

func (o *operation) deadline() time.Time {
	if o.req.CleanUp {
		return o.req.Deadline // its Create may have used up the Timeout
	}
	return o.req.Arrived.Add(o.Timeout)
}

// carryOut performs the planned step, unless the plan ended with err.
func (o *operation) carryOut(ctx context.Context, perform performer, planned step, err error) (result cfnresponse.Result, _ error) {
	bounded, cancel := context.WithDeadline(ctx, o.deadline())
	defer cancel()
	if o.abandoned != nil && !o.state.Cleared && !o.done && !errors.Is(err, claim.ErrOvertaken) {
		o.clearAbandoned(bounded)
		planned, err = step{}, nil // that may have taken minutes, so the event decides again
	}
	if err = cmp.Or(err, o.failure()); err == nil {
		result, err = perform(bounded, planned)
	}
	if err != nil {
		return o.fail(ctx, err)
	}
	if !o.actor.Deleting() && !o.done {
		o.end(ctx, true)
	}
	return result, nil
}

// clearAbandoned removes what a move that was killed or cancelled has made. The event first takes its own
// ledger, which stops a move that has made nothing yet.
func (o *operation) clearAbandoned(ctx context.Context) {
	o.state.Cleared = true
	if o.actor.HadTarget() {
		o.amend(ctx, func(_ *types.Addon, own *ownership) {
			if d := own.ledger.Decide(o.actor); d.Kind != ledger.Stale && !d.Again {
				o.begin(own, d)
			}
		})
	}
	o.abandoned.clear(ctx)
}

// failure is the error with which an earlier invocation began to put things back, or nil.
func (o *operation) failure() error {
	if t := o.state.Taken; t != nil && t.Cause != "" {
		return errors.New(t.Cause)
	}
	return nil
}

// fail asks for a further invocation if only this one's time is over, and otherwise prepares for the rollback.
func (o *operation) fail(ctx context.Context, err error) (result cfnresponse.Result, _ error) {
	overtaken := errors.Is(err, claim.ErrOvertaken)
	if (o.state.Wrote || o.state.Begun) && !overtaken {
		result.PhysicalResourceID = o.id()
	}
	switch now := time.Now(); {
	case o.req.CleanUp, o.failure() != nil, overtaken:
	case !now.Before(o.deadline()):
		//nolint:staticcheck // Timeout is a property's name
		err = fmt.Errorf("Timeout (%s) has passed, and EKS may still be at work: %w", o.Timeout, err)
	case !now.Before(o.workDeadline()):
		err = fmt.Errorf("the time is up, but for what putting the old settings back needs, and EKS may still be at work: %w", err)
	case ctx.Err() != nil:
		if result.Continue = resource.Carry(o.state); o.req.CanContinue {
			return result, o.explain(err)
		}
	}
	if o.actor.Deleting() {
		return result, o.explain(err)
	}
	if o.state.Taken != nil && o.putBack(ctx, err) {
		result.Continue = resource.Carry(o.state)
		return result, o.explain(err)
	}
	err = errors.Join(err, o.restoreLeftovers(ctx))
	o.end(ctx, false)
	if o.actor.Target == claim.Moved && o.state.Wrote {
		o.abortMove(ctx)
	}
	return result, o.explain(err)
}

// abortMove removes what a move that has failed made, since with rollback off no later event may name that add-on.
func (o *operation) abortMove(ctx context.Context) {
	if ctx.Err() != nil {
		var cancel context.CancelFunc
		ctx, cancel = resource.Aftermath(ctx, o.began)
		defer cancel()
	}
	aborter := &operation{properties: o.properties, req: o.req, client: o.client, began: o.began}
	aborter.actor = aborter.locate(claim.Aborter(o.req.Event, o.id()))
	aborter.clear(ctx)
}

func (o *operation) explain(err error) error {
	return fmt.Errorf("%s of %s: %w", o.req.RequestType, o.target, err)
}
