package envelope

import (
	"cmp"
	"slices"
	"time"

	"github.com/go-json-experiment/json/jsontext"
)

// An OccurrenceKind says what raised an occurrence.
type OccurrenceKind string

// The kinds of occurrence.
const (
	Application OccurrenceKind = "application"
	Schedule    OccurrenceKind = "schedule"
	Startup     OccurrenceKind = "startup"
	Shutdown    OccurrenceKind = "shutdown"
)

// An Occurrence is work that no one requested. It may be delivered more than once.
type Occurrence struct {
	ID         string         `json:"occurrence_id"`
	Namespace  string         `json:"namespace,omitzero"`
	Type       string         `json:"type"`
	Payload    jsontext.Value `json:"payload,omitzero"`
	Kind       OccurrenceKind `json:"kind,omitzero"`
	TriggerID  string         `json:"trigger_id,omitzero"`
	RecordedAt time.Time      `json:"recorded_at,omitzero"`
	DueAt      time.Time      `json:"due_at,omitzero"`
}

// DecodeOccurrence reads a record's value. With a problem, the occurrence holds whatever could be
// read to address the answer.
func DecodeOccurrence(value []byte) (Occurrence, *Problem) {
	var o Occurrence
	problem := unmarshalRecord(value, &o)
	if problem == nil {
		problem = o.normalize()
	}
	if problem == nil {
		return o, nil
	}
	loose := salvage[struct {
		ID        looseText `json:"occurrence_id"`
		Type      looseText `json:"type"`
		Namespace looseText `json:"namespace"`
	}](value)
	return Occurrence{ID: string(loose.ID), Namespace: string(loose.Namespace), Type: string(loose.Type)}, problem.Sentence()
}

func (o *Occurrence) normalize() *Problem {
	if absent(o.Payload) {
		o.Payload = jsontext.Value("{}")
	}
	if o.Kind = cmp.Or(o.Kind, Application); !slices.Contains([]OccurrenceKind{Application, Schedule, Startup, Shutdown}, o.Kind) {
		return Malformed("kind", "must be application, schedule, startup or shutdown")
	}
	asCommand := Command{Payload: o.Payload} // a payload is held to the same rules
	return cmp.Or(CheckName("occurrence_id", o.ID), CheckName("type", o.Type), checkText("namespace", o.Namespace, MaxNameBytes),
		checkText("trigger_id", o.TriggerID, MaxLabelBytes), asCommand.fingerprint(new(Batch)))
}

// Handled is the part of a result that answers an occurrence.
type Handled struct {
	OccurrenceID string   `json:"occurrence_id,omitzero"`
	Status       Status   `json:"outcome"`
	Final        bool     `json:"final"`
	Error        *Problem `json:"error,omitzero"`
	Effects      []Effect `json:"effects"`
}

// An Effect is one call of Execute, as a result reports it.
type Effect struct {
	Name        string `json:"name"`
	Key         ID     `json:"effect_key"`
	Disposition string `json:"disposition"`
	Outcome     string `json:"outcome,omitzero"`
}
