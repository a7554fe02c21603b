// Package exectest tests a domain as given, when and then. It runs the real executor on a store in
// memory, with a clock that stands still until the test moves it. It needs no server; projections
// do not run, and pgstore.Tx is not available.
//
// Each When step runs all that follows from it at that time: follow-ups, due timers and external calls.
package exectest

import (
	"context"
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/google/uuid"

	"github.com/onceward/onceward/internal/decision"
	"github.com/onceward/onceward/internal/memstore"
	"github.com/onceward/onceward/internal/rig"
	"github.com/onceward/onceward/pkg/domain"
	"github.com/onceward/onceward/pkg/envelope"
	"github.com/onceward/onceward/pkg/exec"
	"github.com/onceward/onceward/pkg/occurrence"
)

// Account is the account that a test starts in.
const Account = exec.DefaultNamespace

// A Test is one scenario. A step that fails stops the test.
type Test struct {
	t       testing.TB
	rig     *rig.Rig
	store   *store
	account string
	actor   string
	roles   []string
	sent    int

	// Of the last record.
	topic  string
	record []byte
	source envelope.Source

	// Of the last step.
	before   int  // events that had been published
	answered bool // it delivered a record
}

// store can hide what it is capable of.
type store struct {
	*memstore.Store
	hidden atomic.Bool
}

func (s *store) Capabilities() []string {
	if s.hidden.Load() {
		return nil
	}
	return s.Store.Capabilities()
}

// New starts a scenario at 2027-01-01T00:00:00Z, with an empty store and the clock rules running.
func New(t testing.TB, domains ...domain.Domain) *Test {
	t.Helper()
	x := &Test{t: t, account: Account, store: &store{Store: memstore.New()}}
	x.rig = rig.Start(t, rig.Options{Store: x.store.Store, Configure: func(c *exec.Config) { c.Store = x.store }}, domains...)
	x.check(x.rig.StartRules(context.Background()))
	x.rig.Quiet()
	return x
}

func (x *Test) check(err error) {
	x.t.Helper()
	if err != nil {
		x.t.Fatal(err)
	}
}

// Given appends events, each Facts as one revision, without deciding anything.
func (x *Test) Given(history ...domain.Facts) *Test {
	x.t.Helper()
	for _, facts := range history {
		t, err := x.rig.Catalog.Appending(facts)
		x.check(err)
		x.check(x.rig.Submit(context.Background(), &exec.Input{
			Effect: &exec.Effect{Firing: &exec.Firing{Account: x.account}, Key: uuid.New(), Type: t, Call: domain.Call{Stream: facts.Stream, Command: facts}, Direct: true},
			Done:   func(report exec.ExecutionReport) { err = report.Err },
		}))
		x.rig.Quiet()
		x.check(err)
	}
	x.mark()
	return x
}

// In makes later steps, and Then and State, be about this account.
func (x *Test) In(account string) *Test {
	x.account = account
	return x
}

// As makes later commands come from this actor, with only these roles. Until then they have every role.
func (x *Test) As(actor string, roles ...string) *Test {
	x.actor, x.roles = actor, append([]string{}, roles...)
	return x
}

// Calling answers the calls of an external command type, in place of its endpoint or its own Call.
func (x *Test) Calling(commandType string, call func(domain.Attempt) (domain.Answer, error)) *Test {
	x.t.Helper()
	x.check(x.rig.Catalog.Stub(commandType, func(_ context.Context, _ decision.Value, attempt domain.Attempt) (domain.Answer, error) {
		return call(attempt)
	}))
	return x
}

// HideEffectReceipts makes the store stop advertising the capability that Execute needs.
func (x *Test) HideEffectReceipts() *Test {
	x.store.hidden.Store(true)
	return x
}

// When sends a command under a new key. Several make one turn, of a batch each.
func (x *Test) When(calls ...domain.Call) *Test {
	x.t.Helper()
	turn := envelope.Turn{AccountID: x.account, Actor: x.actor, Roles: x.roles}
	for _, call := range calls {
		batch, err := x.rig.Catalog.Batch(call, x.newKey())
		x.check(err)
		turn.Batches = append(turn.Batches, batch)
	}
	record, err := json.Marshal(turn)
	x.check(err)
	return x.deliver(rig.Topics.Commands, record)
}

func (x *Test) newKey() string {
	x.sent++
	return fmt.Sprint("key-", x.sent)
}

// WhenRecord sends a command record as a producer would write it.
func (x *Test) WhenRecord(value string) *Test {
	x.t.Helper()
	return x.deliver(rig.Topics.Commands, []byte(value))
}

// WhenOccurs delivers an occurrence with a new id.
func (x *Test) WhenOccurs(handler occurrence.Handler) *Test {
	x.t.Helper()
	t, err := x.rig.Catalog.OccurrenceOf(handler)
	x.check(err)
	payload, err := decision.Encode(handler)
	x.check(err)
	record, err := json.Marshal(envelope.Occurrence{ID: x.newKey(), Namespace: x.account, Type: t.Name, Payload: payload})
	x.check(err)
	return x.deliver(rig.Topics.Occurrences, record)
}

// WhenRedelivered delivers the last command or occurrence again.
func (x *Test) WhenRedelivered() *Test {
	x.t.Helper()
	return x.deliver(x.topic, x.record)
}

// WhenAnswered answers the card that the last command awaits, with "confirm" or "decline".
func (x *Test) WhenAnswered(answer string) *Test {
	x.t.Helper()
	for _, o := range x.Result().Outcomes {
		if o.Status == envelope.Awaiting {
			return x.When(domain.Call{Stream: o.Stream, Command: decision.CardAnswer{CardID: o.CardID.String(), Answer: decision.Choice(answer)}})
		}
	}
	x.t.Fatal("the last command awaits no card")
	return x
}

// WhenTimePasses moves the clock on. Timers, clock rules and retries run, each at its own time.
func (x *Test) WhenTimePasses(d time.Duration) *Test {
	x.t.Helper()
	x.mark()
	x.rig.Advance(d)
	return x
}

// WhenDownFor moves the clock on as if no processor had run meanwhile.
func (x *Test) WhenDownFor(d time.Duration) *Test {
	x.t.Helper()
	x.mark()
	x.rig.Clock.Set(x.Now().Add(d))
	x.rig.Quiet()
	return x
}

// WhenStarted raises the occurrences of a process's startup.
func (x *Test) WhenStarted() *Test { return x.announce(envelope.Startup) }

// WhenStopped raises the occurrences of a process's shutdown.
func (x *Test) WhenStopped() *Test { return x.announce(envelope.Shutdown) }

func (x *Test) announce(kind envelope.OccurrenceKind) *Test {
	x.mark()
	x.check(x.rig.Announce(context.Background(), kind))
	x.rig.Quiet()
	return x
}

func (x *Test) deliver(topic string, record []byte) *Test {
	x.t.Helper()
	x.mark()
	x.topic, x.record, x.source = topic, record, x.rig.Send(topic, record).Source
	x.answered = true
	return x
}

func (x *Test) mark() {
	x.before, x.answered = len(rig.Published[envelope.Event](x.rig, rig.Topics.Events)), false
}

// Now returns the clock's time.
func (x *Test) Now() time.Time { return x.rig.Clock.Now() }
