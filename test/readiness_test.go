package test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/cfnkube/cfnkube/internal/sandbox/cfn"
)

func classWithMode(mode string) string {
	return `{apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: {name: $NS}, provisioner: example.com/none,
		allowVolumeExpansion: true, volumeBindingMode: ` + mode + `}`
}

func claimOfClass(size string) string {
	return `{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: data},
		spec: {storageClassName: $NS, accessModes: [ReadWriteOnce], resources: {requests: {storage: ` + size + `}}}}`
}

func TestAClaimThatAwaitsItsConsumerHoldsUpNoWait(t *testing.T) {
	t.Parallel()
	inBothTypes(t, func(w *world, listing func(string, ...string) cfn.Resource) {
		claim := claimOfClass("1Gi")
		w.create(classWithMode("Immediate"))
		w.deploy(listing("1", claim))
		require.Contains(w.t, w.refuse(with(listing("2", claim), "Wait", true, "Timeout", 1)), "/data is not ready")

		w.remove(classWithMode("Immediate"))
		w.create(classWithMode("WaitForFirstConsumer"))
		w.deploy(with(listing("3", claim), "Wait", true, "Timeout", 20))
		require.Equal(w.t, "Pending", w.field(claim, "status", "phase"))

		w.edit(claim, `{metadata: {annotations: {volume.kubernetes.io/selected-node: a}}}`)
		require.Contains(w.t, w.refuse(with(listing("4", claim), "Wait", true, "Timeout", 1)), "/data is not ready")
	})
}

func TestAClaimsEventSaysThatItAwaitsItsConsumer(t *testing.T) {
	w, claim := newWorld(t), claimOfClass("1Gi")
	role := w.limitedRole(`[{apiGroups: [""], resources: [configmaps, persistentvolumeclaims, events], verbs: ["*"]}]`)
	r := with(w.manifest(claim), "RoleArn", role)
	w.create(classWithMode("WaitForFirstConsumer"))
	w.deploy(r)
	require.Contains(t, w.refuse(with(r, "Wait", true, "Timeout", 1)), "/data is not ready")
	w.create(fmt.Sprintf(`{apiVersion: v1, kind: Event, metadata: {name: e}, type: Normal, reason: WaitForFirstConsumer,
		involvedObject: {namespace: $NS, uid: %q}}`, w.get(claim).GetUID()))
	w.deploy(with(r, "Wait", true, "Timeout", 20))
}

func TestAnObservedGenerationMayBeAString(t *testing.T) {
	t.Parallel()
	inBothTypes(t, func(w *world, listing func(string, ...string) cfn.Resource) {
		w.create(`{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: rollouts.$NS.example.com},
			spec: {group: $NS.example.com, scope: Namespaced, names: {kind: Rollout, plural: rollouts}, versions: [{name: v1, served: true,
			storage: true, subresources: {status: {}}, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]}}`)
		rollout := func(size int) string {
			return fmt.Sprintf(`{apiVersion: $NS.example.com/v1, kind: Rollout, metadata: {name: web}, spec: {size: %d}}`, size)
		}
		w.deploy(listing("2", rollout(1)))
		w.edit(rollout(1), `{status: {observedGeneration: "1"}}`, "status")
		w.deploy(with(listing("3", rollout(1)), "Wait", true, "Timeout", 20))
		w.deploy(listing("4", rollout(2)))
		reason := w.refuse(with(listing("5", rollout(2)), "Wait", true, "Timeout", 1))
		require.Contains(w.t, reason, "latest observed generation is 1")
	})
}

func TestAReasonKeepsTheWordsOfFieldPaths(t *testing.T) {
	t.Parallel()
	inBothTypes(t, func(w *world, listing func(string, ...string) cfn.Resource) {
		words := []string{configMap("a", "status"), configMap("b", "storage")}
		w.create(classWithMode("Immediate"))
		w.deploy(listing("1", append(words, claimOfClass("2Gi"))...))
		w.edit(claimOfClass("2Gi"), `{status: {phase: Bound, capacity: {storage: 2Gi}}}`, "status")
		reason := w.refuse(listing("2", append(words, claimOfClass("1Gi"))...))
		require.Contains(w.t, reason, "spec.resources.requests.storage: Forbidden: field can not be less than status.capacity")
	})
}
