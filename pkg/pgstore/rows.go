package pgstore

import (
	"cmp"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/onceward/onceward/pkg/envelope"
	"github.com/onceward/onceward/pkg/exec"
)

const entryColumns = `j.account_id, j.idempotency_key, j.internal, j.fingerprint, j.lead_key, j.command_type, j.stream_id,
	j.outcome, j.revision, j.events, j.elsewhere, coalesce(j.source_topic, @commands), j.source_partition, j.source_offset, j.recorded_at,
	j.actor, j.correlation_id, j.detail`

// scanEntryAnd reads entryColumns and then any further ones.
func scanEntryAnd(row pgx.CollectableRow, further ...any) (*exec.Entry, error) {
	e := new(exec.Entry)
	var fingerprint, detail []byte
	err := row.Scan(append([]any{
		&e.Key.Account, &e.Key.Name, &e.Key.Internal, &fingerprint, &e.Lead, &e.Type, &e.StreamID,
		(*string)(&e.Status), &e.Revision, &e.Events, &e.Elsewhere, &e.Source.Topic, &e.Source.Partition, &e.Source.Offset, &e.At,
		&e.Actor, &e.CorrelationID, &detail,
	}, further...)...)
	copy(e.Fingerprint[:], fingerprint)
	if e.At = e.At.UTC(); err == nil && detail != nil {
		err = json.Unmarshal(detail, &e.Detail)
	}
	return e, err
}

func scanEntry(row pgx.CollectableRow) (*exec.Entry, error) { return scanEntryAnd(row) }

const eventColumns = `e.stream_id, e.revision, e.index, e.event_id, e.type, e.version, e.payload, e.occurred_at,
	e.idempotency_key, e.internal, e.nested`

// eventFields lacks the key's account, which is the stream's.
func eventFields(e *exec.Event) []any {
	return []any{
		&e.StreamID, &e.Revision, &e.Index, (*[16]byte)(&e.ID), &e.Type, &e.Version, (*[]byte)(&e.Payload), &e.At,
		&e.Key.Name, &e.Key.Internal, &e.Nested,
	}
}

const streamColumns = `s.account_id, s.name, s.internal, s.id, s.version, s.revision, s.kind, s.state_version, s.state_layout,
	s.state, s.completed, s.queue_head, s.queue_tail, s.card`

func scanStream(row pgx.CollectableRow) (s exec.Stream, err error) {
	var card pgtype.UUID
	err = row.Scan(&s.Account, &s.Name.Name, &s.Internal, &s.ID, &s.Version, &s.Revision, &s.Kind, &s.StateVersion, &s.StateLayout,
		&s.State, &s.Completed, &s.Head, &s.Tail, &card)
	s.Card = card.Bytes
	return s, err
}

const heldColumns = `h.id, h.token, h.kind, h.home, h.account_id, h.stream, h.position, h.batch, h.key, h.type, h.awaits,
	h.since, h.due_at, h.failures, h.error, h.discard, h.source_partition, h.source_offset, h.record, h.told, h.resolution`

func scanHeldAnd(row pgx.CollectableRow, further ...any) (*exec.Held, error) {
	h := new(exec.Held)
	var (
		awaits             pgtype.UUID
		due                pgtype.Timestamptz
		record, resolution []byte
	)
	if err := row.Scan(append([]any{
		(*[16]byte)(&h.ID), &h.Token, (*string)(&h.Kind), &h.Home, &h.Account, &h.Stream, &h.Position, &h.Batch, &h.Key, &h.Type, &awaits,
		&h.Since, &due, &h.Failures, &h.Error, &h.Discard, &h.Record.Source.Partition, &h.Record.Source.Offset, &record,
		(*string)(&h.Told), &resolution,
	}, further...)...); err != nil {
		return nil, err
	}
	h.Awaits, h.Since, h.Due = awaits.Bytes, h.Since.UTC(), due.Time.UTC()
	if resolution != nil {
		if err := json.Unmarshal(resolution, &h.Resolution); err != nil {
			return nil, err
		}
	}
	return h, readRecord(record, &h.Record)
}

func scanHeld(row pgx.CollectableRow) (*exec.Held, error) { return scanHeldAnd(row) }

// storedRecord is a record as a message to the topic that it came from. A translation follows its original.
func storedRecord(r *envelope.Record) (stored []byte) {
	if original := r.Original(); original != r {
		stored = storedRecord(original)
	}
	return r.Message(r.Source.Topic).AppendTo(stored)
}

func readRecord(stored []byte, into *envelope.Record) error {
	messages := 0
	return envelope.ReadMessages(stored, func(m envelope.Message) {
		if messages++; messages > 1 {
			*into = *new(*into).With(nil)
		}
		into.Source.Topic, into.Key, into.Value, into.Headers = m.Topic, m.Key, m.Value, m.Headers
	})
}

func nullableTime(t time.Time) pgtype.Timestamptz {
	return pgtype.Timestamptz{Time: t, Valid: !t.IsZero()}
}

func nullableID(id envelope.ID) pgtype.UUID {
	return pgtype.UUID{Bytes: id, Valid: id != envelope.ID{}}
}

// compareNames is the one order in which every instance locks streams.
func compareNames(a, b exec.Name) int {
	if order := cmp.Or(strings.Compare(a.Account, b.Account), strings.Compare(a.Name, b.Name)); order != 0 || a.Internal == b.Internal {
		return order
	} else if a.Internal {
		return 1
	}
	return -1
}

// compareKeys is the order of the journal's index.
func compareKeys(a, b exec.Name) int {
	if order := strings.Compare(a.Name, b.Name); order != 0 {
		return order
	}
	return compareNames(a, b)
}

func nameColumns(names []exec.Name) []any {
	return []any{
		column(names, func(n exec.Name) string { return n.Account }),
		column(names, func(n exec.Name) string { return n.Name }),
		column(names, func(n exec.Name) bool { return n.Internal }),
	}
}
