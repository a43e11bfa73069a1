package function

import (
	"context"
	"time"
)

// HalfTime returns a context that ends when half of ctx's time has passed, for work that the
// answer does not depend on.
func HalfTime(ctx context.Context) (context.Context, context.CancelFunc) {
	if deadline, ok := ctx.Deadline(); ok {
		return context.WithTimeout(ctx, time.Until(deadline)/2)
	}
	return context.WithCancel(ctx)
}

// ClearAbandoned has remove undo what a failed change of target wrote. The rollback succeeds without
// that, since the change has often failed because its target cannot be used.
func (r Request) ClearAbandoned(ctx context.Context, target string, remove func(context.Context) error) {
	start := time.Now()
	ctx, cancel := HalfTime(ctx)
	defer cancel()
	if err := remove(ctx); err != nil {
		r.Warn(start, "could not clear away a failed change of target", "target", target, "error", err.Error())
	}
}
