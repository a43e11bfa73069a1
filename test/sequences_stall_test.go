package test

import (
	"bytes"
	"io"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/cfnkube/cfnkube/internal/sandbox/cfn"
	"github.com/cfnkube/cfnkube/internal/sandbox/localaws"
)

// stalled is the value that a test keeps from being written.
const stalled = "stalled"

// stall keeps an event running. reached waits until it is held up.
type stall struct{ reached, release func() }

// stallRequests answers the matching writes and dry runs with a status that is retried, until it is released.
func (w *world) stallRequests(code int, match func(r *http.Request, body string) bool) *stall {
	reached := make(chan struct{})
	var once sync.Once
	var released atomic.Bool
	w.front.Intercept(func(rw http.ResponseWriter, r *http.Request, next http.Handler) {
		body, _ := io.ReadAll(r.Body)
		r.Body = io.NopCloser(bytes.NewReader(body))
		if r.Method == http.MethodGet || strings.Contains(r.URL.Path, "reviews") || released.Load() || !match(r, string(body)) {
			next.ServeHTTP(rw, r)
			return
		}
		once.Do(func() { close(reached) })
		http.Error(rw, "not now", code)
	})
	return &stall{func() { <-reached }, func() { released.Store(true) }}
}

// stallWrites holds up each write of the value stalled to a ConfigMap.
func (w *world) stallWrites(code int) *stall {
	return w.stallRequests(code, func(r *http.Request, body string) bool {
		return strings.Contains(r.URL.Path, "/configmaps") && strings.Contains(body, stalled) && !r.URL.Query().Has("dryRun")
	})
}

// stallAddon keeps the operation that sets the value stalled in progress. EKS cannot cancel one, so it ends once the rollback has begun.
func (w *world) stallAddon() *stall {
	reached, rollingBack := make(chan struct{}), make(chan struct{})
	w.beforeRollback(func() { close(rollingBack) })
	w.onAddon(func(r localaws.AddonRequest) localaws.Outcome {
		if !strings.Contains(r.Configuration, stalled) {
			return localaws.Outcome{}
		}
		close(reached)
		return localaws.Outcome{Until: rollingBack, Takes: 4 * time.Second}
	})
	return &stall{func() { <-reached }, func() {}}
}

func (w *world) stallFunction(function string) *stall {
	if function == "addon" {
		return w.stallAddon()
	}
	return w.stallWrites(http.StatusServiceUnavailable)
}

// cancel deploys until the function returns, and expects the rollback to succeed beside the event that is still running.
func (w *world) cancel(until func(), resources ...cfn.Resource) {
	w.t.Helper()
	require.NoError(w.t, w.function.Scale(w.t.Context()))
	require.NoError(w.t, w.DeployAndCancel(w.t.Context(), until, resources...))
}
