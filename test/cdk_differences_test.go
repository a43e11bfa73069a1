package test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/cfnkube/cfnkube/internal/sandbox"
	"github.com/cfnkube/cfnkube/internal/sandbox/cdkhandler"
	"github.com/cfnkube/cfnkube/internal/sandbox/cfn"
	"github.com/cfnkube/cfnkube/internal/sandbox/localaws"
)

func (w *world) cdkPatch(apply, restore string) cfn.Resource {
	return cfn.Resource{Name: "App", Type: "Custom::AWSCDK-EKS-KubernetesPatch", Properties: cfn.Properties{
		"ClusterName": w.name, "ResourceName": "configmap/a", "ResourceNamespace": w.name,
		"ApplyPatchJson": apply, "RestorePatchJson": restore, "PatchType": "merge",
	}}
}

func (w *world) presence(text string) string {
	if w.get(text) == nil {
		return "gone"
	}
	return "there"
}

// Each case is a row of the table in docs/migrating.md, played through both handlers.
func TestCDKHandlerDiffersAsDocumented(t *testing.T) {
	t.Parallel()
	const account = `{apiVersion: v1, kind: ServiceAccount, metadata: {name: a}}`
	for name, c := range map[string]struct {
		theirs, ours string
		play         func(w *world) string
	}{
		"a renamed manifest": {"gone", "1", func(w *world) string {
			r := with(w.cdkManifest(configMap("a", "1")), "Overwrite", true)
			w.deploy(r)
			w.deploy(named("B", r))
			return w.value("a")
		}},
		"the Delete of an adopted object": {"gone", "1", func(w *world) string {
			w.create(configMap("a", "theirs"))
			w.deploy(with(w.cdkManifest(configMap("a", "1")), "Overwrite", true))
			w.destroy()
			return w.value("a")
		}},
		"a dropped object of a kind that kubectl does not prune": {"there", "gone", func(w *world) string {
			w.deploy(w.cdkManifest(configMap("a", "1"), account))
			w.deploy(w.cdkManifest(configMap("a", "1")))
			return w.presence(account)
		}},
		"a Create that fails halfway": {"1", "gone", func(w *world) string {
			w.refuse(w.cdkManifest(configMap("a", "1"), invalid))
			return w.value("a")
		}},
		"a Delete that is refused": {"SUCCESS", "FAILED", func(w *world) string {
			w.create(configMap("a", "1"))
			box.AWS.EditCluster(w.name, func(c *localaws.Cluster) { c.AccessEntries[sandbox.FunctionRole] = []string{"powerless"} })
			return w.send(w.event("Delete", w.cdkManifest(configMap("a", "1")), cdkID)).Status
		}},
		"an edited patch": {`{"first":"1","second":"2","v":"0"}`, `{"second":"2","v":"0"}`, func(w *world) string {
			w.create(configMap("a", "0"))
			w.deploy(w.cdkPatch(`{"data": {"first": "1"}}`, `{"data": {"first": null}}`))
			w.deploy(w.cdkPatch(`{"data": {"second": "2"}}`, `{"data": {"second": null}}`))
			return w.json(configMap("a", ""), "data")
		}},
		"the Delete of a patch whose target is gone": {"FAILED", "SUCCESS", func(w *world) string {
			return w.send(w.event("Delete", w.cdkPatch(`{}`, `{}`), cdkID)).Status
		}},
		"a new release name": {"1", "gone", func(w *world) string {
			r := asCDKChart(w.valued(w.small(), "1"))
			w.deploy(r)
			w.deploy(with(r, "Release", "other"))
			return w.value("app")
		}},
		"a node role that EKS added": {"[]", "[managed]", func(w *world) string {
			w.takeAWSAuth()
			w.mapLikeEKS(nodeMapping("managed"))
			w.deploy(with(w.cdkManifest(awsAuth(mapRoles("[]"))), "Overwrite", true))
			return fmt.Sprint(w.mappedRoles())
		}},
	} {
		for handler, want := range map[string]string{"theirs": c.theirs, "ours": c.ours} {
			t.Run(name+"/"+handler, func(t *testing.T) {
				w := newCDKWorld(t, cdkhandler.EKSv2)
				if handler == "ours" {
					w.swapToOurs()
				}
				require.Equal(t, want, c.play(w.world))
			})
		}
	}
}

// kubectl apply knows what to remove from an annotation that our function does not write.
func TestCDKHandlerRemovesNothingInItsFirstUpdateAfterOurs(t *testing.T) {
	w := newCDKWorld(t, cdkhandler.EKSv2)
	settings := func(data string) string {
		return `{apiVersion: v1, kind: ConfigMap, metadata: {name: a}, data: {` + data + `}}`
	}
	w.swapToOurs()
	w.deploy(w.cdkManifest(settings(`v: "1", early: x, late: x`), configMap("early", "1"), configMap("late", "1")))

	w.swapToTheirs()
	w.deploy(w.cdkManifest(settings(`v: "2", late: x`), configMap("late", "1")))
	w.deploy(w.cdkManifest(settings(`v: "3"`)))
	require.JSONEq(t, `{"v":"3","early":"x"}`, w.json(settings(""), "data"))
	require.Equal(t, []string{"1", "gone"}, []string{w.value("early"), w.value("late")})

	// A second swap finds claims that CDK's handler has not kept up.
	w.deploy(w.cdkManifest(settings(`v: "4", theirs: x`), configMap("theirs", "1")))
	w.swapToOurs()
	w.deploy(w.cdkManifest(settings(`v: "5"`), configMap("theirs", "2")))
	require.JSONEq(t, `{"v":"5"}`, w.json(settings(""), "data"))
	w.destroy()
	require.Equal(t, []string{"gone", "gone"}, []string{w.value("a"), w.value("theirs")})
}
