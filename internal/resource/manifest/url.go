package manifest

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/cfnkube/cfnkube/internal/input/fetch"
	claim "github.com/cfnkube/cfnkube/internal/oldclaim"
	"github.com/cfnkube/cfnkube/pkg/cfnresponse"
	"github.com/cfnkube/cfnkube/pkg/kube"
)

// download returns what is at p's URL, and the SHA-256 of the file.
func (h handler) download(ctx context.Context, p properties, once bool) (content, string, error) {
	data, err := h.fetch.Get(ctx, fetch.Request{URL: p.URL, Limit: maxBytes, Once: once})
	if err != nil {
		return content{}, "", fmt.Errorf("ManifestUrl: %w", err)
	}
	subject, sum := "ManifestUrl "+fetch.Display(p.URL), fmt.Sprintf("%x", sha256.Sum256(data))
	if p.Sha256 != "" && p.Sha256 != sum {
		return content{}, "", fmt.Errorf("%s has the SHA-256 %s, which is not the one in Sha256", subject, sum)
	}
	text := fetch.Text(data)
	read := p.fromText(text)
	switch {
	case len(read.problems) > 0:
		return content{}, "", fmt.Errorf("%s: %s", subject, strings.Join(read.problems, "; "))
	case strings.TrimSpace(text) == "":
		// More likely a failed upload than a wish to prune everything.
		return content{}, "", fmt.Errorf("%s is an empty file; a manifest without objects is []", subject)
	case len(read.excused) > 0:
		read.excused[0] = subject + ": " + read.excused[0]
	}
	return read, sum, nil
}

// recall is one try at the objects of properties that are no longer wanted.
func (s site) recall(ctx context.Context, p properties) (objects []*unstructured.Unstructured, sum string, err error) {
	var read content
	if !s.req.IfMemoryAllows(func() { read, sum, err = s.download(ctx, p, true) }) {
		return nil, "", fmt.Errorf("ManifestUrl %s does not fit in the function's memory", fetch.Display(p.URL))
	}
	return read.objects, sum, err
}

// recalled is the content of the old URL, which few events need.
type recalled struct {
	once    sync.Once
	objects []*unstructured.Unstructured
	sum     string
	err     error
}

// oldObjects returns what the old properties list, and whether that is still what they applied.
func (r *rollout) oldObjects(ctx context.Context) (_ []*unstructured.Unstructured, asApplied bool, _ error) {
	if r.old.URL == "" {
		return r.old.objects, true, nil
	}
	old := &r.recalled
	old.once.Do(func() { old.objects, old.sum, old.err = r.recall(ctx, r.old) })
	applied := cmp.Or(r.inventory, &inventory{}).lastApplied(r.actor.OldProperties)
	return old.objects, old.err == nil && (applied == nil || applied.Content == old.sum), old.err
}

// held returns the objects that properties with a URL may have in a cluster. The inventory knows;
// without one of this life's, they never wrote or it is lost, and the URL is the best that is left.
func (s site) held(ctx context.Context, p properties) ([]*unstructured.Unstructured, *inventory, error) {
	if p.URL == "" {
		return p.objects, nil, nil
	}
	start := time.Now()
	inv, err := readInventory(ctx, s.Client, s.req)
	if err != nil {
		return nil, nil, err
	}
	// The inventory of another life of the resource leads to none of the notes by which a late Update is known.
	mine := inv.Claims.Of(s.actor)
	ofAnotherLife := s.req.RequestType == cfnresponse.Update && mine != nil && s.actor.ID != "" && mine.ID != s.actor.ID
	if inv.live != nil && !ofAnotherLife {
		return inv.objects(), inv, nil
	}
	objects, _, err := s.recall(ctx, p)
	if err != nil {
		s.req.Warn(start, "found no inventory, and so knows no objects", "error", err.Error())
	}
	return append(inv.objects(), objects...), inv, nil
}

// loadURL fetches the new properties' objects, and recognises a rollback that cannot have its old content.
func (r *rollout) loadURL(ctx context.Context) (err error) {
	start := time.Now()
	if r.inventory, err = readInventory(ctx, r.Client, r.req); err != nil {
		return err
	}
	var read content
	read, r.content, err = r.download(ctx, r.new, false)
	if r.new.objects = read.objects; len(read.excused) > 0 {
		r.new.misreading = errors.New(strings.Join(read.excused, "; "))
	}
	before := r.inventory.lastApplied(r.actor.Properties)
	if before == nil || r.req.RequestType != cfnresponse.Update {
		return err
	}
	switch intact := before == &r.inventory.Applied[len(r.inventory.Applied)-1] && !r.inventory.Unfinished; {
	case err != nil && intact:
		r.req.Warn(start, "could not fetch the manifest, which is still in force", "error", err.Error())
		r.new.objects, r.inForce = r.inventory.objects(), true
	case err != nil:
		return errors.Join(err, errors.New("so the manifest that was applied before cannot be restored; nothing was deleted. "+
			"Make the URL serve it again, then continue the rollback"))
	case before.Content != r.content:
		r.req.Warn(start, "the URL no longer has the content that these properties applied, so nothing is pruned",
			"url", fetch.Display(r.new.URL))
		r.keepsDropped = true
	}
	return nil
}

// widenInventory comes before the first write, so that whatever is written can be found again.
func (r *rollout) widenInventory(ctx context.Context) error {
	if r.inventory == nil {
		return nil
	}
	r.inventory.Unfinished = true
	r.inventory.stamp(r.actor.At(r.cluster), false)
	r.inventory.list(r.all())
	for _, it := range r.items {
		if added := r.actor.Aim == claim.Same && !it.listedBefore; (added || it.adopted()) && !r.inventory.onlyFound(it) {
			r.inventory.Found = append(r.inventory.Found, it.listing())
		}
	}
	err := r.inventory.save(ctx, r.Client, r.req)
	if err == nil || kube.InDoubt(err) {
		r.wrote.Store(true)
	}
	return err
}

func (r *rollout) settleInventory(ctx context.Context) error {
	inv := r.inventory
	switch {
	case inv == nil:
		return nil
	case r.new.URL == "":
		return inv.delete(ctx, r.Client)
	case !r.keepsDropped:
		inv.list(r.items)
		inv.Found = nil
	}
	applied := source{Properties: r.actor.Properties, Content: r.content}
	if before := inv.lastApplied(r.actor.Properties); r.keepsDropped {
		applied = *before // so that another copy of this event prunes nothing either
	}
	inv.Applied = append(slices.DeleteFunc(inv.Applied, func(s source) bool { return s.Properties == applied.Properties }), applied)
	inv.Applied, inv.Unfinished = inv.Applied[max(0, len(inv.Applied)-2):], false
	return inv.save(ctx, r.Client, r.req)
}
