package exec

import (
	"github.com/go-json-experiment/json"

	"github.com/onceward/onceward/pkg/envelope"
)

// encode returns a wire value as JSON that is valid until the next call.
func encode[T envelope.Event | envelope.Result | CallNotice](d *draft, value *T) []byte {
	d.buffer.Reset()
	if err := json.MarshalWrite(&d.buffer, value); err != nil {
		panic(err) // every text in a wire value has been checked or clipped
	}
	return d.buffer.Bytes()
}

// publishResult always succeeds: a result that is too large for its topic is shrunk.
func (d *draft) publishResult(record *envelope.Record, stream string, result envelope.Result) {
	m := envelope.Message{Topic: d.config.Topics.Results, Headers: record.ReplyHeaders(), Value: encode(d, &result)}
	if stream != "" {
		m.Key = envelope.StreamKey(result.AccountID, stream)
	}
	for m.Size() > d.config.Topics.MaxBytes[m.Topic] && result.Shrink() {
		m.Value = encode(d, &result)
	}
	d.bundle.Outputs = m.AppendTo(d.bundle.Outputs)
}

func (d *draft) deadLetter(in *Input, account, typeName string, cause *envelope.Problem) {
	topic := d.config.Topics.DeadLetters
	d.bundle.Outputs = in.Record.DeadLetter(topic, cause, d.config.Topics.MaxBytes[topic]).AppendTo(d.bundle.Outputs)
	d.bundle.DeadLetters = append(d.bundle.DeadLetters, DeadLetter{
		Record: *in.Record, Cause: cause,
		Account: envelope.Clip(account, envelope.MaxNameBytes),
		Type:    envelope.Clip(typeName, envelope.MaxNameBytes),
	})
}
