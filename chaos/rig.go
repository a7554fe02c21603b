//go:build unix

package main

import (
	"bytes"
	"context"
	"fmt"
	"net/http/httptest"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/onceward/onceward/chaos/bank"
	"github.com/onceward/onceward/chaos/check"
	"github.com/onceward/onceward/chaos/load"
	"github.com/onceward/onceward/chaos/proxy"
	"github.com/onceward/onceward/chaos/wire"
	"github.com/onceward/onceward/internal/devstack"
	"github.com/onceward/onceward/internal/devstack/host"
	"github.com/onceward/onceward/internal/testbed"
)

const (
	deployment       = "chaos"
	commandsTopic    = deployment + ".commands"
	occurrencesTopic = deployment + ".occurrences"
	resultsTopic     = deployment + ".results"
	eventsTopic      = deployment + ".events"
	deadLettersTopic = deployment + ".dead-letters"

	instanceCount   = 3
	firstPartitions = 6
	callTimeout     = 2 * time.Second
)

// A rig is the servers, and the instances with their own ways to them. The harness itself
// reaches the servers directly.
type rig struct {
	binary    string
	postgres  *devstack.Postgres
	kafka     *testbed.Cluster
	bank      bank.Bank
	instances []*instance
	stops     []func()
}

func (r *rig) onStop(stop func()) { r.stops = append(r.stops, stop) }

func (r *rig) stop() {
	for _, stop := range slices.Backward(r.stops) {
		stop()
	}
}

// start leaves the deployment migrated and its instances not yet running. Call stop even if it fails.
func (r *rig) start(ctx context.Context, o options, logs string) error {
	dir, err := os.MkdirTemp("", "onceward-chaos-")
	if err != nil {
		return err
	}
	r.onStop(func() { os.RemoveAll(dir) })
	if r.binary = o.processor; r.binary == "" {
		r.binary = filepath.Join(dir, "processor")
		build := exec.CommandContext(ctx, "go", "build", "-o", r.binary, "github.com/onceward/onceward/cmd/processor")
		if output, err := build.CombinedOutput(); err != nil {
			return fmt.Errorf("building the processor: %w\n%s", err, output)
		}
	} else if r.binary, err = exec.LookPath(r.binary); err != nil {
		return err
	}
	if r.postgres, err = devstack.StartPostgres(ctx, filepath.Join(dir, "postgres")); err != nil {
		return err
	}
	r.onStop(func() {
		r.postgres.Crash() // no last checkpoint for data that is about to be deleted
		_ = r.postgres.Stop()
		_ = os.Rename(filepath.Join(dir, "postgres", "postgres.log"), filepath.Join(logs, "postgres.log"))
	})

	var fronts []testbed.Front
	for i := range instanceCount {
		n := &instance{name: fmt.Sprint("processor-", i), postgres: proxy.New(proxy.Postgres), kafka: proxy.New(proxy.Kafka)}
		n.log = filepath.Join(logs, n.name+".log")
		r.onStop(n.postgres.Close)
		r.onStop(n.kafka.Close)
		r.instances, fronts = append(r.instances, n), append(fronts, n.frontBroker)
	}
	if r.kafka, err = testbed.StartCluster(ctx, dir, logs, fronts); err != nil {
		return err
	}
	r.onStop(r.kafka.Stop)
	if err := r.configure(o); err != nil {
		return err
	}
	_, err = r.operate(ctx, "migrate", "--partitions", fmt.Sprint(firstPartitions))
	return err
}

func (r *rig) configure(o options) error {
	bankServer := httptest.NewServer(&r.bank)
	r.onStop(bankServer.Close)
	ports, err := host.FreePorts(instanceCount)
	if err != nil {
		return err
	}
	for i, n := range r.instances {
		database, err := url.Parse(r.postgres.URL())
		if err != nil {
			return err
		}
		if database.Host, err = n.postgres.Front(database.Host); err != nil {
			return err
		}
		n.http = fmt.Sprint("127.0.0.1:", ports[i])
		args := []string{"run", "--http", n.http, "--session-timeout", o.sessionTimeout.String()}
		if o.workload.Has(load.Payments) {
			args = append(args, "--external", wire.Pay+"="+bankServer.URL, "--external-timeout", callTimeout.String())
		}
		n.command = func() *exec.Cmd { return r.command(context.Background(), n.brokers, database.String(), args) }
	}
	return nil
}

// command prepares the binary. The caller's own ONCEWARD_ settings must not redirect it.
func (r *rig) command(ctx context.Context, brokers []string, database string, args []string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, r.binary, args...)
	cmd.Env = append(slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(v, "ONCEWARD_") }),
		"ONCEWARD_NAME="+deployment, "ONCEWARD_BROKERS="+strings.Join(brokers, ","), "ONCEWARD_DATABASE_URL="+database)
	return cmd
}

// operate runs one of the binary's commands as an operator would.
func (r *rig) operate(ctx context.Context, args ...string) (string, error) {
	output, err := r.command(ctx, r.kafka.Brokers, r.postgres.URL(), args).CombinedOutput()
	if output = bytes.TrimSpace(output); err != nil {
		return "", fmt.Errorf("processor %s: %w\n%s", strings.Join(args, " "), err, output[max(0, len(output)-4000):])
	}
	return string(output), nil
}

// storedStreams reads the snapshots, by account and name, as a user's own SQL would.
func (r *rig) storedStreams(ctx context.Context) (map[string]map[string]check.Stream, error) {
	conn, err := pgx.Connect(ctx, r.postgres.URL())
	if err != nil {
		return nil, err
	}
	defer conn.Close(ctx)
	rows, _ := conn.Query(ctx, `SELECT account_id, name, revision,
			coalesce((state->>'balance')::numeric * 100, 0)::bigint, coalesce((state->>'held')::numeric * 100, 0)::bigint
		FROM `+deployment+`.streams WHERE revision > 0 AND NOT internal`) // ForEachRow reports the error
	stored := map[string]map[string]check.Stream{}
	var account, name string
	var s check.Stream
	_, err = pgx.ForEachRow(rows, []any{&account, &name, &s.Revision, &s.Balance, &s.Held}, func() error {
		if stored[account] == nil {
			stored[account] = map[string]check.Stream{}
		}
		stored[account][name] = s
		return nil
	})
	return stored, err
}
