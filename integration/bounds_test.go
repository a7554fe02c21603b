package integration

import (
	"bytes"
	"context"
	"flag"
	"fmt"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/onceward/onceward/pkg/envelope"
)

var soak = flag.Float64("soak", 0, "run the TestBounds cases at this share of their full length, print their figures and judge the memory cap")

const memoryCap = 512 // MiB

// sized returns a case's size: the short one, or the share of the full one that -soak asks for.
func sized[N int | time.Duration](short, full N) N { return max(short, N(*soak*float64(full))) }

func boundsSite(t *testing.T, databaseURL string) *site {
	t.Helper()
	return newDeafSite(t, databaseURL, sized(4*time.Minute, 2*time.Hour)).with(steady)
}

func (s *site) figure(format string, args ...any) {
	if s.Helper(); *soak > 0 {
		s.Logf(format, args...)
	}
}

// flood produces the records from..to-1, each to the partition that record gives.
func (s *site) flood(from, to int, record func(i int) (partition int, value []byte)) {
	s.Helper()
	failure := kgo.AbortingFirstErrPromise(s.kafka)
	for i := from; i < to; i++ {
		partition, value := record(i)
		s.kafka.Produce(s.ctx, &kgo.Record{Topic: s.Commands, Partition: int32(partition), Value: value}, failure.Promise())
	}
	s.must(failure.Err())
}

// deposits is a load that opens so many wallets, and then pays 1.00 into one after another.
func deposits(wallets int) func(int) (int, []byte) {
	return func(i int) (int, []byte) {
		if i < wallets {
			return i % partitions, wallet(fmt.Sprint(i), fmt.Sprint(i), "open", `{"currency":"EUR"}`)
		}
		return i % wallets % partitions, wallet(fmt.Sprint(i), fmt.Sprint(i%wallets), "deposit", `{"amount":1}`)
	}
}

func (s *site) depositedOnce(wallets, records int) {
	s.Helper()
	s.publishedOnce()
	equal(s, s.value(`SELECT sum((state->>'balance')::numeric) FROM @.streams`), fmt.Sprintf("%d.00", records-wallets))
}

// memory returns a line of the process's status in MiB: VmRSS, or its peak, VmHWM. It needs Linux.
func (p *process) memory(name string) (int, error) {
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", p.PID()))
	if err != nil {
		return 0, err
	}
	_, rest, _ := strings.Cut(string(status), name+":")
	var kib int
	_, err = fmt.Sscan(rest, &kib)
	return kib >> 10, err
}

// watchMemory samples the process in a soak. Judge prints how its memory went, and applies the cap.
func (p *process) watchMemory() (judge func()) {
	if *soak == 0 {
		return func() {}
	}
	var (
		samples  []int
		sampling sync.WaitGroup
	)
	ctx, stop := context.WithCancel(p.site.ctx)
	sampling.Go(func() {
		for ; ctx.Err() == nil; time.Sleep(100 * time.Millisecond) {
			if resident, err := p.memory("VmRSS"); err == nil {
				samples = append(samples, resident)
			}
		}
	})
	return func() {
		p.site.Helper()
		stop()
		sampling.Wait()
		var fifths [5]int
		for i, resident := range samples {
			fifth := &fifths[i*len(fifths)/len(samples)]
			*fifth = max(*fifth, resident)
		}
		peak, err := p.memory("VmHWM")
		p.site.must(err)
		if p.site.figure("peak RSS %d MiB; in each fifth of the time %v", peak, fifths); peak > memoryCap {
			p.site.Errorf("the peak is above the cap of %d MiB", memoryCap)
		}
	}
}

// timed prints the rate of some work.
func (s *site) timed(what string, records int, work func()) {
	s.Helper()
	began := time.Now()
	work()
	took := time.Since(began).Seconds()
	s.figure("%s: %d records in %.1f s, %.0f a second", what, records, took, float64(records)/took)
}

func TestBoundsOnABacklog(t *testing.T) {
	needApacheKafka(t)
	s := boundsSite(t, servers.DatabaseURL)
	records := sized(10_000, 10_000_000)
	wallets := records / 10 // at full length, more than the cache holds
	s.flood(0, records, deposits(wallets))
	judge := s.start().watchMemory()
	s.timed("the backlog", records, s.drain)
	judge()
	s.depositedOnce(wallets, records)
}

func TestBoundsWithTheRelaysBrokerAway(t *testing.T) {
	needApacheKafka(t)
	s := boundsSite(t, servers.DatabaseURL)
	const wallets = 1000
	records := sized(5000, 3_000_000) // at full length, more than the outbox takes
	s.flood(0, records, deposits(wallets))
	kafka, through := s.kafkaWire()
	mend, tried := kafka.refuse("^Produce$"), kafka.holdAfter(1, "^Produce$")
	p := s.with(through).start()
	judge := p.watchMemory()
	tried.await().release()
	outage := time.After(sized(0, 5*time.Minute))
	s.until("all is committed, or intake pauses", func() bool {
		return s.passed() == int64(records) || bytes.Contains(p.log.all(), []byte("intake is paused"))
	})
	<-outage
	s.figure("committed meanwhile: %d of %d; the outbox holds %s", s.passed(), records, s.value(`SELECT pg_size_pretty(sum(size)) FROM @.outbox`))
	equal(s, s.value(`SELECT shipments FROM @.relay`), "0")

	mend()
	s.timed("catching up", records, s.drain)
	judge()
	s.depositedOnce(wallets, records)
}

func TestBoundsWithRecordsParkedBehindOne(t *testing.T) {
	needApacheKafka(t)
	s := boundsSite(t, servers.DatabaseURL)
	behind := sized(5000, 100_000)
	s.produce(s.Commands, 0, hazard("head", "x", "fail"))
	s.flood(0, behind, func(i int) (int, []byte) { return 0, hazard(fmt.Sprint(i), "x", "count") })
	s.produce(s.Commands, 0, hazard("other", "y", "count"))
	p := s.launch(s.command("hazard", "run"))
	p.logs("msg=ready")
	judge := p.watchMemory()
	s.timed("parking", behind, s.drain)
	equal(s, s.value(`SELECT count(*) FROM @.held`), fmt.Sprint(1+behind))
	equal(s, s.value(`SELECT string_agg(name, ' ') FROM @.streams WHERE revision > 0`), "y")

	s.cli(0, "parked", "discard", "--type", "hazard.fail")
	s.timed("running them", behind, func() { s.untilValue(`SELECT queue_head = queue_tail FROM @.streams WHERE name = 'x'`, "true") })
	s.drain()
	judge()
	s.publishedOnce()
	equal(s, s.value(`SELECT count(*) FROM @.journal WHERE outcome = 'committed' AND revision = source_offset`), fmt.Sprint(behind))
}

func TestBoundsOnInputPastALimit(t *testing.T) {
	needApacheKafka(t)
	s := boundsSite(t, servers.DatabaseURL)
	each := sized(2, 500)
	const large = 1_000_000
	command := `{"idempotency_key":"k","type":"wallet.deposit","payload":{"amount":1}},`
	judge := s.start().watchMemory()
	kinds := map[string][]byte{
		"too large":         deposit("k", "1"+strings.Repeat(" ", envelope.MaxRecordBytes)),
		"nested too deeply": deposit("k", strings.Repeat("[", large/2)+strings.Repeat("]", large/2)),
		"too long a key":    deposit(strings.Repeat("k", large), "1"),
		"too many commands": bytes.Replace(deposit("k", "1"), []byte(`"commands":[`), []byte(`"commands":[`+strings.Repeat(command, large/len(command))), 1),
	}
	for kind, record := range kinds {
		s.timed(kind, each, func() {
			for range each {
				s.produce(s.Commands, 0, record)
			}
			s.drain()
		})
	}
	judge()
	s.publishedOnce()
	equal(s, s.value(`SELECT count(*) FROM @.dead_letters WHERE cause = 'invalid'`), fmt.Sprint(each*len(kinds)))
	equal(s, s.value(`SELECT count(*) FROM @.journal`), "0")
}

func TestBoundsWithASnapshotHeldOpenUnderLoad(t *testing.T) {
	needApacheKafka(t)
	s := boundsSite(t, ownPostgres(t).URL()) // the snapshot would hold back every other test's vacuum
	wallets, round, records := sized(100, 20_000), sized(1000, 50_000), 0
	judge := s.start().watchMemory()
	load := func(what string, lasting time.Duration) {
		s.Helper()
		began, from := time.Now(), records
		for records == from || time.Since(began) < lasting {
			s.flood(records, records+round, deposits(wallets))
			records += round
			s.drain()
		}
		s.figure("%s: %.0f a second; %s", what, float64(records-from)/time.Since(began).Seconds(), s.value(
			`SELECT string_agg(t || ' ' || pg_size_pretty(pg_total_relation_size('@.' || t)), ', ') FROM unnest('{streams,partitions,relay,outbox}'::text[]) t`))
	}
	load("warming up", sized(0, 20*time.Second))
	load("before", sized(0, time.Minute))

	snapshot, err := s.db.BeginTx(s.ctx, pgx.TxOptions{IsoLevel: pgx.RepeatableRead})
	s.must(err)
	defer func() { _ = snapshot.Rollback(s.ctx) }()
	seen := func() (revisions int) {
		s.must(snapshot.QueryRow(s.ctx, s.sql(`SELECT sum(revision) FROM @.streams`)).Scan(&revisions))
		return revisions
	}
	before := seen()
	for i := range 5 {
		load(fmt.Sprintf("held, part %d of 5", i+1), sized(0, 2*time.Minute))
	}
	equal(s, seen(), before)
	s.must(snapshot.Rollback(s.ctx))

	for i := range 3 {
		load(fmt.Sprintf("afterwards, part %d of 3", i+1), sized(0, time.Minute))
	}
	judge()
	s.depositedOnce(wallets, records)
}
