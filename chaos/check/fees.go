package check

import "github.com/onceward/onceward/chaos/wire"

const (
	appended = "appended"
	refused  = "refused"

	recorded        = "recorded"
	alreadyRecorded = "already_recorded"
)

// A fee is an occurrence, however often it was delivered.
type fee struct {
	*wire.Occurrence
	receipt  wire.Effect
	recorded bool // a crash can lose the delivery that said so, but two may never say it
}

func (f *fee) commands() []wire.Command {
	return []wire.Command{{Type: wire.Withdraw, Payload: wire.Payload{Amount: f.Payload.Amount}}}
}

// checkFees checks that all deliveries of an occurrence show one receipt. It returns the fees by id.
func (a *account) checkFees() map[string]*fee {
	fees := map[string]*fee{}
	for _, in := range a.inputs {
		final := in.final()
		if in.fee == nil || final == nil {
			continue
		}
		if final.Status != wire.Committed || final.OccurrenceID != in.fee.ID || len(final.Effects) != 1 {
			a.breach(Answered, "fee %s is answered %+v", in.fee.ID, *final)
			continue
		}
		effect := final.Effects[0]
		f := fees[in.fee.ID]
		if f == nil {
			f = &fee{Occurrence: in.fee, receipt: effect}
			fees[f.ID] = f
		} else {
			a.saw(SeenRedelivery)
		}
		switch {
		case effect.Disposition != recorded && effect.Disposition != alreadyRecorded, effect.Outcome != appended && effect.Outcome != refused:
			a.breach(OneReceipt, "fee %s is done, with the effect %+v", f.ID, effect)
		case effect.Key != f.receipt.Key, effect.Outcome != f.receipt.Outcome, f.recorded && effect.Disposition == recorded:
			a.breach(OneReceipt, "fee %s has two receipts: %+v and %+v", f.ID, f.receipt, effect)
		}
		f.recorded = f.recorded || effect.Disposition == recorded
	}
	for _, f := range fees {
		if f.receipt.Outcome == appended {
			a.saw(SeenFees)
		}
	}
	return fees
}

func (a *account) checkRefusedFees(fees map[string]*fee) {
	for _, f := range fees {
		if f.receipt.Outcome != refused {
			continue
		}
		// Revision 0 would explain any refusal, so the workload charges only wallets whose
		// opening it has seen answered.
		last := len(a.stream(f.Payload.Wallet).revisions)
		if _, found := a.explain(f.Payload.Wallet, f.commands(), "", min(1, last), last); !found {
			a.breach(Serializable, "fee %s was refused, and %s could always pay it", f.ID, f.Payload.Wallet)
		}
	}
}
