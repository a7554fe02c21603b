package domain

import (
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/onceward/onceward/internal/decision"
	"github.com/onceward/onceward/pkg/envelope"
)

// An External is a command that acts outside Postgres: on a bank's API, or on a domain in another
// database. It is journaled before its call, stands alone in its batch, and its stream waits until
// it has settled.
//
// It is a [Caller], or else the processor's --external flag gives it an HTTP endpoint. It may be a
// [Reconciler] and [Idempotent], and have a Command's optional methods other than Transactional.
type External[S any] interface {
	// Settle records a definite answer, yes or no. The call has happened, so it cannot refuse: any
	// error parks the command, and only this step is tried again.
	Settle(*Stream[S], Answer) error
}

// A Caller makes an external command's call, off the executor's path.
type Caller interface {
	// Call returns [Yes] or [No]. Any error makes the outcome unknown, and nothing calls again,
	// unless it is one from [NotSent].
	Call(context.Context, Attempt) (Answer, error)
}

// A Reconciler settles an unknown outcome by asking. It must never send the command again.
type Reconciler interface {
	// Reconcile returns an error until it knows. "Never seen" is a no only if the other system
	// voids the key or enforces a deadline: a frozen instance may still send.
	Reconcile(context.Context, Attempt) (Answer, error)
}

// Idempotent lets recovery repeat a call that a crash left pending, under the same key. Without it
// the outcome becomes unknown.
//
// The first call may have succeeded. If the other system ignores the key, or has forgotten it by
// then, the customer pays twice. When unsure, write a Reconciler instead.
type Idempotent interface{ IdempotentOnKey() }

type (
	// An Attempt is one try at a call:
	//
	//	Key             string         // the same for every attempt: the other system's idempotency key
	//	ID              envelope.ID    // of this attempt
	//	Account, Stream string
	//	Payload         jsontext.Value // as it was sent
	Attempt = decision.Attempt
	// An Answer is the other system's definite word. Make one with [Yes] or [No], and read it with:
	//
	//	IsYes() bool
	//	Body    jsontext.Value    // the response, if any
	//	Error   *envelope.Problem // of a no: its Code and Message
	//	By, Why string            // if a reconciler or an operator gave it
	Answer = decision.Answer
)

// Yes is the answer that the other system has done it. The response, which may be nil, goes into
// the outcome if it is at most 64 KiB of JSON.
func Yes(response jsontext.Value) Answer { return Answer{Status: envelope.Committed, Body: response} }

// No is the answer that the other system has not done it and will not.
func No(code, message string) Answer {
	return Answer{Status: envelope.Rejected, Error: envelope.NewProblem(code, "", message)}
}

// NotSent marks the error of a call that provably had no effect: no byte was written, or it was
// turned away unread. The command is parked and tried again.
func NotSent(err error) error { return fmt.Errorf("%w: %w", decision.ErrNotSent, err) }

// Externals declares external commands by name.
type Externals[S any] map[string]External[S]

// AddTo implements [Part].
func (e Externals[S]) AddTo(d Domain) {
	kind := useKind[S](d)
	for _, name := range slices.Sorted(maps.Keys(e)) {
		external := &decision.External{Settle: func(command decision.Value, answer Answer, on *decision.View) error {
			return command.(External[S]).Settle(streamOf[S](on), answer)
		}}
		if _, ok := optional[Caller](d, e[name]); ok {
			external.Call = func(ctx context.Context, command decision.Value, a Attempt) (Answer, error) {
				return command.(Caller).Call(ctx, a)
			}
		}
		if _, ok := optional[Reconciler](d, e[name]); ok {
			external.Reconcile = func(ctx context.Context, command decision.Value, a Attempt) (Answer, error) {
				return command.(Reconciler).Reconcile(ctx, a)
			}
		}
		_, external.Idempotent = optional[Idempotent](d, e[name])
		t := addCommand(d, name, e[name], kind)
		t.External, t.Alone, t.Transactional = external, true, false
	}
}

// Call addresses an external command to the stream, for [Stream.Send].
func (r Ref[S]) Call(command External[S]) Call { return Call{Stream: string(r), Command: command} }
