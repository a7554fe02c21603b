package main

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/jackc/pgx/v5"

	"github.com/onceward/onceward/internal/devstack/host"
)

// A program is what a subject runs. Each is built when it is first needed.
type program struct {
	module, pkg string // empty for Kafka Streams
	wallets     string // selects each wallet's name and balance; %s is the schema. Empty if they are not in Postgres.
	sink        bool   // Postgres is written after the results are out
}

const (
	walletsTable = `SELECT stream, balance::text FROM %s.wallets WHERE account_id = $1`
	streamsTable = `SELECT name, state->>'balance' FROM %s.streams WHERE account_id = $1 AND name LIKE 'wallet/%%'`
)

var (
	processor            = &program{module: "..", pkg: "./cmd/processor", wallets: streamsTable}
	stockProcessor       = &program{module: "..", pkg: "./examples/stock/cmd/stock"}
	handwritten          = &program{module: ".", pkg: "./handwritten", wallets: walletsTable}
	dbosPeer             = &program{module: ".", pkg: "./dbos", wallets: walletsTable}
	riverPeer            = &program{module: ".", pkg: "./river", wallets: walletsTable}
	kafkaStreams         = &program{}
	kafkaStreamsWithSink = &program{wallets: walletsTable, sink: true}
)

// An instance is a program at work for one line.
type instance struct {
	process *host.Process
	stop    func() error
}

func (p *program) isJava() bool { return p.pkg == "" }

func (p *program) start(l *line) (instance, error) {
	if p.isJava() {
		return l.startStreams()
	}
	if !l.rig.built[p.pkg] {
		if err := runTool(exec.CommandContext(l.ctx, "go", "-C", p.module, "build", "-o", l.binary(), p.pkg)); err != nil {
			return instance{}, err
		}
		l.rig.built[p.pkg] = true
	}
	cmd := l.command(context.Background(), "run", "--http="+cmp.Or(l.subject.http, "127.0.0.1:0")) // a signal stops it
	cmd.Stdout, cmd.Stderr = os.Stderr, os.Stderr
	process, err := host.Start(cmd, os.Kill)
	return instance{process, func() error { return process.Stop(syscall.SIGTERM) }}, err
}

func (l *line) binary() string {
	return filepath.Join(l.rig.binDir, filepath.Base(l.subject.program.pkg))
}

// flags name the line's deployment, in words that every program takes.
func (l *line) flags() []string {
	return append([]string{
		"--brokers=" + strings.Join(l.rig.servers.Brokers, ","),
		"--database-url=" + cmp.Or(l.subject.databaseURL, l.rig.servers.DatabaseURL),
		"--name=" + l.name,
	}, l.subject.args...)
}

func (l *line) command(ctx context.Context, args ...string) *exec.Cmd {
	return exec.CommandContext(ctx, l.binary(), slices.Concat(args, l.flags())...)
}

// runTool runs a command to its end. Its output is dropped, except for the end of a failure's.
func runTool(cmd *exec.Cmd) error {
	if output, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("%s %s: %w\n%s", filepath.Base(cmd.Path), cmd.Args[1], err, output[max(0, len(output)-2000):])
	}
	return nil
}

func (p *program) balances(l *line) (map[string]string, error) {
	if p.wallets == "" {
		return l.changelogBalances()
	}
	rows, _ := l.rig.db.Query(l.ctx, fmt.Sprintf(p.wallets, l.name), account)
	balances := map[string]string{}
	var stream, balance string
	_, err := pgx.ForEachRow(rows, []any{&stream, &balance}, func() error {
		balances[stream] = balance
		return nil
	})
	return balances, err
}
