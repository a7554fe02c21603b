package domain

import (
	"github.com/go-json-experiment/json"

	"github.com/onceward/onceward/internal/decision"
	"github.com/onceward/onceward/pkg/envelope"
)

// ErrIgnore, from a decoder, passes over a record that is meant for someone else. It gets no result.
var ErrIgnore = decision.ErrIgnore

// Decoder lets an input topic keep a format of its own. The configuration gives a topic its decoder,
// as DOMAIN.NAME. What decode returns is then checked and authorized like any record, and an error
// makes the record invalid.
//
// Decode runs on many goroutines, and must not change the record. It must give a record the same keys
// in every release, or a resend would run a second time.
func Decoder[T envelope.Turn | envelope.Occurrence](name string, decode func(envelope.Record) (T, error)) Part {
	return partFunc(func(d Domain) {
		_, occurrences := decision.Value(*new(T)).(envelope.Occurrence)
		d.Decoders = append(d.Decoders, decision.Decoder{Name: d.Name + "." + name, Occurrences: occurrences,
			Decode: func(record envelope.Record) (_ []byte, err error) {
				defer decision.Recover(&err)
				decoded, err := decode(record)
				if err != nil {
					return nil, err
				}
				return json.Marshal(decoded)
			},
		})
	})
}
