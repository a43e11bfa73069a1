package helmkube

import (
	"context"
	"net/http"
	"path"
	"strings"
	"time"

	sdk "helm.sh/helm/v4/pkg/kube"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/cfnkube/cfnkube/internal/cluster/apicall"
	"github.com/cfnkube/cfnkube/internal/parallel"
	"github.com/cfnkube/cfnkube/pkg/kube"
)

// Helm reads its objects in turn, and each up to three times. Here they are read once, together, and ahead of it.
// A reading is forgotten when its object is written, and all are after a hook, which may have changed anything.

// freshFor is how long what has been read stands in for another read.
const freshFor = 5 * time.Second

// reading is one object, read ahead. Its results hold once done is closed.
type reading struct {
	ref  kube.Ref
	done chan struct{}
	live *unstructured.Unstructured
	at   time.Time // zero if the read failed
}

func (r *reading) fresh() bool { return time.Since(r.at) < freshFor }

// readAhead begins to read the objects that are not known. A failure is left for the real read to meet and ride out.
func (c *Client) readAhead(refs []kube.Ref) {
	var begun []*reading
	for _, ref := range refs {
		if ref.Name != "" && !c.knows(ref) {
			r := &reading{ref: ref, done: make(chan struct{})}
			c.ahead.Store(ref, r)
			begun = append(begun, r)
		}
	}
	client := c.release.Client.Once()
	go func() {
		_ = parallel.All(c.ctx, begun, func(ctx context.Context, r *reading) error {
			defer close(r.done)
			start := time.Now()
			if live, err := client.Get(ctx, r.ref); err == nil {
				r.live, r.at = live, start
			}
			return nil
		})
	}()
}

func refsOf(list sdk.ResourceList) (refs []kube.Ref) {
	for _, info := range list {
		refs = append(refs, refOf(info))
	}
	return refs
}

// knows counts a read that is under way.
func (c *Client) knows(ref kube.Ref) bool {
	stored, ok := c.ahead.Load(ref)
	if !ok {
		return false
	}
	select {
	case <-stored.(*reading).done:
		return stored.(*reading).fresh()
	default:
		return true
	}
}

// recall returns an object as it was read ahead, which is nil if it was not there.
func (c *Client) recall(ref kube.Ref) (live *unstructured.Unstructured, known bool) {
	stored, ok := c.ahead.Load(ref)
	if !ok {
		return nil, false
	}
	r := stored.(*reading)
	<-r.done
	return r.live, r.fresh()
}

// live reads an object unless it is known.
func (c *Client) live(ctx context.Context, ref kube.Ref) (*unstructured.Unstructured, error) {
	if live, known := c.recall(ref); known {
		return live, nil
	}
	return c.release.Client.Get(ctx, ref)
}

// recalling is the transport of Helm's requests about one object.
type recalling struct {
	client *Client
	ref    kube.Ref
}

func (t recalling) RoundTrip(req *http.Request) (*http.Response, error) {
	c, ref := t.client, t.ref
	if req.Method != http.MethodGet {
		c.ahead.Delete(ref)
	}
	if version, ok := c.pinned.Load(ref); ok && req.Method == http.MethodPatch {
		return c.patchPinned(req, ref, version.(string))
	}
	switch live, known := c.recall(ref); {
	case !known || !strings.HasSuffix(req.URL.Path, "/"+path.Join(ref.Plural, ref.Name)):
	case live == nil:
		return apicall.Refuse(apierrors.NewNotFound(schema.GroupResource{Group: ref.Group, Resource: ref.Plural}, ref.Name)).To(req), nil
	case live.GroupVersionKind() == ref.GroupVersionKind:
		return apicall.Answer(live.Object).To(req), nil
	}
	return c.config.Transport.RoundTrip(req)
}
