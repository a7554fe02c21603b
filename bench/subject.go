package main

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
)

// A subject is a program under test, with its settings.
type subject struct {
	name     string
	program  program
	batch    int // 0 if it chooses its own
	args     []string
	slowdown int // it gets this many times fewer wallets and commands
}

type program struct {
	module, pkg string
	balances    string // selects each wallet's name and balance; %s is the schema
}

var (
	handwritten = program{".", "./handwritten", `SELECT stream, balance::text FROM %s.wallets WHERE account_id = $1`}
	processor   = program{"..", "./cmd/processor", `SELECT name, state->>'balance' FROM %s.streams WHERE account_id = $1`}

	yardstick  = subject{name: "yardstick", program: handwritten, slowdown: 1}
	perMessage = subject{name: "per-message", program: handwritten, batch: 1, slowdown: 20}
)

func onceward(args []string) subject {
	return subject{name: "onceward", program: processor, args: append([]string{"--log-level=warn"}, args...), slowdown: 1}
}

func (s subject) withBatch(batch int) subject {
	s.batch = batch
	return s
}

func (s subject) String() string {
	if s.batch > 1 {
		return fmt.Sprintf("%s, batch %d", s.name, s.batch)
	}
	return s.name
}

func (s subject) command(binDir, brokers, databaseURL, name string) *exec.Cmd {
	cmd := exec.Command(s.program.binary(binDir), "run",
		"--brokers", brokers, "--database-url", databaseURL, "--name", name, "--http", "127.0.0.1:0")
	if s.batch > 0 {
		cmd.Args = append(cmd.Args, "--batch", strconv.Itoa(s.batch))
	}
	cmd.Args = append(cmd.Args, s.args...)
	cmd.Stdout, cmd.Stderr = os.Stderr, os.Stderr
	return cmd
}

func (p program) binary(binDir string) string { return filepath.Join(binDir, filepath.Base(p.pkg)) }

func (p program) build(ctx context.Context, binDir string) error {
	output, err := exec.CommandContext(ctx, "go", "-C", p.module, "build", "-o", p.binary(binDir), p.pkg).CombinedOutput()
	if err != nil {
		return fmt.Errorf("building %s: %w\n%s", p.pkg, err, output)
	}
	return nil
}
