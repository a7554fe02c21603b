// Package pgstore keeps a deployment in one Postgres schema. All of Onceward's SQL is here.
//
// Statements name the schema as "@." and the commands topic as "@commands". They use no session state, so they also work through a
// pooler in transaction mode.
package pgstore

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/onceward/onceward/internal/decision"
	"github.com/onceward/onceward/pkg/envelope"
	"github.com/onceward/onceward/pkg/exec"
	"github.com/onceward/onceward/pkg/receipt"
)

const (
	// opTimeout ends a call whose connection has gone silent. It is an outage like any other.
	opTimeout      = 60 * time.Second
	connectTimeout = 10 * time.Second
	minPoolSize    = 16 // commits in flight, loads, the relay, the waker, the watch and HTTP's readers never queue
)

// A Store is a deployment's schema. It is safe for concurrent use.
type Store struct {
	pool       *pgxpool.Pool
	name       string
	catalog    *decision.Catalog
	schema     string
	commands   string   // the topic that the journal leaves out
	statements sync.Map // from text with "@." to text with the schema
}

// ErrBadURL marks a mistake in the database URL.
var ErrBadURL = errors.New("the database URL cannot be used")

// Open connects to the database, given as a URL or else by the PG* variables.
func Open(ctx context.Context, url, name string, catalog *decision.Catalog) (*Store, error) {
	config, err := pgxpool.ParseConfig(url)
	if _, cause, ok := strings.Cut(fmt.Sprint(err), "failed to configure TLS"); ok {
		return nil, fmt.Errorf("%w: its TLS settings are wrong%s", ErrBadURL, cause)
	}
	// pgx's other messages may repeat a password, and so would a host or a database that is the rest of one.
	if err != nil || strings.Contains(config.ConnConfig.Host, "@") && config.ConnConfig.Host[0] != '/' ||
		config.ConnConfig.Password == "" && strings.Contains(config.ConnConfig.Database, "@") {
		return nil, fmt.Errorf("%w: write postgres://USER:PASSWORD@HOST:PORT/DATABASE, with special characters percent-encoded", ErrBadURL)
	}
	config.MaxConns = max(config.MaxConns, minPoolSize)
	connection := config.ConnConfig
	if mode := connection.DefaultQueryExecMode; mode != pgx.QueryExecModeCacheStatement && mode != pgx.QueryExecModeCacheDescribe {
		return nil, fmt.Errorf("%w: default_query_exec_mode must be cache_statement or, for a pooler, cache_describe", ErrBadURL)
	}
	connection.RuntimeParams["application_name"] = applicationName(name)
	if connection.ConnectTimeout == 0 {
		connection.ConnectTimeout = connectTimeout
	}
	if connection.ValidateConnect == nil {
		connection.ValidateConnect = pgconn.ValidateConnectTargetSessionAttrsReadWrite
	}
	pool, err := pgxpool.NewWithConfig(ctx, config)
	if err != nil {
		return nil, err
	}
	var encoding string
	if err = pool.QueryRow(ctx, "SHOW server_encoding").Scan(&encoding); err == nil && encoding != "UTF8" && encoding != "SQL_ASCII" {
		err = fmt.Errorf("its encoding is %s, and must be UTF8", encoding)
	}
	if err != nil {
		pool.Close()
		return nil, fmt.Errorf("cannot use Postgres: %w", err)
	}
	return &Store{pool: pool, name: name, commands: envelope.TopicsOf(name).Commands, catalog: catalog, schema: pgx.Identifier{name}.Sanitize()}, nil
}

func applicationName(name string) string { return "onceward:" + name }

// Capabilities implements exec.Capable.
func (s *Store) Capabilities() []string { return []string{receipt.Capability} }

// Close ends the store's connections.
func (s *Store) Close() { s.pool.Close() }

func (s *Store) sql(statement string) string {
	text, ok := s.statements.Load(statement)
	if !ok {
		text = strings.NewReplacer("@.", s.schema+".", "@commands", "'"+strings.ReplaceAll(s.commands, "'", "''")+"'").Replace(statement)
		s.statements.Store(statement, text)
	}
	return text.(string)
}

// Every statement on the hot path is a lookup by key. Each is planned once, and a plan that was
// made while a table was empty must not scan it once it is full. Commits must survive a crash
// whatever the server's default, since what they hold is then published.
const settings = `SELECT set_config('plan_cache_mode', 'force_generic_plan', true), set_config('jit', 'off', true),
	set_config('enable_seqscan', 'off', true), set_config('enable_bitmapscan', 'off', true),
	set_config('lock_timeout', $1, true),
	CASE WHEN current_setting('synchronous_commit') <> 'remote_apply' THEN set_config('synchronous_commit', 'on', true) END`

const (
	begin       = "BEGIN ISOLATION LEVEL READ COMMITTED"
	waitForever = "0" // or until the watch ends a frozen blocker
)

// A batch is statements that go to the server in one trip.
type batch struct {
	pgx.Batch
	store *Store
}

// newBatch starts with the settings, which hold to the end of the transaction that it runs in.
func (s *Store) newBatch() *batch {
	b := &batch{store: s}
	b.Queue(settings, waitForever)
	return b
}

func (b *batch) add(statement string, args ...any) *pgx.QueuedQuery {
	return b.Queue(b.store.sql(statement), args...)
}

// expect adds a statement that must touch so many rows, and otherwise fails with mismatch.
func (b *batch) expect(rows int, mismatch error, statement string, args ...any) {
	if rows == 0 {
		return
	}
	b.add(statement, args...).Exec(func(tag pgconn.CommandTag) error {
		if tag.RowsAffected() != int64(rows) {
			return mismatch
		}
		return nil
	})
}

// collect adds a query whose rows are appended to a slice.
func collect[T any](b *batch, into *[]T, scan pgx.RowToFunc[T], statement string, args ...any) {
	b.add(statement, args...).Query(func(rows pgx.Rows) (err error) {
		*into, err = pgx.AppendRows(*into, rows, scan)
		return err
	})
}

type sender interface {
	SendBatch(context.Context, *pgx.Batch) pgx.BatchResults
}

func (b *batch) send(ctx context.Context, to sender) error {
	ctx, cancel := context.WithTimeout(ctx, opTimeout)
	defer cancel()
	return b.store.classify(to.SendBatch(ctx, &b.Batch).Close())
}

// query runs one statement with the settings and returns its rows.
func query[T any](ctx context.Context, s *Store, scan pgx.RowToFunc[T], statement string, args ...any) (rows []T, err error) {
	b := s.newBatch()
	collect(b, &rows, scan, statement, args...)
	err = b.send(ctx, s.pool)
	return rows, err
}

// usualPlans undoes the settings, for operators' statements, which are not all lookups by key.
const usualPlans = `SELECT set_config('plan_cache_mode', 'force_custom_plan', true), set_config('enable_seqscan', 'on', true), set_config('enable_bitmapscan', 'on', true)`

// lookUp is query with the planner left free.
func lookUp[T any](ctx context.Context, s *Store, scan pgx.RowToFunc[T], statement string, args ...any) (rows []T, err error) {
	b := s.newBatch()
	b.Queue(usualPlans)
	collect(b, &rows, scan, statement, args...)
	err = b.send(ctx, s.pool)
	return rows, err
}

func forEach[T any](rows pgx.Rows, scan pgx.RowToFunc[T], each func(T) error) error {
	defer rows.Close()
	for rows.Next() {
		row, err := scan(rows)
		if err == nil {
			err = each(row)
		}
		if err != nil {
			return err
		}
	}
	return rows.Err()
}

// column returns one value from each row, as an array parameter.
func column[R, V any](rows []R, value func(R) V) []V {
	values := make([]V, len(rows))
	for i, row := range rows {
		values[i] = value(row)
	}
	return values
}

// classify says what an error of the server means to the executor.
func (s *Store) classify(err error) error {
	refused, ok := errors.AsType[*pgconn.PgError](err)
	if !ok {
		return err
	}
	switch code := refused.Code; {
	case code == "23505", code == "40001", code == "40P01", code == "55P03": // unique, serialization, deadlock, lock timeout
		return fmt.Errorf("%w: %w", exec.ErrConflict, err)
	case code[:2] == "22", code[:2] == "23", code[:2] == "54": // data, constraint, limit
		return fmt.Errorf("%w: %w", exec.ErrUnstorable, err)
	case code == "42P05", code == "26000": // a prepared statement is there twice, or not at all
		return fmt.Errorf("%w; behind a pooler, add default_query_exec_mode=cache_describe to the database URL", err)
	case code == "25006": // read-only: this server is no longer the primary
		s.pool.Reset()
	}
	return err
}
