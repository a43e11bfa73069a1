package manifest

import (
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"testing"

	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/rest"

	"github.com/cfnkube/cfnkube/internal/claim"
	"github.com/cfnkube/cfnkube/internal/resource"
	"github.com/cfnkube/cfnkube/pkg/cfnresponse"
	"github.com/cfnkube/cfnkube/pkg/kube"
)

// testdata/v1 holds what the first release wrote. Every later release must read it, so the files never change.
func readStored(t *testing.T, name string) []byte {
	data, err := os.ReadFile("testdata/v1/" + name)
	require.NoError(t, err)
	return data
}

// openInventory reads the ConfigMap as the resource that it names would, which must find it under its own name.
func openInventory(t *testing.T, stored corev1.ConfigMap) *inventory {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /api/v1/namespaces/"+stored.Namespace+"/configmaps/"+stored.Name, func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(stored)
	})
	server := httptest.NewServer(mux)
	defer server.Close()
	client, err := kube.New(&rest.Config{Host: server.URL}, kube.Options{})
	require.NoError(t, err)
	event := cfnresponse.Event{StackID: stored.Annotations["cfnkube.io/stack"], LogicalResourceID: stored.Annotations["cfnkube.io/resource"]}
	inv, err := readInventory(t.Context(), client, resource.Request{Event: event})
	require.NoError(t, err)
	return inv
}

func TestStoredInventories(t *testing.T) {
	var applied []source
	for _, name := range []string{"first", "second"} {
		applied = append(applied, source{
			Properties: claim.PropertiesDigest(readStored(t, name+".properties.json")),
			Content:    fmt.Sprintf("%x", sha256.Sum256(readStored(t, name+".yaml"))),
		})
	}
	configMap := [4]string{"v1", "ConfigMap", "prod", "u"}
	role := [4]string{"rbac.authorization.k8s.io/v1", "ClusterRole", "", "reader"}

	for name, want := range map[string]inventory{
		"inventory": {Objects: []listing{configMap, role}},
		// An Update that swaps the role for a Deployment has failed.
		"inventory-unfinished": {Objects: []listing{configMap, role, {"apps/v1", "Deployment", "prod", "web"}}, Unfinished: true},
	} {
		t.Run(name, func(t *testing.T) {
			var stored corev1.ConfigMap
			require.NoError(t, json.Unmarshal(readStored(t, name+".json"), &stored))
			got := openInventory(t, stored)
			require.ElementsMatch(t, want.Objects, got.Objects)
			require.Equal(t, applied, got.Applied)
			require.Equal(t, want.Unfinished, got.Unfinished)

			unzipped, err := gzip.NewReader(bytes.NewReader(stored.BinaryData["inventory.json.gz"]))
			require.NoError(t, err)
			text, err := io.ReadAll(unzipped)
			require.NoError(t, err)
			again, err := json.Marshal(got)
			require.NoError(t, err)
			require.JSONEq(t, string(text), string(again))
		})
	}
}

func TestStoredProgress(t *testing.T) {
	text := readStored(t, "progress.json")
	var got progress
	require.NoError(t, json.Unmarshal(text, &got))
	require.Equal(t, progress{ID: "cfnkube:waits:409ca17ed213"}, got)
	again, err := json.Marshal(got)
	require.NoError(t, err)
	require.JSONEq(t, string(text), string(again))
}
