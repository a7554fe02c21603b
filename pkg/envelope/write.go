package envelope

import (
	"encoding/hex"
	"strconv"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// Every command writes a result and an event, and reflection would make that a fifth of its cost.
// So the members that most have are written directly, and only the rare ones by their tags. A test
// holds the bytes to what json.Marshal gives.

// AppendJSON appends the event.
func (e *Event) AppendJSON(out []byte) []byte {
	w := writer(out).raw(`{"event_id":`).id(e.EventID).raw(`,"account_id":`).text(e.AccountID).raw(`,"stream":`).text(e.Stream).
		raw(`,"revision":`).int(e.Revision).raw(`,"index":`).int(int64(e.Index)).raw(`,"type":`).text(e.Type).
		raw(`,"version":`).int(int64(e.Version)).raw(`,"payload":`)
	w = append(w, e.Payload...).raw(`,"occurred_at":`).text(string(e.OccurredAt)).
		optional(`,"actor":`, e.Actor).optional(`,"correlation_id":`, e.CorrelationID).raw(`,"causation":[`)
	for i := range e.Causation {
		c := &e.Causation[i]
		if w = w.comma(i); c.OccurrenceCause != nil {
			w = w.occurrence(c)
			continue
		}
		w = w.raw(`{"type":`).text(c.Type).raw(`,"command_id":`).id(c.CommandID).
			optional(`,"command_type":`, c.CommandType).optional(`,"idempotency_key":`, c.Key).raw(`}`)
	}
	return w.raw(`]}`)
}

func (w writer) occurrence(c *Cause) writer {
	return w.raw(`{"type":`).text(c.Type).raw(`,"occurrence_id":`).text(c.OccurrenceID).optional(`,"trigger_id":`, c.TriggerID).
		raw(`,"kind":`).text(string(c.Kind)).raw(`,"recorded_at":`).text(string(c.RecordedAt)).optional(`,"due_at":`, string(c.DueAt)).
		raw(`,"attempt":`).int(int64(c.Attempt)).raw(`,"epoch":`).int(c.Epoch).raw(`,"effect_key":`).id(c.EffectKey).raw(`}`)
}

// AppendJSON appends the result.
func (r *Result) AppendJSON(out []byte) []byte {
	if r.AccountID == "" || r.Source.Topic == "" || r.Metadata != nil || r.Truncated {
		return marshal(out, new(*r))
	}
	w := writer(out).raw(`{"account_id":`).text(r.AccountID).optional(`,"turn_id":`, r.TurnID).optional(`,"correlation_id":`, r.CorrelationID).
		raw(`,"source":{"topic":`).text(r.Source.Topic).raw(`,"partition":`).int(int64(r.Source.Partition)).
		raw(`,"offset":`).int(r.Source.Offset).raw(`}`)
	if r.Handled != nil {
		return w.handled(r.Handled)
	}
	w = w.raw(`,"outcomes":[`)
	for i := range r.Outcomes {
		w = w.comma(i).outcome(&r.Outcomes[i])
	}
	return w.raw(`]}`)
}

func (w writer) handled(h *Handled) writer {
	w = strconv.AppendBool(w.optional(`,"occurrence_id":`, h.OccurrenceID).raw(`,"outcome":`).text(string(h.Status)).raw(`,"final":`), h.Final)
	if h.Error != nil {
		w = marshal(w.raw(`,"error":`), h.Error)
	}
	w = w.raw(`,"effects":[`)
	for i, e := range h.Effects {
		w = w.comma(i).raw(`{"name":`).text(e.Name).raw(`,"effect_key":`).id(e.Key).raw(`,"disposition":`).text(e.Disposition).optional(`,"outcome":`, e.Outcome).raw(`}`)
	}
	return w.raw(`]}`)
}

func (w writer) outcome(o *Outcome) writer {
	if o.Status != Committed || o.Response != nil || o.AttemptID != (ID{}) || o.CardID != (ID{}) {
		return marshal(w, o)
	}
	w = w.raw(`{"idempotency_key":`).text(o.Key).optional(`,"stream":`, o.Stream).raw(`,"outcome":"committed","final":true,"revision":`).int(*o.Revision)
	if o.EventIDs != nil {
		w = w.raw(`,"event_ids":[`)
		for i, id := range o.EventIDs {
			w = w.comma(i).id(id)
		}
		w = w.raw(`]`)
	}
	return writer(strconv.AppendBool(w.raw(`,"replayed":`), o.Replayed)).raw(`}`)
}

type writer []byte

func (w writer) raw(text string) writer { return append(w, text...) }
func (w writer) int(n int64) writer     { return strconv.AppendInt(w, n, 10) }

func (w writer) text(text string) writer {
	quoted, _ := jsontext.AppendQuote(w, text) // what is not UTF-8 is replaced
	return quoted
}

func (w writer) optional(name, text string) writer {
	if text == "" {
		return w
	}
	return w.raw(name).text(text)
}

func (w writer) comma(index int) writer {
	if index == 0 {
		return w
	}
	return append(w, ',')
}

func (w writer) id(id ID) writer {
	separator := byte('"')
	for _, group := range [...][]byte{id[:4], id[4:6], id[6:8], id[8:10], id[10:]} {
		w, separator = hex.AppendEncode(append(w, separator), group), '-'
	}
	return append(w, '"')
}

func marshal[T Outcome | Problem | Result](w writer, value *T) writer {
	data, err := json.Marshal(value)
	if err != nil {
		panic(err) // every text in a wire value has been checked or clipped
	}
	return append(w, data...)
}
