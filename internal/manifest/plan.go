package manifest

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/cfnkube/cfnkube/internal/claim"
	"github.com/cfnkube/cfnkube/internal/function"
	"github.com/cfnkube/cfnkube/pkg/cfnresponse"
	"github.com/cfnkube/cfnkube/pkg/kube"
)

// change is a Create or an Update, from its reads to its last write.
type change struct {
	handler
	req      function.Request
	actor    claim.Actor
	client   *kube.Client
	new, old properties
	items    []*item // what the new properties list
	dropped  []*item // what only the old ones list, and still exists
	// abandoned says that the old properties are those of a failed move to another cluster.
	abandoned bool
	// wrote says that some delivery of this event may have written.
	wrote atomic.Bool
}

// plan reads all that the event concerns, and settles the physical id.
func (h handler) plan(ctx context.Context, req function.Request, p properties) (*change, error) {
	c := &change{handler: h, req: req, new: p, actor: claim.Actor{Event: req.Event, ID: req.PhysicalResourceID}}
	var err error
	if c.client, err = h.clusters.Client(p.Access); err != nil {
		return nil, err
	}
	if req.RequestType == cfnresponse.Create {
		c.actor.ID = claim.NewID(req.Event, p.Cluster)
		c.items, err = locate(ctx, c.client, p.objects)
		return c, err
	}

	var oldErr error
	c.old, oldErr = decode(req, req.OldResourceProperties)
	if oldErr == nil && c.old.Cluster != p.Cluster {
		return c, c.planMove(ctx)
	}
	if c.items, err = locate(ctx, c.client, p.objects); err != nil {
		return nil, err
	}
	if oldErr != nil {
		// Those properties changed nothing, so this is their rollback, and lists what it did before.
		for _, it := range c.items {
			it.listedBefore = true
		}
		c.old.overwrite = p.overwrite
		return c, nil
	}
	c.dropped, err = locateOld(ctx, c.client, c.old.objects, c.items)
	return c, err
}

// check refuses, before any write, each object that the event may not have.
func (c *change) check() error {
	var errs []error
	for _, it := range c.items {
		if !terminating(it.live) {
			_, _, err := c.admit(it, it.live)
			errs = append(errs, err)
		}
	}
	return errors.Join(errs...)
}

// admit returns the record under which the event may write an object, and whether that adopts it.
func (c *change) admit(it *item, live *unstructured.Unstructured) (record claim.Record, adopts bool, err error) {
	if record, err = recordOf(it.ref, live); err != nil {
		return record, false, err
	}
	mine, release, unclaimed := record.Claims.Of(c.actor), record.ReleaseBy(c.actor), len(record.Claims) == 0
	switch {
	case live == nil:
	case mine != nil:
		if mine.Late(c.actor) {
			return record, false, fmt.Errorf("%s: a later event of this resource has written it", it.ref)
		}
	case release != nil && release.Properties == c.new.digest():
		if unclaimed {
			record.Adopted = release.Adopted
		}
	case release == nil && c.actor.MadeByCDK() && (it.listedBefore || labelled(live, c.new)):
		record.Adopted = false
	case it.listedBefore:
		// The claim was lost, and with it whether the object was adopted. If it could have been, keep it.
		if unclaimed {
			record.Adopted = c.old.overwrite || release != nil
		}
	case c.new.overwrite, c.req.CDKType() && c.req.RequestType == cfnresponse.Update:
		record.Adopted, adopts = record.Adopted || unclaimed, true
	case unclaimed:
		return record, false, fmt.Errorf("%s already exists; set Overwrite to true to adopt it, or give the object another name", it.ref)
	default:
		return record, false, fmt.Errorf("%s already exists, claimed by %s; set Overwrite to true to adopt it, or give the object another name", it.ref, record.Claims)
	}
	record.Stamp(c.actor)
	return record, adopts, nil
}

// carryOut applies the new objects, and only then lets go of the old.
func (c *change) carryOut(ctx context.Context) error {
	if done, err := c.replay(); done {
		return err
	}
	if err := c.check(); err != nil {
		return err
	}
	err := c.applyAll(ctx)
	if err == nil {
		err = c.prune(ctx)
	}
	if err != nil && c.wrote.Load() && c.req.RequestType == cfnresponse.Update {
		c.markFailed(ctx)
	}
	if err == nil && c.abandoned {
		c.clearAbandoned(ctx)
	}
	return err
}

// replay answers a late copy of an event as it was answered before, and changes nothing.
func (c *change) replay() (done bool, err error) {
	failed := false
	for _, it := range slices.Concat(c.items, c.dropped) {
		mine := it.claimOf(c.actor)
		done, failed = done || mine.Late(c.actor), failed || mine.HasFailed(c.actor)
		if mine.Latest(c.actor) {
			c.wrote.Store(true)
		}
	}
	if !done {
		return false, nil
	}
	c.req.Info(time.Now(), "ignored a late copy of an event")
	if failed {
		return true, errors.New("this request failed before, and later events have followed it")
	}
	return true, nil
}

// markFailed notes the failure on one object, best one that the rollback keeps. That tells a late
// copy how to answer, and the rollback which objects were never part of a finished Update.
func (c *change) markFailed(ctx context.Context) {
	claimed := slices.DeleteFunc(slices.Concat(c.dropped, c.items), func(it *item) bool {
		return it.claimOf(c.actor) == nil || terminating(it.live)
	})
	if len(claimed) == 0 {
		return
	}
	it := claimed[max(0, slices.IndexFunc(claimed, func(it *item) bool { return it.listedBefore || slices.Contains(c.dropped, it) }))]
	start := time.Now()
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	err := editRecord(ctx, c.client, it, func(record *claim.Record) {
		if mine := record.Claims.Of(c.actor); mine != nil {
			mine.MarkFailed(c.actor)
		}
	})
	if err != nil {
		c.req.Warn(start, "could not record the failure", "error", err.Error())
	}
}

// editRecord changes the claims on an object that exists, and nothing else about it.
func editRecord(ctx context.Context, client *kube.Client, it *item, edit func(*claim.Record)) error {
	return client.Reconcile(ctx, it.ref, it.live, func(live *unstructured.Unstructured) error {
		record, err := recordOf(it.ref, live)
		if live == nil || err != nil {
			return err
		}
		before := record.Encode()
		if edit(&record); record.Encode() != before {
			_, err = client.Annotate(ctx, it.ref, live, claim.ManifestAnnotation, record.Encode())
		}
		return err
	})
}
