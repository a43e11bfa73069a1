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
	"github.com/cfnkube/cfnkube/internal/claim"
	"github.com/cfnkube/cfnkube/internal/redact"
	"github.com/cfnkube/cfnkube/internal/resource"
)

// operation is one event's work on one add-on.
type operation struct {
	properties
	// old is the properties that an Update replaces on this same add-on. Otherwise it is zero.
	old properties
	// oldRefused says that the old properties are at fault.
	oldRefused bool
	// left is the add-on that the event moves away from, and abandoned the one to which an earlier event failed to move.
	left, abandoned *operation
	// done says that the event leaves the ledger as it is: an earlier delivery has succeeded, or the add-on is a stranger's.
	done bool
	// followsUnseen says that the event undoes an Update which has not reached the ledger.
	followsUnseen bool

	req    resource.Request
	actor  claim.Actor
	client *eksapi.Client
	state  progress
	began  time.Time // this invocation
}

func newOperation(req resource.Request, p properties, actor claim.Actor, client *eksapi.Client) *operation {
	actor = actor.At(client.SDK.Options().Region, p.cluster.Name, p.name)
	return &operation{properties: p, req: req, actor: actor, client: client, began: time.Now()}
}

// aside is the operation for work that the answer does not depend on. It rides out faults, and takes a denial as final.
func (o operation) aside() *operation {
	o.client = new(*o.client)
	o.client.Windows.NotYet = 0
	return &o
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
func (o *operation) read(ctx context.Context) (*types.Addon, *ownership, error) {
	live, err := o.describe(ctx)
	if err != nil {
		return nil, nil, err
	}
	var tags map[string]string
	if live != nil {
		tags = live.Tags
	}
	own, err := readOwnership(tags, o.actor, o.id())
	return live, own, err
}

// retag removes first, to make room. The notes of earlier releases go too.
func (o *operation) retag(ctx context.Context, live *types.Addon, change tagChange) (err error) {
	for key := range live.Tags {
		if strings.HasPrefix(key, notePrefix) {
			change.remove = append(change.remove, key)
		}
	}
	if len(change.remove) > 0 {
		_, err = eksapi.Call(ctx, o.client, o.client.SDK.UntagResource, &eks.UntagResourceInput{ResourceArn: live.AddonArn, TagKeys: change.remove})
	}
	if len(change.set) > 0 && err == nil {
		_, err = eksapi.Call(ctx, o.client, o.client.SDK.TagResource, &eks.TagResourceInput{ResourceArn: live.AddonArn, Tags: change.set})
	}
	return err
}

// token is the same for every delivery of the event, so that EKS acts on one only. A retried deployment may use a request id again.
func (o *operation) token(call string) *string {
	text := strings.Join([]string{o.req.StackID, o.req.LogicalResourceID, o.req.RequestID, fmt.Sprint(o.actor.Date()), call}, "\n")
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
	return redact.OneLine(values.Except(o.cluster.Name, o.name).HideAround(message, nil))
}

func (o *operation) hidden(err error) error { return errors.New(o.hide(err.Error())) }

func (o *operation) info(start time.Time, message string, args ...any) {
	o.req.Info(start, message, append([]any{"addon", o.id()}, args...)...)
}
