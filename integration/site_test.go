package integration

import (
	"context"
	"crypto/rand"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/google/go-cmp/cmp"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/onceward/onceward/internal/lab"
	"github.com/onceward/onceward/internal/testbed"
	"github.com/onceward/onceward/pkg/domain"
	"github.com/onceward/onceward/pkg/envelope"
	"github.com/onceward/onceward/pkg/processor"
)

const partitions = 3

// A site is one test's deployment, with all that it has published.
type site struct {
	*testing.T
	envelope.Topics
	ctx    context.Context
	config processor.Config
	db     *pgxpool.Pool
	kafka  *kgo.Client
	admin  *kadm.Client

	published *board[*kgo.Record]
}

func needServers(t *testing.T) {
	t.Helper()
	if testing.Short() {
		t.Skip("needs Kafka and Postgres")
	}
	t.Parallel()
}

func newSite(t *testing.T) *site {
	t.Helper()
	needServers(t)
	return newSiteOn(t, servers.DatabaseURL)
}

func newSiteOn(t *testing.T, databaseURL string) *site {
	t.Helper()
	s := newDeafSite(t, databaseURL, 4*time.Minute)
	s.kafka.AddConsumeTopics(s.Results, s.Events, s.DeadLetters)
	return s
}

// newDeafSite keeps nothing that is published, for tests that publish more than fits in memory.
func newDeafSite(t *testing.T, databaseURL string, patience time.Duration) *site {
	t.Helper()
	name := "t" + strings.ToLower(rand.Text()[:12])
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	s := &site{T: t, Topics: envelope.TopicsOf(name), ctx: ctx, published: newBoard[*kgo.Record](), config: processor.Config{
		Brokers: servers.Brokers, DatabaseURL: databaseURL, Name: name, Partitions: partitions, SessionTimeout: 3 * time.Second,
		Log: slog.New(slog.NewTextHandler(t.Output(), &slog.HandlerOptions{Level: slog.LevelError})),
	}}
	if servers.Kind == testbed.Kfake {
		s.config.SessionTimeout = 6 * time.Second
	}
	s.must(processor.Migrate(ctx, s.config))

	var err error
	s.db, err = pgxpool.New(ctx, databaseURL)
	s.must(err)
	s.kafka, err = kgo.NewClient(kgo.SeedBrokers(servers.Brokers...), kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.ProducerLinger(0),
		kgo.ProducerBatchMaxBytes(1<<20+8<<10), kgo.MetadataMinAge(100*time.Millisecond),
		kgo.FetchIsolationLevel(kgo.ReadCommitted()))
	s.must(err)
	s.admin = kadm.NewClient(s.kafka)
	var reading sync.WaitGroup
	reading.Go(func() {
		for ctx.Err() == nil {
			s.published.post(s.kafka.PollFetches(ctx).Records()...)
		}
	})
	t.Cleanup(func() {
		cancel()
		reading.Wait()
		s.kafka.Close()
		s.db.Close()
	})
	return s
}

// with returns the site as an instance with other settings sees it.
func (s *site) with(changes ...func(*processor.Config)) *site {
	other := *s
	for _, change := range changes {
		change(&other.config)
	}
	return &other
}

func (s *site) must(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

func equal[T any](s *site, got, want T) {
	s.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		s.Fatalf("(-want +got)\n%s", diff)
	}
}

func (s *site) contains(text string, parts ...string) {
	s.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			s.Fatalf("%q is not in %.3000s", part, text)
		}
	}
}

// serve runs a processor in this process until stop is called or the test ends.
func (s *site) serve(domains ...domain.Domain) (stop func()) {
	s.Helper()
	ctx, cancel := context.WithCancel(s.ctx)
	config, ready, ended := s.config, make(chan struct{}), make(chan error, 1)
	config.Ready = func() { close(ready) }
	go func() { ended <- processor.Run(ctx, config, domains...) }()
	select {
	case <-ready:
	case err := <-ended:
		s.Fatalf("the processor did not start: %v", err)
	}
	stop = sync.OnceFunc(func() {
		if cancel(); <-ended != nil {
			s.Error("the processor failed")
		}
	})
	s.Cleanup(stop)
	return stop
}

// produce sends records to one partition, together.
func (s *site) produce(topic string, partition int32, values ...[]byte) (sources []envelope.Source) {
	s.Helper()
	var records []*kgo.Record
	for _, value := range values {
		records = append(records, &kgo.Record{Topic: topic, Partition: partition, Value: value})
	}
	s.must(s.kafka.ProduceSync(s.ctx, records...).FirstErr())
	for _, r := range records {
		sources = append(sources, envelope.Source{Topic: topic, Partition: partition, Offset: r.Offset})
	}
	return sources
}

// send sends a command record to the first partition and requires its first result.
func (s *site) send(value []byte, want string) envelope.Result {
	s.Helper()
	return s.expect(s.produce(s.Commands, 0, value)[0], want)
}

// expect waits for as many results of a record as it names, in the words of lab.Brief, and returns the last.
func (s *site) expect(source envelope.Source, want ...string) (last envelope.Result) {
	s.Helper()
	var got []string
	for _, last = range s.resultsOf(source, len(want)) {
		got = append(got, lab.Brief(last))
	}
	if !slices.Equal(got, want) {
		detail, _ := json.Marshal(last)
		s.Fatalf("got %q, want %q; the last is %.1000s", got, want, detail)
	}
	return last
}

func (s *site) resultsOf(source envelope.Source, n int) []envelope.Result {
	s.Helper()
	return await(s, s.Results, n, func(r envelope.Result) bool { return r.Source == source })
}

// await waits until a topic has at least n values that match, and returns all that do.
func await[T any](s *site, topic string, n int, matches func(T) bool) (values []T) {
	s.Helper()
	if !s.published.watch(s.ctx, func(records []*kgo.Record) bool {
		for _, r := range records {
			var value T
			if r.Topic != topic {
				continue
			}
			if s.must(json.Unmarshal(r.Value, &value)); matches == nil || matches(value) {
				values = append(values, value)
			}
		}
		return len(values) >= n
	}) {
		s.Fatalf("%s has only %d of %d values: %.500s", topic, len(values), n, fmt.Sprint(values))
	}
	return values
}

// sql names the deployment's schema as "@.".
func (s *site) sql(statement string) string {
	return strings.ReplaceAll(statement, "@.", s.config.Name+".")
}

func (s *site) exec(statement string, args ...any) {
	s.Helper()
	_, err := s.db.Exec(s.ctx, s.sql(statement), args...)
	s.must(err)
}

// value returns a query's one value as text.
func (s *site) value(query string, args ...any) (text string) {
	s.Helper()
	s.must(s.db.QueryRow(s.ctx, s.sql("SELECT coalesce(("+query+")::text, '')"), args...).Scan(&text))
	return text
}

// until waits for a state of a server, which has no signal to give.
func (s *site) until(what string, holds func() bool) {
	s.Helper()
	for !holds() {
		select {
		case <-time.After(20 * time.Millisecond):
		case <-s.ctx.Done():
			s.Fatalf("gave up waiting until %s", what)
		}
	}
}

func (s *site) untilValue(query, want string) {
	s.Helper()
	s.until(query+" is "+want, func() bool { return s.value(query) == want })
}

// A board is a list that grows, and wakes those who watch it.
type board[T any] struct {
	mu    sync.Mutex
	items []T
	grown chan struct{}
}

func newBoard[T any]() *board[T] { return &board[T]{grown: make(chan struct{})} }

func (b *board[T]) post(items ...T) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.items = append(b.items, items...)
	close(b.grown)
	b.grown = make(chan struct{})
}

func (b *board[T]) all() (items []T) {
	b.watch(context.Background(), func(so []T) bool { items = so; return true })
	return items
}

// watch shows every item once to enough, until that is content or ctx ends.
func (b *board[T]) watch(ctx context.Context, enough func([]T) bool) bool {
	for seen := 0; ; {
		b.mu.Lock()
		items, grown := slices.Clip(b.items[seen:]), b.grown
		b.mu.Unlock()
		if seen += len(items); enough(items) {
			return true
		}
		select {
		case <-grown:
		case <-ctx.Done():
			return false
		}
	}
}

// wallet returns a record of one ledger command in the account acme.
func wallet(key, name, command, payload string) []byte {
	return fmt.Appendf(nil, `{"account_id":"acme","stream":"wallet/%s","commands":[{"idempotency_key":%q,"type":"wallet.%s","payload":%s}]}`, name, key, command, payload)
}

// open opens a wallet with 100.00, at revision 2.
func (s *site) open(name string) {
	s.Helper()
	sources := s.produce(s.Commands, 0, wallet("open-"+name, name, "open", `{"currency":"EUR"}`), wallet("fund-"+name, name, "deposit", `{"amount":100}`))
	s.expect(sources[1], "committed@2")
}

func (s *site) balance(name string) string {
	s.Helper()
	return s.value(`SELECT state->>'balance' FROM @.streams WHERE (account_id, name) = ('acme', $1)`, "wallet/"+name)
}
