package service

import (
	"cmp"
	"crypto/rand"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
)

// The wire format.
type (
	request struct {
		AccountID        string    `json:"account_id"`
		Stream           string    `json:"stream"`
		ExpectedRevision *int64    `json:"expected_revision"`
		CorrelationID    string    `json:"correlation_id"`
		Commands         []command `json:"commands"`

		invalid error // why it could not be understood
	}
	command struct {
		Key     string `json:"idempotency_key"`
		Type    string `json:"type"`
		Payload struct {
			Currency string      `json:"currency"`
			To       string      `json:"to"`
			Amount   json.Number `json:"amount"` // takes a string or a number
		} `json:"payload"`
	}
	result struct {
		AccountID     string     `json:"account_id"`
		CorrelationID string     `json:"correlation_id,omitempty"`
		Source        source     `json:"source"`
		Outcomes      [1]outcome `json:"outcomes"`
	}
	source struct {
		Topic     string `json:"topic"`
		Partition int32  `json:"partition"`
		Offset    int64  `json:"offset"`
	}
	outcome struct {
		Key      string   `json:"idempotency_key,omitempty"`
		Stream   string   `json:"stream,omitempty"`
		Outcome  string   `json:"outcome"`
		Revision *int64   `json:"revision,omitempty"`
		EventIDs []string `json:"event_ids,omitempty"`
		Error    *problem `json:"error,omitempty"`
		Replayed bool     `json:"replayed"`
	}
	problem struct {
		Code    string `json:"code"`
		Message string `json:"message"`
	}
	event struct {
		EventID       string       `json:"event_id"`
		AccountID     string       `json:"account_id"`
		Stream        string       `json:"stream"`
		Revision      int64        `json:"revision"`
		Index         int          `json:"index"`
		Type          string       `json:"type"`
		Payload       eventPayload `json:"payload"`
		OccurredAt    string       `json:"occurred_at"`
		CorrelationID string       `json:"correlation_id,omitempty"`
		Causation     [1]cause     `json:"causation"`
	}
	eventPayload struct {
		Currency string `json:"currency,omitempty"`
		Amount   string `json:"amount,omitempty"`
		Balance  string `json:"balance,omitempty"`
	}
	cause struct {
		Type        string `json:"type"`
		CommandID   string `json:"command_id"`
		CommandType string `json:"command_type"`
		Key         string `json:"idempotency_key"`
	}
)

func (r *request) parse(value []byte) error {
	err := json.Unmarshal(value, r)
	r.AccountID = cmp.Or(r.AccountID, "default")
	if err != nil {
		return err
	}
	if len(r.Commands) != 1 {
		return errors.New("a batch must hold exactly one command")
	}
	c := &r.Commands[0]
	switch c.Type {
	case "wallet.open":
		if c.Payload.Currency == "" {
			return errors.New("currency is required")
		}
	case "wallet.deposit", "wallet.withdraw", "wallet.transfer":
		if c.Payload.Amount == "" || c.Type == "wallet.transfer" && !storable(c.Payload.To) {
			return errors.New("amount is required, and so is to in a transfer")
		}
	default:
		return fmt.Errorf("unknown type %q", c.Type)
	}
	if !storable(r.AccountID) || !storable(r.Stream) || !storable(c.Key) {
		return errors.New("account_id, stream and idempotency_key must be 1 to 512 bytes, without NUL")
	}
	return nil
}

func storable(s string) bool { return s != "" && len(s) <= 512 && !strings.Contains(s, "\x00") }

// encode marshals the wire types, which hold nothing that can fail to marshal.
func encode(v any) []byte {
	data, err := json.Marshal(v)
	if err != nil {
		panic(err)
	}
	return data
}

// newID returns a version 4 UUID.
func newID() string {
	var b [16]byte
	rand.Read(b[:])
	b[6], b[8] = b[6]&0x0f|0x40, b[8]&0x3f|0x80
	h := hex.EncodeToString(b[:])
	return h[:8] + "-" + h[8:12] + "-" + h[12:16] + "-" + h[16:20] + "-" + h[20:]
}
