package engine

import (
	"context"
	"sync"
	"time"

	"github.com/google/uuid"

	"github.com/onceward/onceward/pkg/envelope"
	"github.com/onceward/onceward/pkg/exec"
)

// An occurrence from Kafka holds up its partition's offset until it has been handled or has become
// slow: after slowAfter in its handler's own code, or after slowAtLast in all.
const (
	slowAfter  = 200 * time.Millisecond
	slowAtLast = 2 * time.Second
)

const shutdownWait = 30 * time.Second

// An arrival is a record of an occurrences topic, on its way to the executor in offset order.
type arrival struct {
	*exec.Input
	occurrence *Occurrence // nil if there is nothing to run
	at         time.Time
}

// A handlerGroup is the handlers that start together. They share one deadline, which costs far less than one each.
type handlerGroup struct {
	*Engine
	deadline context.Context
	cancel   context.CancelFunc
	running  sync.WaitGroup
}

func (e *Engine) newHandlerGroup() *handlerGroup {
	g := &handlerGroup{Engine: e}
	g.deadline, g.cancel = context.WithTimeout(e.ctx, handlerTimeout)
	return g
}

func (g *handlerGroup) run(handle func(context.Context)) {
	g.outside.add(1)
	g.running.Go(func() {
		defer g.outside.add(-1)
		handle(g.deadline)
	})
}

func (g *handlerGroup) close() {
	go func() {
		g.running.Wait()
		g.cancel()
	}()
}

// fireAll starts occurrences' handlers. A watch covers each up to its first effect, from where the
// executor's own takes over.
func (e *Engine) fireAll(ctx context.Context, inputs []*exec.Input) error {
	if len(inputs) == 0 {
		return nil
	}
	handlers := e.newHandlerGroup()
	defer handlers.close()
	watch := e.config.Suspects.Watch(e.ctx, inputs)
	var started []*arrival
	for _, in := range inputs {
		suspect, convicted := watch.Before(in)
		if convicted && in.Firing != nil && in.Firing.Handler != nil {
			in.Firing.Handler, in.Firing.Err = nil, exec.ErrFatal
		}
		a := &arrival{Input: in, at: time.Now()}
		if err := e.fire(ctx, a, handlers); err != nil {
			watch.End()
			return err
		}
		if started = append(started, a); suspect {
			a.awaitFirstEffect()
		}
	}
	if watch != nil {
		e.goOutside(func() {
			for _, a := range started {
				a.awaitFirstEffect()
			}
			watch.End()
		})
	}
	return nil
}

func (a *arrival) awaitFirstEffect() {
	if a.occurrence == nil {
		return
	}
	select {
	case <-a.occurrence.reached:
	case <-time.After(time.Until(a.at.Add(slowAtLast))):
	}
}

func (e *Engine) fire(ctx context.Context, a *arrival, handlers *handlerGroup) error {
	in := a.Input
	if in.Firing != nil && in.Firing.Handler != nil {
		if err := e.handlers.Acquire(ctx, 1); err != nil {
			return err
		}
		a.occurrence = e.newOccurrence(in)
		handlers.run(func(ctx context.Context) {
			if in.Woken != nil {
				defer e.settle(a)
			}
			defer e.handlers.Release(1)
			a.occurrence.handle(in.Traced(ctx))
		})
	}
	if in.Woken != nil && a.occurrence != nil {
		return nil
	}
	e.outside.add(1)
	select {
	case e.arrivals <- a:
		return nil
	case <-ctx.Done():
		e.outside.add(-1)
		return ctx.Err()
	}
}

// passOccurrences commits occurrences' results in the order of their offsets.
func (e *Engine) passOccurrences() {
	for {
		select {
		case a := <-e.arrivals:
			if a.occurrence == nil || a.endsInTime() {
				e.settle(a)
			} else {
				e.holdRunning(a)
			}
			e.outside.add(-1)
		case <-e.ctx.Done():
			return
		}
	}
}

func (a *arrival) endsInTime() bool {
	for {
		select {
		case <-a.occurrence.ended:
			return true
		default:
		}
		busy := a.occurrence.busySince.Load()
		if time.Since(a.at) > slowAtLast || busy != 0 && time.Since(time.Unix(0, busy)) > slowAfter {
			return false
		}
		select {
		case <-a.occurrence.ended:
		case <-time.After(slowAfter / 4):
		}
	}
}

// settle commits how a handler ended. Submit fails only when the engine stops, and then the
// occurrence is delivered again.
func (e *Engine) settle(a *arrival) {
	if o := a.occurrence; o != nil {
		<-o.ended
		a.Firing.Err, a.Firing.Effects = o.err, o.report()
	}
	_ = e.Submit(e.ctx, a.Input)
}

// holdRunning stores an occurrence whose handler is still running. Its home is one of this
// instance's, so that it is delivered again only if the instance goes.
func (e *Engine) holdRunning(a *arrival) {
	home, due := int32(0), e.config.Now().Add(handlerTimeout)
	for partition := range e.homes() {
		home, due = partition, e.config.Now()
	}
	if a.Firing.Kind == envelope.Shutdown && a.Record.Source.Topic == "" {
		due = e.config.Now().Add(shutdownWait) // the home is about to move, while the handler goes on here
	}
	hold := a.Hold(home, due)
	a.Done = e.Waker.Keep(a.Firing.Row, exec.Occurring)
	hold.Done = func(exec.ExecutionReport) {
		go func() {
			defer e.outside.add(-1)
			e.settle(a)
		}()
	}
	e.outside.add(1)
	_ = e.Submit(e.ctx, hold)
}

// StartRules makes sure that every clock rule has its cursor.
func (e *Engine) StartRules(ctx context.Context) error {
	for name, trigger := range e.config.Catalog.Triggers {
		if trigger.Kind == envelope.Schedule {
			if err := e.Submit(ctx, &exec.Input{Rule: name}); err != nil {
				return err
			}
		}
	}
	return nil
}

// Announce raises the occurrences of this process's startup or shutdown, and runs them here.
func (e *Engine) Announce(ctx context.Context, kind envelope.OccurrenceKind) error {
	handlers := e.newHandlerGroup()
	defer handlers.close()
	for _, trigger := range e.config.Catalog.Triggers {
		if trigger.Kind != kind {
			continue
		}
		now := e.config.Now().UTC()
		row, err := e.Raise(trigger, uuid.New(), now, now)
		if err != nil {
			return err
		}
		in := &exec.Input{Record: &row.Record, Woken: row}
		e.Decode(in)
		a := &arrival{Input: in}
		if in.Firing.Handler != nil {
			a.occurrence = e.newOccurrence(in)
			handlers.run(a.occurrence.handle)
		}
		e.holdRunning(a)
	}
	return ctx.Err()
}
