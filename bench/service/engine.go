package service

import (
	"context"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/twmb/franz-go/pkg/kgo"
)

// An Engine is a framework that runs each record in a transaction of its own, many at once.
type Engine interface {
	// Start is called once the schema exists.
	Start(context.Context) (stop func() error, err error)
	// Accept returns once the inputs have run or are sure to. After a crash it may get them again.
	Accept(context.Context, []Input) error
}

// An Input is a record, in a form that an engine can store.
type Input struct {
	Key       string `json:"-"`
	Partition int32  `json:"partition"`
	Offset    int64  `json:"offset"`
	Value     string `json:"value"`
}

// Schema returns the name of the service's schema, where an engine keeps its tables too.
func Schema() string { return *name }

// NewPool returns connections. Those for the ledger are tuned as the yardstick's are.
func NewPool(ctx context.Context, size int, forLedger bool) (*pgxpool.Pool, error) {
	config, err := pgxpool.ParseConfig(*databaseURL)
	if err != nil {
		return nil, err
	}
	if config.MaxConns = int32(size); forLedger {
		tune(config.ConnConfig)
	}
	return pgxpool.NewWithConfig(ctx, config)
}

func handOver(ctx context.Context, engine Engine, db *pgx.Conn, records []*kgo.Record) error {
	inputs := make([]Input, len(records))
	for i, r := range records {
		inputs[i] = Input{string(r.Key), r.Partition, r.Offset, string(r.Value)}
	}
	if err := engine.Accept(ctx, inputs); err != nil {
		return err
	}
	return Pipelined(db)(ctx, advance(records))
}

// Apply decides the input within the caller's transaction.
func (in Input) Apply(ctx context.Context, run Runner) error { return in.apply(ctx, run, nil, nil) }

// Commit decides the input in a transaction of its own, with two round trips.
func (in Input) Commit(ctx context.Context, db *pgx.Conn) error {
	return in.apply(ctx, Pipelined(db), []Statement{{SQL: "BEGIN"}}, []Statement{{SQL: "COMMIT"}})
}

func (in Input) apply(ctx context.Context, run Runner, first, last []Statement) error {
	record := &kgo.Record{Topic: *name + ".commands", Partition: in.Partition, Offset: in.Offset, Value: []byte(in.Value)}
	// Locking in one order keeps opposite transfers from a deadlock.
	return apply(ctx, run, []*kgo.Record{record}, first, last, selectWallets+" ORDER BY stream FOR UPDATE")
}
