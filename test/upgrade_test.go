package test

import (
	"cmp"
	"encoding/json"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/cfnkube/cfnkube/internal/sandbox/cfn"
	"github.com/cfnkube/cfnkube/internal/sandbox/programs"
)

// storingTypes are the types that keep records. Only target 0 of each subject is used.
var storingTypes = map[string]struct {
	function string
	subject  func(*world) subject
}{
	"a manifest":        {"kubectl", func(w *world) subject { return manifestSubject(w, w.manifest) }},
	"CDK's manifest":    {"kubectl", func(w *world) subject { return manifestSubject(w, w.cdkManifest) }},
	"a manifest by URL": {"kubectl", remoteManifestSubject},
	"a patch": {"kubectl", func(w *world) subject {
		return patchSubject(w, func(target, apply string) cfn.Resource { return w.patch(target, "merge", apply, "") })
	}},
	"a chart":     {"kubectl", func(w *world) subject { return helmSubject(w, func(r cfn.Resource) cfn.Resource { return r }) }},
	"CDK's chart": {"kubectl", func(w *world) subject { return helmSubject(w, asCDKChart) }},
	"an add-on":   {"addon", corednsSubject},
}

func forEachStoringType(t *testing.T, test func(t *testing.T, w *world, s subject, function string)) {
	t.Parallel()
	for name, stored := range storingTypes {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, setup{function: stored.function})
			test(t, w, stored.subject(w), stored.function)
		})
	}
}

// remoteManifestSubject gives each value an object of its own, which only the inventory can lead a prune to.
func remoteManifestSubject(w *world) subject {
	return subject{
		resource: func(_ int, value string) cfn.Resource {
			return with(w.inS3(configMap("a", value)+"\n---\n"+configMap("only-"+value, value)+"\n"), "Namespace", w.name)
		},
		adopt: func(r cfn.Resource) cfn.Resource { return with(r, "Overwrite", true) },
		state: func(int) string {
			current := w.value("a")
			for _, value := range []string{"1", "2", "3"} {
				require.Equal(w.t, value == current, w.value("only-"+value) == value, "only-"+value)
			}
			return current
		},
	}
}

func corednsSubject(w *world) subject {
	return subject{
		resource: func(_ int, value string) cfn.Resource {
			return w.addon("coredns", "ConfigurationValues", map[string]any{"computeType": value})
		},
		adopt: func(r cfn.Resource) cfn.Resource { return with(r, "Adopt", true) },
		state: func(int) string {
			var values struct{ ComputeType string }
			require.NoError(w.t, json.Unmarshal([]byte(cmp.Or(w.liveAddon("coredns").Configuration, `{"computeType": "gone"}`)), &values))
			return values.ComputeType
		},
	}
}

func TestAStackOfAPastReleaseIsRolledBackRenamedAndDeleted(t *testing.T) {
	t.Parallel()
	for _, release := range []programs.Release{programs.First, programs.Second} {
		t.Run(string(release), func(t *testing.T) {
			forEachStoringType(t, func(t *testing.T, w *world, s subject, function string) { upgradeFrom(t, w, s, release, function) })
		})
	}
}

// runRelease lets a past release serve the stack, until the provider is given the world's function again.
func (w *world) runRelease(release programs.Release, function string) {
	old := w.start(setup{function: function, release: release, env: []string{"CFNKUBE_MODE=direct"}})
	w.Provider.Function = earlierCode{old, w.function.ARN()}
}

func upgradeFrom(t *testing.T, w *world, s subject, release programs.Release, function string) {
	w.runRelease(release, function)
	w.deploy(s.resource(0, "1"))
	w.deploy(s.resource(0, "2"))
	id, earlier := w.Answer("App").PhysicalResourceID, slices.Clone(w.Steps)

	// The function's code changes between an Update and its rollback.
	w.OnStep = func(cfn.Step) { w.Provider.Function = w.function }
	w.rollBack(s.resource(0, "3"))
	require.NotEmpty(t, w.function.Log(), "the checkout served the rollback")
	require.Equal(t, "2", s.state(0))
	require.Equal(t, id, w.Answer("App").PhysicalResourceID)
	w.replay(earlier, func() any { return s.state(0) })

	w.deploy(named("Renamed", s.adopt(s.resource(0, "2"))))
	require.Equal(t, "Delete", w.lastStep().Event.RequestType)
	require.Equal(t, "2", s.state(0))

	w.destroy()
	require.Equal(t, "gone", s.state(0))
	require.Zero(t, w.inventories())
	require.Empty(t, w.secretsLabelled(""))
	require.NotContains(t, w.log(), `"level":"WARN"`)
}

// The types that only read keep nothing but their physical id.
func TestAReadingOfTheFirstReleaseKeepsItsID(t *testing.T) {
	t.Parallel()
	for function, reading := range map[string]func(*world) cfn.Resource{
		"kubectl": func(w *world) cfn.Resource { return w.urlValue("/version") },
		"addon":   func(w *world) cfn.Resource { return w.clusterInfo() },
	} {
		t.Run(function, func(t *testing.T) {
			w := newWorld(t, setup{function: function})
			w.deployWithFirstRelease(function, reading(w))
			before := w.Answer("App")
			w.deploy(with(reading(w), "ServiceTimeout", 600))
			require.Equal(t, "Update", w.lastStep().Event.RequestType)
			require.Equal(t, before.PhysicalResourceID, w.Answer("App").PhysicalResourceID)
			require.Subset(t, w.Answer("App").Data, before.Data)
		})
	}
}
