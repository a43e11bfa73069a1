package helmkube

import (
	"context"
	"encoding/json"
	"slices"
	"strings"

	sdk "helm.sh/helm/v4/pkg/kube"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/cli-runtime/pkg/resource"

	"github.com/cfnkube/cfnkube/internal/claim"
	"github.com/cfnkube/cfnkube/internal/cluster/holding"
	"github.com/cfnkube/cfnkube/internal/parallel"
	"github.com/cfnkube/cfnkube/internal/redact"
	"github.com/cfnkube/cfnkube/pkg/kube"
)

// Holder says how the release holds its objects in one action.
type Holder struct {
	// Actor is the event's resource. Its Returning says whether the action goes back.
	Actor claim.Actor
	// Takes lets the release take objects that exist, and Restores puts adopted ones back when it lets go of them.
	Takes, Restores bool
	// Restored says so of the properties that listed the objects which it lets go of.
	Restored bool
	// Failed says that the action undoes an event that failed.
	Failed bool
	// WroteAt is the date of the event whose work a gentle action takes back.
	WroteAt int64
	// Released is told of each object that the release lets go of, and that stays.
	Released func(ref kube.Ref, why string)
	// Resolved are the secrets among the values.
	Resolved redact.Values
	// Former is the release that the resource moves away from in the same cluster.
	Former Former
}

// Former is a release by NAMESPACE/NAME, with the manifest that it runs.
type Former struct{ Name, Manifest string }

func (c *Client) hold(info *resource.Info) holding.Object {
	ref := refOf(info)
	return holding.Object{
		Client: c.release.Client, Ref: ref,
		Actor: holding.Place(c.Actor.ForRelease(c.release.Namespace+"/"+c.release.Name), c.release.Cluster, ref),
		Warn:  func(message, why string) { c.Warn(message, "why", ref.String()+": "+why) },
	}
}

// marked reports whether an object, which may be nil, has the release's annotations.
func (c *Client) marked(live *unstructured.Unstructured) bool {
	return holding.MarkedBy(live) == c.release.Namespace+"/"+c.release.Name
}

// showsSecret reports whether a listing has a resolved value. A Secret needs no claim to say so.
func (c *Client) showsSecret(listed *resource.Info) bool {
	if len(c.Resolved) == 0 || refOf(listed).GroupKind() == Secrets.GroupKind() {
		return false
	}
	text, _ := json.Marshal(objectOf(listed).Object)
	return c.Resolved.In(string(text))
}

// stamping returns the actor whose claim says whether the object has secrets. A return may bring back some that it does not know.
func (c *Client) stamping(listed *resource.Info, record claim.Record) claim.Actor {
	actor := c.hold(listed).Actor
	mine := record.Claims.Of(actor)
	actor.Secrets = c.showsSecret(listed) || actor.Returning && mine != nil && mine.Secrets
	return actor
}

// recordWrites brings the claims up to date on the objects that have changed, and claims those that have secrets. listed are
// the same objects as the chart has them. edited says which listings are new, since one may be as another holder has written it.
func (c *Client) recordWrites(written, listed sdk.ResourceList, edited func(*resource.Info) bool) error {
	return parallel.All(c.ctx, written, func(ctx context.Context, info *resource.Info) error {
		listing, held := listed[slices.Index(written, info)], c.hold(info)
		secret := c.showsSecret(listing)
		if !isServersCopy(info) || holding.Stored(objectOf(info)) == "" && !secret {
			return nil
		}
		live, err := held.Edit(ctx, objectOf(info), func(record *claim.Record, _ *unstructured.Unstructured) error {
			if c.changed(info) || edited(listing) || secret && !record.HoldsSecrets() {
				return c.recordWrite(record, listing)
			}
			return nil
		})
		if live != nil {
			info.Object = live
		}
		return err
	})
}

func (c *Client) recordWrite(record *claim.Record, listing *resource.Info) error {
	held, actor := c.hold(listing), c.stamping(listing, *record)
	switch {
	case record.Claims.Of(actor) != nil || record.NoteBy(actor) != nil:
		if _, _, err := record.Take(actor, claim.Bid{Exists: true, MayAdopt: true}); err != nil {
			return err
		}
	case actor.Secrets:
		record.Adopted = record.Adopted && record.CopiedFrom(actor) // it needed no claim so far, so it made the object
		record.Stamp(actor)
	}
	if memory, ok := c.withheld.Load(held.Ref); ok && record.Taking(actor) != nil {
		record.Taking(actor).Memory = memory.(claim.Memory)
	}
	record.Overwritten(actor)
	if !actor.Gentle { // which has spared what the others set
		held.Listed(record, objectOf(listing))
	}
	return nil
}

// isServersCopy reports whether Helm has written the object, or found it as it should be.
func isServersCopy(info *resource.Info) bool { return objectOf(info).GetUID() != "" }

// Settle follows an action that has succeeded. It makes its take-overs final, and so drops the old values that nothing can use.
func (c *Client) Settle(ctx context.Context) {
	c.eachTarget(ctx, "could not settle a claim", func(ctx context.Context, held holding.Object, live *unstructured.Unstructured) error {
		_, err := held.Edit(ctx, live, func(record *claim.Record, _ *unstructured.Unstructured) error {
			record.Settle(held.Actor)
			return nil
		})
		return err
	})
}

// SettleStored does that for the manifest of a revision that another invocation has made.
func (c *Client) SettleStored(ctx context.Context, manifest string) (err error) {
	c.targets, err = c.Build(strings.NewReader(manifest), false)
	c.Settle(ctx)
	return err
}

// UndoTaking follows an action that has failed. It puts back what that changed in the objects that it took.
func (c *Client) UndoTaking(ctx context.Context) {
	if len(c.taken) == 0 && c.From.Wait == 0 { // an earlier invocation may have taken some
		return
	}
	c.eachTarget(ctx, "could not put an object back as it was", func(ctx context.Context, held holding.Object, _ *unstructured.Unstructured) error {
		_, _, err := held.Undo(ctx, c.taken[held.Ref])
		return err
	})
}

// eachTarget calls act for those of the revision's objects that have a record, and only warns of an error.
func (c *Client) eachTarget(ctx context.Context, warning string, act func(context.Context, holding.Object, *unstructured.Unstructured) error) {
	_ = parallel.All(ctx, c.targets, func(ctx context.Context, info *resource.Info) (err error) {
		held, live := c.hold(info), objectOf(info)
		if !isServersCopy(info) && info.Name != "" {
			live, err = held.Client.Get(ctx, held.Ref)
		}
		if err == nil && holding.Stored(live) != "" {
			err = act(ctx, held, live)
		}
		if err != nil {
			held.Warn(warning, err.Error())
		}
		return nil
	})
}

// letGo deletes the objects of which the release is the last holder, and gives up its hold on the others.
func (c *Client) letGo(list sdk.ResourceList, failed bool) error {
	if len(list) > 0 && c.Confirm != nil {
		if err := c.Confirm(); err != nil {
			return err
		}
	}
	return c.eachLive(c.ctx, list, func(ctx context.Context, info *resource.Info, live *unstructured.Unstructured) error {
		held := c.hold(info)
		record, err := held.Record(live)
		if err != nil {
			held.Warn("left an object", err.Error())
			return nil
		}
		mine := record.Claims.Of(held.Actor)
		if mine == nil && isChild(live) {
			held.Warn("left an object", "it has an owner, and the release has never written it")
			return nil
		}
		terms := claim.Terms{
			Keep:    holding.KeptByHelm(live) || c.Uninstall != nil && holding.KeptByHelm(objectOf(info)),
			Restore: c.Restores || c.Restored, Failed: failed,
		}
		switch {
		case c.Uninstall != nil:
		case c.Actor.HadTarget() || c.Actor.Returning:
			terms.Properties = c.Actor.OldProperties
		default:
			terms.Tentative = true
		}
		if terms.Keep && mine != nil && mine.Secrets && len(record.Claims) == 1 && !record.Adopted {
			return nil // as below, and its claim goes on saying that it has secrets
		}
		if terms.Keep && mine == nil {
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
