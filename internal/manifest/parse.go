package manifest

import (
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	utiljson "k8s.io/apimachinery/pkg/util/json"

	"github.com/cfnkube/cfnkube/internal/suggest"
)

// maxDepth is several times that of the largest CRD schemas.
const maxDepth = 200

// parse reads a manifest. It returns the sound objects, and the problems without their content.
func parse(text string) ([]*unstructured.Unstructured, []string) {
	text = strings.TrimPrefix(text, "\ufeff")
	var tree any
	if err := utiljson.Unmarshal([]byte(text), &tree); err != nil {
		return nil, []string{notJSON(text)}
	}
	if tooDeep(tree, maxDepth) {
		return nil, []string{fmt.Sprintf("is nested more than %d levels deep", maxDepth)}
	}
	var c collector
	switch tree := tree.(type) {
	case []any:
		c.addAll(tree, "item ")
	case map[string]any:
		c.add(tree, "item 1")
	default:
		return nil, []string{"must be a JSON array of Kubernetes objects"}
	}
	return c.objects, c.problems
}

func notJSON(text string) string {
	syntax, ok := errors.AsType[*json.SyntaxError](json.Unmarshal([]byte(text), new(any)))
	switch {
	case !ok:
		return "holds a number that is out of range"
	case strings.Contains(syntax.Error(), "max depth"):
		return fmt.Sprintf("is nested more than %d levels deep", maxDepth)
	}
	before := text[:syntax.Offset]
	return fmt.Sprintf("is not valid JSON at line %d, column %d", 1+strings.Count(before, "\n"), len(before)-1-strings.LastIndex(before, "\n"))
}

func tooDeep(node any, levels int) bool {
	switch node := node.(type) {
	case map[string]any:
		for _, value := range node {
			if levels == 0 || tooDeep(value, levels-1) {
				return true
			}
		}
	case []any:
		for _, value := range node {
			if levels == 0 || tooDeep(value, levels-1) {
				return true
			}
		}
	}
	return false
}

type collector struct {
	objects  []*unstructured.Unstructured
	problems []string
}

func (c *collector) addAll(items []any, prefix string) {
	for i, item := range items {
		c.add(item, fmt.Sprint(prefix, i+1))
	}
}

func (c *collector) add(item any, where string) {
	fields, ok := item.(map[string]any)
	if !ok {
		if item != nil { // an empty YAML document, turned into JSON
			c.problems = append(c.problems, where+" is not an object")
		}
		return
	}
	obj := &unstructured.Unstructured{Object: fields}
	if items, ok := fields["items"].([]any); obj.GetKind() == "List" && fields["items"] == nil || ok && strings.HasSuffix(obj.GetKind(), "List") {
		for _, item := range items {
			// The items of a typed list may leave their type to it.
			if item, ok := item.(map[string]any); ok && item["kind"] == nil && item["apiVersion"] == nil && obj.GetKind() != "List" {
				item["apiVersion"], item["kind"] = obj.GetAPIVersion(), strings.TrimSuffix(obj.GetKind(), "List")
			}
		}
		c.addAll(items, where+".")
		return
	}
	if problem := identify(obj); problem != "" {
		if name := strings.TrimSpace(obj.GetKind() + " " + obj.GetName()); name != "" {
			where += fmt.Sprintf(" (%q)", suggest.Short(name))
		}
		c.problems = append(c.problems, where+" "+problem)
		return
	}
	c.objects = append(c.objects, obj)
}

var (
	apiVersion = regexp.MustCompile(`^([a-z0-9][a-z0-9.-]*/)?[a-z0-9-]+$`)
	kindName   = regexp.MustCompile(`^[A-Za-z][A-Za-z0-9-]{0,62}$`)
	namespace  = regexp.MustCompile(`^[^/%]{0,253}$`)
)

// identify checks what is needed to find an object. All else is for the API server to judge.
func identify(obj *unstructured.Unstructured) (problem string) {
	metadata, _ := obj.Object["metadata"].(map[string]any)
	_, namespaceIsText := metadata["namespace"].(string)
	_, annotationsAreMap := metadata["annotations"].(map[string]any)
	switch name := obj.GetName(); {
	case !apiVersion.MatchString(obj.GetAPIVersion()):
		return "needs an apiVersion such as v1 or apps/v1"
	case !kindName.MatchString(obj.GetKind()):
		return "needs a kind such as ConfigMap"
	case name == "" && obj.GetGenerateName() != "":
		return fmt.Sprintf("has only the generateName %q, and could not be found again: give it a metadata.name", suggest.Short(obj.GetGenerateName()))
	case name == "":
		return "needs a metadata.name that is a string"
	case strings.ContainsAny(name, "/%") || name == "." || name == "..":
		return "has a metadata.name that no object can have"
	case metadata["namespace"] != nil && !namespaceIsText, !namespace.MatchString(obj.GetNamespace()), strings.HasPrefix(obj.GetNamespace(), "."):
		return "has a metadata.namespace that is not a namespace's name"
	case metadata["annotations"] != nil && !annotationsAreMap:
		return "has metadata.annotations that are not a map"
	}
	return ""
}
