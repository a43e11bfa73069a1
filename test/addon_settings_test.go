package test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/cfnkube/cfnkube/internal/sandbox/localaws"
)

func TestAddonAttributes(t *testing.T) {
	w := addonWorld(t, setup{env: []string{"CFNKUBE_DEFAULT_TAGS=team=platform, env=test"}})
	w.deploy(w.addon("coredns", "Tags", map[string]any{"env": "prod"}))
	answer := w.Answer("App")
	require.Equal(t, w.name+":coredns", answer.PhysicalResourceID)
	require.Contains(t, answer.Data["Arn"], ":addon/"+w.name+"/coredns/")
	require.Equal(t, []string{dnsDefault, "ACTIVE"}, []string{answer.Data["AddonVersion"], answer.Data["Status"]})
	require.JSONEq(t, `{"env": "prod", "team": "platform"}`, answer.Data["TagsAll"])
	for _, name := range []string{"CreatedAt", "ModifiedAt"} {
		_, err := time.Parse(time.RFC3339, answer.Data[name])
		require.NoError(t, err)
	}

	w.deploy(w.addon("coredns"))
	require.Equal(t, map[string]string{"env": "test", "team": "platform"}, w.corednsTags())

	many := map[string]any{}
	for i := range 47 {
		many[fmt.Sprint("key", i)] = strings.Repeat("é", 256)
	}
	w.deploy(w.addon("coredns", "Tags", many))
	require.NotContains(t, w.Answer("App").Data, "TagsAll")
	require.Len(t, w.liveAddon("coredns").Tags, 50)
	require.Contains(t, w.otherStack().refuse(w.addon("coredns", "Adopt", true)), "51 tags")
}

func TestAddonInAnotherRegion(t *testing.T) {
	w := addonWorld(t)
	w.deploy(w.addon("coredns", "Region", "US-EAST-1"))
	require.Equal(t, w.name+":coredns", w.Answer("App").PhysicalResourceID)
	far := w.name + "-far"
	box.AWS.PutCluster(localaws.Cluster{Name: far, Region: "eu-west-1"})
	require.Contains(t, w.refuse(w.addon("coredns", "ClusterName", far)), "no cluster")
	w.deploy(w.addon("coredns", "ClusterName", far, "Region", "eu-west-1"))
	require.Equal(t, far+":coredns:eu-west-1", w.Answer("App").PhysicalResourceID)
	require.Equal(t, "ACTIVE", box.AWS.Addon(far, "coredns").Status)
	w.destroy()
	require.Zero(t, box.AWS.Addon(far, "coredns"))
}

func TestAddonVersions(t *testing.T) {
	w := addonWorld(t)
	for _, test := range []struct{ name, wanted, want string }{
		{"coredns", "default", dnsDefault}, {"coredns", "Latest", dnsLatest}, {"coredns", "1.12.1-EKSBUILD.2", dnsOld},
		{"vpc-cni", "latest", "v1.20.0-eksbuild.12"}, {"vpc-cni", "default", "v1.15.0-eksbuild.1"}, {"kube-proxy", "latest", "v1.34.0-eksbuild.2"},
	} {
		w.deploy(w.addon(test.name, "AddonVersion", test.wanted))
		require.Equal(t, test.want, w.liveAddon(test.name).Version)
		require.Equal(t, test.want, w.Answer("App").Data["AddonVersion"])
	}
	reason := w.refuse(w.addon("coredns", "AddonVersion", "v1.13.1-eksbuild.1"))
	require.Contains(t, reason, "not offered for Kubernetes 1.34")
	require.Contains(t, reason, "v1.12.4-eksbuild.9, "+dnsLatest)
	require.Contains(t, w.refuse(w.addon("vpc-cni", "AddonVersion", "v1.9.5-eksbuild.1")), "v1.9.0-eksbuild.12, v1.10.0-eksbuild.1")
	require.Contains(t, w.refuse(w.addon("core-dns")), "the nearest is coredns")
}

func TestAddonRollbackReturnsToTheRunningVersion(t *testing.T) {
	t.Parallel()
	for _, spelling := range []any{"latest", nil} {
		t.Run(fmt.Sprint(spelling), func(t *testing.T) {
			w := addonWorld(t)
			box.AWS.EditCluster(w.name, func(c *localaws.Cluster) { c.Version = "1.33" })
			first := w.addon("coredns", "AddonVersion", spelling)
			w.deploy(first)
			running := w.liveAddon("coredns").Version
			box.AWS.EditCluster(w.name, func(c *localaws.Cluster) { c.Version = "1.34" }) // latest now means another
			second := with(first, "AddonVersion", "latest", "ConfigurationValues", "replicaCount: 3")

			w.refuse(with(second, "ConfigurationValues", "replicaCount: many"))
			w.deploy(with(first, "Tags", map[string]any{"only": "tags"}, "ResolveConflictsOnUpdate", "overwrite"))
			require.Empty(t, w.addonRequests("UpdateAddon"))

			w.rollBack(second)
			require.Equal(t, dnsLatest, w.addonRequests("UpdateAddon")[0].Version)
			require.Equal(t, running, w.liveAddon("coredns").Version)

			w.onAddon(func(r localaws.AddonRequest) localaws.Outcome {
				return localaws.Outcome{Fails: r.Version == dnsLatest, Applied: true}
			})
			w.refuse(second)
			require.Equal(t, running, w.liveAddon("coredns").Version)
			w.onAddon(nil)
			w.deploy(second)
			require.Equal(t, dnsLatest, w.liveAddon("coredns").Version)
		})
	}
}

func TestAddonKeepsItsVersionWhenNoneIsGiven(t *testing.T) {
	w := addonWorld(t)
	w.deploy(w.addon("coredns", "AddonVersion", dnsOld))
	w.deploy(w.addon("coredns", "ConfigurationValues", "replicaCount: 3"))
	w.deploy(w.addon("coredns", "ConfigurationValues", "replicaCount: 4"))
	require.Equal(t, dnsOld, w.liveAddon("coredns").Version)

	// Going back to earlier properties does not undo someone else's upgrade.
	w.editDNS(func(a *localaws.Addon) { a.Version = dnsLatest })
	w.deploy(w.addon("coredns", "ConfigurationValues", "replicaCount: 3"))
	require.Equal(t, dnsLatest, w.liveAddon("coredns").Version)
}

func TestAddonConfiguration(t *testing.T) {
	w := addonWorld(t)
	w.deploy(w.addon("coredns", "ConfigurationValues", map[string]any{
		"replicaCount": 3, "podLabels": map[string]any{"tier": 1, "on": true}, "autoScaling": map[string]any{"enabled": true, "maxReplicas": 10},
	}))
	const want = `{"replicaCount": 3, "podLabels": {"tier": "1", "on": "true"}, "autoScaling": {"enabled": true, "maxReplicas": 10}}`
	require.JSONEq(t, want, w.liveAddon("coredns").Configuration)

	for _, respelled := range []string{
		"\ufeff" + strings.ReplaceAll(want, ", ", ",\r\n\t"),
		"\ufeff---\r\nreplicaCount: 3 # three\r\npodLabels: {tier: '1', 'on': 'true'}\r\nautoScaling:\r\n  enabled: true\r\n  maxReplicas: 10\r\n",
	} {
		w.deploy(w.addon("coredns", "ConfigurationValues", respelled))
	}
	require.Empty(t, w.addonRequests("UpdateAddon"))
	w.deploy(w.addon("coredns", "ConfigurationValues", "\ufeffcorefile: |\r\n  .:53 {\r\n  }\r\n"))
	require.Equal(t, "corefile: |\n  .:53 {\n  }\n", w.liveAddon("coredns").Configuration)

	w.deploy(w.addon("vpc-cni", "ConfigurationValues", map[string]any{"enableNetworkPolicy": true}))
	require.JSONEq(t, `{"enableNetworkPolicy": "true"}`, w.liveAddon("vpc-cni").Configuration)
}

func TestAddonSchemaThatGoCannotCompile(t *testing.T) {
	const agent = "eks-pod-identity-agent"
	w := addonWorld(t)
	reason := w.refuse(w.addon(agent, "ConfigurationValues", map[string]any{"nameOverride": "kube-hunter2"}))
	require.Contains(t, reason, "Json schema validation failed")
	require.NotContains(t, reason+w.log(), "hunter2")
	w.deploy(w.addon(agent, "ConfigurationValues", map[string]any{"port": 80}))
	require.JSONEq(t, `{"port": 80}`, w.liveAddon(agent).Configuration)
}

func TestAddonMistakesAreRefusedBeforeAnyWrite(t *testing.T) {
	w := addonWorld(t)
	tooMany := map[string]any{}
	for i := range 50 {
		tooMany[fmt.Sprint(i)] = ""
	}
	for _, test := range []struct {
		properties []any
		want       []string
	}{
		{[]any{"AddonName", nil, "Wait", "maybe", "Timeout", "soon", "Region", "Ireland", "Adpot", true},
			[]string{"AddonName is required", "Wait must", "Timeout must", "Region must", "the nearest is Adopt"}},
		{[]any{"AddonName", "a/b", "AddonVersion", "newest", "ResolveConflictsOnCreate", "PRESERVE", "ServiceAccountRoleArn", "one"},
			[]string{"AddonName must", "AddonVersion must", "ResolveConflictsOnCreate must be one of NONE, OVERWRITE", "ServiceAccountRoleArn must"}},
		{[]any{"PodIdentityAssociations", append(podIdentities("a", roleOne, "a", roleTwo, "ns/b", roleOne), map[string]any{"ServiceAccount": "c", "RoleARN": roleOne})},
			[]string{"account a twice", "item 3 needs a ServiceAccount", "item 4 has the unknown member RoleARN (the nearest is RoleArn)"}},
		{[]any{"Tags", map[string]any{"AWS:x": "1", "cfnkube:claim:x": "1", "list": "a,b", "long": strings.Repeat("x", 257)}},
			[]string{`"AWS:x" has a reserved`, `"cfnkube:claim:x" has a reserved`, `holds ","`, "more than 256"}},
		{[]any{"Tags", []any{map[string]any{"Key": "a"}, map[string]any{"Key": "a"}}, "PodIdentityAssociations", "x"}, []string{"listed twice", "must be a list"}},
		{[]any{"Tags", tooMany}, []string{"at most 49"}},
		{[]any{"ConfigurationValues", "a:\n\tb: hunter2"}, []string{"line 2 is indented with a tab"}},
		{[]any{"ConfigurationValues", "a: hunter2\na: 2"}, []string{"repeats a key at line 2"}},
		{[]any{"ConfigurationValues", "a: 1\n---\nb: hunter2"}, []string{"one YAML document"}},
		{[]any{"ConfigurationValues", `{"a": "hunter2"`}, []string{"neither JSON nor YAML"}},
		{[]any{"ConfigurationValues", []any{"hunter2"}}, []string{"must be an object"}},
		{[]any{"ConfigurationValues", map[string]any{"replicacount": 1, "autoScaling": map[string]any{"minReplicas": "hunter2", "maxReplicas": 2000}}}, []string{
			"ConfigurationValues.replicacount is unknown (the nearest is replicaCount)", "ConfigurationValues.autoScaling.minReplicas must be of type integer",
			"autoScaling.maxReplicas must be at most 1000", "missing property 'enabled'"}},
		{[]any{"AddonName", "kube-proxy", "ConfigurationValues", "mode: hunter2"}, []string{`mode must be one of ["iptables"`}},
		{[]any{"AddonName", ebsDriver, "ConfigurationValues", "controller: {region: hunter2!}"}, []string{"controller.region must match"}},
	} {
		reason := w.refuse(w.addon("coredns", test.properties...))
		for _, want := range test.want {
			require.Contains(t, reason, want)
		}
		require.Equal(t, "cfnresponse:not-created", w.lastStep().Event.PhysicalResourceID)
	}
	require.Empty(t, w.eksWrites())
	require.NotContains(t, w.log(), "hunter2")
}

func TestAddonBadDefaultTags(t *testing.T) {
	w := addonWorld(t, setup{env: []string{"CFNKUBE_DEFAULT_TAGS=team"}})
	require.Contains(t, w.refuse(w.addon("coredns")), "CFNKUBE_DEFAULT_TAGS must be key=value")
}

func TestAddonRemovingAPropertyClearsIt(t *testing.T) {
	w := addonWorld(t)
	full := w.addon("coredns", "ConfigurationValues", "replicaCount: 3", "ServiceAccountRoleArn", roleOne,
		"PodIdentityAssociations", podIdentities("coredns", roleOne), "Tags", []any{map[string]any{"Key": "ours", "Value": 1}})
	w.deploy(full)
	w.editDNS(func(a *localaws.Addon) { a.Tags["theirs"] = "2" })
	w.deploy(with(full, "PodIdentityAssociations", podIdentities("coredns", roleTwo)))
	live := w.liveAddon("coredns")
	require.Equal(t, []any{"replicaCount: 3", roleOne, map[string]string{"coredns": roleTwo}}, []any{live.Configuration, live.Role, live.Associations})
	require.Equal(t, map[string]string{"ours": "1", "theirs": "2"}, w.corednsTags())

	w.deploy(w.addon("coredns"))
	live = w.liveAddon("coredns")
	require.Equal(t, []any{"{}", "", 0}, []any{live.Configuration, live.Role, len(live.Associations)})
	require.Equal(t, map[string]string{"theirs": "2"}, w.corednsTags())
}
