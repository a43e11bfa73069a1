package patch

import (
	"context"
	"errors"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/cfnkube/cfnkube/internal/apistatus"
	"github.com/cfnkube/cfnkube/internal/cluster/fielddiff"
	"github.com/cfnkube/cfnkube/internal/input/secretref"
	claim "github.com/cfnkube/cfnkube/internal/oldclaim"
)

// unfit reports whether an error is a verdict on a patch's result, which no retry changes.
func unfit(err error) bool {
	return errors.As(err, new(inapplicable)) || apierrors.IsInvalid(err) || apierrors.IsBadRequest(err) || apistatus.Of(err).Denied()
}

// applied returns a view with a patch, as the server would store it.
func (t *target) applied(ctx context.Context, d *document, subresource string, view object) (object, error) {
	after, err := t.patched(ctx, d, subresource, view)
	if err != nil {
		return nil, err
	}
	return t.try(ctx, subresource, after)
}

// undone removes a patch from the record, and returns the view without it, but with all that other
// patches have set. p are the properties that may have made it.
func (t *target) undone(ctx context.Context, r *record, e *entry, p properties, view object) (object, error) {
	earlier, later := r.remove(e)
	return t.lifted(ctx, e, p, earlier, later, view)
}

func (t *target) lifted(ctx context.Context, e *entry, p properties, earlier, later []*entry, view object) (_ object, err error) {
	var fields []field
	switch restore := p.restoreOf(e); {
	case e.Adopted:
		return view, nil
	case restore != nil && len(earlier)+len(later) == 0:
		return t.patched(ctx, restore, e.Subresource, view)
	case restore != nil:
		fields, err = t.restoredAmong(ctx, e, restore, earlier, later, view)
	case e.Remembers:
		fields, err = t.withDigests(ctx, e, p, view)
	default:
		t.req.Warn(time.Now(), "left", "object", t.ref.String(), "why", "the restore patch of the patch in force is not known")
	}
	if err != nil {
		return nil, err
	}
	return t.reverted(view, handOver(fields, later)), nil
}

func (t *target) reverted(view object, fields []field) object {
	view, left := fielddiff.Revert(view, fields)
	// A field that is back as it was, or has gone with what held it, is no news.
	if left = filter(left, func(f field) bool { return f.Old != nil || fielddiff.ValueAt(view, f.Path) != nil }); len(left) > 0 {
		t.req.Info(time.Now(), "left fields that something else has set since the patch", "object", t.ref.String(), "fields", names(left))
	}
	return view
}

// restoredAmong returns what a restore patch puts back, on an object that has other patches. It was written for the
// object without them, so what earlier ones have set goes back to their values.
func (t *target) restoredAmong(ctx context.Context, e *entry, restore *document, earlier, later []*entry, view object) ([]field, error) {
	excused := func(op string, at field) bool {
		return removals(op, at) || entangled(at, marks(slices.Concat(earlier, later)...), true)
	}
	restored, err := t.patched(ctx, restore.forgiving(excused), e.Subresource, view)
	if err != nil {
		return nil, err
	}
	theirs, byPosition := marks(earlier...), restore.kind == jsonPatch && e.Under != nil
	back := filter(e.Under, func(f field) bool { return entangled(f, theirs, byPosition) })
	var unknown []field
	rest := filter(fielddiff.Changes(restored, view), func(f field) bool {
		if !entangled(f, theirs, byPosition) || !entangled(f, e.Fields, false) || entangled(f, back, byPosition) {
			return !entangled(f, slices.Concat(theirs, back), byPosition)
		}
		unknown = append(unknown, f)
		return f.Old != nil || isItem(f) && !slices.ContainsFunc(theirs, f.Overlaps)
	})
	if len(unknown) > 0 {
		t.req.Warn(time.Now(), "an earlier patch had set these fields, and its values are not recorded: edit that patch to set them again",
			"object", t.ref.String(), "fields", names(unknown))
	}
	for i, f := range rest {
		if e.Secret && entangled(f, marks(later...), false) { // it is about to be handed over, and so stored
			rest[i] = withoutDigests(f, restored)
		}
	}
	// The restore patch cannot take out an item that a later patch has displaced, and would bring back.
	displaced := filter(e.known(), func(f field) bool {
		return isItem(f) && f.Old == nil && !entangled(f, slices.Concat(back, rest), false) && slices.ContainsFunc(later, func(l *entry) bool {
			return slices.ContainsFunc(l.known(), func(g field) bool { return g.Old != nil && samePath(f)(g) })
		})
	})
	return slices.Concat(back, rest, displaced), nil
}

// withDigests returns a patch's fields. The first release did not record what a patch left in them, so
// that is found by applying the patch to their old values.
func (t *target) withDigests(ctx context.Context, e *entry, p properties, view object) ([]field, error) {
	fields := slices.Clone(e.Fields)
	if p.digest() != e.Digest || p.ResolveSecrets && secretref.Within(p.apply.body) ||
		!slices.ContainsFunc(fields, func(f field) bool { return !f.Made && f.Ours == "" }) {
		return fields, nil
	}
	before := fielddiff.PutBack(view, fields)
	after, err := t.applied(ctx, p.apply, e.Subresource, before)
	if unfit(err) {
		return fields, nil
	} else if err != nil {
		return nil, err
	}
	for _, written := range fielddiff.Written(before, after) {
		// A field that was handed over is judged once those before it are back, and then holds another patch's value.
		i := slices.IndexFunc(fields, samePath(written))
		if i >= 0 && fields[i].Ours == "" && !slices.ContainsFunc(fields[:i], written.Overlaps) {
			fields[i].Ours = written.Ours
		}
	}
	return fields, nil
}

// succeeded is undone for a resource that goes. Later patches of its stack may be its successors, as after a rename
// with an edit, so they are taken off, and applied again as if it had never been there.
func (t *target) succeeded(ctx context.Context, r *record, e *entry, actor claim.Actor, p properties, view object) (object, error) {
	earlier, later := r.remove(e)
	replayable := func(l *entry) bool {
		return l.Source.document() != nil && l.Subresource == e.Subresource && l.inStackOf(actor)
	}
	if len(later) > 0 && !e.Adopted && !slices.ContainsFunc(later, func(l *entry) bool { return !replayable(l) }) {
		if after, err := t.replayed(ctx, e, p, earlier, later, view); !unfit(err) {
			return after, err
		}
	}
	return t.lifted(ctx, e, p, earlier, later, view)
}

// replayed changes no entry unless it succeeds.
func (t *target) replayed(ctx context.Context, e *entry, p properties, earlier, later []*entry, view object) (_ object, err error) {
	for _, l := range slices.Backward(later) {
		under, _ := fielddiff.Revert(view, l.known())
		again, err := t.applied(ctx, l.Source.document().forgiving(removalsAndTests), l.Subresource, under)
		if err != nil {
			return nil, err
		}
		if len(fielddiff.Changes(view, again)) > 0 {
			return nil, inapplicable{errors.New("the object has changed since a later patch")}
		}
		view = under
	}
	if view, err = t.lifted(ctx, e, p, earlier, nil, view); err != nil {
		return nil, err
	}
	described := make([]entry, len(later))
	for i, l := range later {
		before, d := view, l.Source.document()
		if view, err = t.applied(ctx, d.forgiving(removals), l.Subresource, before); err != nil {
			return nil, err
		}
		described[i] = *l
		described[i].describe(d, before, view, earlier, nil)
		described[i].Adopted = l.Adopted && len(described[i].Fields) == 0
		earlier = append(earlier, &described[i])
	}
	for i, l := range later {
		*l = described[i]
	}
	return view, nil
}
