package outbox

import (
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/onceward/onceward/pkg/envelope"
)

const recordsInBlock = 1024

// shipmentMemory is what one shipment leaves for the next, to spare the collector. It may be used
// again only once the broker has acknowledged every record.
type shipmentMemory struct {
	messages []byte
	blocks   []*[recordsInBlock]kgo.Record
	used     int
}

func (s *shipmentMemory) record(m envelope.Message) *kgo.Record {
	if s.used == len(s.blocks)*recordsInBlock {
		s.blocks = append(s.blocks, new([recordsInBlock]kgo.Record))
	}
	record := &s.blocks[s.used/recordsInBlock][s.used%recordsInBlock]
	s.used++
	*record = kgo.Record{Topic: m.Topic, Key: m.Key, Value: m.Value}
	for _, h := range m.Headers {
		record.Headers = append(record.Headers, kgo.RecordHeader(h))
	}
	return record
}

func (s *shipmentMemory) recycle(shipped []Segment) {
	for i := 0; i*recordsInBlock < s.used; i++ {
		clear(s.blocks[i][:min(recordsInBlock, s.used-i*recordsInBlock)])
	}
	size := 0
	for _, segment := range shipped {
		size += len(segment.Messages)
	}
	if s.used = 0; size > len(s.messages) && len(s.messages) < maxShipmentBytes {
		s.messages = make([]byte, min(2*size, maxShipmentBytes))
	}
}
