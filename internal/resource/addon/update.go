package addon

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/eks"
	"github.com/aws/aws-sdk-go-v2/service/eks/types"

	"github.com/cfnkube/cfnkube/internal/aws/eksapi"
	"github.com/cfnkube/cfnkube/internal/claim"
	"github.com/cfnkube/cfnkube/internal/ledger"
	"github.com/cfnkube/cfnkube/internal/resource"
)

// decideUpdate brings an add-on that the event has taken to the properties. Everything is checked before the first write.
func (o *operation) decideUpdate(ctx context.Context, live *types.Addon, own *ownership, d ledger.Decision, change resource.Change) (step, error) {
	running := aws.ToString(live.AddonVersion)
	remembered := o.rememberedVersion(own.history, d, running)
	// idle says that the event undoes one that gave EKS no settings.
	idle := d.AfterFailure && !own.updating && o.actor.HadTarget()
	changes := !idle && (o.changesSettings(own.history) || remembered != "" && remembered != running)
	creationFailed := live.Status == types.AddonStatusCreateFailed
	switch {
	case creationFailed && d.Again && !o.state.Wrote && own.written == o.digest:
		o.state.Wrote, o.state.Judge = true, true
		return o.reporting(o.change(resource.Unchanged, "", "an earlier delivery of this event has made it")), nil
	case busy(live) && changes:
		return o.waitingInTurn(live, own, change.Action, "another operation is still running, and the add-on is "+o.condition(live)), nil
	case o.mustAwaitStop(own):
		return o.awaitingStop(live, own, change.Action), nil
	case creationFailed && !idle:
		return o.replaceFailed(live, own)
	}

	u := update{version: running}
	given := o.givenSoFar(own.history)
	var err error
	if changes {
		if u.version, err = o.resolve(ctx, remembered, running); err != nil {
			return step{}, err
		}
		if u.input, err = o.difference(ctx, given, live, u.version); err != nil {
			return step{}, err
		}
	} else if busy(live) {
		u.version = cmp.Or(own.versions[own.written], running) // EKS may show the old one until its update ends
	}
	if u.input != nil && (d.AfterFailure || o.actor.Returning && live.Status == types.AddonStatusUpdateFailed) {
		u.input.ResolveConflicts = o.resolvingOnReturn()
	}
	// A return, or a change of tags, must not fail on the health of an add-on that it leaves as it is.
	u.judge = u.input != nil || !o.actor.Returning && (own.updating || !o.actor.HadTarget())
	if u.tags, err = o.tagChange(live, own, given); err != nil {
		return step{}, err
	}
	if u.taken, err = o.takingOver(ctx, live, o.replaced(own.history), u.input, u.tags); err != nil {
		return step{}, err
	}
	o.noteUpdate(own, live, u)
	u.tags.set[own.key] = own.encode()
	return o.updating(live, u, change), nil
}

// update is what an event writes to an add-on that exists.
type update struct {
	// input is nil if only tags change.
	input   *eks.UpdateAddonInput
	tags    tagChange
	version string
	// judge and taken are as in [progress].
	judge bool
	taken *takeOver
}

func (o *operation) updating(live *types.Addon, u update, change resource.Change) step {
	change.Verb, change.Details = "started an update of the add-on", []any{"version", u.version}
	onlyClaims := u.input == nil && u.tags.onlyInternal()
	if u.input == nil {
		change.Verb = "claimed and tagged the add-on, which needs no update"
	}
	if onlyClaims && change.Action == resource.Configure {
		change.Action, change.Why = resource.Unchanged, "it has these settings and tags"
	}
	return step{change, func(ctx context.Context) (string, error) {
		start := time.Now()
		o.state.Wrote, o.state.Version, o.state.Judge, o.state.Taken = true, u.version, u.judge, u.taken
		// The claim comes first: it holds the way back.
		switch err := o.retagInTurn(ctx, live, u.tags); {
		case err == nil && u.input != nil:
			return o.startUpdate(ctx, u.input, change)
		case err == nil:
			o.req.Done(start, change)
		case onlyClaims && o.actor.Returning && !errors.Is(err, claim.ErrOvertaken):
			o.warnUnrecorded(start, err) // a rollback that has nothing to undo must not fail
		default:
			return "", err
		}
		return "", nil
	}}
}

// changesSettings reports whether the add-on may have been given other settings than the properties ask for.
func (o *operation) changesSettings(h history) bool {
	oldInForce := o.old.digest != "" && o.old.digest == h.ledger.InForce
	return h.updating || !oldInForce || !o.sameSettings(o.old)
}

// rememberedVersion is what latest, default or no AddonVersion meant under these properties, if the event is to keep to that.
func (o *operation) rememberedVersion(h history, d ledger.Decision, running string) string {
	version := h.versions[o.digest]
	switch {
	case o.exact():
		return ""
	case d.Again && h.written == o.digest:
		return version
	case !o.actor.Returning:
		return ""
	case h.updating, running == version, running == h.versions[h.written]:
		return version
	}
	return "" // someone else has set the version since, which is not this resource's to undo
}

// noteUpdate records in the claim what going back will need.
func (o *operation) noteUpdate(own *ownership, live *types.Addon, u update) {
	if inForce := own.ledger.InForce; inForce != "" && !own.updating && !busy(live) {
		own.versions[inForce] = aws.ToString(live.AddonVersion)
	}
	if u.taken != nil && !o.actor.HadTarget() {
		own.took = fromNobody
		if len(own.Claims) > 1 {
			own.took = fromHolder
		}
	}
	o.noteWritten(own, u.version, u.input != nil)
}

// noteWritten records that the properties are about to be written. sendsSettings says that more than tags is.
func (o *operation) noteWritten(own *ownership, version string, sendsSettings bool) {
	own.written, own.versions[o.digest] = o.digest, version
	own.updating = own.updating || sendsSettings
	own.noteGiven(o.properties, o.old)
}

// tagChange brings the add-on's tags to the properties, and leaves room for the claim.
func (o *operation) tagChange(live *types.Addon, own *ownership, given given) (tagChange, error) {
	wanted := maps.Clone(o.tags)
	wanted[own.key] = own.encode()
	return changeTags(live.Tags, wanted, func(key, value string) bool {
		if internalTag(key) {
			return slices.Contains(own.notes, key)
		}
		return given.includes(tagSetting(key), value)
	})
}

func busy(live *types.Addon) bool {
	return live.Status == types.AddonStatusCreating || live.Status == types.AddonStatusUpdating
}

// resolve returns the version that an add-on that exists is to have.
func (o *operation) resolve(ctx context.Context, remembered, running string) (string, error) {
	// The running version needs no check: a cluster's upgrade may have taken it off the list.
	if wanted := cmp.Or(remembered, o.Version, running); sameVersion(wanted, running) {
		return running, nil
	}
	offered, err := o.offer(ctx)
	switch {
	case err != nil:
		return "", err
	case remembered == "":
		return offered.choose(o.Version)
	case slices.Contains(offered.versions, remembered):
		return remembered, nil
	}
	o.req.Warn(time.Now(), "kept the running version, since EKS no longer offers the earlier one", "addon", o.id(), "earlier", remembered)
	return running, nil
}

// difference returns the update to send, or nil if the add-on is as wanted.
func (o *operation) difference(ctx context.Context, given given, live *types.Addon, version string) (*eks.UpdateAddonInput, error) {
	input := &eks.UpdateAddonInput{
		ClusterName: &o.cluster.Name, AddonName: &o.name, AddonVersion: &version,
		ResolveConflicts: types.ResolveConflicts(o.OnUpdate), ClientRequestToken: o.token("update"),
	}
	var err error
	if input.ConfigurationValues, err = o.configurationChange(ctx, given, live, version); err != nil {
		return nil, err
	}
	if input.PodIdentityAssociations, err = o.associationChange(ctx, given, live); err != nil {
		return nil, err
	}
	// UpdateAddon drops the role unless it is sent again.
	liveRole, role := aws.ToString(live.ServiceAccountRoleArn), o.Role
	if role == "" && !given.includes(roleSetting, liveRole) {
		role = liveRole
	}
	input.ServiceAccountRoleArn = optional(role)

	asWanted := version == aws.ToString(live.AddonVersion) && role == liveRole &&
		input.ConfigurationValues == nil && input.PodIdentityAssociations == nil
	triesAgain := live.Status == types.AddonStatusUpdateFailed && !o.actor.Returning
	if asWanted && !triesAgain {
		return nil, nil
	}
	return input, nil
}

// resolvingOnReturn keeps the conflict that failed an update from failing its undoing too.
func (o *operation) resolvingOnReturn() types.ResolveConflicts {
	if resolving := types.ResolveConflicts(o.OnUpdate); resolving != types.ResolveConflictsNone {
		return resolving
	}
	return types.ResolveConflictsPreserve
}

func (o *operation) configurationChange(ctx context.Context, given given, live *types.Addon, version string) (*string, error) {
	text, liveText := noConfiguration, aws.ToString(live.ConfigurationValues)
	if o.configuration.given() {
		var err error
		if text, err = o.render(ctx, o.configuration, version); err != nil {
			return nil, err
		}
	} else if document, _ := parseDocument(liveText); !given.includes(configurationSetting, document.Value) {
		return nil, nil
	}
	if sameValues(text, liveText) {
		return nil, nil
	}
	return &text, nil
}

func (o *operation) startUpdate(ctx context.Context, input *eks.UpdateAddonInput, change resource.Change) (pending string, err error) {
	start := time.Now()
	var out *eks.UpdateAddonOutput
	err = o.client.Windows.Do(ctx, func() (err error) {
		out, err = eksapi.Call(ctx, o.client, inTurn(o, o.client.SDK.UpdateAddon), input)
		return notYetVisible(err)
	})
	switch {
	case blockedByAssociation(err):
		return o.makeWay(ctx, err)
	case eksapi.IsInUse(err):
		return "another operation is still running: " + o.hide(err.Error()), nil
	case err != nil:
		return "", o.hidden(err)
	case out.Update != nil:
		o.state.UpdateID = aws.ToString(out.Update.Id)
	}
	o.state.Judge, o.state.Unwell = true, time.Time{}
	change.Details = append(change.Details, "updateId", o.state.UpdateID)
	o.req.Done(start, change)
	return "", nil
}

// replaceFailed clears the way for a new Create, since EKS cannot update an add-on whose creation failed.
func (o *operation) replaceFailed(live *types.Addon, own *ownership) (step, error) {
	if own.Adopted || len(own.Claims) > 1 {
		return step{}, fmt.Errorf("it is %s; it is not this resource's alone, and only a new one can work: "+
			"run aws eks delete-addon --preserve, and try again", o.condition(live))
	}
	removing := o.removing(resource.Replace, "its creation failed, and EKS cannot update it", live, true)
	return step{removing.Change, func(ctx context.Context) (string, error) {
		if err := o.announce(ctx, live, own); err != nil {
			return "", err
		}
		o.state.Begun = false // the claim goes with the add-on
		return removing.do(ctx)
	}}, nil
}
