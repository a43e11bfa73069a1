package manifest

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"os"
	"testing"

	"github.com/stretchr/testify/require"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/cfnkube/cfnkube/internal/claim"
	"github.com/cfnkube/cfnkube/internal/resource"
	"github.com/cfnkube/cfnkube/pkg/cfnresponse"
)

// testdata/v1 holds what the first release wrote. Every later release must read it, so the files never change.
func readStored(t *testing.T, name string) []byte {
	data, err := os.ReadFile("testdata/v1/" + name)
	require.NoError(t, err)
	return data
}

func openInventory(t *testing.T, file, cluster string) inventory {
	data, err := os.ReadFile("testdata/" + file + ".json")
	require.NoError(t, err)
	var configMap unstructured.Unstructured
	require.NoError(t, json.Unmarshal(data, &configMap.Object))

	annotations := configMap.GetAnnotations()
	event := cfnresponse.Event{StackID: annotations["cfnkube.io/stack"], LogicalResourceID: annotations["cfnkube.io/resource"]}
	ref := site{req: resource.Request{Event: event}}.newStore().ref
	require.Equal(t, configMaps.Ref(configMap.GetNamespace(), configMap.GetName()), ref, "its resource looks for it under that name")

	inv, err := parseInventory(&configMap, cluster)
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
			got := openInventory(t, "v1/"+name, "prod")
			require.ElementsMatch(t, want.Objects, got.Objects)
			require.Equal(t, applied, got.Applied)
			require.Equal(t, want.Unfinished, got.Unfinished)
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
