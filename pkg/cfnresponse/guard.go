package cfnresponse

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"runtime/debug"
	"time"
)

const (
	lambdaLimit = 15 * time.Minute
	// frameworkLimit leaves CDK's framework, whose own clock started first, time to answer.
	frameworkLimit = 14 * time.Minute
)

// schedule divides the time given. Each share scales with it, so that a short invocation still works.
type schedule struct {
	work    time.Time     // the handler's context ends
	cleanUp time.Time     // the context of a clean-up ends
	grace   time.Duration // how long a handler may take to report after its context has ended
}

func newSchedule(ctx context.Context, req request, mode Mode) schedule {
	total := lambdaLimit
	if deadline, ok := ctx.Deadline(); ok {
		total = time.Until(deadline)
	}
	if req.serviceTimeout > 0 {
		total = min(total, req.serviceTimeout)
	}
	if mode == Framework {
		total = min(total, frameworkLimit)
	}
	reserve := min(total/5, 30*time.Second)
	end := time.Now().Add(total - reserve)
	s := schedule{work: end, cleanUp: end, grace: reserve / 3}
	if mode == Framework && req.RequestType == Create {
		s.work = end.Add(-min(total/5, 2*time.Minute))
	}
	return s
}

type outcome struct {
	Result
	err error
}

// guard runs the handler and returns in time whatever it does. One that hangs or panics may have
// made anything, so its outcome has an id.
func guard(ctx context.Context, log *slog.Logger, handle Handler, event Event, deadline time.Time, grace time.Duration) outcome {
	given := time.Until(deadline).Round(100 * time.Millisecond)
	ctx, cancel := context.WithDeadline(ctx, deadline)
	defer cancel()
	unknown := Result{PhysicalResourceID: defaultID(event)}

	done := make(chan outcome, 1)
	go func() {
		out := outcome{unknown, errors.New("the handler's goroutine exited without a result")}
		defer func() {
			if value := recover(); value != nil {
				log.ErrorContext(ctx, "panic", "trace", string(debug.Stack()))
				out.err = fmt.Errorf("the function panicked: %v; its log has the trace", value)
			}
			done <- out
		}()
		out.Result, out.err = handle(ctx, event)
	}()

	const remedy = "the function's timeout and ServiceTimeout set the limit"
	select {
	case out := <-done:
		if out.err != nil && ctx.Err() != nil {
			out.err = fmt.Errorf("timed out after %s (%s): %w", given, remedy, out.err)
		}
		return out
	case <-time.After(time.Until(deadline) + grace):
		return outcome{unknown, fmt.Errorf("timed out after %s with the %s still running (%s)", given, event.RequestType, remedy)}
	}
}
