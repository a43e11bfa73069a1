package claim

import (
	"slices"
	"strings"
)

// Bid is what a resource knows about a thing that its new properties name.
type Bid struct {
	Exists bool
	// Had says that the resource had the thing before this event.
	Had bool
	// Unlisted says that a release did not, whatever Helm's annotations have suggested.
	Unlisted bool
	// Labelled says that the thing carries the mark by which CDK's handler knew it as this resource's.
	Labelled bool
	// Neighbour is as in [Terms].
	Neighbour bool
	// MayAdopt is the leave of the new properties to take what exists, and MightHaveAdopted of the old.
	MayAdopt, MightHaveAdopted bool
	// Provisional makes the claim on a new thing so, as that on one which is taken always is: see [Record.Settle].
	Provisional bool
}

// Hold is how a resource comes to have a thing.
type Hold int

// The holds.
const (
	Made Hold = iota
	Held
	Adopted
)

// Taken refuses a thing that exists. A type adds its remedy, or in a return leaves the thing with a warning.
type Taken struct {
	By Claims
	// Stack is the id of the stack that wants the thing.
	Stack string
}

func (t Taken) Error() string {
	if len(t.By) == 0 {
		return "already exists"
	}
	if t.By.OfNamesake(t.Stack) {
		return "already exists, claimed by " + t.By.String() + ", a deleted stack that had this one's name and left it behind " +
			"(once it is taken over, only DeleteAdopted overrides that claim)"
	}
	return "already exists, claimed by " + t.By.String()
}

// OfNamesake reports whether one of the claims is of a deleted stack that had this one's name. No two of one name exist at once.
func (cs Claims) OfNamesake(stackID string) bool {
	return slices.ContainsFunc(cs, func(c Claim) bool { return c.Stack != stackID && nameIn(c.Stack) == nameIn(stackID) })
}

// nameIn is a stack's id without its UUID.
func nameIn(stackID string) string {
	if end := strings.LastIndex(stackID, "/"); end > 0 {
		return stackID[:end]
	}
	return stackID
}

// Take claims a thing for the actor, and says how and why it may. Its error is a [Taken], or [ErrOvertaken].
func (r *Record) Take(a Actor, bid Bid) (hold Hold, why string, err error) {
	if r.Fenced(a) {
		return Held, "", ErrOvertaken
	}
	if a.release != "" && r.heldByMarkAlone(a) {
		r.claimForMarked(a)
	}
	had := r.had(a, bid)
	if hold, why, err = r.admit(a, bid); err != nil {
		return hold, why, err
	}
	shared := bid.Exists && (r.mayServeOthers(a) || len(r.givers(a)) > 0)
	r.Stamp(a)
	if !had && (bid.Exists || bid.Provisional) {
		r.Claims.Of(a).Takeover = &Takeover{At: a.Now(), Shared: shared, Open: true}
	}
	r.Overwritten(a)
	return hold, why, nil
}

// claimForMarked gives a claim to the release that is about to lose its annotations, and must not lose its hold.
func (r *Record) claimForMarked(a Actor) {
	r.Claims = append(r.Claims, Claim{Resource: releasePrefix + r.marked, ID: r.marked, Place: a.Place})
	if !r.CopiedFrom(Actor{}.ForRelease(r.marked)) {
		r.Adopted, r.Original = false, nil // it needed no claim, so it made the object
	}
}

// had reports whether the thing is the actor's already, so that writing it is no take-over.
func (r Record) had(a Actor, bid Bid) bool {
	if mine := r.Claims.Of(a); mine != nil {
		return !bid.Unlisted || mine.Stack != ""
	}
	return bid.Had || bid.Exists && r.madeByCDKFor(a, bid)
}

func (r Record) madeByCDKFor(a Actor, bid Bid) bool {
	if !a.MadeByCDK() || r.NoteBy(a) != nil || r.CopiedFrom(a) {
		return false
	}
	return bid.Had || bid.Labelled && a.Returning
}

// admit decides whether the actor may have the thing, and whether that counts as adopted from now on.
func (r *Record) admit(a Actor, bid Bid) (_ Hold, why string, _ error) {
	note, unclaimed := r.NoteBy(a), len(r.Claims) == 0
	switch {
	case !bid.Exists:
		return Made, "it does not exist", nil
	case r.Claims.Of(a) != nil:
		return Held, "this resource has claimed it", nil
	case note != nil && note.undoneBy(a):
		if unclaimed || !note.Adopted {
			r.Adopted = note.Adopted
		}
		return Held, "this resource had let go of it", nil
	case r.madeByCDKFor(a, bid):
		r.Adopted = false
		return Held, "CDK's handler made it for this resource", nil
	case bid.Had && !r.CopiedFrom(a):
		// With the claim went whether the thing was adopted. If it could have been, it is kept.
		r.Adopted = r.Adopted || unclaimed && (bid.MightHaveAdopted || note != nil)
		return Held, "this resource had it, and its claim was lost", nil
	case r.CopiedFrom(a):
		why = "it is a copy of one that this resource claimed in another cluster"
	case bid.MayAdopt:
		why = "it exists, and the properties allow taking it"
	case a.Returning && (note != nil || bid.Neighbour || r.Claims.InStack(a.StackID)):
		why = "these properties had it, and it has stayed in the stack"
	default:
		return Held, "", Taken{r.Others(a), a.StackID}
	}
	r.Adopted = r.Adopted || unclaimed
	return Adopted, why, nil
}
