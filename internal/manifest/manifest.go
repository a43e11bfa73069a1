// Package manifest is the resource type that applies Kubernetes objects.
package manifest

import (
	"context"
	"errors"
	"time"

	"github.com/cfnkube/cfnkube/internal/claim"
	"github.com/cfnkube/cfnkube/internal/function"
	"github.com/cfnkube/cfnkube/internal/retry"
	"github.com/cfnkube/cfnkube/internal/signin"
	"github.com/cfnkube/cfnkube/pkg/cfnresponse"
)

// Types returns the type under both its names.
func Types(clusters *signin.Clusters, settings function.Settings) function.Types {
	h := handler{clusters: clusters, settings: settings}
	return function.Types{
		"Custom::KubernetesManifest":            h.handle,
		"Custom::AWSCDK-EKS-KubernetesResource": h.handle,
	}
}

type handler struct {
	clusters *signin.Clusters
	settings function.Settings
}

func (h handler) handle(ctx context.Context, req function.Request) (cfnresponse.Result, error) {
	p, err := decode(req, req.ResourceProperties)
	if req.RequestType == cfnresponse.Delete {
		if err != nil {
			req.Warn(time.Now(), "deleting only what the sound properties name", "error", err.Error())
		}
		return cfnresponse.Result{}, h.delete(ctx, req, claim.Deleter(req.Event), p)
	}
	if err != nil {
		return cfnresponse.Result{}, err
	}
	c, err := h.plan(ctx, req, p)
	if err != nil {
		return cfnresponse.Result{}, err
	}
	err = c.carryOut(ctx)
	if err != nil && !c.wrote.Load() {
		return cfnresponse.Result{}, err
	}
	return cfnresponse.Result{PhysicalResourceID: c.actor.ID}, err
}

func (h handler) delete(ctx context.Context, req function.Request, actor claim.Actor, p properties) error {
	if p.Cluster == "" {
		return nil
	}
	start := time.Now()
	client, err := h.clusters.Client(p.Access)
	if err != nil {
		return err
	}
	items, err := locateOld(ctx, client, p.objects, nil)
	if retry.Exhausted(err) {
		ctx = retry.Once(ctx)
	}
	r := removal{
		req: req, client: client, actor: actor, persist: h.settings.IgnoresDeleteErrors(req),
		terms: func(*item) claim.Terms { return claim.Terms{Unclaimed: true, DeleteAdopted: p.deleteAdopted} },
	}
	if err = errors.Join(err, r.run(ctx, items)); errors.Is(err, signin.ErrClusterGone) {
		req.Info(start, "the cluster is gone, and its objects with it", "cluster", p.Cluster)
		return nil
	}
	return err
}
