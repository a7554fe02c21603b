package testbed

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/testcontainers/testcontainers-go"
	tcexec "github.com/testcontainers/testcontainers-go/exec"

	"github.com/onceward/onceward/internal/devstack"
	"github.com/onceward/onceward/internal/devstack/host"
)

// All that is asked of a Kafka image, beside sh and java, is jars in this folder.
const imageLibs = "/opt/kafka/libs"

const internalListener = "127.0.0.1:9093"

func dockerAnswers(ctx context.Context) (answers bool) {
	defer func() { _ = recover() }() // testcontainers panics when it finds no socket
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	provider, err := testcontainers.NewDockerProvider()
	if err != nil {
		return false
	}
	defer provider.Close()
	return provider.Health(ctx) == nil
}

// runContainer starts an image and returns the address at which port is published.
func (s *Servers) runContainer(ctx context.Context, image, port string, options ...testcontainers.ContainerCustomizer) (c testcontainers.Container, addr string, err error) {
	c, err = testcontainers.Run(ctx, image, append(options, testcontainers.WithExposedPorts(port))...)
	// Run can return a container together with an error.
	s.onStop(func() { _ = testcontainers.TerminateContainer(c, testcontainers.StopTimeout(0)) })
	if err != nil {
		return nil, "", fmt.Errorf("starting %s: %w", image, err)
	}
	err = await(ctx, c, func(ctx context.Context) (err error) {
		addr, err = c.PortEndpoint(ctx, port, "")
		return err
	})
	return c, addr, err
}

// await polls ready while the container runs, and quotes its log on failure.
func await(ctx context.Context, c testcontainers.Container, ready func(context.Context) error) error {
	polling, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	err := host.Poll(polling, func(ctx context.Context) error {
		if state, err := c.State(ctx); err == nil && !state.Running {
			cancel(errors.New("the container ended"))
		}
		return ready(ctx)
	})
	if err == nil {
		return nil
	}
	var log []byte
	if logs, err := c.Logs(ctx); err == nil {
		defer logs.Close()
		log, _ = io.ReadAll(logs)
	}
	return fmt.Errorf("waiting for a container: %w\n%s", err, log)
}

func (s *Servers) dockerPostgres(ctx context.Context) error {
	password := rand.Text()
	c, addr, err := s.runContainer(ctx, cmp.Or(os.Getenv("ONCEWARD_TEST_POSTGRES_IMAGE"), "postgres:18"), "5432/tcp",
		testcontainers.WithEnv(map[string]string{"POSTGRES_PASSWORD": password}),
		testcontainers.WithCmd("postgres", "-c", "fsync=on"))
	if err != nil {
		return err
	}
	s.DatabaseURL = fmt.Sprintf("postgres://postgres:%s@%s/postgres?sslmode=disable", password, addr)
	return await(ctx, c, func(ctx context.Context) error { return devstack.Ping(ctx, s.DatabaseURL) })
}

// dockerKafka starts the broker in two steps. It must advertise its published
// port, which is known only once the container runs, so the container waits
// for its configuration.
func (s *Servers) dockerKafka(ctx context.Context) error {
	const configFile, configured = "/tmp/server.properties", "/tmp/configured"
	script := fmt.Sprintf("set -ef; until [ -e %s ]; do sleep 0.1; done; java %s; exec java %s", configured,
		strings.Join(toolArgs(imageLibs, storageTool, formatArgs(configFile)), " "),
		strings.Join(brokerArgs(imageLibs, configFile), " "))
	c, addr, err := s.runContainer(ctx, cmp.Or(os.Getenv("ONCEWARD_TEST_KAFKA_IMAGE"), "apache/kafka:"+KafkaVersion), "9092/tcp",
		testcontainers.WithEntrypoint("sh", "-c", script))
	if err != nil {
		return err
	}
	config := kafkaConfig{
		client: ":9092", advertised: addr, internal: internalListener, controller: "127.0.0.1:9094",
		dataDir: "/tmp/kafka",
	}
	if err := c.CopyToContainer(ctx, config.properties(), configFile, 0o644); err != nil {
		return err
	}
	if err := c.CopyToContainer(ctx, []byte("\n"), configured, 0o644); err != nil {
		return err
	}
	s.kafka, s.Brokers = c, []string{addr}
	return await(ctx, c, s.kafkaReady)
}

func (s *Servers) dockerTool(ctx context.Context, mainClass string, args []string) ([]byte, error) {
	command := append([]string{"java"}, toolArgs(imageLibs, mainClass, args)...)
	if i := slices.Index(command, s.Brokers[0]); i >= 0 {
		command[i] = internalListener
	}
	status, reader, err := s.kafka.Exec(ctx, command, tcexec.Multiplexed())
	if err != nil {
		return nil, err
	}
	output, err := io.ReadAll(reader)
	if err == nil && status != 0 {
		err = fmt.Errorf("exit status %d", status)
	}
	return output, err
}
