package holding

import (
	"context"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/cfnkube/cfnkube/internal/claim"
	"github.com/cfnkube/cfnkube/pkg/kube"
)

var secrets = kube.Resource{GroupVersionKind: schema.GroupVersionKind{Version: "v1", Kind: "Secret"}, Plural: "secrets", Namespaced: true}

// ReleaseRecord reads the claims on a release, given as NAMESPACE/NAME. They are empty if it has no record.
func ReleaseRecord(ctx context.Context, client *kube.Client, release string) (claim.Record, error) {
	namespace, name, _ := strings.Cut(release, "/")
	secret, err := client.Get(ctx, secrets.Ref(namespace, claim.ReleaseSecret+name))
	if secret == nil {
		return claim.Record{}, err
	}
	return claim.Parse(secret.GetAnnotations()[claim.ReleaseAnnotation])
}
