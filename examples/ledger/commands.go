package ledger

import (
	"errors"
	"fmt"

	"github.com/onceward/onceward/pkg/domain"
	"github.com/onceward/onceward/pkg/money"
)

// Open opens a wallet in an ISO 4217 currency.
type Open struct {
	Currency       string      `json:"currency"`
	OverdraftLimit *money.Text `json:"overdraft_limit,omitzero"`
	ConfirmAbove   *money.Text `json:"confirm_above,omitzero"`
}

// Decide implements domain.Command.
func (c Open) Decide(w *domain.Stream[Wallet]) error {
	if w.State.isOpen() {
		return domain.Refusef("wallet_exists", "%s is already open", w.Ref())
	}
	if _, known := money.Decimals(c.Currency); !known {
		return domain.RefuseMember("unknown_currency", "currency", "it is not an ISO 4217 code such as EUR")
	}
	zero, _ := parseLimit("", "0", c.Currency)
	opened := Opened{Currency: c.Currency, Balance: zero}
	if c.OverdraftLimit != nil {
		var err error
		if opened.OverdraftLimit, err = parseLimit("overdraft_limit", *c.OverdraftLimit, c.Currency); err != nil {
			return err
		}
	}
	if c.ConfirmAbove != nil {
		limit, err := parseLimit("confirm_above", *c.ConfirmAbove, c.Currency)
		if err != nil {
			return err
		}
		opened.ConfirmAbove = &limit
	}
	return w.Emit(opened)
}

// Deposit adds money to a wallet.
type Deposit struct {
	Amount money.Text `json:"amount"`
}

// Decide implements domain.Command.
func (c Deposit) Decide(w *domain.Stream[Wallet]) error {
	amount, err := amountIn(w, c.Amount)
	if err != nil {
		return err
	}
	return credit(w, amount)
}

// Withdraw takes money from a wallet.
type Withdraw struct {
	Amount money.Text `json:"amount"`
}

// Decide implements domain.Command.
func (c Withdraw) Decide(w *domain.Stream[Wallet]) error {
	amount, err := amountIn(w, c.Amount)
	if err != nil {
		return err
	}
	return debit(w, amount)
}

// Transfer moves money to another wallet of the same currency: both legs commit, or neither.
type Transfer struct {
	To     domain.Ref[Wallet] `json:"to"`
	Amount money.Text         `json:"amount"`
}

// Decide implements domain.Command.
func (c Transfer) Decide(w *domain.Stream[Wallet]) error {
	amount, err := amountIn(w, c.Amount)
	if err != nil {
		return err
	}
	switch to := c.To.In(w); {
	case c.To == w.Ref():
		return domain.RefuseMember("same_wallet", "to", "a transfer needs two wallets")
	case !to.State.isOpen():
		return notFound(to)
	case to.State.Currency != w.State.Currency:
		return domain.Refusef("currency_mismatch", "%s holds %s, and %s holds %s", w.Ref(), w.State.Currency, c.To, to.State.Currency)
	default:
		if err := debit(w, amount); err != nil {
			return err
		}
		return errors.Join(credit(to, amount), confirmIfLarge(w, amount, string(c.To)))
	}
}

func confirmIfLarge(w *domain.Stream[Wallet], amount money.Amount, to string) error {
	if limit := w.State.ConfirmAbove; limit == nil || amount.Cmp(*limit) <= 0 {
		return nil
	}
	return w.Confirm(domain.Card{Summary: fmt.Sprintf("%s %s to %s", amount, w.State.Currency, to), SecondActor: true})
}

func notFound(w *domain.Stream[Wallet]) error {
	return domain.Refusef("wallet_not_found", "%s has not been opened", w.Ref())
}

func credit(w *domain.Stream[Wallet], amount money.Amount) error {
	return w.Emit(Credited{Amount: amount, Balance: w.State.Balance.Add(amount)})
}

func debit(w *domain.Stream[Wallet], amount money.Amount) error {
	if err := afford(w, amount); err != nil {
		return err
	}
	return w.Emit(Debited{Amount: amount, Balance: w.State.Balance.Sub(amount)})
}

func afford(w *domain.Stream[Wallet], amount money.Amount) error {
	if spendable := w.State.spendable(); amount.Cmp(spendable) > 0 {
		return domain.Refusef("insufficient_funds", "%s can spend %s, not %s", w.Ref(), spendable, amount)
	}
	return nil
}
