package manifest

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	claim "github.com/cfnkube/cfnkube/internal/oldclaim"
	"github.com/cfnkube/cfnkube/internal/redact"
	"github.com/cfnkube/cfnkube/internal/resource"
	"github.com/cfnkube/cfnkube/pkg/cfnresponse"
	"github.com/cfnkube/cfnkube/pkg/kube"
)

// rollout is a Create or an Update. This file and course.go read and decide, and rollout.go writes.
type rollout struct {
	site
	new, old properties
	items    []*item // what the new properties list
	dropped  []*item // what only the old ones list, and still exists
	resolved redact.Values

	inventory *inventory // nil unless either properties have a URL
	departure departure
	journal   *inventory // see readJournal
	content   string     // the SHA-256 of what the new URL gave
	// keepsJournal says that no object could be given the event's claim.
	keepsJournal bool
	replacing    sync.Once // see journalReplacement
	// inForce says that the URL cannot be fetched, but that nothing has changed since it was applied.
	inForce bool
	// keepsDropped says that this may be a rollback whose URL has lost its old content.
	keepsDropped bool
	recalled     recalled

	start time.Time
	// late and repeat say that the event is a copy, of an earlier one or of the latest.
	late, repeat bool
	// resumed says that an earlier invocation applied everything, and ran out of time waiting.
	resumed bool
	earlier progress
	// wrote says that some delivery of this event may have written.
	wrote atomic.Bool
}

func (r *rollout) plan(ctx context.Context) (plan resource.Plan) {
	r.start, r.resumed = time.Now(), r.req.Resume(&r.earlier)
	err := r.readNew(ctx)
	r.aim(ctx, err == nil)            // even a move that has failed already is followed by a rollback that must be recognised
	err = cmp.Or(err, r.readOld(ctx)) // and a refused Update may have to leave a trail for it
	r.readJournal(ctx)
	r.departure = r.readDeparture(ctx)
	if err == nil {
		plan.Changes, err = r.decide(ctx)
	}
	plan.Err = r.resolved.Error(err)
	plan.CarryOut = func(ctx context.Context) (cfnresponse.Result, error) { return r.carryOut(ctx, err) }
	return plan
}

func (r *rollout) all() []*item { return slices.Concat(r.items, r.dropped) }

// readNew finds the objects that the new properties list.
func (r *rollout) readNew(ctx context.Context) (err error) {
	if r.new.URL != "" {
		err = r.loadURL(ctx)
	} else if r.new.Manifest.Native != nil {
		err = r.restoreTypes(ctx)
	}
	if err == nil {
		r.items, err = locate(ctx, r.Client, r.new.objects)
	}
	if err == nil {
		err = r.dropRepeats()
	}
	if err == nil && r.new.ResolveSecrets {
		err = r.resolveSecrets(ctx)
	}
	return err
}

// dropRepeats lets the last of an object's listings win wherever CDK's handler would run kubectl apply.
func (r *rollout) dropRepeats() error {
	var repeated []kube.Ref
	var errs []error
	r.items, repeated = withoutRepeats(r.items)
	for _, ref := range repeated {
		if r.new.LikeKubectl && r.mayAdopt() {
			r.req.Warn(time.Now(), "the manifest lists an object twice, and the last one wins", "object", ref.String())
		} else {
			errs = append(errs, fmt.Errorf("invalid properties: Manifest lists %s twice; keep one", ref))
		}
	}
	return errors.Join(errs...)
}

func (r *rollout) mayAdopt() bool {
	return r.new.Overwrite || r.new.LikeKubectl && r.req.RequestType == cfnresponse.Update
}

// readOld finds the objects that the old properties list in the same cluster.
func (r *rollout) readOld(ctx context.Context) error {
	if r.actor.Aim != claim.Same || r.inForce {
		return nil
	}
	objects, inv, err := r.held(ctx, r.old)
	if err != nil {
		return err
	}
	if r.inventory == nil {
		r.inventory = inv
	} else if inv == nil {
		objects = append(objects, r.inventory.objects()...)
	}
	r.dropped, err = locateOld(ctx, r.Client, objects, r.items)
	for _, it := range r.items {
		it.listedBefore = it.listedBefore && !r.inventory.onlyFound(it)
	}
	if r.new.DeleteAdopted {
		r.findNeighbours(ctx, r.dropped)
	}
	return err
}

// decide says what becomes of each object, and refuses those that the event may not have.
func (r *rollout) decide(ctx context.Context) (changes []resource.Change, _ error) {
	delivery, failed := r.delivered()
	r.repeat = delivery == claim.Repeat
	r.wrote.Store(delivery != claim.First)
	if r.late = delivery == claim.Late; r.late {
		r.req.Info(time.Now(), "ignored a late copy of an event")
		if failed {
			return nil, claim.ErrFailedBefore
		}
		return nil, nil
	}
	r.orient(ctx)
	proven := r.provenCourse()
	if err := r.req.Judge(r.new.misreading, proven != claim.Forward); err != nil || r.inForce {
		return nil, err
	}

	var errs []error
	for _, it := range r.items {
		live := it.live
		if terminating(live) {
			live = nil // it is waited out
		}
		r.warnOfControls(it)
		var err error
		if it.unserved != nil {
			it.planned, err = r.takeUnserved(it, live, proven)
		} else {
			_, it.planned, err = r.take(it, live)
		}
		if err == nil {
			changes = append(changes, it.planned)
		} else if !r.resumed && !slices.Contains(errs, err) {
			errs = append(errs, err)
		}
	}
	errs = append(errs, r.spareIrreplaceable(ctx))
	return append(changes, r.pruning(r.dropped).changes()...), errors.Join(errs...)
}

// take returns the record under which the event may write an object, and what that write does. Whether
// it must replace the object, only the API server's refusal tells.
func (r *rollout) take(it *item, live *unstructured.Unstructured) (claim.Record, resource.Change, error) {
	held := r.hold(it)
	record, err := held.Record(live)
	if err != nil {
		return record, resource.Change{}, err
	}
	if delivery, _ := r.actor.Delivered(record.Trace(r.actor)); delivery == claim.Late {
		return record, resource.Change{}, fmt.Errorf("%s: a later event of this resource has written it", it.ref)
	}
	hold, why, err := record.Take(held.Actor, claim.Bid{
		Exists: live != nil, Listed: it.listedBefore, Labelled: r.new.labelled(live, record.Labels...),
		// An inventory also has what the properties being undone were about to drop.
		MayAdopt: r.mayAdopt(), MightHaveAdopted: r.old.Overwrite || r.actor.GoesBack() && it.before == nil,
		// The rollback of an unfinished Update puts back what it took, and deletes what it made even without Prune.
		Tentative: r.req.RequestType == cfnresponse.Update && r.actor.Aim == claim.Same && (live != nil || !r.old.Prune),
	})
	switch {
	case err != nil:
		err = fmt.Errorf("%s %w; set Overwrite to true to adopt it, or give the object another name", it.ref, err)
	case r.new.RestoreAdopted:
		err = held.CheckRestore(record)
	}
	switch {
	case err != nil || hold != claim.Held:
	case it.createOnly:
		return record, it.change(resource.Unchanged, "it exists, and is create-only"), nil
	case it.listedBefore && r.untouched(it, live) && it.matches(live):
		return record, it.change(resource.Unchanged, "it is as the properties list it"), nil
	}
	return record, it.change(resource.Taking(hold), why), err
}

// pruning lets go of some of the objects that only the old properties list.
func (r *rollout) pruning(items []*item) *removal {
	if len(items) == 0 || r.keepsDropped {
		return &removal{}
	}
	staying, onlyByFailures := slices.Concat(r.items, keptAmong(r.dropped)), claim.OnlyByFailures(r.claims())
	return &removal{
		site: r.site, items: items,
		// Waiting spares the next event a half-deleted object, but is not worth failing for.
		patience: max(r.Windows.NotYet, time.Second),
		terms: func(it *item) claim.Terms {
			record, _ := r.hold(it).Record(it.live)
			terms := claim.Terms{
				Keep: it.kept() || it.contains(staying), Irreplaceable: it.irreplaceable,
				// The event being undone claimed all that it reached, so a label alone is left over from an earlier time.
				Unclaimed: !it.onlyTried && (r.new.labelled(it.live, record.Labels...) || r.old.labelled(it.live, record.Labels...)),
			}
			// An object that only an unfinished Update has claimed is being rolled back, not dropped.
			mine := record.Claims.Of(r.actor)
			if terms.Failed = mine.Unfinished() || onlyByFailures(mine) && !r.actor.MadeByCDK(); terms.Failed {
				return terms
			}
			terms.Keep = terms.Keep || !r.new.Prune
			terms.DeleteAdopted = r.new.DeleteAdopted && r.old.DeleteAdopted
			terms.Restore = r.new.Prune && (r.new.RestoreAdopted || r.old.RestoreAdopted)
			terms.Properties, terms.MayAdopt = r.actor.OldProperties, r.old.Overwrite || r.old.LikeKubectl
			return terms
		},
	}
}
