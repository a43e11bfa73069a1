package patch

import (
	"context"
	"time"

	"github.com/cfnkube/cfnkube/internal/cluster/fielddiff"
	"github.com/cfnkube/cfnkube/internal/cluster/holding"
)

// fitted is for an event that must not fail for ever: a return, or the undoing of a patch. It returns the wanted view if the API
// server's own validation takes it. Otherwise the fields that it refuses stay as they are, such as the size of a grown volume.
func (t *target) fitted(ctx context.Context, subresource string, wanted object) (object, error) {
	view, err := t.view(ctx, subresource)
	if err != nil {
		return nil, err
	}
	changes := fielddiff.Changes(wanted, view)
	if len(changes) == 0 {
		return wanted, nil
	}
	_, refusal := t.try(ctx, subresource, wanted)
	if !holding.Unfit(refusal) {
		return wanted, refusal
	}
	if _, err := t.try(ctx, subresource, view); err != nil {
		return nil, refusal // no field is at fault
	}
	var left []field
	for _, f := range changes {
		next := fielddiff.PutBack(view, []field{f})
		switch _, err := t.try(ctx, subresource, next); {
		case err == nil:
			view = next
		case unfit(err):
			left = append(left, f)
		default:
			return nil, err
		}
	}
	if len(left) > 0 {
		t.req.Warn(time.Now(), "left fields that the API server does not let go back", "object", t.ref.String(), "fields", names(left),
			"error", t.resolved.Error(refusal).Error())
	}
	return view, nil
}

func (u *update) fittedIfReturning(ctx context.Context, subresource string, wanted object) (object, error) {
	if !u.actor.Returning {
		return wanted, nil
	}
	return u.fitted(ctx, subresource, wanted)
}
