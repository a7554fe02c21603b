package pgstore

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/onceward/onceward/pkg/exec"
)

// A tx is a transaction on one connection. Its BEGIN and its settings ride with the next statements.
type tx struct {
	store       *Store
	conn        *pgxpool.Conn
	lockTimeout string
	begun       bool
	configured  bool       // the settings are in force, which users' SQL ends
	lent        bool       // users' SQL is part of it
	sharing     bool       // it has its share of the projections' lock
	buffer      *[]byte    // for COPY, during Commit
	projections []progress // as they were once it had the lock
}

func (s *Store) begin(ctx context.Context, lockTimeout string) (*tx, error) {
	ctx, cancel := context.WithTimeout(ctx, opTimeout)
	defer cancel()
	conn, err := s.pool.Acquire(ctx)
	return &tx{store: s, conn: conn, lockTimeout: lockTimeout}, err
}

// Begin implements exec.Store.
func (s *Store) Begin(ctx context.Context) (exec.Tx, error) {
	t, err := s.begin(ctx, waitForever)
	if err != nil {
		return nil, err
	}
	return t, nil
}

func (t *tx) newBatch() *batch {
	b := &batch{store: t.store}
	if !t.begun {
		t.begun = true
		b.Queue(begin)
	}
	if !t.configured {
		t.configured = true
		b.Queue(settings, t.lockTimeout)
	}
	return b
}

// configure begins the transaction and restores its settings, if need be, for what is not a batch.
func (t *tx) configure(ctx context.Context) error {
	if t.configured {
		return nil
	}
	return t.newBatch().send(ctx, t.conn)
}

func (t *tx) Load(ctx context.Context, q exec.Query) (exec.Snapshot, error) {
	if !t.begun {
		return t.newBatch().load(ctx, t.conn, lockStreams, q)
	}
	// Locking more would be out of order. These are left to the commit, which then cannot wait long.
	if len(q.Streams) > 0 && t.lockTimeout != optimisticWait {
		t.lockTimeout, t.configured = optimisticWait, false
	}
	return t.newBatch().load(ctx, t.conn, readStreams, q)
}

func (t *tx) History(ctx context.Context, streamID, upTo int64, each func(*exec.Event) error) error {
	return history(ctx, t.conn, t.newBatch, streamID, upTo, each)
}

// Rollback ends the transaction if it is open, and gives the connection back.
func (t *tx) Rollback() {
	if t.conn.Conn().PgConn().TxStatus() != 'I' {
		ctx, cancel := context.WithTimeout(context.Background(), 5*time.Second)
		defer cancel()
		_, _ = t.conn.Exec(ctx, "ROLLBACK") // if it fails, the pool closes the connection
	}
	t.conn.Release()
}

// transact runs the statements that fill adds, and commits if their callbacks are content.
func (s *Store) transact(ctx context.Context, fill func(*batch)) error {
	t, err := s.begin(ctx, waitForever)
	if err != nil {
		return err
	}
	defer t.Rollback()
	b := t.newBatch()
	fill(b)
	if err := b.send(ctx, t.conn); err != nil {
		return err
	}
	b = t.newBatch()
	b.Queue("COMMIT")
	return b.send(ctx, t.conn)
}
