package integration

import (
	"fmt"
	"net/http"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/onceward/onceward/internal/lab"
	"github.com/onceward/onceward/pkg/client"
	"github.com/onceward/onceward/pkg/envelope"
	"github.com/onceward/onceward/pkg/pgstore"
	"github.com/onceward/onceward/pkg/processor"
)

const opening = `{"account_id":"acme","stream":"wallet/a","idempotency_key":"open-a","type":"wallet.open","payload":{"currency":"EUR"}}
{"account_id":"acme","stream":"wallet/b","idempotency_key":"open-b","type":"wallet.open","payload":{"currency":"EUR"}}
{"account_id":"acme","stream":"wallet/a","idempotency_key":"fund","type":"wallet.deposit","payload":{"amount":100}}
{"account_id":"acme","stream":"wallet/a","idempotency_key":"pay","type":"wallet.transfer","payload":{"to":"wallet/b","amount":12.5}}
{"account_id":"acme","stream":"wallet/b","idempotency_key":"cash","type":"wallet.withdraw","payload":{"amount":2}}
`

func TestSendInspectAndAudit(t *testing.T) {
	s := newSite(t)
	p := s.start()
	response, err := http.Get("http://" + p.logs(`address=(\S+)`) + "/readyz")
	s.must(err)
	response.Body.Close()
	equal(s, response.StatusCode, http.StatusOK)

	results := s.cli(0, "send", s.file("opening.jsonl", opening))
	equal(s, regexp.MustCompile(`open-a|open-b|fund|pay|cash`).FindAllString(results, -1), []string{"open-a", "open-b", "fund", "pay", "cash"})
	s.contains(s.cli(1, "send", s.file("bad.json", `[{"stream":"wallet/a"}]`)), `"outcome":"invalid"`)
	s.contains(s.cli(0, "inspect", "stream", "acme", "wallet/b", "--json"),
		`{"revision":3,"state":{"currency":"EUR","balance":"10.50","held":"0.00"},"events":[{`, `"type":"wallet.debited"`)
	s.cli(1, "inspect", "stream", "other", "wallet/b")
	p.terminate()
	s.contains(s.cli(0, "inspect", "key", "acme", "pay", "--json"), `"outcome":"committed"`, `"offset":3`, `"attempts":1`, `"published":true`, `"wallet.credited"`)
	s.produce(s.Commands, 1, deposit("waiting", "1"))
	s.contains(s.cli(1, "inspect", "key", "acme", "waiting", "--json"), `"lag":1`)

	s.contains(s.cli(0, "audit"), "5 commands, 6 events, 2 streams: 0 breaches")
	s.exec(`UPDATE @.streams SET state = replace(state::text, '10.50', '910.50')::json`)
	s.contains(s.cli(1, "audit"), `stream "wallet/b" of "acme": its snapshot is`)
	s.exec(`DELETE FROM @.events WHERE idempotency_key = 'fund'`)
	s.contains(s.cli(1, "audit"), "key 'fund' of 'acme' committed 1 events, but 0 are stored", "'wallet/a' of 'acme' is at revision 3")
}

func TestDevKeepsItsDataAndIsFoundByTheOtherCommands(t *testing.T) {
	s := newSite(t)
	dir := s.TempDir()
	command := func(args ...string) *exec.Cmd {
		cmd := exec.Command(filepath.Join(binDir, "processor"), args...)
		cmd.Dir, cmd.Stdin = dir, strings.NewReader(opening)
		return cmd
	}
	for _, replayed := range []string{"false", "true"} {
		dev := s.launch(command("dev", "--kafka-port", "0", "--http", ""))
		dev.logs("Ready")
		equal(s, strings.Count(s.output(command("send"), 0), `"replayed":`+replayed), 5)
		s.contains(s.output(command("inspect", "stream", "acme", "wallet/a"), 0), `"balance": "87.50"`)
		dev.terminate()
	}
}

func TestAnOperatorRetriesAndDiscards(t *testing.T) {
	s, broken := newSite(t), new(lab.Switch)
	s.serve(lab.Domain())
	const failed = "parked:handler_failed"
	mended := s.send(lab.Record("mended", lab.Ref("a").Do(broken.Add(1))), failed)
	hopeless := s.send(lab.Record("hopeless\x1b[2J", lab.Ref("b").Do(new(lab.Switch).Add(1))), failed)
	var behind [][]byte
	for i := range 5000 {
		behind = append(behind, lab.Record(fmt.Sprint(i), lab.Ref("a").Do(lab.Add{N: 100 + i})))
	}
	last := s.produce(s.Commands, 0, behind...)[len(behind)-1]
	s.expect(last, "parked:waiting")
	s.exec(`UPDATE @.held SET failures = 10, due_at = NULL, token = token + 1 WHERE error <> ''`) // as after eight minutes

	list := s.cli(0, "parked", "list", "--type", "lab.run")
	s.contains(list, "quarantined", `"hopeless\x1b[2J"`)
	s.contains(s.cli(0, "inspect", "key", lab.Account, "mended", "--json"), `"outcome":"parked"`, `"state":"quarantined"`)
	s.cli(0, "audit")
	s.cli(0, "parked", "discard", regexp.MustCompile(`(\S+) .* "hopeless`).FindStringSubmatch(list)[1])
	s.expect(hopeless.Source, failed, "discarded")
	broken.Mend()
	s.contains(s.cli(0, "parked", "retry", "--all"), "1 due now")
	s.expect(mended.Source, failed, "committed@1")
	s.expect(last, "parked:waiting", "committed@5001")
	for i, e := range await[envelope.Event](s, s.Events, 5001, nil)[1:] {
		equal(s, e.Causation[0].Key, fmt.Sprint(i))
	}
	equal(s, s.cli(0, "parked", "list", "--json"), "")
}

func TestTheConfigFileNarrowsAndAddsInputs(t *testing.T) {
	s := newSite(t)
	shop := s.config.Name + ".shop"
	s.start("--config", s.file("onceward.yaml", "inputs:\n  "+s.Commands+": {accounts: [other]}\n  "+shop+": {accounts: [acme]}\n"))
	s.send(wallet("k", "a", "open", `{"currency":"EUR"}`), "unauthorized")
	s.contains(s.cli(0, "send", "--topic", shop, s.file("open.json", `{"stream":"wallet/a","idempotency_key":"k","type":"wallet.open","payload":{"currency":"EUR"}}`)),
		`"account_id":"acme"`)
}

func TestATopicThatWouldLoseRecordsIsRefusedAtStart(t *testing.T) {
	s := newSite(t)
	_, err := s.admin.CreateTopic(s.ctx, 1, 1, map[string]*string{"cleanup.policy": new("compact")}, s.config.Name+"2.commands")
	s.must(err)
	p := s.launch(s.command("processor", "run", "--name", s.config.Name+"2"))
	equal(s, p.exits(), 2)
	p.logs("2.commands has cleanup.policy=compact")
}

func TestTheClientAwaitsTheFinalResult(t *testing.T) {
	s, broken := newSite(t), new(lab.Switch)
	s.serve(lab.Domain())
	c, err := client.New(s.ctx, client.Config{Brokers: s.config.Brokers, Name: s.config.Name})
	s.must(err)
	defer c.Close()
	turn := envelope.Turn{AccountID: lab.Account, Batches: []envelope.Batch{lab.Batch("k", lab.Ref("a").Do(broken.Add(1)))}}
	first, err := c.Send(s.ctx, turn)
	s.must(err)
	equal(s, lab.Brief(first), "parked:handler_failed")
	resent := c.Start(s.ctx, nil, lab.Turn(turn.Batches...))
	broken.Mend()
	final, err := resent.Final(s.ctx)
	s.must(err)
	equal(s, lab.Brief(final.Result), "committed@1*")
}

func TestASessionTimeoutThatTheBrokerRefusesIsAWrongConfiguration(t *testing.T) {
	s := newSite(t)
	p := s.launch(s.command("processor", "run", "--session-timeout=2h"))
	equal(s, p.exits(), 2)
	p.logs("does not allow this session-timeout")
}

func TestAMigrationThatHasRunCannotBeEdited(t *testing.T) {
	s := newSite(t)
	migrate := func(steps ...string) error {
		return processor.Migrate(s.ctx, s.config, lab.Domain(pgstore.Projection{Name: "p", Migrations: steps}))
	}
	s.must(migrate("CREATE TABLE p (a int)"))
	s.must(migrate("CREATE TABLE p\n\t(a int)", "ALTER TABLE p ADD b int"))
	s.contains(fmt.Sprint(migrate("CREATE TABLE p (a text)")), "migration 1 of lab.p has changed")
}
