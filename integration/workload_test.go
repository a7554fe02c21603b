package integration

import (
	"fmt"
	"math/rand/v2"
	"os/exec"
	"strconv"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/onceward/onceward/internal/topics"
	"github.com/onceward/onceward/pkg/envelope"
)

// kcat produces "key value" lines with librdkafka. A line without a space has no key.
func (s *site) kcat(partitioner string, lines []string) {
	s.Helper()
	if _, err := exec.LookPath("kcat"); err != nil {
		s.Skip("needs kcat, as a client that is not franz-go")
	}
	cmd := exec.Command("kcat", "-P", "-b", strings.Join(servers.Brokers, ","), "-t", s.Commands, "-K", " ",
		"-X", "partitioner="+partitioner, "-X", "enable.idempotence=true", "-X", "sticky.partitioning.linger.ms=0")
	cmd.Stdin = strings.NewReader(strings.Join(lines, "\n") + "\n")
	s.output(cmd, 0)
}

func TestAnyPartitioningGivesOneBalance(t *testing.T) {
	s := newSite(t)
	s.start()
	s.start()
	s.open("a")
	const keys = 300
	for partitioner, recordKey := range map[string]string{"consistent": "acme/wallet/a ", "murmur2": "acme/wallet/a ", "random": ""} {
		var lines []string
		for i := range keys {
			lines = append(lines, recordKey+string(deposit(fmt.Sprint(i), "1")))
		}
		s.kcat(partitioner, lines)
	}
	runs, used := 0, map[int32]bool{}
	for _, r := range await[envelope.Result](s, s.Results, 2+3*keys, nil) {
		if used[r.Source.Partition] = true; r.Committed() && !r.Outcomes[0].Replayed {
			runs++
		}
	}
	equal(s, []int{runs, len(used)}, []int{2 + keys, partitions})
	equal(s, s.balance("a"), "400.00")
}

// A model is the ledger in cents. Its wallets are so well funded that only the withdrawals that are
// meant to be refused are, in whatever order the commands run.
type model struct {
	cents   map[string]int64
	events  map[string]int64
	refused map[string]bool
	lines   []string
}

// newModel starts with the lines that open and fund its wallets.
func newModel(wallets int) *model {
	m := &model{cents: map[string]int64{}, events: map[string]int64{}, refused: map[string]bool{}}
	for i := range wallets {
		name := fmt.Sprint(i)
		m.add(name, "open-"+name, "open", `{"currency":"EUR"}`)
		m.add(name, "fund-"+name, "deposit", `{"amount":"10000000"}`)
		m.post(name, 0)
		m.post(name, 1e9)
	}
	return m
}

func (m *model) add(from, key, command, payload string) {
	m.lines = append(m.lines, "acme/wallet/"+from+" "+string(wallet(key, from, command, payload)))
}

func (m *model) post(name string, cents int64) {
	m.cents[name] += cents
	m.events[name]++
}

func (m *model) draw(random *rand.Rand, wallets, commands int) {
	for i := range commands {
		key, cents := fmt.Sprint("k", i), 1+random.Int64N(9999)
		from := random.IntN(wallets)
		name, to := fmt.Sprint(from), fmt.Sprint((from+1+random.IntN(wallets-1))%wallets)
		amount := fmt.Sprintf(`"amount":"%d.%02d"`, cents/100, cents%100)
		switch random.IntN(10) {
		case 0:
			m.add(name, key, "withdraw", `{"amount":"1e20"}`)
			m.refused[key] = true
		case 1, 2:
			m.add(name, key, "deposit", "{"+amount+"}")
			m.post(name, cents)
		case 3:
			m.add(name, key, "withdraw", "{"+amount+"}")
			m.post(name, -cents)
		default:
			m.add(name, key, "transfer", `{"to":"wallet/`+to+`",`+amount+"}")
			m.post(name, -cents)
			m.post(to, cents)
		}
		if random.IntN(5) == 0 {
			m.lines = append(m.lines, m.lines[random.IntN(len(m.lines))])
		}
	}
}

func TestAWorkloadSurvivesKill9ExactlyOnce(t *testing.T) {
	const wallets, commands = 200, 40000
	s := newSite(t)
	instances := []*process{s.start(), s.start()}
	m := newModel(wallets)
	s.kcat("murmur2_random", m.lines)
	sent := len(await[envelope.Result](s, s.Results, len(m.lines), nil))
	m.lines = nil
	m.draw(rand.New(rand.NewPCG(2, 0)), wallets, commands)

	// The instances die once in the middle of a commit, and once between a Kafka commit and its delete.
	for i, trap := range []struct{ change, condition string }{
		{"INSERT ON @.outbox", "(SELECT count(*) FROM @.journal) > 10000"},
		{"DELETE ON @.outbox", "(SELECT count(*) FROM @.journal) > 30000"},
	} {
		sprung, release := s.trap(trap.change, trap.condition, false)
		half := m.lines[i*len(m.lines)/2 : (i+1)*len(m.lines)/2]
		s.kcat([]string{"murmur2_random", "consistent"}[i], half)
		sent += len(half)
		sprung()
		instances[0].kill()
		instances[1].kill()
		release()
		s.exec(`DROP FUNCTION @.trap CASCADE`)
		instances = []*process{s.start(), s.start()}
	}
	await[envelope.Result](s, s.Results, sent, nil)
	instances[0].terminate()
	instances[1].terminate()
	s.checkAgainst(m, sent)
}

// checkAgainst reads the outputs to their end, so that one too many is seen as well.
func (s *site) checkAgainst(m *model, sent int) {
	answered, ran := map[envelope.Source]bool{}, map[string]bool{}
	for _, r := range readAll[envelope.Result](s, s.Results) {
		o := r.Outcomes[0]
		if answered[r.Source] || !o.Final || r.Committed() == m.refused[o.Key] || !o.Replayed && ran[o.Key] {
			s.Fatalf("a wrong or repeated result: %+v", r)
		}
		answered[r.Source], ran[o.Key] = true, ran[o.Key] || !o.Replayed
	}
	equal(s, len(answered), sent)

	cents, revisions := map[string]int64{}, map[string]int64{}
	for _, e := range readAll[envelope.Event](s, s.Events) {
		name := strings.TrimPrefix(e.Stream, "wallet/")
		var payload map[string]string
		s.must(json.Unmarshal(e.Payload, &payload))
		amount, _ := strconv.ParseInt(strings.Replace(payload["amount"], ".", "", 1), 10, 64) // wallet.opened has none
		if revisions[name]++; e.Revision != revisions[name] {
			s.Fatalf("%s: revision %d came as number %d", name, e.Revision, revisions[name])
		}
		cents[name] += map[string]int64{"wallet.credited": 1, "wallet.debited": -1}[e.Type] * amount
	}
	equal(s, revisions, m.events)
	equal(s, cents, m.cents)
	for name, want := range m.cents {
		equal(s, s.balance(name), fmt.Sprintf("%d.%02d", want/100, want%100))
	}
	s.cli(0, "audit")
}

func readAll[T any](s *site, topic string) (values []T) {
	s.Helper()
	s.must(topics.ReadAll(s.ctx, []kgo.Opt{kgo.SeedBrokers(servers.Brokers...)}, topic, func(records []*kgo.Record) error {
		for _, r := range records {
			values = append(values, *new(T))
			s.must(json.Unmarshal(r.Value, &values[len(values)-1]))
		}
		return nil
	}))
	return values
}
