package cfn

import (
	"sync"
	"time"
)

// Clock dates events. A date is in whole seconds and each request has a later one than the last, so the clock may run
// ahead of real time. It never runs behind. The zero value is ready for use.
type Clock struct {
	mu    sync.Mutex // guards the rest
	last  time.Time
	dates map[request]time.Time
}

type request struct{ stack, resource, id string }

// Date returns an event's date. The first call for a request gives it one, and every delivery of it then has the same.
func (c *Clock) Date(event Event) time.Time {
	switch {
	case event.Age != 0:
		return time.Now().Add(-event.Age)
	case !event.Date.IsZero():
		return event.Date
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.dates == nil {
		c.dates = map[request]time.Time{}
	}
	key := request{event.StackID, event.LogicalResourceID, event.RequestID}
	if _, dated := c.dates[key]; !dated {
		c.dates[key] = c.advance(time.Second)
	}
	return c.dates[key]
}

// Advance lets time pass, and returns the new time.
func (c *Clock) Advance(d time.Duration) time.Time {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.advance(d)
}

func (c *Clock) advance(d time.Duration) time.Time {
	if now := time.Now().Truncate(time.Second); c.last.Before(now) {
		c.last = now
	}
	c.last = c.last.Add(d)
	return c.last
}

var (
	// clocks has the clock of each stack that [NewStack] made, by id, so that any provider dates its events alike.
	clocks sync.Map
	// commonClock serves all other stacks.
	commonClock Clock
)

func clockOf(stackID string) *Clock {
	if clock, ok := clocks.Load(stackID); ok {
		return clock.(*Clock)
	}
	return &commonClock
}
