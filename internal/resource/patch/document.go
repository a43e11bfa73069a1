package patch

import (
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"strings"

	jsonpatch "github.com/evanphx/json-patch/v5"
	"k8s.io/apimachinery/pkg/runtime"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/util/strategicpatch"

	"github.com/cfnkube/cfnkube/internal/cluster/openapi"
	"github.com/cfnkube/cfnkube/internal/redact"
)

// The values of PatchType.
const (
	strategic = "strategic"
	merge     = "merge"
	jsonPatch = "json"
)

// document is a patch. Patches are applied here and not by the server, so that a restore, a new
// patch and their record can be one write.
type document struct {
	property string // where it came from
	kind     string
	// native says that the template wrote it as an object, so that its scalars are all strings.
	native bool
	// resolved is the body with its secrets, if it refers to any. Nothing stored derives from it.
	resolved any
	body     any // a list of operations for a JSON patch, and otherwise a map
	// excused, if set, says which operations may fail.
	excused func(op string, at field) bool
}

// forgiving returns the patch for an object on which some of its work may be done already.
func (d document) forgiving(excused func(op string, at field) bool) *document {
	d.excused = excused
	return &d
}

func removals(op string, _ field) bool { return op == "remove" }

func removalsAndTests(op string, _ field) bool { return op == "remove" || op == "test" }

// newDocument checks the shape of a decoded patch. Its problem quotes no content.
func newDocument(property, kind string, body any) (_ *document, problem string) {
	fields, isMap := body.(map[string]any)
	if kind != jsonPatch {
		if !isMap {
			return nil, fmt.Sprintf("must be an object for PatchType %s; a list of operations needs PatchType json", kind)
		}
		return &document{property: property, kind: kind, body: body}, ""
	}
	operations, isList := body.([]any)
	// CDK's Python binding turns a list into an object keyed by position.
	for i := range len(fields) {
		operations = append(operations, fields[strconv.Itoa(i)])
	}
	if !isList && !isMap {
		return nil, "must be a list of operations for PatchType json"
	}
	for i, operation := range operations {
		encoded, _ := json.Marshal([]any{operation})
		if _, err := jsonpatch.DecodePatch(encoded); err != nil || operation == nil {
			return nil, fmt.Sprintf("must be a list of operations for PatchType json, "+
				"and number %d lacks a valid op, path, from or value", i+1)
		}
	}
	return &document{property: property, kind: kind, body: operations}, ""
}

// applyTo returns a patched copy of obj.
func (d *document) applyTo(obj map[string]any, schema openapi.Schema) (map[string]any, error) {
	body := d.typed(schema)
	patched, err := d.run(body, obj, schema)
	if err == nil && patched == nil {
		err = errors.New("it leaves no object")
	}
	if err != nil {
		return nil, fmt.Errorf("%s does not apply: %s", d.property, redact.ValuesOf(body, obj).HideAround(err.Error(), nil))
	}
	return patched, nil
}

// typed returns a copy of the body as it is to be applied.
func (d *document) typed(schema openapi.Schema) any {
	body := d.body
	if d.resolved != nil {
		body = d.resolved
	}
	body = runtime.DeepCopyJSONValue(body)
	operations, isList := body.([]any)
	if d.native && !isList {
		return schema.Restore(body)
	}
	for _, operation := range operations {
		operation, _ := operation.(map[string]any)
		if path, _ := operation["path"].(string); d.native && operation["value"] != nil {
			operation["value"] = schema.At(path).Restore(operation["value"])
		}
	}
	return body
}

func (d *document) run(body any, obj map[string]any, schema openapi.Schema) (patched map[string]any, err error) {
	if fields, _ := body.(map[string]any); d.kind == strategic {
		patched, err = strategicpatch.StrategicMergeMapPatchUsingLookupPatchMeta(runtime.DeepCopyJSON(obj), fields, mergeRules{schema})
		if err != nil {
			// The library prints the item at fault.
			if _, key, ok := strings.Cut(err.Error(), "does not contain declared merge key: "); ok {
				err = fmt.Errorf("an item of a list lacks the key %q by which it is merged", key)
			}
		}
		return patched, err
	}
	text, err := json.Marshal(obj)
	if err != nil {
		return nil, err
	}
	if operations, ok := body.([]any); ok {
		text, err = d.applyOperations(text, operations, obj)
	} else {
		patch, _ := json.Marshal(body)
		text, err = jsonpatch.MergePatch(text, patch)
	}
	if err != nil {
		return nil, err
	}
	err = utiljson.Unmarshal(text, &patched)
	return patched, err
}

// applyOperations goes one by one, so as to name the operation that fails.
func (d *document) applyOperations(text []byte, operations []any, obj object) ([]byte, error) {
	const largestObject = 3 << 20 // the API server's limit on a request
	for i, operation := range operations {
		encoded, _ := json.Marshal([]any{operation})
		one, err := jsonpatch.DecodePatch(encoded)
		if err != nil {
			return nil, err
		}
		path, _ := one[0].Path()
		next, err := one.Apply(text)
		at, _ := fieldAt(path, obj)
		op, cause := one[0].Kind(), "the object has no such path"
		switch {
		case err != nil && d.excused != nil && d.excused(op, at):
			continue
		case errors.Is(err, jsonpatch.ErrTestFailed):
			cause = "the test failed"
		case len(next) > largestObject:
			cause = "the object grows past 3 MB"
		case err == nil:
			text = next
			continue
		}
		return nil, fmt.Errorf("operation %d (%s %s): %s", i+1, op, path, cause)
	}
	return text, nil
}

// mergeRules tells the strategic merge how each list is merged.
type mergeRules struct{ openapi.Schema }

func (r mergeRules) Name() string { return "object" }

func (r mergeRules) LookupPatchMetadataForStruct(key string) (strategicpatch.LookupPatchMeta, strategicpatch.PatchMeta, error) {
	return mergeRules{r.Field(key)}, r.of(key), nil
}

func (r mergeRules) LookupPatchMetadataForSlice(key string) (strategicpatch.LookupPatchMeta, strategicpatch.PatchMeta, error) {
	return mergeRules{r.Field(key).Item()}, r.of(key), nil
}

func (r mergeRules) of(key string) (meta strategicpatch.PatchMeta) {
	node := r.Field(key).Node
	mergeKey, _ := node["x-kubernetes-patch-merge-key"].(string)
	meta.SetPatchMergeKey(mergeKey)
	if strategies, ok := node["x-kubernetes-patch-strategy"].(string); ok {
		meta.SetPatchStrategies(strings.Split(strategies, ","))
	}
	return meta
}
