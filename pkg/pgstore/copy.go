package pgstore

import (
	"bytes"
	"context"
	"encoding/binary"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/onceward/onceward/pkg/exec"
)

const (
	copyEntries = `COPY @.journal (account_id, idempotency_key, internal, fingerprint, lead_key, command_type, stream_id,
		outcome, revision, events, elsewhere, source_topic, source_partition, source_offset, recorded_at,
		actor, correlation_id, detail, bundle_id) FROM STDIN (FORMAT binary)`
	copyEvents = `COPY @.events (stream_id, revision, index, event_id, type, version, payload, occurred_at,
		idempotency_key, internal, nested) FROM STDIN (FORMAT binary)`
)

func (c copyData) entries(entries []*exec.Entry, bundleID int64, usualTopic string) (_ copyData, err error) {
	for _, e := range entries {
		var detail []byte
		if e.Detail != nil {
			if detail, err = json.Marshal(e.Detail); err != nil {
				return nil, err
			}
		}
		c = c.row(19).text(e.Key.Account).text(e.Key.Name).bool(e.Key.Internal).bytes(e.Fingerprint[:]).text(e.Lead).text(e.Type).int8(e.StreamID).
			text(string(e.Status)).int8(e.Revision).int4(e.Events)
		c = array(c, pgtype.Int8OID, e.Elsewhere, copyData.int8).textUnless(usualTopic, e.Source.Topic).int4(e.Source.Partition).int8(e.Source.Offset).time(e.At).
			text(e.Actor).text(e.CorrelationID).bytes(detail).int8(bundleID)
	}
	return c, nil
}

func (c copyData) events(events []*exec.Event) copyData {
	for _, e := range events {
		c = c.row(11).int8(e.StreamID).int8(e.Revision).int4(e.Index).bytes(e.ID[:]).text(e.Type).int4(e.Version).bytes(e.Payload).time(e.At).
			text(e.Key.Name).bool(e.Key.Internal)
		c = array(c, pgtype.TextOID, e.Nested, copyData.text)
	}
	return c
}

// copyData is rows in COPY's binary format. pgx's CopyFrom takes each value as an interface and
// looks up its encoder, which would cost more than all else that the processor does for a row.
type copyData []byte

const copyHeader = "PGCOPY\n\xff\r\n\x00" + "\x00\x00\x00\x00" + "\x00\x00\x00\x00"

// newRows starts rows in the transaction's buffer.
func (t *tx) newRows() copyData { return append((*t.buffer)[:0], copyHeader...) }

func (c copyData) row(fields uint16) copyData { return binary.BigEndian.AppendUint16(c, fields) }
func (c copyData) word(n int) copyData        { return binary.BigEndian.AppendUint32(c, uint32(n)) }
func (c copyData) int4(n int32) copyData      { return c.word(4).word(int(n)) }
func (c copyData) int8(n int64) copyData      { return binary.BigEndian.AppendUint64(c.word(8), uint64(n)) }
func (c copyData) text(s string) copyData     { return append(c.word(len(s)), s...) }

func (c copyData) textUnless(null, s string) copyData {
	if s == null {
		return c.word(-1)
	}
	return c.text(s)
}

func (c copyData) bool(b bool) copyData {
	if b {
		return append(c.word(1), 1)
	}
	return append(c.word(1), 0)
}

func (c copyData) bytes(b []byte) copyData {
	if b == nil {
		return c.word(-1)
	}
	return append(c.word(len(b)), b...)
}

func (c copyData) time(t time.Time) copyData {
	const postgresEpoch = 946_684_800_000_000 // 2000-01-01, in Unix microseconds
	return c.int8(t.UnixMicro() - postgresEpoch)
}

// array writes NULL for no elements.
func array[T any](c copyData, oid int, elements []T, write func(copyData, T) copyData) copyData {
	if len(elements) == 0 {
		return c.word(-1)
	}
	start := len(c)
	c = c.word(0).word(1).word(0).word(oid).word(len(elements)).word(1) // size, dimensions, nulls, type, length, lower bound
	for _, element := range elements {
		c = write(c, element)
	}
	binary.BigEndian.PutUint32(c[start:], uint32(len(c)-start-4))
	return c
}

func (t *tx) copy(ctx context.Context, statement string, rows copyData) error {
	if len(rows) == len(copyHeader) {
		return nil
	}
	*t.buffer = rows.row(0xffff)
	_, err := t.conn.Conn().PgConn().CopyFrom(ctx, bytes.NewReader(*t.buffer), t.store.sql(statement))
	return t.store.classify(err)
}
