package helm

import (
	"context"
	"errors"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/cfnkube/cfnkube/internal/cluster/signin"
	claim "github.com/cfnkube/cfnkube/internal/oldclaim"
	"github.com/cfnkube/cfnkube/internal/resource"
	"github.com/cfnkube/cfnkube/internal/resource/helm/helmkube"
)

// readDeparture reads the release that a move or its rollback leaves behind, if that is within reach.
func (r *rollout) readDeparture(ctx context.Context) {
	if !r.actor.ChangesTarget() || r.old.target() == "" {
		return
	}
	ctx, cancel := resource.Glance(ctx, true)
	defer cancel()
	old, err := r.open(r.req, r.old)
	if err != nil {
		return
	}
	rec, _ := old.readRecord(ctx)
	departing, _ := r.actor.Departing()
	r.left = rec.Trace(departing)
	if running := old.deployed(); running != nil && r.actor.Aim == claim.Move && r.old.Cluster == r.props.Cluster {
		r.former = helmkube.Former{Name: old.String(), Manifest: running.Manifest}
	}
}

// depart notes a move on the release that it leaves behind. A CDK-made resource may not go without claiming that,
// even if it has been uninstalled. Its namespace, if that has gone too, is made again only for a move that has failed.
func (r *rollout) depart(ctx context.Context, failed bool) error {
	departing, mustClaim := r.actor.Departing()
	if delivery, _ := r.actor.Delivered(r.left); r.actor.Aim != claim.Move || delivery == claim.Late || r.left == nil && !mustClaim {
		return nil
	}
	ctx, cancel := resource.Glance(ctx, !mustClaim)
	defer cancel()
	old, err := r.open(r.req, r.old)
	if err == nil && failed {
		err = old.CreateNamespace(ctx)
	}
	if departing = departing.At(r.old.target()); err == nil {
		err = untilSettled(ctx, func(bool) error {
			rec, err := old.readRecord(ctx)
			if err != nil || !old.exists() && !mustClaim {
				return err
			}
			rec.Localize(departing, true)
			rec.ClaimForCDK(departing)
			mine := rec.Claims.Of(departing)
			mine.Depart(departing, mine)
			if running := old.deployed(); running != nil && mustClaim {
				rec.Back = []wayBack{r.wayBackTo(running)}
			}
			return old.save(ctx, rec)
		})
	}
	r.lostNamespace = mustClaim && apierrors.IsNotFound(err)
	if err != nil && mustClaim && !r.lostNamespace && !errors.Is(err, signin.ErrClusterGone) {
		return fmt.Errorf("recording the physical id on %s before leaving it: %w", r.old.target(), err)
	}
	return nil
}
