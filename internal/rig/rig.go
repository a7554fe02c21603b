// Package rig runs the real engine on a store in memory, with a clock that tests move.
package rig

import (
	"cmp"
	"context"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/onceward/onceward/internal/decision"
	"github.com/onceward/onceward/internal/engine"
	"github.com/onceward/onceward/internal/memstore"
	"github.com/onceward/onceward/pkg/envelope"
	"github.com/onceward/onceward/pkg/exec"
)

// Topics are those of every rig.
var Topics = envelope.TopicsOf("test")

// Epoch is where a new clock starts.
var Epoch = time.Date(2027, 1, 1, 0, 0, 0, 0, time.UTC)

// A Clock stands still until it is set.
type Clock struct{ elapsed atomic.Int64 }

// Now returns the clock's time.
func (c *Clock) Now() time.Time { return Epoch.Add(time.Duration(c.elapsed.Load())) }

// Set moves the clock.
func (c *Clock) Set(t time.Time) { c.elapsed.Store(int64(t.Sub(Epoch))) }

// A Rig is one instance. Rigs that share a Store and a Clock are one deployment.
type Rig struct {
	*engine.Engine
	Store   *memstore.Store
	Clock   *Clock
	Catalog *decision.Catalog

	t      testing.TB
	ctx    context.Context
	cancel context.CancelFunc

	mu      sync.Mutex
	leases  map[exec.Partition]*exec.Lease
	offsets map[*exec.Lease]int64
}

// Options are a rig's parts. What is left out is made anew.
type Options struct {
	Store     *memstore.Store
	Clock     *Clock
	Configure func(*exec.Config)
}

// Start starts an instance, which stops with the test. It takes a partition when it first delivers from it.
func Start(t testing.TB, options Options, domains ...*decision.Domain) *Rig {
	t.Helper()
	catalog, err := decision.NewCatalog(domains...)
	if err != nil {
		t.Fatal(err)
	}
	r := &Rig{
		Store: cmp.Or(options.Store, memstore.New()), Clock: cmp.Or(options.Clock, new(Clock)), Catalog: catalog,
		t: t, leases: map[exec.Partition]*exec.Lease{}, offsets: map[*exec.Lease]int64{},
	}
	all := exec.Names{"*"}
	config := exec.Config{
		Catalog: catalog, Store: r.Store, Now: r.Clock.Now, Log: slog.New(slog.DiscardHandler), CallTimeout: 10 * time.Second,
		Grants: map[string]exec.Grant{Topics.Commands: {Accounts: all, Roles: all}, Topics.Occurrences: {Accounts: all, Occurrences: true}},
		Topics: exec.Topics{Topics: Topics, MaxBytes: map[string]int{}},
	}
	for _, topic := range append([]string{Topics.Results, Topics.Events, Topics.DeadLetters}, catalog.Topics...) {
		config.Topics.MaxBytes[topic] = 1 << 20
	}
	if options.Configure != nil {
		options.Configure(&config)
	}
	r.ctx, r.cancel = context.WithCancel(context.Background())
	r.Engine = engine.Start(r.ctx, config, r.homes)
	t.Cleanup(r.Kill)
	r.check(r.Store.Announce(r.ctx, config.Vocabulary()))
	return r
}

// Kill stops the instance wherever it is.
func (r *Rig) Kill() {
	r.cancel()
	r.Wait()
}

func (r *Rig) check(err error) {
	r.t.Helper()
	if err != nil {
		r.t.Fatal(err)
	}
}

// Take takes a partition, and fences whoever had it.
func (r *Rig) Take(p exec.Partition) *exec.Lease {
	lease := exec.NewLease(r.Store.Take(p))
	r.mu.Lock()
	defer r.mu.Unlock()
	r.leases[p], r.offsets[lease] = lease, lease.Next()
	return lease
}

func (r *Rig) lease(p exec.Partition) *exec.Lease {
	r.mu.Lock()
	lease := r.leases[p]
	r.mu.Unlock()
	if lease == nil {
		return r.Take(p)
	}
	return lease
}

func (r *Rig) homes() exec.Homes {
	r.mu.Lock()
	defer r.mu.Unlock()
	homes := exec.Homes{}
	for p, lease := range r.leases {
		if p.Topic == Topics.Commands && lease.Context().Err() == nil {
			homes[p.Number] = lease
		}
	}
	return homes
}

// Feed delivers a partition's next records together, and does not wait.
func (r *Rig) Feed(p exec.Partition, values ...[]byte) (sources []envelope.Source) {
	r.t.Helper()
	lease := r.lease(p)
	var inputs []*exec.Input
	r.mu.Lock()
	for _, value := range values {
		source := envelope.Source{Topic: p.Topic, Partition: p.Number, Offset: r.offsets[lease]}
		r.offsets[lease]++
		sources = append(sources, source)
		inputs = append(inputs, &exec.Input{
			Lease: lease, Advance: exec.Advance{From: source.Offset, To: source.Offset + 1}, Record: &envelope.Record{Source: source, Value: value},
		})
	}
	r.mu.Unlock()
	r.check(r.Deliver(r.ctx, inputs))
	return sources
}

// Quiet runs all that is due, and returns when nothing more can happen at the clock's time.
func (r *Rig) Quiet() {
	r.t.Helper()
	r.lease(exec.Partition{Topic: Topics.Commands})
	for woken := 1; woken > 0; {
		var err error
		r.check(r.Settle(r.ctx))
		woken, err = r.Waker.Wake(r.ctx)
		r.check(err)
	}
}

// Advance moves the clock on, stopping at each time when something is due.
func (r *Rig) Advance(d time.Duration) {
	r.t.Helper()
	for until := r.Clock.Now().Add(d); r.Clock.Now().Before(until); r.Quiet() {
		next := until
		for _, row := range r.Store.Held() {
			if row.Due.After(r.Clock.Now()) && row.Due.Before(next) {
				next = row.Due
			}
		}
		r.Clock.Set(next)
	}
}

// Published decodes all that has been published to a topic.
func Published[T any](r *Rig, topic string) (values []T) {
	r.t.Helper()
	for _, m := range r.Store.Outputs() {
		if m.Topic == topic {
			var value T
			r.check(json.Unmarshal(m.Value, &value))
			values = append(values, value)
		}
	}
	return values
}

// Results returns the results of one record, in order.
func (r *Rig) Results(source envelope.Source) []envelope.Result {
	r.t.Helper()
	return slices.DeleteFunc(Published[envelope.Result](r, Topics.Results), func(result envelope.Result) bool { return result.Source != source })
}

// Send delivers a record from a topic's first partition, runs all that follows from it, and returns
// its latest result.
func (r *Rig) Send(topic string, value []byte) envelope.Result {
	r.t.Helper()
	source := r.Feed(exec.Partition{Topic: topic}, value)[0]
	r.Quiet()
	return r.Latest(source)
}

// Latest returns a record's latest result.
func (r *Rig) Latest(source envelope.Source) envelope.Result {
	r.t.Helper()
	results := r.Results(source)
	if len(results) == 0 {
		r.t.Fatalf("the record at %v has no result", source)
	}
	return results[len(results)-1]
}

// Stream returns a stream's row.
func (r *Rig) Stream(account, name string) exec.Stream {
	r.t.Helper()
	snapshot, err := r.Store.Load(r.ctx, exec.Query{Streams: []exec.Name{{Account: account, Name: name}}})
	r.check(err)
	return snapshot.Streams[0]
}
