package patch

import (
	"context"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/cfnkube/cfnkube/internal/claim"
	"github.com/cfnkube/cfnkube/internal/cluster/fielddiff"
	"github.com/cfnkube/cfnkube/internal/cluster/holding"
)

// A restore from a backup brings the patches and their record along. They are in force, but the claims count only where they
// were made. A record that came from another object, as a controller copies one to its child, counts for nothing.

func (t *target) placed(actor claim.Actor) claim.Actor { return actor.At(t.address().String()) }

// recordFor reads the record, and sets aside what was written elsewhere.
func (t *target) recordFor(ctx context.Context, actor claim.Actor) (*record, error) {
	r, err := t.record(ctx)
	if err == nil {
		t.localize(r, actor)
	}
	return r, err
}

// recordAsStored is recordFor without any call. It is empty if there is none that can be read.
func (t *target) recordAsStored(actor claim.Actor) *record {
	r, err := parseRecord(t.annotation())
	if err != nil {
		return &record{}
	}
	t.localize(r, actor)
	return r
}

func (t *target) localize(r *record, actor claim.Actor) {
	for _, e := range r.Patches {
		t.localizeClaims(e, actor)
	}
	r.Patches = slices.DeleteFunc(r.Patches, func(e *entry) bool { return len(e.Claims) == 0 && len(e.Copied) == 0 })
	r.dropStrayLedgers(actor)
}

// localizeClaims differs from the shared rule in two ways: a copy under another name counts for the resource that
// moves to it, and a child is known by its owner reference, since the claim of a CDK-made resource names no target.
func (t *target) localizeClaims(e *entry, actor claim.Actor) {
	here := claim.Record{Claims: e.Claims, Copied: e.Copied}
	here.Localize(actor)
	for _, c := range e.Claims {
		origin, key := addressIn(c.ID), claim.Digest(c.Stack, c.Resource)
		sameKind := origin.kind == t.ref.Kind
		isChild := metav1.GetControllerOf(t.live) != nil && (!sameKind || origin.name != t.ref.Name)
		movesFromOrigin := sameKind && origin == addressIn(actor.PhysicalResourceID)
		switch {
		case slices.Contains(here.Claims, c):
		case isChild:
			here.Copied = slices.DeleteFunc(here.Copied, func(copied string) bool { return copied == key })
		case movesFromOrigin && !slices.Contains(here.Copied, key):
			here.Copied = append(here.Copied, key)
		}
	}
	e.Claims, e.Copied = here.Claims, here.Copied
}

// ownCopy reports whether the patch is in force only because the actor had applied it elsewhere.
func (e *entry) ownCopy(actor claim.Actor) bool {
	return len(e.Claims) == 0 && len(e.Copied) == 1 && claim.Record{Copied: e.Copied}.CopiedFrom(actor)
}

// outlasts reports whether the patch stays in force although the actor has replaced it.
func (e *entry) outlasts(actor claim.Actor) bool {
	return len(e.Claims) > 0 || len(e.Copied) > 0 && !e.ownCopy(actor)
}

// displaced returns the copy of the resource's old patch that the new one is to replace, or nil.
func (u *update) displaced(r *record) *entry {
	i := slices.IndexFunc(r.Patches, func(e *entry) bool { return e.ownCopy(u.actor) && e.Subresource == u.new.target.Subresource })
	if i < 0 {
		return nil
	}
	// The same patch is applied anew only to learn the old values, for which it has lost its restore patch.
	relearns := !r.Patches[i].Remembers && u.new.restore == nil && u.old.restoreOf(r.Patches[i]) != nil
	if same := r.find(u.new.digest()); same != nil && (same != r.Patches[i] || !relearns) {
		return nil
	}
	return r.Patches[i]
}

// wayBack lets a rollback leave the object as it was copied.
func (u *update) wayBack(copied, e *entry, before, after object) *found {
	if e.Secret || holding.HoldsSecrets(u.live) || u.old.ResolveSecrets {
		u.req.Warn(time.Now(), "replaced a copied patch whose values are secret, so a rollback will not bring that one back",
			"object", u.ref.String())
		return nil
	}
	copied.Found = nil
	return &found{copied, fielddiff.Written(before, after)}
}

// asFound removes a patch that took the place of a copied one, and gives that its place back.
func (t *target) asFound(r *record, e *entry, view object) object {
	i := slices.Index(r.Patches, e)
	r.Patches[i] = e.Found.Patch
	return t.reverted(view, handOver(e.Found.Fields, r.Patches[i+1:]))
}
