//go:build unix

// Command chaos runs three processors on three Kafka brokers and a Postgres, breaks them under
// load, and checks what they published. It exits with 1 if a promise was not kept.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/onceward/onceward/chaos/load"
)

type options struct {
	workload       load.Workload
	processor      string
	commands, rate int
	faults         int
	kinds          []kind
	recoveries     int
	judgeRecovery  bool
	sessionTimeout time.Duration
	keepLogs       bool
}

func main() {
	o, err := parse(os.Args[1:], os.Stderr)
	if errors.Is(err, flag.ErrHelp) {
		return
	} else if err != nil {
		os.Exit(2)
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err = chaos(ctx, o, os.Stdout)
	stop()
	if err != nil {
		fmt.Fprintf(os.Stderr, "FAILED with seed %d: %v\n", o.workload.Seed, err)
		os.Exit(1)
	}
}

// parse prints its own errors.
func parse(args []string, stderr io.Writer) (options, error) {
	o := options{kinds: kinds}
	flags := flag.NewFlagSet("chaos", flag.ContinueOnError)
	flags.SetOutput(stderr)
	flags.Uint64Var(&o.workload.Seed, "seed", rand.Uint64N(1e9), "seed of the workload and the faults")
	flags.StringVar(&o.processor, "processor", "", "`path` of the binary to test (default: build ./cmd/processor)")
	flags.IntVar(&o.commands, "commands", 1_000_000, "commands to send under faults, at least")
	flags.IntVar(&o.rate, "rate", 8000, "commands a second, at most")
	flags.IntVar(&o.faults, "faults", 100, "faults to inject, at least; any number above 0 has every kind")
	flags.IntVar(&o.recoveries, "recoveries", 2, "how often to time the recovery from a kill, a freeze and a clean shutdown")
	flags.BoolVar(&o.judgeRecovery, "judge-recovery", false, "fail if a recovery takes longer than promised")
	flags.DurationVar(&o.sessionTimeout, "session-timeout", 3*time.Second, "the processors' session timeout")
	flags.BoolVar(&o.keepLogs, "keep-logs", false, "keep the logs of a run that passes")
	flags.Func("kinds", "inject only these faults, a `list` with commas", func(list string) error {
		o.kinds = nil
		for name := range strings.SplitSeq(list, ",") {
			i := slices.IndexFunc(kinds, func(k kind) bool { return k.name == name })
			if i < 0 {
				return fmt.Errorf("no fault is called %q", name)
			}
			o.kinds = append(o.kinds, kinds[i])
		}
		return nil
	})
	flags.Func("without", "leave fees, holds, cards or payments out of the workload, a `list` with commas", func(list string) error {
		for name := range strings.SplitSeq(list, ",") {
			if expectedOf[load.Feature(name)] == nil {
				return fmt.Errorf("the workload has no %q", name)
			}
			o.workload.Without = append(o.workload.Without, load.Feature(name))
		}
		return nil
	})
	if err := flags.Parse(args); err != nil {
		return o, err
	}
	if flags.NArg() > 0 || o.commands < 1 || o.rate < 1 || o.faults < 0 || o.sessionTimeout < time.Second {
		err := errors.New("chaos takes only flags; -commands and -rate must be above 0, -faults at least 0 and -session-timeout at least 1s")
		fmt.Fprintln(stderr, err)
		return o, err
	}
	return o, nil
}
