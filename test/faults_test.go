package test

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/cfnkube/cfnkube/internal/sandbox/localaws"
)

func TestAnswersWhenTheAPIServerHangs(t *testing.T) {
	for name, tc := range map[string]struct {
		setup      setup
		properties []any
	}{
		"before Lambda's deadline": {setup: setup{timeout: 5 * time.Second}},
		"behind the framework":     {setup: setup{timeout: 5 * time.Second, framework: true}},
		"within ServiceTimeout":    {properties: []any{"ServiceTimeout", 3}},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, tc.setup)
			w.front.Intercept(func(rw http.ResponseWriter, r *http.Request, next http.Handler) {
				if r.Method == http.MethodPatch && !aboutLedger(r.URL.Path) {
					next.ServeHTTP(httptest.NewRecorder(), r)
					<-r.Context().Done()
					return
				}
				next.ServeHTTP(rw, r)
			})
			reason := w.refuse(with(w.manifest(configMap("a", "1")), tc.properties...))
			require.Contains(t, reason, "timed out after")
			require.Contains(t, reason, "ConfigMap "+w.name+"/a: applying")
			require.Equal(t, "gone", w.value("a"), "the write whose reply never came is rolled back")
		})
	}
}

func TestLongReasonKeepsItsCause(t *testing.T) {
	inBothModes(t, func(t *testing.T, s setup) {
		w := newWorld(t, s)
		var objects []string
		for i := range 40 {
			objects = append(objects, configMap(fmt.Sprint(strings.Repeat("x", 200), i), "1"))
			w.create(objects[i])
		}
		reason := w.refuse(w.manifest(objects...))
		require.Contains(t, reason, "already exists; set Overwrite")
		require.Regexp(t, `\(and \d+ more\)`, reason)
	})
}

func TestModeSetting(t *testing.T) {
	w := newWorld(t, setup{env: []string{"CFNKUBE_MODE=framework"}})
	_, err := w.Provider.Send(t.Context(), w.event("Create", w.manifest(), ""))
	require.ErrorContains(t, err, "sent 0 answers")
}

func TestFaultsAreRiddenOut(t *testing.T) {
	status := func(code int) func(http.ResponseWriter, *http.Request, http.Handler) {
		return func(rw http.ResponseWriter, _ *http.Request, _ http.Handler) { http.Error(rw, "injected", code) }
	}
	for name, fault := range map[string]func(http.ResponseWriter, *http.Request, http.Handler){
		"401": status(401), "403": status(403), "429": status(429), "500": status(500), "503": status(503),
		"a lost reply": func(_ http.ResponseWriter, r *http.Request, next http.Handler) {
			next.ServeHTTP(httptest.NewRecorder(), r)
			panic(http.ErrAbortHandler)
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, setup{env: patient})
			var seen sync.Map
			w.front.Intercept(func(rw http.ResponseWriter, r *http.Request, next http.Handler) {
				// Each kind of request fails every other time.
				count, _ := seen.LoadOrStore(r.Method+r.URL.Path, new(atomic.Int64))
				if n, _ := count.(*atomic.Int64); n.Add(1)%2 == 1 && !r.URL.Query().Has("watch") {
					fault(rw, r, next)
					return
				}
				next.ServeHTTP(rw, r)
			})
			w.deploy(w.manifest(configMap("a", "1"), configMap("b", "1")))
			w.deploy(w.manifest(configMap("a", "2")))
			require.Equal(t, []string{"2", "gone"}, []string{w.value("a"), w.value("b")})
			w.destroy()
			require.Equal(t, "gone", w.value("a"))
		})
	}
}

func TestThrottledAWSIsRiddenOut(t *testing.T) {
	w := newWorld(t, setup{env: patient})
	faults := []*localaws.Error{{Status: 429, Code: "TooManyRequestsException"}, {Status: 400, Code: "Throttling"}, {Status: 403, Code: "AccessDenied"}, {Status: 500, Code: "ServerException"}}
	defer box.AWS.Fail(func(call localaws.Call) (err *localaws.Error) {
		if strings.HasSuffix(call.Resource, "/"+w.name) && len(faults) > 0 {
			err, faults = faults[0], faults[1:]
		}
		return err
	})()
	w.deploy(w.manifest(configMap("a", "1")))
	require.Equal(t, 5, w.awsCalls("eks:DescribeCluster"))
}

func TestWhatIsNotThereYetIsWaitedFor(t *testing.T) {
	inner := `{apiVersion: v1, kind: ConfigMap, metadata: {name: a, namespace: $NS-late}}`
	isPatch := func(r *http.Request) bool { return r.Method == http.MethodPatch }
	t.Run("a namespace", func(t *testing.T) {
		w := newWorld(t, setup{env: patient})
		w.when(isPatch, func() { w.create(namespace("$NS-late")) })
		w.deploy(w.manifest(inner))
		require.NotNil(t, w.get(inner))
	})
	t.Run("a kind", func(t *testing.T) {
		w := newWorld(t, setup{env: patient})
		w.when(func(r *http.Request) bool { return strings.HasSuffix(r.URL.Path, "example.com") }, func() { w.create(widgetCRD) })
		w.deploy(w.manifest(widget("v1", "")))
		require.NotNil(t, w.get(widget("v1", "")))
	})
	t.Run("a webhook", func(t *testing.T) {
		w := newWorld(t, setup{env: patient})
		w.enforce(deadWebhook)
		w.when(isPatch, func() { w.remove(deadWebhook) })
		w.deploy(w.manifest(configMap("a", "1")))
		require.Equal(t, "1", w.value("a"))
	})
	t.Run("but not for ever", func(t *testing.T) {
		w := newWorld(t)
		require.Contains(t, w.refuse(w.manifest(inner)), `namespaces "`+w.name+`-late" not found; create the namespace`)
		require.Contains(t, w.refuse(w.manifest(widget("v1", ""))), "install its CRD first")
		w.enforce(deadWebhook)
		require.Contains(t, w.refuse(w.manifest(configMap("a", "1"))), `failed calling webhook "dead.example.com"`)
	})
}

// enforce creates admission objects, and waits until they refuse ConfigMaps in the namespace.
func (w *world) enforce(objects ...string) {
	for _, text := range objects {
		w.create(text)
	}
	probe := w.object(configMap("probe", "x"))
	eventually(w.t, func() bool {
		_, err := w.resource(probe).Create(w.t.Context(), probe, metav1.CreateOptions{DryRun: []string{"All"}})
		return err != nil && (strings.Contains(err.Error(), "denied request") || strings.Contains(err.Error(), "failed calling webhook"))
	})
}

// echoingPolicy denies ConfigMaps, and repeats their value as it does.
func echoingPolicy(reason string) []string {
	return []string{
		`{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicy, metadata: {name: $NS}, spec: {
			matchConstraints: {namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: $NS}},
				resourceRules: [{apiGroups: [""], apiVersions: [v1], resources: [configmaps], operations: [CREATE, UPDATE]}]},
			validations: [{expression: "false", reason: ` + reason + `, messageExpression: "'we do not allow ' + object.data.v"}]}}`,
		`{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicyBinding, metadata: {name: $NS},
			spec: {policyName: $NS, validationActions: [Deny]}}`,
	}
}

func TestPolicyDenialFailsAtOnce(t *testing.T) {
	w := newWorld(t)
	w.enforce(echoingPolicy("Forbidden")...)
	requests := w.requests()
	require.Contains(t, w.refuse(w.manifest(configMap("a", "1"))), "we do not allow 1")
	require.Len(t, writesAmong(besideLedger(requests())), 1)
	require.Zero(t, w.inventories())
}

func TestGoneIsSuccess(t *testing.T) {
	for name, lose := range map[string]func(w *world){
		"the cluster": func(w *world) {
			w.front.Close()
			box.AWS.RemoveCluster(w.name)
		},
		"a DELETING cluster": func(w *world) {
			w.front.Close()
			box.AWS.EditCluster(w.name, func(c *localaws.Cluster) { c.Status = "DELETING" })
		},
		"the kind": func(w *world) {
			w.remove(widgetCRD)
			eventually(w.t, func() bool { return w.get(widgetCRD) == nil })
		},
		"the object": func(w *world) { w.remove(widget("v1", "")) },
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			w.deploy(named("Kind", w.manifest(widgetCRD)), w.manifest(widget("v1", "")))
			lose(w)
			require.NoError(t, w.Delete(t.Context()))
		})
	}
}

func TestRefusedDelete(t *testing.T) {
	start := func(t *testing.T, s setup, properties ...any) *world {
		w := newWorld(t, s)
		role := w.limitedRole(`[{apiGroups: ["", apps], resources: ["*"], verbs: [get, create, patch]}, {apiGroups: [""], resources: [configmaps], verbs: [delete]}]`)
		w.deploy(with(w.manifest(web, configMap("a", "1")), append(properties, "RoleArn", role)...))
		return w
	}
	t.Run("is reported with the rule that it lacks", func(t *testing.T) {
		w := start(t, setup{})
		require.Contains(t, w.refuseDestroy(), fmt.Sprintf(
			`bind IAM role %s to a Role in namespace %q with the rule {apiGroups: ["apps"], resources: ["deployments"], verbs: ["delete"]}`, w.role(), w.name))
	})
	t.Run("is ignored by the property", func(t *testing.T) {
		w := start(t, setup{}, "IgnoreDeleteErrors", true)
		w.destroy()
		require.Equal(t, "gone", w.value("a"))
		require.Contains(t, w.log(), "ignored a delete error")
	})
	t.Run("is ignored by the function's setting", func(t *testing.T) {
		w := start(t, setup{env: []string{"CFNKUBE_IGNORE_DELETE_ERRORS=true"}})
		w.destroy()
		require.NotNil(t, w.get(web))
	})
}

const planted = "hunter2-Pa55"

// requireDiscreet checks every reason and log line so far.
func (w *world) requireDiscreet() {
	w.t.Helper()
	seen := w.log()
	for _, step := range w.Steps {
		seen += step.Answer.Reason
	}
	for _, secret := range []string{planted, base64.StdEncoding.EncodeToString([]byte(planted)), "8675309", "k8s-aws-v1", "X-Amz-Signature"} {
		require.NotContains(w.t, seen, secret)
	}
}

func TestNoSecretInLogsOrReasons(t *testing.T) {
	w := newWorld(t)
	job := func(image string) string {
		return `{apiVersion: batch/v1, kind: Job, metadata: {name: job}, spec: {template: {spec: {restartPolicy: Never,
			containers: [{name: c, image: ` + image + `, env: [{name: PASSWORD, value: ` + planted + `}]}]}}}}`
	}
	w.deploy(w.manifest(job("one")))
	for object, field := range map[string]string{
		job("two"): "spec.template: Invalid value: field is immutable",
		`{apiVersion: v1, kind: Secret, metadata: {name: s}, stringData: {pin: 8675309}}`:                 ".stringData.pin",
		`{apiVersion: v1, kind: Secret, metadata: {name: s}, stringData: {k: {nested: ` + planted + `}}}`: ".stringData.k",
		`{apiVersion: v1, kind: Secret, metadata: {name: s, labels: {k: "` + planted + `!"}}}`:            "metadata.labels",
		deployment("", "imagePullPolicy: "+planted):                                                       "imagePullPolicy",
		deployment("", "args: "+planted):                                                                  ".args",
	} {
		require.Contains(t, w.refuse(w.manifest(object)), field)
	}
	w.refuse(with(w.manifest(), "Manifest", `[{"password": `+planted+`]`))
	w.enforce(echoingPolicy("Invalid")...)
	require.Contains(t, w.refuse(w.manifest(configMap("a", planted))), "we do not allow [hidden]")
	w.requireDiscreet()

	for _, line := range w.function.Log() {
		var entry struct {
			Stack, LogicalID string
			DurationMs       *int
		}
		require.NoError(t, json.Unmarshal([]byte(line), &entry), line)
		require.Equal(t, []any{w.ID, "App", true}, []any{entry.Stack, entry.LogicalID, entry.DurationMs != nil}, line)
	}
}
