package service

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/json"
	"strings"
	"time"

	"github.com/cockroachdb/apd/v3"
	"github.com/twmb/franz-go/pkg/kgo"
)

// A ref names a wallet or an idempotency key within an account.
type ref struct{ account, name string }

type wallet struct {
	stored, revision int64 // as read (0 if new), and as it is now
	currency         string
	balance          apd.Decimal
}

type entry struct{ fingerprint, outcome []byte }

// A unit is one poll's transaction: what it has read, and the rows it will write, by column.
type unit struct {
	now     string
	wallets map[ref]*wallet
	known   map[ref]entry
	journal struct {
		account, key         []string
		fingerprint, outcome [][]byte
	}
	events struct {
		account, stream []string
		revision        []int64
		body            [][]byte
	}
	outbox struct {
		topic, key []string
		value      [][]byte
	}
}

// apply decides records with two calls of run: first and the reads, then the writes and last.
func apply(ctx context.Context, run Runner, records []*kgo.Record, first, last []Statement, walletsQuery string) error {
	requests := make([]request, len(records))
	for i, record := range records {
		requests[i].invalid = requests[i].parse(record.Value)
	}
	u := &unit{
		now:     time.Now().UTC().Format("2006-01-02T15:04:05.000Z"),
		wallets: make(map[ref]*wallet, len(records)),
		known:   make(map[ref]entry, len(records)),
	}
	if err := run(ctx, append(first, u.reads(requests, walletsQuery)...)); err != nil {
		return err
	}
	for i, record := range records {
		r := &requests[i]
		o, err := u.handle(r)
		if err != nil {
			return err
		}
		key := r.AccountID + "/" + r.Stream
		if r.invalid != nil {
			key = "" // its names may be anything, even text that Postgres refuses
		}
		u.publish(".results", key, encode(&result{
			r.AccountID, r.CorrelationID, source{record.Topic, record.Partition, record.Offset}, [1]outcome{o}}))
	}
	return run(ctx, append(u.writes(), last...))
}

// reads load the wallets and keys that the requests name. The keys come second, so that they
// are read under the wallets' locks, if the query takes any.
func (u *unit) reads(requests []request, walletsQuery string) (statements []Statement) {
	keys, streams := map[string][]string{}, map[string][]string{}
	for i := range requests {
		if r := &requests[i]; r.invalid == nil {
			c := &r.Commands[0]
			keys[r.AccountID] = append(keys[r.AccountID], c.Key)
			streams[r.AccountID] = append(streams[r.AccountID], r.Stream)
			if c.Type == "wallet.transfer" {
				streams[r.AccountID] = append(streams[r.AccountID], c.Payload.To)
			}
		}
	}
	for account := range keys {
		var stream, currency, balance, key string
		var revision int64
		var e entry
		statements = append(statements,
			Statement{walletsQuery, []any{account, streams[account]}, []any{&stream, &revision, &currency, &balance}, func() error {
				w := &wallet{stored: revision, revision: revision, currency: currency}
				u.wallets[ref{account, stream}] = w
				_, _, err := w.balance.SetString(balance)
				return err
			}},
			Statement{selectJournal, []any{account, keys[account]}, []any{&key, &e.fingerprint, &e.outcome}, func() error {
				u.known[ref{account, key}] = e
				return nil
			}})
	}
	return statements
}

// handle answers a known key from the journal, and decides and journals a new one.
func (u *unit) handle(r *request) (o outcome, err error) {
	if r.invalid != nil {
		o = refuse("invalid", "invalid", r.invalid.Error())
		if len(r.Commands) > 0 {
			o.Key, o.Stream = r.Commands[0].Key, r.Stream
		}
		return o, nil
	}
	c := &r.Commands[0]
	sum := sha256.Sum256([]byte(strings.Join(
		[]string{r.Stream, c.Type, c.Payload.Currency, c.Payload.To, string(c.Payload.Amount)}, "\x00")))
	if e, ok := u.known[ref{r.AccountID, c.Key}]; ok {
		if !bytes.Equal(e.fingerprint, sum[:]) {
			o = refuse("idempotency_mismatch", "idempotency_mismatch", "the key was used for another command")
			o.Key, o.Stream = c.Key, r.Stream
			return o, nil
		}
		var stored outcome
		err := json.Unmarshal(e.outcome, &stored)
		stored.Replayed = true
		return stored, err
	}
	if o, err = u.decide(r, c); err != nil {
		return o, err
	}
	o.Key, o.Stream = c.Key, r.Stream
	e, j := entry{sum[:], encode(o)}, &u.journal
	u.known[ref{r.AccountID, c.Key}] = e
	j.account, j.key = append(j.account, r.AccountID), append(j.key, c.Key)
	j.fingerprint, j.outcome = append(j.fingerprint, e.fingerprint), append(j.outcome, e.outcome)
	return o, nil
}

func (u *unit) publish(topic, key string, value []byte) {
	o := &u.outbox
	o.topic, o.key, o.value = append(o.topic, *name+topic), append(o.key, key), append(o.value, value)
}

// writes store what was decided. Each wallet is written once.
func (u *unit) writes() (statements []Statement) {
	var opened, changed struct {
		account, stream, currency, balance []string
		stored, revision                   []int64
	}
	for id, w := range u.wallets {
		if w.revision == w.stored {
			continue
		}
		t := &changed
		if w.stored == 0 {
			t = &opened
		}
		t.account, t.stream = append(t.account, id.account), append(t.stream, id.name)
		t.currency, t.balance = append(t.currency, w.currency), append(t.balance, w.balance.Text('f'))
		t.stored, t.revision = append(t.stored, w.stored), append(t.revision, w.revision)
	}
	if t := &u.journal; len(t.account) > 0 {
		statements = append(statements, statement(insertJournal, t.account, t.key, t.fingerprint, t.outcome))
	}
	if t := &opened; len(t.account) > 0 {
		statements = append(statements, statement(insertWallets, t.account, t.stream, t.revision, t.currency, t.balance))
	}
	if t := &changed; len(t.account) > 0 {
		statements = append(statements, statement(updateWallets, t.account, t.stream, t.stored, t.revision, t.balance))
	}
	if t := &u.events; len(t.account) > 0 {
		statements = append(statements, statement(insertEvents, t.account, t.stream, t.revision, t.body))
	}
	return append(statements, statement(insertOutbox, u.outbox.topic, u.outbox.key, u.outbox.value))
}
