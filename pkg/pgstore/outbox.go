package pgstore

import (
	"context"
	"fmt"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"
	"github.com/klauspost/compress/s2"

	"github.com/onceward/onceward/pkg/exec"
	"github.com/onceward/onceward/pkg/outbox"
)

const (
	readPending = `SELECT r.shipments, o.id, o.messages FROM @.relay r LEFT JOIN (
			SELECT *, sum(size) OVER (ORDER BY seq) - size AS before FROM (SELECT * FROM @.outbox ORDER BY seq LIMIT $1) oldest
		) o ON o.before < $2 WHERE r.only_row ORDER BY o.seq`
	readStanding   = `SELECT shipments, (SELECT count(*) FROM @.outbox WHERE id = ANY($1)), halted FROM @.relay WHERE only_row`
	countShipment  = `UPDATE @.relay SET shipments = $1 WHERE only_row AND shipments = $1 - 1::bigint`
	deleteSegments = `DELETE FROM @.outbox WHERE id = ANY($1)`
	isPublished    = `SELECT EXISTS (SELECT FROM @.journal WHERE (account_id, idempotency_key, internal, bundle_id) = ($2, $3, $4, $1))
		AND NOT EXISTS (SELECT FROM @.outbox WHERE id = $1)`
	haltRelay   = `UPDATE @.relay SET halted = $1 WHERE halted = ''`
	resumeRelay = `UPDATE @.relay SET halted = '', shipments = $1`
)

// Pending implements outbox.Store.
func (s *Store) Pending(ctx context.Context, maxSegments, maxBytes int, buffer []byte) (pending outbox.Pending, err error) {
	var (
		id         pgtype.Int8
		compressed pgtype.DriverBytes
		size       int
	)
	b := s.newBatch()
	b.add(readPending, maxSegments, maxBytes).Query(func(rows pgx.Rows) error {
		_, err := pgx.ForEachRow(rows, []any{&pending.Shipments, &id, &compressed}, func() error {
			if !id.Valid {
				return nil
			}
			messages, err := s2.Decode(buffer[min(size, len(buffer)):], compressed)
			pending.Segments, size = append(pending.Segments, outbox.Segment{ID: id.Int64, Messages: messages}), size+len(messages)
			return err
		})
		return err
	})
	err = b.send(ctx, s.pool)
	pending.More = len(pending.Segments) >= maxSegments || size >= maxBytes
	return pending, err
}

// Standing implements outbox.Store.
func (s *Store) Standing(ctx context.Context, segments []int64) (standing outbox.Standing, err error) {
	b := s.newBatch()
	b.add(readStanding, segments).QueryRow(func(row pgx.Row) error {
		return row.Scan(&standing.Shipments, &standing.Present, &standing.Halted)
	})
	err = b.send(ctx, s.pool)
	return standing, err
}

// Shipped implements outbox.Store.
func (s *Store) Shipped(ctx context.Context, checkpoint outbox.Checkpoint) error {
	return s.transact(ctx, func(b *batch) {
		b.expect(1, outbox.ErrOutOfStep, countShipment, checkpoint.Shipment)
		b.expect(len(checkpoint.Segments), outbox.ErrSegmentMissing, deleteSegments, checkpoint.Segments)
	})
}

// Halt implements outbox.Store.
func (s *Store) Halt(ctx context.Context, cause string) error {
	return s.transact(ctx, func(b *batch) { b.add(haltRelay, cause) })
}

// Resume ends a halt by taking Kafka's last checkpoint as the truth.
func (s *Store) Resume(ctx context.Context, checkpoint outbox.Checkpoint, by Operator) error {
	return s.transact(ctx, func(b *batch) {
		b.record(by, "resume", fmt.Sprint("the deployment, at shipment ", checkpoint.Shipment))
		b.add(resumeRelay, checkpoint.Shipment)
		b.add(deleteSegments, checkpoint.Segments)
	})
}

// Published implements exec.Store. A missing segment alone could also be a lost commit.
func (s *Store) Published(ctx context.Context, bundleID int64, key exec.Name) (bool, error) {
	return one(query(ctx, s, pgx.RowTo[bool], isPublished, bundleID, key.Account, key.Name, key.Internal))
}
