package claim

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestPropertiesDigestIgnoresOrderAndSpace(t *testing.T) {
	require.Equal(t, PropertiesDigest([]byte(`{"A":"1","B":"2"}`)), PropertiesDigest([]byte(`{ "B": "2", "A": "1" }`)))
	require.NotEqual(t, PropertiesDigest([]byte(`{"A":"1"}`)), PropertiesDigest([]byte(`{"A":"2"}`)))
}
