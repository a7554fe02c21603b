package exec

import (
	"github.com/onceward/onceward/pkg/envelope"
)

// publishResult always succeeds: a result that is too large for its topic is shrunk.
func (d *draft) publishResult(in *Input, stream string, result envelope.Result) {
	m := envelope.Message{Topic: d.config.Topics.Results, Headers: append(in.Record.ReplyHeaders(), in.Trace...)}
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
	topic, record := d.config.Topics.DeadLetters, in.Record.Original()
	d.bundle.Outputs = record.DeadLetter(topic, cause, d.config.Topics.MaxBytes[topic]).AppendTo(d.bundle.Outputs)
	d.bundle.DeadLetters = append(d.bundle.DeadLetters, DeadLetter{
		Record: *record, Cause: cause, Keys: in.keys(),
		Account: envelope.Clip(account, envelope.MaxNameBytes),
		Type:    envelope.Clip(typeName, envelope.MaxNameBytes),
	})
}

// keys returns those that could be read, fit to be stored.
func (in *Input) keys() (keys []string) {
	add := func(key string) {
		if key != "" {
			keys = append(keys, envelope.Clip(key, envelope.MaxNameBytes))
		}
	}
	if in.Firing != nil {
		add(in.Firing.ID)
	}
	for _, batch := range in.turn.Batches {
		for _, command := range batch.Commands {
			add(command.Key)
		}
	}
	return keys
}
