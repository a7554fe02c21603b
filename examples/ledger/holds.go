package ledger

import (
	"context"
	"errors"
	"time"

	"github.com/onceward/onceward/pkg/domain"
	"github.com/onceward/onceward/pkg/money"
	"github.com/onceward/onceward/pkg/occurrence"
)

// Hold sets money aside until it is captured or released, or expires.
type Hold struct {
	HoldID    string           `json:"hold_id"`
	Amount    money.Text       `json:"amount"`
	ExpiresIn *domain.Duration `json:"expires_in,omitzero"`
}

// Validate runs before Decide.
func (c Hold) Validate() error {
	switch {
	case c.HoldID == "" || len(c.HoldID) > 512:
		return domain.RefuseMember("validation_failed", "hold_id", "it must have 1 to 512 bytes")
	case c.ExpiresIn != nil && *c.ExpiresIn <= 0:
		return domain.RefuseMember("validation_failed", "expires_in", "it must be above zero")
	}
	return nil
}

// Decide implements domain.Command.
func (c Hold) Decide(w *domain.Stream[Wallet]) error {
	amount, err := amountIn(w, c.Amount)
	if err != nil {
		return err
	}
	held := Held{HoldID: c.HoldID, Amount: amount}
	if c.ExpiresIn == nil {
		return hold(w, held)
	}
	held.ExpiresAt = w.Now().Add(time.Duration(*c.ExpiresIn))
	return errors.Join(hold(w, held), occurrence.SetTimer(w, c.HoldID, held.ExpiresAt, HoldExpired{w.Ref(), c.HoldID}))
}

func hold(w *domain.Stream[Wallet], held Held) error {
	if _, exists := w.State.Holds[held.HoldID]; exists {
		return domain.RefuseMember("hold_exists", "hold_id", "the wallet already has this hold")
	}
	if err := afford(w, held.Amount); err != nil {
		return err
	}
	return w.Emit(held)
}

// Capture takes the money of a hold.
type Capture struct {
	HoldID string `json:"hold_id"`
}

// Decide implements domain.Command.
func (c Capture) Decide(w *domain.Stream[Wallet]) error {
	if err := endHold(w, c.HoldID); err != nil {
		return err
	}
	return capture(w, c.HoldID)
}

// Release gives the money of a hold back.
type Release struct {
	HoldID string `json:"hold_id"`
}

// Decide implements domain.Command.
func (c Release) Decide(w *domain.Stream[Wallet]) error {
	if err := endHold(w, c.HoldID); err != nil {
		return err
	}
	return release(w, c.HoldID)
}

// endHold refuses a payout's hold, which only the bank's answer may end.
func endHold(w *domain.Stream[Wallet], id string) error {
	if !w.State.isOpen() {
		return notFound(w)
	}
	reserved, exists := w.State.Holds[id]
	if !exists || reserved.Payout {
		return domain.RefuseMember("hold_not_found", "hold_id", "the wallet has no such hold that can be ended")
	}
	occurrence.CancelTimer(w, id)
	return nil
}

func capture(w *domain.Stream[Wallet], id string) error {
	amount := w.State.Holds[id].Amount
	return w.Emit(Debited{Amount: amount, Balance: w.State.Balance.Sub(amount), HoldID: id})
}

func release(w *domain.Stream[Wallet], id string) error {
	return w.Emit(Released{HoldID: id, Amount: w.State.Holds[id].Amount})
}

// HoldExpired is a hold's timer.
type HoldExpired struct {
	Wallet domain.Ref[Wallet] `json:"wallet"`
	HoldID string             `json:"hold_id"`
}

// Handle implements occurrence.Handler.
func (h HoldExpired) Handle(ctx context.Context, o *occurrence.Occurrence) error {
	_, err := occurrence.Execute(ctx, h.Wallet.Do(Release{h.HoldID}), o, "release-hold")
	return err
}

// FeeDue is another service's word that a wallet owes a fee.
type FeeDue struct {
	Wallet domain.Ref[Wallet] `json:"wallet"`
	Amount money.Text         `json:"amount"`
}

// Handle implements occurrence.Handler.
func (f FeeDue) Handle(ctx context.Context, o *occurrence.Occurrence) error {
	_, err := occurrence.Execute(ctx, f.Wallet.Do(Withdraw{f.Amount}), o, "charge-fee")
	return err
}
