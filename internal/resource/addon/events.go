package addon

import (
	"context"
	"errors"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/eks"
	"github.com/aws/aws-sdk-go-v2/service/eks/types"

	"github.com/cfnkube/cfnkube/internal/aws/eksapi"
	"github.com/cfnkube/cfnkube/internal/claim"
	"github.com/cfnkube/cfnkube/internal/ledger"
	"github.com/cfnkube/cfnkube/internal/resource"
)

// This file keeps the ledger. A tag cannot be compared and swapped, so each write is preceded by a look at it.

// begin gives the ledger to the event, in memory. The resource must have a claim by now.
func (o *operation) begin(own *ownership, d ledger.Decision) {
	own.ledger.Begin(o.actor, d)
	if o.actor.Deleting() {
		return
	}
	// An add-on's id is the name of its target, so the id cannot tell that the resource is new here, or was here before.
	creates := o.actor.Target == claim.FirstTarget
	own.ledger.New = creates || o.actor.Target == claim.Moved && own.ledger.InForce == ""
	if d.Again {
		own.mine().Resume(o.actor)
		return
	}
	if creates && own.claimed {
		own.mine().Prior, own.mine().Invocation = o.id(), claim.Digest(o.req.InvocationID)
	}
	own.took = ""
	if o.old.digest == own.ledger.InForce {
		own.noteGiven(o.old, o.properties)
	}
}

// announce stores the ledger of an event that has to wait, so that an earlier one stops and a later one can stop it.
// It can do without, since the writes that follow the wait report their own errors.
func (o *operation) announce(ctx context.Context, live *types.Addon, own *ownership) error {
	if o.announced {
		return nil
	}
	start := time.Now()
	o.announced, o.state.Wrote = true, true
	err := o.aside().retagInTurn(ctx, live, own.saved())
	if err != nil && !errors.Is(err, claim.ErrOvertaken) {
		o.warnUnrecorded(start, err)
		return nil
	}
	return err
}

// waitingInTurn is a step that takes the ledger, and expects to take an action once something has passed.
func (o *operation) waitingInTurn(live *types.Addon, own *ownership, action resource.Action, pending string) step {
	return step{o.change(action, "", pending), func(ctx context.Context) (string, error) { return pending, o.announce(ctx, live, own) }}
}

// mustAwaitStop reports whether an earlier event may still be running, and has not been given its time to stop.
func (o *operation) mustAwaitStop(own *ownership) bool {
	return own.ledger.Stopping != "" && !o.awaitedStop
}

// awaitingStop is the step that takes the ledger from that event.
func (o *operation) awaitingStop(live *types.Addon, own *ownership, action resource.Action) step {
	const pending = "an earlier event of this resource may still be running"
	return step{o.change(action, "", pending), func(ctx context.Context) (string, error) {
		if err := o.announce(ctx, live, own); err != nil {
			return "", err
		}
		o.awaitedStop = true
		ledger.AwaitStop(ctx, func(ctx context.Context) bool {
			now := o.glance(ctx)
			return now != nil && now.ledger.IsLatest(o.actor) && now.ledger.Stopping == ""
		})
		return pending, nil
	}}
}

// glance reads the tags with a single try, and returns nil if that fails.
func (o *operation) glance(ctx context.Context) *ownership {
	ctx, cancel := resource.Glance(ctx, true)
	defer cancel()
	once := operation{properties: properties{target: o.target}, actor: o.actor, client: o.client.Once()}
	_, own, _ := once.read(ctx)
	return own
}

// overtaken reports whether a later event of the resource has come. That of a move goes to the add-on that it has left.
func (o *operation) overtaken(ctx context.Context) bool {
	if own := o.glance(ctx); own != nil && own.ledger.Overtook(o.actor) {
		return true
	}
	return o.left != nil && o.left.overtaken(ctx)
}

// inTurn returns a call of which no try is made once the event has been overtaken.
func inTurn[In, Out any](o *operation, call eksapi.Method[In, Out]) eksapi.Method[In, Out] {
	return func(ctx context.Context, input *In, options ...func(*eks.Options)) (out Out, err error) {
		if o.overtaken(ctx) {
			return out, claim.ErrOvertaken
		}
		return call(ctx, input, options...)
	}
}

// end records how a Create or an Update has ended. One that was refused begins here, where the resource has the add-on.
func (o *operation) end(ctx context.Context, succeeded bool) {
	o.amend(ctx, func(live *types.Addon, own *ownership) {
		d := own.ledger.Decide(o.actor)
		switch {
		case d.Kind == ledger.Stale && o.state.UpdateID != "" && !busy(live):
			return // the status may lag behind the update, which the later event must not miss
		case d.Kind != ledger.Stale && !d.Again && o.actor.HadTarget():
			o.begin(own, d)
		}
		if o.restored && d.Again {
			own.took = ""
		}
		own.ledger.End(o.actor, succeeded)
		if succeeded && own.ledger.IsLatest(o.actor) {
			own.updating, own.given = false, nil
			own.noteGiven(o.properties, properties{})
		}
	})
}

var errTagChanged = errors.New("another event of this resource has changed the tag meanwhile")

// amend changes the resource's own tag, if it has one and it can.
func (o *operation) amend(ctx context.Context, change func(*types.Addon, *ownership)) {
	start := time.Now()
	ctx, cancel := resource.Briefly(ctx)
	defer cancel()
	err := errTagChanged
	for tries := 0; tries < 3 && errors.Is(err, errTagChanged); tries++ {
		err = o.aside().amendOnce(ctx, change)
	}
	if err != nil && !eksapi.IsNotFound(err) {
		o.warnUnrecorded(start, err)
	}
}

func (o *operation) amendOnce(ctx context.Context, change func(*types.Addon, *ownership)) error {
	live, own, err := o.read(ctx)
	if err != nil || !own.claimed {
		return err
	}
	before := own.encode()
	change(live, own)
	if own.encode() == before {
		return nil
	}
	ifUnchanged := func(ctx context.Context, input *eks.TagResourceInput, options ...func(*eks.Options)) (*eks.TagResourceOutput, error) {
		if now := o.glance(ctx); now != nil && (!now.claimed || now.encode() != before) {
			return nil, errTagChanged
		}
		return o.client.SDK.TagResource(ctx, input, options...)
	}
	_, err = eksapi.Call(ctx, o.client, ifUnchanged, &eks.TagResourceInput{ResourceArn: live.AddonArn, Tags: own.saved().set})
	return err
}

func (o *operation) warnUnrecorded(start time.Time, err error) {
	o.req.Warn(start, "could not record the request in the claim", "addon", o.id(), "error", err.Error())
}
