package exec

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"go.opentelemetry.io/otel/trace"

	"github.com/onceward/onceward/internal/decision"
	"github.com/onceward/onceward/pkg/envelope"
	"github.com/onceward/onceward/pkg/receipt"
)

// An Input is one piece of work for the executor, wherever it came from. With neither a record
// nor anything else to do, it only advances its partition, as over a transaction marker.
type Input struct {
	Lease   *Lease // fences the write; nil only for work that its own rows guard
	Advance Advance
	Record  *envelope.Record
	Woken   *Held     // the row that the record was held in
	Sent    time.Time // the timestamp of a record that has just arrived

	Trace []envelope.Header // that its outputs carry; Decode sets them
	Span  trace.Span        // ends with its commit; may be nil

	// At most one of these is set. Without any, the record is a turn.
	Firing *Firing // the record is an occurrence; Decode sets it
	Effect *Effect
	Rule   string // a clock rule to start, or to bring up to now

	Call *CallStep // for a woken turn that stopped at an external command

	// Done, if set, is called once the input's bundle has committed or the input was dropped.
	// It runs on the executor's goroutine and must not block.
	Done func(ExecutionReport)

	turn    envelope.Turn
	calls   []call // one for each command of the turn, in order
	roles   Names
	bad     *envelope.Problem // its code is the status
	unknown []decision.Term   // if set, these alone made it bad

	// Once the store has refused what it caused, or it has killed the process, blame fails its units
	// after the first few that are spared.
	blame         error
	units, spared int

	alone   bool   // it has a transactional handler
	learned []Name // streams that it turned out to read, to lock first next time
	landed  bool   // its commit turned out to have happened
	weight  int64
	report  ExecutionReport
}

// Result returns what an input that has committed was answered, if anything.
func (in *Input) Result() *envelope.Result { return &in.report.Result }

// An ExecutionReport says what became of an input.
type ExecutionReport struct {
	Dropped bool // its lease ended first
	Result  envelope.Result
	Phase   int32 // of a turn: how many of its batches have committed

	Effect receipt.Result
	Err    error // why the effect failed

	Call *CallOrder // what to ask the other system, now that it is journaled
}

// A call is a command with its payload decoded. Without a type, only a newer instance knows it.
type call struct {
	*decision.CommandType
	decision.Payload
}

// Names is a set of accounts or roles. The name "*" stands for all.
type Names []string

// Has reports whether the set holds name.
func (n Names) Has(name string) bool { return slices.Contains(n, name) || slices.Contains(n, "*") }

// narrow keeps those of wanted that the set holds.
func (n Names) narrow(wanted []string) Names {
	if wanted == nil || slices.Contains(wanted, "*") {
		return n
	}
	return slices.DeleteFunc(slices.Clone(wanted), func(name string) bool { return !n.Has(name) })
}

// A Grant is what the producers of one input topic may do.
type Grant struct {
	Accounts, Roles Names
	Occurrences     bool              // the topic carries occurrences, not commands
	Decoder         *decision.Decoder // if it has a format of its own
}

// grant returns what a record may do. One without a source is the domain's own.
func (e *Executor) grant(record *envelope.Record) Grant {
	if record.Source.Topic == "" {
		return everything
	}
	return e.config.Grants[record.Source.Topic]
}

var everything = Grant{Accounts: Names{"*"}, Roles: Names{"*"}}

// Decode reads, authorizes and fingerprints the input's record. It must come before Submit, and
// may run on many goroutines at once.
func (e *Executor) Decode(in *Input) {
	if in.Record == nil {
		return
	}
	grant := e.grant(in.Record)
	var untranslatable *envelope.Problem
	if in.Woken == nil {
		if untranslatable = in.translate(grant); in.Record == nil {
			return
		}
	}
	in.Trace = envelope.TraceHeaders(in.Record.SpanContext())
	switch woken := in.Woken; {
	case woken != nil && woken.Kind == Rule:
		in.Rule = woken.Key
	case woken == nil && grant.Occurrences, woken != nil && (woken.Kind == Timer || woken.Kind == Occurring):
		e.decodeOccurrence(in, grant)
	default:
		e.decodeTurn(in, grant)
	}
	in.bad = cmp.Or(untranslatable, in.bad)
	if grant.Accounts == nil && in.bad != nil && in.bad.Code == string(envelope.Unauthorized) {
		// It was held by an instance that has an input topic which this one lacks.
		in.unknown = []decision.Term{{Type: decision.InputTerm + in.Record.Source.Topic}}
		for _, batch := range in.turn.Batches {
			in.calls = append(in.calls, make([]call, len(batch.Commands))...)
		}
	}
}

func (e *Executor) decodeTurn(in *Input, grant Grant) {
	if in.turn, in.bad = envelope.DecodeTurn(in.Record.Value); in.bad != nil {
		return
	}
	if in.bad = in.authorize(grant); in.bad != nil {
		return
	}
	for i := range in.turn.Batches {
		batch := &in.turn.Batches[i]
		for j := range batch.Commands {
			term, problem := in.decodeCall(e.config.Catalog, batch, &batch.Commands[j])
			if problem != nil && term == nil {
				in.bad, in.unknown = problem, nil
				return
			} else if problem != nil {
				in.bad, in.unknown = cmp.Or(in.bad, problem), append(in.unknown, *term)
			}
		}
	}
}

func (in *Input) authorize(grant Grant) *envelope.Problem {
	if in.turn.AccountID = in.account(); in.turn.AccountID == "" {
		if len(grant.Accounts) != 1 || grant.Accounts[0] == "*" {
			return envelope.Malformed("account_id", "is required").Sentence()
		}
		in.turn.AccountID = grant.Accounts[0]
	}
	if !grant.Accounts.Has(in.turn.AccountID) {
		return unauthorized("account_id", "topic %s does not grant the account %q", in.Record.Source.Topic, in.turn.AccountID)
	}
	in.roles = grant.Roles.narrow(in.turn.Roles)
	return nil
}

func (in *Input) checkRole(commandType, role string) *envelope.Problem {
	if role == "" || in.roles.Has(role) {
		return nil
	}
	return unauthorized("", "%s needs the role %q", commandType, role)
}

func unauthorized(member, format string, args ...any) *envelope.Problem {
	return envelope.NewProblem(string(envelope.Unauthorized), member, fmt.Sprintf(format, args...))
}

// decodeCall also returns the term that it did not know, if that was the problem.
func (in *Input) decodeCall(catalog *decision.Catalog, batch *envelope.Batch, c *envelope.Command) (*decision.Term, *envelope.Problem) {
	in.calls = append(in.calls, call{})
	t := catalog.Command(c.Type)
	if t == nil {
		return &decision.Term{Type: c.Type}, c.Locate(envelope.Malformed("type", "names the unknown command type %q", c.Type)).Sentence()
	}
	if problem := in.checkRole(t.Name, t.Role); problem != nil {
		return nil, problem
	}
	if t.FollowUpOnly && !in.internal() {
		return nil, unauthorized("", "%s can only be sent by another command", t.Name)
	}
	if t.Alone && len(batch.Commands) > 1 {
		return nil, c.Locate(envelope.Malformed("type", "names %s, which must be alone in its batch", t.Name)).Sentence()
	}
	in.alone = in.alone || t.Transactional
	if t.NeedsRevision && batch.ExpectedRevision == nil {
		return nil, envelope.Malformed("expected_revision", "is required for %s", t.Name).Sentence()
	}
	payload, problem := t.DecodePayload(c.Payload)
	if problem == nil {
		in.calls[len(in.calls)-1] = call{t, payload}
		return nil, nil
	}
	return t.UnknownTerm("", problem), c.Locate(problem).Sentence()
}

// problem returns what makes the input bad. What another running instance understands is not
// bad: it is parked, and waits for that instance.
func (in *Input) problem(running decision.Vocabulary) *envelope.Problem {
	if len(in.unknown) == 0 {
		return in.bad
	}
	for _, term := range in.unknown {
		role, known := running[term]
		if !known {
			return in.bad
		}
		if problem := in.checkRole(term.Type, role); problem != nil {
			return problem
		}
	}
	return nil
}

func (in *Input) dropped() bool { return in.Lease != nil && in.Lease.ended.Load() }

// internal reports whether the record is a follow-up, whose keys were derived.
func (in *Input) internal() bool { return in.Record.Source.Topic == "" }

// needs adds what the input is known to read.
func (in *Input) needs(q *query) {
	q.Vocabulary = q.Vocabulary || len(in.unknown) > 0
	for _, name := range in.learned {
		q.stream(name)
	}
	switch {
	case in.Effect != nil:
		in.Effect.needs(q)
	case in.Firing != nil:
		in.Firing.needs(q)
	case in.Rule != "":
		needsRule(q, in.Rule)
	case in.Woken != nil:
		q.Held = append(q.Held, in.Woken.ID)
		if in.Woken.Kind == Calling {
			q.Keys = append(q.Keys, LostCallKey(Name{in.Woken.Account, in.Woken.Key, in.internal()}))
		}
		q.stream(Name{Account: in.Woken.Account, Name: in.Woken.Stream})
		in.needsTurn(q)
	case in.bad == nil || len(in.unknown) > 0:
		in.needsTurn(q)
	}
}

func (in *Input) needsTurn(q *query) {
	account, calls := in.account(), in.calls
	for _, batch := range in.turn.Batches {
		q.stream(Name{Account: account, Name: batch.Stream})
		for _, command := range batch.Commands {
			key := Name{account, command.Key, in.internal()}
			if !q.draft.unchecked || !in.insertsItsKey() {
				q.Keys = append(q.Keys, key)
			}
			if len(calls) > 0 {
				calls[0].needs(q, key)
				calls = calls[1:]
			}
		}
	}
}

func (c *call) needs(q *query, key Name) {
	for _, stream := range c.Streams {
		q.stream(Name{Account: key.Account, Name: stream})
	}
	if id, ok := c.answeredCard(); ok {
		q.Keys, q.Held = append(q.Keys, CardKey(key.Account, id)), append(q.Held, id)
	}
	if c.isExternal() {
		q.Keys = append(q.Keys, LostCallKey(key))
	}
}

// account prefers the one that a held input was admitted under, as grants may have changed since.
func (in *Input) account() string {
	if in.Woken != nil {
		return in.Woken.Account
	}
	return in.turn.AccountID
}
