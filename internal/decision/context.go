package decision

import (
	"context"
	"errors"
	"sync"
)

// The programming errors. Each fails its unit even if the handler swallows it.
var (
	ErrNestedExecute    = errors.New("an effect cannot be executed inside a command or a projection")
	ErrEarlyCommit      = errors.New("a handler or a projection cannot end the transaction that it runs in")
	ErrCompleteInEffect = errors.New("an effect cannot complete a stream")
	ErrAppendInEffect   = errors.New("an effect cannot append directly, outside its unit of work")
)

// A Frame is users' code that is running inside a bundle: a command, or a projection.
type Frame struct {
	mu    sync.Mutex
	unit  *Unit // nil for a projection
	ended bool
	fault error
}

type frameKey struct{}

// Enter returns the context for code that runs inside a bundle until Leave.
func Enter(ctx context.Context, unit *Unit) (context.Context, *Frame) {
	f := &Frame{unit: unit}
	return context.WithValue(ctx, frameKey{}, f), f
}

// Leave returns the first programming error that the code made.
func (f *Frame) Leave() error {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.ended = true
	return f.fault
}

// Misuse reports whether ctx is that of code inside a bundle, and if so fails that code with err.
func Misuse(ctx context.Context, err error) bool {
	f, _ := ctx.Value(frameKey{}).(*Frame)
	if f == nil {
		return false
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.fault == nil && !f.ended {
		f.fault = err
	}
	return !f.ended
}

// UnitOf returns the unit that is running in ctx, or nil.
func UnitOf(ctx context.Context) *Unit {
	f, _ := ctx.Value(frameKey{}).(*Frame)
	if f == nil {
		return nil
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.ended {
		return nil
	}
	return f.unit
}

// An Appender commits events on their own.
type Appender func(context.Context, Facts) error

type appenderKey struct{}

// WithAppender returns a context in which Append works outside a command.
func WithAppender(ctx context.Context, appender Appender) context.Context {
	return context.WithValue(ctx, appenderKey{}, appender)
}

// Append adds events that do not depend on how a unit of work ends.
func Append(ctx context.Context, facts Facts) error {
	if u := UnitOf(ctx); u != nil && u.Effect {
		return u.Fail(ErrAppendInEffect)
	} else if u != nil {
		return u.append(facts)
	}
	if appender, ok := ctx.Value(appenderKey{}).(Appender); ok {
		return appender(ctx, facts)
	}
	return errors.New("appending needs the context of a command or of an occurrence's handler")
}
