package claim

import (
	"cmp"
	"slices"

	next "github.com/cfnkube/cfnkube/internal/claim"
)

// Terms say how a resource lets go of a thing.
type Terms struct {
	// Keep releases the thing even if it is the resource's own.
	Keep bool
	// Irreplaceable releases it where it would be deleted, since a rollback could not make it again.
	Irreplaceable bool
	// DeleteAdopted deletes it although it was adopted, or other stacks claim it.
	DeleteAdopted bool
	// Neighbour says that the release in the object's annotations may be of the same stack, which nothing overrides.
	Neighbour bool
	// Restore puts an adopted thing back as it was: see [Record.Owed].
	Restore bool
	// Failed says that the event which made the claim has failed.
	Failed bool
	// Unclaimed says that the thing counts as a CDK-made resource's own without a claim.
	Unclaimed bool
	// Properties, if set, is the digest of properties whose return may take the thing back.
	Properties string
	// Tentative is as in [Release], and takes the place of Properties.
	Tentative bool
	// MayAdopt says that those properties could adopt it anyway.
	MayAdopt bool
}

// Verdict is what to do with a thing that a resource lets go of.
type Verdict = next.Verdict

// The verdicts.
const (
	Leave  Verdict = iota // change nothing
	Save                  // store the changed record
	Delete                // delete the thing
)

// Drop ends the actor's hold, and says what becomes of the thing and why.
func (r *Record) Drop(a Actor, terms Terms) (verdict Verdict, why string) {
	var was Claim
	switch mine := r.Claims.Of(a); {
	case mine != nil:
		if was = *mine; !r.Claims.Withdraw(a) {
			return Leave, "another event of this resource has claimed it"
		}
		// A move writes under a new id. This claim is of a rollback that could not read its target, and passed for a move.
		r.Adopted = r.Adopted || a.sweeps && was.ID == a.PhysicalResourceID
	case r.copiedFrom(a) && r.marked != "" && r.marked == a.release:
		r.Adopted = r.Adopted || len(r.Claims) == 0 // only the annotations go, which would pass for a hold
	case !r.ownsUnclaimed(a, terms):
		return Leave, "this resource has no claim on it"
	case !terms.Keep:
		// It was the actor's own, so whoever has claimed it since is its heir.
		r.Adopted, r.Original = false, nil
		for _, heir := range r.Claims {
			if heir.Gain != nil {
				heir.Gain.Shared = true // which it could not see when it took the thing
			}
		}
	}
	if r.marked == a.release {
		r.marked = ""
	}

	holders := r.Others(a)
	if earlier := r.Claims.Of(a); earlier != nil {
		holders = append(holders, *earlier)
	}
	undoing := terms.Failed || was.Gain != nil && a.GoesBack()
	force := terms.DeleteAdopted && a.ID != "" && !undoing
	held := slices.ContainsFunc(holders, func(c Claim) bool { return !force || c.Stack == a.StackID || c.Stack == "" && terms.Neighbour })
	switch {
	case held:
		why = "it is claimed by " + holders.String()
	case terms.Keep:
		why = "it is to be kept"
	case r.Adopted && !force:
		why = "it was there before any claim"
	case r.givesBack(a, was, terms.Failed, undoing):
		why = "this undoes a take-over, so it stays for the holder that it came from"
	case terms.Irreplaceable:
		why = "a rollback could not make it again in the apiVersion that is served"
	default:
		return Delete, "this resource was its last holder"
	}
	r.leaveNote(a, was, terms, held)
	r.bequeath(a, terms)
	return Save, why
}

// ownsUnclaimed reports whether the thing is the actor's without a claim: one of a release, or one that CDK's handler made.
func (r Record) ownsUnclaimed(a Actor, terms Terms) bool {
	if r.copiedFrom(a) {
		return false
	}
	if a.release != "" {
		return r.marked == a.release
	}
	return terms.Unclaimed && !terms.Keep && a.MadeByCDK() && r.ReleaseBy(a) == nil
}

// givesBack reports whether a rollback drops what it took from another holder, whose own rollback may be yet to come.
func (r Record) givesBack(a Actor, was Claim, failed, undoing bool) bool {
	if a.deleting && !failed {
		// A rollback sends its Deletes after all its Updates, so only another Delete can be yet to come.
		return was.Gain != nil && was.Gain.Shared && was.Gain.recent(a) && r.awaitedByDelete()
	}
	if was.Gain != nil {
		return was.Gain.Shared && undoing && (!a.afterUpdates || !r.giversHaveReturned(a))
	}
	// A claim of the first release tells only that one Update has written it.
	return was.Properties == "" && was.Invocation == "" && len(was.Requests) == 1 && r.awaited(a)
}

// leaveNote records the actor's going wherever a later event will need to know of it.
func (r *Record) leaveNote(a Actor, was Claim, terms Terms, held bool) {
	if r.Claims.Of(a) != nil {
		return
	}
	// Adopting the thing again would restore its state only if it is adopted.
	wayBack := terms.Tentative || terms.Properties != "" && (!terms.MayAdopt || !r.Adopted)
	claimed := was.Resource != ""
	// While others hold the thing, a late copy could join them. A Create that is cleaned up may rightly come again.
	forCopies := held && !a.CleanUp && (claimed || a.release != "")
	if forCDK := claimed && a.MadeByCDK(); !wayBack && !forCopies && !forCDK {
		return
	}
	if terms.Failed && claimed && !was.latest(a) {
		was.Failed = union(was.Failed, []string{was.last()})
	}
	was.inherit(a)
	was.note(a.request())
	r.putNote(Release{
		By: a.keyWith(cmp.Or(was.ID, a.ID)), Properties: terms.Properties, Adopted: r.Adopted, Place: a.Place,
		Requests: was.Requests, Failed: was.Failed, Issued: max(0, a.Issued.Unix()), Tentative: terms.Tentative,
		Returned: terms.Properties != "" && a.GoesBack(), Brief: !wayBack && !a.MadeByCDK(),
	})
}

// putNote replaces any note of the same holder, and forgets the oldest beyond the limit.
func (r *Record) putNote(note Release) {
	r.Released = append(slices.DeleteFunc(r.Released, func(earlier Release) bool { return earlier.By == note.By }), note)
	r.Released = r.Released[max(0, len(r.Released)-remembered):]
}

// NoteDropped lets the rollback take back a thing that had lost the actor's claim, even if its other claims get lost too.
func (r *Record) NoteDropped(a Actor) {
	if r.ReleaseBy(a) == nil {
		r.putNote(Release{By: a.Key(), Properties: a.OldProperties, Adopted: true, Place: a.Place})
	}
}

// bequeath settles what the remaining holders have, once the actor has gone.
func (r *Record) bequeath(a Actor, terms Terms) {
	if len(r.Claims) == 0 {
		r.Released, r.Original = slices.DeleteFunc(r.Released, func(note Release) bool { return note.Brief && r.marked == "" }), nil
		return
	}
	// Neither type reads the other's way of asking to keep a thing.
	if terms.Keep && slices.ContainsFunc(r.Claims, func(c Claim) bool { return (c.release() == "") != (a.release == "") }) {
		r.Adopted = true
	}
	heir := &r.Claims[0]
	alone := len(r.Claims) == 1 && !r.markedByAnother(heir.release())
	if alone && a.deleting && !r.awaited(a) && heir.Gain != nil {
		heir.Gain.Shared = false // nobody is left to give it back to
		if !r.Adopted {
			heir.Gain.Memory = Memory{}
		}
	}
}
