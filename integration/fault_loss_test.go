package integration

import (
	"cmp"
	"fmt"
	"net/http"
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/onceward/onceward/pkg/envelope"
	"github.com/onceward/onceward/pkg/processor"
)

func TestRetentionPassesTheStoredOffset(t *testing.T) {
	s := faultSite(t)
	p := s.start()
	s.open("a")
	p.terminate()
	kept := s.produce(s.Commands, 0, deposit("gone", "1"), deposit("gone too", "2"), deposit("kept", "4"))[2]
	var upTo kadm.Offsets
	upTo.AddOffset(s.Commands, 0, kept.Offset, -1)
	deleted, err := s.admin.DeleteRecords(s.ctx, upTo)
	s.must(cmp.Or(err, deleted.Error()))

	const cause = "offset 2 is no longer in the log"
	p = s.start()
	p.logs("partition halted.*" + cause)
	s.untilValue(`SELECT count(*) FROM @.partitions WHERE halted <> ''`, "1")
	s.expect(s.produce(s.Commands, 1, deposit("elsewhere", "8"))[0], "committed@3")
	p.terminate()
	s.start().logs("partition halted.*" + cause) // a restart resets nothing

	s.contains(s.resume("no"), "partition 0 of "+s.Commands, cause, "stopped at offset 2 and starts again at 4")
	s.expect(s.produce(s.Commands, 1, deposit("still elsewhere", "16"))[0], "committed@4")
	s.resume("yes")
	s.expect(kept, "committed@5")
	equal(s, s.balance("a"), "128.00")
	s.cli(1, "resume", "--yes") // nothing is halted
}

func TestATopicIsDeletedAndMadeAgain(t *testing.T) {
	t.Parallel()
	for name, running := range map[string]bool{"between runs": false, "under a running instance": true} {
		t.Run(name, func(t *testing.T) {
			s := faultSite(t)
			p := s.start()
			s.open("a")
			if !running {
				p.terminate()
			}
			_, err := s.admin.DeleteTopic(s.ctx, s.Commands)
			s.must(err)
			made, err := s.admin.CreateTopic(s.ctx, partitions, -1, nil, s.Commands)
			s.must(err)
			s.until("the broker has heard of both from the controller", func() bool {
				listed, err := s.admin.ListTopics(s.ctx, s.Commands)
				return err == nil && listed[s.Commands].ID == made.ID
			})
			fresh := s.with() // the site's client knows the old topic's id
			fresh.kafka, err = kgo.NewClient(kgo.SeedBrokers(servers.Brokers...), kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.MetadataMinAge(100*time.Millisecond))
			s.must(err)
			defer fresh.kafka.Close()
			// The stored offset, 2, is in range again, and would skip the first two.
			fresh.produce(s.Commands, 0, deposit("1", "1"), deposit("fund-a", "100"), deposit("2", "2"))
			if !running {
				p = s.start()
			}

			const cause = "the topic was deleted and made again"
			p.logs("partition halted.*" + cause)
			s.untilValue(`SELECT count(*) FROM @.partitions WHERE halted <> ''`, fmt.Sprint(partitions))
			s.contains(s.resume("no"), cause, "stopped at offset 2 and starts again at 0")
			equal(s, s.balance("a"), "100.00")
			s.resume("yes")
			s.drain()
			equal(s, s.balance("a"), "103.00")
		})
	}
}

// dumpSite has a cluster of its own, which is of the version of the machine's pg_dump.
func dumpSite(t *testing.T) *site {
	t.Helper()
	needApacheKafka(t)
	tool(t, "pg_dump")
	tool(t, "psql")
	return newSiteOn(t, ownPostgres(t).URL())
}

func (s *site) dump() string {
	s.Helper()
	return s.output(exec.Command("pg_dump", "--clean", "--if-exists", "--dbname", s.config.DatabaseURL), 0)
}

func (s *site) restore(dump string) {
	s.Helper()
	cmd := exec.Command("psql", "--no-psqlrc", "--set", "ON_ERROR_STOP=1", "--single-transaction", "--file", "-", "--dbname", s.config.DatabaseURL)
	cmd.Stdin = strings.NewReader(dump)
	s.output(cmd, 0)
}

func TestACurrentDumpIsRestoredIntoAFreshCluster(t *testing.T) {
	old := dumpSite(t)
	p := old.start()
	old.open("a")
	old.drain()
	// The dump has a segment that is published and not yet deleted.
	sprung, release := old.trap("DELETE ON @.outbox", "true", false)
	old.send(deposit("k", "1"), "committed@3")
	sprung()
	p.kill()
	release()
	old.exec(`DROP FUNCTION @.trap CASCADE`)
	waiting := old.produce(old.Commands, 0, deposit("meanwhile", "2"))[0]

	url := ownPostgres(t).URL()
	s := old.with(func(c *processor.Config) { c.DatabaseURL = url })
	var err error
	s.db, err = pgxpool.New(s.ctx, url)
	s.must(err)
	s.Cleanup(s.db.Close)
	s.restore(old.dump())

	s.start()
	s.expect(waiting, "committed@4")
	s.send(deposit("k", "1"), "committed@3*")
	s.send(deposit("k", "9"), "idempotency_mismatch")
	s.open("b")
	s.publishedOnce()
	equal(s, s.balance("a"), "103.00")
	s.cli(0, "audit")
}

func TestAnOldDumpIsRestored(t *testing.T) {
	t.Parallel()
	for name, running := range map[string]bool{"between runs": false, "under a running instance": true} {
		t.Run(name, func(t *testing.T) {
			s := dumpSite(t)
			url, calls := s.bank(func(http.ResponseWriter, *http.Request) {})
			postgres, through := s.postgresWire()
			run := func() *process {
				return s.launch(s.with(through).command("processor", "run", "--external", "bank.pay="+url))
			}
			p := run()
			s.open("a")
			s.drain()
			dump := s.dump()
			paid := s.send(pay("paid"), "committed@1").Source
			deposited := s.send(deposit("k", "1"), "committed@3").Source
			s.drain()

			if !running {
				p.terminate()
			}
			mend := postgres.refuse(".")
			postgres.Cut()
			s.restore(dump)
			mend()
			const cause = "restored from an older backup"
			if running {
				equal(s, p.exits(), 1)
				p.logs(cause)
			}
			staysHalted := func() {
				p := run()
				equal(s, p.exits(), 1)
				p.logs(cause)
				equal(s, s.balance("a"), "100.00")
			}
			staysHalted()
			s.contains(s.resume("no"), cause, "published a second time", "1 external calls", `key "paid" of "acme"`)
			staysHalted()

			s.resume("yes")
			run()
			unknown := s.expect(paid, "committed@1", "outcome_unknown")
			s.expect(deposited, "committed@3", "committed@3")
			s.cli(0, "unknown", "resolve", unknown.Outcomes[0].AttemptID.String(), "--as", "committed", "--by", "ann", "--why", "the bank's log")
			await(s, s.Results, 2, func(r envelope.Result) bool { return r.Source == paid && r.Committed() })
			equal(s, len(calls.all()), 1)
			equal(s, s.balance("a"), "101.00")
			s.cli(0, "audit")
		})
	}
}
