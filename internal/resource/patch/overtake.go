package patch

import (
	"context"
	"slices"

	"github.com/cfnkube/cfnkube/internal/claim"
	"github.com/cfnkube/cfnkube/internal/cluster/fielddiff"
)

// An edited patch is the latest, and so wins over those that had set its fields after it. Its rollback lets them win again.

// overtakenBy lists the digests of the patches that an edit of held passes.
func (r *record) overtakenBy(held *entry) (digests []string) {
	if i := slices.Index(r.Patches, held); i >= 0 {
		for _, e := range r.Patches[i+1:] {
			if slices.ContainsFunc(marks(e), func(f field) bool { return entangled(f, marks(held), false) }) {
				digests = append(digests, e.Digest)
			}
		}
	}
	return digests
}

// enterBeneath is enter for a patch that goes back to its place before those with the given digests.
func (u *update) enterBeneath(
	ctx context.Context, r *record, d *document, claims claim.Claims, view object, digests []string,
) (*entry, object, error) {
	at := slices.IndexFunc(r.Patches, func(e *entry) bool { return slices.Contains(digests, e.Digest) })
	if at < 0 {
		return u.enter(ctx, r, d, claims, view)
	}
	later, sets := slices.Clone(r.Patches[at:]), d.sets(view)
	contested := func(f field) bool { return entangled(f, sets, false) }
	theirs, under := filter(marks(later...), contested), view
	for _, l := range slices.Backward(later) {
		under, _ = fielddiff.Revert(under, filter(l.known(), contested))
	}
	r.Patches = r.Patches[:at]
	e, alone, err := u.enter(ctx, r, d, claims, under)
	if err != nil {
		return nil, nil, err
	}
	r.Patches = append(r.Patches, later...)
	after := fielddiff.PutBack(alone, filter(fielddiff.Changes(view, alone), func(f field) bool { return entangled(f, theirs, false) }))
	over := fielddiff.Written(alone, after)
	for _, l := range slices.Backward(later) {
		had := filter(marks(l), contested)
		isIts := func(f field) bool { return entangled(f, had, false) }
		others := func(f field) bool { return !isIts(f) }
		l.Fields, l.Under = filter(l.Fields, others), filter(l.Under, others)
		if !e.Secret && view["kind"] != "Secret" {
			l.cover(filter(over, isIts))
		}
		l.mark(had)
		over = filter(over, others)
	}
	return e, after, nil
}

// cover notes that the patch lies over these fields of an earlier one.
func (e *entry) cover(fields []field) {
	for _, f := range fields {
		if e.Secret {
			f.Ours = ""
		}
		e.add(f)
		if !e.Remembers {
			e.Under = append(e.Under, f)
		}
	}
}
