package helmkube

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	sdk "helm.sh/helm/v4/pkg/kube"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/cli-runtime/pkg/resource"

	"github.com/cfnkube/cfnkube/internal/cluster/fielddiff"
	holding "github.com/cfnkube/cfnkube/internal/cluster/oldholding"
	claim "github.com/cfnkube/cfnkube/internal/oldclaim"
	"github.com/cfnkube/cfnkube/internal/parallel"
	"github.com/cfnkube/cfnkube/internal/redact"
	"github.com/cfnkube/cfnkube/pkg/kube"
)

// Holder says how the release holds its objects in one action.
type Holder struct {
	// Actor is the event's resource. Its course says whether the action goes back.
	Actor claim.Actor
	// Takes lets the release take objects that exist, and Restores puts adopted ones back when it lets go of them.
	Takes, Restores bool
	// Restored says so of the properties that listed the objects which it lets go of.
	Restored bool
	// Failed says that the action undoes an event that failed.
	Failed bool
	// Released is told of each object that the release lets go of, and that stays.
	Released func(ref kube.Ref, why string)
	// Resolved are the secrets among the values.
	Resolved redact.Values
	// Former is the release that the resource moves away from in the same cluster.
	Former Former
}

// Former is a release by NAMESPACE/NAME, with the manifest that it runs.
type Former struct{ Name, Manifest string }

func (c *Client) hold(info *resource.Info) holding.Object { return c.holdAt(refOf(info)) }

func (c *Client) holdAt(ref kube.Ref) holding.Object {
	return holding.Object{
		Client: c.release.Client, Ref: ref, Had: true,
		Actor: holding.Place(c.Actor.ForRelease(c.release.Namespace+"/"+c.release.Name), c.release.Cluster, ref),
		Warn:  func(message, why string) { c.Warn(message, "why", ref.String()+": "+why) },
	}
}

// take claims the objects that are found in the way, before Helm writes them, and those of the doubted ones that the
// release has let go of. With Restores it also notes what is about to change in those that were adopted earlier.
// It returns the former release's listings of those that it takes from there, since the fields that it drops must go.
func (c *Client) take(targets, found, doubted sdk.ResourceList) (inherited sdk.ResourceList, _ error) {
	if !c.Restores {
		targets = joined(found, doubted)
	}
	former, _ := c.Build(strings.NewReader(c.Former.Manifest), false) // without it, those fields only stay
	err := parallel.All(c.ctx, targets, func(ctx context.Context, info *resource.Info) error {
		if info.Name == "" {
			return nil
		}
		held := c.hold(info)
		c.ahead.Delete(held.Ref)
		live, err := held.Client.Get(ctx, held.Ref)
		if err != nil {
			return err
		}
		before := info
		if holding.MarkedBy(live) == c.Former.Name && former.Contains(info) {
			before = former.Get(info)
			c.mu.Lock()
			inherited = append(inherited, before)
			c.mu.Unlock()
		}
		claims := false
		live, err = held.Edit(ctx, live, func(record *claim.Record, live *unstructured.Unstructured) error {
			marked := holding.MarkedBy(live) == held.Actor.Release()
			inTheWay := found.Contains(info) && (!marked || len(record.Claims)+len(record.Copied) > 0) || doubted.Contains(info) && !marked
			if claims = record.Claims.Of(held.Actor) != nil || inTheWay; !claims {
				return nil // Helm's annotations say all that there is to say
			}
			if note := record.ReleaseBy(held.Actor); note != nil {
				c.restored.Store(held.Ref, note.Restored)
			}
			bid := claim.Bid{Exists: true, Unlisted: found.Contains(info), MayAdopt: c.Takes || marked}
			if _, _, err := record.Take(held.Actor, bid); err != nil {
				return fmt.Errorf("%s %w; set TakeOwnership to true to take it", held.Ref, err)
			}
			return c.remember(ctx, held, record, live, before, info)
		})
		if c.Actor.GoesBack() && holding.Refused(err) && !found.Contains(info) {
			return nil // the claim was only to be renewed, and the write says whether the refusal matters
		}
		if err == nil && claims && live != nil && holding.Stored(live) == "" {
			return fmt.Errorf("%s: taking: something, such as a mutating webhook, removes its annotation %s, without which the "+
				"release would delete it as its own; let that annotation pass", held.Ref, claim.ManifestAnnotation)
		}
		return err
	})
	return inherited, err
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
	if record.Gained(held.Actor) != nil {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.taken[held.Ref] = taken
	}
	return nil
}

// missingFrom keeps the fields that an object does not have.
func missingFrom(obj *unstructured.Unstructured, fields []fielddiff.Field) []fielddiff.Field {
	return slices.DeleteFunc(fields, func(f fielddiff.Field) bool { return fielddiff.ValueAt(obj.Object, f.Path) != nil })
}

// renew records the write on those of the objects that have claims. Only one that Helm has written, or found as it should
// be, has the server's copy and with it the record.
func (c *Client) renew(written, listed sdk.ResourceList) error {
	return parallel.All(c.ctx, written, func(ctx context.Context, info *resource.Info) error {
		held := c.hold(info)
		if holding.Stored(objectOf(info)) == "" {
			return nil
		}
		_, err := held.Edit(ctx, objectOf(info), func(record *claim.Record, _ *unstructured.Unstructured) (err error) {
			if record.Trace(held.Actor) != nil {
				_, _, err = record.Take(held.Actor, claim.Bid{Exists: true, MayAdopt: true})
			}
			if record.Overwritten(held.Actor); !c.Actor.Gentle { // which has spared what the others set
				held.Listed(record, objectOf(listed.Get(info)))
			}
			return err
		})
		return err
	})
}

// UndoTaking puts back what a failed action changed in the objects that it took.
func (c *Client) UndoTaking(ctx context.Context) {
	_ = parallel.All(ctx, slices.Collect(maps.Keys(c.taken)), func(ctx context.Context, ref kube.Ref) error {
		held := c.holdAt(ref)
		if _, _, err := held.Undo(ctx, c.taken[ref]); err != nil {
			held.Warn("could not put an object back as it was", err.Error())
		}
		return nil
	})
}

// letGo deletes the objects of which the release is the last holder, and gives up its hold on the others.
func (c *Client) letGo(list sdk.ResourceList, failed bool) error {
	return c.eachLive(list, func(ctx context.Context, info *resource.Info, live *unstructured.Unstructured) error {
		held := c.hold(info)
		record, err := held.Record(live)
		if err != nil {
			held.Warn("left an object", err.Error())
			return nil
		}
		terms := claim.Terms{
			Keep:    holding.KeptByHelm(live) || c.Uninstall != nil && holding.KeptByHelm(objectOf(info)),
			Restore: c.Restores || c.Restored, Failed: failed,
		}
		switch {
		case c.Uninstall != nil:
		case c.Actor.Established() || c.Actor.GoesBack():
			terms.Properties = c.Actor.OldProperties
		default:
			terms.Tentative = true
		}
		if terms.Keep && record.Claims.Of(held.Actor) == nil {
			// It keeps Helm's annotations, by which the release can list it again.
			_, err = held.Edit(ctx, live, func(record *claim.Record, _ *unstructured.Unstructured) error {
				if len(record.Claims) > 0 {
					record.Drop(held.Actor, terms)
				}
				return nil
			})
			return err
		}
		owed := record.Owed(held.Actor, terms)
		switch verdict, why := record.Drop(held.Actor, terms); verdict {
		case claim.Delete:
			if listed := objectOf(info); c.Uninstall == nil && !failed && listed.GroupVersionKind() != live.GroupVersionKind() {
				if stays, err := held.Irreplaceable(ctx, holding.Restated(listed, live.GroupVersionKind()), live); stays || err != nil {
					return err // it keeps Helm's annotations, by which the rollback has it again
				}
			}
			return c.deleted.Delete(ctx, held.Ref, live)
		case claim.Save:
			if _, err = held.Release(ctx, live, record, owed); err == nil {
				c.Released(held.Ref, why)
			}
		case claim.Leave:
			if !failed {
				c.Warn("left an object that is not marked as this release's", "object", live.GetKind()+" "+live.GetName())
			}
		}
		return err
	})
}
