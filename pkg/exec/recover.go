package exec

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"
)

// recover drops a failed bundle, every later one and all cached state, so that their inputs are
// decided again from what the store holds.
func (e *Executor) recover(ctx context.Context, failed *flight) {
	for _, f := range e.flights {
		<-f.done
	}
	for len(e.flights) > 0 && e.flights[0].err == nil {
		e.retire()
	}
	if len(e.flights) > 0 {
		failed = e.flights[0] // what came later may have failed only because of it
	}
	e.putBack(e.flights)
	e.flights = nil
	e.cache.clear()

	if ctx.Err() != nil || errors.Is(failed.err, errNotAlone) {
		return
	}
	if e.config.Observer != nil {
		e.config.Observer.Failed(failed.err)
	}
	switch err := failed.err; {
	case errors.Is(err, ErrConflict):
		e.config.Log.Debug("deciding a bundle again", "inputs", len(failed.inputs), "cause", err)
		e.novelty.doubted = e.novelty.doubted || failed.unchecked
		if failed.tx != nil && !failed.learned {
			e.limit = max(1, len(failed.inputs)/2)
		}
		if e.locked = lockedBundles; failed.tx != nil && len(failed.inputs) == 1 && !failed.learned {
			e.pause(ctx, err) // users' SQL may be losing the same race again and again
		}
	case errors.Is(err, ErrUnstorable) && len(failed.inputs) > 1:
		e.limit = len(failed.inputs) / 2
	case errors.Is(err, ErrUnstorable) && failed.inputs[0].units > 0:
		in := failed.inputs[0] // a turn backs off batch by batch, until those before the guilty one commit
		in.blame, in.spared, e.limit = err, in.units-1, 1
	default:
		e.limit = max(1, len(failed.inputs)/2) // in case it was too large to commit in time
		for err != nil && ctx.Err() == nil {
			e.pause(ctx, err)
			err = e.reread(ctx)
		}
	}
}

// pause waits out a failure of the store, longer each time.
func (e *Executor) pause(ctx context.Context, cause error) {
	wait := min(10*time.Millisecond<<min(e.outages, 8), 2*time.Second)
	e.outages++
	if !errors.Is(cause, ErrFenced) && (!errors.Is(cause, ErrConflict) || e.outages > 3) {
		e.config.Log.Warn("cannot commit; nothing is lost, trying again", "error", cause, "in", wait)
	}
	select {
	case <-time.After(wait):
	case <-ctx.Done():
	}
}

// reread learns from the offsets which inputs committed after all, and which leases are lost.
func (e *Executor) reread(ctx context.Context) error {
	if e.config.Verify != nil {
		if err := e.config.Verify(ctx); err != nil {
			return err
		}
	}
	inputs := map[*Lease][]*Input{}
	partitions := map[Partition]bool{}
	for _, in := range slices.Concat(e.lanes[offsetLane].waiting, e.lanes[promptLane].waiting) {
		if in.Lease != nil && !in.dropped() {
			inputs[in.Lease] = append(inputs[in.Lease], in)
			partitions[in.Lease.Partition] = true
		}
	}
	positions, err := e.config.Store.Positions(ctx, slices.Collect(maps.Keys(partitions)))
	if err != nil {
		return err
	}
	for lease, inputs := range inputs {
		at := slices.IndexFunc(positions, func(p Position) bool { return p.Partition == lease.Partition && p.Epoch == lease.Epoch })
		if at < 0 {
			lease.End(ErrFenced)
			continue
		}
		next := positions[at].Next
		if next != lease.Next() && !slices.ContainsFunc(inputs, func(in *Input) bool { return in.Advance.To == next }) {
			lease.End(ErrFenced) // the store has lost commits
			continue
		}
		lease.next.Store(next)
		for _, in := range inputs {
			in.landed = in.Advance.To > 0 && in.Advance.To <= next
		}
	}
	return nil
}
