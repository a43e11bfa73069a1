package addon

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	claim "github.com/cfnkube/cfnkube/internal/oldclaim"
)

// Tags have no version to make a write conditional on, so each claim is a tag of its own, which only
// its resource writes. docs/addon.md describes the format.
const (
	claimPrefix = "cfnkube:claim:"
	// notePrefix begins the tag that a resource leaves while others have claims. It holds nothing, and its own claim overrides it.
	notePrefix    = "cfnkube:released:"
	formatVersion = "1"
	failedMark    = "-"
	// mostPassed is how many requests that changed nothing here a tag recalls.
	mostPassed = 3
)

// ledger is what an add-on's tags say about who owns it, as one resource sees them.
type ledger struct {
	claim.Record
	actor claim.Actor
	// key is that of the actor's own tag, which also holds the rest.
	key string
	// current is the properties last written, and previous those before.
	current, previous memo
	// judged says that the latest request succeeds only if the add-on becomes healthy.
	judged bool
	// undoing says that it is the rollback of a request that failed.
	undoing bool
	// returning says that it goes back to the previous properties.
	returning bool
	// updating says that it has to start an update, once the claim is written.
	updating bool
	// took says that it has changed an add-on that it took over, and from whom.
	took string
	// copied says that the add-on came with the resource's claim from another place.
	copied bool
	// passed are requests that have ended without changing the add-on. With no claim, they are the note.
	passed claim.Claim
	// notes are the keys of all notes.
	notes []string

	// These say how things stood when the tags were read. failed is about the actor's event, and
	// lastFailed about the latest that its claim had seen.
	delivery           claim.Delivery
	failed, lastFailed bool
	// claimSufficed says that the latest request is known to have had nothing to write after its claim.
	claimSufficed bool
}

// The values of ledger.took.
const (
	fromNobody = "1"
	fromHolder = "2"
)

// memo ties the digest of a set of properties to the version that ran under them.
type memo struct{ properties, version string }

func (m memo) String() string { return strings.TrimSuffix(m.properties+":"+m.version, ":") }

func parseMemo(text string) (m memo) {
	m.properties, m.version, _ = strings.Cut(text, ":")
	return m
}

// claimKey is decided by its digests. The names after them are for people, and may be cut short.
func claimKey(a claim.Actor) string {
	key := []rune(claimPrefix + claim.Digest(a.StackID) + ":" + claim.Digest(a.LogicalResourceID) + ":" +
		notInTag.ReplaceAllString(stackName(a.StackID)+"/"+a.LogicalResourceID, "_"))
	return string(key[:min(len(key), maxTagKey)])
}

func noteKey(a claim.Actor) string { return notePrefix + claim.Digest(a.StackID, a.LogicalResourceID) }

func stackName(id string) string {
	if parts := strings.Split(id, "/"); len(parts) == 3 {
		return parts[1]
	}
	return id
}

func parseFields(value string) map[string]string {
	fields := map[string]string{}
	for _, field := range strings.Fields(value) {
		name, value, _ := strings.Cut(field, "=")
		fields[name] = value
	}
	return fields
}

// readLedger reads the claims on the add-on that has the given physical id. had says that the resource is known to have had it.
func readLedger(tags map[string]string, actor claim.Actor, id string, had bool) (*ledger, error) {
	l, joinedSince := &ledger{actor: actor, key: claimKey(actor)}, false
	for _, key := range slices.Sorted(maps.Keys(tags)) {
		if strings.HasPrefix(key, notePrefix) {
			l.notes = append(l.notes, key)
		}
		rest, ok := strings.CutPrefix(key, claimPrefix)
		if !ok {
			continue
		}
		fields := parseFields(tags[key])
		readable := fields["v"] == formatVersion
		// A claim that cannot be read still holds the add-on, and may be an adoption.
		l.Adopted = l.Adopted || fields["a"] != "" || !readable
		switch {
		case key != l.key && readable && fields["l"] != "" && fields["l"] != actor.Place:
			l.Adopted = true // it came with the add-on, and holds nothing
		case key != l.key:
			l.Claims, joinedSince = append(l.Claims, foreignClaim(rest, actor)), joinedSince || fields["l"] != ""
		case !readable:
			return nil, fmt.Errorf("its tag %s is not a claim of format version %s: use the release that wrote it, or remove the tag",
				key, formatVersion)
		default:
			l.readOwn(fields, id, had)
		}
	}
	// The first release did not say what it had left to do, but any tag of a later one came after it.
	if mine := l.mine(); mine != nil {
		l.claimSufficed = !l.updating && (mine.Place != "" || joinedSince || len(l.notes) > 0)
	}
	if note := parseFields(tags[noteKey(actor)]); l.mine() == nil && note["v"] == formatVersion && note["l"] == actor.Place {
		l.passed = parseRequests(note["x"])
	}
	if slices.Contains(l.passed.Requests, claim.Digest(actor.RequestID)) {
		_, l.failed = actor.Delivered(&l.passed)
		l.delivery = claim.Late
	}
	return l, nil
}

func foreignClaim(key string, actor claim.Actor) claim.Claim {
	stackDigest, rest, _ := strings.Cut(key, ":")
	_, names, _ := strings.Cut(rest, ":")
	stack, resource, whole := strings.Cut(names, "/")
	if end := strings.LastIndex(actor.StackID, "/"); stackDigest == claim.Digest(actor.StackID) {
		stack = actor.StackID
	} else if whole && end > 0 && stack == stackName(actor.StackID) {
		stack = actor.StackID[:end+1] + stackDigest // another life of the actor's stack
	}
	if len(claimPrefix+key) >= maxTagKey {
		resource += "..." // what is left of the name could be the actor's own
	}
	return claim.Claim{Stack: stack, Resource: cmp.Or(resource, "a resource")}
}

func (l *ledger) readOwn(fields map[string]string, id string, had bool) {
	c := parseRequests(fields["r"])
	c.Stack, c.Resource, c.Invocation, c.Place = l.actor.StackID, l.actor.LogicalResourceID, fields["i"], fields["l"]
	c.Issued, _ = strconv.ParseInt(fields["d"], 36, 64)
	// The first release recorded no place, but the properties name one.
	own := claim.Record{Claims: claim.Claims{c}}
	if own.Localize(l.actor, had || parseMemo(fields["c"]).properties == l.actor.Properties); len(own.Claims) == 0 {
		l.Adopted, l.Copied, l.copied = true, own.Copied, true
		return
	}
	if c.ID = id; fields["e"] != "" {
		c.Prior = id
	}
	l.current, l.previous = parseMemo(fields["c"]), parseMemo(fields["p"])
	c.Properties, c.Previous = l.current.properties, l.previous.properties
	l.Claims = append(l.Claims, c)
	l.delivery, l.failed = l.actor.Delivered(&c)
	l.lastFailed, l.passed = strings.HasSuffix(fields["r"], failedMark), parseRequests(fields["x"])
	l.judged, l.undoing, l.returning = fields["j"] != "", fields["u"] != "", fields["b"] != ""
	l.updating, l.took, l.copied = fields["w"] != "", fields["t"], fields["o"] != ""
}

func parseRequests(text string) (c claim.Claim) {
	for request := range strings.FieldsFuncSeq(text, func(r rune) bool { return r == '.' }) {
		request, failed := strings.CutSuffix(request, failedMark)
		if c.Requests = append(c.Requests, request); failed {
			c.Failed = append(c.Failed, request)
		}
	}
	return c
}

// withRequests adds a claim's requests to a tag's value as a field. Where there is too little room, the oldest go.
func withRequests(text, name string, c claim.Claim, room int) string {
	requests := slices.Clone(c.Requests)
	for i, request := range requests {
		if slices.Contains(c.Failed, request) {
			requests[i] += failedMark
		}
	}
	for len(requests) > 1 && len(text+" "+name+"="+strings.Join(requests, ".")) > room {
		requests = requests[1:]
	}
	return text + " " + name + "=" + strings.Join(requests, ".")
}

// mine is the actor's claim, or nil.
func (l *ledger) mine() *claim.Claim { return l.Claims.Of(l.actor) }

// saved is the change of tags that stores the actor's claim.
func (l *ledger) saved() tagChange { return tagChange{set: map[string]string{l.key: l.value()}} }

// passBy records that the actor's event has ended without changing the add-on.
func (l *ledger) passBy(failed bool) {
	if l.passed.Witness(l.actor); failed {
		l.passed.Failed = append(l.passed.Failed, claim.Digest(l.actor.RequestID))
	}
}

// recalls reports whether the actor's claim, which must exist, has the digest of a request.
func (l *ledger) recalls(request string) bool {
	return slices.Contains(l.mine().Requests, request) || slices.Contains(l.passed.Requests, request)
}

// failEarlier records that the request before the actor's has failed.
func (l *ledger) failEarlier() {
	if c := l.mine(); len(c.Requests) > 1 {
		c.Failed = append(c.Failed, c.Requests[len(c.Requests)-2])
	}
}

// inherit gives a claim that the event has just made the requests that the resource's note, or its claim elsewhere, recalls.
func (l *ledger) inherit(former *ledger) {
	earlier := l.passed
	if l.passed = (claim.Claim{}); former != nil && former.mine() != nil {
		earlier.Requests = slices.Concat(earlier.Requests, former.passed.Requests, former.mine().Requests)
		earlier.Failed = slices.Concat(earlier.Failed, former.passed.Failed, former.mine().Failed)
	}
	c := l.mine()
	earlier.Requests = slices.DeleteFunc(earlier.Requests, func(request string) bool { return slices.Contains(c.Requests, request) })
	c.Requests, c.Failed = append(earlier.Requests, c.Requests...), append(earlier.Failed, c.Failed...)
}

// trace returns the tag that recalls the actor's requests: its claim, or else its note.
func (l *ledger) trace() (key, value string) {
	if l.mine() != nil {
		return l.key, l.value()
	}
	return noteKey(l.actor), withRequests("v="+formatVersion+" l="+l.actor.Place, "x", l.passed, maxTagValue)
}

// value encodes the actor's claim.
func (l *ledger) value() string {
	c := l.mine()
	flag := map[bool]string{true: "1"}
	text := "v=" + formatVersion
	for _, field := range []pair{
		{"a", flag[l.Adopted]}, {"e", flag[c.Prior != ""]}, {"j", flag[l.judged]}, {"u", flag[l.undoing]}, {"b", flag[l.returning]},
		{"w", flag[l.updating]}, {"o", flag[l.copied]}, {"t", l.took}, {"l", c.Place},
		{"d", strings.TrimPrefix(strconv.FormatInt(c.Issued, 36), "0")}, {"i", c.Invocation},
		{"c", l.current.String()}, {"p", l.previous.String()},
	} {
		if field.value != "" {
			text += " " + field.key + "=" + notInTag.ReplaceAllString(field.value, "_")
		}
	}
	if passed := l.passed; len(passed.Requests) > 0 {
		const forOneRequest = len(" r=0123456789ab-")
		passed.Requests = passed.Requests[max(0, len(passed.Requests)-mostPassed):]
		if longer := withRequests(text, "x", passed, maxTagValue-forOneRequest); len(longer) <= maxTagValue-forOneRequest {
			text = longer
		}
	}
	return withRequests(text, "r", *c, maxTagValue)
}

// copiedClaim takes the place of the claim that came with the add-on, once the resource has let go.
const copiedClaim = "v=" + formatVersion + " a=1 l=elsewhere r="
