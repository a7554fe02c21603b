package exec

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/onceward/onceward/internal/decision"
	"github.com/onceward/onceward/pkg/envelope"
)

const maxUnitBytes = 32 << 20 // of one decision's outputs

var errNotAlone = errors.New("a transactional handler needs a bundle of its own")

// runUnit decides a unit and applies it. With an error, it has changed nothing.
func (d *draft) runUnit(request decision.Request, addressed *stream, entries []*Entry, decide func() error) (verdict error) {
	if d.current.blame != nil && d.current.units >= d.current.spared {
		return d.current.blame
	}
	d.current.units++
	switch request.Now = d.bundle.At; {
	case !request.Transactional:
		return d.attempt(d.ctx, request, addressed, entries, decide)
	case !d.current.alone:
		d.current.alone, d.err = true, errNotAlone
		return d.err
	}
	lent := request // only this copy moves to the heap
	verdict, err := d.tx.Lend(d.ctx, func(ctx context.Context) error { return d.attempt(ctx, lent, addressed, entries, decide) })
	d.err = cmp.Or(d.err, err)
	return cmp.Or(d.err, verdict)
}

func (d *draft) attempt(ctx context.Context, request decision.Request, addressed *stream, entries []*Entry, decide func() error) error {
	d.running.Store(d.current)
	defer d.running.Store(nil)
	d.unit.Begin(ctx, d.config.Catalog, d, request)
	if err := decide(); err != nil {
		return err
	}
	return d.apply(addressed, entries)
}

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
		if e.View.Kind != nil {
			e.View.Base.State.Apply(e.Value)
		}
	}
	lead := entries[0]
	lead.Events = int32(len(u.Events))
	for _, view := range u.Views {
		if view.Emitted == 0 {
			continue
		}
		s := d.stream(Name{Account: u.Account, Name: view.Name})
		s.Revision++
		s.changed, s.appended = true, s.appended || view.Kind != nil
		d.closeCard(s, CardInvalidated, "")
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
	for _, view := range u.Completed {
		s := d.stream(Name{Account: u.Account, Name: view.Name})
		s.changed, s.Completed = true, true
	}
	for _, timer := range u.Timers {
		d.setTimer(u.Account, timer)
	}
	for _, f := range u.FollowUps {
		d.sequence++
		d.putHeld(Held{
			ID: envelope.Derive("follow-up", u.Account, f.Key), Kind: FollowUp, Home: homeOf(u.Account, f.Stream), Position: d.sequence,
			Account: u.Account, Stream: f.Stream, Key: f.Key, Type: f.Type, Since: b.At, Due: b.At, Record: envelope.Record{Value: f.Turn, Headers: d.current.Trace},
		})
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
	limit := len(b.Outputs) + maxUnitBytes
	var causes [2]envelope.Cause
	publish := func(m envelope.Message) error {
		m.Headers = append(slices.Clip(m.Headers), d.current.Trace...)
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
			ID: d.ids.eventID(entries[0].Key, i), Type: e.Type.Name, Version: e.Type.Version, Payload: e.Payload,
			At: b.At, Key: cause.Key, Nested: e.Nested, Stream: e.View.Name,
		}
		b.Events = append(b.Events, row)
		wire := row.wire(cause, d.ids.commandID(cause.Key), d.at, causes[:0])
		d.scratch = wire.AppendJSON(d.scratch[:0])
		if err := publish(envelope.Message{
			Topic: d.config.Topics.Events, Key: envelope.StreamKey(u.Account, e.View.Name), Value: d.scratch,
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
