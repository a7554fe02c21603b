package ledger

import (
	"errors"

	"github.com/onceward/onceward/pkg/domain"
	"github.com/onceward/onceward/pkg/money"
)

var tooMuch = money.MustParse("1e30")

// amountIn reads a command's amount in the currency of a wallet, which must be open.
func amountIn(w *domain.Stream[Wallet], text money.Text) (money.Amount, error) {
	if !w.State.isOpen() {
		return money.Amount{}, notFound(w)
	}
	amount, err := parseLimit("amount", text, w.State.Currency)
	if err == nil && amount.IsZero() {
		err = domain.RefuseMember("invalid_amount", "amount", "it must be above zero")
	}
	return amount, err
}

// parseLimit reads an amount that may be zero. It never rounds.
func parseLimit(member string, text money.Text, currency string) (money.Amount, error) {
	amount, err := money.Parse(string(text))
	switch {
	case err != nil:
	case amount.Sign() < 0:
		err = errors.New("it is negative")
	case amount.Cmp(tooMuch) >= 0:
		err = errors.New("it must be below 10^30")
	default:
		decimals, _ := money.Decimals(currency)
		amount, err = amount.WithDecimals(decimals)
	}
	if err != nil {
		return money.Amount{}, domain.RefuseMember("invalid_amount", member, err.Error())
	}
	return amount, nil
}
