package readiness

import (
	"maps"
	"strconv"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
)

// withNumericGenerations returns the object with a number for each observedGeneration that is a string, as on Argo Rollouts.
func withNumericGenerations(live *unstructured.Unstructured) *unstructured.Unstructured {
	status, ok := live.Object["status"].(map[string]any)
	if !ok {
		return live
	}
	status = runtime.DeepCopyJSON(status)
	conditions, _ := status["conditions"].([]any)
	for _, part := range append([]any{status}, conditions...) {
		fields, _ := part.(map[string]any)
		text, isText := fields["observedGeneration"].(string)
		if !isText {
			continue
		}
		if observed, err := strconv.ParseInt(text, 10, 64); err == nil && observed <= live.GetGeneration() {
			fields["observedGeneration"] = observed
		} else {
			delete(fields, "observedGeneration") // some controllers put a hash there
		}
	}
	copied := maps.Clone(live.Object)
	copied["status"] = status
	return &unstructured.Unstructured{Object: copied}
}
