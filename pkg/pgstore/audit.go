package pgstore

import (
	"bytes"
	"cmp"
	"context"
	"fmt"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/onceward/onceward/internal/decision"
	"github.com/onceward/onceward/pkg/envelope"
)

const maxBreaches = 100 // of each check

// An Audit is the result of checking the stored data against the promises.
type Audit struct {
	Streams  int64    `json:"streams"`
	Events   int64    `json:"events"`
	Commands int64    `json:"commands"`
	Unfolded int64    `json:"snapshots_not_checked"` // of another version than this binary's
	Breaches []string `json:"breaches"`
}

// Each check returns one line for each breach that it finds.
var checks = []string{
	// A stream's revisions count up from 1 without a gap, and so do each revision's events from 0.
	`SELECT format('stream %L of %L is at revision %s, but has events for %s revisions, up to %s', s.name, s.account_id, s.revision, count(r.revision), coalesce(max(r.revision), 0))
		FROM @.streams s LEFT JOIN (SELECT DISTINCT stream_id, revision FROM @.events) r ON r.stream_id = s.id
		GROUP BY s.id HAVING count(r.revision) <> s.revision OR coalesce(max(r.revision), 0) <> s.revision`,
	`SELECT format('revision %s of stream %s lacks an event', revision, stream_id) FROM @.events
		GROUP BY stream_id, revision HAVING max(index) + 1 <> count(*)`,

	// Admission before effect: every event has its command, and every batch has all its events.
	`WITH caused AS (
			SELECT s.account_id, e.internal, coalesce(nullif(j.lead_key, ''), e.idempotency_key) AS key, count(*) AS events
			FROM @.events e LEFT JOIN @.streams s ON s.id = e.stream_id
				LEFT JOIN @.journal j ON (j.account_id, j.idempotency_key, j.internal) = (s.account_id, e.idempotency_key, e.internal)
			GROUP BY 1, 2, 3),
		promised AS (SELECT account_id, internal, idempotency_key AS key, events FROM @.journal WHERE events > 0)
		SELECT format('key %L of %L committed %s events, but %s are stored', key, account_id, coalesce(p.events, 0), coalesce(c.events, 0))
		FROM promised p FULL JOIN caused c USING (account_id, internal, key) WHERE p.events IS DISTINCT FROM c.events`,

	// Every input gets an answer: what is not final is held, and a queue has a head that will be woken.
	`SELECT format('key %L of %L is %s, but no held input has it', idempotency_key, account_id, outcome) FROM @.journal j
		WHERE outcome NOT IN ('committed', 'rejected', 'revision_conflict') AND lead_key = ''
			AND NOT EXISTS (SELECT FROM @.held h WHERE (h.account_id, h.key) = (j.account_id, j.idempotency_key) AND h.kind <> 'waiter')`,
	`SELECT format('stream %L of %L counts %s queued inputs, but %s are held', s.name, s.account_id, s.queue_tail - s.queue_head, count(h.id))
		FROM @.streams s LEFT JOIN (SELECT * FROM @.held WHERE ` + inQueue + `) h ON (h.account_id, h.stream) = (s.account_id, s.name)
		WHERE NOT s.internal GROUP BY s.id
		HAVING count(h.id) <> s.queue_tail - s.queue_head OR min(h.position) <> s.queue_head OR max(h.position) >= s.queue_tail`,

	// Uncertainty is a state: an answer that came late must agree with what was recorded.
	`SELECT format('key %L of %L is %s, but the other system later answered %s', idempotency_key, account_id, outcome, detail #>> '{call,late_answer,outcome}')
		FROM @.journal WHERE detail #> '{call,late_answer}' IS NOT NULL`,

	haltCauses,
}

const readAllHistory = `SELECT s.id, s.account_id, s.name, s.kind, s.state_version, s.state_layout,
		CASE WHEN (e.revision, e.index) = (s.revision, 0) THEN s.state END, e.type, e.version, e.payload
	FROM @.streams s JOIN @.events e ON e.stream_id = s.id ORDER BY e.stream_id, e.revision, e.index`

// Audit checks one snapshot of the data. It may run while commands flow.
func (s *Store) Audit(ctx context.Context) (audit Audit, err error) {
	err = pgx.BeginTxFunc(ctx, s.pool, pgx.TxOptions{IsoLevel: pgx.RepeatableRead, AccessMode: pgx.ReadOnly}, func(tx pgx.Tx) error {
		if err := tx.QueryRow(ctx, s.sql(`SELECT count(*) FROM @.journal`)).Scan(&audit.Commands); err != nil {
			return err
		}
		for _, check := range checks {
			rows, _ := tx.Query(ctx, s.sql(check)+" LIMIT $1", maxBreaches)
			if audit.Breaches, err = pgx.AppendRows(audit.Breaches, rows, pgx.RowTo[string]); err != nil {
				return err
			}
		}
		rows, _ := tx.Query(ctx, s.sql(readAllHistory))
		return audit.checkSnapshots(rows, s.catalog)
	})
	return audit, err
}

// A fold is one stream's events, applied one by one.
type fold struct {
	id            int64
	account, name string
	kind          *decision.Kind // nil if the snapshot is of another version
	state         decision.State
	snapshot      []byte
	err           error
}

// checkSnapshots requires each snapshot to be what its events add up to.
func (a *Audit) checkSnapshots(rows pgx.Rows, catalog *decision.Catalog) error {
	var (
		current                        fold
		id                             int64
		account, name, kind, eventType string
		stateVersion, layout, version  int32
		snapshot, payload              pgtype.DriverBytes
	)
	limit := len(a.Breaches) + maxBreaches
	finish := func() {
		if err := current.check(); err != nil && len(a.Breaches) < limit {
			a.Breaches = append(a.Breaches, fmt.Sprintf("stream %q of %q: %v", current.name, current.account, err))
		}
	}
	_, err := pgx.ForEachRow(rows, []any{&id, &account, &name, &kind, &stateVersion, &layout, &snapshot, &eventType, &version, &payload}, func() error {
		if a.Events++; id != current.id {
			finish()
			a.Streams++
			current = fold{id: id, account: account, name: name}
			if k := catalog.Kind(kind); k != nil && k.Version == stateVersion && k.Layout == layout {
				current.kind, current.state = k, k.New()
			} else if kind != "" {
				a.Unfolded++
			}
		}
		if snapshot != nil {
			current.snapshot = bytes.Clone(snapshot)
		}
		if current.kind != nil && current.err == nil {
			current.err = catalog.Replay(current.state, eventType, version, payload)
		}
		return nil
	})
	finish()
	return err
}

func (f *fold) check() error {
	if f.kind == nil || f.err != nil || f.snapshot == nil { // without its last events, another check speaks
		return f.err
	}
	stored, err := f.kind.Decode(f.snapshot)
	if err != nil {
		return err
	}
	want, wantErr := decision.Encode(f.state.Pointer())
	got, gotErr := decision.Encode(stored.Pointer())
	if err := cmp.Or(wantErr, gotErr); err != nil || bytes.Equal(got, want) {
		return err
	}
	return fmt.Errorf("its snapshot is %s, but its events add up to %s", envelope.Clip(string(got), 500), envelope.Clip(string(want), 500))
}
