package rawjson

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/require"
)

func FuzzFieldsAgreesWithUnmarshal(f *testing.F) {
	f.Add([]byte(`{"a" : [1, {"b": null}], "a\u0041": "x", "n": -1e400}`))
	f.Fuzz(func(t *testing.T, data []byte) {
		got, err := Fields(data)
		var want map[string]json.RawMessage
		if json.Unmarshal(data, &want) == nil && want != nil {
			require.NoError(t, err)
			require.Equal(t, want, got)
		}
	})
}
