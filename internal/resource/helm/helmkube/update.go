package helmkube

import (
	"cmp"
	"context"
	"slices"
	"strings"

	sdk "helm.sh/helm/v4/pkg/kube"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/cli-runtime/pkg/resource"

	"github.com/cfnkube/cfnkube/internal/cluster/fielddiff"
	"github.com/cfnkube/cfnkube/internal/cluster/holding"
	"github.com/cfnkube/cfnkube/internal/parallel"
)

// update is one change of the objects from a revision to another.
type update struct {
	*Client
	options []sdk.ClientUpdateOption
	// deployed are the objects as the last good revision has them, and failed as each unfinished one since.
	// originals are the first, and any more that Helm thinks are there.
	originals, deployed sdk.ResourceList
	failed              []sdk.ResourceList
	// found may be in the way, and doubted may have been let go of by a failed revision.
	found, doubted sdk.ResourceList
}

// Update brings the objects from one revision to another. Helm only writes them. It would delete those
// that are dropped without asking who else holds them.
func (c *Client) Update(originals, targets sdk.ResourceList, options ...sdk.ClientUpdateOption) (*sdk.Result, error) {
	c.targets = targets
	if c.idle() {
		return &sdk.Result{}, nil
	}
	// Without this a custom resource is patched by the difference of two manifests, whatever is live.
	options = append(slices.Clone(options), sdk.ClientUpdateOptionThreeWayMergeForUnstructured(!c.ServerSide))
	deployed, err := c.Build(strings.NewReader(c.Deployed), false)
	if err != nil {
		return &sdk.Result{}, err
	}
	originals = joined(deployed, originals) // a rollback starts from the last revision, even one that wrote nothing
	u := update{Client: c, options: options, originals: originals, deployed: deployed, failed: slices.Clip(c.unfinished())}
	wanted := targets.Filter(isServed)
	u.found, u.doubted = wanted.Difference(deployed), u.droppedByFailures(wanted)
	if !c.Takes && !c.Actor.Returning {
		u.found = u.found.Intersect(originals) // where Helm puts what is in the way and marked as the release's
	}
	defer c.deleted.Forget() // or the next hook would wait for them
	if c.Actor.Returning {
		return &sdk.Result{}, u.goBack(wanted, targets)
	}
	if u, wanted, err = u.take(wanted); err != nil {
		return &sdk.Result{}, err
	}
	c.dropUnfinished(u.failed, targets)
	if err := u.write(wanted); err != nil {
		return &sdk.Result{}, err
	}
	return &sdk.Result{}, c.letGo(originals.Difference(targets), false)
}

// droppedByFailures returns the objects that the deployed revision has, and a failed one since has not.
func (u update) droppedByFailures(wanted sdk.ResourceList) sdk.ResourceList {
	return wanted.Intersect(u.deployed).Filter(func(info *resource.Info) bool {
		return slices.ContainsFunc(u.failed, func(revision sdk.ResourceList) bool { return !revision.Contains(info) })
	})
}

// unfinished returns the objects of the failed revisions, which may have been applied in part.
func (c *Client) unfinished() (revisions []sdk.ResourceList) {
	for _, manifest := range c.Unfinished {
		objects, err := c.Build(strings.NewReader(manifest), false)
		if err != nil {
			c.Warn(couldNotUndo, "error", err.Error())
		}
		revisions = append(revisions, objects)
	}
	return revisions
}

const couldNotUndo = "could not undo all of a failed revision"

// dropUnfinished lets go of the objects that only failed revisions had. Helm starts from the last
// deployed one, and would leave them for ever.
func (c *Client) dropUnfinished(failed []sdk.ResourceList, staying sdk.ResourceList) {
	if len(failed) == 0 {
		return
	}
	deployed, err := c.Build(strings.NewReader(c.Deployed), false)
	if err == nil {
		err = c.letGo(joined(failed...).Difference(staying).Difference(deployed), true)
	}
	if err != nil {
		c.Warn(couldNotUndo, "error", err.Error())
	}
}

func joined(lists ...sdk.ResourceList) (all sdk.ResourceList) {
	for _, list := range lists {
		all = append(all, list.Difference(all)...)
	}
	return all
}

// write has Helm create and patch objects.
func (u update) write(targets sdk.ResourceList) error {
	if len(targets) == 0 {
		return nil
	}
	if err := u.undoFailed(targets); err != nil {
		return err
	}
	// For a new one, Helm would take the live object as the original, and strip all that others have added to it.
	originals := append(u.originals.Intersect(targets), copyOf(targets.Difference(u.originals))...)
	listed := copyOf(targets)
	err := u.merge(originals, targets, u.options...)
	err = cmp.Or(u.explainNotFound(targets, err), err)
	recordErr := u.recordWrites(targets, listed, u.edited) // after a failure too, since some objects may have been written
	return cmp.Or(err, recordErr)
}

// undoFailed removes the fields that only failed revisions had. A failure is left for the real update to meet,
// unless that could take an object halfway back.
func (u update) undoFailed(targets sdk.ResourceList) error {
	for _, failed := range u.failed {
		shared := targets.Intersect(failed)
		if len(shared) == 0 {
			continue
		}
		err := u.put(failed.Intersect(shared), copyOf(shared), u.options...)
		if u.Actor.Returning && holding.Unfit(err) && u.isLive(failed.Get(shared[0])) { // a return writes one at a time
			return err
		}
		if err != nil {
			u.Warn(couldNotUndo, "error", err.Error())
		}
	}
	return nil
}

// isLive reports whether an object is as a listing has it.
func (u update) isLive(listed *resource.Info) bool {
	live, _ := u.live(u.ctx, refOf(listed))
	return live != nil && fielddiff.Covers(live.Object, objectOf(listed).Object)
}

// explainNotFound names an apiVersion that has gone since a warm function last looked, or returns nil.
func (u update) explainNotFound(targets sdk.ResourceList, err error) error {
	if !apierrors.IsNotFound(err) {
		return nil
	}
	client := u.release.Client.Once()
	return parallel.UntilError(u.ctx, targets, func(ctx context.Context, info *resource.Info) error {
		_, _ = client.Get(ctx, refOf(info)) // which renews what the client knows
		_, err := client.Resolve(ctx, info.Mapping.GroupVersionKind)
		return err
	})
}
