package model

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/cfnkube/cfnkube/internal/sandbox/cfn"
	"github.com/cfnkube/cfnkube/internal/sandbox/localaws"
)

// planted is in every resource's properties, and must be in no log or reason.
const planted = "hunter2-Pa55"

const pruneLabel = "aws.cdk.eks/prune-"

var types = map[kind][2]string{
	manifest: {"Custom::KubernetesManifest", "Custom::AWSCDK-EKS-KubernetesResource"},
	patch:    {"Custom::KubernetesPatch", "Custom::AWSCDK-EKS-KubernetesPatch"},
	chart:    {"Custom::HelmChart", "Custom::AWSCDK-EKS-HelmChart"},
	value:    {"Custom::KubernetesObjectValue", "Custom::AWSCDK-EKS-KubernetesObjectValue"},
	addon:    {"Custom::EksAddon", "Custom::EksAddon"},
	info:     {"Custom::EksClusterInfo", "Custom::EksClusterInfo"},
}

type object = map[string]any

func asJSON(v any) string {
	text, _ := json.Marshal(v)
	return string(text)
}

// site is where a history takes place.
type site struct {
	*rig
	namespace string
}

func (at site) object(apiVersion, kind, name string, fields object) object {
	obj := object{"apiVersion": apiVersion, "kind": kind, "metadata": object{"name": name, "namespace": at.namespace}}
	maps.Copy(obj, fields)
	return obj
}

// configMap has a key named after its value, so that each edit also adds a field and drops one.
func (at site) configMap(name, v string) object {
	obj := at.object("v1", "ConfigMap", name, object{"data": object{"v": v, "only-" + v: "yes", "password": planted}})
	if name == immutable {
		obj["immutable"] = true
	}
	return obj
}

func (at site) objectOf(s slot, th thing) object {
	if th.name != budget {
		return at.configMap(th.name, s.valueOf(th))
	}
	obj := at.object("policy/v1", "PodDisruptionBudget", budget, object{"spec": object{"minAvailable": 1}})
	if obj["metadata"].(object)["labels"] = (object{"v": s.valueOf(th)}); s.quirk == unserved {
		obj["apiVersion"] = "policy/v1beta1"
	}
	return obj
}

func (at site) objectsOf(s slot) []object {
	objects := []object{}
	for _, th := range s.objects() {
		objects = append(objects, at.objectOf(s, th))
	}
	switch s.quirk {
	case twice:
		objects = append(objects, objects[0])
	case generated:
		objects = append(objects, at.object("v1", "ConfigMap", "", object{"metadata": object{"generateName": "once-"}}))
	}
	switch s.flaw {
	case invalid: // refused after any ConfigMap has been written, in words that repeat the secret
		objects = append(objects, at.object("v1", "Service", "invalid", object{"spec": object{"type": planted}}))
	case unready, waiting:
		labels := object{"app": "unready"}
		pod := object{"metadata": object{"labels": labels}, "spec": object{"containers": []object{{"name": "app", "image": "app"}}}}
		spec := object{"selector": object{"matchLabels": labels}, "template": pod}
		objects = append(objects, at.object("apps/v1", "Deployment", string(s.flaw), object{"spec": spec}))
	case guarded: // the front refuses in its name, since the API server would take a second to notice it
		clusterWide := object{"metadata": object{"name": at.namespace}}
		objects = append(objects, at.object("admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration", "", clusterWide))
	}
	return objects
}

func (at site) resource(s slot) cfn.Resource {
	p, target := cfn.Properties{}, s.target()
	switch s.kind {
	case manifest:
		p = at.manifest(s)
	case patch:
		p = at.patch(s)
	case chart:
		p = at.chart(s)
	case addon:
		values := object{"computeType": s.valueOf(target), "corefile": fmt.Sprint(planted, " broken=", s.flaw == invalid)}
		p = cfn.Properties{"AddonName": target.name, "Adopt": s.adopt, "ConfigurationValues": values}
	case value:
		p = cfn.Properties{"ObjectType": "sa", "ObjectName": "p0", "ObjectNamespace": at.namespace, "JsonPath": ".metadata.name"}
	}
	for name, on := range map[string]bool{
		"DeleteAdopted": s.deleteAdopted, "RestoreAdopted": s.restore, "TakeOwnership": s.takeOwnership, "Replace": s.replace,
	} {
		if on {
			p[name] = true
		}
	}
	switch p["ClusterName"] = at.clusterNames[s.cluster]; s.flaw {
	case garbled:
		p["IgnoreDeleteErrors"] = "perhaps"
	case unready, waiting:
		p["Wait"], p["Timeout"] = true, 20
	case hurried:
		p["ServiceTimeout"] = 2
	case frozen, doomed:
		p["ServiceTimeout"] = 600 // so that there is an Update, though nothing else may have changed
	}
	r := cfn.Resource{Name: s.name, Type: types[s.kind][0], Properties: p}
	if s.cdk {
		r.Type = types[s.kind][1]
	}
	return r
}

func (at site) manifest(s slot) cfn.Properties {
	text := asJSON(at.objectsOf(s))
	p := cfn.Properties{"Manifest": text, "Overwrite": s.adopt}
	switch {
	case s.cdk && !s.keep:
		p["PruneLabel"] = pruneLabel + s.name
	case s.keep && !s.cdk:
		p["Prune"] = false
	}
	if s.variant {
		delete(p, "Manifest")
		p["ManifestUrl"] = box.AWS.PutObject(localaws.Bucket, fmt.Sprintf("%x", sha256.Sum256([]byte(text))), []byte(text))
	}
	return p
}

// chart has the release's own ConfigMap name the other objects, so that an observer can tell what is installed.
func (at site) chart(s slot) cfn.Properties {
	release := s.target()
	own := at.configMap(release.name, s.valueOf(release))
	others := where(slices.Sorted(maps.Keys(s.values)), func(name string) bool { return name != release.name })
	own["data"].(object)["lists"] = strings.Join(others, " ")
	values := asJSON(object{"objects": append(at.objectsOf(s), own)})
	return cfn.Properties{
		"Release": release.name, "Namespace": at.namespace, "ChartAssetURL": at.chartURL, "Values": values, "Adopt": s.adopt,
	}
}

// A patch target starts with the label "old" and without "new".
var startingLabels = map[string]string{"old": "theirs", "new": ""}

func (at site) patch(s slot) cfn.Properties {
	target := s.target()
	apply := []object{{"op": "add", "path": "/imagePullSecrets/-", "value": object{"name": s.valueOf(target)}}}
	restore := []object{{"op": "replace", "path": "/imagePullSecrets", "value": []object{{"name": "theirs"}}}}
	for _, label := range slices.Sorted(maps.Keys(s.labels)) {
		path := "/metadata/labels/" + label
		set, remove := object{"op": "add", "path": path, "value": s.labels[label]}, object{"op": "remove", "path": path}
		if s.labels[label] == "" {
			set = remove
		}
		apply, restore = append(apply, set), append(restore, object{"op": "add", "path": path, "value": "theirs"})
		if startingLabels[label] == "" {
			restore = append(restore, remove)
		}
	}
	if s.flaw == invalid {
		apply = append(apply, object{"op": "add", "path": "/automountServiceAccountToken", "value": planted})
	}
	p := cfn.Properties{"ResourceName": "sa/" + target.name, "ResourceNamespace": at.namespace, "PatchType": "json"}
	if p["ApplyPatchJson"] = asJSON(apply); s.hasRestorePatch() {
		p["RestorePatchJson"] = asJSON(restore)
	}
	return p
}
