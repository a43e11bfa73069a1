// Package readiness says whether Kubernetes objects are ready, waits for them, and explains those that are not.
package readiness

import (
	"strings"

	"github.com/fluxcd/cli-utils/pkg/kstatus/status"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
)

// State is how far an object has come.
type State int

// The states.
const (
	NotYet State = iota
	Ready
	Failed // waiting will not mend it
)

// Verdict is a state, with its reason in a few words unless that is Ready.
type Verdict struct {
	State State
	Why   string
	// Wanted is the term of a [Goal] that does not hold.
	Wanted string
}

// Judge rates one object, which is nil if it is not there. It follows kstatus, except that a Job must
// complete, a LoadBalancer needs an address, and a pod has failed only once it has ended.
func Judge(live *unstructured.Unstructured) Verdict {
	if live == nil {
		return Verdict{State: NotYet, Why: "it does not exist"}
	}
	o, kind := read(live), live.GroupVersionKind().GroupKind().String()
	switch {
	case kind == "Job.batch" && (o.is("Failed") || o.is("FailureTarget")): // the second comes while its pods are ending
		return Verdict{State: Failed, Why: "the Job failed"}
	case kind == "Job.batch" && o.is("Complete"):
		return Verdict{State: Ready}
	case kind == "Job.batch" && live.GetDeletionTimestamp() != nil: // a TTL removes only one that has finished
		return Verdict{State: Failed, Why: "it was deleted before it completed"}
	case live.GetDeletionTimestamp() != nil:
		return Verdict{State: NotYet, Why: "it is being deleted"}
	case kind == "Job.batch":
		return Verdict{State: NotYet, Why: "the Job has not completed"}
	case kind == "Service" && o.Spec.Type == "LoadBalancer" && len(o.Status.LoadBalancer.Ingress) == 0:
		return Verdict{State: NotYet, Why: "its load balancer has no address"}
	case kind == "Pod" && o.Status.Phase == "Failed":
		return Verdict{State: Failed, Why: "the pod failed"}
	}
	result, err := status.Compute(withNumericGenerations(live))
	switch {
	case err != nil:
		return Verdict{State: NotYet, Why: "its status cannot be read: " + err.Error()}
	case result.Status == status.CurrentStatus:
		return Verdict{State: Ready}
	case result.Status == status.FailedStatus && kind != "Pod": // a node may yet arrive, and a crash loop end
		return Verdict{State: Failed, Why: strings.TrimSuffix(result.Message, ".")}
	}
	return Verdict{State: NotYet, Why: strings.TrimSuffix(result.Message, ".")}
}

// object is the fields read here, from any kind.
type object struct {
	Spec struct {
		Type string `json:"type"`
	} `json:"spec"`
	Status struct {
		Phase        string      `json:"phase"`
		Conditions   []condition `json:"conditions"`
		LoadBalancer struct {
			Ingress []any `json:"ingress"`
		} `json:"loadBalancer"`
		InitContainers []container `json:"initContainerStatuses"`
		Containers     []container `json:"containerStatuses"`
	} `json:"status"`
}

type condition struct {
	Type    string `json:"type"`
	Status  string `json:"status"`
	Reason  string `json:"reason"`
	Message string `json:"message"`

	ObservedGeneration int64 `json:"observedGeneration"`
}

// read leaves empty what a custom resource holds in another shape.
func read(live *unstructured.Unstructured) (o object) {
	_ = runtime.DefaultUnstructuredConverter.FromUnstructured(map[string]any{"status": withNumericGenerations(live).Object["status"]}, &o)
	o.Spec.Type, _, _ = unstructured.NestedString(live.Object, "spec", "type")
	return o
}

func (o object) is(conditionType string) bool {
	for _, c := range o.Status.Conditions {
		if c.Type == conditionType {
			return c.Status == "True"
		}
	}
	return false
}
