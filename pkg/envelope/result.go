package envelope

import (
	"iter"
	"slices"

	"github.com/go-json-experiment/json/jsontext"
)

// A Status is how a command ended, or where it waits.
type Status string

// The statuses.
const (
	Committed        Status = "committed"
	Rejected         Status = "rejected"
	RevisionConflict Status = "revision_conflict"
	Mismatch         Status = "idempotency_mismatch"
	Invalid          Status = "invalid"
	Unauthorized     Status = "unauthorized"
	Skipped          Status = "skipped"
	Discarded        Status = "discarded"
	Parked           Status = "parked"
	Unknown          Status = "outcome_unknown"
	Awaiting         Status = "awaiting_confirmation"
	// Pending is an external call that may be under way. It is stored, and reported as Parked.
	Pending Status = "pending"
)

// Statuses are those that a result can have.
var Statuses = []Status{Committed, Rejected, RevisionConflict, Mismatch, Invalid, Unauthorized, Skipped, Discarded, Parked, Unknown, Awaiting}

// Final reports whether no further result follows.
func (s Status) Final() bool { return s != Parked && s != Unknown && s != Awaiting && s != Pending }

// A Result answers one input record.
type Result struct {
	AccountID     string         `json:"account_id,omitzero"`
	TurnID        string         `json:"turn_id,omitzero"`
	CorrelationID string         `json:"correlation_id,omitzero"`
	Source        Source         `json:"source,omitzero"`
	Outcomes      []Outcome      `json:"outcomes,omitzero"`
	*Handled                     // in place of Outcomes, for an occurrence
	Metadata      jsontext.Value `json:"metadata,omitzero"`
	Truncated     bool           `json:"truncated,omitzero"` // parts were left out to fit the topic
}

// An Outcome answers one command.
type Outcome struct {
	Key       string         `json:"idempotency_key,omitzero"`
	Stream    string         `json:"stream,omitzero"`
	Status    Status         `json:"outcome"`
	Final     bool           `json:"final"`
	Revision  *int64         `json:"revision,omitzero"`
	EventIDs  []ID           `json:"event_ids,omitzero"`
	Response  jsontext.Value `json:"response,omitzero"`
	AttemptID ID             `json:"attempt_id,omitzero"`
	CardID    ID             `json:"card_id,omitzero"`
	Error     *Problem       `json:"error,omitzero"`
	Replayed  bool           `json:"replayed"`
}

// Committed reports whether every command of the record committed.
func (r *Result) Committed() bool {
	if r.Handled != nil {
		return r.Status == Committed
	}
	return len(r.Outcomes) > 0 && !slices.ContainsFunc(r.Outcomes, func(o Outcome) bool { return o.Status != Committed })
}

// Statuses yields each command's status and problem, or the occurrence's.
func (r *Result) Statuses() iter.Seq2[Status, *Problem] {
	return func(yield func(Status, *Problem) bool) {
		if r.Handled != nil {
			yield(r.Status, r.Error)
			return
		}
		for i := range r.Outcomes {
			if !yield(r.Outcomes[i].Status, r.Outcomes[i].Error) {
				return
			}
		}
	}
}

// Shrink leaves out the least important part that the result still has. It reports false
// when there is nothing more to leave out.
func (r *Result) Shrink() bool {
	r.Truncated = true
	if r.Metadata != nil {
		r.Metadata = nil
		return true
	}
	if r.Handled != nil {
		r.Handled = new(*r.Handled)
		had := len(r.Effects)
		r.Effects = r.Effects[:had/2]
		return had > 0
	}
	r.Outcomes = slices.Clone(r.Outcomes)
	shrunk := false
	for i := range r.Outcomes {
		o := &r.Outcomes[i]
		shrunk = shrunk || o.Stream != ""
		o.Stream, o.EventIDs, o.Response = "", nil, nil
		if o.Error != nil && i > 0 {
			o.Error = &Problem{Code: o.Error.Code}
		}
	}
	if shrunk || len(r.Outcomes) <= 2 {
		return shrunk
	}
	// The last outcome stays: it is committed only if all before it are.
	r.Outcomes = slices.Delete(r.Outcomes, len(r.Outcomes)/2, len(r.Outcomes)-1)
	return true
}

// IsFinal reports whether no further result follows this one.
func (r *Result) IsFinal() bool {
	if r.Handled != nil {
		return r.Final
	}
	return !slices.ContainsFunc(r.Outcomes, func(o Outcome) bool { return !o.Final })
}
