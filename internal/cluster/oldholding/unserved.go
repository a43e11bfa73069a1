package holding

import (
	"context"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/cfnkube/cfnkube/internal/apistatus"
	"github.com/cfnkube/cfnkube/pkg/kube"
)

// This file is for a listing whose apiVersion the cluster no longer serves. A rollback can make such an object
// only in the version that is served, so it is pruned only if that version accepts the same text.

// What the log says of such an object in a rollback.
const (
	LeftUnserved = "left an object as it is, since this may be a rollback"
	NotRemade    = "could not make a missing object in the apiVersion that is served"
)

// Restated returns a copy of a listing under the apiVersion of a kind.
func Restated(listed *unstructured.Unstructured, kind schema.GroupVersionKind) *unstructured.Unstructured {
	obj := listed.DeepCopy()
	obj.SetGroupVersionKind(kind)
	return obj
}

// Unfit reports whether the kind's own schema refused a write, which no policy and no retry can change.
func Unfit(err error) bool {
	status := apistatus.Of(err)
	return Refused(err) && !status.Denied() && !status.Says("failed calling webhook")
}

// Irreplaceable reports, with a warning, whether a restated listing could not make the object again once it is deleted.
func (o Object) Irreplaceable(ctx context.Context, restated, live *unstructured.Unstructured) (bool, error) {
	ref := o.Ref
	ref.GroupVersionKind = restated.GroupVersionKind()
	_, err := o.Client.Recreate(ctx, ref, restated, live, kube.ApplyOptions{DryRun: true})
	switch {
	case Unfit(err):
		o.Warn("did not prune an object that no rollback could make again; delete it by hand",
			"its old apiVersion is no longer served, and "+restated.GetAPIVersion()+" does not accept its old text")
		return true, nil
	case Refused(err), apierrors.IsForbidden(err):
		return false, nil // as any object that is made again might be
	}
	return false, err
}
