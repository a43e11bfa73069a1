package manifest

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/cfnkube/cfnkube/internal/apistatus"
	"github.com/cfnkube/cfnkube/internal/claim"
	"github.com/cfnkube/cfnkube/internal/cluster/holding"
	"github.com/cfnkube/cfnkube/internal/parallel"
	"github.com/cfnkube/cfnkube/internal/resource"
	"github.com/cfnkube/cfnkube/internal/retry"
	"github.com/cfnkube/cfnkube/pkg/kube"
)

// schemaLag is how long the API server may go on using a CRD's schema after it has been changed.
const schemaLag = 3 * time.Second

// writable returns the objects that are still to be written.
func (r *rollout) writable() []*item {
	return slices.DeleteFunc(slices.Clone(r.items), func(it *item) bool {
		return it.written || it.unserved != nil && it.planned.Action == resource.Leave
	})
}

// applyAll writes adopted objects last, after a dry run, so that a mistake does not disturb them even for a moment.
func (r *rollout) applyAll(ctx context.Context) error {
	items := r.writable()
	if !slices.ContainsFunc(items, (*item).adopted) {
		return r.applyInStages(ctx, items)
	}
	var early, late []*item
	for _, it := range items {
		if it.adopted() || it.definedBy.adopted() || stageOf(it.ref.GroupKind()) == interceptors {
			late = append(late, it)
		} else {
			early = append(early, it)
		}
	}
	if err := r.applyInStages(ctx, early); err != nil {
		return err
	}
	for _, stage := range inStages(late) {
		// Only the real write of a CRD lets its objects be judged by the new schema.
		stage = slices.DeleteFunc(stage, func(it *item) bool { return it.definedBy.adopted() && it.definedBy.redefined })
		if err := parallel.UntilError(ctx, stage, func(ctx context.Context, it *item) error { return r.apply(ctx, it, true) }); err != nil {
			return err
		}
	}
	return r.applyInStages(ctx, late)
}

func (r *rollout) applyInStages(ctx context.Context, items []*item) error {
	for _, stage := range inStages(items) {
		err := parallel.UntilError(ctx, stage, func(ctx context.Context, it *item) error {
			if err := r.apply(ctx, it, false); err != nil || it.ref.GroupKind() != crdKind || it.live == nil {
				return err
			}
			return r.Client.AwaitEstablished(ctx, it.ref)
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// apply writes one object, and decides again whenever it has changed since it was read.
func (r *rollout) apply(ctx context.Context, it *item, dryRun bool) error {
	start := time.Now()
	err := r.Client.Reconcile(ctx, it.ref, it.live, func(live *unstructured.Unstructured) error {
		live, err := r.outwait(ctx, it.ref, live)
		if err != nil {
			return err
		}
		w, err := r.take(it, live)
		if err != nil {
			return err
		}
		w.start = start
		if !w.needless {
			err = r.attempt(ctx, &w, dryRun)
		}
		if err != nil {
			err = r.passOver(ctx, &w, err, dryRun)
		}
		if err != nil || dryRun {
			return err
		}
		it.live, it.planned = cmp.Or(w.result, live), w.change
		r.req.Done(start, w.change)
		return nil
	})
	if kube.InDoubt(err) {
		r.wrote.Store(true)
	}
	return err
}

func (r *rollout) attempt(ctx context.Context, w *objectWrite, dryRun bool) (err error) {
	switch {
	case !w.createOnly || w.seen == nil:
		err = r.applyListing(ctx, w, dryRun)
	case !dryRun:
		w.result, err = r.claimOnly(ctx, w)
	}
	if apistatus.Of(err).AnnotationsFull() {
		return fmt.Errorf("%w; %s", err, claim.NeedsRoom(claim.ManifestAnnotation, w.record.Encode()))
	} else if err != nil || dryRun {
		return err
	}
	w.written, w.changed = true, w.changed || r.actor.Returning && contentChanged(w.seen, w.result)
	r.wrote.Store(true)
	r.watched.add(w.ref)
	if w.change.Action == resource.Configure && w.result.GetResourceVersion() == w.seen.GetResourceVersion() {
		w.change = w.item.change(resource.Unchanged, asListedWhy)
	}
	if holding.Stored(w.result) == "" {
		const why = "something, such as a mutating webhook, removed its annotation " + claim.ManifestAnnotation
		r.hold(w.item).Warn("Delete will leave this object", why)
	}
	return nil
}

func (r *rollout) applyListing(ctx context.Context, w *objectWrite, dryRun bool) error {
	it, live := w.item, w.seen
	options := kube.ApplyOptions{DryRun: dryRun, DropUnknown: r.new.SkipValidation, TakeOver: r.takesOver(w.record, live)}
	options.History = r.history(ctx, it, live)
	desired, nodeRoles, err := r.withNodeRoles(ctx, it, live, options.TakeOver)
	if err == nil && it.unserved != nil {
		options.DropUnknown = false // the served version may have renamed the field
		desired, err = r.restated(ctx, it, desired, r.new)
	}
	if err != nil {
		return err
	}
	r.hold(it).Listed(&w.record, desired)
	remembers := !dryRun && live != nil && r.hold(it).Remembers(w.record, r.new.RestoreAdopted)
	if remembers {
		if w.seen, err = r.Client.OwnFields(ctx, it.ref, live, options); err != nil {
			return err
		}
		live = w.seen
		r.foresee(ctx, w, desired, options)
	}
	result, err := r.send(ctx, it, withRecord(desired, w.record), live, options)
	if live != nil && kube.IsImmutable(err) {
		w.change, remembers = it.change(resource.Replace, "an immutable field changes"), false
		if err = r.allowReplacing(it, w.record, live, err); err != nil {
			return err
		}
		result, err = r.Client.Recreate(ctx, it.ref, withRecord(desired, w.record), live, options)
	}
	if err != nil {
		return err
	}
	it.redefined = live != nil && result.GetGeneration() != live.GetGeneration()
	if it.rehearsed = result; dryRun {
		return nil
	}
	w.result, it.rehearsed = result, nil
	for _, role := range nodeRoles {
		r.req.Info(w.start, "kept a node role that the manifest does not list", "object", it.ref.String(), "role", role)
	}
	if remembers && holding.Stored(result) != "" {
		r.correctMemory(ctx, w)
	}
	return nil
}

// takesOver reports whether what kubectl wrote counts as this resource's. kubectl apply would remove
// that from an adopted object too.
func (r *rollout) takesOver(record claim.Record, live *unstructured.Unstructured) bool {
	if live == nil {
		return false
	}
	return r.actor.MadeByCDK() && !record.Adopted || r.new.LikeKubectl && live.GetAnnotations()[lastApplied] != ""
}

const lastApplied = "kubectl.kubernetes.io/last-applied-configuration"

// send applies an object. While its CRD's new schema may not be in use yet, a refusal proves nothing,
// and a field that looks unknown must not be dropped.
func (r *rollout) send(
	ctx context.Context, it *item, desired, live *unstructured.Unstructured, options kube.ApplyOptions,
) (*unstructured.Unstructured, error) {
	if it.definedBy != nil && it.definedBy.redefined {
		probe := kube.ApplyOptions{DryRun: true, TakeOver: options.TakeOver}
		_ = retry.Windows{NotYet: schemaLag}.Do(ctx, func() error {
			if _, err := r.Client.Once().Apply(ctx, it.ref, desired, live, probe); err != nil {
				return retry.NotYet(err)
			}
			return nil
		})
	}
	return r.Client.Apply(ctx, it.ref, desired, live, options)
}

// outwait waits out any deletion, which would take an apply with it, and returns what is there then.
func (r *rollout) outwait(ctx context.Context, ref kube.Ref, live *unstructured.Unstructured) (*unstructured.Unstructured, error) {
	if !terminating(live) {
		return live, nil
	}
	wait, cancel := context.WithTimeout(ctx, r.Windows.NotYet)
	defer cancel()
	if err := r.Client.AwaitGone(wait, ref, live); err != nil {
		return nil, err
	}
	return r.Client.Get(ctx, ref)
}
