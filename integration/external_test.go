package integration

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/onceward/onceward/pkg/envelope"
)

// bank logs the key of each POST, once it has read the request, and then lets answer decide.
func (s *site) bank(answer http.HandlerFunc) (url string, log *board[string]) {
	log = newBoard[string]()
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if _, _ = io.Copy(io.Discard, r.Body); r.Method == http.MethodPost {
			log.post(r.Header.Get("Idempotency-Key"))
		}
		answer(w, r)
	}))
	s.Cleanup(server.Close)
	return server.URL, log
}

func pay(key string) []byte {
	return fmt.Appendf(nil, `{"account_id":"acme","stream":"payment/%s","idempotency_key":%q,"type":"bank.pay","payload":{"amount":"1.00"}}`, key, key)
}

// A step is where in its work the process is killed.
type step struct {
	change, condition string
	atCommit          bool
}

const (
	sent    = `EXISTS (SELECT FROM @.journal WHERE idempotency_key = 'k' AND detail->'call'->>'sent' = 'true')`
	settled = `EXISTS (SELECT FROM @.journal WHERE idempotency_key = 'k' AND outcome = 'committed')`
)

func TestAKillAtEachStepOfACallNeverPaysTwice(t *testing.T) {
	for name, c := range map[string]struct {
		step
		requests int  // that the bank has when the process dies
		known    bool // recovery knows what became of the call
	}{
		"admitting":                  {step{"INSERT ON @.journal", "true", false}, 0, true},
		"admitted":                   {step{"INSERT ON @.journal", "true", true}, 0, true},
		"journaling as pending":      {step{"INSERT ON @.journal", sent, false}, 0, true},
		"journaled as pending":       {step{"INSERT ON @.journal", sent, true}, 0, false},
		"publishing the pending":     {step{"DELETE ON @.outbox", sent, false}, 0, false},
		"while the bank has it":      {step{}, 1, false},
		"committing the answer":      {step{"INSERT ON @.journal", settled, false}, 1, false},
		"with the answer committed":  {step{"INSERT ON @.journal", settled, true}, 1, true},
		"with the outcome published": {step{"DELETE ON @.outbox", settled, false}, 1, true},
	} {
		for _, idempotent := range []bool{false, true} {
			if idempotent && c.known {
				continue // the declaration is never consulted
			}
			t.Run(fmt.Sprint(name, ", idempotent ", idempotent), func(t *testing.T) {
				s := newSite(t)
				var killed atomic.Bool
				url, log := s.bank(func(_ http.ResponseWriter, r *http.Request) {
					if c.change == "" && !killed.Load() {
						<-r.Context().Done()
					}
				})
				flags := []string{"--external-timeout=3s", "--config", s.file("c.yaml", fmt.Sprintf("externals: {bank.pay: {url: %s, idempotent: %v}}", url, idempotent))}
				sprung, release := func() { log.watch(s.ctx, func(keys []string) bool { return len(keys) > 0 }) }, func() {}
				if c.change != "" {
					sprung, release = s.trap(c.change, c.condition, c.atCommit)
				}
				p := s.start(flags...)
				source := s.produce(s.Commands, 0, pay("k"))[0]
				sprung()
				p.kill()
				killed.Store(true)
				release()
				equal(s, len(log.all()), c.requests)

				s.start(flags...)
				switch {
				case c.known:
					s.expect(source, "committed@1")
					equal(s, len(log.all()), 1)
				case idempotent:
					s.expect(source, "committed@1")
					equal(s, log.all(), slices.Repeat(log.all()[:1], c.requests+1))
				default:
					attempt := s.expect(source, "outcome_unknown").Outcomes[0].AttemptID.String()
					s.contains(s.cli(0, "unknown", "list"), attempt)
					as, want := []string{"rejected", "committed"}[c.requests], []string{"rejected:external_rejected", "committed@1"}[c.requests]
					s.cli(0, "unknown", "resolve", attempt, "--as", as, "--by", "ann", "--why", "the bank's log")
					s.expect(source, "outcome_unknown", want)
					s.cli(1, "unknown", "resolve", attempt, "--as", as)
					s.contains(s.cli(0, "inspect", "key", "acme", "k", "--json"), `"by":"ann","why":"the bank's log"`)
					equal(s, len(log.all()), c.requests)
				}
				s.cli(0, "audit")
			})
		}
	}
}

func TestABrokenConnectionIsUnknownUntilTheReconcilerKnows(t *testing.T) {
	s := newSite(t)
	var posts, gets atomic.Int32
	url, log := s.bank(func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodGet {
			w.WriteHeader([]int{500, 403, 410}[gets.Add(1)-1])
		} else if posts.Add(1) > 1 {
			panic(http.ErrAbortHandler)
		}
	})
	s.start("--config", s.file("c.yaml", fmt.Sprintf("externals: {bank.pay: {url: %s, reconcile: {url: '%s/{key}', rejected: [410]}}}", url, url)))
	s.send(pay("first"), "committed@1")
	equal(s, await[envelope.Event](s, s.Events, 1, nil)[0].Type, "bank.pay.succeeded")
	s.expect(s.send(pay("k"), "outcome_unknown").Source, "outcome_unknown", "rejected:external_rejected")
	equal(s, []int{len(log.all()), int(gets.Load())}, []int{2, 3})
	equal(s, s.value(`SELECT count(*) FROM @.held`), "0")
}

func TestTheCommitAfterACallSurvivesAConflict(t *testing.T) {
	s := newSite(t)
	url, log := s.bank(func(http.ResponseWriter, *http.Request) {
		_, _ = s.db.Exec(s.ctx, s.sql(`UPDATE @.streams SET version = version + 1`)) // as another instance's commit would
	})
	p := s.start("--external", "bank.pay="+url, "--log-level=debug")
	s.send(pay("k"), "committed@1")
	p.logs("deciding a bundle again")
	equal(s, len(log.all()), 1)
}

func TestAPayoutWithTheExampleBank(t *testing.T) {
	s := newSite(t)
	address := s.launch(s.command("bank", "-listen", "127.0.0.1:0")).logs(`http://(\S+)\n`)
	config, err := os.ReadFile("../examples/bank/onceward.yaml")
	s.must(err)
	s.start("--config", s.file("c.yaml", strings.ReplaceAll(string(config), "127.0.0.1:8090", address)))
	for to, balance := range map[string]string{"DE1": "75.00", "closed": "100.00", "slow": "75.00"} {
		s.open(to)
		s.send(wallet("payout-"+to, to, "payout", `{"to":"`+to+`","amount":25}`), "committed@3")
		s.untilValue(`SELECT state->>'held' FROM @.streams WHERE name = 'wallet/`+to+`'`, "0.00")
		equal(s, s.balance(to), balance)
	}
	unknown := await(s, s.Results, 1, func(r envelope.Result) bool { return r.Outcomes[0].Status == envelope.Unknown })
	equal(s, unknown[0].Outcomes[0].Stream, "wallet/slow")
}

func TestAStoppingInstanceLeavesItsGroupFirstAndThenFinishesItsCall(t *testing.T) {
	s := newSite(t)
	answer := make(chan struct{})
	url, log := s.bank(func(http.ResponseWriter, *http.Request) { <-answer })
	p := s.start("--external", "bank.pay="+url, "--external-timeout=1m")
	source := s.produce(s.Commands, 0, pay("k"))[0]
	log.watch(s.ctx, func(keys []string) bool { return len(keys) > 0 })
	s.must(p.cmd.Process.Signal(syscall.SIGTERM))
	s.until("the group is empty", func() bool {
		groups, err := s.admin.DescribeGroups(s.ctx, s.config.Name)
		return err == nil && groups[s.config.Name].State == "Empty"
	})
	close(answer)
	equal(s, p.exits(), 0)
	s.expect(source, "committed@1")
}
