package main

import (
	"context"
	"errors"
	"fmt"
	"log"

	"github.com/jackc/pgx/v5"
	"golang.org/x/sync/errgroup"
)

// largeJournal fills one deployment with real commands, until it has ten times the other's at their middle runs.
func (r *rig) largeJournal(ctx context.Context) (string, error) {
	usual := 2*r.size.wallets + (1+r.runs/2)*r.size.commands
	fill := func(l *line, w *workload) error {
		for left := 9 * usual; left > 0; left -= r.size.commands {
			log.Printf("filling the journal: %d to go", left)
			if err := l.sendAll(w.draw(deposits, min(left, r.size.commands))); err != nil {
				return err
			}
		}
		return l.vacuum()
	}
	return r.contrast(ctx,
		variant{label: "usual journal", mix: deposits, describe: journalSize},
		variant{label: "large journal", mix: deposits, describe: journalSize, prepare: fill})
}

func journalSize(l *line) (size string, err error) {
	err = l.rig.db.QueryRow(l.ctx, fmt.Sprintf(`SELECT format('%%s rows, their index %%s and the events'' %%s against %%s of shared_buffers',
		count(*), pg_size_pretty(pg_indexes_size('%[1]s.journal')), pg_size_pretty(pg_indexes_size('%[1]s.events')), current_setting('shared_buffers'))
		FROM %[1]s.journal`, l.name)).Scan(&size)
	return size, err
}

// manyWallets opens one wallet and has Postgres copy it. An overdraft stands in for funding, which would double the rows.
func (r *rig) manyWallets(ctx context.Context) (string, error) {
	w := emptyWorkload(r.crowd, r.seed)
	w.opening = []message{w.message(0, "wallet.open", `"currency":"EUR","overdraft_limit":"`+euros(ample)+`"`, "")}
	return r.contrast(ctx,
		variant{label: fmt.Sprint(r.size.wallets, " wallets"), mix: deposits},
		variant{label: fmt.Sprint(r.crowd, " wallets"), mix: deposits, workload: w, prepare: copyWallet})
}

// Each statement copies its table's only row. $1 + i is a copy's stream id, and $2 the number of wallets.
// The keys are spread evenly over all UUIDs but rise, which is the quickest way into an index.
const (
	copies  = `, generate_series(1, $2::bigint - 1) i`
	copyKey = `(lpad(to_hex(i * (4294967296 / $2::bigint)), 8, '0') || '000040008000000000000000')::uuid`
)

var copyStatements = []string{
	`INSERT INTO %[1]s.streams SELECT $1::bigint + i, version, revision, queue_head, queue_tail, state_version, state_layout,
		completed, internal, card, account_id, 'wallet/' || i, kind, state FROM (SELECT * FROM %[1]s.streams LIMIT 1) one` + copies,
	`INSERT INTO %[1]s.journal SELECT $1::bigint + i, revision, bundle_id, recorded_at, source_offset, source_partition, events,
		internal, account_id, ` + copyKey + `::text, fingerprint, command_type, outcome, source_topic, lead_key, actor, correlation_id,
		elsewhere, detail FROM (SELECT * FROM %[1]s.journal LIMIT 1) one` + copies,
	`INSERT INTO %[1]s.events SELECT $1::bigint + i, revision, occurred_at, index, version, ` + copyKey + `, internal, ` + copyKey + `::text,
		type, payload, nested FROM (SELECT * FROM %[1]s.events LIMIT 1) one` + copies,
}

func copyWallet(l *line, w *workload) error {
	log.Printf("making %d wallets", len(w.cents))
	var base int64
	if err := l.rig.db.QueryRow(l.ctx, `SELECT setval($1::text, nextval($1::text) + $2) - $2`, l.name+".stream_ids", len(w.cents)).Scan(&base); err != nil {
		return err
	}
	var copying errgroup.Group
	for _, statement := range copyStatements {
		copying.Go(func() error {
			db, err := pgx.Connect(l.ctx, l.rig.servers.DatabaseURL)
			if err != nil {
				return err
			}
			_, err = db.Exec(l.ctx, fmt.Sprintf(statement, l.name), base, len(w.cents))
			return errors.Join(err, db.Close(l.ctx))
		})
	}
	if err := copying.Wait(); err != nil {
		return err
	}
	return l.vacuum()
}
