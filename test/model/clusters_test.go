package model

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	ktypes "k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
)

// state is a thing as an administrator sees it. That of one that is not there has no uid.
type state struct {
	uid   string
	value string
	// keys are the values that have left a key of their own in a ConfigMap.
	keys string
	// marked says that it has the other party's label.
	marked bool
	// release is the one that Helm's annotation names.
	release string
	// lists, revision and status describe a release.
	lists    string
	revision int
	status   string
	// broken says that an add-on has settings on which EKS fails.
	broken bool
	// oldLabel and newLabel are those of a patch target.
	oldLabel, newLabel string
}

func (s state) label(name string) string {
	return map[string]string{"old": s.oldLabel, "new": s.newLabel}[name]
}

// view is both clusters at one moment.
type view struct {
	states map[thing]state
	// records has the annotations, tags and Secrets about each thing.
	records map[thing]string
}

func (v view) has(th thing) bool { return v.states[th].uid != "" }

// installedWith returns the releases that list an object.
func (v view) installedWith(th thing) []thing {
	return where(allThings, func(release thing) bool {
		return release.kind == chart && release.cluster == th.cluster && slices.Contains(strings.Fields(v.states[release].lists), th.name)
	})
}

const (
	webhooks    = "validatingwebhookconfigurations"
	budgets     = "poddisruptionbudgets"
	deployments = "deployments"
)

var groups = map[string]string{webhooks: "admissionregistration.k8s.io", budgets: "policy", deployments: "apps"}

// collection is the objects of one kind in one place.
type collection struct {
	cluster           int
	namespace, plural string
}

func (at site) collectionOf(th thing) collection {
	c := collection{th.cluster, at.namespace, "configmaps"}
	switch {
	case th.kind == patch:
		c.plural = "serviceaccounts"
	case th.name == budget:
		c.plural = budgets
	}
	return c
}

// item is as much of an object as the model reads.
type item struct {
	Metadata struct {
		Name, UID           string
		Labels, Annotations map[string]string
	}
	Data             map[string]string
	ImagePullSecrets []struct{ Name string }
}

// listings keep each collection until someone writes to it, since most events touch only one or two.
type listings struct {
	mu    sync.Mutex
	items map[collection][]item
}

func (l *listings) forget(c collection) {
	l.mu.Lock()
	defer l.mu.Unlock()
	delete(l.items, c)
}

func (at site) list(t require.TestingT, c collection) []item {
	at.listings.mu.Lock()
	defer at.listings.mu.Unlock()
	if items, ok := at.listings.items[c]; ok {
		return items
	}
	path := "/api/v1"
	if groups[c.plural] != "" {
		path = "/apis/" + groups[c.plural] + "/v1"
	}
	if c.plural == webhooks {
		path += "/" + webhooks + "?fieldSelector=metadata.name=" + at.namespace
	} else {
		path += "/namespaces/" + c.namespace + "/" + c.plural
	}
	req, err := http.NewRequest(http.MethodGet, clusters[c.cluster].Config.Host+path, nil)
	require.NoError(t, err)
	if c.plural == "secrets" {
		req.Header.Set("Accept", "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1")
	}
	resp, err := at.readers[c.cluster].Do(req)
	require.NoError(t, err)
	defer func() { _ = resp.Body.Close() }()
	require.Equal(t, http.StatusOK, resp.StatusCode)
	var list struct{ Items []item }
	require.NoError(t, json.NewDecoder(resp.Body).Decode(&list))
	at.listings.items[c] = list.Items
	return list.Items
}

func (at site) observe(t require.TestingT) view {
	v := view{map[thing]state{}, map[thing]string{}}
	for cluster := range clusters {
		for _, plural := range []string{"configmaps", "serviceaccounts", budgets} {
			for _, obj := range at.list(t, collection{cluster, at.namespace, plural}) {
				v.addObject(thingNamed(cluster, obj.Metadata.Name), obj)
			}
		}
		for _, secret := range at.list(t, collection{cluster, at.namespace, "secrets"}) {
			v.addSecret(releaseOf(cluster, secret), secret)
		}
		at.observeAddon(v, thing{addon, cluster, "coredns"})
	}
	return v
}

func (v view) addObject(th thing, obj item) {
	meta := obj.Metadata
	s := state{
		uid: meta.UID, value: cmp.Or(obj.Data["v"], meta.Labels["v"]), marked: meta.Labels["theirs"] != "", lists: obj.Data["lists"],
		release: meta.Annotations["meta.helm.sh/release-name"], oldLabel: meta.Labels["old"], newLabel: meta.Labels["new"],
	}
	for _, key := range slices.Sorted(maps.Keys(obj.Data)) {
		if value, ok := strings.CutPrefix(key, "only-"); ok {
			s.keys = strings.TrimSpace(s.keys + " " + value)
		}
	}
	for _, secret := range obj.ImagePullSecrets {
		s.value += secret.Name
	}
	v.states[th], v.records[th] = s, fmt.Sprintln(meta.Name, meta.Annotations)
}

// releaseOf goes by the Secret's name, which has that of its release.
func releaseOf(cluster int, secret item) thing {
	_, rest, _ := strings.Cut(secret.Metadata.Name, ".release.v1.")
	name, _, _ := strings.Cut(rest, ".")
	return thing{chart, cluster, name}
}

func (v view) addSecret(release thing, secret item) {
	v.records[release] += fmt.Sprintln(secret.Metadata.Name, secret.Metadata.Annotations)
	s := v.states[release]
	if revision, _ := strconv.Atoi(secret.Metadata.Labels["version"]); revision > s.revision {
		s.revision, s.status = revision, secret.Metadata.Labels["status"]
		v.states[release] = s
	}
}

func (at site) observeAddon(v view, th thing) {
	live := box.AWS.Addon(at.clusterNames[th.cluster], th.name)
	if live.Name == "" {
		return
	}
	var values struct{ ComputeType string }
	_ = json.Unmarshal([]byte(live.Configuration), &values)
	v.states[th] = state{uid: fmt.Sprint(at.addonsMade[th.cluster].Load()), value: values.ComputeType, broken: isBroken(live.Configuration)}
	v.records[th] = fmt.Sprint(live.Tags)
}

// ledger is the ConfigMap that a manifest has to itself.
type ledger struct {
	cluster        int
	name, resource string
}

// ledgers lists those of a stack.
func (at site) ledgers(t require.TestingT, stackID string) (found []ledger) {
	for cluster := range clusters {
		for _, obj := range at.list(t, collection{cluster, "default", "configmaps"}) {
			if obj.Metadata.Annotations["cfnkube.io/stack"] == stackID {
				found = append(found, ledger{cluster, obj.Metadata.Name, obj.Metadata.Annotations["cfnkube.io/resource"]})
			}
		}
	}
	return found
}

// client is an administrator's, for reading and writing past the front.
func (r *rig) client(c collection) dynamic.ResourceInterface {
	r.listings.forget(c)
	resource := schema.GroupVersionResource{Group: groups[c.plural], Version: "v1", Resource: c.plural}
	return r.admins[c.cluster].Resource(resource).Namespace(c.namespace)
}

func uidOf(obj *unstructured.Unstructured, err error) (string, error) {
	if err != nil {
		return "", err
	}
	return string(obj.GetUID()), nil
}

// create makes an object as kubectl would, and returns its uid.
func (r *rig) create(c collection, obj object) (string, error) {
	options := metav1.CreateOptions{FieldManager: "kubectl-create"}
	return uidOf(r.client(c).Create(context.Background(), &unstructured.Unstructured{Object: obj}, options))
}

// merge patches an object, and returns its uid.
func (r *rig) merge(c collection, name string, fields object, subresource ...string) (string, error) {
	body := []byte(asJSON(fields))
	return uidOf(r.client(c).Patch(context.Background(), name, ktypes.MergePatchType, body, metav1.PatchOptions{}, subresource...))
}

// makeForeign puts a thing in place as another party, and returns its uid.
func (at site) makeForeign(th thing) (string, error) {
	obj := at.configMap(th.name, "theirs")
	if th.kind == patch {
		obj = at.object("v1", "ServiceAccount", th.name, object{"imagePullSecrets": []any{object{"name": "theirs"}}})
		obj["metadata"].(object)["labels"] = object{"old": startingLabels["old"], "other": "theirs"}
	}
	return at.create(at.collectionOf(th), obj)
}

// backUp returns an object as a backup has it: with its labels and annotations, and without what the server added.
func (r *rig) backUp(c collection, name string) (*unstructured.Unstructured, error) {
	obj, err := r.client(c).Get(context.Background(), name, metav1.GetOptions{})
	if err == nil {
		obj.SetUID("")
		obj.SetResourceVersion("")
		obj.SetManagedFields(nil)
	}
	return obj, err
}

func (r *rig) restore(c collection, obj *unstructured.Unstructured) (string, error) {
	return uidOf(r.client(c).Create(context.Background(), obj, metav1.CreateOptions{FieldManager: "backup"}))
}
