// Bench times Onceward beside a handwritten service, the yardstick, and beside
// Kafka Streams, DBOS and River, on a backlog of wallet commands, with Apache
// Kafka and Postgres as local processes.
// It needs Linux, Java and Maven, and runs in its own folder:
//
//	make bench BENCHFLAGS='-subjects yardstick,onceward -mixes transfers -batches 5000 -runs 1'
//
// The subjects inherit its environment, and arguments after -- go to
// `processor run`. Progress goes to standard error and the report, in
// Markdown, to standard output.
package main

import (
	"context"
	"fmt"
	"log"
	"os"
	"os/signal"
	"slices"
	"syscall"
)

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
		if _, err := r.measure(ctx, "warm", yardstick.with("batch", 5000), deposits, false); err != nil {
			return err
		}
	}
	fmt.Printf("%s\n\n", r.describe())
	if len(o.features) > 0 {
		return r.timeFeatures(ctx)
	}
	var rows []row
	for _, m := range o.mixes {
		compared, err := compare(ctx, r, m)
		if err != nil {
			return err
		}
		fmt.Println(table(compared))
		rows = append(rows, compared...)
		if err := os.WriteFile(o.chart, []byte(chart(rows)), 0o644); err != nil {
			return err
		}
	}
	fmt.Println(legend)
	return nil
}

// compare lets the subjects take turns, in an order that flips every round, so
// that a drift in the machine's speed falls on all alike.
func compare(ctx context.Context, r *rig, m mix) ([]row, error) {
	var rows []row
	for _, s := range r.subjects {
		if err := r.warmJVM(ctx, s, m); err != nil {
			return nil, err
		}
		best, err := bestSetting(ctx, r, s, m)
		if err != nil {
			return nil, err
		}
		rows = append(rows, row{mix: m, subject: best})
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

// bestSetting tries each of a subject's settings. These runs are not reported:
// the winner's would be biased upwards.
func bestSetting(ctx context.Context, r *rig, s subject, m mix) (best subject, err error) {
	candidates := s.candidates()
	if len(candidates) == 1 {
		return candidates[0], nil
	}
	var bestRate float64
	for _, candidate := range slices.Repeat(candidates, r.tries) {
		got, err := r.measure(ctx, "search", candidate, m, false)
		if err != nil {
			return best, err
		}
		if got.rate > bestRate {
			best, bestRate = candidate, got.rate
		}
	}
	return best, nil
}
