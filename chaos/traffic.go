//go:build unix

package main

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/onceward/onceward/chaos/load"
)

// traffic is the producing side of the harness.
type traffic struct {
	client *kgo.Client
	admin  *kadm.Client
	fail   func(error)

	mu                sync.Mutex
	records, commands int
	unwritten         map[string]int // by account
	added             map[string]int // partitions, by topic
}

func newTraffic(brokers []string, fail func(error)) (*traffic, error) {
	byLot := func(string) func(*kgo.Record, int) int {
		return func(r *kgo.Record, partitions int) int { return int(r.Partition) % partitions }
	}
	client, err := kgo.NewClient(kgo.SeedBrokers(brokers...), kgo.RecordPartitioner(kgo.BasicConsistentPartitioner(byLot)),
		kgo.ProducerLinger(20*time.Millisecond), kgo.MaxBufferedRecords(1<<20), kgo.UnknownTopicRetries(-1),
		kgo.MetadataMinAge(100*time.Millisecond), kgo.MetadataMaxAge(2*time.Second))
	if err != nil {
		return nil, err
	}
	return &traffic{client: client, admin: kadm.NewClient(client), fail: fail, unwritten: map[string]int{}, added: map[string]int{}}, nil
}

func (t *traffic) send(ctx context.Context, r load.Record) {
	t.mu.Lock()
	t.records, t.commands = t.records+1, t.commands+r.Commands
	t.unwritten[r.Account]++
	t.mu.Unlock()

	record := &kgo.Record{Topic: commandsTopic, Partition: r.Lot, Value: r.Value}
	if r.Occurrence {
		record.Topic = occurrencesTopic
	}
	t.client.Produce(ctx, record, func(_ *kgo.Record, err error) {
		if err != nil && ctx.Err() == nil {
			t.fail(fmt.Errorf("the harness cannot produce: %w", err))
		}
		t.mu.Lock()
		defer t.mu.Unlock()
		t.unwritten[r.Account]--
	})
}

func (t *traffic) sent() (records, commands int) {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.records, t.commands
}

func (t *traffic) commandsSent() int {
	_, commands := t.sent()
	return commands
}

// written reports whether Kafka has all that was sent for an account.
func (t *traffic) written(account string) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.unwritten[account] == 0
}

func (t *traffic) partitions(topic string) int {
	t.mu.Lock()
	defer t.mu.Unlock()
	return firstPartitions + t.added[topic]
}

// addPartition reports whether the topic now has one more.
func (t *traffic) addPartition(ctx context.Context, topic string) bool {
	responses, err := t.admin.UpdatePartitions(ctx, t.partitions(topic)+1, topic)
	// It has that many already if the reply to an earlier try was lost.
	if err != nil || responses.Error() != nil && !errors.Is(responses.Error(), kerr.InvalidPartitions) {
		return false
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.added[topic]++
	return true
}

// ends returns the end of every partition that the checker reads, or false if a broker cannot say now.
func (t *traffic) ends(ctx context.Context) (kadm.ListedOffsets, bool) {
	ends, err := t.admin.ListEndOffsets(ctx, watchedTopics...)
	for _, topic := range watchedTopics {
		if len(ends[topic]) < t.partitions(topic) {
			return nil, false
		}
	}
	return ends, err == nil && ends.Error() == nil
}
