package ledger

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/cfnkube/cfnkube/internal/claim"
	"github.com/cfnkube/cfnkube/pkg/cfnresponse"
)

const (
	id    = "cfnkube:prod:0123456789ab"
	start = 1_000_000_000
	day   = 24 * 60 * 60
	// undated stands for the second of an event whose response URL has no date.
	undated = -1
)

// update is an Update from one set of properties to another, some seconds after the start.
func update(request string, second int64, from, to string) claim.Actor {
	event := cfnresponse.Event{RequestType: cfnresponse.Update, RequestID: request, PhysicalResourceID: id, ServiceTimeout: time.Hour}
	event.Arrived = time.Unix(start+max(second, 0), 0)
	if second != undated {
		event.Issued = event.Arrived
	}
	return claim.Actor{Event: event, ID: id, OldProperties: from, Properties: to, Target: claim.SameTarget}
}

func deletion(request string, second int64) claim.Actor {
	event := update(request, second, "", "").Event
	event.RequestType = cfnresponse.Delete
	return claim.Deleter(event)
}

func delayed(a claim.Actor, by time.Duration) claim.Actor {
	a.Arrived = a.Arrived.Add(by)
	return a
}

// after returns the ledger once it has served an event that ended in a state.
func (l Ledger) after(a claim.Actor, state State) Ledger {
	l.Begin(a, l.Decide(a))
	if state != Open {
		l.End(a, state == Done)
	}
	return l
}

func TestDecide(t *testing.T) {
	atA := Ledger{ID: id}.after(update("first", 0, "Z", "A"), Done)
	toB := update("to-b", 10, "A", "B")
	atB, failed, running := atA.after(toB, Done), atA.after(toB, Failed), atA.after(toB, Open)
	back := update("back", 20, "B", "A")
	rolledBack := failed.after(back, Done)
	overtaken, expired := Decision{Kind: Stale, Err: claim.ErrOvertaken}, Decision{Kind: Stale, Err: ErrExpired}

	for name, c := range map[string]struct {
		ledger Ledger
		event  claim.Actor
		want   Decision
	}{
		"new properties go forward":                           {atA, toB, Decision{Kind: Forward}},
		"the rollback of a failure":                           {failed, back, Decision{Kind: Return, AfterFailure: true}},
		"the rollback of an event that is still running":      {running, back, Decision{Kind: Return, AfterFailure: true}},
		"the rollback of a failure, days later":               {failed, update("back", 3*day, "B", "A"), Decision{Kind: Return, AfterFailure: true}},
		"the rollback of a success":                           {atB, back, Decision{Kind: Return}},
		"a revert within a day":                               {atB, update("revert", day, "B", "A"), Decision{Kind: Return}},
		"a revert after a day":                                {atB, update("revert", day+10, "B", "A"), Decision{Kind: Forward}},
		"a revert past two changes":                           {atB.after(update("to-c", 20, "B", "C"), Done), update("revert", 30, "C", "A"), Decision{Kind: Forward}},
		"failed properties again, after their rollback":       {rolledBack, update("again", 30, "A", "B"), Decision{Kind: Forward}},
		"failed properties again, with rollback off":          {failed, update("again", 30, "B", "B"), Decision{Kind: Forward}},
		"a third template, with rollback off":                 {failed, update("third", 30, "B", "C"), Decision{Kind: Forward}},
		"the rollback to an event whose end was not recorded": {running.after(update("to-c", 20, "B", "C"), Failed), update("back", 30, "C", "B"), Decision{Kind: Return, AfterFailure: true}},
		"a copy of the running event":                         {running, toB, Decision{Kind: Forward, Again: true}},
		"a copy of the event that failed":                     {failed, toB, Decision{Kind: Forward, Again: true}},
		"a copy of the event that succeeded":                  {atB, toB, Decision{Kind: Forward, Again: true, Done: true}},
		"a copy of a running rollback keeps its kind":         {failed.after(back, Open), back, Decision{Kind: Return, Again: true, AfterFailure: true}},
		"a copy without a date":                               {running, update("to-b", undated, "A", "B"), Decision{Kind: Forward, Again: true}},
		"a late copy":                                         {rolledBack, toB, overtaken},
		"a late copy without a date":                          {rolledBack, update("to-b", undated, "A", "B"), overtaken},
		"an event that comes only after its rollback":         {atA.after(back, Done), toB, overtaken},
		"a request id that is used again, the latest":         {failed, update("to-b", 30, "A", "B"), Decision{Kind: Forward}},
		"a request id that is used again, an earlier one":     {rolledBack, update("to-b", 30, "A", "B"), Decision{Kind: Forward}},
		"another event of the same second":                    {running, update("back", 10, "B", "A"), Decision{Kind: Return, AfterFailure: true}},
		"an event just within its time":                       {atA, delayed(toB, 61*time.Minute), Decision{Kind: Forward}},
		"an event past its time":                              {atA, delayed(toB, 62*time.Minute), expired},
		"an event without a date never expires":               {atA, delayed(update("to-b", undated, "A", "B"), 9*time.Hour), Decision{Kind: Forward}},
		"a Delete":                                            {running, deletion("delete", 20), Decision{Kind: Delete}},
		"a late Delete":                                       {atB, deletion("delete", 5), overtaken},
	} {
		t.Run(name, func(t *testing.T) { require.Equal(t, c.want, c.ledger.Decide(c.event)) })
	}
}

func TestAnEventThatIsOvertakenOnlySaysThatItHasStopped(t *testing.T) {
	cancelled := update("cancelled", 10, "A", "B")
	l := Ledger{ID: id, InForce: "A"}.after(cancelled, Open).after(update("back", 12, "B", "A"), Open)
	require.NotEmpty(t, l.Stopping)
	want := l
	want.Stopping = ""
	l.End(cancelled, true)
	require.Equal(t, want, l)
}

func TestWhichDeleteALedgerIsFor(t *testing.T) {
	for name, c := range map[string]struct {
		given  string
		ledger Ledger
		ends   bool
	}{
		"its own id":                              {id, Ledger{ID: id}, true},
		"an earlier id of the same logical id":    {"cfnkube:prod:earlier", Ledger{ID: id, New: true}, false},
		"an invented id, after the Create":        {"stack-App-X1", Ledger{ID: id, New: true}, true},
		"an invented id, beside what is retained": {"stack-App-X1", Ledger{ID: id}, false},
	} {
		t.Run(name, func(t *testing.T) {
			a := claim.Deleter(cfnresponse.Event{PhysicalResourceID: c.given})
			require.Equal(t, c.ends, c.ledger.Ends(&a))
			require.Equal(t, c.ends, a.ID == id)
		})
	}
}

func TestWithoutALedger(t *testing.T) {
	stamped := func(second int64, previous, properties string) *claim.Claim {
		return &claim.Claim{Issued: start + second, Previous: previous, Properties: properties}
	}
	for name, c := range map[string]struct {
		stored     *Ledger
		claims     []*claim.Claim
		oldRefused bool
		event      claim.Actor
		want       Kind
	}{
		"no claim":                               {nil, nil, false, update("r", 20, "B", "A"), Forward},
		"no claim, and old properties at fault":  {nil, nil, true, update("r", 20, "B", "A"), Return},
		"a claim that records no properties":     {nil, []*claim.Claim{{}}, false, update("r", 20, "B", "A"), Forward},
		"the Update wrote nothing":               {nil, []*claim.Claim{stamped(0, "", "A")}, false, update("r", 20, "B", "A"), Return},
		"the Update wrote one object":            {nil, []*claim.Claim{stamped(0, "", "A"), nil, stamped(10, "A", "B")}, false, update("r", 20, "B", "A"), Return},
		"a revert after a day":                   {nil, []*claim.Claim{stamped(10, "A", "B")}, false, update("r", 2*day, "B", "A"), Forward},
		"the same change is tried again":         {nil, []*claim.Claim{stamped(10, "A", "B")}, false, update("r", 20, "A", "B"), Forward},
		"and with the failed properties as old":  {nil, []*claim.Claim{stamped(10, "A", "B")}, false, update("r", 20, "B", "B"), Forward},
		"and after its rollback":                 {nil, []*claim.Claim{stamped(15, "", "A")}, false, update("r", 20, "A", "B"), Forward},
		"a younger claim":                        {nil, []*claim.Claim{stamped(30, "", "A")}, false, update("r", 20, "A", "B"), Stale},
		"a ledger that events have gone without": {&Ledger{ID: id, InForce: "Z"}, []*claim.Claim{stamped(10, "A", "B")}, false, update("r", 20, "B", "A"), Return},
	} {
		t.Run(name, func(t *testing.T) {
			l, madeUp := OrFromClaims(c.stored, c.event, c.oldRefused, c.claims...)
			require.True(t, madeUp)
			require.Equal(t, c.want, l.Decide(c.event).Kind)
		})
	}
}
