package testbed

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/onceward/onceward/internal/devstack"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func ownServers(t *testing.T) {
	t.Helper()
	if testing.Short() {
		t.Skip("needs servers")
	}
	t.Setenv(BrokersVariable, "")
	t.Setenv(DatabaseURLVariable, "")
}

func TestServersCarryATransactionToAGroup(t *testing.T) {
	ownServers(t)
	servers, err := Start(t.Context())
	must(t, err)
	defer servers.Stop()
	t.Log("running on", servers.Kind)
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	defer cancel()
	must(t, devstack.Ping(ctx, servers.DatabaseURL))

	seeds := kgo.SeedBrokers(servers.Brokers...)
	producer, err := kgo.NewClient(seeds, kgo.TransactionalID("smoke"), kgo.DefaultProduceTopic("smoke"))
	must(t, err)
	defer producer.Close()
	_, err = kadm.NewClient(producer).CreateTopic(ctx, 1, -1, nil, "smoke")
	must(t, err)
	must(t, producer.BeginTransaction())
	must(t, producer.ProduceSync(ctx, kgo.StringRecord("hello")).FirstErr())
	must(t, producer.EndTransaction(ctx, kgo.TryCommit))

	consumer, err := kgo.NewClient(seeds, kgo.ConsumerGroup("readers"), kgo.ConsumeTopics("smoke"),
		kgo.FetchIsolationLevel(kgo.ReadCommitted()), kgo.SessionTimeout(2*time.Second), kgo.HeartbeatInterval(200*time.Millisecond))
	must(t, err)
	defer consumer.Close()
	fetches := consumer.PollFetches(ctx)
	must(t, fetches.Err())
	if records := fetches.Records(); len(records) != 1 || string(records[0].Value) != "hello" {
		t.Fatalf("read %v, want one record", records)
	}

	if servers.Kind != Kfake {
		output, err := servers.KafkaTool(ctx, ConsumerGroupsTool, "--describe", "--group", "readers")
		must(t, err)
		if !strings.Contains(string(output), "smoke") {
			t.Errorf("the tool does not show the group's topic:\n%s", output)
		}
	}
}

func TestPostgresAloneSyncsAndStops(t *testing.T) {
	ownServers(t)
	url, stop, err := StartPostgres(t.Context())
	must(t, err)
	defer stop()
	conn, err := pgx.Connect(t.Context(), url)
	must(t, err)
	defer conn.Close(t.Context())
	var fsync string
	must(t, conn.QueryRow(t.Context(), `SHOW fsync`).Scan(&fsync))
	if fsync != "on" {
		t.Errorf("fsync is %s", fsync)
	}
	stop()
	if devstack.Ping(t.Context(), url) == nil {
		t.Error("the server answers after stop")
	}
}

func TestATunedPostgresHasItsSettings(t *testing.T) {
	ownServers(t)
	var servers Servers
	defer servers.Stop()
	must(t, servers.localPostgres(t.Context()))
	must(t, servers.TunePostgres(t.Context(), []string{"shared_buffers=48MB"}))
	db, err := pgx.Connect(t.Context(), servers.DatabaseURL)
	must(t, err)
	defer db.Close(t.Context())
	var buffers string
	must(t, db.QueryRow(t.Context(), "SHOW shared_buffers").Scan(&buffers))
	if buffers != "48MB" {
		t.Fatalf("shared_buffers is %s", buffers)
	}
}
