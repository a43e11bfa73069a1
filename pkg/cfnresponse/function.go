package cfnresponse

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"time"
)

// Function turns a [Handler] into a Lambda function: pass it to lambda.Start.
type Function struct {
	Handler Handler
	// Mode defaults to [Auto].
	Mode Mode
	// Client sends the answer. It defaults to http.DefaultClient.
	Client *http.Client
	// Logger gets one line for each answer, without properties, attributes or the response URL.
	// It defaults to slog.Default().
	Logger *slog.Logger
	// Reinvoke calls Lambda's Invoke with the invocation type Event, and ends with its context. The
	// payload holds the response URL. Without Reinvoke, work cannot outlast one invocation.
	Reinvoke func(ctx context.Context, functionARN string, payload []byte) error
}

// Invoke answers one event, and implements lambda.Handler.
//
// In [Direct] mode it returns the answer, FAILED ones too. Its error then means that CloudFormation
// was not told, so that Lambda delivers the event again. An event without a real ResponseURL is
// answered by the return value alone. An invocation that passes the work on returns no answer.
func (f Function) Invoke(ctx context.Context, payload []byte) ([]byte, error) {
	start := time.Now()
	req, err := parseRequest(payload)
	if err != nil {
		return nil, err
	}
	mode := f.Mode.resolve(ctx, req.serviceToken)
	log := cmp.Or(f.Logger, slog.Default()).With(
		"stack", req.StackID, "logicalId", req.LogicalResourceID, "requestId", req.RequestID, "requestType", req.RequestType)

	answer, passedOn := f.answer(ctx, log, req, mode)
	if passedOn {
		log.InfoContext(ctx, "going on in a new invocation", "invocations", req.earlier+1, "durationMs", time.Since(start).Milliseconds())
		return []byte("{}"), nil
	}
	body := answer.encode()
	log = log.With("mode", mode, "status", answer.Status, "physicalId", answer.PhysicalResourceID)
	level := slog.LevelInfo
	if answer.Status == failed {
		log, level = log.With("reason", answer.Reason), slog.LevelError
	}
	if mode == Direct && usable(req.responseURL) {
		if err := deliver(ctx, cmp.Or(f.Client, http.DefaultClient), req.responseURL, body); err != nil {
			log.ErrorContext(ctx, "could not answer", "error", err.Error(), "durationMs", time.Since(start).Milliseconds())
			return nil, fmt.Errorf("sending the %s answer to CloudFormation: %w", answer.Status, err)
		}
	}
	log.Log(ctx, level, "answered", "durationMs", time.Since(start).Milliseconds())

	switch {
	case mode == Direct:
		return body, nil
	case answer.Status == failed:
		return nil, errors.New(answer.Reason)
	}
	return response{PhysicalResourceID: answer.PhysicalResourceID, Data: answer.Data, NoEcho: answer.NoEcho}.encode(), nil
}

func (f Function) answer(ctx context.Context, log *slog.Logger, req request, mode Mode) (answer response, passedOn bool) {
	event := req.Event
	switch {
	case event.RequestType != Create && event.RequestType != Update && event.RequestType != Delete:
		return fail(event, defaultID(event), errors.New("RequestType must be Create, Update or Delete"), mode), false
	case event.RequestType == Delete && event.PhysicalResourceID == NotCreatedID:
		return envelope(event, success, NotCreatedID), false
	}

	times := newSchedule(ctx, req, mode)
	obstacle := f.obstacle(ctx, req, mode, times)
	if event.Deadline, event.CanContinue = times.work, obstacle == nil; event.CanContinue {
		event.Deadline = times.overall
	}
	out := guard(ctx, log, f.Handler, withoutFailedID(event), times.work, times.grace)
	out.PhysicalResourceID = cmp.Or(out.PhysicalResourceID, req.earlierID)
	if len(out.Continue) > 0 {
		if obstacle == nil {
			if obstacle = f.passOn(ctx, req, out.Result); obstacle == nil {
				return response{}, true
			}
		}
		log.WarnContext(ctx, "could not go on in a new invocation", "error", obstacle.Error())
		if out.err != nil {
			out.err = fmt.Errorf("%w\nThe work could not go on in a new invocation: %w", out.err, obstacle)
		}
	}
	return f.conclude(ctx, log, event, out, mode, times), false
}

// conclude turns the handler's outcome into the answer.
func (f Function) conclude(ctx context.Context, log *slog.Logger, event Event, out outcome, mode Mode, times schedule) response {
	if out.err == nil {
		if out.PhysicalResourceID == "" || event.RequestType == Delete {
			out.PhysicalResourceID = defaultID(event)
		}
		var answer response
		if answer, out.err = succeed(event, out.Result, mode); out.err == nil {
			return answer
		}
	}

	switch {
	case event.RequestType != Create:
		return fail(event, defaultID(event), out.err, mode)
	case out.PhysicalResourceID == "":
		return fail(event, NotCreatedID, out.err, mode)
	case mode == Framework:
		// The framework sends no Delete after a failed Create.
		undo := event
		undo.RequestType, undo.PhysicalResourceID = Delete, out.PhysicalResourceID
		undo.FailedCreate, undo.CleanUp = event.RequestID, true
		undo.Deadline = times.cleanUp
		if err := guard(ctx, log, f.Handler, undo, times.cleanUp, times.grace).err; err != nil {
			out.err = fmt.Errorf("%w\nCleaning up failed too, so something may be left: %.600s", out.err, err.Error())
		}
	}
	return fail(event, failedID(event, out.PhysicalResourceID), out.err, mode)
}
