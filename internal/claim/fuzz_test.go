package claim

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func FuzzARecordSurvivesStoring(f *testing.F) {
	f.Add(`{"v":1,"adopted":true,"claims":[{"stack":"s","resource":"App","id":"i","requests":["a"]}],"released":[{"by":"b"}]}`)
	f.Fuzz(func(t *testing.T, text string) {
		r, err := Parse(text)
		if err != nil {
			return
		}
		again, err := Parse(r.Encode())
		require.NoError(t, err)
		require.Equal(t, r.Encode(), again.Encode())
		require.Equal(t, r.Claims.String(), again.Claims.String())
	})
}
