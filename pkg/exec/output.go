package exec

import (
	"github.com/onceward/onceward/pkg/envelope"
)

// publishResult always succeeds: a result that is too large for its topic is shrunk.
func (d *draft) publishResult(record *envelope.Record, stream string, result envelope.Result) {
	m := envelope.Message{Topic: d.config.Topics.Results, Headers: record.ReplyHeaders()}
	if stream != "" {
		m.Key = envelope.StreamKey(result.AccountID, stream)
	}
	for {
		d.scratch = result.AppendJSON(d.scratch[:0])
		if m.Value = d.scratch; m.Size() <= d.config.Topics.MaxBytes[m.Topic] || !result.Shrink() {
			break
		}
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
