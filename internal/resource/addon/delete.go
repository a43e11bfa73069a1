package addon

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/eks"
	"github.com/aws/aws-sdk-go-v2/service/eks/types"

	"github.com/cfnkube/cfnkube/internal/aws/awserr"
	"github.com/cfnkube/cfnkube/internal/aws/eksapi"
	"github.com/cfnkube/cfnkube/internal/claim"
	"github.com/cfnkube/cfnkube/internal/ledger"
	"github.com/cfnkube/cfnkube/internal/resource"
	"github.com/cfnkube/cfnkube/pkg/cfnresponse"
)

// removal is a deletion that EKS has accepted.
type removal struct {
	// ARN tells the add-on from a later one of the same name.
	ARN string `json:"arn"`
	// Again says that it was DELETE_FAILED before, which EKS may go on showing for a moment.
	Again bool `json:"again,omitempty"`
	// Associations are to be deleted once it is gone.
	Associations []string `json:"associations,omitempty"`
}

// clear removes what a move that never succeeded has made, as far as it can.
func (o *operation) clear(ctx context.Context) {
	o.req.ClearAbandoned(ctx, o.id(), func(context.Context) resource.Plan {
		return resource.Plan{CarryOut: func(ctx context.Context) (cfnresponse.Result, error) {
			result, err := o.delete(ctx, step{})
			if errors.Is(err, claim.ErrOvertaken) {
				return result, nil // the add-on is now the later event's concern
			}
			return result, err
		}}
	})
}

// nothing is the step for an add-on that is not there.
var nothing = step{do: func(context.Context) (string, error) { return "", nil }}

func (o *operation) planDelete(ctx context.Context) (step, error) {
	s, err := o.letGo(ctx)
	if err != nil && o.clusterGone(ctx) {
		return nothing, nil
	}
	return s, err
}

func (o *operation) delete(ctx context.Context, planned step) (cfnresponse.Result, error) {
	return cfnresponse.Result{}, eksapi.Poll(ctx, func() (pending string, err error) {
		if o.state.Removal == nil {
			pending, err = planned.take(ctx, o.letGo)
		} else {
			pending, err = o.awaitRemoval(ctx, "")
		}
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

func (o *operation) letGo(ctx context.Context) (step, error) {
	if !o.named() {
		return nothing, nil
	}
	start := time.Now()
	live, own, err := o.read(ctx)
	switch {
	case err != nil:
		return step{}, err
	case !own.claimed && o.followsCancelledCreate() && !o.awaitedCreate:
		return o.awaitingCreate(), nil
	case live == nil:
		o.info(start, "the add-on is gone already")
		return nothing, nil
	case !own.claimed && o.actor.Aborting && !o.followsCancelledCreate():
		return nothing, nil // the event that failed never claimed it, or has let go itself
	}
	return o.decideDelete(live, own)
}

// followsCancelledCreate reports whether CloudFormation has invented the event's id.
func (o *operation) followsCancelledCreate() bool {
	_, issued := targetOf(o.req.PhysicalResourceID)
	return !issued
}

// awaitingCreate gives that Create a few seconds for its first write. Until then there is no tag in which to tell it to stop.
func (o *operation) awaitingCreate() step {
	return step{do: func(ctx context.Context) (string, error) {
		o.awaitedCreate = true
		ledger.AwaitStop(ctx, func(ctx context.Context) bool {
			own := o.glance(ctx)
			return own != nil && own.claimed
		})
		return "a cancelled Create may still be running", nil
	}}
}

// decideDelete ends the resource's claim, and deletes the add-on if that was the last hold on it.
func (o *operation) decideDelete(live *types.Addon, own *ownership) (step, error) {
	d := own.ledger.Decide(o.actor)
	if d.Kind == ledger.Stale {
		return step{}, d.Err
	}
	if own.claimed && (d.Done || !o.isMeantFor(own.ledger)) {
		return o.leaving("another event of this resource has claimed it"), nil
	}
	o.begin(own, d)
	if own.claimed && own.ledger.InForce == "" {
		own.mine().Prior = "" // no earlier Create has succeeded, so there is nobody to hand the claim back to
	}
	after := *own
	after.Claims = slices.Clone(own.Claims)
	verdict, why := after.Drop(o.actor, claim.Terms{DeleteAdopted: o.DeleteAdopted})
	// A Create most often fails on the user's own install of the same software, which must stay.
	failed := o.actor.Aborting || live.Status == types.AddonStatusCreateFailed
	switch {
	case verdict == claim.Leave:
		return o.leaving(why), nil
	case o.mustAwaitStop(own):
		return o.awaitingStop(live, own, resource.Dropping(verdict)), nil
	case verdict == claim.Delete:
		return o.removing(resource.Prune, why, live, failed), nil
	}
	return o.releasing(live, &after, why, failed), nil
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

func (o *operation) leaving(why string) step {
	return o.reporting(o.change(resource.Leave, "left the add-on", why))
}

// releasing is the step that stores the claims as they are once the resource has let go.
func (o *operation) releasing(live *types.Addon, own *ownership, why string, failed bool) step {
	if own.took == fromHolder && len(own.Claims) > 0 || own.took != "" && o.actor.Aborting {
		o.req.Warn(time.Now(), "the add-on keeps the settings that this resource gave it when it took over, since the old ones "+
			"are stored nowhere: if this is a rollback, set them again", "addon", o.id())
	}
	if own.mine() != nil {
		own.ledger.End(o.actor, false) // the Create stays a failure, and the properties in force are the retained resource's
		own.ledger.New = false
		return o.retagging(o.change(resource.Release, "left the add-on to the resource that was retained", why), live, own.saved())
	}
	change := o.change(resource.Release, "released the add-on", why)
	return step{change, func(ctx context.Context) (string, error) {
		start := time.Now()
		orphan, err := o.release(ctx, live, own)
		if orphan {
			return o.removing(resource.Prune, "its other holders let go at the same moment", live, failed).do(ctx)
		}
		if err == nil {
			o.req.Done(start, change)
		}
		return "", err
	}}
}

// release removes the claim. It reports an orphan if the other claims went at the same moment, each
// counting on this one to delete the add-on.
func (o *operation) release(ctx context.Context, live *types.Addon, own *ownership) (orphan bool, err error) {
	change := tagChange{remove: slices.Clone(own.notes)}
	if own.copied {
		change.set = map[string]string{own.key: copiedClaim} // so that the next try needs no Adopt either
	} else {
		change.remove = append(change.remove, own.key)
	}
	if err = o.retagInTurn(ctx, live, change); eksapi.IsNotFound(err) {
		return false, nil
	}
	if err != nil || len(own.Claims) == 0 || own.Adopted {
		return false, err
	}
	now, after, err := o.read(ctx)
	if err != nil || now == nil || aws.ToString(now.AddonArn) != aws.ToString(live.AddonArn) {
		return false, err
	}
	return len(after.Claims) == 0, nil
}

// removing is the step that deletes the add-on. One whose creation failed is preserved, but for its associations.
func (o *operation) removing(action resource.Action, why string, live *types.Addon, failed bool) step {
	input := &eks.DeleteAddonInput{ClusterName: &o.cluster.Name, AddonName: &o.name, Preserve: failed || o.preserve}
	change := o.change(action, "started to delete the add-on", why, "preserve", input.Preserve)
	return step{change, func(ctx context.Context) (string, error) {
		start := time.Now()
		if live.Status != types.AddonStatusDeleting {
			if o.preserve && !failed {
				o.markLeftovers(ctx, live.PodIdentityAssociations...)
			}
			switch _, err := eksapi.Call(ctx, o.client, inTurn(o, o.client.SDK.DeleteAddon), input); {
			case o.refusedAsBusy(ctx, err):
				return "another operation is still running, and the add-on is " + o.condition(live), nil
			case err != nil && !eksapi.IsNotFound(err):
				return "", err
			}
			o.req.Done(start, change)
		}
		o.state.Removal = &removal{ARN: aws.ToString(live.AddonArn), Again: live.Status == types.AddonStatusDeleteFailed}
		if o.state.Unwell = (time.Time{}); failed {
			o.state.Removal.Associations = live.PodIdentityAssociations
		} else if !o.Wait {
			return "", nil
		}
		return "it is still DELETING", nil
	}}
}

// refusedAsBusy judges an error of DeleteAddon, for which EKS documents no code that means "later".
func (o *operation) refusedAsBusy(ctx context.Context, refusal error) bool {
	if !awserr.Is(refusal, "InvalidRequestException") && !awserr.Is(refusal, "InvalidParameterException") {
		return eksapi.IsInUse(refusal)
	}
	live, err := o.describe(ctx)
	return err == nil && (live == nil || busy(live) || live.Status == types.AddonStatusDeleting)
}

// awaitRemoval has then as pending once the add-on is gone.
func (o *operation) awaitRemoval(ctx context.Context, then string) (pending string, err error) {
	r := o.state.Removal
	live, err := o.describe(ctx)
	switch {
	case err != nil:
		return "", err
	case live == nil || aws.ToString(live.AddonArn) != r.ARN:
		o.dropAssociations(ctx, r.Associations)
		o.state.Removal, o.state.Unwell = nil, time.Time{}
		o.info(o.req.Arrived, "deleted the add-on")
		return then, nil
	case live.Status == types.AddonStatusDeleteFailed && (!r.Again || o.lasted(o.client.Windows.NotYet)):
		return "", errors.New("it is " + o.condition(live))
	}
	// ACTIVE too may be seen just after the call.
	r.Again = r.Again && live.Status == types.AddonStatusDeleteFailed
	return "it is still " + o.condition(live), nil
}
