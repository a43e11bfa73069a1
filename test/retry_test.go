package test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"
)

func immutable(value string) string {
	return fmt.Sprintf(`{apiVersion: v1, kind: ConfigMap, metadata: {name: fixed}, immutable: true, data: {v: %q}}`, value)
}

// A stack that has skipped the rollback of a resource sends it the failed Update again, under another request id.
func TestAnotherTryAtAFailedUpdateDoesNotPassForARollback(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		theirs, ours string
		leave        bool
		cause        string
	}{
		"an object that it may not take": {configMap("fixed", "theirs"), configMap("fixed", "ours"), false, "exists"},
		"an object that it cannot write": {immutable("theirs"), immutable("ours"), true, "immutable"},
	} {
		t.Run(name, func(t *testing.T) {
			forEachHolder(t, func(t *testing.T, w *world, h holder) {
				w.create(c.theirs)
				before := h.listing("App", configMap("a", "1"))
				after := with(h.listing("App", configMap("a", "2"), c.ours), h.leave, c.leave)
				w.deploy(before)
				id := w.Answer("App").PhysicalResourceID
				for range 3 {
					require.Contains(t, w.send(w.updateEvent(before, after, id)).Reason, c.cause)
					require.Equal(t, "theirs", w.value("fixed"))
				}
				require.True(t, w.send(w.updateEvent(after, before, id)).OK())
				require.Equal(t, "1", w.value("a"))
				w.destroy()
				require.Equal(t, "theirs", w.value("fixed"))
			})
		})
	}
}

func TestTheRollbackOfARevertIsNoOtherTryThoughAClaimWasStripped(t *testing.T) {
	w := newWorld(t)
	first := w.manifest(configMap("a", "1"))
	w.deploy(first)
	w.deploy(w.manifest(configMap("a", "2"), given))
	w.edit(given, `{metadata: {annotations: null}, data: {v: theirs}}`)
	w.enforce(echoingPolicy("Forbidden")...)
	require.Contains(t, w.refuse(first), "we do not allow")
}

func TestAnotherTryIsRefusedAgainThoughTheRecordOfTheRollbackIsLost(t *testing.T) {
	w := newWorld(t)
	kept, dropped := configMap("kept", "1"), configMap("dropped", "1")
	giver := named("Giver", w.manifest(immutable("given")))
	w.deploy(giver, w.manifest(kept, dropped))
	taker := with(w.manifest(kept, immutable("taken")), "Overwrite", true)
	require.Contains(t, w.refuse(taker), "immutable")
	w.remove(dropped)
	w.create(configMap("dropped", "theirs"))
	require.Contains(t, w.refuse(taker), "immutable")
	require.Equal(t, "given", w.value("fixed"))
}
