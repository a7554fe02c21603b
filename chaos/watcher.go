//go:build unix

package main

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/onceward/onceward/chaos/check"
	"github.com/onceward/onceward/chaos/load"
	"github.com/onceward/onceward/chaos/wire"
)

var watchedTopics = []string{commandsTopic, occurrencesTopic, resultsTopic, eventsTopic, deadLettersTopic}

var errBreach = errors.New("a promise was not kept")

// A watcher reads every topic into the checker while the run goes on.
type watcher struct {
	traffic  *traffic
	workload load.Workload

	mu         sync.Mutex
	checker    *check.Checker
	next       map[wire.Source]int64 // by partition, with offset 0
	lastResult time.Time
	probes     map[string]time.Time // when each was answered
	unknown    map[string]string    // attempts that wait for an operator, by reference
}

func newWatcher(t *traffic, w load.Workload) *watcher {
	return &watcher{
		traffic: t, workload: w, checker: check.New(), lastResult: time.Now(),
		next: map[wire.Source]int64{}, probes: map[string]time.Time{}, unknown: map[string]string{},
	}
}

// watch returns when ctx ends, or at the first breach.
func (w *watcher) watch(ctx context.Context, brokers []string) error {
	client, err := kgo.NewClient(kgo.SeedBrokers(brokers...), kgo.ConsumeTopics(watchedTopics...),
		kgo.FetchIsolationLevel(kgo.ReadCommitted()), kgo.KeepControlRecords(), kgo.FetchMaxBytes(4<<20),
		kgo.FetchMaxWait(500*time.Millisecond), kgo.MetadataMinAge(100*time.Millisecond), kgo.MetadataMaxAge(2*time.Second))
	if err != nil {
		return err
	}
	defer client.Close()
	for ctx.Err() == nil {
		fetches := client.PollRecords(ctx, 2000)
		for _, failure := range fetches.Errors() {
			if _, lost := errors.AsType[*kgo.ErrDataLoss](failure.Err); lost {
				return fmt.Errorf("the brokers lost records, which the promises assume they never do: %w", failure.Err)
			}
		}
		w.mu.Lock()
		fetches.EachRecord(func(r *kgo.Record) { w.take(ctx, r) })
		breached := len(w.checker.Breaches) > 0
		w.mu.Unlock()
		if breached {
			return errBreach
		}
	}
	return nil
}

func (w *watcher) take(ctx context.Context, r *kgo.Record) {
	w.next[wire.Source{Topic: r.Topic, Partition: r.Partition}] = r.Offset + 1
	if r.Attrs.IsControl() {
		return
	}
	record := check.Record{Source: wire.Source{Topic: r.Topic, Partition: r.Partition, Offset: r.Offset}, Value: r.Value, At: r.Timestamp}
	switch r.Topic {
	case commandsTopic:
		w.checker.Command(record)
	case occurrencesTopic:
		w.checker.Occurrence(record)
	case eventsTopic:
		w.checker.Event(record)
	case deadLettersTopic:
		w.checker.DeadLetter(record)
	case resultsTopic:
		w.react(ctx, w.checker.Result(record))
	}
}

func (w *watcher) react(ctx context.Context, result *wire.Result) {
	w.lastResult = time.Now()
	if len(result.Outcomes) == 0 {
		return
	}
	if result.Account == load.ProbeAccount {
		w.probes[result.CorrelationID] = w.lastResult
		return
	}
	switch o := result.Outcomes[0]; o.Status {
	case wire.Unknown:
		w.unknown[wire.Reference(result.Account, o.Key)] = o.AttemptID
	case wire.Committed, wire.Rejected:
		delete(w.unknown, wire.Reference(result.Account, o.Key))
	}
	for _, r := range w.workload.React(result) {
		w.traffic.send(ctx, r)
	}
}

// with runs f with the checker, and all else that the watcher knows, to itself.
func (w *watcher) with(f func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	f()
}

// backlog returns how many of the records sent have had no result.
func (w *watcher) backlog() (records int) {
	w.with(func() {
		sent, _ := w.traffic.sent()
		records = sent - w.checker.Answered
	})
	return records
}

func (w *watcher) openAccounts() (accounts int) {
	w.with(func() { accounts = len(w.checker.Open()) })
	return accounts
}

func (w *watcher) unknownAttempts() (attempts map[string]string) {
	w.with(func() { attempts = maps.Clone(w.unknown) })
	return attempts
}

// closeAtRest closes those open accounts that are retired and have come to rest. That is certain
// only after reading every partition to its present end has shown nothing new for them.
func (w *watcher) closeAtRest(ctx context.Context, retired func(account string) bool) {
	resting := map[string]int{}
	atRest := func(account string) (int, bool) {
		records, atRest := w.checker.AtRest(account)
		return records, atRest && w.traffic.written(account)
	}
	w.with(func() {
		for _, account := range w.checker.Open() {
			if retired(account) {
				if records, ok := atRest(account); ok {
					resting[account] = records
				}
			}
		}
	})
	if len(resting) == 0 || !w.catchUp(ctx) {
		return
	}
	for account, before := range resting {
		w.with(func() {
			if records, ok := atRest(account); ok && records == before {
				w.checker.Close(account)
			}
		})
	}
}

// catchUp reports whether all that the topics held when it was called has been read.
func (w *watcher) catchUp(ctx context.Context) bool {
	ends, known := w.traffic.ends(ctx)
	return known && until(ctx, func() (read bool) {
		w.with(func() {
			read = true
			ends.Each(func(end kadm.ListedOffset) {
				read = read && w.next[wire.Source{Topic: end.Topic, Partition: end.Partition}] >= end.Offset
			})
		})
		return read
	}) == nil
}
