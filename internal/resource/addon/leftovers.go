package addon

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/eks"
	"github.com/aws/aws-sdk-go-v2/service/eks/types"

	"github.com/cfnkube/cfnkube/internal/aws/awserr"
	"github.com/cfnkube/cfnkube/internal/aws/eksapi"
	"github.com/cfnkube/cfnkube/internal/resource"
)

// A preserved add-on leaves its pod identity associations, which its software still needs. EKS lets no
// later add-on take one over, so that one has to tell it from somebody else's, and replace it.

// leftByTag holds the name of the add-on that left an association.
const leftByTag = "cfnkube:left-by"

var associationID = regexp.MustCompile(`\ba-[a-z0-9]{17}\b`)

// markLeftovers does not fail the event: without the tag, a later add-on only has less to go by.
func (o *operation) markLeftovers(ctx context.Context, arns ...string) {
	client := o.aside().client
	for _, arn := range arns {
		start := time.Now()
		input := &eks.TagResourceInput{ResourceArn: &arn, Tags: map[string]string{leftByTag: o.name}}
		if _, err := eksapi.Call(ctx, client, client.SDK.TagResource, input); err != nil {
			o.req.Warn(start, "could not tag a pod identity association that stays, so a later add-on may take it for somebody else's",
				"association", arn, "error", err.Error())
		}
	}
}

// blockedByAssociation reports whether EKS refused a write because a service account has an association already.
func blockedByAssociation(err error) bool {
	if !awserr.Refused(err) {
		return false
	}
	text := strings.ToLower(err.Error())
	return strings.Contains(text, "association") && strings.Contains(text, "already exist")
}

// makeWay deals with the association that a refusal names, so that the write can be tried again.
func (o *operation) makeWay(ctx context.Context, refusal error) (pending string, err error) {
	id := associationID.FindString(refusal.Error())
	if id == "" {
		return o.conflict(fmt.Errorf("%w; find it with aws eks list-pod-identity-associations, "+
			"and delete it or leave its service account out of PodIdentityAssociations", refusal))
	}
	found, err := o.describeAssociation(ctx, id)
	if err != nil {
		return "", err
	}
	live, err := o.describe(ctx)
	if err != nil {
		return "", err
	}
	if found == nil || live != nil && aws.ToString(found.OwnerArn) == aws.ToString(live.AddonArn) {
		return o.conflict(refusal) // another copy of the event is ahead of this one
	}

	account := aws.ToString(found.ServiceAccount)
	role, wanted := o.ownIdentities()[account]
	switch {
	case wanted && o.leftBehind(found):
		o.state.Replaced = append(o.state.Replaced, found)
		err = o.deleteAssociation(ctx, aws.ToString(found.AssociationArn), "an earlier add-on left it, and it is in the way")
	case wanted && aws.ToString(found.OwnerArn) == "" && len(found.Tags) == 0 && aws.ToString(found.RoleArn) == role:
		// It may be a leftover that was never tagged. One with tags may belong to a stack that is about to delete it.
		o.state.Served = append(o.state.Served, account)
		o.req.Warn(time.Now(), "relies on a pod identity association that exists and gives the wanted role; it stays outside the add-on",
			"addon", o.id(), "association", id)
	default:
		err = fmt.Errorf("service account %s/%s already has the pod identity association %s, with the role %s, "+
			"and nothing shows that this add-on left it: leave the account out of PodIdentityAssociations, "+
			"or run aws eks delete-pod-identity-association --cluster-name %s --association-id %s",
			aws.ToString(found.Namespace), account, id, aws.ToString(found.RoleArn), o.cluster.Name, id)
	}
	return "pod identity association " + id + " was in the way", err
}

// leftBehind reports whether an association, which is not the live add-on's, comes from an earlier add-on of this name.
func (o *operation) leftBehind(association *types.PodIdentityAssociation) bool {
	if owner := aws.ToString(association.OwnerArn); owner != "" {
		return strings.Contains(owner, ":addon/"+o.cluster.Name+"/"+o.name+"/")
	}
	for key, value := range association.Tags {
		// EKS checks the tags of a CreateAddon on its associations too, so they may carry the claim.
		if key == leftByTag && value == o.name || strings.HasPrefix(key, claimPrefix) {
			return true
		}
	}
	return false
}

// restoreLeftovers gives the preserved software its identities back after a failure.
func (o *operation) restoreLeftovers(ctx context.Context) error {
	// The event's own time may be over; the protocol allows a little more.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 5*time.Second)
	defer cancel()
	var errs []error
	for _, old := range o.state.Replaced {
		if err := o.restoreLeftover(ctx, old); err != nil {
			errs = append(errs, fmt.Errorf("the pod identity association of %s with the role %s could not be put back: %w",
				aws.ToString(old.ServiceAccount), aws.ToString(old.RoleArn), err))
		}
	}
	return errors.Join(errs...)
}

func (o *operation) restoreLeftover(ctx context.Context, old *types.PodIdentityAssociation) error {
	start := time.Now()
	if err := o.deleteSuccessor(ctx, aws.ToString(old.ServiceAccount)); err != nil {
		return err
	}
	out, err := eksapi.Call(ctx, o.client, o.client.SDK.CreatePodIdentityAssociation, &eks.CreatePodIdentityAssociationInput{
		ClusterName: &o.cluster.Name, Namespace: old.Namespace, ServiceAccount: old.ServiceAccount,
		RoleArn: old.RoleArn, TargetRoleArn: old.TargetRoleArn, Policy: old.Policy, DisableSessionTags: old.DisableSessionTags,
	})
	if eksapi.IsInUse(err) { // it was never deleted, or another copy of the event has put it back
		return nil
	}
	if err == nil && out.Association != nil {
		arn := aws.ToString(out.Association.AssociationArn)
		o.markLeftovers(ctx, arn)
		o.req.Done(start, o.associationChanged(arn, resource.Create, "put a pod identity association back", "the event has failed"))
	}
	return err
}

// deleteSuccessor deletes the association that the add-on has made for a service account, if it got that far.
func (o *operation) deleteSuccessor(ctx context.Context, account string) error {
	live, err := o.describe(ctx)
	if live == nil {
		return err
	}
	own, err := o.associations(ctx, live)
	if own[account] == nil {
		return err
	}
	return o.deleteAssociation(ctx, aws.ToString(own[account].AssociationArn), "the one that it replaced is put back")
}
