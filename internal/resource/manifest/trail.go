package manifest

import (
	"context"
	"errors"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/cfnkube/cfnkube/internal/claim"
	"github.com/cfnkube/cfnkube/internal/parallel"
	"github.com/cfnkube/cfnkube/pkg/kube"
)

// This file leaves what a rollback will need to know, where no ordinary write does.

// readJournal looks for the resource's claim in an inventory, if its objects may not carry one. Only by a
// claim can the rollback to an object that has lost its own be told from an Update that lists a stranger's.
// A manifest without a URL must work without the right to that ConfigMap.
func (r *rollout) readJournal(ctx context.Context) {
	bare := len(r.new.objects) == 0 || len(r.old.objects) == 0 || !r.actor.MadeByCDK() && slices.ContainsFunc(r.all(), r.unclaimed)
	if r.journal = r.inventory; r.journal == nil && r.actor.Aim == claim.Same && bare {
		r.journal = r.findJournal(ctx)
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
	// And it would take a copy that this event newly lists for the resource's own.
	err = errors.Join(err, parallel.All(ctx, r.items, func(ctx context.Context, it *item) (err error) {
		if stored := r.storedClaim(it); stored != nil && stored.Place == "" && r.unclaimed(it) {
			it.live, err = r.hold(it).SetCopiesAside(ctx, it.live)
		}
		return err
	}))
	if r.needsJournal(refused) {
		actor := r.actor
		if refused {
			actor.Properties, actor.Course, actor.Blind = actor.OldProperties, claim.Stay, false
		}
		r.journal.stamp(actor.At(r.cluster), refused)
		err = errors.Join(err, r.ifAllowed(func(client *kube.Client) error { return r.journal.save(ctx, client, r.req) }))
	}
	if err != nil {
		r.req.Warn(start, "could not record what a rollback may need to know", "error", err.Error())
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
	if r.actor.MadeByCDK() && r.inventory == nil {
		return false // its objects are its own without a claim
	}
	tells := slices.ContainsFunc(r.claims(), func(c *claim.Claim) bool { return c != nil && c.Properties != "" })
	return !tells && (slices.ContainsFunc(r.dropped, r.unclaimed) || refused && slices.ContainsFunc(r.items, r.unclaimed))
}

// closeJournal removes the journal once an object carries the claim again.
func (r *rollout) closeJournal(ctx context.Context) error {
	if r.inventory == nil && r.journal != nil && len(r.items) > 0 {
		r.discardJournal(ctx, r.journal)
	}
	return nil
}

func (s site) discardJournal(ctx context.Context, journal *inventory) {
	start := time.Now()
	if err := s.ifAllowed(func(client *kube.Client) error { return journal.delete(ctx, client) }); err != nil {
		s.req.Warn(start, "left", "object", journal.ref.String(), "why", err.Error())
	}
}
