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
	wakeInterval = 100 * time.Millisecond
	maxAwake     = 8192
	wakeRows     = 4096
	wakeBytes    = 8 << 20
)

// Homes are the leases that an instance has on the commands topic, by partition.
type Homes map[int32]*Lease

// A Waker feeds held inputs to the executor when they come due.
type Waker struct {
	executor *Executor
	homes    func() Homes
	nudge    chan struct{}

	mu    sync.Mutex
	awake map[envelope.ID]bool // submitted, and not yet done
}

// NewWaker returns a waker for the inputs whose homes the instance owns at each moment.
func NewWaker(executor *Executor, homes func() Homes) *Waker {
	return &Waker{executor: executor, homes: homes, nudge: make(chan struct{}, 1), awake: map[envelope.ID]bool{}}
}

// Run wakes inputs until ctx ends.
func (w *Waker) Run(ctx context.Context) {
	for ctx.Err() == nil {
		wait := wakeInterval
		if _, err := w.Wake(ctx); err != nil && ctx.Err() == nil {
			w.executor.config.Log.Warn("cannot look for held inputs; trying again", "error", err)
			wait = 2 * time.Second
		}
		select {
		case <-w.nudge:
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
	w.mu.Unlock()
	homes := w.homes()
	if len(homes) == 0 || len(awake)+wakeRows > maxAwake {
		return 0, nil
	}
	partitions := slices.Collect(maps.Keys(homes))
	rows, err := w.executor.config.Store.Due(ctx, DueQuery{
		Now: w.executor.config.Now(), Topic: homes[partitions[0]].Topic, Partitions: partitions,
		Except: awake, Rows: wakeRows, Bytes: wakeBytes,
	})
	if err != nil {
		return 0, err
	}
	inputs := make([]*Input, len(rows))
	w.mu.Lock()
	for i, row := range rows {
		w.awake[row.ID] = true
		inputs[i] = &Input{Lease: homes[row.Partition], Record: &row.Record, Woken: row.Held, Done: func(ExecutionReport) { w.asleep(row.ID) }}
	}
	w.mu.Unlock()
	for _, in := range inputs {
		w.executor.Decode(in)
	}
	return len(inputs), w.executor.Submit(ctx, inputs...)
}

func (w *Waker) asleep(id envelope.ID) {
	w.mu.Lock()
	defer w.mu.Unlock()
	delete(w.awake, id)
	if len(w.awake)%wakeRows == 0 {
		w.Nudge()
	}
}
