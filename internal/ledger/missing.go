package ledger

import (
	"cmp"

	"github.com/cfnkube/cfnkube/internal/claim"
	"github.com/cfnkube/cfnkube/pkg/cfnresponse"
)

// OrFromClaims returns the stored ledger, which may be nil, unless the resource's claims show that events have gone on without
// it. Then it makes one up from the youngest claim. That serves a resource of CDK's handler or of an earlier release, and
// a ledger that was deleted or cannot be written. oldRefused says that the old properties are ones that we refuse.
func OrFromClaims(stored *Ledger, a claim.Actor, oldRefused bool, mine ...*claim.Claim) (_ Ledger, madeUp bool) {
	c := youngest(a, mine)
	if stored != nil && c.Issued <= stored.Latest.Date {
		return *stored, false
	}
	l := Ledger{ID: a.ID, Latest: Entry{Date: c.Issued}}
	if a.RequestType != cfnresponse.Update || a.IssuedID() {
		return l, true
	}
	triedBefore := c.Previous == a.OldProperties || a.OldProperties == a.Properties
	switch {
	case c.Properties == a.Properties && triedBefore:
		l.InForce = c.Previous
	case c.Properties == a.Properties, c.Properties == "" && oldRefused, a.Target == claim.MovedBack:
		l.InForce = a.Properties // the old ones wrote nothing here
	case c.Properties == a.OldProperties:
		l.InForce, l.Before, l.Changed = c.Properties, c.Previous, cmp.Or(c.Issued, a.Now())
	case a.OldProperties != a.Properties:
		l.InForce = a.OldProperties
	}
	return l, true
}

// youngest is empty if there is no claim. Of two with the same date, it takes one that the old properties stamped.
func youngest(a claim.Actor, mine []*claim.Claim) (found claim.Claim) {
	for _, c := range mine {
		if c == nil || c.Issued < found.Issued {
			continue
		}
		if c.Issued > found.Issued || found.Properties == "" || c.Properties == a.OldProperties {
			found = *c
		}
	}
	return found
}
