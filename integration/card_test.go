package integration

import (
	"fmt"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/onceward/onceward/internal/lab"
	"github.com/onceward/onceward/pkg/envelope"
)

const awaiting = "awaiting_confirmation"

// askToTransfer opens a card for 60.00 from a new wallet with 100.00 to the wallet b.
func (s *site) askToTransfer(name string) envelope.Result {
	s.Helper()
	return s.expect(s.produce(s.Commands, 0,
		wallet("open-"+name, name, "open", `{"currency":"EUR","confirm_above":50}`), wallet("fund-"+name, name, "deposit", `{"amount":100}`),
		wallet("ask-"+name, name, "transfer", `{"to":"wallet/b","amount":60}`))[2], awaiting)
}

func answer(key string, asked envelope.Result, choice string) []byte {
	o := asked.Outcomes[0]
	return fmt.Appendf(nil, `{"account_id":"acme","stream":%q,"actor":"ben","idempotency_key":%q,"type":"card.answer","payload":{"card_id":%q,"answer":%q}}`,
		o.Stream, key, o.CardID, choice)
}

func TestAKillAtEachStepOfAnAnswerMovesTheMoneyOnce(t *testing.T) {
	for name, at := range map[string]step{
		"before its commit": {"INSERT ON @.outbox", settled, false},
		"inside its commit": {"INSERT ON @.outbox", settled, true},
		"once published":    {"DELETE ON @.outbox", settled, false},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t)
			sprung, release := s.trap(at.change, at.condition, at.atCommit)
			p := s.start()
			s.open("b")
			asked := s.askToTransfer("a")
			s.contains(s.cli(0, "cards", "list"), asked.Outcomes[0].CardID.String(), "60.00 EUR to wallet/b")
			source := s.produce(s.Commands, 0, answer("k", asked, "confirm"))[0]
			sprung()
			p.kill()
			release()
			s.start()
			s.send(answer("again", asked, "decline"), "rejected:card_confirmed")
			s.expect(source, "committed@2")
			s.expect(asked.Source, awaiting, "committed@3")
			equal(s, []string{s.balance("a"), s.balance("b"), s.cli(0, "cards", "list", "--json")}, []string{"40.00", "160.00", ""})
		})
	}
}

func TestOfAConfirmAndADeclineOneWinsAndTheMoneyAgrees(t *testing.T) {
	s := newSite(t)
	s.start()
	s.start()
	s.open("b")
	confirmed := 0
	for i := range 20 {
		name := fmt.Sprint(i)
		asked := s.askToTransfer(name)
		yes := &kgo.Record{Topic: s.Commands, Partition: int32(i % partitions), Value: answer("yes-"+name, asked, "confirm")}
		no := &kgo.Record{Topic: s.Commands, Partition: int32((i + 1) % partitions), Value: answer("no-"+name, asked, "decline")}
		s.must(s.kafka.ProduceSync(s.ctx, yes, no).FirstErr())
		got := lab.Brief(s.resultsOf(asked.Source, 2)[1]) + " " + s.balance(name)
		for _, r := range []*kgo.Record{yes, no} {
			got += " " + lab.Brief(s.resultsOf(envelope.Source{Topic: r.Topic, Partition: r.Partition, Offset: r.Offset}, 1)[0])
		}
		if got == "committed@3 40.00 committed@2 rejected:card_confirmed" {
			confirmed++
		} else {
			equal(s, got, "rejected:card_declined 100.00 rejected:card_declined committed@2")
		}
	}
	equal(s, s.balance("b"), fmt.Sprint(100+60*confirmed, ".00"))
	s.cli(0, "audit")
}
