package patch

import (
	"context"
	"slices"

	"github.com/cfnkube/cfnkube/internal/claim"
	"github.com/cfnkube/cfnkube/internal/cluster/fielddiff"
	"github.com/cfnkube/cfnkube/internal/input/secretref"
)

// An older record lacks two things that only the properties which made the patch can supply, so parsing cannot.

// markUnresolved corrects the digest of the actor's patch, if it does not yet show that p's references to secrets stand unresolved.
func (r *record) markUnresolved(actor claim.Actor, p properties) {
	if held, _ := r.heldBy(actor); held != nil && !held.Secret && held.Digest == p.bodyDigest() {
		held.Digest = p.digest()
	}
}

// withDigests returns a patch's fields. Where the record does not say what the patch left in them,
// that is found by applying the patch to their old values.
func (t *target) withDigests(ctx context.Context, e *entry, p properties, view object) ([]field, error) {
	fields := slices.Clone(e.Fields)
	if !slices.ContainsFunc(fields, func(f field) bool { return !f.Made && f.Ours == "" }) {
		return fields, nil
	}
	if p.digest() != e.Digest || len(e.Unsaved) > 0 || p.ResolveSecrets && secretref.Within(p.apply.body) {
		return fields, nil // the patch cannot be applied as it was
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
