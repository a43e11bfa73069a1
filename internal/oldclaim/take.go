package claim

import next "github.com/cfnkube/cfnkube/internal/claim"

// Bid is what a resource knows about a thing that its new properties name.
type Bid struct {
	Exists bool
	// Listed says that the resource had the thing before this event.
	Listed bool
	// Unlisted says that it did not, whatever Helm's annotations have suggested.
	Unlisted bool
	// Labelled says that the thing carries the mark by which CDK's handler knew it as this resource's.
	Labelled bool
	// MayAdopt is the leave of the new properties to take what exists, and MightHaveAdopted of the old.
	MayAdopt, MightHaveAdopted bool
	// Tentative says that a rollback must know whether the event finished, which it will say by [Record.Settle].
	Tentative bool
}

// Hold is how a resource comes to have a thing.
type Hold = next.Hold

// The holds.
const (
	Made Hold = iota
	Held
	Adopted
)

// Taken refuses a thing that exists. A type adds its remedy.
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

// Take claims a thing for the actor, and says how and why it may. Its error is a [Taken].
func (r *Record) Take(a Actor, bid Bid) (hold Hold, why string, err error) {
	if a.release != "" && r.heldByMarkAlone(a) {
		// That release is about to lose its annotations, and must not lose its hold.
		r.Claims = append(r.Claims, Claim{Resource: releasePrefix + r.marked, ID: r.marked, Place: a.Place})
		if !r.copiedFrom(Actor{}.ForRelease(r.marked)) {
			r.Adopted, r.Original = false, nil // it needed no claim, so it made the object
		}
	}
	note, unclaimed, had := r.ReleaseBy(a), len(r.Claims) == 0, bid.Listed
	switch hold = Held; {
	case !bid.Exists:
		hold, why = Made, "it does not exist"
	case r.Claims.Of(a) != nil:
		had, why = !bid.Unlisted || len(r.Claims.Of(a).Requests) > 0, "this resource has claimed it"
	case note != nil && note.Properties == a.Properties:
		if why = "these properties let go of it"; unclaimed || !note.Adopted {
			r.Adopted = note.Adopted
		}
	case r.copiedFrom(a):
		r.Adopted = r.Adopted || unclaimed
		hold, why = Adopted, "it is a copy of one that this resource claimed elsewhere"
	case note == nil && a.MadeByCDK() && (bid.Listed || bid.Labelled && a.MayGoBack()):
		r.Adopted, had, why = false, true, "CDK's handler made it for this resource"
	case bid.Listed:
		// With the claim went whether the thing was adopted. If it could have been, it is kept.
		r.Adopted = r.Adopted || unclaimed && (bid.MightHaveAdopted || note != nil || a.Aim == Back || a.Aim == Undo)
		why = "this resource had it, and its claim was lost"
	case bid.MayAdopt:
		r.Adopted = r.Adopted || unclaimed
		hold, why = Adopted, "it exists, and the properties allow taking it"
	case a.GoesBack():
		r.Adopted = r.Adopted || unclaimed
		hold, why = Adopted, "these properties had it, though it shows no trace of them"
	default:
		return hold, "", Taken{r.Others(a), a.StackID}
	}
	shared := bid.Exists && (r.mayServeOthers(a) || r.awaited(a))
	if r.Stamp(a); !had && (bid.Exists || bid.Tentative) {
		r.Claims.Of(a).Gain = &Gain{At: a.Arrived.Unix(), Shared: shared, Open: bid.Tentative}
	}
	r.Overwritten(a)
	return hold, why, nil
}
