package devstack

import (
	"context"
	"errors"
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
