// Package helmkube is the cluster as Helm's actions see it. It gives them what the SDK lacks: retries, an
// end to every request, waits that say why they failed, and errors without values.
package helmkube

import (
	"context"
	"log/slog"

	"helm.sh/helm/v4/pkg/action"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"

	"github.com/cfnkube/cfnkube/internal/cluster/signin"
	"github.com/cfnkube/cfnkube/pkg/kube"
)

// Secrets is the kind in which revisions and records are stored.
var Secrets = kube.Resource{GroupVersionKind: corev1.SchemeGroupVersion.WithKind("Secret"), Plural: "secrets", Namespaced: true}

// Release is one release's place in a cluster.
type Release struct {
	signin.Connection
	Cluster   string
	Namespace string
	Name      string

	listed *listing // nil until the history is read
}

// config makes requests that end with ctx, since Helm passes no context to most of its own.
func (r Release) config(ctx context.Context) *rest.Config {
	return configOver(&transport{release: r, ctx: ctx, windows: r.Windows.Batch()})
}

func configOver(t *transport) *rest.Config {
	return &rest.Config{
		Host: signin.Host, Transport: t, QPS: -1, UserAgent: "Helm/cfnkube",
		ContentConfig:             rest.ContentConfig{ContentType: runtime.ContentTypeJSON},
		WarningHandlerWithContext: rest.NoWarnings{},
	}
}

// CreateNamespace makes the release's namespace as Helm does, unless it is there.
func (r Release) CreateNamespace(ctx context.Context) error {
	// A role for one namespace may not create any, and need not.
	namespaces := kube.Resource{GroupVersionKind: corev1.SchemeGroupVersion.WithKind("Namespace"), Plural: "namespaces"}
	if live, _ := r.Client.Once().Get(ctx, namespaces.Ref("", r.Namespace)); live != nil {
		return nil
	}
	client, err := corev1client.NewForConfig(r.config(ctx))
	if err != nil {
		return err
	}
	namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: r.Namespace, Labels: map[string]string{"name": r.Namespace}}}
	_, err = client.Namespaces().Create(ctx, namespace, metav1.CreateOptions{FieldManager: fieldManager})
	if apierrors.IsAlreadyExists(err) {
		return nil
	}
	return err
}

// Configure returns what one of Helm's actions runs on.
func Configure(client *Client, store *Store, capabilities Capabilities) *action.Configuration {
	client.store = store
	cfg := action.NewConfiguration(action.ConfigurationSetLogger(slog.DiscardHandler))
	cfg.KubeClient, cfg.Releases, cfg.Capabilities = client, store.storage, capabilities.Capabilities
	cfg.RESTClientGetter = getter{client.forLookups(), capabilities.Kinds}
	return cfg
}
