package main

import (
	"errors"
	"flag"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"
)

type options struct {
	mixes    []mix
	subjects []subject
	features []feature
	args     []string // for `processor run`
	postgres []string // settings, apart from the defaults
	size     size
	seed     uint64
	warm     int
	tries    int
	runs     int
	timeout  time.Duration
	chart    string

	// For single features.
	rates    []int
	duration time.Duration
	linger   time.Duration
	crowd    int
	large    int
}

func parseFlags() (o options, err error) {
	var batches, commitMillis, threads, dbosWorkers, riverWorkers []int
	numbersFlag(&batches, "batches", "2000,5000,10000,20000", "the yardstick's batch sizes, of which the best is used")
	numbersFlag(&commitMillis, "streams-commit-ms", "100,500", "likewise Kafka Streams' commit intervals")
	numbersFlag(&threads, "streams-threads", "1,2", "likewise its threads")
	numbersFlag(&dbosWorkers, "dbos-workers", "8,32", "likewise the DBOS workflows that run at once")
	numbersFlag(&riverWorkers, "river-workers", "100,1000", "likewise River's workers")
	numbersFlag(&o.rates, "rates", "1000,half", "latency: commands a second; half is of the subject's own top rate")
	mixNames := flag.String("mixes", "deposits,transfers", "any of deposits, transfers, hot, duplicates, metadata; or all")
	subjectNames := flag.String("subjects", "", "any of yardstick, onceward, streams, streams-sink, per-message, dbos, river; or all\n"+
		"(default all; for latency, onceward)")
	featureNames := flag.String("features", "", "instead of the comparison, any of "+strings.Join(names(features, featureName), ", ")+"; or all")
	flag.Func("postgres", "a `NAME=VALUE` in place of Postgres's default; may be repeated", func(setting string) error {
		o.postgres = append(o.postgres, setting)
		return nil
	})
	flag.IntVar(&o.size.wallets, "wallets", 20000, "wallets")
	flag.IntVar(&o.size.commands, "commands", 200000, "commands in the backlog")
	flag.Uint64Var(&o.seed, "seed", 1, "seed of the workload")
	flag.IntVar(&o.warm, "warm", 2, "untimed runs that warm the broker and Kafka Streams' JVM; for latency, also spells of steady load")
	flag.IntVar(&o.tries, "tries", 1, "runs of each setting in the search for a subject's best")
	flag.IntVar(&o.runs, "runs", 5, "timed runs of each subject on each mix")
	flag.DurationVar(&o.timeout, "timeout", 5*time.Minute, "limit for one backlog")
	flag.StringVar(&o.chart, "chart", "chart.svg", "the SVG `file` to draw the comparison in")
	flag.DurationVar(&o.duration, "duration", 10*time.Second, "latency and idle: how long each is measured")
	flag.DurationVar(&o.linger, "linger", 0, "latency: how long the producer gathers records, which counts as waiting")
	flag.IntVar(&o.crowd, "many-wallets", 5_000_000, "many-wallets: how many")
	flag.IntVar(&o.large, "large", 50000, "interfaces: records in the large input")
	flag.Parse()
	o.args = flag.Args()
	if min(o.size.wallets, o.crowd) < 2 || min(o.size.commands, o.runs, o.tries, o.large) < 1 || o.duration < time.Second {
		return o, errors.New("there must be at least 2 wallets, a -duration of 1s, and 1 of -commands, -runs, -tries and -large")
	}
	if o.chart == "" {
		return o, errors.New("-chart must name a file")
	}
	if *subjectNames == "" {
		if *subjectNames = "all"; *featureNames != "" {
			*subjectNames = "onceward"
		}
	}
	streamsKnobs := []knob{{"commit-ms", commitMillis}, {"threads", threads}}
	subjects := []subject{
		yardstick.tuned(knob{"batch", batches}),
		onceward(o.args),
		{name: "streams", program: kafkaStreams, slowdown: 1, knobs: streamsKnobs},
		{name: "streams-sink", program: kafkaStreamsWithSink, slowdown: 1, knobs: streamsKnobs},
		{name: "per-message", program: handwritten, slowdown: 25, args: []string{"--batch=1"}},
		{name: "dbos", program: dbosPeer, slowdown: 40, knobs: []knob{{"workers", dbosWorkers}}},
		{name: "river", program: riverPeer, slowdown: 25, knobs: []knob{{"workers", riverWorkers}}},
	}
	var errs [3]error
	o.mixes, errs[0] = pick("-mixes", *mixNames, mixes, func(m mix) string { return string(m) })
	o.subjects, errs[1] = pick("-subjects", *subjectNames, subjects, func(s subject) string { return s.name })
	o.features, errs[2] = pick("-features", *featureNames, features, featureName)
	return o, errors.Join(errs[:]...)
}

func featureName(f feature) string { return f.name }

func names[T any](all []T, name func(T) string) (list []string) {
	for _, one := range all {
		list = append(list, name(one))
	}
	return list
}

// pick returns those of all that a flag lists.
func pick[T any](flagName, list string, all []T, name func(T) string) (picked []T, err error) {
	if list == "all" {
		return all, nil
	}
	for wanted := range strings.FieldsFuncSeq(list, func(r rune) bool { return r == ',' }) {
		i := slices.Index(names(all, name), wanted)
		if i < 0 {
			return nil, fmt.Errorf("%s: there is no %q", flagName, wanted)
		}
		picked = append(picked, all[i])
	}
	return picked, nil
}

// numbersFlag declares a list of numbers above zero. It may hold "half" if its default does.
func numbersFlag(numbers *[]int, name, fallback, usage string) {
	set := func(list string) error {
		*numbers = nil
		for text := range strings.SplitSeq(list, ",") {
			n, err := strconv.Atoi(text)
			if text == "half" && strings.Contains(fallback, text) {
				n = halfTopRate
			} else if err != nil || n < 1 {
				return fmt.Errorf("%q is not a number above zero", text)
			}
			*numbers = append(*numbers, n)
		}
		return nil
	}
	_ = set(fallback) // a constant
	flag.Func(name, fmt.Sprintf("%s (default %s)", usage, fallback), set)
}
