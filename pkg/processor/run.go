// Package processor runs domains on Kafka and Postgres. Package cli wraps it in a command line.
package processor

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/onceward/onceward/internal/consumer"
	"github.com/onceward/onceward/internal/engine"
	"github.com/onceward/onceward/internal/metrics"
	"github.com/onceward/onceward/pkg/domain"
	"github.com/onceward/onceward/pkg/envelope"
	"github.com/onceward/onceward/pkg/exec"
	"github.com/onceward/onceward/pkg/outbox"
)

const startTries = 5

// An instance is one running processor.
type instance struct {
	*Deployment
	consumer *consumer.Consumer
	engine   *engine.Engine
	relay    *relayer
	intake   gate
	suspects *exec.Suspects
	metrics  *metrics.Metrics
	status   *recentStatus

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
	p, err := config.plan(domains)
	if err != nil {
		return err
	}
	if err := p.bindExternals(); err != nil {
		return err
	}
	d, err := p.connect(ctx)
	if err != nil {
		return err
	}
	defer func() { go d.Close() }() // it waits for connections, and a handler that hangs may hold one
	n := &instance{Deployment: d, consumer: new(consumer.Consumer), suspects: &exec.Suspects{Store: d.Store}}
	n.status = &recentStatus{Deployment: d, turn: semaphore.NewWeighted(1)}
	n.metrics = metrics.New(d.Name, n.status.Status)
	n.work, n.stop = context.WithCancelCause(context.WithoutCancel(ctx))
	defer n.stop(nil)

	stopServing, err := n.serve()
	if err != nil {
		return err
	}
	defer stopServing()
	if err := d.ping(ctx); err != nil {
		return err
	}
	maxBytes, err := n.prepare(ctx)
	// Both servers have answered by now, so a failure may well be a passing one.
	for tries := 1; err != nil && tries < startTries && !isFinal(err) && ctx.Err() == nil; tries++ {
		n.Log.Warn("cannot start; trying again", "error", err)
		time.Sleep(time.Second)
		maxBytes, err = n.prepare(ctx)
	}
	if err != nil {
		return err
	}
	n.engine = engine.Start(n.work, exec.Config{
		Catalog: n.catalog, Store: n.Store, Grants: n.grants, Namespaces: n.Namespaces, CallTimeout: n.ExternalTimeout,
		Topics: exec.Topics{Topics: n.topics.Topics, MaxBytes: maxBytes}, Now: n.Now, Log: n.Log,
		Suspects: n.suspects, Verify: n.verify, Committed: func(*exec.CommitBundle) { n.relay.nudge() },
		Observer: n.metrics, Tracer: n.Traces.Tracer("github.com/onceward/onceward"),
	}, n.homes)
	return n.process(ctx)
}

// prepare returns the largest batch that each output topic takes.
func (n *instance) prepare(ctx context.Context) (map[string]int, error) {
	maxBytes, err := n.migrate(ctx)
	if err != nil {
		return nil, err
	}
	if err := cmp.Or(n.topics.CheckAccess(ctx, n.kafka, n.Name), n.Store.CheckAccess(ctx)); err != nil {
		return nil, asConfigError(err)
	}
	n.relay = newRelayer(n, maxBytes)
	return maxBytes, cmp.Or(n.announce(ctx), n.relay.Verify(ctx))
}

func isFinal(err error) bool {
	_, wrong := errors.AsType[*ConfigError](err)
	_, halted := errors.AsType[*outbox.HaltError](err)
	return wrong || halted
}

func (n *instance) process(ctx context.Context) error {
	taking, stopTaking := context.WithCancel(ctx)
	defer stopTaking()
	context.AfterFunc(n.work, stopTaking)

	var intake, background sync.WaitGroup
	intake.Go(func() { n.engine.Waker.Run(taking) })
	background.Go(func() { n.watch(n.work) })
	background.Go(func() { n.watchHandlers(n.work) })
	background.Go(func() { n.buildProjections(n.work) })

	c := n.consumer
	c.Kafka, c.Group, c.Topics, c.SessionTimeout, c.Store, c.Log = n.Kafka, n.Name, n.topics.Inputs, n.SessionTimeout, n.Store, n.Log
	c.Verify, c.Took, c.Deliver, c.Joined = n.verify, n.relay.runIfFirst, n.deliver, sync.OnceFunc(n.started)
	c.TookOver = n.suspects.Alert
	n.stop(n.consume(taking, &intake))

	intake.Wait()
	background.Wait()
	n.relay.wait()
	if n.engine.Running() == nil { // a handler that hangs is left behind
		n.engine.Wait()
	}
	if cause := context.Cause(n.work); cause != context.Canceled { //nolint:errorlint // a fatal error may wrap it too
		return cause
	}
	return nil
}

func (n *instance) started() {
	if err := cmp.Or(n.engine.StartRules(n.work), n.engine.Announce(n.work, envelope.Startup)); err != nil {
		n.stop(err)
		return
	}
	for _, topic := range n.topics.Inputs {
		n.Log.Info("reading", "topic", topic, "accounts", n.grants[topic].Accounts, "roles", n.grants[topic].Roles)
	}
	n.Log.Info("ready", "name", n.Name)
	if n.Ready != nil {
		n.Ready()
	}
}

// verify stops the instance if the deployment must halt.
func (n *instance) verify(ctx context.Context) error {
	err := n.relay.Verify(ctx)
	if _, halted := errors.AsType[*outbox.HaltError](err); halted {
		n.stop(err)
	}
	return err
}

// homes is empty while intake is paused, which pauses the waker too.
func (n *instance) homes() exec.Homes {
	if n.intake.isShut() {
		return nil
	}
	return n.consumer.Leases(n.topics.Commands)
}

func (n *instance) deliver(ctx context.Context, inputs []*exec.Input) error {
	if err := n.intake.wait(ctx); err != nil {
		return err
	}
	return n.engine.Deliver(ctx, inputs)
}
