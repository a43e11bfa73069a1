package helm

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"helm.sh/helm/v4/pkg/release/common"
	releasev1 "helm.sh/helm/v4/pkg/release/v1"

	claim "github.com/cfnkube/cfnkube/internal/oldclaim"
	"github.com/cfnkube/cfnkube/internal/resource"
	"github.com/cfnkube/cfnkube/internal/resource/helm/helmchart"
	"github.com/cfnkube/cfnkube/internal/resource/helm/helmkube"
	"github.com/cfnkube/cfnkube/pkg/cfnresponse"
)

// rollout is a Create or an Update. This file decides, prepare.go gets the chart ready, and rollout.go writes.
type rollout struct {
	*release
	actor    claim.Actor
	old      properties
	oldSound bool
	start    time.Time
	// left is the claim at the old properties' target, if that is another, and former that target for a move within one cluster.
	left   *claim.Claim
	former helmkube.Former
	// lostNamespace says that a CDK-made resource had nowhere to leave its claim before it moved.
	lostNamespace bool
	// downloaded spares a decision that is made again another download.
	downloaded map[helmchart.Source]*helmchart.Package
	early      headStart
	// wrote says that some delivery of this event may have written.
	wrote bool
}

// task is what an event has to do next.
type task int

const (
	refuse task = iota
	ignore      // a late copy is answered as before
	await       // the release is busy, and the event decides again afterwards
	keep        // no revision is needed
	deploy
)

// decision is what follows from one reading of the release.
type decision struct {
	task    task
	planned resource.Change
	stamped record   // the record with the event's claim
	back    *wayBack // set if the properties are ones that return
	// repeat says that an earlier delivery of this event has claimed the release.
	repeat bool
	// claimsFirst stores the record even if no revision follows.
	claimsFirst bool
	// answer is the revision whose attributes answer the event.
	answer *releasev1.Release
}

func (r *rollout) plan(ctx context.Context) resource.Plan {
	defer r.startEarly(ctx)()
	rec, err := r.readRecord(ctx)
	r.aim(rec) // even a move that has failed already is followed by a rollback that must be recognised
	r.readDeparture(ctx)
	d := r.newDeployment(rec, err)
	if d.task == deploy {
		d.lookAhead(ctx)
	}
	plan := resource.Plan{CarryOut: func(ctx context.Context) (cfnresponse.Result, error) { return r.carryOut(ctx, d) }}
	if d.err != nil && !errors.Is(d.err, errRaced) {
		plan.Err = r.explain(d.err)
	} else if d.task != ignore {
		plan.Changes = []resource.Change{d.planned}
	}
	return plan
}

// aim settles the physical id.
func (r *rollout) aim(rec record) {
	if r.req.RequestType == cfnresponse.Update {
		old, err := decode(r.req.Old)
		r.old, r.oldSound = old, err == nil
		r.hideValues(old.values)
	}
	before := claim.Before{Sound: r.oldSound, SameTarget: r.old.target() == r.props.target()}
	r.actor.AimAt(r.props.target(), before, cmp.Or(rec.Served(r.actor, r.props.target()), rec.Claims.MadeAt(r.actor, r.props.target())))
}

// decide makes no call.
func (r *rollout) decide(rec record) (decision, error) {
	rec.Localize(r.actor, r.actor.Established())
	mine := rec.Claims.Of(r.actor)
	delivery, failed := r.actor.Delivered(rec.Trace(r.actor), r.left)
	if delivery == claim.Late {
		if failed {
			return decision{task: ignore}, claim.ErrFailedBefore
		}
		return decision{task: ignore, answer: r.madeEarlier()}, nil
	}
	r.actor.Orient(r.shownCourse, mine)
	r.actor.Abandon(r.left)
	if r.actor.Course == claim.Return && r.deployed() != nil && !r.ranSince(r.old, r.props) {
		r.actor.UndoesUnfinished()
	}
	if err := r.req.Judge(r.props.misreading, r.actor.Course != claim.Forward); err != nil {
		return r.refusal(rec), err
	}
	overtook := rec.Overtook(r.actor)
	planned, err := r.take(&rec, r.actor)
	if err != nil {
		return decision{}, err
	}

	r.remember(&rec)
	d := decision{task: await, planned: planned, stamped: rec, repeat: delivery == claim.Repeat}
	if r.overtakenByHand() {
		d.claimsFirst = true
		return d.keeping(r.deployed(), "nothing to roll back, so left someone else's revision alone"), nil
	}
	if r.busy(rec) {
		return d, nil
	}
	current := r.exists() && r.last().Info.Status == common.StatusDeployed
	// A copy must not undo what another holder has deployed since. A rollback may have needed no revision of its own.
	superseded := !failed && (r.succeededEarlier() || overtook && r.actor.GoesBack() && current && !r.runs(r.old))
	if d.repeat && (superseded || current && r.last().Labels[requestLabel] == r.requestDigest()) {
		return d.keeping(r.madeEarlier(), "another copy of this event has done the work"), nil
	}

	d.task, d.back, d.stamped.Deleting = deploy, r.findWayBack(rec), time.Time{}
	if d.repeat && !r.succeededEarlier() {
		d.stamped.Claims.Of(r.actor).Resume(r.actor) // the write also finds out whether an earlier one has begun to clean up
	}
	// Even an Update that fails before it touches the release is followed by a rollback that needs the way back.
	d.claimsFirst = r.actor.Established() && r.exists()
	if d.claimsFirst && !d.repeat {
		r.leaveWayBack(&d.stamped, d.back)
	}
	if d.back != nil && current && d.back.Revision == r.last().Version && r.actor.Established() {
		d.claimsFirst = true
		return d.keeping(r.last(), "the release already has these properties"), nil
	}
	return d, nil
}

// refusal records the properties in force if no claim does. After a rollback that had to guess, another try would pass for a return.
func (r *rollout) refusal(rec record) decision {
	if !r.actor.Blind {
		return decision{}
	}
	_, err := r.take(&rec, r.actor.Staying())
	return decision{stamped: rec, claimsFirst: err == nil}
}

func (d decision) keeping(answer *releasev1.Release, why string) decision {
	d.task, d.answer = keep, answer
	if d.planned.Action != resource.Adopt {
		d.planned.Action, d.planned.Why = resource.Unchanged, why
	}
	return d
}

// shownCourse is the course that the deployed revision suggests.
func (r *rollout) shownCourse() claim.Course {
	running := r.deployed()
	if running == nil {
		return claim.Unknown
	}
	if running.Labels[propertiesLabel] != "" {
		return claim.Shown(r.runs(r.old), r.runs(r.props))
	}
	values := fmt.Sprint(running.Config) // printing sorts a map's keys, and shows 3 as it does "3"
	return claim.Shown(values == fmt.Sprint(r.old.values), values == fmt.Sprint(r.props.values))
}

// take stamps the record for the event, or refuses a release that the event may not have.
func (r *rollout) take(rec *record, actor claim.Actor) (resource.Change, error) {
	mine := rec.Claims.Of(actor)
	if !r.exists() && !rec.Starting {
		*rec = record{Installed: rec.Installed, Deleting: rec.Deleting, Starting: true}
		if mine != nil { // the other claims went with the release
			rec.Claims = claim.Claims{*mine}
		}
		if r.last() == nil {
			rec.Installed = time.Now().UTC()
		}
	}
	anotherIsInstalling := mine == nil && len(rec.Claims) > 0
	hold, why, err := rec.Take(actor, claim.Bid{
		Exists: r.exists() || anotherIsInstalling, Listed: actor.Established(),
		MayAdopt: r.props.Adopt, MightHaveAdopted: r.old.Adopt || r.props.Adopt,
	})
	if err != nil {
		err = fmt.Errorf("it %w; set Adopt to true to take it over, or give the release another name", err)
	}
	return r.change(resource.Taking(hold), why), err
}

// overtakenByHand recognises the rollback of an Update that only waited in vain for the helm program.
// That program's revision has the labels of the one before it.
func (r *rollout) overtakenByHand() bool {
	if !r.actor.Established() || r.old.digest == r.props.digest || !r.runs(r.props) {
		return false
	}
	running, last := r.deployed(), r.last()
	byHand := last.Version == running.Version+1 && last.Labels[requestLabel] == running.Labels[requestLabel]
	return byHand && last.Info.Status.IsPending() && time.Now().Before(helmkube.AbandonedAt(last))
}

func (r *rollout) requestDigest() string {
	return claim.Digest(r.req.StackID, r.req.LogicalResourceID, r.req.RequestID)
}

// madeEarlier finds the event's revision, before any that an upgrade by hand gave the same labels.
func (r *rollout) madeEarlier() *releasev1.Release {
	for _, rel := range r.life() {
		if rel.Labels[requestLabel] == r.requestDigest() && rel.Info.Status != common.StatusFailed {
			return rel
		}
	}
	return r.last()
}

// succeededEarlier reports whether the event has made a revision that ran.
func (r *rollout) succeededEarlier() bool {
	made := r.madeEarlier()
	return made != nil && made.Labels[requestLabel] == r.requestDigest() && ran(made)
}

// findWayBack returns nil unless the new properties are ones that return.
func (r *rollout) findWayBack(rec record) *wayBack {
	if r.req.RequestType != cfnresponse.Update || r.old.digest == r.props.digest {
		return nil
	}
	running := r.deployed()
	if r.runs(r.props) {
		return &wayBack{Revision: running.Version, Version: chartVersion(running)}
	}
	for _, back := range slices.Backward(rec.Back) {
		if back.Properties == r.props.digest && back.Next == r.old.digest {
			return &back
		}
	}
	if len(rec.Back) == 0 && r.runs(r.old) { // the record has been lost
		if before := r.ranBefore(r.old); before != nil && before.Labels[propertiesLabel] == r.props.digest {
			return &wayBack{Revision: before.Version, Version: chartVersion(before)}
		}
	}
	oldRefused := !r.oldSound || r.old.misreading != nil && r.actor.Course == claim.Stay
	if running != nil && oldRefused && r.props.source.Allows(chartVersion(running)) {
		return &wayBack{Version: chartVersion(running)}
	}
	return nil
}

// leaveWayBack notes what is running, unless the old properties are those of an Update that failed.
func (r *rollout) leaveWayBack(rec *record, returning *wayBack) {
	if r.deployed() == nil || returning != nil && !r.runs(r.old) {
		return
	}
	// The one before stays, since this event may be using it, and may be delivered again.
	rec.Back = append(rec.Back[max(0, len(rec.Back)-1):], r.wayBackTo(r.deployed()))
}

func (r *rollout) wayBackTo(running *releasev1.Release) wayBack {
	return wayBack{Properties: r.old.digest, Next: r.props.digest, Revision: running.Version, Version: chartVersion(running)}
}
