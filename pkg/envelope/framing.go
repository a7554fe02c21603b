package envelope

import (
	"bytes"
	"cmp"
)

// A schema registry's serializer puts a zero and the schema's id in front of the value.
const registryFrameBytes = 5

// Unwrap returns the record in Onceward's own format: without a schema registry's frame, and
// translated if it is a CloudEvent. If there is nothing to do, that is the record itself. With a
// problem, the record holds only what could be read to address the answer.
func (r *Record) Unwrap(occurrence bool) (*Record, *Problem) {
	if len(r.Value) > MaxRecordBytes {
		return r, nil // decoding refuses it
	}
	if len(r.Value) >= registryFrameBytes && r.Value[0] == 0 {
		if r = r.With(r.Value[registryFrameBytes:]); !bytes.HasPrefix(bytes.TrimSpace(r.Value), []byte("{")) {
			return r.With(nil), Malformed("", "is not valid JSON inside its schema registry's frame; Avro and Protobuf need a decoder").Sentence()
		}
	}
	event, problem := readCloudEvent(r)
	if problem != nil {
		return r.With(nil), problem.Sentence()
	} else if event == nil {
		return r, nil
	}
	translated, problem := event.translate(r, occurrence)
	if problem != nil {
		return r.With(event.address()), problem.Sentence()
	}
	return translated, nil
}

// Original returns the record as it arrived.
func (r *Record) Original() *Record { return cmp.Or(r.Translates, r) }

// With returns a translation of the record.
func (r *Record) With(value []byte) *Record {
	return &Record{Source: r.Source, Key: r.Key, Value: value, Headers: r.Headers, Translates: r.Original()}
}

// Header returns the value of the record's first header with this key, or nil.
func (r *Record) Header(key string) []byte {
	for _, h := range r.Headers {
		if h.Key == key {
			return h.Value
		}
	}
	return nil
}
