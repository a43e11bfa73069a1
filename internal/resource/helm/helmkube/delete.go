package helmkube

import (
	"context"
	"errors"
	"slices"
	"strings"

	sdk "helm.sh/helm/v4/pkg/kube"
	releaseutil "helm.sh/helm/v4/pkg/release/v1/util"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/cli-runtime/pkg/resource"

	"github.com/cfnkube/cfnkube/internal/parallel"
)

// Delete serves hooks, which carry no mark of their release.
func (c *Client) Delete(list sdk.ResourceList, _ metav1.DeletionPropagation) (*sdk.Result, []error) {
	if c.idle() {
		c.hookDeleted = true
		return &sdk.Result{}, nil
	}
	err := c.eachLive(c.ctx, list, func(ctx context.Context, info *resource.Info, live *unstructured.Unstructured) error {
		held := c.hold(info)
		if record, _ := held.Record(live); len(record.Claims) > 0 {
			held.Warn("left an object that has a hook's name", "it is claimed by "+record.Claims.String())
			c.spared.Store(held.Ref, true)
			return nil
		}
		return c.deleted.Delete(ctx, held.Ref, live)
	})
	if err != nil {
		return nil, []error{err}
	}
	c.hookDeleted = true
	return &sdk.Result{Deleted: list}, nil
}

// Remove deletes the objects of some manifests, in Helm's order. It keeps those that ask for it and those that
// are not the release's alone. One refusal does not spare the others. Custom resources get half of the span to be
// finalized before the rest goes. It then waits until all are gone, and returns a refusal apart from what is stuck.
func (c *Client) Remove(manifests []string, s Span) (refused, stuck error) {
	var all sdk.ResourceList
	for _, manifest := range manifests {
		objects, err := c.parse(strings.NewReader(manifest))
		if err != nil {
			return err, nil
		}
		list, err := c.locate(objects, false)
		if err != nil {
			return err, nil
		}
		all = append(all, list.Difference(all)...)
	}
	slices.SortStableFunc(all, func(a, b *resource.Info) int { return stageOf(a) - stageOf(b) })
	in := func(stage int) sdk.ResourceList {
		return all.Filter(func(info *resource.Info) bool { return min(stageOf(info), otherStages) == stage })
	}
	defer c.deleted.Forget()
	c.readAhead(refsOf(all))
	errs := []error{c.letGo(in(webhookStage), c.Failed), c.letGo(in(customStage), c.Failed)}
	finalized := !c.deleted.Empty()
	if half := s.Since.Add(s.End.Sub(s.Since) / 2); half.Before(s.Until) {
		_ = c.deleted.Await(c.ctx, half) // the verdict comes at the end
	} else if err := c.deleted.Await(c.ctx, s.Until); err != nil {
		return errors.Join(errs...), err
	}
	if finalized {
		c.ahead.Clear() // a finalizer may have changed anything
		c.readAhead(refsOf(in(otherStages)))
	}
	for _, wave := range waves(in(otherStages), tiedInDeleting) {
		errs = append(errs, c.letGo(wave, c.Failed))
	}
	if err := errors.Join(errs...); err != nil {
		return err, nil
	}
	return nil, c.deleted.Await(c.ctx, s.Until)
}

const (
	webhookStage = iota
	customStage
	otherStages
)

// stageOf follows Helm's order, except that custom resources go while their controller is still there,
// and webhooks before them, since a broken release's would refuse.
func stageOf(info *resource.Info) int {
	kind := info.Mapping.GroupVersionKind.Kind
	if strings.HasSuffix(kind, "WebhookConfiguration") {
		return webhookStage
	}
	return otherStages + slices.Index(releaseutil.UninstallOrder, kind)
}

// eachLive calls act for the objects that exist, and again whenever one has changed under it.
func (c *Client) eachLive(
	ctx context.Context, list sdk.ResourceList, act func(context.Context, *resource.Info, *unstructured.Unstructured) error,
) error {
	client := c.release.Client
	return parallel.All(ctx, list, func(ctx context.Context, info *resource.Info) error {
		if info.Name == "" {
			return nil // made with generateName, and not to be found again
		}
		live, err := c.live(ctx, refOf(info)) // if it is outdated, so is the write's precondition
		c.ahead.Delete(refOf(info))
		if err != nil {
			return err
		}
		return client.Reconcile(ctx, refOf(info), live, func(live *unstructured.Unstructured) error {
			if live == nil {
				return nil
			}
			return act(ctx, info, live)
		})
	})
}
