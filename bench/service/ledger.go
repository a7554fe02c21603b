package service

import (
	"github.com/cockroachdb/apd/v3"
)

var (
	decimals  = map[string]int32{"EUR": 2, "USD": 2, "GBP": 2, "CHF": 2, "JPY": 0, "KWD": 3}
	maxAmount = apd.New(1, 30)
	exact     = apd.Context{Precision: 60, MaxExponent: 100, MinExponent: -100, Traps: apd.DefaultTraps | apd.Inexact}
)

// decide applies the ledger's rules to the wallets in memory.
func (u *unit) decide(r *request, c *command) (outcome, error) {
	w := u.wallets[ref{r.AccountID, r.Stream}]
	var revision int64
	if w != nil {
		revision = w.revision
	}
	if r.ExpectedRevision != nil && *r.ExpectedRevision != revision {
		return outcome{Outcome: "revision_conflict", Revision: &revision}, nil
	}
	revision++
	o := outcome{Outcome: "committed", Revision: &revision}
	why := cause{"command", newID(), c.Type, c.Key}

	if c.Type == "wallet.open" {
		if w != nil {
			return refuse("rejected", "wallet_exists", "the wallet is already open"), nil
		}
		if _, ok := decimals[c.Payload.Currency]; !ok {
			return refuse("rejected", "unknown_currency", "no such currency"), nil
		}
		w = &wallet{currency: c.Payload.Currency}
		u.wallets[ref{r.AccountID, r.Stream}] = w
		o.EventIDs = []string{u.emit(r, why, r.Stream, w, "wallet.opened", eventPayload{Currency: w.currency})}
		return o, nil
	}

	if w == nil {
		return refuse("rejected", "wallet_not_found", "no such wallet"), nil
	}
	amount, _, err := exact.NewFromString(string(c.Payload.Amount))
	if err == nil {
		_, err = exact.Quantize(amount, amount, -decimals[w.currency])
	}
	if err != nil || amount.Sign() <= 0 || amount.Cmp(maxAmount) >= 0 {
		return refuse("rejected", "invalid_amount", "the amount is out of range or has too many decimals"), nil
	}
	from, to, toStream := w, w, r.Stream
	switch c.Type {
	case "wallet.deposit":
		from = nil
	case "wallet.withdraw":
		to = nil
	case "wallet.transfer":
		toStream = c.Payload.To
		switch to = u.wallets[ref{r.AccountID, toStream}]; {
		case to == nil:
			return refuse("rejected", "wallet_not_found", "no such wallet to transfer to"), nil
		case to == from:
			return refuse("rejected", "same_wallet", "a transfer needs two wallets"), nil
		case to.currency != from.currency:
			return refuse("rejected", "currency_mismatch", "the wallets' currencies differ"), nil
		}
	}
	text := amount.Text('f')
	if from != nil {
		if from.balance.Cmp(amount) < 0 {
			return refuse("rejected", "insufficient_funds", "the balance is too low"), nil
		}
		if _, err := exact.Sub(&from.balance, &from.balance, amount); err != nil {
			return o, err
		}
		o.EventIDs = append(o.EventIDs, u.emit(r, why, r.Stream, from, "wallet.debited",
			eventPayload{Amount: text, Balance: from.balance.Text('f')}))
	}
	if to != nil {
		if _, err := exact.Add(&to.balance, &to.balance, amount); err != nil {
			return o, err
		}
		o.EventIDs = append(o.EventIDs, u.emit(r, why, toStream, to, "wallet.credited",
			eventPayload{Amount: text, Balance: to.balance.Text('f')}))
	}
	return o, nil
}

func refuse(kind, code, message string) outcome {
	return outcome{Outcome: kind, Error: &problem{code, message}}
}

// emit gives a wallet its next revision, with one event, and returns the event's id.
func (u *unit) emit(r *request, why cause, stream string, w *wallet, kind string, payload eventPayload) string {
	w.revision++
	id, e := newID(), &u.events
	body := encode(&event{id, r.AccountID, stream, w.revision, 0, kind, payload, u.now, r.CorrelationID, [1]cause{why}})
	e.account, e.stream = append(e.account, r.AccountID), append(e.stream, stream)
	e.revision, e.body = append(e.revision, w.revision), append(e.body, body)
	u.publish(".events", r.AccountID+"/"+stream, body)
	return id
}
