package test

import (
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/cfnkube/cfnkube/internal/sandbox"
	"github.com/cfnkube/cfnkube/internal/sandbox/localaws"
)

// requireGrantsFit holds a role's policies to the calls that were made about this world, both ways.
func (w *world) requireGrantsFit(granted grants, unseen ...string) {
	w.t.Helper()
	needed := append([]string{"logs:CreateLogStream", "logs:PutLogEvents", "lambda:InvokeFunction"}, unseen...)
	for _, call := range box.AWS.Calls() {
		names := strings.FieldsFunc(call.Resource, func(r rune) bool { return strings.ContainsRune(":/-", r) })
		if slices.Contains(names, w.name) {
			needed = append(needed, call.Action)
			require.True(w.t, granted.allow(call), "the constructs do not grant %v", call)
		}
	}
	require.Subset(w.t, needed, slices.Collect(maps.Keys(granted)), "the constructs grant more than the function uses")
}

func TestCDKManifestAndPatchConstructs(t *testing.T) {
	needCDK(t)
	inBothModes(t, func(t *testing.T, s setup) {
		w := newWorld(t, s)
		app := w.app("typed")
		w.role(sandbox.Admins)
		box.AWS.PutSecret(localaws.Region, w.name, "hidden")
		box.AWS.PutParameter(localaws.Parameter{Name: "/" + w.name, Value: "too"})
		box.AWS.PutObject(localaws.Bucket, w.name, []byte(configMap("downloaded", "1")))
		w.create(configMap("target", "original"))
		w.create(web)

		w.deploy(app.resources(kubernetesTypes)...)
		require.Equal(t, []string{"hidden too", "1", "patched"}, []string{w.value("settings"), w.value("downloaded"), w.value("target")})
		require.EqualValues(t, 2, w.field(shopObject("Deployment", "steady"), "spec", "replicas"))
		require.EqualValues(t, 5, w.field(web, "spec", "replicas"))

		w.destroy()
		require.Equal(t, []string{"gone", "gone", "original"}, []string{w.value("settings"), w.value("downloaded"), w.value("target")})
		require.EqualValues(t, 3, w.field(web, "spec", "replicas"))
		w.requireGrantsFit(app.grants("ProviderHandlerRole"))
	})
}

func TestCDKAddonAndClusterInfoConstructs(t *testing.T) {
	needCDK(t)
	w := addonWorld(t)
	app := w.app("typed")
	resources := app.resources(eksTypes)
	w.deploy(resources...)
	require.Equal(t, dnsLatest, w.Answer(resources[indexOf(resources, "Dns")].Name).Data["AddonVersion"])
	require.Equal(t, map[string]string{"team": "platform", "env": "prod"}, w.corednsTags())
	info := w.Answer(resources[indexOf(resources, "Info")].Name).Data
	require.Equal(t, "1.34", info["Version"])
	require.Len(t, info, 8)

	dns, driver := indexOf(resources, "Dns"), indexOf(resources, "Driver")
	resources[dns] = with(resources[dns], "ConfigurationValues", `{"replicaCount": 4}`, "Tags", nil)
	resources[driver] = with(resources[driver], "PodIdentityAssociations", []any{})
	w.deploy(resources...)
	w.destroy()
	// The catalogue's calls name no cluster, and EKS makes the others on the caller's behalf.
	w.requireGrantsFit(app.grants("ProviderAddonRole"), "eks:DescribeAddonVersions", "eks:DescribeAddonConfiguration",
		"iam:GetRole", "eks:UpdatePodIdentityAssociation", "eks:DeletePodIdentityAssociation")
}
