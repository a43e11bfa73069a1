package rbac

import (
	"cmp"
	"context"
	"errors"
	"path"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	authorizationv1 "k8s.io/api/authorization/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/cfnkube/cfnkube/internal/claim"
	"github.com/cfnkube/cfnkube/internal/tool/stage"
)

// need is one thing that the authorizer is asked. Without a name it is for any, and without a
// namespace for the cluster. One for a path has only verb and url.
type need struct{ verb, group, resource, namespace, name, url string }

func (n need) with(verb string) need {
	n.verb = verb
	return n
}

func (n need) object() need { return n.with("") }

func (n need) unnamed() need {
	n.name = ""
	return n
}

// recorder collects the needs of one rehearsal.
type recorder struct {
	// replacing says that only resources with Replace are being updated.
	replacing atomic.Bool

	mu    sync.Mutex // guards the rest
	needs map[need]bool
	// grants are the needs for bind and escalate, each of which falls away if its rules are held.
	grants   map[need][]grant
	created  map[string]bool // namespaces
	claimed  map[need]bool   // the objects that a manifest has written
	refused  map[string]bool // by URI
	insisted map[need]bool   // unnamed
	public   map[need]bool   // whether everyone may read a path
	err      error
}

func newRecorder() *recorder {
	return &recorder{
		needs: map[need]bool{}, grants: map[need][]grant{}, created: map[string]bool{}, claimed: map[need]bool{},
		refused: map[string]bool{}, insisted: map[need]bool{}, public: map[need]bool{},
	}
}

func needOf(x stage.Exchange) need {
	if !x.IsResourceRequest {
		return need{verb: x.Verb, url: x.Path}
	}
	resource := path.Join(x.Resource, x.Subresource)
	return need{verb: x.Verb, group: x.APIGroup, resource: resource, namespace: x.Namespace, name: x.Name}
}

// Refuses tells a read that a handler needs from one that it can do without: only the first is sent again
// after a 403. A watch is never needed, since every wait can poll.
func (r *recorder) Refuses(ctx context.Context, x stage.Exchange) bool {
	if !x.IsResourceRequest || x.Verb != "get" && x.Verb != "list" {
		return x.Verb == "watch"
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if x.Resource == "namespaces" && x.Verb == "get" && !r.created[x.Name] {
		// Reading one that exists is a smaller right than the create that would be tried instead.
		if _, err := x.Admin.CoreV1().Namespaces().Get(ctx, x.Name, metav1.GetOptions{}); err == nil {
			return false
		}
	}
	kind := needOf(x).unnamed()
	r.insisted[kind] = r.insisted[kind] || r.refused[x.URI]
	r.refused[x.URI] = true
	return !r.insisted[kind]
}

// forgetRefusals keeps the same read in a later event from passing for a repeat.
func (r *recorder) forgetRefusals() {
	r.mu.Lock()
	defer r.mu.Unlock()
	clear(r.refused)
}

// neverReplaced are the resources to which Replace does not apply.
var neverReplaced = []string{"namespaces", "customresourcedefinitions", "persistentvolumes", "persistentvolumeclaims"}

func (r *recorder) Saw(ctx context.Context, x stage.Exchange) {
	r.mu.Lock()
	defer r.mu.Unlock()
	n := needOf(x)
	if !x.IsResourceRequest && r.isPublic(ctx, x, n) {
		return
	}
	r.needs[n] = true
	// Before it replaces an object, a handler has the new one validated by a plain create.
	if r.replacing.Load() && r.claimed[n.object()] && !slices.Contains(neverReplaced, x.Resource) {
		r.needs[n.with("create").unnamed()] = true
	}
	if x.Object == nil || x.Verb == "delete" {
		return
	}
	if x.Created && x.Verb != "create" { // an apply that creates is asked about twice
		r.needs[n.with("create")] = true
	}
	if x.Created && !x.DryRun && n.resource == "namespaces" {
		r.created[x.Object.GetName()] = true
	}
	if x.Object.GetAnnotations()[claim.ManifestAnnotation] != "" {
		r.claimed[n.object()] = true
	}
	r.foresee(x, n)
	if x.APIGroup == rbacv1.GroupName {
		r.sawGrant(ctx, x, n)
	}
}

// foresee adds what only a change of content would show.
func (r *recorder) foresee(x stage.Exchange, n need) {
	// Helm sends no patch for an object that an upgrade leaves as it is.
	if x.Created && x.Object.GetAnnotations()["meta.helm.sh/release-name"] != "" {
		n.name = x.Object.GetName()
		r.needs[n.with("patch")] = true
	}
	// A handler reads a revision only to go back to it, or to wait for it.
	if x.Created && x.Object.Object["type"] == "helm.sh/release.v1" {
		r.needs[n.with("get").unnamed()] = true
	}
}

// isPublic asks whether anyone who has signed in may read a path, as with discovery.
func (r *recorder) isPublic(ctx context.Context, x stage.Exchange, n need) bool {
	if public, known := r.public[n]; known {
		return public
	}
	review, err := x.Admin.AuthorizationV1().SubjectAccessReviews().Create(ctx, &authorizationv1.SubjectAccessReview{
		Spec: authorizationv1.SubjectAccessReviewSpec{
			Groups:                []string{"system:authenticated"},
			NonResourceAttributes: &authorizationv1.NonResourceAttributes{Verb: n.verb, Path: n.url},
		},
	}, metav1.CreateOptions{})
	if r.err = cmp.Or(r.err, err); err == nil {
		r.public[n] = review.Status.Allowed
	}
	return r.public[n]
}

// grant is what a role hands out. If open is set, its rules do not say all of that.
type grant struct {
	rules []rbacv1.PolicyRule
	open  bool
}

// sawGrant follows the API server's guard against escalation: writing a role or a binding takes either
// all the permissions in it, or escalate or bind.
func (r *recorder) sawGrant(ctx context.Context, x stage.Exchange, n need) {
	var written struct {
		rbacv1.ClusterRole `json:",inline"`
		RoleRef            rbacv1.RoleRef `json:"roleRef"`
	}
	err := runtime.DefaultUnstructuredConverter.FromUnstructured(x.Object.Object, &written)
	guard, g := n.with("escalate"), grant{written.Rules, written.AggregationRule != nil}
	if ref := written.RoleRef; ref.Name != "" {
		guard = need{verb: "bind", group: n.group, resource: strings.ToLower(ref.Kind) + "s", namespace: n.namespace, name: ref.Name}
		g, err = grantOf(ctx, x, ref)
	}
	if apierrors.IsNotFound(err) {
		g, err = grant{open: true}, nil
	}
	r.err = errors.Join(r.err, err)
	r.grants[guard] = append(r.grants[guard], g)
}

func grantOf(ctx context.Context, x stage.Exchange, ref rbacv1.RoleRef) (grant, error) {
	if ref.Kind == "Role" {
		role, err := x.Admin.RbacV1().Roles(x.Namespace).Get(ctx, ref.Name, metav1.GetOptions{})
		return grant{rules: role.Rules}, err
	}
	role, err := x.Admin.RbacV1().ClusterRoles().Get(ctx, ref.Name, metav1.GetOptions{})
	return grant{role.Rules, role.AggregationRule != nil}, err
}

// place moves a need to the cluster if its namespace cannot hold a Role beforehand.
func (r *recorder) place(n need) need {
	if r.created[n.namespace] {
		n.namespace = ""
	}
	return n
}

func (r *recorder) objects() map[need]bool {
	objects := map[need]bool{}
	for n := range r.needs {
		objects[r.place(n).object()] = true
	}
	for n := range r.grants {
		objects[r.place(n).object()] = true
	}
	return objects
}
