package addon

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"reflect"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/eks"
	"github.com/aws/aws-sdk-go-v2/service/eks/types"

	"github.com/cfnkube/cfnkube/internal/aws/eksapi"
	"github.com/cfnkube/cfnkube/internal/ledger"
	"github.com/cfnkube/cfnkube/internal/resource"
	"github.com/cfnkube/cfnkube/internal/retry"
)

// No later event knows the settings that an add-on had and no template listed. They may be confidential, so
// they go into no tag, and the event that replaces them puts them back itself if it fails.

// settings are what an event can change. Identities is nil if it leaves the associations alone.
type settings struct {
	Version       string            `json:"version,omitempty"`
	Configuration string            `json:"configuration,omitempty"`
	Role          string            `json:"role,omitempty"`
	Identities    map[string]string `json:"identities,omitzero"`
	Tags          map[string]string `json:"tags,omitempty"`
}

// takeOver is what an event has replaced, and how far putting that back has come.
type takeOver struct {
	Before settings `json:"before"`
	Ours   settings `json:"ours"`
	// Cause is why the event has failed, and Until when putting back is given up.
	Cause string    `json:"cause,omitempty"`
	Until time.Time `json:"until,omitzero"`
	// UpdateID is the update that puts the settings back.
	UpdateID string `json:"updateId,omitempty"`
}

// takingOver returns what the writes are about to replace, or nil if the rollback can bring all of that back. input may be nil.
func (o *operation) takingOver(
	ctx context.Context, live *types.Addon, old properties, input *eks.UpdateAddonInput, tags tagChange,
) (*takeOver, error) {
	t := &takeOver{Before: settings{Tags: map[string]string{}}, Ours: settings{Tags: map[string]string{}}}
	unlisted := false
	for key := range o.tags {
		was, had := live.Tags[key]
		if value, changed := tags.set[key]; changed {
			if t.Ours.Tags[key] = value; had {
				_, listed := old.tags[key]
				t.Before.Tags[key], unlisted = was, unlisted || !listed
			}
		}
	}
	if earlier := o.state.Taken; earlier != nil { // this event is deciding again, and has set the tags already
		t.Before.Tags, t.Ours.Tags, unlisted = earlier.Before.Tags, earlier.Ours.Tags, true
	}
	if input != nil {
		t.Before.Version, t.Ours.Version = aws.ToString(live.AddonVersion), aws.ToString(input.AddonVersion)
		t.Before.Role, t.Ours.Role = aws.ToString(live.ServiceAccountRoleArn), aws.ToString(input.ServiceAccountRoleArn)
		unlisted = unlisted || old.Role == "" && t.Before.Role != "" && t.Before.Role != t.Ours.Role
		if input.ConfigurationValues != nil {
			t.Before.Configuration, t.Ours.Configuration = aws.ToString(live.ConfigurationValues), *input.ConfigurationValues
			unlisted = unlisted || !old.configuration.given() && !sameValues(t.Before.Configuration, "")
		}
		if input.PodIdentityAssociations != nil {
			var err error
			if t.Before.Identities, err = o.liveIdentities(ctx, live); err != nil {
				return nil, err
			}
			t.Ours.Identities = map[string]string{}
			maps.Copy(t.Ours.Identities, o.ownIdentities())
			unlisted = unlisted || old.identities == nil && len(t.Before.Identities) > 0
		}
	}
	// The second delivery of an event that was killed may find its own settings.
	if o.actor.HadTarget() && !unlisted || reflect.DeepEqual(t.Before, t.Ours) {
		return nil, nil
	}
	return t, nil
}

// workDeadline leaves a quarter of the time that the event can have, and ten minutes at most, for putting back.
func (o *operation) workDeadline() time.Time {
	if o.state.Taken == nil || o.req.Deadline.IsZero() {
		return o.deadline()
	}
	start := o.began
	if o.req.CanContinue {
		start = o.req.Arrived
	}
	if end := o.req.Deadline.Add(-min(o.req.Deadline.Sub(start)/4, 10*time.Minute)); end.Before(o.deadline()) {
		return end
	}
	return o.deadline()
}

// putBack undoes a take-over after a failure, and reports whether it needs another invocation.
func (o *operation) putBack(ctx context.Context, cause error) (unfinished bool) {
	start, t := time.Now(), o.state.Taken
	if t.Cause == "" {
		t.Cause, t.Until = cause.Error(), start.Add(max(o.Timeout, o.client.Windows.Fault))
	}
	bounded, cancel := context.WithDeadline(ctx, t.Until)
	defer cancel()
	tagsErr := o.putTagsBack(ctx)
	var err error
	if t.Ours.Version != "" {
		err = o.awaitPuttingBack(bounded)
	}
	switch err = errors.Join(err, tagsErr); {
	case err == nil:
		o.restored = true
		o.req.Done(start, o.change(resource.Configure, "put back what the event had changed", "the event has failed"))
	case ctx.Err() != nil && o.req.CanContinue:
		return true
	default:
		o.req.Warn(start, "could not put back what the failed event had changed: check the add-on's settings",
			"addon", o.id(), "version", t.Before.Version, "role", t.Before.Role, "error", o.hide(err.Error()))
	}
	return false
}

func (o *operation) putTagsBack(ctx context.Context) error {
	t := o.state.Taken
	if len(t.Ours.Tags) == 0 {
		return nil
	}
	ctx, cancel := resource.Briefly(ctx)
	defer cancel()
	live, err := o.describe(ctx)
	if live == nil {
		return err
	}
	change := tagChange{set: map[string]string{}}
	for key, ours := range t.Ours.Tags {
		old, had := t.Before.Tags[key]
		switch now, has := live.Tags[key]; {
		case !has || now != ours:
		case had:
			change.set[key] = old
		default:
			change.remove = append(change.remove, key)
		}
	}
	return o.retag(ctx, live, change)
}

// awaitPuttingBack does not back off: a rollback that waits for the same update leaves it only a few seconds to go first.
func (o *operation) awaitPuttingBack(ctx context.Context) error {
	for {
		pending, err := o.putSettingsBack(ctx)
		if pending == "" || err != nil {
			return err
		}
		if !retry.Sleep(ctx, time.Second) {
			return errors.New(pending)
		}
	}
}

func (o *operation) putSettingsBack(ctx context.Context) (pending string, err error) {
	t := o.state.Taken
	// The add-on's status may lag behind that of its update, and only an update that has ended shows what it has changed.
	if id := cmp.Or(t.UpdateID, o.state.UpdateID); id != "" {
		input := &eks.DescribeUpdateInput{Name: &o.cluster.Name, AddonName: &o.name, UpdateId: &id}
		switch out, err := eksapi.Call(ctx, o.client, o.client.SDK.DescribeUpdate, input); {
		case eksapi.IsNotFound(err):
		case err != nil:
			return "", err
		case out.Update == nil || out.Update.Status == types.UpdateStatusInProgress:
			return "update " + id + " is still InProgress", nil
		}
	}
	live, own, err := o.read(ctx)
	switch {
	case err != nil || live == nil:
		return "", err
	case own.ledger.Overtook(o.actor) && own.ledger.Latest.Kind == ledger.Forward:
		return "", errors.New("a later deployment has given it settings of its own")
	case busy(live):
		return "it is still " + o.condition(live), nil
	}
	input, err := o.wayBack(ctx, live)
	if input == nil {
		return "", err
	}
	if t.UpdateID != "" {
		return "", errors.New("EKS has not taken the old settings, and the add-on is " + o.condition(live))
	}
	out, err := eksapi.Call(ctx, o.client, o.client.SDK.UpdateAddon, input)
	if err == nil && out.Update != nil {
		t.UpdateID = aws.ToString(out.Update.Id)
	} else if !eksapi.IsInUse(err) {
		return "", err
	}
	return "it is still being updated", nil
}

// wayBack returns the update for the settings that still hold the event's values, or nil if there are none.
func (o *operation) wayBack(ctx context.Context, live *types.Addon) (*eks.UpdateAddonInput, error) {
	before, ours := o.state.Taken.Before, o.state.Taken.Ours
	input := &eks.UpdateAddonInput{
		ClusterName: &o.cluster.Name, AddonName: &o.name, AddonVersion: live.AddonVersion, ServiceAccountRoleArn: live.ServiceAccountRoleArn,
		ResolveConflicts: o.resolvingOnReturn(), ClientRequestToken: o.token("put back"),
	}
	differs := false
	if before.Version != ours.Version && aws.ToString(live.AddonVersion) == ours.Version {
		input.AddonVersion, differs = &before.Version, true
	}
	if before.Role != ours.Role && aws.ToString(live.ServiceAccountRoleArn) == ours.Role {
		input.ServiceAccountRoleArn, differs = optional(before.Role), true
	}
	if ours.Configuration != "" && sameValues(aws.ToString(live.ConfigurationValues), ours.Configuration) {
		input.ConfigurationValues, differs = new(cmp.Or(before.Configuration, noConfiguration)), true
	}
	if ours.Identities != nil {
		current, err := o.liveIdentities(ctx, live)
		if err != nil {
			return nil, err
		}
		if wanted := identitiesBack(current, before.Identities, ours.Identities); !maps.Equal(wanted, current) {
			input.PodIdentityAssociations, differs = associationList(wanted), true
		}
	}
	if !differs {
		return nil, nil
	}
	return input, nil
}

// identitiesBack gives its old role, or none, to each service account that still has what the event gave it.
func identitiesBack(current, before, ours map[string]string) map[string]string {
	wanted := maps.Clone(current)
	for _, changed := range []map[string]string{before, ours} {
		for account := range changed {
			if current[account] == ours[account] {
				wanted[account] = before[account]
			}
		}
	}
	maps.DeleteFunc(wanted, func(_, role string) bool { return role == "" })
	return wanted
}
