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
