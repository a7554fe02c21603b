package load

import (
	"strings"

	"github.com/onceward/onceward/chaos/wire"
)

// React returns what the outside world sends on seeing a result: answers to a card, and now and
// then a fee. They depend on the key alone, so a replayed result makes duplicates of them.
func (w Workload) React(result *wire.Result) []Record {
	if len(result.Outcomes) == 0 {
		return nil
	}
	o := result.Outcomes[0]
	switch lot := hash(wire.Reference(result.Account, o.Key)); {
	case o.Status == wire.Awaiting:
		return answers(result.Account, o, lot)
	case o.Status == wire.Committed && hash(o.Key)%50 == 0 && strings.HasPrefix(o.Stream, "wallet/") && w.Has(Fees):
		return fees(result.Account, o, lot)
	}
	return nil
}

// answers go to neighbouring partitions, so that instances race to resolve the card.
func answers(account string, o wire.Outcome, lot int32) (records []Record) {
	answer := func(actor, answer string) {
		command := wire.Command{Key: o.Key + "." + actor, Type: wire.Answer, Payload: wire.Payload{CardID: o.CardID, Answer: answer}}
		b := wire.Batch{Account: account, Stream: o.Stream, Actor: actor, Commands: []wire.Command{command}}
		records = append(records, recordOf(b, lot+int32(len(records))))
	}
	if lot%5 == 0 {
		answer(requester, wire.Confirm)
	}
	answer("optimist", wire.Confirm)
	answer("pessimist", wire.Decline)
	return records
}

// fees are up to three deliveries of one occurrence.
func fees(account string, o wire.Outcome, lot int32) (records []Record) {
	value := encode(wire.Occurrence{
		ID: "fee-" + o.Key, Account: account, Type: wire.FeeDue,
		Payload: wire.Payload{Wallet: o.Stream, Amount: 1 + wire.Cents(lot%50_00)},
	})
	for i := range 1 + lot%3 {
		records = append(records, Record{Account: account, Occurrence: true, Lot: lot/3 + i, Value: value})
	}
	return records
}
