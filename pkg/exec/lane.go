package exec

import (
	"context"
	"slices"

	"golang.org/x/sync/semaphore"
)

// The budget bounds a lane's inputs between Submit and their commit.
const (
	laneBudget    = 32 << 20
	inputOverhead = 1024
)

// Inputs wait in two lanes that share each bundle: records in the order of their offsets, and all
// else. Otherwise each step of a held input would wait behind a whole backlog.
const (
	offsetLane = iota
	promptLane
)

type lane struct {
	budget  *semaphore.Weighted
	waiting []*Input // to be decided; they belong to Run's goroutine
}

func (in *Input) lane() int {
	if in.Advance.To > 0 {
		return offsetLane
	}
	return promptLane
}

// Submit queues decoded inputs. Those that advance an offset keep their order, and so do the others.
// It blocks while the executor has enough to do.
func (e *Executor) Submit(ctx context.Context, inputs ...*Input) error {
	for len(inputs) > 0 {
		n, weight, lane := 0, int64(0), inputs[0].lane()
		for ; n < len(inputs) && weight < laneBudget/4 && inputs[n].lane() == lane; n++ {
			in := inputs[n]
			in.weight, in.alone = inputOverhead, in.alone || in.Effect != nil && in.Effect.Type.Transactional
			if in.Record != nil {
				in.weight = min(int64(in.Record.Original().Message("").Size())+inputOverhead/2, laneBudget/2)
			}
			weight += in.weight
		}
		budget := e.lanes[lane].budget
		if err := budget.Acquire(ctx, weight); err != nil {
			return err
		}
		select {
		case e.queue <- inputs[:n]:
			inputs = inputs[n:]
		case <-ctx.Done():
			budget.Release(weight)
			return ctx.Err()
		}
	}
	return nil
}

// Drain returns once everything submitted before it has committed or been dropped.
func (e *Executor) Drain(ctx context.Context) error {
	for i := range e.lanes {
		if err := e.lanes[i].budget.Acquire(ctx, laneBudget); err != nil {
			return err
		}
		e.lanes[i].budget.Release(laneBudget)
	}
	return nil
}

func (e *Executor) accept(inputs []*Input) {
	l := &e.lanes[inputs[0].lane()]
	l.waiting = append(l.waiting, inputs...)
}

func (e *Executor) waiting() int {
	return len(e.lanes[offsetLane].waiting) + len(e.lanes[promptLane].waiting)
}

// fronts returns the lanes' inputs, first those of the lane whose turn it is.
func (e *Executor) fronts() (first, second []*Input) {
	first, second = e.lanes[e.firstLane].waiting, e.lanes[1-e.firstLane].waiting
	if len(first) == 0 {
		return second, nil
	}
	return first, second
}

// peek returns the inputs for the next bundle. One that must be alone is.
func (e *Executor) peek() []*Input {
	first, second := e.fronts()
	if first[0].alone {
		return []*Input{first[0]}
	}
	together := func(inputs []*Input, limit int) []*Input {
		inputs = inputs[:min(len(inputs), limit)]
		if alone := slices.IndexFunc(inputs, func(in *Input) bool { return in.alone }); alone >= 0 {
			return inputs[:alone]
		}
		return inputs
	}
	first = together(first, e.limit-min(len(second), e.limit/2))
	return slices.Concat(first, together(second, e.limit-len(first)))
}

// take removes peeked inputs from their lanes.
func (e *Executor) take(inputs []*Input) {
	for _, in := range inputs {
		l := &e.lanes[in.lane()]
		l.waiting[0], l.waiting = nil, l.waiting[1:]
	}
}

// putBack returns the inputs of bundles that were dropped to the front of their lanes.
func (e *Executor) putBack(dropped []*flight) {
	var fronts [2][]*Input
	for _, f := range dropped {
		for _, in := range f.inputs {
			fronts[in.lane()] = append(fronts[in.lane()], in)
		}
	}
	for i, front := range fronts {
		e.lanes[i].waiting = append(front, e.lanes[i].waiting...)
	}
}
