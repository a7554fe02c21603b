package cli

import (
	"errors"
	"os"
	"path/filepath"
	"runtime/debug"
	"slices"

	"go.yaml.in/yaml/v3"

	"github.com/onceward/onceward/internal/devstack"
	"github.com/onceward/onceward/pkg/processor"
)

type runCommand struct{}

func (runCommand) Run(a *app) error { return a.process(a.config()) }

// process trades memory for speed up to a soft limit, unless the environment sets Go's own.
func (a *app) process(config processor.Config) error {
	if !isSet("GOGC") && !isSet("GOMEMLIMIT") {
		debug.SetGCPercent(400)
		debug.SetMemoryLimit(400 << 20)
	}
	return processor.Run(a.ctx, config, a.domains...)
}

type migrateCommand struct{}

func (migrateCommand) Run(a *app) error { return processor.Migrate(a.ctx, a.config(), a.domains...) }

type devCommand struct {
	KafkaPort int `help:"Port of the embedded broker; 0 for a free one." default:"9092"`
}

func (c devCommand) Run(a *app) (err error) {
	postgres, err := devstack.StartPostgres(a.ctx, filepath.Join(a.Dir, "postgres"))
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, postgres.Stop()) }()
	broker, err := devstack.StartBroker(filepath.Join(a.Dir, "kafka"), c.KafkaPort)
	if err != nil {
		return err
	}
	defer broker.Stop()

	a.Brokers, a.DatabaseURL = []string{broker.Addr()}, postgres.URL()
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
	}
	return processor.Run(a.ctx, config, a.domains...) // with no limit: the broker's records are in this heap too
}

func (a *app) devFile() string { return filepath.Join(a.Dir, "dev.yaml") }

// runningDev returns the settings file of a dev, for a command that names no database of its own.
func (a *app) runningDev(command string) string {
	if a.DatabaseURL != "" || slices.ContainsFunc([]string{"PGHOST", "PGPORT", "PGDATABASE", "PGSERVICE"}, isSet) ||
		slices.Contains([]string{"run", "migrate", "dev"}, command) {
		return ""
	}
	if _, err := os.Stat(a.devFile()); err != nil {
		return ""
	}
	return a.devFile()
}
