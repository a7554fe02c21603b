package check

import (
	"slices"

	"github.com/onceward/onceward/chaos/wire"
)

// A run is the one input of a key that was not a replay.
type run struct {
	*input
	outcome wire.Outcome // of its first command
}

func (r *run) command() wire.Command { return r.batch.Commands[0] }

// passed returns the first outcome that the run had with a status that is not final.
func (r *run) passed(status string) (wire.Outcome, result, bool) {
	for _, result := range r.results {
		if len(result.Outcomes) > 0 && result.Outcomes[0].Status == status {
			return result.Outcomes[0], result, true
		}
	}
	return wire.Outcome{}, result{}, false
}

// checkKeys checks that every input is answered and every key ran once. It returns the runs
// in the order in which their inputs were read.
func (a *account) checkKeys() (runs []*run) {
	byKey := map[string]*run{}
	var others []*input
	for _, in := range a.inputs {
		if !a.checkAnswer(in) || in.batch == nil {
			continue
		}
		first := in.final().Outcomes[0]
		if first.Replayed || first.Status == wire.Mismatch {
			others = append(others, in)
			continue
		}
		r := &run{in, first}
		for _, command := range in.batch.Commands {
			if earlier := byKey[command.Key]; earlier != nil {
				a.breach(Admission, "key %s ran twice, from %s and from %s", command.Key, earlier.Source, in.Source)
			}
			byKey[command.Key] = r
		}
		runs = append(runs, r)
		switch first.Status {
		case wire.Committed:
			a.checker.Seen[SeenCommitted] += len(in.batch.Commands)
		case wire.Rejected:
			a.checker.Seen[SeenRefused] += len(in.batch.Commands)
			a.saw("refusals: " + first.Error.Code)
		case wire.Conflict:
			a.saw(SeenConflicts)
		default:
			a.breach(Answered, "%s is a good record, and is answered %s", in.Source, first.Status)
		}
	}
	for _, in := range others {
		a.checkRepeat(in, byKey[in.batch.Commands[0].Key])
	}
	return runs
}

// checkAnswer reports whether the input has a final result that fits it.
func (a *account) checkAnswer(in *input) bool {
	final := in.final()
	switch {
	case final == nil:
		a.breach(Answered, "%s has %d results, and no final one", in.Source, len(in.results))
		return false
	case in.fee != nil:
		return true
	case in.batch == nil:
		a.saw(SeenBad)
		if final.Status != wire.Invalid && (len(final.Outcomes) == 0 || final.Outcomes[0].Status != wire.Invalid) {
			a.breach(Answered, "%s is a bad record, and is answered %+v", in.Source, *final)
		}
		return true
	case final.Account != a.name:
		a.breach(Sealed, "%s is answered in account %q", in.Source, final.Account)
		return false
	}
	fits := func(command wire.Command, o wire.Outcome) bool {
		first := final.Outcomes[0]
		return o.Key == command.Key && o.Stream == in.batch.Stream && o.Status == first.Status && o.Revision == first.Revision && o.Replayed == first.Replayed
	}
	if !slices.EqualFunc(in.batch.Commands, final.Outcomes, fits) {
		a.breach(Answered, "the outcomes of %s are not those of one batch with its commands: %+v", in.Source, final.Outcomes)
		return false
	}
	if slices.ContainsFunc(final.Outcomes[1:], func(o wire.Outcome) bool { return len(o.EventIDs) > 0 }) {
		a.breach(NoBlindOverwrite, "%s has event ids on a command that is not its first", in.Source)
	}
	return true
}

// checkRepeat checks an input whose key was said to be taken.
func (a *account) checkRepeat(in *input, first *run) {
	outcomes := in.final().Outcomes
	key := outcomes[0].Key
	switch {
	case first == nil:
		a.breach(Sealed, "%s is told that key %s is taken, and no input of this account ran it", in.Source, key)
	case !sameMeaning(in.batch, first.batch):
		a.saw(SeenMismatches)
		if outcomes[0].Status != wire.Mismatch {
			a.breach(Admission, "%s uses key %s for another command, and is answered %s", in.Source, key, outcomes[0].Status)
		}
	case !slices.EqualFunc(outcomes, first.final().Outcomes, sameOutcome):
		a.breach(Admission, "key %s had %+v, and %s is told %+v", key, first.outcome, in.Source, outcomes[0])
	default:
		a.checker.Seen[SeenReplayed] += len(outcomes)
	}
}

func sameMeaning(a, b *wire.Batch) bool {
	x, y := a.ExpectedRevision, b.ExpectedRevision
	return a.Stream == b.Stream && slices.Equal(a.Commands, b.Commands) && (x == y || x != nil && y != nil && *x == *y)
}

func sameOutcome(a, b wire.Outcome) bool {
	return a.Status == b.Status && a.Revision == b.Revision && a.Error == b.Error && slices.Equal(a.EventIDs, b.EventIDs)
}
