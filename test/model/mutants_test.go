package model

import (
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"
)

// verdict keeps what rapid would fail a test with. rapid logs the failing history, with its assertion.
type verdict struct {
	*testing.T
	failed bool
	log    strings.Builder
}

func (v *verdict) Errorf(string, ...any)           { v.failed = true }
func (v *verdict) Failed() bool                    { return v.failed }
func (*verdict) FailNow()                          {}
func (v *verdict) Logf(format string, args ...any) { fmt.Fprintf(&v.log, format+"\n", args...) }

// mutant builds the kubectl function with one piece of its source replaced.
func mutant(t *testing.T, file, sound, broken string) string {
	file, err := filepath.Abs(filepath.Join("../..", file))
	require.NoError(t, err)
	source, err := os.ReadFile(file)
	require.NoError(t, err)
	require.Equal(t, 1, strings.Count(string(source), sound), "the mutation no longer fits %s", file)
	dir := t.TempDir()
	mutated, overlay, binary := filepath.Join(dir, "mutated"), filepath.Join(dir, "overlay"), filepath.Join(dir, "kubectl")
	require.NoError(t, os.WriteFile(mutated, []byte(strings.Replace(string(source), sound, broken, 1)), 0o600))
	require.NoError(t, os.WriteFile(overlay, []byte(asJSON(object{"Replace": object{file: mutated}})), 0o600))
	out, err := exec.CommandContext(t.Context(), "go", "build", "-overlay", overlay, "-ldflags=-s -w", "-o", binary, "../../functions/kubectl").CombinedOutput()
	require.NoError(t, err, string(out))
	return binary
}

func TestTheModelCatchesBrokenChecks(t *testing.T) {
	for name, value := range map[string]string{"rapid.checks": "100", "rapid.shrinktime": "0s"} {
		old := flag.Lookup(name).Value.String()
		require.NoError(t, flag.Set(name, value))
		t.Cleanup(func() { _ = flag.Set(name, old) })
	}
	for name, m := range map[string]struct{ file, sound, broken, symptom string }{
		"claims":     {"internal/claim/record.go", "return !force || c.Stack == a.StackID", "return false", "was deleted, though"},
		"duplicates": {"internal/claim/claim.go", "return c != nil && slices.Contains(c.Requests, a.request()) && !c.Latest(a)", "return false", "a copy of an event"},
	} {
		t.Run(name, func(t *testing.T) {
			r, v := newRig(t, mutant(t, m.file, m.sound, m.broken)), &verdict{T: t}
			rapid.Check(v, func(t *rapid.T) { play(t, r) })
			require.True(t, v.failed)
			require.Regexp(t, `Messages:.*`+m.symptom, v.log.String())
			t.Logf("caught within %d events", r.tally["events"])
		})
	}
}
