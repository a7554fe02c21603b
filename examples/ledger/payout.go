package ledger

import (
	"errors"

	"github.com/onceward/onceward/pkg/domain"
	"github.com/onceward/onceward/pkg/money"
)

// Payout sends money to a bank account. It holds the money, with no expiry, and leaves the call to
// a follow-up, since a hold that lapsed while the bank's answer is unknown could be spent twice.
type Payout struct {
	To     string     `json:"to"`
	Amount money.Text `json:"amount"`
}

// PayoutStarted is the response to a Payout.
type PayoutStarted struct {
	HoldID  string `json:"hold_id"`
	SendKey string `json:"send_key"` // the idempotency key of the wallet.send_payout that follows
}

// Decide implements domain.Command.
func (c Payout) Decide(w *domain.Stream[Wallet]) error {
	amount, err := amountIn(w, c.Amount)
	if err != nil {
		return err
	}
	id := w.NewID()
	if err := hold(w, Held{HoldID: id, Amount: amount, Payout: true}); err != nil {
		return err
	}
	key, err := w.Send(w.Ref().Call(SendPayout{HoldID: id, To: c.To, Amount: amount, Currency: w.State.Currency}))
	if err != nil {
		return err
	}
	return errors.Join(confirmIfLarge(w, amount, c.To), domain.Respond(w, PayoutStarted{id, key}))
}

// SendPayout is the call to the bank. The processor's --external wallet.send_payout=URL says where.
type SendPayout struct {
	HoldID   string       `json:"hold_id"`
	To       string       `json:"to"`
	Amount   money.Amount `json:"amount"`
	Currency string       `json:"currency"`
}

// FollowUpOnly keeps producers from paying out money that is not held.
func (SendPayout) FollowUpOnly() {}

// Settle implements domain.External.
func (c SendPayout) Settle(w *domain.Stream[Wallet], answer domain.Answer) error {
	if answer.IsYes() {
		return capture(w, c.HoldID)
	}
	return release(w, c.HoldID)
}
