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

	"github.com/cfnkube/cfnkube/internal/eksapi"
)

// associationList is never nil: an empty list clears the associations, and nil keeps them.
func associationList(identities map[string]string) []types.AddonPodIdentityAssociations {
	list := []types.AddonPodIdentityAssociations{}
	for _, account := range slices.Sorted(maps.Keys(identities)) {
		list = append(list, types.AddonPodIdentityAssociations{ServiceAccount: &account, RoleArn: aws.String(identities[account])})
	}
	return list
}

// associationChange returns the list to send, or nil if the add-on's associations are to stay.
func (o *operation) associationChange(ctx context.Context, c course, live *types.Addon) ([]types.AddonPodIdentityAssociations, error) {
	if o.identities == nil && len(o.old.identities) == 0 {
		return nil, nil
	}
	current := map[string]string{}
	for _, arn := range live.PodIdentityAssociations {
		out, err := eksapi.Call(ctx, o.client, "DescribePodIdentityAssociation", o.client.SDK.DescribePodIdentityAssociation,
			&eks.DescribePodIdentityAssociationInput{ClusterName: &o.cluster.Name, AssociationId: aws.String(path.Base(arn))})
		switch {
		case err == nil && out.Association != nil:
			current[aws.ToString(out.Association.ServiceAccount)] = aws.ToString(out.Association.RoleArn)
		case err != nil && !eksapi.IsNotFound(err):
			return nil, err
		}
	}
	if maps.Equal(current, o.identities) || o.identities == nil && c.afterFailure && !maps.Equal(current, o.old.identities) {
		return nil, nil
	}
	return associationList(o.identities), nil
}

// dropAssociations deletes what preserving a failed add-on leaves, which would be in the next one's way.
func (o *operation) dropAssociations(ctx context.Context, arns []string) {
	for _, arn := range arns {
		start := time.Now()
		_, err := eksapi.Call(ctx, o.client, "DeletePodIdentityAssociation", o.client.SDK.DeletePodIdentityAssociation,
			&eks.DeletePodIdentityAssociationInput{ClusterName: &o.cluster.Name, AssociationId: aws.String(path.Base(arn))})
		if err == nil {
			o.info(start, "deleted a pod identity association", "association", arn)
		} else if !eksapi.IsNotFound(err) {
			o.req.Warn(start, "left a pod identity association", "association", arn, "error", err.Error())
		}
	}
}
