package manifest

import (
	"context"
	"errors"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	claim "github.com/cfnkube/cfnkube/internal/oldclaim"
	"github.com/cfnkube/cfnkube/internal/resource"
	"github.com/cfnkube/cfnkube/pkg/cfnresponse"
	"github.com/cfnkube/cfnkube/pkg/kube"
)

// carryOut makes the writes that the plan allows, and gives the answer.
func (r *rollout) carryOut(ctx context.Context, refusal error) (cfnresponse.Result, error) {
	err := refusal
	if !r.late && r.actor.Aim == claim.Move {
		err = errors.Join(err, r.departure.record(ctx))
	}
	r.leaveTrail(ctx, err != nil)
	if err == nil && !r.late {
		err = r.write(ctx)
	}
	result := cfnresponse.Result{PhysicalResourceID: r.earlier.ID}
	if err == nil || r.wrote.Load() {
		result.PhysicalResourceID = r.actor.ID
	}
	if err == nil && len(r.items) == 1 && r.items[0].live != nil {
		live := r.items[0].live
		result.Data = map[string]string{"Name": live.GetName(), "Namespace": live.GetNamespace(), "Uid": string(live.GetUID())}
	}
	return answer(result, r.resolved.Error(err))
}

// write applies the new objects, and only then lets go of the old.
func (r *rollout) write(ctx context.Context) error {
	steps := []func(context.Context) error{r.awaitReady, r.prune, r.settle, r.settleInventory, r.closeJournal, r.closeDeparture}
	if r.inForce {
		steps = nil
	} else if !r.resumed {
		steps = slices.Insert(steps, 0, r.undoJudges, r.createNamespace, r.widenInventory, r.applyAll, r.leaveWitness)
	}
	for _, step := range steps {
		if err := step(ctx); err != nil {
			if r.wrote.Load() && !errors.As(err, new(unfinished)) {
				r.failed(ctx)
			}
			return err
		}
	}
	if r.actor.Aim == claim.Back {
		r.req.ClearAbandoned(ctx, r.old.Cluster, func(ctx context.Context) resource.Plan {
			return r.planDelete(ctx, r.req, claim.Sweeper(r.req.Event), r.old)
		})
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
	r.wrote.Store(true)
	return pruning.run(ctx)
}
