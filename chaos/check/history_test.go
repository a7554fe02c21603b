package check_test

import (
	"fmt"
	"slices"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/onceward/onceward/chaos/bank"
	"github.com/onceward/onceward/chaos/check"
	"github.com/onceward/onceward/chaos/wire"
)

const acme = "acme"

var start = time.Date(2027, 1, 2, 10, 0, 0, 0, time.UTC)

// A history is a small run, with names for its parts so that a test can spoil one.
type history struct {
	inputs      []*input
	events      []*wire.Event
	timers      []wire.Result
	deadLetters []string
	stored      map[string]map[string]check.Stream
	outside     check.Outside
}

type input struct {
	name      string
	partition int32
	batch     *wire.Batch
	fee       *wire.Occurrence
	bad       string
	results   []wire.Result
}

func (h *history) input(name string) *input {
	return h.inputs[slices.IndexFunc(h.inputs, func(in *input) bool { return in.name == name })]
}

func (h *history) event(id string) *wire.Event {
	return h.events[slices.IndexFunc(h.events, func(e *wire.Event) bool { return e.ID == id })]
}

func (h *history) dropEvent(id string) {
	h.events = slices.DeleteFunc(h.events, func(e *wire.Event) bool { return e.ID == id })
}

// outcome returns the first outcome of an input's last result.
func (h *history) outcome(name string) *wire.Outcome {
	results := h.input(name).results
	return &results[len(results)-1].Outcomes[0]
}

// send adds a command whose key is its name, with a result for each outcome.
func (h *history) send(name, stream, commandType string, p wire.Payload, outcomes ...wire.Outcome) *input {
	in := &input{name: name, batch: &wire.Batch{Account: acme, Stream: stream, Actor: "asker", Commands: []wire.Command{{Key: name, Type: commandType, Payload: p}}}}
	for i, o := range outcomes {
		o.Key, o.Stream, o.Final = name, stream, i == len(outcomes)-1
		in.results = append(in.results, wire.Result{Account: acme, Outcomes: []wire.Outcome{o}})
	}
	h.inputs = append(h.inputs, in)
	return in
}

// wrote adds an event, whose id is its place, such as a2.
func (h *history) wrote(cause wire.Cause, stream string, revision int, eventType string, amount, balance wire.Cents) *wire.Event {
	e := &wire.Event{
		ID: fmt.Sprint(stream, revision), Account: acme, Stream: stream, Revision: revision, Type: eventType,
		Payload: wire.Fact{Amount: amount, Balance: balance}, At: start, Causation: []wire.Cause{cause},
	}
	h.events = append(h.events, e)
	return e
}

func key(name string) wire.Cause { return wire.Cause{Key: name} }

func committed(revision int, events ...string) wire.Outcome {
	return wire.Outcome{Status: wire.Committed, Revision: revision, EventIDs: events}
}

func rejected(code string) wire.Outcome {
	return wire.Outcome{Status: wire.Rejected, Error: wire.Problem{Code: code}}
}

// sound returns a history that keeps every promise.
func sound() *history {
	h := &history{stored: map[string]map[string]check.Stream{acme: {
		"a": {Revision: 7, Balance: 60}, "b": {Revision: 4, Balance: 10}, "c": {Revision: 3, Balance: 20}, "p": {Revision: 2},
	}}}
	h.transfers()
	h.occurrences()
	h.card()
	h.payments()
	h.inputs = append(h.inputs, &input{name: "bad", bad: "{", results: []wire.Result{{Outcomes: []wire.Outcome{{Status: wire.Invalid, Final: true}}}}})
	h.deadLetters = []string{"{"}
	return h
}

func (h *history) transfers() {
	for _, name := range []string{"a", "b"} {
		h.send("open-"+name, name, wire.Open, wire.Payload{Currency: "EUR"}, committed(1, name+"1"))
		h.wrote(key("open-"+name), name, 1, wire.Opened, 0, 0)
	}
	h.send("deposit", "a", wire.Deposit, wire.Payload{Amount: 100}, committed(2, "a2")).batch.ExpectedRevision = new(1)
	h.wrote(key("deposit"), "a", 2, wire.Credited, 100, 100)
	h.send("late", "a", wire.Deposit, wire.Payload{Amount: 5}, wire.Outcome{Status: wire.Conflict, Revision: 2}).batch.ExpectedRevision = new(1)
	h.send("too-much", "a", wire.Withdraw, wire.Payload{Amount: 101}, rejected("insufficient_funds"))

	h.send("there", "a", wire.Transfer, wire.Payload{To: "b", Amount: 40}, committed(3, "a3", "b2"))
	h.wrote(key("there"), "a", 3, wire.Debited, 40, 60)
	h.wrote(key("there"), "b", 2, wire.Credited, 40, 40)
	h.send("back", "b", wire.Transfer, wire.Payload{To: "a", Amount: 10}, committed(3, "b3", "a4"))
	h.wrote(key("back"), "b", 3, wire.Debited, 10, 30)
	h.wrote(key("back"), "a", 4, wire.Credited, 10, 70)

	again := h.send("there", "a", wire.Transfer, wire.Payload{To: "b", Amount: 40}, committed(3, "a3", "b2"))
	again.name, again.partition, again.results[0].Outcomes[0].Replayed = "duplicate", 1, true
	h.send("there", "a", wire.Transfer, wire.Payload{To: "b", Amount: 41}, wire.Outcome{Status: wire.Mismatch}).name = "mismatch"
}

func (h *history) occurrences() {
	for _, disposition := range []string{"recorded", "already_recorded"} {
		h.inputs = append(h.inputs, &input{
			name: disposition, fee: &wire.Occurrence{ID: "fee", Account: acme, Type: wire.FeeDue, Payload: wire.Payload{Wallet: "b", Amount: 20}},
			results: []wire.Result{{
				OccurrenceID: "fee", Status: wire.Committed, Final: true,
				Effects: []wire.Effect{{Key: "charge", Disposition: disposition, Outcome: "appended"}},
			}},
		})
	}
	h.wrote(wire.Cause{OccurrenceID: "fee", EffectKey: "charge"}, "b", 4, wire.Debited, 20, 10)

	h.send("hold", "a", wire.Hold, wire.Payload{HoldID: "h", Amount: 7, ExpiresIn: "1s"}, committed(5, "a5"))
	h.wrote(key("hold"), "a", 5, wire.Held, 7, 0)
	expiry := h.wrote(wire.Cause{OccurrenceID: "timer"}, "a", 6, wire.Released, 7, 0)
	expiry.Payload.HoldID, expiry.At = "h", start.Add(time.Second)
	h.timers = []wire.Result{{OccurrenceID: "timer", Status: wire.Committed, Final: true}}
}

func (h *history) card() {
	h.send("open-c", "c", wire.Open, wire.Payload{Currency: "EUR", ConfirmAbove: 5, Overdraft: 100}, committed(1, "c1"))
	h.wrote(key("open-c"), "c", 1, wire.Opened, 0, 0)
	h.send("fund-c", "c", wire.Deposit, wire.Payload{Amount: 30}, committed(2, "c2"))
	h.wrote(key("fund-c"), "c", 2, wire.Credited, 30, 30)
	h.send("open-d", "d", wire.Open, wire.Payload{Currency: "EUR"}, committed(1, "d1"))
	h.wrote(key("open-d"), "d", 1, wire.Opened, 0, 0)

	h.send("large", "c", wire.Transfer, wire.Payload{To: "d", Amount: 10}, wire.Outcome{Status: wire.Awaiting, CardID: "card"}, committed(3, "c3", "d2"))
	h.wrote(key("large"), "c", 3, wire.Debited, 10, 20)
	h.wrote(key("large"), "d", 2, wire.Credited, 10, 10)
	h.send("yes", "c", wire.Answer, wire.Payload{CardID: "card", Answer: wire.Confirm}, committed(3)).batch.Actor = "optimist"
	h.send("no", "c", wire.Answer, wire.Payload{CardID: "card", Answer: wire.Decline}, rejected("card_confirmed")).batch.Actor = "pessimist"
	h.stored[acme]["d"] = check.Stream{Revision: 2, Balance: 10}

	h.send("last", "a", wire.Withdraw, wire.Payload{Amount: 10}, committed(7, "a7"))
	h.wrote(key("last"), "a", 7, wire.Debited, 10, 60)
}

func (h *history) payments() {
	h.send("paid", "p", wire.Pay, wire.Payload{Reference: "paid"}, wire.Outcome{Status: wire.Parked}, committed(1, "p1"))
	h.wrote(key("paid"), "p", 1, wire.Paid, 0, 0)
	h.send("silent", "p", wire.Pay, wire.Payload{Reference: "silent"}, wire.Outcome{Status: wire.Unknown, AttemptID: "x"}, committed(2, "p2"))
	h.wrote(key("silent"), "p", 2, wire.Paid, 0, 0)
	h.send("cut-off", "p", wire.Pay, wire.Payload{Reference: "cut-off"}, wire.Outcome{Status: wire.Unknown, AttemptID: "y"}, rejected("resolved"))
	h.outside = check.Outside{
		Bank: map[string][]bank.Request{
			"paid":   {{IdempotencyKey: "1", Reply: bank.Busy}, {IdempotencyKey: "1", Reply: bank.Paid}},
			"silent": {{IdempotencyKey: "2", Reply: bank.Silent}},
		},
		Faults: []check.Span{{From: start.Add(-time.Second), To: start.Add(time.Second)}}, CallTimeout: time.Second,
	}
}

func record[T wire.Batch | wire.Occurrence | wire.Result | wire.Event](source wire.Source, value *T) check.Record {
	data, err := json.Marshal(value)
	if err != nil {
		panic(err)
	}
	return check.Record{Source: source, Value: data, At: start}
}

// feed gives the checker each result before its input, as may happen across topics.
func (h *history) feed() *check.Checker {
	c := check.New()
	for offset, in := range h.inputs {
		source := wire.Source{Topic: "in", Partition: in.partition, Offset: int64(offset)}
		for _, result := range in.results {
			result.Source = source
			c.Result(record(wire.Source{}, &result))
		}
		switch {
		case in.batch != nil:
			c.Command(record(source, in.batch))
		case in.fee != nil:
			c.Occurrence(record(source, in.fee))
		case in.bad != "":
			c.Command(check.Record{Source: source, Value: []byte(in.bad)})
		}
	}
	for _, result := range h.timers {
		c.Result(record(wire.Source{}, &result))
	}
	for _, e := range h.events {
		c.Event(record(wire.Source{}, e))
	}
	for _, value := range h.deadLetters {
		c.DeadLetter(check.Record{Value: []byte(value)})
	}
	return c
}

func (h *history) breaches() []check.Breach {
	c := h.feed()
	c.Finish(h.stored, h.outside)
	return c.Breaches
}
