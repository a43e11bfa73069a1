package addon

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/eks"
	"github.com/aws/aws-sdk-go-v2/service/eks/types"

	"github.com/cfnkube/cfnkube/internal/aws/eksapi"
	claim "github.com/cfnkube/cfnkube/internal/oldclaim"
	"github.com/cfnkube/cfnkube/internal/resource"
)

// course is what the claim adds to the direction of an event.
type course struct {
	// idle says that the add-on has these properties already: the event undoes one that wrote nothing.
	idle bool
	// returning says that it goes back to the previous properties, and so clears only what the undone ones have set.
	returning bool
	// afterFailure says that it undoes one that wrote and then failed.
	afterFailure bool
	// version, if set, is the one that ran under these properties.
	version string
}

func (o *operation) course(l *ledger, running string) (c course) {
	// The claim alone is asked, whatever the aim: the copy of a Create must keep its version too.
	byClaim := o.actor
	byClaim.Aim = claim.Same
	byClaim.Orient(noSign, l.mine())
	switch established := o.actor.Established(); {
	case byClaim.Course == claim.Stay, l.delivery == claim.Repeat && l.current.properties == o.digest:
		unfinished := l.delivery == claim.Repeat || l.lastFailed
		resumes := unfinished && o.old.digest != "" && o.old.digest == l.previous.properties
		if established && !resumes {
			return course{idle: true}
		}
		return course{version: l.current.version, returning: l.returning || l.undoing, afterFailure: l.undoing}
	case byClaim.Course == claim.Return && established:
		c.returning, c.afterFailure = true, l.lastFailed
		// A version that someone else has set since is not this resource's to undo.
		if running == l.current.version || running == l.previous.version {
			c.version = l.previous.version
		}
	}
	return c
}

// decideUpdate brings an add-on that the event has taken to the properties. Everything is checked before the first write.
func (o *operation) decideUpdate(ctx context.Context, live *types.Addon, l *ledger, c course, change resource.Change) (_ step, err error) {
	running, repeated := aws.ToString(live.AddonVersion), l.delivery == claim.Repeat
	if c.idle {
		o.old = o.properties
	}
	// An Update that was killed could not say that it failed.
	c.afterFailure = c.afterFailure || c.returning && live.Status == types.AddonStatusUpdateFailed
	changes := o.old.digest == "" || !o.sameSettings(o.old) || c.version != "" && c.version != running && !o.exact()
	switch {
	// Another holder may have written since, so a copy repeats nothing that is known to be done.
	case repeated && (l.claimSufficed || busy(live) && !o.Wait || live.Status == types.AddonStatusCreateFailed):
		o.state.Wrote, o.state.Version, o.state.Judge = true, l.current.version, l.judged
		return o.retagging(o.change(resource.Unchanged, "", "an earlier copy of this event has written it"), live, tagChange{}), nil
	case live.Status == types.AddonStatusCreateFailed && !c.idle:
		return o.replaceFailed(live, l)
	case busy(live) && changes:
		o.state.Wrote = o.state.Wrote || repeated
		return o.waiting(change.Action, "another operation is still running, and the add-on is "+o.condition(live)), nil
	}

	var input *eks.UpdateAddonInput
	version := running
	if changes {
		if version, err = o.resolve(ctx, c, running); err != nil {
			return step{}, err
		}
		if input, err = o.difference(ctx, c, live, version); err != nil {
			return step{}, err
		}
	}
	if !repeated {
		// An update that was announced, and of which nothing shows though it has no other holder, was never started.
		if c.returning && !c.afterFailure && l.updating && changes && input == nil && len(l.Claims) == 1 {
			l.failEarlier()
		}
		// A rollback, or a change of tags, must not fail on the health of an add-on that it leaves as it is.
		arrives := o.actor.Aim == claim.Fresh || o.actor.Aim == claim.Move && c.version == ""
		l.judged = input != nil || arrives || l.lastFailed && !c.afterFailure && !c.idle
		l.updating = input != nil
		o.remember(l, c, running, version)
	}
	tags, err := o.tagChange(live, l, c)
	if err != nil {
		return step{}, err
	}
	if repeated && len(l.Claims)+len(l.notes) > 1 {
		tags = tagChange{} // they were written with the claim
	}
	taken, err := o.takingOver(ctx, live, input, tags)
	if err != nil {
		return step{}, err
	}
	if !repeated {
		if l.took = ""; taken != nil && !o.actor.Established() {
			l.took = map[bool]string{false: fromNobody, true: fromHolder}[len(l.Claims) > 1]
		}
		tags.set[l.key] = l.value()
	}

	change.Verb, change.Details = "started an update of the add-on", []any{"version", version}
	if input == nil {
		change.Verb = "claimed and tagged the add-on, which needs no update"
		change.Details = append(change.Details, "adopted", l.Adopted)
		if change.Action == resource.Configure && tags.touchesOnly(l.key) {
			change.Action, change.Why = resource.Unchanged, "it has these settings and tags"
		}
	}
	return step{change, func(ctx context.Context) (string, error) {
		o.state.Wrote, o.state.Version, o.state.Judge = true, version, l.judged
		if o.state.Taken = taken; input == nil {
			start := time.Now()
			_, err := o.retagging(change, live, tags).do(ctx)
			if err != nil && (c.idle || c.returning) && tags.touchesOnly(l.key) {
				o.req.Warn(start, "could not record the request in the claim", "addon", o.id(), "error", err.Error())
				return "", nil // a rollback that has nothing to undo must not fail
			}
			return "", err
		}
		// The claim comes first: it holds the way back.
		if err := o.retag(ctx, live, tags); err != nil {
			return "", err
		}
		return o.startUpdate(ctx, input, change)
	}}, nil
}

// tagChange brings the add-on's tags to the properties, and stores the claim. The resource's own note stays, since tags are
// removed first, and a kill between the two calls would leave nothing that recalls its requests.
func (o *operation) tagChange(live *types.Addon, l *ledger, c course) (tagChange, error) {
	wanted, before := maps.Clone(o.tags), map[string]string{}
	wanted[l.key] = l.value()
	for key, value := range o.old.tags {
		if !c.returning || live.Tags[key] == value {
			before[key] = value
		}
	}
	change, err := changeTags(live.Tags, before, wanted)
	if err == nil {
		return change, nil
	}
	for _, key := range l.notes { // they give way to tags that are needed
		before[key] = ""
	}
	return changeTags(live.Tags, before, wanted)
}

func busy(live *types.Addon) bool {
	return live.Status == types.AddonStatusCreating || live.Status == types.AddonStatusUpdating
}

// remember notes in the claim what going back will need.
func (o *operation) remember(l *ledger, c course, running, version string) {
	switch {
	case c.idle:
		l.previous = memo{}
	case c.afterFailure:
		// Nothing ever ran under the failed properties, so their next try resolves the version afresh.
		l.previous = memo{properties: o.old.digest}
	case o.digest != l.current.properties:
		l.previous = memo{o.old.digest, running}
	}
	l.current, l.returning, l.undoing = memo{o.digest, version}, c.returning, c.afterFailure
}

// resolve returns the version that an add-on that exists is to have.
func (o *operation) resolve(ctx context.Context, c course, running string) (string, error) {
	remembered := c.version != "" && !o.exact()
	// The running version needs no check: a cluster's upgrade may have taken it off the list.
	if remembered && c.version == running || !remembered && (o.Version == "" || sameVersion(o.Version, running)) {
		return running, nil
	}
	offered, err := o.offer(ctx)
	switch {
	case err != nil:
		return "", err
	case remembered && slices.Contains(offered.versions, c.version):
		return c.version, nil
	case remembered:
		o.req.Warn(time.Now(), "kept the running version, since EKS no longer offers the earlier one",
			"addon", o.id(), "earlier", c.version)
		return running, nil
	}
	return offered.choose(o.Version)
}

// difference returns the update to send, or nil if the add-on is as wanted. A setting that is absent
// is cleared only if the old properties had it.
func (o *operation) difference(ctx context.Context, c course, live *types.Addon, version string) (*eks.UpdateAddonInput, error) {
	input := &eks.UpdateAddonInput{
		ClusterName: &o.cluster.Name, AddonName: &o.name, AddonVersion: &version,
		ResolveConflicts: types.ResolveConflicts(o.OnUpdate), ClientRequestToken: o.token("update"),
	}
	if c.afterFailure {
		input.ResolveConflicts = o.resolvingOnReturn()
	}
	var err error
	if input.ConfigurationValues, err = o.configurationChange(ctx, c, live, version); err != nil {
		return nil, err
	}
	if input.PodIdentityAssociations, err = o.associationChange(ctx, c, live); err != nil {
		return nil, err
	}
	// UpdateAddon drops the role unless it is sent again.
	liveRole, role := aws.ToString(live.ServiceAccountRoleArn), o.Role
	if role == "" && (o.old.Role == "" || c.returning && o.old.Role != liveRole) {
		role = liveRole
	}
	input.ServiceAccountRoleArn = optional(role)

	asWanted := version == aws.ToString(live.AddonVersion) && role == liveRole &&
		input.ConfigurationValues == nil && input.PodIdentityAssociations == nil
	if asWanted && (live.Status != types.AddonStatusUpdateFailed || c.afterFailure) {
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

func (o *operation) configurationChange(ctx context.Context, c course, live *types.Addon, version string) (*string, error) {
	text, liveText := noConfiguration, aws.ToString(live.ConfigurationValues)
	switch {
	case o.configuration.given():
		var err error
		if text, err = o.render(ctx, o.configuration, version); err != nil {
			return nil, err
		}
	case !o.old.configuration.given(), c.returning && !o.old.configuration.matches(liveText):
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
		out, err = eksapi.Call(ctx, o.client, o.client.SDK.UpdateAddon, input)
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
func (o *operation) replaceFailed(live *types.Addon, l *ledger) (step, error) {
	if l.Adopted || len(l.Claims) > 1 {
		return step{}, fmt.Errorf("it is %s; it is not this resource's alone, and only a new one can work: "+
			"run aws eks delete-addon --preserve, and try again", o.condition(live))
	}
	return o.removing(resource.Replace, "its creation failed, and EKS cannot update it", live, true), nil
}
