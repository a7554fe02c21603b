package main

import (
	"bytes"
	"fmt"
	"math/rand/v2"

	"github.com/twmb/franz-go/pkg/kgo"
)

const account = "acme"

// A mix is a shape of backlog.
type mix string

const (
	deposits   mix = "deposits"   // deposits and withdrawals, on wallets drawn evenly
	transfers  mix = "transfers"  // between wallets drawn evenly
	hot        mix = "hot"        // as deposits, all on one wallet
	duplicates mix = "duplicates" // as deposits, all of them already processed
	metadata   mix = "metadata"   // as deposits, each with 10 KiB of metadata; a 20th as many
	fees       mix = "fees"       // occurrences, each with a withdrawal as its effect
)

var mixes = []mix{deposits, transfers, hot, duplicates, metadata}

type size struct{ wallets, commands int }

// scaled shrinks the backlog for what would otherwise take minutes a run.
func (s size) scaled(m mix, slowdown int) size {
	if m == metadata {
		s.commands /= 20
	}
	return size{max(2, s.wallets/slowdown), max(1, s.commands/slowdown)}
}

type message struct {
	idempotencyKey string
	key, value     []byte
	occurrence     bool
	transfer       bool // it makes two events
}

// A workload is the commands of one run, and the balances they must leave.
type workload struct {
	// These two come before the clock starts, one after the other, since a job queue keeps no order.
	opening, funding []message

	cents []int64 // by wallet
	rng   *rand.Rand
}

// ample is so many cents that no order of any backlog overdraws a wallet.
const ample = 3_000_000_000

func emptyWorkload(wallets int, seed uint64) *workload {
	return &workload{cents: make([]int64, wallets), rng: rand.New(rand.NewPCG(seed, 0))}
}

func newWorkload(wallets int, seed uint64) *workload {
	w := emptyWorkload(wallets, seed)
	for i := range wallets {
		w.cents[i] = ample
		w.opening = append(w.opening, w.message(i, "wallet.open", `"currency":"EUR"`, ""))
		w.funding = append(w.funding, w.message(i, "wallet.deposit", `"amount":"`+euros(ample)+`"`, ""))
	}
	return w
}

func (w *workload) draw(m mix, n int) (messages []message) {
	for range n {
		messages = append(messages, w.next(m))
	}
	return messages
}

func (w *workload) next(m mix) message {
	wallets := len(w.cents)
	from, cents := w.rng.IntN(wallets), int64(1+w.rng.IntN(9999))
	payload := `"amount":"` + euros(cents) + `"`
	var extra string
	switch m {
	case transfers:
		to := (from + 1 + w.rng.IntN(wallets-1)) % wallets
		w.cents[from] -= cents
		w.cents[to] += cents
		m := w.message(from, "wallet.transfer", fmt.Sprintf(`"to":"wallet/%d",%s`, to, payload), "")
		m.transfer = true
		return m
	case fees:
		w.cents[from] -= cents
		m := w.message(from, "", "", "")
		m.occurrence, m.value = true, fmt.Appendf(nil,
			`{"occurrence_id":"%s","namespace":"%s","type":"wallet.fee_due","payload":{"wallet":"wallet/%d",%s}}`, m.idempotencyKey, account, from, payload)
		return m
	case hot:
		from = 0
	case metadata:
		extra = fmt.Sprintf(`"metadata":{"note":"%s"},`, w.noise(10<<10))
	}
	if w.rng.IntN(2) == 0 {
		w.cents[from] -= cents
		return w.message(from, "wallet.withdraw", payload, extra)
	}
	w.cents[from] += cents
	return w.message(from, "wallet.deposit", payload, extra)
}

func (w *workload) message(wallet int, kind, payload, extra string) message {
	a, b := w.rng.Uint64(), w.rng.Uint64()
	uuid := fmt.Sprintf("%08x-%04x-4%03x-%04x-%012x", a>>32, a>>16&0xffff, a&0xfff, b>>50|0x8000, b&(1<<48-1))
	return message{
		idempotencyKey: uuid,
		key:            fmt.Appendf(nil, "%s/wallet/%d", account, wallet),
		value: fmt.Appendf(nil,
			`{"account_id":"%s","stream":"wallet/%d",%s"commands":[{"idempotency_key":"%s","type":"%s","payload":{%s}}]}`,
			account, wallet, extra, uuid, kind, payload),
	}
}

// noise returns text that compression cannot make vanish.
func (w *workload) noise(length int) (text []byte) {
	for len(text) < length {
		text = fmt.Appendf(text, "%016x", w.rng.Uint64())
	}
	return text
}

func euros(cents int64) string {
	if cents < 0 {
		return "-" + euros(-cents)
	}
	return fmt.Sprintf("%d.%02d", cents/100, cents%100)
}

// checkBalances compares a subject's balances, by stream, with the model's.
func (w *workload) checkBalances(stored map[string]string) error {
	if len(stored) != len(w.cents) {
		return fmt.Errorf("%d wallets are stored, want %d", len(stored), len(w.cents))
	}
	for i, cents := range w.cents {
		if stream := fmt.Sprintf("wallet/%d", i); stored[stream] != euros(cents) {
			return fmt.Errorf("%s holds %q, want %s", stream, stored[stream], euros(cents))
		}
	}
	return nil
}

// A tally is the keys whose results are still to come.
type tally struct {
	pending  map[string]int // to the message's index
	replayed bool           // what each result must say
}

// prepare returns the messages as records, and the tally of their results.
func prepare(name string, messages []message, replayed bool) ([]*kgo.Record, tally) {
	records := make([]*kgo.Record, len(messages))
	t := tally{make(map[string]int, len(messages)), replayed}
	for i, m := range messages {
		records[i] = kgo.KeySliceRecord(m.key, m.value)
		if records[i].Topic = name + ".commands"; m.occurrence {
			records[i].Topic = name + ".occurrences"
		}
		t.pending[m.idempotencyKey] = i
	}
	return records, t
}

// count accepts one committed result for each pending key, and nothing else. It returns the
// index of the message that is answered.
func (t tally) count(result []byte) (int, error) {
	if string(member(result, `"outcome"`)) != "committed" {
		return 0, fmt.Errorf("not committed: %s", result)
	}
	if replayed := string(member(result, `"replayed"`)) == "true"; replayed != t.replayed {
		return 0, fmt.Errorf("replayed should be %t: %s", t.replayed, result)
	}
	key := member(result, `"idempotency_key"`)
	if len(key) == 0 {
		key = member(result, `"occurrence_id"`)
	}
	index, ok := t.pending[string(key)]
	if !ok {
		return 0, fmt.Errorf("repeated or unexpected result: %s", result)
	}
	delete(t.pending, string(key))
	return index, nil
}

// member returns the simple value after a quoted member name. Parsing the
// document instead would take CPU time from the subject.
func member(doc []byte, quoted string) []byte {
	_, rest, _ := bytes.Cut(doc, []byte(quoted))
	rest = bytes.TrimLeft(rest, `: "`)
	return rest[:max(0, bytes.IndexAny(rest, `",}`))]
}
