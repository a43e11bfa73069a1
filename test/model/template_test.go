package model

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	"github.com/cfnkube/cfnkube/internal/sandbox/cfn"
	"github.com/cfnkube/cfnkube/internal/sandbox/localaws"
)

// planted is in every resource's properties, and must be in no log or reason.
const planted = "hunter2-Pa55"

type kind string

const (
	manifest kind = "manifest" // its things are ConfigMaps
	patch    kind = "patch"    // of ServiceAccounts that exist
	chart    kind = "chart"    // a release has one ConfigMap of its name
	addon    kind = "addon"
	value    kind = "value" // reads a patch target, and has no thing
	info     kind = "info"  // reads a cluster, and has no thing
)

var (
	kinds = []kind{manifest, manifest, manifest, patch, patch, chart, addon, value, info}
	names = map[kind][]string{manifest: {"m0", "m1", "m2", "m3", "m4"}, patch: {"p0", "p1"}, chart: {"r0", "r1"}, addon: {"coredns"}}
	types = map[kind][2]string{
		manifest: {"Custom::KubernetesManifest", "Custom::AWSCDK-EKS-KubernetesResource"},
		patch:    {"Custom::KubernetesPatch", "Custom::AWSCDK-EKS-KubernetesPatch"},
		chart:    {"Custom::HelmChart", "Custom::AWSCDK-EKS-HelmChart"},
		value:    {"Custom::KubernetesObjectValue", "Custom::AWSCDK-EKS-KubernetesObjectValue"},
		addon:    {"Custom::EksAddon", "Custom::EksAddon"},
		info:     {"Custom::EksClusterInfo", "Custom::EksClusterInfo"},
	}
)

// thing is what a resource can manage.
type thing struct {
	kind    kind
	cluster int
	name    string
}

func allThings() (all []thing) {
	for _, k := range slices.Sorted(maps.Keys(names)) {
		for cluster := range clusters {
			for _, name := range names[k] {
				all = append(all, thing{k, cluster, name})
			}
		}
	}
	return all
}

// slot is a resource in a template.
type slot struct {
	name    string
	kind    kind
	cluster int
	values  map[string]string // by the thing's name

	cdk     bool // it has CDK's name for the type
	adopt   bool
	variant bool // a manifest comes by URL; a patch has a restore patch
	broken  bool // it fails, after writing where its type can
	garbled bool // its properties do not parse
}

func (s slot) things() (things []thing) {
	for _, name := range slices.Sorted(maps.Keys(s.values)) {
		things = append(things, thing{s.kind, s.cluster, name})
	}
	return things
}

func (s slot) lists(th thing) bool { return slices.Contains(s.things(), th) }

// template lists each thing at most once.
type template []slot

func (tpl template) clone() template {
	tpl = slices.Clone(tpl)
	for i := range tpl {
		tpl[i].values = maps.Clone(tpl[i].values)
	}
	return tpl
}

// valueOf is empty for a thing that is not listed.
func (tpl template) valueOf(th thing) string {
	for _, s := range tpl {
		if s.lists(th) {
			return s.values[th.name]
		}
	}
	return ""
}

type object = map[string]any

func asJSON(v any) string {
	text, _ := json.Marshal(v)
	return string(text)
}

func configMap(namespace, name, v string) object {
	return object{"apiVersion": "v1", "kind": "ConfigMap", "metadata": object{"name": name, "namespace": namespace}, "data": object{"v": v, "password": planted}}
}

// invalid is refused after any ConfigMap has been written, in words that repeat the secret.
func invalid(namespace string) object {
	return object{"apiVersion": "v1", "kind": "Service", "metadata": object{"name": "invalid", "namespace": namespace}, "spec": object{"type": planted}}
}

// site is where a history takes place.
type site struct {
	*rig
	namespace string
}

func (at site) resource(s slot) cfn.Resource {
	name, v := "", ""
	for name, v = range s.values {
		break
	}
	var p cfn.Properties
	switch s.kind {
	case manifest:
		p = at.manifest(s)
	case patch:
		p = cfn.Properties{"ResourceName": "sa/" + name, "ResourceNamespace": at.namespace, "PatchType": "json"}
		operations := []object{{"op": "add", "path": "/imagePullSecrets/-", "value": object{"name": v}}}
		if s.broken {
			operations = append(operations, object{"op": "add", "path": "/automountServiceAccountToken", "value": planted})
		}
		if p["ApplyPatchJson"] = asJSON(operations); s.variant || s.cdk {
			p["RestorePatchJson"] = `[{"op": "replace", "path": "/imagePullSecrets", "value": [{"name": "theirs"}]}]`
		}
	case chart:
		objects := []object{configMap(at.namespace, name, v)}
		if s.broken {
			objects = append(objects, invalid(at.namespace))
		}
		p = cfn.Properties{"Release": name, "Namespace": at.namespace, "ChartAssetURL": at.chartURL, "Values": asJSON(object{"objects": objects}), "Adopt": s.adopt}
	case addon:
		p = cfn.Properties{"AddonName": name, "Adopt": s.adopt, "ConfigurationValues": object{"computeType": v, "corefile": fmt.Sprint(planted, " broken=", s.broken)}}
	case value:
		p = cfn.Properties{"ObjectType": "sa", "ObjectName": "p0", "ObjectNamespace": at.namespace, "JsonPath": ".metadata.name", "TimeoutSeconds": 30}
	case info:
		p = cfn.Properties{}
	}
	if p["ClusterName"] = at.clusterNames[s.cluster]; s.garbled {
		p["IgnoreDeleteErrors"] = "perhaps"
	}
	r := cfn.Resource{Name: s.name, Type: types[s.kind][0], Properties: p}
	if s.cdk {
		r.Type = types[s.kind][1]
	}
	return r
}

func (at site) manifest(s slot) cfn.Properties {
	objects := []object{}
	for _, th := range s.things() {
		objects = append(objects, configMap(at.namespace, th.name, s.values[th.name]))
	}
	if s.broken {
		objects = append(objects, invalid(at.namespace))
	}
	p := cfn.Properties{"Manifest": asJSON(objects), "Overwrite": s.adopt}
	if s.cdk {
		p["PruneLabel"] = "aws.cdk.eks/prune-" + s.name
	}
	if text := []byte(asJSON(objects)); s.variant {
		delete(p, "Manifest")
		p["ManifestUrl"] = box.AWS.PutObject(localaws.Bucket, fmt.Sprintf("%x", sha256.Sum256(text)), text)
	}
	return p
}
