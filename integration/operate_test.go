package integration

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/onceward/onceward/examples/ledger"
	"github.com/onceward/onceward/internal/lab"
	"github.com/onceward/onceward/pkg/occurrence"
	"github.com/onceward/onceward/pkg/processor"
)

// inOrder requires that every stream's events are in the order of their keys, which are numbers.
func (s *site) inOrder() {
	s.Helper()
	equal(s, s.value(`SELECT count(*) FROM (SELECT idempotency_key::int < lag(idempotency_key::int) OVER (PARTITION BY stream_id ORDER BY revision) AS early
		FROM @.events WHERE idempotency_key ~ '^\d+$') e WHERE early`), "0")
}

func TestWhatABadDeployParkedComesBackWithOneCommand(t *testing.T) {
	needServers(t)
	s := newDeafSite(t, servers.DatabaseURL, 6*time.Minute)
	const records, streams = 50000, 10000
	var mended atomic.Bool
	command := lab.Do(func(stream *lab.Stream) error {
		if !mended.Load() {
			return errors.New("a bad release")
		}
		return stream.Emit(lab.Added{N: 1})
	})
	// With a clock that stands still, nothing is tried again by itself.
	frozen := time.Now()
	var thawed atomic.Bool
	s.with(func(c *processor.Config) {
		c.Log = slog.New(slog.DiscardHandler)
		c.Now = func() time.Time { return map[bool]time.Time{true: time.Now(), false: frozen}[thawed.Load()] }
	}).serve(lab.Domain())
	s.flood(0, records, func(i int) (int, []byte) {
		return i % streams % partitions, lab.Record(fmt.Sprint(i), lab.Ref(fmt.Sprint("s", i%streams)).Do(command))
	})
	s.drain()
	s.exec(`UPDATE @.held SET failures = 10, due_at = NULL, token = token + 1 WHERE error <> ''`) // as after nine minutes
	mended.Store(true)
	thawed.Store(true)
	const before = "parked        50000 (0 retrying, 10000 quarantined, 40000 waiting)"
	s.contains(s.cli(0, "status"), before)

	s.cli(1, "parked", "retry", "--type", "lab.add")
	s.cli(1, "parked", "retry", "--until", "1h")
	s.cli(1, "parked", "retry", "--since", frozen.Add(time.Second).Format(time.RFC3339Nano))
	equal(s, strings.Count(s.cli(0, "parked", "retry", "--type", "lab.run", "--since", "1h", "--dry-run", "--json"), "\n"), streams)
	s.contains(s.cli(0, "status"), before)
	equal(s, s.cli(0, "actions", "list", "--json"), "")

	s.contains(s.cli(0, "parked", "retry", "--type", "lab.run", "--since", "1h", "--by", "the night shift", "--why", "rolled back"), "10000 due now")
	s.untilValue(`SELECT EXISTS (SELECT FROM @.held)`, "false")
	equal(s, s.value(`SELECT count(*) FROM @.events`), fmt.Sprint(records))
	s.inOrder()
	s.contains(s.cli(0, "actions", "list"), "the night shift", "parked retry", "10000", "type lab.run", "rolled back")
	s.contains(s.cli(0, "inspect", "key", lab.Account, "7", "--json"), `"outcome":"committed"`, `"why":"rolled back"`)
}

func TestDeadLettersAreRedrivenInOrder(t *testing.T) {
	needServers(t)
	s := newDeafSite(t, servers.DatabaseURL, 4*time.Minute)
	const records = 12000 // more than a page
	stop := s.serve(ledger.Domain)
	s.flood(0, records, func(i int) (int, []byte) {
		return i % partitions, lab.Record(fmt.Sprint(i), lab.Ref(fmt.Sprint("s", i%30)).Do(lab.Add{N: 1}))
	})
	s.produce(s.Commands, 0, []byte("\xff\x00"), []byte(`{"pad":"`+strings.Repeat("x", 1<<20-20)+`"}`))
	s.drain()
	stop()
	s.serve(ledger.Domain, lab.Domain())
	s.contains(s.cli(1, "inspect", "key", lab.Account, "7", "--json"), `"not_seen","lag":0,"dead_letters":[{`, "unknown command type")
	s.contains(s.cli(0, "dead-letters", "list", "--json"), `"value_base64":"/wA="`, `"value":"{\"account_id\"`)

	s.cli(2, "dead-letters", "redrive")
	s.cli(1, "dead-letters", "redrive", "--cause", "unauthorized")
	equal(s, strings.Count(s.cli(0, "dead-letters", "redrive", "--type", "lab.add", "--dry-run"), "\n"), 1+records)
	s.contains(s.cli(0, "status"), "lag           0", "dead letters  12002")
	s.contains(s.cli(0, "dead-letters", "redrive", "--type", "lab.add", "--since", "1h"), "12000 redriven")
	s.untilValue(`SELECT count(*) FROM @.events`, fmt.Sprint(records))
	s.inOrder()
	s.cli(1, "dead-letters", "redrive", "--type", "lab.add")

	s.contains(s.cli(0, "dead-letters", "redrive", "--all"), "2 redriven") // and they come back
	s.untilValue(`SELECT count(*) FROM @.dead_letters WHERE redriven_at IS NULL`, "2")
	s.contains(s.cli(1, "dead-letters", "discard", "12003", "99999"), "1 discarded")
	s.contains(s.cli(0, "status"), "dead letters  1\n")
	equal(s, s.value(`SELECT sum(records) FROM @.onceward_actions`), "12003")
}

func TestADiscardIsForGoodAndIsExplained(t *testing.T) {
	s := newSite(t)
	stop := s.serve(lab.Domain())
	parked := s.send(lab.Record("k", lab.Ref("a").Do(new(lab.Switch).Add(1))), "parked:handler_failed")
	fee := s.produce(s.Occurrences, 0, lab.Occurrence("fee", lab.On(func(context.Context, *occurrence.Occurrence) error { return errors.New("no") })))[0]
	s.expect(fee, "parked:handler_failed")
	stop()
	s.cli(0, "parked", "discard", "--stream", "a", "--since", "1d", "--why", "a test order")
	s.cli(0, "parked", "discard", "--key", "fee")
	s.cli(1, "parked", "retry", "--all")
	s.exec(`DELETE FROM @.vocabulary`)
	s.serve(ledger.Domain) // which would otherwise turn both away, for a redrive to bring back
	s.expect(parked.Source, "parked:handler_failed", "discarded")
	s.expect(fee, "parked:handler_failed", "discarded")
	equal(s, s.cli(0, "dead-letters", "list", "--json"), "")
	s.contains(s.cli(1, "inspect", "key", lab.Account, "k", "--json"), `"not_seen"`, `"action":"parked discard"`, "a test order")
}

func TestStatusShowsWhatIsHaltedAndWorksWithoutKafka(t *testing.T) {
	s := newSite(t)
	s.produce(s.Commands, 0, deposit("k", "1"))
	s.exec(`INSERT INTO @.outbox (id, created_at, size, messages) VALUES (1, now() - interval '1 hour', 9, '')`)
	s.contains(s.cli(0, "status"), "lag           1 (", "9 bytes, the oldest for 36", "halted        nothing")
	s.contains(s.cli(1, "status", "--brokers", s.closedAddress()), "not known: cannot use Kafka", "9 bytes")
	s.exec(`UPDATE @.relay SET halted = 'a cause'`)
	s.contains(s.cli(1, "status", "--json"), `"halted":["the deployment is halted: a cause"]`)
	s.cli(0, "resume", "--yes", "--why", "checked")
	s.contains(s.cli(0, "actions", "list"), "resume", "checked")
}

func TestAWrongAddressGivesOneLine(t *testing.T) {
	s := newSite(t)
	s.refuses(1, []string{"run", "--brokers", s.closedAddress()}, "cannot use Kafka at 127.0.0.1:", "connection refused")
	s.refuses(1, []string{"run", "--database-url", "postgres://u:hush@" + s.closedAddress() + "/db"}, "cannot use Postgres", "connection refused")
}
