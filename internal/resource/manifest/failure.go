package manifest

import (
	"context"
	"slices"
	"time"

	holding "github.com/cfnkube/cfnkube/internal/cluster/oldholding"
	claim "github.com/cfnkube/cfnkube/internal/oldclaim"
	"github.com/cfnkube/cfnkube/internal/parallel"
	"github.com/cfnkube/cfnkube/internal/resource"
	"github.com/cfnkube/cfnkube/pkg/cfnresponse"
)

// failed puts back what the event changed in the objects that it took, and notes the failure of an Update.
func (r *rollout) failed(ctx context.Context) {
	start := time.Now()
	ctx, cancel := resource.Aftermath(ctx, r.start)
	defer cancel()
	s, err := r.visit(r.req, r.actor, r.new) // the failure may have used up this one's retries
	if err == nil {
		err = parallel.All(ctx, r.items, s.undoTaking)
	}
	if err != nil {
		r.req.Warn(start, "could not put back all that the event took", "error", r.resolved.Error(err).Error())
	}
	if r.req.RequestType != cfnresponse.Update || s.Client == nil {
		return
	}
	ctx, cancel = context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	if err := r.markFailed(ctx, s); err != nil {
		r.req.Warn(start, "could not record the failure", "error", err.Error())
	}
}

func (s site) undoTaking(ctx context.Context, it *item) error {
	start, held := time.Now(), s.hold(it)
	if record, _ := held.Record(it.live); !it.takes && record.Gained(held.Actor) == nil {
		return nil
	}
	live, undone, err := held.Undo(ctx, it.taken)
	if err == nil {
		it.live = live
	}
	if undone {
		s.req.Info(start, "put an object back as it was", "object", it.ref.String())
	}
	return err
}

// markFailed notes the failure on one object, best one that the rollback keeps. That tells a late
// copy how to answer, and the rollback that these properties were never in force.
func (r *rollout) markFailed(ctx context.Context, s site) (err error) {
	stayers := slices.DeleteFunc(slices.Clone(r.items), func(it *item) bool { return !it.listedBefore })
	for _, it := range slices.Concat(r.dropped, stayers, r.items) {
		if it.inDoubt && r.claimOn(it) == nil {
			it.live, _ = s.Client.Get(ctx, it.ref) // another object may serve instead
		}
		if r.claimOn(it) == nil || terminating(it.live) {
			continue
		}
		err = s.editRecord(ctx, it, func(record *claim.Record, actor claim.Actor) { record.Claims.Of(actor).MarkFailed(actor) })
		if !holding.Refused(err) {
			return err
		}
	}
	if mine := r.journalClaim(); mine != nil {
		mine.MarkFailed(r.actor)
		return r.journal.save(ctx, s.Client, r.req)
	}
	return err
}

// settle records that an Update has finished, on the objects whose rollback depends on that.
func (r *rollout) settle(ctx context.Context) error {
	return parallel.All(ctx, r.items, func(ctx context.Context, it *item) error {
		if !r.claimOn(it).Unfinished() {
			return nil
		}
		return r.editRecord(ctx, it, (*claim.Record).Settle)
	})
}
