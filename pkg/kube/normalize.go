package kube

import (
	"bytes"
	"encoding/base64"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

const lastApplied = "kubectl.kubernetes.io/last-applied-configuration"

// normalize returns a copy of desired without what would be lost or do harm under a forced apply.
func normalize(ref Ref, desired *unstructured.Unstructured) *unstructured.Unstructured {
	obj := desired.DeepCopy()
	obj.SetNamespace(ref.Namespace)
	// These come along when a manifest is pasted from kubectl get.
	for _, field := range []string{"uid", "resourceVersion", "generation", "creationTimestamp", "managedFields", "selfLink"} {
		delete(mapAt(obj.Object, "metadata"), field)
	}
	delete(mapAt(obj.Object, "metadata", "annotations"), lastApplied)

	switch ref.GroupKind().String() {
	case "Secret":
		foldStringData(obj.Object)
	case "ClusterRole.rbac.authorization.k8s.io":
		if obj.Object["aggregationRule"] != nil {
			delete(obj.Object, "rules") // a controller fills them in
		}
	case "CustomResourceDefinition.apiextensions.k8s.io":
		dropPlaceholderCA(mapAt(obj.Object, "spec", "conversion", "webhook", "clientConfig"))
	case "APIService.apiregistration.k8s.io":
		dropPlaceholderCA(mapAt(obj.Object, "spec"))
	case "MutatingWebhookConfiguration.admissionregistration.k8s.io", "ValidatingWebhookConfiguration.admissionregistration.k8s.io":
		for _, webhook := range mapsAt(obj.Object, "webhooks") {
			dropPlaceholderCA(mapAt(webhook, "clientConfig"))
		}
	}
	return obj
}

// foldStringData moves stringData into data. The server never stores stringData, so a key removed
// from it would stay for ever (kubernetes#108008). What is not text is left for the server to refuse.
func foldStringData(secret map[string]any) {
	plain := mapAt(secret, "stringData")
	if len(plain) == 0 {
		return
	}
	if secret["data"] == nil {
		secret["data"] = map[string]any{}
	}
	data := mapAt(secret, "data")
	for key, value := range plain {
		if text, ok := value.(string); data != nil && (ok || value == nil) {
			data[key] = base64.StdEncoding.EncodeToString([]byte(text))
			delete(plain, key)
		}
	}
	if len(plain) == 0 {
		delete(secret, "stringData")
	}
}

// dropPlaceholderCA leaves caBundle to the injector that fills it in, if it holds no certificate.
func dropPlaceholderCA(config map[string]any) {
	if pem, err := base64.StdEncoding.DecodeString(stringAt(config, "caBundle")); err == nil && !bytes.Contains(pem, []byte("-----BEGIN")) {
		delete(config, "caBundle")
	}
}
