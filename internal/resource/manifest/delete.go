package manifest

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/cfnkube/cfnkube/internal/cluster/signin"
	claim "github.com/cfnkube/cfnkube/internal/oldclaim"
	"github.com/cfnkube/cfnkube/internal/resource"
	"github.com/cfnkube/cfnkube/pkg/cfnresponse"
)

// planDelete lets go of all that p lists.
func (h handler) planDelete(ctx context.Context, req resource.Request, actor claim.Actor, p properties) resource.Plan {
	if p.Cluster == "" {
		return resource.Plan{}
	}
	start := time.Now()
	unlessGone := func(err error) error {
		if errors.Is(err, signin.ErrClusterGone) {
			req.Info(start, "the cluster is gone, and its objects with it", "cluster", p.Cluster)
			return nil
		}
		return err
	}
	s, err := h.visit(req, actor, p)
	if err != nil {
		return resource.Plan{Err: err}
	}
	// An object that cannot be read does not spare the others.
	items, inv, readErr := s.find(ctx, p)
	if len(items) == 0 && readErr != nil {
		return resource.Plan{Err: unlessGone(readErr)}
	}

	s.actor.Recall(s.claimsOn(items, inv)) // for the notes that it leaves
	if p.DeleteAdopted {
		s.findNeighbours(ctx, items)
	}
	staying := keptAmong(items)
	r := &removal{site: s, items: items, persist: req.IgnoresDeleteErrors, terms: func(it *item) claim.Terms {
		return claim.Terms{
			Unclaimed: true, DeleteAdopted: p.DeleteAdopted, Restore: p.RestoreAdopted, Keep: it.kept() || it.contains(staying),
			Failed: actor.ID == "" || s.claimOn(it).Unfinished(),
		}
	}}
	var journal *inventory
	afterCDKsMove := actor.MadeByCDK() || req.RequestType == cfnresponse.Update
	if inv == nil && (afterCDKsMove || p.Replace || actor.ID != "" && !tellCourse(s.claimsOn(items, nil)...)) {
		journal = s.findJournal(ctx)
	}
	return resource.Plan{Changes: r.changes(), Err: readErr, CarryOut: func(ctx context.Context) (cfnresponse.Result, error) {
		goesOn := false
		if p.Timeout > 0 && !actor.CleanUp {
			r.until, goesOn = waitLimit(ctx, req, p.Timeout)
		}
		err := errors.Join(readErr, r.run(ctx))
		switch {
		case err != nil && goesOn && time.Now().After(r.until):
			err = unfinished{err}
		case err == nil && inv != nil && s.doneWith(ctx, inv, items):
			err = inv.delete(ctx, s.Client)
		case err == nil && journal != nil && journal.Claims.Withdraw(actor):
			s.discardJournal(ctx, journal)
		}
		return answer(cfnresponse.Result{}, unlessGone(err))
	}}
}

// doneWith reports whether an inventory may go after its objects. Another life of the resource may go on using it, even with none.
func (s site) doneWith(ctx context.Context, inv *inventory, items []*item) bool {
	claimed := func(items []*item) bool { return cmp.Or(s.claimsOn(items, nil)...) != nil }
	if !s.actor.CleanUp || len(inv.Applied) > 0 {
		return !claimed(items) && (inv.Claims.Of(s.actor) == nil || inv.Claims.Withdraw(s.actor))
	}
	if !claimed(items) {
		return true
	}
	// Each delivery of a failed Create cleans up what it made, and the last to finish removes the inventory.
	items, err := locateOld(ctx, s.Client, inv.objects(), nil)
	return err == nil && !claimed(items)
}

// find reads the objects that properties may have left in the cluster, and returns some beside an error too.
func (s site) find(ctx context.Context, p properties) ([]*item, *inventory, error) {
	objects, inv, err := s.held(ctx, p)
	if err != nil {
		return nil, nil, err
	}
	items, err := locateOld(ctx, s.Client, objects, nil)
	return items, inv, err
}
