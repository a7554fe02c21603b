package proxy

import (
	"bytes"
	"encoding/binary"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// passed returns the replies that reach a client whose every commit is to be lost.
func passed(protocol Protocol, sent, answered []byte) []byte {
	var server, client bytes.Buffer
	requests, replies := protocol(func() bool { return true })
	requests(&server, bytes.NewReader(sent))
	replies(&client, iotest.OneByteReader(bytes.NewReader(answered)))
	return client.Bytes()
}

func TestPostgresLosesOnlyTheReplyToCommit(t *testing.T) {
	message := func(kind byte, body string) []byte {
		return append(binary.BigEndian.AppendUint32([]byte{kind}, uint32(4+len(body))), body...)
	}
	commit := message('C', "COMMIT\x00")
	before := slices.Concat(message('C', "ROLLBACK\x00"), message('D', string(commit)+strings.Repeat("x", 2*bufferBytes)))
	if got := passed(Postgres, nil, slices.Concat(before, commit, message('Z', "I"))); !bytes.Equal(got, before) {
		t.Errorf("%d bytes passed, want the %d before the commit", len(got), len(before))
	}
}

func TestKafkaLosesOnlyTheReplyToAnEndTxnThatSucceeded(t *testing.T) {
	for _, version := range []int16{2, 5} {
		var sent, answered []byte
		exchange := func(id int32, request kmsg.Request, response kmsg.Response) {
			sent = append(sent, kmsg.NewRequestFormatter().AppendRequest(nil, request, id)...)
			body := binary.BigEndian.AppendUint32(nil, uint32(id))
			if response.IsFlexible() {
				body = append(body, 0)
			}
			body = response.AppendTo(body)
			answered = append(binary.BigEndian.AppendUint32(answered, uint32(len(body))), body...)
		}
		endTxn := &kmsg.EndTxnRequest{Version: version, Commit: true}
		exchange(1, &kmsg.HeartbeatRequest{Version: 1}, &kmsg.HeartbeatResponse{Version: 1})
		exchange(2, endTxn, &kmsg.EndTxnResponse{Version: version, ErrorCode: kerr.ProducerFenced.Code})
		before := slices.Clone(answered)
		exchange(3, endTxn, &kmsg.EndTxnResponse{Version: version})
		if got := passed(Kafka, sent, answered); !bytes.Equal(got, before) {
			t.Errorf("version %d: %x passed, want %x", version, got, before)
		}
	}
}
