package helmkube

import (
	"slices"
	"time"

	sdk "helm.sh/helm/v4/pkg/kube"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/cli-runtime/pkg/resource"

	"github.com/cfnkube/cfnkube/internal/cluster/readiness"
)

// GetWaiter returns waits that end in time, and name what is not ready.
func (c *Client) GetWaiter(strategy sdk.WaitStrategy) (sdk.Waiter, error) {
	return waiter{client: c, hooksOnly: strategy == sdk.HookOnlyStrategy}, nil
}

type waiter struct {
	client    *Client
	hooksOnly bool
}

// Wait is helm's --wait, which does not wait for Jobs.
func (w waiter) Wait(list sdk.ResourceList, timeout time.Duration) error {
	return w.WaitWithJobs(list.Difference(ofKinds(list, "Job.batch")), timeout)
}

func (w waiter) WaitWithJobs(list sdk.ResourceList, timeout time.Duration) error {
	if w.hooksOnly {
		return nil
	}
	if w.client.Actor.Returning { // a rollback cannot mend what it has not written
		list = list.Filter(w.client.changed)
	}
	return w.await(list, timeout, func(live *unstructured.Unstructured) readiness.Verdict {
		if live != nil && live.GetKind() == "Deployment" {
			if paused, _, _ := unstructured.NestedBool(live.Object, "spec", "paused"); paused {
				return readiness.Verdict{State: readiness.Ready}
			}
		}
		return readiness.Judge(live)
	})
}

// WatchUntilReady waits for a hook. Only Jobs and pods have something to finish.
func (w waiter) WatchUntilReady(list sdk.ResourceList, timeout time.Duration) error {
	return w.await(ofKinds(list, "Job.batch", "Pod"), timeout, func(live *unstructured.Unstructured) readiness.Verdict {
		verdict := readiness.Judge(live)
		if verdict.State == readiness.Ready && live.GetKind() == "Pod" {
			if phase, _, _ := unstructured.NestedString(live.Object, "status", "phase"); phase != "Succeeded" {
				return readiness.Verdict{State: readiness.NotYet}
			}
		}
		return verdict
	})
}

// WaitForDelete follows a Delete for a hook. An uninstall calls it without one, since Build has kept its objects from Helm.
func (w waiter) WaitForDelete(_ sdk.ResourceList, timeout time.Duration) error {
	c := w.client
	if c.Uninstall == nil || c.hookDeleted {
		c.hookDeleted = false
		defer c.deleted.Forget()
		return c.deleted.Await(c.ctx, slices.MinFunc([]time.Time{time.Now().Add(timeout), c.Until}, time.Time.Compare))
	}
	c.halted = c.Uninstall() // Helm would go on to the post-delete hooks
	return c.halted
}

func (w waiter) await(list sdk.ResourceList, timeout time.Duration, judge func(*unstructured.Unstructured) readiness.Verdict) error {
	c := w.client
	defer c.ahead.Clear() // every hook ends with a wait
	objects := make([]readiness.Object, len(list))
	for i, info := range list {
		objects[i] = readiness.Object{Ref: refOf(info), Written: objectOf(info)}
	}
	return c.Patiently(timeout, func(s Span) error {
		return readiness.Wait{Client: c.release.Client, Since: s.Since, Until: s.Until, Judge: judge, Secrets: c.Secrets}.For(c.ctx, objects)
	})
}

func ofKinds(list sdk.ResourceList, kinds ...string) sdk.ResourceList {
	return list.Filter(func(info *resource.Info) bool {
		return slices.Contains(kinds, info.Mapping.GroupVersionKind.GroupKind().String())
	})
}
