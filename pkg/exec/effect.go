package exec

import (
	"errors"
	"fmt"
	"regexp"

	"github.com/onceward/onceward/internal/decision"
	"github.com/onceward/onceward/pkg/envelope"
	"github.com/onceward/onceward/pkg/receipt"
)

// Why an effect can fail, apart from its handler.
var (
	ErrRevisionConflict = errors.New("the stream is not at the expected revision")
	ErrTimerChanged     = errors.New("the timer has been moved or cancelled")
	ErrUnauthorized     = errors.New("not authorized")
)

// SystemActor is the actor of every effect.
const SystemActor = "system"

// An Effect is a command that an occurrence's handler runs once. Its receipt is a journal entry.
type Effect struct {
	Firing        *Firing
	Key           envelope.ID
	Type          *decision.CommandType
	Call          decision.Call
	Streams       []string // that the command names
	Roles         Names
	CorrelationID string
	Direct        bool // it is a direct append, under a key that is never used again
}

func (e *Effect) key() Name { return Name{e.Firing.Account, e.Key.String(), true} }

func (e *Effect) needs(q *query) {
	if !q.draft.unchecked {
		q.Keys = append(q.Keys, e.key())
	}
	q.stream(Name{Account: e.Firing.Account, Name: e.Call.Stream})
	for _, stream := range e.Streams {
		q.stream(Name{Account: e.Firing.Account, Name: stream})
	}
	if e.Firing.timer {
		e.Firing.needs(q)
	}
}

// runEffect passes a blocked stream: an effect has no place in the order of its records.
func (d *draft) runEffect(in *Input) {
	e, result := in.Effect, &in.report.Effect
	*result = receipt.Result{Key: e.Key, Disposition: receipt.AlreadyRecorded}
	entry := d.entry(e.key())
	if entry == nil {
		switch entry, result.Command, in.report.Err = d.decideEffect(in); {
		case in.report.Err == nil:
			d.putEntry(entry.Key, entry, false)
			result.Disposition = receipt.Recorded
		case d.unchecked && d.loadEntry(e.key()) != nil: // a failure inserts nothing that would find the receipt
			entry, in.report.Err = d.entry(e.key()), nil
		default:
			result.Disposition = receipt.Failed
			return
		}
	}
	result.Outcome, result.Receipt = entry.receiptOutcome(), entry.detailOrZero().Receipt
}

func (d *draft) decideEffect(in *Input) (*Entry, *envelope.Outcome, error) {
	e, f := in.Effect, in.Effect.Firing
	s := d.stream(Name{Account: f.Account, Name: e.Call.Stream})
	switch {
	case f.timer && d.rowOf(f) == nil:
		return nil, nil, ErrTimerChanged
	case e.Type.Role != "" && !e.Roles.Has(e.Type.Role):
		return nil, nil, fmt.Errorf("%w: %s needs the role %q", ErrUnauthorized, e.Type.Name, e.Type.Role)
	case e.Type.Alone:
		return nil, nil, decision.ErrNeedsFollowUp
	case e.Type.NeedsRevision && e.Call.Revision == nil:
		return nil, nil, fmt.Errorf("%s requires an expected revision", e.Type.Name)
	case e.Call.Revision != nil && int64(*e.Call.Revision) != s.Revision:
		return nil, nil, fmt.Errorf("%w: it is at %d, not %d", ErrRevisionConflict, s.Revision, *e.Call.Revision)
	}

	cause := &envelope.OccurrenceCause{
		OccurrenceID: f.ID, TriggerID: f.TriggerID, Kind: f.Kind, RecordedAt: envelope.At(f.RecordedAt), DueAt: envelope.At(f.DueAt),
		Attempt: f.Attempt, EffectKey: e.Key,
	}
	if in.Lease != nil {
		cause.Epoch = in.Lease.Epoch
	}
	entry := &Entry{
		Key: e.key(), Type: e.Type.Name, StreamID: s.ID, Status: envelope.Committed, Revision: s.Revision, At: d.bundle.At,
		Actor: SystemActor, CorrelationID: e.CorrelationID, Detail: &Detail{Occurrence: cause},
	}
	request := decision.Request{Account: f.Account, Actor: SystemActor, CorrelationID: e.CorrelationID, Effect: !e.Direct, Transactional: e.Type.Transactional}
	err := d.runUnit(request, s, []*Entry{entry}, func() error {
		return d.unit.Run(0, entry.Key.Name, d.ids.commandID(entry.Key), e.Call.Stream, e.Type, e.Call.Command)
	})
	refusals := decision.Refusals(err)
	if err != nil && (refusals == nil || e.Direct) {
		return nil, nil, err
	} else if err != nil {
		entry.Status, entry.Detail.Error = envelope.Rejected, refusalIn(err)
	}
	own := entry.outcome(e.Call.Stream, &d.ids)
	// What is stored holds no response and no message: either may carry a value.
	cause.EffectKey = envelope.ID{} // it is the entry's key
	entry.Detail = &Detail{Occurrence: cause, Receipt: receipt.Text(entry.Type, entry.receiptOutcome(), int(entry.Events), reasons(refusals))}
	return entry, &own, nil
}

func (e *Entry) receiptOutcome() receipt.Outcome {
	switch {
	case e.Status == envelope.Rejected:
		return receipt.Refused
	case e.Events > 0:
		return receipt.Appended
	}
	return receipt.NoEvents
}

// ruleName tells the name of a rule from a code that someone has put a value into.
var ruleName = regexp.MustCompile(`^[a-z_]+$`)

func reasons(refusals []*decision.Refusal) (list []receipt.Reason) {
	for _, r := range refusals {
		reason := receipt.Reason{Category: string(r.Category), Name: r.Member}
		if reason.Name == "" && ruleName.MatchString(r.Code) {
			reason.Name = r.Code
		}
		list = append(list, reason)
	}
	return list
}
