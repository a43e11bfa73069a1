package model

import (
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/stretchr/testify/require"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/cfnkube/cfnkube/internal/sandbox/cfn"
)

// theirPrefix begins each value that another party writes during a history.
const theirPrefix = "x"

// meddling is something that another party does to a thing.
type meddling struct {
	reaches func(h *history, th thing) bool
	// do returns what the oracle must learn. v is a fresh value.
	do func(h *history, th thing, v string) (learn func(), err error)
}

var meddlings = map[string]meddling{
	"labelled":              {func(_ *history, th thing) bool { return th.kind != addon }, (*history).label},
	"overwrote":             {(*history).isWritable, (*history).overwrite},
	"updated, as a holder":  {(*history).isNeighbours, (*history).updateNeighbour},
	"re-created":            {(*history).mayLoseRecord, (*history).recreate},
	"stripped":              {func(h *history, th thing) bool { return th.ordinary() && h.mayLoseRecord(th) }, (*history).strip},
	"unrecorded":            {(*history).mayLoseRelease, (*history).deleteRecord},
	"deleted the ledger of": {func(h *history, th thing) bool { return len(h.ledgersOf(th)) > 0 }, (*history).deleteLedger},
	"restored":              {func(_ *history, th thing) bool { return th.ordinary() }, (*history).restoreInPlace},
	"copied":                {func(_ *history, th thing) bool { return th.ordinary() }, (*history).copyAway},
}

var (
	// handEdits may come at any time, and tamperings only as a deployment's rare fault.
	handEdits  = []string{"labelled", "overwrote", "overwrote", "overwrote", "updated, as a holder"}
	tamperings = []string{"re-created", "stripped", "unrecorded", "deleted the ledger of", "restored", "copied"}
)

// meddleSometimes has another party edit a thing one time in so many, and tamper with one if that is due.
func (h *history) meddleSometimes(odds int) {
	if h.servedBy != "" {
		return
	}
	if h.oneIn(odds) {
		h.meddle(pick(h.dice, handEdits))
	}
	if h.strikes(tampering) {
		h.meddle(pick(h.dice, tamperings))
	}
}

// meddle picks a thing that a template lists.
func (h *history) meddle(what string) {
	things := where(allThings, func(th thing) bool {
		return h.last.has(th) && th != h.plan.frozen && (h.inForce.lists(th) || h.round.next.lists(th)) && meddlings[what].reaches(h, th)
	})
	if len(things) == 0 {
		return
	}
	th := pick(h.dice, things)
	learn, err := meddlings[what].do(h, th, h.fresh(theirPrefix))
	require.NoError(h, err)
	learn()
	h.notice(what, th)
}

func (h *history) notice(what string, th thing) {
	now := h.observe(h)
	h.logf("  someone %s %v%s", what, th, changes(h.last, now))
	h.tally["someone "+what]++
	h.last = now
}

// reuseName has another party make an object under a name that the stack has given up, and that a revert would want again.
func (h *history) reuseName() {
	free := where(allThings, func(th thing) bool {
		return th.ordinary() && h.other.lists(th) && !h.inForce.lists(th) && !h.last.has(th)
	})
	if len(free) == 0 {
		return
	}
	th := pick(h.dice, free)
	_, err := h.makeForeign(th)
	require.NoError(h, err)
	delete(h.known, th)
	h.facts(th).fate = foreign
	h.notice("made", th)
}

// ledgersOf returns those of the manifests in force that list the thing.
func (h *history) ledgersOf(th thing) []ledger {
	return where(h.ledgers(h, h.stack.ID), func(l ledger) bool { return l.cluster == th.cluster && h.inForce.named(l.resource).lists(th) })
}

func (h *history) deleteLedger(th thing, _ string) (func(), error) {
	l := h.ledgersOf(th)[0]
	err := h.client(collection{l.cluster, "default", "configmaps"}).Delete(context.Background(), l.name, metav1.DeleteOptions{})
	return func() {
		h.forgetCopies(th)
		h.ledgerLost(l.resource)
	}, err
}

// meddler returns what another party does in the middle of an event, to a thing that the resource holds.
func (h *history) meddler(request cfn.Event, recreate bool) func() {
	what := "re-created"
	if !recreate {
		what = pick(h.dice, []string{"labelled", "overwrote"})
	}
	things := where(allThings, func(th thing) bool {
		_, held := h.holds[life{request.LogicalResourceID, request.PhysicalResourceID}][th]
		return held && h.last.has(th) && th != h.plan.frozen && meddlings[what].reaches(h, th)
	})
	if len(things) == 0 {
		return nil
	}
	th, v := pick(h.dice, things), h.fresh(theirPrefix)
	return func() {
		h.meddling.Lock()
		defer h.meddling.Unlock()
		learn, err := meddlings[what].do(h, th, v)
		if apierrors.IsNotFound(err) || apierrors.IsAlreadyExists(err) {
			return // the function was quicker
		}
		h.delivery.meddled = append(h.delivery.meddled, func() {
			h.logf("    meanwhile someone %s %v (%s)", what, th, v)
			require.NoError(h, err)
			learn()
		})
	}
}

func (h *history) label(th thing, v string) (func(), error) {
	uid, err := h.merge(h.collectionOf(th), th.name, object{"metadata": object{"labels": object{"theirs": v}}})
	return func() { h.facts(th).marked = uid }, err
}

func (h *history) isWritable(th thing) bool {
	return th.ordinary() || th.kind == patch || th.kind == chart
}

// overwrite sets a field that templates set too.
func (h *history) overwrite(th thing, v string) (func(), error) {
	fields := object{"data": object{"v": v}}
	if th.kind == patch {
		fields = object{"metadata": object{"labels": object{"old": v}}}
	}
	_, err := h.merge(h.collectionOf(th), th.name, fields)
	return func() { h.overwritten(th, v) }, err
}

func (h *history) mayLoseRecord(th thing) bool {
	if th.kind == patch || !th.ordinary() {
		return th.kind == patch
	}
	// A resource whose Update has failed to drop it is about to have it again.
	shared := len(h.holders(th)) > 1 || len(h.inForce.listers(th)) > 1 || h.facts(th).neighbours
	inRelease := h.last.states[th].release != "" || len(h.last.installedWith(th)) > 0
	return !shared && !inRelease || !h.meets(claimMissing)
}

func (h *history) recreate(th thing, _ string) (func(), error) {
	if err := h.client(h.collectionOf(th)).Delete(context.Background(), th.name, metav1.DeleteOptions{}); err != nil {
		return nil, err
	}
	uid, err := h.makeForeign(th)
	return func() { h.forgetCopies(th); h.recreated(th, uid) }, err
}

func (h *history) strip(th thing, _ string) (func(), error) {
	_, err := h.merge(h.collectionOf(th), th.name, object{"metadata": object{"annotations": nil}})
	return func() { h.forgetCopies(th); h.recordLost(th) }, err
}

func (h *history) mayLoseRelease(th thing) bool {
	if th.kind != chart || len(h.holders(th)) == 0 {
		return false
	}
	ours := slices.Concat(h.inForce, h.round.next).listers(th)
	shared := slices.ContainsFunc(ours, func(s slot) bool { return len(s.objects()) > 0 || s.name != ours[0].name })
	return !shared && !h.facts(th).neighbours || !h.meets(claimMissing)
}

// deleteRecord removes the Secret that has a release's claims.
func (h *history) deleteRecord(th thing, _ string) (func(), error) {
	secrets := h.client(collection{th.cluster, h.namespace, "secrets"})
	err := secrets.Delete(context.Background(), "cfnkube.release.v1."+th.name, metav1.DeleteOptions{})
	if apierrors.IsNotFound(err) {
		err = nil
	}
	return func() {
		h.forgetCopies(th)
		h.recordLost(th)
		for name := range h.facts(th).listedBy {
			h.ledgerLost(name)
		}
	}, err
}

// restoreInPlace gives the object another uid and no field managers, and leaves the rest.
func (h *history) restoreInPlace(th thing, _ string) (func(), error) {
	c := h.collectionOf(th)
	obj, err := h.backUp(c, th.name)
	if err == nil {
		err = h.client(c).Delete(context.Background(), th.name, metav1.DeleteOptions{})
	}
	if err == nil {
		_, err = h.restore(c, obj)
	}
	return func() {}, err
}

// copyAway copies the object to a name that a template may list later.
func (h *history) copyAway(th thing, _ string) (func(), error) {
	free := where(allThings, func(to thing) bool {
		return to.ordinary() && to.cluster == th.cluster && !h.last.has(to) && !h.inForce.lists(to) && !h.round.next.lists(to)
	})
	if len(free) == 0 {
		return func() {}, nil
	}
	to := pick(h.dice, free)
	return func() { h.copied(th, to) }, h.copyObject(h.collectionOf(th), th.name, h.collectionOf(to), to.name)
}

func (h *history) copyObject(from collection, name string, to collection, newName string) error {
	obj, err := h.backUp(from, name)
	if err != nil {
		return err
	}
	if obj.SetName(newName); name != newName {
		// Whoever keeps CDK's label on a copy gives it to that resource, as with CDK's handler.
		labels := obj.GetLabels()
		maps.DeleteFunc(labels, func(key, _ string) bool { return strings.HasPrefix(key, pruneLabel) })
		obj.SetLabels(labels)
	}
	_, err = h.restore(to, obj)
	return err
}

// restoreElsewhere puts what a resource has into the other cluster, as from a backup.
func (h *history) restoreElsewhere(s slot) {
	for _, th := range where(s.things(), h.last.has) {
		to := thingNamed(1-th.cluster, th.name)
		switch {
		case th.kind == addon:
			box.AWS.RemoveAddon(h.clusterNames[to.cluster], to.name)
			box.AWS.PutAddon(h.clusterNames[to.cluster], box.AWS.Addon(h.clusterNames[th.cluster], th.name))
			h.copied(th, to)
			continue
		case th.kind == patch:
			require.NoError(h, h.client(h.collectionOf(to)).Delete(context.Background(), to.name, metav1.DeleteOptions{}))
		case h.last.has(to):
			continue // with an object that two resources share
		}
		require.NoError(h, h.copyObject(h.collectionOf(th), th.name, h.collectionOf(to), th.name))
		secrets := collection{th.cluster, h.namespace, "secrets"}
		for _, secret := range where(h.list(h, secrets), func(secret item) bool { return releaseOf(th.cluster, secret) == th }) {
			name := secret.Metadata.Name
			require.NoError(h, h.copyObject(secrets, name, collection{to.cluster, h.namespace, "secrets"}, name))
		}
		h.copied(th, to)
	}
	h.copies = where(h.copies, func(e event) bool { return e.next.kind != s.kind || s.hasObjects() }) // their records are overwritten
	now := h.observe(h)
	h.logf("someone restored the things of %s in the other cluster%s", s.name, changes(h.last, now))
	h.tally["someone restored a cluster"]++
	h.last = now
}

// renewCopiedTargets starts afresh each patch target that came from a backup, once nothing patches it.
func (h *history) renewCopiedTargets() {
	for _, th := range allThings {
		if th.kind == patch && h.facts(th).isCopy && !h.inForce.lists(th) {
			learn, err := h.recreate(th, "")
			require.NoError(h, err)
			learn()
			h.last = h.observe(h)
			delete(h.known, th)
		}
	}
}

// isNeighbours leaves out a release in which the stack has objects, since the neighbour's upgrade would rightly drop those.
func (h *history) isNeighbours(th thing) bool {
	ours := slices.Concat(h.inForce, h.round.next).listers(th)
	return h.facts(th).neighbours && th.name != "m5" && h.last.states[th].lists == "" &&
		!slices.ContainsFunc(ours, func(s slot) bool { return s.kind == chart && len(s.objects()) > 0 })
}

func (h *history) updateNeighbour(th thing, v string) (func(), error) {
	h.neighbours.listers(th)[0].values[th.name] = v
	return func() { h.overwritten(th, v) }, h.neighbour.Deploy(context.Background(), h.resources(h.neighbours)...)
}
