package pgstore

import (
	"cmp"
	"context"
	"encoding/binary"
	"fmt"
	"slices"
	"sync"

	"github.com/jackc/pgx/v5/pgtype"
	"github.com/klauspost/compress/s2"

	"github.com/onceward/onceward/pkg/envelope"
	"github.com/onceward/onceward/pkg/exec"
)

// A bundle that did not lock its streams first waits only briefly for a lock: whoever holds it has
// most likely changed what the bundle read. This also breaks the one cycle that Postgres cannot
// see, in which a bundle waits for another instance, that for this bundle's successor, and the
// successor, outside Postgres, for this bundle.
const optimisticWait = "200ms"

// An UPDATE cannot join its table laterally. Unlike a plain =, = ANY offers no merge or hash join,
// which likewise leaves the planner one choice: a lookup for each element, in order.
const (
	advancePartitions = `UPDATE @.partitions p
		SET next_offset = greatest(p.next_offset, f.next), leader_epoch = CASE WHEN f.next > 0 THEN f.leader_epoch ELSE p.leader_epoch END
		FROM unnest($1::text[], $2::int[], $3::bigint[], $4::bigint[], $5::bigint[], $6::int[]) f(topic, partition, epoch, previous, next, leader_epoch)
		WHERE p.topic = ANY(ARRAY[f.topic]) AND p.partition = ANY(ARRAY[f.partition])
			AND p.epoch = f.epoch AND (f.next = 0 OR p.next_offset = f.previous)`

	// In a select list, unlike in FROM, unnest does not store its rows first.
	streamRows = `SELECT unnest($1::bigint[]), unnest($2::bigint[]), unnest($3::bigint[]), unnest($4::text[]), unnest($5::int[]), unnest($6::int[]),
		unnest($7::json[]), unnest($8::bool[]), unnest($9::bigint[]), unnest($10::bigint[]), unnest($11::uuid[])`
	streamFields = `id, version, revision, kind, state_version, state_layout, state, completed, queue_head, queue_tail, card`

	updateStreams = `UPDATE @.streams s
		SET version = u.version, revision = u.revision, kind = u.kind, state_version = u.state_version, state_layout = u.state_layout,
			state = u.state, completed = u.completed, queue_head = u.queue_head, queue_tail = u.queue_tail, card = u.card
		FROM (` + streamRows + `) u(` + streamFields + `)
		WHERE s.id = ANY(ARRAY[u.id]) AND s.version = u.version - 1`
	insertStreams = `INSERT INTO @.streams (` + streamFields + `, account_id, name, internal) ` +
		streamRows + `, unnest($12::text[]), unnest($13::text[]), unnest($14::bool[])`
	guardStreams = `SELECT FROM unnest($1::bigint[], $2::bigint[]) g(id, seen), LATERAL (
		SELECT FROM @.streams WHERE id = g.id AND version = g.seen LIMIT 1 FOR SHARE) s`
	guardHeld = `SELECT FROM unnest($1::uuid[], $2::bigint[]) g(id, seen), LATERAL (
		SELECT FROM @.held WHERE id = g.id AND token = g.seen LIMIT 1 FOR UPDATE) h`

	deleteEntries = `DELETE FROM @.journal j USING unnest($1::text[], $2::text[], $3::bool[]) n(account_id, key, internal)
		WHERE j.account_id = ANY(ARRAY[n.account_id]) AND j.idempotency_key = ANY(ARRAY[n.key]) AND j.internal = ANY(ARRAY[n.internal])`

	insertSegment = `INSERT INTO @.outbox (id, size, messages) VALUES ($1, $2, $3)`
)

// commitBuffers are kept from one commit for another.
type commitBuffers struct{ segment, rows []byte }

var spareBuffers = sync.Pool{New: func() any { return new(commitBuffers) }}

// Commit implements exec.Store.
func (s *Store) Commit(ctx context.Context, bundle *exec.CommitBundle) error {
	t, err := s.begin(ctx, optimisticWait)
	if err != nil {
		return err
	}
	return t.Commit(ctx, bundle)
}

func (t *tx) Commit(ctx context.Context, bundle *exec.CommitBundle) (err error) {
	defer t.Rollback()
	ctx, cancel := context.WithTimeout(ctx, opTimeout)
	defer cancel()
	buffers := spareBuffers.Get().(*commitBuffers)
	buffers.segment = s2.Encode(slices.Grow(buffers.segment[:0], s2.MaxEncodedLen(len(bundle.Outputs))), bundle.Outputs)
	t.buffer = &buffers.rows
	defer func() {
		if err == nil { // after a failed COPY, pgx may still be reading the rows
			spareBuffers.Put(buffers)
		}
	}()

	steps := []func(context.Context, *exec.CommitBundle) error{t.guard, t.copyRows}
	if bundle.After != nil {
		// The rows go in while the bundle before is still committing.
		steps = []func(context.Context, *exec.CommitBundle) error{t.start, t.copyRows, awaitPredecessor, t.guard}
	}
	for _, step := range append(steps, t.changeEntries, t.project) {
		if err := step(ctx, bundle); err != nil {
			return err
		}
	}
	if err := t.checkDeferred(ctx); err != nil {
		return err
	}

	b := t.newBatch()
	b.writeHeld(bundle)
	b.writeDeadLetters(bundle.At, bundle.DeadLetters)
	// Last, with the streams locked: a bundle that depends on this one gets a later place.
	if len(bundle.Outputs) > 0 {
		b.add(insertSegment, bundle.ID, len(bundle.Outputs), buffers.segment)
	}
	b.Queue("COMMIT")
	return b.send(ctx, t.conn)
}

func (t *tx) start(ctx context.Context, _ *exec.CommitBundle) error { return t.configure(ctx) }

func awaitPredecessor(ctx context.Context, bundle *exec.CommitBundle) error { return bundle.After(ctx) }

// guard checks everything that the bundle read, in the statements that write or lock it.
func (t *tx) guard(ctx context.Context, bundle *exec.CommitBundle) error {
	b := t.newBatch()
	fences := slices.SortedFunc(slices.Values(bundle.Fences), func(a, b exec.Fence) int { return comparePartitions(a.Partition, b.Partition) })
	b.expect(len(fences), exec.ErrFenced, advancePartitions,
		column(fences, func(f exec.Fence) string { return f.Topic }),
		column(fences, func(f exec.Fence) int32 { return f.Number }),
		column(fences, func(f exec.Fence) int64 { return f.Epoch }),
		column(fences, func(f exec.Fence) int64 { return f.From }),
		column(fences, func(f exec.Fence) int64 { return f.To }),
		column(fences, func(f exec.Fence) int32 { return f.LeaderEpoch }))

	var changed, created []*exec.Stream
	for _, s := range sorted(bundle.Streams, func(a, b *exec.Stream) int { return compareNames(a.Name, b.Name) }) {
		if s.Version == 1 {
			created = append(created, s)
		} else {
			changed = append(changed, s)
		}
	}
	streamMoved := fmt.Errorf("%w: a stream", exec.ErrConflict)
	b.expect(len(changed), streamMoved, updateStreams, streamValues(changed)...)
	b.expect(len(bundle.StreamGuards), streamMoved, guardStreams,
		column(bundle.StreamGuards, func(g exec.Guard[int64]) int64 { return g.ID }),
		column(bundle.StreamGuards, func(g exec.Guard[int64]) int64 { return g.Seen }))
	b.expect(len(created), streamMoved, insertStreams,
		append(streamValues(created), nameColumns(column(created, func(s *exec.Stream) exec.Name { return s.Name }))...)...)
	b.expect(len(bundle.HeldGuards), fmt.Errorf("%w: a held input", exec.ErrConflict), guardHeld,
		column(bundle.HeldGuards, func(g exec.Guard[envelope.ID]) pgtype.UUID { return nullableID(g.ID) }),
		column(bundle.HeldGuards, func(g exec.Guard[envelope.ID]) int64 { return g.Seen }))
	if len(bundle.Events) > 0 {
		t.shareProjections(b)
	}
	return b.send(ctx, t.conn)
}

func streamValues(streams []*exec.Stream) []any {
	return []any{
		column(streams, func(s *exec.Stream) int64 { return s.ID }),
		column(streams, func(s *exec.Stream) int64 { return s.Version }),
		column(streams, func(s *exec.Stream) int64 { return s.Revision }),
		column(streams, func(s *exec.Stream) string { return s.Kind }),
		column(streams, func(s *exec.Stream) int32 { return s.StateVersion }),
		column(streams, func(s *exec.Stream) int32 { return s.StateLayout }),
		column(streams, func(s *exec.Stream) []byte { return s.State }),
		column(streams, func(s *exec.Stream) bool { return s.Completed }),
		column(streams, func(s *exec.Stream) int64 { return s.Head }),
		column(streams, func(s *exec.Stream) int64 { return s.Tail }),
		column(streams, func(s *exec.Stream) pgtype.UUID { return nullableID(s.Card) }),
	}
}

// copyRows writes in index order: it is faster, and two bundles that share keys cannot deadlock.
func (t *tx) copyRows(ctx context.Context, bundle *exec.CommitBundle) error {
	if err := t.copyEntries(ctx, bundle.NewEntries, bundle.ID); err != nil {
		return err
	}
	return t.copy(ctx, copyEvents, t.newRows().events(sorted(bundle.Events, func(a, b *exec.Event) int {
		if a.StreamID != b.StreamID {
			return cmp.Compare(a.StreamID, b.StreamID)
		}
		return cmp.Compare(a.Revision, b.Revision)
	})))
}

func (t *tx) copyEntries(ctx context.Context, entries []*exec.Entry, bundleID int64) error {
	rows, err := t.newRows().entries(inKeyOrder(entries), bundleID, t.store.commands)
	if err != nil {
		return fmt.Errorf("%w: %w", exec.ErrUnstorable, err)
	}
	return t.copy(ctx, copyEntries, rows)
}

// inKeyOrder sorts on each key's first bytes, kept side by side, and follows its pointer only on a tie.
func inKeyOrder(entries []*exec.Entry) []*exec.Entry {
	type prefixed struct {
		prefix uint64
		*exec.Entry
	}
	keys := column(entries, func(e *exec.Entry) prefixed {
		var first [8]byte
		copy(first[:], e.Key.Name)
		return prefixed{binary.BigEndian.Uint64(first[:]), e}
	})
	slices.SortFunc(keys, func(a, b prefixed) int {
		if a.prefix != b.prefix {
			return cmp.Compare(a.prefix, b.prefix)
		}
		return compareKeys(a.Key, b.Key)
	})
	return column(keys, func(k prefixed) *exec.Entry { return k.Entry })
}

// changeEntries replaces entries that were not final. Their streams' versions guard them.
func (t *tx) changeEntries(ctx context.Context, bundle *exec.CommitBundle) error {
	if len(bundle.FreedKeys) == 0 {
		return nil
	}
	b := t.newBatch()
	b.add(deleteEntries, nameColumns(bundle.FreedKeys)...)
	if err := b.send(ctx, t.conn); err != nil {
		return err
	}
	return t.copyEntries(ctx, bundle.ChangedEntries, bundle.ID)
}

// sorted returns pointers to rows in order, and leaves the rows where they are.
func sorted[T any](rows []T, compare func(a, b *T) int) []*T {
	pointers := make([]*T, len(rows))
	for i := range rows {
		pointers[i] = &rows[i]
	}
	slices.SortFunc(pointers, compare)
	return pointers
}
