package cfnresponse_test

import (
	"errors"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func FuzzAnyErrorGetsALegalAnswer(f *testing.F) {
	f.Add("\u2028<\xff\"", uint8(200), "id")
	f.Fuzz(func(t *testing.T, message string, repeats uint8, id string) {
		a := new(run).invoke(t, returning(id, errors.New(strings.Repeat(message, 20*int(repeats))))).answer(t)
		require.Equal(t, "FAILED", a.Status)
		require.NotEmpty(t, a.Reason)
		require.NotEmpty(t, a.PhysicalResourceID)
		require.LessOrEqual(t, len(a.PhysicalResourceID), 1024)
	})
}
