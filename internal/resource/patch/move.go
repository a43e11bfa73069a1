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

// leaveOldTarget puts a CDK-made resource on record there: see [claim.Actor.Leaving].
func (u *update) leaveOldTarget(ctx context.Context) error {
	actor := u.actor.Leaving()
	if !actor.MadeByCDK() {
		return nil
	}
	old := &target{req: u.req}
	err := old.find(ctx, u.clusters, u.old)
	if err == nil {
		actor = old.placed(actor)
		err = old.amend(ctx, actor, func(r *record) bool { return r.assumeCDKs(actor, u.old) })
	}
	return old.unlessGone(err, u.old)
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
