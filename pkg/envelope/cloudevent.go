package envelope

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

// Onceward's extension attributes. Other extensions are ignored, as CloudEvents asks. So these share a
// prefix, which lets a misspelt one be refused and not become a blind write.
const (
	extensionPrefix   = "onceward"
	extensionAccount  = extensionPrefix + "account"
	extensionKey      = extensionPrefix + "key"
	extensionRevision = extensionPrefix + "revision"
	extensionActor    = extensionPrefix + "actor"
)

// misnamed are the attributes that someone would guess at, each with the right one.
var misnamed = map[string]string{
	"accountid": extensionAccount, "idempotencykey": extensionKey, "expectedrevision": extensionRevision, "notafter": "expirytime",
	"expirytime": "expirytime",
}

type cloudEvent struct {
	attributes map[string]string
	data       jsontext.Value
}

// readCloudEvent returns nil if the record is not one.
func readCloudEvent(r *Record) (*cloudEvent, *Problem) {
	if r.Header("ce_specversion") != nil {
		return readBinaryEvent(r)
	}
	if !bytes.Contains(r.Value, []byte(`"specversion"`)) || TooDeep(r.Value) {
		return nil, nil
	}
	var members map[string]jsontext.Value
	if err := json.Unmarshal(withoutBOM(r.Value), &members); err != nil {
		return nil, explain(err)
	}
	if members["specversion"] == nil {
		return nil, nil
	}
	e := &cloudEvent{attributes: map[string]string{}, data: members["data"]}
	for name, value := range members {
		if text, err := jsontext.AppendUnquote(nil, value); err == nil {
			e.attributes[name] = string(text)
		} else if kind := value.Kind(); kind == '{' || kind == '[' {
			e.attributes[name] = "" // no attribute is one, and one that matters is refused as empty
		} else if !absent(value) {
			e.attributes[name] = string(value)
		}
	}
	if encoded, ok := e.attributes["data_base64"]; ok {
		var err error
		if e.data, err = base64.StdEncoding.DecodeString(encoded); err != nil || !absent(members["data"]) {
			return nil, Malformed("data_base64", "must be base64, and cannot stand beside data")
		}
	}
	return e, nil
}

func readBinaryEvent(r *Record) (*cloudEvent, *Problem) {
	e := &cloudEvent{attributes: map[string]string{}, data: withoutBOM(r.Value)}
	for _, h := range r.Headers {
		if name, ok := strings.CutPrefix(h.Key, "ce_"); ok && h.Value != nil {
			if earlier, repeated := e.attributes[name]; repeated && earlier != string(h.Value) {
				return nil, Malformed(name, "is repeated")
			}
			e.attributes[name] = string(h.Value)
		}
	}
	return e, nil
}

func (e *cloudEvent) check() *Problem {
	if e.attributes["specversion"] != "1.0" {
		return Malformed("specversion", "must be 1.0")
	}
	for _, name := range []string{"id", "source", "type"} {
		if e.attributes[name] == "" {
			return Malformed(name, "is required in a CloudEvent")
		}
	}
	ours := []string{extensionAccount, extensionKey, extensionRevision, extensionActor}
	for _, name := range slices.Sorted(maps.Keys(e.attributes)) {
		folded := strings.ToLower(strings.NewReplacer("_", "", "-", "").Replace(name))
		if right, ok := misnamed[folded]; ok && name != right {
			return Malformed(name, "is called %s in a CloudEvent", right)
		}
		if strings.HasPrefix(folded, extensionPrefix) && !slices.Contains(ours, name) {
			return Malformed(name, "is none of %s", strings.Join(ours, ", "))
		}
		if slices.Contains(ours, name) && e.attributes[name] == "" {
			return Malformed(name, "must not be empty")
		}
	}
	if len(e.data) > 0 && !e.data.IsValid() {
		return Malformed("data", "must be JSON")
	}
	return nil
}

// key is unique as a CloudEvent is: by its source and its id together.
func (e *cloudEvent) key() string {
	return cmp.Or(e.attributes[extensionKey], strings.ReplaceAll(e.attributes["source"], "#", "%23")+"#"+e.attributes["id"])
}

// address returns a value that no decoding accepts, and from which each salvages what it needs.
func (e *cloudEvent) address() []byte {
	a, key := e.attributes, e.key()
	value, _ := json.Marshal(map[string]string{
		"account_id": a[extensionAccount], "stream": a["subject"], "idempotency_key": key, "type": a["type"],
		"namespace": a[extensionAccount], "occurrence_id": key,
	}, jsontext.AllowInvalidUTF8(true))
	return value
}

func (e *cloudEvent) translate(r *Record, occurrence bool) (*Record, *Problem) {
	if problem := e.check(); problem != nil {
		return nil, problem
	}
	translate := e.command
	if e.attributes["type"] == wrappedRecord {
		translate = e.record
	} else if occurrence {
		translate = e.occurrence
	}
	value, problem := translate()
	r = r.With(value)
	for _, name := range []string{HeaderTraceParent, HeaderTraceState} {
		if text := e.attributes[name]; text != "" && r.Header(name) == nil {
			r.Headers = append(slices.Clip(r.Headers), Header{name, []byte(text)})
		}
	}
	return r, problem
}

// wrappedRecord is the type of a CloudEvent whose data is a whole record, such as a batch or a turn.
const wrappedRecord = "onceward.record"

func (e *cloudEvent) record() ([]byte, *Problem) {
	return e.data, e.refuse("a record, which has its own", extensionAccount, extensionKey, extensionRevision, extensionActor, "expirytime")
}

func (e *cloudEvent) occurrence() ([]byte, *Problem) {
	value, problem := encode(Occurrence{ID: e.key(), Namespace: e.attributes[extensionAccount], Type: e.attributes["type"], Payload: e.payload()})
	return value, cmp.Or(problem, e.refuse("an occurrence", extensionRevision, extensionActor, "expirytime"))
}

func (e *cloudEvent) command() ([]byte, *Problem) {
	a := e.attributes
	if a["subject"] == "" {
		return nil, Malformed("subject", "is required: it names the stream, unless the type is %s and the data a whole record", wrappedRecord)
	}
	batch := Batch{Stream: a["subject"], Commands: []Command{{Key: e.key(), Type: a["type"], Payload: e.payload()}}}
	if text, ok := a[extensionRevision]; ok {
		if batch.ExpectedRevision = new(Revision); batch.ExpectedRevision.UnmarshalJSON([]byte(text)) != nil {
			return nil, Malformed(extensionRevision, "must be a whole number, 0 or more")
		}
	}
	turn := Turn{AccountID: a[extensionAccount], Actor: a[extensionActor], CorrelationID: a["correlationid"], Batches: []Batch{batch}}
	if text, ok := a["expirytime"]; ok {
		if turn.NotAfter = new(time.Time); turn.NotAfter.UnmarshalText([]byte(text)) != nil {
			return nil, Malformed("expirytime", "must be an RFC 3339 time with a zone")
		}
	}
	return encode(turn)
}

func (e *cloudEvent) payload() jsontext.Value {
	if len(e.data) == 0 {
		return nil
	}
	return e.data
}

func (e *cloudEvent) refuse(what string, attributes ...string) *Problem {
	for _, name := range attributes {
		if _, set := e.attributes[name]; set {
			return Malformed(name, "does not apply to %s", what)
		}
	}
	return nil
}

func encode[T Turn | Occurrence](record T) ([]byte, *Problem) {
	value, err := json.Marshal(record)
	if err != nil {
		return nil, Malformed("", "has an attribute that is not valid UTF-8")
	}
	return value, nil
}
