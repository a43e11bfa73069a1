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
	// lambdaLimit stands in for the deadline of a context that has none.
	lambdaLimit = 30 * time.Minute
	// frameworkLimit leaves CDK's framework, whose own clock started first, time to answer.
	frameworkLimit = 14 * time.Minute
)

// schedule divides the time given. Each share scales with it, so that a short invocation still works.
type schedule struct {
	work    time.Time     // the handler's context ends
	overall time.Time     // the work ends, however many invocations it takes
	cleanUp time.Time     // the context of a clean-up ends
	grace   time.Duration // how long a handler may take to report after its context has ended
}

func newSchedule(ctx context.Context, req request, mode Mode) schedule {
	total := lambdaLimit
	if deadline, ok := ctx.Deadline(); ok {
		total = time.Until(deadline)
	}
	total = min(total, req.ServiceTimeout)
	if mode == Framework {
		total = min(total, frameworkLimit)
	}
	reserve := func(of time.Duration) time.Duration { return min(of/5, 30*time.Second) }
	overall := req.Arrived.Add(req.ServiceTimeout - reserve(req.ServiceTimeout))
	end := time.Now().Add(min(total-reserve(total), max(0, time.Until(overall))))
	s := schedule{work: end, overall: overall, cleanUp: end, grace: reserve(total) / 3}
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
	given := deadline.Sub(event.Arrived).Round(100 * time.Millisecond)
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
