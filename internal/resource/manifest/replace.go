package manifest

import (
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	holding "github.com/cfnkube/cfnkube/internal/cluster/oldholding"
	claim "github.com/cfnkube/cfnkube/internal/oldclaim"
)

// irreplaceable kinds take data or other objects with them.
var irreplaceable = []string{"Namespace", crdKind.String(), "PersistentVolume", "PersistentVolumeClaim"}

// allowReplacing decides whether an object may be deleted and made again, after refusal said that a field
// of it is immutable.
func (r *rollout) allowReplacing(it *item, record *claim.Record, live *unstructured.Unstructured, refusal error) error {
	stored, _ := r.hold(it).Record(live)
	before := stored.Claims.Of(r.actor)
	// An Update that was killed halfway through a replacement has left no note of it.
	undoes := before != nil && before.Replaced == r.actor.Properties || r.actor.GoesBack() && r.old.Replace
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
	case !r.new.Replace && !undoes:
		return fmt.Errorf("%w; set Replace to true to delete the object and make it again, or give it a new name", refusal)
	}
	if never != "" {
		return fmt.Errorf("%w; Replace does not apply, since %s: undo the change, or give the object a new name", refusal, never)
	}
	// The rollback has to replace it too, although the old properties do not allow that.
	record.Claims.Of(r.actor).Replaced = r.actor.OldProperties
	return nil
}
