package check

import (
	"maps"
	"slices"

	"github.com/onceward/onceward/chaos/wire"
)

// An account is one sealed history. Bad inputs gather in the one with no name.
type account struct {
	checker *Checker
	name    string
	records int // inputs, results and events
	inputs  []*input
	events  map[string]*wire.Event // by id
	streams map[string]*stream
}

type stream struct {
	revisions [][]*wire.Event // the first is revision 1
	states    []wallet        // as far as the replay has come; the first is revision 0
}

func (c *Checker) account(name string) *account {
	a := c.accounts[name]
	if a == nil {
		a = &account{checker: c, name: name, events: map[string]*wire.Event{}, streams: map[string]*stream{}}
		c.accounts[name] = a
	}
	return a
}

func (a *account) breach(promise Promise, format string, args ...any) {
	a.checker.breach(promise, a.name, format, args...)
}

func (a *account) saw(what string) { a.checker.Seen[what]++ }

func (a *account) stream(name string) *stream {
	s := a.streams[name]
	if s == nil {
		s = &stream{states: []wallet{{}}}
		a.streams[name] = s
	}
	return s
}

// append takes the next event, which must directly follow the last of its stream.
func (a *account) append(e *wire.Event) {
	a.records++
	s := a.stream(e.Stream)
	switch last := len(s.revisions); {
	case a.events[e.ID] != nil:
		a.breach(OutOnce, "event %s of %s was published twice", e.ID, e.Stream)
		return
	case e.Revision == last+1 && e.Index == 0:
		s.revisions = append(s.revisions, []*wire.Event{e})
	case e.Revision == last && last > 0 && e.Index == len(s.revisions[last-1]):
		s.revisions[last-1] = append(s.revisions[last-1], e)
	case e.Revision <= last:
		a.breach(NoBlindOverwrite, "%s is at revision %d, and has another event at revision %d, index %d", e.Stream, last, e.Revision, e.Index)
		return
	default:
		a.breach(OutOnce, "%s goes from revision %d to revision %d, index %d", e.Stream, last, e.Revision, e.Index)
		return
	}
	a.events[e.ID] = e
}

// Open returns the accounts that have not been closed.
func (c *Checker) Open() []string { return slices.Sorted(maps.Keys(c.accounts)) }

// AtRest reports whether an account waits for nothing: every input has its final result, and
// every hold has ended. It also returns how many of the account's records have been taken.
func (c *Checker) AtRest(name string) (records int, atRest bool) {
	a := c.account(name)
	holds := 0
	for _, in := range a.inputs {
		final := in.final()
		if final == nil {
			return a.records, false
		}
		if in.batch != nil && len(final.Outcomes) > 0 && final.Outcomes[0].Status == wire.Committed && !final.Outcomes[0].Replayed {
			for _, command := range in.batch.Commands {
				if command.Type == wire.Capture {
					holds--
				}
			}
		}
	}
	for _, e := range a.events {
		switch e.Type {
		case wire.Held:
			holds++
		case wire.Released:
			holds--
			if timer := occurrenceOf(e).OccurrenceID; timer != "" && !c.timers[timer] {
				return a.records, false
			}
		}
	}
	return a.records, holds <= 0
}

// Close checks an account and forgets it. All of its records must have been taken.
func (c *Checker) Close(name string) {
	a := c.account(name)
	runs := a.checkKeys()
	fees := a.checkFees()
	a.checkCards(runs)
	a.notePayments(runs)
	if a.replay(a.attribute(runs, fees)) {
		a.checkOrder(runs)
		a.checkRefusedFees(fees)
	}

	ended := map[string]Stream{}
	for name, s := range a.streams {
		if last := s.states[len(s.states)-1]; len(s.revisions) > 0 {
			ended[name] = Stream{len(s.revisions), last.balance, last.held}
		}
	}
	for _, in := range a.inputs {
		delete(c.inputs, in.Source)
	}
	c.Seen[SeenEvents] += len(a.events)
	c.closed[name] = ended
	delete(c.accounts, name)
}

// What Checker.Seen counts.
const (
	SeenCommitted  = "commands committed"
	SeenRefused    = "commands refused"
	SeenReplayed   = "commands replayed"
	SeenEvents     = "events"
	SeenConflicts  = "revision conflicts"
	SeenMismatches = "mismatched keys"
	SeenBad        = "bad records"
	SeenFees       = "fees charged"
	SeenRedelivery = "fees redelivered"
	SeenExpired    = "holds expired"
	SeenConfirmed  = "cards confirmed"
	SeenDeclined   = "cards declined"
	SeenLapsed     = "cards invalidated"
	SeenPayments   = "external calls"
	SeenUnknown    = "unknown outcomes"
)
