// Demo moves money on an embedded broker and a private Postgres, resends a command, kills the
// processor in the middle of a backlog, starts it again and checks the balances.
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/onceward/onceward/examples/ledger"
	"github.com/onceward/onceward/internal/devstack"
	"github.com/onceward/onceward/internal/devstack/host"
	"github.com/onceward/onceward/pkg/cli"
	"github.com/onceward/onceward/pkg/client"
)

const backlog = 50_000 // transfers of one cent

func main() {
	if len(os.Args) > 1 { // the demo starts itself as the processor
		cli.Main(ledger.Domain)
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, os.Stdout)
	if stop(); err != nil {
		fmt.Fprintln(os.Stderr, "demo:", err)
		os.Exit(1)
	}
}

type demo struct {
	ctx    context.Context
	out    io.Writer
	flags  []string
	client *client.Client
}

func run(ctx context.Context, out io.Writer) (err error) {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Minute)
	defer cancel()
	dir, err := os.MkdirTemp("", "onceward-demo")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	fmt.Fprintln(out, "Starting an embedded broker and a private Postgres.")
	postgres, err := devstack.StartPostgres(ctx, filepath.Join(dir, "postgres"))
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, postgres.Stop()) }()
	broker, err := devstack.StartBroker("", 0)
	if err != nil {
		return err
	}
	defer broker.Stop()

	d := &demo{ctx: ctx, out: out, flags: []string{
		"ONCEWARD_BROKERS=" + broker.Addr(), "ONCEWARD_DATABASE_URL=" + postgres.URL(), "ONCEWARD_NAME=onceward",
		"ONCEWARD_HTTP=127.0.0.1:0", "ONCEWARD_SESSION_TIMEOUT=6s", "ONCEWARD_LOG_LEVEL=error",
	}}
	if err := d.command("migrate").Run(); err != nil {
		return err
	}
	if d.client, err = client.New(ctx, client.Config{Brokers: []string{broker.Addr()}}); err != nil {
		return err
	}
	defer d.client.Close()
	return d.tell()
}

func (d *demo) command(args ...string) *exec.Cmd {
	self, _ := os.Executable() // if it is unknown, starting fails
	cmd := exec.Command(self, args...)
	cmd.Env, cmd.Stderr = append(os.Environ(), d.flags...), os.Stderr
	return cmd
}

func (d *demo) tell() error {
	processor, err := host.Start(d.command("run"), syscall.SIGKILL)
	if err != nil {
		return err
	}
	defer func() { _ = processor.Stop(syscall.SIGTERM) }()

	fmt.Fprintln(d.out, "\nMoving money, and sending pay-1 three times:")
	for _, step := range []struct{ wallet, key, command, payload, want string }{
		{"alice", "open-alice", "open", `{"currency":"EUR"}`, "committed"},
		{"bob", "open-bob", "open", `{"currency":"EUR"}`, "committed"},
		{"alice", "salary-1", "deposit", `{"amount":"1000.00"}`, "committed"},
		{"alice", "pay-1", "transfer", `{"to":"wallet/bob","amount":"12.50"}`, "committed"},
		{"alice", "pay-1", "transfer", `{"to":"wallet/bob","amount":"12.50"}`, "committed, replayed"},
		{"alice", "pay-1", "transfer", `{"to":"wallet/bob","amount":"99.00"}`, "idempotency_mismatch"},
		{"bob", "cash-1", "withdraw", `{"amount":"20.00"}`, "rejected, insufficient_funds"},
	} {
		got, err := d.await(d.send(step.wallet, step.key, step.command, step.payload))
		fmt.Fprintf(d.out, "  %-10s  %-5s %-8s %-37s %s\n", step.key, step.wallet, step.command, step.payload, got)
		if err != nil || got != step.want {
			return errors.Join(err, fmt.Errorf("%s should be %s", step.key, step.want))
		}
	}

	fmt.Fprintf(d.out, "\nSending %d transfers of 0.01 from alice to bob.\n", backlog)
	transfers := make([]*client.Pending, backlog)
	for i := range transfers {
		transfers[i] = d.send("alice", fmt.Sprint("cent-", i), "transfer", `{"to":"wallet/bob","amount":"0.01"}`)
		if i == backlog/2 {
			if _, err := d.await(transfers[0]); err != nil {
				return err
			}
			_ = processor.Stop(syscall.SIGKILL)
			fmt.Fprintln(d.out, "Killed the processor (kill -9) while it worked on them.")
		}
	}
	fmt.Fprintln(d.out, "Starting another. It takes over when the dead one's session has timed out, in 6 s.")
	successor, err := host.Start(d.command("run"), syscall.SIGKILL)
	if err != nil {
		return err
	}
	processor = successor
	for i, transfer := range transfers {
		if got, err := d.await(transfer); err != nil || got != "committed" {
			return errors.Join(err, fmt.Errorf("transfer %d is %s", i, got))
		}
	}
	fmt.Fprintf(d.out, "All %d committed.\n\n", backlog)
	return d.check()
}

func (d *demo) send(wallet, key, command, payload string) *client.Pending {
	record := fmt.Appendf(nil, `{"account_id":"acme","stream":"wallet/%s","idempotency_key":%q,"type":"wallet.%s","payload":%s}`, wallet, key, command, payload)
	return d.client.Start(d.ctx, client.KeyOf(record), record)
}

func (d *demo) await(pending *client.Pending) (string, error) {
	reply, err := pending.Final(d.ctx)
	if err != nil {
		return "", err
	}
	outcome := reply.Outcomes[0]
	words := []string{string(outcome.Status)}
	if outcome.Error != nil && outcome.Error.Code != words[0] {
		words = append(words, outcome.Error.Code)
	}
	if outcome.Replayed {
		words = append(words, "replayed")
	}
	return strings.Join(words, ", "), nil
}

func (d *demo) check() error {
	for _, want := range []struct{ wallet, balance, sum string }{
		{"alice", "487.50", "1000.00 - 12.50 - 500.00"}, {"bob", "512.50", "12.50 + 500.00"},
	} {
		var stream struct {
			State ledger.Wallet `json:"state"`
		}
		shown, err := d.command("inspect", "stream", "acme", "wallet/"+want.wallet, "--events", "0").Output()
		if err == nil {
			err = json.Unmarshal(shown, &stream)
		}
		if err != nil || stream.State.Balance.String() != want.balance {
			return errors.Join(err, fmt.Errorf("%s has %s, and should have %s", want.wallet, stream.State.Balance, want.balance))
		}
		fmt.Fprintf(d.out, "  %-5s has %s, which is %s\n", want.wallet, stream.State.Balance, want.sum)
	}
	audit, err := d.command("audit").Output()
	if fmt.Fprintf(d.out, "  audit: %s", audit); err == nil {
		fmt.Fprintln(d.out, "\nThe balances are right.")
	}
	return err
}
