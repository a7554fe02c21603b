package load

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"slices"

	"github.com/onceward/onceward/chaos/wire"
)

// A sender makes the records of one account.
type sender struct {
	Workload
	*rand.Rand
	account string
	steps   int
	keys    int // within the step
	sent    []wire.Batch
	out     []Record
}

// Records wait behind a call to the bank, so only this wallet has both.
const quietWallet = "wallet/quiet"

func walletName(i int) string { return fmt.Sprint("wallet/", i) }

// A purse is a wallet that, but for a rare transfer, only one partition touches.
func purseName(lot, i int) string { return fmt.Sprintf("purse/%d-%d", lot, i) }

// openWallets sends each opening to every partition: they race, and no partition that is ahead
// of the others spends its round on wallets that do not exist.
func (s *sender) openWallets(partitions int) {
	open := func(stream string, p wire.Payload) {
		b := s.batch(stream, s.command(wire.Open, p), s.command(wire.Deposit, wire.Payload{Amount: 2000_00}))
		for partition := range partitions {
			s.out = append(s.out, recordOf(b, int32(partition)))
		}
	}
	for i := range wallets {
		open(walletName(i), wire.Payload{Currency: "EUR", Overdraft: wire.Cents(i%3) * 50_00})
	}
	open("wallet/dollars", wire.Payload{Currency: "USD"})
	open(quietWallet, wire.Payload{Currency: "EUR"})
	for i := range lots * purses {
		s.sendTo(s.batch(purseName(i/purses, i%purses), s.command(wire.Open, wire.Payload{Currency: "EUR"})), int32(i/purses))
	}
}

func (s *sender) step(apart bool) {
	s.steps, s.keys = s.steps+1, 0
	switch n := s.IntN(1000); {
	case apart:
		s.keepApart()
	case n < 2:
		s.badRecord()
	case n < 5:
		s.revisionRace()
	case n < 10 && len(s.sent) > 0:
		s.mismatch()
	case n < 60 && len(s.sent) > 0:
		s.sendTo(s.sent[s.IntN(len(s.sent))], s.anywhere())
	case n < 80 && s.Has(Holds):
		s.hold()
	case n >= 80 && n < 88 && s.Has(Cards):
		s.card()
	case n >= 88 && n < 93 && s.Has(Payments):
		s.payment()
	case n < 700:
		s.send(s.movements(s.wallet(), 1))
	default:
		s.send(s.movements(s.wallet(), 2+s.IntN(13)))
	}
}

func (s *sender) keepApart() {
	lot, i := s.IntN(lots), s.IntN(purses)
	b := s.batch(purseName(lot, i))
	for range 1 + s.IntN(3)*s.IntN(5) {
		p := wire.Payload{Amount: s.amount()}
		commandType := []string{wire.Deposit, wire.Deposit, wire.Withdraw, wire.Transfer}[s.IntN(4)]
		if commandType == wire.Transfer {
			if p.To = purseName(lot, (i+1)%purses); s.IntN(500) == 0 {
				p.To = purseName((lot+1)%lots, i)
			}
		}
		b.Commands = append(b.Commands, s.command(commandType, p))
	}
	s.sendTo(b, int32(lot))
}

func (s *sender) wallet() string {
	if s.IntN(3) == 0 {
		return walletName(s.IntN(hotWallets))
	}
	return walletName(s.IntN(wallets))
}

func (s *sender) amount() wire.Cents { return 1 + wire.Cents(s.IntN(100_00)) }

func (s *sender) movements(stream string, count int) wire.Batch {
	b := s.batch(stream)
	for range count {
		b.Commands = append(b.Commands, s.movement(stream))
	}
	return b
}

// movement gives about as much as it takes, so that balances stay near refusal.
func (s *sender) movement(from string) wire.Command {
	p := wire.Payload{Amount: s.amount()}
	switch n := s.IntN(1000); {
	case n < 275:
		return s.command(wire.Deposit, p)
	case n < 510:
		return s.command(wire.Withdraw, p)
	case n < 512:
		p.To = "wallet/dollars"
	case n < 514:
		p.To = "wallet/nobody"
	case n < 516:
		p.To = from
	default:
		for p.To = from; p.To == from; {
			p.To = s.wallet()
		}
	}
	return s.command(wire.Transfer, p)
}

func (s *sender) command(commandType string, p wire.Payload) wire.Command {
	s.keys++
	return wire.Command{Key: fmt.Sprintf("%d.%d", s.steps, s.keys), Type: commandType, Payload: p}
}

func (s *sender) batch(stream string, commands ...wire.Command) wire.Batch {
	return wire.Batch{Account: s.account, Stream: stream, Actor: requester, Commands: commands}
}

func (s *sender) home(stream string) int32 { return hash(s.account + "/" + stream) }

func (s *sender) anywhere() int32 { return s.Int32N(1 << 20) }

// send mostly keeps a stream on one partition, and sometimes sends a copy to race on another.
func (s *sender) send(b wire.Batch) {
	s.sent = append(s.sent, b)
	if s.IntN(10) == 0 {
		s.sendTo(b, s.anywhere())
	} else {
		s.sendTo(b, s.home(b.Stream))
	}
	if s.IntN(25) == 0 {
		s.sendTo(b, s.anywhere())
	}
}

func (s *sender) sendTo(b wire.Batch, lot int32) { s.out = append(s.out, recordOf(b, lot)) }

func (s *sender) mismatch() {
	b := s.sent[len(s.sent)-1-s.IntN(min(len(s.sent), 20))]
	if b.Commands = slices.Clone(b.Commands); b.Commands[0].Payload.Amount > 0 {
		b.Commands[0].Payload.Amount++
	}
	s.sendTo(b, s.anywhere())
}

// badRecord spoils a record and then sends the good one, whose key must still be free.
func (s *sender) badRecord() {
	b := s.batch(s.wallet(), s.command(wire.Deposit, wire.Payload{Amount: s.amount()}))
	r := recordOf(b, s.home(b.Stream))
	switch s.IntN(3) {
	case 0:
		r.Value = r.Value[:len(r.Value)-1]
	case 1:
		r.Value = bytes.Replace(r.Value, []byte(wire.Deposit), []byte("wallet.conjure"), 1)
	default:
		r.Value = bytes.Replace(r.Value, []byte(`"actor"`), []byte(`"actress"`), 1)
	}
	s.out = append(s.out, r)
	s.send(b)
}

// revisionRace has three partitions write revision 2 of a new wallet.
func (s *sender) revisionRace() {
	stream := fmt.Sprint("wallet/race-", s.steps)
	open := s.batch(stream, s.command(wire.Open, wire.Payload{Currency: "EUR"}))
	open.ExpectedRevision = new(0)
	for range 3 {
		deposit, lot := s.batch(stream, s.command(wire.Deposit, wire.Payload{Amount: s.amount()})), s.anywhere()
		deposit.ExpectedRevision = new(1)
		s.sendTo(open, lot)
		s.sendTo(deposit, lot)
	}
}

// hold uses few ids, so that captures race with timers and old timers meet new holds.
func (s *sender) hold() {
	stream, p := walletName(s.IntN(6)), wire.Payload{HoldID: fmt.Sprint("h", s.IntN(2))}
	switch n := s.IntN(10); {
	case n < 6:
		p.Amount, p.ExpiresIn = s.amount(), fmt.Sprintf("%dms", 50+s.IntN(1500))
		s.send(s.batch(stream, s.command(wire.Hold, p)))
	case n < 9:
		s.send(s.batch(stream, s.command(wire.Capture, p)))
	default:
		s.send(s.batch(stream, s.command(wire.Release, p)))
	}
}

// card uses a new wallet, since on a busy one every card would be invalidated.
func (s *sender) card() {
	stream := fmt.Sprint("wallet/card-", s.steps)
	transfer := func() wire.Batch {
		return s.batch(stream, s.command(wire.Transfer, wire.Payload{To: s.wallet(), Amount: 10_00 + s.amount()}))
	}
	open := s.command(wire.Open, wire.Payload{Currency: "EUR", ConfirmAbove: 10_00})
	s.sendTo(s.batch(stream, open, s.command(wire.Deposit, wire.Payload{Amount: 150_00})), s.home(stream))
	s.send(transfer())
	switch s.IntN(8) {
	case 0:
		s.send(transfer())
	case 1:
		s.send(s.batch(s.wallet(), s.command(wire.Transfer, wire.Payload{To: stream, Amount: 1})))
	}
}

func (s *sender) payment() {
	pay := s.command(wire.Pay, wire.Payload{Amount: s.amount()})
	pay.Payload.Reference = wire.Reference(s.account, pay.Key)
	if s.IntN(2) == 0 {
		s.send(s.batch(fmt.Sprint("payout/", s.IntN(4)), pay))
		return
	}
	s.send(s.batch(quietWallet, pay))
	s.send(s.movements(quietWallet, 1))
	s.send(s.batch(s.wallet(), s.command(wire.Transfer, wire.Payload{To: quietWallet, Amount: s.amount()})))
}
