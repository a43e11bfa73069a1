package addon

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/eks"
	"github.com/aws/aws-sdk-go-v2/service/eks/types"

	"github.com/cfnkube/cfnkube/internal/aws/eksapi"
	claim "github.com/cfnkube/cfnkube/internal/oldclaim"
	"github.com/cfnkube/cfnkube/internal/redact"
	"github.com/cfnkube/cfnkube/internal/resource"
)

// operation is one event's work on one add-on.
type operation struct {
	properties
	// old is the properties that an Update replaces on this same add-on. Otherwise it is zero.
	old properties
	// former is the target of the old properties, if that is another, and formerLedger its claims, if they could be read.
	former       *operation
	formerLedger *ledger
	// clearing plans its removal, where this event rolls back a failed move to it.
	clearing func(context.Context) resource.Plan
	// had says that the resource had this add-on before the event.
	had bool
	// late says that the event is a copy of one that is over.
	late bool
	// patient says that the plan has been made, so that deciding may wait for the cluster.
	patient bool

	req    resource.Request
	actor  claim.Actor
	client *eksapi.Client
	state  progress
	began  time.Time // this invocation
}

// describe returns nil if there is no such add-on, or no such cluster.
func (o *operation) describe(ctx context.Context) (*types.Addon, error) {
	input := &eks.DescribeAddonInput{ClusterName: &o.cluster.Name, AddonName: &o.name}
	out, err := eksapi.Call(ctx, o.client, o.client.SDK.DescribeAddon, input)
	if eksapi.IsNotFound(err) {
		return nil, nil
	}
	if err != nil {
		return nil, err
	}
	return out.Addon, nil
}

// read returns the add-on, which may be nil, with its claims.
func (o *operation) read(ctx context.Context) (*types.Addon, *ledger, error) {
	live, err := o.describe(ctx)
	if err != nil {
		return nil, nil, err
	}
	var tags map[string]string
	if live != nil {
		tags = live.Tags
	}
	l, err := readLedger(tags, o.actor, o.id(), o.had)
	return live, l, err
}

func (o *operation) retag(ctx context.Context, live *types.Addon, change tagChange) (err error) {
	// Removing comes first, to make room.
	if len(change.remove) > 0 {
		input := &eks.UntagResourceInput{ResourceArn: live.AddonArn, TagKeys: change.remove}
		_, err = eksapi.Call(ctx, o.client, o.client.SDK.UntagResource, input)
	}
	if len(change.set) > 0 && err == nil {
		_, err = eksapi.Call(ctx, o.client, o.client.SDK.TagResource, &eks.TagResourceInput{ResourceArn: live.AddonArn, Tags: change.set})
	}
	return err
}

// token is the same for every delivery of the event, so that EKS acts on one only.
func (o *operation) token(call string) *string {
	text := strings.Join([]string{o.req.StackID, o.req.LogicalResourceID, o.req.RequestID, call}, "\n")
	return aws.String(fmt.Sprintf("%x", sha256.Sum256([]byte(text))))
}

// hide takes the configuration's values out of a message that EKS wrote.
func (o *operation) hide(message string) string {
	var taken any
	if o.state.Taken != nil {
		document, _ := parseDocument(o.state.Taken.Before.Configuration)
		taken = document.Value
	}
	values := redact.ValuesOf(o.configuration.values, o.old.configuration.values, taken)
	return redact.OneLine(values.Except(o.cluster.Name, o.name).Hide(message))
}

func (o *operation) hidden(err error) error { return errors.New(o.hide(err.Error())) }

func (o *operation) info(start time.Time, message string, args ...any) {
	o.req.Info(start, message, append([]any{"addon", o.id()}, args...)...)
}
