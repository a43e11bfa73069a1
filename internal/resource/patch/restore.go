package patch

import (
	"context"
	"errors"
	"slices"

	"github.com/cfnkube/cfnkube/internal/cluster/fielddiff"
	claim "github.com/cfnkube/cfnkube/internal/oldclaim"
	"github.com/cfnkube/cfnkube/internal/resource"
	"github.com/cfnkube/cfnkube/pkg/cfnresponse"
)

// planRestore ends the actor's claim on the target that p names.
func (h handler) planRestore(ctx context.Context, req resource.Request, actor claim.Actor, p properties) resource.Plan {
	if p.Cluster == "" || p.target.Name == "" {
		return resource.Plan{}
	}
	t := &target{req: req}
	decide := func(ctx context.Context) (step, error) { return t.restore(ctx, actor, p) }
	var planned step
	err := t.find(ctx, h.clusters, p)
	if err == nil {
		planned, err = t.planStep(ctx, decide)
	}
	if err != nil {
		return resource.Plan{Err: t.unlessGone(err, p)}
	}
	return resource.Plan{Changes: planned.changes(), CarryOut: func(ctx context.Context) (cfnresponse.Result, error) {
		return cfnresponse.Result{}, t.unlessGone(t.run(ctx, &planned, decide), p)
	}}
}

// restore decides how the actor's claim ends, and undoes the patch if that was the last.
func (t *target) restore(ctx context.Context, actor claim.Actor, p properties) (step, error) {
	actor = t.placed(actor)
	r, err := t.recordFor(ctx, actor, actor.ID != "")
	if errors.As(err, new(unreadable)) {
		return t.step(resource.Leave, "", err.Error()), nil
	} else if err != nil {
		return step{}, err
	}
	r.markUnresolved(actor, p)
	assumed := p.restore != nil && r.assumeCDKs(actor, p)
	held, mine := r.heldBy(actor)
	was := mine.Memoir()
	if delivery, _ := actor.Delivered(mine); held == nil || delivery == claim.Late || !held.Claims.Withdraw(actor) {
		return t.step(resource.Leave, "", "this resource has no patch on it"), nil
	}
	if held.Claims.Of(actor) == nil {
		if actor.ID == "" && len(was.Requests) > 0 {
			was.Failed = append(was.Failed, was.Requests[len(was.Requests)-1]) // the resource never came to be here
		}
		note := r.leaveNote(actor, was)
		note.ID = actor.ID
		note.Witness(actor)
	}
	if actor.MadeByCDK() && p.restore != nil && p.restore.kind == jsonPatch {
		r.Restored = append(r.Restored, actor.Key())
	}

	before, err := t.view(ctx, held.Subresource)
	if err != nil {
		return step{}, err
	}
	after, s := before, t.step(resource.Release, "", "the patch is claimed by "+held.Claims.String())
	switch restore := p.restoreOf(held); {
	case len(held.Claims) == 0 && len(held.Copied) > 0:
		s = t.step(resource.Release, "", "the patch came with the object from another place")
	case len(held.Claims) == 0 && held.Found != nil:
		s = t.step(resource.Prune, "restored", "it goes back to the patch that came with it from another place")
		after = t.asFound(r, held, before)
	case len(held.Claims) == 0:
		s = t.step(resource.Prune, "restored", "this resource was the patch's last holder")
		if held.Adopted {
			s = t.step(resource.Release, "", "the patch was in force before any claim")
		}
		after, err = t.succeeded(ctx, r, held, actor, p, before)
	case assumed && t.accumulates(ctx, p, before):
		s = t.step(resource.Prune, "restored", "another resource could not know of CDK's patch, and has applied it a second time")
		after, err = t.patched(ctx, restore, held.Subresource, before)
	}
	if err != nil {
		return step{}, err
	}
	return t.editing(ctx, s, held.Subresource, before, after, r)
}

// accumulates reports whether p's patch does something each time that it is applied.
func (t *target) accumulates(ctx context.Context, p properties, view object) bool {
	once, err := t.patched(ctx, p.apply, p.target.Subresource, view)
	if err != nil {
		return false
	}
	twice, err := t.patched(ctx, p.apply, p.target.Subresource, once)
	return err == nil && len(fielddiff.Changes(once, twice)) > 0
}

// assumeCDKs enters the patch that CDK's handler applied without a record, and reports whether it did.
func (r *record) assumeCDKs(actor claim.Actor, p properties) bool {
	if held, _ := r.heldBy(actor); held != nil || p.apply == nil || !actor.MadeByCDK() || slices.Contains(r.Restored, actor.Key()) {
		return false
	}
	e := r.find(p.digest())
	if e == nil {
		e = &entry{Digest: p.digest(), Subresource: p.target.Subresource}
		r.Patches = slices.Insert(r.Patches, 0, e)
	}
	// Whoever found the patch in force found this one, and is now its heir.
	e.Adopted = false
	e.Claims = append(e.Claims, claim.Claim{Stack: actor.StackID, Resource: actor.LogicalResourceID, ID: actor.ID, Place: actor.Place})
	return true
}

// claimForCDK stores what assumeCDKs assumes.
func (t *target) claimForCDK(ctx context.Context, actor claim.Actor, p properties) error {
	actor = t.placed(actor)
	return t.run(ctx, nil, func(ctx context.Context) (step, error) {
		r, err := t.recordFor(ctx, actor, true)
		if err != nil {
			return step{}, err
		}
		if _, mine := r.heldBy(actor); mine != nil && mine.Place == "" {
			mine.Place = actor.Place // or its rollback could not tell the claim from a copy
		} else if !r.assumeCDKs(actor, p) {
			return step{}, nil
		}
		return step{edit: &edit{view: t.live.Object, record: r}}, nil
	})
}
