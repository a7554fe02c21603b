// Package processor runs domains on Kafka and Postgres. Package cli wraps it in a command line.
package processor

import (
	"context"
	"errors"
	"runtime"
	"slices"
	"sync"
	"time"

	"github.com/onceward/onceward/internal/consumer"
	"github.com/onceward/onceward/pkg/domain"
	"github.com/onceward/onceward/pkg/exec"
	"github.com/onceward/onceward/pkg/outbox"
)

// shutdownGrace bounds the wait for work in flight. What is cut off is done by the next instance.
const shutdownGrace = 20 * time.Second

// An instance is one running processor.
type instance struct {
	*Deployment
	consumer *consumer.Consumer
	executor *exec.Executor
	waker    *exec.Waker
	relay    *relayer
	intake   gate

	// work outlives Run's context, so that what is in flight can finish. Ending it with a cause is fatal.
	work context.Context
	stop context.CancelCauseFunc
}

// Run migrates, creates missing topics and processes until ctx ends; it then finishes what is in
// flight and returns nil. Once started it waits out outages of Kafka and Postgres. It returns an
// error if it cannot start, or if the deployment halts.
func Run(ctx context.Context, config Config, domains ...domain.Domain) error {
	err := run(ctx, config, domains)
	if ctx.Err() != nil && errors.Is(err, context.Canceled) {
		return nil
	}
	return err
}

func run(ctx context.Context, config Config, domains []domain.Domain) error {
	d, err := connect(ctx, config, domains)
	if err != nil {
		return err
	}
	defer d.Close()
	n := &instance{Deployment: d, consumer: new(consumer.Consumer)}
	n.work, n.stop = context.WithCancelCause(context.WithoutCancel(ctx))
	defer n.stop(nil)

	stopServing, err := n.serve()
	if err != nil {
		return err
	}
	defer stopServing()
	maxBytes, err := d.migrate(ctx)
	if err != nil {
		return err
	}
	if err := d.Store.Announce(ctx, d.catalog.Vocabulary()); err != nil {
		return err
	}
	n.assemble(maxBytes)
	if err := n.relay.Verify(ctx); err != nil {
		return err
	}
	return n.process(ctx)
}

func (n *instance) assemble(maxBytes map[string]int) {
	n.relay = newRelayer(n, maxBytes)
	n.executor = exec.New(exec.Config{
		Catalog: n.catalog, Store: n.Store, Grants: n.grants, Now: time.Now, Log: n.Log,
		Topics: exec.Topics{Topics: n.topics.Topics, MaxBytes: maxBytes},
		Verify: n.verify, Committed: n.committed,
	})
	n.waker = exec.NewWaker(n.executor, func() exec.Homes { return n.consumer.Leases(n.topics.Commands) })

	c := n.consumer
	c.Kafka, c.Group, c.Topics, c.SessionTimeout, c.Store, c.Log = n.Kafka, n.Name, n.topics.Inputs, n.SessionTimeout, n.Store, n.Log
	c.Verify, c.Took, c.Deliver = n.verify, n.relay.runIfFirst, n.deliver
	c.Joined = sync.OnceFunc(func() {
		n.Log.Info("ready", "name", n.Name)
		if n.Ready != nil {
			n.Ready()
		}
	})
}

func (n *instance) process(ctx context.Context) error {
	taking, stopTaking := context.WithCancel(ctx)
	defer stopTaking()
	context.AfterFunc(n.work, stopTaking)

	var intake, background sync.WaitGroup
	intake.Go(func() { n.waker.Run(taking) })
	background.Go(func() { n.executor.Run(n.work) })
	background.Go(func() { n.watch(n.work) })
	n.consumer.Finish = func() {
		defer time.AfterFunc(shutdownGrace, func() {
			n.Log.Warn("stopping before all work in flight has finished; the next instance does it")
			n.stop(nil)
		}).Stop()
		intake.Wait()
		if n.executor.Drain(n.work) == nil {
			n.relay.flush()
		}
	}
	err := n.consumer.Run(taking)
	n.stop(err)
	intake.Wait()
	background.Wait()
	n.relay.wait()
	if cause := context.Cause(n.work); !errors.Is(cause, context.Canceled) {
		return cause
	}
	return nil
}

// verify stops the instance if the deployment must halt.
func (n *instance) verify(ctx context.Context) error {
	err := n.relay.Verify(ctx)
	if _, halted := errors.AsType[*outbox.HaltError](err); halted {
		n.stop(err)
	}
	return err
}

func (n *instance) committed(bundle *exec.CommitBundle) {
	n.relay.nudge()
	if len(bundle.WakeHeads)+len(bundle.WakeAwaits) > 0 {
		n.waker.Nudge()
	}
}

// deliver decodes inputs on every core and hands them on in order.
func (n *instance) deliver(ctx context.Context, inputs []*exec.Input) error {
	if err := n.intake.wait(ctx); err != nil {
		return err
	}
	var decoding sync.WaitGroup
	for part := range slices.Chunk(inputs, max(512, len(inputs)/runtime.GOMAXPROCS(0)+1)) {
		decoding.Go(func() {
			for _, in := range part {
				n.executor.Decode(in)
			}
		})
	}
	decoding.Wait()
	return n.executor.Submit(ctx, inputs...)
}
