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

func (a address) sameButForGroup(other address) bool {
	a.group = other.group
	return a == other
}

// mayBeNamedBy compares as much as can be compared without asking the cluster.
func (a address) mayBeNamedBy(p properties) bool {
	return a.cluster == p.Cluster && a.name == p.target.Name
}

// chooseID settles the physical id, and how the target has changed.
func (u *update) chooseID(ctx context.Context) error {
	oldElsewhere, err := u.oldIsElsewhere(ctx)
	if err != nil {
		return err
	}
	here, given := u.address(), addressIn(u.req.PhysicalResourceID)
	switch unresolved := u.ref.Kind == ""; {
	case unresolved && !oldElsewhere && given.mayBeNamedBy(u.new):
		here = given
	case given != here && given.sameButForGroup(here) && u.followGroup(ctx, u.req.PhysicalResourceID, !oldElsewhere):
		here = given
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
	switch {
	case u.req.RequestType == cfnresponse.Create, u.oldRefused:
		return false, nil
	case u.old.Cluster == u.new.Cluster && u.old.object() == u.new.object():
		return false, nil
	case u.ref.Kind == "" || !u.address().mayBeNamedBy(u.old):
		return true, nil
	}
	ref, err := u.old.object().Find(ctx, u.Client)
	if errors.Is(err, kube.ErrNoKind) {
		return true, nil
	}
	return u.addressOf(ref) != u.address(), err
}

// followGroup reports whether the target is the object that an id names under another API group, and if so lets the claims that
// were made under that name count. While both groups serve the kind, only the claim tells, and only if the template is unchanged.
func (t *target) followGroup(ctx context.Context, id string, unchanged bool) bool {
	former := addressIn(id)
	if !unchanged || !t.hasClaimWith(id) {
		if _, err := former.object().Find(ctx, t.Client); !errors.Is(err, kube.ErrNoKind) {
			return false
		}
	}
	t.formerly = former
	return true
}

func (t *target) hasClaimWith(id string) bool {
	r, err := parseRecord(t.annotation())
	if err != nil {
		return false
	}
	_, mine := r.heldBy(claim.Actor{Event: t.req.Event})
	return mine != nil && mine.ID == id
}

// findByID reads the target that a physical id names, or else the one that p names. It returns p without its patches
// if they are another object's, as those of a failed move are.
func (t *target) findByID(ctx context.Context, clusters *signin.Clusters, id string, p properties) (_ properties, err error) {
	given := addressIn(id)
	if given == (address{}) {
		return p, t.find(ctx, clusters, p)
	}
	named := given.mayBeNamedBy(p)
	p.Cluster = given.cluster
	if err = t.connect(clusters, p); err != nil {
		return p, err
	}
	if named {
		t.ref, err = p.object().Find(ctx, t.Client)
		switch {
		case errors.Is(err, kube.ErrNoKind): // as when the version in its name is no longer served
		case err != nil:
			return p, err
		case !given.sameButForGroup(t.address()):
			named = false
		default:
			t.live, err = t.Client.Get(ctx, t.ref)
			if err != nil || given == t.address() || t.followGroup(ctx, id, true) {
				return p, err
			}
		}
	}
	if !named {
		p.apply, p.restore = nil, nil
	}
	return p, t.read(ctx, given.object())
}
