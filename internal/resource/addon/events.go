package addon

import (
	"context"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/eks"
	"github.com/aws/aws-sdk-go-v2/service/eks/types"

	"github.com/cfnkube/cfnkube/internal/aws/awserr"
	"github.com/cfnkube/cfnkube/internal/aws/eksapi"
	"github.com/cfnkube/cfnkube/internal/claim"
	"github.com/cfnkube/cfnkube/internal/ledger"
	"github.com/cfnkube/cfnkube/internal/resource"
)

// This file keeps the ledger. A tag cannot be compared and swapped, so a later event lets an earlier one stop before it writes more.

// begin gives the ledger to a Create or an Update, in memory. The resource must have a claim by now.
func (o *operation) begin(own *ownership, d ledger.Decision) {
	own.ledger.Begin(o.actor, d)
	// An add-on's id is the name of its target, so the id cannot tell that the resource is new here, or was here before.
	creates := o.actor.Target == claim.FirstTarget
	own.ledger.New = creates || o.actor.Target == claim.Moved && own.ledger.InForce == ""
	if d.Again {
		own.mine().Resume(o.actor)
	} else if creates && own.claimed {
		own.mine().Prior, own.mine().Invocation = o.id(), claim.Digest(o.req.InvocationID)
	}
}

// takeLedger stores that the event has begun, if the resource has a claim. It reports whether it waited for an earlier event.
func (o *operation) takeLedger(ctx context.Context) (waited bool) {
	// A cancelled event's first write may be on its way, and would replace this one's.
	waited = o.followsCancelledCreate() || o.followsUnseen
	if waited {
		o.awaitTag(ctx, func(own *ownership) bool {
			return own.ledger.Latest.State == ledger.Open || own.claimed && o.actor.Deleting()
		})
	}
	running := false
	o.amend(ctx, func(_ *types.Addon, own *ownership) {
		switch d := own.ledger.Decide(o.actor); {
		case d.Kind == ledger.Stale, d.Done:
			return
		case !o.actor.Deleting():
			o.begin(own, d)
			o.state.Wrote = true
		case own.ledger.Latest.State == ledger.Open && o.isMeantFor(own.ledger):
			own.ledger.Begin(o.actor, d)
		default:
			return // a Delete takes the ledger only to stop an event
		}
		running = own.ledger.Stopping != ""
	})
	if running {
		o.awaitTag(ctx, func(own *ownership) bool { return own.ledger.IsLatest(o.actor) && own.ledger.Stopping == "" })
	}
	return waited || running
}

// awaitTag gives an earlier event a few seconds to bring the resource's tag to a state.
func (o *operation) awaitTag(ctx context.Context, reached func(*ownership) bool) {
	ledger.AwaitStop(ctx, func(ctx context.Context) bool { return o.glance(ctx, reached) })
}

// glance reads the tags with a single try, and reports false if that fails.
func (o operation) glance(ctx context.Context, test func(*ownership) bool) bool {
	ctx, cancel := resource.Glance(ctx, true)
	defer cancel()
	o.client = o.client.Once()
	_, own, err := o.read(ctx)
	return err == nil && test(own)
}

// overtaken reports whether a later event of the resource has come. That of a move goes to the add-on that it has left.
func (o operation) overtaken(ctx context.Context) bool {
	here := o.glance(ctx, func(own *ownership) bool { return own.ledger.Overtook(o.actor) })
	return here || o.left != nil && o.left.overtaken(ctx)
}

// end records how a Create or an Update has ended.
func (o *operation) end(ctx context.Context, succeeded bool) {
	o.amend(ctx, func(live *types.Addon, own *ownership) {
		if own.ledger.Overtook(o.actor) && o.state.UpdateID != "" && !busy(live) {
			return // the status may lag behind the update, which the later event must not miss
		}
		own.ledger.End(o.actor, succeeded)
		if succeeded && own.ledger.IsLatest(o.actor) {
			own.updating, own.given = false, nil
			own.noteGiven(o.properties)
		}
	})
}

// amend changes the resource's own tag, if it has one and it can. Each try reads the tag anew.
func (o *operation) amend(ctx context.Context, change func(*types.Addon, *ownership)) {
	start, aside := time.Now(), o.aside()
	ctx, cancel := resource.Briefly(ctx)
	defer cancel()
	err := aside.client.Windows.Do(ctx, func() error {
		live, own, err := aside.read(ctx)
		if err != nil || !own.claimed {
			return err
		}
		before := own.encode()
		change(live, own)
		if own.encode() == before {
			return nil
		}
		_, err = o.client.SDK.TagResource(ctx, &eks.TagResourceInput{ResourceArn: live.AddonArn, Tags: own.saved().set})
		return awserr.Explain(err, "TagResource", "the function's role needs eks:TagResource")
	})
	if err != nil && !eksapi.IsNotFound(err) {
		o.warnUnrecorded(start, err)
	}
}

func (o *operation) warnUnrecorded(start time.Time, err error) {
	o.req.Warn(start, "could not record the request in the claim", "addon", o.id(), "error", err.Error())
}
