package addon

import (
	"context"
	"slices"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/eks/types"

	claim "github.com/cfnkube/cfnkube/internal/oldclaim"
	"github.com/cfnkube/cfnkube/internal/resource"
)

// Lambda may deliver an event again after later ones. This file keeps the traces by which such a copy is known.

// aside is the operation for work that the answer does not depend on. It rides out faults, and takes a denial as final.
func (o operation) aside() *operation {
	o.client = new(*o.client)
	o.client.Windows.NotYet = 0
	return &o
}

// readFormer reads the claims on the add-on of the old properties, which may be out of reach.
func (o *operation) readFormer(ctx context.Context) {
	if o.former == nil {
		return
	}
	ctx, cancel := resource.Glance(ctx, true)
	defer cancel()
	_, o.formerLedger, _ = o.former.aside().read(ctx)
}

// over reports whether the event is a copy of one that has ended and must change nothing, and whether that failed.
func (o *operation) over(l *ledger) (over, failed bool) {
	over, failed = l.delivery == claim.Late, l.failed
	if away := o.formerLedger; away != nil && away.delivery == claim.Late {
		over, failed = true, failed || away.failed
	}
	return over, failed
}

// witness records how the event has ended, so that a later copy ends alike, and a rollback knows what it follows.
func (o *operation) witness(ctx context.Context, failed bool) {
	if failed {
		o.amend(ctx, func(l *ledger) {
			if l.delivery == claim.Repeat {
				l.mine().MarkFailed(o.actor)
			} else if l.delivery == claim.First && (l.mine() != nil || o.Adopt && len(l.Claims) > 0) {
				l.passBy(true)
			}
		})
	}
	// The rollback of a move takes the claim from the new add-on, and sends the old one no event.
	if o.actor.Aim == claim.Move && o.former != nil {
		o.former.amend(ctx, func(l *ledger) {
			if l.delivery == claim.First && l.mine() != nil {
				l.passBy(failed)
			}
		})
	}
}

// recallAbandoned witnesses a move that was killed before it could, since its only trace is about to be cleared away.
func (o *operation) recallAbandoned(ctx context.Context) {
	away := o.formerLedger
	if away == nil || away.mine() == nil || away.current.properties != o.former.digest {
		return
	}
	requests := away.mine().Requests
	move := requests[max(0, len(requests)-1):]
	o.amend(ctx, func(l *ledger) {
		if l.delivery == claim.First && l.mine() != nil && !slices.ContainsFunc(move, l.recalls) {
			l.passed.Requests, l.passed.Failed = append(l.passed.Requests, move...), append(l.passed.Failed, move...)
		}
	})
}

// amend changes the resource's own tag, if it can.
func (o *operation) amend(ctx context.Context, change func(*ledger)) {
	ctx, cancel := resource.Briefly(ctx)
	defer cancel()
	live, l, err := o.aside().read(ctx)
	if err != nil || live == nil {
		return
	}
	key, before := l.trace()
	change(l)
	if _, after := l.trace(); after != before {
		o.retagAside(ctx, live, tagChange{set: map[string]string{key: after}})
	}
}

// retagAside changes the tags that only recall requests, if it can.
func (o *operation) retagAside(ctx context.Context, live *types.Addon, change tagChange) {
	start := time.Now()
	ctx, cancel := resource.Briefly(ctx)
	defer cancel()
	if err := o.aside().retag(ctx, live, change); err != nil {
		o.req.Warn(start, "could not record the request in the claim", "addon", o.id(), "error", err.Error())
	}
}
