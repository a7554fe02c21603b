package check

import (
	"strings"

	"github.com/onceward/onceward/chaos/wire"
)

// checkCards checks that one answer at most resolved each card, and that the command that
// waited and the answers that lost all agree with it.
func (a *account) checkCards(runs []*run) {
	answers := map[string][]*run{}
	for _, r := range runs {
		if c := r.command(); c.Type == wire.Answer {
			answers[c.Payload.CardID] = append(answers[c.Payload.CardID], r)
		}
	}
	for _, r := range runs {
		if waiting, _, had := r.passed(wire.Awaiting); had {
			a.checkCard(r, answers[waiting.CardID])
			delete(answers, waiting.CardID)
		} else if r.command().Type != wire.Answer && strings.HasPrefix(r.outcome.Error.Code, "card_") {
			a.breach(Answered, "key %s is rejected with %s, and had no card", r.outcome.Key, r.outcome.Error.Code)
		}
	}
	for id := range answers {
		a.breach(Admission, "card %s was shown to a sender, and belongs to no run", id)
	}
}

func (a *account) checkCard(r *run, answers []*run) {
	state, resolvedBy, seen := "card_confirmed", wire.Confirm, SeenConfirmed
	switch code := r.outcome.Error.Code; code {
	case "card_declined":
		state, resolvedBy, seen = code, wire.Decline, SeenDeclined
	case "card_invalidated", "card_expired":
		state, resolvedBy, seen = code, "", SeenLapsed
	}
	a.saw(seen)

	won := ""
	for _, answer := range answers {
		own, code := answer.batch.Actor == r.batch.Actor, answer.outcome.Error.Code
		switch {
		case answer.outcome.Status == wire.Committed && own:
			a.breach(Serializable, "the card of key %s was resolved by the actor who asked", r.outcome.Key)
		case answer.outcome.Status == wire.Committed:
			won += answer.command().Payload.Answer
		case code != state && (code != "same_actor" || !own):
			a.breach(Serializable, "the card of key %s ended as %s, and %s is told %s", r.outcome.Key, state, answer.Source, code)
		}
	}
	if won != resolvedBy {
		a.breach(Serializable, "the card of key %s ended as %s, and the answers that committed are %q", r.outcome.Key, state, won)
	}
}
