package integration

import (
	"context"
	"errors"
	"fmt"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/onceward/onceward/internal/lab"
	"github.com/onceward/onceward/pkg/domain"
	"github.com/onceward/onceward/pkg/pgstore"
	"github.com/onceward/onceward/pkg/processor"
)

// pairs writes each child before its parent, as its deferred constraint allows. Stream "orphan" gets no parent.
func pairs(name string) pgstore.Projection {
	return pgstore.Projection{
		Name: name,
		Migrations: []string{fmt.Sprintf(`CREATE TABLE %[1]s (id text PRIMARY KEY,
			parent text CONSTRAINT %[1]s_parent REFERENCES %[1]s DEFERRABLE INITIALLY DEFERRED)`, name)},
		Reset: `DELETE FROM ` + name,
		Apply: func(ctx context.Context, tx pgx.Tx, events []pgstore.Event) error {
			var batch pgx.Batch
			for _, e := range events {
				if batch.Queue(`INSERT INTO `+name+` VALUES ('child of ' || $1, $1)`, e.Stream); e.Stream != "orphan" {
					batch.Queue(`INSERT INTO `+name+` VALUES ($1)`, e.Stream)
				}
			}
			return tx.SendBatch(ctx, &batch).Close()
		},
	}
}

func TestDeferredConstraintsStayDeferredAfterOtherSQLOfTheSameCommit(t *testing.T) {
	s := newSite(t)
	d := lab.Domain(notes, pairs("first"), pairs("second"))
	s.serve(d)
	s.send(lab.Record("plain", lab.Ref("plain").Do(lab.Add{N: 1})), "committed@1")
	s.send(lab.Record("noted", noting("noted", func(*lab.Stream, pgx.Tx) error { return nil })), "committed@1")
	s.contains(s.send(lab.Record("orphan", lab.Ref("orphan").Do(lab.Add{N: 1})), "parked:handler_failed").Outcomes[0].Error.Message, "first_parent")

	deployment, err := processor.Open(s.ctx, s.config, d)
	s.must(err)
	defer deployment.Close()
	s.must(deployment.Store.Rebuild(s.ctx, "lab.first", pgstore.Operator{By: "test"}))
	equal(s, s.value(`SELECT (SELECT count(*) FROM @.first) || ' ' || (SELECT count(*) FROM @.second)`), "4 4")
}

// deferring declares the table log, and a deferred trigger with this body on the table touched.
func deferring(body string) pgstore.Projection {
	return pgstore.Projection{Name: "deferring", Migrations: []string{
		`CREATE TABLE log (n serial, line text)`, `CREATE TABLE touched ()`,
		`CREATE FUNCTION late() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN ` + body + `; RETURN NULL; END $$`,
		`CREATE CONSTRAINT TRIGGER late AFTER INSERT ON touched INITIALLY DEFERRED FOR EACH ROW EXECUTE FUNCTION late()`,
	}}
}

func touching(stream lab.Ref, more string) domain.Call {
	return stream.Do(lab.SQL{Run: lab.Do(func(s *lab.Stream) error {
		_, err := pgstore.Tx(s).Exec(s.Context(), `INSERT INTO touched DEFAULT VALUES; `+more)
		return errors.Join(err, s.Emit(lab.Added{N: 1}))
	})})
}

// At COMMIT, the first would look like an outage and the second like a lost race.
func TestADeferredTriggerThatFailsParksItsCommand(t *testing.T) {
	for _, code := range []string{"raise_exception", "unique_violation"} {
		t.Run(code, func(t *testing.T) {
			s := newSite(t)
			s.serve(lab.Domain(deferring(`IF (SELECT count(*) FROM events) > 1 THEN RAISE 'one too many' USING ERRCODE = '` + code + `'; END IF`)))
			s.send(lab.Record("1", touching("a", "")), "committed@1")
			s.contains(s.send(lab.Record("2", touching("a", "")), "parked:handler_failed").Outcomes[0].Error.Message, "one too many")
			s.send(lab.Record("3", lab.Ref("b").Do(lab.Add{N: 1})), "committed@1")
		})
	}
}

func TestEachPieceOfUsersSQLRunsOnceAndLeavesNoSettingsToTheNext(t *testing.T) {
	logs := func(who string) string {
		return `INSERT INTO log (line) VALUES (concat_ws(' ', '` + who + `', current_setting('statement_timeout'),
			current_setting('enable_seqscan'), current_setting('lock_timeout'), current_setting('synchronous_commit')))`
	}
	const meddle = `SET LOCAL search_path TO ''; SET LOCAL lock_timeout TO '1h'; SET LOCAL synchronous_commit TO off`
	meddling := func(name string) pgstore.Projection {
		return pgstore.Projection{Name: name, Reset: `SELECT`, Apply: func(ctx context.Context, tx pgx.Tx, _ []pgstore.Event) error {
			_, err := tx.Exec(ctx, logs(name)+"; "+meddle)
			return err
		}}
	}
	s := newSite(t)
	s.serve(lab.Domain(deferring(logs("trigger")), meddling("first"), meddling("second")))
	s.send(lab.Record("k", touching("a", meddle)), "committed@1")
	equal(s, s.value(`SELECT string_agg(n || ' ' || line, ', ' ORDER BY n) FROM @.log`), "1 first 20s on 0 on, 2 second 20s on 0 on, 3 trigger 20s on 0 on")
}

func TestACommandThatChecksItsDeferredConstraintIsRejected(t *testing.T) {
	s := newSite(t)
	s.serve(lab.Domain(deferring(`RAISE check_violation`)))
	s.send(lab.Record("k", touching("a", `SET CONSTRAINTS late IMMEDIATE`)), "rejected:constraint_violated")
}
