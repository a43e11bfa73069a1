package addon

import (
	"context"
	"maps"
	"path"
	"slices"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/eks"
	"github.com/aws/aws-sdk-go-v2/service/eks/types"

	"github.com/cfnkube/cfnkube/internal/aws/eksapi"
	"github.com/cfnkube/cfnkube/internal/resource"
)

// ownIdentities are the wanted ones that the add-on itself is to make.
func (o *operation) ownIdentities() map[string]string {
	own := maps.Clone(o.identities)
	for _, account := range o.state.Served {
		delete(own, account)
	}
	return own
}

// associationList is never nil: an empty list clears the associations, and nil keeps them.
func associationList(identities map[string]string) []types.AddonPodIdentityAssociations {
	list := []types.AddonPodIdentityAssociations{}
	for _, account := range slices.Sorted(maps.Keys(identities)) {
		list = append(list, types.AddonPodIdentityAssociations{ServiceAccount: &account, RoleArn: aws.String(identities[account])})
	}
	return list
}

// associations returns an add-on's own, by service account.
func (o *operation) associations(ctx context.Context, live *types.Addon) (map[string]*types.PodIdentityAssociation, error) {
	found := map[string]*types.PodIdentityAssociation{}
	for _, arn := range live.PodIdentityAssociations {
		association, err := o.describeAssociation(ctx, path.Base(arn))
		if err != nil {
			return nil, err
		}
		if association != nil {
			found[aws.ToString(association.ServiceAccount)] = association
		}
	}
	return found, nil
}

// describeAssociation returns nil if there is none.
func (o *operation) describeAssociation(ctx context.Context, id string) (*types.PodIdentityAssociation, error) {
	out, err := eksapi.Call(ctx, o.client, o.client.SDK.DescribePodIdentityAssociation,
		&eks.DescribePodIdentityAssociationInput{ClusterName: &o.cluster.Name, AssociationId: &id})
	if eksapi.IsNotFound(err) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	return out.Association, nil
}

func (o *operation) deleteAssociation(ctx context.Context, arn, why string) error {
	start := time.Now()
	_, err := eksapi.Call(ctx, o.client, o.client.SDK.DeletePodIdentityAssociation,
		&eks.DeletePodIdentityAssociationInput{ClusterName: &o.cluster.Name, AssociationId: aws.String(path.Base(arn))})
	if eksapi.IsNotFound(err) {
		return nil
	}
	if err == nil {
		o.req.Done(start, o.associationChanged(arn, resource.Prune, "deleted a pod identity association", why))
	}
	return err
}

func (o *operation) associationChanged(arn string, action resource.Action, verb, why string) resource.Change {
	change := o.change(action, verb, why, "addon", o.id())
	change.Thing = resource.Thing{Kind: "association", Name: arn}
	return change
}

// dropAssociations deletes what preserving a failed add-on leaves, since the rollback may delete their roles.
func (o *operation) dropAssociations(ctx context.Context, arns []string) {
	for _, arn := range arns {
		start := time.Now()
		if err := o.deleteAssociation(ctx, arn, "an add-on whose creation failed made it"); err != nil {
			o.req.Warn(start, "left a pod identity association", "association", arn, "error", err.Error())
		}
	}
}
