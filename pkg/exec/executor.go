package exec

import (
	"cmp"
	"context"
	"log/slog"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/otel/trace"
	"golang.org/x/sync/semaphore"

	"github.com/onceward/onceward/internal/decision"
	"github.com/onceward/onceward/pkg/envelope"
)

const (
	maxBundleInputs = 8192
	maxBundleBytes  = 16 << 20 // of outputs
	maxDecideTime   = 250 * time.Millisecond
	maxFlights      = 3

	// A steady load keeps its latency low with small bundles that overlap. Effects and woken records
	// come in waves, each set off by a commit, and small bundles would break those up.
	defaultOverlap, waveOverlap = 192, 2048

	// After a conflict, bundles lock their streams first until this many in a row have found
	// none changed by someone else.
	lockedBundles = 16

	behindBundles = 32 // see Behind
)

// Config is what an executor needs.
type Config struct {
	Catalog     *decision.Catalog
	Store       Store
	Grants      map[string]Grant // by input topic
	Namespaces  Namespaces
	CallTimeout time.Duration // of an external call
	Topics      Topics
	Now         func() time.Time
	Log         *slog.Logger

	// Overlap is how many inputs must wait for a bundle to start before the last has committed.
	// Fewer share the next commit. It has a default.
	Overlap int

	Suspects *Suspects // may be nil

	// Verify, if set, must pass before work goes on after an outage.
	Verify func(context.Context) error
	// Committed, if set, is told of each commit. It must not block.
	Committed func(*CommitBundle)

	Observer Observer     // may be nil
	Tracer   trace.Tracer // may be nil
}

// An Observer is told how bundles end, on the executor's goroutine. It must not block, or keep the inputs.
type Observer interface {
	Committed(inputs []*Input, began, ended time.Time)
	Failed(error)
}

// Topics says where outputs go.
type Topics struct {
	envelope.Topics
	MaxBytes map[string]int // of a message, for these and the catalog's topics
}

// An Executor decides inputs in order on one goroutine, and keeps a few commits in flight.
type Executor struct {
	config  Config
	queue   chan []*Input
	lanes   [2]lane
	running atomic.Pointer[Input] // while users' code runs for it
	behind  atomic.Bool

	// The rest belongs to Run's goroutine.
	firstLane int
	spares    []CommitBundle // the buffers of those that have committed, for the next
	flights   []*flight      // oldest first
	cache     cache
	novelty   novelty
	unit      decision.Unit
	limit     int   // of the next bundle's inputs
	locked    int   // how many more bundles lock first
	outages   int   // in a row
	sequence  int64 // orders the follow-ups that are due together
}

// A flight is a bundle on its way to the store.
type flight struct {
	*draft
	done chan struct{}
	err  error

	began, ended time.Time
}

// New returns an executor that does nothing until Run is called.
func New(config Config) *Executor {
	return &Executor{
		config: config,
		queue:  make(chan []*Input, 1024),
		lanes:  [2]lane{{budget: semaphore.NewWeighted(laneBudget)}, {budget: semaphore.NewWeighted(laneBudget)}},
		limit:  maxBundleInputs,
	}
}

// Running returns the input whose handler is running, if one is, for a watchdog to compare.
func (e *Executor) Running() *Input { return e.running.Load() }

// Behind reports whether many more bundles wait, if they are as small as the last.
func (e *Executor) Behind() bool { return e.behind.Load() }

// Run works until ctx ends. No failure of the store ends it: it waits and goes on.
func (e *Executor) Run(ctx context.Context) {
	for e.await(ctx) {
		if failed := e.launch(ctx); failed != nil {
			e.recover(ctx, failed)
		}
	}
	for _, f := range e.flights {
		<-f.done
	}
}

// await retires commits and takes inputs until another bundle should start.
func (e *Executor) await(ctx context.Context) bool {
	for ctx.Err() == nil {
		var landing chan struct{}
		if len(e.flights) > 0 {
			landing = e.flights[0].done
		}
		for len(e.queue) > 0 { // the budget ends this
			e.accept(<-e.queue)
		}
		if !closed(landing) && e.shouldLaunch() {
			return true
		}
		select {
		case inputs := <-e.queue:
			e.accept(inputs)
		case <-landing:
			if f := e.flights[0]; f.err != nil {
				e.recover(ctx, f)
			} else {
				e.retire()
			}
		case <-ctx.Done():
		}
	}
	return false
}

func closed(c chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}

func (e *Executor) shouldLaunch() bool {
	if len(e.flights) == 0 || e.waiting() == 0 {
		return e.waiting() > 0
	}
	next, _ := e.fronts()
	overlap := defaultOverlap
	if len(e.lanes[promptLane].waiting) > 0 || next[0].Firing != nil {
		overlap = waveOverlap
	}
	return e.waiting() >= cmp.Or(e.config.Overlap, overlap)<<(len(e.flights)-1) && len(e.flights) < maxFlights &&
		e.locked == 0 && e.flights[0].tx == nil && !next[0].alone
}

// launch decides the next bundle and starts its commit. It returns the flight if it failed first.
func (e *Executor) launch(ctx context.Context) *flight {
	f := &flight{draft: e.newDraft(ctx, e.peek()), done: make(chan struct{}), began: time.Now()}
	if f.err = f.decide(); f.err != nil {
		if f.tx != nil {
			f.tx.Rollback()
		}
		return f
	}
	if e.take(f.inputs); f.cut {
		e.limit = 2 * len(f.inputs)
	}
	e.behind.Store(e.waiting() >= behindBundles*len(f.inputs))
	if f.tx != nil && f.stale {
		e.locked = lockedBundles
	} else if f.tx != nil {
		e.locked = max(0, e.locked-1)
	}
	if len(e.flights) > 0 {
		f.bundle.After = e.flights[len(e.flights)-1].committed
	}
	e.flights = append(e.flights, f)
	go func() {
		defer close(f.done)
		if f.tx != nil {
			f.err = f.tx.Commit(ctx, &f.bundle)
		} else {
			f.err = e.config.Store.Commit(ctx, &f.bundle)
		}
		f.ended = time.Now()
		f.bundle.After = nil // or each flight would keep all before it alive
		if f.err == nil && e.config.Committed != nil {
			e.config.Committed(&f.bundle)
		}
	}()
	return nil
}

func (f *flight) committed(ctx context.Context) error {
	select {
	case <-f.done:
		return f.err
	case <-ctx.Done():
		return ctx.Err()
	}
}

// retire completes the oldest flight, which has committed.
func (e *Executor) retire() {
	f := e.flights[0]
	for lease, fence := range f.fences {
		lease.next.Store(max(lease.Next(), fence.To))
	}
	if e.config.Observer != nil {
		e.config.Observer.Committed(f.inputs, f.began, f.ended)
	}
	var weights [2]int64
	for _, in := range f.inputs {
		weights[in.lane()] += in.weight
		if in.endSpan(); in.Done != nil {
			in.Done(in.report)
		}
	}
	for i, weight := range weights {
		e.lanes[i].budget.Release(weight)
	}
	clear(f.inputs)
	clear(f.bundle.Events)
	clear(f.bundle.Streams)
	e.spares = append(e.spares, CommitBundle{Outputs: f.bundle.Outputs, Events: f.bundle.Events, Streams: f.bundle.Streams})
	e.firstLane = 1 - e.firstLane
	e.flights[0] = nil
	e.flights = e.flights[1:]
	e.cache.trim(f.number)
	e.limit, e.outages = min(2*e.limit, maxBundleInputs), 0
}

// Vocabulary returns what an instance with this configuration tells the others that it understands.
func (c Config) Vocabulary() decision.Vocabulary {
	terms := c.Catalog.Vocabulary()
	for topic := range c.Grants {
		terms[decision.Term{Type: decision.InputTerm + topic}] = ""
	}
	return terms
}
