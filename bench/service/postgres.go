package service

import (
	"context"

	"github.com/jackc/pgx/v5"
	"github.com/twmb/franz-go/pkg/kgo"
)

const schema = `
CREATE TABLE IF NOT EXISTS wallets (
	account_id text COLLATE "C", stream text COLLATE "C",
	revision bigint NOT NULL, currency text NOT NULL, balance numeric NOT NULL,
	PRIMARY KEY (account_id, stream)) WITH (fillfactor = 70);
CREATE TABLE IF NOT EXISTS journal (
	account_id text COLLATE "C", idempotency_key text COLLATE "C",
	fingerprint bytea NOT NULL, outcome json NOT NULL,
	PRIMARY KEY (account_id, idempotency_key));
CREATE TABLE IF NOT EXISTS events (
	account_id text COLLATE "C", stream text COLLATE "C", revision bigint, body json NOT NULL,
	PRIMARY KEY (account_id, stream, revision));
CREATE TABLE IF NOT EXISTS outbox (
	id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
	topic text NOT NULL, key text NOT NULL, value bytea NOT NULL);
CREATE TABLE IF NOT EXISTS offsets (partition int PRIMARY KEY, next_offset bigint NOT NULL)`

// Writes take one array a column, so a poll costs one statement a table however long it is.
const (
	selectJournal = `SELECT idempotency_key, fingerprint, outcome FROM journal
		WHERE account_id = $1 AND idempotency_key = ANY($2)`
	selectWallets = `SELECT stream, revision, currency, balance::text FROM wallets
		WHERE account_id = $1 AND stream = ANY($2)`
	insertJournal = `INSERT INTO journal SELECT * FROM unnest($1::text[], $2::text[], $3::bytea[], $4::json[])`
	insertWallets = `INSERT INTO wallets
		SELECT * FROM unnest($1::text[], $2::text[], $3::bigint[], $4::text[], $5::text[]::numeric[])`
	// A stale revision sets NULL, which aborts the transaction; so COMMIT can ride in the same batch.
	updateWallets = `UPDATE wallets w
		SET revision = CASE WHEN w.revision = u.expected THEN u.revision END, balance = u.balance
		FROM unnest($1::text[], $2::text[], $3::bigint[], $4::bigint[], $5::text[]::numeric[])
			AS u(account_id, stream, expected, revision, balance)
		WHERE w.account_id = u.account_id AND w.stream = u.stream`
	insertEvents = `INSERT INTO events SELECT * FROM unnest($1::text[], $2::text[], $3::bigint[], $4::json[])`
	insertOutbox = `INSERT INTO outbox (topic, key, value) SELECT * FROM unnest($1::text[], $2::text[], $3::bytea[])`
	upsertOffset = `INSERT INTO offsets VALUES ($1, $2)
		ON CONFLICT (partition) DO UPDATE SET next_offset = excluded.next_offset`
)

// A Statement is SQL with its arguments. If it has Each, that is called once each row is in Into.
type Statement struct {
	SQL        string
	Args, Into []any
	Each       func() error
}

func statement(sql string, args ...any) Statement { return Statement{SQL: sql, Args: args} }

// A Runner runs statements in order, on one connection.
type Runner func(context.Context, []Statement) error

// Pipelined returns a Runner that needs one round trip.
func Pipelined(db *pgx.Conn) Runner {
	return func(ctx context.Context, statements []Statement) error {
		var b pgx.Batch
		for _, s := range statements {
			if queued := b.Queue(s.SQL, s.Args...); s.Each != nil {
				queued.Query(func(rows pgx.Rows) error {
					_, err := pgx.ForEachRow(rows, s.Into, s.Each)
					return err
				})
			}
		}
		return db.SendBatch(ctx, &b).Close()
	}
}

// advance stores the offsets that follow these records.
func advance(records []*kgo.Record) (statements []Statement) {
	offsets := map[int32]int64{}
	for _, record := range records {
		offsets[record.Partition] = record.Offset + 1
	}
	for partition, next := range offsets {
		statements = append(statements, statement(upsertOffset, partition, next))
	}
	return statements
}

func connect(ctx context.Context) (*pgx.Conn, error) {
	config, err := pgx.ParseConfig(*databaseURL)
	if err != nil {
		return nil, err
	}
	tune(config)
	return pgx.ConnectConfig(ctx, config)
}

func tune(config *pgx.ConnConfig) {
	config.RuntimeParams["search_path"] = pgx.Identifier{*name}.Sanitize()
	// Every statement is a lookup by primary key. Plan each once, and do not let a plan made
	// while the tables were empty scan them once they are full.
	config.RuntimeParams["plan_cache_mode"] = "force_generic_plan"
	for _, setting := range []string{"enable_seqscan", "enable_bitmapscan", "enable_hashjoin", "enable_mergejoin", "jit"} {
		config.RuntimeParams[setting] = "off"
	}
}

// storedOffsets starts newly assigned partitions where Postgres says they stopped.
func storedOffsets(ctx context.Context, assigned map[string]map[int32]kgo.Offset) (map[string]map[int32]kgo.Offset, error) {
	db, err := connect(ctx)
	if err != nil {
		return nil, err
	}
	defer db.Close(ctx)
	offsets := assigned[*name+".commands"]
	var partition int32
	var next int64
	rows, _ := db.Query(ctx, `SELECT partition, next_offset FROM offsets`)
	_, err = pgx.ForEachRow(rows, []any{&partition, &next}, func() error {
		if _, ok := offsets[partition]; ok {
			offsets[partition] = kgo.NewOffset().At(next)
		}
		return nil
	})
	return assigned, err
}
