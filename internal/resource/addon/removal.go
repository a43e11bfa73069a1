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
	"github.com/cfnkube/cfnkube/internal/resource"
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
		o.state.Unwell = time.Time{}
		if failed {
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

// awaitRemoval is still pending once the add-on is gone, if the event is to make another.
func (o *operation) awaitRemoval(ctx context.Context) (pending string, err error) {
	r := o.state.Removal
	live, err := o.describe(ctx)
	switch {
	case err != nil:
		return "", err
	case live == nil || aws.ToString(live.AddonArn) != r.ARN:
		o.dropAssociations(ctx, r.Associations)
		o.state.Removal, o.state.Unwell = nil, time.Time{}
		o.info(o.req.Arrived, "deleted the add-on")
		if o.actor.Deleting() {
			return "", nil
		}
		return "its failed predecessor is gone", nil
	case live.Status == types.AddonStatusDeleteFailed && (!r.Again || o.lasted(o.client.Windows.NotYet)):
		return "", errors.New("it is " + o.condition(live))
	}
	// ACTIVE too may be seen just after the call.
	r.Again = r.Again && live.Status == types.AddonStatusDeleteFailed
	return "it is still " + o.condition(live), nil
}
