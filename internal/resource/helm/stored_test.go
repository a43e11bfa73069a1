package helm

import (
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"encoding/json"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	releasev1 "helm.sh/helm/v4/pkg/release/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/cfnkube/cfnkube/internal/claim"
	"github.com/cfnkube/cfnkube/internal/resource/helm/helmkube"
)

// testdata/v1 holds what the first release wrote. Every later release must read it, so the files never change.
func readStored(t *testing.T, name string) []byte {
	data, err := os.ReadFile("testdata/v1/" + name)
	require.NoError(t, err)
	return data
}

const storedStack = "arn:aws:cloudformation:us-east-1:123456789012:stack/shop/1"

func storedTime(t *testing.T, clock string) time.Time {
	at, err := time.Parse(time.RFC3339, "2026-12-27T"+clock+"Z")
	require.NoError(t, err)
	return at
}

func storedRevision(t *testing.T, name string) *releasev1.Release {
	return revisionOf(t, readStored(t, name))
}

// revisionOf unpacks a revision's Secret as Helm does.
func revisionOf(t *testing.T, stored []byte) *releasev1.Release {
	var secret corev1.Secret
	require.NoError(t, json.Unmarshal(stored, &secret))
	unzipped, err := gzip.NewReader(base64.NewDecoder(base64.StdEncoding, bytes.NewReader(secret.Data["release"])))
	require.NoError(t, err)
	revision := &releasev1.Release{Labels: secret.Labels}
	require.NoError(t, json.NewDecoder(unzipped).Decode(revision))
	return revision
}

func TestStoredRecords(t *testing.T) {
	created := func(resource, request, invocation string) claim.Claim {
		return claim.Claim{
			Stack: storedStack, Resource: resource, Invocation: invocation,
			ID: "cfnkube:prod/prod/app:" + claim.Digest(storedStack, resource, request),
		}
	}
	updated := created("App", "create-1", "")
	installed := storedRevision(t, "revision.json").Info.FirstDeployed
	back := []wayBack{{
		Properties: claim.PropertiesDigest(readStored(t, "first.properties.json")),
		Next:       claim.PropertiesDigest(readStored(t, "second.properties.json")),
		Revision:   1, Version: "1.0.0",
	}}

	for name, want := range map[string]record{
		"starting": {Record: claim.Record{Claims: claim.Claims{created("App", "create-1", "121bd1d2dfd3")}}, Installed: installed, Starting: true},
		"upgraded": {Record: claim.Record{Claims: claim.Claims{updated}}, Installed: installed, Back: back},
		"deleting": {Record: claim.Record{Claims: claim.Claims{updated}}, Installed: installed, Back: back, Deleting: storedTime(t, "07:16:48")},
		"adopted": {
			Record:    claim.Record{Adopted: true, Claims: claim.Claims{created("App", "create-2", "be72d7652d3a"), created("Other", "create-3", "d25c8d25d03e")}},
			Installed: storedTime(t, "07:15:10.23635371"),
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := &release{secret: &unstructured.Unstructured{}}
			r.Namespace, r.Name = "prod", "app"
			require.NoError(t, r.secret.UnmarshalJSON(readStored(t, name+".json")))
			require.Equal(t, r.secret.GetName(), r.recordRef().Name)
			require.Equal(t, r.secret.Object["type"], recordType)

			got, err := r.stored()
			require.NoError(t, err)
			want.Version = 1
			require.Equal(t, want, got)
			again, err := parseRecord(got.encode())
			require.NoError(t, err)
			require.Equal(t, got, again)
		})
	}
}

func TestStoredRevisionLabels(t *testing.T) {
	update := rollout{release: &release{}}
	update.req.StackID, update.req.LogicalResourceID, update.req.RequestID = storedStack, "App", "update-1"
	deployed, pending := storedRevision(t, "revision.json"), storedRevision(t, "revision-pending.json")
	for _, revision := range []*releasev1.Release{deployed, pending} {
		require.Equal(t, update.requestDigest(), revision.Labels[requestLabel])
		require.Equal(t, claim.PropertiesDigest(readStored(t, "second.properties.json")), revision.Labels[propertiesLabel])
	}
	require.False(t, helmkube.InProgress(deployed))
	require.True(t, helmkube.InProgress(pending))
	require.Equal(t, storedTime(t, "07:16:48"), helmkube.AbandonedAt(pending).UTC())
}
