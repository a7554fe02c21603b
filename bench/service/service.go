// Package service is the wallet service that the yardstick and the Go peers share: the Kafka
// consumer, the ledger, its tables and the outbox. They differ only in what runs a poll's records.
package service

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"net"
	"net/http"
	"os"
	"os/signal"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
)

var (
	brokers     = flag.String("brokers", "", "comma-separated brokers")
	databaseURL = flag.String("database-url", "", "Postgres URL")
	name        = flag.String("name", "handwritten", "topic prefix, group, transactional id and schema")
	httpAddr    = flag.String("http", "127.0.0.1:8080", "address of /readyz")
	partitions  = flag.Int("partitions", 12, "partitions of the topics it creates")
	batchSize   = flag.Int("batch", 500, "most records in one poll")
)

// Main runs the service. With no engine, each poll is one transaction.
func Main(engine Engine) {
	program := filepath.Base(os.Args[0])
	log.SetPrefix(program + ": ")
	if len(os.Args) > 1 && os.Args[1] == "run" {
		_ = flag.CommandLine.Parse(os.Args[2:]) // exits on error
	}
	if *brokers == "" || *databaseURL == "" || *batchSize < 1 || *partitions < 1 || flag.NArg() > 0 {
		fmt.Fprintln(os.Stderr, "usage:", program, "run --brokers B --database-url U [flags]")
		flag.PrintDefaults()
		os.Exit(2)
	}
	if err := run(engine); err != nil {
		log.Fatal(err)
	}
}

func run(engine Engine) error {
	// A signal stops the polling only; work in flight runs on ctx and finishes.
	ctx := context.Background()
	polling, stop := signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM)
	defer stop()

	var ready atomic.Bool
	listener, err := net.Listen("tcp", *httpAddr)
	if err != nil {
		return err
	}
	http.HandleFunc("/readyz", func(w http.ResponseWriter, _ *http.Request) {
		if !ready.Load() {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
	})
	go func() { log.Print(http.Serve(listener, nil)) }()

	db, err := connect(ctx)
	if err != nil {
		return err
	}
	defer db.Close(ctx)
	var alone bool
	if err := db.QueryRow(ctx, `SELECT pg_try_advisory_lock(hashtext($1))`, *name).Scan(&alone); err != nil {
		return err
	} else if !alone {
		return fmt.Errorf("another instance is running as %s", *name)
	}
	if _, err := db.Exec(ctx, "CREATE SCHEMA IF NOT EXISTS "+pgx.Identifier{*name}.Sanitize()+";"+schema); err != nil {
		return err
	}
	relayDB, err := connect(ctx)
	if err != nil {
		return err
	}
	defer relayDB.Close(ctx)

	seeds := kgo.SeedBrokers(strings.Split(*brokers, ",")...)
	// A write that overtakes the last transaction's end is retried after a metadata refresh, by default up to 5 s later.
	producer, err := kgo.NewClient(seeds, kgo.TransactionalID(*name), kgo.MetadataMinAge(100*time.Millisecond))
	if err != nil {
		return err
	}
	defer producer.Close()
	for _, topic := range []string{".commands", ".results", ".events"} {
		_, err := kadm.NewClient(producer).CreateTopic(polling, int32(*partitions), -1, nil, *name+topic)
		if err != nil && !errors.Is(err, kerr.TopicAlreadyExists) {
			return err
		}
	}
	consumer, err := kgo.NewClient(seeds, kgo.ConsumerGroup(*name), kgo.ConsumeTopics(*name+".commands"),
		kgo.FetchIsolationLevel(kgo.ReadCommitted()), kgo.DisableAutoCommit(), kgo.BlockRebalanceOnPoll(),
		kgo.SessionTimeout(10*time.Second), kgo.AdjustFetchOffsetsFn(storedOffsets),
		kgo.OnPartitionsAssigned(func(context.Context, *kgo.Client, map[string][]int32) { ready.Store(true) }))
	if err != nil {
		return err
	}
	defer consumer.CloseAllowingRebalance()

	handle, stopEngine := func(records []*kgo.Record) error {
		return apply(ctx, Pipelined(db), records, []Statement{{SQL: "BEGIN"}}, append(advance(records), Statement{SQL: "COMMIT"}), selectWallets)
	}, func() error { return nil }
	if engine != nil {
		if stopEngine, err = engine.Start(ctx); err != nil {
			return err
		}
		handle = func(records []*kgo.Record) error { return handOver(ctx, engine, db, records) }
	}

	wake, relayed := make(chan struct{}, 1), make(chan error, 1)
	go func() {
		relayed <- relay(ctx, relayDB, producer, wake, engine != nil)
		stop()
	}()
	for err == nil && polling.Err() == nil {
		fetches := consumer.PollRecords(polling, *batchSize)
		if err = fetches.Err(); errors.Is(err, context.Canceled) {
			err = nil
		} else if err == nil && fetches.NumRecords() > 0 {
			err = handle(fetches.Records())
			select {
			case wake <- struct{}{}:
			default:
			}
		}
		consumer.AllowRebalance()
	}
	err = errors.Join(err, stopEngine())
	close(wake)
	return errors.Join(err, <-relayed)
}
