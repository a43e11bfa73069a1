package manifest

import (
	"context"
	"strings"

	"github.com/cfnkube/cfnkube/internal/claim"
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
	namespace, name, _ := strings.Cut(release, "/")
	var record claim.Record
	err := s.ifAllowed(func(client *kube.Client) error {
		secret, err := client.Get(ctx, secretKind.Ref(namespace, claim.ReleaseSecret+name))
		if secret != nil {
			record, err = claim.Parse(secret.GetAnnotations()[claim.ReleaseAnnotation])
		}
		return err
	})
	return err != nil || record.Claims.InStack(s.req.StackID)
}
