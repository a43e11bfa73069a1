package manifest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/cfnkube/cfnkube/internal/cluster/signin"
	claim "github.com/cfnkube/cfnkube/internal/oldclaim"
	"github.com/cfnkube/cfnkube/internal/parallel"
	"github.com/cfnkube/cfnkube/internal/resource"
)

// departure is what a move to another cluster, or its rollback, leaves behind.
type departure struct {
	site
	items     []*item
	inventory *inventory
	// journal takes the claim of a CDK-made resource too, whose objects may be missing or lose theirs.
	journal *inventory
	// mustClaim says that the move may not go on without a claim there. Otherwise the old cluster may be out of reach.
	mustClaim bool
	err       error
}

func (r *rollout) readDeparture(ctx context.Context) (d departure) {
	if !r.actor.ChangesTarget() || r.old.Cluster == "" {
		return d
	}
	var departing claim.Actor
	departing, d.mustClaim = r.actor.Departing()
	if d.site, d.err = r.visit(r.req, departing, r.old); d.err != nil {
		return d
	}
	ctx, cancel := resource.Glance(ctx, !d.mustClaim)
	defer cancel()
	d.items, d.inventory, d.err = d.find(ctx, r.old)
	if r.actor.Aim == claim.Move && departing.MadeByCDK() && d.err == nil && d.inventory == nil {
		d.journal = d.findJournal(ctx)
	}
	return d
}

// traces are what the old cluster recalls of the resource's events, even after its Delete.
func (d departure) traces() []*claim.Claim {
	traces := d.claimsOn(nil, cmp.Or(d.inventory, d.journal))
	for _, it := range d.items {
		record, _ := d.hold(it).Record(it.live)
		traces = append(traces, record.Trace(d.actor))
	}
	return traces
}

// record claims a CDK-made resource's objects, and notes the move on one object of any resource.
func (d departure) record(ctx context.Context) error {
	ctx, cancel := resource.Glance(ctx, !d.mustClaim)
	defer cancel()
	err := d.err
	if err == nil && d.mustClaim {
		err = parallel.All(ctx, d.items, func(ctx context.Context, it *item) error {
			return d.editRecord(ctx, it, (*claim.Record).ClaimForCDK)
		})
	}
	mine := d.claimsOn(d.items, d.inventory)
	if i := slices.IndexFunc(mine[:len(d.items)], func(c *claim.Claim) bool { return c != nil }); i >= 0 && err == nil {
		err = d.editRecord(ctx, d.items[i], func(record *claim.Record, a claim.Actor) { record.Claims.Of(a).Depart(a, mine...) })
	}
	if d.journal != nil && d.mustClaim {
		actor := d.actor.At(d.cluster)
		d.journal.stamp(actor, false)
		d.journal.Claims.Of(actor).Depart(actor, append(mine, d.journal.Claims.Of(actor))...)
		d.saveJournal(ctx, d.journal)
	}
	if err != nil && d.mustClaim && !errors.Is(err, signin.ErrClusterGone) {
		return fmt.Errorf("recording the physical id in cluster %q before leaving it: %w", d.cluster, err)
	}
	return nil
}

// closeDeparture ends a move that has succeeded, which is undone by a Delete alone. An empty manifest keeps its journal anyway.
func (r *rollout) closeDeparture(ctx context.Context) error {
	if d := r.departure; d.journal != nil && len(r.old.objects) > 0 {
		ctx, cancel := resource.Glance(ctx, true)
		defer cancel()
		d.discardJournal(ctx, d.journal)
	}
	return nil
}
