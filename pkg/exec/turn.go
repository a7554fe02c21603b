package exec

import (
	"errors"
	"fmt"

	"github.com/google/uuid"

	"github.com/onceward/onceward/internal/decision"
	"github.com/onceward/onceward/pkg/envelope"
)

// A turn is one record on its way through a draft.
type turn struct {
	*draft
	in       *Input
	account  string
	row      *Held // where the record was held until now, if it was
	outcomes []envelope.Outcome
}

// A batch is one step of a turn.
type batch struct {
	*envelope.Batch
	number  int32
	calls   []call
	entries []*Entry // under its keys
	owned   bool     // this very record reserved them, on an earlier attempt
}

var (
	errSkipped   = &envelope.Problem{Code: string(envelope.Skipped), Message: "an earlier batch of the turn did not commit"}
	errNotYet    = &envelope.Problem{Code: "waiting", Message: "an earlier batch of the turn is not final"}
	errBlocked   = &envelope.Problem{Code: "waiting", Message: "an earlier record of the stream is not final"}
	errDiscarded = &envelope.Problem{Code: string(envelope.Discarded), Message: "an operator discarded the record"}
	errExpired   = &envelope.Problem{Code: "expired", Member: "not_after", Message: "the batch was first seen after its not_after"}
	errMismatch  = &envelope.Problem{
		Code: string(envelope.Mismatch), Member: "idempotency_key",
		Message: "a key of this batch was already used for another command or in another batch",
	}
)

// runTurn runs a record's batches until one does not commit, and answers the record. A held
// record is answered again only when it has come further.
func (d *draft) runTurn(in *Input) {
	t := turn{draft: d, in: in, account: in.account()}
	if in.Woken != nil && !t.wake() {
		return
	}
	bad := in.problem(d.vocabulary)
	last, stoppedAt, calls := envelope.Committed, int32(0), in.calls
	for i := range in.turn.Batches {
		b := batch{Batch: &in.turn.Batches[i], number: int32(i)}
		n := min(len(calls), len(b.Commands))
		b.calls, calls = calls[:n], calls[n:]
		switch {
		case bad != nil && (t.row == nil || b.number >= t.row.Batch):
			last = t.turnAway(&b, bad)
		case last == envelope.Committed:
			last, stoppedAt = t.runBatch(&b), b.number
		case last.Final():
			t.answer(&b, envelope.Skipped, errSkipped)
		default:
			t.answer(&b, envelope.Parked, errNotYet)
		}
	}
	if last.Final() && t.row != nil {
		d.leave(t.row)
	}
	if bad != nil {
		d.deadLetter(in, bad)
	}
	in.report.Result = envelope.Result{
		AccountID: t.account, TurnID: in.turn.TurnID, CorrelationID: in.turn.CorrelationID,
		Source: in.Record.Source, Outcomes: t.outcomes, Metadata: in.turn.Metadata,
	}
	if in.Woken == nil || last.Final() || stoppedAt > in.Woken.Batch {
		d.publishResult(in.Record, in.turn.Batches[0].Stream, in.report.Result)
	}
}

// wake reports whether a woken record should run: its row is as the waker saw it, and nothing
// is ahead of it.
func (t *turn) wake() bool {
	row := t.readHeld(t.in.Woken.ID)
	if row == nil || row.Token != t.in.Woken.Token {
		return false
	}
	if row.InQueue() && !row.Discard && t.stream(Name{Account: row.Account, Name: row.Stream}).Head != row.Position {
		return false
	}
	if row.Kind == Gap {
		t.leave(row)
		return false
	}
	t.row = row
	return true
}

func (t *turn) key(c *envelope.Command) Name { return Name{Account: t.account, Name: c.Key} }

func (t *turn) heldAt(b *batch, kind HeldKind) bool {
	return t.row != nil && t.row.Batch == b.number && t.row.Kind == kind
}

func (t *turn) runBatch(b *batch) envelope.Status {
	if t.row != nil && t.row.Discard && t.row.Batch == b.number {
		return t.turnAway(b, errDiscarded)
	}
	b.entries = make([]*Entry, len(b.Commands))
	for i := range b.Commands {
		b.entries[i] = t.entry(t.key(&b.Commands[i]))
	}
	if b.owned = t.heldAt(b, Queued); b.owned {
		return t.execute(b)
	}
	switch admission := admit(b.Commands, b.entries); {
	case admission == settled:
		// Batches that this record itself committed before it was held are no replay to its sender.
		return t.report(b, t.row == nil || b.number >= t.row.Batch || b.entries[0].Source != t.in.Record.Source)
	case admission == resume:
		t.hold(b, Waiter, func(row *Held) { row.Awaits = b.entries[0].lead().CommandID() })
		return t.report(b, true)
	case t.heldAt(b, Waiter):
		return t.turnAway(b, errDiscarded) // nothing else takes the awaited entry away
	case admission == mismatch:
		return t.turnAway(b, errMismatch)
	}

	s := t.stream(Name{Account: t.account, Name: b.Stream})
	switch deadline := t.in.turn.NotAfter; {
	case deadline != nil && t.bundle.At.After(*deadline):
		return t.conclude(b, envelope.Rejected, errExpired)
	case s.blocked() && !t.heads(b):
		t.hold(b, Queued, func(*Held) {})
		return t.conclude(b, envelope.Parked, errBlocked)
	}
	return t.execute(b)
}

// heads reports whether the record is at the head of the batch's stream's queue.
func (t *turn) heads(b *batch) bool {
	return t.row != nil && t.row.InQueue() && t.row.Stream == b.Stream
}

// execute decides an admitted batch whose turn has come.
func (t *turn) execute(b *batch) envelope.Status {
	s := t.stream(Name{Account: t.account, Name: b.Stream})
	if b.ExpectedRevision != nil && int64(*b.ExpectedRevision) != s.Revision {
		return t.conclude(b, envelope.RevisionConflict, &envelope.Problem{
			Code: string(envelope.RevisionConflict), Member: "expected_revision",
			Message: fmt.Sprintf("expected revision %d, but the stream is at %d", *b.ExpectedRevision, s.Revision),
		})
	}
	t.newEntries(b, s, envelope.Committed, nil)
	err := t.in.blame
	if err == nil {
		err = t.decideBatch(b)
	}
	if err == nil {
		err = t.apply(s, b.entries)
	}
	if err == nil {
		return t.journal(b)
	}
	if refusals := decision.Refusals(err); refusals != nil {
		return t.conclude(b, envelope.Rejected, envelope.NewProblem(refusals[0].Code, refusals[0].Member, refusals[0].Message))
	}
	return t.park(b, err)
}

func (t *turn) decideBatch(b *batch) error {
	record := &t.in.turn
	t.unit.Begin(t.ctx, t.config.Catalog, t.draft, decision.Request{
		Account: t.account, Actor: record.Actor, CorrelationID: record.CorrelationID, Metadata: record.Metadata, Now: t.bundle.At,
	})
	for i, c := range b.calls {
		if c.CommandType == nil {
			return fmt.Errorf("%s: %w", b.Commands[i].Type, decision.ErrNewer)
		}
		key := b.entries[i].Key
		if err := t.unit.Run(i, key.Name, key.CommandID(), b.Stream, c.CommandType, c.Value); err != nil {
			return err
		}
	}
	return nil
}

// park holds a batch whose handler failed at the head of its stream's queue.
func (t *turn) park(b *batch, cause error) envelope.Status {
	if t.err != nil {
		return envelope.Parked // an outage: the draft is thrown away
	}
	newer := errors.Is(cause, decision.ErrNewer)
	problem := envelope.NewProblem("handler_failed", "", cause.Error())
	if newer {
		problem.Code = "awaiting_newer_instance"
	}
	t.hold(b, Queued, func(row *Held) {
		if row.Error, row.Due = problem.Message, t.bundle.At.Add(newerRetry); !newer {
			row.fail(t.bundle.At, problem.Message)
			t.logFailure(row, cause)
		}
	})
	t.stream(Name{Account: t.account, Name: b.Stream}).newHead = false // its due time stands
	return t.conclude(b, envelope.Parked, problem)
}

func (d *draft) logFailure(row *Held, cause error) {
	d.config.Log.Warn("a handler failed; its input is parked", "account", row.Account, "stream", row.Stream, "key", row.Key,
		"type", row.Type, "failures", row.Failures, "error", row.Error, "stack", decision.StackOf(cause))
}

// hold keeps the record at this batch. It keeps its place if it already heads the stream's queue.
func (t *turn) hold(b *batch, kind HeldKind, set func(*Held)) {
	s := t.stream(Name{Account: t.account, Name: b.Stream})
	s.changed = true
	row := Held{
		ID: uuid.New(), Kind: kind, Home: homeOf(t.account, b.Stream), Account: t.account, Stream: b.Stream,
		Batch: b.number, Key: b.Commands[0].Key, Type: b.Commands[0].Type, Since: t.bundle.At, Record: *t.in.Record,
	}
	if t.row != nil {
		row.ID, row.Since = t.row.ID, t.row.Since
	}
	if b.owned {
		row.Failures = t.row.Failures
	}
	if kind == Queued && t.heads(b) {
		row.Position = t.row.Position
	} else {
		if t.row != nil {
			t.leave(t.row)
		}
		if kind == Queued {
			row.Position = s.Tail
			s.Tail++
		}
	}
	set(&row)
	t.putHeld(row)
}

// newEntries gives the batch the entries of an outcome, without journaling them yet.
func (t *turn) newEntries(b *batch, s *stream, status envelope.Status, problem *envelope.Problem) {
	for i := range b.Commands {
		c := &b.Commands[i]
		entry := &Entry{
			Key: t.key(c), Fingerprint: c.Fingerprint, Type: c.Type, StreamID: s.ID, Status: status, Revision: s.Revision,
			Source: t.in.Record.Source, At: t.bundle.At, Actor: t.in.turn.Actor, CorrelationID: t.in.turn.CorrelationID,
		}
		if i > 0 {
			entry.Lead = b.Commands[0].Key
		}
		if b.owned {
			entry.Detail = &Detail{Error: problem, Failures: t.row.Failures}
		} else if problem != nil {
			entry.Detail = &Detail{Error: problem}
		}
		b.entries[i] = entry
	}
}

// conclude journals and reports an outcome that has no events.
func (t *turn) conclude(b *batch, status envelope.Status, problem *envelope.Problem) envelope.Status {
	t.newEntries(b, t.stream(Name{Account: t.account, Name: b.Stream}), status, problem)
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

func (t *turn) wakeWaiters(b *batch) {
	t.stream(Name{Account: t.account, Name: t.row.Stream}).changed = true
	t.bundle.WakeAwaits = append(t.bundle.WakeAwaits, t.key(&b.Commands[0]).CommandID())
}

func (t *turn) report(b *batch, replayed bool) envelope.Status {
	for _, entry := range b.entries {
		outcome := entry.Outcome(b.Stream)
		outcome.Replayed = replayed
		t.outcomes = append(t.outcomes, outcome)
	}
	return b.entries[0].Status
}

// turnAway gives an answer that takes no key, and frees those that the record had reserved.
func (t *turn) turnAway(b *batch, problem *envelope.Problem) envelope.Status {
	if t.heldAt(b, Queued) {
		for i := range b.Commands {
			t.putEntry(t.key(&b.Commands[i]), nil, true)
		}
		t.wakeWaiters(b)
	}
	return t.answer(b, envelope.Status(problem.Code), problem)
}

func (t *turn) answer(b *batch, status envelope.Status, problem *envelope.Problem) envelope.Status {
	for _, c := range b.Commands {
		t.outcomes = append(t.outcomes, envelope.Outcome{Key: c.Key, Stream: b.Stream, Status: status, Final: status.Final(), Error: problem})
	}
	return status
}
