// Bench times Onceward beside a handwritten service, the yardstick, on a
// backlog of wallet commands, with Apache Kafka and Postgres as local
// processes. It needs Linux and Java, and runs in its own folder:
//
//	make bench BENCHFLAGS='-mixes transfers -batches 5000 -runs 1'
//
// The subjects inherit its environment, and arguments after -- go to
// `processor run`. Progress goes to standard error and the report, in
// Markdown, to standard output.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"
)

type options struct {
	mixes    []mix
	subjects []subject
	batches  []int
	size     size
	seed     uint64
	warm     int
	runs     int
	timeout  time.Duration
	features []string
}

func main() {
	log.SetFlags(0)
	log.SetPrefix("bench: ")
	o, err := parseFlags()
	if err != nil {
		log.Print(err)
		os.Exit(2)
	}
	if err := run(o); err != nil {
		log.Fatal(err)
	}
}

func parseFlags() (o options, err error) {
	mixNames := flag.String("mixes", "deposits,transfers", "any of deposits, transfers, hot, duplicates, metadata")
	subjectNames := flag.String("subjects", "yardstick,onceward", "any of yardstick, onceward, per-message")
	batches := flag.String("batches", "500,2000,5000,10000,20000", "the yardstick's batch sizes, of which the best is used")
	flag.IntVar(&o.size.wallets, "wallets", 20000, "wallets")
	flag.IntVar(&o.size.commands, "commands", 300000, "commands in the backlog")
	flag.Uint64Var(&o.seed, "seed", 1, "seed of the workload")
	flag.IntVar(&o.warm, "warm", 2, "untimed runs that warm the broker")
	flag.IntVar(&o.runs, "runs", 5, "timed runs of each subject on each mix")
	flag.DurationVar(&o.timeout, "timeout", 5*time.Minute, "limit for one run")
	features := flag.String("features", "", "instead of the comparison, any of "+strings.Join(featureNames, ", ")+"; or all")
	flag.Parse()
	if o.features = strings.FieldsFunc(*features, func(r rune) bool { return r == ',' }); *features == "all" {
		o.features = featureNames
	}
	if slices.ContainsFunc(o.features, func(name string) bool { return !slices.Contains(featureNames, name) }) {
		return o, fmt.Errorf("-features: %q has an unknown feature", *features)
	}
	if o.size.wallets < 2 || o.size.commands < 1 || o.runs < 1 {
		return o, errors.New("-wallets must be at least 2, and -commands and -runs at least 1")
	}
	for name := range strings.SplitSeq(*mixNames, ",") {
		if !slices.Contains(mixes, mix(name)) {
			return o, fmt.Errorf("-mixes: unknown mix %q", name)
		}
		o.mixes = append(o.mixes, mix(name))
	}
	known := []subject{yardstick, onceward(flag.Args()), perMessage}
	for name := range strings.SplitSeq(*subjectNames, ",") {
		i := slices.IndexFunc(known, func(s subject) bool { return s.name == name })
		if i < 0 {
			return o, fmt.Errorf("-subjects: unknown subject %q", name)
		}
		o.subjects = append(o.subjects, known[i])
	}
	for text := range strings.SplitSeq(*batches, ",") {
		batch, err := strconv.Atoi(text)
		if err != nil || batch < 1 {
			return o, fmt.Errorf("-batches: %q is not a batch size", text)
		}
		o.batches = append(o.batches, batch)
	}
	return o, nil
}

func run(o options) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	r, err := newRig(ctx, o)
	if err != nil {
		return err
	}
	defer r.close()

	// The JVM is slow until it has compiled its hot paths, which would count
	// against whoever ran first.
	for range o.warm {
		if _, err := r.measure(ctx, "warm", yardstick.withBatch(5000), deposits, false); err != nil {
			return err
		}
	}
	if len(o.features) > 0 {
		return r.timeFeatures(ctx)
	}
	var rows []row
	for _, m := range o.mixes {
		compared, err := compare(ctx, r, m)
		if err != nil {
			return err
		}
		rows = append(rows, compared...)
	}
	fmt.Printf("%s\n\n%s", r.describe(), table(rows))
	return nil
}

// compare lets the subjects take turns, in an order that flips every round, so
// that a drift in the machine's speed falls on all alike.
func compare(ctx context.Context, r *rig, m mix) ([]row, error) {
	var rows []row
	for _, s := range r.subjects {
		if s.name == yardstick.name {
			batch, err := bestBatch(ctx, r, m)
			if err != nil {
				return nil, err
			}
			s = s.withBatch(batch)
		}
		rows = append(rows, row{mix: m, subject: s})
	}
	for round := range r.runs {
		order := slices.All(rows)
		if round%2 == 1 {
			order = slices.Backward(rows)
		}
		for i, entry := range order {
			got, err := r.measure(ctx, fmt.Sprintf("run %d", round+1), entry.subject, m, round == 0)
			if err != nil {
				return nil, err
			}
			rows[i].samples = append(rows[i].samples, got)
		}
	}
	return rows, nil
}

// bestBatch tries each size twice, since one unlucky run would hide the best.
// These runs are not reported: the winner's would be biased upwards.
func bestBatch(ctx context.Context, r *rig, m mix) (best int, err error) {
	if len(r.batches) == 1 {
		return r.batches[0], nil
	}
	var bestRate float64
	for _, batch := range slices.Repeat(r.batches, min(2, r.runs)) {
		got, err := r.measure(ctx, "search", yardstick.withBatch(batch), m, false)
		if err != nil {
			return 0, err
		}
		if got.rate > bestRate {
			best, bestRate = batch, got.rate
		}
	}
	return best, nil
}
