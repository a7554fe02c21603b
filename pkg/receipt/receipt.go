// Package receipt is what makes an occurrence's effect happen once: its key, and the receipt that
// is committed with its events.
package receipt

import (
	"fmt"
	"strings"
	"unicode"

	"github.com/onceward/onceward/pkg/envelope"
)

// Capability is what a store advertises if it commits a receipt together with its events.
const Capability = "effect-receipts"

// Key returns the identity of an effect. Neither the attempt nor the lease is part of it.
func Key(account, occurrenceID, effectName string) envelope.ID {
	return envelope.Derive("effect", account, occurrenceID, effectName)
}

// An Outcome is what an effect's command did.
type Outcome string

// The outcomes. Each is final for its effect key.
const (
	Appended Outcome = "appended"
	NoEvents Outcome = "no_events"
	Refused  Outcome = "refused"
)

// A Disposition is what one attempt at an effect achieved.
type Disposition string

// The dispositions.
const (
	Recorded        Disposition = "recorded"
	AlreadyRecorded Disposition = "already_recorded"
	Failed          Disposition = "failed"
)

// A Result is what an attempt learns of its effect.
type Result struct {
	Key         envelope.ID
	Disposition Disposition
	Outcome     Outcome // empty if it failed
	Receipt     string  // as it is stored

	// Command is the command's own result, with its response or its error. Only the attempt that
	// ran it has one, since a receipt holds no values.
	Command *envelope.Outcome
}

// IsSettled reports whether the effect has its receipt.
func (r Result) IsSettled() bool {
	return r.Disposition == Recorded || r.Disposition == AlreadyRecorded
}

// A Reason is why a command was refused, with no value and no message in it.
type Reason struct {
	Category string
	Name     string // of the member or the constraint
}

// With these limits a receipt stays under 64 KiB even if every character takes a 12-byte escape.
const (
	maxChars   = 256
	maxReasons = 16
)

// Text returns a receipt.
func Text(commandType string, outcome Outcome, events int, reasons []Reason) string {
	var text strings.Builder
	fmt.Fprintf(&text, "command: %s\noutcome: %s\nevents: %d\n", line(commandType), outcome, events)
	for _, reason := range reasons[:min(len(reasons), maxReasons)] {
		fmt.Fprintf(&text, "reason: %s\n", line(strings.TrimSpace(reason.Category+" "+reason.Name)))
	}
	if len(reasons) > maxReasons {
		fmt.Fprintf(&text, "[%d more reasons omitted]\n", len(reasons)-maxReasons)
	}
	return text.String()
}

func line(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsControl(r) {
			return ' '
		}
		return r
	}, envelope.Clip(text, maxChars))
}
