package helm

import (
	"context"
	"errors"
	"fmt"
	"strconv"

	releasev1 "helm.sh/helm/v4/pkg/release/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	claim "github.com/cfnkube/cfnkube/internal/oldclaim"
	"github.com/cfnkube/cfnkube/internal/resource"
	"github.com/cfnkube/cfnkube/pkg/cfnresponse"
	"github.com/cfnkube/cfnkube/pkg/kube"
)

// carryOut begins with the planned deployment, and decides again whenever one is overtaken.
func (r *rollout) carryOut(ctx context.Context, d *deployment) (cfnresponse.Result, error) {
	if err := r.depart(ctx, false); err != nil {
		return cfnresponse.Result{}, r.explain(errors.Join(d.err, err))
	}
	err := untilSettled(ctx, func(stale bool) error {
		if stale {
			d = r.newDeployment(r.readRecord(ctx))
		}
		return d.run(ctx)
	})
	further := r.progressAfter(err)
	if err != nil && further == nil && r.lostNamespace && r.old.CreateNamespace { // which the rollback would make anyway
		after, cancel := resource.Aftermath(ctx, r.start)
		defer cancel()
		err = errors.Join(err, r.depart(after, true))
	}
	switch {
	case err != nil && !r.wrote:
		return cfnresponse.Result{Continue: further}, r.explain(err)
	case further != nil:
	case err != nil && r.req.RequestType == cfnresponse.Update:
		after, cancel := resource.Aftermath(ctx, r.start)
		defer cancel()
		r.note(after, r.markFailed)
	case err == nil && r.actor.Aim == claim.Back && d.task != ignore:
		r.req.ClearAbandoned(ctx, r.old.target(), func(ctx context.Context) resource.Plan {
			return r.planDelete(ctx, r.req, claim.Sweeper(r.req.Event), r.old)
		})
	}
	return cfnresponse.Result{PhysicalResourceID: r.actor.ID, Data: attributes(d.answer), Continue: further}, r.explain(err)
}

func (r *rollout) markFailed(rec *record) {
	mine := rec.Claims.Of(r.actor)
	if delivery, _ := r.actor.Delivered(mine); delivery == claim.Repeat {
		mine.MarkFailed(r.actor)
	}
}

func (d *deployment) run(ctx context.Context) error {
	d.wrote = d.wrote || d.repeat
	if d.claimsFirst {
		if err := d.claim(ctx); err != nil {
			return errors.Join(err, d.err)
		}
	}
	switch d.task {
	case refuse:
		return d.err
	case ignore:
		d.req.Info(d.start, "ignored a late copy of an event")
		return d.err
	case await:
		return d.awaitOthers(ctx, d.stamped)
	case deploy:
		if err := d.deploy(ctx); err != nil {
			return err
		}
		d.answer, d.planned.Details = d.revision, append(d.planned.Details, "revision", d.revision.Version)
	}
	d.req.Done(d.start, d.planned)
	return nil
}

// claim is the event's first write to the release.
func (d *deployment) claim(ctx context.Context) error {
	if d.claimed {
		return nil
	}
	if d.props.CreateNamespace && d.last() == nil && d.secret == nil {
		if err := d.CreateNamespace(ctx); err != nil {
			return err
		}
	}
	err := d.save(ctx, d.stamped)
	d.claimed = err == nil
	d.wrote = d.wrote || d.claimed || kube.InDoubt(err)
	if !d.props.CreateNamespace && apierrors.IsNotFound(err) {
		const remedy = "set CreateNamespace to true, or depend on the resource that creates it"
		return fmt.Errorf("the namespace %q does not exist; %s", d.Namespace, remedy)
	}
	return err
}

func attributes(rel *releasev1.Release) map[string]string {
	if rel == nil {
		return nil
	}
	data := map[string]string{
		"Release": rel.Name, "Namespace": rel.Namespace, "Revision": strconv.Itoa(rel.Version),
		"ChartVersion": chartVersion(rel), "AppVersion": "",
	}
	if rel.Chart != nil {
		data["AppVersion"] = rel.Chart.AppVersion()
	}
	return data
}
