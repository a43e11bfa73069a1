package claim

import (
	"cmp"
	"slices"
)

// mostNotes bounds the notes on one thing.
const mostNotes = 10

// Note remembers that a resource let go of the thing. It holds nothing. It lets a rollback take the thing
// back, and stops a CDK-made resource from mistaking the thing for one of its unclaimed own.
type Note struct {
	By string `json:"by"`
	// Properties is a digest of the last properties that listed the thing.
	Properties string `json:"properties,omitempty"`
	Adopted    bool   `json:"adopted,omitempty"`
	// Place and Issued are as in the claim.
	Place  string `json:"place,omitempty"`
	Issued int64  `json:"issued,omitempty"`
	// Tentative says that the event which let go is one that a Delete undoes, such as the Create of a rename.
	Tentative bool `json:"tentative,omitempty"`
	// Restored has a digest of each field that such an event put back, as it left it. Its undoing may write those.
	Restored []string `json:"restored,omitempty"`
	// Returned says that the event was itself a return.
	Returned bool `json:"returned,omitempty"`
}

// undoneBy reports whether the actor's event takes back the letting go.
func (n Note) undoneBy(a Actor) bool {
	if a.Returning {
		return n.Properties != "" || n.Tentative
	}
	// A ledger that was made up may not know the rollback of an Update that only let go.
	return n.Properties != "" && n.Properties == a.Properties && (n.Issued == 0 || a.MayRollBack(n.Issued))
}

// NoteBy returns the note that the actor left when it let go, or nil.
func (r Record) NoteBy(a Actor) *Note {
	if i := slices.IndexFunc(r.Notes, func(note Note) bool { return note.By == a.Key() }); i >= 0 {
		return &r.Notes[i]
	}
	return nil
}

// leaveNote records the actor's going wherever a later event will need to know of it. was is the claim that it had, if any.
func (r *Record) leaveNote(a Actor, was Claim, terms Terms) {
	// Adopting the thing again would restore its state only if it is adopted.
	mayComeBack := terms.Tentative || terms.Properties != "" && (!terms.MayAdopt || !r.Adopted)
	// Without a claim these would go on holding it: one by its listing, the other by Helm's annotations.
	seemsToHold := was.Resource != "" && a.MadeByCDK() || a.release != "" && terms.Keep
	// A holder without a claim that is giving it away may still be running: see [Record.givenBackMeanwhile].
	warnsGiver := a.Returning && terms.Properties != "" && (r.markedByAnother(a.release) || r.Adopted && len(r.Labels) > 0)
	if r.Claims.Of(a) != nil || !mayComeBack && !seemsToHold && !warnsGiver {
		return
	}
	note := Note{
		By: a.keyWith(cmp.Or(was.ID, a.ID)), Properties: terms.Properties, Adopted: r.Adopted, Place: a.Place,
		Issued: a.Date(), Tentative: terms.Tentative, Returned: terms.Properties != "" && a.Returning,
	}
	r.dropNote(note.By)
	r.Notes = append(r.Notes[max(0, len(r.Notes)+1-mostNotes):], note)
}

func (r *Record) dropNote(by string) {
	r.Notes = slices.DeleteFunc(r.Notes, func(note Note) bool { return note.By == by })
}

// givers are the notes of others that let go of the thing in an event whose rollback would take it back.
func (r Record) givers(a Actor) []Note {
	return slices.DeleteFunc(slices.Clone(r.Notes), func(note Note) bool {
		return note.By == a.Key() || note.Properties == "" && !note.Tentative
	})
}

// awaitedByDelete reports whether the rollback of such an event would be a Delete.
func (r Record) awaitedByDelete() bool {
	return slices.ContainsFunc(r.Notes, func(note Note) bool { return note.Tentative })
}
