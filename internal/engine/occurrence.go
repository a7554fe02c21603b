package engine

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/google/uuid"

	"github.com/onceward/onceward/internal/decision"
	"github.com/onceward/onceward/pkg/envelope"
	"github.com/onceward/onceward/pkg/exec"
	"github.com/onceward/onceward/pkg/receipt"
)

const handlerTimeout = 5 * time.Minute

// Why Execute can refuse to start.
var (
	ErrNamespaceMismatch          = errors.New("the namespace's account does not map back to it")
	ErrEffectReceiptsNotSupported = errors.New("the store does not advertise " + receipt.Capability)
)

var errExited = errors.New("the handler's goroutine exited")

// A Handler is an occurrence's payload, with the code that handles it.
type Handler interface {
	// Handle returns nil once the occurrence is dealt with. After an error it is called again,
	// with a growing wait, and it may be called again even without one.
	Handle(ctx context.Context, o *Occurrence) error
}

// An Occurrence is one delivery of work that no one requested. Changing its fields has no effect.
type Occurrence struct {
	ID                 string
	Namespace, Account string
	Kind               envelope.OccurrenceKind
	TriggerID          string
	RecordedAt, DueAt  time.Time
	Attempt            int // from 1

	engine    *Engine
	lease     *exec.Lease
	trace     []envelope.Header
	firing    exec.Firing // a copy: the input's own changes when it is held
	ended     chan struct{}
	reached   chan struct{} // closed at its first effect, or its end
	reach     sync.Once
	err       error
	busySince atomic.Int64 // in Unix nanoseconds; 0 until it starts, and while it waits for a commit

	mu            sync.Mutex
	correlationID string
	effects       []envelope.Effect
}

func (e *Engine) newOccurrence(in *exec.Input) *Occurrence {
	f := in.Firing
	return &Occurrence{
		ID: f.ID, Namespace: f.Namespace, Account: f.Account, Kind: f.Kind, TriggerID: f.TriggerID,
		RecordedAt: f.RecordedAt, DueAt: f.DueAt, Attempt: int(f.Attempt),
		engine: e, lease: in.Lease, trace: in.Trace, firing: *f, ended: make(chan struct{}), reached: make(chan struct{}), correlationID: uuid.NewString(),
	}
}

// EffectKey returns the key of the effect with this name. Two attempts can both be inside a handler,
// so pass it to any outside system as its idempotency key.
func (o *Occurrence) EffectKey(name string) string { return o.key(name).String() }

func (o *Occurrence) key(name string) envelope.ID {
	return receipt.Key(o.firing.Account, o.firing.ID, name)
}

func (o *Occurrence) handle(ctx context.Context) {
	defer close(o.ended)
	defer o.reach.Do(func() { close(o.reached) })
	defer decision.Recover(&o.err)
	o.busySince.Store(time.Now().UnixNano())
	o.err = errExited
	o.err = o.firing.Handler.(Handler).Handle(decision.WithAppender(ctx, o.append), o)
}

func (o *Occurrence) report() []envelope.Effect {
	o.mu.Lock()
	defer o.mu.Unlock()
	return slices.Clone(o.effects)
}

// Execute is occurrence.Execute.
func Execute(ctx context.Context, call decision.Call, o *Occurrence, name string, roles []string) (result receipt.Result, err error) {
	result.Disposition = receipt.Failed
	if decision.Misuse(ctx, decision.ErrNestedExecute) {
		return result, decision.ErrNestedExecute
	}
	if o == nil || o.engine == nil {
		return result, errors.New("an effect needs the occurrence that its handler was given")
	}
	if problem := envelope.CheckName("", name); problem != nil {
		return result, fmt.Errorf("an effect's name %w", problem)
	}
	result.Key = o.key(name)
	defer func() {
		o.mu.Lock()
		defer o.mu.Unlock()
		o.effects = append(o.effects, envelope.Effect{Name: name, Key: result.Key, Disposition: string(result.Disposition), Outcome: string(result.Outcome)})
	}()

	config := o.engine.config
	if store, ok := config.Store.(exec.Capable); !ok || !slices.Contains(store.Capabilities(), receipt.Capability) {
		return result, ErrEffectReceiptsNotSupported
	}
	if back := config.Namespaces.Namespace(o.firing.Account); back != o.firing.Namespace {
		return result, fmt.Errorf("%w: %q leads to account %q, which belongs to %q", ErrNamespaceMismatch, o.firing.Namespace, o.firing.Account, back)
	}
	t, err := config.Catalog.CommandOf(call.Command)
	if err != nil {
		return result, err
	}
	call.Command = t.Copy(call.Command)
	report, err := o.commit(ctx, &exec.Effect{Key: result.Key, Type: t, Call: call, Streams: t.Streams(call.Command), Roles: slices.Clone(roles)})
	if err != nil {
		return result, fmt.Errorf("effect %s: %w", name, err)
	}
	return report.Effect, nil
}

func (o *Occurrence) append(ctx context.Context, facts decision.Facts) error {
	t, err := o.engine.config.Catalog.Appending(facts)
	if err == nil {
		_, err = o.commit(ctx, &exec.Effect{Key: uuid.New(), Type: t, Call: decision.Call{Stream: facts.Stream, Command: facts}, Direct: true})
	}
	return err
}

func (o *Occurrence) commit(ctx context.Context, effect *exec.Effect) (exec.ExecutionReport, error) {
	if problem := envelope.CheckName("", effect.Call.Stream); problem != nil {
		return exec.ExecutionReport{}, fmt.Errorf("a stream's name %w", problem)
	}
	if err := ctx.Err(); err != nil {
		return exec.ExecutionReport{}, err
	}
	effect.Firing, effect.CorrelationID = &o.firing, o.correlationID
	o.reach.Do(func() { close(o.reached) })
	o.busySince.Store(0)
	defer func() { o.busySince.Store(time.Now().UnixNano()) }()
	report, err := o.engine.commit(ctx, &exec.Input{Lease: o.lease, Trace: o.trace, Effect: effect})
	switch {
	case err != nil: // the commit took too long, which is the store's doing
		return report, fmt.Errorf("%w: %w", decision.ErrNotNow, err)
	case report.Dropped:
		return report, exec.ErrFenced
	}
	return report, report.Err
}
