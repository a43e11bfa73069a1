package model

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	ktypes "k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"

	"github.com/cfnkube/cfnkube/internal/sandbox/localaws"
)

// state is a thing as an administrator sees it. That of one that is not there has no uid.
type state struct {
	uid   string
	value string
	// marked says that it has the other party's edit.
	marked bool
}

// view is both clusters at one moment.
type view struct {
	states map[thing]state
	// records has the annotations, tags and Secrets about each thing.
	records map[thing]string
}

func (at site) client(cluster int, plural string) dynamic.NamespaceableResourceInterface {
	return at.admins[cluster].Resource(schema.GroupVersionResource{Version: "v1", Resource: plural})
}

func (at site) objects(th thing) dynamic.ResourceInterface {
	if th.kind == patch {
		return at.client(th.cluster, "serviceaccounts").Namespace(at.namespace)
	}
	return at.client(th.cluster, "configmaps").Namespace(at.namespace)
}

func (at site) observe(t require.TestingT) view {
	v := view{map[thing]state{}, map[thing]string{}}
	for cluster := range clusters {
		for _, plural := range []string{"configmaps", "serviceaccounts", "secrets"} {
			list, err := at.client(cluster, plural).Namespace(at.namespace).List(context.Background(), metav1.ListOptions{})
			require.NoError(t, err)
			for _, obj := range list.Items {
				v.add(cluster, obj)
			}
		}
		at.observeAddon(v, thing{addon, cluster, "coredns"})
	}
	return v
}

func (v view) add(cluster int, obj unstructured.Unstructured) {
	for _, th := range allThings() {
		if th.cluster != cluster || !slices.Contains(strings.Split(obj.GetName(), "."), th.name) {
			continue
		}
		if v.records[th] += fmt.Sprintln(obj.GetName(), obj.GetAnnotations()); obj.GetKind() == "Secret" {
			continue
		}
		var fields struct {
			Data             struct{ V string }
			ImagePullSecrets []struct{ Name string }
		}
		_ = json.Unmarshal([]byte(asJSON(obj.Object)), &fields)
		s := state{uid: string(obj.GetUID()), value: fields.Data.V, marked: obj.GetLabels()["theirs"] != ""}
		for _, secret := range fields.ImagePullSecrets {
			s.value += secret.Name
		}
		v.states[th] = s
	}
}

func (at site) observeAddon(v view, th thing) {
	live := box.AWS.Addon(at.clusterNames[th.cluster], th.name)
	if live.Name == "" {
		return
	}
	creates := slices.DeleteFunc(box.AWS.AddonRequests(at.clusterNames[th.cluster]), func(r localaws.AddonRequest) bool { return r.Action != "CreateAddon" })
	var values struct{ ComputeType string }
	_ = json.Unmarshal([]byte(live.Configuration), &values)
	v.states[th] = state{uid: fmt.Sprint(len(creates)), value: values.ComputeType, marked: live.Tags["theirs"] != ""}
	v.records[th] = fmt.Sprint(slices.Collect(maps.Keys(live.Tags)))
}

// inventories names those of a stack.
func (at site) inventories(t require.TestingT, stackID string) (found []string) {
	for cluster := range clusters {
		list, err := at.client(cluster, "configmaps").Namespace("default").List(context.Background(), metav1.ListOptions{})
		require.NoError(t, err)
		for _, obj := range list.Items {
			if obj.GetAnnotations()["cfnkube.io/stack"] == stackID {
				found = append(found, obj.GetAnnotations()["cfnkube.io/resource"])
			}
		}
	}
	return found
}

// makeForeign puts a thing in place as another party, instead of any that is there, and returns its uid.
func (at site) makeForeign(th thing) (string, error) {
	obj := configMap(at.namespace, th.name, "theirs")
	if th.kind == patch {
		obj = object{"apiVersion": "v1", "kind": "ServiceAccount", "metadata": object{"name": th.name}, "imagePullSecrets": []any{object{"name": "theirs"}}}
	}
	if err := at.objects(th).Delete(context.Background(), th.name, metav1.DeleteOptions{}); err != nil && !apierrors.IsNotFound(err) {
		return "", err
	}
	made, err := at.objects(th).Create(context.Background(), &unstructured.Unstructured{Object: obj}, metav1.CreateOptions{})
	if err != nil {
		return "", err
	}
	return string(made.GetUID()), nil
}

// mark edits an object as another party, and returns its uid.
func (at site) mark(th thing, n int) (string, error) {
	body := asJSON(object{"metadata": object{"labels": object{"theirs": fmt.Sprint(n)}}})
	edited, err := at.objects(th).Patch(context.Background(), th.name, ktypes.MergePatchType, []byte(body), metav1.PatchOptions{})
	if err != nil {
		return "", err
	}
	return string(edited.GetUID()), nil
}
