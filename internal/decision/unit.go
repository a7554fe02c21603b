package decision

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/onceward/onceward/pkg/envelope"
)

// A World is where a unit reads. It remembers what was read, to guard it at commit.
type World interface {
	// Open returns a stream of the unit's account, with its State loaded unless kind is nil.
	Open(account, name string, kind *Kind) (*Base, error)
	// Holder returns the stream that holds a claim, or "".
	Holder(account, claim string) (string, error)
}

// A Base is a stream as it stands before a unit. Nothing that a handler does can change it.
type Base struct {
	Revision  int64
	Completed bool
	State     State

	view *View // in the unit that is running
}

// A Request is who asked for a unit, and when.
type Request struct {
	Account, Actor, CorrelationID string
	Metadata                      jsontext.Value
	Now                           time.Time

	Effect        bool          // it is an occurrence's
	Confirmed     []envelope.ID // the questions that cards have confirmed, at the stream's present revision
	Settling      bool          // an external call
	Transactional bool
}

// A Unit is one batch's decision: handlers work on copies, and what they do is only listed in
// Writes, so that throwing the unit away leaves nothing behind.
type Unit struct {
	Request
	Writes
	Views []*View // every stream that was opened

	Key       string // of the command that is running
	CommandID envelope.ID

	ctx       context.Context
	inside    context.Context // for handlers; made when one asks
	frame     *Frame
	catalog   *Catalog
	world     World
	command   int      // its place in the batch
	nested    []string // the types of the nested commands that are running
	ids       int
	questions int
	fault     error
}

// Writes is what a unit will do if it commits. The lists only grow, so a copy is a savepoint.
type Writes struct {
	Events    []Event
	Claims    []Claim
	Messages  []envelope.Message
	Responses []Response
	Timers    []Timer
	FollowUps []FollowUp
	Completed []*View
}

// An Event is an event that a unit emitted.
type Event struct {
	View    *View
	Index   int32 // among its stream's
	Type    *EventType
	Value   Value
	Payload jsontext.Value
	Command int
	Nested  []string
	Direct  bool // it stays if the unit is refused
}

// A Claim gives a unique value to a stream, or frees it if Holder is empty.
type Claim struct{ Name, Holder string }

// A Response is what a command tells its sender.
type Response struct {
	Command int
	Body    jsontext.Value
}

const (
	maxResponseBytes = 64 << 10
	maxNestedDepth   = 64
)

// Begin starts the unit anew, keeping only its memory.
func (u *Unit) Begin(ctx context.Context, catalog *Catalog, world World, request Request) {
	for _, view := range u.Views {
		view.Base.view = nil
	}
	*u = Unit{
		Request: request, Views: u.Views[:0], Writes: Writes{Events: u.Events[:0]},
		ctx: ctx, catalog: catalog, world: world,
	}
}

// Run decides the nth command of the batch. An error ends the unit.
func (u *Unit) Run(n int, key string, id envelope.ID, stream string, t *CommandType, command Value) error {
	command = t.Copy(command) // it may be decided again
	if err := Validate(command); err != nil {
		return err
	}
	return u.run(n, key, id, stream, t, func(on *View) error { return t.Decide(command, on) })
}

func (u *Unit) run(n int, key string, id envelope.ID, stream string, t *CommandType, decide func(*View) error) (err error) {
	defer func() {
		if u.frame != nil {
			_ = u.Fail(u.frame.Leave())
			u.inside, u.frame = nil, nil
		}
		// A refusal or a failure that the handler returns comes before its wish for a card.
		if _, card := errors.AsType[*NeedsCard](u.fault); card {
			err = cmp.Or(besidesCards(err), u.fault)
		} else {
			err = cmp.Or(u.fault, err)
		}
	}()
	defer Recover(&err)
	u.command, u.Key, u.CommandID, u.ids = n, key, id, 0
	view := u.open(stream, t.Kind)
	if u.fault != nil {
		return u.fault
	}
	return decide(view)
}

// Fail ends the unit with err whatever its handler goes on to return, and returns err.
// A handler that ignores an error must not commit half of what it meant.
func (u *Unit) Fail(err error) error {
	if err != nil && (u.fault == nil || Refusals(u.fault) != nil && Refusals(err) == nil) {
		u.fault = err
	}
	return err
}

// Context returns the context of the unit's handlers.
func (u *Unit) Context() context.Context {
	if u.frame == nil {
		u.inside, u.frame = Enter(u.ctx, u)
	}
	return u.inside
}

// NewID returns an id that is the same whenever this command is decided.
func (u *Unit) NewID() envelope.ID {
	u.ids++
	return envelope.Child(u.CommandID, "value", u.ids)
}

// Open returns the view of a stream whose state has the given type, or nil if no domain has it.
func (u *Unit) Open(name string, state reflect.Type) *View {
	kind := u.catalog.kindByType[state]
	if kind == nil {
		_ = u.Fail(fmt.Errorf("%v is not the state of any domain", state))
		return nil
	}
	return u.open(name, kind)
}

// open always gives a view to go on with; if the stream cannot be had, the unit has failed.
func (u *Unit) open(name string, kind *Kind) *View {
	base, err := u.load(name, kind)
	if err != nil {
		_ = u.Fail(err)
		if base = new(Base); kind != nil {
			base.State = kind.New()
		}
	}
	if base.view == nil {
		base.view = &View{Unit: u, Name: name, Kind: kind, Base: base}
		if kind != nil {
			base.view.State = kind.New()
			base.view.State.CopyFrom(base.State, kind)
		}
		u.Views = append(u.Views, base.view)
	}
	return base.view
}

func (u *Unit) load(name string, kind *Kind) (*Base, error) {
	if problem := envelope.CheckName("", name); problem != nil {
		return nil, &Refusal{Category: Validation, Code: "invalid_stream", Message: "a stream's name " + problem.Message}
	}
	base, err := u.world.Open(u.Account, name, kind)
	if err == nil && base.view != nil && base.view.Kind != kind {
		err = WrongKind(name, base.view.Kind.Name, kind)
	}
	return base, err
}

// WrongKind refuses a command that takes a stream for something that it is not.
func WrongKind(stream, is string, wanted *Kind) error {
	return &Refusal{Category: Constraint, Code: "wrong_stream_kind", Message: fmt.Sprintf("%s is a stream of %s, not of %s", stream, is, wanted.Name)}
}

// Respond sets what the running command tells its sender.
func (u *Unit) Respond(response Value) error {
	body, err := Encode(response)
	if err == nil && len(body) > maxResponseBytes {
		err = fmt.Errorf("it has %d bytes; the limit is %d", len(body), maxResponseBytes)
	}
	if err != nil {
		return u.Fail(fmt.Errorf("response: %w", err))
	}
	u.Responses = append(u.Responses, Response{u.command, body})
	return nil
}

// Publish adds a message to a declared topic.
func (u *Unit) Publish(topic, key string, value Value) error {
	if !slices.Contains(u.catalog.Topics, topic) {
		return u.Fail(fmt.Errorf("topic %s is not part of any domain", topic))
	}
	body, err := Encode(value)
	if err != nil {
		return u.Fail(fmt.Errorf("message to %s: %w", topic, err))
	}
	id := envelope.Child(u.CommandID, "message", len(u.Messages))
	u.Messages = append(u.Messages, envelope.Message{Topic: topic, Key: []byte(key), Value: body, Headers: []envelope.Header{
		{Key: envelope.HeaderID, Value: []byte(id.String())},
		{Key: envelope.HeaderAccount, Value: []byte(u.Account)},
	}})
	return nil
}
