package exec

import (
	"cmp"
	"errors"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/onceward/onceward/internal/decision"
	"github.com/onceward/onceward/pkg/envelope"
)

// A call starts within callStart of being journaled, or not at all. It counts as under way until
// callGrace after its timeout, so that its answer can commit before another instance takes it for lost.
const (
	callStart = 5 * time.Second
	callGrace = time.Second
)

// A CallStep moves an external command on. The zero value asks what to do; otherwise it is the
// reply to a CallOrder.
type CallStep struct {
	Attempt envelope.ID
	Answer  decision.Answer
	Err     error
}

func (s *CallStep) isReply() bool { return s != nil && s.Attempt != envelope.ID{} }

// A CallOrder is a question to put to the other system.
type CallOrder struct {
	Ask     decision.Ask
	Command decision.Value
	Attempt decision.Attempt
	StartBy time.Time

	// A call, unlike a reconciler's question, must wait until this bundle has been published.
	Reconcile bool
	BundleID  int64
	Key       Name
}

// A CallRecord is what the journal knows of an external command.
type CallRecord struct {
	Attempts  int32            `json:"attempts"`
	AttemptID envelope.ID      `json:"attempt_id,omitzero"`
	Open      bool             `json:"sent,omitzero"`     // an attempt may have reached the other system
	Repeated  bool             `json:"repeated,omitzero"` // and so may one before the last
	Answer    *decision.Answer `json:"answer,omitzero"`
	Late      *decision.Answer `json:"late_answer,omitzero"` // one that contradicts Answer
}

// A CallNotice is published before each attempt. It outlives a database that loses the attempt.
type CallNotice struct {
	Account   string      `json:"account_id"`
	Key       string      `json:"idempotency_key"`
	FollowUp  bool        `json:"follow_up,omitzero"`
	AttemptID envelope.ID `json:"attempt_id"`
}

// Command returns the key of the command that was called.
func (n CallNotice) Command() Name { return Name{n.Account, n.Key, n.FollowUp} }

// LostCallKey returns the key of the entry which says that a command was called by a history that
// the store has lost. Such a command is never called again.
func LostCallKey(command Name) Name {
	return Name{command.Account, "lost call/" + command.CommandID().String(), true}
}

func (c *call) isExternal() bool { return c.CommandType != nil && c.External != nil }

func (t *turn) mayHaveCalled(row *Held) bool {
	return row.Kind == Calling && (row.Awaits != envelope.ID{} || t.entry(LostCallKey(Name{t.account, row.Key, t.in.internal()})) != nil)
}

func (t *turn) callWasLost(b *batch) bool {
	return b.calls[0].isExternal() && t.entry(LostCallKey(t.key(&b.Commands[0]))) != nil
}

// awaitsReply is the compare-and-set of a reply on attempt and state. One that comes after the
// command has its answer is kept only if it says otherwise.
func (t *turn) awaitsReply(row *Held) bool {
	reply, woken := t.in.Call, t.in.Woken
	s := t.stream(Name{Account: t.account, Name: woken.Stream})
	entry := t.entry(Name{t.account, woken.Key, t.in.internal()})
	record := entry.detailOrZero().Call
	switch {
	case record == nil:
		return false
	case record.Answer != nil:
		if reply.Answer.IsDefinite() && reply.Answer.Status != record.Answer.Status {
			s.changed = true
			t.amend(entry, func(e *Entry) {
				e.Detail.Call = new(*record)
				e.Detail.Call.Late = &reply.Answer
			})
		}
		return false
	case row == nil || row.Kind != Calling || row.Batch != woken.Batch:
		return false
	}
	return reply.Answer.IsDefinite() || record.AttemptID == reply.Attempt && entry.Status == envelope.Pending
}

// runExternal takes an external command one step further. A call is only ever ordered here, in
// the commit that journals it as pending.
func (t *turn) runExternal(b *batch) envelope.Status {
	var (
		step       *CallStep
		resolution *decision.Answer
		wasUnknown bool
	)
	if t.heldAs(b, Calling) {
		step, resolution = t.in.Call, t.row.Resolution
		wasUnknown = b.entries[0] != nil && b.entries[0].Status == envelope.Unknown
	}
	record := new(*cmp.Or(b.carried.Call, new(CallRecord)))
	b.carried.Call = record

	switch {
	case record.Answer != nil:
		return t.settle(b, *record.Answer)
	case step.isReply() && step.Answer.IsDefinite():
		return t.settle(b, step.Answer)
	case resolution != nil:
		return t.settle(b, *resolution)
	case step.isReply() && errors.Is(step.Err, decision.ErrNotSent) && !record.Repeated:
		record.Open = false
		return t.park(b, step.Err)
	case step.isReply():
		return t.leaveUnknown(b, cmp.Or(step.Err, errors.New("the call returned neither yes nor no")).Error())
	case wasUnknown:
		return t.reconcile(b)
	case record.Open && (!b.calls[0].External.Idempotent || record.Attempts >= MaxFailures):
		return t.leaveUnknown(b, "the process that made the call stopped before it had an answer")
	case !record.Open && t.callWasLost(b):
		t.nextAttempt(b)
		return t.leaveUnknown(b, "the call was begun by commits that the database has lost")
	case !record.Open:
		if status, stopped := t.checkBeforeCall(b); stopped {
			return status
		}
	}
	if step == nil {
		t.holdInQueue(b).Due = t.bundle.At // for its home to make the call
		return t.conclude(b, envelope.Pending, nil)
	}
	return t.orderCall(b)
}

// checkBeforeCall finds whatever would stop the command, since nothing can afterwards.
func (t *turn) checkBeforeCall(b *batch) (_ envelope.Status, stopped bool) {
	if conflict := t.checkRevision(b); conflict != nil {
		return t.refuseCall(b, envelope.RevisionConflict, conflict), true
	}
	c := b.calls[0]
	base, err := t.Open(t.account, b.Stream, c.Kind)
	switch {
	case err != nil:
	case base.Completed:
		err = decision.Completed(b.Stream)
	case c.External.Call == nil:
		err = errors.New("this processor has no --external for " + c.Name)
	default:
		err = decision.Validate(c.Value)
	}
	if refusal := refusalIn(err); refusal != nil && base == nil {
		return t.conclude(b, envelope.Rejected, refusal), true // it is another domain's stream, with nothing to settle on
	} else if refusal != nil {
		return t.refuseCall(b, envelope.Rejected, refusal), true
	} else if err != nil {
		return t.park(b, err), true
	}
	return "", false
}

func (t *turn) nextAttempt(b *batch) {
	record := b.carried.Call
	record.Attempts++
	record.AttemptID = envelope.Child(t.key(&b.Commands[0]).CommandID(), "attempt", int(record.Attempts))
	record.Open, record.Repeated = true, record.Open
}

func (t *turn) orderCall(b *batch) envelope.Status {
	t.nextAttempt(b)
	order := t.order(b, b.calls[0].External.Call)
	row := t.holdInQueue(b)
	row.Since, row.Due = t.bundle.At, order.StartBy.Add(t.config.CallTimeout+callGrace)
	notice, _ := json.Marshal(CallNotice{t.account, order.Key.Name, order.Key.Internal, order.Attempt.ID}) // names are valid UTF-8
	t.bundle.Outputs = envelope.Message{Topic: t.config.Topics.Calls, Value: notice}.AppendTo(t.bundle.Outputs)
	return t.conclude(b, envelope.Pending, nil)
}

func (t *turn) order(b *batch, ask decision.Ask) *CallOrder {
	c, key := &b.calls[0], t.key(&b.Commands[0])
	t.in.report.Call = &CallOrder{
		Ask: ask, Command: c.Copy(c.Value), StartBy: t.bundle.At.Add(callStart), BundleID: t.bundle.ID, Key: key,
		Attempt: decision.Attempt{
			Key: key.CommandID().String(), ID: b.carried.Call.AttemptID, Account: t.account, Stream: b.Stream, Payload: b.Commands[0].Payload,
		},
	}
	return t.in.report.Call
}

// leaveUnknown keeps the command, and its stream, until a reconciler or an operator knows.
func (t *turn) leaveUnknown(b *batch, why string) envelope.Status {
	problem := envelope.NewProblem(string(envelope.Unknown), "", why)
	row := t.holdInQueue(b)
	if row.Error = problem.Message; b.calls[0].External.Reconcile != nil {
		row.Due = row.later(t.bundle.At)
	}
	return t.conclude(b, envelope.Unknown, problem)
}

func (t *turn) reconcile(b *batch) envelope.Status {
	if ask := b.calls[0].External.Reconcile; ask != nil {
		t.order(b, ask).Reconcile = true
	}
	return t.leaveUnknown(b, t.row.Error)
}

// settle commits a definite answer at the stream's present revision. If the settle step fails,
// the answer is kept, and only that step is tried again.
func (t *turn) settle(b *batch, answer decision.Answer) envelope.Status {
	if answer.IsYes() {
		answer.Error = nil
	} else if answer.Error == nil {
		answer.Error = &envelope.Problem{Code: "external_rejected", Message: "the other system said no"}
	}
	b.carried.Call.Answer = &answer
	t.newEntries(b, answer.Status, answer.Error)
	entry, c := b.entries[0], b.calls[0]
	entry.Detail.Response = answer.Body
	if err := t.runUnit(t.request(), t.streamOf(b), b.entries, func() error {
		return t.unit.Settle(entry.Key.Name, entry.Key.CommandID(), b.Stream, c.CommandType, c.Value, answer)
	}); err != nil {
		return t.park(b, err)
	}
	return t.journal(b)
}

// refuseCall ends a command that was never sent. No one can resend a follow-up, so that is settled
// as a no, which lets its domain undo what it had set aside.
func (t *turn) refuseCall(b *batch, status envelope.Status, problem *envelope.Problem) envelope.Status {
	if !t.in.internal() {
		return t.conclude(b, status, problem)
	}
	b.carried.Call = new(*cmp.Or(b.carried.Call, new(CallRecord)))
	return t.settle(b, decision.Answer{Status: envelope.Rejected, Error: problem})
}

// discard carries out an operator's word.
func (t *turn) discard(b *batch) envelope.Status {
	if t.heldAs(b, Calling) && t.in.internal() && b.calls[0].isExternal() && (b.carried.Call == nil || b.carried.Call.Answer == nil) {
		return t.refuseCall(b, envelope.Rejected, errDiscarded)
	}
	return t.turnAway(b, errDiscarded)
}
