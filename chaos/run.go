//go:build unix

package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/onceward/onceward/chaos/check"
	"github.com/onceward/onceward/chaos/load"
	"github.com/onceward/onceward/chaos/wire"
)

const (
	// The load waits at either of these, which bounds the checker's memory.
	maxBacklog      = 40_000 // records with no result
	maxOpenAccounts = 64
	// recoveryRate leaves the machine room, so that a recovery's time is not that of a backlog.
	recoveryRate = 2000
	// stallAfter is longer than any wait that the product may need, such as for a timeout of Kafka.
	stallAfter = 2 * time.Minute
)

var errStalled = fmt.Errorf("no result came for %s", stallAfter)

type run struct {
	options
	rig
	traffic *traffic
	watcher *watcher
	diary   *diary

	pace        atomic.Int64 // commands a second
	retired     sync.Map     // the accounts whose round is over
	probeRounds int
}

// chaos does a whole run and prints its report.
func chaos(ctx context.Context, o options, out io.Writer) (err error) {
	logs, err := os.MkdirTemp("", "onceward-chaos-logs-")
	if err != nil {
		return err
	}
	defer func() {
		if err == nil && !o.keepLogs {
			os.RemoveAll(logs)
		} else if err != nil {
			err = fmt.Errorf("%w\nthe logs are in %s", err, logs)
		}
	}()
	r := &run{options: o}
	if r.diary, err = newDiary(out, logs, o.sessionTimeout); err != nil {
		return err
	}
	defer r.diary.close()
	r.diary.say("seed %d, logs in %s", o.workload.Seed, logs)

	defer r.stop()
	if err := r.start(ctx, o, logs); err != nil {
		return err
	}
	working, end := context.WithCancelCause(ctx)
	defer end(nil)
	if r.traffic, err = newTraffic(r.kafka.Brokers, end); err != nil {
		return err
	}
	defer r.traffic.client.Close()
	r.watcher = newWatcher(r.traffic, o.workload)

	err = r.work(working, end)
	if cause := context.Cause(working); !errors.Is(cause, context.Canceled) {
		err = cause // what failed after that only followed from it
	}
	if err == nil || errors.Is(err, errStalled) {
		err = errors.Join(err, r.finish(ctx))
	}
	return r.report(out, err)
}

// work runs the phases. Nothing that it starts is left when it returns.
func (r *run) work(ctx context.Context, end context.CancelCauseFunc) error {
	var background sync.WaitGroup
	defer background.Wait()
	defer end(nil)
	keep := func(task func(context.Context) error) {
		background.Go(func() {
			if err := task(ctx); err != nil {
				end(err)
			}
		})
	}
	for _, n := range r.instances {
		keep(n.supervise)
	}
	keep(func(ctx context.Context) error { return r.watcher.watch(ctx, r.kafka.Brokers) })
	keep(r.resolveUnknown)
	keep(r.followProgress)
	if err := r.calm(ctx); err != nil {
		return err
	}

	r.pace.Store(int64(min(r.rate, recoveryRate)))
	loading, stopLoading := context.WithCancel(ctx)
	var loader sync.WaitGroup
	loader.Go(func() { r.load(ctx, loading) })
	loader.Go(func() {
		for ; loading.Err() == nil; pause(loading, time.Second) {
			r.watcher.closeAtRest(loading, r.isRetired)
		}
	})
	err := r.disturb(ctx)
	stopLoading()
	loader.Wait()
	if err != nil {
		return err
	}
	r.diary.say("waiting for the last results")
	return r.drain(ctx)
}

func (r *run) disturb(ctx context.Context) error {
	r.diary.say("timing recoveries")
	if err := r.timeRecoveries(ctx); err != nil {
		return err
	}
	r.diary.say("injecting faults")
	r.pace.Store(int64(r.rate))
	first := r.traffic.commandsSent()
	faults, ctx := errgroup.WithContext(ctx)
	for _, k := range r.kinds {
		faults.Go(func() error { return r.injectAll(ctx, k, first) })
	}
	faults.Go(func() error {
		return until(ctx, func() bool { return r.traffic.commandsSent() >= first+r.commands })
	})
	return faults.Wait()
}

// load sends rounds at the rate until loading ends. It makes up for a short stall, not a long one.
func (r *run) load(ctx, loading context.Context) {
	const madeUp = 5 * time.Second
	due := time.Now()
	for round := 0; ; round++ {
		if until(loading, func() bool { return r.watcher.openAccounts() < maxOpenAccounts }) != nil {
			return
		}
		sent := 0
		for record := range r.workload.Round(round, r.traffic.partitions(commandsTopic)) {
			if sent++; sent%20 == 0 {
				if until(loading, func() bool { return time.Now().After(due) && r.watcher.backlog() < maxBacklog }) != nil {
					return
				}
				due = due.Add(max(0, time.Since(due)-madeUp))
			}
			r.traffic.send(ctx, record)
			due = due.Add(time.Duration(record.Commands) * time.Second / time.Duration(r.pace.Load()))
		}
		for _, account := range load.Accounts(round) {
			r.retired.Store(account, true)
		}
	}
}

func (r *run) isRetired(account string) bool {
	_, retired := r.retired.Load(account)
	return retired
}

// drain waits until every account has come to rest.
func (r *run) drain(ctx context.Context) error {
	for open := true; open; pause(ctx, 200*time.Millisecond) {
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		// With no backlog every input has been read, also those that belong to no account.
		if r.watcher.backlog() <= 0 {
			r.watcher.closeAtRest(ctx, func(account string) bool { return account != load.ProbeAccount })
			open = r.watcher.openAccounts() > 1 // more probes follow
		}
	}
	// A successor that would publish the last shipment again gets its chance.
	for took := false; !took; {
		if err := r.calm(ctx); err != nil {
			return err
		}
		var err error
		if took, err = r.relay().interrupt(shutDown, func() { r.probe(ctx) }); err != nil {
			return err
		}
	}
	return until(ctx, func() bool { return r.watcher.catchUp(ctx) })
}

// resolveUnknown is the operator, who asks the bank and tells the processor.
func (r *run) resolveUnknown(ctx context.Context) error {
	resolved := map[string]bool{}
	for ; ctx.Err() == nil; pause(ctx, 200*time.Millisecond) {
		for reference, attempt := range r.watcher.unknownAttempts() {
			if resolved[attempt] {
				continue
			}
			as := wire.Rejected
			if r.bank.Settle(reference) {
				as = wire.Committed
			}
			_, err := r.operate(ctx, "unknown", "resolve", attempt, "--as", as)
			resolved[attempt] = err == nil
			r.diary.note("resolving %s as %s: %v", reference, as, err)
		}
	}
	return nil
}

// followProgress prints a line now and then, and ends a run that stands still.
func (r *run) followProgress(ctx context.Context) error {
	for pause(ctx, 15*time.Second); ctx.Err() == nil; pause(ctx, 15*time.Second) {
		var silence time.Duration
		r.watcher.with(func() { silence = time.Since(r.watcher.lastResult) })
		r.diary.say("%d commands, %d faults, %d records unanswered, %d accounts open",
			r.traffic.commandsSent(), r.diary.total(), r.watcher.backlog(), r.watcher.openAccounts())
		if silence > stallAfter {
			return errStalled
		}
	}
	return nil
}

// finish compares the topics with Postgres and the bank, and has the product audit itself.
func (r *run) finish(ctx context.Context) error {
	stored, err := r.storedStreams(ctx)
	if err != nil {
		return err
	}
	r.watcher.checker.Finish(stored, check.Outside{Bank: r.bank.Log(), Faults: r.diary.spans, CallTimeout: callTimeout})
	audit, err := r.operate(ctx, "audit")
	if err == nil {
		r.diary.say("audit: %s", audit)
	}
	return err
}
