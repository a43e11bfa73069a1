package addon

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"

	"github.com/cfnkube/cfnkube/internal/aws/eksapi"
	"github.com/cfnkube/cfnkube/internal/ledger"
	"github.com/cfnkube/cfnkube/internal/resource"
	"github.com/cfnkube/cfnkube/internal/retry"
)

// No later event knows the settings that an add-on had and no template listed. They may be confidential, so
// they go into no tag, and the event that replaces them puts them back itself if it fails.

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

// takingOver returns what the writes are about to replace, or nil if the rollback can bring all of that back.
func (o *operation) takingOver(current, wanted settings, given fingerprints, old properties) *takeOver {
	if earlier := o.state.Taken; earlier != nil { // this event is deciding again, and has set the tags already
		current.Tags, wanted.Tags = earlier.Before.Tags, earlier.Ours.Tags
	}
	listed, after := old.fingerprints(), wanted.fingerprints()
	unlisted := !o.actor.HadTarget() || o.state.Taken != nil
	for name, value := range current.fingerprints() {
		unlisted = unlisted || after[name] != value && listed[name] == "" && given[name] == ""
	}
	// The second delivery of an event that was killed may find its own settings.
	if !unlisted || current.sameUpdate(wanted) && maps.Equal(current.Tags, wanted.Tags) {
		return nil
	}
	return &takeOver{Before: current, Ours: wanted}
}

// undone returns the current settings with the old value of each that still holds the event's.
func (t *takeOver) undone(s settings) settings {
	if s.Version == t.Ours.Version {
		s.Version = t.Before.Version
	}
	if s.Role == t.Ours.Role {
		s.Role = t.Before.Role
	}
	if sameValues(s.Configuration, t.Ours.Configuration) {
		s.Configuration = t.Before.Configuration
	}
	s.Identities = undoEntries(s.Identities, t.Before.Identities, t.Ours.Identities).appliedTo(s.Identities)
	return s
}

// undoEntries does the same for tags, and for the roles of service accounts.
func undoEntries(current, before, ours map[string]string) tagChange {
	undo := changeTags(ours, before)
	changedSince := func(key string) bool { return !sameEntry(current, ours, key) }
	return tagChange{set: without(undo.set, changedSince), remove: slices.DeleteFunc(undo.remove, changedSince)}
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
	if !t.Before.sameUpdate(t.Ours) {
		err = o.awaitPuttingBack(bounded)
	}
	switch err = errors.Join(err, tagsErr); {
	case err == nil:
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
	ctx, cancel := resource.Briefly(ctx)
	defer cancel()
	live, err := o.describe(ctx)
	if live == nil {
		return err
	}
	return o.retag(ctx, live, undoEntries(live.Tags, o.state.Taken.Before.Tags, o.state.Taken.Ours.Tags))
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
		if _, pending, err := o.describeUpdate(ctx, id); pending != "" || err != nil && !eksapi.IsNotFound(err) {
			return pending, err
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
	current, err := o.settingsOf(ctx, live)
	wanted := t.undone(current)
	if err != nil || current.sameUpdate(wanted) {
		return "", err
	}
	if t.UpdateID != "" {
		return "", errors.New("EKS has not taken the old settings, and the add-on is " + o.condition(live))
	}
	out, err := eksapi.Call(ctx, o.client, o.client.SDK.UpdateAddon, o.updateTo(current, wanted, o.resolvingOnReturn(), "put back"))
	if err == nil && out.Update != nil {
		t.UpdateID = aws.ToString(out.Update.Id)
	} else if !eksapi.IsInUse(err) {
		return "", err
	}
	return "it is still being updated", nil
}
