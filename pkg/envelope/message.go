package envelope

import (
	"encoding/binary"
	"errors"
	"slices"
	"strconv"
)

// Headers that Onceward reads or writes.
const (
	HeaderReplyID         = "onceward-reply-id" // copied from an input to its results
	HeaderID              = "onceward-id"
	HeaderAccount         = "onceward-account"
	HeaderCause           = "onceward-cause"
	HeaderMessage         = "onceward-message"
	HeaderSourceTopic     = "onceward-source-topic"
	HeaderSourcePartition = "onceward-source-partition"
	HeaderSourceOffset    = "onceward-source-offset"
	HeaderTruncated       = "onceward-truncated"
)

// A Header is a Kafka record header.
type Header struct {
	Key   string
	Value []byte
}

// A Message is the content of a Kafka record.
type Message struct {
	Topic      string
	Key, Value []byte
	Headers    []Header
}

// A Source is where in Kafka an input came from. It is zero for work that Onceward raised itself.
type Source struct {
	Topic     string `json:"topic"`
	Partition int32  `json:"partition"`
	Offset    int64  `json:"offset"`
}

// A Record is an input as it arrived, or a translation of one.
type Record struct {
	Source     Source
	Key, Value []byte
	Headers    []Header

	Translates *Record // the original, if this is a translation
}

// Message returns the record's content, addressed to topic.
func (r *Record) Message(topic string) Message {
	return Message{Topic: topic, Key: r.Key, Value: r.Value, Headers: r.Headers}
}

// Size is at least what the message takes in a Kafka batch of its own, uncompressed.
func (m Message) Size() int {
	const batchOverhead, headerOverhead = 512, 10
	size := batchOverhead + len(m.Key) + len(m.Value)
	for _, h := range m.Headers {
		size += headerOverhead + len(h.Key) + len(h.Value)
	}
	return size
}

// ReplyHeaders returns the headers that the record's results carry.
func (r *Record) ReplyHeaders() []Header {
	for i, h := range r.Headers {
		if h.Key == HeaderReplyID && len(h.Value) <= MaxNameBytes {
			return r.Headers[i : i+1 : i+1]
		}
	}
	return nil
}

// DeadLetter returns the record with its cause and source. If that is more than limit bytes, only
// the start of the value is kept, and a header gives the full length.
func (r *Record) DeadLetter(topic string, cause *Problem, limit int) Message {
	own := []Header{
		{HeaderCause, []byte(cause.Code)},
		{HeaderMessage, []byte(cause.Message)},
		{HeaderSourceTopic, []byte(r.Source.Topic)},
		{HeaderSourcePartition, strconv.AppendInt(nil, int64(r.Source.Partition), 10)},
		{HeaderSourceOffset, strconv.AppendInt(nil, r.Source.Offset, 10)},
	}
	letter := r.Message(topic)
	letter.Headers = slices.Concat(r.Headers, own)
	if letter.Size() <= limit {
		return letter
	}
	letter = Message{
		Topic:   topic,
		Key:     r.Key[:min(len(r.Key), MaxLabelBytes)],
		Headers: append(own, Header{HeaderTruncated, strconv.AppendInt(nil, int64(len(r.Value)), 10)}),
	}
	letter.Value = r.Value[:min(len(r.Value), max(0, limit-letter.Size()))]
	return letter
}

// AppendTo appends the message in its stored form, which keeps null apart from empty.
func (m Message) AppendTo(out []byte) []byte {
	out = appendNullable(appendNullable(appendSized(out, m.Topic), m.Key), m.Value)
	out = binary.AppendUvarint(out, uint64(len(m.Headers)))
	for _, h := range m.Headers {
		out = appendNullable(appendSized(out, h.Key), h.Value)
	}
	return out
}

func appendNullable(out, part []byte) []byte {
	if part == nil {
		return append(out, 0)
	}
	return append(binary.AppendUvarint(out, uint64(len(part))+1), part...)
}

// ReadMessages calls each for every message that AppendTo wrote. The messages point into data.
func ReadMessages(data []byte, each func(Message)) error {
	r := messageReader{rest: data}
	topics := map[string]string{}
	for len(r.rest) > 0 {
		name := r.take(r.count())
		topic, known := topics[string(name)]
		if !known {
			topic = string(name)
			topics[topic] = topic
		}
		m := Message{Topic: topic, Key: r.nullable(), Value: r.nullable()}
		for n := r.count(); n > 0 && !r.damaged; n-- {
			m.Headers = append(m.Headers, Header{string(r.take(r.count())), r.nullable()})
		}
		if r.damaged {
			return errors.New("stored messages are damaged")
		}
		each(m)
	}
	return nil
}

type messageReader struct {
	rest    []byte
	damaged bool
}

func (r *messageReader) count() uint64 {
	n, width := binary.Uvarint(r.rest)
	if width <= 0 {
		r.damaged = true
		return 0
	}
	r.rest = r.rest[width:]
	return n
}

func (r *messageReader) take(n uint64) []byte {
	if n > uint64(len(r.rest)) {
		r.damaged = true
		return nil
	}
	part := r.rest[:n:n]
	r.rest = r.rest[n:]
	return part
}

func (r *messageReader) nullable() []byte {
	if n := r.count(); n > 0 {
		return r.take(n - 1)
	}
	return nil
}
