package exec

import (
	"cmp"
	"fmt"
	"time"

	"github.com/google/uuid"

	"github.com/onceward/onceward/internal/decision"
	"github.com/onceward/onceward/pkg/envelope"
)

// DefaultNamespace is the namespace, and so the account, of an occurrence that names none.
const DefaultNamespace = "default"

// Namespaces maps namespaces to accounts. One that is not listed is its own account.
type Namespaces map[string]string

// Account returns a namespace's account.
func (n Namespaces) Account(namespace string) string {
	namespace = cmp.Or(namespace, DefaultNamespace)
	return cmp.Or(n[namespace], namespace)
}

// Namespace returns the namespace that an account belongs to: of several, the first by name.
func (n Namespaces) Namespace(account string) (namespace string) {
	for candidate, to := range n {
		if to == account && (namespace == "" || candidate < namespace) {
			namespace = candidate
		}
	}
	return cmp.Or(namespace, account)
}

// A Firing is one delivery of an occurrence. Its handler runs outside the executor, between Decode
// and Submit, and the input then commits how that went.
type Firing struct {
	envelope.Occurrence
	Account string
	Handler decision.Value // nil if there is nothing to run
	Attempt int32
	Row     envelope.ID // where it is held, if it is
	timer   bool

	// Either it is still running, and is to be held in Row so that its offset can pass,
	Running bool
	Home    int32
	Due     time.Time
	// or it has ended.
	Err     error
	Effects []envelope.Effect
}

func (e *Executor) decodeOccurrence(in *Input, grant Grant) {
	f := &Firing{Attempt: 1}
	in.Firing = f
	f.Occurrence, in.bad = envelope.DecodeOccurrence(in.Record.Value)
	f.Account = e.config.Namespaces.Account(f.Namespace)
	if row := in.Woken; row != nil {
		f.Account, f.Attempt, f.Row, f.timer = row.Account, row.Failures+1, row.ID, row.Kind == Timer
		if in.internal() {
			f.Namespace = e.config.Namespaces.Namespace(f.Account)
		}
		f.RecordedAt = cmp.Or(f.RecordedAt, row.Since)
	}
	f.Namespace, f.RecordedAt = cmp.Or(f.Namespace, DefaultNamespace), cmp.Or(f.RecordedAt, e.config.Now())

	t := e.config.Catalog.Occurrence(f.Type)
	switch {
	case in.bad != nil:
	case !grant.Accounts.Has(f.Account):
		in.bad = unauthorized("namespace", "topic %s does not grant the account %q", in.Record.Source.Topic, f.Account)
	case t == nil:
		in.bad = envelope.Malformed("type", "names the unknown occurrence type %q", f.Type).Sentence()
		in.unknown = []decision.Term{{Type: decision.OccurrenceTerm + f.Type}}
	default:
		payload, problem := t.DecodePayload(f.Payload)
		if problem != nil {
			if in.bad = problem.Sentence(); t.UnknownTerm("", problem) != nil {
				in.unknown = []decision.Term{*t.UnknownTerm(decision.OccurrenceTerm, problem)}
			}
		} else if in.Woken == nil || !in.Woken.Discard {
			f.Handler = payload.Value
		}
	}
}

// Hold returns the input that holds a running occurrence, and makes in the one that settles it.
func (in *Input) Hold(home int32, due time.Time) *Input {
	in.Firing.Row = uuid.New()
	f := in.Firing
	hold := &Input{Lease: in.Lease, Advance: in.Advance, Record: in.Record, Firing: &Firing{
		Occurrence: f.Occurrence, Account: f.Account, Row: f.Row, Running: true, Home: home, Due: due,
	}}
	in.Advance = Advance{}
	return hold
}

func (f *Firing) needs(q *query) {
	if f.Row != (envelope.ID{}) && !f.Running {
		q.Held = append(q.Held, f.Row)
	}
	if f.timer {
		q.Held = append(q.Held, f.detachedRow())
	}
}

// detachedRow is where a timer's occurrence goes on after its own effect has moved or cancelled it.
func (f *Firing) detachedRow() envelope.ID { return envelope.Derive("detached timer", f.Account, f.ID) }

// rowOf returns and guards the row of a held occurrence, or nil if it is settled, moved or cancelled.
func (d *draft) rowOf(f *Firing) *Held {
	if row := d.readHeld(f.Row); row != nil && (!f.timer || row.Key == f.ID) {
		return row
	}
	if f.timer {
		return d.readHeld(f.detachedRow())
	}
	return nil
}

func (d *draft) settleFiring(in *Input) {
	f := in.Firing
	row := &Held{
		ID: f.Row, Kind: Occurring, Home: homeOf(f.Account, f.ID), Account: f.Account, Key: f.ID, Type: f.Type,
		Since: d.bundle.At, Record: *in.Record,
	}
	switch {
	case f.Running:
		row.Home, row.Due = f.Home, f.Due
		d.putHeld(*row)
		return
	case f.Row == envelope.ID{}:
		row.ID = uuid.New()
	default:
		if row = d.rowOf(f); row == nil {
			return
		}
	}

	handled := &envelope.Handled{OccurrenceID: f.ID, Status: envelope.Committed, Effects: f.Effects}
	failure := f.Err
	if len(in.unknown) > 0 {
		failure = fmt.Errorf("%s: %w", f.Type, decision.ErrNewer)
	}
	switch bad := in.problem(d.vocabulary); {
	case row.Discard && (f.Handler == nil || failure != nil):
		handled.Status, handled.Error = envelope.Discarded, errDiscarded
	case bad != nil:
		handled.Status, handled.Error = envelope.Status(bad.Code), bad
		d.deadLetter(in, f.Account, f.Type, bad)
	case failure != nil:
		handled.Status, handled.Error = envelope.Parked, d.fail(row, failure)
	}
	handled.Final = handled.Status.Final()
	in.report.Result = envelope.Result{AccountID: f.Account, Source: in.Record.Source, Handled: handled}
	if handled.Status != row.Told {
		d.publishResult(in, f.ID, in.report.Result)
	}
	if row.Told = handled.Status; !handled.Final {
		d.putHeld(*row)
	} else if f.Row != (envelope.ID{}) {
		d.setHeld(row.ID, nil)
	}
}

// detachedWait leaves a detached timer to the attempt that is running it.
const detachedWait = 30 * time.Second

func (d *draft) setTimer(account string, timer decision.Timer) {
	id := envelope.Derive("timer", account, timer.Stream, timer.Key)
	d.stream(Name{Account: account, Name: timer.Stream}).changed = true
	if effect := d.current.Effect; effect != nil && effect.Firing.timer && effect.Firing.Row == id {
		if own := d.readHeld(id); own != nil && own.Key == effect.Firing.ID {
			own.ID, own.Kind, own.Due = effect.Firing.detachedRow(), Occurring, d.bundle.At.Add(detachedWait)
			d.putHeld(*own)
		}
	}
	if timer.Occurrence == nil {
		d.setHeld(id, nil)
		return
	}
	due := timer.At
	if due.Before(d.bundle.At) {
		due = d.bundle.At
	}
	d.putHeld(Held{
		ID: id, Kind: Timer, Home: homeOf(account, timer.Stream), Account: account, Stream: timer.Stream, Key: timer.OccurrenceID,
		Type: timer.Type, Since: due, Due: due, Record: envelope.Record{Value: timer.Occurrence},
	})
}
