package decision

import (
	"context"
	"errors"
	"fmt"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/onceward/onceward/pkg/envelope"
)

// An Attempt is one try at an external call.
type Attempt struct {
	// Key is the same for every attempt at one command, and differs between accounts. Give it to
	// the other system as its idempotency key.
	Key             string
	ID              envelope.ID
	Account, Stream string
	Payload         jsontext.Value
}

// An Answer is the other system's definite word. The zero value is none.
type Answer struct {
	Status envelope.Status   `json:"outcome"` // committed for yes, rejected for no
	Error  *envelope.Problem `json:"error,omitzero"`
	Body   jsontext.Value    `json:"response,omitzero"`
	By     string            `json:"by,omitzero"` // the reconciler or the operator, if it did not come from the call
	Why    string            `json:"why,omitzero"`
}

// IsYes reports whether the other system did what it was asked.
func (a Answer) IsYes() bool { return a.Status == envelope.Committed }

// IsDefinite reports whether the answer is yes or no.
func (a Answer) IsDefinite() bool { return a.IsYes() || a.Status == envelope.Rejected }

// Storable returns the answer without a body that could not be stored. The verdict must never be lost over it.
func (a Answer) Storable() Answer {
	body, err := Encode(a.Body)
	if a.Body = body; err != nil || len(body) > maxResponseBytes || body.Kind() == 'n' || envelope.TooDeep(body) {
		a.Body = nil
	}
	a.By, a.Why = envelope.Clip(a.By, 256), envelope.Clip(a.Why, 4000)
	if a.Error != nil {
		a.Error = envelope.NewProblem(a.Error.Code, a.Error.Member, a.Error.Message)
	}
	return a
}

// ErrNotSent marks the error of a call that provably had no effect.
var ErrNotSent = errors.New("the call had no effect")

// An Ask puts a question to the other system.
type Ask func(ctx context.Context, command Value, attempt Attempt) (Answer, error)

// An Endpoint is how an external command reaches the other system.
type Endpoint struct {
	Call       Ask
	Reconcile  Ask // may be nil
	Idempotent bool
}

// An External is the part of a command type that acts outside Postgres.
type External struct {
	Endpoint
	Settle func(command Value, answer Answer, on *View) error
}

// Bind gives an external command its endpoint. A type that no domain declares is added: it takes
// any payload, runs on any stream, and notes its success with an event that changes no state.
func (c *Catalog) Bind(name string, endpoint Endpoint) error {
	t := c.commands[name]
	switch {
	case t == nil:
		raw, err := NewType(name, jsontext.Value(nil))
		if err != nil {
			return err
		}
		succeeded := &EventType{Type: Type{Name: name + ".succeeded"}}
		t = &CommandType{Type: raw, Alone: true, External: &External{Settle: func(_ Value, answer Answer, on *View) error {
			if !answer.IsYes() {
				return nil
			}
			return on.emit(succeeded, struct {
				Response jsontext.Value `json:"response,omitzero"`
			}{answer.Body}, false)
		}}}
		c.commands[name] = t
	case t.External == nil || t.External.Call != nil:
		return fmt.Errorf("%s is a command that a domain handles itself", name)
	}
	if endpoint.Idempotent = endpoint.Idempotent || t.External.Idempotent; endpoint.Reconcile == nil {
		endpoint.Reconcile = t.External.Reconcile
	}
	t.External = &External{Endpoint: endpoint, Settle: t.External.Settle}
	return nil
}

// Settle runs an external command's settle step, which cannot refuse: the call has happened.
func (u *Unit) Settle(key string, id envelope.ID, stream string, t *CommandType, command Value, answer Answer) error {
	u.Settling = true
	err := u.run(0, key, id, stream, t, func(on *View) error { return t.External.Settle(t.Copy(command), answer, on) })
	if Refusals(err) != nil {
		return errors.New("a settle step cannot refuse: " + err.Error())
	}
	return err
}

// Stub is Bind for a test: it also takes the place of a type's own Call.
func (c *Catalog) Stub(name string, call Ask) error {
	if t := c.commands[name]; t != nil && t.External != nil {
		t.External = new(*t.External)
		t.External.Call = nil
	}
	return c.Bind(name, Endpoint{Call: call})
}
