package patch

import (
	"context"
	"errors"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/runtime"

	"github.com/cfnkube/cfnkube/internal/cluster/fielddiff"
	claim "github.com/cfnkube/cfnkube/internal/oldclaim"
	"github.com/cfnkube/cfnkube/internal/resource"
	"github.com/cfnkube/cfnkube/internal/retry"
	"github.com/cfnkube/cfnkube/pkg/cfnresponse"
	"github.com/cfnkube/cfnkube/pkg/kube"
)

// update is a Create or an Update. This file follows it from reading to answering, and apply.go decides.
type update struct {
	handler
	target
	actor claim.Actor
	new   properties
	old   properties
	// had is what the resource had at this target, if it is established there.
	had properties
	// former is the target of the old properties, if that is another and could be read, and formerTrace
	// what it recalls of the resource's requests.
	former      *target
	formerTrace *claim.Claim
	// late says that the event is a copy of one that is over.
	late bool
}

func (u *update) plan(ctx context.Context) resource.Plan {
	err := u.connect(u.clusters, u.new)
	if err == nil {
		err = u.locate(ctx, u.Windows.Once())
	}
	if !errors.Is(err, kube.ErrNoKind) && !errors.Is(err, errMissing) {
		return u.planFound(ctx, err)
	}
	awaited := resource.Change{
		Thing:  resource.Thing{Kind: "object", Name: u.new.ResourceName},
		Action: resource.Configure, Why: "it does not exist yet, and is waited for",
	}
	return resource.Plan{Changes: []resource.Change{awaited}, CarryOut: func(ctx context.Context) (cfnresponse.Result, error) {
		return u.planFound(ctx, u.locate(ctx, u.Windows)).CarryOut(ctx)
	}}
}

// locate reads the target, and waits within the windows for it and its kind.
func (u *update) locate(ctx context.Context, windows retry.Windows) (err error) {
	if u.ref, err = u.new.target.Await(ctx, u.Client, windows); err != nil {
		return fmt.Errorf("ResourceName: %w", err)
	}
	if u.ref = u.at(""); u.ref.GroupKind().String() == "Secret" && u.new.restore == nil {
		return errors.New("invalid properties: RestorePatchJson is required for a Secret, whose values are never copied into a record")
	}
	return windows.Do(ctx, func() (err error) {
		if u.live, err = u.Client.Get(ctx, u.ref); u.live == nil && err == nil {
			return retry.NotYet(missing(u.ref))
		}
		return err
	})
}

// planFound goes on from the search for the target, which ended with err.
func (u *update) planFound(ctx context.Context, err error) resource.Plan {
	// Even a move that has failed already is followed by a rollback that must be recognised.
	aimErr := u.aim(ctx)
	if aimErr == nil && u.actor.Established() && ctx.Err() == nil && (errors.Is(err, errMissing) || errors.Is(err, kube.ErrNoKind)) {
		// The claim went with the target, so nothing tells an Update from its rollback, and failing both would jam the stack.
		u.req.Warn(u.req.Arrived, "the target is gone, so nothing is patched: edit the patch once it is back", "object", u.new.ResourceName)
		return resource.Plan{CarryOut: func(context.Context) (cfnresponse.Result, error) {
			return cfnresponse.Result{PhysicalResourceID: u.actor.ID}, nil
		}}
	}
	if err = errors.Join(err, aimErr); err == nil {
		err = u.req.Judge(u.new.misreading, u.actor.Course != claim.Forward)
	}
	if err == nil && u.new.ResolveSecrets {
		u.new.apply.resolved = runtime.DeepCopyJSONValue(u.new.apply.body)
		u.resolved, err = u.secrets.Resolve(ctx, u.new.apply.resolved)
	}
	var planned step
	if err == nil {
		planned, err = u.planStep(ctx, u.decide)
	}
	return resource.Plan{
		Changes: planned.changes(), Err: u.resolved.Error(err),
		CarryOut: func(ctx context.Context) (cfnresponse.Result, error) { return u.carryOut(ctx, planned, err) },
	}
}

// aim settles the physical id, what the resource had here, and which way the event goes.
func (u *update) aim(ctx context.Context) (err error) {
	var before claim.Before
	if u.req.RequestType == cfnresponse.Update {
		u.old, err = decode(u.req.Old)
		before.Sound = err == nil
	}
	if before.Sound {
		before.SameTarget = u.old.Cluster == u.new.Cluster && u.old.object() == u.new.object()
	}
	if before.Sound && !before.SameTarget && u.live != nil {
		if before.SameTarget, err = u.isNamedBy(ctx, u.old); err != nil {
			return err
		}
	}
	if before.Sound && !before.SameTarget {
		u.formerTrace = u.readFormer(ctx).Memoir()
	}
	r := &record{}
	if u.live != nil {
		if stored, err := parseRecord(u.annotation()); err == nil {
			r = stored
		}
	}
	u.actor = u.placed(u.actor)
	u.localize(r, u.actor, before.SameTarget)
	held, mine := r.heldBy(u.actor)
	u.actor.AimAt(u.nameOf(u.ref), before, mine)
	if u.had = u.old; u.actor.Aim != claim.Same {
		u.had = u.new // the old properties changed nothing here
	}
	u.orient(held, mine, r.Released.Of(u.actor))
	return nil
}

// orient goes by the claim here alone, but lets the event's claim recall what the note and the former target do.
func (u *update) orient(held *entry, mine, note *claim.Claim) {
	shown := func() claim.Course {
		if held == nil {
			return claim.Unknown
		}
		return claim.Shown(held.Digest == u.had.digest(), held.Digest == u.new.digest())
	}
	byClaim := u.actor
	byClaim.Orient(shown, mine)
	u.actor.Orient(shown, mine, note, u.formerTrace)
	u.actor.Course, u.actor.Blind = byClaim.Course, byClaim.Blind
}

// carryOut makes the planned step, unless the plan ended with err.
func (u *update) carryOut(ctx context.Context, planned step, err error) (result cfnresponse.Result, _ error) {
	start := time.Now()
	if !u.late {
		err = errors.Join(err, u.depart(ctx))
	}
	if err == nil {
		err = u.perform(ctx, planned)
	} else {
		_ = u.saveSettled(ctx) // should that fail, the next event settles it
	}
	if unfit(err) && !errors.As(err, new(inapplicable)) && u.needsNoWrite(ctx) {
		u.req.Warn(start, "the object has the patch already, and refuses its record", "object", u.ref.String(),
			"error", u.resolved.Error(err).Error())
		err = nil
	}
	if err == nil || u.wrote {
		result.PhysicalResourceID = u.actor.ID
	}
	switch {
	case u.late, errors.Is(err, claim.ErrFailedBefore):
		return result, u.resolved.Error(err)
	case err == nil && u.actor.Aim == claim.Back:
		u.req.ClearAbandoned(ctx, u.old.Cluster+"/"+u.old.target.Name, func(ctx context.Context) resource.Plan {
			return u.planRestore(ctx, u.req, claim.Sweeper(u.req.Event), u.old)
		})
	case err != nil && u.live != nil && u.actor.Established() && u.actor.MadeByCDK():
		// Without a record, the rollback would take the patch that failed for the one in force.
		if err := u.claimForCDK(ctx, u.actor, u.had); err != nil {
			u.req.Warn(start, "could not record the patch in force", "error", err.Error())
		}
	}
	u.witness(ctx, err != nil)
	return result, u.resolved.Error(err)
}

// perform does not let a write that only notes the request fail the event, which may be a rollback.
func (u *update) perform(ctx context.Context, planned step) error {
	if !planned.optional {
		work, cancel := sparingTime(ctx)
		defer cancel()
		err := u.run(work, &planned, u.decide)
		if err != nil && work.Err() != nil && ctx.Err() == nil {
			return fmt.Errorf("timed out (the function's timeout and ServiceTimeout set the limit): %w", err)
		}
		return err
	}
	start, optional := time.Now(), true
	ctx, cancel := resource.HalfTime(ctx)
	defer cancel()
	err := u.run(ctx, &planned, func(ctx context.Context) (step, error) {
		s, err := u.decide(ctx)
		optional = s.optional
		return s, err
	})
	if err != nil && optional {
		u.req.Info(start, "the patch is in force, and the request could not be recorded", "object", u.ref.String(),
			"error", u.resolved.Error(err).Error())
		return nil
	}
	return err
}

// needsNoWrite reports whether the event may be a rollback to a patch that is in force without a record.
func (u *update) needsNoWrite(ctx context.Context) bool {
	if u.live == nil || !u.actor.Established() || !u.actor.MayGoBack() {
		return false
	}
	r, err := u.recordFor(ctx, u.actor, true)
	if err != nil || r.trace(u.actor) != nil {
		return false
	}
	subresource := u.new.target.Subresource
	view, err := u.view(ctx, subresource)
	after := view
	if err == nil && u.new.apply.kind == jsonPatch && u.new.restore != nil {
		after, err = u.patched(ctx, u.new.restore, subresource, view) // it may append
	}
	if err == nil {
		after, err = u.patched(ctx, u.new.apply, subresource, after)
	}
	return err == nil && len(fielddiff.Changes(view, after)) == 0
}

// depart leaves a claim on the old target, where a move needs one.
func (u *update) depart(ctx context.Context) error {
	actor, mustClaim := u.actor.Departing()
	if !mustClaim {
		return nil
	}
	old := &target{req: u.req}
	err := old.find(ctx, u.clusters, u.old)
	if err == nil {
		err, u.former = old.claimForCDK(ctx, actor, u.old), old
	}
	return old.unlessGone(err, u.old)
}
