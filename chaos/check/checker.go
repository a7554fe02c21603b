// Package check judges a run from its topics, the bank's log and the stored streams. It has
// its own model of the ledger, and imports nothing of the product.
//
// Accounts are sealed, so each is a history of its own. One that has come to rest is checked
// and forgotten, which keeps the memory of a long run small.
package check

import (
	"fmt"
	"slices"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/onceward/onceward/chaos/wire"
)

// A Promise is one of the nine that the product makes.
type Promise int

// The promises, in their documented order.
const (
	Admission Promise = iota + 1
	NoBlindOverwrite
	Uncertainty
	OneWrite
	OutOnce
	OneReceipt
	Answered
	Serializable
	Sealed
)

// A Breach is a promise that was not kept.
type Breach struct {
	Promise Promise
	Account string
	Detail  string
}

func (b Breach) String() string {
	return fmt.Sprintf("promise %d, account %q: %s", b.Promise, b.Account, b.Detail)
}

// One fault in the product tends to cause thousands.
const maxBreaches = 50

// A Record is a Kafka record, read with read_committed.
type Record struct {
	Source wire.Source
	Value  []byte
	At     time.Time
}

// A Checker takes the records of each partition in order, and the partitions in any order.
// It is not safe for concurrent use.
type Checker struct {
	Breaches []Breach
	// Seen counts what the checked history held, so that a run can tell what it has not tested.
	Seen map[string]int
	// Answered is the number of inputs that have had a result, final or not.
	Answered int

	accounts map[string]*account
	closed   map[string]map[string]Stream // the streams as their accounts ended
	inputs   map[wire.Source]*input
	early    map[wire.Source][]result // read before their inputs
	letters  map[string]int           // bad inputs less dead letters, by value
	timers   map[string]bool          // those with a final result
	firstIDs map[string]string        // of each stream's first event, to its account
	payments map[string]payment       // by reference
}

type input struct {
	Record
	account *account
	batch   *wire.Batch      // or
	fee     *wire.Occurrence // or neither, if it is bad
	results []result
}

type result struct {
	*wire.Result
	at time.Time
}

// final returns the input's final result, or nil.
func (in *input) final() *wire.Result {
	for _, r := range in.results {
		if r.IsFinal() {
			return r.Result
		}
	}
	return nil
}

// New returns a checker that has seen nothing.
func New() *Checker {
	return &Checker{
		Seen: map[string]int{}, accounts: map[string]*account{}, closed: map[string]map[string]Stream{},
		inputs: map[wire.Source]*input{}, early: map[wire.Source][]result{}, letters: map[string]int{},
		timers: map[string]bool{}, firstIDs: map[string]string{}, payments: map[string]payment{},
	}
}

func (c *Checker) breach(promise Promise, account, format string, args ...any) {
	if len(c.Breaches) < maxBreaches {
		c.Breaches = append(c.Breaches, Breach{promise, account, fmt.Sprintf(format, args...)})
	}
}

var commandTypes = []string{wire.Open, wire.Deposit, wire.Withdraw, wire.Transfer, wire.Hold, wire.Capture, wire.Release, wire.Answer, wire.Pay}

// Command takes a record of the commands topic.
func (c *Checker) Command(r Record) {
	var batch wire.Batch
	err := json.Unmarshal(r.Value, &batch, json.RejectUnknownMembers(true))
	unknown := func(c wire.Command) bool { return !slices.Contains(commandTypes, c.Type) }
	if err != nil || len(batch.Commands) == 0 || slices.ContainsFunc(batch.Commands, unknown) {
		c.letters[string(r.Value)]++
		c.add("", &input{Record: r})
		return
	}
	c.add(batch.Account, &input{Record: r, batch: &batch})
}

// Occurrence takes a record of the occurrences topic.
func (c *Checker) Occurrence(r Record) {
	var fee wire.Occurrence
	if err := json.Unmarshal(r.Value, &fee); err != nil || fee.Type != wire.FeeDue {
		c.letters[string(r.Value)]++
		c.add("", &input{Record: r})
		return
	}
	c.add(fee.Account, &input{Record: r, fee: &fee})
}

func (c *Checker) add(name string, in *input) {
	in.Value, in.account = nil, c.account(name) // the value would pin its whole fetch
	in.account.inputs = append(in.account.inputs, in)
	in.account.records++
	c.inputs[in.Source] = in
	for _, r := range c.early[in.Source] {
		c.answer(in, r)
	}
	delete(c.early, in.Source)
}

// Result takes a record of the results topic, and returns it as read.
func (c *Checker) Result(r Record) *wire.Result {
	read := result{new(wire.Result), r.At}
	if err := json.Unmarshal(r.Value, read.Result); err != nil {
		c.breach(Answered, "", "result %s cannot be read: %v", r.Source, err)
		return read.Result
	}
	c.checkBlame(read.Result)
	switch in := c.inputs[read.Source]; {
	case in != nil:
		c.answer(in, read)
	case read.Source != wire.Source{}:
		c.early[read.Source] = append(c.early[read.Source], read)
	case c.timers[read.OccurrenceID]:
		c.breach(OutOnce, read.Account, "timer %s has a result after its final one", read.OccurrenceID)
	case read.Final:
		c.timers[read.OccurrenceID] = true
	}
	return read.Result
}

// checkBlame finds an outage that was held against an input: no handler of the ledger ever fails.
func (c *Checker) checkBlame(r *wire.Result) {
	problem := r.Error
	if len(r.Outcomes) > 0 {
		problem = r.Outcomes[0].Error
	}
	if problem.Code == "handler_failed" {
		c.breach(Answered, r.Account, "%s is blamed for a failure: %s", r.Source, problem.Message)
	}
}

func (c *Checker) answer(in *input, r result) {
	if len(in.results) == 0 {
		c.Answered++
	}
	if in.final() != nil {
		in.account.breach(OutOnce, "%s has a result after its final one", in.Source)
	}
	in.results = append(in.results, r)
	in.account.records++
}

// Event takes a record of the events topic.
func (c *Checker) Event(r Record) {
	e := new(wire.Event)
	if err := json.Unmarshal(r.Value, e); err != nil {
		c.breach(OutOnce, "", "event %s cannot be read: %v", r.Source, err)
		return
	}
	if c.closed[e.Account] != nil {
		c.breach(OutOnce, e.Account, "event %s of %s came after the account had come to rest", e.ID, e.Stream)
		return
	}
	// All accounts use the same keys and streams, so ids that ignore the account meet here.
	if e.Revision == 1 && e.Index == 0 {
		if other, taken := c.firstIDs[e.ID]; taken && other != e.Account {
			c.breach(Sealed, e.Account, "event id %s is also used in account %q", e.ID, other)
		}
		c.firstIDs[e.ID] = e.Account
	}
	c.account(e.Account).append(e)
}

// DeadLetter takes a record of the dead letters topic.
func (c *Checker) DeadLetter(r Record) { c.letters[string(r.Value)]-- }

// A Stream is a stream as it is stored, or as it should be.
type Stream struct {
	Revision      int
	Balance, Held wire.Cents
}

// Finish closes every account and compares the histories with what lies outside Kafka: the
// streams in Postgres, by account and name, and the bank's log.
func (c *Checker) Finish(stored map[string]map[string]Stream, outside Outside) {
	for _, name := range c.Open() {
		c.Close(name)
	}
	for source := range c.early {
		c.breach(OutOnce, "", "%s has a result, but is no input or had come to rest", source)
	}
	for value, missing := range c.letters {
		if missing != 0 {
			c.breach(Answered, "", "bad inputs less dead letters is %d for %q", missing, value)
		}
	}
	for account, streams := range c.closed {
		for name, want := range streams {
			if got := stored[account][name]; got != want {
				c.breach(OneWrite, account, "Postgres has %s as %+v, and its events make it %+v", name, got, want)
			}
		}
	}
	for account, streams := range stored {
		for name, got := range streams {
			if _, known := c.closed[account][name]; !known {
				c.breach(OneWrite, account, "Postgres has %s as %+v, and no event was published", name, got)
			}
		}
	}
	c.checkPayments(outside)
}
