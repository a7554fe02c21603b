// Package domain is what users write against: a state, the events that change it, and the
// commands that decide which events happen.
//
// Decide and Apply must be pure and quick. A command may be decided more than once before one
// decision commits, and all commands of an instance are decided on one goroutine. Take time and
// ids from the stream.
package domain

import (
	"maps"
	"slices"

	"github.com/onceward/onceward/internal/decision"
)

// A Domain is a state type with its commands and events. Pass it to cli.Main, processor.Run or
// exectest.New, which report any mistake in its declaration.
type Domain = *decision.Domain

// A Part is something that a domain declares, such as [Commands] or [Events].
type Part interface{ AddTo(Domain) }

// New declares a domain. Its types are known on the wire as name.part, and its streams are
// stored under name, so neither can change once there is data.
func New(name string, parts ...Part) Domain {
	d := &decision.Domain{Name: name}
	for _, part := range parts {
		part.AddTo(d)
	}
	return d
}

// A Command decides what happens to a stream whose state is S. It is decoded from the payload:
// a field is required unless it is a pointer, slice or map or is tagged omitzero or omitempty.
//
// It may also have these methods:
//
//	Validate() error   // runs before Decide; any error refuses the command
//	Role() string      // the role that its sender needs
//	RequiresRevision() // a batch without expected_revision is invalid
//	FollowUpOnly()     // no producer may send it; see [Stream.Send]
//	Transactional()    // it runs alone, with the transaction in hand; see pgstore.Tx
type Command[S any] interface {
	// Decide returns nil to commit, a refusal (see [Refuse]) to reject the batch for good, or any
	// other error to park it and try again. With an error, all that it did is discarded.
	Decide(*Stream[S]) error
}

// Commands declares commands by name.
type Commands[S any] map[string]Command[S]

// AddTo implements [Part].
func (c Commands[S]) AddTo(d Domain) {
	kind := useKind[S](d)
	for _, name := range slices.Sorted(maps.Keys(c)) {
		addCommand(d, name, c[name], kind).Decide = decide[S]
	}
}

func addCommand(d Domain, name string, sample decision.Value, kind *decision.Kind) *decision.CommandType {
	t := &decision.CommandType{Type: d.NewType(name, sample), Kind: kind}
	if guarded, ok := optional[interface{ Role() string }](d, sample); ok {
		t.Role = guarded.Role()
	}
	_, t.NeedsRevision = optional[interface{ RequiresRevision() }](d, sample)
	_, t.FollowUpOnly = optional[interface{ FollowUpOnly() }](d, sample)
	_, t.Transactional = optional[interface{ Transactional() }](d, sample)
	optional[interface{ Validate() error }](d, sample)
	d.Commands = append(d.Commands, t)
	return t
}

func decide[S any](command decision.Value, on *decision.View) error {
	return command.(Command[S]).Decide(streamOf[S](on))
}

// An Event is a fact that changes a state. Only events do: a handler's own changes to
// [Stream.State] are never stored.
type Event[S any] interface{ Apply(*S) }

// Events declares events by name.
type Events[S any] map[string]Event[S]

// AddTo implements [Part].
func (e Events[S]) AddTo(d Domain) {
	kind := useKind[S](d)
	for _, name := range slices.Sorted(maps.Keys(e)) {
		d.Events = append(d.Events, &decision.EventType{Type: d.NewType(name, e[name]), Kind: kind})
	}
}

type partFunc func(Domain)

func (f partFunc) AddTo(d Domain) { f(d) }

// Upcast declares that events of type New were once written as Old, under that version. An event
// starts at version 1, and is written as one more than its highest Upcast.
func Upcast[Old, New any](version int32, convert func(Old) New) Part {
	return partFunc(func(d Domain) {
		d.Upcasts = append(d.Upcasts, decision.Upcast{
			Old: d.NewType("upcast", *new(Old)), Version: version, Sample: *new(New),
			Convert: func(old decision.Value) decision.Value { return convert(old.(Old)) },
		})
	})
}

// A Topic is a Kafka topic that handlers publish values of type T to, as JSON. List it among the
// domain's parts. It is created if it is missing.
type Topic[T any] string

// AddTo implements [Part].
func (t Topic[T]) AddTo(d Domain) { d.Topics = append(d.Topics, string(t)) }

// Publish sends a message if the decision commits, once, and with its events.
func (t Topic[T]) Publish(in Scope, key string, value T) error {
	return in.unit().Publish(string(t), key, value)
}
