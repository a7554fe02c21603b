package pgstore

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/onceward/onceward/pkg/exec"
)

const (
	inQueue = `kind IN ('queued', 'calling', 'gap')` // as the index has it

	// An upsert, unlike a delete and an insert, is followed by an operator's concurrent UPDATE.
	putHeld = `INSERT INTO @.held (id, token, kind, home, account_id, stream, position, batch, key, type, awaits,
			since, due_at, failures, error, discard, source_partition, source_offset, record, told)
		SELECT * FROM unnest($1::uuid[], $2::bigint[], $3::text[], $4::int[], $5::text[], $6::text[], $7::bigint[], $8::int[],
			$9::text[], $10::text[], $11::uuid[], $12::timestamptz[], $13::timestamptz[], $14::int[], $15::text[], $16::bool[],
			$17::int[], $18::bigint[], $19::bytea[], $20::text[])
		ON CONFLICT (id) DO UPDATE SET token = excluded.token, kind = excluded.kind, home = excluded.home, stream = excluded.stream,
			position = excluded.position, batch = excluded.batch, key = excluded.key, type = excluded.type, awaits = excluded.awaits,
			since = excluded.since, due_at = excluded.due_at, failures = excluded.failures, error = excluded.error,
			discard = excluded.discard, record = excluded.record, told = excluded.told,
			resolution = CASE WHEN excluded.awaits = held.awaits THEN held.resolution END`
	deleteHeld = `DELETE FROM @.held WHERE id = ANY($1)`
	wakeHeads  = `UPDATE @.held SET due_at = $1 WHERE id = ANY(ARRAY(
		SELECT h.id FROM unnest($2::text[], $3::text[], $4::bigint[]) q(account_id, stream, position), LATERAL (
			SELECT id FROM @.held WHERE (account_id, stream, position) = (q.account_id, q.stream, q.position) AND ` + inQueue + ` LIMIT 1) h))`
	wakeAwaits = `UPDATE @.held SET due_at = $1 WHERE awaits = ANY($2)`

	// $1 and $2 bound rows and bytes. A row's size is known without fetching its record.
	withinLimits = `SELECT ` + heldColumns + `, h.partition FROM (
		SELECT *, sum(octet_length(record)) OVER (ROWS UNBOUNDED PRECEDING) - octet_length(record) AS before FROM found) h WHERE before < $2`
	readDue = `WITH known AS (SELECT max(partition) + 1 AS partitions FROM @.partitions WHERE topic = $4),
		found AS (SELECT *, home % (SELECT partitions FROM known) AS partition FROM @.held
			WHERE due_at <= $3 AND kind <> ALL($7) AND home % (SELECT partitions FROM known) = ANY($5) AND id NOT IN (SELECT unnest($6::uuid[]))
			ORDER BY due_at, position LIMIT $1) ` + withinLimits
	// An external call stops its queue, so what is behind one is not worth fetching yet.
	readQueues = `WITH found AS (SELECT behind.*, q.partition
		FROM unnest($3::text[], $4::text[], $5::bigint[], $6::int[]) q(account_id, stream, position, partition), LATERAL (
			SELECT * FROM @.held WHERE (account_id, stream) = (q.account_id, q.stream) AND position > q.position AND ` + inQueue + `
				AND position < coalesce((SELECT position FROM @.held WHERE (account_id, stream) = (q.account_id, q.stream) AND ` + inQueue + `
					AND position > q.position AND position <= q.position + $1 AND kind = 'calling' ORDER BY position LIMIT 1), q.position + $1 + 1)
				AND due_at IS NULL AND id NOT IN (SELECT unnest($7::uuid[])) ORDER BY position LIMIT $1) behind
		LIMIT $1) ` + withinLimits
)

func (b *batch) writeHeld(bundle *exec.CommitBundle) {
	if len(bundle.DeleteHeld) > 0 {
		b.add(deleteHeld, column(bundle.DeleteHeld, nullableID))
	}
	if rows := bundle.PutHeld; len(rows) > 0 {
		b.add(putHeld,
			column(rows, func(h *exec.Held) pgtype.UUID { return nullableID(h.ID) }),
			column(rows, func(h *exec.Held) int64 { return h.Token }),
			column(rows, func(h *exec.Held) string { return string(h.Kind) }),
			column(rows, func(h *exec.Held) int32 { return h.Home }),
			column(rows, func(h *exec.Held) string { return h.Account }),
			column(rows, func(h *exec.Held) string { return h.Stream }),
			column(rows, func(h *exec.Held) int64 { return h.Position }),
			column(rows, func(h *exec.Held) int32 { return h.Batch }),
			column(rows, func(h *exec.Held) string { return h.Key }),
			column(rows, func(h *exec.Held) string { return h.Type }),
			column(rows, func(h *exec.Held) pgtype.UUID { return nullableID(h.Awaits) }),
			column(rows, func(h *exec.Held) time.Time { return h.Since }),
			column(rows, func(h *exec.Held) pgtype.Timestamptz { return nullableTime(h.Due) }),
			column(rows, func(h *exec.Held) int32 { return h.Failures }),
			column(rows, func(h *exec.Held) string { return h.Error }),
			column(rows, func(h *exec.Held) bool { return h.Discard }),
			column(rows, func(h *exec.Held) int32 { return h.Record.Source.Partition }),
			column(rows, func(h *exec.Held) int64 { return h.Record.Source.Offset }),
			column(rows, func(h *exec.Held) []byte { return storedRecord(&h.Record) }),
			column(rows, func(h *exec.Held) string { return string(h.Told) }))
	}
	if queues := bundle.WakeHeads; len(queues) > 0 {
		b.add(wakeHeads, bundle.At,
			column(queues, func(s exec.Stream) string { return s.Account }),
			column(queues, func(s exec.Stream) string { return s.Name.Name }),
			column(queues, func(s exec.Stream) int64 { return s.Head }))
	}
	if len(bundle.WakeAwaits) > 0 {
		b.add(wakeAwaits, bundle.At, column(bundle.WakeAwaits, nullableID))
	}
}

// Due implements exec.Store.
func (s *Store) Due(ctx context.Context, q exec.DueQuery) ([]exec.Due, error) {
	except := column(q.Except, nullableID)
	due, err := query(ctx, s, scanDue, readDue, q.Rows, q.Bytes, q.Now, q.Topic, q.Partitions, except,
		column(q.ExceptKinds, func(kind exec.HeldKind) string { return string(kind) }))
	var heads []exec.Due
	for _, row := range due {
		q.Rows, q.Bytes = q.Rows-1, q.Bytes-len(row.Record.Value)
		if row.LeadsQueue() {
			heads = append(heads, row)
		}
	}
	if err != nil || len(heads) == 0 {
		return due, err
	}
	behind, err := query(ctx, s, scanDue, readQueues, q.Rows, q.Bytes,
		column(heads, func(h exec.Due) string { return h.Account }),
		column(heads, func(h exec.Due) string { return h.Stream }),
		column(heads, func(h exec.Due) int64 { return h.Position }),
		column(heads, func(h exec.Due) int32 { return h.Partition }), except)
	return append(due, behind...), err
}

func scanDue(row pgx.CollectableRow) (due exec.Due, err error) {
	due.Held, err = scanHeldAnd(row, &due.Partition)
	return due, err
}
