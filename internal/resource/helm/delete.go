package helm

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/cfnkube/cfnkube/internal/cluster/signin"
	claim "github.com/cfnkube/cfnkube/internal/oldclaim"
	"github.com/cfnkube/cfnkube/internal/parallel"
	"github.com/cfnkube/cfnkube/internal/resource"
	"github.com/cfnkube/cfnkube/internal/resource/helm/helmkube"
	"github.com/cfnkube/cfnkube/pkg/cfnresponse"
	"github.com/cfnkube/cfnkube/pkg/kube"
)

// planDelete ends the actor's hold on the release that p names, and uninstalls it if that was the last.
func (h handler) planDelete(ctx context.Context, req resource.Request, actor claim.Actor, p properties) resource.Plan {
	if p.target() == "" {
		return resource.Plan{}
	}
	start, actor := time.Now(), actor.At(p.target())
	r, err := h.open(req, p)
	if err != nil {
		return resource.Plan{Err: err}
	}
	unlessGone := func(err error) error {
		if errors.Is(err, signin.ErrClusterGone) {
			req.Info(start, "the cluster is gone, and its releases with it", "cluster", p.Cluster)
			return nil
		}
		return r.explain(err)
	}
	if found, err := r.find(ctx, actor); !found {
		return resource.Plan{Err: unlessGone(err)}
	}
	change, _, _ := r.decideDrop(actor)
	return resource.Plan{Changes: []resource.Change{change}, CarryOut: func(ctx context.Context) (cfnresponse.Result, error) {
		err := untilSettled(ctx, func(stale bool) error {
			if stale {
				if found, err := r.find(ctx, actor); !found {
					return err
				}
			}
			return r.drop(ctx, actor)
		})
		return cfnresponse.Result{Continue: r.progressAfter(err)}, unlessGone(err)
	}}
}

// find reads the release, and reports whether anything is left of it.
func (r *release) find(ctx context.Context, actor claim.Actor) (bool, error) {
	start := time.Now()
	err := r.readExpecting(ctx, func() bool { // an uninstall, which first writes its deadline into the record
		change, _, _ := r.decideDrop(actor)
		held, _ := r.record()
		return change.Action == resource.Prune && r.last() != nil && len(held.Claims) > 0 && !r.busy(held)
	})
	if err != nil {
		return false, err
	}
	gone := r.last() == nil && r.secret == nil
	if gone {
		r.req.Info(start, "the release is gone", "release", r.String())
	}
	return !gone, nil
}

// decideDrop says what becomes of the release as last read. If it stays, it has the record, and goes back
// to the revision unless that is 0.
func (r *release) decideDrop(actor claim.Actor) (_ resource.Change, rest record, revision int) {
	rest, err := r.record()
	if err != nil {
		return r.change(resource.Leave, err.Error()), rest, 0
	}
	rest.Localize(actor, true)
	terms := claim.Terms{Unclaimed: true, DeleteAdopted: r.props.DeleteAdopted, Restore: r.props.RestoreAdopted, Failed: actor.ID == ""}
	revision = r.owedRevision(actor, rest, terms)
	verdict, why := rest.Drop(actor, terms)
	change := r.change(resource.Dropping(verdict), why)
	if verdict == claim.Delete && r.last() != nil {
		change.Verb = "uninstalled"
	}
	if verdict != claim.Save || revision == 0 {
		return change, rest, 0
	}
	change.Why += fmt.Sprintf(", and it goes back to revision %d", revision)
	return change, rest, revision
}

func (r *release) drop(ctx context.Context, actor claim.Actor) error {
	start := time.Now()
	change, rest, revision := r.decideDrop(actor)
	held, unreadable := r.record()
	var err error
	switch {
	case revision > 0 && r.busy(held):
		err = r.awaitOthers(ctx, held)
	case revision > 0:
		if err = r.putBack(ctx, actor, rest, revision); err == nil {
			err = r.save(ctx, rest)
		}
	case change.Action == resource.Release:
		err = r.save(ctx, rest)
	case change.Action == resource.Prune && r.last() != nil:
		err = r.uninstallHeld(ctx, held, actor)
	}
	if err != nil {
		return err
	}
	r.req.Done(start, change)
	outdated := unreadable == nil && held.encode() == "" // any record is about an earlier release of this name
	if change.Action == resource.Prune || change.Action == resource.Leave && outdated {
		return r.save(ctx, record{})
	}
	return nil
}

// uninstallHeld keeps the claim to the end, so that a Delete that fails can be sent again.
func (r *release) uninstallHeld(ctx context.Context, held record, actor claim.Actor) error {
	resumes := r.ownSuspended() != nil
	if r.busy(held) && !resumes {
		return r.awaitOthers(ctx, held)
	}
	place, manifest := r.Release, r.last().Manifest
	finding := parallel.Start(ctx, func(ctx context.Context) ([]kube.Ref, error) { return place.Refs(ctx, manifest) })
	held.Deleting = helmkube.Deadline(ctx)
	if err := r.save(ctx, held); err != nil {
		return err
	}
	if r.secret == nil {
		r.ForgetHistory() // no record has kept a copy of this event from doing the work meanwhile
	}
	options := helmkube.Options{Holder: helmkube.Holder{Actor: actor, Failed: actor.ID == ""}}
	options.Ahead, _ = finding.Wait()            // the uninstall meets any error again
	if r.req.RequestType == cfnresponse.Delete { // an Update that clears a failed move away does not wait for that
		options = r.continuing(options, resumes)
	}
	err := r.uninstall(ctx, options)
	if err == nil {
		return nil
	}
	if r.progressAfter(err) == nil {
		r.note(ctx, func(rec *record) { rec.Deleting = time.Time{} })
	}
	return fmt.Errorf("uninstalling: %w", err)
}
