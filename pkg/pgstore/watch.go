package pgstore

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/onceward/onceward/internal/decision"
)

// vocabularyLife is how long what an instance announced still counts after it has stopped.
const vocabularyLife = 5 * time.Minute

const (
	announce = `INSERT INTO @.vocabulary SELECT *, now() FROM unnest($1::text[], $2::text[], $3::text[]) ORDER BY 1, 2
		ON CONFLICT (type, member) DO UPDATE SET role = excluded.role, seen_at = excluded.seen_at`

	// No timeout of Postgres frees the locks of a client that froze in a COPY or in a pipeline.
	// A backend that waits for its client, or to send to it, is one whose client is not at work.
	endFrozen = `SELECT pg_terminate_backend(blocker.pid) FROM pg_stat_activity blocker
		WHERE blocker.application_name = $1 AND blocker.datname = current_database()
			AND blocker.wait_event_type = 'Client' AND blocker.state_change < now() - $2::interval
			AND blocker.pid IN (SELECT unnest(pg_blocking_pids(pid)) FROM pg_stat_activity WHERE application_name = $1 AND wait_event_type = 'Lock')`

	readInputs = `SELECT substr(type, length($1) + 1) FROM @.vocabulary
		WHERE starts_with(type, $1) AND seen_at > (SELECT max(seen_at) FROM @.vocabulary) - $2::interval`

	readHealth = `SELECT halted, (SELECT coalesce(sum(size), 0) FROM (SELECT size FROM @.outbox ORDER BY seq) o) FROM @.relay`
)

// Announce tells the other instances what this one understands. It must be repeated every minute.
func (s *Store) Announce(ctx context.Context, vocabulary decision.Vocabulary) error {
	terms := slices.Collect(maps.Keys(vocabulary))
	return s.transact(ctx, func(b *batch) {
		b.add(announce,
			column(terms, func(t decision.Term) string { return t.Type }),
			column(terms, func(t decision.Term) string { return t.Member }),
			column(terms, func(t decision.Term) string { return vocabulary[t] }))
	})
}

// Inputs returns the topics that the instances read, or did when the last of them ran.
func (s *Store) Inputs(ctx context.Context) ([]string, error) {
	return lookUp(ctx, s, pgx.RowTo[string], readInputs, decision.InputTerm, vocabularyLife)
}

// EndFrozen terminates the deployment's own backends that block another of its backends from a
// transaction whose client has been silent for longer than patience, and returns how many.
func (s *Store) EndFrozen(ctx context.Context, patience time.Duration) (int, error) {
	ended, err := query(ctx, s, pgx.RowTo[bool], endFrozen, applicationName(s.name), patience)
	return len(ended), err
}

// Health is how the deployment as a whole stands.
type Health struct {
	Halted      string // the cause, if it is halted
	OutboxBytes int64
}

// Health reads how the deployment stands.
func (s *Store) Health(ctx context.Context) (health Health, err error) {
	b := s.newBatch()
	b.add(readHealth).QueryRow(func(row pgx.Row) error { return row.Scan(&health.Halted, &health.OutboxBytes) })
	err = b.send(ctx, s.pool)
	return health, err
}
