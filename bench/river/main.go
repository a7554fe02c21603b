// River is the wallet service on River: each poll is copied into the queue, and each record is a
// job with one transaction. It takes the yardstick's flags, --workers and --connections.
//
// Jobs run in no order. River marks them done in batches, after their transactions, so a crash
// can run one again; the journal then answers it as a duplicate.
package main

import (
	"context"
	"flag"
	"log/slog"
	"os"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/riverqueue/river"
	"github.com/riverqueue/river/riverdriver/riverpgxv5"
	"github.com/riverqueue/river/rivermigrate"

	"github.com/onceward/onceward/bench/service"
)

var (
	workers     = flag.Int("workers", 100, "jobs that are fetched and run at once")
	connections = flag.Int("connections", 16, "connections that the jobs share")
)

type command struct{ service.Input }

func (command) Kind() string { return "command" }

type engine struct{ client *river.Client[pgx.Tx] }

func main() { service.Main(new(engine)) }

func (e *engine) Start(ctx context.Context) (stop func() error, err error) {
	ledger, err := service.NewPool(ctx, *connections, true)
	if err != nil {
		return nil, err
	}
	// River has a pool of its own, so that fetching does not wait behind the jobs.
	queue, err := service.NewPool(ctx, 8, false)
	if err != nil {
		return nil, err
	}
	driver, logger := riverpgxv5.New(queue), slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelWarn}))
	migrator, err := rivermigrate.New(driver, &rivermigrate.Config{Schema: service.Schema(), Logger: logger})
	if err != nil {
		return nil, err
	}
	if _, err := migrator.Migrate(ctx, rivermigrate.DirectionUp, nil); err != nil {
		return nil, err
	}
	work := river.NewWorkers()
	river.AddWorker(work, river.WorkFunc(func(ctx context.Context, job *river.Job[command]) error {
		return ledger.AcquireFunc(ctx, func(db *pgxpool.Conn) error { return job.Args.Commit(ctx, db.Conn()) })
	}))
	e.client, err = river.NewClient(driver, &river.Config{
		Schema: service.Schema(), Logger: logger, Workers: work,
		Queues: map[string]river.QueueConfig{river.QueueDefault: {MaxWorkers: *workers}},
		// The defaults would allow one fetch in 100 ms, and leave an unannounced job for a second.
		FetchCooldown: 10 * time.Millisecond, FetchPollInterval: 20 * time.Millisecond,
	})
	if err != nil {
		return nil, err
	}
	return func() error { return e.client.Stop(ctx) }, e.client.Start(ctx)
}

func (e *engine) Accept(ctx context.Context, inputs []service.Input) error {
	jobs := make([]river.InsertManyParams, len(inputs))
	for i, in := range inputs {
		jobs[i].Args = command{in}
	}
	_, err := e.client.InsertManyFast(ctx, jobs)
	return err
}
