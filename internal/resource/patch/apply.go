package patch

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/cfnkube/cfnkube/internal/cluster/fielddiff"
	claim "github.com/cfnkube/cfnkube/internal/oldclaim"
	"github.com/cfnkube/cfnkube/internal/resource"
)

// decide says what it takes to put the new patch in force, in place of the resource's old one.
func (u *update) decide(ctx context.Context) (step, error) {
	u.actor = u.placed(u.actor)
	r, err := u.recordFor(ctx, u.actor, u.actor.Established())
	if err != nil {
		return step{}, err
	}
	delivery, failed := u.actor.Delivered(r.trace(u.actor), u.formerTrace)
	if u.actor.Established() {
		r.markUnresolved(u.actor, u.had)
		r.assumeCDKs(u.actor, u.had)
	}
	held, mine := r.heldBy(u.actor)
	inForce := held != nil && held.Digest == u.new.digest() && (held.Remembers || u.new.restore != nil)
	unedited := u.actor.Established() && u.had.digest() == u.new.digest() && (u.new.restore != nil || u.had.restore == nil)
	idle := unedited && u.actor.Aim != claim.Back
	// The old target hears of a move only once that is over.
	moved, _ := u.actor.Delivered(u.formerTrace)
	u.late = delivery == claim.Late || r.ended(u.actor, idle) || moved == claim.Repeat && u.actor.Aim == claim.Move
	switch {
	case failed:
		here, _ := u.actor.Delivered(mine)
		u.wrote = u.wrote || here == claim.Repeat && inForce
		return step{}, claim.ErrFailedBefore
	case u.late, delivery == claim.Repeat && inForce:
		u.wrote = true
		return u.step(resource.Unchanged, "ignored a copy of an event", "this event has been here before"), nil
	case held != nil && idle:
		// Nothing to do, so a late copy has nothing to do either, and needs no note.
		return u.step(resource.Unchanged, "", "the old and the new properties have the same patch"), nil
	case inForce, held != nil && unedited:
		held.Claims.Stamp(u.actor)
		s := u.step(resource.Unchanged, "", "this resource's patch is in force")
		s.edit, s.optional = &edit{view: u.live.Object, record: r}, u.actor.Established()
		return s, nil
	}
	return u.replace(ctx, r)
}

// replace takes the resource's claim from its old patch, restores that if no one shares it, and
// applies the new one, all in memory before the one write.
func (u *update) replace(ctx context.Context, r *record) (step, error) {
	subresource := u.new.target.Subresource
	held, claims := r.takeClaim(u.actor)
	claims.Stamp(u.actor)
	r.dropNote(u.actor)

	before, err := u.view(ctx, subresource)
	if err != nil {
		return step{}, err
	}
	var copied *entry
	if held == nil {
		copied = u.displaced(r)
	}
	var beneath []string
	if held != nil && u.actor.Course == claim.Return {
		beneath = held.Overtook
	}
	base, overtaken := before, r.overtakenBy(held)
	if old := cmp.Or(held, copied); old != nil && !old.outlasts(u.actor) {
		if old.Subresource != subresource {
			return u.replaceAcross(ctx, r, old)
		}
		if base, err = u.withoutOld(ctx, r, old, before); err != nil {
			return step{}, err
		}
	}

	if shared := r.find(u.new.digest()); shared != nil {
		return u.share(ctx, r, shared, claims, before, base)
	}
	e, after, err := u.enterBeneath(ctx, r, claims, base, beneath)
	if err != nil {
		return step{}, err
	}
	e.Overtook = overtaken
	if copied != nil {
		e.Found, e.Adopted = u.wayBack(copied, e, before, after), false
	}
	s := u.step(resource.Configure, "patched", "this patch is new to it")
	if e.Adopted {
		s = u.step(resource.Adopt, "patched", "something else has put the patch in force")
	}
	return u.editing(ctx, s, subresource, before, after, r)
}

// share adds the resource's claim to an identical patch.
func (u *update) share(ctx context.Context, r *record, shared *entry, claims claim.Claims, before, after object) (step, error) {
	from := cmp.Or(shared.Claims.String(), "the object of which it is a copy")
	if shared.Claims.OfNamesake(u.actor.StackID) {
		from += ", a deleted stack that had this one's name and left it behind"
		u.req.Warn(time.Now(), "a deleted stack that had this one's name still claims the patch, so Delete will not restore the object: "+
			"to take over, remove that claim from the annotation "+claim.PatchAnnotation, "object", u.ref.String())
	}
	if !shared.Remembers && u.new.restore == nil {
		return step{}, fmt.Errorf("%s has this patch from %s, so what the fields held before is unknown: set RestorePatchJson", u.ref, from)
	}
	shared.Claims = append(shared.Claims, claims...)
	return u.editing(ctx, u.step(resource.Adopt, "patched", "it has this patch from "+from), shared.Subresource, before, after, r)
}

// enter applies the new patch to a view, and adds it to the record.
func (u *update) enter(ctx context.Context, r *record, claims claim.Claims, view object) (*entry, object, error) {
	e := &entry{
		Digest: u.new.digest(), Claims: claims, Remembers: u.new.restore == nil, Subresource: u.new.target.Subresource,
		Secret: len(u.resolved) > 0,
	}
	d := u.new.apply
	if u.actor.Established() && u.actor.Course != claim.Forward && (!u.actor.Blind || !u.actor.MadeByCDK()) {
		d = d.forgiving(removalsAndTests) // a rollback must succeed, though its patch is still in force or the object has changed
	}
	after, err := u.patched(ctx, d, e.Subresource, view)
	// The record must show values as they are stored, and the defaults that the patch brings must go with it.
	if err == nil && (e.Remembers || d.kind == jsonPatch || len(r.Patches) > 0 || view["kind"] == "Secret") {
		after, err = u.try(ctx, e.Subresource, after)
	}
	var shared []field
	if unfit(err) && d.kind == jsonPatch {
		after, shared, err = u.inPlaceOfAnother(ctx, r, view, err)
	}
	if err != nil {
		return nil, nil, err
	}
	e.describe(d, view, after, r.Patches, u.resolved)
	e.mark(discreet(shared, view, after, u.resolved))
	e.Adopted = len(fielddiff.Changes(view, after)) == 0 && !u.actor.Established()
	if slices.ContainsFunc(r.Patches, u.isSibling) && !e.Secret && view["kind"] != "Secret" {
		e.Source = sourceOf(d)
	}
	if fields, _ := json.Marshal([][]field{e.Fields, e.Sets, e.Under}); u.resolved.In(string(fields)) {
		return nil, nil, fmt.Errorf("%s: remembering the patched fields would copy a resolved secret: "+
			"set RestorePatchJson, and keep secrets out of names", u.ref)
	}
	r.Patches = append(r.Patches, e)
	return e, after, nil
}

func (u *update) isSibling(e *entry) bool {
	return e.inStackOf(u.actor) && e.Subresource == u.new.target.Subresource
}

// inPlaceOfAnother applies a JSON patch that does not fit, because a patch of its stack has done part of its work. That
// is so when a resource is renamed and edited at once. It also returns all that the patch changes by itself.
func (u *update) inPlaceOfAnother(ctx context.Context, r *record, view object, refusal error) (object, []field, error) {
	subresource := u.new.target.Subresource
	for _, other := range slices.Backward(r.Patches) {
		if !u.isSibling(other) {
			continue
		}
		done := u.new.apply.forgiving(func(op string, at field) bool {
			return removalsAndTests(op, at) && entangled(at, other.Fields, true)
		})
		d := u.new.apply
		if !other.Remembers {
			d = done
		}
		before, _ := fielddiff.Revert(view, other.known())
		after, err := u.applied(ctx, d, subresource, before)
		if err == nil {
			own := fielddiff.Changes(before, after)
			before, _ = fielddiff.Revert(view, filter(other.known(), func(f field) bool { return entangled(f, own, true) }))
			if after, err = u.applied(ctx, done, subresource, before); err == nil {
				return after, own, nil
			}
		}
		if !unfit(err) {
			return nil, nil, err
		}
	}
	return nil, nil, refusal
}

// replaceAcross handles a change of Subresource, which no single write can make.
func (u *update) replaceAcross(ctx context.Context, r *record, held *entry) (step, error) {
	before, err := u.view(ctx, held.Subresource)
	if err != nil {
		return step{}, err
	}
	after, err := u.withoutOld(ctx, r, held, before)
	if err != nil {
		return step{}, err
	}
	// The claim waits on an empty patch, so that a rollback knows that the old one is not in force.
	empty := &entry{Digest: claim.Digest(u.actor.Key()), Subresource: u.new.target.Subresource, Remembers: true}
	empty.Claims.Stamp(u.actor)
	r.Patches = append(r.Patches, empty)
	s := u.step(resource.Configure, "patched", "Subresource has changed, so the old patch is undone first")
	s.then = func(ctx context.Context) (step, error) { return u.replace(ctx, r) }
	return u.editing(ctx, s, held.Subresource, before, after, r)
}

// withoutOld removes a replaced patch from the record and the view. A restore that no longer fits
// must not stand in the way of the new patch.
func (u *update) withoutOld(ctx context.Context, r *record, held *entry, view object) (object, error) {
	start, p := time.Now(), u.old
	if u.actor.Established() {
		p = u.had
	}
	restored, err := u.undone(ctx, r, held, p, view)
	if err == nil && p.restoreOf(held) != nil {
		_, err = u.try(ctx, held.Subresource, restored)
	}
	if errors.As(err, new(inapplicable)) || apierrors.IsInvalid(err) || apierrors.IsBadRequest(err) {
		u.req.Warn(start, "the old restore patch no longer applies", "object", u.ref.String(), "error", err.Error())
		return view, nil
	}
	return restored, err
}
