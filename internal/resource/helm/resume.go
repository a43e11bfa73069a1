package helm

import (
	"context"
	"errors"

	"helm.sh/helm/v4/pkg/release/common"
	releasev1 "helm.sh/helm/v4/pkg/release/v1"

	"github.com/cfnkube/cfnkube/internal/resource"
	"github.com/cfnkube/cfnkube/internal/resource/helm/helmkube"
)

// This file lets an event go on in a further invocation. helmkube/suspend.go has Helm's part.

// progress is all that a further invocation needs to know, since it reads the rest from the cluster.
type progress struct {
	helmkube.Position
	Revision int
}

// stillBusy is the error of a wait for other work that has outlasted the invocation.
type stillBusy struct{ error }

// progressAfter returns the state with which a further invocation could mend the error, or nil.
func (r *release) progressAfter(err error) []byte {
	if s, ok := errors.AsType[helmkube.Suspended](err); ok {
		return resource.Carry(progress{s.Position, s.Revision})
	}
	if errors.As(err, new(stillBusy)) {
		return resource.Carry(progress{})
	}
	return nil
}

// ownSuspended returns the last revision if an earlier invocation has left it in progress, and nothing has touched it since.
func (r *release) ownSuspended() *releasev1.Release {
	if last := r.last(); r.inProgress() && last.Version == r.earlier.Revision {
		return last
	}
	return nil
}

// continuing gives an action leave to be suspended, and has it go on where it was.
func (r *release) continuing(options helmkube.Options, resumes bool) helmkube.Options {
	options.MaySuspend = r.req.CanContinue
	if resumes {
		options.From = r.earlier.Position
	}
	return options
}

// resume takes the place of loading the chart.
func (d *deployment) resume(ctx context.Context) (err error) {
	rel := d.suspended
	d.useStoredValues(rel)
	d.chart, d.rehearsed = helmkube.ChartOf(rel), true
	if rel.Info.Status == common.StatusPendingRollback {
		d.goBackAsStored(errors.New("the chart or its values could not be read"))
		return nil
	}
	d.nameChart()
	d.capabilities, err = d.loadCapabilities(ctx)
	return err
}
