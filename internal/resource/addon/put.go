package addon

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/eks"
	"github.com/aws/aws-sdk-go-v2/service/eks/types"

	"github.com/cfnkube/cfnkube/internal/aws/awserr"
	"github.com/cfnkube/cfnkube/internal/aws/eksapi"
	claim "github.com/cfnkube/cfnkube/internal/oldclaim"
	"github.com/cfnkube/cfnkube/internal/resource"
	"github.com/cfnkube/cfnkube/internal/retry"
	"github.com/cfnkube/cfnkube/pkg/cfnresponse"
)

// planPut decides on a Create or an Update, and does not wait for its cluster.
func (o *operation) planPut(ctx context.Context) (step, error) {
	live, l, err := o.read(ctx)
	if err != nil {
		return step{}, err
	}
	o.readFormer(ctx)
	s, err := o.decide(ctx, live, l)
	if o.actor.Aim == claim.Back && !o.state.Cleared && !o.late {
		o.clearing = o.former.clearer(live != nil && live.Tags[l.key] != "")
	}
	if errors.As(err, new(eksapi.NotReady)) {
		action := resource.Configure
		if live == nil {
			action = resource.Create
		}
		return step{Change: o.change(action, "", "the cluster is waited for: "+err.Error())}, nil
	}
	return s, err
}

// put makes the writes of a Create or an Update, and waits for their effect.
func (o *operation) put(ctx context.Context, planned step) (cfnresponse.Result, error) {
	o.patient = true
	decideAgain := func(ctx context.Context) (step, error) {
		live, l, err := o.read(ctx)
		if err != nil {
			return step{}, err
		}
		return o.decide(ctx, live, l)
	}
	if !o.state.Sent {
		err := eksapi.Poll(ctx, func() (string, error) {
			if o.state.Removal != nil {
				return o.awaitRemoval(ctx, "its failed predecessor is gone")
			}
			return planned.take(ctx, decideAgain)
		})
		if err != nil {
			return cfnresponse.Result{}, err
		}
		o.state.Sent = true
	}
	if o.late {
		live, err := o.describe(ctx)
		return o.result(cmp.Or(live, &types.Addon{})), err
	}
	ctx, cancel := context.WithDeadline(ctx, o.workDeadline())
	defer cancel()
	live, err := o.await(ctx)
	if err != nil {
		return cfnresponse.Result{}, err
	}
	return o.result(live), nil
}

// decide says whether the event may have the add-on, which may be nil, and what becomes of it.
func (o *operation) decide(ctx context.Context, live *types.Addon, l *ledger) (step, error) {
	o.actor.Orient(noSign, l.mine())
	over, failed := o.over(l)
	// A tag does not say which way its event went, and a copy of one that it recalls has been judged already.
	if l.delivery == claim.First && !over {
		if err := o.req.Judge(o.misreading, o.actor.Course != claim.Forward); err != nil {
			return step{}, err
		}
	}
	switch o.late = over; {
	case over && failed:
		o.state.Wrote = slices.Contains(cmp.Or(l.mine(), &claim.Claim{}).Requests, claim.Digest(o.req.RequestID))
		return step{}, claim.ErrFailedBefore
	case over:
		change := o.change(resource.Unchanged, "ignored a late copy of an earlier request", "later events have followed this one")
		return o.retagging(change, live, tagChange{}), nil
	case live == nil:
		return o.decideCreate(ctx, l)
	case failed:
		o.state.Wrote = true
		return step{}, fmt.Errorf("this request has failed before, and the add-on is now %s", o.condition(live))
	case live.Status == types.AddonStatusDeleting:
		return o.waiting(resource.Create, "an earlier add-on of that name is still DELETING"), nil
	}
	c := o.course(l, aws.ToString(live.AddonVersion))
	fresh := l.mine() == nil
	// An add-on whose claim was lost may be someone else's by now, so it counts as adopted.
	hold, why, err := l.Take(o.actor, claim.Bid{Exists: true, Listed: o.actor.Established(), MayAdopt: o.Adopt, MightHaveAdopted: true})
	if err != nil {
		return step{}, fmt.Errorf("it %w; set Adopt to true to take it over in place", err)
	}
	if fresh {
		l.inherit(o.formerLedger)
	}
	return o.decideUpdate(ctx, live, l, c, o.change(resource.Taking(hold), "", why))
}

// noSign is what an add-on itself shows of an event's course.
func noSign() claim.Course { return claim.Unknown }

func (o *operation) decideCreate(ctx context.Context, l *ledger) (step, error) {
	offered, err := o.offer(ctx)
	if err != nil {
		return step{}, err
	}
	version, err := offered.choose(o.Version)
	if err != nil {
		return step{}, err
	}
	hold, why, _ := l.Take(o.actor, claim.Bid{}) // what does not exist is never refused
	l.inherit(o.formerLedger)
	l.current, l.previous, l.judged = memo{o.digest, version}, memo{properties: o.old.digest}, true
	input := &eks.CreateAddonInput{
		ClusterName: &o.cluster.Name, AddonName: &o.name, AddonVersion: &version, ResolveConflicts: types.ResolveConflicts(o.OnCreate),
		ServiceAccountRoleArn: optional(o.Role), Tags: maps.Clone(o.tags), ClientRequestToken: o.token("create"),
	}
	// The claim is part of the call, so the add-on never exists without it.
	input.Tags[l.key] = l.value()
	if own := o.ownIdentities(); len(own) > 0 {
		input.PodIdentityAssociations = associationList(own)
	}
	if o.configuration.given() {
		text, err := o.render(ctx, o.configuration, version)
		if err != nil {
			return step{}, err
		}
		input.ConfigurationValues = &text
	}
	change := o.change(resource.Taking(hold), "created the add-on", why, "version", version)
	return step{change, func(ctx context.Context) (string, error) { return o.create(ctx, input, change) }}, nil
}

func (o *operation) create(ctx context.Context, input *eks.CreateAddonInput, change resource.Change) (pending string, err error) {
	start := time.Now()
	err = o.client.Windows.Do(ctx, func() error {
		_, err := eksapi.Call(ctx, o.client, o.client.SDK.CreateAddon, input)
		o.state.Wrote = o.state.Wrote || !awserr.Refused(err)
		return notYetVisible(err)
	})
	switch {
	case blockedByAssociation(err):
		return o.makeWay(ctx, err)
	case eksapi.IsInUse(err):
		return o.conflict(err)
	case err != nil:
		return "", o.hidden(err)
	}
	o.state.Version, o.state.Judge, o.state.Unwell = *input.AddonVersion, true, time.Time{}
	o.req.Done(start, change)
	return "", nil
}

// conflict judges a refusal that another writer may have caused. The next reading then decides;
// one that lasts is about something else.
func (o *operation) conflict(err error) (pending string, _ error) {
	if o.lasted(o.client.Windows.NotYet) {
		return "", o.hidden(err)
	}
	return o.hide(err.Error()), nil
}

// notYetVisible marks the refusals that a role made a moment ago, or an add-on just removed, can cause.
func notYetVisible(err error) error {
	invalid := awserr.Is(err, "InvalidParameterException")
	if invalid && (strings.Contains(err.Error(), "does not exist") || strings.Contains(err.Error(), "CREATE_FAILED")) {
		return retry.NotYet(err)
	}
	return err
}

func optional(text string) *string {
	if text == "" {
		return nil
	}
	return &text
}

func (o *operation) result(live *types.Addon) cfnresponse.Result {
	timestamp := func(t *time.Time) string {
		if t == nil {
			return ""
		}
		return t.UTC().Format(time.RFC3339)
	}
	tags := map[string]string{}
	maps.Copy(tags, live.Tags)
	maps.DeleteFunc(tags, func(key, _ string) bool {
		return strings.HasPrefix(key, claimPrefix) || strings.HasPrefix(key, notePrefix)
	})
	tagsAll, _ := json.Marshal(tags)
	result := cfnresponse.Result{PhysicalResourceID: o.id(), Data: map[string]string{
		"Arn": aws.ToString(live.AddonArn), "AddonVersion": aws.ToString(live.AddonVersion), "Status": string(live.Status),
		"CreatedAt": timestamp(live.CreatedAt), "ModifiedAt": timestamp(live.ModifiedAt), "TagsAll": string(tagsAll),
	}}
	if !o.Wait && o.state.Version != "" {
		result.Data["AddonVersion"] = o.state.Version // EKS may show the old one until the update ends
	}
	if !o.req.Fits(result) {
		delete(result.Data, "TagsAll")
		o.req.Warn(time.Now(), "left out the attribute TagsAll, which does not fit CloudFormation's 4096 bytes", "addon", o.id())
	}
	return result
}
