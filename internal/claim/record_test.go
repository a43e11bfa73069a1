package claim

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/cfnkube/cfnkube/pkg/cfnresponse"
)

// What a release has stored must stay readable, so these literals never change.
func TestStoredFormat1(t *testing.T) {
	const stored = `{"v":1,"adopted":true,"claims":[{"stack":"s","resource":"App","id":"cfnkube:c:0123456789ab",` +
		`"requests":["6b86b273ff34","d4735e3a265e"],"failed":["6b86b273ff34"],"invocation":"4e07408562be","prior":"old","replaced":"e7f6c011776e"}],` +
		`"released":[{"by":"4b227777d4dd","properties":"ef2d127de37b","adopted":true}]}`
	record, err := Parse(stored)
	require.NoError(t, err)
	require.Equal(t, stored, record.Encode())

	actor := Actor{Event: cfnresponse.Event{StackID: "s", LogicalResourceID: "App", RequestID: "1"}}
	delivery, failed := actor.Delivered(record.Trace(actor))
	require.Equal(t, Late, delivery)
	require.True(t, failed)
	require.Equal(t, "c", TargetOf(record.Claims[0].ID))
}

func TestPropertiesDigestIgnoresOrderAndSpace(t *testing.T) {
	require.Equal(t, PropertiesDigest([]byte(`{"A":"1","B":"2"}`)), PropertiesDigest([]byte(`{ "B": "2", "A": "1" }`)))
	require.NotEqual(t, PropertiesDigest([]byte(`{"A":"1"}`)), PropertiesDigest([]byte(`{"A":"2"}`)))
}
