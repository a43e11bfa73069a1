package manifest

import (
	"context"

	"github.com/cfnkube/cfnkube/internal/claim"
	"github.com/cfnkube/cfnkube/internal/cluster/holding"
	"github.com/cfnkube/cfnkube/pkg/kube"
)

// findNeighbours marks the objects that a release of this stack holds, which DeleteAdopted must spare. A
// role that may not read a release's record cannot rule that out.
func (s site) findNeighbours(ctx context.Context, items []*item) {
	inStack := map[string]bool{}
	for _, it := range items {
		held := s.hold(it)
		record, _ := held.Record(it.live)
		for _, release := range record.Releases(held.Actor) {
			if _, known := inStack[release]; !known {
				inStack[release] = s.mayOwnRelease(ctx, release)
			}
			it.neighboured = it.neighboured || inStack[release]
		}
	}
}

func (s site) mayOwnRelease(ctx context.Context, release string) bool {
	var record claim.Record
	err := s.ifAllowed(func(client *kube.Client) (err error) {
		record, err = holding.ReleaseRecord(ctx, client, release)
		return err
	})
	return err != nil || record.Claims.InStack(s.req.StackID)
}
