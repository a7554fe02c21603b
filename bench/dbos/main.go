// Dbos is the wallet service on DBOS: a workflow for each record, named by its offset, whose one
// step is a transaction. It takes the yardstick's flags, and --workers.
//
// DBOS's own Kafka consumer for Go is a paid extension, so the workflows are started directly,
// which also spares them a queue. Ledger and DBOS share a pool, so a step's checkpoint commits
// with its writes.
package main

import (
	"context"
	"flag"
	"fmt"
	"hash/crc32"
	"log/slog"
	"os"
	"time"

	"github.com/dbos-inc/dbos-transact-golang/dbos"
	"golang.org/x/sync/errgroup"

	"github.com/onceward/onceward/bench/service"
)

var workers = flag.Int("workers", 16, "workflows that run at once, each with a connection")

type engine struct {
	dbos   dbos.Context
	source *dbos.DataSource
}

func main() { service.Main(new(engine)) }

func (e *engine) Start(ctx context.Context) (stop func() error, err error) {
	pool, err := service.NewPool(ctx, *workers+4, true) // DBOS listens and polls on some
	if err != nil {
		return nil, err
	}
	e.dbos, err = dbos.NewContext(ctx, dbos.Config{
		AppName: "wallets", SystemDBPool: pool, DatabaseSchema: service.Schema(),
		Logger: slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelWarn})),
	})
	if err != nil {
		return nil, err
	}
	if e.source, err = dbos.NewDataSource(e.dbos, pool, dbos.WithDataSourceSchema(service.Schema())); err != nil {
		return nil, err
	}
	dbos.RegisterWorkflow(e.dbos, e.workflow)
	return func() error { return dbos.Shutdown(e.dbos, 10*time.Second) }, dbos.Launch(e.dbos)
}

// Accept gives all records of one key to one worker, which keeps their order.
func (e *engine) Accept(_ context.Context, inputs []service.Input) error {
	shares := map[uint32][]service.Input{}
	for _, in := range inputs {
		worker := crc32.ChecksumIEEE([]byte(in.Key)) % uint32(*workers)
		shares[worker] = append(shares[worker], in)
	}
	var working errgroup.Group
	for _, share := range shares {
		working.Go(func() error {
			for _, in := range share {
				handle, err := dbos.RunWorkflow(e.dbos, e.workflow, in, dbos.WithWorkflowID(fmt.Sprint(in.Partition, "-", in.Offset)))
				if err != nil {
					return err
				}
				if _, err := handle.GetResult(); err != nil {
					return err
				}
			}
			return nil
		})
	}
	return working.Wait()
}

func (e *engine) workflow(ctx dbos.Context, in service.Input) (bool, error) {
	return dbos.RunAsTransaction(ctx, e.source, func(ctx context.Context, tx dbos.Tx) (bool, error) {
		// A DBOS transaction has no batches: each statement is a round trip.
		return true, in.Apply(ctx, func(ctx context.Context, statements []service.Statement) error {
			for _, s := range statements {
				if err := run(ctx, tx, s); err != nil {
					return err
				}
			}
			return nil
		})
	})
}

func run(ctx context.Context, tx dbos.Tx, s service.Statement) error {
	rows, err := tx.Query(ctx, s.SQL, s.Args...)
	if err != nil {
		return err
	}
	defer rows.Close()
	for rows.Next() {
		if err := rows.Scan(s.Into...); err != nil {
			return err
		}
		if err := s.Each(); err != nil {
			return err
		}
	}
	return rows.Err()
}
