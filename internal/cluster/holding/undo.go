package holding

import (
	"context"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/cfnkube/cfnkube/internal/claim"
	"github.com/cfnkube/cfnkube/internal/cluster/fielddiff"
)

// Undo puts back what the failing event changed in taking the object. taken is what the event itself knows of that, in
// case it could not be stored. The claim stays for the rollback to give up.
func (o Object) Undo(ctx context.Context, taken []fielddiff.Field) (live *unstructured.Unstructured, undone bool, err error) {
	if live, err = o.Client.Get(ctx, o.Ref); err != nil {
		return nil, false, err
	}
	if o.Ref.GroupKind().String() == "Deployment.apps" {
		if live, taken, err = o.withdrawMemory(ctx, live, taken); err != nil {
			return nil, false, err
		}
	}
	err = o.Client.Reconcile(ctx, o.Ref, live, func(seen *unstructured.Unstructured) error {
		live = seen
		record, err := o.Record(seen)
		taking := record.Taking(o.Actor)
		if err != nil || taking == nil || taking.Empty() {
			return err
		}
		old := fieldsOf(taking.Memory)
		if taking.Unsaved {
			old = taken
		}
		taking.Memory = claim.Memory{Unsaved: len(old) == 0} // an earlier delivery of the event may have taken it
		record.Claims.Of(o.Actor).Listing = ""
		written, err := o.store(ctx, seen, record, old)
		if err == nil {
			live, undone = written, len(old) > 0
		}
		return err
	})
	return live, undone, err
}

// withdrawMemory takes the old values out of a Deployment's record, and returns them. Its controller copies the record to
// the current ReplicaSet, which would keep them for good once the Deployment has gone back to an earlier one.
func (o Object) withdrawMemory(
	ctx context.Context, live *unstructured.Unstructured, taken []fielddiff.Field,
) (*unstructured.Unstructured, []fielddiff.Field, error) {
	withdrawn := false
	live, err := o.Edit(ctx, live, func(record *claim.Record, _ *unstructured.Unstructured) error {
		if taking := record.Taking(o.Actor); taking != nil && taking.Old != nil && !taking.Unsaved {
			taken, taking.Memory, withdrawn = fieldsOf(taking.Memory), claim.Memory{Unsaved: true}, true
		}
		return nil
	})
	if err != nil || !withdrawn {
		return live, taken, err
	}
	patience := 2 * time.Second
	if deadline, ok := ctx.Deadline(); ok {
		patience = min(patience, time.Until(deadline)/4)
	}
	wait, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	_ = o.Client.Await(wait, o.Ref, func(seen *unstructured.Unstructured) (bool, error) { // putting back matters more
		live = seen
		if seen == nil {
			return true, nil
		}
		observed, everObserved, _ := unstructured.NestedInt64(seen.Object, "status", "observedGeneration")
		return !everObserved || observed >= seen.GetGeneration(), nil
	})
	return live, taken, nil
}
