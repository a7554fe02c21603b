package devstack

import (
	"context"
	"errors"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/onceward/onceward/internal/devstack/host"
)

func TestBrokerKeepsRecordsInItsFolder(t *testing.T) {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	dir := t.TempDir()
	first, err := StartBroker(dir, 0)
	must(t, err)
	defer first.Stop()
	if _, err := StartBroker(dir, 0); !errors.Is(err, host.ErrLocked) {
		t.Errorf("a second owner got %v", err)
	}

	producer, err := kgo.NewClient(kgo.SeedBrokers(first.Addr()), kgo.DefaultProduceTopic("notes"))
	must(t, err)
	defer producer.Close()
	_, err = kadm.NewClient(producer).CreateTopic(ctx, 1, -1, nil, "notes")
	must(t, err)
	must(t, producer.ProduceSync(ctx, kgo.StringRecord("kept")).FirstErr())
	first.Stop()

	second, err := StartBroker(dir, 0)
	must(t, err)
	defer second.Stop()
	consumer, err := kgo.NewClient(kgo.SeedBrokers(second.Addr()), kgo.ConsumeTopics("notes"))
	must(t, err)
	defer consumer.Close()
	fetches := consumer.PollFetches(ctx)
	must(t, fetches.Err())
	if records := fetches.Records(); len(records) != 1 || string(records[0].Value) != "kept" {
		t.Errorf("read %v, want one record", records)
	}
}

func TestBrokerNeverShowsATransactionCutByACrash(t *testing.T) {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	dir := t.TempDir()
	var want []string
	for _, word := range []string{"first", "cut", "second", "third"} {
		broker, err := StartBroker(dir, 0)
		must(t, err)
		defer broker.Stop()
		client, err := kgo.NewClient(kgo.SeedBrokers(broker.Addr()), kgo.TransactionalID("writer"),
			kgo.DefaultProduceTopic("notes"), kgo.ConsumeTopics("notes"), kgo.FetchIsolationLevel(kgo.ReadCommitted()),
			kgo.MetadataMinAge(10*time.Millisecond))
		must(t, err)
		defer client.Close()
		if word == "first" {
			_, err = kadm.NewClient(client).CreateTopic(ctx, 1, -1, nil, "notes")
			must(t, err)
		}
		must(t, client.BeginTransaction())
		must(t, client.ProduceSync(ctx, kgo.StringRecord(word)).FirstErr())
		if word != "cut" {
			must(t, client.EndTransaction(ctx, kgo.TryCommit))
			want = append(want, word)
			var got []string
			for !slices.Contains(got, word) {
				fetches := client.PollFetches(ctx)
				must(t, fetches.Err())
				fetches.EachRecord(func(r *kgo.Record) { got = append(got, string(r.Value)) })
			}
			if !slices.Equal(got, want) {
				t.Fatalf("read %q, want %q", got, want)
			}
		}

		// A copy of a running broker's folder is what kill -9 would leave.
		crashed := t.TempDir()
		must(t, os.CopyFS(crashed, os.DirFS(dir)))
		dir = crashed
	}
}
