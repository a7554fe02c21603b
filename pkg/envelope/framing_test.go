package envelope

import (
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/sr"
)

func headers(pairs ...string) (list []Header) {
	for i := 0; i < len(pairs); i += 2 {
		list = append(list, Header{pairs[i], []byte(pairs[i+1])})
	}
	return list
}

func framed(value string) string {
	frame, _ := new(sr.ConfluentHeader).AppendEncode(nil, 123, nil)
	return string(frame) + value
}

func TestUnwrap(t *testing.T) {
	const (
		event   = `{"specversion":"1.0","source":"/shop#1","id":"7","type":"t","subject":"s","data":{"n":9007199254740993}`
		command = `{"batches":[{"stream":"s","commands":[{"idempotency_key":"/shop%231#7","type":"t","payload":{"n":9007199254740993}}]}]}`
		native  = `{"stream":"s","metadata":{"specversion":"1.0"}}`
	)
	binary := headers("ce_specversion", "1.0", "ce_source", "/shop#1", "ce_id", "7", "ce_type", "t", "ce_subject", "s")
	for name, c := range map[string]struct {
		value      string
		headers    []Header
		occurrence bool
		want       string // the value, or a part of the problem
	}{
		"native":            {value: native, want: native},
		"framed":            {value: framed(native), want: native},
		"framed Avro":       {value: framed("\x02a"), want: "need a decoder"},
		"structured":        {value: event + `,"time":"2027-01-01T00:00:00Z","tenant":7,"oncewardkey":null}`, want: command},
		"framed structured": {value: framed(event + "}"), want: command},
		"binary":            {value: `{"n":9007199254740993}`, headers: binary, want: command},
		"framed binary":     {value: framed(`{"n":9007199254740993}`), headers: binary, want: command},
		"binary, no data":   {headers: binary, want: strings.Replace(command, `,"payload":{"n":9007199254740993}`, "", 1)},
		"binary, not JSON":  {value: "<n/>", headers: binary, want: "member data must be JSON"},
		"two ids":           {headers: append(headers("ce_id", "8"), binary...), want: "member id is repeated"},
		"base64":            {value: strings.Replace(event, `"data":{"n":9007199254740993}`, `"data_base64":"eyJuIjo5MDA3MTk5MjU0NzQwOTkzfQ=="}`, 1), want: command},
		"extensions": {
			value: event + `,"oncewardaccount":"a","oncewardkey":"k","oncewardrevision":3,"oncewardactor":"u","correlationid":"c","expirytime":"2027-01-01T00:00:00Z"}`,
			want: `{"account_id":"a","actor":"u","correlation_id":"c","not_after":"2027-01-01T00:00:00Z",` +
				`"batches":[{"stream":"s","expected_revision":3,"commands":[{"idempotency_key":"k","type":"t","payload":{"n":9007199254740993}}]}]}`,
		},
		"misspelt":        {value: event + `,"oncewardrevison":3}`, want: "member oncewardrevison is none of"},
		"guessed":         {value: event + `,"expected_revision":3}`, want: "is called oncewardrevision"},
		"empty key":       {value: event + `,"oncewardkey":""}`, want: "member oncewardkey must not be empty"},
		"object as key":   {value: event + `,"oncewardkey":{}}`, want: "member oncewardkey"},
		"deadline":        {value: event + `,"expiryTime":"2027-01-01T00:00:00Z"}`, want: "is called expirytime"},
		"bad revision":    {value: event + `,"oncewardrevision":"three"}`, want: "must be a whole number"},
		"old version":     {value: strings.Replace(event, "1.0", "0.3", 1) + "}", want: "must be 1.0"},
		"no id":           {value: strings.Replace(event, `"id":"7",`, "", 1) + "}", want: "member id is required"},
		"no subject":      {value: strings.Replace(event, `"subject":"s",`, "", 1) + "}", want: "member subject is required"},
		"whole record":    {value: strings.Replace(event, `"t"`, `"onceward.record"`, 1) + "}", want: `{"n":9007199254740993}`},
		"record's own":    {value: strings.Replace(event, `"t"`, `"onceward.record"`, 1) + `,"oncewardrevision":3}`, want: "does not apply"},
		"occurrence":      {value: event + `,"oncewardaccount":"a"}`, occurrence: true, want: `{"occurrence_id":"/shop%231#7","namespace":"a","type":"t","payload":{"n":9007199254740993}}`},
		"cannot be timed": {value: event + `,"expirytime":"2027-01-01T00:00:00Z"}`, occurrence: true, want: "does not apply to an occurrence"},
	} {
		got, problem := (&Record{Value: []byte(c.value), Headers: c.headers}).Unwrap(c.occurrence)
		if problem != nil && !strings.Contains(problem.Message, c.want) {
			t.Errorf("%s: %s, want %s", name, problem.Message, c.want)
		} else if problem == nil && string(got.Value) != c.want {
			t.Errorf("%s: got %s, want %s", name, got.Value, c.want)
		}
	}
}
