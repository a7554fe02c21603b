package exec

import (
	"fmt"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/onceward/onceward/pkg/envelope"
)

const maxUnitBytes = 32 << 20 // of one decision's outputs

// apply makes the unit's writes part of the bundle, and completes the entries of its commands.
// If it returns an error, it has changed nothing.
func (d *draft) apply(addressed *stream, entries []*Entry) error {
	u, b := &d.unit, &d.bundle
	outputs, events := len(b.Outputs), len(b.Events)
	if err := d.publishUnit(entries); err != nil {
		b.Outputs, b.Events = b.Outputs[:outputs], b.Events[:events]
		return err
	}

	for _, e := range u.Events {
		e.View.Base.State.Apply(e.Value)
	}
	lead := entries[0]
	lead.Events = int32(len(u.Events))
	for _, view := range u.Views {
		if view.Emitted == 0 {
			continue
		}
		s := d.stream(Name{Account: u.Account, Name: view.Name})
		s.Revision++
		s.changed, s.appended = true, true
		if s != addressed {
			lead.Elsewhere = append(lead.Elsewhere, s.ID, s.Revision)
		}
	}
	for _, claim := range u.Claims {
		s := d.stream(Name{Account: u.Account, Name: claim.Name, Internal: true})
		if s.changed, s.State = true, nil; claim.Holder != "" {
			s.State, _ = jsontext.AppendQuote(nil, claim.Holder) // a stream's name is valid UTF-8
		}
	}
	for _, entry := range entries {
		entry.Revision = addressed.Revision
	}
	for _, response := range u.Responses {
		entries[response.Command].detail().Response = response.Body
	}
	return nil
}

func (e *Entry) detail() *Detail {
	if e.Detail == nil {
		e.Detail = new(Detail)
	}
	return e.Detail
}

// publishUnit adds the unit's events and messages, and fails if one would not fit its topic.
func (d *draft) publishUnit(entries []*Entry) error {
	u, b := &d.unit, &d.bundle
	limit, lead := len(b.Outputs)+maxUnitBytes, entries[0].Key.CommandID()
	publish := func(m envelope.Message) error {
		if size, fits := m.Size(), d.config.Topics.MaxBytes[m.Topic]; size > fits {
			return fmt.Errorf("an output of %d bytes is too large for topic %s, which takes %d", size, m.Topic, fits)
		}
		if b.Outputs = m.AppendTo(b.Outputs); len(b.Outputs) > limit {
			return fmt.Errorf("the batch's outputs are more than %d bytes", maxUnitBytes)
		}
		return nil
	}
	for i, e := range u.Events {
		cause := entries[e.Command]
		row := Event{
			StreamID: d.stream(Name{Account: u.Account, Name: e.View.Name}).ID, Revision: e.View.Base.Revision + 1, Index: e.Index,
			ID: envelope.EventID(lead, i), Type: e.Type.Name, Version: e.Type.Version, Payload: e.Payload,
			At: b.At, Key: cause.Key, Nested: e.Nested,
		}
		b.Events = append(b.Events, row)
		wire := row.Wire(e.View.Name, cause)
		if err := publish(envelope.Message{
			Topic: d.config.Topics.Events, Key: envelope.StreamKey(u.Account, e.View.Name), Value: encode(d, &wire),
		}); err != nil {
			return err
		}
	}
	for _, m := range u.Messages {
		if err := publish(m); err != nil {
			return err
		}
	}
	return nil
}
