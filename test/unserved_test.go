package test

import (
	"fmt"
	"net/http"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/cfnkube/cfnkube/internal/sandbox/cfn"
)

// widgetVersions has v1, with a field that v2 lacks.
func widgetVersions(servesV1 bool) string {
	return crdVersion("v1", servesV1, servesV1, "colour: {type: string}") + ", " + crdVersion("v2", true, !servesV1, "")
}

func (w *world) serveV1() {
	w.create(crd(widgetVersions(true)))
	eventually(w.t, func() bool { return w.resource(w.object(widget("v1", ""))) != nil })
}

func (w *world) stopServingV1() {
	w.edit(widgetCRD, `{spec: {versions: [`+widgetVersions(false)+`]}}`)
	eventually(w.t, func() bool { return w.resource(w.object(widget("v1", ""))) == nil })
}

var servedWidget = widget("v2", "")

// forEachListing begins with a resource that lists a widget in a version which is no longer served.
func forEachListing(t *testing.T, spec string, test func(t *testing.T, w *world, withoutIt cfn.Resource)) {
	t.Parallel()
	for name, of := range map[string]func(*world) func(string, ...string) cfn.Resource{
		"manifest": func(w *world) func(string, ...string) cfn.Resource { return holders["manifest"](w).listing },
		"chart":    func(w *world) func(string, ...string) cfn.Resource { return holders["chart"](w).listing },
		"native": func(w *world) func(string, ...string) cfn.Resource {
			return func(_ string, objects ...string) cfn.Resource { return w.native(objects...) }
		},
		"URL": func(w *world) func(string, ...string) cfn.Resource {
			s := w.site()
			return func(_ string, objects ...string) cfn.Resource { return s.publish(fmt.Sprint(len(objects)), objects...) }
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			listing := of(w)
			w.serveV1()
			w.deploy(listing("App", configMap("a", "1"), widget("v1", spec)))
			w.stopServingV1()
			test(t, w, listing("App", configMap("a", "2")))
		})
	}
}

func TestARollbackToAnAPIVersionThatIsNoLongerServed(t *testing.T) {
	forEachHolder(t, func(t *testing.T, w *world, h holder) {
		w.serveV1()
		w.deploy(h.listing("App", configMap("a", "1"), widget("v1", "size: 1")))
		w.stopServingV1()
		uid := w.get(servedWidget).GetUID()

		for range 2 {
			require.Contains(t, w.refuse(h.listing("App", configMap("a", "2"), widget("v1", "size: 1"))), "does not serve Widget")
		}
		w.rollBack(h.listing("App", configMap("a", "2"), widget("v2", "size: 2")))
		require.Equal(t, "1", w.value("a"))
		require.Equal(t, uid, w.get(servedWidget).GetUID())
		require.Contains(t, w.log(), "left an object as it is")
		w.destroy()
		require.Nil(t, w.get(servedWidget))
	})
}

func TestARollbackMakesAPrunedObjectInTheServedVersion(t *testing.T) {
	forEachListing(t, "size: 1", func(t *testing.T, w *world, withoutIt cfn.Resource) {
		w.beforeRollback(func() { require.Nil(t, w.get(servedWidget)) })
		w.rollBack(withoutIt)
		require.NotNil(t, w.get(servedWidget))
		require.JSONEq(t, `{"size": 1}`, w.json(servedWidget, "spec"))
		w.destroy()
		require.Nil(t, w.get(servedWidget))
	})
}

func TestWhatARollbackCouldNotMakeIsNotPruned(t *testing.T) {
	forEachListing(t, "size: 1, colour: red", func(t *testing.T, w *world, withoutIt cfn.Resource) {
		uid := w.get(servedWidget).GetUID()
		for range 2 {
			w.rollBack(withoutIt)
			require.NotNil(t, w.get(servedWidget))
			require.Equal(t, uid, w.get(servedWidget).GetUID())
		}
		require.Contains(t, w.log(), "delete it by hand")
		w.destroy()
		require.Nil(t, w.get(servedWidget), "the rollback has taken it back")
	})
}

func TestARollbackGetsPastAMissingObjectThatItCannotMake(t *testing.T) {
	forEachListing(t, "size: 1, colour: red", func(t *testing.T, w *world, withoutIt cfn.Resource) {
		w.remove(servedWidget)
		w.rollBack(withoutIt)
		require.Equal(t, "1", w.value("a"))
		require.Nil(t, w.get(servedWidget))
		require.Contains(t, w.log(), "could not make a missing object")
	})
}

func TestARollbackIsRecognisedThoughNoObjectTookTheUpdatesClaim(t *testing.T) {
	t.Parallel()
	frozen, pruned := configMap("frozen", "x"), widget("v1", "size: 1")
	for name, inherit := range map[string]func(*world) func(...string) cfn.Resource{
		"from CDK's handler": func(w *world) func(...string) cfn.Resource {
			w.madeByCDK(frozen, pruned)
			return w.cdkManifest
		},
		"from the first release": func(w *world) func(...string) cfn.Resource {
			w.deployWithFirstRelease("kubectl", w.manifest(frozen, pruned))
			return w.manifest
		},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			w.serveV1()
			listing := inherit(w)
			w.stopServingV1()
			w.enforce(forbidding("has(object.data) && object.data.v == 'x'")...)
			w.rollBack(listing(frozen))
			require.NotNil(t, w.get(servedWidget))
		})
	}
}

func TestARollbackIsNotRefusedThoughEveryClaimHasBeenLost(t *testing.T) {
	w := newWorld(t)
	w.serveV1()
	w.deploy(w.cdkManifest(widget("v1", "size: 1")))
	w.stopServingV1()
	w.beforeRollback(func() { w.edit(configMap("a", ""), `{metadata: {annotations: null}}`) })
	w.rollBack(w.cdkManifest(configMap("a", "1")))
	require.NotNil(t, w.get(servedWidget))
}

func TestARollbackClaimsAnUnservedObjectThatCDKMade(t *testing.T) {
	w := newWorld(t)
	w.serveV1()
	a, old := configMap("a", "1"), widget("v1", "size: 1")
	w.madeByCDK(a, old)
	w.stopServingV1()
	w.refuse(w.cdkManifest(configMap("a", "2"), invalid))
	require.Contains(t, w.get(servedWidget).GetAnnotations(), "cfnkube.io/claims")
	w.deploy(w.cdkManifest(a))
	require.Nil(t, w.get(servedWidget))
}

func TestAPreviewKnowsWhetherAnUnservedObjectIsPruned(t *testing.T) {
	t.Parallel()
	for spec, want := range map[string][]string{"size: 1": {"App: deleted Widget one"}, "colour: red": {"App: released Widget one"}} {
		t.Run(spec, func(t *testing.T) {
			w := newPreviewWorld(t)
			w.serveV1()
			w.put(w.manifest(configMap("a", "1"), widget("v1", spec)))
			w.stopServingV1()
			w.says(w.steps(w.manifest(configMap("a", "1"))), want...)
		})
	}
}

func TestAVersionThatArrivesDuringDiscoveryIsServed(t *testing.T) {
	w := newWorld(t)
	w.serveV1()
	var asked atomic.Bool
	w.front.Intercept(func(rw http.ResponseWriter, r *http.Request, next http.Handler) {
		if r.URL.Path == "/apis/"+w.name+".example.com/v1" && !asked.Swap(true) {
			http.NotFound(rw, r)
			return
		}
		next.ServeHTTP(rw, r)
	})
	w.deploy(w.manifest(widget("v1", "size: 1")))
	require.True(t, asked.Load())
	require.NotNil(t, w.get(servedWidget))
}
