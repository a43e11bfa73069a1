package model

import (
	"bytes"
	"context"
	"io"
	"net/http"
	"regexp"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/cfnkube/cfnkube/internal/sandbox"
	"github.com/cfnkube/cfnkube/internal/sandbox/cfn"
)

// policy reports whether admission denies a write.
type policy func(c collection, name string, body []byte) bool

// intercept puts a fault and a policy, either of which may be nil, between the functions and both clusters.
func (r *rig) intercept(event cfn.Event, fault sandbox.Interceptor, denies policy) {
	for cluster, front := range r.fronts {
		front.Intercept(func(w http.ResponseWriter, req *http.Request, server http.Handler) {
			next := r.asCluster(cluster, denies, server)
			if r.blindfold != nil {
				next = r.blindfold.editReplies(event, next)
			}
			serve := func() { next.ServeHTTP(w, req) }
			if r.gate.stops(signerOf(req), req, serve) {
				return
			}
			if fault == nil {
				serve()
				return
			}
			fault(w, req, next)
		})
	}
}

var resourcePath = regexp.MustCompile(`/v1(?:/namespaces/([^/]+))?/([a-z]+)(?:/([^/]+))?`)

// asCluster adds to the API server what the sandbox lacks: admission that takes effect at once, and a controller that
// gives up on the Deployment "unready".
func (r *rig) asCluster(cluster int, denies policy, server http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		path := resourcePath.FindStringSubmatch(req.URL.Path)
		if req.Method == http.MethodGet || path == nil {
			server.ServeHTTP(w, req)
			return
		}
		c := collection{cluster, path[1], path[2]}
		if denies != nil && req.Method != http.MethodDelete {
			body, _ := io.ReadAll(req.Body)
			if req.Body = io.NopCloser(bytes.NewReader(body)); denies(c, path[3], body) {
				deny(w)
				return
			}
		}
		r.listings.forget(c)
		defer r.listings.forget(c)
		if server.ServeHTTP(w, req); c.plural == deployments {
			r.giveUpOn(c, "unready")
		}
	})
}

// giveUpOn finds nothing after a dry run or a deletion.
func (r *rig) giveUpOn(c collection, name string) {
	if obj, err := r.client(c).Get(context.Background(), name, metav1.GetOptions{}); err == nil {
		stalled := object{"type": "Progressing", "status": "False", "reason": "ProgressDeadlineExceeded"}
		status := object{"observedGeneration": obj.GetGeneration(), "conditions": []object{stalled}}
		_, _ = r.merge(c, name, object{"status": status}, "status")
	}
}

const denial = `admission webhook "policy.example.com" denied the request: not allowed`

func deny(w http.ResponseWriter) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(http.StatusBadRequest)
	_, _ = io.WriteString(w, asJSON(object{"kind": "Status", "apiVersion": "v1", "status": "Failure", "message": denial, "code": 400}))
}

// guard refuses the objects that only the old properties have, for as long as the new ones' webhook exists.
func (at site) guard(old, next slot) policy {
	return func(c collection, _ string, body []byte) bool {
		if c.plural != "configmaps" || !slices.ContainsFunc(old.things(), func(th thing) bool {
			return old.valueOf(th) != next.valueOf(th) && strings.Contains(string(body), `"v":"`+old.valueOf(th)+`"`)
		}) {
			return false
		}
		_, err := at.client(collection{cluster: c.cluster, plural: webhooks}).Get(context.Background(), at.namespace, metav1.GetOptions{})
		return err == nil
	}
}

// freeze refuses every write to an object.
func (at site) freeze(th thing) policy {
	return func(c collection, name string, _ []byte) bool { return c == at.collectionOf(th) && name == th.name }
}
