package domain

import (
	"context"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/onceward/onceward/internal/decision"
)

// A Stream is one stream within a decision. It is valid until Decide returns.
type Stream[S any] struct {
	// State includes the events that this decision has emitted so far. For a stream that does
	// not exist it is the zero value.
	State S

	view *decision.View
}

// A Scope is the decision that a stream belongs to. Every *Stream is one.
type Scope interface{ unit() *decision.Unit }

func (s *Stream[S]) unit() *decision.Unit { return s.view.Unit }

// Emit appends events and applies them to State. If it returns an error the decision cannot
// commit, even if the handler ignores it.
func (s *Stream[S]) Emit(events ...Event[S]) error {
	for _, event := range events {
		if err := s.view.Emit(event); err != nil {
			return err
		}
	}
	return nil
}

// Run validates and decides a nested command on this stream, in the same unit and under the same
// key; its type joins the causation of its events. If it returns an error, what it did is undone
// and the caller may go on. Its role is not checked: only the outer command's is.
func (s *Stream[S]) Run(command Command[S]) error { return s.view.Nest(command) }

// Claim makes this stream the one holder, within its account, of a value such as an e-mail
// address. If another stream holds it, Claim returns the refusal already_claimed.
func (s *Stream[S]) Claim(scope, value string) error { return s.view.Claim(scope, value) }

// Release frees a value if this stream holds it.
func (s *Stream[S]) Release(scope, value string) error { return s.view.Release(scope, value) }

// Send has a command run after this decision has committed, as a unit of its own, once. It returns
// the follow-up's key, which derives from this command's. Its role is not checked.
func (s *Stream[S]) Send(call Call) (key string, err error) { return s.unit().Send(call) }

// A Card asks a person to confirm a command:
//
//	Summary     string        // for whoever answers
//	Role        string        // that the answer needs, if any
//	SecondActor bool          // the answer must name an actor other than the requester
//	Life        time.Duration // 24 hours if zero
type Card = decision.Card

// Confirm returns nil if this very card has been confirmed, at the stream's present revision.
// Otherwise it returns an error for Decide to return: the decision is discarded, the card is
// opened on the batch's stream, and the batch is decided again once it is confirmed.
func (s *Stream[S]) Confirm(card Card) error { return s.unit().Confirm(card) }

// Complete closes the stream for good: any later event on it is refused with stream_completed.
// An occurrence's effect must not call it.
func (s *Stream[S]) Complete() error { return s.view.Complete() }

// Append adds events outside the unit of work. With a command's context they stay even if the
// batch is refused, as a note of a failed attempt should. With the context of an occurrence's
// handler they commit at once, and again on every delivery. An effect must not call it.
func Append(ctx context.Context, facts Facts) error { return decision.Append(ctx, facts) }

// Respond puts a value of up to 64 KiB of JSON into the command's outcome, and into every replay.
func Respond[T any](in Scope, response T) error { return in.unit().Respond(response) }

// Ref returns the stream's name.
func (s *Stream[S]) Ref() Ref[S] { return Ref[S](s.view.Name) }

// Revision returns the stream's revision before this decision: 0 if it did not exist.
func (s *Stream[S]) Revision() int64 { return s.view.Base.Revision }

// Account returns the tenant. Every stream of a decision belongs to it.
func (s *Stream[S]) Account() string { return s.unit().Account }

// Actor returns who sent the command, in the producer's word.
func (s *Stream[S]) Actor() string { return s.unit().Actor }

// Key returns the command's idempotency key.
func (s *Stream[S]) Key() string { return s.unit().Key }

// Metadata returns the record's metadata, or nil.
func (s *Stream[S]) Metadata() jsontext.Value { return s.unit().Metadata.Clone() }

// Now returns the time that the decision's events get.
func (s *Stream[S]) Now() time.Time { return s.unit().Now }

// NewID returns a UUID that is new on each call, and the same whenever this command is decided.
func (s *Stream[S]) NewID() string { return s.unit().NewID().String() }

// Context returns a context that ends when the processor stops.
func (s *Stream[S]) Context() context.Context { return s.unit().Context() }
