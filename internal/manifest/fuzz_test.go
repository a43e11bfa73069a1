package manifest

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/require"
)

func FuzzEveryObjectHasAnIdentity(f *testing.F) {
	f.Add("apiVersion: v1\nkind: List\nitems:\n- {apiVersion: a/v1, kind: A, metadata: {name: a, labels: {a: b}}}\n---\n[]")
	f.Add(`[{"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "a", "namespace": "b", "annotations": null}}, null]`)
	f.Fuzz(func(t *testing.T, text string) {
		p := properties{namespace: "default"}
		objects, _ := p.fromText(text)
		if json.Valid([]byte(text)) {
			native, _ := p.fromNative([]byte(text))
			objects = append(objects, native...)
		}
		for _, obj := range objects {
			// DeepCopy panics on a type that JSON does not have.
			kind := obj.DeepCopy().GroupVersionKind()
			require.NotContains(t, []string{kind.Version, kind.Kind, obj.GetName()}, "")
		}
	})
}
