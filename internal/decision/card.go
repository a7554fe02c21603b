package decision

import (
	"errors"
	"fmt"
	"slices"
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
type NeedsCard struct {
	Card
	Question envelope.ID // this very asking: another in the same batch needs a card of its own
}

func (*NeedsCard) Error() string { return "the command awaits confirmation" }

// ErrNeedsFollowUp fails a unit that cannot wait.
var ErrNeedsFollowUp = errors.New("a command that needs a card or an external call cannot run here; send it as a follow-up")

// Confirm returns nil if a card has confirmed this very question, and otherwise ends the unit.
func (u *Unit) Confirm(card Card) error {
	u.questions++
	question := envelope.Derive("question", fmt.Sprint(u.command, u.questions, card.SecondActor), card.Role, card.Summary)
	switch {
	case slices.Contains(u.Confirmed, question):
		return nil
	case u.Effect || u.Settling:
		return u.Fail(ErrNeedsFollowUp)
	}
	return u.Fail(&NeedsCard{card, question})
}

// besidesCards returns what is left of a handler's error without its wishes for a card.
func besidesCards(err error) error {
	if _, wishes := errors.AsType[*NeedsCard](err); !wishes {
		return err
	}
	joined, ok := err.(interface{ Unwrap() []error })
	if !ok {
		return besidesCards(errors.Unwrap(err))
	}
	var rest []error
	for _, part := range joined.Unwrap() {
		rest = append(rest, besidesCards(part))
	}
	return errors.Join(rest...)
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
