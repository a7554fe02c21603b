package proxy

import (
	"bufio"
	"encoding/binary"
	"io"
	"sync"

	"github.com/twmb/franz-go/pkg/kmsg"
)

const bufferBytes = 128 << 10

// copyFrames copies frames whose header ends in a length, which also counts so many bytes of the
// header. It shows pass the start of each, and stops at the first that is refused.
func copyFrames(to io.Writer, from io.Reader, headerBytes, counted int, pass func(start []byte) bool) {
	const shown = 32
	reader, writer := bufio.NewReaderSize(from, bufferBytes), bufio.NewWriterSize(to, bufferBytes)
	for {
		header, err := reader.Peek(headerBytes)
		if err != nil {
			return
		}
		size := headerBytes - counted + int(binary.BigEndian.Uint32(header[headerBytes-4:]))
		if start, err := reader.Peek(min(size, shown)); err != nil || !pass(start) {
			return
		}
		for size > 0 {
			part, err := reader.Peek(min(size, bufferBytes))
			if err != nil {
				return
			}
			_, _ = writer.Write(part) // Flush reports it
			_, _ = reader.Discard(len(part))
			size -= len(part)
		}
		if reader.Buffered() == 0 && writer.Flush() != nil {
			return
		}
	}
}

// Postgres is the Protocol of a connection without TLS. A commit is a CommandComplete for COMMIT.
func Postgres(lose func() bool) (requests, replies func(io.Writer, io.Reader)) {
	const committed = "C\x00\x00\x00\x0bCOMMIT\x00"
	requests = func(to io.Writer, from io.Reader) {
		_, _ = io.CopyBuffer(struct{ io.Writer }{to}, from, make([]byte, bufferBytes))
	}
	replies = func(to io.Writer, from io.Reader) {
		copyFrames(to, from, 5, 4, func(start []byte) bool { return string(start) != committed || !lose() })
	}
	return requests, replies
}

// Kafka is the Protocol of a plaintext connection. A commit is an EndTxn that succeeded.
func Kafka(lose func() bool) (requests, replies func(io.Writer, io.Reader)) {
	var mu sync.Mutex
	versions := map[uint32]uint16{} // of the EndTxn requests in flight, by correlation id
	requests = func(to io.Writer, from io.Reader) {
		copyFrames(to, from, 4, 0, func(start []byte) bool { // size, key, version, correlation id
			if len(start) >= 12 && kmsg.Key(binary.BigEndian.Uint16(start[4:])) == kmsg.EndTxn {
				mu.Lock()
				defer mu.Unlock()
				versions[binary.BigEndian.Uint32(start[8:])] = binary.BigEndian.Uint16(start[6:])
			}
			return true
		})
	}
	replies = func(to io.Writer, from io.Reader) {
		copyFrames(to, from, 4, 0, func(start []byte) bool { // size, correlation id
			mu.Lock()
			defer mu.Unlock()
			id := binary.BigEndian.Uint32(start[4:])
			version, isEndTxn := versions[id]
			delete(versions, id)
			return !isEndTxn || !succeeded(version, start[8:]) || !lose()
		})
	}
	return requests, replies
}

func succeeded(version uint16, body []byte) bool {
	response := kmsg.EndTxnResponse{Version: int16(version)}
	if response.IsFlexible() {
		body = body[1:] // the header's empty list of tags
	}
	return response.ReadFrom(body) == nil && response.ErrorCode == 0
}
