package check

import (
	"slices"
	"time"

	"github.com/onceward/onceward/chaos/wire"
)

// A wallet is a value: a change never touches the holds of an earlier state.
type wallet struct {
	currency                               string
	balance, held, overdraft, confirmAbove wire.Cents
	holds                                  []hold
}

type hold struct {
	id      string
	amount  wire.Cents
	expires time.Time
}

func (w wallet) hold(id string) int {
	return slices.IndexFunc(w.holds, func(h hold) bool { return h.id == id })
}

// A change is what the model says of an event. The format fixes the amounts of credits and
// debits only.
type change struct {
	eventType       string
	amount, balance wire.Cents
}

func changeOf(e *wire.Event) change {
	if e.Type == wire.Credited || e.Type == wire.Debited {
		return change{e.Type, e.Payload.Amount, e.Payload.Balance}
	}
	return change{eventType: e.Type}
}

// A trial runs commands on the model and keeps their changes aside.
type trial struct {
	read      func(stream string) wallet
	now       time.Time
	written   []written
	needsCard bool
}

type written struct {
	stream  string
	state   wallet
	changes []change
}

func (t *trial) find(stream string) int {
	return slices.IndexFunc(t.written, func(w written) bool { return w.stream == stream })
}

func (t *trial) state(stream string) wallet {
	if i := t.find(stream); i >= 0 {
		return t.written[i].state
	}
	return t.read(stream)
}

func (t *trial) write(stream string, state wallet, c change) {
	i := t.find(stream)
	if i < 0 {
		i, t.written = len(t.written), append(t.written, written{stream: stream})
	}
	t.written[i].state, t.written[i].changes = state, append(t.written[i].changes, c)
}

// run returns every reason to refuse the first command that has one. Which of several reasons
// is given is the product's choice.
func (t *trial) run(stream string, commands []wire.Command) (refusals []string) {
	for _, c := range commands {
		if refusals = t.refusals(stream, c); refusals != nil {
			return refusals
		}
		t.apply(stream, c)
	}
	return nil
}

func (t *trial) refusals(stream string, c wire.Command) (codes []string) {
	refuse := func(code string, applies bool) {
		if applies {
			codes = append(codes, code)
		}
	}
	w, p := t.state(stream), c.Payload
	switch {
	case c.Type == wire.Pay:
		return nil
	case c.Type == wire.Open:
		refuse("wallet_exists", w.currency != "")
		return codes
	case w.currency == "":
		refuse("hold_not_found", c.Type == wire.Capture || c.Type == wire.Release)
		return append(codes, "wallet_not_found")
	}
	switch c.Type {
	case wire.Capture, wire.Release:
		refuse("hold_not_found", w.hold(p.HoldID) < 0)
	case wire.Hold:
		refuse("hold_exists", w.hold(p.HoldID) >= 0)
	case wire.Transfer:
		to := t.state(p.To)
		refuse("same_wallet", p.To == stream)
		refuse("wallet_not_found", to.currency == "")
		refuse("currency_mismatch", to.currency != "" && to.currency != w.currency)
	}
	refuse("insufficient_funds", c.Type != wire.Deposit && p.Amount > 0 && p.Amount > w.balance-w.held+w.overdraft)
	return codes
}

func (t *trial) apply(stream string, c wire.Command) {
	w, p := t.state(stream), c.Payload
	switch c.Type {
	case wire.Pay:
		t.write(stream, w, change{eventType: wire.Paid})
	case wire.Open:
		t.write(stream, wallet{currency: p.Currency, overdraft: p.Overdraft, confirmAbove: p.ConfirmAbove}, change{eventType: wire.Opened})
	case wire.Deposit:
		t.credit(stream, w, p.Amount)
	case wire.Withdraw:
		t.debit(stream, w, p.Amount)
	case wire.Transfer:
		t.needsCard = t.needsCard || w.confirmAbove > 0 && p.Amount > w.confirmAbove
		t.debit(stream, w, p.Amount)
		t.credit(p.To, t.state(p.To), p.Amount)
	case wire.Hold:
		life, _ := time.ParseDuration(p.ExpiresIn) // every hold of the workload has one
		w.held, w.holds = w.held+p.Amount, append(slices.Clip(w.holds), hold{p.HoldID, p.Amount, t.now.Add(life)})
		t.write(stream, w, change{eventType: wire.Held})
	case wire.Capture, wire.Release:
		i := w.hold(p.HoldID)
		amount := w.holds[i].amount
		w.held, w.holds = w.held-amount, slices.Concat(w.holds[:i], w.holds[i+1:])
		if c.Type == wire.Capture {
			t.debit(stream, w, amount)
		} else {
			t.write(stream, w, change{eventType: wire.Released})
		}
	}
}

func (t *trial) credit(stream string, w wallet, amount wire.Cents) {
	w.balance += amount
	t.write(stream, w, change{wire.Credited, amount, w.balance})
}

func (t *trial) debit(stream string, w wallet, amount wire.Cents) {
	w.balance -= amount
	t.write(stream, w, change{wire.Debited, amount, w.balance})
}
