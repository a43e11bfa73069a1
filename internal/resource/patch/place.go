package patch

import (
	"context"
	"slices"
	"time"

	"github.com/cfnkube/cfnkube/internal/cluster/fielddiff"
	claim "github.com/cfnkube/cfnkube/internal/oldclaim"
)

// A restore from a backup, or a copy under another name, brings the patches and their record along. They are in force,
// but the claims count only where they were made.

func (t *target) placed(actor claim.Actor) claim.Actor { return actor.At(t.nameOf(t.ref)) }

// recordFor reads the record, and sets aside the claims made elsewhere. had says that the resource is known to have had this target.
func (t *target) recordFor(ctx context.Context, actor claim.Actor, had bool) (*record, error) {
	r, err := t.record(ctx)
	if err == nil {
		t.localize(r, actor, had)
	}
	return r, err
}

func (t *target) localize(r *record, actor claim.Actor, had bool) {
	actor = t.placed(actor)
	for _, e := range r.Patches {
		// A claim of the first release has no place, but its id names the target, unless it is CDK's.
		c := e.Claims.MadeAt(actor, t.nameOf(t.ref))
		here := claim.Record{Claims: e.Claims, Copied: e.Copied}
		here.Localize(actor, had || c != nil && claim.TargetOf(c.ID) != "")
		e.Claims, e.Copied = here.Claims, here.Copied
	}
}

// ownCopy reports whether the patch is in force only because the actor had applied it elsewhere.
func (e *entry) ownCopy(actor claim.Actor) bool {
	return len(e.Claims) == 0 && claim.Record{Copied: e.Copied}.CopiedFromOnly(actor)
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
	if copied.Secret || e.Secret || before["kind"] == "Secret" || u.old.ResolveSecrets {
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
