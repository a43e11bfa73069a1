package test

import (
	"cmp"
	"encoding/json"
	"maps"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/cfnkube/cfnkube/internal/sandbox/cfn"
	"github.com/cfnkube/cfnkube/internal/sandbox/localaws"
)

// Versions of coredns that the sandbox offers for Kubernetes 1.34.
const (
	dnsOld     = "v1.12.1-eksbuild.2"
	dnsDefault = "v1.12.3-eksbuild.1"
	dnsLatest  = "v1.12.4-eksbuild.10"

	ebsDriver = "aws-ebs-csi-driver"
	roleOne   = "arn:aws:iam::" + localaws.Account + ":role/one"
	roleTwo   = "arn:aws:iam::" + localaws.Account + ":role/two"
)

var (
	fieldConflict = []localaws.Issue{{Code: "ConfigurationConflict", Message: "Conflicts found when trying to apply: ConfigMap coredns - .data.Corefile"}}
	noReplicas    = []localaws.Issue{{Code: "InsufficientNumberOfReplicas", Message: "The add-on is unhealthy because all deployments have all pods unscheduled"}}
)

// addonWorld is a world whose function is addon.
func addonWorld(t testing.TB, options ...setup) *world {
	s := append(options, setup{})[0]
	s.function = "addon"
	return newWorld(t, s)
}

func (w *world) addon(name string, pairs ...any) cfn.Resource {
	return with(cfn.Resource{Name: "App", Type: "Custom::EksAddon", Properties: cfn.Properties{"ClusterName": w.name, "AddonName": name}}, pairs...)
}

func (w *world) liveAddon(name string) localaws.Addon { return box.AWS.Addon(w.name, name) }

// editDNS changes coredns as someone outside the stack.
func (w *world) editDNS(edit func(*localaws.Addon)) {
	a := w.liveAddon("coredns")
	edit(&a)
	box.AWS.PutAddon(w.name, a)
}

// corednsTags leaves out the claims.
func (w *world) corednsTags() map[string]string {
	tags := w.liveAddon("coredns").Tags
	maps.DeleteFunc(tags, func(key, _ string) bool { return strings.HasPrefix(key, "cfnkube:claim:") })
	return tags
}

func (w *world) onAddon(outcome func(localaws.AddonRequest) localaws.Outcome) {
	box.AWS.EditCluster(w.name, func(c *localaws.Cluster) { c.OnAddon = outcome })
}

// whenAddon gives every operation of one kind that outcome.
func (w *world) whenAddon(action string, outcome localaws.Outcome) {
	w.onAddon(func(r localaws.AddonRequest) localaws.Outcome {
		if r.Action == action {
			return outcome
		}
		return localaws.Outcome{}
	})
}

func (w *world) addonRequests(action string) (requests []localaws.AddonRequest) {
	for _, r := range box.AWS.AddonRequests(w.name) {
		if r.Action == action {
			requests = append(requests, r)
		}
	}
	return requests
}

// concerns reports whether a call is about this world's cluster, its add-ons or its function.
func (w *world) concerns(call localaws.Call) bool {
	return strings.Contains(call.Resource+"/", "/"+w.name+"/") || call.Resource == w.function.ARN()
}

// ownCalls lists the actions of this world's calls that begin with any of the prefixes.
func (w *world) ownCalls(prefixes ...string) (actions []string) {
	for _, call := range box.AWS.Calls() {
		for _, prefix := range prefixes {
			if w.concerns(call) && strings.HasPrefix(call.Action, prefix) {
				actions = append(actions, call.Action)
			}
		}
	}
	return actions
}

func (w *world) eksWrites() []string {
	return w.ownCalls("eks:Create", "eks:Update", "eks:Delete", "eks:Tag", "eks:Untag")
}

// denyCalls refuses this world's calls of one action, until the test ends or stop is called.
func (w *world) denyCalls(action string) (stop func()) {
	stop = box.AWS.Fail(func(call localaws.Call) *localaws.Error {
		if call.Action == action && w.concerns(call) {
			return &localaws.Error{Status: http.StatusForbidden, Code: "AccessDeniedException", Message: "not authorized to perform: " + action}
		}
		return nil
	})
	w.t.Cleanup(stop)
	return stop
}

func podIdentities(pairs ...string) []any {
	list := []any{}
	for i := 0; i < len(pairs); i += 2 {
		list = append(list, map[string]any{"ServiceAccount": pairs[i], "RoleArn": pairs[i+1]})
	}
	return list
}

func TestAddonSequences(t *testing.T) {
	playSequences(t, "addon", func(w *world) subject {
		clusters := []string{w.name, w.name + "-b"}
		for _, name := range clusters {
			box.AWS.PutCluster(localaws.Cluster{Name: name, OnAddon: func(r localaws.AddonRequest) localaws.Outcome {
				if strings.Contains(r.Configuration, "broken") {
					return localaws.Outcome{Fails: true, Applied: true, Issues: fieldConflict}
				}
				return localaws.Outcome{}
			}})
		}
		resource := func(target int, value string) cfn.Resource {
			return w.addon("coredns", "ClusterName", clusters[target], "ConfigurationValues", map[string]any{"computeType": value})
		}
		return subject{
			resource: resource,
			broken:   func(target int) cfn.Resource { return resource(target, "broken") },
			adopt:    func(r cfn.Resource) cfn.Resource { return with(r, "Adopt", true) },
			state: func(target int) string {
				var values struct{ ComputeType string }
				require.NoError(w.t, json.Unmarshal([]byte(cmp.Or(box.AWS.Addon(clusters[target], "coredns").Configuration, `{"computeType": "gone"}`)), &values))
				return values.ComputeType
			},
			foreign: func() cfn.Resource {
				box.AWS.PutAddon(w.name, localaws.Addon{Name: "coredns", Version: dnsOld, Configuration: `{"computeType": "theirs"}`})
				return resource(0, "1")
			},
		}
	})
}
