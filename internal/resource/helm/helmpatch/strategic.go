package helmpatch

import (
	"maps"
	"slices"
	"strconv"

	"sigs.k8s.io/kustomize/api/resource"
	kyaml "sigs.k8s.io/kustomize/kyaml/yaml"
)

// merge applies a strategic patch, and returns nil if that deletes the object.
func merge(obj, patch map[string]any) (map[string]any, error) {
	var t trees
	merged := t.resource(t.setAside(obj, []any{patch}))
	if err := merged.ApplySmPatch(t.resource(patch)); err != nil || merged.IsNilOrEmpty() {
		return nil, err
	}
	fields, _ := t.value(merged.YNode()).(map[string]any)
	return fields, nil
}

// trees converts between values and Kustomize's nodes, with no YAML text in between that could change a value.
type trees struct{ aside []any }

// aside is the index of a value that Kustomize sees only as a scalar.
type aside int

const asideTag = "!aside"

// setAside hides what the patches at a place do not name, since a merge drops nulls and repeated items wherever it walks.
func (t *trees) setAside(value any, patches []any) any {
	switch value := value.(type) {
	case map[string]any:
		if patches != nil {
			fields := map[string]any{}
			for key, field := range value {
				fields[key] = t.setAside(field, fieldsAt(patches, key))
			}
			return fields
		}
	case []any:
		if patches != nil {
			items := make([]any, len(value))
			for i, item := range value {
				items[i] = t.setAside(item, itemsFor(patches, item))
			}
			return items
		}
	case nil:
		if patches != nil {
			return nil
		}
	default:
		return value // it may be the key of a list's item
	}
	t.aside = append(t.aside, value)
	return aside(len(t.aside) - 1)
}

func fieldsAt(patches []any, key string) (found []any) {
	for _, patch := range patches {
		fields, _ := patch.(map[string]any)
		if field, ok := fields[key]; ok {
			found = append(found, field)
		}
	}
	return found
}

// itemsFor returns the items that may be merged into one. It is never nil, since Kustomize must see the item's key.
func itemsFor(patches []any, item any) []any {
	nameOf := func(item any) string {
		fields, _ := item.(map[string]any)
		name, _ := fields["name"].(string)
		return name
	}
	found := []any{}
	for _, patch := range patches {
		items, _ := patch.([]any)
		for _, other := range items {
			if nameOf(other) == "" || nameOf(other) == nameOf(item) {
				found = append(found, other)
			}
		}
	}
	return found
}

func (t *trees) resource(value any) *resource.Resource {
	return &resource.Resource{RNode: *kyaml.NewRNode(t.node(value))}
}

func (t *trees) node(value any) *kyaml.Node {
	scalar := func(tag, text string) *kyaml.Node { return &kyaml.Node{Kind: kyaml.ScalarNode, Tag: tag, Value: text} }
	switch value := value.(type) {
	case map[string]any:
		node := &kyaml.Node{Kind: kyaml.MappingNode, Tag: kyaml.NodeTagMap}
		for _, key := range slices.Sorted(maps.Keys(value)) {
			node.Content = append(node.Content, t.node(key), t.node(value[key]))
		}
		return node
	case []any:
		node := &kyaml.Node{Kind: kyaml.SequenceNode, Tag: kyaml.NodeTagSeq}
		for _, item := range value {
			node.Content = append(node.Content, t.node(item))
		}
		return node
	case aside:
		return scalar(asideTag, strconv.Itoa(int(value)))
	case string:
		return scalar(kyaml.NodeTagString, value)
	case bool:
		return scalar(kyaml.NodeTagBool, strconv.FormatBool(value))
	case int64:
		return scalar(kyaml.NodeTagInt, strconv.FormatInt(value, 10))
	case float64:
		return scalar(kyaml.NodeTagFloat, strconv.FormatFloat(value, 'g', -1, 64))
	}
	return scalar(kyaml.NodeTagNull, "null")
}

func (t *trees) value(node *kyaml.Node) any {
	switch {
	case node.Kind == kyaml.MappingNode:
		fields := map[string]any{}
		for pair := range slices.Chunk(node.Content, 2) {
			fields[pair[0].Value] = t.value(pair[1])
		}
		return fields
	case node.Kind == kyaml.SequenceNode:
		items := make([]any, len(node.Content))
		for i, item := range node.Content {
			items[i] = t.value(item)
		}
		return items
	case node.Tag == asideTag:
		i, _ := strconv.Atoi(node.Value)
		return t.aside[i]
	case node.Tag == kyaml.NodeTagBool:
		return node.Value == "true"
	case node.Tag == kyaml.NodeTagInt:
		i, _ := strconv.ParseInt(node.Value, 10, 64)
		return i
	case node.Tag == kyaml.NodeTagFloat:
		f, _ := strconv.ParseFloat(node.Value, 64)
		return f
	case node.Tag == kyaml.NodeTagNull:
		return nil
	}
	return node.Value
}
