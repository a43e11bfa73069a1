package helmkube

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	sdk "helm.sh/helm/v4/pkg/kube"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/cli-runtime/pkg/resource"

	"github.com/cfnkube/cfnkube/internal/claim"
	"github.com/cfnkube/cfnkube/internal/cluster/fielddiff"
	"github.com/cfnkube/cfnkube/internal/cluster/holding"
	"github.com/cfnkube/cfnkube/internal/parallel"
	"github.com/cfnkube/cfnkube/pkg/kube"
)

// take claims the objects that are in the way, before Helm writes them. With Restores it also notes what is about to change
// in those that were adopted earlier. It returns the update that writes the targets, and those of them that it may write.
func (u update) take(targets sdk.ResourceList) (update, sdk.ResourceList, error) {
	former, _ := u.Build(strings.NewReader(u.Former.Manifest), false) // without it, the fields that only it listed stay
	var inherited, strangers sdk.ResourceList
	err := parallel.All(u.ctx, targets, func(ctx context.Context, target *resource.Info) error {
		if target.Name == "" || !u.Restores && !u.found.Contains(target) && !u.doubted.Contains(target) {
			return nil
		}
		held := u.hold(target)
		u.ahead.Delete(held.Ref)
		live, err := held.Client.Get(ctx, held.Ref)
		if err != nil {
			return err
		}
		before := target
		if holding.MarkedBy(live) == u.Former.Name && former.Contains(target) {
			before = former.Get(target)
			u.add(&inherited, before)
		}
		err = u.takeOne(ctx, live, before, target)
		switch {
		case !errors.As(err, new(claim.Taken)):
			return err
		case !u.Actor.Returning:
			return fmt.Errorf("%s %w; set TakeOwnership to true to take it", held.Ref, err)
		}
		held.Warn("left someone else's object untouched, and out of the release", "it "+err.Error())
		u.add(&strangers, target)
		return nil
	})
	if err != nil {
		return u, nil, err
	}
	u.originals = joined(inherited, u.originals)
	return u, targets.Difference(strangers), u.unlist(strangers)
}

func (c *Client) add(list *sdk.ResourceList, info *resource.Info) {
	c.mu.Lock()
	defer c.mu.Unlock()
	list.Append(info)
}

// takeOne claims an object unless Helm's annotations say all that there is to say. before is its listing until now.
func (u update) takeOne(ctx context.Context, live *unstructured.Unstructured, before, target *resource.Info) error {
	held, claimed := u.hold(target), false
	live, err := held.Edit(ctx, live, func(record *claim.Record, live *unstructured.Unstructured) error {
		claimed = u.inTheWay(target, *record, live) || u.changesClaimed(target, *record, live)
		if !claimed {
			return nil
		}
		bid, err := u.bid(ctx, target, *record, live)
		if err != nil {
			return err
		}
		if note := record.NoteBy(held.Actor); note != nil {
			u.restored.Store(held.Ref, note.Restored)
		}
		if _, _, err := record.Take(u.stamping(target, *record), bid); err != nil {
			return err
		}
		return u.remember(ctx, held, record, live, before, target)
	})
	if u.Actor.Returning && holding.Refused(err) && !u.found.Contains(target) {
		return nil // the write says whether the refusal matters
	}
	if err == nil && claimed && live != nil && holding.Stored(live) == "" {
		return fmt.Errorf("%s: taking: something, such as a mutating webhook, removes its annotation %s, without which the "+
			"release would delete it as its own; let that annotation pass", held.Ref, claim.ManifestAnnotation)
	}
	return err
}

// inTheWay reports whether the release must take an object before it may write it.
func (u update) inTheWay(target *resource.Info, record claim.Record, live *unstructured.Unstructured) bool {
	if !u.marked(live) {
		return u.found.Contains(target) || u.doubted.Contains(target)
	}
	return u.found.Contains(target) && (len(record.Claims)+len(record.Copied) > 0 || u.borrowsMarks(record, live))
}

// changesClaimed reports whether the release has a claim on the object, and something new to record in it.
func (u update) changesClaimed(target *resource.Info, record claim.Record, live *unstructured.Unstructured) bool {
	if record.Claims.Of(u.hold(target).Actor) == nil {
		return false
	}
	lacksOriginal := u.Restores && record.Adopted && record.Original == nil
	return lacksOriginal || u.edited(target) || !fielddiff.Covers(live.Object, objectOf(target).Object)
}

func (u update) bid(ctx context.Context, target *resource.Info, record claim.Record, live *unstructured.Unstructured) (claim.Bid, error) {
	bid := claim.Bid{Exists: true, Unlisted: u.found.Contains(target), MayAdopt: u.Takes || u.marked(live)}
	if bid.Unlisted && !u.Takes && u.borrowsMarks(record, live) {
		return bid, claim.Taken{}
	}
	if u.Actor.Returning && !bid.MayAdopt {
		holders := record.Releases(u.hold(target).Actor)
		bid.Neighbour = slices.ContainsFunc(holders, func(release string) bool { return u.inOwnStack(ctx, release) })
	}
	return bid, nil
}

// inOwnStack reports whether a resource of the event's stack is known to hold a release, given as NAMESPACE/NAME.
func (c *Client) inOwnStack(ctx context.Context, release string) bool {
	record, _ := holding.ReleaseRecord(ctx, c.release.Client, release)
	return record.Claims.InStack(c.Actor.StackID)
}

// unlist takes objects out of the revision under way. Any upgrade would otherwise write them, and Helm 3 delete them.
func (c *Client) unlist(objects sdk.ResourceList) error {
	if len(objects) == 0 {
		return nil
	}
	rel := c.store.open
	manifest, err := without(rel.Manifest, func(obj *unstructured.Unstructured) bool {
		located, _ := c.locate([]*unstructured.Unstructured{obj.DeepCopy()}, false)
		return len(objects.Intersect(located)) > 0
	})
	if err != nil {
		return err
	}
	rel.Manifest = manifest
	return c.store.Save(rel)
}

// remember asks a dry run what Helm's write from one listing to another will change, since Helm's own patch cannot carry the record.
func (c *Client) remember(
	ctx context.Context, held holding.Object, record *claim.Record, live *unstructured.Unstructured, before, target *resource.Info,
) error {
	if err := held.CheckRestore(*record); err != nil && c.Restores {
		return err
	}
	if !held.Remembers(*record, c.Restores) {
		return nil
	}
	after, err := held.Client.Apply(ctx, held.Ref, objectOf(target), live, kube.ApplyOptions{DryRun: true, DropUnknown: true})
	if apierrors.IsConflict(err) {
		return err
	} else if err != nil {
		held.Warn("cannot put the object back as it was", err.Error())
		return nil
	}
	// An apply would also remove what a manifest has listed, which Helm leaves.
	removed := missingFrom(after, fielddiff.Changes(live.Object, after.Object))
	dropped := missingFrom(objectOf(target), fielddiff.Changes(objectOf(target).Object, objectOf(before).Object))
	after.Object = fielddiff.PutBack(fielddiff.PutBack(after.Object, removed), dropped)
	taken := held.Remember(record, holding.Write{Before: live, After: after, Separate: true, Restore: c.Restores, Secrets: c.Resolved})
	held.WarnIfUnsaved(*record)
	taking := record.Taking(held.Actor)
	if taking == nil {
		return nil
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.taken[held.Ref] = taken
	// A Deployment's controller copies the record to its current ReplicaSet, which the write is about to leave behind.
	if held.Ref.GroupKind().String() == "Deployment.apps" && taking.Old != nil {
		c.withheld.Store(held.Ref, taking.Memory)
		taking.Memory = claim.Memory{Unsaved: true}
	}
	return nil
}

// missingFrom keeps the fields that an object does not have.
func missingFrom(obj *unstructured.Unstructured, fields []fielddiff.Field) []fielddiff.Field {
	return slices.DeleteFunc(fields, func(f fielddiff.Field) bool { return fielddiff.ValueAt(obj.Object, f.Path) != nil })
}
