package exec

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/onceward/onceward/pkg/envelope"
)

const (
	wakeInterval = 150 * time.Millisecond
	nudgeDelay   = time.Millisecond // lets the rest of a bundle report first
	wakeRows     = 4096
	wakeBytes    = 8 << 20
)

// shares bound how many rows of some kinds are awake, give or take a round. Slow handlers and calls
// stay awake for long, and must not keep the other kinds waiting.
var shares = []struct {
	kinds []HeldKind
	most  int
}{
	{[]HeldKind{Calling}, 4096},
	{[]HeldKind{Timer, Occurring}, 8192},
	{[]HeldKind{Queued, Gap, Waiter, Carded, FollowUp, Rule}, 8192},
}

// Homes are the leases that an instance has on the commands topic, by partition.
type Homes map[int32]*Lease

// A Waker feeds held inputs to the executor when they come due.
type Waker struct {
	executor *Executor
	homes    func() Homes
	deliver  func(context.Context, []*Input) error
	nudge    chan struct{}

	mu    sync.Mutex
	awake map[envelope.ID]bool // delivered, and not yet done
	kinds map[HeldKind]int     // how many of each
}

// NewWaker returns a waker for the inputs whose homes the instance owns at each moment.
// Deliver takes them as it takes any input, not yet decoded.
func NewWaker(executor *Executor, homes func() Homes, deliver func(context.Context, []*Input) error) *Waker {
	return &Waker{executor: executor, homes: homes, deliver: deliver, nudge: make(chan struct{}, 1), awake: map[envelope.ID]bool{}, kinds: map[HeldKind]int{}}
}

// Run wakes inputs until ctx ends.
func (w *Waker) Run(ctx context.Context) {
	for ctx.Err() == nil {
		wait, nudge := wakeInterval, w.nudge
		if woken, err := w.Wake(ctx); err != nil && ctx.Err() == nil {
			w.executor.config.Log.Warn("cannot look for held inputs; trying again", "error", err)
			wait, nudge = 2*time.Second, nil
		} else if woken == wakeRows {
			continue
		}
		select {
		case <-nudge:
			time.Sleep(nudgeDelay)
		case <-time.After(wait):
		case <-ctx.Done():
		}
	}
}

// Nudge makes Run look at once.
func (w *Waker) Nudge() {
	select {
	case w.nudge <- struct{}{}:
	default:
	}
}

// Wake submits one round of due inputs, and returns how many.
func (w *Waker) Wake(ctx context.Context) (int, error) {
	w.mu.Lock()
	awake := slices.Collect(maps.Keys(w.awake))
	var full []HeldKind
	for _, share := range shares {
		count := 0
		for _, kind := range share.kinds {
			count += w.kinds[kind]
		}
		if count >= share.most {
			full = append(full, share.kinds...)
		}
	}
	w.mu.Unlock()
	homes := w.homes()
	if len(homes) == 0 {
		return 0, nil
	}
	partitions := slices.Collect(maps.Keys(homes))
	rows, err := w.executor.config.Store.Due(ctx, DueQuery{
		Now: w.executor.config.Now(), Topic: homes[partitions[0]].Topic, Partitions: partitions,
		Except: awake, ExceptKinds: full, Rows: wakeRows, Bytes: wakeBytes,
	})
	if err != nil {
		return 0, err
	}
	inputs := make([]*Input, len(rows))
	for i, row := range rows {
		inputs[i] = &Input{Lease: homes[row.Partition], Record: &row.Record, Woken: row.Held, Done: w.Keep(row.ID, row.Kind)}
	}
	return len(inputs), w.deliver(ctx, inputs)
}

// Keep leaves a row alone until done is called, as this instance is at work on it.
func (w *Waker) Keep(id envelope.ID, kind HeldKind) (done func(ExecutionReport)) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.awake[id] = true
	w.kinds[kind]++
	return func(ExecutionReport) {
		w.mu.Lock()
		defer w.mu.Unlock()
		delete(w.awake, id)
		w.kinds[kind]--
		w.Nudge() // what the row did may have made others due
	}
}
