package integration

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/onceward/onceward/internal/decision"
	"github.com/onceward/onceward/internal/lab"
	"github.com/onceward/onceward/internal/lab/labtest"
	"github.com/onceward/onceward/internal/rig"
	"github.com/onceward/onceward/pkg/domain"
	"github.com/onceward/onceward/pkg/envelope"
	"github.com/onceward/onceward/pkg/exec"
	"github.com/onceward/onceward/pkg/occurrence"
	"github.com/onceward/onceward/pkg/pgstore"
	"github.com/onceward/onceward/pkg/processor"
)

// sums is a projection that fails if it gets an event twice or out of order. Before, if set, runs first.
func sums(before func(context.Context, pgx.Tx, []pgstore.Event) error) pgstore.Projection {
	return pgstore.Projection{
		Name:       "sums",
		Migrations: []string{`CREATE TABLE sums (stream text PRIMARY KEY, sum bigint CHECK (sum >= 0))`, `ALTER TABLE sums ADD revision bigint NOT NULL`},
		Reset:      `DELETE FROM sums`,
		Apply: func(ctx context.Context, tx pgx.Tx, events []pgstore.Event) error {
			if before != nil {
				if err := before(ctx, tx, events); err != nil {
					return err
				}
			}
			var batch pgx.Batch
			for _, e := range events {
				batch.Queue(`INSERT INTO sums AS old VALUES ($1, $2, $3) ON CONFLICT (stream) DO UPDATE
					SET sum = old.sum + $2, revision = CASE WHEN old.revision = $3 - 1 THEN $3 END`, e.Stream, e.Value.(lab.Added).N, e.Revision)
			}
			return tx.SendBatch(ctx, &batch).Close()
		},
	}
}

func adds(from, to, streams int) (records [][]byte) {
	for i := from; i < to; i++ {
		records = append(records, lab.Record(fmt.Sprint(i), lab.Ref(fmt.Sprint(i%streams)).Do(lab.Add{N: 1})))
	}
	return records
}

// The executor runs here without Kafka, which could not be made to deliver exactly one bundle.
func TestAProjectionThatFailsParksOneCommandOf5000(t *testing.T) {
	s := newSite(t)
	sizes := newBoard[int]()
	catalog, err := decision.NewCatalog(lab.Domain(sums(func(_ context.Context, _ pgx.Tx, events []pgstore.Event) error {
		sizes.post(len(events))
		return nil
	})))
	s.must(err)
	store, err := pgstore.Open(s.ctx, s.config.DatabaseURL, s.config.Name, catalog)
	s.must(err)
	defer store.Close()
	s.must(store.Migrate(s.ctx))
	l := labtest.Start(t, rig.Options{Configure: func(c *exec.Config) { c.Store = store }}, lab.Domain())
	defer l.Kill()

	records := adds(0, 5000, 5000)
	records[3333] = lab.Record("guilty", lab.Ref("guilty").Do(lab.Add{N: -1}))
	var inputs []*exec.Input
	outcomes := map[string]int{}
	for _, value := range records {
		inputs = append(inputs, &exec.Input{
			Record: &envelope.Record{Source: envelope.Source{Topic: rig.Topics.Commands}, Value: value},
			Done:   func(report exec.ExecutionReport) { outcomes[lab.Brief(report.Result)]++ },
		})
	}
	s.must(l.Deliver(s.ctx, inputs))
	s.must(l.Drain(s.ctx))
	equal(s, sizes.all()[0], 5000)
	equal(s, outcomes, map[string]int{"committed@1": 4999, "parked:handler_failed": 1})
	s.contains(s.value(`SELECT key || ': ' || error FROM @.held`), "guilty: ", "projection lab.sums", "sums_sum_check")
	equal(s, s.value(`SELECT sum(sum) FROM @.sums`), "4999")
}

func TestAProjectionIsBuiltAndRebuiltWhileCommandsFlow(t *testing.T) {
	const streams = 50
	s := newSite(t)
	sent := 0
	send := func(n int) {
		s.produce(s.Commands, int32(sent%partitions), adds(sent, sent+n, streams)...)
		sent += n
	}
	agrees := func() {
		t.Helper()
		await(s, s.Results, sent, func(r envelope.Result) bool { equal(s, r.Committed(), true); return true })
		s.untilValue(`SELECT complete AND NOT stale FROM @.projections`, "true")
		equal(s, s.value(`SELECT sum(sum) || ' ' || sum(revision) FROM @.sums`), fmt.Sprint(sent, sent))
	}
	stop := s.serve(lab.Domain())
	send(11000)
	await[envelope.Result](s, s.Results, sent, nil)

	// It is new, and the instance that does not have it is still at work.
	d := lab.Domain(sums(nil))
	s.serve(d)
	send(101)
	send(101)
	send(101)
	stop()
	agrees()

	deployment, err := processor.Open(s.ctx, s.config, d)
	s.must(err)
	defer deployment.Close()
	s.exec(`UPDATE @.sums SET sum = 0`)
	rebuilt := make(chan error, 1)
	go func() { rebuilt <- deployment.Store.Rebuild(s.ctx, "lab.sums", pgstore.Operator{By: "test"}) }()
	for len(rebuilt) == 0 {
		send(streams)
		await[envelope.Result](s, s.Results, sent, nil)
	}
	s.must(<-rebuilt)
	agrees()
}

var notes = pgstore.Projection{Name: "notes", Migrations: []string{`CREATE TABLE notes (note text CONSTRAINT one_note PRIMARY KEY)`}}

// noting inserts a note, emits an event, and ends as then says.
func noting(note string, then func(*lab.Stream, pgx.Tx) error) domain.Call {
	return lab.Ref(note).Do(lab.SQL{Run: lab.Do(func(s *lab.Stream) error {
		tx := pgstore.Tx(s)
		if _, err := tx.Exec(s.Context(), `INSERT INTO notes VALUES ($1)`, note); err != nil {
			return err
		}
		return errors.Join(s.Emit(lab.Added{N: 1}), then(s, tx))
	})})
}

// earlyEnds are the ways to end the transaction early. Each swallows the error and goes on writing.
var earlyEnds = map[string]func(context.Context, pgx.Tx){
	"Commit":   func(ctx context.Context, tx pgx.Tx) { _ = tx.Commit(ctx) },
	"Rollback": func(ctx context.Context, tx pgx.Tx) { _ = tx.Rollback(ctx) },
	"SQL": func(ctx context.Context, tx pgx.Tx) {
		_, _ = tx.Exec(ctx, "COMMIT")
		_, _ = tx.Exec(ctx, "INSERT INTO notes VALUES ('afterwards')")
	},
}

func TestATransactionalCommandsSQLCommitsWithItsEventsOrNotAtAll(t *testing.T) {
	s := newSite(t)
	s.serve(lab.Domain(notes))
	fine := func(*lab.Stream, pgx.Tx) error { return nil }
	sources := s.produce(s.Commands, 0, slices.Concat(adds(0, 3, 1), [][]byte{lab.Record("kept", noting("kept", fine))}, adds(3, 6, 1))...)
	s.expect(sources[3], "committed@1")
	s.expect(sources[6], "committed@6")
	equal(s, s.send(lab.Record("twice", noting("kept", fine)), "rejected:constraint_violated").Outcomes[0].Error.Member, "one_note")
	s.send(lab.Record("refused", noting("refused", func(*lab.Stream, pgx.Tx) error { return domain.Refuse("no") })), "rejected:no")
	s.send(lab.Record("swallowed", noting("swallowed", func(s *lab.Stream, tx pgx.Tx) error {
		_, _ = tx.Exec(s.Context(), "SELECT 1/0")
		return nil
	})), "parked:handler_failed")
	s.send(lab.Record("timeout", noting("timeout", func(s *lab.Stream, tx pgx.Tx) error {
		ctx, cancel := context.WithTimeout(s.Context(), 20*time.Millisecond)
		defer cancel()
		_, err := tx.Exec(ctx, "SELECT pg_sleep(1)")
		return err
	})), "parked:handler_failed")
	for name, end := range earlyEnds {
		call := noting(name, func(s *lab.Stream, tx pgx.Tx) error { end(s.Context(), tx); return nil })
		s.contains(s.send(lab.Record(name, call), "parked:handler_failed").Outcomes[0].Error.Message, occurrence.ErrEarlyCommit.Error())
	}
	equal(s, s.value(`SELECT string_agg(note, ' ') FROM @.notes`), "kept")
	equal(s, s.value(`SELECT count(*) FROM @.events`), "7")
}

func TestProgrammingErrorsInSQLReachTheOccurrencesHandler(t *testing.T) {
	s := newSite(t)
	s.serve(lab.Domain(notes, sums(func(ctx context.Context, tx pgx.Tx, events []pgstore.Event) error {
		if end := earlyEnds[events[0].Stream]; end != nil {
			end(ctx, tx)
		} else {
			_, _ = occurrence.Execute(ctx, lab.Ref("inner").Do(lab.Add{N: 1}), new(occurrence.Occurrence), "inner")
		}
		return nil
	})))
	fails := func(id string, call domain.Call, want error) {
		t.Helper()
		s.expect(s.produce(s.Occurrences, 0, lab.Occurrence(id, lab.On(func(ctx context.Context, o *occurrence.Occurrence) error {
			if _, err := occurrence.Execute(ctx, call, o, "e"); !errors.Is(err, want) {
				return fmt.Errorf("got %w", err)
			}
			return nil
		})))[0], "committed e=failed")
	}
	fails("nested", lab.Ref("nested").Do(lab.Add{N: 1}), occurrence.ErrNestedExecute)
	for name, end := range earlyEnds {
		fails("projection "+name, lab.Ref(name).Do(lab.Add{N: 1}), occurrence.ErrEarlyCommit)
		fails("command "+name, noting("note", func(s *lab.Stream, tx pgx.Tx) error { end(s.Context(), tx); return nil }), occurrence.ErrEarlyCommit)
	}
	equal(s, s.value(`SELECT (SELECT count(*) FROM @.journal) + (SELECT count(*) FROM @.events) + (SELECT count(*) FROM @.notes)`), "0")
}

func TestTheStockExample(t *testing.T) {
	s := newSite(t)
	s.launch(s.command("stock", "run")).logs("msg=ready")
	item := func(key, command, payload string) []byte {
		return fmt.Appendf(nil, `{"account_id":"acme","stream":"item/pen","idempotency_key":%q,"type":"stock.%s","payload":%s}`, key, command, payload)
	}
	s.exec(`INSERT INTO @.expected_deliveries VALUES ('acme', 'item/pen', 'note-1', 10)`)
	s.send(item("early", "receive_delivery", `{"note":"note-1"}`), "rejected:not_listed")
	s.send(item("list", "list", `{"barcode":"4006381333931"}`), "committed@1")
	s.send(item("receive", "receive_delivery", `{"note":"note-1"}`), "committed@2")
	s.send(item("twice", "receive_delivery", `{"note":"note-1"}`), "rejected:not_expected")
	s.send(item("stays", "reserve", `{"order":"1","quantity":3,"for":"1h"}`), "committed@3")
	s.send(item("expires", "reserve", `{"order":"2","quantity":4,"for":"10ms"}`), "committed@4")
	await(s, s.Events, 1, func(e envelope.Event) bool { return e.Type == "stock.cancelled" })
	const levels = `SELECT available || ' ' || reserved FROM @.stock_levels`
	equal(s, s.value(levels), "7 3")
	s.exec(`UPDATE @.stock_levels SET available = 99`)
	s.output(s.command("stock", "projections", "rebuild", "stock.levels"), 0)
	equal(s, s.value(levels), "7 3")
	s.output(s.command("stock", "audit"), 0)
}
