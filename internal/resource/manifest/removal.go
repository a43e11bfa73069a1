package manifest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/cfnkube/cfnkube/internal/claim"
	"github.com/cfnkube/cfnkube/internal/cluster/deletion"
	"github.com/cfnkube/cfnkube/internal/parallel"
	"github.com/cfnkube/cfnkube/internal/resource"
)

// removal lets go of objects, for a Delete or a prune.
type removal struct {
	site
	items []*item
	terms func(*item) claim.Terms
	// patience, if set, bounds each wait for objects to go, and those that stay are only logged.
	patience time.Duration
	// until, if set, ends waiting before the context does.
	until time.Time
	// persist goes on to the controllers although objects that they should finalize are stuck.
	persist bool

	queue deletion.Queue
}

// decide says what becomes of an object as last seen. If it stays, it has the record, and gets back what it is owed.
func (r *removal) decide(it *item) (_ claim.Record, owed claim.Memory, _ resource.Change) {
	held, terms := r.hold(it), r.terms(it)
	terms.Neighbour = it.neighboured
	record, err := held.Record(it.live)
	if err != nil {
		return record, owed, it.change(resource.Leave, err.Error())
	}
	owed = record.Owed(held.Actor, terms)
	verdict, why := record.Drop(held.Actor, terms)
	if verdict == claim.Save && owed.Old != nil {
		why += ", and what this resource changed is put back"
	}
	return record, owed, it.change(resource.Dropping(verdict), why)
}

func (r *removal) changes() (changes []resource.Change) {
	for _, it := range r.items {
		_, _, change := r.decide(it)
		changes = append(changes, change)
	}
	return changes
}

// run deletes or releases each object, in the reverse of the order of applying, and waits until the
// deleted ones are gone. One refusal does not spare the others.
func (r *removal) run(ctx context.Context) error {
	var errs []error
	r.queue.Client = r.Client
	stages := inStages(r.items)
	for s, stage := range slices.Backward(stages[:]) {
		errs = append(errs, parallel.All(ctx, stage, r.drop))
		rest := len(slices.Concat(stages[:s]...))
		if s != int(controlled) || rest == 0 {
			continue
		}
		// Once their controller is deleted, nothing would ever remove their finalizers.
		if r.persist {
			wait, cancel := resource.HalfTime(ctx)
			errs = append(errs, r.await(wait))
			cancel()
		} else if err := r.await(ctx); err != nil {
			return errors.Join(append(errs, err, fmt.Errorf("the other %d objects were left, since one may be that controller", rest))...)
		}
	}
	return errors.Join(append(errs, r.await(ctx))...)
}

// drop decides again whenever the object has changed since it was read.
func (r *removal) drop(ctx context.Context, it *item) error {
	start := time.Now()
	return r.Client.Reconcile(ctx, it.ref, it.live, func(live *unstructured.Unstructured) (err error) {
		if it.live = live; live == nil {
			return nil
		}
		record, owed, change := r.decide(it)
		switch change.Action {
		case resource.Release:
			live, err = r.hold(it).Release(ctx, live, record, owed)
		case resource.Prune:
			live, err = nil, r.queue.Delete(ctx, it.ref, live)
		}
		if err == nil {
			it.live = live
			r.req.Done(start, change)
		}
		return err
	})
}

// await waits for the objects deleted so far.
func (r *removal) await(ctx context.Context) error {
	start := time.Now()
	defer r.queue.Forget()
	if r.patience == 0 {
		return r.queue.Await(ctx, cmp.Or(r.until, r.req.Deadline))
	}
	if err := r.queue.Await(ctx, start.Add(r.patience)); err != nil {
		r.req.Warn(start, "stopped waiting", "error", err.Error())
	}
	return nil
}
