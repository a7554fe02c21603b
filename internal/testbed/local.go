package testbed

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/onceward/onceward/internal/devstack"
	"github.com/onceward/onceward/internal/devstack/host"
)

func (s *Servers) tempDir(name string) (string, error) {
	dir, err := os.MkdirTemp("", "onceward-"+name+"-")
	if err == nil {
		s.onStop(func() { os.RemoveAll(dir) })
	}
	return dir, err
}

func (s *Servers) localPostgres(ctx context.Context) error {
	dir, err := s.tempDir("postgres")
	if err != nil {
		return err
	}
	postgres, err := devstack.StartPostgres(ctx, dir)
	if err != nil {
		return err
	}
	s.onStop(func() {
		postgres.Crash() // no last checkpoint for data that is about to be deleted
		_ = postgres.Stop()
	})
	s.DatabaseURL, s.postgres = postgres.URL(), postgres
	return nil
}

// PostgresPID returns the process of the Postgres of StartLocal, for measuring CPU time.
func (s *Servers) PostgresPID() int { return s.postgres.PID() }

// TunePostgres gives the Postgres of StartLocal these settings, each NAME=VALUE, and restarts it.
func (s *Servers) TunePostgres(ctx context.Context, settings []string) error {
	if s.postgres == nil {
		return errors.New("only a Postgres that is a child process can be tuned")
	}
	db, err := pgx.Connect(ctx, s.DatabaseURL)
	if err != nil {
		return err
	}
	defer db.Close(ctx)
	for _, setting := range settings {
		name, value, ok := strings.Cut(setting, "=")
		if !ok {
			return fmt.Errorf("setting %s: it must be NAME=VALUE", setting)
		}
		if _, err := db.Exec(ctx, "ALTER SYSTEM SET "+pgx.Identifier{name}.Sanitize()+" = $1", pgx.QueryExecModeSimpleProtocol, value); err != nil {
			return fmt.Errorf("setting %s: %w", setting, err)
		}
	}
	return s.postgres.Restart(ctx)
}

func (s *Servers) kfake(context.Context) error {
	broker, err := devstack.StartBroker("", 0)
	if err != nil {
		return err
	}
	s.onStop(broker.Stop)
	s.Brokers = []string{broker.Addr()}
	return nil
}

func (s *Servers) localKafka(ctx context.Context) error {
	return s.localKafkaWith(ctx, kafkaConfig.properties)
}

func (s *Servers) localKafkaWith(ctx context.Context, properties func(kafkaConfig) []byte) error {
	libs, err := kafkaJars(ctx)
	if err != nil {
		return err
	}
	dir, err := s.tempDir("kafka")
	if err != nil {
		return err
	}
	ports, err := host.FreePorts(3)
	if err != nil {
		return err
	}
	addr := func(i int) string { return fmt.Sprintf("127.0.0.1:%d", ports[i]) }
	config := kafkaConfig{
		client: addr(0), advertised: addr(0), internal: addr(1), controller: addr(2),
		dataDir: filepath.Join(dir, "data"),
	}
	configFile := filepath.Join(dir, "server.properties")
	if err := os.WriteFile(configFile, properties(config), 0o600); err != nil {
		return err
	}
	if output, err := localTool(ctx, storageTool, formatArgs(configFile)...); err != nil {
		return fmt.Errorf("formatting Kafka's storage: %w\n%s", err, output)
	}

	log, err := os.Create(filepath.Join(dir, "kafka.log"))
	if err != nil {
		return err
	}
	defer log.Close()
	cmd := exec.Command("java", brokerArgs(libs, configFile)...)
	cmd.Stdout, cmd.Stderr = log, log
	broker, err := host.Start(cmd, os.Kill)
	if err != nil {
		return err
	}
	s.onStop(func() { _ = broker.Stop(os.Kill) })
	s.Brokers, s.KafkaPID = []string{config.advertised}, broker.PID()
	if err := broker.Await(ctx, s.kafkaReady); err != nil {
		return fmt.Errorf("starting Kafka: %w\n%s", err, host.LogTail(log.Name()))
	}
	return nil
}

func localTool(ctx context.Context, mainClass string, args ...string) ([]byte, error) {
	libs, err := kafkaJars(ctx)
	if err != nil {
		return nil, err
	}
	return exec.CommandContext(ctx, "java", toolArgs(libs, mainClass, args)...).CombinedOutput()
}
