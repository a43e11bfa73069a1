package test

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/uuid"
	"github.com/stretchr/testify/require"

	"github.com/cfnkube/cfnkube/internal/preview"
	"github.com/cfnkube/cfnkube/internal/sandbox"
	"github.com/cfnkube/cfnkube/internal/sandbox/cfn"
	"github.com/cfnkube/cfnkube/internal/sandbox/localaws"
	"github.com/cfnkube/cfnkube/internal/sandbox/programs"
)

// world is one test's own function, stack and namespace, and its own name for the shared cluster.
type world struct {
	*cluster
	*cfn.Stack
	t        testing.TB
	name     string // of the namespace, the EKS cluster and the stack
	front    *sandbox.Front
	function *sandbox.Function
	key      string // if set, the access key of each function that it starts
}

type setup struct {
	function     string // defaults to kubectl
	framework    bool
	timeout      time.Duration
	env          []string
	memorySize   int              // in MB; without it there is no cap
	firstRelease bool             // runs the first release in place of the checkout
	release      programs.Release // runs any past release in its place
	previews     bool             // gives it the alias
	layout       *sandbox.Layout
}

// patient gives the retry windows room for faults that a test clears itself.
var patient = []string{"CFNKUBE_FAULT_RETRY_SECONDS=60", "CFNKUBE_NOT_YET_RETRY_SECONDS=60"}

var worlds atomic.Int64

func newWorld(t testing.TB, options ...setup) *world {
	t.Helper()
	if t, ok := t.(*testing.T); ok {
		t.Parallel()
	}
	s := append(options, setup{})[0]
	w := &world{t: t, name: fmt.Sprintf("w%d", worlds.Add(1))}
	w.cluster = connect(t, box.Cluster, w.name)
	var err error
	w.front, err = box.AddFront(w.name, box.Cluster)
	require.NoError(t, err)
	t.Cleanup(func() {
		w.front.Close()
		box.AWS.RemoveCluster(w.name)
	})
	w.function = w.start(s)
	w.Stack = cfn.NewStack(w.name, cfn.Provider{AWS: box.AWS, Function: w.function, Framework: s.framework})
	return w
}

func (w *world) start(s setup) *sandbox.Function {
	s.function, s.timeout = cmp.Or(s.function, "kubectl"), cmp.Or(s.timeout, 2*time.Minute)
	env := append([]string{"CFNKUBE_FAULT_RETRY_SECONDS=2", "CFNKUBE_NOT_YET_RETRY_SECONDS=1"}, s.env...)
	if w.key != "" {
		env = append(env, "AWS_ACCESS_KEY_ID="+w.key)
	}
	options := sandbox.FunctionOptions{Timeout: s.timeout, Env: env, MemorySize: s.memorySize, Layout: s.layout}
	if s.previews {
		options.Aliases = []string{preview.Alias}
	}
	if s.firstRelease {
		s.release = programs.First
	}
	if s.release != "" {
		options.Binary = pastRelease(w.t, s.release, s.function)
	}
	function, err := box.StartFunction(w.t.Context(), s.function, options)
	require.NoError(w.t, err)
	w.t.Cleanup(func() {
		if w.t.Failed() {
			log := function.Log()
			w.t.Logf("function log:\n%s", strings.Join(log[max(0, len(log)-25):], "\n"))
		}
		function.Close()
	})
	return function
}

// runUnder replaces the function by one whose role has this policy, as have those that the world starts later.
func (w *world) runUnder(s setup, policy localaws.Policy) {
	w.key = "ASIA" + w.name
	box.AWS.PutIdentity(w.key, sandbox.FunctionRoles[cmp.Or(s.function, "kubectl")], policy)
	w.function = w.start(s)
	w.Provider.Function = w.function
}

func pastRelease(t testing.TB, release programs.Release, function string) string {
	binary, err := programs.PastRelease(t.Context(), os.Stderr, release, function)
	if errors.Is(err, programs.ErrNoHistory) {
		t.Skip(err)
	}
	require.NoError(t, err)
	return binary
}

func inBothModes(t *testing.T, test func(t *testing.T, s setup)) {
	t.Parallel()
	t.Run("direct", func(t *testing.T) { test(t, setup{}) })
	t.Run("framework", func(t *testing.T) { test(t, setup{framework: true}) })
}

// otherStack returns a second stack on the same function.
func (w *world) otherStack() *world {
	other := *w
	other.Stack = cfn.NewStack(w.name+"-other", w.Provider)
	return &other
}

// elsewhere returns the same namespace in the second cluster.
func (w *world) elsewhere() *cluster {
	second, err := secondCluster()
	require.NoError(w.t, err)
	return connect(w.t, second, w.name)
}

func (w *world) deploy(resources ...cfn.Resource) {
	w.t.Helper()
	require.NoError(w.t, w.Deploy(w.t.Context(), resources...))
}

// refuse deploys, expects a failure and a complete rollback, and returns the reason.
func (w *world) refuse(resources ...cfn.Resource) string {
	w.t.Helper()
	failure := w.failure(w.Deploy(w.t.Context(), resources...))
	require.Contains(w.t, failure.Status, "ROLLBACK_COMPLETE", failure.Error())
	return failure.Step.Answer.Reason
}

func (w *world) rollBack(resources ...cfn.Resource) {
	w.t.Helper()
	require.NoError(w.t, w.DeployAndRollBack(w.t.Context(), resources...))
}

func (w *world) destroy() {
	w.t.Helper()
	require.NoError(w.t, w.Delete(w.t.Context()))
}

func (w *world) refuseDestroy() string {
	w.t.Helper()
	return w.failure(w.Delete(w.t.Context())).Step.Answer.Reason
}

func (w *world) failure(err error) *cfn.Failure {
	w.t.Helper()
	failure, ok := errors.AsType[*cfn.Failure](err)
	require.True(w.t, ok, "want a FAILED answer, got %v", err)
	return failure
}

func (w *world) event(requestType string, r cfn.Resource, physicalID string) cfn.Event {
	return cfn.Event{
		RequestType: requestType, RequestID: uuid.NewString(), StackID: w.ID, ResourceType: r.Type, LogicalResourceID: r.Name,
		PhysicalResourceID: physicalID, ResourceProperties: r.Properties,
	}
}

// send delivers one event outside the stack's own sequences.
func (w *world) send(event cfn.Event) cfn.Answer {
	w.t.Helper()
	answer, err := w.Provider.Send(w.t.Context(), event)
	require.NoError(w.t, err)
	return answer
}

func (w *world) lastStep() cfn.Step { return w.Steps[len(w.Steps)-1] }

func (w *world) log() string { return strings.Join(w.function.Log(), "\n") }

// requests records what reaches the API server from now on, as "METHOD path".
func (w *world) requests() func() []string {
	var mu sync.Mutex
	var seen []string
	w.front.Intercept(func(rw http.ResponseWriter, r *http.Request, next http.Handler) {
		mu.Lock()
		if r.URL.Query().Has("dryRun") {
			seen = append(seen, "DRYRUN "+r.URL.Path)
		} else {
			seen = append(seen, r.Method+" "+r.URL.Path)
		}
		mu.Unlock()
		next.ServeHTTP(rw, r)
	})
	return func() []string {
		mu.Lock()
		defer mu.Unlock()
		return append([]string{}, seen...)
	}
}

func writesAmong(requests []string) (writes []string) {
	for _, request := range requests {
		if !strings.HasPrefix(request, "GET ") && !strings.HasPrefix(request, "DRYRUN ") {
			writes = append(writes, request)
		}
	}
	return writes
}

func aboutLedger(path string) bool { return strings.Contains(path, "/configmaps/cfnkube-inventory-") }

// besideLedger leaves out the requests for a manifest's ledger.
func besideLedger(requests []string) []string { return slices.DeleteFunc(requests, aboutLedger) }

// awsCalls counts calls about this world's cluster or role.
func (w *world) awsCalls(action string) (n int) {
	for _, call := range box.AWS.Calls() {
		if call.Action == action && strings.HasSuffix(call.Resource, "/"+w.name) {
			n++
		}
	}
	return n
}

// role makes a role of this world's own, whose access entry gives it these groups.
func (w *world) role(groups ...string) string {
	arn := "arn:aws:iam::" + localaws.Account + ":role/" + w.name
	box.AWS.AddRole(arn)
	if len(groups) > 0 {
		box.AWS.EditCluster(w.name, func(c *localaws.Cluster) { c.AccessEntries[arn] = groups })
	}
	return arn
}

// limitedRole makes a role that has only these rules, in the world's namespace.
func (w *world) limitedRole(rules string) string {
	w.create(`{apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {name: limited}, rules: ` + rules + `}`)
	w.create(`{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: limited},
		roleRef: {kind: Role, name: limited}, subjects: [{kind: Group, name: $NS}]}`)
	return w.role(w.name)
}

// with returns the resource with more properties, given as names and values in turn. nil removes one.
func with(r cfn.Resource, pairs ...any) cfn.Resource {
	r.Properties = maps.Clone(r.Properties)
	for i := 0; i < len(pairs); i += 2 {
		if name := fmt.Sprint(pairs[i]); pairs[i+1] == nil {
			delete(r.Properties, name)
		} else {
			r.Properties[name] = pairs[i+1]
		}
	}
	return r
}

func named(name string, r cfn.Resource) cfn.Resource {
	r.Name = name
	return r
}

// eventually polls, with a limit that only a broken test reaches.
func eventually(t testing.TB, condition func() bool) {
	t.Helper()
	require.Eventually(t, condition, 2*time.Minute, 20*time.Millisecond)
}

// when runs act once, in the background, when a matching request has ended or a matching watch begins.
func (w *world) when(match func(*http.Request) bool, act func()) {
	var once sync.Once
	var running sync.WaitGroup
	w.t.Cleanup(running.Wait)
	w.front.Intercept(func(rw http.ResponseWriter, r *http.Request, next http.Handler) {
		if match(r) && r.URL.Query().Has("watch") {
			once.Do(func() { running.Go(act) })
		}
		next.ServeHTTP(rw, r)
		if match(r) {
			once.Do(func() { running.Go(act) })
		}
	})
}

// before runs act once, ahead of the first request with this method.
func (w *world) before(method string, act func()) {
	var once sync.Once
	w.front.Intercept(func(rw http.ResponseWriter, r *http.Request, next http.Handler) {
		if r.Method == method {
			once.Do(act)
		}
		next.ServeHTTP(rw, r)
	})
}
