package exec

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/onceward/onceward/internal/decision"
	"github.com/onceward/onceward/pkg/envelope"
)

// A batch is one step of a turn.
type batch struct {
	*envelope.Batch
	number  int32
	calls   []call
	entries []*Entry // under its keys
	owned   bool     // this very record reserved them, on an earlier attempt
	carried Detail   // what its next entries keep
}

// queueKind is how the batch waits in its stream's queue.
func (b *batch) queueKind() HeldKind {
	if b.calls[0].isExternal() {
		return Calling
	}
	return Queued
}

// runBatch admits a batch and, if its turn has come, executes it.
func (t *turn) runBatch(b *batch) envelope.Status {
	b.entries = make([]*Entry, len(b.Commands))
	for i := range b.Commands {
		b.entries[i] = t.entry(t.key(&b.Commands[i]))
	}
	if b.owned = t.heldAt(b) && t.row.holdsKeys(); b.owned {
		before := b.entries[0].detailOrZero()
		b.carried = Detail{Failures: t.row.Failures, CardID: before.CardID, Call: before.Call}
	}
	switch {
	case t.heldAt(b) && t.row.Discard:
		return t.discard(b)
	case b.owned:
		return t.execute(b)
	case !t.mayAnswer(b):
		return t.turnAway(b, errCardRole)
	}

	switch admission := admit(b.Commands, b.entries); {
	case admission == settled:
		// Batches that this record itself committed before it was held are no replay to its sender.
		return t.report(b, t.row == nil || b.number >= t.row.Batch || b.entries[0].Source != t.in.Record.Source)
	case admission == resume:
		t.hold(b, Waiter).Awaits = b.entries[0].lead().CommandID()
		t.report(b, true)
		return t.outcomes[len(t.outcomes)-1].Status
	case t.heldAs(b, Waiter):
		return t.turnAway(b, errDiscarded) // nothing else takes the awaited entry away
	case admission == mismatch:
		return t.turnAway(b, errMismatch)
	}

	t.admitted = t.admitted || b.number == 0
	seenInTime := t.row != nil && t.row.holdsKeys() // its deadline was judged when it was admitted
	switch deadline := t.in.turn.NotAfter; {
	case deadline != nil && !seenInTime && t.bundle.At.After(*deadline) && !t.callWasLost(b):
		return t.conclude(b, envelope.Rejected, errExpired)
	case t.streamOf(b).blocked() && !t.heads(b):
		t.hold(b, b.queueKind())
		return t.conclude(b, envelope.Parked, errBlocked)
	}
	return t.execute(b)
}

// execute runs an admitted batch whose turn has come.
func (t *turn) execute(b *batch) envelope.Status {
	if b.calls[0].isExternal() {
		return t.runExternal(b)
	}
	confirmed, refusal := t.confirmation(b)
	if refusal != nil {
		return t.conclude(b, envelope.Rejected, refusal)
	}
	if conflict := t.checkRevision(b); conflict != nil {
		return t.conclude(b, envelope.RevisionConflict, conflict)
	}
	if answer, ok := b.calls[0].Value.(*decision.CardAnswer); ok {
		return t.answerCard(b, answer)
	}

	request := t.request()
	request.Confirmed = confirmed
	request.Transactional = slices.ContainsFunc(b.calls, func(c call) bool { return c.CommandType != nil && c.Transactional })
	t.newEntries(b, envelope.Committed, nil)
	err := t.runUnit(request, t.streamOf(b), b.entries, func() error { return t.decideBatch(b) })
	if err == nil {
		return t.journal(b)
	}
	if card, ok := errors.AsType[*decision.NeedsCard](err); ok {
		return t.openCard(b, card, confirmed)
	}
	if refusal := refusalIn(err); refusal != nil {
		t.newEntries(b, envelope.Rejected, refusal)
		if err = nil; t.unit.KeepDirect() {
			err = t.apply(t.streamOf(b), b.entries)
		}
		if err == nil {
			return t.journal(b)
		}
	}
	return t.park(b, err)
}

func refusalIn(err error) *envelope.Problem {
	if refusals := decision.Refusals(err); refusals != nil {
		return envelope.NewProblem(refusals[0].Code, refusals[0].Member, refusals[0].Message)
	}
	return nil
}

func (t *turn) checkRevision(b *batch) *envelope.Problem {
	revision := t.streamOf(b).Revision
	if b.ExpectedRevision == nil || int64(*b.ExpectedRevision) == revision {
		return nil
	}
	return &envelope.Problem{
		Code: string(envelope.RevisionConflict), Member: "expected_revision",
		Message: fmt.Sprintf("expected revision %d, but the stream is at %d", *b.ExpectedRevision, revision),
	}
}

func (t *turn) request() decision.Request {
	record := &t.in.turn
	return decision.Request{Account: t.account, Actor: record.Actor, CorrelationID: record.CorrelationID, Metadata: record.Metadata}
}

func (t *turn) decideBatch(b *batch) error {
	for i, c := range b.calls {
		if c.CommandType == nil {
			return fmt.Errorf("%s: %w", b.Commands[i].Type, decision.ErrNewer)
		}
		key := b.entries[i].Key
		if err := t.unit.Run(i, key.Name, t.ids.commandID(key), b.Stream, c.CommandType, c.Value); err != nil {
			return err
		}
	}
	return nil
}

// park holds a batch that failed in its stream's queue.
func (t *turn) park(b *batch, cause error) envelope.Status {
	if t.err != nil {
		return envelope.Parked // an outage: the draft is thrown away
	}
	row := t.holdInQueue(b)
	problem := t.fail(row, cause)
	if row.Position != t.streamOf(b).Head {
		row.Due = time.Time{} // a card let it pass the queue, and now it takes its place at the end
	}
	return t.conclude(b, envelope.Parked, problem)
}

func (t *turn) holdInQueue(b *batch) *Held {
	row := t.hold(b, b.queueKind())
	if call := b.carried.Call; call != nil && call.Open {
		row.Awaits = call.AttemptID
	}
	return row
}

// newEntries gives the batch the entries of an outcome, without journaling them yet.
func (t *turn) newEntries(b *batch, status envelope.Status, problem *envelope.Problem) {
	s := t.streamOf(b)
	for i := range b.Commands {
		c := &b.Commands[i]
		entry := &Entry{
			Key: t.key(c), Fingerprint: c.Fingerprint, Type: c.Type, StreamID: s.ID, Status: status, Revision: s.Revision,
			Source: t.in.Record.Source, At: t.bundle.At, Actor: t.in.turn.Actor, CorrelationID: t.in.turn.CorrelationID,
		}
		if i > 0 {
			entry.Lead = b.Commands[0].Key
		}
		if problem != nil || b.owned || b.carried.Call != nil || b.carried.CardID != (envelope.ID{}) {
			entry.Detail = new(b.carried)
			entry.Detail.Error = problem
		}
		b.entries[i] = entry
	}
}

// conclude journals and reports an outcome that has no events.
func (t *turn) conclude(b *batch, status envelope.Status, problem *envelope.Problem) envelope.Status {
	t.newEntries(b, status, problem)
	return t.journal(b)
}

func (t *turn) journal(b *batch) envelope.Status {
	for _, entry := range b.entries {
		t.putEntry(entry.Key, entry, b.owned)
	}
	if b.owned && b.entries[0].Status.Final() {
		t.wakeWaiters(b)
	}
	return t.report(b, false)
}

func (t *turn) report(b *batch, replayed bool) envelope.Status {
	for _, entry := range b.entries {
		outcome := entry.outcome(b.Stream, &t.ids)
		outcome.Replayed = replayed
		t.outcomes = append(t.outcomes, outcome)
	}
	return b.entries[0].Status
}
