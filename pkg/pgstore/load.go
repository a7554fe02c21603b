package pgstore

import (
	"context"
	"slices"

	"github.com/jackc/pgx/v5"
	"golang.org/x/sync/errgroup"

	"github.com/onceward/onceward/internal/decision"
	"github.com/onceward/onceward/pkg/exec"
)

// A lateral subquery with a LIMIT leaves the planner one choice: a lookup for each name, in order.
const (
	selectStreams = `SELECT n.account_id, n.name, n.internal, coalesce(s.id, nextval($4::text::regclass)), coalesce(s.version, 0),
			coalesce(s.revision, 0), coalesce(s.kind, ''), coalesce(s.state_version, 0), coalesce(s.state_layout, 0),
			s.state, coalesce(s.completed, false), coalesce(s.queue_head, 0), coalesce(s.queue_tail, 0), s.card
		FROM unnest($1::text[], $2::text[], $3::bool[]) n(account_id, name, internal) LEFT JOIN LATERAL (
			SELECT * FROM @.streams WHERE (account_id, name, internal) = (n.account_id, n.name, n.internal) LIMIT 1 `
	readStreams = selectStreams + `) s ON true`
	lockStreams = selectStreams + `FOR NO KEY UPDATE) s ON true`

	readEntries = `SELECT ` + entryColumns + ` FROM unnest($1::text[], $2::text[], $3::bool[]) n(account_id, key, internal), LATERAL (
		SELECT * FROM @.journal WHERE (account_id, idempotency_key, internal) = (n.account_id, n.key, n.internal) LIMIT 1) j`

	readHeld = `SELECT ` + heldColumns + ` FROM @.held h WHERE id = ANY($1)`

	readVocabulary = `SELECT type, member, role FROM @.vocabulary WHERE seen_at > now() - $1::interval`

	readHistory = `SELECT ` + eventColumns + ` FROM @.events e
		WHERE stream_id = $1 AND revision <= $2 AND (revision, index) > ($3, $4) ORDER BY revision, index LIMIT $5`
)

const loadConnections, leastShare = 4, 512

// Load implements exec.Reader.
func (s *Store) Load(ctx context.Context, q exec.Query) (exec.Snapshot, error) {
	if len(q.Streams) < 2*leastShare {
		return s.newBatch().load(ctx, s.pool, readStreams, q)
	}
	// So many streams are mostly not in Postgres's memory, and several connections wait for the disk together.
	slices.SortFunc(q.Streams, compareNames)
	shares := slices.Collect(slices.Chunk(q.Streams, max(leastShare, len(q.Streams)/loadConnections+1)))
	loaded := make([][]exec.Stream, len(shares))
	var loading errgroup.Group
	for i, share := range shares {
		loading.Go(func() error {
			part, err := s.newBatch().load(ctx, s.pool, readStreams, exec.Query{Streams: share})
			loaded[i] = part.Streams
			return err
		})
	}
	if err := loading.Wait(); err != nil {
		return exec.Snapshot{}, err
	}
	q.Streams = nil
	rest, err := s.newBatch().load(ctx, s.pool, readStreams, q)
	rest.Streams = slices.Concat(loaded...)
	return rest, err
}

func (b *batch) load(ctx context.Context, from sender, streams string, q exec.Query) (snapshot exec.Snapshot, err error) {
	if len(q.Streams) > 0 {
		slices.SortFunc(q.Streams, compareNames)
		collect(b, &snapshot.Streams, scanStream, streams, append(nameColumns(q.Streams), b.store.schema+".stream_ids")...)
	}
	if len(q.Keys) > 0 {
		slices.SortFunc(q.Keys, compareKeys)
		collect(b, &snapshot.Entries, scanEntry, readEntries, nameColumns(slices.Compact(q.Keys))...)
	}
	if len(q.Held) > 0 {
		collect(b, &snapshot.Held, scanHeld, readHeld, column(q.Held, nullableID))
	}
	if q.Vocabulary {
		snapshot.Vocabulary = decision.Vocabulary{}
		b.add(readVocabulary, vocabularyLife).Query(func(rows pgx.Rows) error {
			var term decision.Term
			var role string
			_, err := pgx.ForEachRow(rows, []any{&term.Type, &term.Member, &role}, func() error {
				snapshot.Vocabulary[term] = role
				return nil
			})
			return err
		})
	}
	err = b.send(ctx, from)
	return snapshot, err
}

// History implements exec.Reader.
func (s *Store) History(ctx context.Context, streamID, upTo int64, each func(*exec.Event) error) error {
	return history(ctx, s.pool, s.newBatch, streamID, upTo, each)
}

func history(ctx context.Context, from sender, newBatch func() *batch, streamID, upTo int64, each func(*exec.Event) error) error {
	const page = 10000
	var event exec.Event
	for read := int64(page); read == page; {
		b := newBatch()
		b.add(readHistory, streamID, upTo, event.Revision, event.Index, page).Query(func(rows pgx.Rows) error {
			tag, err := pgx.ForEachRow(rows, eventFields(&event), func() error { return each(&event) })
			read = tag.RowsAffected()
			return err
		})
		if err := b.send(ctx, from); err != nil {
			return err
		}
	}
	return nil
}
