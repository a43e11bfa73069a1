package helm

import (
	"context"
	"errors"
	"fmt"
	"strconv"

	releasev1 "helm.sh/helm/v4/pkg/release/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/cfnkube/cfnkube/internal/claim"
	"github.com/cfnkube/cfnkube/internal/ledger"
	"github.com/cfnkube/cfnkube/internal/resource"
	"github.com/cfnkube/cfnkube/internal/resource/helm/helmkube"
	"github.com/cfnkube/cfnkube/pkg/cfnresponse"
	"github.com/cfnkube/cfnkube/pkg/kube"
)

// carryOut begins with the planned deployment, and decides again whenever one is overtaken.
func (r *rollout) carryOut(ctx context.Context, d *deployment) (cfnresponse.Result, error) {
	if d.event.Kind == ledger.Stale {
		return cfnresponse.Result{}, r.explain(d.err)
	}
	if r.leavesCDKsRelease() && !d.event.Again {
		if err := r.claimFormer(ctx, false); err != nil {
			return cfnresponse.Result{}, r.explain(errors.Join(d.err, err))
		}
	}
	stop := r.watch(ctx)
	err := stop(untilSettled(ctx, func(stale bool) error {
		if stale {
			d = r.newDeployment(r.readRecord(ctx))
		}
		return d.run(ctx)
	}))
	result := cfnresponse.Result{Continue: r.progressAfter(err)}
	switch {
	case result.Continue != nil:
	case err != nil:
		err = r.afterFailure(ctx, err)
	case !d.event.Done:
		err = r.afterSuccess(ctx)
	}
	if err == nil || r.wrote && !errors.Is(err, claim.ErrOvertaken) {
		result.PhysicalResourceID, result.Data = r.actor.ID, attributes(d.answer)
	}
	return result, r.explain(err)
}

func (r *rollout) afterSuccess(ctx context.Context) error {
	if r.actor.Target == claim.MovedBack {
		r.clearMove(ctx, r.old, "")
	}
	late := r.end(ctx, true, func(rec *record) {
		rec.Starting = false
		rec.Settle(r.actor)
	})
	if late && r.actor.IssuedID() {
		r.removeLateInstall(ctx)
		return claim.ErrOvertaken
	}
	return nil
}

// afterFailure returns the error, with whatever it has to add.
func (r *rollout) afterFailure(ctx context.Context, err error) error {
	after, cancel := resource.Aftermath(ctx, r.start)
	defer cancel()
	if r.lostNamespace && r.old.CreateNamespace { // which the rollback would make anyway
		err = errors.Join(err, r.claimFormer(after, true))
	}
	if !r.wrote {
		return err
	}
	late := r.end(after, false, func(rec *record) { rec.Starting = rec.Starting && r.installed == nil })
	switch {
	case !r.actor.IssuedID():
	case late:
		r.removeLateInstall(after)
	case r.actor.Target == claim.Moved && !errors.Is(err, claim.ErrOvertaken):
		r.clearMove(ctx, r.props, r.actor.ID) // with rollback off, nothing else would
	}
	return err
}

// removeLateInstall removes what an install has made, if the resource's Delete has not waited for it.
func (r *rollout) removeLateInstall(ctx context.Context) {
	if r.installed == nil {
		return
	}
	rec, err := r.readRecord(ctx)
	l, last := rec.ledgerOf(r.actor), r.last()
	deleted := l == nil || l.Latest.Kind == ledger.Delete
	replaced := last != nil && !last.Info.FirstDeployed.Equal(r.installed.Info.FirstDeployed)
	if err != nil || !deleted || replaced || len(rec.Others(r.actor)) > 0 {
		return
	}
	options := helmkube.Options{Holder: helmkube.Holder{Actor: claim.Aborter(r.req.Event, r.actor.ID).At(r.props.target()), Failed: true}}
	if l == nil && last != nil {
		err = r.runUninstall(ctx, options, false)
	} else {
		client, cancel := r.newClient(ctx, 1, options)
		defer cancel()
		err = client.RemoveAtOnce(r.installed.Manifest)
	}
	if err != nil {
		r.warn("could not remove what was made after the resource's Delete", "error", err.Error())
	}
}

func (d *deployment) run(ctx context.Context) error {
	d.wrote = d.wrote || d.event.Again
	if d.beginsAtOnce {
		if err := d.claim(ctx); err != nil {
			return errors.Join(err, d.err)
		}
	}
	switch d.task {
	case refuse:
		return d.err
	case succeed:
		return d.succeedEarlierEvent(ctx)
	case await:
		return d.awaitOthers(ctx, d.stamped)
	case settle:
		client, cancel := d.newClient(ctx, 1, helmkube.Options{Holder: d.holder()})
		defer cancel()
		if err := client.SettleStored(ctx, d.last().Manifest); err != nil {
			return err
		}
	case deploy:
		if err := d.deploy(ctx); err != nil {
			return err
		}
		d.answer, d.planned.Details = d.revision, append(d.planned.Details, "revision", d.revision.Version)
	}
	d.req.Done(d.start, d.planned)
	return nil
}

// claim is the event's first write to the release. Later it only checks that the event may go on.
func (d *deployment) claim(ctx context.Context) error {
	if d.claimed {
		return d.confirm(ctx)
	}
	if d.props.CreateNamespace && d.last() == nil && d.secret == nil {
		if err := d.CreateNamespace(ctx); err != nil {
			return err
		}
	}
	err := d.saveBeginning(ctx, d.stamped)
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
