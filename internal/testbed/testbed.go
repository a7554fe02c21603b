// Package testbed starts the real servers that tests and benchmarks run on.
// The product must not import it.
package testbed

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/testcontainers/testcontainers-go"

	"github.com/onceward/onceward/internal/devstack"
)

// The variables that name servers which already run.
const (
	BrokersVariable     = "ONCEWARD_TEST_BROKERS"
	DatabaseURLVariable = "ONCEWARD_TEST_DATABASE_URL"
)

// A Kind says which broker the servers have.
type Kind string

// The kinds, in the order in which Start prefers them.
const (
	External Kind = "external"           // named by BrokersVariable
	Docker   Kind = "docker"             // Apache Kafka in a container
	Local    Kind = "local Apache Kafka" // a child process
	Kfake    Kind = "kfake"              // an imitation, which proves nothing about fencing
)

// Servers are a broker and a Postgres, the latter with fsync on.
type Servers struct {
	Brokers     []string
	DatabaseURL string
	Kind        Kind

	KafkaPID int // for measuring CPU time; 0 unless the broker is a child of this process

	kafka    testcontainers.Container // nil outside Docker
	postgres *devstack.Postgres       // nil unless it is a child
	stops    []func()
}

// Start returns the first kind of servers that this machine allows. When CI is
// "true" it fails rather than settle for kfake.
func Start(ctx context.Context) (*Servers, error) {
	brokers, url := os.Getenv(BrokersVariable), os.Getenv(DatabaseURLVariable)
	switch {
	case brokers != "" && url != "":
		return &Servers{Kind: External, Brokers: strings.Split(brokers, ","), DatabaseURL: url}, nil
	case brokers != "" || url != "":
		return nil, fmt.Errorf("testbed: set both %s and %s, or neither", BrokersVariable, DatabaseURLVariable)
	case dockerAnswers(ctx):
		return start(ctx, Docker, (*Servers).dockerPostgres, (*Servers).dockerKafka)
	}
	noJava := checkJava(ctx)
	if noJava == nil {
		return StartLocal(ctx)
	}
	if os.Getenv("CI") == "true" {
		return nil, fmt.Errorf("testbed: CI must run on Apache Kafka, but no Docker engine answers and %w", noJava)
	}
	fmt.Fprintf(os.Stderr, "testbed: using kfake, NOT Apache Kafka: no Docker engine answers and %v\n", noJava)
	return start(ctx, Kfake, (*Servers).localPostgres, (*Servers).kfake)
}

// StartLocal starts Apache Kafka and Postgres as child processes, whatever
// else is available. It needs Java.
func StartLocal(ctx context.Context) (*Servers, error) {
	return start(ctx, Local, (*Servers).localPostgres, (*Servers).localKafka)
}

// StartPostgres is Start for tests that need no broker.
func StartPostgres(ctx context.Context) (url string, stop func(), err error) {
	if url := os.Getenv(DatabaseURLVariable); url != "" {
		return url, func() {}, nil
	}
	kind, postgres := Local, (*Servers).localPostgres
	if dockerAnswers(ctx) {
		kind, postgres = Docker, (*Servers).dockerPostgres
	}
	s, err := start(ctx, kind, postgres)
	if err != nil {
		return "", nil, err
	}
	return s.DatabaseURL, s.Stop, nil
}

func start(ctx context.Context, kind Kind, steps ...func(*Servers, context.Context) error) (*Servers, error) {
	s := &Servers{Kind: kind}
	for _, step := range steps {
		if err := step(s, ctx); err != nil {
			s.Stop()
			return nil, fmt.Errorf("testbed: %w", err)
		}
	}
	return s, nil
}

// Stop ends the servers that Start started, and deletes their data.
func (s *Servers) Stop() {
	for _, stop := range slices.Backward(s.stops) {
		stop()
	}
	s.stops = nil
}

func (s *Servers) onStop(stop func()) { s.stops = append(s.stops, stop) }

// KafkaTool runs one of Kafka's own tools, such as ConsumerGroupsTool, and
// returns all that it printed. Unless args has --bootstrap-server, that is
// added, with these brokers.
func (s *Servers) KafkaTool(ctx context.Context, mainClass string, args ...string) (output []byte, err error) {
	if !slices.Contains(args, "--bootstrap-server") {
		args = append([]string{"--bootstrap-server", strings.Join(s.Brokers, ",")}, args...)
	}
	switch s.Kind {
	case Kfake:
		err = fmt.Errorf("no Java: %w", errors.ErrUnsupported)
	case Docker:
		output, err = s.dockerTool(ctx, mainClass, args)
	default:
		output, err = localTool(ctx, mainClass, args...)
	}
	if err != nil {
		return output, fmt.Errorf("%s: %w\n%s", mainClass, err, output)
	}
	return output, nil
}
