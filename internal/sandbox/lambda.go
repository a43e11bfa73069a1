package sandbox

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/cfnkube/cfnkube/internal/sandbox/cfn"
	"github.com/cfnkube/cfnkube/internal/sandbox/localaws"
	"github.com/cfnkube/cfnkube/internal/sandbox/programs"
)

// Lambda runs function binaries under the runtime interface emulator, against a sandbox's AWS.
type Lambda struct {
	endpoint string
	progress io.Writer
	aws      *localaws.Server // nil if it belongs to another process; functions then cannot invoke themselves
	started  atomic.Int64

	mu         sync.Mutex // guards the rest
	binaries   map[string]string
	functions  []*Function
	frameworks map[string]string // the handler behind each function of CDK's provider framework, by ARN
}

// NewLambda takes the URL of a sandbox's AWS, which may belong to another process.
func NewLambda(endpoint string, progress io.Writer) *Lambda {
	return &Lambda{endpoint: endpoint, progress: progress, binaries: map[string]string{}, frameworks: map[string]string{}}
}

// Environment points an AWS client at the sandbox, with the policies of all the functions together.
func (l *Lambda) Environment() []string {
	return []string{
		"AWS_ENDPOINT_URL=" + l.endpoint,
		"AWS_REGION=" + localaws.Region,
		"AWS_DEFAULT_REGION=" + localaws.Region,
		"AWS_ACCESS_KEY_ID=" + localaws.AccessKeyID,
		"AWS_SECRET_ACCESS_KEY=" + localaws.SecretAccessKey,
		"AWS_SESSION_TOKEN=" + localaws.SessionToken,
		"AWS_EC2_METADATA_DISABLED=true",
	}
}

// FunctionOptions configure a function.
type FunctionOptions struct {
	// Timeout is in whole seconds, and defaults to 15 minutes.
	Timeout time.Duration
	Env     []string
	// MemorySize, if set, is a cap in MB.
	MemorySize int
	// Binary, if set, is run in place of the checkout's build.
	Binary string
	// Layout, if set, holds what is run in place of either.
	Layout *Layout
	// Aliases are the function's aliases, which all point at $LATEST.
	Aliases []string
}

// Function is an execution environment: it stays warm, and serves one event at a time. [Function.Scale] adds others.
type Function struct {
	name     string
	dir      string
	address  string
	aliases  []string
	emulator *process
	proxy    *httptest.Server // only with aliases
	another  func(context.Context) (*Function, error)
	idle     chan *Function // the environments that have no event, this one included

	mu        sync.Mutex // guards the rest
	others    []*Function
	qualifier string  // of the event that is being served
	queued    int     // asynchronous events that have not ended
	failures  []error // of those that have
}

// Binary builds functions/NAME, once, and returns its path.
func (l *Lambda) Binary(ctx context.Context, name string) (path string, err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if path = l.binaries[name]; path == "" {
		if path, err = programs.Function(ctx, l.progress, name); err == nil {
			l.binaries[name] = path
		}
	}
	return path, err
}

// StartFunction starts an execution environment for functions/NAME, under its role in template.yaml.
// The binary starts with the first event.
func (l *Lambda) StartFunction(ctx context.Context, name string, options FunctionOptions) (*Function, error) {
	// A name of its own lets a function's events to itself find it.
	unique := fmt.Sprintf("%s-%d", name, l.started.Add(1))
	start := func(ctx context.Context) (*Function, error) { return l.startEnvironment(ctx, name, unique, options) }
	f, err := start(ctx)
	if err != nil {
		return nil, err
	}
	f.another, f.idle = start, make(chan *Function, maxEnvironments)
	f.idle <- f
	if l.aws != nil {
		l.aws.AddFunction(f.ARN(), localaws.Function{Aliases: f.aliases, Invoke: f.invoke, Enqueue: f.enqueue})
	}
	return f, nil
}

const maxEnvironments = 16

// Scale adds an execution environment, so that the function can serve one more event at a time. They take turns.
func (f *Function) Scale(ctx context.Context) error {
	other, err := f.another(ctx)
	if err != nil {
		return err
	}
	f.mu.Lock()
	f.others = append(f.others, other)
	f.mu.Unlock()
	f.idle <- other
	return nil
}

func (f *Function) otherEnvironments() []*Function {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.others
}

func (l *Lambda) startEnvironment(ctx context.Context, name, unique string, options FunctionOptions) (*Function, error) {
	binary, err := l.Binary(ctx, name)
	if err != nil {
		return nil, err
	}
	emulator, err := programs.Emulator(ctx, l.progress)
	if err != nil {
		return nil, err
	}
	address, addressErr := freeAddress()
	runtimeAPI, runtimeErr := freeAddress()
	dir, dirErr := os.MkdirTemp("", "cfnkube-function-")
	if err := errors.Join(addressErr, runtimeErr, dirErr); err != nil {
		return nil, err
	}
	f := &Function{name: unique, dir: dir, address: address, aliases: options.Aliases}
	env := append(l.Environment(), "AWS_ACCESS_KEY_ID="+keyOf(name), "TMPDIR="+f.TempDir(), "AWS_LAMBDA_FUNCTION_NAME="+f.name,
		fmt.Sprintf("AWS_LAMBDA_FUNCTION_TIMEOUT=%.0f", cmp.Or(options.Timeout, 15*time.Minute).Seconds()))
	if options.MemorySize > 0 {
		env = append(env, fmt.Sprintf("AWS_LAMBDA_FUNCTION_MEMORY_SIZE=%d", options.MemorySize))
	}
	binary, workDir := cmp.Or(options.Binary, binary), dir
	if err = os.Mkdir(f.TempDir(), 0o700); err == nil && options.Layout != nil {
		workDir = filepath.Join(dir, "task")
		env = append(env, "LAMBDA_TASK_ROOT="+workDir, "_HANDLER="+options.Layout.Handler)
		binary, err = options.Layout.unpack(dir)
	}
	if err == nil {
		command := []string{binary}
		if len(f.aliases) > 0 {
			command = f.qualifying(runtimeAPI, command[0])
		}
		f.emulator, err = startProcess(workDir, append(env, options.Env...), emulator, append([]string{
			"--log-level", "error", "--runtime-interface-emulator-address", address, "--runtime-api-address", runtimeAPI,
		}, command...)...)
	}
	if err != nil {
		return nil, errors.Join(err, os.RemoveAll(dir))
	}
	l.mu.Lock()
	l.functions = append(l.functions, f)
	l.mu.Unlock()
	if options.MemorySize > 0 {
		go f.capMemory(options.MemorySize)
	}
	return f, f.emulator.await(ctx, listening(address))
}

// Close stops every function.
func (l *Lambda) Close() {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, f := range l.functions {
		f.Close()
	}
}

// ARN is the function's ARN as the emulator reports it.
func (f *Function) ARN() string { return localaws.FunctionARN(f.name) }

// TempDir is the function's temporary directory.
func (f *Function) TempDir() string { return filepath.Join(f.dir, "tmp") }

// Invoke delivers an event and waits. A function error, a crash or a time-out is a [cfn.FunctionError].
func (f *Function) Invoke(ctx context.Context, payload []byte) ([]byte, error) {
	return f.invoke(ctx, "", payload)
}

func (f *Function) invoke(ctx context.Context, qualifier string, payload []byte) ([]byte, error) {
	environment := <-f.idle
	defer func() { f.idle <- environment }()
	return environment.serve(ctx, qualifier, payload)
}

func (f *Function) serve(ctx context.Context, qualifier string, payload []byte) ([]byte, error) {
	f.mu.Lock()
	f.qualifier = qualifier
	f.mu.Unlock()
	url := "http://" + f.address + "/2015-03-31/functions/function/invocations"
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, url, bytes.NewReader(payload))
	if err != nil {
		return nil, err
	}
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		return nil, err
	}
	defer func() { _ = resp.Body.Close() }()
	body, err := io.ReadAll(resp.Body)
	if err != nil {
		return nil, err
	}
	var failure struct{ ErrorMessage string }
	if json.Unmarshal(body, &failure) != nil || failure.ErrorMessage != "" {
		return nil, cfn.FunctionError(cmp.Or(failure.ErrorMessage, string(body), resp.Status))
	}
	return body, nil
}

func (f *Function) enqueue(qualifier string, payload []byte) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.queued++
	go func() {
		_, err := f.invoke(context.Background(), qualifier, payload) // closing the function ends it
		f.mu.Lock()
		defer f.mu.Unlock()
		f.queued, f.failures = f.queued-1, append(f.failures, err)
	}()
}

// Settle waits until no asynchronous event is left, and returns the errors of those that failed.
func (f *Function) Settle(ctx context.Context) error {
	return wait.PollUntilContextCancel(ctx, 5*time.Millisecond, true, func(context.Context) (bool, error) {
		f.mu.Lock()
		defer f.mu.Unlock()
		err := errors.Join(f.failures...)
		f.failures = nil
		return f.queued == 0, err
	})
}

// Log returns the lines that the function has written, without the emulator's own, one environment after another.
func (f *Function) Log() []string {
	var lines []string
	for line := range strings.Lines(f.emulator.output()) {
		if !strings.HasPrefix(line, "START ") && !strings.HasPrefix(line, "END ") && !strings.HasPrefix(line, "REPORT ") {
			lines = append(lines, strings.TrimSpace(line))
		}
	}
	for _, other := range f.otherEnvironments() {
		lines = append(lines, other.Log()...)
	}
	return lines
}

// Close stops the function, in mid-event too.
func (f *Function) Close() {
	for _, other := range f.otherEnvironments() {
		other.Close()
	}
	f.emulator.stop(syscall.SIGTERM) // the emulator passes it on to the function's own process group
	if f.proxy != nil {
		_ = f.proxy.Config.Close()
	}
	_ = os.RemoveAll(f.dir)
}
