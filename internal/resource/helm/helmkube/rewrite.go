package helmkube

import (
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"
)

const separator = "---\n"

var (
	separators = regexp.MustCompile(`(?m)^` + separator)
	// heading holds the comment in which Helm names a document's template.
	heading = regexp.MustCompile(`^(#.*\n)*`)
)

// Rewrite edits the objects of a manifest as Helm stores it. A document that edit leaves alone keeps its text.
func Rewrite(manifest string, edit func(*unstructured.Unstructured) (changed bool)) (string, error) {
	return rewriteEach(manifest, func(objects []*unstructured.Unstructured) (_ []*unstructured.Unstructured, changed bool) {
		for _, obj := range objects {
			changed = edit(obj) || changed
		}
		return objects, changed
	})
}

// without returns a manifest that lacks some objects.
func without(manifest string, unwanted func(*unstructured.Unstructured) bool) (string, error) {
	return rewriteEach(manifest, func(objects []*unstructured.Unstructured) ([]*unstructured.Unstructured, bool) {
		rest := slices.DeleteFunc(objects, unwanted)
		return rest, len(rest) < len(objects)
	})
}

// documentEdit returns the objects that a document is to have.
type documentEdit func([]*unstructured.Unstructured) (_ []*unstructured.Unstructured, changed bool)

func rewriteEach(manifest string, edit documentEdit) (string, error) {
	documents := separators.Split(manifest, -1)
	for i, document := range documents {
		var err error
		if documents[i], err = rewriteDocument(document, edit); err != nil {
			return "", err
		}
	}
	return strings.Join(documents, separator), nil
}

func rewriteDocument(document string, edit documentEdit) (string, error) {
	objects, err := Parse(strings.NewReader(document))
	objects, changed := edit(objects)
	if !changed {
		return document, err
	}
	texts := make([]string, len(objects))
	for i, obj := range objects {
		text, err := yaml.Marshal(obj.Object)
		if err != nil {
			return "", err
		}
		texts[i] = heading.FindString(document) + string(text)
	}
	return strings.Join(texts, separator), nil
}
