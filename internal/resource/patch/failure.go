package patch

import (
	"context"
	"reflect"
	"time"

	"github.com/cfnkube/cfnkube/internal/claim"
	"github.com/cfnkube/cfnkube/internal/cluster/holding"
	"github.com/cfnkube/cfnkube/internal/ledger"
	"github.com/cfnkube/cfnkube/internal/resource"
	"github.com/cfnkube/cfnkube/pkg/cfnresponse"
)

// A failed Update leaves the old patch in force, and the next event may name only the properties that failed. That is so
// in a rollback, and may be so in any event if rollback is turned off. This file records what that event needs.

// recordFailure is for an Update of the target that the resource had.
func (u *update) recordFailure(ctx context.Context) {
	if u.live == nil {
		return
	}
	ctx, cancel := resource.Briefly(ctx)
	defer cancel()
	u.noteUnrecorded(u.run(ctx, nil, func(ctx context.Context) (step, error) {
		r, err := u.begin(ctx)
		if err != nil || u.decision.Done {
			return step{}, err
		}
		held, _ := r.heldBy(u.actor)
		if held == nil {
			return step{}, nil
		}
		r.endEvent(u.actor, false)
		u.saveRestore(held, u.had(), u.new.restore)
		return step{edit: u.recordOnly(r)}, nil
	}))
}

// recordFailureAtOldTarget is for a move, and for properties that were refused. Only a restore patch needs it.
func (u *update) recordFailureAtOldTarget(ctx context.Context) {
	if u.req.RequestType != cfnresponse.Update || u.oldRefused || u.old.restore == nil {
		return
	}
	ctx, cancel := resource.Briefly(ctx)
	defer cancel()
	old, p, err := u.findOld(ctx)
	if err != nil || old.live == nil {
		u.noteUnrecorded(err)
		return
	}
	var known *document
	if u.new.Cluster == u.old.Cluster && u.new.target == u.old.target {
		known = u.new.restore
	}
	actor := old.placed(claim.Writer(u.req.Event))
	u.noteUnrecorded(old.run(ctx, nil, func(ctx context.Context) (step, error) {
		r, err := old.recordFor(ctx, actor)
		if err != nil || r.ledgerOf(actor, false).Decide(actor).Kind == ledger.Stale {
			return step{}, err
		}
		r.assumeCDKs(actor, p)
		if held, _ := r.heldBy(actor); held == nil || !old.saveRestore(held, p, known) {
			return step{}, nil
		}
		return step{edit: old.recordOnly(r)}, nil
	}))
}

func (u *update) noteUnrecorded(err error) {
	if err != nil {
		u.req.Info(time.Now(), "could not record that the event failed", "error", u.resolved.Error(err).Error())
	}
}

// saveRestore keeps the restore patch of the old properties, unless it is the known one, which the failed properties have too.
// It reports whether it did. Where the old ones had failed as well, it was the known one then.
func (t *target) saveRestore(held *entry, old properties, known *document) bool {
	restore := old.restore
	if restore == nil || old.target.Subresource != held.Subresource || held.Restore != nil {
		return false
	}
	if held.Remembers || holding.HoldsSecrets(t.live) {
		return false
	}
	if known != nil && known.kind == restore.kind && reflect.DeepEqual(known.body, restore.body) {
		return false
	}
	held.Restore = sourceOf(restore)
	return held.Restore != nil
}
