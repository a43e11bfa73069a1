package helmkube

import (
	"fmt"
	"slices"
	"strings"

	sdk "helm.sh/helm/v4/pkg/kube"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/cfnkube/cfnkube/internal/claim"
	"github.com/cfnkube/cfnkube/internal/cluster/holding"
)

// Some controllers copy an object's labels and annotations to its children. Helm would take those for the release's own.

// borrowsMarks reports whether an object that the release has not listed so far has Helm's annotations only as such a copy.
func (c *Client) borrowsMarks(record claim.Record, live *unstructured.Unstructured) bool {
	if !c.marked(live) || len(record.Claims) > 0 {
		return false
	}
	// Its claims, if any, were made elsewhere. Before the first revision they may have come from a backup.
	stored, _ := claim.Parse(holding.Stored(live))
	return isChild(live) || len(stored.Claims) > 0 && c.Deployed != ""
}

// isChild reports whether an object has an owner, and Helm has never written it.
func isChild(live *unstructured.Unstructured) bool {
	byHelm := slices.ContainsFunc(live.GetManagedFields(), func(e metav1.ManagedFieldsEntry) bool { return e.Manager == fieldManager })
	return len(live.GetOwnerReferences()) > 0 && !byHelm
}

// refuseBorrowers adds to Helm's own look for what is in the way, which comes before anything changes.
func (c *Client) refuseBorrowers(targets sdk.ResourceList) error {
	if c.Takes || c.Actor.Returning || c.idle() {
		return nil
	}
	deployed, err := c.Build(strings.NewReader(c.Deployed), false)
	if err != nil {
		return err
	}
	for _, target := range targets.Difference(deployed) {
		held := c.hold(target)
		live, _ := c.recall(held.Ref) // if that has failed, taking the object looks again
		if record, _ := held.Record(live); c.borrowsMarks(record, live) {
			return fmt.Errorf("%s: creating: it already exists, with annotations that were copied from another of the release's objects; "+
				"set TakeOwnership to true to take it, or set the chart's values to rename it or leave it out", held.Ref)
		}
	}
	return nil
}
