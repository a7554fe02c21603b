package decision

import "github.com/onceward/onceward/pkg/envelope"

// A Call is a command addressed to a stream.
type Call struct {
	Stream   string
	Command  Value
	Revision *envelope.Revision
}

// At returns the call with an expected revision.
func (c Call) At(revision int64) Call {
	c.Revision = new(envelope.Revision(revision))
	return c
}

// Facts are events addressed to a stream.
type Facts struct {
	Stream string
	Events []Value
}

// Batch returns the call as a producer would send it.
func (c *Catalog) Batch(call Call, key string) (envelope.Batch, error) {
	t, err := c.CommandOf(call.Command)
	if err != nil {
		return envelope.Batch{}, err
	}
	payload, err := Encode(call.Command)
	return envelope.Batch{
		Stream: call.Stream, ExpectedRevision: call.Revision,
		Commands: []envelope.Command{{Key: key, Type: t.Name, Payload: payload}},
	}, err
}
