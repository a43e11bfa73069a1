package model

import (
	"fmt"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

// limit is a case that the model keeps out of, or in which it accepts more than one outcome.
type limit struct{ what, why string }

// These are all the limits. docs/ownership.md has the same list.
var (
	givenBeforeTaken = limit{
		"one resource prunes an object before the one that takes it has had its event",
		"Nothing has yet said that the object is wanted. This loses it.",
	}
	killedBehindTheFramework = limit{
		"the function is killed during a Create behind CDK's framework",
		"The framework sends no Delete, so no code runs again. What was written is left.",
	}
	killedAtTheEnd = limit{
		"an Update is cut short after it has written everything",
		"The cluster is just as after a success, so it is undone as one: what that would leave is left.",
	}
	killedBeforeAdding = limit{
		"an Update is killed when all that it has yet to write is new, missing or replaced by someone, and comes again late",
		"Its rollback sees the same as after a success whose objects someone has removed or replaced. The copy changes nothing, but answers SUCCESS.",
	}
	repeatedEvent = limit{
		"the latest event that a resource has recorded comes again after it failed, or after someone has edited what it wrote",
		"Lambda sends an event again when its function dies, so the copy must finish the work. It writes only what the template says.",
	}
	untracedEvent = limit{
		"an event that left no record, as when it could write nothing, comes again late, and no claim is more than five seconds younger than it",
		"Its date proves nothing, so it is a new event.",
	}
	unwitnessedRollback = limit{
		"a policy refuses every write to all that a manifest's rollback lists, and the Update that it undid comes again late",
		"That Update's record went with its additions, and the role need not be able to write anything else. It is a new event, and what it adds is left.",
	}
	forgottenEvent = limit{
		"an event comes again after nothing that it lists has a record of its resource, or after ten later ones in five seconds",
		"It cannot be told from a new event. What it makes is left.",
	}
	recordLost = limit{
		"someone removes a thing's record, or re-creates the thing without it",
		"Nothing says any more who made it or holds it. It is left, unless an Update that lists it before and after claims it again.",
	}
	sharedRecordLost = limit{
		"someone removes the record of a thing that has several holders, of a release's object, or of a release that shares objects",
		"Each holder then sees a thing that only it lists, and none can know of the others. One of them may delete it.",
	}
	unclaimedHolder = limit{
		"a resource lists an object without a claim, and another takes it",
		"The taker sees an object of nobody's. It leaves it, with its own content, unless DeleteAdopted tells it not to.",
	}
	revertLikeRollback = limit{
		"a deployment goes back to properties that a resource has had before",
		"No event is marked as a rollback. What the resource once took from another is left, in case that one takes it back. An object that matches is not written, so a taker that goes may still put back what it found.",
	}
	addedTwice = limit{
		"two Updates add the same object, and are rolled back in the order in which they came",
		"The second cannot tell this from a move whose giver has its rollback yet to come. The object is left for it.",
	}
	unknownCourse = limit{
		"an Update of what CDK's handler made has a mistake that this handler accepted",
		"Without a claim it may be a rollback, which must not be refused. So the mistake passes.",
	}
	deleteLikeRollback = limit{
		"an object moves out of a chart that is renamed at the same time, and its new holder is deleted within a day",
		"That may be the rollback, in which the chart's turn can come later. The object is left for it.",
	}
	succeededAndRolledBack = limit{
		"an event succeeds and its stack then rolls back",
		"That is what a later edit or removal looks like: Prune false leaves additions, and what was adopted keeps its new content.",
	}
	writtenSince = limit{
		"another holder writes an object between its taking and the taker's going, even in an event that then fails",
		"That holder may rely on what it found there, so what the taker wrote is left.",
	}
	driftedRelease = limit{
		"a release goes back, and one of its objects had been changed beforehand",
		"A release's history has only its revisions, so the object gets the revision's content, as with helm rollback.",
	}
	addonSettings = limit{
		"an add-on is taken, and the function is killed, or the taker goes after its event has ended",
		"A tag cannot hold the old settings, so the new ones are left.",
	}
	keptWebhook = limit{
		"an Update with Prune false adds a webhook that refuses its old objects, and succeeds",
		"The template forbids deleting the webhook, so it is left, and refuses the rollback.",
	}
	handedOver = limit{
		"an object has Helm's annotations of a release that is left installed, or is a copy of one that has",
		"That is how Helm says that a release holds an object. It is left for as long as the release may list it.",
	}
	copiedWithoutPlace = limit{
		"someone copies a thing that has a claim of the first release, and another resource takes the copy",
		"That claim records no place, so it passes for a holder. The copy is left, with the taker's content.",
	}
	droppedWithoutTrace = limit{
		"the first Update since the first release drops an object, and ends before it has written to it",
		"That release's claim records no place, so the rollback looks like an Update that lists a copy. The object counts as adopted, and is left.",
	}
	restoredWithoutPlace = limit{
		"someone restores an object with a claim of the first release, and the next Update drops it",
		"That looks like the rollback of an Update that listed a copy and wrote nothing. The object is left.",
	}
	mixedWishes = limit{
		"of two holders, one says to keep a thing or to delete it though adopted, and the other does not",
		"The templates disagree, and either outcome follows one of them.",
	}
)

// meets counts a limit, and is always true, so that it can end the condition which finds one.
func (t *transcript) meets(l limit) bool {
	t.tally["limit: "+l.what]++
	return true
}

func TestTheManualHasEveryLimit(t *testing.T) {
	source, err := os.ReadFile("limits_test.go")
	require.NoError(t, err)
	manual, err := os.ReadFile("../../docs/ownership.md")
	require.NoError(t, err)
	_, table, _ := strings.Cut(string(manual), "| Case | Why, and what happens |\n| --- | --- |\n")
	table, _, _ = strings.Cut(table, "\n\n")
	var rows []string
	for _, l := range regexp.MustCompile(`limit\{\s+"(.)(.*)",\s+"(.*)",`).FindAllStringSubmatch(string(source), -1) {
		rows = append(rows, fmt.Sprintf("| %s%s. | %s |", strings.ToUpper(l[1]), l[2], l[3]))
	}
	require.Equal(t, rows, strings.Split(table, "\n"))
}
