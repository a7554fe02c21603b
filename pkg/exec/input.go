package exec

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/onceward/onceward/internal/decision"
	"github.com/onceward/onceward/pkg/envelope"
)

// An Input is one piece of work for the executor, wherever it came from. With neither a record
// nor anything else to do, it only advances its partition, as over a transaction marker.
type Input struct {
	Lease   *Lease // fences the write; nil only for work that its own rows guard
	Advance Advance
	Record  *envelope.Record
	Woken   *Held // the row that the record was held in

	// Done, if set, is called once the input's bundle has committed or the input was dropped.
	// It runs on the executor's goroutine and must not block.
	Done func(ExecutionReport)

	turn    envelope.Turn
	calls   []call // one for each command of the turn, in order
	roles   Names
	bad     *envelope.Problem // its code is the status
	unknown []decision.Term   // if set, these alone made it bad

	blame  error // the store refused what the input caused
	landed bool  // its commit turned out to have happened
	weight int64
	report ExecutionReport
}

// An ExecutionReport says what became of an input.
type ExecutionReport struct {
	Dropped bool // its lease ended first
	Result  envelope.Result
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
type Grant struct{ Accounts, Roles Names }

// Decode reads, authorizes and fingerprints the input's record. It must come before Submit, and
// may run on many goroutines at once.
func (e *Executor) Decode(in *Input) {
	if in.Record == nil {
		return
	}
	if in.turn, in.bad = envelope.DecodeTurn(in.Record.Value); in.bad != nil {
		return
	}
	if in.bad = in.authorize(e.config.Grants[in.Record.Source.Topic]); in.bad != nil {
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
	if in.turn.AccountID == "" {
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
	if t.NeedsRevision && batch.ExpectedRevision == nil {
		return nil, envelope.Malformed("expected_revision", "is required for %s", t.Name).Sentence()
	}
	payload, problem := t.DecodePayload(c.Payload)
	if problem == nil {
		in.calls[len(in.calls)-1] = call{t, payload}
		return nil, nil
	}
	if member, unknown := problem.UnknownMember(); unknown && !t.HasMember(member) {
		return &decision.Term{Type: c.Type, Member: decision.Fold(member)}, c.Locate(problem).Sentence()
	}
	return nil, c.Locate(problem).Sentence()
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

// needs adds what the input is known to read.
func (in *Input) needs(q *query) {
	if in.Woken != nil {
		q.Held = append(q.Held, in.Woken.ID)
		q.stream(Name{Account: in.Woken.Account, Name: in.Woken.Stream})
	}
	q.Vocabulary = q.Vocabulary || len(in.unknown) > 0
	if in.bad != nil && len(in.unknown) == 0 && in.Woken == nil {
		return
	}
	account := in.account()
	for _, batch := range in.turn.Batches {
		q.stream(Name{Account: account, Name: batch.Stream})
		for _, c := range batch.Commands {
			q.Keys = append(q.Keys, Name{Account: account, Name: c.Key})
		}
	}
	for _, c := range in.calls {
		for _, stream := range c.Streams {
			q.stream(Name{Account: account, Name: stream})
		}
	}
}

// account prefers the one that a held input was admitted under, as grants may have changed since.
func (in *Input) account() string {
	if in.Woken != nil {
		return in.Woken.Account
	}
	return in.turn.AccountID
}
