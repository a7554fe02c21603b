package main

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/onceward/onceward/internal/devstack/host"
)

const partitions = 12

// A line is the way to a running subject and back.
type line struct {
	rig               *rig
	ctx               context.Context // ends with the subject
	name              string
	subject           subject
	instances         []instance
	commands, results *kgo.Client
	events            int // that the messages so far must have made
}

// start runs a subject under a new name, until the line is stopped.
func (r *rig) start(ctx context.Context, s subject) (_ *line, err error) {
	r.started++
	ctx, abort := context.WithCancelCause(ctx)
	l := &line{rig: r, ctx: ctx, name: fmt.Sprintf("bench%d", r.started), subject: s}
	defer func() {
		if err != nil {
			err = errors.Join(err, l.stop())
			abort(err)
		}
	}()
	if err := l.createTopics(".commands"); err != nil {
		return nil, err
	}
	for range max(1, s.instances) {
		started, err := s.program.start(l)
		if err != nil {
			return nil, err
		}
		l.instances = append(l.instances, started)
		go func() {
			<-started.process.Done()
			abort(errors.New("the subject ended early"))
		}()
	}
	if l.commands, err = r.client(kgo.TransactionalID(l.name+".load"), kgo.TransactionTimeout(5*time.Minute)); err != nil {
		return nil, err
	}
	l.results, err = l.consume(".results")
	return l, err
}

// createTopics waits until the broker shows them, since Kafka Streams stops if it misses an input.
func (l *line) createTopics(suffixes ...string) error {
	for _, suffix := range suffixes {
		if _, err := l.rig.admin.CreateTopic(l.ctx, partitions, -1, nil, l.name+suffix); err != nil {
			return err
		}
		if err := l.rig.awaitTopic(l.ctx, l.name+suffix); err != nil {
			return err
		}
	}
	return nil
}

func (l *line) consume(suffix string, options ...kgo.Opt) (*kgo.Client, error) {
	if err := l.rig.awaitTopic(l.ctx, l.name+suffix); err != nil {
		return nil, err
	}
	return l.rig.client(append(options, kgo.ConsumeTopics(l.name+suffix), kgo.FetchIsolationLevel(kgo.ReadCommitted()))...)
}

func (l *line) stop() (err error) {
	for _, client := range []*kgo.Client{l.commands, l.results} {
		if client != nil {
			client.Close()
		}
	}
	for _, running := range l.instances {
		err = errors.Join(err, running.stop())
	}
	if err != nil {
		return fmt.Errorf("the subject: %w", err)
	}
	return nil
}

// close stops the subject and erases what it stored.
func (l *line) close(ctx context.Context) error {
	return errors.Join(l.stop(), l.rig.erase(ctx, l.name))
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

// open sends a workload's setup.
func (l *line) open(w *workload) error {
	if err := l.sendAll(w.opening, w.funding); err != nil {
		return fmt.Errorf("setup: %w", err)
	}
	return nil
}

// sendAll sends each group once the one before has its results.
func (l *line) sendAll(groups ...[]message) error {
	for _, messages := range groups {
		if _, err := l.send(messages, false); err != nil {
			return err
		}
	}
	return nil
}

// check compares the subject's wallets with the model's.
func (l *line) check(w *workload) error {
	balances, err := l.subject.program.balances(l)
	if err != nil {
		return err
	}
	return w.checkBalances(balances)
}

// send produces messages in one Kafka transaction, so that they become visible
// all at once. The clock runs from asking for its commit to the last result.
func (l *line) send(messages []message, replayed bool) (got sample, err error) {
	ctx := l.ctx
	if len(messages) == 0 {
		return got, nil
	}
	records, t := prepare(l.name, messages, replayed)
	if err := l.produce(records); err != nil {
		return got, err
	}
	runtime.GC() // now, not on the subject's time
	before, err := l.usage()
	if err != nil {
		return got, err
	}

	began := time.Now()
	if err := l.commands.EndTransaction(ctx, kgo.TryCommit); err != nil {
		return got, err
	}
	if err := l.await(t, func(int) {}); err != nil {
		return got, err
	}
	if !replayed {
		if err := l.awaitSink(messages); err != nil {
			return got, err
		}
	}
	got.commands = len(messages)
	got.rate = float64(got.commands) / time.Since(began).Seconds()

	after, err := l.usage()
	if err != nil {
		return got, err
	}
	got.cost = after.since(before, got.commands)
	got.peakRSS, err = peakRSS(l.instances[0].process.PID())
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

// await reads until the tally is complete, and reports the index of each message that is answered.
func (l *line) await(t tally, answered func(index int)) error {
	ctx, cancel := l.limited()
	defer cancel()
	for len(t.pending) > 0 {
		fetches := l.results.PollFetches(ctx)
		if ctx.Err() != nil {
			return fmt.Errorf("%d results missing: %w", len(t.pending), context.Cause(ctx))
		}
		if err := fetches.Err(); err != nil {
			return err
		}
		for record := range fetches.RecordsAll() {
			index, err := t.count(record.Value)
			if err != nil {
				return err
			}
			answered(index)
		}
	}
	return nil
}

// limited returns the context for one wait.
func (l *line) limited() (context.Context, context.CancelFunc) {
	return context.WithTimeoutCause(l.ctx, l.rig.timeout, fmt.Errorf("timed out after %v", l.rig.timeout))
}

// awaitSink waits until a subject that has a sink has stored the events of these new messages.
func (l *line) awaitSink(messages []message) error {
	if !l.subject.program.sink {
		return nil
	}
	for _, m := range messages {
		if l.events++; m.transfer {
			l.events++
		}
	}
	return host.Poll(l.ctx, func(ctx context.Context) error {
		var stored int
		err := l.rig.db.QueryRow(ctx, "SELECT events FROM "+l.name+".progress").Scan(&stored)
		if err == nil && stored != l.events {
			err = fmt.Errorf("the sink has %d events, want %d", stored, l.events)
		}
		return err
	})
}
