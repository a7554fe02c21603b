package check

import (
	"slices"
	"time"

	"github.com/onceward/onceward/chaos/bank"
	"github.com/onceward/onceward/chaos/wire"
)

// Outside is what happened beside the topics.
type Outside struct {
	Bank        map[string][]bank.Request // by reference
	Faults      []Span                    // when an instance may have lost a call that it had begun
	CallTimeout time.Duration
}

// A Span is a stretch of time.
type Span struct{ From, To time.Time }

// A payment outlives its account, because a frozen instance may call the bank at any later time.
type payment struct {
	account   string
	committed bool
	unknown   Span // from its input to that outcome, if it had it
}

func (a *account) notePayments(runs []*run) {
	for _, r := range runs {
		if r.command().Type != wire.Pay {
			if _, _, unknown := r.passed(wire.Unknown); unknown {
				a.breach(Uncertainty, "key %s makes no call, and its outcome was unknown", r.outcome.Key)
			}
			continue
		}
		a.saw(SeenPayments)
		p := payment{account: a.name, committed: r.outcome.Status == wire.Committed}
		if outcome, result, unknown := r.passed(wire.Unknown); unknown {
			a.saw(SeenUnknown)
			p.unknown = Span{r.At, result.at}
			if outcome.AttemptID == "" {
				a.breach(Uncertainty, "the unknown outcome of key %s has no attempt id", r.outcome.Key)
			}
		}
		a.checker.payments[r.command().Payload.Reference] = p
	}
}

func (c *Checker) checkPayments(outside Outside) {
	keys := map[string]string{}
	for reference, requests := range outside.Bank {
		p, admitted := c.payments[reference]
		if !admitted {
			c.breach(Admission, "", "the bank was asked for %s, which no command ran", reference)
		}
		for i, request := range requests {
			if i > 0 && requests[i-1].Reply != bank.Busy {
				c.breach(Uncertainty, p.account, "the bank was asked for %s again: %+v", reference, requests)
			}
			if other, taken := keys[request.IdempotencyKey]; taken && other != reference {
				c.breach(Sealed, p.account, "%s and %s reached the bank under one key", other, reference)
			}
			keys[request.IdempotencyKey] = reference
		}
	}
	for reference, p := range c.payments {
		requests := outside.Bank[reference]
		var reply bank.Reply
		if len(requests) > 0 {
			reply = requests[len(requests)-1].Reply
		}
		switch wasUnknown := !p.unknown.To.IsZero(); {
		case p.committed != bank.HasPaid(requests):
			c.breach(Uncertainty, p.account, "%s committed: %t, and the bank's log is %+v", reference, p.committed, requests)
		case !wasUnknown && reply != bank.Paid && reply != bank.Declined:
			c.breach(Uncertainty, p.account, "%s was settled with no answer from the bank: %+v", reference, requests)
		case wasUnknown && reply != bank.Silent && !outside.excuses(p.unknown):
			c.breach(Uncertainty, p.account, "%s was unknown with no fault or timeout, and the bank's log is %+v", reference, requests)
		}
	}
}

// excuses reports whether a call in that span can have lost an answer that the bank would give.
func (o Outside) excuses(call Span) bool {
	return call.To.Sub(call.From) >= o.CallTimeout ||
		slices.ContainsFunc(o.Faults, func(f Span) bool { return f.From.Before(call.To) && call.From.Before(f.To) })
}
