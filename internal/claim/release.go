package claim

import (
	"cmp"
	"slices"
	"strings"

	"github.com/cfnkube/cfnkube/pkg/cfnresponse"
)

// A Helm release holds the objects that it lists. Helm's annotations say so, and most objects need no more.
// One that the release has taken also gets a claim, under a name that no logical id can be.
const releasePrefix = "release "

// ForRelease returns the actor under which a release, given as NAMESPACE/NAME, holds objects in the event.
func (a Actor) ForRelease(name string) Actor {
	a.release, a.LogicalResourceID, a.ID = name, releasePrefix+name, name
	a.RequestType, a.CleanUp = cfnresponse.Update, false
	return a
}

// Release is empty unless the actor is a release.
func (a Actor) Release() string { return a.release }

func (c Claim) release() string {
	name, _ := strings.CutPrefix(c.Resource, releasePrefix)
	if name == c.Resource {
		return ""
	}
	return name
}

// Mark tells the record which release the object's annotations name. One that has let go of it holds nothing.
func (r *Record) Mark(release string) {
	if release != "" && r.NoteBy(Actor{}.ForRelease(release)) == nil {
		r.marked = release
	}
}

// Forgot reports whether a release that once lost its annotations to another has gone since. Putting them back would pass for its hold.
func (r Record) Forgot(release string) bool {
	a := Actor{}.ForRelease(release)
	return release != "" && r.Claims.Of(a) == nil && r.NoteBy(a) == nil
}

// Release names the release that Helm's annotations should name, or is empty if none holds the object.
func (r Record) Release() string {
	name := ""
	for _, c := range r.Claims {
		name = cmp.Or(c.release(), name)
	}
	return cmp.Or(r.marked, name)
}

// markedByAnother reports whether a release other than this one, which is "" for a manifest, holds the object by its annotations.
func (r Record) markedByAnother(release string) bool { return r.marked != "" && r.marked != release }

// heldByMarkAlone reports whether that release has no claim beside them.
func (r Record) heldByMarkAlone(a Actor) bool {
	return r.markedByAnother(a.release) && r.Claims.Of(Actor{}.ForRelease(r.marked)) == nil
}

// Others returns the holders beside the actor.
func (r Record) Others(a Actor) Claims {
	others := slices.DeleteFunc(slices.Clone(r.Claims), func(c Claim) bool { return c.belongsTo(a) })
	if r.heldByMarkAlone(a) {
		others = append(others, Claim{Resource: releasePrefix + r.marked})
	}
	return others
}

// Releases names the releases that hold the object without a claim that names their stack.
func (r Record) Releases(a Actor) (names []string) {
	for _, c := range r.Others(a) {
		if c.Stack == "" {
			names = append(names, c.release())
		}
	}
	return names
}

// SharedWithManifest reports whether a manifest other than the actor's claims the object.
func (r Record) SharedWithManifest(a Actor) bool {
	return slices.ContainsFunc(r.Others(a), func(c Claim) bool { return c.release() == "" })
}
