package manifest

import (
	"context"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/cfnkube/cfnkube/internal/claim"
	"github.com/cfnkube/cfnkube/internal/cluster/holding"
	"github.com/cfnkube/cfnkube/pkg/kube"
)

// foresee notes in the record what a write will change, so that the two are stored together.
func (r *rollout) foresee(ctx context.Context, w *objectWrite, desired *unstructured.Unstructured, options kube.ApplyOptions) {
	after := w.rehearsed
	if options.DryRun = true; after == nil || after.GetResourceVersion() != w.seen.GetResourceVersion() {
		after, _ = r.send(ctx, w.item, withRecord(desired, w.record), w.seen, options) // the write itself reports a refusal
	}
	if w.takes = w.takes || w.record.Taking(r.actor) != nil; after != nil {
		r.remember(w, after)
	}
}

func (r *rollout) remember(w *objectWrite, after *unstructured.Unstructured) {
	write := holding.Write{Before: w.seen, After: after, Restore: r.new.RestoreAdopted, Secrets: r.resolved}
	if taken := r.hold(w.item).Remember(&w.record, write); len(taken) > 0 {
		w.taken = taken // after a lost reply, the next try finds nothing left to change
	}
}

// correctMemory follows a write that did more than its dry run, as when a webhook answers the two differently.
func (r *rollout) correctMemory(ctx context.Context, w *objectWrite) {
	held, stored := r.hold(w.item), holding.Stored(w.result)
	r.remember(w, w.result)
	held.WarnIfUnsaved(w.record)
	live, err := held.Edit(ctx, w.result, func(record *claim.Record, live *unstructured.Unstructured) error {
		if holding.Stored(live) == stored {
			*record = w.record
		}
		return nil
	})
	if err != nil {
		held.Warn("could not record all that the write changed", err.Error())
		return
	}
	w.result = live
}
