package helmkube

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"

	sdk "helm.sh/helm/v4/pkg/kube"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/cli-runtime/pkg/resource"

	"github.com/cfnkube/cfnkube/internal/claim"
	"github.com/cfnkube/cfnkube/internal/parallel"
)

// create is Helm's plain create, without the lock by which that makes one object at a time in the whole process.
func create(info *resource.Info) error {
	made, err := resource.NewHelper(info.Client, info.Mapping).WithFieldManager(fieldManager).Create(info.Namespace, true, info.Object)
	if err != nil {
		return err
	}
	return info.Refresh(made, true)
}

// put is Helm's update, in waves. As there, a refused patch does not spare the later objects, and a refused create does.
func (c *Client) put(originals, targets sdk.ResourceList, options ...sdk.ClientUpdateOption) error {
	c.readAhead(refsOf(targets))
	var errs []error
	var stopped atomic.Bool
	for _, wave := range waves(targets, tiedInWriting) {
		errs = append(errs, parallel.All(c.ctx, wave, func(_ context.Context, target *resource.Info) error {
			if stopped.Load() {
				return nil
			}
			existed, err := c.putOne(originals.Get(target), target, options)
			if err != nil && !existed {
				stopped.Store(true)
			}
			return err
		}))
	}
	return errors.Join(errs...)
}

// putOne writes an object, and once more if it has come or gone since it was read.
func (c *Client) putOne(original, target *resource.Info, options []sdk.ClientUpdateOption) (existed bool, err error) {
	byHelm := func() (bool, error) {
		own := *original // which Helm may overwrite, while others search the list
		result, err := c.Interface.Update(sdk.ResourceList{&own}, sdk.ResourceList{target}, options...)
		return len(result.Updated) > 0, err
	}
	live, known := c.recall(refOf(target))
	defer func() {
		if err == nil && (live == nil || live.GetResourceVersion() != objectOf(target).GetResourceVersion()) {
			c.noteChange(target)
		}
	}()
	if known && live == nil && !c.ServerSide {
		if err = create(target); err == nil {
			return false, nil
		} else if !apierrors.IsAlreadyExists(err) || !c.marks(target) {
			return false, fmt.Errorf("failed to create resource: %w", err)
		}
	} else if existed, err = byHelm(); !known || !existed || !apierrors.IsNotFound(err) {
		return existed, err
	}
	return byHelm()
}

// marks reports whether the live object has the release's annotations.
func (c *Client) marks(target *resource.Info) bool {
	live, _ := c.release.Client.Get(c.ctx, refOf(target))
	return c.marked(live)
}

func (c *Client) noteChange(info *resource.Info) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.written = append(c.written, keyOf(info))
}

// changed reports whether the action has made or changed an object.
func (c *Client) changed(info *resource.Info) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Contains(c.written, keyOf(info))
}

// keyOf is short, since a suspended action hands it on.
func keyOf(info *resource.Info) string {
	return claim.Digest(refOf(info).GroupKind().String(), info.Namespace, info.Name)
}
