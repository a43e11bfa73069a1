package claim

import (
	"encoding/json"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/cfnkube/cfnkube/pkg/cfnresponse"
)

const cdkID = "0b7c3f0e-5d0a-4a53-9c1e-7f2d6b8a9e41"

// thing follows one record through events, each a second after the last.
type thing struct {
	Record
	t      *testing.T
	exists bool
	now    time.Time
	ids    map[string]string
}

func newThing(t *testing.T, exists bool) *thing {
	return &thing{t: t, exists: exists, now: time.Unix(1e9, 0), ids: map[string]string{}}
}

// event is for a resource whose first letter names its stack.
func (th *thing) event(kind cfnresponse.RequestType, resource string) cfnresponse.Event {
	th.now = th.now.Add(time.Second)
	return cfnresponse.Event{
		RequestType: kind, RequestID: th.now.String(), StackID: resource[:1], LogicalResourceID: resource, PhysicalResourceID: th.ids[resource],
		Issued: th.now, ResourceProperties: json.RawMessage(fmt.Sprint(th.now.Unix())),
	}
}

func (th *thing) create(resource string) Actor {
	a := Writer(th.event(cfnresponse.Create, resource))
	a.ChooseID("prod", false, "")
	th.ids[resource] = a.ID
	return a.At("prod", "x")
}

func (th *thing) update(resource string) Actor {
	a := Writer(th.event(cfnresponse.Update, resource))
	a.Target = SameTarget
	return a.At("prod", "x")
}

func (th *thing) rollback(resource string) Actor {
	a := th.update(resource)
	a.Returning = true
	return a
}

func (th *thing) deletion(resource string) Actor {
	return Deleter(th.event(cfnresponse.Delete, resource)).At("prod", "x")
}

// try takes the thing without succeeding, and remembers an old value if there is a take-over.
func (th *thing) try(a Actor, bid Bid) error {
	bid.Exists = th.exists
	_, _, err := th.Take(a, bid)
	if taking := th.Taking(a); taking != nil {
		taking.Old = json.RawMessage(`"old"`)
	}
	th.exists = th.exists || err == nil
	return err
}

func (th *thing) take(a Actor, bid Bid) {
	require.NoError(th.t, th.try(a, bid))
	th.Settle(a)
}

func (th *thing) drop(a Actor, terms Terms, want Verdict) {
	th.t.Helper()
	verdict, why := th.Drop(a, terms)
	require.Equal(th.t, want, verdict, why)
}

func (th *thing) owes(a Actor) bool { return !th.Owed(a, Terms{}).Empty() }

var (
	overwrite = Bid{MayAdopt: true}
	dropping  = Terms{Properties: "old"}
)

func TestRules(t *testing.T) {
	for name, story := range map[string]func(*testing.T){
		"a thing goes with its last holder": func(t *testing.T) {
			th := newThing(t, false)
			th.take(th.create("a1"), Bid{})
			require.ErrorContains(t, th.try(th.create("b1"), Bid{}), "already exists, claimed by a1")
			th.take(th.create("b1"), overwrite)
			th.drop(th.deletion("a1"), Terms{}, Save)
			require.Nil(t, th.Claims[0].Takeover, "nobody is left to give it back to")
			th.drop(th.deletion("b1"), Terms{}, Delete)
		},
		"what was there before is released, and its old values are forgotten": func(t *testing.T) {
			th := newThing(t, true)
			th.take(th.create("a1"), overwrite)
			require.NotContains(t, th.Encode(), "old")
			th.drop(th.deletion("a1"), Terms{}, Save)
			require.Empty(t, th.Encode())
		},
		"DeleteAdopted overrides other stacks, but not its own": func(t *testing.T) {
			th := newThing(t, true)
			for _, resource := range []string{"a1", "a2", "b1"} {
				th.take(th.create(resource), overwrite)
			}
			th.drop(th.deletion("a1"), Terms{DeleteAdopted: true}, Save)
			th.drop(th.deletion("a2"), Terms{DeleteAdopted: true}, Delete)
		},
		"DeleteAdopted counts neither after a failed Create nor in a return": func(t *testing.T) {
			th := newThing(t, true)
			require.NoError(t, th.try(th.create("a1"), overwrite))
			require.True(t, th.owes(th.deletion("a1")))
			th.drop(th.deletion("a1"), Terms{DeleteAdopted: true}, Save)
			th.take(th.update("a1"), overwrite)
			th.drop(th.rollback("a1"), Terms{DeleteAdopted: true}, Save)
		},
		"a taker that goes within a day puts back": func(t *testing.T) {
			th := newThing(t, false)
			th.take(th.create("a1"), Bid{})
			th.take(th.create("a2"), overwrite)
			require.True(t, th.owes(th.deletion("a2")))
			th.now = th.now.Add(25 * time.Hour)
			require.False(t, th.owes(th.deletion("a2")))
			require.True(t, th.Settle(th.update("a2")))
			require.NotContains(t, th.Encode(), "old")
		},
		"nothing is put back over another holder's later write": func(t *testing.T) {
			th := newThing(t, false)
			th.take(th.create("a1"), Bid{})
			th.take(th.create("a2"), overwrite)
			th.take(th.update("a1"), Bid{Had: true})
			require.False(t, th.owes(th.deletion("a2")))
		},
		"a move that is rolled back taker first keeps the thing for the giver": func(t *testing.T) {
			th := newThing(t, false)
			th.take(th.create("a1"), Bid{})
			th.ids["a2"] = "cfnkube:prod:2"
			th.take(th.update("a2"), overwrite)
			th.drop(th.update("a1"), dropping, Save)
			th.drop(th.rollback("a2"), dropping, Save)
			th.take(th.rollback("a1"), Bid{})
			th.drop(th.deletion("a1"), Terms{}, Delete)
		},
		"a return takes what its stack holds, and no stranger's": func(t *testing.T) {
			th := newThing(t, true)
			require.ErrorAs(t, th.try(th.rollback("a1"), Bid{}), new(Taken))
			th.take(th.create("a2"), overwrite)
			require.ErrorAs(t, th.try(th.rollback("b1"), Bid{}), new(Taken))
			require.ErrorAs(t, th.try(th.update("a1"), Bid{}), new(Taken))
			require.NoError(t, th.try(th.rollback("a1"), Bid{}))
		},
		"a lost claim is made again, as an adoption if it may have been one": func(t *testing.T) {
			for _, adopted := range []bool{false, true} {
				th := newThing(t, true)
				th.take(th.update("a1"), Bid{Had: true, MightHaveAdopted: adopted})
				require.Equal(t, adopted, th.Adopted)
			}
		},
		"an older event neither writes nor deletes": func(t *testing.T) {
			th := newThing(t, false)
			th.take(th.create("a1"), Bid{})
			cancelled := th.update("a1")
			th.take(th.rollback("a1"), Bid{Had: true})
			require.ErrorIs(t, th.try(cancelled, Bid{Had: true}), ErrOvertaken)
			th.drop(cancelled, dropping, Leave)
			cancelled.Issued = time.Time{}
			require.NoError(t, th.try(cancelled, Bid{Had: true}), "an event without a date is not older")
		},
		"a failed Create hands a retained claim back": func(t *testing.T) {
			th := newThing(t, false)
			retained := th.create("a1")
			th.take(retained, Bid{})
			require.NoError(t, th.try(th.create("a1"), Bid{}))
			th.ids["a1"] = "stack-a1-invented"
			th.drop(th.deletion("a1"), Terms{}, Save)
			require.Equal(t, retained.ID, th.Claims[0].ID)
		},
		"what CDK's handler made passes to whoever has claimed it": func(t *testing.T) {
			th := newThing(t, true)
			th.ids["a1"] = cdkID
			th.take(th.create("a2"), overwrite)
			th.drop(th.deletion("a1"), Terms{Unclaimed: true}, Save)
			th.drop(th.deletion("a2"), Terms{}, Delete)
		},
	} {
		t.Run(name, story)
	}
}

func TestACopiedClaimHoldsNothing(t *testing.T) {
	for name, c := range map[string]struct {
		cluster, object string
		adopts          bool
	}{
		"in a restored cluster":                {"restored", "x", true},
		"on a child":                           {"prod", "child", false},
		"on a child in a restored cluster too": {"restored", "child", false},
	} {
		t.Run(name, func(t *testing.T) {
			th := newThing(t, false)
			th.take(th.create("a1"), Bid{})
			a := th.update("a1").At(c.cluster, c.object)
			th.Localize(a)
			th.drop(a, Terms{}, Leave)
			require.Equal(t, c.adopts, th.try(a, Bid{}) == nil)
			require.True(t, th.Adopted)
		})
	}
}

func TestChooseID(t *testing.T) {
	const here, there, fresh = "cfnkube:here:1", "cfnkube:there:2", "a new one"
	for name, c := range map[string]struct {
		given, known string
		oldElsewhere bool
		target       TargetChange
		id           string
	}{
		"an ordinary Update": {here, here, false, SameTarget, here},
		"a move":             {there, "", true, Moved, fresh},
		"another try at a move that was not rolled back": {there, "", false, Moved, fresh},
		"the rollback of a move that failed":             {here, here, true, MovedBack, here},
		"the rollback of a move that succeeded":          {there, here, true, Moved, here},
		"an Update of what CDK made":                     {cdkID, "", false, SameTarget, cdkID},
		"its move":                                       {cdkID, "", true, Moved, fresh},
		"the rollback of that move":                      {cdkID, cdkID, true, MovedBack, cdkID},
	} {
		t.Run(name, func(t *testing.T) {
			a := Writer(cfnresponse.Event{RequestType: cfnresponse.Update, RequestID: "r", PhysicalResourceID: c.given})
			a.ChooseID("here", c.oldElsewhere, c.known)
			require.Equal(t, c.target, a.Target)
			require.Equal(t, c.id == fresh, a.IssuedID())
			if c.id != fresh {
				require.Equal(t, c.id, a.ID)
			}
		})
	}
}
