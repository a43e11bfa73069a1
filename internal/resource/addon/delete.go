package addon

import (
	"context"
	"errors"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/eks"
	"github.com/aws/aws-sdk-go-v2/service/eks/types"

	"github.com/cfnkube/cfnkube/internal/aws/awserr"
	"github.com/cfnkube/cfnkube/internal/aws/eksapi"
	claim "github.com/cfnkube/cfnkube/internal/oldclaim"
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

// clearer plans the removal of what a failed change of target wrote. claimed says that the resource has a claim where it stays.
func (o *operation) clearer(claimed bool) func(context.Context) resource.Plan {
	return func(ctx context.Context) resource.Plan {
		// A late copy of a rollback must not remove what a later change of target has made.
		if !claimed {
			if _, away, err := o.read(ctx); err == nil && !away.lastFailed {
				return resource.Plan{}
			}
		}
		return resource.Plan{CarryOut: func(ctx context.Context) (cfnresponse.Result, error) { return o.delete(ctx, step{}) }}
	}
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
	live, l, err := o.read(ctx)
	if err != nil {
		return step{}, err
	}
	if live == nil {
		o.info(start, "the add-on is gone already")
		return nothing, nil
	}
	return o.decideDelete(live, l), nil
}

// decideDelete ends the resource's claim, and deletes the add-on if that was the last hold on it.
func (o *operation) decideDelete(live *types.Addon, l *ledger) step {
	if l.delivery == claim.Late || o.precedes(live) {
		return o.retagging(o.change(resource.Leave, "left the add-on", "later events have followed this one"), live, tagChange{})
	}
	was := l.mine().Memoir()
	verdict, why := l.Drop(o.actor, claim.Terms{DeleteAdopted: o.DeleteAdopted})
	// A Create most often fails on the user's own install of the same software, which must stay.
	failed := o.actor.ID == "" || live.Status == types.AddonStatusCreateFailed
	switch verdict {
	case claim.Delete:
		return o.removing(resource.Prune, why, live, failed)
	case claim.Leave:
		return o.retagging(o.change(resource.Leave, "left the add-on", why), live, tagChange{})
	}
	if l.took == fromHolder && len(l.Claims) > 0 || l.took != "" && o.actor.ID == "" {
		o.req.Warn(time.Now(), "the add-on keeps the settings that this resource gave it when it took over, since the old ones "+
			"are stored nowhere: if this is a rollback, set them again", "addon", o.id())
	}
	if l.mine() != nil {
		return o.retagging(o.change(resource.Release, "left the add-on to an earlier life of the resource", why), live, l.saved())
	}
	l.passed.Requests, l.passed.Failed = append(l.passed.Requests, was.Requests...), append(l.passed.Failed, was.Failed...)
	if o.actor.ID == "" {
		l.passed.Failed = append(l.passed.Failed, was.Requests[max(0, len(was.Requests)-1):]...) // the resource never came to be here
	}
	l.passBy(false)
	change := o.change(resource.Release, "released the add-on", why)
	return step{change, func(ctx context.Context) (string, error) {
		start := time.Now()
		orphan, err := o.release(ctx, live, l)
		if orphan {
			return o.removing(resource.Prune, "its other holders let go at the same moment", live, failed).do(ctx)
		}
		if err == nil {
			o.req.Done(start, change)
		}
		return "", err
	}}
}

// precedes reports whether the event is a Delete that is older than the add-on. The physical id cannot tell, since it
// comes back with the target.
func (o *operation) precedes(live *types.Addon) bool {
	return o.req.RequestType == cfnresponse.Delete && !o.req.CleanUp && o.actor.Precedes(aws.ToTime(live.CreatedAt))
}

// release removes the claim. It reports an orphan if the other claims went at the same moment, each
// counting on this one to delete the add-on.
func (o *operation) release(ctx context.Context, live *types.Addon, l *ledger) (orphan bool, err error) {
	change := tagChange{remove: []string{l.key}}
	if l.copied {
		change = tagChange{set: map[string]string{l.key: copiedClaim}} // so that the next try needs no Adopt either
	}
	if len(l.Claims) == 0 {
		change.remove = append(change.remove, l.notes...)
	} else { // before the claim goes, so that a kill leaves one of the two
		key, note := l.trace()
		o.retagAside(ctx, live, tagChange{set: map[string]string{key: note}})
	}
	if err = o.retag(ctx, live, change); eksapi.IsNotFound(err) {
		return false, nil
	}
	if err != nil || len(l.Claims) == 0 {
		return false, err
	}
	now, after, err := o.read(ctx)
	if err != nil || now == nil || aws.ToString(now.AddonArn) != aws.ToString(live.AddonArn) {
		return false, err
	}
	if len(after.Claims) > 0 {
		o.amend(ctx, func(latest *ledger) { latest.passed = l.passed }) // there may have been no room beside the claim
	} else {
		o.retagAside(ctx, now, tagChange{remove: after.notes})
	}
	return len(after.Claims) == 0 && !l.Adopted, nil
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
			switch _, err := eksapi.Call(ctx, o.client, o.client.SDK.DeleteAddon, input); {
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
