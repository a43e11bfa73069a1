package manifest

import (
	"context"
	"errors"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/cfnkube/cfnkube/internal/claim"
	"github.com/cfnkube/cfnkube/internal/cluster/holding"
	"github.com/cfnkube/cfnkube/internal/ledger"
	"github.com/cfnkube/cfnkube/internal/parallel"
	"github.com/cfnkube/cfnkube/internal/resource"
	"github.com/cfnkube/cfnkube/pkg/cfnresponse"
	"github.com/cfnkube/cfnkube/pkg/kube"
)

// carryOut makes the writes that the plan allows, and gives the answer.
func (r *rollout) carryOut(ctx context.Context, refusal error) (cfnresponse.Result, error) {
	err := errors.Join(refusal, r.recordLeaving(ctx))
	if err != nil {
		if errors.Is(r.recordRefusal(ctx), errRaced) { // a cancelled event has taken the ledger, so this may be its rollback
			return r.handler.plan(ctx, r.req).Run(ctx)
		}
		return r.failure(err)
	}
	err = r.begin(ctx)
	if errors.Is(err, errRaced) {
		return r.handler.plan(ctx, r.req).Run(ctx)
	}
	if err == nil {
		work, stop := ledger.Watch(ctx, r.overtaken)
		err = stop(r.write(work))
	}
	if err == nil {
		err = r.end(ctx)
	}
	if err != nil && !errors.As(err, new(unfinished)) {
		err = r.failed(ctx, err)
	}
	if err != nil {
		return r.failure(err)
	}
	r.clearAbandoned(ctx)
	return r.success(), nil
}

func (r *rollout) success() cfnresponse.Result {
	result := cfnresponse.Result{PhysicalResourceID: r.actor.ID}
	if len(r.items) == 1 && r.items[0].live != nil {
		live := r.items[0].live
		result.Data = map[string]string{"Name": live.GetName(), "Namespace": live.GetNamespace(), "Uid": string(live.GetUID())}
	}
	return result
}

// failure has the physical id only if there is something for a Delete to find.
func (r *rollout) failure(err error) (cfnresponse.Result, error) {
	var result cfnresponse.Result
	if r.wrote.Load() || errors.As(err, new(unfinished)) {
		result.PhysicalResourceID = r.actor.ID
	}
	return answer(result, r.resolved.Error(err))
}

// write applies the new objects, and only then lets go of the old.
func (r *rollout) write(ctx context.Context) error {
	steps := []func(context.Context) error{r.undoJudges, r.createNamespace, r.applyAll, r.awaitReady, r.prune, r.settle}
	if r.file.stillApplied {
		return nil
	} else if r.resumed {
		steps = []func(context.Context) error{r.awaitReady, r.prune, r.settle}
	}
	for _, step := range steps {
		if err := step(ctx); err != nil {
			return err
		}
	}
	return nil
}

// createNamespace makes the namespace without a claim, so that nothing ever deletes it.
func (r *rollout) createNamespace(ctx context.Context) error {
	ns, start := &item{ref: namespaces.Ref("", r.new.Namespace), desired: &unstructured.Unstructured{}}, time.Now()
	if !r.new.CreateNamespace || slices.ContainsFunc(r.items, func(it *item) bool { return it.ref == ns.ref }) {
		return nil
	}
	ns.desired.SetGroupVersionKind(ns.ref.GroupVersionKind)
	ns.desired.SetName(ns.ref.Name)
	live, err := r.Client.Get(ctx, ns.ref)
	if err != nil {
		return err
	}
	return r.Client.Reconcile(ctx, ns.ref, live, func(live *unstructured.Unstructured) error {
		live, err := r.outwait(ctx, ns.ref, live)
		if live != nil || err != nil {
			return err
		}
		if _, err = r.Client.Apply(ctx, ns.ref, ns.desired, nil, kube.ApplyOptions{}); err == nil {
			r.req.Done(start, ns.change(resource.Create, "CreateNamespace is set"))
		}
		return err
	})
}

func (r *rollout) prune(ctx context.Context) error {
	pruning := r.pruning(r.dropped)
	if len(pruning.items) == 0 {
		return nil
	}
	// It may be the rollback that has ended the wait.
	if err := r.checkNotOvertaken(ctx); err != nil {
		return err
	}
	r.wrote.Store(true)
	return pruning.run(ctx)
}

// settle makes the event's take-overs final, and removes the old values that nothing can use any more.
func (r *rollout) settle(ctx context.Context) error {
	unsettled := slices.DeleteFunc(slices.Clone(r.items), func(it *item) bool {
		record, _ := r.hold(it).Record(it.live)
		return !record.Settle(r.actor)
	})
	if len(unsettled) == 0 {
		return nil
	}
	// A rollback that has begun still needs those values.
	if err := r.checkNotOvertaken(ctx); err != nil {
		return err
	}
	return parallel.All(ctx, unsettled, func(ctx context.Context, it *item) error {
		onlyTidies := !r.claimOn(it).Provisional()
		err := r.editRecord(ctx, it, func(record *claim.Record, actor claim.Actor) { record.Settle(actor) })
		if (r.actor.Returning || onlyTidies) && holding.Refused(err) {
			r.hold(it).Warn("could not update the object's claim", err.Error())
			return nil
		}
		return err
	})
}
