package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/onceward/onceward/internal/testbed"
)

// A rig is what all runs share: the servers and the built programs.
type rig struct {
	options
	binDir  string
	servers *testbed.Servers
	db      *pgx.Conn
	admin   *kadm.Client
	built   map[string]bool // packages
	jvm     *jvm            // nil until a subject needs it
	paced   bool            // the broker has seen a steady load
	started int             // runs so far
}

func newRig(ctx context.Context, o options) (_ *rig, err error) {
	r := &rig{options: o, built: map[string]bool{}}
	defer func() {
		if err != nil {
			r.close()
		}
	}()
	if r.binDir, err = os.MkdirTemp("", "onceward-bench-"); err != nil {
		return nil, err
	}
	// Not containers: their port proxy would take a share of the cores.
	if r.servers, err = testbed.StartLocal(ctx); err != nil {
		return nil, err
	}
	if len(o.postgres) > 0 {
		if err := r.servers.TunePostgres(ctx, o.postgres); err != nil {
			return nil, err
		}
	}
	if r.db, err = pgx.Connect(ctx, r.servers.DatabaseURL); err != nil {
		return nil, err
	}
	client, err := r.client()
	if err != nil {
		return nil, err
	}
	r.admin = kadm.NewClient(client)
	return r, nil
}

func (r *rig) close() {
	if r.jvm != nil {
		_ = r.jvm.process.Stop(os.Kill) // it was killed
	}
	if r.admin != nil {
		r.admin.Close()
	}
	if r.db != nil {
		r.db.Close(context.Background())
	}
	if r.servers != nil {
		r.servers.Stop()
	}
	os.RemoveAll(r.binDir)
}

func (r *rig) client(options ...kgo.Opt) (*kgo.Client, error) {
	return kgo.NewClient(append(options, kgo.SeedBrokers(r.servers.Brokers...), kgo.MetadataMinAge(100*time.Millisecond))...)
}

// warmUps returns how many untimed runs to make: all the first time, and one after that.
func (r *rig) warmUps(again bool) int {
	if again {
		return min(r.warm, 1)
	}
	return r.warm
}

func (r *rig) describe() string {
	postgres := slices.Concat(strings.Fields(r.db.PgConn().ParameterStatus("server_version"))[:1], r.postgres)
	return fmt.Sprintf("Apache Kafka %s, Postgres %s and the subject share %d cores (%s, %s). %d wallets, seed %d; medians of %d runs.",
		testbed.KafkaVersion, strings.Join(postgres, " "),
		runtime.NumCPU(), runtime.GOARCH, runtime.Version(), r.size.wallets, r.seed, r.runs)
}

// storedBytes returns the size of a schema's tables and indexes, compacted so
// that rows already deleted, such as a drained outbox's, do not count.
func (r *rig) storedBytes(ctx context.Context, name string) (size float64, err error) {
	const tables = ` FROM pg_class WHERE relnamespace = to_regnamespace($1) AND relkind = 'r'`
	var list string
	if err := r.db.QueryRow(ctx, `SELECT coalesce(string_agg(oid::regclass::text, ','), '')`+tables, name).Scan(&list); err != nil || list == "" {
		return 0, err
	}
	if _, err := r.db.Exec(ctx, "VACUUM FULL "+list); err != nil {
		return 0, err
	}
	err = r.db.QueryRow(ctx, `SELECT sum(pg_total_relation_size(oid))::float8`+tables, name).Scan(&size)
	return size, err
}

// erase removes what a run stored and flushes the rest, so that the next run
// does not pay for it.
func (r *rig) erase(ctx context.Context, name string) error {
	topics, err := r.admin.ListTopics(ctx)
	if err != nil {
		return err
	}
	ours := slices.DeleteFunc(topics.Names(), func(topic string) bool { return !strings.HasPrefix(topic, name+".") })
	deleted, err := r.admin.DeleteTopics(ctx, ours...)
	if err := errors.Join(err, deleted.Error()); err != nil {
		return fmt.Errorf("deleting topics: %w", err)
	}
	for _, statement := range []string{"DROP SCHEMA IF EXISTS " + name + " CASCADE", "CHECKPOINT"} {
		if _, err := r.db.Exec(ctx, statement); err != nil {
			return err
		}
	}
	syscall.Sync()
	return nil
}
