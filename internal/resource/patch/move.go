package patch

import (
	"context"
	"errors"

	"github.com/cfnkube/cfnkube/internal/claim"
	"github.com/cfnkube/cfnkube/internal/resource"
)

// move patches another target than the resource had, unless the plan ended with err. No conflict tells it of its rollback,
// which goes to the old target, so it looks there before and after it writes.
func (u *update) move(ctx context.Context, planned step, err error) error {
	if errors.Is(err, claim.ErrOvertaken) || u.overtaken(ctx) {
		return claim.ErrOvertaken
	}
	if err = errors.Join(err, u.leaveOldTarget(ctx)); err != nil {
		return err
	}
	err = u.performWatching(ctx, planned)
	if err == nil && u.overtaken(ctx) {
		err = claim.ErrOvertaken // the rollback may have looked here just before the write
	}
	if err != nil && u.wrote && u.actor.IssuedID() {
		ctx, cancel := resource.Aftermath(ctx, u.req.Arrived)
		defer cancel()
		u.clear(ctx, u.actor.ID, u.new)
	}
	return err
}

// findOld reads the target that the resource had before the event, and returns what the old properties say about it.
func (u *update) findOld(ctx context.Context) (*target, properties, error) {
	old := &target{req: u.req}
	p, err := old.findByID(ctx, u.clusters, u.req.PhysicalResourceID, u.old)
	return old, p, err
}

// leaveOldTarget puts a CDK-made resource on record there: see [claim.Actor.Leaving].
func (u *update) leaveOldTarget(ctx context.Context) error {
	actor := u.actor.Leaving()
	if !actor.MadeByCDK() {
		return nil
	}
	old, p, err := u.findOld(ctx)
	if err == nil {
		actor = old.placed(actor)
		err = old.run(ctx, nil, func(ctx context.Context) (step, error) {
			r, err := old.recordFor(ctx, actor)
			if err != nil || !r.assumeCDKs(actor, p) {
				return step{}, err
			}
			return step{edit: old.recordOnly(r)}, nil
		})
	}
	return old.unlessGone(err, p)
}

// clearFailedMove lets the rollback of a move remove what that one could not remove itself.
func (u *update) clearFailedMove(ctx context.Context) {
	if u.actor.Target == claim.MovedBack {
		u.clear(ctx, "", u.old)
	}
}

func (u *update) clear(ctx context.Context, id string, p properties) {
	u.req.ClearAbandoned(ctx, p.Cluster+"/"+p.target.Name, func(ctx context.Context) resource.Plan {
		return u.planRestore(ctx, u.req, claim.Aborter(u.req.Event, id), p)
	})
}
