package addon

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/cfnkube/cfnkube/internal/claim"
	"github.com/cfnkube/cfnkube/internal/ledger"
)

// Tags have no version to make a write conditional on, so each claim is a tag of its own, which only its resource writes.
const (
	claimPrefix = "cfnkube:claim:"
	// notePrefix begins a tag that earlier releases left behind. It means nothing, and goes with the next change of tags.
	notePrefix = "cfnkube:released:"
)

// ownership is what an add-on's tags say about who holds it, as one resource sees them.
type ownership struct {
	claim.Record
	actor claim.Actor
	// key is that of the resource's own tag, and claimed says that the tag had a claim when it was read.
	key     string
	claimed bool
	history
}

// history is what the resource's own tag holds beside its claim.
type history struct {
	ledger ledger.Ledger
	// written is a digest of the properties last written.
	written string
	// versions has the version that goes with a digest of properties.
	versions map[string]string
	// updating says that EKS may have been given settings since the last event that succeeded.
	updating bool
	// given are fingerprints of the settings and tags of the properties in force, and of those written since.
	given []string
	// copied says that the add-on came with the resource's claim from another place.
	copied bool
}

// claimKey is decided by its digests. The names after them are for people, and may be cut short.
func claimKey(a claim.Actor) string {
	key := []rune(claimPrefix + claim.Digest(a.StackID) + ":" + claim.Digest(a.LogicalResourceID) + ":" +
		notInTag.ReplaceAllString(stackName(a.StackID)+"/"+a.LogicalResourceID, "_"))
	return string(key[:min(len(key), maxTagKey)])
}

func stackName(id string) string {
	if parts := strings.Split(id, "/"); len(parts) == 3 {
		return parts[1]
	}
	return id
}

// readOwnership reads the claims on the add-on that has the given physical id.
func readOwnership(tags map[string]string, actor claim.Actor, id string) (*ownership, error) {
	own := &ownership{actor: actor, key: claimKey(actor), history: history{versions: map[string]string{}}}
	for _, key := range slices.Sorted(maps.Keys(tags)) {
		rest, isClaim := strings.CutPrefix(key, claimPrefix)
		if !isClaim {
			continue
		}
		fields := parseFields(tags[key])
		readable := fields["v"] == formatVersion
		// A claim that cannot be read still holds the add-on, and may be an adoption.
		own.Adopted = own.Adopted || fields["a"] != "" || !readable
		switch {
		case key != own.key && readable && fields["l"] != "" && fields["l"] != actor.Place:
			own.Adopted = true // it came with the add-on, and holds nothing
		case key != own.key:
			own.Claims = append(own.Claims, foreignClaim(rest, actor))
		case !readable:
			return nil, fmt.Errorf("its tag %s is not a claim of format version %s: use the release that wrote it, or remove the tag",
				key, formatVersion)
		default:
			own.decode(fields, id)
		}
	}
	return own, nil
}

func foreignClaim(key string, actor claim.Actor) claim.Claim {
	stackDigest, rest, _ := strings.Cut(key, ":")
	_, names, _ := strings.Cut(rest, ":")
	stack, resource, whole := strings.Cut(names, "/")
	if end := strings.LastIndex(actor.StackID, "/"); stackDigest == claim.Digest(actor.StackID) {
		stack = actor.StackID
	} else if whole && end > 0 && stack == stackName(actor.StackID) {
		stack = actor.StackID[:end+1] + stackDigest // a deleted stack that had this one's name
	}
	if len(claimPrefix+key) >= maxTagKey {
		resource += "..." // what is left of the name could be the actor's own
	}
	return claim.Claim{Stack: stack, Resource: cmp.Or(resource, "a resource")}
}

// mine is the resource's claim, or nil.
func (own *ownership) mine() *claim.Claim { return own.Claims.Of(own.actor) }

// saved is the change of tags that stores the resource's claim and its history.
func (own *ownership) saved() tagChange {
	return tagChange{set: map[string]string{own.key: own.encode()}}
}
