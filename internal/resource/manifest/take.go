package manifest

import (
	"errors"
	"fmt"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/cfnkube/cfnkube/internal/claim"
	"github.com/cfnkube/cfnkube/internal/cluster/holding"
	"github.com/cfnkube/cfnkube/internal/resource"
	"github.com/cfnkube/cfnkube/pkg/cfnresponse"
)

// objectWrite is one try at writing an object.
type objectWrite struct {
	*item
	start        time.Time
	seen, result *unstructured.Unstructured
	// record is the one to write with it.
	record claim.Record
	change resource.Change
	// needless says that nothing is to be sent.
	needless bool
}

func (r *rollout) mayAdopt() bool {
	return r.new.Overwrite || r.new.LikeKubectl && r.req.RequestType == cfnresponse.Update
}

// take decides whether the event may and must write an object. Whether it must replace it, only the API server's refusal tells.
func (r *rollout) take(it *item, live *unstructured.Unstructured) (w objectWrite, err error) {
	held := r.hold(it)
	w = objectWrite{item: it, seen: live}
	if w.record, err = held.Record(live); err != nil {
		return w, err
	}
	if w.record.Fenced(r.actor) {
		return w, claim.ErrOvertaken
	}
	mine := w.record.Claims.Of(r.actor)
	stampHolds := mine != nil && r.stampHolds(it, *mine)
	asListed := mine != nil && r.wroteListing(it, *mine) && it.matches(live)
	// Only the API server can tell whether another writer's fields stand in the way of ours.
	mayHaveDrifted := r.checksDrift || !asListed || !it.createOnly && editedByOthers(live)
	shared := len(w.record.Others(r.actor)) > 0

	w.needless = stampHolds && !mayHaveDrifted
	w.change = it.change(resource.Configure, "this resource has claimed it")
	if !stampHolds || shared && mayHaveDrifted {
		err = r.stamp(&w)
	}
	if err == nil && r.new.RestoreAdopted && w.change.Action != resource.Leave {
		err = held.CheckRestore(w.record)
	}
	switch {
	case w.change.Action != resource.Configure:
	case it.createOnly:
		w.change = it.change(resource.Unchanged, "it exists, and is create-only")
	case asListed:
		w.change = it.change(resource.Unchanged, asListedWhy)
	}
	return w, err
}

const asListedWhy = "it is as the properties list it"

// wroteListing reports whether the resource's last write was of the listing that it has now. Where the claim does not
// say, a return goes by the old properties, so as not to write what it has no need to undo.
func (r *rollout) wroteListing(it *item, mine claim.Claim) bool {
	if mine.Listing != "" {
		return mine.Listing == it.digest
	}
	return r.actor.Returning && it.listedBefore && !it.edited
}

// stampHolds reports whether a claim needs no new stamp.
func (r *rollout) stampHolds(it *item, mine claim.Claim) bool {
	switch {
	case !r.wroteListing(it, mine), mine.ID != r.actor.ID, mine.Secrets != r.actor.Secrets, mine.Provisional():
		return false
	case mine.StampedBy(r.actor):
		return true
	case mine.Takeover != nil && !r.actor.Returning:
		return false // this Update makes the take-over final
	case r.event.AfterFailure && r.old.URL != "":
		return false // what that URL gave is not at hand, so any object may have been edited
	}
	// The old properties may never have come to the object, but their event may still be running.
	return !it.edited
}

// stamp puts the event's claim into the record. A return leaves an object that it may not take, since it must not fail.
func (r *rollout) stamp(w *objectWrite) error {
	held := r.hold(w.item)
	hold, why, err := w.record.Take(held.Actor, claim.Bid{
		Exists: w.seen != nil, Had: r.had(w.item, w.seen), Labelled: r.new.labelled(w.seen, w.record.Labels...), Neighbour: w.neighboured,
		MayAdopt: r.mayAdopt(), MightHaveAdopted: r.old.Overwrite || r.actor.Returning && !w.listedBefore,
		// The rollback of an unfinished Update deletes what it made even without Prune.
		Provisional: r.actor.Target == claim.SameTarget && !r.old.Prune,
	})
	switch {
	case errors.As(err, new(claim.Taken)) && r.actor.Returning:
		w.change, w.needless = w.item.change(resource.Leave, "it "+err.Error()+", and only Overwrite would adopt it"), true
	case errors.As(err, new(claim.Taken)):
		return fmt.Errorf("%s %w; set Overwrite to true to adopt it, or give the object another name", w.ref, err)
	case err != nil:
		return err
	default:
		w.record.Claims.Of(r.actor).Listing = w.digest
		w.change = w.item.change(resource.Taking(hold), why)
	}
	return nil
}

// had reports whether an object is the resource's even if it has no claim. A role that can keep no ledger has no record
// of what a return left to someone else, so for it the object must show that a manifest wrote it.
func (r *rollout) had(it *item, live *unstructured.Unstructured) bool {
	if live == nil || r.store.refusal == nil || it.inventoried || r.actor.MadeByCDK() {
		return it.had
	}
	return it.had && holding.WrittenByManifest(live)
}
