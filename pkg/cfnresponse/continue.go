package cfnresponse

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/aws/aws-lambda-go/lambdacontext"

	"github.com/cfnkube/cfnkube/internal/rawjson"
)

const (
	// continuationKey is the member that an event gains when it is passed on.
	continuationKey = "CfnResponseContinuation"
	// maxInvocations stays below the 16 or so at which Lambda's loop detection drops an event unanswered.
	maxInvocations = 15
)

// continuation is what one invocation tells the next. A new release may have to read an older one's.
type continuation struct {
	Arrived      time.Time `json:"arrived"`
	InvocationID string    `json:"invocationId"`
	Earlier      int       `json:"earlier"` // how many invocations came before
	PhysicalID   string    `json:"physicalId,omitempty"`
	State        []byte    `json:"state"`
}

// obstacle says why the work must end in this invocation, or is nil if it need not.
func (f Function) obstacle(ctx context.Context, req request, mode Mode, times schedule) error {
	switch {
	case mode == Framework:
		return errors.New("CDK's provider framework allows one invocation only: to wait longer, make the function the ServiceToken")
	case times.overall.Sub(times.work) <= times.grace:
		return fmt.Errorf("ServiceTimeout (%s) is used up", req.ServiceTimeout)
	case f.Reinvoke == nil, invokedARN(ctx) == "", os.Getenv("AWS_SAM_LOCAL") == "true":
		return errors.New("the function cannot invoke itself here")
	case !usable(req.responseURL):
		return errors.New("the event has no ResponseURL for a later answer")
	case req.earlier+1 >= maxInvocations:
		return fmt.Errorf("it has taken %d invocations, and Lambda stops longer chains: raise the function's timeout", maxInvocations)
	}
	return nil
}

func invokedARN(ctx context.Context) string {
	if invocation, ok := lambdacontext.FromContext(ctx); ok {
		return invocation.InvokedFunctionArn
	}
	return ""
}

// passOn hands the request to a new invocation, which then owes the answer.
func (f Function) passOn(ctx context.Context, req request, result Result) error {
	if deadline, ok := ctx.Deadline(); ok {
		// The other half is for the answer, should this fail.
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, min(time.Until(deadline)/2, time.Minute))
		defer cancel()
	}
	fields, _ := rawjson.Fields(req.payload) // it has been parsed before
	fields[continuationKey], _ = json.Marshal(continuation{
		Arrived: req.Arrived, InvocationID: req.InvocationID, Earlier: req.earlier + 1,
		PhysicalID: result.PhysicalResourceID, State: result.Continue,
	})
	var payload bytes.Buffer
	enc := json.NewEncoder(&payload)
	enc.SetEscapeHTML(false) // escapes could push a large event over Lambda's limit
	if err := enc.Encode(fields); err != nil {
		return err
	}
	return f.Reinvoke(ctx, invokedARN(ctx), payload.Bytes())
}
