package manifest

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/cfnkube/cfnkube/internal/claim"
	"github.com/cfnkube/cfnkube/internal/function"
	"github.com/cfnkube/cfnkube/internal/parallel"
	"github.com/cfnkube/cfnkube/internal/signin"
)

// planMove plans an Update whose cluster differs from the old one. It is either a move, which gets
// a new id, or the rollback of a move that failed, which keeps the id that it came with.
func (c *change) planMove(ctx context.Context) error {
	earlier := ""
	for _, it := range c.items {
		if mine := it.claimOf(c.actor); mine != nil {
			earlier = mine.ID
		}
	}
	switch target := claim.TargetOf(c.actor.ID); {
	case target == c.new.Cluster, target == "" && earlier == c.actor.ID:
		c.abandoned = true
		c.listsWhatItDid()
		return nil
	case target == "":
		if err := c.stampOld(ctx); err != nil {
			return fmt.Errorf("recording the physical id in cluster %q before leaving it: %w", c.old.Cluster, err)
		}
	}
	// Objects that an earlier life of the resource still holds here keep that life's id.
	if c.actor.ID = earlier; earlier == "" {
		c.actor.ID = claim.NewID(c.req.Event, c.new.Cluster)
	}
	return nil
}

// stampOld claims the old cluster's objects under an id that does not name its cluster, as CDK's do
// not. Only by those claims can a rollback tell that it is one.
func (c *change) stampOld(ctx context.Context) error {
	client, err := c.clusters.Client(c.old.Access)
	if err != nil {
		return err
	}
	var items []*item
	objects, _, err := c.held(ctx, client, c.req, c.old)
	if err == nil {
		items, err = locateOld(ctx, client, objects, nil)
	}
	if errors.Is(err, signin.ErrClusterGone) {
		return nil
	}
	if err != nil {
		return err
	}
	return parallel.All(ctx, items, func(ctx context.Context, it *item) error {
		return editRecord(ctx, client, it, func(record *claim.Record) {
			if record.Claims.Of(c.actor) == nil && record.ReleaseBy(c.actor) == nil && c.actor.MadeByCDK() {
				record.Adopted = false
				record.Stamp(c.actor)
			}
		})
	})
}

// clearAbandoned removes what a failed move wrote. The rollback succeeds without it, since the move
// has often failed because that cluster cannot be used.
func (c *change) clearAbandoned(ctx context.Context) {
	start := time.Now()
	ctx, cancel := function.HalfTime(ctx)
	defer cancel()
	if err := c.delete(ctx, c.req, claim.Actor{Event: c.req.Event}, c.old); err != nil {
		c.req.Warn(start, "could not clear away a failed move", "cluster", c.old.Cluster, "error", err.Error())
	}
}
