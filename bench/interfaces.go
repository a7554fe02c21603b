package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/onceward/onceward/pkg/client"
	"github.com/onceward/onceward/pkg/envelope"
)

const (
	smallInput = 10
	slowShare  = 100 // what takes a commit for each record gets this many times fewer
)

// A tour takes one new deployment through its interfaces, with inputs of n records.
// After a step fails, the later ones do nothing.
type tour struct {
	*line
	n       int
	client  *client.Client
	timings []timing
	err     error
}

type timing struct {
	what    string
	records int
	took    time.Duration
}

func (t timing) String() string {
	return fmt.Sprintf("%d | %.0f | %.0f", t.records, millis(t.took), float64(t.records)/t.took.Seconds())
}

func (r *rig) interfaces(ctx context.Context) (string, error) {
	var busy atomic.Bool
	bank := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		if busy.Load() {
			w.WriteHeader(http.StatusTooManyRequests)
		}
	}))
	defer bank.Close()
	ledger, stock := onceward(append([]string{"--external=bank.pay=" + bank.URL}, r.args...)), onceward(r.args)
	stock.program = stockProcessor
	served, url, err := withHTTP(ledger)
	if err != nil {
		return "", err
	}

	table := "\n\n| What | Small: records | ms | a second | Large: records | ms | a second |\n|---" + strings.Repeat("|--:", 6) + "|\n"
	for _, part := range []struct {
		subject subject
		steps   func(*tour)
	}{
		{ledger, (*tour).commandsAndReads},
		{ledger, func(t *tour) { t.cards(); t.calls(); t.parked(&busy) }},
		{served, func(t *tour) { t.http(url); t.deadLetters() }},
		{stock, (*tour).stock},
	} {
		small, large := &tour{n: smallInput}, &tour{n: r.large}
		for _, t := range []*tour{small, large} {
			if _, err := r.with(ctx, part.subject, func(l *line) (string, error) { return "", t.run(l, part.steps) }); err != nil {
				return table, err
			}
		}
		for i, step := range small.timings {
			table += fmt.Sprintf("| %s | %s | %s |\n", step.what, step, large.timings[i])
		}
	}
	return table, nil
}

func (t *tour) run(l *line, steps func(*tour)) (err error) {
	t.line = l
	ctx, cancel := l.limited()
	defer cancel()
	l.ctx = ctx
	if t.client, err = client.New(ctx, client.Config{Brokers: l.rig.servers.Brokers, Name: l.name}); err != nil {
		return err
	}
	defer t.client.Close()
	steps(t)
	return t.err
}

func (t *tour) do(step func() error) {
	if t.err == nil {
		t.err = step()
	}
}

func (t *tour) time(what string, records int, step func() error) {
	t.do(func() error {
		began := time.Now()
		if err := step(); err != nil {
			return fmt.Errorf("%s: %w", what, err)
		}
		t.timings = append(t.timings, timing{what, records, time.Since(began)})
		log.Printf("%s: %d in %v", what, records, time.Since(began).Round(time.Millisecond))
		return nil
	})
}

// timeCLI times a whole process, from its start to its exit with 0.
func (t *tour) timeCLI(what string, records int, input []message, args ...string) {
	cmd := t.command(t.ctx, args...)
	var lines bytes.Buffer
	for _, m := range input {
		lines.Write(m.value)
		lines.WriteByte('\n')
	}
	cmd.Stdin = &lines
	t.time(what, records, func() error { return runTool(cmd) })
}

// timeClient times messages that are all started at once, until each has committed.
func (t *tour) timeClient(what string, messages []message) {
	t.time(what, len(messages), func() error { return t.allCommit(t.startAll(messages)) })
}

func (t *tour) startAll(messages []message) (started []*client.Pending) {
	for _, m := range messages {
		started = append(started, t.client.Start(t.ctx, m.key, m.value))
	}
	return started
}

func (t *tour) allCommit(started []*client.Pending) error {
	for _, pending := range started {
		if err := committed(pending.Final(t.ctx)); err != nil {
			return err
		}
	}
	return nil
}

func committed(reply client.Reply, err error) error {
	if err == nil && !reply.Committed() {
		return fmt.Errorf("not committed: %s", reply.JSON)
	}
	return err
}

// firstResults requires one outcome of them all.
func (t *tour) firstResults(started []*client.Pending, outcome string) (results [][]byte, err error) {
	for _, pending := range started {
		reply, err := pending.First(t.ctx)
		if err != nil {
			return nil, err
		}
		if string(member(reply.JSON, `"outcome"`)) != outcome {
			return nil, fmt.Errorf("not %s: %s", outcome, reply.JSON)
		}
		results = append(results, reply.JSON)
	}
	return results, nil
}

// each returns a command for each of n streams that no workload touches. In the payload, # stands for the stream's number.
func each(n int, kind, payload string) (messages []message) {
	for i := range n {
		messages = append(messages, aside(i, fmt.Sprint(kind, i), kind, strings.ReplaceAll(payload, "#", fmt.Sprint(i))))
	}
	return messages
}

func (m message) by(actor string) message {
	m.value = fmt.Appendf(nil, `{"actor":%q,%s`, actor, m.value[1:])
	return m
}

// sendTurns has callers that each wait for one result before they send again.
func (t *tour) sendTurns(what string, messages []message, callers int) {
	turns := make([]envelope.Turn, len(messages))
	for i, m := range messages {
		turns[i], _ = envelope.DecodeTurn(m.value) // a bad one would not commit
	}
	t.time(what, len(turns), func() error {
		var sending errgroup.Group
		sending.SetLimit(callers)
		for _, turn := range turns {
			sending.Go(func() error {
				result, err := t.client.Send(t.ctx, turn)
				return committed(client.Reply{Result: result}, err)
			})
		}
		return sending.Wait()
	})
}

func (t *tour) commandsAndReads() {
	w := newWorkload(max(2, t.n/10), t.rig.seed)
	t.do(func() error { return t.open(w) })
	t.results.PauseFetchTopics(t.name + ".results") // from here on the client is the only reader
	t.do(func() error { return t.allCommit(t.startAll(w.draw(deposits, 1))) })
	t.sendTurns("client `Send`, one at a time", w.draw(deposits, max(smallInput, t.n/slowShare)), 1)
	t.sendTurns("client `Send`, 1,000 callers", w.draw(deposits, t.n), 1000)
	t.timeClient("client `Start`, all at once", w.draw(deposits, t.n))
	t.timeCLI("`send`, occurrences", t.n, w.draw(fees, t.n), "send", "--topic="+t.name+".occurrences")
	t.timeCLI("`send`, commands", t.n, w.draw(deposits, t.n), "send")
	history := w.draw(hot, t.n)
	t.timeCLI("`send`, commands to one stream", t.n, history, "send")
	t.do(func() error { return t.check(w) })

	var commands, events int
	t.do(func() error {
		return t.rig.db.QueryRow(t.ctx, fmt.Sprintf(`SELECT (SELECT count(*) FROM %s.journal), revision FROM %[1]s.streams WHERE name = 'wallet/0'`, t.name)).Scan(&commands, &events)
	})
	t.timeCLI("`inspect stream`, by its events", events, nil, "inspect", "stream", account, "wallet/0", "--json")
	t.timeCLI("`inspect key`", 1, nil, "inspect", "key", account, history[0].idempotencyKey, "--json")
	t.timeCLI("`audit`, by journal rows", commands, nil, "audit")
}

func (t *tour) http(url string) {
	w := newWorkload(max(2, t.n/10), t.rig.seed)
	t.do(func() error { return t.open(w) })
	t.results.PauseFetchTopics(t.name + ".results")
	t.do(func() error { return post(t.ctx, url, w.next(deposits)) })
	messages := w.draw(deposits, t.n)
	t.time("HTTP, 1,000 callers", t.n, func() error {
		var posting errgroup.Group
		posting.SetLimit(1000)
		for _, m := range messages {
			posting.Go(func() error { return post(t.ctx, url, m) })
		}
		return posting.Wait()
	})
	t.do(func() error { return t.check(w) })
}

func (t *tour) deadLetters() {
	t.time("turning invalid records away", t.n, func() error {
		_, err := t.firstResults(t.startAll(each(t.n, "wallet.none", "")), "invalid")
		return err
	})
	t.timeCLI("`status`, by dead letters", t.n, nil, "status")
	t.timeCLI("`dead-letters list`", t.n, nil, "dead-letters", "list", "--json")
	t.timeCLI("`dead-letters redrive`", t.n, nil, "dead-letters", "redrive", "--all")
}

func (t *tour) cards() {
	// The money goes to one more wallet, which has no card that it would invalidate.
	t.do(func() error {
		return t.sendAll(each(t.n+1, "wallet.open", `"currency":"EUR","overdraft_limit":100,"confirm_above":1`))
	})
	t.results.PauseFetchTopics(t.name + ".results")
	asks := each(t.n, "wallet.transfer", fmt.Sprintf(`"to":"aside/%d","amount":5`, t.n))
	for i := range asks {
		asks[i] = asks[i].by("ann")
	}
	var asked []*client.Pending
	var cards [][]byte
	t.time("cards: ask", t.n, func() (err error) {
		asked = t.startAll(asks)
		cards, err = t.firstResults(asked, "awaiting_confirmation")
		return err
	})
	t.timeCLI("`cards list`", t.n, nil, "cards", "list", "--json")
	var answers []message
	for i, card := range cards {
		answers = append(answers, aside(i, fmt.Sprint("answer", i), "card.answer", fmt.Sprintf(`"card_id":"%s","answer":"confirm"`, member(card, `"card_id"`))).by("bob"))
	}
	t.time("cards: answer, until the transfers commit", t.n, func() error { return t.allCommit(append(t.startAll(answers), asked...)) })
}

func (t *tour) calls() { t.timeClient("external calls to a quick bank", each(t.n, "bank.pay", "")) }

// parked queues deposits behind a call that the bank turns away, and then lets the call through.
func (t *tour) parked(busy *atomic.Bool) {
	busy.Store(true)
	defer busy.Store(false)
	var head, queue []*client.Pending
	t.do(func() error {
		head = t.startAll([]message{aside(0, "head", "bank.pay", "")})
		_, err := t.firstResults(head, "parked")
		return err
	})
	var behind []message
	for i := range t.n {
		behind = append(behind, aside(0, fmt.Sprint("behind", i), "wallet.deposit", `"amount":1`))
	}
	t.time("parking records behind a failed one", t.n, func() error {
		queue = t.startAll(behind)
		_, err := t.firstResults(queue, "parked")
		return err
	})
	t.timeCLI("`parked list`", t.n, nil, "parked", "list", "--json")
	t.time("`parked retry`, until all have committed", t.n, func() error {
		busy.Store(false)
		// The processor's own retry may come first, and leave none to match.
		if err := runTool(t.command(t.ctx, "parked", "retry", "--all")); err != nil && !strings.Contains(err.Error(), "none matches") {
			return err
		}
		return t.allCommit(append(head, queue...))
	})
}

func (t *tour) stock() {
	t.do(func() error {
		return t.allCommit(t.startAll([]message{aside(-1, "warm", "stock.list", `"barcode":"warm"`)}))
	})
	t.results.PauseFetchTopics(t.name + ".results")
	t.timeClient("unique claims, with a projection", each(t.n, "stock.list", `"barcode":"#"`))
	t.timeClient("commands with a projection", each(t.n, "stock.receive", `"quantity":1`))
	deliveries := min(t.n, max(smallInput, t.n/slowShare))
	t.do(func() error {
		_, err := t.rig.db.Exec(t.ctx, "INSERT INTO "+t.name+".expected_deliveries SELECT $1, 'aside/' || i, 'note', 1 FROM generate_series(0, $2 - 1) i", account, deliveries)
		return err
	})
	t.timeClient("transactional commands", each(deliveries, "stock.receive_delivery", `"note":"note"`))
	checkLevels := func() error {
		var available int
		err := t.rig.db.QueryRow(t.ctx, "SELECT sum(available)::bigint FROM "+t.name+".stock_levels").Scan(&available)
		if err == nil && available != t.n+deliveries {
			return errors.New("the read model does not add up")
		}
		return err
	}
	t.do(checkLevels)
	t.timeCLI("`projections rebuild`, by events", 1+2*t.n+deliveries, nil, "projections", "rebuild", "stock.levels")
	t.do(checkLevels)
}
