package exec

import (
	"time"

	"github.com/google/uuid"

	"github.com/onceward/onceward/pkg/envelope"
)

// A turn is one record on its way through a draft.
type turn struct {
	*draft
	in       *Input
	account  string
	row      *Held // where the record was held until now, if it was
	next     *Held // where it is held from now on, if it is
	admitted bool  // it journaled its first batch just now
	outcomes []envelope.Outcome
}

var (
	errSkipped   = &envelope.Problem{Code: string(envelope.Skipped), Message: "an earlier batch of the turn did not commit"}
	errNotYet    = &envelope.Problem{Code: "waiting", Message: "an earlier batch of the turn is not final"}
	errBlocked   = &envelope.Problem{Code: "waiting", Message: "an earlier record of the stream is not final"}
	errCalling   = &envelope.Problem{Code: "waiting", Message: "the external call has not been answered yet"}
	errDiscarded = &envelope.Problem{Code: string(envelope.Discarded), Message: "an operator discarded the record"}
	errExpired   = &envelope.Problem{Code: "expired", Member: "not_after", Message: "the batch was first seen after its not_after"}
	errMismatch  = &envelope.Problem{
		Code: string(envelope.Mismatch), Member: "idempotency_key",
		Message: "a key of this batch was already used for another command or in another batch",
	}
)

// runTurn runs a record's batches until one does not commit, and answers the record.
func (d *draft) runTurn(in *Input) {
	t := turn{draft: d, in: in, account: in.account()}
	bad := in.problem(d.vocabulary)
	if in.Woken != nil && !t.wake() {
		return
	}
	if bad != nil && t.row != nil && t.row.Discard {
		bad = errDiscarded // as a dead letter it could be redriven
	}
	last, calls := envelope.Committed, in.calls
	for i := range in.turn.Batches {
		b := batch{Batch: &in.turn.Batches[i], number: int32(i)}
		n := min(len(calls), len(b.Commands))
		b.calls, calls = calls[:n], calls[n:]
		switch {
		case bad != nil && (t.row == nil || b.number >= t.row.Batch):
			last = t.turnAway(&b, bad)
		case last == envelope.Committed:
			if last = t.runBatch(&b); last == envelope.Committed {
				in.report.Phase++
			}
		case last.Final():
			t.answer(&b, envelope.Skipped, errSkipped)
		default:
			t.answer(&b, envelope.Parked, errNotYet)
		}
	}
	if last == envelope.Unauthorized && bad == nil {
		bad = errCardRole
	}
	if bad != nil && bad != errDiscarded {
		d.deadLetter(in, t.account, in.turn.Batches[0].Commands[0].Type, bad)
	}
	t.markPhase(last)
	in.report.Result = envelope.Result{
		AccountID: t.account, TurnID: in.turn.TurnID, CorrelationID: in.turn.CorrelationID,
		Source: in.Record.Source, Outcomes: t.outcomes, Metadata: in.turn.Metadata,
	}
	if t.rest(last) {
		d.publishResult(in, in.turn.Batches[0].Stream, in.report.Result)
	}
}

// rest lets the record go or stores where it waits, and reports whether there is news for its sender.
func (t *turn) rest(last envelope.Status) (news bool) {
	if t.next == nil {
		if t.row != nil {
			t.leave(t.row)
		}
		return true
	}
	if news = last != t.next.Told && last != envelope.Pending; news {
		t.next.Told = last
	}
	t.putHeld(*t.next)
	return news
}

// wake reports whether a woken record should run: its row is as the waker saw it, and nothing
// is ahead of it.
func (t *turn) wake() bool {
	row := t.readHeld(t.in.Woken.ID)
	if t.in.Call.isReply() {
		if !t.awaitsReply(row) {
			return false
		}
	} else if row == nil || row.Token != t.in.Woken.Token {
		return false
	}
	// The key of a call that may have been made is never freed, whatever an operator or a new configuration says.
	called := t.mayHaveCalled(row)
	if row.Discard = row.Discard && !called; row.InQueue() && !row.Discard && t.stream(Name{Account: row.Account, Name: row.Stream}).Head != row.Position {
		if !row.Due.IsZero() { // an operator's retry cannot jump the queue
			row.Due = time.Time{}
			t.putHeld(*row)
		}
		return false
	}
	if row.Kind == Gap {
		t.leave(row)
		return false
	}
	if called && t.in.bad != nil {
		row.Error, row.Due = t.in.bad.Message, row.later(t.bundle.At)
		t.putHeld(*row)
		return false
	}
	t.row = row
	return true
}

// markPhase records how far a turn has come. Only the record that admitted its first batch does.
func (t *turn) markPhase(last envelope.Status) {
	record := &t.in.turn
	if len(record.Batches) == 1 && record.TurnID == "" || !t.admitted && (t.row == nil || t.row.Kind == Waiter && t.row.Batch == 0) {
		return
	}
	first := t.entry(t.key(&record.Batches[0].Commands[0]))
	if first == nil || first.Source != t.in.Record.Source {
		return
	}
	marker := &TurnRecord{TurnID: record.TurnID, Phase: t.in.report.Phase, Status: last}
	for _, b := range record.Batches {
		marker.Batches = append(marker.Batches, b.Commands[0].Key)
	}
	t.amend(first, func(e *Entry) { e.Detail.Turn = marker })
}

func (t *turn) key(c *envelope.Command) Name { return Name{t.account, c.Key, t.in.internal()} }

func (t *turn) streamOf(b *batch) *stream { return t.stream(Name{Account: t.account, Name: b.Stream}) }

func (t *turn) heldAt(b *batch) bool { return t.row != nil && t.row.Batch == b.number }

func (t *turn) heldAs(b *batch, kind HeldKind) bool { return t.heldAt(b) && t.row.Kind == kind }

// heads reports whether the record is at the head of the batch's stream's queue.
func (t *turn) heads(b *batch) bool {
	return t.row != nil && t.row.InQueue() && t.row.Stream == b.Stream
}

// hold keeps the record at this batch, and returns its row, which is not due. A record that heads
// the stream's queue keeps its place.
func (t *turn) hold(b *batch, kind HeldKind) *Held {
	s := t.streamOf(b)
	s.changed = true
	row := &Held{
		ID: uuid.New(), Kind: kind, Home: homeOf(t.account, b.Stream), Account: t.account, Stream: b.Stream,
		Batch: b.number, Key: b.Commands[0].Key, Type: b.Commands[0].Type, Since: t.bundle.At, Record: *t.in.Record,
	}
	if t.row != nil {
		row.ID = t.row.ID
	}
	if t.heldAt(b) {
		row.Since, row.Failures, row.Told = t.row.Since, t.row.Failures, t.row.Told
	}
	if row.InQueue() && t.heads(b) {
		row.Position = t.row.Position
	} else {
		if t.row != nil {
			t.leave(t.row)
		}
		if row.InQueue() {
			row.Position = s.Tail
			s.Tail++
		}
	}
	if row.InQueue() && row.Position == s.Head {
		s.newHead = false // whatever due time it is given now stands
	}
	t.next = row
	return row
}

// turnAway gives an answer that takes no key, and frees those that the record had reserved.
func (t *turn) turnAway(b *batch, problem *envelope.Problem) envelope.Status {
	if t.heldAt(b) && t.row.holdsKeys() {
		for i := range b.Commands {
			t.putEntry(t.key(&b.Commands[i]), nil, true)
		}
		t.wakeWaiters(b)
		if s := t.streamOf(b); s.Card == t.row.ID {
			t.closeCard(s, CardInvalidated, "")
		}
	}
	return t.answer(b, envelope.Status(problem.Code), problem)
}

func (t *turn) wakeWaiters(b *batch) {
	t.streamOf(b).changed = true
	t.bundle.WakeAwaits = append(t.bundle.WakeAwaits, t.key(&b.Commands[0]).CommandID())
}

func (t *turn) answer(b *batch, status envelope.Status, problem *envelope.Problem) envelope.Status {
	for _, c := range b.Commands {
		t.outcomes = append(t.outcomes, envelope.Outcome{Key: c.Key, Stream: b.Stream, Status: status, Final: status.Final(), Error: problem})
	}
	return status
}
