package test

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/types"

	"github.com/cfnkube/cfnkube/internal/sandbox/cdkhandler"
	"github.com/cfnkube/cfnkube/internal/sandbox/cfn"
)

// shop is the app of that name in cdk/test/apps.ts, on a cluster that also holds things of other people's.
type shop struct {
	*cdkWorld
	module cdkhandler.Module
}

func inBothModules(t *testing.T, test func(t *testing.T, module cdkhandler.Module)) {
	t.Parallel()
	for _, module := range []cdkhandler.Module{cdkhandler.EKS, cdkhandler.EKSv2} {
		t.Run(string(module), func(t *testing.T) { test(t, module) })
	}
}

func newShop(t *testing.T, module cdkhandler.Module) shop {
	s := shop{newCDKWorld(t, module), module}
	s.runUnder(setup{}, s.app(string(module)+"-1").policy("Kubectl.*Handler.*Role"))
	s.Provider.Function = s.framework
	s.create(configMap("target", "original"))
	s.create(configMap("bystander", "theirs"))
	if s.hasAWSAuth() {
		s.takeAWSAuth()
	}
	return s
}

func (s shop) hasAWSAuth() bool { return s.module == cdkhandler.EKS }

func (s shop) edition(name string) []cfn.Resource {
	return s.app(string(s.module) + "-" + name).resources(kubernetesTypes)
}

func shopObject(kind, name string) string {
	version := map[string]string{"Deployment": "apps/v1", "ConfigMap": "v1", "Service": "v1", "ServiceAccount": "v1"}[kind]
	if version == "" {
		version = "rbac.authorization.k8s.io/v1"
	}
	return fmt.Sprintf(`{apiVersion: %s, kind: %s, metadata: {name: %s}}`, version, kind, name)
}

// lasting are the objects that every edition has.
var lasting = []string{
	shopObject("Deployment", "steady"), shopObject("Deployment", "changing"), shopObject("ConfigMap", "settings"),
	shopObject("Deployment", "store"), shopObject("ConfigMap", "store"), shopObject("ServiceAccount", "app"),
	shopObject("ServiceAccount", "reader"), shopObject("Role", "reader"), shopObject("ClusterRole", "$NS"), shopObject("ClusterRoleBinding", "$NS"),
}

// identity is what no update may change: each object's UID, and the spec of each Deployment that no edition edits.
type identity struct {
	uids  map[string]types.UID
	specs map[string]string
}

func (s shop) identity() identity {
	found := identity{map[string]types.UID{}, map[string]string{}}
	for _, text := range append([]string{configMap("target", ""), configMap("bystander", "")}, lasting...) {
		require.NotNil(s.t, s.get(text), text)
		found.uids[text] = s.get(text).GetUID()
	}
	for _, name := range []string{"steady", "store"} {
		found.specs[name] = s.json(shopObject("Deployment", name), "spec")
	}
	return found
}

func (s shop) physicalIDs(resources []cfn.Resource) map[string]string {
	ids := map[string]string{}
	for _, r := range resources {
		ids[r.Name] = s.Answer(r.Name).PhysicalResourceID
		require.NotEmpty(s.t, ids[r.Name])
	}
	return ids
}

func indexOf(resources []cfn.Resource, prefix string) int {
	return slices.IndexFunc(resources, func(r cfn.Resource) bool { return strings.HasPrefix(r.Name, prefix) })
}

// requireEdition holds the cluster and the stack to all that differs between editions.
func (s shop) requireEdition(edition int, resources []cfn.Resource) {
	s.t.Helper()
	v := fmt.Sprint(edition)
	data, env, dropped, extra, added := `{"v":"`+v+`"}`, `[{"name":"A","value":"`+v+`"}]`, "gone", "gone", "gone"
	value, url, roles := v, "/logs", []string{"admin-" + v}
	switch edition {
	case 1:
		data, env, dropped, extra = `{"v":"1","dropped":"1"}`, `[{"name":"A","value":"1"},{"name":"DROPPED","value":"1"}]`, "1", "extra"
		value, url, roles = "settings", "/metrics", append(roles, "own-nodes")
	case 3:
		added = "3"
	}
	for _, name := range []string{"settings", "target", "store"} {
		require.JSONEq(s.t, data, s.json(configMap(name, ""), "data"), name)
	}
	require.JSONEq(s.t, env, s.json(shopObject("Deployment", "changing"), container("env")...))
	require.Equal(s.t, []string{dropped, extra, added, "theirs"}, []string{s.value("dropped"), s.value("store-extra"), s.value("added"), s.value("bystander")})
	require.Equal(s.t, value, s.Answer(resources[indexOf(resources, "Value")].Name).Data["Value"])

	labels := s.get(shopObject("ServiceAccount", "app")).GetLabels()
	require.Equal(s.t, v, labels["v"])
	require.Equal(s.t, edition == 1, labels["dropped"] != "")
	require.Equal(s.t, edition == 1, strings.Contains(s.json(shopObject("Role", "reader"), "rules"), "secrets"))
	require.JSONEq(s.t, `[{"apiGroups":[""],"resources":["nodes"],"verbs":["get"]},{"nonResourceURLs":["`+url+`"],"verbs":["get"]}]`,
		s.json(shopObject("ClusterRole", "$NS"), "rules"))
	if s.hasAWSAuth() {
		require.Equal(s.t, roles, slices.DeleteFunc(s.mappedRoles(), func(role string) bool { return role == "managed" }))
	}
}

func (s shop) requireGone() {
	s.t.Helper()
	for _, text := range lasting {
		require.Nil(s.t, s.get(text), text)
	}
	require.Equal(s.t, []string{"gone", "theirs"}, []string{s.value("added"), s.value("bystander")})
	require.JSONEq(s.t, `{"v":"original"}`, s.json(configMap("target", ""), "data"))
	require.Empty(s.t, s.secretsLabelled("owner=helm"))
}

func TestCDKAppInBothModes(t *testing.T) {
	inBothModules(t, func(t *testing.T, module cdkhandler.Module) {
		t.Parallel()
		for _, mode := range []string{"direct", "framework"} {
			t.Run(mode, func(t *testing.T) {
				s := newShop(t, module)
				if s.swapToOurs(); mode == "direct" {
					s.Provider.Function = s.function
				}
				for edition := 1; edition <= 3; edition++ {
					resources := s.edition(fmt.Sprint(edition))
					s.deploy(resources...)
					s.requireEdition(edition, resources)
				}
				s.destroy()
				s.requireGone()
				require.Empty(t, s.secretsLabelled(""))
			})
		}
	})
}

func TestCDKStackSurvivesTheSwap(t *testing.T) {
	inBothModules(t, func(t *testing.T, module cdkhandler.Module) {
		s := newShop(t, module)
		swapped := s.app(string(module) + "-1").layout()
		require.FileExists(t, filepath.Join(swapped.Package, "index.py"), "CDK's code stays, and the layer has the bootstrap")
		s.function = s.start(setup{layout: &swapped})
		first, second, third := s.edition("original"), s.edition("2"), s.edition("3")
		s.deploy(first...)
		s.requireEdition(1, first)
		require.Empty(t, s.log())
		// Others add to what CDK's handler made.
		steady := shopObject("Deployment", "steady")
		s.edit(steady, `{spec: {minReadySeconds: 7, template: {metadata: {annotations: {restarted: "yes"}}}}}`)
		if s.hasAWSAuth() {
			s.mapLikeEKS(nodeMapping("managed"))
		}
		before, ids, events := s.identity(), s.physicalIDs(first), len(s.Steps)
		requireIntact := func(edition int, resources []cfn.Resource) {
			t.Helper()
			s.requireEdition(edition, resources)
			require.Equal(t, before, s.identity())
			if s.hasAWSAuth() {
				require.Contains(t, s.mappedRoles(), "managed")
			}
		}

		s.swapToOurs()
		s.deploy(s.edition("1")...)
		require.Len(t, s.Steps, events, "the swap itself changes no custom resource")

		// The very first thing that our function sees is an update that is rolled back.
		s.rollBack(second...)
		requireIntact(1, first)

		s.deploy(second...)
		requireIntact(2, second)
		require.Equal(t, ids, s.physicalIDs(second))

		for prefix, mistake := range map[string][]any{
			"Workloads": {"Manifest", strings.Replace(fmt.Sprint(third[indexOf(third, "Workloads")].Properties["Manifest"]), `"replicas":2`, `"replicas":-1`, 1)},
			"Patch":     {"ApplyPatchJson", `{"data": {"not a key": "3"}}`},
			"Value":     {"JsonPath", ".data.missing", "TimeoutSeconds", 1},
			"Release":   {"Values", `{"data": {"v": "3"}, "extra": true, "replicas": -1}`},
		} {
			broken, i := slices.Clone(third), indexOf(third, prefix)
			broken[i] = with(broken[i], mistake...)
			failure := s.failure(s.Deploy(t.Context(), broken...))
			require.Equal(t, "UPDATE_ROLLBACK_COMPLETE", failure.Status, failure.Error())
			require.Equal(t, broken[i].Name, failure.Step.Event.LogicalResourceID)
			requireIntact(2, second)
			require.Equal(t, ids, s.physicalIDs(second))
		}

		renamed := s.edition("renamed")
		s.rollBack(renamed...)
		requireIntact(2, second)
		s.deploy(renamed...)
		requireIntact(2, renamed)

		s.destroy()
		s.requireGone()
		require.Empty(t, s.secretsLabelled(""))
	})
}

// CloudFormation changes a function's layers first, and then its code. Lambda checks the size after each.
func TestCDKHandlerFitsLambdaOnTheWayThereAndBack(t *testing.T) {
	w := newWorld(t)
	original, swapped := w.app("aws-eks-v2-original").layout(), w.app("aws-eks-v2-1").layout()
	require.Equal(t, original.Package, swapped.Package)
	require.NoError(t, original.Check())
	require.NoError(t, swapped.Check())
}

// Nothing of ours has touched these objects, so only their ids say whose they are.
func TestCDKStackIsRenamedOrDeletedRightAfterTheSwap(t *testing.T) {
	t.Parallel()
	for name, rename := range map[string]bool{"renamed": true, "deleted": false} {
		t.Run(name, func(t *testing.T) {
			s := newShop(t, cdkhandler.EKSv2)
			s.deploy(s.edition("2")...)
			before := s.identity()
			if s.swapToOurs(); rename {
				renamed := s.edition("renamed")
				s.deploy(renamed...)
				s.requireEdition(2, renamed)
				require.Equal(t, before, s.identity())
			}
			s.destroy()
			s.requireGone()
		})
	}
}

func TestCDKHandlerTakesTheStackBack(t *testing.T) {
	inBothModules(t, func(t *testing.T, module cdkhandler.Module) {
		s := newShop(t, module)
		// One module's resources have the ids of CDK's handler, and the other's have ours.
		if module == cdkhandler.EKSv2 {
			s.swapToOurs()
		}
		s.deploy(s.edition("1")...)
		s.swapToOurs()
		second, third := s.edition("2"), s.edition("3")
		s.deploy(second...)
		before, ids, log := s.identity(), s.physicalIDs(second), s.log()

		s.swapToTheirs()
		s.deploy(third...)
		s.requireEdition(3, third)
		require.Equal(t, before, s.identity())
		require.Equal(t, ids, s.physicalIDs(third))

		s.destroy()
		s.requireGone()
		require.Equal(t, log, s.log())
	})
}

// The second route: the old resources are retained, and new ones with another service token adopt what they made.
func TestCDKStackMovesToAnotherProvider(t *testing.T) {
	s := newShop(t, cdkhandler.EKSv2)
	retained := s.edition("2")
	s.deploy(retained...)
	before := s.identity()
	moved := slices.Clone(retained)
	for i, r := range retained {
		retained[i].Retain = true
		if moved[i] = named(r.Name+"Moved", retained[i]); r.Properties["Manifest"] != nil {
			moved[i] = with(moved[i], "Overwrite", true)
		}
	}
	s.deploy(retained...)

	s.Provider.Function = s.function
	s.rollBack(moved...)
	s.deploy(moved...)
	s.requireEdition(2, moved)
	require.Equal(t, before, s.identity())

	third := s.edition("3")
	for i, r := range third {
		if third[i] = named(r.Name+"Moved", r); r.Properties["Manifest"] != nil || r.Properties["Release"] != nil {
			third[i] = with(third[i], "DeleteAdopted", true)
		}
	}
	s.deploy(third...)
	s.requireEdition(3, third)
	require.Equal(t, before, s.identity())
	s.destroy()
	s.requireGone()
}
