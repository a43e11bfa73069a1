package test

import (
	"crypto/sha256"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/cfnkube/cfnkube/internal/sandbox/cfn"
	"github.com/cfnkube/cfnkube/internal/sandbox/localaws"
)

// site is an HTTPS server that the world's function trusts.
type site struct {
	w     *world
	url   string
	files sync.Map
}

func (w *world) site() *site {
	s := &site{w: w}
	server := httptest.NewTLSServer(http.HandlerFunc(func(rw http.ResponseWriter, r *http.Request) {
		if text, ok := s.files.Load(r.URL.Path[1:]); ok && r.URL.Query().Get("token") == planted {
			_, _ = fmt.Fprint(rw, text)
		} else {
			http.NotFound(rw, r)
		}
	}))
	w.t.Cleanup(server.Close)
	ca := filepath.Join(w.t.TempDir(), "ca.pem")
	require.NoError(w.t, os.WriteFile(ca, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}), 0o600))
	s.url, w.function = server.URL, w.start(setup{env: []string{"SSL_CERT_FILE=" + ca}})
	w.Provider.Function = w.function
	return s
}

// publish serves objects as YAML, and returns the resource that names them.
func (s *site) publish(name string, objects ...string) cfn.Resource {
	s.files.Store(name, strings.NewReplacer("\t", " ", "$NS", s.w.name).Replace(strings.Join(objects, "\n---\n")))
	return with(s.w.manifest(), "Manifest", nil, "ManifestUrl", s.url+"/"+name+"?token="+planted, "Namespace", s.w.name)
}

func (w *world) inventories() (count int) {
	list, err := w.resource(w.object(`{apiVersion: v1, kind: ConfigMap, metadata: {namespace: default}}`)).List(w.t.Context(), metav1.ListOptions{})
	require.NoError(w.t, err)
	for _, item := range list.Items {
		if item.GetAnnotations()["cfnkube.io/stack"] == w.ID {
			count++
		}
	}
	return count
}

func TestALateDeleteLeavesTheInventoryOfALaterLifeThatIsEmpty(t *testing.T) {
	w := newWorld(t)
	listing, other := w.inS3(configMap("a", "1")), named("Other", w.manifest(configMap("b", "1")))
	w.deploy(listing, other)
	w.deploy(other)
	deletion := w.lastStep().Event
	w.deploy(listing, other)
	w.deploy(w.inS3("[]"), other)
	require.True(t, w.send(deletion).OK())
	require.Equal(t, 2, w.inventories())
	w.destroy()
	require.Zero(t, w.inventories())
}

func TestTheLastCleanUpOfAFailedCreateRemovesTheInventoryOfAnotherDelivery(t *testing.T) {
	t.Parallel()
	a := configMap("a", "1")
	for name, wroteAnObject := range map[string]bool{"that wrote nothing else": false, "that cleans up at the same time": true} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, setup{framework: true})
			create := w.event("Create", with(neverReady(w.inS3(a+"\n---\n"+web)), "Namespace", w.name), "")
			w.killAt(func(r *http.Request) bool { return r.Method != http.MethodGet && strings.Contains(r.URL.Path, w.name) }, wroteAnObject)
			w.killed(create)
			require.Equal(t, 1, w.inventories())
			if wroteAnObject {
				w.before(http.MethodDelete, func() { w.remove(a) })
			}
			require.False(t, w.send(create).OK())
			require.Nil(t, w.get(web))
			require.Zero(t, w.inventories())
		})
	}
}

// inS3 is a manifest of these objects at a URL of its own.
func (w *world) inS3(text string) cfn.Resource {
	bucket := fmt.Sprintf("%s-%.6x", w.name, sha256.Sum256([]byte(text)))
	box.AWS.PutBucket(bucket, localaws.Region)
	url := box.AWS.PutObject(bucket, "manifest.yaml", []byte(text))
	return with(w.manifest(), "Manifest", nil, "ManifestUrl", url)
}

func TestManifestURLSequences(t *testing.T) {
	playSequences(t, "kubectl", func(w *world) subject {
		return manifestSubject(w, func(objects ...string) cfn.Resource {
			return w.inS3(fmt.Sprint(w.manifest(objects...).Properties["Manifest"]))
		})
	})
}

func TestPruneAndDeleteWorkAfterTheURLHasGone(t *testing.T) {
	w := newWorld(t)
	s := w.site()
	w.deploy(s.publish("v1", configMap("a", "1"), configMap("b", "1")))
	s.files.Clear()
	w.deploy(s.publish("v2", configMap("a", "2")))
	require.Equal(t, []any{"2", "gone", 1}, []any{w.value("a"), w.value("b"), w.inventories()})
	s.files.Clear()
	w.destroy()
	require.Equal(t, []any{"gone", 0}, []any{w.value("a"), w.inventories()})
	w.requireDiscreet()
}

func TestSwitchBetweenManifestAndURL(t *testing.T) {
	w := newWorld(t)
	s := w.site()
	w.deploy(w.manifest(configMap("a", "1"), configMap("inline", "1")))
	uid := w.get(configMap("a", "")).GetUID()
	w.refuse(s.publish("bad", configMap("a", "half"), configMap("extra", "half"), invalid))
	require.Equal(t, []any{"1", "1", "gone", 1}, []any{w.value("a"), w.value("inline"), w.value("extra"), w.inventories()})
	w.deploy(s.publish("v2", configMap("a", "2"), configMap("remote", "2")))
	s.files.Clear()
	w.deploy(w.manifest(configMap("a", "3")))
	require.Equal(t, []any{uid, "gone", "gone", 1}, []any{w.get(configMap("a", "")).GetUID(), w.value("inline"), w.value("remote"), w.inventories()})
}

func TestRollbackWithoutTheOldContent(t *testing.T) {
	begin := func(t *testing.T) (*world, *site) {
		w := newWorld(t)
		s := w.site()
		w.deploy(s.publish("v1", configMap("a", "1"), configMap("b", "1")))
		s.files.Clear()
		return w, s
	}
	t.Run("succeeds if nothing was written", func(t *testing.T) {
		w, s := begin(t)
		require.Contains(t, w.refuse(s.publish("v2", "not: [yaml")), "document 1")
		require.Equal(t, []string{"1", "1"}, []string{w.value("a"), w.value("b")})
		require.Contains(t, w.log(), "could not fetch the manifest")
	})
	t.Run("says so, and deletes nothing", func(t *testing.T) {
		w, s := begin(t)
		failure := w.failure(w.Deploy(t.Context(), s.publish("v2", configMap("a", "half"), configMap("c", "half"), invalid)))
		require.Equal(t, "UPDATE_ROLLBACK_FAILED", failure.Status)
		require.Contains(t, failure.Step.Answer.Reason, "cannot be restored; nothing was deleted")
		require.Equal(t, "1", w.value("b"))
		w.destroy()
		require.Equal(t, []string{"gone", "gone", "gone"}, []string{w.value("a"), w.value("b"), w.value("c")})
		w.requireDiscreet()
	})
	t.Run("prunes nothing if the URL now has other content", func(t *testing.T) {
		w, s := begin(t)
		s.publish("v1", configMap("a", "changed"))
		w.refuse(s.publish("v2", configMap("a", "half"), invalid))
		require.Equal(t, "1", w.value("b"))
		w.destroy()
		require.Equal(t, "gone", w.value("b"))
	})
}

func TestBadURLsAndLimits(t *testing.T) {
	w := newWorld(t)
	s := w.site()
	good := s.publish("good", configMap("a", "1"))
	requests := w.requests()
	for want, r := range map[string]cfn.Resource{
		"which is not the one in Sha256": with(good, "Sha256", strings.Repeat("0", 64)),
		"Sha256 must be 64":              with(good, "Sha256", "abc"),
		"ManifestUrl must":               with(good, "ManifestUrl", "http://127.0.0.1:1/x?token="+planted),
		"exclude each other":             with(good, "Manifest", "[]"),
		"404":                            with(good, "ManifestUrl", s.url+"/absent?token="+planted),
		"is an empty file":               s.publish("empty"),
		"is not an object":               s.publish("page", "<html>Sign in</html>"),
		"32 M":                           s.publish("huge", strings.Repeat("#", 32<<20+1)),
		"more than 10000 documents":      s.publish("many", strings.Repeat("a: 1\n---\n", 10001)),
		"more than 10000 objects":        s.publish("list", "["+strings.Repeat(`{"apiVersion":"v1","kind":"Secret","metadata":{"name":"a"}},`, 10001)+"null]"),
	} {
		require.Contains(t, w.refuse(r), want)
	}
	require.Empty(t, writesAmong(requests()))
	w.requireDiscreet()
	w.deploy(with(good, "Sha256", fmt.Sprintf("%X", sha256.Sum256([]byte(configMap("a", "1"))))))
	require.Equal(t, "1", w.value("a"))
}

func TestALateCopyOfAnUndoneMoveToAURL(t *testing.T) {
	w := newWorld(t)
	r := w.manifest(configMap("a", "1"))
	w.deploy(r)
	w.rollBack(w.inS3(fmt.Sprint(r.Properties["Manifest"])))
	requests := w.requests()
	require.False(t, w.send(w.Steps[1].Event).OK())
	require.Empty(t, writesAmong(requests()))
}

func TestALateUpdateOfAnEarlierLifeLeavesTheInventoryAlone(t *testing.T) {
	w := newWorld(t)
	s, shared := w.site(), configMap("shared", "1")
	other := named("Other", with(w.manifest(shared), "Overwrite", true))
	w.deploy(s.publish("first", shared), other)
	w.deploy(s.publish("empty", "[]"), other)
	emptying := w.lastStep().Event
	w.deploy(other)
	w.deploy(s.publish("again", configMap("a", "1")), other)
	require.False(t, w.send(emptying).OK())
	w.destroy()
	require.Equal(t, "gone", w.value("a"))
}

func TestWhatASecondDeliveryAddsGoesWithItsRollback(t *testing.T) {
	w := newWorld(t)
	listing := func(objects ...string) cfn.Resource {
		return with(w.inS3(strings.ReplaceAll(strings.Join(objects, "\n---\n"), "\t", " ")), "Prune", false, "Namespace", w.name)
	}
	before, after := listing(configMap("a", "1")), listing(configMap("a", "1"), configMap("added", "1"), invalid)
	w.deploy(before)
	id := w.Answer("App").PhysicalResourceID
	update := w.updateEvent(before, after, id)
	w.killAt(func(r *http.Request) bool {
		return r.Method == http.MethodPatch && strings.Contains(r.URL.Path, "cfnkube-inventory")
	}, true)
	w.killed(update)
	require.False(t, w.send(update).OK())
	require.Equal(t, "1", w.value("added"))
	require.True(t, w.send(w.updateEvent(after, before, id)).OK())
	require.Equal(t, "gone", w.value("added"))
}
