package helmkube

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"

	sdk "helm.sh/helm/v4/pkg/kube"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	apiresource "k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	"k8s.io/cli-runtime/pkg/resource"

	"github.com/cfnkube/cfnkube/internal/claim"
	"github.com/cfnkube/cfnkube/internal/cluster/apicall"
	"github.com/cfnkube/cfnkube/internal/cluster/fielddiff"
	"github.com/cfnkube/cfnkube/pkg/kube"
)

// A release that is given back must keep what others have written in its objects, up to the moment of each write.

// withoutOvertaken passes over the objects that another holder has written since the release did. Their values cannot
// show that, since both may list the same. A failed event may have written without recording it, so there only values count.
func (u update) withoutOvertaken(targets sdk.ResourceList) (sdk.ResourceList, error) {
	if !u.Actor.Gentle || u.Failed {
		return targets, nil
	}
	var overtaken sdk.ResourceList
	held := targets.Difference(u.found).Difference(u.doubted)
	err := u.eachLive(u.ctx, held, func(_ context.Context, info *resource.Info, live *unstructured.Unstructured) error {
		object := u.hold(info)
		record, _ := object.Record(live)
		since := slices.DeleteFunc(record.Others(object.Actor), func(c claim.Claim) bool { return c.Issued == 0 || c.Issued < u.WroteAt })
		if len(since) > 0 {
			object.Warn("did not put an object back", "it has been written since by "+since.String())
			u.add(&overtaken, info)
		}
		return nil
	})
	return targets.Difference(overtaken), err
}

// writeGently decides again if the object has changed since it was read.
func (u update) writeGently(target *resource.Info) (err error) {
	ref, listed := refOf(target), objectOf(target)
	defer u.pinned.Delete(ref)
	for range 4 {
		var live *unstructured.Unstructured
		if live, err = u.live(u.ctx, ref); err != nil {
			return err
		}
		u.pinned.Delete(ref)
		target.Object = listed.DeepCopy()
		if live != nil {
			u.spareOthersEdits(target, live)
			u.pinned.Store(ref, live.GetResourceVersion())
		}
		if err = u.writeIfNeeded(target, live); !apierrors.IsConflict(err) {
			break
		}
	}
	return err
}

// patchPinned gives a patch of Helm's the precondition that it lacks, and pins the object as the patch leaves it.
func (c *Client) patchPinned(req *http.Request, ref kube.Ref, version string) (*http.Response, error) {
	send := apicall.Over(c.config.Transport, &url.URL{Scheme: req.URL.Scheme, Host: req.URL.Host})
	return apicall.Send(func(ctx context.Context, call apicall.Call) (apicall.Reply, error) {
		var patch unstructured.Unstructured
		if err := utiljson.Unmarshal(call.Body, &patch.Object); err != nil {
			return apicall.Reply{}, err
		}
		patch.SetResourceVersion(version)
		call.Body = apicall.Encode(patch.Object)
		reply, err := send(ctx, call)
		if written := (unstructured.Unstructured{Object: reply.Object()}); written.Object != nil {
			c.pinned.Store(ref, written.GetResourceVersion())
		}
		return reply, err
	}).RoundTrip(req)
}

// spareOthersEdits gives a target the live values of the fields that someone has set since the revision
// that is being undone.
func (u update) spareOthersEdits(target *resource.Info, live *unstructured.Unstructured) {
	wanted := objectOf(target)
	noted, _ := u.restored.Load(refOf(target))
	restored, _ := noted.([]string)
	theirs := slices.DeleteFunc(fielddiff.Changes(live.Object, wanted.Object), func(f fielddiff.Field) bool {
		now, listed := fielddiff.ValueAt(live.Object, f.Path), fielddiff.ValueAt(wanted.Object, f.Path) != nil
		for _, revision := range append(u.failed, u.originals) {
			if original := revision.Get(target); original != nil {
				ours := fielddiff.ValueAt(objectOf(original).Object, f.Path)
				if listed = listed || ours != nil; fielddiff.Covers(now, ours) || sameQuantity(now, ours) {
					return true
				}
			}
		}
		if slices.Contains(restored, f.DigestIn(live.Object)) {
			return true
		}
		return !listed || f.Made || f.Path[0] == ".stringData" || strings.Contains(f.Path[len(f.Path)-1], "meta.helm.sh/")
	})
	if len(theirs) > 0 {
		u.hold(target).Warn("left fields that someone has set since", fmt.Sprint(len(theirs), " of them"))
		wanted.Object = fielddiff.PutBack(wanted.Object, theirs)
	}
}

// sameQuantity recognises 1000m as the API server stores it, which is 1.
func sameQuantity(a, b any) bool {
	x, errX := apiresource.ParseQuantity(fmt.Sprint(a))
	y, errY := apiresource.ParseQuantity(fmt.Sprint(b))
	return errX == nil && errY == nil && x.Equal(y)
}
