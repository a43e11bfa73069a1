package owner

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"path"
	"strings"
	"time"

	releasev1 "helm.sh/helm/v4/pkg/release/v1"
	"helm.sh/helm/v4/pkg/storage"
	"helm.sh/helm/v4/pkg/storage/driver"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/cfnkube/cfnkube/internal/claim"
	"github.com/cfnkube/cfnkube/internal/cluster/holding"
)

// release finds the resources that own a release, given as NAMESPACE/NAME, which lists the object.
func (q *inquiry) release(ctx context.Context, name string) {
	text, err := q.releaseRecord(ctx, name)
	var stored claim.Record
	if err == nil {
		stored, err = claim.Parse(text)
	}
	switch {
	case err != nil:
		q.note("The Helm release %s lists it. Who owns that release cannot be read: %v", name, err)
	case len(stored.Claims) == 0:
		q.note("The Helm release %s lists it, and no resource claims that release.", name)
	}
	for _, c := range stored.Claims {
		actor, cluster := q.deleter(c)
		if cluster != "" {
			actor = actor.At(path.Join(cluster, name))
		}
		record, _ := claim.Parse(text)
		record.Localize(actor)
		tie := Tie{Relation: "in release", Who: name + ", of " + c.String(), StackID: c.Stack, OnDelete: copied}
		claimed := record.Claims.Of(actor) != nil
		if verdict, why := record.Drop(actor, claim.Terms{}); verdict == claim.Delete {
			actor.Place = q.anyPlace()
			tie.OnDelete = "the release is uninstalled, and " + q.fate(actor.ForRelease(name), cluster, holding.KeptByHelm(q.live))
		} else if claimed {
			tie.OnDelete = "it stays with its release, since " + why
		}
		q.Ties = append(q.Ties, tie)
	}
}

// anyPlace is the place of the object's own claims, for an actor whose cluster is not known.
func (q *inquiry) anyPlace() string {
	stored, _ := claim.Parse(holding.Stored(q.live))
	for _, c := range stored.Claims {
		if c.Place != "" {
			return c.Place
		}
	}
	return ""
}

// releaseRecord is empty if there is none, or if the release has been installed anew since it was written.
func (q *inquiry) releaseRecord(ctx context.Context, release string) (string, error) {
	namespace, name, _ := strings.Cut(release, "/")
	client, err := corev1client.NewForConfig(q.config)
	if err != nil {
		return "", err
	}
	secret, err := client.Secrets(namespace).Get(ctx, claim.ReleaseSecret+name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return "", nil
	} else if err != nil {
		return "", err
	}
	text := secret.Annotations[claim.ReleaseAnnotation]
	var record struct{ Installed time.Time }
	_ = json.Unmarshal([]byte(text), &record) // claim.Parse says what is wrong with it
	secrets := driver.NewSecrets(client.Secrets(namespace))
	secrets.SetLogger(slog.DiscardHandler)
	last, err := storage.Init(secrets).Last(name)
	if err != nil && !errors.Is(err, driver.ErrReleaseNotFound) {
		return "", fmt.Errorf("reading its history: %w", err)
	}
	if rel, ok := last.(*releasev1.Release); ok && rel.Info != nil && !rel.Info.FirstDeployed.Equal(record.Installed) {
		return "", nil
	}
	return text, nil
}
