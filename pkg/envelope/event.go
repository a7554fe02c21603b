package envelope

import (
	"time"

	"github.com/go-json-experiment/json/jsontext"
)

// An Event is a fact appended to a stream, as consumers see it.
type Event struct {
	EventID       ID             `json:"event_id"`
	AccountID     string         `json:"account_id"`
	Stream        string         `json:"stream"`
	Revision      int64          `json:"revision"`
	Index         int32          `json:"index"`
	Type          string         `json:"type"`
	Version       int32          `json:"version"`
	Payload       jsontext.Value `json:"payload"`
	OccurredAt    Time           `json:"occurred_at"`
	Actor         string         `json:"actor,omitzero"`
	CorrelationID string         `json:"correlation_id,omitzero"`
	Causation     []Cause        `json:"causation"`
}

// Key returns the idempotency key of the command that emitted the event.
func (e Event) Key() string { return e.Causation[len(e.Causation)-1].Key }

// A Cause is one step on the way to an event, outermost first.
type Cause struct {
	Type        string `json:"type"`
	CommandID   ID     `json:"command_id,omitzero"`
	CommandType string `json:"command_type,omitzero"`
	Key         string `json:"idempotency_key,omitzero"`

	*OccurrenceCause
}

// An OccurrenceCause is the delivery of an occurrence whose effect emitted an event.
type OccurrenceCause struct {
	OccurrenceID string         `json:"occurrence_id"`
	TriggerID    string         `json:"trigger_id,omitzero"`
	Kind         OccurrenceKind `json:"kind"`
	RecordedAt   Time           `json:"recorded_at"`
	DueAt        Time           `json:"due_at,omitzero"`
	Attempt      int32          `json:"attempt"`
	Epoch        int64          `json:"epoch"`
	EffectKey    ID             `json:"effect_key,omitzero"`
}

// Time is an instant in UTC with milliseconds, always written at the same width.
type Time string

// At returns t as it is written on the wire.
func At(t time.Time) Time {
	if t.IsZero() {
		return ""
	}
	return Time(t.UTC().Format("2006-01-02T15:04:05.000Z"))
}

// StreamKey returns the record key of a stream's commands, results and events.
func StreamKey(account, stream string) []byte {
	key := make([]byte, 0, len(account)+1+len(stream))
	return append(append(append(key, account...), '/'), stream...)
}
