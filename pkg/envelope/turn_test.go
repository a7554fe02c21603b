package envelope

import (
	"bytes"
	"fmt"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/go-json-experiment/json"
	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
)

const command = `"idempotency_key":"k","type":"t","payload":{"a":1}`

func TestSpellingsOfOneRecord(t *testing.T) {
	want, problem := DecodeTurn([]byte(`{"account_id":"x","stream":"s","expected_revision":3,"commands":[{` + command + `}]}`))
	if problem != nil || *want.Batches[0].ExpectedRevision != 3 {
		t.Fatal(want, problem)
	}
	for _, spelling := range []string{
		`{"accountId":"x","Stream":"s","expectedRevision":3,"IDEMPOTENCY_KEY":"k","type":"t","payload":{"a":1}}`,
		`{"account_id":"x","batches":[{"stream":"s","expected_revision":"3","commands":[{` + command + `}]}]}`,
		`{"account_id":"x","batches":[{"stream":"s","expected_revision":3.0,` + command + `}]}`,
		"\uFEFF{\"account_id\":\"x\",\r\n\"stream\":\"s\",\"expected_revision\":3," + command + "}\r\n",
		`{"account_id":"x","stream":"s","expected_revision":3,"actor":null,"not_after":null,"roles":null,"metadata":null,"batches":null,"commands":null,` + command + `}`,
	} {
		got, problem := DecodeTurn([]byte(spelling))
		if diff := cmp.Diff(want, got, cmpopts.IgnoreFields(Command{}, "Path")); problem != nil || diff != "" {
			t.Errorf("%s: %v\n%s", spelling, problem, diff)
		}
	}
}

func TestAnInvalidRecordNamesCauseAndMember(t *testing.T) {
	with := func(members string) string { return `{"stream":"s",` + command + `,` + members + `}` }
	payload := func(p string) string {
		return `{"stream":"s","commands":[{"idempotency_key":"k","type":"t","payload":` + p + `}]}`
	}
	nested := func(depth int) string { return strings.Repeat("[", depth) + strings.Repeat("]", depth) }
	many := func(n int) string {
		var commands []string
		for i := range n {
			commands = append(commands, fmt.Sprintf(`{"idempotency_key":"%d","type":"t"}`, i))
		}
		return `{"stream":"s","commands":[` + strings.Join(commands, ",") + `]}`
	}
	for _, c := range []struct{ record, member, cause, key string }{
		{"", "", "is empty", ""},
		{"\x00\x00\x00\x00\x07\x02a", "", "not valid JSON", ""},
		{`[1]`, "", "must be an object", ""},
		{nested(10000), "", "nested more than 64", ""},
		{with(`"metadata":` + nested(64)), "", "nested more than 64", "k"},
		{with(`"metadata":"` + strings.Repeat("x", MaxRecordBytes) + `"`), "", "the limit is 1048576", "k"},
		{with(`"expected_revison":1`), "expected_revison", "is unknown", "k"},
		{with(`"expected_revision":1,"expectedRevision":2`), "expectedRevision", "is repeated", "k"},
		{with(`"expected_revision":-1`), "expected_revision", "whole number", "k"},
		{with(`"expected_revision":1.5`), "expected_revision", "whole number", "k"},
		{with(`"not_after":"2027-01-02 10:00"`), "not_after", "RFC 3339", "k"},
		{with(`"actor":7`), "actor", "must be a string", "k"},
		{with(`"actor":"a\u0000"`), "actor", `\u0000`, "k"},
		{with(`"commands":[]`), "commands", "cannot stand beside", "k"},
		{with(`"batches":[]`), "batches", "cannot stand beside", "k"},
		{payload(`{"a":1,"a":2}`), "commands/0/payload/a", "is repeated", "k"},
		{payload(`{"a":["\u0000"]}`), "commands/0/payload/a/0", `\u0000`, "k"},
		{payload(`{"a":1e99999999999999999999}`), "commands/0/payload/a", "out of range", "k"},
		{payload("{\"a\":\"caf\xe9\"}"), "commands/0/payload/a", "invalid UTF-8", "k"},
		{`{` + command + `}`, "stream", "is required", "k"},
		{`{"stream":"s"}`, "commands", "is required", ""},
		{`{"stream":"s","type":"t"}`, "idempotency_key", "is required", ""},
		{`{"stream":"` + strings.Repeat("é", 257) + `",` + command + `}`, "stream", "514 bytes", "k"},
		{`{"batches":[{"stream":"s","commands":[{` + command + `},{` + command + `}]}]}`, "batches/0/commands/1/idempotency_key", "repeats", "k"},
		{many(1001), "commands", "the limit is 1000", "0"},
	} {
		turn, problem := DecodeTurn([]byte(c.record))
		if problem == nil || problem.Member != c.member || !strings.Contains(problem.Message, c.cause) || !strings.Contains(problem.Message, c.member) {
			t.Errorf("%.90q: got %+v, want %q of %q", c.record, problem, c.cause, c.member)
		} else if key := turn.Batches[0].Commands[0].Key; key != c.key {
			t.Errorf("%.90q: the answer has the key %q, want %q", c.record, key, c.key)
		}
	}
	for _, atLimit := range []string{many(1000), with(`"metadata":` + nested(63)), with(`"metadata":"` + nested(100) + `"`)} {
		if _, problem := DecodeTurn([]byte(atLimit)); problem != nil {
			t.Errorf("%.90q: %v", atLimit, problem)
		}
	}
	if _, problem := DecodeTurn(nil); problem == nil || !strings.Contains(problem.Message, "null") {
		t.Errorf("a null value: %v", problem)
	}
}

// Whatever arrives, there is an answer that can be written and stored, and a valid record means the
// same when it is written again.
func FuzzDecodeTurn(f *testing.F) {
	f.Add([]byte(`{"account_id":"x","stream":"s","expected_revision":3,"commands":[{` + command + `}]}`))
	f.Add([]byte(`{"batches":[{"stream":"\u0000","idempotency_key":"\ud800","type":"t","payload":{"b":[1.50e1,null],"a":null}}]}`))
	f.Add([]byte(`{"occurrence_id":"o","type":"t","due_at":"2027-01-02T10:00:05Z","\u0000":1}`))
	f.Fuzz(func(t *testing.T, value []byte) {
		turn, problem := DecodeTurn(value)
		_, occurrenceProblem := DecodeOccurrence(value)
		for _, p := range []*Problem{problem, occurrenceProblem} {
			if p != nil && (!utf8.ValidString(p.Message+p.Member) || strings.Contains(p.Message+p.Member, "\x00")) {
				t.Fatalf("cannot be stored: %q", p)
			}
		}
		if len(turn.Batches) == 0 || len(turn.Batches[0].Commands) == 0 {
			t.Fatal("there is nothing to answer")
		}
		written, err := json.Marshal(turn)
		if err != nil {
			t.Fatal(err)
		}
		if again, problemAgain := DecodeTurn(written); problem == nil && problemAgain == nil &&
			again.Batches[0].Commands[0].Fingerprint != turn.Batches[0].Commands[0].Fingerprint {
			t.Fatalf("%s has another fingerprint than %s", written, value)
		}
	})
}

func TestStoredMessagesKeepNullApartFromEmpty(t *testing.T) {
	want := []Message{
		{Topic: "a", Value: []byte{}},
		{Topic: "b", Key: []byte{}, Headers: []Header{{"h", nil}, {"", []byte{0}}}},
		{Topic: "a", Key: []byte("k"), Value: bytes.Repeat([]byte{0xff}, 300)},
	}
	var stored []byte
	for _, m := range want {
		stored = m.AppendTo(stored)
	}
	if golden := "\x01a\x00\x01\x00\x01b\x01\x00\x02\x01h\x00\x00\x02\x00"; !bytes.HasPrefix(stored, []byte(golden)) {
		t.Errorf("the stored form has changed: %q", stored[:len(golden)])
	}
	var got []Message
	if err := ReadMessages(stored, func(m Message) { got = append(got, m) }); err != nil || !cmp.Equal(got, want) {
		t.Errorf("%v\n%s", err, cmp.Diff(want, got))
	}
	if ReadMessages(stored[:len(stored)-2], func(Message) {}) == nil {
		t.Error("cut messages were read")
	}
}

func TestAWholeNumberIsReadByItsValue(t *testing.T) {
	var got []int64
	if problem := Unmarshal([]byte(`[2.0, -1e2, 0.00, 1200e-2, 9007199254740993.0]`), &got); problem != nil || !cmp.Equal(got, []int64{2, -100, 0, 12, 9007199254740993}) {
		t.Errorf("got %v, %v", got, problem)
	}
	for _, text := range []string{`[2.5]`, `[1e19]`, `[1e999999]`, `[1e-1]`} {
		if Unmarshal([]byte(text), &got) == nil {
			t.Errorf("%s was read as %v", text, got)
		}
	}
}
