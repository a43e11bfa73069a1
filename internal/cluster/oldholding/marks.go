package holding

import (
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// KeepAnnotation asks a manifest to release an object instead of deleting it.
const KeepAnnotation = "cfnkube.io/keep"

// Kept reports whether an object, which may be nil, asks for that.
func Kept(obj *unstructured.Unstructured) bool {
	value := annotation(obj, KeepAnnotation)
	return value != "" && !strings.EqualFold(value, "false")
}

// KeptByHelm reports whether an object asks the same of a release.
func KeptByHelm(obj *unstructured.Unstructured) bool {
	return strings.EqualFold(strings.TrimSpace(annotation(obj, "helm.sh/resource-policy")), "keep")
}

// PruneLabels are those by which CDK's handler knows an object as some resource's.
func PruneLabels(live *unstructured.Unstructured) []string {
	names := slices.Sorted(maps.Keys(live.GetLabels()))
	return slices.DeleteFunc(names, func(name string) bool { return !strings.HasPrefix(name, "aws.cdk.eks/prune-") })
}
