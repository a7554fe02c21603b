package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"runtime"
	"strings"
	"syscall"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/onceward/onceward/internal/devstack/host"
)

const partitions = 12

// A sample is what one run measured.
type sample struct {
	commands int
	rate     float64 // commands a second
	peakRSS  float64 // bytes
	cost     usage   // for each command, while the clock ran
	stored   float64 // bytes for each distinct command, setup included; 0 unless weighed
}

// measure makes one run under a new name, checks it and erases it.
func (r *rig) measure(ctx context.Context, stage string, s subject, m mix, weigh bool) (got sample, err error) {
	label := fmt.Sprintf("%-6s  %s  %s", stage, m, s)
	defer func() {
		if err != nil {
			err = fmt.Errorf("%s: %w", label, err)
		}
	}()
	ctx, cancel := context.WithTimeoutCause(ctx, r.timeout, fmt.Errorf("timed out after %v", r.timeout))
	defer cancel()
	r.started++
	name := fmt.Sprintf("bench%d", r.started)
	w := newWorkload(m, r.size.scaled(m, s.slowdown), r.seed)

	if got, err = r.drive(ctx, name, s, w, m == duplicates); err != nil {
		return got, err
	}
	log.Printf("%s: %.0f/s; CPU µs a command: subject %.1f, Postgres %.1f, broker %.1f",
		label, got.rate, got.cost.subject*1e6, got.cost.postgres*1e6, got.cost.broker*1e6)
	balances, err := r.balances(ctx, s.program, name)
	if err != nil {
		return got, err
	}
	if err := w.checkBalances(balances); err != nil {
		return got, err
	}
	if weigh {
		stored, err := r.storedBytes(ctx, name)
		if err != nil {
			return got, err
		}
		got.stored = stored / float64(len(w.setup)+len(w.backlog))
	}
	return got, r.erase(ctx, name)
}

// drive takes a subject from its start to its end, and times the backlog.
func (r *rig) drive(ctx context.Context, name string, s subject, w *workload, resend bool) (got sample, err error) {
	l, err := r.start(ctx, name, s)
	if err != nil {
		return got, err
	}
	defer func() { err = errors.Join(err, l.stop()) }()
	if _, err := l.send(w.setup, false); err != nil {
		return got, fmt.Errorf("setup: %w", err)
	}
	if resend {
		if _, err := l.send(w.backlog, false); err != nil {
			return got, fmt.Errorf("first delivery: %w", err)
		}
	}
	return l.send(w.backlog, resend)
}

// start runs a subject under a new name, until the line is stopped.
func (r *rig) start(ctx context.Context, name string, s subject) (_ *line, err error) {
	if _, err := r.admin.CreateTopic(ctx, partitions, -1, nil, name+".commands"); err != nil {
		return nil, err
	}
	child, err := host.Start(s.command(r.binDir, strings.Join(r.servers.Brokers, ","), r.servers.DatabaseURL, name), os.Kill)
	if err != nil {
		return nil, err
	}
	ctx, abort := context.WithCancelCause(ctx)
	go func() {
		<-child.Done()
		abort(errors.New("the subject ended early"))
	}()
	l := &line{rig: r, ctx: ctx, name: name, child: child}
	l.commands, err = r.client(kgo.TransactionalID(name+".load"), kgo.TransactionTimeout(5*time.Minute))
	if err == nil {
		l.results, err = l.consume(".results")
	}
	if err != nil {
		return nil, errors.Join(err, l.stop())
	}
	return l, nil
}

func (l *line) consume(suffix string) (*kgo.Client, error) {
	if err := l.rig.awaitTopic(l.ctx, l.name+suffix); err != nil {
		return nil, err
	}
	return l.rig.client(kgo.ConsumeTopics(l.name+suffix), kgo.FetchIsolationLevel(kgo.ReadCommitted()))
}

func (l *line) stop() error {
	for _, client := range []*kgo.Client{l.commands, l.results} {
		if client != nil {
			client.Close()
		}
	}
	if err := l.child.Stop(syscall.SIGTERM); err != nil {
		return fmt.Errorf("the subject: %w", err)
	}
	return nil
}

func (r *rig) awaitTopic(ctx context.Context, topic string) error {
	return host.Poll(ctx, func(ctx context.Context) error {
		topics, err := r.admin.ListTopics(ctx, topic)
		if err == nil && !topics.Has(topic) {
			return fmt.Errorf("there is no topic %s", topic)
		}
		return errors.Join(err, topics.Error())
	})
}

// A line is the way to a running subject and back.
type line struct {
	rig               *rig
	ctx               context.Context // ends with the subject
	name              string
	child             *host.Process
	commands, results *kgo.Client
}

// send produces messages in one Kafka transaction, so that they become visible
// all at once. The clock runs from asking for its commit to the last result.
func (l *line) send(messages []message, replayed bool) (got sample, err error) {
	ctx := l.ctx
	records, t := prepare(l.name, messages, replayed)
	if err := l.produce(records); err != nil {
		return got, err
	}
	runtime.GC() // now, not on the subject's time
	before, err := l.rig.usage(ctx, l.child.PID())
	if err != nil {
		return got, err
	}

	began := time.Now()
	if err := l.commands.EndTransaction(ctx, kgo.TryCommit); err != nil {
		return got, err
	}
	if err := l.await(t); err != nil {
		return got, err
	}
	got.commands = len(messages)
	got.rate = float64(got.commands) / time.Since(began).Seconds()

	after, err := l.rig.usage(ctx, l.child.PID())
	if err != nil {
		return got, err
	}
	got.cost = after.since(before, got.commands)
	got.peakRSS, err = peakRSS(l.child.PID())
	return got, err
}

// produce leaves its transaction open.
func (l *line) produce(records []*kgo.Record) error {
	if err := l.commands.BeginTransaction(); err != nil {
		return err
	}
	if err := l.commands.ProduceSync(l.ctx, records...).FirstErr(); err != nil {
		return fmt.Errorf("producing: %w", errors.Join(err, context.Cause(l.ctx)))
	}
	return nil
}

func (l *line) await(t tally) error {
	ctx := l.ctx
	for len(t.pending) > 0 {
		fetches := l.results.PollFetches(ctx)
		if ctx.Err() != nil {
			return fmt.Errorf("%d results missing: %w", len(t.pending), context.Cause(ctx))
		}
		if err := fetches.Err(); err != nil {
			return err
		}
		for record := range fetches.RecordsAll() {
			if err := t.count(record.Value); err != nil {
				return err
			}
		}
	}
	return nil
}
