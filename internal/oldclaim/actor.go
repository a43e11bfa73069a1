// Package claim decides who owns a thing. It is pure: each resource type stores the records itself.
// docs/ownership.md describes the rules, and docs/formats.md the stored format.
package claim

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"regexp"
	"strings"

	"github.com/cfnkube/cfnkube/pkg/cfnresponse"
)

// Actor is a resource acting on one event.
type Actor struct {
	cfnresponse.Event
	// ID is the physical id that its claims carry. Empty, it matches any claim of the resource, which
	// is all that a Delete can go by when CloudFormation invented the id.
	ID string
	// Properties and OldProperties are digests of the event's.
	Properties, OldProperties string
	// Aim is set by [Actor.AimAt], and Course by [Actor.Orient].
	Aim    Aim
	Course Course
	// Blind says that no claim recorded its properties, so that Course is a guess.
	Blind bool
	// Gentle says that it only takes its own work back, and leaves the fields that anyone has set since.
	Gentle bool
	// Place is where the thing at hand is: see [Actor.At].
	Place string
	// release is set where a Helm release acts, as the holder of its objects.
	release string
	// deleting says that the resource gives up all that it has at the target, and sweeps that it is a [Sweeper].
	deleting, sweeps bool
	// departed says that an earlier delivery of a move has left the old target, where anything may be by now.
	departed bool
	// revives is the id of an earlier life that a move takes up again.
	revives string
	// afterUpdates says that the event is CloudFormation's own Delete, which comes after all the Updates of a rollback.
	afterUpdates bool
	// recent is the resource's freshest claim, which hands its memory on to all that the event writes.
	recent Claim
}

// Writer is the actor for a Create or an Update.
func Writer(event cfnresponse.Event) Actor {
	a := Actor{Event: event, ID: event.PhysicalResourceID, Properties: PropertiesDigest(event.ResourceProperties)}
	if event.RequestType == cfnresponse.Update {
		a.OldProperties = PropertiesDigest(event.OldResourceProperties)
	}
	return a
}

var bareUUID = regexp.MustCompile(`^(?i)[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$`)

// MadeByCDK reports whether the actor has the id that CDK's own handler left.
func (a Actor) MadeByCDK() bool { return bareUUID.MatchString(a.ID) }

func (a Actor) request() string    { return Digest(a.RequestID) }
func (a Actor) invocation() string { return Digest(a.InvocationID) }

// Key stands for this life of the resource, without naming it.
func (a Actor) Key() string { return a.keyWith(a.ID) }

func (a Actor) keyWith(id string) string {
	if a.release != "" {
		return Digest(a.release)
	}
	return Digest(a.StackID, a.LogicalResourceID, id)
}

// Digest is a short, stable stand-in for a list of strings.
func Digest(parts ...string) string {
	sum := sha256.Sum256([]byte(strings.Join(parts, "\n")))
	return hex.EncodeToString(sum[:6])
}

// PropertiesDigest recognises a set of properties when it returns, whatever the order of its keys.
func PropertiesDigest(raw json.RawMessage) string {
	var tree any
	if json.Unmarshal(raw, &tree) == nil {
		raw, _ = json.Marshal(tree)
	}
	return Digest(string(raw))
}

const idPrefix = "cfnkube:"

// NewID issues the physical id for a target. Every delivery of the event gets the same one.
func NewID(event cfnresponse.Event, target string) string {
	return idPrefix + target + ":" + Digest(event.StackID, event.LogicalResourceID, event.RequestID)
}

// TargetOf returns the target for which NewID issued id, or "" if it did not.
func TargetOf(id string) string {
	rest, ok := strings.CutPrefix(id, idPrefix)
	if end := strings.LastIndex(rest, ":"); ok && end > 0 {
		return rest[:end]
	}
	return ""
}

// Deleter is the actor for a Delete event.
func Deleter(event cfnresponse.Event) Actor {
	a := Actor{Event: event, ID: event.PhysicalResourceID, deleting: true, afterUpdates: !event.CleanUp}
	if event.FailedCreate != "" || !a.MadeByCDK() && TargetOf(a.ID) == "" {
		a.ID = ""
	}
	return a
}

// Sweeper is the actor that clears away what a failed change of target wrote, under whatever id.
func Sweeper(event cfnresponse.Event) Actor { return Actor{Event: event, deleting: true, sweeps: true} }
