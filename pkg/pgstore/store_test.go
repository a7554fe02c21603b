package pgstore

import (
	"context"
	"crypto/rand"
	"errors"
	"flag"
	"log"
	"sync"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/onceward/onceward/internal/decision"
	"github.com/onceward/onceward/internal/storetest"
	"github.com/onceward/onceward/internal/testbed"
	"github.com/onceward/onceward/pkg/envelope"
	"github.com/onceward/onceward/pkg/exec"
)

var databaseURL string

func TestMain(m *testing.M) {
	if flag.Parse(); !testing.Short() {
		url, stop, err := testbed.StartPostgres(context.Background())
		if err != nil {
			log.Fatal(err)
		}
		defer stop()
		databaseURL = url
	}
	m.Run()
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func open(t *testing.T, name string) *Store {
	t.Helper()
	if testing.Short() {
		t.Skip("needs Postgres")
	}
	s, err := Open(t.Context(), databaseURL, name, new(decision.Catalog))
	must(t, err)
	t.Cleanup(s.Close)
	return s
}

func newName() string { return "Test-" + rand.Text() }

func migrated(t *testing.T) *Store {
	t.Helper()
	s := open(t, newName())
	must(t, s.Migrate(t.Context()))
	return s
}

func TestConformance(t *testing.T) {
	storetest.Run(t, func(t *testing.T) storetest.Subject {
		s := migrated(t)
		return storetest.Subject{
			Store: s, Announce: s.Announce,
			Take: func(p exec.Partition) exec.Position {
				taken, err := s.Take(t.Context(), []Partition{{Position: exec.Position{Partition: p}}})
				must(t, err)
				return taken[0].Position
			},
			Outputs: func() (messages []envelope.Message) {
				pending, err := s.Pending(t.Context(), 100, 1<<20, nil)
				must(t, err)
				for _, segment := range pending.Segments {
					must(t, envelope.ReadMessages(segment.Messages, func(m envelope.Message) { messages = append(messages, m) }))
				}
				return messages
			},
		}
	})
}

func TestInstancesCanMigrateAtOnce(t *testing.T) {
	name := newName()
	var instances errgroup.Group
	for range 8 {
		s := open(t, name)
		instances.Go(func() error { return s.Migrate(t.Context()) })
	}
	must(t, instances.Wait())
	must(t, open(t, name).CheckExists(t.Context()))
	if open(t, newName()).CheckExists(t.Context()) == nil {
		t.Error("a deployment exists that was never migrated")
	}
}

// A bundle waits for another instance, which waits for the bundle's successor, which waits for the
// bundle. Postgres sees only two of the three waits.
func TestAWaitThatPostgresCannotSeeDoesNotHang(t *testing.T) {
	s, ctx := migrated(t), t.Context()
	name := exec.Name{Account: "a", Name: "s"}
	key := func() []*exec.Entry { return []*exec.Entry{{Key: name}} }
	must(t, s.Commit(ctx, &exec.CommitBundle{Streams: []exec.Stream{{Name: name, ID: 1, Version: 1}}}))

	other, err := s.Begin(ctx)
	must(t, err)
	_, err = other.Load(ctx, exec.Query{Streams: []exec.Name{name}})
	must(t, err)
	var waiting sync.WaitGroup
	var otherErr error
	successorErr := s.Commit(ctx, &exec.CommitBundle{NewEntries: key(), After: func(ctx context.Context) error {
		waiting.Go(func() { otherErr = other.Commit(t.Context(), &exec.CommitBundle{NewEntries: key()}) })
		return s.Commit(ctx, &exec.CommitBundle{Streams: []exec.Stream{{Name: name, ID: 1, Version: 2}}})
	}})
	if waiting.Wait(); !errors.Is(successorErr, exec.ErrConflict) {
		t.Errorf("the successor: %v", successorErr)
	}
	must(t, otherErr)
}
