package function

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"github.com/aws/aws-lambda-go/lambda/messages"
	"github.com/aws/aws-lambda-go/lambdacontext"
)

// handover is an invocation under way, as one process tells the next. Both are the same program.
type handover struct {
	Payload  []byte
	Lambda   lambdacontext.LambdaContext
	Deadline time.Time

	InvocationID string
	// Exhausted has each stage in which the invocation has run out of memory.
	Exhausted [stages]bool
}

// stage is what an invocation is doing.
type stage int32

const (
	inWork stage = iota
	// inExtra is a step that the event can do without.
	inExtra
	inCleanUp
	stages
)

// handoverVariable has a digit for the stage that exhausted the memory, and then the path of the handover.
const handoverVariable = "CFNKUBE_HANDOVER"

var trouble = slog.New(slog.NewJSONHandler(os.Stderr, nil))

func newHandover(ctx context.Context, payload []byte) handover {
	h := handover{Payload: payload}
	h.Deadline, _ = ctx.Deadline()
	if invocation, ok := lambdacontext.FromContext(ctx); ok {
		h.Lambda = *invocation
	}
	return h
}

func (h handover) context() (context.Context, context.CancelFunc) {
	return context.WithDeadline(lambdacontext.NewContext(context.Background(), &h.Lambda), h.Deadline)
}

// restart runs the program anew under the same process id, so Lambda sees no crash. It does not return.
func restart() {
	self, err := os.Executable()
	if err == nil {
		err = syscall.Exec(self, os.Args, os.Environ())
	}
	giveUp(err)
}

func giveUp(err error) {
	trouble.Error("could not restart", "error", err.Error())
	os.Exit(1)
}

// successor is a restart with a handover, so far prepared that starting it allocates nothing.
type successor struct {
	file      string
	self      *byte
	args, env []*byte
	// stage is the digit within env.
	stage *byte
	err   error
}

func prepareSuccessor(h handover) successor {
	s := successor{file: filepath.Join(os.TempDir(), "cfnkube-handover-"+h.Lambda.AwsRequestID)}
	self, err := os.Executable()
	text, _ := json.Marshal(h)
	s.err = errors.Join(err, os.WriteFile(s.file, text, 0o600))
	variable := []byte(handoverVariable + "=0" + s.file + "\x00")
	s.stage = &variable[len(handoverVariable)+1]
	// What the system has given the process has no NUL byte.
	s.self, _ = syscall.BytePtrFromString(self)
	s.args, _ = syscall.SlicePtrFromStrings(os.Args)
	s.env, _ = syscall.SlicePtrFromStrings(os.Environ())
	s.env = slices.Insert(s.env, 0, &variable[0])
	return s
}

func (s successor) dismiss() { _ = os.Remove(s.file) }

func takeHandover() (h handover, ok bool) {
	variable := os.Getenv(handoverVariable)
	if variable == "" {
		return h, false
	}
	text, err := os.ReadFile(variable[1:])
	if err = errors.Join(err, os.Remove(variable[1:]), os.Unsetenv(handoverVariable), json.Unmarshal(text, &h)); err != nil {
		trouble.Error("could not take an event over", "error", err.Error())
		return h, false
	}
	h.Exhausted[variable[0]-'0'] = true
	return h, true
}

// respond ends the invocation through Lambda's runtime API, which the library does only for one that it began.
func (h handover) respond(ctx context.Context, reply []byte, failure error) {
	url := "http://" + os.Getenv("AWS_LAMBDA_RUNTIME_API") + "/2018-06-01/runtime/invocation/" + h.Lambda.AwsRequestID
	if failure == nil {
		url += "/response"
	} else {
		url += "/error"
		reply, _ = json.Marshal(messages.InvokeResponse_Error{Message: failure.Error(), Type: "Error"})
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, url, bytes.NewReader(reply))
	if err == nil {
		var resp *http.Response
		if resp, err = new(http.Transport).RoundTrip(req); err == nil { // never by way of a proxy
			err = resp.Body.Close()
		}
	}
	if err != nil {
		trouble.Error("could not end the invocation", "error", err.Error())
	}
}
