package test

import (
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/cfnkube/cfnkube/internal/sandbox/cfn"
)

// These deployments are cancelled, or fail and are not rolled back.

const noLedger = "going on without a ledger"

// withAndWithoutLedger also runs a test under a role that is confined to the namespace. Its function can serve two events at once.
func withAndWithoutLedger(t *testing.T, test func(t *testing.T, w *world, manifest func(...string) cfn.Resource)) {
	t.Parallel()
	for name, confined := range map[string]bool{"with a ledger": false, "without a ledger": true} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, setup{env: patient})
			require.NoError(t, w.function.Scale(t.Context()))
			var role any
			if confined {
				role = w.limitedRole(`[{apiGroups: ["*"], resources: ["*"], verbs: ["*"]}]`)
			}
			test(t, w, func(objects ...string) cfn.Resource { return with(w.manifest(objects...), "RoleArn", role) })
			require.Equal(t, confined, strings.Contains(w.log(), noLedger))
		})
	}
}

// gate is a ConfigMap that is ready while its value is "open".
func (w *world) gate(value string) string {
	return w.annotated(configMap("gate", value), "wait-for", "jsonpath={.data.v}=open")
}

// cancelWhen deploys, and has the stack rolled back as soon as a condition holds.
func (w *world) cancelWhen(condition func() bool, resources ...cfn.Resource) {
	w.t.Helper()
	require.NoError(w.t, w.DeployAndCancel(w.t.Context(), func() { eventually(w.t, condition) }, resources...))
}

// requireStopped waits for the event that was cancelled.
func (w *world) requireStopped() {
	w.t.Helper()
	steps, err := w.AwaitCancelled()
	require.NoError(w.t, err)
	require.Len(w.t, steps, 1)
	require.Contains(w.t, steps[0].Answer.Reason, "a later event of this resource has taken over")
}

// throttle answers the writes of a ConfigMap with a 503 until it is lifted.
func (w *world) throttle(name string) (struck func() bool, lift func()) {
	var hit, lifted atomic.Bool
	w.front.Intercept(func(rw http.ResponseWriter, r *http.Request, next http.Handler) {
		if r.Method == http.MethodPatch && strings.HasSuffix(r.URL.Path, "/configmaps/"+name) && !lifted.Load() {
			hit.Store(true)
			http.Error(rw, "down", http.StatusServiceUnavailable)
			return
		}
		next.ServeHTTP(rw, r)
	})
	return hit.Load, func() { lifted.Store(true) }
}

func TestACancelledUpdateDoesNotPruneOnceItsRollbackEndsItsWait(t *testing.T) {
	// The Ingress is in a later stage, so the rollback opens the gate before it comes to that.
	const dropped = `{apiVersion: networking.k8s.io/v1, kind: Ingress, metadata: {name: i}, spec: {rules: [{host: a.example}]}}`
	withAndWithoutLedger(t, func(t *testing.T, w *world, manifest func(...string) cfn.Resource) {
		w.deploy(manifest(w.gate("open"), dropped))
		uid := w.get(dropped).GetUID()
		w.cancelWhen(func() bool { return w.value("gate") == "shut" }, manifest(w.gate("shut"), configMap("added", "1")))
		w.requireStopped()
		require.Equal(t, uid, w.get(dropped).GetUID())
		require.Equal(t, "open", w.value("gate"))
	})
}

func TestACancelledUpdateDoesNotWriteAfterItsRollback(t *testing.T) {
	withAndWithoutLedger(t, func(t *testing.T, w *world, manifest func(...string) cfn.Resource) {
		w.deploy(manifest(configMap("a", "1"), configMap("slow", "1")))
		struck, lift := w.throttle("slow")
		w.beforeRollback(lift)
		w.cancelWhen(func() bool { return struck() && w.value("a") == "2" }, manifest(configMap("a", "2"), configMap("slow", "2")))
		_, err := w.AwaitCancelled()
		require.NoError(t, err)
		require.Equal(t, []string{"1", "1"}, []string{w.value("a"), w.value("slow")})
	})
}

func TestACancelledCreateThatRetriesAWriteLeavesNothing(t *testing.T) {
	withAndWithoutLedger(t, func(t *testing.T, w *world, manifest func(...string) cfn.Resource) {
		r := manifest(configMap("a", "1"), configMap("slow", "1"))
		struck, lift := w.throttle("slow")
		w.cancelWhen(func() bool { return struck() && w.value("a") == "1" }, r)
		lift()
		w.requireStopped()
		require.Equal(t, []any{"gone", "gone", 0}, []any{w.value("a"), w.value("slow"), w.inventories()})
		w.otherStack().deploy(r)
	})
}

func TestACancelledAdoptionOfASecretIsPutBack(t *testing.T) {
	secret := func(value string) string {
		return `{apiVersion: v1, kind: Secret, metadata: {name: s}, data: {k: ` + value + `}}`
	}
	w := newWorld(t)
	require.NoError(t, w.function.Scale(t.Context()))
	w.create(secret("b2xk"))
	w.cancelWhen(func() bool { return w.field(secret(""), "data", "k") == "bmV3" }, with(w.manifest(secret("bmV3"), w.gate("shut")), "Overwrite", true))
	w.requireStopped()
	require.Equal(t, "b2xk", w.field(secret(""), "data", "k"))
	require.Nil(t, w.claims(secret("")))
}

func TestAnAdoptionThatIsCancelledAtItsLastWriteIsPutBack(t *testing.T) {
	w := newWorld(t)
	require.NoError(t, w.function.Scale(t.Context()))
	w.create(given)
	held, deleting := make(chan struct{}), make(chan struct{})
	hold, release := sync.OnceFunc(func() { close(held); <-deleting }), sync.OnceFunc(func() { close(deleting) })
	var ledgerWrites atomic.Int64
	w.front.Intercept(func(rw http.ResponseWriter, r *http.Request, next http.Handler) {
		writes := r.Method == http.MethodPatch && !r.URL.Query().Has("dryRun")
		if writes && strings.HasSuffix(r.URL.Path, "/configmaps/x") {
			hold()
		}
		next.ServeHTTP(rw, r)
		if writes && aboutLedger(r.URL.Path) && ledgerWrites.Add(1) == 2 {
			release()
		}
	})
	require.NoError(t, w.DeployAndCancel(t.Context(), func() { <-held }, with(w.manifest(taken), "Overwrite", true)))
	w.requireStopped()
	w.requireAsGiven()
}

func TestARollbackLearnsOfALedgerThatTheCancelledUpdateWritesLate(t *testing.T) {
	w := newWorld(t)
	require.NoError(t, w.function.Scale(t.Context()))
	w.serveV1()
	w.madeByCDK(configMap("a", "1"), widget("v1", ""))
	w.stopServingV1()
	// The Update's first write is held until the rollback has decided, and comes just before that one's.
	var writes atomic.Int64
	decided, written := make(chan struct{}), make(chan struct{})
	w.front.Intercept(func(rw http.ResponseWriter, r *http.Request, next http.Handler) {
		if r.Method == http.MethodPatch && strings.Contains(r.URL.Path, "cfnkube-inventory-") {
			switch writes.Add(1) {
			case 1:
				<-decided
				defer close(written)
			case 2:
				close(decided)
				<-written
			}
		}
		next.ServeHTTP(rw, r)
	})
	w.cancelWhen(func() bool { return writes.Load() > 0 }, w.cdkManifest(configMap("a", "2"), servedWidget))
	_, err := w.AwaitCancelled()
	require.NoError(t, err)
	require.Equal(t, "1", w.value("a"))
}

func TestASlowWriteOfACancelledUpdateByURLDoesNotLandAfterItsRollback(t *testing.T) {
	w := newWorld(t)
	s := w.site()
	require.NoError(t, w.function.Scale(t.Context()))
	w.deploy(s.publish("first", configMap("a", "1")))
	var held atomic.Bool
	rolledBack := make(chan struct{})
	w.front.Intercept(func(rw http.ResponseWriter, r *http.Request, next http.Handler) {
		if r.Method == http.MethodPatch && strings.HasSuffix(r.URL.Path, "/configmaps/a") && !held.Swap(true) {
			<-rolledBack
			defer held.Store(false)
			r = r.WithContext(t.Context()) // it has arrived, though its sender has given up
		}
		next.ServeHTTP(rw, r)
	})
	w.cancelWhen(held.Load, s.publish("second", configMap("a", "2")))
	close(rolledBack)
	w.requireStopped()
	eventually(t, func() bool { return !held.Load() })
	require.Equal(t, "1", w.value("a"))
}

func TestACancelledUpdateRemovesWhatItAddsAfterItsRollback(t *testing.T) {
	w := newWorld(t)
	require.NoError(t, w.function.Scale(t.Context()))
	w.deploy(w.manifest(configMap("a", "1")))
	// The Update is cut off from the cluster until its rollback has ended. Each has a connection of its own.
	var cutOff atomic.Value
	rolledBack := make(chan struct{})
	w.front.Intercept(func(rw http.ResponseWriter, r *http.Request, next http.Handler) {
		if r.Method == http.MethodPatch && strings.HasSuffix(r.URL.Path, "/configmaps/added") {
			cutOff.CompareAndSwap(nil, r.RemoteAddr)
		}
		if cutOff.Load() == r.RemoteAddr {
			<-rolledBack
		}
		// The write lands before the Update can learn that it is too late.
		if cutOff.Load() == r.RemoteAddr && r.Method == http.MethodGet && strings.Contains(r.URL.Path, "cfnkube-inventory-") {
			for w.value("added") == "gone" && r.Context().Err() == nil {
				time.Sleep(10 * time.Millisecond)
			}
		}
		next.ServeHTTP(rw, r)
	})
	w.cancelWhen(func() bool { return cutOff.Load() != nil }, w.manifest(configMap("a", "1"), configMap("added", "1")))
	close(rolledBack)
	w.requireStopped()
	require.Equal(t, []string{"1", "gone"}, []string{w.value("a"), w.value("added")})
}

func TestTheDeleteOfACancelledCreateSparesWhatWasRetained(t *testing.T) {
	w := newWorld(t, setup{env: patient})
	require.NoError(t, w.function.Scale(t.Context()))
	retained := w.manifest(configMap("slow", "1"), web)
	retained.Retain = true
	w.deploy(retained)
	w.deploy()
	struck, _ := w.throttle("slow")
	w.cancelWhen(struck, w.manifest(configMap("slow", "2"), web))
	w.requireStopped()
	require.Equal(t, "1", w.value("slow"))
	require.NotNil(t, w.get(web))
}

func forEachOldProperties(t *testing.T, test func(t *testing.T, w *world, fail func(cfn.Resource))) {
	t.Parallel()
	for name, old := range map[string]cfn.OldProperties{"from the last good": cfn.LastGood, "from the last tried": cfn.LastTried} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			test(t, w, func(r cfn.Resource) {
				require.Equal(t, "UPDATE_FAILED", w.failure(w.DeployWithoutRollback(t.Context(), old, r)).Status)
			})
		})
	}
}

func TestAFailedUpdateThatIsNotRolledBackOrphansNothing(t *testing.T) {
	t.Parallel()
	first, second := configMap("first", "1"), configMap("second", "1")
	t.Run("in a third template", func(t *testing.T) {
		forEachOldProperties(t, func(t *testing.T, w *world, fail func(cfn.Resource)) {
			w.deploy(w.manifest(first))
			fail(w.manifest(second, invalid))
			w.deploy(w.manifest(configMap("third", "1")))
			require.Equal(t, []string{"gone", "gone", "1"}, []string{w.value("first"), w.value("second"), w.value("third")})
		})
	})
	t.Run("in a Delete", func(t *testing.T) {
		forEachOldProperties(t, func(t *testing.T, w *world, fail func(cfn.Resource)) {
			w.deploy(w.manifest(first))
			fail(w.manifest(second, invalid))
			w.destroy()
			require.Equal(t, []any{"gone", "gone", 0}, []any{w.value("first"), w.value("second"), w.inventories()})
		})
	})
	t.Run("in either cluster of a move", func(t *testing.T) {
		forEachOldProperties(t, func(t *testing.T, w *world, fail func(cfn.Resource)) {
			there := w.elsewhere()
			w.deploy(w.manifest(first))
			fail(with(w.manifest(second, invalid), "ClusterName", "second"))
			w.destroy()
			require.Equal(t, []string{"gone", "gone"}, []string{w.value("first"), there.value("second")})
		})
	})
}

func TestAFailedUpdateThatIsNotRolledBackGainsNoRightToAStrangersObject(t *testing.T) {
	t.Parallel()
	theirs, ours := configMap("s", "theirs"), configMap("s", "ours")
	t.Run("in a third template", func(t *testing.T) {
		forEachOldProperties(t, func(t *testing.T, w *world, fail func(cfn.Resource)) {
			w.create(theirs)
			w.deploy(w.manifest(configMap("a", "1")))
			fail(w.manifest(configMap("a", "2"), ours))
			fail(w.manifest(configMap("a", "3"), ours))
			require.Equal(t, "theirs", w.value("s"))
		})
	})
	t.Run("in the Delete of what CDK made", func(t *testing.T) {
		forEachOldProperties(t, func(t *testing.T, w *world, fail func(cfn.Resource)) {
			w.create(theirs)
			w.madeByCDK(configMap("a", "1"))
			fail(w.cdkManifest(ours, invalid))
			w.destroy()
			require.Equal(t, []string{"gone", "theirs"}, []string{w.value("a"), w.value("s")})
		})
	})
}

func TestAnotherTryAtAFailedUpdateWaitsAgain(t *testing.T) {
	withAndWithoutLedger(t, func(t *testing.T, w *world, manifest func(...string) cfn.Resource) {
		w.deploy(manifest(w.gate("open")))
		shut := with(manifest(w.gate("shut")), "Timeout", 1)
		require.Contains(t, w.refuse(shut), "gave up waiting")
		for _, old := range []cfn.OldProperties{cfn.LastGood, cfn.LastTried, cfn.LastTried} {
			require.Contains(t, w.failure(w.DeployWithoutRollback(t.Context(), old, shut)).Step.Answer.Reason, "gave up waiting")
		}
	})
}
