// Package lab is a domain for Onceward's own tests. Its commands and occurrences run whatever
// closure a test has registered, so a handler stands next to the assertions about it.
package lab

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/onceward/onceward/pkg/domain"
	"github.com/onceward/onceward/pkg/occurrence"
)

// Notices is the domain's own topic.
const Notices domain.Topic[string] = "lab.notices"

// Domain returns the lab, with further parts.
func Domain(parts ...domain.Part) domain.Domain {
	return domain.New("lab", append([]domain.Part{
		domain.Commands[State]{"add": Add{}, "run": Run{}, "guarded": Guarded{}, "careful": Careful{}, "sql": SQL{}},
		domain.Externals[State]{"call": Call{}, "safe_call": SafeCall{}, "askable_call": AskableCall{}},
		domain.Events[State]{"added": Added{}},
		occurrence.Handlers{"happen": Happen{}},
		Notices,
	}, parts...)...)
}

type (
	// Stream is a stream of the lab.
	Stream = domain.Stream[State]
	// Ref names one.
	Ref = domain.Ref[State]
)

// State has a map and a slice, which a careless copy would share.
type State struct {
	Sum   int            `json:"sum"`
	Tags  map[string]int `json:"tags,omitempty"`
	Order []int          `json:"order,omitempty"`
}

// Added is the only event.
type Added struct {
	N   int    `json:"n"`
	Tag string `json:"tag,omitzero"`
}

// Apply implements domain.Event.
func (e Added) Apply(s *State) {
	s.Sum += e.N
	if s.Order = append(s.Order, e.N); len(s.Order) > 16 {
		s.Order = s.Order[1:]
	}
	if e.Tag != "" && len(e.Tag) < 100 {
		if s.Tags == nil {
			s.Tags = map[string]int{}
		}
		s.Tags[e.Tag]++
	}
}

// Add emits Added.
type Add struct {
	N   int    `json:"n"`
	Tag string `json:"tag,omitzero"`
}

// Validate refuses 13.
func (c Add) Validate() error {
	if c.N == 13 {
		return fmt.Errorf("13 is unlucky, and so is %s", c.Tag)
	}
	return nil
}

// Decide implements domain.Command.
func (c Add) Decide(s *Stream) error { return s.Emit(Added(c)) }

// A Hook names a closure in a payload.
type Hook[F any] struct {
	ID int64 `json:"hook"`
}

var (
	hooks    sync.Map
	lastHook atomic.Int64
)

func hook[F any](f F) Hook[F] {
	id := lastHook.Add(1)
	hooks.Store(id, f)
	return Hook[F]{id}
}

func (h Hook[F]) closure() F {
	f, _ := hooks.Load(h.ID)
	return f.(F)
}

// Run is a command that is a closure.
type Run struct{ Hook[func(*Stream) error] }

// Do returns the command that runs decide.
func Do(decide func(*Stream) error) Run { return Run{hook(decide)} }

// Decide implements domain.Command.
func (c Run) Decide(s *Stream) error { return c.closure()(s) }

// Guarded needs the role "admin".
type Guarded struct{ Add }

// Role is the role that it needs.
func (Guarded) Role() string { return "admin" }

// Careful insists on a revision.
type Careful struct{ Add }

// RequiresRevision marks it.
func (Careful) RequiresRevision() {}

// SQL is a transactional Run.
type SQL struct{ Run }

// Transactional marks it.
func (SQL) Transactional() {}

// Happen is an occurrence whose handler is a closure.
type Happen struct {
	Hook[func(context.Context, *occurrence.Occurrence) error]
}

// On returns the occurrence that runs handle.
func On(handle func(context.Context, *occurrence.Occurrence) error) Happen {
	return Happen{hook(handle)}
}

// Handle implements occurrence.Handler.
func (h Happen) Handle(ctx context.Context, o *occurrence.Occurrence) error {
	return h.closure()(ctx, o)
}

// A Bank is the other side of an external command.
type Bank struct {
	Call, Reconcile func(context.Context, domain.Attempt) (domain.Answer, error)
	Settle          func(*Stream, domain.Answer) error // if nil, a yes adds 100
}

// Call is an external command.
type Call struct{ Hook[Bank] }

// Calling returns the command that calls bank.
func Calling(bank Bank) Call { return Call{hook(bank)} }

// Call implements domain.Caller.
func (c Call) Call(ctx context.Context, a domain.Attempt) (domain.Answer, error) {
	return c.closure().Call(ctx, a)
}

// Settle implements domain.External.
func (c Call) Settle(s *Stream, answer domain.Answer) error {
	if settle := c.closure().Settle; settle != nil {
		return settle(s, answer)
	}
	if answer.IsYes() {
		return s.Emit(Added{N: 100})
	}
	return nil
}

type call = Call // embedded under this name, its method Call is not hidden by the field

// SafeCall is idempotent on its key.
type SafeCall struct{ call }

// Safe declares the call idempotent.
func (c Call) Safe() SafeCall { return SafeCall{c} }

// IdempotentOnKey implements domain.Idempotent.
func (SafeCall) IdempotentOnKey() {}

// AskableCall has a reconciler.
type AskableCall struct{ call }

// Askable gives the call its bank's reconciler.
func (c Call) Askable() AskableCall { return AskableCall{c} }

// Reconcile implements domain.Reconciler.
func (c AskableCall) Reconcile(ctx context.Context, a domain.Attempt) (domain.Answer, error) {
	return c.closure().Reconcile(ctx, a)
}

// A Switch makes handlers fail until it is mended.
type Switch struct {
	mended atomic.Bool
	Tries  atomic.Int32
}

// Mend makes Err nil from now on.
func (s *Switch) Mend() { s.mended.Store(true) }

// Err counts a try.
func (s *Switch) Err() error {
	if s.Tries.Add(1); s.mended.Load() {
		return nil
	}
	return fmt.Errorf("broken \x00%s", strings.Repeat("!", 5000))
}

// Add returns a command that adds n, and then fails unless the switch is mended.
func (s *Switch) Add(n int) Run {
	return Do(func(stream *Stream) error { return errors.Join(stream.Emit(Added{N: n}), s.Err()) })
}
