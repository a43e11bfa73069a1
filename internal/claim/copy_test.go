package claim

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestWeaveKeepsTheOrderOfBothLists(t *testing.T) {
	for _, c := range [][3]string{
		{"a d", "a b c d", "a b c d"},
		{"a b c d", "a d", "a b c d"},
		{"b c", "a b", "a b c"},
		{"a b", "a c", "a b c"},
		{"a b", "c d", "a b c d"},
		{"", "a b", "a b"},
	} {
		require.Equal(t, strings.Fields(c[2]), weave(strings.Fields(c[0]), strings.Fields(c[1])), c)
	}
}

func TestAClaimRecallsTheEventOfTheNoteThatItReplaces(t *testing.T) {
	r := stamped(false, creator(), as("s", "Other", creator()))
	elsewhere := *r.Claims.Of(creator())
	dropping, back := updater("drop", ourID, "p1", "p2"), updater("back", ourID, "p2", "p1")
	require.Equal(t, Save, drop(&r, dropping))
	back.Recall([]*Claim{&elsewhere})
	take(t, &r, back)
	delivery, _ := dropping.Delivered(r.Trace(dropping))
	require.Equal(t, Late, delivery)
	delivery, _ = back.Delivered(r.Trace(back))
	require.Equal(t, Repeat, delivery)
}

func TestAYoungerClaimShowsACopyToBeLateThoughItsOwnNoteKnowsNoLaterEvent(t *testing.T) {
	dropping := updater("drop", ourID, "p1", "p2")
	dropping.Issued = noon
	note := &Claim{Requests: []string{dropping.request()}, Issued: noon.Unix()}
	for after, want := range map[time.Duration]Delivery{leeway: Repeat, leeway + time.Second: Late} {
		delivery, failed := dropping.Delivered(note, &Claim{Requests: []string{Digest("later")}, Issued: noon.Add(after).Unix()})
		require.Equal(t, want, delivery)
		require.False(t, failed)
	}
}
