package helmkube

import (
	"cmp"
	"context"
	"crypto/sha256"
	"io"
	"log/slog"
	"slices"
	"sync"
	"time"

	sdk "helm.sh/helm/v4/pkg/kube"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/cli-runtime/pkg/resource"
	"k8s.io/client-go/rest"

	"github.com/cfnkube/cfnkube/internal/cluster/deletion"
	"github.com/cfnkube/cfnkube/internal/cluster/fielddiff"
	"github.com/cfnkube/cfnkube/internal/parallel"
	"github.com/cfnkube/cfnkube/internal/redact"
	"github.com/cfnkube/cfnkube/pkg/kube"
)

// fieldManager is the helm program's, so that it and the function never conflict over a field.
const fieldManager = "helm"

func init() { sdk.ManagedFieldsManager = fieldManager }

// Options describe one action.
type Options struct {
	// Until ends every wait, whatever Helm's own timeout. Leave the context some time beyond it.
	Until time.Time
	// MaySuspend lets a wait go on in another invocation, and From is where an earlier one has stopped.
	MaySuspend bool
	From       Position
	// ServerSide says that the action applies on the server's side.
	ServerSide bool
	// Unfinished are the manifests of failed revisions, which may have been applied in part.
	Unfinished []string
	// Deployed is the manifest of the last revision that succeeded.
	Deployed string
	Holder
	// Secrets are masked in messages.
	Secrets redact.Values
	// Warn is told what the API server warns of, and what is left undone, each with one detail.
	Warn func(message, key, text string)
	// RenderOnly hides every object from Helm, for a dry run before the chart's CRDs exist.
	RenderOnly bool
	// Edit, if set, may change each object that is about to be written, as in [Rewrite].
	Edit func(*unstructured.Unstructured) (changed bool)
	// Rendered, if set, is called once the chart has rendered, before its objects are looked for.
	Rendered func() error
	// Confirm, if set, is called before the release lets go of objects, and may refuse that.
	Confirm func() error
	// Ahead are objects to begin reading at once.
	Ahead []kube.Ref
	// Uninstall, if set, removes the release's objects in Helm's stead, between the two rounds of hooks.
	// Helm would skip an object that it may not read, and hide why a delete was refused.
	Uninstall func() error
}

// Client is the Kubernetes client for one action.
type Client struct {
	sdk.Interface
	Options
	ctx     context.Context
	release Release
	config  *rest.Config
	store   *Store
	// waits counts those that have begun.
	waits     int
	suspended *Suspended
	// halted is why Rendered or Uninstall failed.
	halted       error
	hookDeleted  bool
	deleted      deletion.Queue
	denialsUntil time.Time
	parsed       map[[sha256.Size]byte][]*unstructured.Unstructured
	// targets are the revision's objects, and hooks those of the hooks that have begun.
	targets, hooks sdk.ResourceList

	// spared are the objects of other holders that stand in for hooks.
	spared sync.Map
	// ahead has a *reading for each kube.Ref that has been read ahead.
	ahead sync.Map
	// pinned has the resourceVersion of each object that Helm may patch only as it was seen.
	pinned sync.Map
	// withheld has the claim.Memory of each taken object whose record gets that only after the write.
	withheld sync.Map
	// restored has [claim.Note.Restored] for each object that the release takes back.
	restored sync.Map

	mu    sync.Mutex // guards these
	taken map[kube.Ref][]fielddiff.Field
	// written names the objects that the action has changed.
	written []string
}

// NewClient returns a client whose every request ends with ctx.
func (r Release) NewClient(ctx context.Context, options Options) *Client {
	writer := &sdk.Client{Namespace: r.Namespace}
	writer.SetLogger(slog.DiscardHandler)
	r.Client = r.Client.Batch()
	c := &Client{Interface: writer, Options: options, ctx: ctx, release: r, taken: map[kube.Ref][]fielddiff.Field{}}
	c.written = slices.Clone(options.From.Written)
	c.parsed = map[[sha256.Size]byte][]*unstructured.Unstructured{}
	c.config = configOver(&transport{release: r, ctx: ctx, windows: r.Windows.Batch(), denialsUntil: &c.denialsUntil})
	c.config.WarningHandlerWithContext, c.deleted.Client = c, r.Client
	c.readAhead(options.Ahead)
	return c
}

// HandleWarningHeaderWithContext reports, among others, a field that the API server has dropped as unknown.
func (c *Client) HandleWarningHeaderWithContext(_ context.Context, _ int, _, message string) {
	c.Warn("the API server gave a warning", "text", message)
}

// IsReachable has nothing to add: the release's history has just been read.
func (c *Client) IsReachable() error { return nil }

// GetPodList finds no pods, since Helm wants them only to print their logs.
func (c *Client) GetPodList(string, metav1.ListOptions) (*corev1.PodList, error) {
	return &corev1.PodList{}, nil
}

// OutputContainerLogsForPodList prints nothing: a hook's output may hold anything.
func (c *Client) OutputContainerLogsForPodList(*corev1.PodList, string, func(string, string, string) io.Writer) error {
	return nil
}

// Create makes a hook's objects, or those of an install.
func (c *Client) Create(targets sdk.ResourceList, options ...sdk.ClientCreateOption) (*sdk.Result, error) {
	if len(targets) == 0 || isHook(targets[0].Object) {
		return c.createHook(targets, options)
	}
	c.targets = targets
	if c.idle() {
		return &sdk.Result{}, nil
	}
	c.dropUnfinished(c.unfinished(), targets)
	c.deleted.Forget()
	listed := copyOf(targets)
	err := c.inWaves(targets, func(target *resource.Info) error { // an install never applies on the server's side
		defer c.noteChange(target)
		return create(target)
	})
	recordErr := c.recordWrites(targets, listed, func(*resource.Info) bool { return true })
	return &sdk.Result{}, cmp.Or(err, recordErr)
}

// PutCRDs writes the objects of a chart's crds folder, and waits until their kinds are served. Unless
// overwrite is set, those that exist are left as they are.
func (c *Client) PutCRDs(objects []*unstructured.Unstructured, overwrite bool) error {
	list, err := c.locate(objects, true)
	if err != nil {
		return err
	}
	return parallel.All(c.ctx, list, func(ctx context.Context, info *resource.Info) error {
		var err error
		if overwrite {
			_, err = c.Interface.Create(sdk.ResourceList{info}, sdk.ClientCreateOptionServerSideApply(true, true))
		} else {
			err = create(info)
		}
		if err != nil && !apierrors.IsAlreadyExists(err) {
			return err
		}
		if ref := refOf(info); ref.Kind == "CustomResourceDefinition" {
			return c.release.Client.AwaitEstablished(ctx, ref)
		}
		return nil
	})
}
