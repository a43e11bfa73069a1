package manifest

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	holding "github.com/cfnkube/cfnkube/internal/cluster/oldholding"
	claim "github.com/cfnkube/cfnkube/internal/oldclaim"
	"github.com/cfnkube/cfnkube/internal/parallel"
	"github.com/cfnkube/cfnkube/pkg/kube"
)

// This file leaves what a rollback will need to know, where no ordinary write does.

// readJournal looks for the resource's claim in an inventory, if its objects may not carry one. Only by a
// claim can the rollback to an object that has lost its own be told from an Update that lists a stranger's.
// A manifest without a URL must work without the right to that ConfigMap.
func (r *rollout) readJournal(ctx context.Context) {
	if r.journal = cmp.Or(r.inventory, r.journal); r.journal != nil || r.actor.Aim != claim.Same {
		return
	}
	existing := slices.DeleteFunc(r.all(), func(it *item) bool { return it.live == nil })
	silent := func(it *item) bool { return !tellCourse(r.claimOn(it)) }
	anyEmpty := len(r.new.objects) == 0 || len(r.old.objects) == 0 || len(existing) == 0
	delivery, _ := r.actor.Delivered(r.claims()...) // an earlier one may have ended just short of removing it
	if anyEmpty || r.new.Replace || r.old.Replace || delivery == claim.Repeat || slices.ContainsFunc(existing, silent) {
		r.journal = r.findJournal(ctx)
	}
}

// readCDKJournal looks for the id that a CDK-made resource recorded before it moved away from this cluster.
func (r *rollout) readCDKJournal(ctx context.Context) {
	if r.journal = r.inventory; r.journal == nil {
		r.journal = r.findJournal(ctx)
	}
	if c := r.journalClaim(); c == nil || claim.TargetOf(c.ID) != "" {
		r.journal = nil
	}
}

// findJournal returns nil if it cannot be read.
func (s site) findJournal(ctx context.Context) (journal *inventory) {
	err := s.ifAllowed(func(client *kube.Client) (err error) {
		journal, err = readInventory(ctx, client, s.req)
		return err
	})
	if err != nil {
		return nil
	}
	return journal
}

// ifAllowed rides out faults as usual, but does not wait for a right that the role need not have.
func (s site) ifAllowed(call func(*kube.Client) error) error {
	if err := call(s.Client.Once()); err == nil || apierrors.IsForbidden(err) {
		return err
	}
	return call(s.Client)
}

// tellCourse reports whether one of the claims records its properties, as those of the first release do not.
func tellCourse(mine ...*claim.Claim) bool {
	return slices.ContainsFunc(mine, func(c *claim.Claim) bool { return c != nil && c.Properties != "" })
}

func (r *rollout) unclaimed(it *item) bool { return it.live != nil && r.claimOn(it) == nil }

func (r *rollout) journalClaim() *claim.Claim {
	if r.journal == nil {
		return nil
	}
	return r.journal.Claims.MadeAt(r.actor.At(r.cluster), r.cluster)
}

// leaveTrail comes before any other write, and after a refusal too.
func (r *rollout) leaveTrail(ctx context.Context, refused bool) {
	if r.actor.Aim != claim.Same || r.late || r.resumed {
		return
	}
	start := time.Now()
	comesBackAnyway := r.old.Overwrite || r.old.LikeKubectl || r.old.URL != "" || r.actor.MadeByCDK()
	notesDropped := !refused && !r.repeat && r.actor.Course == claim.Forward && !comesBackAnyway
	err := parallel.All(ctx, r.dropped, func(ctx context.Context, it *item) error {
		return r.editRecord(ctx, it, func(record *claim.Record, actor claim.Actor) {
			// The rollback would take a claim without a place, on an object that it newly lists, for a copy.
			if mine := record.Claims.Of(actor); mine != nil && mine.Place == "" {
				record.Locate(actor)
			} else if mine == nil && notesDropped {
				record.NoteDropped(actor)
			}
		})
	})
	// And it would take a copy that this event newly lists for the resource's own. One that is dropped would seem held for ever.
	err = errors.Join(err, parallel.All(ctx, r.all(), func(ctx context.Context, it *item) (err error) {
		if !r.unclaimed(it) {
			return nil
		}
		if stored := r.storedClaim(it); stored != nil && stored.Place == "" || r.hold(it).MayBeCopy(it.live) {
			it.live, err = r.hold(it).SetCopiesAside(ctx, it.live)
		}
		return err
	}))
	if r.needsJournal(refused) {
		actor := r.actor
		if refused {
			actor = actor.Staying()
		}
		r.writeJournal(ctx, actor, refused)
	}
	if err != nil {
		r.req.Warn(start, noTrail, "error", err.Error())
	}
}

const noTrail = "could not record what a rollback may need to know"

func (r *rollout) writeJournal(ctx context.Context, actor claim.Actor, failed bool) {
	r.journal.stamp(actor.At(r.cluster), failed)
	r.saveJournal(ctx, r.journal)
}

func (s site) saveJournal(ctx context.Context, journal *inventory) {
	start := time.Now()
	if err := s.ifAllowed(func(client *kube.Client) error { return journal.save(ctx, client, s.req) }); err != nil {
		s.req.Warn(start, noTrail, "error", err.Error())
	}
}

func (r *rollout) needsJournal(refused bool) bool {
	// An inventory is about to be written anyway, and an earlier delivery has written a journal before anything else.
	if r.journal == nil || !refused && r.inventory != nil || r.repeat {
		return false
	}
	if !refused && len(r.items) == 0 {
		return true
	}
	switch {
	case tellCourse(r.claims()...):
		return false
	case refused && r.provenCourse() == claim.Forward:
		return true // after a rollback that had to guess, another try would pass for a return
	case r.actor.MadeByCDK() && r.inventory == nil:
		return false // its objects are its own without a claim
	}
	return slices.ContainsFunc(r.dropped, r.unclaimed) || refused && slices.ContainsFunc(r.items, r.unclaimed)
}

// journalReplacement comes before an object is deleted to be made again, which takes its claim away for a moment.
func (r *rollout) journalReplacement(ctx context.Context) {
	r.replacing.Do(func() {
		if r.journal != nil && r.inventory == nil {
			r.journal.Unfinished = true
			r.writeJournal(ctx, r.actor, false)
			r.wrote.Store(true)
		}
	})
}

// leaveWitness stamps one claim where an event has written nothing, so that a late copy of it, or of the
// event that it undoes, is known. A URL's inventory has such a claim, unless this event is about to remove it.
func (r *rollout) leaveWitness(ctx context.Context) error {
	if r.new.URL != "" || slices.ContainsFunc(r.items, func(it *item) bool { return it.written }) {
		return nil
	}
	once := r.site
	once.Client = r.Client.DespiteDenials(time.Time{})
	for _, it := range r.items {
		if r.claimOn(it) == nil {
			continue
		}
		err := once.editRecord(ctx, it, func(record *claim.Record, actor claim.Actor) {
			if record.Claims.Of(actor) != nil {
				record.Claims.Stamp(actor)
			}
		})
		if !holding.Refused(err) {
			return err
		}
	}
	// No object takes a claim, and a rollback could not tell what is about to be pruned from what is new.
	if r.journal != nil && r.inventory == nil && len(r.items) > 0 && !r.actor.GoesBack() && (len(r.dropped) > 0 || r.journal.live != nil) {
		r.writeJournal(ctx, r.actor, false)
		r.keepsJournal = true
	}
	return nil
}

// closeJournal removes the journal once an object carries the claim again. An empty manifest that comes back records that in it.
func (r *rollout) closeJournal(ctx context.Context) error {
	switch {
	case r.inventory != nil || r.journal == nil || r.keepsJournal:
	case len(r.items) > 0:
		r.discardJournal(ctx, r.journal)
	case r.actor.ChangesTarget():
		r.writeJournal(ctx, r.actor, false)
	}
	return nil
}

func (s site) discardJournal(ctx context.Context, journal *inventory) {
	start := time.Now()
	if err := s.ifAllowed(func(client *kube.Client) error { return journal.delete(ctx, client) }); err != nil {
		s.req.Warn(start, "left", "object", journal.ref.String(), "why", err.Error())
	}
}
