package envelope

import (
	"math/rand/v2"
	"testing"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

func pick[T any](random *rand.Rand, options ...T) T { return options[random.IntN(len(options))] }

func TestDirectWritingAgreesWithTheTags(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 0))
	name := func() string { return pick(random, "plain", "\"\\\n\x00<é\u2028") }
	text := func() string { return pick(random, "", name()) }
	id := Derive("test")
	for range 3000 {
		event := Event{
			EventID: id, AccountID: name(), Stream: name(), Revision: random.Int64(), Index: random.Int32(), Type: name(), Version: random.Int32(),
			Payload: []byte(`{"a":1.50}`), OccurredAt: "2027-01-02T10:00:00.123Z", Actor: text(), CorrelationID: text(),
			Causation: []Cause{{Type: "occurrence", OccurrenceCause: &OccurrenceCause{name(), text(), Schedule, "then", Time(text()), 1, 2, id}},
				{"command", id, name(), name(), nil}}[random.IntN(2):],
		}
		result := Result{
			AccountID: text(), TurnID: text(), CorrelationID: text(), Source: pick(random, Source{}, Source{name(), 0, random.Int64()}),
			Metadata: pick(random, nil, nil, jsontext.Value(`[ 1 ]`)), Truncated: random.IntN(8) == 0,
		}
		for range random.IntN(3) {
			committed := Outcome{
				Key: name(), Stream: text(), Status: Committed, Final: true, Revision: new(random.Int64()), EventIDs: pick(random, nil, []ID{id}, []ID{id, id}),
				Response: pick(random, nil, nil, jsontext.Value(`7`)), AttemptID: pick(random, ID{}, ID{}, id), CardID: pick(random, ID{}, ID{}, id), Replayed: random.IntN(2) == 0,
			}
			result.Outcomes = append(result.Outcomes, pick(random, committed, Outcome{Key: text(), Status: Parked, Error: &Problem{Code: name()}}))
		}
		if result.Outcomes == nil {
			result.Handled = &Handled{text(), Parked, random.IntN(2) == 0, pick(random, nil, &Problem{Code: name()}),
				[]Effect{{name(), id, name(), text()}, {name(), id, name(), text()}}[random.IntN(3):]}
		}
		if want, err := json.Marshal(event); err != nil || string(event.AppendJSON(nil)) != string(want) {
			t.Fatalf("%v\ngot  %s\nwant %s", err, event.AppendJSON(nil), want)
		}
		if want, err := json.Marshal(result); err != nil || string(result.AppendJSON(nil)) != string(want) {
			t.Fatalf("%v\ngot  %s\nwant %s", err, result.AppendJSON(nil), want)
		}
	}
}
