package manifest

import (
	"context"
	"fmt"
	"maps"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/cfnkube/cfnkube/internal/openapi"
	"github.com/cfnkube/cfnkube/internal/schematypes"
)

// restoreTypes gives a native manifest back the numbers and booleans that CloudFormation made strings.
func (c *change) restoreTypes(ctx context.Context) error {
	defined := map[schema.GroupVersionKind]openapi.Schema{}
	isCRD := func(obj *unstructured.Unstructured) bool { return obj.GroupVersionKind().GroupKind() == crdKind }
	ownKinds := map[schema.GroupKind]bool{}
	for _, crd := range c.new.objects {
		if !isCRD(crd) {
			continue
		}
		s, err := c.schemaOf(ctx, crd)
		if err != nil {
			return err
		}
		crd.Object, _ = s.Restore(crd.Object).(map[string]any)
		ownKinds[definedKind(crd)] = true
		meta := s.Field("spec").Field("versions").Item().Field("schema").Field("openAPIV3Schema")
		versions, _, _ := unstructured.NestedFieldNoCopy(crd.Object, "spec", "versions")
		list, _ := versions.([]any)
		for _, version := range list {
			version, _ := version.(map[string]any)
			if holder, ok := version["schema"].(map[string]any); ok {
				node, _ := restoreSchema(holder["openAPIV3Schema"], meta).(map[string]any)
				holder["openAPIV3Schema"] = node
				// A CRD does not describe metadata, which is the same for every kind.
				defined[definedKind(crd).WithVersion(fmt.Sprint(version["name"]))] = openapi.Schema{Document: s.Document, Node: map[string]any{
					"allOf": []any{node, map[string]any{"properties": map[string]any{"metadata": s.Field("metadata").Node}}},
				}}
			}
		}
	}
	for _, obj := range c.new.objects {
		s := defined[obj.GroupVersionKind()]
		if !isCRD(obj) && !ownKinds[obj.GroupVersionKind().GroupKind()] {
			var err error
			if s, err = c.schemaOf(ctx, obj); err != nil {
				return err
			}
		}
		obj.Object, _ = s.Restore(obj.Object).(map[string]any)
	}
	return nil
}

func (c *change) schemaOf(ctx context.Context, obj *unstructured.Unstructured) (s openapi.Schema, err error) {
	if _, err = c.client.Resolve(ctx, obj.GroupVersionKind()); err == nil {
		s, err = c.schemas.Current(ctx, c.client, obj.GroupVersionKind(), c.req.Arrived, c.settings.Retry)
	}
	if err != nil {
		err = fmt.Errorf("%s %s: %w", obj.GetKind(), obj.GetName(), err)
	}
	return s, err
}

// restoreSchema restores a CRD's own schema. Kubernetes publishes no types for the members that
// may be a schema or something else, nor for the values that a schema quotes.
func restoreSchema(node any, meta openapi.Schema) any {
	switch node := node.(type) {
	case string: // additionalProperties
		return schematypes.Restore(node, map[string]any{"type": "boolean"}, nil)
	case []any:
		for i, item := range node {
			node[i] = restoreSchema(item, meta)
		}
	case map[string]any:
		for key, value := range node {
			switch key {
			case "items", "additionalProperties", "not", "allOf", "anyOf", "oneOf":
				node[key] = restoreSchema(value, meta)
			case "properties":
				properties, _ := value.(map[string]any)
				for name, property := range properties {
					properties[name] = restoreSchema(property, meta)
				}
			default:
				node[key] = meta.Field(key).Restore(value)
			}
		}
		// The enum is not of its type yet, so it gets no say.
		shape := maps.Clone(node)
		delete(shape, "enum")
		for key, shape := range map[string]any{"default": shape, "example": shape, "enum": map[string]any{"items": shape}} {
			if value, ok := node[key]; ok {
				node[key] = schematypes.Restore(value, shape, nil)
			}
		}
	}
	return node
}
