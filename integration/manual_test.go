package integration

// This file has the manual's Go code that is in no example, and runs it and the manual's shell commands.

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/jackc/pgx/v5"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/onceward/onceward/examples/ledger"
	"github.com/onceward/onceward/internal/lab"
	"github.com/onceward/onceward/internal/manual"
	"github.com/onceward/onceward/pkg/client"
	"github.com/onceward/onceward/pkg/domain"
	"github.com/onceward/onceward/pkg/envelope"
	"github.com/onceward/onceward/pkg/exectest"
	"github.com/onceward/onceward/pkg/money"
	"github.com/onceward/onceward/pkg/occurrence"
	"github.com/onceward/onceward/pkg/pgstore"
	"github.com/onceward/onceward/pkg/processor"
)

func sendFromGo(ctx context.Context, brokers []string, name string) (envelope.Result, error) {
	c, err := client.New(ctx, client.Config{Brokers: brokers, Name: name})
	if err != nil {
		return envelope.Result{}, err
	}
	defer c.Close()
	return c.Send(ctx, envelope.Turn{AccountID: "acme", Batches: []envelope.Batch{{
		Stream:   "wallet/alice",
		Commands: []envelope.Command{{Key: "from-go", Type: "wallet.deposit", Payload: []byte(`{"amount":"12.50"}`)}},
	}}})
}

// manualSite has run the README's commands.
func manualSite(t *testing.T, flags ...string) (*site, *process) {
	t.Helper()
	s := newSite(t)
	p := s.start(flags...)
	s.cli(0, "send", filepath.Join(manual.Root(), "examples/ledger/commands.jsonl"))
	return s, p
}

func TestThePageOnProducing(t *testing.T) {
	s, p := manualSite(t)
	tool(t, "curl")
	tool(t, "kcat")
	page := manual.Read(t, "docs/producing.md")
	here := strings.NewReplacer("localhost:8080", p.url(), "localhost:9092", s.config.Brokers[0], "onceward.commands", s.Commands)
	s.contains(s.shell(0, "", here.Replace(strings.Join(page.Blocks("sh"), ""))), `"published":true`, `"title": "wallet.transfer"`)
	result, err := sendFromGo(s.ctx, s.config.Brokers, s.config.Name)
	s.must(err)
	equal(s, result.Committed(), true)

	event := page.Blocks("json")[0]
	s.contains(s.request(200, p.url()+"/v1/commands", event), `"idempotency_key":"/checkout#77"`, `"replayed":false`)
	binary := &kgo.Record{Topic: s.Commands, Value: []byte("\x00\x00\x00\x00\x07" + `{"amount":"12.50"}`)}
	for name, value := range map[string]string{"specversion": "1.0", "source": "/checkout", "id": "77", "type": "wallet.deposit", "subject": "wallet/alice", "oncewardaccount": "acme"} {
		binary.Headers = append(binary.Headers, kgo.RecordHeader{Key: "ce_" + name, Value: []byte(value)})
	}
	s.must(s.kafka.ProduceSync(s.ctx, binary).FirstErr())
	equal(s, s.resultsOf(envelope.Source{Topic: s.Commands, Offset: binary.Offset}, 1)[0].Outcomes[0].Replayed, true)
	s.contains(s.request(200, p.url()+"/v1/commands", strings.NewReplacer("subject", "topic", "77", "78").Replace(event)), `"account_id":"acme"`, `"/checkout#78"`, "subject is required")
	s.drain()
	equal(s, s.balance("alice"), "137.50")
}

func TestAHeldRecordIsDeadLetteredAsItArrived(t *testing.T) {
	s := newSite(t)
	run := func(account string) (stop func()) {
		return s.with(func(c *processor.Config) {
			c.Inputs = map[string]processor.Input{s.Commands: {Accounts: []string{"*"}}, s.config.Name + ".v1": {Accounts: []string{account}, Decoder: "legacy.top_ups"}}
		}).serve(ledger.Domain, lab.Domain(), domain.New("legacy", topUps))
	}
	stop := run("acme")
	s.send(lab.With(envelope.Turn{AccountID: "acme"}, lab.Batch("block", lab.Ref("wallet/a").Do(new(lab.Switch).Add(1)))), "parked:handler_failed")
	source := s.produce(s.config.Name+".v1", 0, []byte("top-up;1;a;2.50"))[0]
	s.expect(source, "parked:waiting")
	stop()
	run("globe")
	s.cli(0, "parked", "discard", "--key", "block")
	letter, headers := s.deadLetter(source)
	equal(s, []string{string(letter.Value), headers[envelope.HeaderCause]}, []string{"top-up;1;a;2.50", "unauthorized"})
	s.contains(s.cli(0, "dead-letters", "list", "--json"), `"value":"top-up;1;a;2.50"`, `"keys":["top-up-1"]`)
}

func TestProducersInOtherLanguages(t *testing.T) {
	for _, row := range manual.Read(t, "docs/producing.md").Section(t, "Python, Java, Node and kcat").Rows() {
		folder, prepare, run := manual.Code(row[0])[0], manual.Code(row[1])[0], manual.Code(row[2])[0]
		t.Run(folder, func(t *testing.T) {
			s, _ := manualSite(t)
			tool(t, strings.Fields(prepare)[0])
			dir := t.TempDir()
			s.shell(0, filepath.Join(manual.Root(), "examples/producers", folder), fmt.Sprintf(`find . -maxdepth 1 -type f -exec cp {} %q \;; cd %[1]q; %s`, dir, prepare))
			s.contains(s.shell(0, dir, run), `"idempotency_key":"KEY"`, `"outcome":"committed"`, `"replayed":false`)
			s.contains(s.shell(0, dir, run), `"replayed":true`)
			equal(s, s.balance("alice"), "100.00")
		})
	}
}

func TestTheRunbook(t *testing.T) {
	s := newSite(t)
	bank, _ := s.bank(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusBadGateway) })
	p := s.start("--external", "bank.pay="+bank, "--external", "bank.away=http://"+s.closedAddress(),
		"--config", s.file("onceward.yaml", "inputs: {"+s.Commands+": {accounts: [acme]}}"))
	s.cli(0, "send", filepath.Join(manual.Root(), "examples/ledger/commands.jsonl"))
	s.send([]byte(`{"stream":"a","idempotency_key":"away","type":"bank.away"}`), "parked:not_sent")
	s.send([]byte(`{"account_id":"globe","stream":"a","idempotency_key":"k","type":"bank.pay"}`), "unauthorized")
	unknown := s.send([]byte(`{"stream":"b","idempotency_key":"unsure","type":"bank.pay"}`), "outcome_unknown")
	p.terminate()

	script := strings.Join(manual.Read(t, "docs/runbook.md").Blocks("sh"), "")
	s.contains(s.shell(0, "", strings.ReplaceAll(script, "ATTEMPT_ID", unknown.Outcomes[0].AttemptID.String())),
		`"outcome": "committed"`, "0 breaches", "1 due now", "1 redriven", "Recorded as committed", "the grant is there now")
	s.start("--external", "bank.pay="+bank)
	s.expect(unknown.Source, "outcome_unknown", "committed@1")
	equal(s, s.value(strings.NewReplacer("onceward.", "@.", "name, ", "", ";", " AND name = 'wallet/bob'").Replace(manual.Read(t, "docs/sql.md").Blocks("sql")[0])), "12.50")
}

var topUps = domain.Decoder("top_ups", func(record envelope.Record) (envelope.Turn, error) {
	fields := strings.Split(string(record.Value), ";") // kind;id;wallet;amount
	if fields[0] != "top-up" {
		return envelope.Turn{}, domain.ErrIgnore
	} else if len(fields) != 4 {
		return envelope.Turn{}, errors.New("a top-up has four fields")
	}
	payload, err := json.Marshal(ledger.Deposit{Amount: money.Text(fields[3])})
	return envelope.Turn{Batches: []envelope.Batch{{
		Stream:   "wallet/" + fields[2],
		Commands: []envelope.Command{{Key: "top-up-" + fields[1], Type: "wallet.deposit", Payload: payload}},
	}}}, err
})

func TestATopicKeepsItsFormat(t *testing.T) {
	s, broken := newSite(t), new(lab.Switch)
	legacy, fees := s.config.Name+".v1", s.config.Name+".fees"
	feeLines := domain.Decoder("fees", func(record envelope.Record) (envelope.Occurrence, error) {
		return envelope.Occurrence{ID: string(record.Value[:3]), Namespace: "acme", Type: "wallet.fee_due", Payload: []byte(`{"wallet":"wallet/a","amount":1}`)}, nil
	})
	s.with(func(c *processor.Config) {
		c.Inputs = map[string]processor.Input{
			legacy: {Accounts: []string{"acme"}, Decoder: "legacy.top_ups"}, fees: {Accounts: []string{"acme"}, Decoder: "legacy.fees", Occurrences: true},
		}
	}).serve(ledger.Domain, lab.Domain(), domain.New("legacy", topUps, feeLines))
	s.open("a")

	// The first waits behind a failure, and so is held and woken.
	blocker := lab.With(envelope.Turn{AccountID: "acme"}, lab.Batch("block", lab.Ref("wallet/new").Do(lab.Do(func(*lab.Stream) error { return broken.Err() }))))
	s.send(blocker, "parked:handler_failed")
	sources := s.produce(legacy, 0, []byte("top-up;0;new;1"), []byte("top-up;1;a;2.50"), []byte("top-up;1;a;2.50"), []byte("top-up;2"), []byte("other"))
	s.expect(sources[1], "committed@3")
	s.expect(sources[2], "committed@3*")
	s.contains(s.expect(sources[3], "invalid").Outcomes[0].Error.Message, "decoder legacy.top_ups: a top-up has four fields")
	letter, _ := s.deadLetter(sources[3])
	equal(s, string(letter.Value), "top-up;2")
	broken.Mend()
	s.expect(sources[0], "parked:waiting", "rejected:wallet_not_found")
	equal(s, s.value(`SELECT next_offset FROM @.partitions WHERE topic = $1 AND partition = 0`, legacy), "5")

	sources = s.produce(fees, 0, nil, []byte("fee"))
	s.contains(s.expect(sources[0], "invalid").Error.Message, "panic")
	s.expect(sources[1], "committed charge-fee=recorded/appended")
	equal(s, s.balance("a"), "101.50")
	s.contains(s.cli(0, "status"), legacy+" 0") // though this call has no configuration
}

type (
	show      struct{ Sold int }
	SeatsSold struct{ Seats int }
	sell      struct{ Seats int }
	approve   struct{}
	reserve   struct{ HoldID string }
	cancel    struct{ HoldID string }
	Expired   struct {
		Show   domain.Ref[show]
		HoldID string
	}
	Sweep      struct{}
	CloseMonth struct{ Sweep }
	Hello      struct{ Sweep }
	Goodbye    struct{ Sweep }
)

const hamlet domain.Ref[show] = "hamlet"

func (e SeatsSold) Apply(s *show)                  { s.Sold += e.Seats }
func (c sell) Decide(s *domain.Stream[show]) error { return s.Emit(SeatsSold(c)) }

func (approve) Decide(w *domain.Stream[show]) error {
	if err := w.Confirm(domain.Card{Summary: "500.00 EUR to wallet/bob", Role: "approver", SecondActor: true}); err != nil {
		return err
	}
	return w.Emit(SeatsSold{500})
}

func (c reserve) Decide(w *domain.Stream[show]) error {
	return occurrence.SetTimer(w, c.HoldID, w.Now().Add(time.Minute), Expired{w.Ref(), c.HoldID})
}

func (c cancel) Decide(w *domain.Stream[show]) error {
	occurrence.CancelTimer(w, c.HoldID)
	return nil
}

func (Expired) Handle(ctx context.Context, o *occurrence.Occurrence) error {
	return Sweep{}.Handle(ctx, o)
}

func (Sweep) Handle(ctx context.Context, o *occurrence.Occurrence) error {
	_, err := occurrence.Execute(ctx, hamlet.Do(sell{1}), o, "sell")
	return err
}

var sales = pgstore.Projection{
	Name:       "sales",
	Migrations: []string{`CREATE TABLE sales (account text, show text, seats int)`},
	Reset:      `DELETE FROM sales`,
	Apply: func(ctx context.Context, tx pgx.Tx, events []pgstore.Event) error {
		var rows [][]any
		for _, e := range events {
			if sold, ok := e.Value.(SeatsSold); ok {
				rows = append(rows, []any{e.Account, e.Stream, sold.Seats})
			}
		}
		_, err := tx.CopyFrom(ctx, pgx.Identifier{"sales"}, []string{"account", "show", "seats"}, pgx.CopyFromRows(rows))
		return err
	},
}

func shows(parts ...domain.Part) domain.Domain {
	return domain.New("show", append(parts, domain.Events[show]{"sold": SeatsSold{}},
		domain.Commands[show]{"sell": sell{}, "approve": approve{}, "reserve": reserve{}, "cancel": cancel{}},
		occurrence.Handlers{"expired": Expired{}, "sweep": Sweep{}, "close": CloseMonth{}, "hello": Hello{}, "goodbye": Goodbye{}})...)
}

func TestTheManualsCardsTimersAndRules(t *testing.T) {
	one := hamlet.Has(SeatsSold{1})
	exectest.New(t, shows()).
		When(hamlet.Do(approve{})).ThenOutcome(envelope.Awaiting).As("second", "approver").WhenAnswered("confirm").Then(hamlet.Has(SeatsSold{500})).
		When(hamlet.Do(reserve{"a"}), hamlet.Do(reserve{"b"}), hamlet.Do(cancel{"b"})).WhenTimePasses(time.Hour).Then(one)

	exectest.New(t, shows(
		occurrence.Every("sweep", time.Minute, Sweep{}).SkipOlderThan(5*time.Minute),
		occurrence.Cron("close-month", "30 2 L * *", "Europe/Berlin", CloseMonth{}).In("acme"),
		occurrence.OnStartup("hello", Hello{}),
		occurrence.OnShutdown("goodbye", Goodbye{}),
	)).WhenStarted().Then(one).WhenTimePasses(time.Minute).Then(one).WhenStopped().Then(one)
}

func TestTheManualsProjection(t *testing.T) {
	s := newSite(t)
	s.serve(shows(sales))
	s.send([]byte(`{"account_id":"globe","stream":"hamlet","idempotency_key":"k","type":"show.sell","payload":{"seats":2}}`), "committed@1")
	equal(s, s.value(`SELECT sales FROM @.sales`), "(globe,hamlet,2)")
}
