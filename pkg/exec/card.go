package exec

import (
	"cmp"
	"slices"
	"time"

	"github.com/google/uuid"

	"github.com/onceward/onceward/internal/decision"
	"github.com/onceward/onceward/pkg/envelope"
)

// A CardState is where a card stands. Only an active one can change.
type CardState string

// The states of a card.
const (
	CardActive      CardState = "active"
	CardConfirmed   CardState = "confirmed"
	CardDeclined    CardState = "declined"
	CardInvalidated CardState = "invalidated"
	CardExpired     CardState = "expired"
)

const defaultCardLife = 24 * time.Hour

// A Card is stored as the detail of an internal journal entry, whose revision and fingerprint are
// those that it is bound to. Its stream's version guards it.
type Card struct {
	ID          envelope.ID `json:"card_id"`
	State       CardState   `json:"state"`
	Summary     string      `json:"summary,omitzero"`
	Role        string      `json:"role,omitzero"`
	SecondActor bool        `json:"second_actor,omitzero"`
	Requester   string      `json:"requester,omitzero"`
	ExpiresAt   time.Time   `json:"expires_at"`
	AnsweredBy  string      `json:"answered_by,omitzero"`
	// Questions are what confirming it allows: its own, and those of the batch's earlier cards.
	Questions []envelope.ID `json:"questions,omitzero"`
}

// CardKey returns the key of a card's entry.
func CardKey(account string, id envelope.ID) Name { return Name{account, "card/" + id.String(), true} }

var errCardRole = unauthorized("", "the card needs a role that this record does not have")

func cardRefusal(state CardState) *envelope.Problem {
	return &envelope.Problem{Code: "card_" + string(state), Message: "the card has been " + string(state)}
}

// openCard holds a batch until it is confirmed, in place of any card that its stream has open.
func (t *turn) openCard(b *batch, asked *decision.NeedsCard, confirmed []envelope.ID) envelope.Status {
	s := t.streamOf(b)
	t.closeCard(s, CardInvalidated, "")
	card := &Card{
		ID: uuid.New(), State: CardActive, Summary: envelope.Clip(asked.Summary, 1000), Role: envelope.Clip(asked.Role, envelope.MaxNameBytes),
		Questions:   append(slices.Clip(confirmed), asked.Question),
		SecondActor: asked.SecondActor, Requester: t.in.turn.Actor, ExpiresAt: t.bundle.At.Add(cmp.Or(asked.Life, defaultCardLife)).Truncate(time.Millisecond),
	}
	key := CardKey(t.account, card.ID)
	t.putEntry(key, &Entry{
		Key: key, Type: "card", Fingerprint: b.Commands[0].Fingerprint, StreamID: s.ID, Revision: s.Revision,
		Status: envelope.Committed, At: t.bundle.At, Detail: &Detail{Card: card},
	}, false)
	row := t.hold(b, Carded)
	row.ID, row.Due, row.Told = card.ID, card.ExpiresAt, ""
	s.Card, b.carried.CardID = card.ID, card.ID
	return t.conclude(b, envelope.Awaiting, nil)
}

// closeCard resolves the stream's open card, if it has one. The record that awaits it goes on in
// this same bundle.
func (d *draft) closeCard(s *stream, state CardState, actor string) {
	if s.Card == (envelope.ID{}) {
		return
	}
	if entry := d.loadEntry(CardKey(s.Account, s.Card)); entry != nil {
		d.amend(entry, func(e *Entry) {
			e.Detail.Card = new(*e.Detail.Card)
			e.Detail.Card.State, e.Detail.Card.AnsweredBy = state, actor
		})
	}
	d.closedCards = append(d.closedCards, s.Card)
	s.Card, s.changed = envelope.ID{}, true
}

// loadCarded loads, in one trip, what the records behind the cards that were loaded will need.
func (d *draft) loadCarded() {
	q := query{draft: d}
	d.carded = map[envelope.ID]*Input{}
	for _, in := range d.inputs {
		for _, c := range in.calls {
			if id, ok := c.answeredCard(); ok && d.held[id] != nil && d.held[id].row != nil && d.held[id].row.Kind == Carded {
				d.carded[id] = d.wakeCarded(new(*d.held[id].row), &q)
			}
		}
	}
	q.Held = nil // those rows themselves
	d.load(q.Query)
}

func (d *draft) wakeCarded(row *Held, q *query) *Input {
	in := &Input{Record: &row.Record, Woken: row}
	d.Decode(in)
	in.needs(q)
	return in
}

func (d *draft) resumeCarded() {
	for len(d.closedCards) > 0 && d.err == nil {
		row := d.readHeld(d.closedCards[0])
		if d.closedCards = d.closedCards[1:]; row == nil || row.Kind != Carded {
			continue
		}
		in := d.carded[row.ID]
		if in == nil || in.Woken.Token != row.Token {
			q := query{draft: d}
			in = d.wakeCarded(row, &q)
			d.load(q.Query)
		}
		if d.err == nil {
			d.runTurn(in)
		}
	}
}

// card returns a card of the batch's stream as it stands now, or nil.
func (t *turn) card(b *batch, id envelope.ID) *Entry {
	s := t.streamOf(b)
	entry := t.loadEntry(CardKey(t.account, id))
	if entry == nil || entry.StreamID != s.ID {
		return nil
	}
	if s.Card == id && !t.bundle.At.Before(entry.Detail.Card.ExpiresAt) {
		t.closeCard(s, CardExpired, "")
	}
	return t.entry(entry.Key)
}

// confirmation says what the card that a batch once opened means for it now.
func (t *turn) confirmation(b *batch) (confirmed []envelope.ID, refusal *envelope.Problem) {
	if b.carried.CardID == (envelope.ID{}) {
		return nil, nil
	}
	entry := t.card(b, b.carried.CardID)
	switch {
	case entry == nil || entry.Detail.Card.State == CardActive:
		return nil, nil // woken early, so it asks again
	case entry.Detail.Card.State != CardConfirmed:
		return nil, cardRefusal(entry.Detail.Card.State)
	case entry.Revision != t.streamOf(b).Revision || entry.Fingerprint != b.Commands[0].Fingerprint:
		return nil, nil
	}
	return entry.Detail.Card.Questions, nil
}

// answeredCard returns the card that the call answers, if it is a card.answer with an id.
func (c *call) answeredCard() (envelope.ID, bool) {
	answer, ok := c.Value.(*decision.CardAnswer)
	if !ok {
		return envelope.ID{}, false
	}
	id, err := uuid.Parse(answer.CardID)
	return id, err == nil
}

// mayAnswer checks a card's role. Like any role it comes before admission, so a replay needs it too.
func (t *turn) mayAnswer(b *batch) bool {
	if len(b.calls) == 0 {
		return true
	}
	id, ok := b.calls[0].answeredCard()
	if !ok {
		return true
	}
	card := t.entry(CardKey(t.account, id)).detailOrZero().Card
	return card == nil || t.in.checkRole("", card.Role) == nil
}

func (t *turn) answerCard(b *batch, answer *decision.CardAnswer) envelope.Status {
	var card *Card
	if id, ok := b.calls[0].answeredCard(); ok {
		card = t.card(b, id).detailOrZero().Card
	}
	switch actor := t.in.turn.Actor; {
	case card == nil:
		return t.conclude(b, envelope.Rejected, &envelope.Problem{Code: "card_not_found", Member: "card_id", Message: "the stream has no such card"})
	case !t.mayAnswer(b): // it may have been opened since the batch was admitted
		return t.turnAway(b, errCardRole)
	case card.State != CardActive:
		return t.conclude(b, envelope.Rejected, cardRefusal(card.State))
	case card.SecondActor && (actor == "" || actor == card.Requester):
		return t.conclude(b, envelope.Rejected, &envelope.Problem{Code: "same_actor", Member: "actor", Message: "the answer must name an actor other than the requester"})
	case answer.Answer == "confirm":
		t.closeCard(t.streamOf(b), CardConfirmed, actor)
	default:
		t.closeCard(t.streamOf(b), CardDeclined, actor)
	}
	status := t.conclude(b, envelope.Committed, nil)
	t.resumeCarded() // before the turn's next batch can move the stream
	return status
}
