package schema

import (
	"strings"
	"testing"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"github.com/onceward/onceward/examples/ledger"
	"github.com/onceward/onceward/internal/decision"
	"github.com/onceward/onceward/internal/manual"
	"github.com/onceward/onceward/internal/rig"
	"github.com/onceward/onceward/pkg/domain"
	"github.com/onceward/onceward/pkg/envelope"
)

type (
	state  struct{}
	Common struct {
		Note string `json:"note"`
	}
	tree struct {
		Children []tree `json:"children"`
	}
	everything struct {
		Common
		Small  uint8             `json:"small,omitzero"`
		Quoted int64             `json:"quoted,string,omitzero"`
		At     *time.Time        `json:"at"`
		Wait   domain.Duration   `json:"wait,omitzero"`
		Bytes  []byte            `json:"bytes"`
		Pair   [2]bool           `json:"pair,omitzero"`
		Named  map[string]Common `json:"named"`
		Raw    jsontext.Value    `json:"raw"`
		Tree   *tree             `json:"tree"`
	}
)

func (everything) Decide(*domain.Stream[state]) error { return nil }

func validator(t *testing.T, r *rig.Rig, name string) func(record []byte) error {
	t.Helper()
	document, err := Of(r.Catalog, name)
	var s schema
	if err != nil || json.Unmarshal(document, &s) != nil {
		t.Fatal(err, string(document))
	}
	resolved, err := s.Resolve(nil)
	if err != nil {
		t.Fatal(err)
	}
	return func(record []byte) error {
		var instance any
		if err := json.Unmarshal(record, &instance); err != nil {
			t.Fatalf("%v: %s", err, record)
		}
		return resolved.Validate(instance)
	}
}

func start(t *testing.T) *rig.Rig {
	return rig.Start(t, rig.Options{}, ledger.Domain, domain.New("x", domain.Commands[state]{"all": everything{}}))
}

func TestTheSchemasAgreeWithTheProcessor(t *testing.T) {
	const head = `{"account_id":"acme","stream":"wallet/a",`
	const open, deposit = `"idempotency_key":"o","type":"wallet.open","payload":{"currency":"EUR","confirm_above":null}`, `"idempotency_key":"d","type":"wallet.deposit"`
	commands := []string{
		head + open + `}`, head + `"expected_revision":1,"actor":null,"commands":[{` + deposit + `,"payload":{"amount":1.5}}]}`,
		`{"account_id":"acme","turn_id":"t","batches":[{"stream":"wallet/b",` + open + `},{"stream":"wallet/a","commands":[{` + deposit + `,"payload":{"amount":"2"}}]}]}`,
		head + deposit + `}`, head + deposit + `,"payload":{"amount":true}}`, head + deposit + `,"payload":{"amount":1,"extra":1}}`,
		head + open + `,"expected_revison":1}`, head + open + `,"expected_revision":-1}`, head + `"commands":[]}`, head + open + `,"commands":[{` + open + `}]}`,
		`{"account_id":"acme",` + open + `}`, head + `"idempotency_key":"","type":"wallet.open","payload":{"currency":"EUR"}}`,
		head + `"idempotency_key":"k","type":"wallet.none"}`,
		head + `"idempotency_key":"c","type":"` + decision.AnswerCard + `","payload":{"card_id":"x","answer":"confirm"}}`,
		head + `"idempotency_key":"c","type":"` + decision.AnswerCard + `","payload":{"card_id":"x","answer":"yes"}}`,
	}
	for _, members := range []string{
		`"small":255,"quoted":"7","at":"2027-01-01T00:00:00Z","wait":"1s","bytes":"aGk=","pair":[true,false]`,
		`"named":{"a":{"note":""}},"raw":[1,{}],"tree":{"children":[{"children":[]}]}`, `"at":null,"small":null`,
		`"small":256`, `"small":-1`, `"quoted":7`, `"wait":1`, `"bytes":[1]`, `"pair":[true]`, `"named":{"a":{}}`, `"tree":{"leaves":1}`,
	} {
		commands = append(commands, `{"account_id":"acme","stream":"x","idempotency_key":"x","type":"x.all","payload":{"note":"",`+members+`}}`)
	}
	const fee = `{"occurrence_id":"f","namespace":"acme","type":"wallet.fee_due","payload":{"wallet":"wallet/a","amount":"1"}`
	r := start(t)
	records := map[string][]string{"commands": commands, "occurrences": {fee + `}`, fee + `,"kind":"soon"}`, fee + `,"stream":"a"}`, `{"occurrence_id":"f","type":"wallet.fee_due"}`}}
	for _, name := range []string{"commands", "occurrences"} { // the fee needs its wallet
		validate := validator(t, r, name)
		for _, record := range records[name] {
			result, invalid := r.Send("test."+name, []byte(record)), false
			for status := range result.Statuses() {
				invalid = status == envelope.Invalid
			}
			if err := validate([]byte(record)); (err != nil) != invalid {
				t.Errorf("%s: invalid is %t, but the schema says %v", record, invalid, err)
			}
		}
	}

	for name, topic := range map[string]string{"results": rig.Topics.Results, "events": rig.Topics.Events} {
		validate, published := validator(t, r, name), rig.Published[jsontext.Value](r, topic)
		for _, value := range published {
			if err := validate(value); err != nil {
				t.Errorf("%s: %v", value, err)
			}
		}
		if len(published) < 3 || validate([]byte(`{"account_id":"acme"}`)) == nil {
			t.Errorf("nothing is shown of %s", name)
		}
	}
}

func TestTheManualsRecordsFitTheSchemas(t *testing.T) {
	r := start(t)
	for name, page := range manual.All(t) {
		for _, block := range page.Blocks("json") {
			kind := "commands"
			switch {
			case strings.Contains(block, `"specversion"`):
				record, problem := (&envelope.Record{Value: []byte(block)}).Unwrap(false)
				if problem != nil {
					t.Fatal(problem)
				}
				block = string(record.Value)
			case strings.Contains(block, `"source"`):
				kind = "results"
			case strings.Contains(block, `"event_id"`):
				kind = "events"
			case strings.Contains(block, `"occurrence_id"`):
				kind = "occurrences"
			}
			if err := validator(t, r, kind)([]byte(block)); err != nil {
				t.Errorf("%s: %s: %v", name, block, err)
			}
		}
	}
}
