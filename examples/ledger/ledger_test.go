package ledger_test

import (
	"errors"
	"fmt"
	"testing"
	"time"

	. "github.com/onceward/onceward/examples/ledger"
	"github.com/onceward/onceward/pkg/domain"
	"github.com/onceward/onceward/pkg/envelope"
	"github.com/onceward/onceward/pkg/exectest"
	"github.com/onceward/onceward/pkg/money"
)

const alice, bob, carol domain.Ref[Wallet] = "wallet/alice", "wallet/bob", "wallet/carol"

var amount = money.MustParse

// funded gives Alice 100.00 and Bob an empty wallet.
func funded(t *testing.T, open Open) *exectest.Test {
	t.Helper()
	open.Currency = "EUR"
	return exectest.New(t, Domain).
		When(alice.Do(open), bob.Do(Open{Currency: "EUR"}), alice.Do(Deposit{"100"})).ThenOutcome(envelope.Committed)
}

func requireWallet(t *testing.T, x *exectest.Test, wallet domain.Ref[Wallet], balance, held string) {
	t.Helper()
	if w := exectest.State(x, wallet); w.Balance.String() != balance || w.Held.String() != held {
		t.Fatalf("%s has %s with %s held, want %s with %s", wallet, w.Balance, w.Held, balance, held)
	}
}

func TestTransferMovesBothLegsOrNeither(t *testing.T) {
	funded(t, Open{}).
		When(alice.Do(Transfer{bob, "100.01"})).ThenRefused("insufficient_funds").
		When(alice.Do(Transfer{bob, "12.5"})).Then(
		alice.Has(Debited{Amount: amount("12.50"), Balance: amount("87.50")}),
		bob.Has(Credited{Amount: amount("12.50"), Balance: amount("12.50")})).
		WhenRedelivered().Then()
}

func TestRefusals(t *testing.T) {
	funded(t, Open{}).
		When(alice.Do(Open{Currency: "EUR"})).ThenRefused("wallet_exists").
		When(carol.Do(Open{Currency: "EURO"})).ThenRefused("unknown_currency").
		When(carol.Do(Open{Currency: "USD", OverdraftLimit: new(money.Text("-1"))})).ThenRefused("invalid_amount").
		When(carol.Do(Deposit{"1"})).ThenRefused("wallet_not_found").
		When(alice.Do(Transfer{carol, "1"})).ThenRefused("wallet_not_found").
		When(alice.Do(Transfer{alice, "1"})).ThenRefused("same_wallet").
		When(carol.Do(Open{Currency: "JPY"}), alice.Do(Transfer{carol, "1"})).ThenRefused("currency_mismatch").
		When(carol.Do(Deposit{"1.5"})).ThenRefused("invalid_amount").
		When(alice.Do(Capture{"none"})).ThenRefused("hold_not_found").
		When(alice.Do(Hold{HoldID: "h", Amount: "1"}), alice.Do(Hold{HoldID: "h", Amount: "1"})).ThenRefused("hold_exists").
		When(alice.Do(Payout{"DE1", "1"})).ThenRefused("external_not_configured")
}

func TestAmountsAreNeverRoundedOrGuessed(t *testing.T) {
	x := funded(t, Open{})
	deposit := func(i int, literal string) *exectest.Test {
		return x.WhenRecord(fmt.Sprintf(`{"account_id":"default","stream":"wallet/bob","idempotency_key":"a%d","type":"wallet.deposit","payload":{"amount":%s}}`, i, literal))
	}
	for i, bad := range []string{
		`"NaN"`, `"Infinity"`, `"1e999999"`, `1e999999`, `"1e-999999"`, `"-1"`, `"0"`, `"-0"`, `"0.001"`, `0.001`, `"1,50"`, `""`, `" 1"`, `"1e30"`,
	} {
		deposit(i, bad).ThenRefused("invalid_amount")
	}
	for i, good := range []string{`9007199254740993`, `"9007199254740993"`, `12345678901234567.89`, `"12345678901234567.89"`, `"1.5000"`, `1e2`} {
		deposit(100+i, good).ThenOutcome(envelope.Committed)
	}
	requireWallet(t, x, bob, "42705756311951223.28", "0.00")
}

func TestWhatCanBeSpent(t *testing.T) {
	x := funded(t, Open{OverdraftLimit: new(money.Text("20"))}).
		When(alice.Do(Hold{HoldID: "h", Amount: "30"})).
		When(alice.Do(Withdraw{"90.01"})).ThenRefused("insufficient_funds").
		When(alice.Do(Withdraw{"90"}), alice.Do(Capture{"h"})).ThenOutcome(envelope.Committed)
	requireWallet(t, x, alice, "-20.00", "0.00")
}

func TestAHoldExpiresOnceAndAnOldTimerSparesItsSuccessor(t *testing.T) {
	in := func(d time.Duration) *domain.Duration { return new(domain.Duration(d)) }
	x := funded(t, Open{}).
		When(alice.Do(Hold{"h", "10", in(30 * time.Second)})).
		WhenTimePasses(29*time.Second).Then().
		When(alice.Do(Capture{"h"}), alice.Do(Hold{"h", "5", in(time.Minute)})).
		WhenTimePasses(59 * time.Second).Then().
		WhenTimePasses(time.Hour).Then(alice.Has(Released{"h", amount("5.00")}))
	requireWallet(t, x, alice, "90.00", "0.00")
}

func TestAFeeIsChargedOnce(t *testing.T) {
	funded(t, Open{}).
		WhenOccurs(FeeDue{alice, "2"}).Then(alice.Has(Debited{Amount: amount("2.00"), Balance: amount("98.00")})).
		WhenRedelivered().Then()
}

func TestALargeTransferNeedsASecondActor(t *testing.T) {
	x := funded(t, Open{ConfirmAbove: new(money.Text("50"))}).As("ann").
		When(alice.Do(Transfer{bob, "60"})).ThenOutcome(envelope.Awaiting).
		As("ben").WhenAnswered("confirm").ThenOutcome(envelope.Committed).
		When(alice.Do(Transfer{bob, "51"})).ThenRefused("insufficient_funds").
		When(alice.Do(Deposit{"100"}), alice.Do(Transfer{bob, "50"}), alice.Do(Transfer{bob, "51"})).
		WhenAnswered("confirm").ThenRefused("same_actor")
	requireWallet(t, x, bob, "110.00", "0.00")
}

func TestAPayoutFollowsTheBank(t *testing.T) {
	for name, c := range map[string]struct {
		answer        domain.Answer
		err           error
		balance, held string
	}{
		"yes":     {answer: domain.Yes(nil), balance: "75.00", held: "0.00"},
		"no":      {answer: domain.No("closed", "the account is closed"), balance: "100.00", held: "0.00"},
		"timeout": {err: errors.New("timeout"), balance: "100.00", held: "25.00"},
	} {
		t.Run(name, func(t *testing.T) {
			calls := 0
			x := funded(t, Open{}).
				Calling("wallet.send_payout", func(domain.Attempt) (domain.Answer, error) { calls++; return c.answer, c.err }).
				When(alice.Do(Payout{"DE1", "25"})).WhenRedelivered().WhenTimePasses(48 * time.Hour)
			if requireWallet(t, x, alice, c.balance, c.held); calls != 1 {
				t.Fatalf("the bank got %d calls", calls)
			}
			x.When(bob.Call(SendPayout{"h", "DE1", amount("1"), "EUR"})).ThenOutcome(envelope.Unauthorized)
		})
	}
}
