package engine

import (
	"cmp"
	"context"
	"fmt"
	"strconv"
	"time"

	"github.com/onceward/onceward/internal/decision"
	"github.com/onceward/onceward/pkg/exec"
)

// call takes a woken external command through its steps: journal, call, settle. Wherever it is cut
// short, the row comes due again and the executor works out from the journal what is safe.
func (e *Engine) call(woken *exec.Input) {
	defer woken.Done(exec.ExecutionReport{})
	if woken.Span != nil {
		defer woken.Span.End() // if no answer's commit has
	}
	if e.calls.Acquire(e.ctx, 1) != nil {
		return
	}
	defer e.calls.Release(1)
	select {
	case <-e.stopping:
		return
	default:
	}

	begin := *woken
	begin.Call, begin.Span = new(exec.CallStep), nil
	report, err := e.commit(e.ctx, &begin)
	if err != nil || report.Call == nil {
		return
	}
	order := report.Call
	step := &exec.CallStep{Attempt: order.Attempt.ID}
	if step.Answer, step.Err = e.ask(woken.Traced(e.ctx), order); step.Err != nil {
		step.Answer = decision.Answer{}
	}
	if step.Answer = step.Answer.Storable(); order.Reconcile {
		if step.Answer.By = "reconciler"; !step.Answer.IsDefinite() {
			e.config.Log.Info("an outcome is still unknown", "attempt_id", step.Attempt, "error", step.Err)
			return
		}
	}
	// The answer needs no lease: it is true whoever owns the partition by now.
	reply := *woken
	reply.Lease, reply.Call = nil, step
	_, _ = e.commit(e.ctx, &reply) // if the engine stops first, the outcome becomes unknown
}

func (e *Engine) ask(ctx context.Context, order *exec.CallOrder) (answer decision.Answer, err error) {
	if !order.Reconcile {
		if err := e.awaitPublished(order); err != nil {
			return answer, fmt.Errorf("%w: %w: the pending entry was not published in time", decision.ErrNotSent, decision.ErrNotNow)
		}
	}
	ctx, cancel := context.WithTimeout(ctx, e.config.CallTimeout)
	defer cancel()
	defer decision.Recover(&err)
	return order.Ask(ctx, order.Command, order.Attempt)
}

// awaitPublished makes sure that a database which loses the pending entry will be noticed. The
// calls of one bundle share the wait.
func (e *Engine) awaitPublished(order *exec.CallOrder) error {
	ctx, cancel := context.WithTimeout(e.ctx, order.StartBy.Sub(e.config.Now()))
	defer cancel()
	_, err, _ := e.shipping.Do(strconv.FormatInt(order.BundleID, 10), func() (any, error) {
		for wait := 2 * time.Millisecond; ; wait = min(wait+wait/2, 100*time.Millisecond) {
			if published, _ := e.config.Store.Published(ctx, order.BundleID, order.Key); published { // an error is waited out
				return nil, nil
			}
			select {
			case <-time.After(wait):
			case <-ctx.Done():
				return nil, ctx.Err()
			}
		}
	})
	return cmp.Or(err, ctx.Err())
}
