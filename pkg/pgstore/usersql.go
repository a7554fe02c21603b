package pgstore

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/onceward/onceward/internal/decision"
	"github.com/onceward/onceward/pkg/domain"
	"github.com/onceward/onceward/pkg/exec"
)

// Tx returns the open transaction of a command that has the method Transactional. Such a command is
// a bundle of its own, and so far slower than the others. Its SQL commits with its events or not at
// all, and it cannot end the transaction. Returning a constraint's violation refuses the command.
//
// The isolation level is read committed: lock the rows that the decision depends on.
func Tx[S any](in *domain.Stream[S]) pgx.Tx {
	tx, ok := in.Context().Value(lentKey{}).(*lentTx)
	if !ok {
		panic("pgstore.Tx needs a command with the method Transactional, running on Postgres")
	}
	tx.frame = in.Context()
	return tx
}

type lentKey struct{}

// A lentTx is the bundle's transaction in the hands of users' code.
type lentTx struct {
	pgx.Tx
	frame context.Context // of the code that has it
}

func (t *lentTx) Commit(context.Context) error   { return t.refuseEnd() }
func (t *lentTx) Rollback(context.Context) error { return t.refuseEnd() }

func (t *lentTx) refuseEnd() error {
	decision.Misuse(t.frame, decision.ErrEarlyCommit)
	return decision.ErrEarlyCommit
}

// Exec closes the connection after a COMMIT or ROLLBACK in SQL, as anything further would commit by itself.
func (t *lentTx) Exec(ctx context.Context, sql string, args ...any) (pgconn.CommandTag, error) {
	tag, err := t.Tx.Exec(ctx, sql, args...)
	if t.Conn().PgConn().TxStatus() == 'I' {
		return tag, errors.Join(t.refuseEnd(), t.Conn().Close(ctx))
	}
	return tag, err
}

const (
	usersSettings = `SET LOCAL plan_cache_mode TO DEFAULT; SET LOCAL enable_seqscan TO DEFAULT;
		SET LOCAL enable_bitmapscan TO DEFAULT; SET LOCAL statement_timeout TO '20s'`
	noTimeout = `SET LOCAL statement_timeout TO DEFAULT`

	// Postgres evaluates a cursor WITH HOLD at commit. This one then fails, so that even a COMMIT in
	// users' SQL commits nothing.
	beforeLending = `; SAVEPOINT lent; ` + usersSettings + `;
		DECLARE onceward_forbids_commit CURSOR WITH HOLD FOR SELECT 1 / floor(random())::int`
	keepLent = `CLOSE onceward_forbids_commit; RELEASE lent; ` + noTimeout
	undoLent = `ROLLBACK TO lent; RELEASE lent`

	runDeferred = `; ` + usersSettings + `; SET CONSTRAINTS ALL IMMEDIATE; ` + noTimeout
)

// useSchema makes the deployment's schema the first that users' SQL looks in, and creates in. A second
// time it changes nothing, as Postgres plans each statement again under another path.
func (s *Store) useSchema() string {
	first := `'` + strings.ReplaceAll(s.schema, "'", "''") + `, '`
	return `SELECT set_config('search_path', ` + first + ` || replace(current_setting('search_path'), ` + first + `, ''), true)`
}

// Lend implements exec.Tx.
func (t *tx) Lend(ctx context.Context, run func(context.Context) error) (verdict, err error) {
	b := t.newBatch()
	t.shareProjections(b)
	if err := b.send(ctx, t.conn); err != nil {
		return nil, err
	}
	for _, p := range t.projections {
		if _, known := t.store.projection(p.name); known && (!p.complete || p.stale) {
			return fmt.Errorf("%w: projection %s, which it may read, is being rebuilt", decision.ErrNotNow, p.name), nil
		}
	}
	verdict, err = t.lend(ctx, func(lent *lentTx) error { return run(context.WithValue(ctx, lentKey{}, lent)) })
	if violated, ok := errors.AsType[*pgconn.PgError](verdict); ok && strings.HasPrefix(violated.Code, "23") {
		name := cmp.Or(violated.ConstraintName, violated.ColumnName)
		verdict = &decision.Refusal{Category: decision.Constraint, Code: "constraint_violated", Member: name, Message: "it would violate the constraint on " + name}
	}
	return verdict, err
}

// lend runs users' code under a savepoint. The verdict is the code's own failure, after which the
// transaction goes on without what the code did.
func (t *tx) lend(ctx context.Context, run func(*lentTx) error) (verdict, err error) {
	if err := t.configure(ctx); err != nil {
		return nil, err
	}
	inner, err := t.conn.BeginTx(ctx, pgx.TxOptions{BeginQuery: t.store.useSchema() + beforeLending, CommitQuery: "SELECT"})
	if err != nil {
		return nil, t.store.classify(err)
	}
	defer func() { _ = inner.Commit(ctx) }() // this only makes the handle useless to whoever kept it

	verdict = run(&lentTx{Tx: inner})
	if errors.Is(verdict, decision.ErrEarlyCommit) && t.conn.Conn().IsClosed() || t.conn.Conn().PgConn().TxStatus() == 'I' {
		return nil, fmt.Errorf("%w: %w", exec.ErrUnstorable, decision.ErrEarlyCommit)
	}
	// pgx closes a connection when a query's context ends. If that context was the code's own, so is the fault.
	if t.conn.Conn().IsClosed() && ctx.Err() == nil && (errors.Is(verdict, context.DeadlineExceeded) || errors.Is(verdict, context.Canceled)) {
		return nil, fmt.Errorf("%w: %w", exec.ErrUnstorable, verdict)
	}
	if t.isStores(verdict) {
		return nil, t.store.classify(verdict)
	}
	end := keepLent
	if verdict != nil {
		end = undoLent
	}
	if err := t.afterUsers(ctx, end, verdict); err != nil {
		return nil, err
	}
	t.lent = t.lent || verdict == nil
	return verdict, nil
}

// checkDeferred runs users' deferred constraints and triggers, whose failure at COMMIT could not be
// told from an outage. It comes after all their code, as nothing can defer them again.
func (t *tx) checkDeferred(ctx context.Context) error {
	if !t.lent {
		return nil
	}
	if err := t.configure(ctx); err != nil {
		return err
	}
	return t.afterUsers(ctx, t.store.useSchema()+runDeferred, nil)
}

// afterUsers runs SQL that users' code can make fail. The verdict, if there is one, says how.
func (t *tx) afterUsers(ctx context.Context, sql string, verdict error) error {
	t.configured = false
	_, err := t.conn.Exec(ctx, sql)
	if err != nil && !t.isStores(err) {
		return fmt.Errorf("%w: %w", exec.ErrUnstorable, cmp.Or(verdict, err))
	}
	return t.store.classify(err)
}

// isStores reports whether an error in users' SQL is an outage or a lost race, not the SQL's fault.
func (t *tx) isStores(err error) bool {
	if refused, ok := errors.AsType[*pgconn.PgError](err); ok && !t.conn.Conn().IsClosed() {
		return slices.Contains([]string{"40001", "40P01", "55P03", "25006", "53100", "53200", "58030"}, refused.Code)
	}
	return err != nil && t.conn.Conn().IsClosed()
}
