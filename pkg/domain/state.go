package domain

import "github.com/onceward/onceward/internal/decision"

// A Versioned state says which version its snapshots have; any other is version 1. Raise it when
// Apply changes its meaning: older snapshots are then rebuilt from their events, and older
// instances leave the newer ones alone.
type Versioned interface{ StateVersion() int32 }

func useKind[S any](d Domain) *decision.Kind {
	version := int32(1)
	if versioned, ok := optional[Versioned](d, new(S)); ok {
		version = versioned.StateVersion()
	}
	return d.UseKind(*new(S), version, func() decision.State { return new(state[S]) })
}

// state is a Stream as the executor sees it, with methods that users do not need.
type state[S any] Stream[S]

func streamOf[S any](view *decision.View) *Stream[S] {
	s := (*Stream[S])(view.State.(*state[S]))
	s.view = view
	return s
}

func (s *state[S]) Pointer() decision.Value { return &s.State }

func (s *state[S]) Apply(event decision.Value) { event.(Event[S]).Apply(&s.State) }

func (s *state[S]) CopyFrom(other decision.State, kind *decision.Kind) {
	source := &other.(*state[S]).State
	if !kind.SharesNothing(source) {
		source = kind.Copy(source).(*S)
	}
	s.State = *source
}
