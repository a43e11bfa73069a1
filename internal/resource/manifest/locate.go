package manifest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/cfnkube/cfnkube/internal/parallel"
	"github.com/cfnkube/cfnkube/pkg/kube"
)

// locate finds and reads the objects to apply. Each kind must be served as written, by the cluster
// or by a CRD among the objects. One that the cluster does not serve is marked, since a rollback must get past it.
func locate(ctx context.Context, client *kube.Client, objects []*unstructured.Unstructured) ([]*item, error) {
	items := make([]*item, len(objects))
	crds := map[schema.GroupKind]*item{}
	for i, obj := range objects {
		items[i] = &item{desired: obj}
		items[i].controls, _ = controlsOf(obj) // parsing has told of its mistakes
		if obj.GroupVersionKind().GroupKind() == crdKind {
			crds[definedKind(obj)] = items[i]
		}
	}
	for _, it := range items {
		it.definedBy = crds[it.desired.GroupVersionKind().GroupKind()]
	}
	var mu sync.Mutex
	unserved := map[schema.GroupVersionKind]substitute{}
	err := readAll(ctx, client, items, func(ctx context.Context, it *item) (kube.Resource, error) {
		if it.definedBy != nil {
			return definedResource(it.definedBy.desired, it.desired.GroupVersionKind())
		}
		gvk := it.desired.GroupVersionKind()
		mu.Lock()
		found, known := unserved[gvk]
		mu.Unlock()
		if known {
			return found.Resource, nil
		}
		resource, err := client.Resolve(ctx, gvk)
		if served, lacks := servedInstead(ctx, client, gvk, err); lacks {
			mu.Lock()
			defer mu.Unlock()
			unserved[gvk] = substitute{served, fmt.Errorf("%s %s: %w", gvk.Kind, it.desired.GetName(), err)}
			return served, nil
		}
		return resource, err
	})
	if err != nil {
		return nil, err
	}
	for _, it := range items {
		it.unserved = unserved[it.desired.GroupVersionKind()].err
	}
	return items, nil
}

// substitute is the version of a kind that is served in place of a listed one. Without a Plural there is none.
type substitute struct {
	kube.Resource
	err error
}

// servedInstead reports whether resolving a kind failed because the cluster has it in another version, or in none.
func servedInstead(ctx context.Context, client *kube.Client, gvk schema.GroupVersionKind, resolving error) (kube.Resource, bool) {
	switch {
	case resolving == nil || ctx.Err() != nil:
		return kube.Resource{}, false
	case errors.Is(resolving, kube.ErrNoKind):
		return kube.Resource{GroupVersionKind: gvk, Namespaced: true}, true
	}
	served, err := client.Find(ctx, gvk)
	return served, err == nil && served.GroupVersionKind != gvk
}

// withoutRepeats keeps the last of the items that name one object, and returns those objects too.
func withoutRepeats(items []*item) (distinct []*item, repeated []kube.Ref) {
	seen := map[key]int{}
	for _, it := range slices.Backward(items) {
		switch seen[it.key()]++; seen[it.key()] {
		case 1:
			distinct = append(distinct, it)
		case 2:
			repeated = append(repeated, it.ref)
		}
	}
	slices.Reverse(distinct)
	slices.Reverse(repeated)
	return distinct, repeated
}

// itemsBefore are the objects of properties that are no longer wanted, for [locateOld].
func itemsBefore(objects []*unstructured.Unstructured) []*item {
	items := make([]*item, len(objects))
	for i, obj := range objects {
		items[i] = &item{desired: obj, listedBefore: true}
	}
	return items
}

func existing(items []*item) []*item {
	return slices.DeleteFunc(slices.Clone(items), func(it *item) bool { return it.live == nil })
}

// merge takes over what is known of the same object from another list.
func (it *item) merge(same *item) {
	it.listedBefore, it.inventoried = it.listedBefore || same.listedBefore, it.inventoried || same.inventoried
}

// locateOld finds and reads objects to let go of, in whatever version is served, and returns them beside an error too.
// One that is among the known ones is merged into that instead.
func locateOld(ctx context.Context, client *kube.Client, wanted, known []*item) ([]*item, error) {
	byKey := map[key]*item{}
	byUID := map[types.UID]*item{}
	for _, it := range known {
		byKey[it.key()] = it
		if it.live != nil {
			byUID[it.live.GetUID()] = it
		}
	}
	var items []*item
	for _, it := range wanted {
		kind, name := it.desired.GroupVersionKind().GroupKind(), it.desired.GetName()
		namespaced, clusterScoped := key{kind, cmp.Or(it.desired.GetNamespace(), "default"), name}, key{kind, "", name}
		if same := cmp.Or(byKey[namespaced], byKey[clusterScoped]); same != nil {
			same.merge(it)
		} else {
			items, byKey[namespaced] = append(items, it), it
		}
	}
	err := readAll(ctx, client, items, func(ctx context.Context, it *item) (kube.Resource, error) {
		resource, err := client.Find(ctx, it.desired.GroupVersionKind())
		if errors.Is(err, kube.ErrNoKind) {
			return kube.Resource{}, nil
		}
		return resource, err
	})

	return slices.DeleteFunc(items, func(it *item) bool {
		if it.live == nil {
			return false
		}
		// The uid gives away one object under two names: listed twice, or moved to another group.
		same, repeated := byUID[it.live.GetUID()]
		if repeated {
			same.merge(it)
		} else {
			byUID[it.live.GetUID()] = it
		}
		return repeated
	}), err
}

// readAll sets each item's ref and live object. It skips those for which resolve gives no resource.
func readAll(ctx context.Context, client *kube.Client, items []*item, resolve func(context.Context, *item) (kube.Resource, error)) error {
	kinds := byKind(items)
	// A read that finds its path gone renews what the client knows, which the second round takes up.
	for range 2 {
		resolveErr := parallel.All(ctx, kinds, func(ctx context.Context, same []*item) error {
			resource, err := resolve(ctx, same[0])
			if err != nil {
				return fmt.Errorf("%s %s: %w", same[0].desired.GetKind(), same[0].desired.GetName(), err)
			}
			for _, it := range same {
				it.unread = resource != it.ref.Resource && resource.Plural != ""
				it.ref = resource.Ref(it.desired.GetNamespace(), it.desired.GetName())
			}
			return nil
		})
		readErr := parallel.All(ctx, items, func(ctx context.Context, it *item) (err error) {
			if it.unread {
				it.live, err = client.Get(ctx, it.ref)
			}
			it.unread = false
			return err
		})
		if err := errors.Join(resolveErr, readErr); err != nil {
			return err
		}
	}
	return nil
}

// byKind groups items in the order in which their kinds first appear.
func byKind(items []*item) (kinds [][]*item) {
	index := map[schema.GroupVersionKind]int{}
	for _, it := range items {
		kind := it.desired.GroupVersionKind()
		if _, ok := index[kind]; !ok {
			index[kind], kinds = len(kinds), append(kinds, nil)
		}
		kinds[index[kind]] = append(kinds[index[kind]], it)
	}
	return kinds
}

func definedKind(crd *unstructured.Unstructured) schema.GroupKind {
	group, _, _ := unstructured.NestedString(crd.Object, "spec", "group")
	kind, _, _ := unstructured.NestedString(crd.Object, "spec", "names", "kind")
	return schema.GroupKind{Group: group, Kind: kind}
}

// definedResource reads a kind from its CRD, which the cluster may not have yet.
func definedResource(crd *unstructured.Unstructured, gvk schema.GroupVersionKind) (kube.Resource, error) {
	scope, _, _ := unstructured.NestedString(crd.Object, "spec", "scope")
	plural, _, _ := strings.Cut(crd.GetName(), ".")
	versions, _, _ := unstructured.NestedFieldNoCopy(crd.Object, "spec", "versions")
	list, _ := versions.([]any)
	var served []string
	for _, version := range list {
		if version, ok := version.(map[string]any); ok && version["served"] == true {
			if version["name"] == gvk.Version {
				return kube.Resource{GroupVersionKind: gvk, Plural: plural, Namespaced: scope != "Cluster"}, nil
			}
			served = append(served, fmt.Sprint(gvk.Group, "/", version["name"]))
		}
	}
	return kube.Resource{}, fmt.Errorf("the manifest's CRD %s does not serve apiVersion %s; it serves %v",
		crd.GetName(), gvk.GroupVersion(), served)
}
