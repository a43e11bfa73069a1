package manifest

import (
	"bytes"
	"compress/gzip"
	"context"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	claim "github.com/cfnkube/cfnkube/internal/oldclaim"
	"github.com/cfnkube/cfnkube/internal/resource"
	"github.com/cfnkube/cfnkube/pkg/kube"
)

const (
	inventoryVersion = 1
	inventoryKey     = "inventory.json.gz"
)

var (
	core       = schema.GroupVersion{Version: "v1"}
	configMaps = kube.Resource{GroupVersionKind: core.WithKind("ConfigMap"), Plural: "configmaps", Namespaced: true}
	secretKind = kube.Resource{GroupVersionKind: core.WithKind("Secret"), Plural: "secrets", Namespaced: true}
	namespaces = kube.Resource{GroupVersionKind: core.WithKind("Namespace"), Plural: "namespaces"}
)

// inventory names the objects of a manifest by URL, whose content the properties do not hold. It
// only says where to look: claims alone decide what is deleted. docs/formats.md has the format.
type inventory struct {
	Version int `json:"v"`
	// Objects are all that the resource may hold.
	Objects []listing `json:"objects"`
	// Found are those of them that an event is adopting or an Update adding, until it has succeeded.
	Found []listing `json:"found,omitempty"`
	// Applied are the last two sets of properties that succeeded, the latest last.
	Applied []source `json:"applied,omitempty"`
	// Unfinished says that an event has begun to write since.
	Unfinished bool `json:"unfinished,omitempty"`
	// Claims has the resource's own, which recalls its events when no object does. It holds nothing.
	Claims claim.Claims `json:"claims,omitempty"`

	ref  kube.Ref
	live *unstructured.Unstructured // nil if there is none in the cluster
}

// listing is an object's apiVersion, kind, namespace and name.
type listing [4]string

func (it *item) listing() listing {
	return listing{it.ref.GroupVersion().String(), it.ref.Kind, it.ref.Namespace, it.ref.Name}
}

// source pairs a digest of properties with the SHA-256 of what their URL gave.
type source struct {
	Properties string `json:"properties"`
	Content    string `json:"content,omitempty"`
}

// readInventory looks in the namespace default, which unlike the manifest's own cannot be deleted.
func readInventory(ctx context.Context, client *kube.Client, req resource.Request) (inv *inventory, err error) {
	name := "cfnkube-inventory-" + claim.Digest(req.StackID, req.LogicalResourceID)
	inv = &inventory{Version: inventoryVersion, ref: configMaps.Ref("default", name)}
	if inv.live, err = client.Get(ctx, inv.ref); inv.live == nil {
		return inv, err
	}
	encoded, _, _ := unstructured.NestedString(inv.live.Object, "binaryData", inventoryKey)
	unzipped, err := gzip.NewReader(base64.NewDecoder(base64.StdEncoding, bytes.NewBufferString(encoded)))
	if err == nil {
		err = json.NewDecoder(io.LimitReader(unzipped, maxBytes)).Decode(inv)
	}
	if err != nil || inv.Version != inventoryVersion {
		return nil, fmt.Errorf("%s is not an inventory of format version %d; use the release that wrote it, or delete it",
			inv.ref, inventoryVersion)
	}
	return inv, nil
}

func (inv *inventory) objects() []*unstructured.Unstructured {
	objects := make([]*unstructured.Unstructured, len(inv.Objects))
	for i, id := range inv.Objects {
		objects[i] = &unstructured.Unstructured{Object: map[string]any{
			"apiVersion": id[0], "kind": id[1], "metadata": map[string]any{"namespace": id[2], "name": id[3]},
		}}
	}
	return objects
}

func (inv *inventory) list(items []*item) {
	inv.Objects = make([]listing, len(items))
	for i, it := range items {
		inv.Objects[i] = it.listing()
		inv.Objects[i][0] = it.desired.GetAPIVersion() // by which a prune knows that it is no longer served
	}
}

// onlyFound reports whether the inventory has the object only because an Update was about to take or make it. inv may be nil.
func (inv *inventory) onlyFound(it *item) bool {
	return inv != nil && slices.Contains(inv.Found, it.listing())
}

func (inv *inventory) stamp(actor claim.Actor, failed bool) {
	if inv.Claims.Stamp(actor); failed {
		inv.Claims.Of(actor).MarkFailed(actor)
	}
}

// lastApplied returns what the properties gave when they last succeeded, or nil.
func (inv *inventory) lastApplied(properties string) *source {
	if i := slices.IndexFunc(inv.Applied, func(s source) bool { return s.Properties == properties }); i >= 0 {
		return &inv.Applied[i]
	}
	return nil
}

func (inv *inventory) save(ctx context.Context, client *kube.Client, req resource.Request) error {
	var zipped bytes.Buffer
	zipper := gzip.NewWriter(&zipped)
	_ = json.NewEncoder(zipper).Encode(inv) // a buffer takes everything
	_ = zipper.Close()
	data := map[string]any{inventoryKey: base64.StdEncoding.EncodeToString(zipped.Bytes())}
	desired := &unstructured.Unstructured{Object: map[string]any{"binaryData": data}}
	desired.SetGroupVersionKind(inv.ref.GroupVersionKind)
	desired.SetName(inv.ref.Name)
	desired.SetAnnotations(map[string]string{"cfnkube.io/stack": req.StackID, "cfnkube.io/resource": req.LogicalResourceID})
	return client.Reconcile(ctx, inv.ref, inv.live, func(live *unstructured.Unstructured) error {
		stored, err := client.Apply(ctx, inv.ref, desired, live, kube.ApplyOptions{})
		if err == nil {
			inv.live = stored
		}
		return err
	})
}

func (inv *inventory) delete(ctx context.Context, client *kube.Client) error {
	return client.Reconcile(ctx, inv.ref, inv.live, func(live *unstructured.Unstructured) (err error) {
		if live != nil {
			_, err = client.Delete(ctx, inv.ref, live)
		}
		return err
	})
}
