// Package ledger is the domain of cmd/processor: wallets that hold exact amounts of one currency.
// It uses only Onceward's public packages.
package ledger

import (
	"time"

	"github.com/onceward/onceward/pkg/domain"
	"github.com/onceward/onceward/pkg/money"
	"github.com/onceward/onceward/pkg/occurrence"
)

// Domain declares the ledger.
var Domain = domain.New("wallet",
	domain.Commands[Wallet]{
		"open": Open{}, "deposit": Deposit{}, "withdraw": Withdraw{}, "transfer": Transfer{},
		"hold": Hold{}, "capture": Capture{}, "release": Release{}, "payout": Payout{},
	},
	domain.Externals[Wallet]{"send_payout": SendPayout{}},
	domain.Events[Wallet]{"opened": Opened{}, "credited": Credited{}, "debited": Debited{}, "held": Held{}, "released": Released{}},
	occurrence.Handlers{"fee_due": FeeDue{}, "hold_expired": HoldExpired{}},
)

// A Wallet is the state of one stream. Its amounts have its currency's decimals.
type Wallet struct {
	Currency       string              `json:"currency"`
	Balance        money.Amount        `json:"balance"`
	Held           money.Amount        `json:"held"`
	OverdraftLimit money.Amount        `json:"overdraft_limit,omitzero"`
	ConfirmAbove   *money.Amount       `json:"confirm_above,omitzero"`
	Holds          map[string]Reserved `json:"holds,omitempty"`
}

// Reserved is the money of one hold.
type Reserved struct {
	Amount money.Amount `json:"amount"`
	Payout bool         `json:"payout,omitzero"`
}

func (w *Wallet) dropHold(id string) {
	w.Held = w.Held.Sub(w.Holds[id].Amount)
	delete(w.Holds, id)
}

func (w *Wallet) isOpen() bool { return w.Currency != "" }

func (w *Wallet) spendable() money.Amount { return w.Balance.Sub(w.Held).Add(w.OverdraftLimit) }

// Opened starts a wallet.
type Opened struct {
	Currency       string        `json:"currency"`
	Balance        money.Amount  `json:"balance"` // zero, with the currency's decimals
	OverdraftLimit money.Amount  `json:"overdraft_limit,omitzero"`
	ConfirmAbove   *money.Amount `json:"confirm_above,omitzero"`
}

// Apply implements domain.Event.
func (e Opened) Apply(w *Wallet) {
	*w = Wallet{Currency: e.Currency, Balance: e.Balance, Held: e.Balance, OverdraftLimit: e.OverdraftLimit, ConfirmAbove: e.ConfirmAbove}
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
	HoldID  string       `json:"hold_id,omitzero"` // if it captures one
}

// Apply implements domain.Event.
func (e Debited) Apply(w *Wallet) {
	if w.Balance = w.Balance.Sub(e.Amount); e.HoldID != "" {
		w.dropHold(e.HoldID)
	}
}

// Held sets money aside.
type Held struct {
	HoldID    string       `json:"hold_id"`
	Amount    money.Amount `json:"amount"`
	ExpiresAt time.Time    `json:"expires_at,omitzero"`
	Payout    bool         `json:"payout,omitzero"`
}

// Apply implements domain.Event.
func (e Held) Apply(w *Wallet) {
	if w.Holds == nil {
		w.Holds = map[string]Reserved{}
	}
	w.Held, w.Holds[e.HoldID] = w.Held.Add(e.Amount), Reserved{e.Amount, e.Payout}
}

// Released gives held money back.
type Released struct {
	HoldID string       `json:"hold_id"`
	Amount money.Amount `json:"amount"`
}

// Apply implements domain.Event.
func (e Released) Apply(w *Wallet) { w.dropHold(e.HoldID) }
