package lab

import (
	"cmp"
	"fmt"
	"strings"

	"github.com/go-json-experiment/json"

	"github.com/onceward/onceward/internal/decision"
	"github.com/onceward/onceward/pkg/domain"
	"github.com/onceward/onceward/pkg/envelope"
)

// Account is the account of the records made here, and of occurrences that name no namespace.
const Account = "default"

var catalog = must(decision.NewCatalog(Domain()))

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// Batch returns a batch of one call. More joins the commands of further batches to it.
func Batch(key string, call domain.Call, more ...envelope.Batch) envelope.Batch {
	batch := must(catalog.Batch(call, key))
	for _, other := range more {
		batch.Commands = append(batch.Commands, other.Commands...)
	}
	return batch
}

// Turn returns a record of these batches.
func Turn(batches ...envelope.Batch) []byte { return With(envelope.Turn{}, batches...) }

// With returns a record of these batches, with the other members of turn.
func With(turn envelope.Turn, batches ...envelope.Batch) []byte {
	turn.AccountID, turn.Batches = cmp.Or(turn.AccountID, Account), batches
	return must(json.Marshal(turn))
}

// Record returns a record of one call.
func Record(key string, call domain.Call) []byte { return Turn(Batch(key, call)) }

// Answer returns the call that answers a card.
func Answer(stream Ref, card envelope.ID, answer decision.Choice) domain.Call {
	return domain.Call{Stream: string(stream), Command: decision.CardAnswer{CardID: card.String(), Answer: answer}}
}

// Occurrence returns the record of an occurrence.
func Occurrence(id string, h Happen) []byte {
	return must(json.Marshal(envelope.Occurrence{ID: id, Type: "lab.happen", Payload: must(json.Marshal(h))}))
}

// Brief sums a result up, as in "committed@2 rejected:expired committed@1*", where * is a replay.
// For an occurrence it is "committed fee=recorded/appended".
func Brief(result envelope.Result) string {
	var words []string
	word := func(status envelope.Status, problem *envelope.Problem) string {
		if problem != nil && problem.Code != string(status) {
			return fmt.Sprint(status, ":", problem.Code)
		}
		return string(status)
	}
	if result.Handled != nil {
		words = append(words, word(result.Status, result.Error))
		for _, effect := range result.Effects {
			words = append(words, strings.TrimSuffix(effect.Name+"="+effect.Disposition+"/"+effect.Outcome, "/"))
		}
	}
	for _, o := range result.Outcomes {
		w := word(o.Status, o.Error)
		if o.Revision != nil {
			w += fmt.Sprint("@", *o.Revision)
		}
		if o.Replayed {
			w += "*"
		}
		words = append(words, w)
	}
	return strings.Join(words, " ")
}
