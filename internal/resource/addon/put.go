package addon

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/eks"
	"github.com/aws/aws-sdk-go-v2/service/eks/types"

	"github.com/cfnkube/cfnkube/internal/aws/awserr"
	"github.com/cfnkube/cfnkube/internal/aws/eksapi"
	"github.com/cfnkube/cfnkube/internal/claim"
	"github.com/cfnkube/cfnkube/internal/ledger"
	"github.com/cfnkube/cfnkube/internal/resource"
	"github.com/cfnkube/cfnkube/internal/retry"
	"github.com/cfnkube/cfnkube/pkg/cfnresponse"
)

// planPut decides on a Create or an Update. It leaves waiting for the cluster to the step.
func (o *operation) planPut(ctx context.Context) (step, error) {
	live, own, err := o.read(ctx)
	if err != nil {
		return step{}, err
	}
	s, err := o.decide(ctx, live, own)
	if !errors.As(err, new(eksapi.NotReady)) {
		return s, err
	}
	change := o.change(resource.Configure, "", "the cluster is waited for: "+err.Error())
	if live == nil {
		change.Action = resource.Create
	}
	return step{change, func(ctx context.Context) (string, error) {
		_, err := o.client.Ready(ctx, o.cluster.Name)
		return change.Why, err
	}}, nil
}

// put does the work of a Create or an Update.
func (o *operation) put(ctx context.Context, planned step) (cfnresponse.Result, error) {
	if o.overtaken(ctx) { // nothing has watched the ledger during planning
		return cfnresponse.Result{}, claim.ErrOvertaken
	}
	if !o.state.Sent {
		if err := eksapi.Poll(ctx, func() (string, error) { return o.advance(ctx, &planned) }); err != nil {
			return cfnresponse.Result{}, err
		}
		o.state.Sent = true
	}
	if o.overtaken(ctx) { // the rollback of a move does not wait, and may have missed its write
		return cfnresponse.Result{}, claim.ErrOvertaken
	}
	ctx, cancel := context.WithDeadline(ctx, o.workDeadline())
	defer cancel()
	live, err := o.await(ctx)
	if err != nil {
		return cfnresponse.Result{}, err
	}
	if o.state.Taken != nil && !o.actor.HadTarget() {
		o.req.Warn(time.Now(), "if the stack rolls back, the add-on keeps the settings that this resource gave it, "+
			"since the old ones are stored nowhere", "addon", o.id())
	}
	return o.result(live), nil
}

// decide says whether the event may have the add-on, which may be nil, and what becomes of it.
func (o *operation) decide(ctx context.Context, live *types.Addon, own *ownership) (step, error) {
	if o.state.Begun && !own.claimed {
		return step{}, claim.ErrOvertaken
	}
	if !own.claimed && o.actor.HadTarget() {
		own.ledger, _ = ledger.OrFromClaims(nil, o.actor, o.oldRefused)
	}
	d := own.ledger.Decide(o.actor)
	if d.Kind == ledger.Stale {
		return step{}, d.Err
	}
	o.actor.Returning = d.Kind == ledger.Return
	if d.Done {
		o.done, o.state.Version, o.state.Judge = true, own.versions[o.digest], false
		return o.reporting(resource.Unchanged, "", "an earlier delivery of this event has succeeded"), nil
	}
	// Replacing a failed add-on loses the ledger, so the properties are judged only before the first write.
	if !o.state.Wrote {
		if err := o.req.Judge(o.misreading, o.actor.Returning); err != nil {
			return step{}, err
		}
	}

	switch {
	case live == nil:
		return o.decideCreate(ctx, own, d)
	case live.Status == types.AddonStatusDeleting:
		const pending = "an earlier add-on of that name is still DELETING"
		return step{o.change(resource.Create, "", pending), func(context.Context) (string, error) { return pending, nil }}, nil
	}
	o.state.Begun = d.Again
	mayBeRunning := own.claimed && o.actor.Target == claim.SameTarget && !o.oldRefused
	o.followsUnseen = mayBeRunning && d.AfterFailure && own.ledger.Latest.State == ledger.Done
	// An add-on whose claim was lost may be someone else's by now. So it counts as adopted, and a return leaves it.
	had := o.actor.HadTarget() && !o.actor.Returning
	hold, why, err := own.Take(o.actor, claim.Bid{Exists: true, Had: had, MayAdopt: o.Adopt, MightHaveAdopted: true})
	if taken, ok := errors.AsType[claim.Taken](err); ok && o.actor.Returning {
		o.done = true
		o.req.Warn(time.Now(), "left the add-on as it is, since it has no claim of this resource and this may be a rollback",
			"addon", o.id(), "error", "it "+taken.Error())
		return o.reporting(resource.Leave, "left the add-on", "this resource has no claim on it"), nil
	}
	if err != nil {
		return step{}, fmt.Errorf("it %w; set Adopt to true to take it over in place", err)
	}
	o.begin(own, d)
	return o.decideUpdate(ctx, live, own, d, o.change(resource.Taking(hold), "", why))
}

func (o *operation) decideCreate(ctx context.Context, own *ownership, d ledger.Decision) (step, error) {
	offered, err := o.offer(ctx)
	if err != nil {
		return step{}, err
	}
	version, err := offered.choose(o.Version)
	if err != nil {
		return step{}, err
	}
	wanted, err := o.wantedSettings(ctx, settings{}, nil, version)
	if err != nil {
		return step{}, err
	}
	hold, why, _ := own.Take(o.actor, claim.Bid{}) // what does not exist is never refused
	o.begin(own, d)
	o.noteWritten(own, version, true)
	input := &eks.CreateAddonInput{
		ClusterName: &o.cluster.Name, AddonName: &o.name, AddonVersion: &version, ResolveConflicts: types.ResolveConflicts(o.OnCreate),
		ServiceAccountRoleArn: optional(wanted.Role), ConfigurationValues: optional(wanted.Configuration),
		Tags: own.saved().appliedTo(o.tags), ClientRequestToken: o.token("create"), // the add-on never exists without the claim
	}
	if len(wanted.Identities) > 0 {
		input.PodIdentityAssociations = associationList(wanted.Identities)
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
	tagsAll, _ := json.Marshal(listableTags(live.Tags))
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
