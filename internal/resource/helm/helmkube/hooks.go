package helmkube

import (
	"context"
	"strings"
	"time"

	sdk "helm.sh/helm/v4/pkg/kube"
	releasev1 "helm.sh/helm/v4/pkg/release/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/cli-runtime/pkg/resource"

	"github.com/cfnkube/cfnkube/internal/cluster/holding"
)

func (c *Client) createHook(targets sdk.ResourceList, options []sdk.ClientCreateOption) (*sdk.Result, error) {
	targets = targets.Filter(func(info *resource.Info) bool {
		_, stands := c.spared.Load(refOf(info))
		return !stands
	})
	c.hooks = append(c.hooks, targets...)
	if len(targets) == 0 || c.idle() {
		return &sdk.Result{}, nil
	}
	return c.Interface.Create(targets, options...)
}

// RemoveHooks follows an action that was stopped. It deletes the hooks that were to go once they had ended, since the next
// action could not make them again. After an install it deletes the others too.
func (c *Client) RemoveHooks(ctx context.Context, install bool) {
	err := c.eachLive(ctx, joined(c.hooks), func(ctx context.Context, info *resource.Info, live *unstructured.Unstructured) error {
		othersOwn := !isHook(live) || holding.Stored(live) != ""
		kept := holding.KeptByHelm(live) || live.GetKind() == "CustomResourceDefinition" // Helm never deletes a CRD either
		if othersOwn || kept || !install && !goesOnceEnded(live) {
			return nil
		}
		return c.deleted.Delete(ctx, refOf(info), live)
	})
	if err == nil {
		err = c.deleted.Await(ctx, time.Now().Add(time.Second))
	}
	if err != nil {
		c.Warn("could not remove a hook", "error", err.Error())
	}
}

func goesOnceEnded(hook *unstructured.Unstructured) bool {
	policy := hook.GetAnnotations()[releasev1.HookDeleteAnnotation]
	return strings.Contains(policy, releasev1.HookSucceeded.String()) || strings.Contains(policy, releasev1.HookFailed.String())
}
