package check

import (
	"maps"
	"slices"
	"time"

	"github.com/onceward/onceward/chaos/wire"
)

// Events carry milliseconds, and a due time may be cut to them.
const clockGrain = 2 * time.Millisecond

// replay runs the units on the model, one at a time, in an order that agrees with every
// stream's revisions. If there is no such order, the history has a cycle. It reports whether
// it came to the end.
func (a *account) replay(writers map[place]*unit) bool {
	todo := slices.Sorted(maps.Keys(a.streams)) // in a broken history, the order decides which breach is met
	for len(todo) > 0 {
		name := todo[len(todo)-1]
		todo = todo[:len(todo)-1]
		u := writers[place{name, len(a.streams[name].states)}]
		if u == nil || !a.isNext(u) {
			continue
		}
		if !a.step(u) {
			return false
		}
		todo = append(todo, slices.Sorted(maps.Keys(u.revisions))...)
	}
	for name, s := range a.streams {
		if next := len(s.states); next <= len(s.revisions) {
			a.breach(Serializable, "no serial order reaches revision %d of %s", next, name)
			return false
		}
		for _, h := range s.states[len(s.states)-1].holds {
			a.breach(Answered, "hold %s of %s never expired", h.id, name)
		}
	}
	return true
}

func (a *account) isNext(u *unit) bool {
	for name, revision := range u.revisions {
		if len(a.streams[name].states) != revision {
			return false
		}
	}
	return true
}

func (a *account) latest(name string) wallet {
	states := a.stream(name).states
	return states[len(states)-1]
}

// step runs one unit, and reports whether the model agrees with its events.
func (a *account) step(u *unit) bool {
	t := trial{read: a.latest}
	for name, revision := range u.revisions {
		t.now = a.streams[name].revisions[revision-1][0].At
	}
	if refusals := t.run(u.stream, u.commands); refusals != nil {
		a.breach(Serializable, "%s wrote %v, where it should have been refused with %v", u.name, u.revisions, refusals)
		return false
	}
	a.checkConditions(u, &t)
	if len(t.written) != len(u.revisions) {
		a.breach(OneWrite, "%s changes %d streams, and wrote %v", u.name, len(t.written), u.revisions)
		return false
	}
	for _, w := range t.written {
		s := a.stream(w.stream)
		var got []change
		if revision := u.revisions[w.stream]; revision > 0 {
			for _, e := range s.revisions[revision-1] {
				got = append(got, changeOf(e))
			}
		}
		if !slices.Equal(got, w.changes) {
			a.breach(Serializable, "%s wrote %v as revision %d of %s, and the model writes %v", u.name, got, len(s.states), w.stream, w.changes)
			return false
		}
		s.states = append(s.states, w.state)
	}
	return true
}

// checkConditions checks what had to be true, beside the state, for a unit to commit.
func (a *account) checkConditions(u *unit, t *trial) {
	if u.timer {
		w := a.latest(u.stream)
		if h := w.holds[w.hold(u.commands[0].Payload.HoldID)]; t.now.Add(clockGrain).Before(h.expires) {
			a.breach(Serializable, "%s released hold %s of %s %s before it expired", u.name, h.id, u.stream, h.expires.Sub(t.now))
		}
	}
	if u.run == nil {
		return
	}
	if expected := u.run.batch.ExpectedRevision; expected != nil && *expected != u.revisions[u.stream]-1 {
		a.breach(NoBlindOverwrite, "%s expected revision %d of %s, and wrote %d", u.name, *expected, u.stream, u.revisions[u.stream])
	}
	if _, _, hadCard := u.run.passed(wire.Awaiting); hadCard != t.needsCard {
		a.breach(Serializable, "%s committed; it had a card: %t, it needed one: %t", u.name, hadCard, t.needsCard)
	}
}
