package integration

import (
	"fmt"
	"slices"
	"testing"

	"github.com/go-json-experiment/json"

	"github.com/onceward/onceward/examples/ledger"
	"github.com/onceward/onceward/internal/lab"
	"github.com/onceward/onceward/internal/manual"
	"github.com/onceward/onceward/pkg/domain"
	"github.com/onceward/onceward/pkg/envelope"
)

// Two releases of a counter. The second counts cents, in its event and its state, and has a new command.
type (
	counter1 struct{ Total int }
	counted1 struct{ N int }
	count1   struct{ N int }

	counter2 struct{ Total int }
	counted2 struct{ Cents int }
	count2   struct{ N int }
	tip2     struct{ N int }
)

func (e counted1) Apply(c *counter1)                     { c.Total += e.N }
func (c count1) Decide(s *domain.Stream[counter1]) error { return s.Emit(counted1(c)) }
func (counter2) StateVersion() int32                     { return 2 }
func (e counted2) Apply(c *counter2)                     { c.Total += e.Cents }
func (c count2) Decide(s *domain.Stream[counter2]) error { return s.Emit(counted2{100 * c.N}) }
func (c tip2) Decide(s *domain.Stream[counter2]) error   { return s.Emit(counted2{100 * c.N}) }

var (
	release1 = domain.New("counter", domain.Commands[counter1]{"count": count1{}}, domain.Events[counter1]{"counted": counted1{}})
	release2 = domain.New("counter",
		domain.Commands[counter2]{"count": count2{}, "tip": tip2{}}, domain.Events[counter2]{"counted": counted2{}},
		domain.Upcast(1, func(old counted1) counted2 { return counted2{100 * old.N} }))
)

func TestARollingDeploy(t *testing.T) {
	s := faultSite(t)
	older, newer := s.pair([]domain.Domain{release1}, []domain.Domain{release2})
	s.exec(`CREATE TABLE @.downgrades (name text);
		CREATE FUNCTION @.note() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN INSERT INTO @.downgrades VALUES (NEW.name); RETURN NULL; END $$;
		CREATE TRIGGER note AFTER UPDATE ON @.streams FOR EACH ROW WHEN (NEW.state_version < OLD.state_version) EXECUTE FUNCTION @.note()`)

	sent, cents := 0, map[string]int{}
	record := func(stream, command string) []byte {
		sent++
		cents[stream] += 100 * sent
		return fmt.Appendf(nil, `{"account_id":"default","stream":%q,"idempotency_key":"%d","type":"counter.%s","payload":{"n":%[2]d}}`, stream, sent, command)
	}
	const waits = "parked:awaiting_newer_instance"
	s.expect(older.send(record("state", "count")), "committed@1")
	s.expect(newer.send(record("state", "count")), "committed@2")
	s.expect(older.send(record("state", "count")), waits)
	s.expect(older.send(record("type", "tip")), waits)

	// Both releases then work on the same streams at once, before and while the older one leaves.
	const streams = 20
	load := func(rounds int) {
		for round := range rounds {
			for _, p := range []*peer{older, newer} {
				var records [][]byte
				for i := range 3 * streams {
					command := "count"
					if (i+round)%7 == 0 {
						command = "tip"
					}
					records = append(records, record(fmt.Sprint(i%streams), command))
				}
				p.send(records...)
			}
		}
	}
	load(10)
	s.drain()
	load(10)
	older.stop()
	load(10)
	s.drain()
	s.untilValue(`SELECT count(*) FROM @.held`, "0")
	s.publishedOnce()

	// The order of a partition's records shows in the revisions that they made.
	type lane struct {
		stream    string
		partition int32
	}
	results := slices.DeleteFunc(readAll[envelope.Result](s, s.Results), func(r envelope.Result) bool { return !r.Outcomes[0].Final })
	slices.SortFunc(results, func(a, b envelope.Result) int { return int(a.Source.Offset - b.Source.Offset) })
	revisions := map[lane]int64{}
	for _, r := range results {
		o := r.Outcomes[0]
		at := lane{o.Stream, r.Source.Partition}
		if !r.Committed() || *o.Revision <= revisions[at] {
			s.Fatalf("refused or out of order, after revision %d: %s", revisions[at], lab.Brief(r))
		}
		revisions[at] = *o.Revision
	}
	equal(s, s.value(`SELECT count(*) FROM @.dead_letters`), "0")
	equal(s, s.value(`SELECT string_agg(name, ' ') FROM @.downgrades`), "")
	equal(s, s.value(`SELECT array_agg(DISTINCT version) FROM @.events`), "{1,2}")
	stored := map[string]int{}
	s.must(json.Unmarshal([]byte(s.value(`SELECT json_object_agg(name, state->'Total') FROM @.streams WHERE state_version = 2`)), &stored))
	equal(s, stored, cents)
}

func TestAJournalOfTheFirstSchemaIsMigratedWhole(t *testing.T) {
	s := newSite(t)
	s.exec(`DROP SCHEMA ` + s.config.Name + ` CASCADE; CREATE SCHEMA ` + s.config.Name)
	s.exec(string(manual.Read(t, "pkg/pgstore/migrations/001_core.sql")))
	// The later migrations count as applied, so that a processor fills the first schema.
	s.exec(`CREATE TABLE @.onceward_migrations (owner text, version int, checksum uuid NOT NULL, applied_at timestamptz);
		INSERT INTO @.onceward_migrations SELECT 'onceward', generate_series(1, 99), gen_random_uuid()`)
	stop := s.serve(ledger.Domain)
	s.open("a")
	stop()

	s.exec(`DELETE FROM @.onceward_migrations WHERE version > 1`)
	s.serve(ledger.Domain)
	equal(s, s.value(`SELECT DISTINCT pg_typeof(fingerprint) FROM @.journal`), "uuid")
	s.send(deposit("fund-a", "100"), "committed@2*")
	s.send(deposit("fund-a", "101"), "idempotency_mismatch")
	s.contains(s.cli(0, "audit"), "2 commands, 2 events")
}
