package check

import (
	"slices"

	"github.com/onceward/onceward/chaos/wire"
)

// A unit is what committed as one: a batch, a fee or the expiry of a hold.
type unit struct {
	name      string
	stream    string
	commands  []wire.Command
	run       *run // nil unless it is a batch
	timer     bool
	revisions map[string]int // that it wrote, by stream
}

// A place is one revision of one stream.
type place struct {
	stream   string
	revision int
}

func occurrenceOf(e *wire.Event) wire.Cause {
	for _, cause := range e.Causation {
		if cause.OccurrenceID != "" {
			return cause
		}
	}
	return wire.Cause{}
}

// attribute finds the unit that wrote each revision. Results and events must tell the same story.
func (a *account) attribute(runs []*run, fees map[string]*fee) map[place]*unit {
	writers, claimed := map[place]*unit{}, make(map[string]bool, len(a.events))
	claim := func(u *unit, e *wire.Event) {
		at := place{e.Stream, e.Revision}
		if other := writers[at]; other != nil && other != u {
			a.breach(NoBlindOverwrite, "%s and %s both wrote revision %d of %s", other.name, u.name, e.Revision, e.Stream)
		}
		if revision, has := u.revisions[e.Stream]; has && revision != e.Revision {
			promise := OneReceipt
			if u.run != nil {
				promise = NoBlindOverwrite
			}
			a.breach(promise, "%s wrote revisions %d and %d of %s", u.name, revision, e.Revision, e.Stream)
		}
		writers[at], claimed[e.ID], u.revisions[e.Stream] = u, true, e.Revision
	}

	for _, r := range runs {
		if r.outcome.Status == wire.Committed && r.command().Type != wire.Answer {
			a.claimBatch(r, claim)
		}
	}
	effects := map[string]*unit{} // by occurrence
	for _, e := range a.events {
		if claimed[e.ID] {
			continue
		}
		id := occurrenceOf(e).OccurrenceID
		if effects[id] == nil {
			effects[id] = a.effectOf(e, fees[id])
		}
		if u := effects[id]; u != nil {
			claim(u, e)
		}
	}
	for id, f := range fees {
		if f.receipt.Outcome == appended && effects[id] == nil {
			a.breach(OneReceipt, "fee %s has a receipt for events, and none was published", id)
		}
	}
	return writers
}

func (a *account) claimBatch(r *run, claim func(*unit, *wire.Event)) {
	u := &unit{name: "key " + r.command().Key, stream: r.batch.Stream, commands: r.batch.Commands, run: r, revisions: map[string]int{}}
	ours := func(cause wire.Cause) bool {
		return slices.ContainsFunc(u.commands, func(c wire.Command) bool { return c.Key == cause.Key })
	}
	for _, id := range r.outcome.EventIDs {
		switch e := a.events[id]; {
		case e == nil:
			a.breach(OneWrite, "%s committed event %s, which was not published", u.name, id)
		case !slices.ContainsFunc(e.Causation, ours):
			a.breach(OneWrite, "%s claims event %s, which was caused by %+v", u.name, id, e.Causation)
		default:
			claim(u, e)
		}
	}
	if wrote := u.revisions[u.stream]; wrote == 0 || wrote != r.outcome.Revision {
		a.breach(OneWrite, "%s committed revision %d of %s, and its events have revision %d", u.name, r.outcome.Revision, u.stream, wrote)
	}
}

// effectOf returns the unit of an event that no batch claims, or nil if nothing explains it.
func (a *account) effectOf(e *wire.Event, f *fee) *unit {
	cause := occurrenceOf(e)
	switch {
	case f != nil:
		if f.receipt.Outcome != appended || f.receipt.Key != cause.EffectKey {
			a.breach(OneReceipt, "fee %s has event %s of effect %s, and the receipt %+v", f.ID, e.ID, cause.EffectKey, f.receipt)
		}
		return &unit{name: "fee " + f.ID, stream: f.Payload.Wallet, commands: f.commands(), revisions: map[string]int{}}
	case cause.OccurrenceID != "" && e.Type == wire.Released:
		a.saw(SeenExpired)
		if !a.checker.timers[cause.OccurrenceID] {
			a.breach(Answered, "timer %s acted, and has no final result", cause.OccurrenceID)
		}
		release := wire.Command{Type: wire.Release, Payload: wire.Payload{HoldID: e.Payload.HoldID}}
		return &unit{name: "timer " + cause.OccurrenceID, stream: e.Stream, commands: []wire.Command{release}, timer: true, revisions: map[string]int{}}
	}
	a.breach(OneWrite, "no result accounts for event %s, revision %d of %s, caused by %+v", e.ID, e.Revision, e.Stream, e.Causation)
	return nil
}
