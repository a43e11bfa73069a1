package addon

import (
	"cmp"
	"context"
	"errors"
	"path"
	"slices"
	"sync"

	"github.com/aws/aws-sdk-go-v2/aws"
	awsmiddleware "github.com/aws/aws-sdk-go-v2/aws/middleware"
	"github.com/aws/aws-sdk-go-v2/service/eks"
	"github.com/aws/aws-sdk-go-v2/service/eks/types"
	"github.com/aws/smithy-go/middleware"

	"github.com/cfnkube/cfnkube/internal/aws/eksapi"
)

// overlay is EKS as a preview sees it. EKS has no dry run, so each write is carried out in memory, at once, and later reads find it.
type overlay struct {
	mu sync.Mutex // guards the rest
	// addons has each one that has been read or written, by region, cluster and name. It is nil where there is none, and never edited.
	addons       map[[3]string]*types.Addon
	associations map[string]*types.PodIdentityAssociation // those that it has made, by id
}

const pretendedARN = "arn:aws:eks:::pretended"

func withOverlay(cfg aws.Config) aws.Config {
	o := &overlay{addons: map[[3]string]*types.Addon{}, associations: map[string]*types.PodIdentityAssociation{}}
	cfg.APIOptions = append(slices.Clip(cfg.APIOptions), func(stack *middleware.Stack) error {
		return stack.Initialize.Add(middleware.InitializeMiddlewareFunc("PreviewOverlay", o.handle), middleware.After)
	})
	return cfg
}

func (o *overlay) handle(
	ctx context.Context, in middleware.InitializeInput, next middleware.InitializeHandler,
) (out middleware.InitializeOutput, metadata middleware.Metadata, err error) {
	region := awsmiddleware.GetRegion(ctx)
	out.Result, err = o.answer(region, in.Parameters)
	if out.Result != nil || err != nil {
		return out, metadata, err
	}
	out, metadata, err = next.HandleInitialize(ctx, in)
	input, describes := in.Parameters.(*eks.DescribeAddonInput)
	if !describes || err != nil && !eksapi.IsNotFound(err) {
		return out, metadata, err
	}
	var live *types.Addon
	if described, ok := out.Result.(*eks.DescribeAddonOutput); ok && err == nil {
		live = settled(described.Addon)
	}
	key := [3]string{region, *input.ClusterName, *input.AddonName}
	o.mu.Lock()
	if _, known := o.addons[key]; !known {
		o.addons[key] = live
	}
	o.mu.Unlock()
	out.Result, err = o.answer(region, input)
	return out, metadata, err
}

// settled is an add-on once the operation under way has ended, for which a deployment would wait.
func settled(live *types.Addon) *types.Addon {
	if live == nil || live.Status == types.AddonStatusDeleting {
		return nil
	}
	if busy(live) {
		live.Status = types.AddonStatusActive
	}
	return live
}

// answer returns nothing for a call that is left to EKS, or to the guard.
func (o *overlay) answer(region string, input any) (any, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	switch in := input.(type) {
	case *eks.DescribeAddonInput:
		if addon, known := o.addons[[3]string{region, *in.ClusterName, *in.AddonName}]; addon != nil {
			return &eks.DescribeAddonOutput{Addon: addon}, nil
		} else if known {
			return nil, &types.ResourceNotFoundException{}
		}
	case *eks.DescribePodIdentityAssociationInput:
		if association := o.associations[*in.AssociationId]; association != nil {
			return &eks.DescribePodIdentityAssociationOutput{Association: association}, nil
		}
	case *eks.CreateAddonInput:
		key := [3]string{region, *in.ClusterName, *in.AddonName}
		o.addons[key] = &types.Addon{
			AddonArn: new(path.Join(pretendedARN, *in.ClientRequestToken)), AddonName: in.AddonName, ClusterName: in.ClusterName,
			AddonVersion: in.AddonVersion, ConfigurationValues: in.ConfigurationValues, ServiceAccountRoleArn: in.ServiceAccountRoleArn,
			PodIdentityAssociations: o.associate(*in.ClientRequestToken, in.PodIdentityAssociations), Tags: in.Tags, Status: types.AddonStatusActive,
		}
		return &eks.CreateAddonOutput{}, nil
	case *eks.UpdateAddonInput:
		return &eks.UpdateAddonOutput{}, o.update([3]string{region, *in.ClusterName, *in.AddonName}, in)
	case *eks.DeleteAddonInput:
		o.addons[[3]string{region, *in.ClusterName, *in.AddonName}] = nil
		return &eks.DeleteAddonOutput{}, nil
	case *eks.TagResourceInput:
		o.retag(*in.ResourceArn, tagChange{set: in.Tags})
		return &eks.TagResourceOutput{}, nil
	case *eks.UntagResourceInput:
		o.retag(*in.ResourceArn, tagChange{remove: in.TagKeys})
		return &eks.UntagResourceOutput{}, nil
	case *eks.DeletePodIdentityAssociationInput:
		return &eks.DeletePodIdentityAssociationOutput{}, nil
	}
	return nil, nil
}

func (o *overlay) update(key [3]string, in *eks.UpdateAddonInput) error {
	if o.addons[key] == nil {
		return errors.New("another resource deletes the add-on meanwhile")
	}
	next := *o.addons[key]
	next.Status, next.Health, next.AddonVersion, next.ServiceAccountRoleArn = types.AddonStatusActive, nil, in.AddonVersion, in.ServiceAccountRoleArn
	next.ConfigurationValues = cmp.Or(in.ConfigurationValues, next.ConfigurationValues)
	if in.PodIdentityAssociations != nil {
		next.PodIdentityAssociations = o.associate(*in.ClientRequestToken, in.PodIdentityAssociations)
	}
	o.addons[key] = &next
	return nil
}

func (o *overlay) associate(call string, wanted []types.AddonPodIdentityAssociations) (arns []string) {
	for _, one := range wanted {
		id := call + "-" + *one.ServiceAccount
		arn := path.Join(pretendedARN, id)
		o.associations[id] = &types.PodIdentityAssociation{AssociationArn: &arn, AssociationId: &id, ServiceAccount: one.ServiceAccount, RoleArn: one.RoleArn}
		arns = append(arns, arn)
	}
	return arns
}

func (o *overlay) retag(arn string, change tagChange) {
	for key, addon := range o.addons {
		if addon != nil && aws.ToString(addon.AddonArn) == arn {
			next := *addon
			next.Tags = change.appliedTo(addon.Tags)
			o.addons[key] = &next
		}
	}
}
