package resource

import (
	"context"
	"encoding/json"
	"time"
)

// Carry encodes plain data for [cfnresponse.Result.Continue].
func Carry(state any) []byte {
	encoded, _ := json.Marshal(state)
	return encoded
}

// Resume decodes what an earlier invocation gave to [Carry], and reports false in the first one.
func (r Request) Resume(state any) bool {
	return r.Continued != nil && json.Unmarshal(r.Continued, state) == nil
}

// HalfTime returns a context that ends when half of ctx's time has passed, for work that the
// answer does not depend on.
func HalfTime(ctx context.Context) (context.Context, context.CancelFunc) {
	if deadline, ok := ctx.Deadline(); ok {
		return context.WithTimeout(ctx, time.Until(deadline)/2)
	}
	return context.WithCancel(ctx)
}

// ClearAbandoned plans and carries out the removal of what a failed change of target wrote. The rollback
// succeeds without that, since the change has often failed because its target cannot be used.
func (r Request) ClearAbandoned(ctx context.Context, target string, removal func(context.Context) Plan) {
	start := time.Now()
	ctx, cancel := HalfTime(ctx)
	defer cancel()
	if _, err := removal(ctx).Run(ctx); err != nil {
		r.Warn(start, "could not clear away a failed change of target", "target", target, "error", err.Error())
	}
}

// Aftermath returns a context for recording and undoing a failure, which may be that ctx has ended. It
// outlasts ctx by less than the protocol waits for an answer, in an event that began at start.
func Aftermath(ctx context.Context, start time.Time) (context.Context, context.CancelFunc) {
	const longest = 30 * time.Second
	end := time.Now().Add(longest)
	if deadline, ok := ctx.Deadline(); ok && deadline.Before(end) {
		end = deadline.Add(min(deadline.Sub(start)/16, 5*time.Second))
	}
	return context.WithDeadline(context.WithoutCancel(ctx), end)
}

// Glance returns a context for a look at a target that may be out of reach, which ends soon if the event can do without it.
func Glance(ctx context.Context, optional bool) (context.Context, context.CancelFunc) {
	if !optional {
		return context.WithCancel(ctx)
	}
	limit := 5 * time.Second
	if deadline, ok := ctx.Deadline(); ok {
		limit = min(limit, time.Until(deadline)/8)
	}
	return context.WithTimeout(ctx, limit)
}

// Briefly returns a context for work that the answer does not depend on. If the event's time is over, the protocol allows a little more.
func Briefly(ctx context.Context) (context.Context, context.CancelFunc) {
	if ctx.Err() != nil {
		return context.WithTimeout(context.WithoutCancel(ctx), 2*time.Second)
	}
	return context.WithTimeout(ctx, 10*time.Second)
}
