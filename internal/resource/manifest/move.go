package manifest

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/cfnkube/cfnkube/internal/claim"
	"github.com/cfnkube/cfnkube/internal/cluster/signin"
	"github.com/cfnkube/cfnkube/internal/ledger"
	"github.com/cfnkube/cfnkube/internal/resource"
)

// This file has what an Update does in the cluster of its old properties, if that is another.

// recordLeaving gives a CDK-made resource a ledger in the cluster that it moves away from. Its id names no cluster,
// so only by that ledger can the rollback be told from another move.
func (r *rollout) recordLeaving(ctx context.Context) error {
	start, leaving := time.Now(), r.actor.Leaving()
	if r.actor.Target != claim.Moved || !leaving.MadeByCDK() || r.event.Again {
		return nil
	}
	s, err := r.visit(r.req, leaving, r.old)
	if err != nil {
		return err
	}
	st, err := s.startReading(ctx)()
	if err == nil && st.refusal == nil && st.Ledger == nil {
		inv := st.inventory
		inv.Ledger = &ledger.Ledger{ID: leaving.ID, InForce: leaving.Properties, Latest: ledger.Entry{Date: leaving.Date()}}
		err = st.take(ctx, inv)
	}
	st.warnIfRefused(start)
	if err == nil || errors.Is(err, errRaced) || errors.Is(err, signin.ErrClusterGone) {
		return nil
	}
	return fmt.Errorf("recording the physical id in cluster %q before leaving it: %w", r.old.Cluster, err)
}

// clearAbandoned removes what is left of the move that this event has rolled back.
func (r *rollout) clearAbandoned(ctx context.Context) {
	if r.actor.Target == claim.MovedBack {
		r.req.ClearAbandoned(ctx, r.old.Cluster, func(ctx context.Context) resource.Plan {
			return r.planDelete(ctx, r.req, claim.Aborter(r.req.Event, ""), r.old)
		})
	}
}
