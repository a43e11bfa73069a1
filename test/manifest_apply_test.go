package test

import (
	"encoding/base64"
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestOneApplyManagerAndOthersFieldsSurvive(t *testing.T) {
	w := newWorld(t)
	w.deploy(w.manifest(deployment("minReadySeconds: 1, paused: true", "")))
	managers := w.get(web).GetManagedFields()
	require.Len(t, managers, 1)
	require.Equal(t, "cfnkube", managers[0].Manager)
	require.Equal(t, metav1.ManagedFieldsOperationApply, managers[0].Operation)

	w.edit(web, `{spec: {replicas: 7, minReadySeconds: 9}}`)
	w.deploy(w.manifest(deployment("minReadySeconds: 2", "")))
	require.EqualValues(t, 7, w.field(web, "spec", "replicas"))
	require.EqualValues(t, 2, w.field(web, "spec", "minReadySeconds"))
	require.Nil(t, w.field(web, "spec", "paused"))
}

func TestIntegersAndTextArriveExactly(t *testing.T) {
	w := newWorld(t)
	data := map[string]string{
		"yes": "no", "octal": "01234", "exponent": "1e3", "shell": "${HOME} $(id) `x` <&>", "lines": " a\r\n\tb \n", "empty": "",
		"unicode": "é😀\u2028\u00a0", "controls": "\x00\x1b\x7f\u0080 \u0085 \u009f\ufeff\uffff",
	}
	encoded, err := json.Marshal(data)
	require.NoError(t, err)
	texts := `{"apiVersion":"v1","kind":"ConfigMap","metadata":{"name":"a"},"data":` + string(encoded) + `}`
	w.deploy(w.manifest(texts, widgetCRD, widget("v1", "size: 9007199254740993")))
	require.JSONEq(t, string(encoded), w.json(texts, "data"))
	require.Equal(t, int64(9007199254740993), w.field(widget("v1", ""), "spec", "size"))
}

func TestUnknownFields(t *testing.T) {
	typos := []string{
		deployment("replica: 2, other.typo: 1", `imagee: x, ports: [{containerPort: 80, nam: http}, {containerPort: 80, protocol: UDP, name: dns}]`),
		widgetCRD, widget("v1", "size: 1, colour: red"),
	}
	t.Run("are refused without a retry", func(t *testing.T) {
		w := newWorld(t, setup{env: patient})
		requests := w.requests()
		require.Contains(t, w.refuse(w.manifest(deployment("replica: 2", ""))), "Deployment "+w.name+"/web: applying: .spec.replica: unknown field")
		require.Len(t, writesAmong(besideLedger(requests())), 1)
		require.Contains(t, w.refuse(w.manifest(typos[1:]...)), ".spec.colour: unknown field")
	})
	t.Run("are dropped under SkipValidation", func(t *testing.T) {
		w := newWorld(t)
		w.deploy(with(w.manifest(typos...), "SkipValidation", true))
		w.deploy(with(w.manifest(append(typos, configMap("a", "1"))...), "SkipValidation", true))
		require.JSONEq(t, `[{"containerPort":80,"protocol":"TCP"},{"containerPort":80,"protocol":"UDP","name":"dns"}]`, w.json(web, container("ports")...))
		require.JSONEq(t, `{"size":1}`, w.json(widget("v1", ""), "spec"))
	})
}

func TestMalformedValuesFailWithoutARetry(t *testing.T) {
	for name, tc := range map[string]struct{ object, want string }{
		"text for a number": {deployment(`replicas: "two"`, ""), ".spec.replicas"},
		"a number for text": {deployment("", `env: [{name: A, value: 80}]`), ".value"},
		"a bad quantity":    {deployment("", `resources: {limits: {cpu: lots}}`), "quantities must match"},
		"bad base64":        {`{apiVersion: v1, kind: Secret, metadata: {name: s}, data: {k: "!!"}}`, "base64"},
		"a number too big":  {deployment(`replicas: 99999999999`, ""), "replicas"},
		"a bad time":        {`{apiVersion: coordination.k8s.io/v1, kind: Lease, metadata: {name: l}, spec: {renewTime: soon}}`, "parsing time"},
		"a missing key":     {deployment("", `env: [{value: x}]`), "env"},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			requests := w.requests()
			require.Contains(t, w.refuse(w.manifest(tc.object)), tc.want)
			require.LessOrEqual(t, len(writesAmong(besideLedger(requests()))), 1)
		})
	}
}

func TestRepeatedEnvNamesAndPorts(t *testing.T) {
	w := newWorld(t)
	repeats := func(spec, last string) string {
		return deployment(spec, `env: [{name: A, value: "1"}, {name: B, value: $(A)}, {name: A, value: "`+last+`"}],
			ports: [{containerPort: 80, name: one}, {containerPort: 80, name: two}]`)
	}
	env := func(last string) string {
		return `[{"name":"A","value":"1"},{"name":"B","value":"$(A)"},{"name":"A","value":"` + last + `"}]`
	}
	w.deploy(w.manifest(repeats("minReadySeconds: 5", "2")))
	require.JSONEq(t, env("2"), w.json(web, container("env")...))

	w.edit(web, `{spec: {revisionHistoryLimit: 3}}`)
	w.deploy(w.manifest(repeats("", "3")))
	require.JSONEq(t, env("3"), w.json(web, container("env")...))
	require.Len(t, w.field(web, container("ports")...), 2)
	require.Nil(t, w.field(web, "spec", "minReadySeconds"))
	require.EqualValues(t, 3, w.field(web, "spec", "revisionHistoryLimit"))

	w.deploy(w.manifest(deployment("", `env: [{name: C, value: "4"}]`)))
	require.JSONEq(t, `[{"name":"C","value":"4"}]`, w.json(web, container("env")...))
	require.Nil(t, w.field(web, container("ports")...))

	w.deploy(w.manifest(repeats("", "5")))
	require.JSONEq(t, env("5"), w.json(web, container("env")...))
	w.deploy(w.manifest(deployment("", `env: [{name: A, value: "6"}]`)))
	require.JSONEq(t, `[{"name":"A","value":"6"}]`, w.json(web, container("env")...))
	w.destroy()
	require.Nil(t, w.get(web))
}

func TestRemovedStringDataKeyGoes(t *testing.T) {
	w := newWorld(t)
	secret := func(rest string) string { return `{apiVersion: v1, kind: Secret, metadata: {name: s}, ` + rest + `}` }
	w.deploy(w.manifest(secret(`stringData: {a: one, b: two}`)))
	w.deploy(w.manifest(secret(`data: {a: bG9zZXM=}, stringData: {a: wins}`)))
	require.JSONEq(t, `{"a":"`+base64.StdEncoding.EncodeToString([]byte("wins"))+`"}`, w.json(secret(""), "data"))
}

func TestSwitchOfStrategy(t *testing.T) {
	w := newWorld(t)
	statefulSet := func(spec string) string {
		return `{apiVersion: apps/v1, kind: StatefulSet, metadata: {name: db}, spec: {serviceName: db, selector: {matchLabels: {app: db}},
			template: {metadata: {labels: {app: db}}, spec: {containers: [{name: db, image: db}]}}, ` + spec + `}}`
	}
	w.deploy(w.manifest(web, statefulSet("")))
	switched := w.manifest(deployment("strategy: {type: Recreate}", ""), statefulSet("updateStrategy: {type: OnDelete}"))
	w.rollBack(switched)
	require.Equal(t, "RollingUpdate", w.field(web, "spec", "strategy", "type"))
	w.deploy(switched)
	require.JSONEq(t, `{"type":"Recreate"}`, w.json(web, "spec", "strategy"))
	require.JSONEq(t, `{"type":"OnDelete"}`, w.json(statefulSet(""), "spec", "updateStrategy"))
}

func TestFieldsThatOthersFillInSurvivePlaceholders(t *testing.T) {
	w := newWorld(t)
	aggregate := `{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: $NS}, rules: [],
		aggregationRule: {clusterRoleSelectors: [{matchLabels: {part-of: $NS}}]}}`
	part := `{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: $NS-part, labels: {part-of: $NS}},
		rules: [{apiGroups: [""], resources: [pods], verbs: [get]}]}`
	webhook := func(ca string) string {
		return `{name: idle.example.com, admissionReviewVersions: [v1], sideEffects: None, clientConfig: {url: "https://127.0.0.1:1/", caBundle: ` + ca + `}}`
	}
	config := `{apiVersion: admissionregistration.k8s.io/v1, kind: MutatingWebhookConfiguration, metadata: {name: $NS}, webhooks: [` + webhook("Cg==") + `]}`
	w.deploy(w.manifest(aggregate, part, config))
	injected := base64.StdEncoding.EncodeToString(box.Cluster.Config.CAData)
	w.edit(config, `{webhooks: [`+webhook(injected)+`]}`)
	eventually(t, func() bool { return w.field(aggregate, "rules") != nil })

	w.deploy(w.manifest(aggregate, part, config, configMap("a", "1")))
	require.Equal(t, injected, w.field(config, "webhooks", 0, "clientConfig", "caBundle"))
	require.Len(t, w.field(aggregate, "rules"), 1)
	for _, entry := range w.get(aggregate).GetManagedFields() {
		if entry.Manager == "cfnkube" {
			require.NotContains(t, entry.FieldsV1.GetRawString(), "f:rules")
		}
	}
}

func TestCRDVersionThatAddsADefaultedField(t *testing.T) {
	w := newWorld(t)
	w.deploy(w.manifest(widgetCRD, widget("v1", "size: 1")))
	w.edit(widget("v1", ""), `{metadata: {labels: {seen: "yes"}}}`)
	both := crd(crdVersion("v1", true, false, "") + "," + crdVersion("v2", true, true, "mode: {type: string, default: auto}"))
	uid := w.get(widget("v1", "")).GetUID()
	w.deploy(w.manifest(both, widget("v2", "size: 2")))
	w.deploy(w.manifest(both, widget("v2", "mode: manual")))
	require.JSONEq(t, `{"mode":"manual"}`, w.json(widget("v2", ""), "spec"))
	require.Equal(t, uid, w.get(widget("v2", "")).GetUID())
}

func TestObjectPastedFromKubectlGet(t *testing.T) {
	w := newWorld(t)
	w.otherStack().deploy(w.manifest(configMap("original", "1")))
	pasted := w.get(configMap("original", ""))
	pasted.SetName("copy")
	text, err := json.Marshal(pasted.Object)
	require.NoError(t, err)
	w.deploy(w.manifest(string(text)))
	require.Equal(t, "1", w.value("copy"))
	w.destroy()
	require.Equal(t, "gone", w.value("copy"))
}

func TestNulls(t *testing.T) {
	w := newWorld(t)
	objects := []string{
		`{apiVersion: v1, kind: ConfigMap, metadata: {name: a, annotations: null, labels: null, creationTimestamp: null}, data: null}`,
		deployment("replicas: null", "env: null"), widgetCRD, widget("v1", "size: null"),
	}
	w.deploy(w.manifest(objects...))
	require.EqualValues(t, 1, w.field(web, "spec", "replicas"))
	require.JSONEq(t, `{}`, w.json(widget("v1", ""), "spec"))
}
