package addon

import (
	"context"
	"errors"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/eks/types"

	"github.com/cfnkube/cfnkube/internal/aws/eksapi"
	"github.com/cfnkube/cfnkube/internal/claim"
	"github.com/cfnkube/cfnkube/internal/ledger"
	"github.com/cfnkube/cfnkube/internal/resource"
	"github.com/cfnkube/cfnkube/pkg/cfnresponse"
)

// clear removes what a move that never succeeded has made, as far as it can.
func (o *operation) clear(ctx context.Context) {
	o.req.ClearAbandoned(ctx, o.id(), func(context.Context) resource.Plan {
		return resource.Plan{CarryOut: func(ctx context.Context) (cfnresponse.Result, error) {
			o.takeLedger(ctx)
			if err := o.delete(ctx, step{}); !errors.Is(err, claim.ErrOvertaken) {
				return cfnresponse.Result{}, err
			}
			return cfnresponse.Result{}, nil // the add-on is now the later event's concern
		}}
	})
}

// nothing is the step for an add-on that needs no word in the plan.
var nothing = step{do: func(context.Context) (string, error) { return "", nil }}

func (o *operation) delete(ctx context.Context, planned step) error {
	return eksapi.Poll(ctx, func() (string, error) {
		pending, err := o.advance(ctx, &planned)
		if (pending != "" || err != nil) && o.clusterGone(ctx) {
			return "", nil
		}
		return pending, err
	})
}

// clusterGone reports false if the cluster cannot be read, so that what is known of the add-on stands.
func (o *operation) clusterGone(ctx context.Context) (gone bool) {
	if ctx.Err() == nil {
		gone, _ = o.client.Once().Gone(ctx, o.cluster.Name)
	}
	if gone {
		o.info(o.req.Arrived, "the cluster is gone, and the add-on with it")
	}
	return gone
}

func (o *operation) planDelete(ctx context.Context) (step, error) {
	start := time.Now()
	live, own, err := o.read(ctx)
	switch {
	case err != nil && o.clusterGone(ctx):
		return nothing, nil
	case err != nil:
		return step{}, err
	case live == nil:
		o.info(start, "the add-on is gone already")
		return nothing, nil
	case !own.claimed && o.actor.Aborting:
		return nothing, nil // the event that failed never claimed it, or has let go itself
	}
	return o.decideDelete(live, own)
}

// followsCancelledCreate reports whether CloudFormation has invented the event's id.
func (o *operation) followsCancelledCreate() bool {
	_, issued := targetOf(o.req.PhysicalResourceID)
	return o.req.RequestType == cfnresponse.Delete && !issued
}

// decideDelete ends the resource's claim, and deletes the add-on if that was the last hold on it.
func (o *operation) decideDelete(live *types.Addon, own *ownership) (step, error) {
	d := own.ledger.Decide(o.actor)
	if d.Kind == ledger.Stale {
		return step{}, d.Err
	}
	if own.claimed && (d.Done || !o.isMeantFor(own.ledger)) {
		return o.reporting(resource.Leave, "left the add-on", "another event of this resource has claimed it"), nil
	}
	own.ledger.Begin(o.actor, d)
	if own.claimed && own.ledger.InForce == "" {
		own.mine().Prior = "" // no earlier Create has succeeded, so there is nobody to hand the claim back to
	}
	// A Create most often fails on the user's own install of the same software, which must stay.
	failed := o.actor.Aborting || live.Status == types.AddonStatusCreateFailed
	verdict, why := own.Drop(o.actor, claim.Terms{DeleteAdopted: o.DeleteAdopted})
	switch verdict {
	case claim.Leave:
		return o.reporting(resource.Leave, "left the add-on", why), nil
	case claim.Delete:
		return o.removing(resource.Prune, why, live, failed), nil
	}
	return o.releasing(live, own, why, failed), nil
}

// isMeantFor reports whether the event may end the hold that a ledger is about. An add-on's id comes back with its
// target, so an event that takes a failure back must make sure that the hold began with that failure.
func (o *operation) isMeantFor(l ledger.Ledger) bool {
	switch {
	case !o.actor.Aborting:
		return true
	case !l.New:
		return false
	case l.InForce == "", l.Latest.Kind == ledger.Delete:
		return true
	case o.req.FailedCreate != "":
		return l.Latest.Request == claim.Digest(o.req.FailedCreate)
	}
	// A Create or a move may have succeeded just as it was cancelled.
	return o.followsCancelledCreate() || l.InForce == o.digest
}

// releasing is the step that stores the claims as they are once the resource has let go.
func (o *operation) releasing(live *types.Addon, own *ownership, why string, failed bool) step {
	change, tags := o.change(resource.Release, "released the add-on, with its settings as they are", why), tagChange{remove: []string{own.key}}
	if own.mine() != nil {
		own.ledger.End(o.actor, false) // the Create stays a failure, and the properties in force are the retained resource's
		own.ledger.New = false
		change.Verb, tags = "left the add-on to the resource that was retained", own.saved()
	} else if own.copied {
		tags = tagChange{set: map[string]string{own.key: copiedClaim}} // so that the next try needs no Adopt either
	}
	return step{change, func(ctx context.Context) (string, error) {
		start := time.Now()
		if err := o.retag(ctx, live, tags); err != nil && !eksapi.IsNotFound(err) {
			return "", err
		}
		// Holders that go at the same moment each count on the other to delete the add-on.
		if len(own.Claims) > 0 && !own.Adopted {
			now, after, err := o.read(ctx)
			if err != nil {
				return "", err
			}
			if now != nil && aws.ToString(now.AddonArn) == aws.ToString(live.AddonArn) && len(after.Claims) == 0 {
				return o.removing(resource.Prune, "its other holders let go at the same moment", live, failed).do(ctx)
			}
		}
		o.req.Done(start, change)
		return "", nil
	}}
}
