// Package engine puts together everything that runs on a store: the executor, the waker, and the
// goroutines that run occurrences' handlers and external calls off the executor's path. The
// processor feeds it from Kafka, and exectest from memory.
package engine

import (
	"cmp"
	"context"
	"runtime"
	"slices"
	"sync"

	"golang.org/x/sync/semaphore"
	"golang.org/x/sync/singleflight"

	"github.com/onceward/onceward/pkg/exec"
)

const (
	maxHandlers = 16384 // occurrences between their delivery and their handler's end
	// Of those, the ones from Kafka that are not slow. More would fill larger bundles, but cost more in stacks to scan.
	maxArrivals = 6144
	maxCalls    = 2048
)

// An Engine is one instance's share of a deployment.
type Engine struct {
	*exec.Executor
	Waker *exec.Waker

	config   exec.Config
	homes    func() exec.Homes
	ctx      context.Context
	arrivals chan *arrival
	handlers *semaphore.Weighted
	calls    *semaphore.Weighted
	stopping chan struct{}
	shipping singleflight.Group
	outside  counter // work that has been delivered, and not yet submitted for the last time
	running  sync.WaitGroup
}

// Start runs an engine until ctx ends. The caller runs its Waker.
func Start(ctx context.Context, config exec.Config, homes func() exec.Homes) *Engine {
	e := &Engine{
		config: config, homes: homes, ctx: ctx, arrivals: make(chan *arrival, maxArrivals), stopping: make(chan struct{}),
		handlers: semaphore.NewWeighted(maxHandlers), calls: semaphore.NewWeighted(maxCalls),
	}
	committed := config.Committed
	config.Committed = func(bundle *exec.CommitBundle) {
		if len(bundle.WakeHeads)+len(bundle.WakeAwaits) > 0 ||
			slices.ContainsFunc(bundle.PutHeld, func(h *exec.Held) bool { return !h.Due.IsZero() && !h.Due.After(bundle.At) }) {
			e.Waker.Nudge()
		}
		if committed != nil {
			committed(bundle)
		}
	}
	e.Executor = exec.New(config)
	e.Waker = exec.NewWaker(e.Executor, homes, e.Deliver)
	e.running.Go(func() { e.Run(ctx) })
	e.running.Go(e.passOccurrences)
	return e
}

// Wait returns once the engine has stopped. Handlers that ignore their context are left behind.
func (e *Engine) Wait() { e.running.Wait() }

// Deliver decodes inputs on every core and sends each on its way, keeping each partition's order.
// It blocks while the engine has enough to do.
func (e *Engine) Deliver(ctx context.Context, inputs []*exec.Input) error {
	var decoding sync.WaitGroup
	for part := range slices.Chunk(inputs, max(512, len(inputs)/runtime.GOMAXPROCS(0)+1)) {
		decoding.Go(func() {
			for _, in := range part {
				e.Decode(in)
				e.StartSpan(in)
			}
		})
	}
	decoding.Wait()

	var firings []*exec.Input
	direct := make([]*exec.Input, 0, len(inputs))
	for _, in := range inputs {
		switch {
		case in.Firing != nil, in.Record == nil && in.Lease != nil && e.config.Grants[in.Lease.Topic].Occurrences:
			firings = append(firings, in)
		case in.Woken != nil && in.Woken.Kind == exec.Calling:
			e.goOutside(func() { e.call(in) })
		default:
			direct = append(direct, in)
		}
	}
	return cmp.Or(e.fireAll(ctx, firings), e.Submit(ctx, direct...))
}

// Settle returns once all that has been delivered has been handled and committed.
func (e *Engine) Settle(ctx context.Context) error {
	if err := e.outside.wait(ctx); err != nil {
		return err
	}
	return e.Drain(ctx)
}

// StopCalling keeps external calls that have not begun from beginning.
func (e *Engine) StopCalling() { close(e.stopping) }

func (e *Engine) goOutside(work func()) {
	e.outside.add(1)
	go func() {
		defer e.outside.add(-1)
		work()
	}()
}

// commit submits an input and waits for what became of it.
func (e *Engine) commit(ctx context.Context, in *exec.Input) (exec.ExecutionReport, error) {
	done := make(chan exec.ExecutionReport, 1)
	in.Done = func(report exec.ExecutionReport) { done <- report }
	if err := e.Submit(ctx, in); err != nil {
		return exec.ExecutionReport{}, err
	}
	select {
	case report := <-done:
		return report, nil
	case <-ctx.Done():
		return exec.ExecutionReport{}, ctx.Err()
	}
}

// A counter is a WaitGroup that can be waited for with a context, and while it is added to.
type counter struct {
	mu   sync.Mutex
	n    int
	zero chan struct{}
}

func (c *counter) add(delta int) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.n += delta; c.n == 0 && c.zero != nil {
		close(c.zero)
		c.zero = nil
	}
}

func (c *counter) wait(ctx context.Context) error {
	c.mu.Lock()
	if c.zero == nil {
		c.zero = make(chan struct{})
	}
	zero := c.zero
	c.mu.Unlock()
	c.add(0)
	select {
	case <-zero:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
