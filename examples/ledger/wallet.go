// Package ledger is the stock binary's domain: wallets that hold exact amounts of one currency.
// It uses only Onceward's public packages.
package ledger

import (
	"github.com/onceward/onceward/pkg/domain"
	"github.com/onceward/onceward/pkg/money"
)

// Domain declares the ledger.
var Domain = domain.New("wallet",
	domain.Commands[Wallet]{"open": Open{}, "deposit": Deposit{}, "withdraw": Withdraw{}, "transfer": Transfer{}},
	domain.Events[Wallet]{"opened": Opened{}, "credited": Credited{}, "debited": Debited{}},
)

// A Wallet is the state of one stream. Its amounts have its currency's decimals.
type Wallet struct {
	Currency       string       `json:"currency"`
	Balance        money.Amount `json:"balance"`
	Held           money.Amount `json:"held"`
	OverdraftLimit money.Amount `json:"overdraft_limit,omitzero"`
}

func (w *Wallet) isOpen() bool { return w.Currency != "" }

func (w *Wallet) spendable() money.Amount { return w.Balance.Sub(w.Held).Add(w.OverdraftLimit) }

// Opened starts a wallet.
type Opened struct {
	Currency       string       `json:"currency"`
	Balance        money.Amount `json:"balance"` // zero, with the currency's decimals
	OverdraftLimit money.Amount `json:"overdraft_limit,omitzero"`
}

// Apply implements domain.Event.
func (e Opened) Apply(w *Wallet) {
	*w = Wallet{Currency: e.Currency, Balance: e.Balance, Held: e.Balance, OverdraftLimit: e.OverdraftLimit}
}

// Credited adds money. Balance is what the wallet has afterwards.
type Credited struct {
	Amount  money.Amount `json:"amount"`
	Balance money.Amount `json:"balance"`
}

// Apply implements domain.Event.
func (e Credited) Apply(w *Wallet) { w.Balance = w.Balance.Add(e.Amount) }

// Debited takes money. Balance is what the wallet has afterwards.
type Debited struct {
	Amount  money.Amount `json:"amount"`
	Balance money.Amount `json:"balance"`
}

// Apply implements domain.Event.
func (e Debited) Apply(w *Wallet) { w.Balance = w.Balance.Sub(e.Amount) }
