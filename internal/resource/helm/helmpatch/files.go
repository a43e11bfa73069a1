package helmpatch

import (
	"encoding/json"
	"fmt"
	"maps"
	"path"
	"slices"
	"sort"
	"strings"

	"go.yaml.in/yaml/v2" // the version that Kubernetes reads, which knows that no and on need quotes
	releasev1 "helm.sh/helm/v4/pkg/release/v1"
	releaseutil "helm.sh/helm/v4/pkg/release/v1/util"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/cfnkube/cfnkube/internal/resource/helm/helmkube"
)

// document is a part of a rendered file. It keeps its text unless a patch matches it.
type document struct {
	file, text string
	objects    []*unstructured.Unstructured
	patched    bool
	// unreadable is for Helm to report, which never reads some documents, such as tests.
	unreadable error
}

// documentsOf reads objects just as an install without patches does.
func documentsOf(files map[string]string) (documents []*document) {
	for _, file := range slices.Sorted(maps.Keys(files)) {
		if strings.HasSuffix(file, "NOTES.txt") || strings.HasPrefix(path.Base(file), "_") {
			continue
		}
		texts := releaseutil.SplitManifests(files[file])
		keys := slices.Collect(maps.Keys(texts))
		sort.Sort(releaseutil.BySplitManifestsOrder(keys))
		for _, key := range keys {
			documents = append(documents, readDocument(file, texts[key]))
		}
	}
	return documents
}

func readDocument(file, text string) *document {
	// Helm adds a line to all but hooks, which counts in a scalar that keeps its last line breaks.
	objects, err := helmkube.Parse(strings.NewReader("---\n" + text + "\n"))
	if len(objects) == 1 && objects[0].GetAnnotations()[releasev1.HookAnnotation] != "" {
		objects, err = helmkube.Parse(strings.NewReader("---\n" + text))
	}
	if err != nil {
		err = fmt.Errorf("YAML parse error on %s: %w", file, err)
	}
	return &document{file: file, text: text, objects: objects, unreadable: err}
}

// rewritten returns the files with the documents as they are now.
func rewritten(files map[string]string, documents []*document) (map[string]string, error) {
	texts := map[string][]string{}
	for _, d := range documents {
		if !d.patched {
			texts[d.file] = append(texts[d.file], d.text)
			continue
		}
		texts[d.file] = append(texts[d.file], "") // so that a file whose objects are all deleted is emptied
		for _, obj := range d.objects {
			text, err := textOf(obj)
			if err != nil {
				return nil, err
			}
			// The comment ends the last scalar, which Helm's added line might otherwise join.
			texts[d.file] = append(texts[d.file], text+"# Patched\n")
		}
	}
	files = maps.Clone(files)
	for file, parts := range texts {
		files[file] = strings.Join(parts, "---\n")
	}
	return files, nil
}

func textOf(obj *unstructured.Unstructured) (string, error) {
	text, err := yaml.Marshal(obj.Object)
	if strings.Contains(string(text), "<no value>") { // which Helm's engine would take out, and JSON escapes
		text, err = json.Marshal(obj.Object)
		return "# In JSON\n" + string(text) + "\n", err
	}
	return string(text), err
}
