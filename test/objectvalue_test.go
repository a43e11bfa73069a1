package test

import (
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/cfnkube/cfnkube/internal/sandbox/cfn"
	"github.com/cfnkube/cfnkube/pkg/kube"
)

func (w *world) objectValue(kind, name, path string) cfn.Resource {
	return cfn.Resource{Name: "App", Type: "Custom::KubernetesObjectValue", Properties: cfn.Properties{
		"ClusterName": w.name, "ObjectType": kind, "ObjectName": name, "ObjectNamespace": w.name, "JsonPath": path, "TimeoutSeconds": 0,
	}}
}

func (w *world) urlValue(url string) cfn.Resource {
	return with(w.objectValue("", "", ""), "ObjectNamespace", nil, "NonResourceUrl", url)
}

func (w *world) read(r cfn.Resource) string {
	w.t.Helper()
	w.deploy(r)
	return w.Answer(r.Name).Data["Value"]
}

const loadBalancer = `{apiVersion: v1, kind: Service, metadata: {name: lb, annotations: {example.com/note: "<a> & 'b' "}},
	spec: {type: LoadBalancer, selector: {app: web}, ports: [{name: http, port: 80}, {name: https, port: 443}]}}`

func TestObjectValueIsWhatKubectlPrints(t *testing.T) {
	w := newWorld(t, small)
	w.create(loadBalancer)
	kubectl, lookErr := exec.LookPath("kubectl")
	if lookErr != nil {
		t.Log("kubectl is not on PATH, so only the recorded values are compared")
	}
	for path, want := range map[string]string{
		`{.spec.ports[0].port}`:                     "80",
		`{.spec.ports[?(@.name=="https")].port}`:    "443",
		`{.spec.ports[*].name}`:                     "http https",
		`{.metadata.annotations.example\.com/note}`: "<a> & 'b' ",
		`{.metadata.annotations}`:                   `{"example.com/note":"\u003ca\u003e \u0026 'b' "}`,
		`{.spec.ipFamilies}`:                        `["IPv4"]`,
		`{.metadata.name}:{.spec.ports[-1:].port}`:  "lb:443",
		`{range .spec.ports[*]}{.name}{"\n"}{end}`:  "http\nhttps\n",
		`https://{.metadata.name}`:                  "https://lb",
	} {
		require.Equal(t, want, w.read(w.objectValue("service", "lb", path)), path)
		if strings.HasPrefix(path, "{.") {
			require.Equal(t, want, w.read(w.objectValue("service", "lb", path[1:len(path)-1])), "without braces: %s", path)
		}
		if lookErr == nil {
			out, err := exec.CommandContext(t.Context(), kubectl, "--kubeconfig", box.Cluster.Kubeconfig, "--cache-dir", t.TempDir(),
				"-n", w.name, "get", "service", "lb", "-o", "jsonpath="+path).Output()
			require.NoError(t, err)
			require.Equal(t, want, string(out), path)
		}
	}
}

func TestObjectValueLife(t *testing.T) {
	inBothModes(t, func(t *testing.T, s setup) {
		w := newWorld(t, s)
		w.create(configMap("a", "1"))
		w.create(configMap("b", "2"))
		value := func(name string) cfn.Resource {
			r := w.objectValue("cm", name, ".data.v")
			r.Type = "Custom::AWSCDK-EKS-KubernetesObjectValue"
			return r
		}
		w.refuse(value("absent"))
		w.Import(value("a"), cdkID)
		require.Equal(t, "2", w.read(value("b")))
		w.refuse(value("absent"))
		require.Equal(t, []string{"2", cdkID}, []string{w.Answer("App").Data["Value"], w.Answer("App").PhysicalResourceID})
		requests := w.requests()
		w.destroy()
		require.Empty(t, requests())
	})
}

func TestObjectValueWaits(t *testing.T) {
	for name, verbs := range map[string]string{"by watching": "get, watch", "by polling where it may only get": "get"} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, small)
			role := w.limitedRole(`[{apiGroups: [""], resources: [services], verbs: [` + verbs + `]}]`)
			w.when(watching, func() {
				w.create(loadBalancer)
				w.edit(loadBalancer, `{status: {loadBalancer: {ingress: [{hostname: lb.example.com}]}}}`, "status")
			})
			r := w.objectValue("svc", "lb", ".status.loadBalancer.ingress[0].hostname")
			require.Equal(t, "lb.example.com", w.read(with(r, "RoleArn", role, "TimeoutSeconds", nil)))
		})
	}
}

func TestObjectValueFailuresAreExplained(t *testing.T) {
	w := newWorld(t, small)
	w.create(loadBalancer)
	w.create(configMap("big", strings.Repeat("x", 4000)))
	w.create(`{apiVersion: v1, kind: Secret, metadata: {name: s}, stringData: {tls.key: ` + planted + `}, data: {binary: /w==}}`)
	for want, r := range map[string]cfn.Resource{
		"/absent: waiting for a value (TimeoutSeconds is 1): it does not exist": with(w.objectValue("svc", "absent", ".spec"), "TimeoutSeconds", 1),
		"has no value: .status.loadBalancer is empty":                           w.objectValue("svc", "lb", ".status.loadBalancer.ingress[0].hostname"),
		"has no value: .spec.ports is a list of 2":                              w.objectValue("svc", "lb", ".spec.ports[7].port"),
		"has no value: .data has the keys binary, tls.key":                      w.objectValue("secret", "s", `.data.tls\.crt`),
		"is a single value":                      w.objectValue("secret", "s", `.data.tls\.key[?(@.a=="b")]`),
		"JsonPath does not parse":                with(w.objectValue("svc", "lb", ".spec.ports[0"), "TimeoutSeconds", nil),
		"must follow a dot":                      with(w.objectValue("svc", "lb", "spec.type"), "TimeoutSeconds", nil),
		"4096-byte limit":                        w.objectValue("cm", "big", ".data.v"),
		"is binary":                              with(w.objectValue("secret", "s", ".data.binary"), "DecodeBase64", true),
		"is not base64":                          with(w.objectValue("svc", "lb", ".metadata.name"), "DecodeBase64", true),
		`"servce" (the nearest is service)`:      w.objectValue("servce", "lb", ".spec"),
		"ObjectType is required; ObjectName is ": w.objectValue("", "", ".spec"),
		"NonResourceUrl excludes":                with(w.urlValue("/version"), "ObjectName", "lb"),
		"/healthz: its reply is not JSON":        with(w.urlValue("/healthz"), "JsonPath", ".a"),
		`to a ClusterRole with the rule {nonResourceURLs: ["/metrics"], verbs: ["get"]}`: with(w.urlValue("/metrics"), "RoleArn", w.role("nobody")),
	} {
		require.Contains(t, w.refuse(r), want)
	}
	requests := w.requests()
	for _, url := range []string{"https://example.invalid/", "//example.invalid/", "version", "/api/v1/namespaces/x/secrets/s", "/version/../api/v1/secrets", "/%61pi/v1/secrets"} {
		require.Contains(t, w.refuse(w.urlValue(url)), "NonResourceUrl must be a path", url)
	}
	require.Empty(t, requests())
	w.requireDiscreet()
}

func TestObjectValueSources(t *testing.T) {
	w := newWorld(t, small)
	w.create(deployment("replicas: 3", ""))
	w.create(`{apiVersion: v1, kind: Secret, metadata: {name: s}, stringData: {k: ` + planted + `}}`)
	require.Equal(t, planted, w.read(with(w.objectValue("secrets", "s", ".data.k"), "DecodeBase64", true)))
	require.True(t, w.Answer("App").NoEcho)
	require.Equal(t, "Scale 3", w.read(with(w.objectValue("deploy", "web", "{.kind} {.spec.replicas}"), "Subresource", "scale")))
	require.False(t, w.Answer("App").NoEcho)
	require.Equal(t, "Active", w.read(w.objectValue("NS", w.name, ".status.phase")))
	require.Equal(t, "ok", w.read(w.urlValue("/healthz")))
	require.Contains(t, w.read(w.urlValue("/livez?verbose")), "ping ok")
	require.Equal(t, "1", w.read(with(w.urlValue("/version"), "JsonPath", ".major")))
	w.requireDiscreet()
}

func TestNamesResolveAsInKubectl(t *testing.T) {
	w := newWorld(t)
	w.create(`{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: services.$NS.example.com},
		spec: {group: $NS.example.com, scope: Cluster, names: {kind: Service, plural: services, shortNames: [$NS, pod]}, versions: [` + crdVersion("v1", true, true, "") + `]}}`)
	client, err := kube.New(box.Cluster.Config, kube.Options{})
	require.NoError(t, err)
	eventually(t, func() bool { _, err := client.Lookup(t.Context(), w.name, ""); return err == nil })
	custom := "Service." + w.name + ".example.com v1"
	for name, want := range map[string]string{
		"DEPLOY": "Deployment.apps v1", "deploy.apps": "Deployment.apps v1", "Deployment.v1.apps": "Deployment.apps v1", "pods.v1.": "Pod v1",
		"hpa": "HorizontalPodAutoscaler.autoscaling v2", "hpa.v1.autoscaling": "HorizontalPodAutoscaler.autoscaling v1",
		"events": "Event v1", "events.events.k8s.io": "Event.events.k8s.io v1", "storageclass.storage": "StorageClass.storage.k8s.io v1",
		"service": "Service v1", "pod": "Pod v1", w.name: custom, "service." + w.name + ".example.com": custom,
	} {
		got, err := client.Lookup(t.Context(), name, "")
		require.NoError(t, err)
		require.Equal(t, want, got.GroupKind().String()+" "+got.Version, name)
	}
}

func TestEveryListedAPIResourceResolves(t *testing.T) {
	table, err := os.ReadFile(shared(t, "api-resources.tsv"))
	require.NoError(t, err)
	client, err := kube.New(box.Cluster.Config, kube.Options{})
	require.NoError(t, err)
	rows := strings.Split(strings.TrimRight(string(table), "\n"), "\n")[1:]
	require.NotEmpty(t, rows)
	for _, row := range rows {
		group, plural, _ := strings.Cut(row, "\t")
		for _, name := range []string{plural, strings.TrimSuffix(plural+"."+group, ".")} {
			got, err := client.Lookup(t.Context(), name, "")
			require.NoError(t, err)
			require.Equal(t, []string{group, plural}, []string{got.Group, got.Plural})
		}
	}
}
