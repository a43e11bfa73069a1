package manifest

import (
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/cfnkube/cfnkube/internal/claim"
	"github.com/cfnkube/cfnkube/internal/cluster/holding"
)

// irreplaceable kinds take data or other objects with them.
var irreplaceable = []string{"Namespace", crdKind.String(), "PersistentVolume", "PersistentVolumeClaim"}

// allowReplacing decides whether an object may be deleted and made again, after refusal said that a field
// of it is immutable.
func (r *rollout) allowReplacing(it *item, record claim.Record, live *unstructured.Unstructured, refusal error) error {
	// What an Update has replaced, its rollback must replace too, although the properties that return do not allow that.
	allowed := r.new.Replace || r.actor.Returning && r.old.Replace
	never := ""
	switch {
	case slices.Contains(irreplaceable, it.ref.GroupKind().String()):
		never = "this kind holds data"
	case record.Adopted:
		never = "it was adopted"
	case len(record.Others(r.actor)) > 0:
		never = "it is claimed by " + record.Others(r.actor).String()
	case holding.Kept(live) || holding.Kept(it.desired):
		never = "it has the annotation " + holding.KeepAnnotation
	case !allowed:
		return fmt.Errorf("%w; set Replace to true to delete the object and make it again, or give it a new name", refusal)
	}
	if never != "" {
		return fmt.Errorf("%w; Replace does not apply, since %s: undo the change, or give the object a new name", refusal, never)
	}
	return nil
}
