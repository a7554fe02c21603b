package domain

import (
	"reflect"

	"github.com/onceward/onceward/internal/decision"
)

// A Ref names a stream whose state is S. As a field of a command it declares that stream, which
// then loads together with the command's own; any other stream costs one more trip to Postgres.
type Ref[S any] string

// StreamName returns the name as a plain string.
func (r Ref[S]) StreamName() string { return string(r) }

// In opens the stream in a running decision, to read it or to emit on it. If it cannot be
// loaded, the stream looks empty and the decision does not commit.
func (r Ref[S]) In(scope Scope) *Stream[S] {
	view := scope.unit().Open(string(r), reflect.TypeFor[S]())
	if view == nil {
		panic("domain: " + reflect.TypeFor[S]().String() + " is not the state of any domain")
	}
	return streamOf[S](view)
}

// A Call is a command addressed to a stream. Its method At(revision) adds an expected revision.
type Call = decision.Call

// Do addresses a command to the stream.
func (r Ref[S]) Do(command Command[S]) Call { return Call{Stream: string(r), Command: command} }

// Facts are events addressed to a stream.
type Facts = decision.Facts

// Has addresses events to the stream.
func (r Ref[S]) Has(events ...Event[S]) Facts {
	facts := Facts{Stream: string(r)}
	for _, event := range events {
		facts.Events = append(facts.Events, event)
	}
	return facts
}
