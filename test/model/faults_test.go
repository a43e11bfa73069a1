package model

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"net/http/httptest"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/cfnkube/cfnkube/internal/sandbox/cfn"
	"github.com/cfnkube/cfnkube/internal/sandbox/localaws"
)

const (
	noFault     = "none"
	throttled   = "429"
	serverError = "503"
	expired     = "expired token"
	lostReply   = "lost reply"
	killBefore  = "killed before a write"
	killAfter   = "killed after a write"
	twin        = "a copy at the same time"
	edited      = "edited before a write"
	recreated   = "re-created before a write"
	hungBefore  = "a write that never arrives"
	hungAfter   = "a write that is never answered"
)

// faultOdds make a death rare, since a cold start costs as much as many events.
var faultOdds = slices.Concat([]string{killBefore, killAfter}, slices.Repeat([]string{noFault}, 26),
	slices.Repeat([]string{lostReply, twin, edited, recreated, throttled, serverError, expired}, 2))

// fault strikes one event, at its nth request or, for most kinds, its nth write.
type fault struct {
	name    string
	at      int
	aimedAt [2]string // the clusters whose calls to AWS it may strike
	meddle  func()
	kill    func()
	pending sync.RWMutex // read-locked by the requests under way
	over    bool         // the event has been answered, and its effects are about to be read

	mu     sync.Mutex // guards the rest
	seen   int
	struck bool
}

func (f *fault) due(write bool) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.struck || f.name == noFault || f.name == twin || !write && !slices.Contains([]string{throttled, serverError, expired}, f.name) {
		return false
	}
	f.seen++
	f.struck = f.seen == f.at
	return f.struck
}

func (f *fault) hasStruck() bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.struck
}

func (f *fault) kills() bool { return f.name == killBefore || f.name == killAfter }

// end waits for the requests under way, and lets no more pass.
func (f *fault) end() {
	f.pending.Lock()
	defer f.pending.Unlock()
	f.over = true
}

func (f *fault) onKubernetes(w http.ResponseWriter, r *http.Request, next http.Handler) {
	if r.URL.Query().Has("watch") {
		next.ServeHTTP(w, r)
		return
	}
	// A request that has arrived is carried out, though its sender dies.
	f.pending.RLock()
	defer f.pending.RUnlock()
	if f.over {
		panic(http.ErrAbortHandler)
	}
	givenUp := r.Context().Done()
	r = r.WithContext(context.Background())
	if !f.due(r.Method != http.MethodGet && !r.URL.Query().Has("dryRun")) {
		next.ServeHTTP(w, r)
		return
	}
	switch f.name {
	case throttled, serverError, expired:
		http.Error(w, "injected", map[string]int{throttled: 429, serverError: 503, expired: 401}[f.name])
	case lostReply:
		next.ServeHTTP(httptest.NewRecorder(), r)
		panic(http.ErrAbortHandler)
	case killAfter:
		next.ServeHTTP(httptest.NewRecorder(), r)
		f.kill()
	case killBefore:
		f.kill()
	case hungAfter:
		next.ServeHTTP(httptest.NewRecorder(), r)
		<-givenUp
	case hungBefore:
		<-givenUp
	default:
		f.meddle()
		next.ServeHTTP(w, r)
	}
}

var eksWrite = regexp.MustCompile(`^eks:(Create|Update|Delete|Tag|Untag)`)

// onAWS comes before a call is carried out.
func (f *fault) onAWS(call localaws.Call) *localaws.Error {
	ours := strings.Contains(call.Resource, f.aimedAt[0]) || strings.Contains(call.Resource, f.aimedAt[1])
	if !ours || f.name != throttled && f.name != serverError && !f.kills() || !f.due(eksWrite.MatchString(call.Action)) {
		return nil
	}
	switch f.name {
	case throttled:
		return &localaws.Error{Status: http.StatusTooManyRequests, Code: "TooManyRequestsException"}
	case killAfter:
		f.kill()
		return nil
	case killBefore:
		f.kill()
	}
	return &localaws.Error{Status: http.StatusServiceUnavailable, Code: "ServiceUnavailableException"}
}

// faulty is the service token that the stack sees.
type faulty struct {
	*lambda
	h *history
}

func (y faulty) Invoke(ctx context.Context, payload []byte) (out []byte, err error) {
	out, err = nil, errors.New("the history has failed")
	defer endQuietly()
	if y.h.symptom != "" {
		return out, err
	}
	return y.h.servePreviewed(ctx, payload)
}

func (h *history) serve(ctx context.Context, payload []byte) ([]byte, error) {
	var request cfn.Event
	require.NoError(h, json.Unmarshal(payload, &request))
	if h.earlyDeployments > 0 {
		h.tally["events served by the first release"]++
		return h.early.Invoke(ctx, payload)
	}
	f := h.drawFault(request)
	var both sync.WaitGroup
	var twinErr error
	stopFailing := box.AWS.Fail(f.onAWS)
	defer stopFailing()
	h.intercept(request, f.onKubernetes, h.policies[request.LogicalResourceID])
	defer h.intercept(cfn.Event{}, nil, nil)
	if f.name == twin {
		both.Go(func() { h.delivery.twin, twinErr = h.second.provider(h.framework).Send(ctx, request) })
	}
	out, err := h.first.Invoke(ctx, payload)
	both.Wait()
	f.end()
	require.NoError(h, twinErr)

	struck := f.hasStruck()
	if struck || f.name == twin {
		h.logf("    fault: %s, at %d", f.name, f.at)
		h.tally["fault: "+f.name]++
	}
	killed := struck && f.kills()
	h.delivery.killed = killed
	if _, s := h.slotsOf(request); !killed && s.flaw != hurried {
		return out, err
	}
	h.passTime()
	if h.delivery.cutShort = !killed || h.framework && request.RequestType == "Update" && h.delivery.forward; !killed {
		return out, err
	} else if h.delivery.cutShort {
		return nil, cfn.FunctionError("Runtime exited with error: signal: killed")
	}
	h.intercept(request, nil, h.policies[request.LogicalResourceID])
	return h.first.Invoke(ctx, payload) // as Lambda does, or the person who finds the stack stuck
}

func (h *history) drawFault(request cfn.Event) *fault {
	_, s := h.slotsOf(request)
	f := &fault{name: pick(h.dice, faultOdds), at: 1 + h.IntN(4), kill: h.first.kill, aimedAt: h.clusterNames}
	if s.kind == chart {
		f.at += h.IntN(5)
	}
	switch {
	case s.flaw == hurried:
		f.name = pick(h.dice, []string{hungBefore, hungAfter})
	case s.flaw == doomed:
		f.name = pick(h.dice, []string{killBefore, killAfter})
	case f.kills() && h.framework && request.RequestType == "Create" && h.meets(killedBehindTheFramework):
		f.name = noFault
	case f.name == edited || f.name == recreated:
		if f.meddle = h.meddler(request, f.name == recreated); f.meddle == nil {
			f.name = noFault
		}
	}
	return f
}

var deleting = regexp.MustCompile(`,"deleting":"[^"]*"`)

// passTime moves the deadlines that a function recorded on a release into the past, where they would be by the time
// that Lambda or CloudFormation went on.
func (h *history) passTime() {
	for cluster := range clusters {
		secrets := collection{cluster, h.namespace, "secrets"}
		for _, secret := range h.list(h, secrets) {
			metadata := object{}
			if revision, _, ok := strings.Cut(secret.Metadata.Labels["cfnkube.io/deadline"], "_"); ok {
				metadata["labels"] = object{"cfnkube.io/deadline": revision + "_" + asJSON(time.Now().Add(-time.Hour).Unix())}
			}
			if record := secret.Metadata.Annotations["cfnkube.io/release"]; deleting.MatchString(record) {
				metadata["annotations"] = object{"cfnkube.io/release": deleting.ReplaceAllString(record, "")}
			}
			if len(metadata) > 0 {
				_, err := h.merge(secrets, secret.Metadata.Name, object{"metadata": metadata})
				require.NoError(h, err)
			}
		}
	}
}
