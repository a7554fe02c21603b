package exec

import (
	"errors"

	"github.com/onceward/onceward/internal/decision"
	"github.com/onceward/onceward/pkg/envelope"
)

// translate brings a record that has just arrived into Onceward's format. It is held in that form too, so
// that no change to a decoder can part it from the keys that it has reserved.
func (in *Input) translate(grant Grant) (problem *envelope.Problem) {
	if grant.Decoder == nil {
		in.Record, problem = in.Record.Unwrap(grant.Occurrences)
	} else if size := len(in.Record.Value); size > envelope.MaxRecordBytes {
		problem = envelope.Malformed("", "has %d bytes; the limit is %d", size, envelope.MaxRecordBytes).Sentence()
	} else if value, err := grant.Decoder.Decode(*in.Record); errors.Is(err, decision.ErrIgnore) {
		in.Record = nil
	} else if err != nil {
		problem = envelope.Malformed("", "cannot be read by the decoder %s: %v", grant.Decoder.Name, err).Sentence()
	} else {
		in.Record = in.Record.With(value)
	}
	if problem != nil && grant.Decoder != nil {
		in.Record = in.Record.With(nil)
	}
	return problem
}
