package claim

import "slices"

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
	// Failed says that the event which listed the thing did not succeed, where neither the actor nor a claim tells.
	Failed bool
	// Unclaimed says that the thing counts as a CDK-made resource's own without a claim.
	Unclaimed bool
	// Properties, if set, is the digest of properties whose return may take the thing back.
	Properties string
	// Tentative is as in [Note], and takes the place of Properties.
	Tentative bool
	// MayAdopt says that those properties could adopt it anyway.
	MayAdopt bool
}

// failed reports whether the hold never came into force.
func (t Terms) failed(a Actor, c Claim) bool { return t.Failed || a.Aborting || c.Provisional() }

// Verdict is what to do with a thing that a resource lets go of.
type Verdict int

// The verdicts.
const (
	Leave  Verdict = iota // change nothing
	Save                  // store the changed record
	Delete                // delete the thing
)

// Drop ends the actor's hold, and says what becomes of the thing and why.
func (r *Record) Drop(a Actor, terms Terms) (verdict Verdict, why string) {
	was, refusal := r.withdraw(a, terms)
	if refusal != "" {
		return Leave, refusal
	}
	holders := r.Others(a)
	if earlier := r.Claims.Of(a); earlier != nil {
		holders = append(holders, *earlier)
	}
	// A return is a guess, and so never overrides anyone.
	force := terms.DeleteAdopted && !terms.failed(a, was) && !a.Returning
	switch {
	case slices.ContainsFunc(holders, func(c Claim) bool { return !force || c.neighbours(a, terms) }):
		why = "it is claimed by " + holders.String()
	case terms.Keep:
		why = "it is to be kept"
	case r.Adopted && !force:
		why = "it was there before any claim"
	case r.givesBack(a, was, terms):
		why = "this undoes a take-over, so it stays for the holder that it came from"
	case r.givenBackMeanwhile(a):
		why = "its taker has rolled back since this event began, so this one's rollback may be about to come"
	case terms.Irreplaceable:
		why = "a rollback could not make it again in the apiVersion that is served"
	default:
		return Delete, "this resource was its last holder"
	}
	r.leaveNote(a, was, terms)
	r.handOver(a, terms)
	return Save, why
}

// neighbours reports whether the claim may be of the actor's own stack.
func (c Claim) neighbours(a Actor, terms Terms) bool {
	return c.Stack == a.StackID || c.Stack == "" && terms.Neighbour
}

// withdraw ends whatever hold the actor has, and returns its claim if it had one. Otherwise it says why it cannot.
func (r *Record) withdraw(a Actor, terms Terms) (was Claim, refusal string) {
	switch mine := r.Claims.Of(a); {
	case mine != nil:
		was = *mine
		if !r.Claims.Withdraw(a) {
			return was, "another event of this resource has claimed it"
		}
	case r.CopiedFrom(a) && r.marked != "" && r.marked == a.release:
		r.Adopted = r.Adopted || len(r.Claims) == 0 // only the annotations go, which would pass for a hold
	case !r.ownsUnclaimed(a, terms):
		return was, "this resource has no claim on it"
	case !terms.Keep:
		// It was the actor's own, so the hold of whoever has claimed it since is no adoption.
		r.Adopted, r.Original = false, nil
		for _, other := range r.Claims {
			if other.Takeover != nil {
				other.Takeover.Shared = true // which it could not see when it took the thing
			}
		}
	}
	if r.marked == a.release {
		r.marked = ""
	}
	return was, ""
}

// ownsUnclaimed reports whether the thing is the actor's without a claim: one of a release, or one that CDK's handler made.
func (r Record) ownsUnclaimed(a Actor, terms Terms) bool {
	if r.CopiedFrom(a) {
		return false
	}
	if a.release != "" {
		return r.marked == a.release
	}
	return terms.Unclaimed && !terms.Keep && a.MadeByCDK() && r.NoteBy(a) == nil
}

// givesBack reports whether a rollback drops what it took from another holder, whose own rollback may be yet to come.
func (r Record) givesBack(a Actor, was Claim, terms Terms) bool {
	if was.Takeover == nil || !was.Takeover.Shared {
		return false
	}
	if !terms.failed(a, was) && a.deleting {
		// A rollback sends its Deletes after all its Updates, so only another Delete can be yet to come.
		return was.mayUndoTakeover(a) && r.awaitedByDelete()
	}
	if !terms.failed(a, was) {
		return a.Returning
	}
	givers := r.givers(a)
	allRolledBack := len(givers) > 0 && !slices.ContainsFunc(givers, func(note Note) bool { return !note.Returned })
	return !a.afterUpdates || !allRolledBack
}

// givenBackMeanwhile reports whether a later return than the actor's Update has let go of the thing. The Update has then been
// cancelled, and cannot know yet.
func (r Record) givenBackMeanwhile(a Actor) bool {
	return !a.deleting && slices.ContainsFunc(r.givers(a), func(note Note) bool { return note.Returned && a.Before(note.Issued) })
}

// handOver settles what the remaining holders have, once the actor has gone.
func (r *Record) handOver(a Actor, terms Terms) {
	if len(r.Claims) == 0 {
		r.Original = nil
		return
	}
	// Neither type reads the other's way of asking to keep a thing.
	if terms.Keep && slices.ContainsFunc(r.Claims, func(c Claim) bool { return (c.release() == "") != (a.release == "") }) {
		r.Adopted = true
	}
	last := &r.Claims[0]
	alone := len(r.Claims) == 1 && !r.markedByAnother(last.release())
	if !alone || !a.deleting || len(r.givers(a)) > 0 || last.Takeover == nil {
		return
	}
	// Nobody is left to give it back to.
	last.Takeover.Shared = false
	if !last.Provisional() {
		last.Takeover = nil
	}
}
