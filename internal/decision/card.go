package decision

import (
	"errors"
	"time"

	"github.com/onceward/onceward/pkg/envelope"
)

// A Card asks a person to confirm a command.
type Card struct {
	Summary     string        // for whoever answers
	Role        string        // that the answer needs, if any
	SecondActor bool          // the answer must name an actor other than the requester
	Life        time.Duration // 24 hours if zero
}

// NeedsCard ends a unit that asked for confirmation.
type NeedsCard struct{ Card }

func (*NeedsCard) Error() string { return "the command awaits confirmation" }

// ErrNeedsFollowUp fails a unit that cannot wait.
var ErrNeedsFollowUp = errors.New("a command that needs a card or an external call cannot run here; send it as a follow-up")

// Confirm returns nil if the batch has been confirmed, and otherwise ends the unit.
func (u *Unit) Confirm(card Card) error {
	switch {
	case u.Confirmed:
		return nil
	case u.Effect || u.Settling:
		return u.Fail(ErrNeedsFollowUp)
	}
	return u.Fail(&NeedsCard{card})
}

// CardAnswer is the payload of the built-in command card.answer.
type CardAnswer struct {
	CardID string `json:"card_id"`
	Answer Choice `json:"answer"`
}

// A Choice is confirm or decline.
type Choice string

// UnmarshalText implements encoding.TextUnmarshaler.
func (c *Choice) UnmarshalText(text []byte) error {
	if *c = Choice(text); *c != "confirm" && *c != "decline" {
		return envelope.Malformed("", "must be confirm or decline")
	}
	return nil
}

// AnswerCard is the name of the built-in command.
const AnswerCard = "card.answer"

func answerCardType() *CommandType {
	t, _ := NewType(AnswerCard, CardAnswer{}) // it is a plain struct
	return &CommandType{Type: t, Alone: true}
}
