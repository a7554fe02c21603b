package integration

import (
	"cmp"
	"crypto/rand"
	"encoding/base64"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/onceward/onceward/internal/lab"
	"github.com/onceward/onceward/pkg/envelope"
	"github.com/onceward/onceward/pkg/processor"
)

func addTo(stream lab.Ref, key string) []byte { return lab.Record(key, stream.Do(lab.Add{N: 1})) }

func TestOutboxRowsCommitOutOfOrderAndLeaveGaps(t *testing.T) {
	s := faultSite(t)
	a, b := s.twins(lab.Domain())
	const lastRow = `pg_sequence_last_value(pg_get_serial_sequence('@.outbox', 'seq'))`
	sprung, release := s.trap("INSERT ON @.outbox", `EXISTS (SELECT FROM @.journal WHERE idempotency_key = 'slow')`, true)
	slow := a.send(addTo("x", "slow"))
	sprung()
	s.exec(`SELECT pg_terminate_backend(pid, 60000) FROM pg_stat_activity WHERE application_name = $1 AND wait_event = 'advisory'`, "onceward:"+s.config.Name)
	sprung()
	equal(s, s.value(lastRow), "2") // row 1 was rolled back, and row 2 is not committed

	s.expect(b.send(addTo("y", "fast")), "committed@1")
	equal(s, s.value(lastRow), "3")
	equal(s, len(readAll[envelope.Result](s, s.Results)), 1)
	release()
	s.expect(slow, "committed@1")
	s.publishedOnce()
}

func TestACrashBetweenTheKafkaCommitAndTheDelete(t *testing.T) {
	s := faultSite(t)
	first := s.start()
	s.open("a")
	s.drain()

	// While this is open, read_committed does not show the checkpoint that follows it.
	stranger, err := kgo.NewClient(kgo.SeedBrokers(servers.Brokers...), kgo.TransactionalID(s.config.Name+"-stranger"), kgo.TransactionTimeout(5*time.Minute))
	s.must(err)
	defer stranger.Close()
	s.must(stranger.BeginTransaction())
	s.must(stranger.ProduceSync(s.ctx, &kgo.Record{Topic: s.Checkpoints, Key: []byte("stranger"), Value: []byte("{}")}).FirstErr())

	sprung, release := s.trap("DELETE ON @.outbox", "true", false)
	s.send(deposit("published", "1"), "committed@3")
	sprung()
	first.kill()
	release()

	kafka, through := s.kafkaWire()
	fencing := kafka.hold("^InitProducerID$")
	s.with(through).start()
	source := s.produce(s.Commands, 0, deposit("next", "1"))[0]
	s.untilValue(`SELECT count(*) FROM @.outbox`, "2")
	fencing.await().release()
	kafka.holdAfter(5, "^(Fetch|Produce|EndTxn)$").await().release() // the relay has had time to go wrong
	equal(s, len(readAll[envelope.Result](s, s.Results)), 3)

	s.must(stranger.EndTransaction(s.ctx, kgo.TryAbort))
	s.expect(source, "committed@4")
	s.publishedOnce()
}

// lateEndTxn delays one shipment's EndTxn until the relay has sent it again and is partway through
// the next shipment. It returns the broker's answer, and the rest of that shipment, which is still held.
func (s *site) lateEndTxn() (code int16, rest *hold) {
	kafka, through := s.kafkaWire()
	s.with(through, steady).serve(lab.Domain())
	late := kafka.hold("^EndTxn$")
	source := s.produce(s.Commands, 0, addTo("x", "first"))[0]
	late.await().hangUp()
	s.expect(source, "committed@1")
	s.until("the first transaction is complete", func() bool {
		described, err := s.admin.DescribeTransactions(s.ctx, s.config.Name)
		return err == nil && slices.Contains([]string{"CompleteCommit", "Empty"}, described[s.config.Name].State)
	})

	// No two of these fit one batch, so each takes a request.
	noise := make([]byte, 600<<10)
	rand.Read(noise)
	large := lab.Added{Tag: base64.StdEncoding.EncodeToString(noise)}
	rest = kafka.holdAfter(1, "^Produce$")
	before := s.eventsEnd()
	s.produce(s.Commands, 0, lab.Record("second", lab.Ref("x").Do(lab.Do(func(stream *lab.Stream) error { return stream.Emit(large, large, large) }))))
	s.until("a part of the shipment is written", func() bool { return s.eventsEnd() > before })
	rest.await()
	late.release()
	return late.endTxnError(), rest
}

func (s *site) eventsEnd() (total int64) {
	s.Helper()
	ends, err := s.admin.ListEndOffsets(s.ctx, s.Events)
	s.must(cmp.Or(err, ends.Error()))
	ends.Each(func(end kadm.ListedOffset) { total += end.Offset })
	return total
}

// Kafka 4 gives each transaction an epoch of its own. On the protocol before it, the relay has to.
func TestALateEndTxnArrivesDuringTheNextShipment(t *testing.T) {
	for name, versions := range map[string]*kversion.Versions{"Kafka 4": kversion.Stable(), "Kafka 3.9": kversion.V3_9_0()} {
		t.Run(name, func(t *testing.T) {
			s := faultSite(t).with(func(c *processor.Config) { c.Kafka = []kgo.Opt{kgo.MaxVersions(versions)} })
			code, rest := s.lateEndTxn()
			equal(s, code, kerr.ProducerFenced.Code)
			rest.release()
			s.publishedOnce()
			equal(s, s.value(`SELECT count(*) FROM @.events`), "4")
		})
	}
}
