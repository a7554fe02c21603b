package exec

import (
	"context"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/google/uuid"

	"github.com/onceward/onceward/pkg/envelope"
)

// A CommitBundle is all that some inputs caused, and all that must still be true for it to
// commit. It is written in one transaction.
type CommitBundle struct {
	ID int64 // random; also the id of its outbox segment
	At time.Time

	// After is set if this bundle was decided on top of an uncommitted one, and returns nil once
	// that very one is known to have committed. Until then the store may write NewEntries and
	// Events, and must check and commit nothing: a version check alone would also pass on another
	// instance's version of that number.
	After func(context.Context) error

	Fences       []Fence
	Streams      []Stream // each replaces the version before its own; version 1 is a new row
	StreamGuards []Guard[int64]
	HeldGuards   []Guard[envelope.ID]

	NewEntries     []*Entry // a key that is already there is a conflict
	FreedKeys      []Name   // removed before ChangedEntries are added
	ChangedEntries []*Entry
	Events         []Event
	DeadLetters    []DeadLetter

	PutHeld    []*Held
	DeleteHeld []envelope.ID
	WakeHeads  []Stream      // the row at Head of each one's queue becomes due
	WakeAwaits []envelope.ID // the rows that await these commands become due

	Outputs []byte // the outbox segment: messages in their stored form
}

// A Guard is a row that was read, with the version or token that it must still have.
type Guard[K comparable] struct {
	ID   K
	Seen int64
}

// A Fence is a partition that must still have this epoch and, if it advances, this offset.
type Fence struct {
	Partition
	Epoch int64
	Advance
}

// A Name identifies a stream or a key within an account.
type Name struct {
	Account, Name string
	// Internal names are Onceward's own, and no producer's can collide with them: among streams
	// they are unique claims, among keys those that were derived.
	Internal bool
}

// CommandID returns the id of the command that has this key.
func (n Name) CommandID() envelope.ID {
	if n.Internal {
		return envelope.Derive("derived command", n.Account, n.Name)
	}
	return envelope.Derive("command", n.Account, n.Name)
}

// An idMemo keeps the last command's ids. Deciding it, publishing its events and answering it all
// need them, and each is a hash.
type idMemo struct {
	key            Name
	command, event envelope.ID // its first
}

func (m *idMemo) commandID(key Name) envelope.ID {
	if m.key != key || m.command == (envelope.ID{}) {
		*m = idMemo{key: key, command: key.CommandID()}
	}
	return m.command
}

func (m *idMemo) eventID(key Name, n int) envelope.ID {
	command := m.commandID(key)
	if n > 0 {
		return envelope.EventID(command, n)
	}
	if m.event == (envelope.ID{}) {
		m.event = envelope.EventID(command, 0)
	}
	return m.event
}

// A Stream is the row of a stream or of a unique claim.
type Stream struct {
	Name
	ID int64
	// Version rises with every change to the row, and is what commits compare. Revision rises
	// only with events. A row at revision 0 guards a stream that was found not to exist.
	Version, Revision int64

	Kind                      string
	StateVersion, StateLayout int32
	State                     []byte // JSON; of a claim, the name of its holder
	Completed                 bool
	Card                      envelope.ID // the one that is open

	// The inputs that block the stream have the positions from Head up to, but not including, Tail.
	Head, Tail int64
}

// An Entry is one command in the journal.
type Entry struct {
	Key         Name
	Fingerprint envelope.Fingerprint
	Lead        string // the first key of its batch, unless that is its own
	Type        string
	StreamID    int64
	Status      envelope.Status
	Revision    int64
	// Events counts the batch's events, and Elsewhere lists the other streams that got some, as
	// pairs of id and revision. Only a batch's first command has them.
	Events    int32
	Elsewhere []int64

	Source               envelope.Source
	At                   time.Time
	Actor, CorrelationID string
	Detail               *Detail
}

// Detail is the part of an entry that most do not have.
type Detail struct {
	Error    *envelope.Problem `json:"error,omitzero"`
	Response jsontext.Value    `json:"response,omitzero"`
	Failures int32             `json:"failures,omitzero"`
	Turn     *TurnRecord       `json:"turn,omitzero"`
	CardID   envelope.ID       `json:"card_id,omitzero"`
	Card     *Card             `json:"card,omitzero"`
	Call     *CallRecord       `json:"call,omitzero"`

	// An effect has these, and neither error nor response.
	Receipt    string                    `json:"receipt,omitzero"`
	Occurrence *envelope.OccurrenceCause `json:"occurrence,omitzero"`
}

// A TurnRecord is a turn's replay record and phase marker. It rides on the turn's first entry.
type TurnRecord struct {
	TurnID  string          `json:"turn_id,omitzero"`
	Batches []string        `json:"batches"` // the first key of each
	Phase   int32           `json:"phase"`   // how many have committed
	Status  envelope.Status `json:"outcome"` // of the last that was reached
}

// An Event is an event as it is stored. Its causes are in the journal, under Key.
type Event struct {
	StreamID, Revision int64
	Index              int32
	ID                 envelope.ID
	Type               string
	Version            int32
	Payload            jsontext.Value
	At                 time.Time
	Key                Name
	Nested             []string
	Stream             string // its name, which History leaves out
}

// A DeadLetter is an input that could not be understood or was not allowed.
type DeadLetter struct {
	Record        envelope.Record
	Account, Type string   // as far as they could be read
	Keys          []string // likewise
	Cause         *envelope.Problem
}

// Outcome returns what the entry tells a sender.
func (e *Entry) Outcome(stream string) envelope.Outcome { return e.outcome(stream, new(idMemo)) }

func (e *Entry) outcome(stream string, ids *idMemo) envelope.Outcome {
	o := envelope.Outcome{Key: e.Key.Name, Stream: stream, Status: e.Status, Final: e.Status.Final()}
	if e.Status == envelope.Committed || e.Status == envelope.RevisionConflict {
		o.Revision = &e.Revision
	}
	if e.Events > 0 {
		o.EventIDs = make([]envelope.ID, e.Events)
		for i := range o.EventIDs {
			o.EventIDs[i] = ids.eventID(e.Key, i)
		}
	}
	if e.Detail != nil {
		o.Error, o.Response, o.CardID = e.Detail.Error, e.Detail.Response, e.Detail.CardID
		if call := e.Detail.Call; call != nil && call.Open {
			o.AttemptID = call.AttemptID
		}
	}
	if e.Status == envelope.Pending {
		o.Status, o.Error = envelope.Parked, errCalling
	}
	return o
}

// Wire returns the event as consumers see it, given the entry of the command that emitted it.
func (e *Event) Wire(cause *Entry) envelope.Event {
	wire := e.wire(cause, cause.Key.CommandID(), envelope.At(e.At), nil)
	if first := &wire.Causation[0]; first.OccurrenceCause != nil {
		first.OccurrenceCause = new(*first.OccurrenceCause)
		first.EffectKey, _ = uuid.Parse(cause.Key.Name)
	}
	return wire
}

// wire appends the event's causation to causes.
func (e *Event) wire(cause *Entry, id envelope.ID, at envelope.Time, causes []envelope.Cause) envelope.Event {
	if cause.Detail != nil && cause.Detail.Occurrence != nil {
		causes = append(causes, envelope.Cause{Type: "occurrence", OccurrenceCause: cause.Detail.Occurrence})
	}
	causes = append(causes, envelope.Cause{Type: "command", CommandID: id, CommandType: cause.Type, Key: cause.Key.Name})
	for _, nested := range e.Nested {
		causes = append(causes, envelope.Cause{Type: "command", CommandID: id, CommandType: nested, Key: cause.Key.Name})
	}
	return envelope.Event{
		EventID: e.ID, AccountID: cause.Key.Account, Stream: e.Stream, Revision: e.Revision, Index: e.Index,
		Type: e.Type, Version: e.Version, Payload: e.Payload, OccurredAt: at,
		Actor: cause.Actor, CorrelationID: cause.CorrelationID, Causation: causes,
	}
}
