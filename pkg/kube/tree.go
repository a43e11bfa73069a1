package kube

import (
	"maps"
	"math"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// These read an object without copying it, and give the zero value where it has another shape.

func valueAt(obj map[string]any, path ...string) any {
	value, _, _ := unstructured.NestedFieldNoCopy(obj, path...)
	return value
}

func stringAt(obj map[string]any, path ...string) string {
	text, _ := valueAt(obj, path...).(string)
	return text
}

func mapAt(obj map[string]any, path ...string) map[string]any {
	m, _ := valueAt(obj, path...).(map[string]any)
	return m
}

func mapsAt(obj map[string]any, path ...string) []map[string]any {
	list, _ := valueAt(obj, path...).([]any)
	var found []map[string]any
	for _, item := range list {
		if m, ok := item.(map[string]any); ok {
			found = append(found, m)
		}
	}
	return found
}

func holdsInt64(node any) bool {
	switch node := node.(type) {
	case int64:
		return node > math.MaxInt32 || node < math.MinInt32
	case []any:
		return slices.ContainsFunc(node, holdsInt64)
	case map[string]any:
		return slices.ContainsFunc(slices.Collect(maps.Values(node)), holdsInt64)
	}
	return false
}
