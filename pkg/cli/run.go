package cli

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/onceward/onceward/internal/devstack"
	"github.com/onceward/onceward/pkg/processor"
)

type runCommand struct{}

// Run trades memory for speed up to a soft limit, unless the environment sets Go's own.
func (runCommand) Run(a *app) error {
	if !isSet("GOGC") && !isSet("GOMEMLIMIT") {
		debug.SetGCPercent(400)
		debug.SetMemoryLimit(400 << 20)
	}
	return a.process(a.config())
}

func (a *app) process(config processor.Config) error {
	stopTracing, err := a.startTracing(config)
	if err != nil {
		return err
	}
	defer stopTracing()
	return processor.Run(a.ctx, config, a.domains...)
}

type migrateCommand struct{}

func (migrateCommand) Run(a *app) error {
	err := processor.Migrate(a.ctx, a.config(), a.domains...)
	if err == nil {
		a.note("The schema and the topics of %s are up to date.", a.Name)
	}
	return err
}

type devCommand struct {
	KafkaPort int `help:"Port of the embedded broker; 0 for a free one." default:"9092"`
}

func (c devCommand) Run(a *app) (err error) {
	if a.DatabaseURL != "" || !slices.Equal(a.Brokers, []string{"localhost:9092"}) {
		a.note("dev starts servers of its own, and ignores --brokers and --database-url.")
	}
	postgres, err := devstack.StartPostgres(a.ctx, filepath.Join(a.Dir, "postgres"))
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, postgres.Stop()) }()
	broker, err := devstack.StartBroker(filepath.Join(a.Dir, "kafka"), c.KafkaPort)
	if err != nil {
		return fmt.Errorf("cannot start the broker; choose another --kafka-port: %w", err)
	}
	defer broker.Stop()

	a.Brokers, a.kafka, a.DatabaseURL = []string{broker.Addr()}, nil, postgres.URL()
	connection, err := yaml.Marshal(map[string]string{"brokers": broker.Addr(), "database-url": a.DatabaseURL, "name": a.Name})
	if err != nil {
		return err
	}
	if err := os.WriteFile(a.devFile(), connection, 0o600); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.Remove(a.devFile())) }()

	config := a.config()
	config.Ready = func() {
		a.note("Ready. Kafka is at %s, and the Postgres URL is in %s.\nThe other commands find both with the same --dir.", broker.Addr(), a.devFile())
		if a.HTTP != "" && !strings.HasSuffix(a.HTTP, ":0") {
			a.note("The console is at http://%s/", a.HTTP)
		}
	}
	return a.process(config) // with no limit: the broker's records are in this heap too
}

func (a *app) devFile() string { return filepath.Join(a.Dir, "dev.yaml") }

// findDev takes the servers of a dev that is running, for a command that is given no database.
func (a *app) findDev(command string) error {
	_, inFile := a.file.Flags["database-url"]
	_, brokersInFile := a.file.Flags["brokers"]
	if a.DatabaseURL != "" || inFile || brokersInFile || slices.ContainsFunc([]string{"PGHOST", "PGPORT", "PGDATABASE", "PGSERVICE"}, isSet) ||
		slices.Contains([]string{"run", "migrate", "dev"}, command) {
		return nil
	}
	err := a.file.read(a.devFile())
	if a.lookedForDev = errors.Is(err, os.ErrNotExist); a.lookedForDev {
		return nil
	}
	return err
}
