package helmkube

import (
	"maps"
	"slices"
	"strings"
	"time"

	sdk "helm.sh/helm/v4/pkg/kube"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/cli-runtime/pkg/resource"

	"github.com/cfnkube/cfnkube/internal/cluster/fielddiff"
	"github.com/cfnkube/cfnkube/internal/cluster/holding"
	"github.com/cfnkube/cfnkube/internal/managed"
)

// This file has what only an update that goes back does. A rollback must succeed, and undo only what was done.

// goBack first takes back the webhooks and policies that were added or changed, which may refuse the rest.
func (u update) goBack(wanted, listed sdk.ResourceList) error {
	isJudge := func(info *resource.Info) bool { return holding.Judges(info.Mapping.GroupVersionKind.GroupKind()) }
	earlier := joined(append(u.failed, u.originals)...)
	judges, dropped := earlier.Filter(isJudge), u.originals.Difference(listed)
	if len(judges) > 0 {
		u.outwaitPolicies()
		u.dropUnfinished([]sdk.ResourceList{joined(u.failed...).Filter(isJudge)}, listed)
		if err := u.letGo(dropped.Filter(isJudge), u.Failed); err != nil {
			return err
		}
	}
	first := wanted.Intersect(judges).Filter(u.edited)
	if err := u.writeEach(first); err != nil {
		return err
	}
	if len(judges) > 0 {
		u.outwaitPolicies()
	}
	if err := u.writeEach(wanted.Difference(first)); err != nil {
		return err
	}
	if err := u.inWaves(listed.Difference(wanted), u.writeUnserved); err != nil {
		return err
	}
	u.dropUnfinished([]sdk.ResourceList{joined(u.failed...).Difference(judges)}, listed)
	return u.letGo(dropped.Difference(judges), u.Failed)
}

func (c *Client) outwaitPolicies() {
	c.denialsUntil = time.Now().Add(holding.PolicyLag)
	c.release.Client = c.release.Client.DespiteDenials(c.denialsUntil)
	c.deleted.Client = c.release.Client
}

// edited reports whether a revision that is being undone has the object otherwise, or not at all.
func (u update) edited(target *resource.Info) bool {
	return differs(target, append(u.failed, u.deployed))
}

// unreached reports whether only failed revisions differ, by dropping the object, and the release never came to let go of it.
func (u update) unreached(target *resource.Info, live *unstructured.Unstructured) bool {
	held := u.hold(target)
	record, _ := held.Record(live)
	letGo := record.NoteBy(held.Actor) != nil || record.Taking(held.Actor) != nil || live.GetDeletionTimestamp() != nil
	listing := slices.DeleteFunc(slices.Clone(u.failed), func(revision sdk.ResourceList) bool { return !revision.Contains(target) })
	return !letGo && u.marked(live) && !differs(target, append(listing, u.deployed))
}

func differs(target *resource.Info, revisions []sdk.ResourceList) bool {
	return slices.ContainsFunc(revisions, func(revision sdk.ResourceList) bool {
		other := revision.Get(target)
		return other == nil || !fielddiff.Alike(unmarked(other), unmarked(target))
	})
}

// unmarked returns an object without what Helm adds to those that it is about to write.
func unmarked(info *resource.Info) map[string]any {
	obj := objectOf(info).DeepCopy()
	labels, annotations := obj.GetLabels(), obj.GetAnnotations()
	delete(labels, "app.kubernetes.io/managed-by")
	maps.DeleteFunc(annotations, func(key, _ string) bool { return strings.HasPrefix(key, "meta.helm.sh/release-") })
	obj.SetLabels(maps.Collect(maps.All(labels))) // never nil, so that none is the same as an empty map
	obj.SetAnnotations(maps.Collect(maps.All(annotations)))
	return obj.Object
}

// writeEach claims the targets only now, since a webhook that has yet to be undone would refuse that too.
func (u update) writeEach(targets sdk.ResourceList) error {
	targets, err := u.withoutOvertaken(targets)
	if err != nil {
		return err
	}
	if u, targets, err = u.take(targets); err != nil {
		return err
	}
	u.readAhead(refsOf(targets))
	if u.Actor.Gentle {
		return u.inWaves(targets, u.writeGently)
	}
	return u.inWaves(targets, func(target *resource.Info) error {
		live, err := u.live(u.ctx, refOf(target))
		if err != nil {
			return err
		}
		return u.writeIfNeeded(target, live)
	})
}

// writeIfNeeded writes only what differs, and passes over a refusal where there is nothing to undo, or no way to.
func (u update) writeIfNeeded(target *resource.Info, live *unstructured.Unstructured) error {
	listed := target.Mapping.GroupVersionKind
	if kind, err := u.release.Client.Find(u.ctx, listed); err == nil && kind.GroupVersionKind != listed {
		return u.writeUnserved(target) // which a warm function has found out only by reading it
	}
	needless := live != nil && (!u.edited(target) || u.unreached(target, live))
	if needless && fielddiff.Covers(live.Object, objectOf(target).Object) && managed.Switches(objectOf(target), live) == nil {
		target.Object = live
		return nil
	}
	err := u.write(sdk.ResourceList{target})
	switch {
	case err == nil || u.ctx.Err() != nil:
		return err
	case needless:
		u.hold(target).Warn("passed over a refusal, since there is nothing to undo in this object", err.Error())
	case live != nil && holding.Unfit(err):
		u.hold(target).Warn("left an object as it is, since the API server does not let it go back", err.Error())
	default:
		return err
	}
	return nil
}
