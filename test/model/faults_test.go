package model

import (
	"context"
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

// The rare faults. A deployment has one at most.
const (
	noFault     = ""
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
	// These come between two events.
	duplicate = "a copy of the last event"
	lateCopy  = "a copy of an earlier event"
	tampering = "tampering"
	// This one holds a cancelled event's write up until its rollback has ended.
	slowWrite = "a slow write"
)

// eventFaults strike an event. A death is the rarest, since a cold start costs as much as many events.
var eventFaults = append(slices.Repeat([]string{lostReply, twin, edited, recreated, throttled, serverError, expired}, 2), killBefore, killAfter)

func (h *history) drawRare() string {
	if h.servedBy != "" || h.oneIn(4) {
		return noFault
	}
	return pick(h.dice, []string{pick(h.dice, eventFaults), pick(h.dice, eventFaults), pick(h.dice, eventFaults), tampering, tampering, duplicate, lateCopy})
}

// strikes reports whether the deployment's rare fault is this one and comes now, which uses it up.
func (h *history) strikes(name string) bool {
	if h.plan.rare != name || !h.oneIn(2) {
		return false
	}
	h.plan.rare = noFault
	return true
}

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

func isWrite(r *http.Request) bool { return r.Method != http.MethodGet && !r.URL.Query().Has("dryRun") }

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
	if !f.due(isWrite(r)) {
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
	if c := y.h.plan.cancellation; c.isFor(y.h.delivery.step) {
		return y.h.serveUntilCancelled(ctx, payload, c)
	}
	return y.h.servePreviewed(ctx, payload)
}

func (h *history) serve(ctx context.Context, payload []byte) ([]byte, error) {
	request := h.delivery.step.Event
	if h.servedBy != "" {
		h.tally["events served by "+string(h.servedBy)]++
		return h.past[h.servedBy].Invoke(ctx, payload)
	}
	if c := h.plan.cancellation; c.awaits(request) {
		return h.serveBesideCancelled(ctx, payload, c)
	}
	f := h.drawFault(request)
	out, err := h.serveWith(ctx, payload, f)
	if h.delivery.struck = f.hasStruck() || f.name == twin; h.delivery.struck {
		h.logf("    fault: %s, at %d", f.name, f.at)
		h.tally["fault: "+f.name]++
	}
	if _, s := h.slotsOf(request); s.flaw == hurried && request.RequestType != "Delete" {
		h.delivery.cutShort = true
		h.expireDeadlines()
	}
	if !f.hasStruck() || !f.kills() {
		return out, err
	}
	h.delivery.killed = true
	h.expireDeadlines()
	if h.framework && request.RequestType == "Update" && !strings.Contains(h.delivery.step.Phase, "ROLLBACK") && !h.plan.reverts {
		h.delivery.cutShort = true
		return nil, cfn.FunctionError("Runtime exited with error: signal: killed")
	}
	return h.serveWith(ctx, payload, &fault{}) // as Lambda does, or the person who finds the stack stuck
}

func (h *history) serveWith(ctx context.Context, payload []byte, f *fault) ([]byte, error) {
	request := h.delivery.step.Event
	defer box.AWS.Fail(f.onAWS)()
	h.intercept(request, f.onKubernetes, h.plan.policies[request.LogicalResourceID])
	defer h.intercept(cfn.Event{}, nil, nil)
	var both sync.WaitGroup
	var twinErr error
	if f.name == twin {
		both.Go(func() { h.delivery.twin, twinErr = h.second.provider(h.framework).Send(ctx, request) })
	}
	out, err := h.first.Invoke(ctx, payload)
	both.Wait()
	f.end()
	require.NoError(h, twinErr)
	return out, err
}

func (h *history) drawFault(request cfn.Event) *fault {
	old, s := h.slotsOf(request)
	f := &fault{at: h.drawWrite(s), kill: h.first.kill, aimedAt: h.clusterNames}
	if rare := h.plan.rare; slices.Contains(eventFaults, rare) && h.strikes(rare) {
		f.name = rare
	}
	switch {
	case request.RequestType == "Update" && s.flaw == hurried:
		f.name = pick(h.dice, []string{hungBefore, hungAfter})
	case request.RequestType == "Update" && s.flaw == doomed:
		f.name = pick(h.dice, []string{killBefore, killAfter})
	case f.kills() && h.framework && request.RequestType == "Create" && h.meets(killedBehindTheFramework):
		f.name = noFault
	case f.name == edited || f.name == recreated:
		if f.meddle = h.meddler(request, f.name == recreated); f.meddle == nil {
			f.name = noFault
		}
	}
	if stopsEvent := f.kills() || s.flaw == hurried; stopsEvent && old.quirk != "" && f.at == 1 && h.meets(afterItsLedger) {
		f.at = 2
	}
	return f
}

// drawWrite picks one of the writes that an event of this kind makes, counting from 1.
func (h *history) drawWrite(s slot) int {
	return 1 + h.IntN(map[kind]int{manifest: 6, chart: 9, patch: 2, addon: 3, value: 1, info: 1}[s.kind])
}

var deleting = regexp.MustCompile(`,"deleting":"[^"]*"`)

// expireDeadlines moves the deadlines that a function recorded on a release into the past, where they would be by the time
// that Lambda or CloudFormation went on.
func (h *history) expireDeadlines() {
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
