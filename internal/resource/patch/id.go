package patch

import (
	"context"
	"errors"
	"path"
	"strings"

	"github.com/cfnkube/cfnkube/internal/claim"
	"github.com/cfnkube/cfnkube/internal/cluster/objectname"
	"github.com/cfnkube/cfnkube/internal/cluster/signin"
	"github.com/cfnkube/cfnkube/pkg/cfnresponse"
	"github.com/cfnkube/cfnkube/pkg/kube"
)

// address is a target as a physical id names it. The zero address is that of an id which names none.
type address struct{ cluster, kind, group, namespace, name string }

func addressIn(id string) (a address) {
	parts := strings.Split(claim.TargetOf(id), "/")
	if len(parts) < 3 {
		return a
	}
	a.cluster, a.name = parts[0], parts[len(parts)-1]
	a.kind, a.group, _ = strings.Cut(parts[1], ".")
	if len(parts) > 3 {
		a.namespace = parts[2]
	}
	return a
}

func (t *target) addressOf(ref kube.Ref) address {
	return address{t.cluster, ref.Kind, ref.Group, ref.Namespace, ref.Name}
}

func (t *target) address() address { return t.addressOf(t.ref) }

func (a address) object() objectname.Name {
	return objectname.Name{Type: strings.TrimSuffix(a.kind+"."+a.group, "."), Namespace: a.namespace, Name: a.name}
}

func (a address) String() string { return path.Join(a.cluster, a.object().Type, a.namespace, a.name) }

// mayBeNamedBy compares as much as can be compared without asking the cluster.
func (a address) mayBeNamedBy(p properties) bool {
	return a.cluster == p.Cluster && a.name == p.target.Name
}

// resolvesTo reports whether p names the object at an address, in whatever spelling.
func (t *target) resolvesTo(ctx context.Context, p properties, a address) (bool, error) {
	if !a.mayBeNamedBy(p) {
		return false, nil
	}
	ref, err := p.object().Find(ctx, t.Client)
	return err == nil && t.addressOf(ref) == a, err
}

// chooseID settles the physical id, and how the target has changed.
func (u *update) chooseID(ctx context.Context) error {
	oldElsewhere, err := u.oldIsElsewhere(ctx)
	if err != nil {
		return err
	}
	here, given := u.address(), addressIn(u.req.PhysicalResourceID)
	if u.ref.Kind == "" && !oldElsewhere && given.mayBeNamedBy(u.new) {
		here = given // the kind is no longer served, which is no move
	}
	u.actor = u.placed(u.actor)
	u.actor.Secrets = u.new.ResolveSecrets
	knownID := ""
	if _, mine := u.recordAsStored(u.actor).heldBy(u.actor); mine != nil {
		knownID = mine.ID
	}
	u.actor.ChooseID(here.String(), oldElsewhere, knownID)
	return nil
}

// oldIsElsewhere reports whether the old properties name another target, and not this one in another spelling.
func (u *update) oldIsElsewhere(ctx context.Context) (bool, error) {
	sameSpelling := u.old.Cluster == u.new.Cluster && u.old.object() == u.new.object()
	if u.req.RequestType == cfnresponse.Create || u.oldRefused || sameSpelling {
		return false, nil
	}
	same, err := u.resolvesTo(ctx, u.old, u.address())
	if errors.Is(err, kube.ErrNoKind) {
		return true, nil
	}
	return !same, err
}

// findByID reads the target that a physical id names, or else the one that p names. If p names another object, as after
// a failed move, it returns p without its apply patch, so that p does not pass for the properties that made the patch here.
func (t *target) findByID(ctx context.Context, clusters *signin.Clusters, id string, p properties) (properties, error) {
	given := addressIn(id)
	if given == (address{}) {
		return p, t.find(ctx, clusters, p)
	}
	there := p
	there.Cluster = given.cluster
	if err := t.connect(clusters, there); err != nil {
		return p, err
	}
	same, err := t.resolvesTo(ctx, p, given)
	switch {
	case same:
		return p, t.read(ctx, p.object()) // in the version that the patch was written for
	case errors.Is(err, kube.ErrNoKind): // as when that version is no longer served
	case err != nil:
		return p, err
	default:
		p.apply = nil
		if given.object().Type == "Secret" {
			p.restore = nil // its values belong to the other object
		}
	}
	return p, t.read(ctx, given.object())
}
