package helm

import (
	"slices"

	releasev1 "helm.sh/helm/v4/pkg/release/v1"

	"github.com/cfnkube/cfnkube/internal/ledger"
)

// wayBack is what was running when an Update went from one set of properties to the next.
type wayBack struct {
	Properties string `json:"properties"`
	Next       string `json:"next"`
	// Revision is 0 if only the version is known.
	Revision int    `json:"revision"`
	Version  string `json:"version"`
}

func wayBackTo(rel *releasev1.Release) *wayBack {
	return &wayBack{Revision: rel.Version, Version: chartVersion(rel)}
}

// wayBackFor returns nil if the record has none for the properties with that digest.
func (rec record) wayBackFor(properties string) *wayBack {
	for _, back := range slices.Backward(rec.Back) {
		if back.Properties == properties {
			return &back
		}
	}
	return nil
}

// noteWayBack keeps the one before, since the event may be using it, and may be delivered again.
func (rec *record) noteWayBack(properties, next string, running *releasev1.Release) {
	back := wayBackTo(running)
	back.Properties, back.Next = properties, next
	others := slices.DeleteFunc(slices.Clone(rec.Back), func(b wayBack) bool { return b.Properties == properties })
	rec.Back = append(others[max(0, len(others)-1):], *back)
}

// leaveWayBack notes what is running for the properties in force, unless an event that did not succeed may have replaced that.
func (r *rollout) leaveWayBack(rec *record, l ledger.Ledger) {
	if r.deployed() == nil || l.InForce == "" || l.InForce == r.props.digest {
		return
	}
	if l.Latest.State == ledger.Done || r.runs(l.InForce) || rec.wayBackFor(l.InForce) == nil {
		rec.noteWayBack(l.InForce, r.props.digest, r.deployed())
	}
}

// findWayBack returns what the properties of a return meant when they were last in force, or nil.
func (r *rollout) findWayBack(rec record) *wayBack {
	if r.runs(r.props.digest) {
		return wayBackTo(r.deployed())
	}
	if back := rec.wayBackFor(r.props.digest); back != nil {
		return back
	}
	if running := r.deployed(); running != nil {
		return &wayBack{Version: chartVersion(running)}
	}
	return nil
}
