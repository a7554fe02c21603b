package check

import (
	"slices"
	"strings"

	"github.com/onceward/onceward/chaos/wire"
)

// checkOrder checks that the records which one partition has for one stream took effect in
// their order. That also says between which revisions a refusal was decided, and one of the
// states between them must explain it.
func (a *account) checkOrder(runs []*run) {
	type lane struct {
		partition int32
		stream    string
	}
	lanes := map[lane][]*run{}
	for _, r := range runs {
		if !decidedOutside(r) {
			at := lane{r.Source.Partition, r.batch.Stream}
			lanes[at] = append(lanes[at], r)
		}
	}
	for at, runs := range lanes {
		a.checkLane(at.stream, runs)
	}
}

// decidedOutside reports whether a card or the bank, and not a stream's state, gave the outcome.
func decidedOutside(r *run) bool {
	return r.command().Type == wire.Answer ||
		r.outcome.Status == wire.Rejected && (r.command().Type == wire.Pay || strings.HasPrefix(r.outcome.Error.Code, "card_"))
}

func (a *account) checkLane(name string, runs []*run) {
	last := len(a.stream(name).revisions)
	at := 0 // the earliest revision that the next record can have seen
	for i, r := range runs {
		o, expected := r.outcome, r.batch.ExpectedRevision
		switch o.Status {
		case wire.Committed:
			if o.Revision <= at {
				a.breach(Serializable, "%s wrote revision %d of %s, after an earlier record had seen %d", r.Source, o.Revision, name, at)
			}
			at = o.Revision
		case wire.Conflict:
			if expected == nil || *expected == o.Revision || o.Revision < at || o.Revision > last {
				a.breach(NoBlindOverwrite, "%s had no conflict with revision %d of %s", r.Source, o.Revision, name)
			}
			at = max(at, o.Revision)
		case wire.Rejected:
			from, to := at, last
			if next := slices.IndexFunc(runs[i:], func(r *run) bool { return r.outcome.Status == wire.Committed }); next >= 0 {
				to = min(to, runs[i+next].outcome.Revision-1)
			}
			if expected != nil {
				from, to = max(from, *expected), min(to, *expected)
			}
			if revision, found := a.explain(name, r.batch.Commands, o.Error.Code, from, to); found {
				at = revision
			} else {
				a.breach(Serializable, "%s was refused with %s, and no revision of %s from %d to %d explains it", r.Source, o.Error.Code, name, from, to)
			}
		}
	}
}

// explain returns the first revision at which the model refuses the commands with the code, or
// with any code if that is empty.
func (a *account) explain(name string, commands []wire.Command, code string, from, to int) (revision int, found bool) {
	// Of a transfer's target, only its currency matters, and whether it was open yet.
	var targets []string
	if code == "wallet_not_found" {
		for _, c := range commands {
			targets = append(targets, c.Payload.To)
		}
	}
	for revision = from; revision <= to; revision++ {
		for _, unopened := range append(targets, "") {
			t := trial{read: func(other string) wallet {
				switch other {
				case name:
					return a.streams[name].states[revision]
				case unopened:
					return wallet{}
				}
				return a.latest(other)
			}}
			if refusals := t.run(name, commands); slices.Contains(refusals, code) || code == "" && refusals != nil {
				return revision, true
			}
		}
	}
	return 0, false
}
