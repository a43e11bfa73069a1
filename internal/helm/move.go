package helm

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/cfnkube/cfnkube/internal/claim"
	"github.com/cfnkube/cfnkube/internal/signin"
	"github.com/cfnkube/cfnkube/pkg/cfnresponse"
)

// settleID decides the physical id. An Update whose target differs from the old one is either a move,
// which gets a new id, or the rollback of a move that failed, which keeps the id that it came with.
// mine is the resource's claim on the new target, if it has one and that could be read.
func (c *change) settleID(ctx context.Context, mine *claim.Claim) error {
	target := c.new.target()
	if c.req.RequestType == cfnresponse.Create {
		c.actor.ID = claim.NewID(c.req.Event, target)
		return nil
	}
	var oldErr error
	c.old, oldErr = decode(c.req, c.req.OldResourceProperties)
	c.oldUnsound = oldErr != nil
	c.release.hideValues(c.old.values)
	switch idTarget := claim.TargetOf(c.actor.ID); {
	case c.old.target() == target, c.oldUnsound && (idTarget == "" || idTarget == target):
		c.listedBefore = true
		return nil
	case idTarget == target, idTarget == "" && mine != nil && mine.ID == c.actor.ID:
		c.listedBefore, c.abandoned = true, true
		return nil
	case c.actor.MadeByCDK():
		if err := c.stampOld(ctx); err != nil && !errors.Is(err, signin.ErrClusterGone) {
			return fmt.Errorf("recording the physical id on %s before leaving it: %w", c.old.target(), err)
		}
	}
	// A release that an earlier life of the resource still holds keeps that life's id.
	if c.actor.ID = claim.NewID(c.req.Event, target); mine != nil {
		c.actor.ID = mine.ID
	}
	return nil
}

// stampOld claims the old release under an id that does not name it, as CDK's do not. Only by that
// claim can a rollback tell that it is one.
func (c *change) stampOld(ctx context.Context) error {
	old, err := c.open(c.req, c.old)
	if err != nil {
		return err
	}
	return untilSettled(ctx, func() error {
		if err := old.read(ctx); err != nil {
			return err
		}
		rec, err := old.record()
		if err != nil || !old.exists() {
			return err
		}
		if rec.Claims.Of(c.actor) == nil && rec.ReleaseBy(c.actor) == nil {
			rec.Adopted = false
			rec.Stamp(c.actor)
		}
		if running := old.deployed(); running != nil {
			rec.Back = []wayBack{c.wayBackTo(running)}
		}
		return old.save(ctx, rec)
	})
}

// clearAbandoned removes what a failed move wrote. The rollback succeeds without it, since the move
// has often failed because its target cannot be used.
func (c *change) clearAbandoned(ctx context.Context) {
	start := time.Now()
	if deadline, ok := ctx.Deadline(); ok {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, time.Until(deadline)/2)
		defer cancel()
	}
	if err := c.delete(ctx, c.req, claim.Actor{Event: c.req.Event}, c.old); err != nil {
		c.req.Warn(start, "could not clear away a failed move", "error", err.Error())
	}
}
