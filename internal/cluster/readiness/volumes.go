package readiness

import (
	"cmp"
	"context"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/cfnkube/cfnkube/pkg/kube"
)

// firstConsumer is both a class's binding mode and the reason of the event that says so of a claim.
const firstConsumer = "WaitForFirstConsumer"

var storageClasses = kube.Resource{
	GroupVersionKind: schema.GroupVersionKind{Group: "storage.k8s.io", Version: "v1", Kind: "StorageClass"}, Plural: "storageclasses",
}

// awaitsConsumer reports whether an object is a volume claim that stays unbound until a pod uses it. That pod may
// belong to a resource that depends on this one.
func (w Wait) awaitsConsumer(ctx context.Context, live *unstructured.Unstructured) bool {
	if live == nil || live.GroupVersionKind().GroupKind().String() != "PersistentVolumeClaim" || live.GetDeletionTimestamp() != nil {
		return false
	}
	volume, _, _ := unstructured.NestedString(live.Object, "spec", "volumeName")
	className, _, _ := unstructured.NestedString(live.Object, "spec", "storageClassName")
	className = cmp.Or(live.GetAnnotations()["volume.beta.kubernetes.io/storage-class"], className)
	consumed := live.GetAnnotations()["volume.kubernetes.io/selected-node"] != ""
	if volume != "" || className == "" || consumed {
		return false
	}
	client := w.Client.Once()
	class, err := client.Get(ctx, storageClasses.Ref("", className))
	if err == nil {
		return class != nil && class.Object["volumeBindingMode"] == firstConsumer
	}
	// A role that is held to a namespace may read only the claim's events.
	selector := fields.Set{"reason": firstConsumer, "involvedObject.uid": string(live.GetUID())}.String()
	found, _ := client.List(ctx, events, live.GetNamespace(), kube.Selector{Fields: selector})
	return len(found) > 0
}
