// Package wire is the JSON that the chaos run sends and reads. It is written from the
// documented format, and shares no code with the product.
package wire

import (
	"fmt"
	"strconv"
	"strings"
	"time"
)

// Command and occurrence types.
const (
	Open     = "wallet.open"
	Deposit  = "wallet.deposit"
	Withdraw = "wallet.withdraw"
	Transfer = "wallet.transfer"
	Hold     = "wallet.hold"
	Capture  = "wallet.capture"
	Release  = "wallet.release"
	Answer   = "card.answer"
	Pay      = "bank.pay" // the external command
	FeeDue   = "wallet.fee_due"
)

// Event types.
const (
	Opened   = "wallet.opened"
	Credited = "wallet.credited"
	Debited  = "wallet.debited"
	Held     = "wallet.held"
	Released = "wallet.released"
	Paid     = Pay + ".succeeded"
)

// Outcomes.
const (
	Committed = "committed"
	Rejected  = "rejected"
	Conflict  = "revision_conflict"
	Mismatch  = "idempotency_mismatch"
	Invalid   = "invalid"
	Parked    = "parked"
	Unknown   = "outcome_unknown"
	Awaiting  = "awaiting_confirmation"
)

// The answers to a card.
const (
	Confirm = "confirm"
	Decline = "decline"
)

// Cents is an amount of a currency with two decimals, which are all that the run uses.
type Cents int64

// MarshalText implements encoding.TextMarshaler.
func (c Cents) MarshalText() ([]byte, error) { return []byte(c.String()), nil }

func (c Cents) String() string {
	if c < 0 {
		return "-" + (-c).String()
	}
	return fmt.Sprintf("%d.%02d", c/100, c%100)
}

// UnmarshalText implements encoding.TextUnmarshaler.
func (c *Cents) UnmarshalText(text []byte) error {
	whole, fraction, _ := strings.Cut(string(text), ".")
	cents, err := strconv.ParseInt(whole+fraction, 10, 64)
	if err != nil || len(fraction) != 2 {
		return fmt.Errorf("%q is not an amount with two decimals", text)
	}
	*c = Cents(cents)
	return nil
}

// A Batch is a record of the commands topic.
type Batch struct {
	Account          string    `json:"account_id"`
	Stream           string    `json:"stream"`
	ExpectedRevision *int      `json:"expected_revision,omitzero"`
	Actor            string    `json:"actor,omitzero"`
	CorrelationID    string    `json:"correlation_id,omitzero"`
	Commands         []Command `json:"commands"`
}

// A Command is one of a batch.
type Command struct {
	Key     string  `json:"idempotency_key"`
	Type    string  `json:"type"`
	Payload Payload `json:"payload"`
}

// A Payload has the members of every command and occurrence.
type Payload struct {
	Amount       Cents  `json:"amount,omitzero"`
	To           string `json:"to,omitzero"`
	Currency     string `json:"currency,omitzero"`
	Overdraft    Cents  `json:"overdraft_limit,omitzero"`
	ConfirmAbove Cents  `json:"confirm_above,omitzero"`
	HoldID       string `json:"hold_id,omitzero"`
	ExpiresIn    string `json:"expires_in,omitzero"`
	CardID       string `json:"card_id,omitzero"`
	Answer       string `json:"answer,omitzero"`
	Wallet       string `json:"wallet,omitzero"`
	Reference    string `json:"reference,omitzero"` // by which the bank knows a payment
}

// An Occurrence is a record of the occurrences topic.
type Occurrence struct {
	ID      string  `json:"occurrence_id"`
	Account string  `json:"namespace"`
	Type    string  `json:"type"`
	Payload Payload `json:"payload"`
}

// A Source is where a record lies.
type Source struct {
	Topic     string `json:"topic"`
	Partition int32  `json:"partition"`
	Offset    int64  `json:"offset"`
}

func (s Source) String() string { return fmt.Sprintf("%s/%d@%d", s.Topic, s.Partition, s.Offset) }

// A Result answers a batch, with Outcomes, or an occurrence, with the members after that.
type Result struct {
	Account       string    `json:"account_id"`
	CorrelationID string    `json:"correlation_id"`
	Source        Source    `json:"source"`
	Outcomes      []Outcome `json:"outcomes"`

	OccurrenceID string   `json:"occurrence_id"`
	Status       string   `json:"outcome"`
	Final        bool     `json:"final"`
	Error        Problem  `json:"error"`
	Effects      []Effect `json:"effects"`
}

// IsFinal reports whether no other result follows.
func (r *Result) IsFinal() bool {
	for _, o := range r.Outcomes {
		if !o.Final {
			return false
		}
	}
	return r.Final || len(r.Outcomes) > 0
}

// An Outcome answers a command.
type Outcome struct {
	Key       string   `json:"idempotency_key"`
	Stream    string   `json:"stream"`
	Status    string   `json:"outcome"`
	Final     bool     `json:"final"`
	Revision  int      `json:"revision"`
	EventIDs  []string `json:"event_ids"`
	Replayed  bool     `json:"replayed"`
	Error     Problem  `json:"error"`
	AttemptID string   `json:"attempt_id"`
	CardID    string   `json:"card_id"`
}

// A Problem says why a command did not commit.
type Problem struct {
	Code    string `json:"code"`
	Message string `json:"message"`
}

// An Effect is what became of one effect of an occurrence.
type Effect struct {
	Key         string `json:"effect_key"`
	Disposition string `json:"disposition"`
	Outcome     string `json:"outcome"`
}

// An Event is a record of the events topic.
type Event struct {
	ID        string    `json:"event_id"`
	Account   string    `json:"account_id"`
	Stream    string    `json:"stream"`
	Revision  int       `json:"revision"`
	Index     int       `json:"index"`
	Type      string    `json:"type"`
	Payload   Fact      `json:"payload"`
	At        time.Time `json:"occurred_at"`
	Causation []Cause   `json:"causation"`
}

// A Fact is an event's payload.
type Fact struct {
	Amount  Cents  `json:"amount"`
	Balance Cents  `json:"balance"`
	HoldID  string `json:"hold_id"`
}

// A Cause is a command, or an occurrence and its effect.
type Cause struct {
	Key          string `json:"idempotency_key"`
	OccurrenceID string `json:"occurrence_id"`
	EffectKey    string `json:"effect_key"`
}

// Reference names a payment to the bank.
func Reference(account, key string) string { return account + "/" + key }
