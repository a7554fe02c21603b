package check_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/onceward/onceward/chaos/bank"
	"github.com/onceward/onceward/chaos/check"
	"github.com/onceward/onceward/chaos/wire"
)

func TestASoundHistoryHasNoBreach(t *testing.T) {
	for _, breach := range sound().breaches() {
		t.Error(breach)
	}
}

type plant struct {
	name   string
	detail string // part of the breach that must be reported
	spoil  func(*history)
}

var planted = map[check.Promise][]plant{
	check.Admission: {
		{"a duplicate runs", "ran twice", func(h *history) { h.outcome("duplicate").Replayed = false }},
		{"a replay differs", "is told", func(h *history) { h.outcome("duplicate").Revision = 4 }},
		{"a duplicate is called a mismatch", "is told", func(h *history) { h.outcome("duplicate").Status = wire.Mismatch }},
		{"another command is replayed", "for another command", func(h *history) { *h.outcome("mismatch") = *h.outcome("duplicate") }},
		{"the bank is called for no command", "no command ran", func(h *history) { h.outside.Bank["stray"] = []bank.Request{{Reply: bank.Paid}} }},
		{"a card has no command", "belongs to no run", func(h *history) { h.input("no").batch.Commands[0].Payload.CardID = "other" }},
	},
	check.NoBlindOverwrite: {
		{"two events share a place", "has another event", func(h *history) { h.event("a4").Revision = 3 }},
		{"two batches share a revision", "both wrote", func(h *history) { h.event("b3").Revision, h.event("b3").Index = 2, 1 }},
		{"the expected revision is ignored", "expected revision 0", func(h *history) { h.input("deposit").batch.ExpectedRevision = new(0) }},
		{"a conflict is made up", "had no conflict", func(h *history) { h.input("late").batch.ExpectedRevision = new(2) }},
	},
	check.Uncertainty: {
		{"a call is repeated", "again", func(h *history) { h.outside.Bank["silent"] = slices.Repeat(h.outside.Bank["silent"], 2) }},
		{"an unpaid call commits", "committed: true", func(h *history) { h.outside.Bank["paid"][1].Reply = bank.Declined }},
		{"a paid call is rejected", "committed: false", func(h *history) { h.outside.Bank["cut-off"] = []bank.Request{{Reply: bank.Paid}} }},
		{"silence is taken for yes", "no answer from the bank", func(h *history) { h.input("silent").results = h.input("silent").results[1:] }},
		{"an outcome is unknown for no reason", "no fault or timeout", func(h *history) { h.outside.Faults = nil }},
		{"an unknown outcome cannot be resolved", "no attempt id", func(h *history) { h.input("silent").results[0].Outcomes[0].AttemptID = "" }},
	},
	check.OneWrite: {
		{"a last event is lost", "was not published", func(h *history) { h.dropEvent("a7") }},
		{"a transfer has one leg", "changes 2 streams", func(h *history) { h.dropEvent("d2"); h.outcome("large").EventIDs = []string{"c3"} }},
		{"a refusal leaves an event", "no result accounts", func(h *history) { h.wrote(key("too-much"), "a", 8, wire.Debited, 101, -41) }},
		{"a result has another revision", "its events have revision", func(h *history) { h.outcome("last").Revision = 8 }},
		{"a result has another's event", "was caused by", func(h *history) { h.event("a7").Causation[0].Key = "hold" }},
		{"a snapshot is wrong", "Postgres has a", func(h *history) { h.stored[acme]["a"] = check.Stream{Revision: 7, Balance: 61} }},
		{"a stream is only in Postgres", "no event was published", func(h *history) { h.stored[acme]["z"] = check.Stream{Revision: 1} }},
	},
	check.OutOnce: {
		{"an event is doubled", "published twice", func(h *history) { h.events = append(h.events, h.event("a2")) }},
		{"an event is skipped", "goes from revision 3 to revision 5", func(h *history) { h.dropEvent("a4") }},
		{"events are swapped", "goes from revision 1 to revision 3", func(h *history) { x, y := h.event("a2"), h.event("a3"); *x, *y = *y, *x }},
		{"a result is doubled", "after its final one", func(h *history) { h.input("last").results = slices.Repeat(h.input("last").results, 2) }},
		{"a timer's result is doubled", "timer timer has a result", func(h *history) { h.timers = slices.Repeat(h.timers, 2) }},
		{"a result has no input", "is no input", func(h *history) { h.input("late").batch = nil }},
	},
	check.OneReceipt: {
		{"two deliveries record", "two receipts", func(h *history) { h.input("already_recorded").results[0].Effects[0].Disposition = "recorded" }},
		{"deliveries disagree", "two receipts", func(h *history) { h.input("already_recorded").results[0].Effects[0].Outcome = "refused" }},
		{"a failed effect ends its occurrence", "is done", func(h *history) { h.input("recorded").results[0].Effects[0].Disposition = "failed" }},
		{"a fee is charged twice", "wrote revisions", func(h *history) { h.wrote(h.event("b4").Causation[0], "b", 5, wire.Debited, 20, -10) }},
		{"a receipt has no events", "none was published", func(h *history) { h.dropEvent("b4") }},
		{"events have no receipt", "and the receipt", func(h *history) { h.event("b4").Causation[0].EffectKey = "other" }},
	},
	check.Answered: {
		{"an input is skipped", "no final one", func(h *history) { h.input("too-much").results = nil }},
		{"an input stays parked", "no final one", func(h *history) { h.input("paid").results = h.input("paid").results[:1] }},
		{"an outage is blamed on an input", "is blamed", func(h *history) { h.input("paid").results[0].Outcomes[0].Error.Code = "handler_failed" }},
		{"a result is another's", "not those of one batch", func(h *history) { h.outcome("too-much").Key = "late" }},
		{"a good record is invalid", "is a good record", func(h *history) { h.outcome("too-much").Status = wire.Invalid }},
		{"a bad record commits", "is a bad record", func(h *history) { h.outcome("bad").Status = wire.Committed }},
		{"a dead letter is lost", "dead letters is 1", func(h *history) { h.deadLetters = nil }},
		{"a dead letter is doubled", "dead letters is -1", func(h *history) { h.deadLetters = []string{"{", "{"} }},
		{"a timer has no result", "has no final result", func(h *history) { h.timers = nil }},
		{"a timer is lost", "never expired", func(h *history) { h.dropEvent("a6"); h.dropEvent("a7") }},
	},
	check.Serializable: {
		{"an update is lost", "the model writes", func(h *history) { h.event("a7").Payload.Balance = 50 }},
		{"a wallet is overdrawn", "should have been refused", func(h *history) { h.input("last").batch.Commands[0].Payload.Amount = 71 }},
		{"two transfers each come first", "no serial order", func(h *history) {
			h.event("b2").Causation, h.event("b3").Causation = []wire.Cause{key("back")}, []wire.Cause{key("there")}
			*h.outcome("back") = wire.Outcome{Key: "back", Stream: "b", Status: wire.Committed, Final: true, Revision: 2, EventIDs: []string{"b2", "a4"}}
			h.outcome("there").EventIDs = []string{"a3", "b3"}
		}},
		{"a refusal fits only another time", "from 2 to 2 explains", func(h *history) { h.input("too-much").batch.Commands[0].Payload.Amount = 100 }},
		{"a refusal has the wrong reason", "explains", func(h *history) { h.outcome("too-much").Error.Code = "wallet_not_found" }},
		{"a record overtakes", "an earlier record had seen", func(h *history) { x, y := h.input("hold"), h.input("last"); *x, *y = *y, *x }},
		{"a fee is refused for no reason", "could always pay", func(h *history) {
			h.dropEvent("b4")
			h.inputs = slices.DeleteFunc(h.inputs, func(in *input) bool { return in.name == "already_recorded" })
			fee := h.input("recorded")
			fee.fee.Payload.Wallet, fee.results[0].Effects[0].Outcome = "c", "refused"
		}},
		{"a timer is early", "before it expired", func(h *history) { h.event("a6").At = start }},
		{"a card is bypassed", "it needed one: true", func(h *history) { h.input("large").results = h.input("large").results[1:] }},
		{"both answers win", "the answers that committed", func(h *history) { h.outcome("no").Status = wire.Committed }},
		{"the money follows the losing answer", "the answers that committed", func(h *history) { h.input("yes").batch.Commands[0].Payload.Answer = wire.Decline }},
		{"the loser hears of another end", "is told card_declined", func(h *history) { h.outcome("no").Error.Code = "card_declined" }},
		{"the asker confirms", "the actor who asked", func(h *history) { h.input("yes").batch.Actor = "asker" }},
	},
	check.Sealed: {
		{"a key is replayed from another account", "no input of this account", func(h *history) {
			in := h.input("duplicate")
			in.batch.Account, in.results[0].Account = "other", "other"
		}},
		{"a result is in another account", "answered in account", func(h *history) { h.input("last").results[0].Account = "other" }},
		{"accounts share an event id", "also used in", func(h *history) { h.wrote(key("open-a"), "a", 1, wire.Opened, 0, 0).Account = "other" }},
		{"payments share a key", "under one key", func(h *history) { h.outside.Bank["silent"][0].IdempotencyKey = "1" }},
	},
}

func TestEveryPlantedBreachIsCaught(t *testing.T) {
	for promise := check.Admission; promise <= check.Sealed; promise++ {
		for _, p := range planted[promise] {
			t.Run(p.name, func(t *testing.T) {
				h := sound()
				p.spoil(h)
				breaches := h.breaches()
				if !slices.ContainsFunc(breaches, func(b check.Breach) bool { return b.Promise == promise && strings.Contains(b.Detail, p.detail) }) {
					t.Errorf("want promise %d with %q, got %q", promise, p.detail, breaches)
				}
			})
		}
	}
}

func TestAnAccountIsAtRestOnlyWhenNothingWaits(t *testing.T) {
	if _, atRest := sound().feed().AtRest(acme); !atRest {
		t.Error("the whole history is not at rest")
	}
	for name, cut := range map[string]func(*history){
		"a final result":   func(h *history) { h.input("large").results = h.input("large").results[:1] },
		"a hold's end":     func(h *history) { h.dropEvent("a6") },
		"a timer's result": func(h *history) { h.timers = nil },
	} {
		h := sound()
		cut(h)
		if _, atRest := h.feed().AtRest(acme); atRest {
			t.Errorf("it is at rest without %s", name)
		}
	}
}

func TestOutputAfterAnAccountIsClosedIsCaught(t *testing.T) {
	h := sound()
	c := h.feed()
	c.Close(acme)
	result := h.inputs[0].results[0]
	result.Source.Topic = "in"
	c.Result(record(wire.Source{}, &result))
	c.Event(record(wire.Source{}, h.event("a1")))
	c.Finish(h.stored, h.outside)
	if len(c.Breaches) != 2 || c.Breaches[0].Promise != check.OutOnce || c.Breaches[1].Promise != check.OutOnce {
		t.Errorf("want the event and the result, got %q", c.Breaches)
	}
}
