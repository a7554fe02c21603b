package integration

import (
	"bytes"
	"crypto/rand"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/onceward/onceward/examples/ledger"
	"github.com/onceward/onceward/internal/lab"
	"github.com/onceward/onceward/internal/testbed"
	"github.com/onceward/onceward/pkg/envelope"
)

func ledgerSite(t *testing.T) *site {
	t.Helper()
	s := newSite(t)
	s.serve(ledger.Domain, lab.Domain())
	s.open("a")
	return s
}

func deposit(key, amount string) []byte { return wallet(key, "a", "deposit", `{"amount":`+amount+`}`) }

func TestAKeyIsOneCommand(t *testing.T) {
	s := ledgerSite(t)
	first := s.send(deposit("K", `"10.00"`), "committed@3")
	s.send(deposit("K", `"99.00"`), "idempotency_mismatch")
	equal(s, s.send(deposit("K", `"10.00"`), "committed@3*").Outcomes[0].EventIDs, first.Outcomes[0].EventIDs)
	s.send([]byte(`{"actor":"another","commands":[{"payload":{"amount":"10.00"},"type":"wallet.deposit","idempotency_key":"K"}],
		"stream":"wallet/a","account_id":"acme"}`), "committed@3*")
	s.send(bytes.Replace(wallet("K", "a", "open", `{"currency":"EUR"}`), []byte("acme"), []byte("other"), 1), "committed@1")
	equal(s, s.balance("a"), "110.00")
}

func TestOneKeyTwiceAtOnce(t *testing.T) {
	s := ledgerSite(t)
	s.serve(ledger.Domain, lab.Domain())
	const command = `{"idempotency_key":"K","type":"wallet.deposit","payload":{"amount":1}}`
	s.send([]byte(`{"account_id":"acme","stream":"wallet/a","commands":[`+command+`,`+command+`]}`), "invalid invalid")

	inOnePoll := s.produce(s.Commands, 0, deposit("K", "1"), deposit("K", "1"))
	s.expect(inOnePoll[0], "committed@3")
	s.expect(inOnePoll[1], "committed@3*")

	const keys = 200
	for i := range keys {
		for partition := range int32(partitions) {
			s.kafka.Produce(s.ctx, &kgo.Record{Topic: s.Commands, Partition: partition, Value: deposit(fmt.Sprint("spread-", i), "1")}, nil)
		}
	}
	runs := map[string]int{}
	for _, r := range await(s, s.Results, keys*partitions, func(r envelope.Result) bool { return strings.HasPrefix(r.Outcomes[0].Key, "spread-") }) {
		if equal(s, r.Committed(), true); !r.Outcomes[0].Replayed {
			runs[r.Outcomes[0].Key]++
			equal(s, runs[r.Outcomes[0].Key], 1)
		}
	}
	equal(s, len(runs), keys)
	equal(s, s.balance("a"), "301.00")
}

func TestEveryDigitIsKept(t *testing.T) {
	s := ledgerSite(t)
	for i, literal := range []string{`9007199254740993`, `"9007199254740993"`, `12345678901234567.89`, `"12345678901234567.89"`} {
		key, amount := fmt.Sprint(i), strings.Trim(literal, `"`)
		s.send(deposit(key, literal), fmt.Sprint("committed@", 3+i))
		event := await(s, s.Events, 1, func(e envelope.Event) bool { return e.Causation[0].Key == key })[0]
		s.contains(string(event.Payload), `"amount":"`+amount)
		s.contains(s.value(`SELECT (payload->>'amount')::numeric FROM @.events WHERE idempotency_key = $1`, key), amount)
		s.contains(s.cli(0, "inspect", "key", "acme", key), amount)
	}
	equal(s, s.balance("a"), "42705756311951221.78")
	s.contains(s.send(wallet("w", "a", "withdraw", `{"amount":42705756311951221.79}`), "rejected:insufficient_funds").Outcomes[0].Error.Message,
		"42705756311951221.78", "42705756311951221.79")
}

func TestABadAmountIsRefusedAtOnce(t *testing.T) {
	s := ledgerSite(t)
	for _, literal := range []string{`"NaN"`, `"Infinity"`, `"1e999999"`, `"-1"`, `"0"`, `"0.001"`, `"1,50"`} {
		equal(s, s.send(deposit(literal, literal), "rejected:invalid_amount").Outcomes[0].Error.Member, "amount")
	}
	equal(s, s.balance("a"), "100.00")
}

func TestARevisionIsHonouredAndAMisspeltOneIsNoBlindWrite(t *testing.T) {
	s := ledgerSite(t)
	with := func(key, member string) []byte { return append([]byte(`{`+member+`,`), deposit(key, "1")[1:]...) }
	s.send(with("stale", `"expectedRevision":1`), "revision_conflict@2")
	equal(s, s.send(with("k", `"expected_revison":1`), "invalid").Outcomes[0].Error.Member, "expected_revison")
	s.send(with("k", `"expectedRevision":2`), "committed@3")
}

func TestNULStopsNoOtherRecord(t *testing.T) {
	s := ledgerSite(t)
	long := "'\"\\\n"
	for len(long) < envelope.MaxNameBytes {
		long += rand.Text()[:4] // random, so that an index entry cannot be compressed to fit
	}
	sources := s.produce(s.Commands, 0,
		deposit("before", "1"),
		bytes.Replace(deposit("KEY", "1"), []byte("KEY"), []byte(`a\u0000`), 1),
		deposit("payload", `"1\u0000"`),
		lab.Record("error", lab.Ref("x").Do(new(lab.Switch).Add(1))),
		lab.With(envelope.Turn{AccountID: long}, lab.Batch(long, lab.Ref(long).Do(lab.Add{N: 1, Tag: `\u0000`}))),
		deposit("after", "1"))
	s.contains(s.expect(sources[1], "invalid").Outcomes[0].Error.Message, `idempotency_key contains \u0000`)
	s.contains(s.expect(sources[2], "invalid").Outcomes[0].Error.Message, `payload/amount contains \u0000`)
	s.contains(s.expect(sources[3], "parked:handler_failed").Outcomes[0].Error.Message, `broken \u0000!`)
	s.expect(sources[4], "committed@1")
	s.expect(sources[5], "committed@4")
}

func (s *site) deadLetter(source envelope.Source) (letter *kgo.Record, headers map[string]string) {
	s.Helper()
	if !s.published.watch(s.ctx, func(records []*kgo.Record) bool {
		return slices.ContainsFunc(records, func(r *kgo.Record) bool {
			letter, headers = r, map[string]string{}
			for _, h := range r.Headers {
				headers[h.Key] = string(h.Value)
			}
			return r.Topic == s.DeadLetters && headers[envelope.HeaderSourceOffset] == fmt.Sprint(source.Offset)
		})
	}) {
		s.Fatalf("%v has no dead letter", source)
	}
	return letter, headers
}

func TestWhatCannotBeReadIsDeadLetteredWithItsBytes(t *testing.T) {
	s := ledgerSite(t)
	almostOneMiB := make([]byte, 1<<20-1)
	_, _ = rand.Read(almostOneMiB)
	for i, value := range [][]byte{
		nil, {}, []byte("\x00\x00\x00\x00\x2a\x08acme\x10wallet/a"), []byte(strings.Repeat("[", 10000) + strings.Repeat("]", 10000)), almostOneMiB,
	} {
		record := &kgo.Record{Topic: s.Commands, Key: []byte("key\xff"), Value: value, Headers: []kgo.RecordHeader{{Key: "own", Value: []byte("header")}}}
		s.must(s.kafka.ProduceSync(s.ctx, record).FirstErr())
		source := envelope.Source{Topic: s.Commands, Offset: record.Offset}
		outcome := s.expect(source, "invalid").Outcomes[0]
		letter, headers := s.deadLetter(source)
		if !bytes.Equal(letter.Value, value) || (letter.Value == nil) != (value == nil) || !bytes.Equal(letter.Key, record.Key) || outcome.Key != "" {
			t.Errorf("value %d came back as %.40q with the key %q", i, letter.Value, letter.Key)
		}
		equal(s, []string{headers["own"], headers[envelope.HeaderCause], headers[envelope.HeaderMessage], headers[envelope.HeaderSourceTopic]},
			[]string{"header", "invalid", outcome.Error.Message, s.Commands})
		s.send(deposit(fmt.Sprint(i), "1"), fmt.Sprint("committed@", 3+i))
	}
}

func TestAnAbortedRecordNeverRunsAndLagReachesZero(t *testing.T) {
	s := ledgerSite(t)
	producer, err := kgo.NewClient(kgo.SeedBrokers(servers.Brokers...), kgo.TransactionalID(s.config.Name+"-producer"), kgo.RecordPartitioner(kgo.ManualPartitioner()))
	s.must(err)
	defer producer.Close()
	for i, end := range []kgo.TransactionEndTry{kgo.TryAbort, kgo.TryCommit, kgo.TryAbort} {
		s.must(producer.BeginTransaction())
		s.must(producer.ProduceSync(s.ctx,
			&kgo.Record{Topic: s.Commands, Value: deposit(fmt.Sprint(i), fmt.Sprint(1+i))},
			&kgo.Record{Topic: s.Occurrences, Value: []byte(`{}`)}).FirstErr())
		s.must(producer.EndTransaction(s.ctx, end))
	}
	s.until("the group has passed the last markers", func() bool {
		offsets, err := s.admin.FetchOffsets(s.ctx, s.config.Name)
		return err == nil && offsets[s.Commands][0].At == 8 && offsets[s.Occurrences][0].At == 6
	})
	equal(s, s.balance("a"), "102.00")
	s.contains(s.cli(1, "inspect", "key", "acme", "0", "--json"), `"outcome":"not_seen","lag":0`)
	if servers.Kind == testbed.Kfake || servers.Kind == testbed.External {
		return
	}
	table, err := servers.KafkaTool(s.ctx, testbed.ConsumerGroupsTool, "--describe", "--group", s.config.Name)
	s.must(err)
	s.contains(strings.Join(strings.Fields(string(table)), " "), s.Commands+" 0 8 8 0 ", s.Occurrences+" 0 6 6 0 ")
}

// After so many new keys, a large bundle leaves known ones to the journal's index.
func TestKnownKeysInABacklogAfterALongRunOfNewOnes(t *testing.T) {
	needApacheKafka(t)
	s := newDeafSite(t, servers.DatabaseURL, 4*time.Minute)
	const wallets, run, records = 100, 40000, 46000
	p, load := s.with(steady).start(), deposits(wallets)
	s.flood(0, run, load)
	s.drain()
	p.freeze() // so that a backlog gathers
	s.flood(run, records, func(i int) (int, []byte) {
		if i%100 == 0 {
			return load(i - run + wallets)
		}
		return load(i)
	})
	p.wake()
	s.drain()
	equal(s, s.value(`SELECT sum((state->>'balance')::numeric) FROM @.streams`), fmt.Sprintf("%d.00", records-wallets-(records-run)/100))
	s.publishedOnce()
}
