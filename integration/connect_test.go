package integration

import (
	"encoding/base64"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/onceward/onceward/internal/manual"
	"github.com/onceward/onceward/internal/testbed"
	"github.com/onceward/onceward/pkg/processor"
)

const password = "hush-0123456789-hush"

// refuses requires a command to fail with one line that has these parts, and no secret.
func (s *site) refuses(status int, args []string, parts ...string) {
	s.Helper()
	p := s.launch(s.command("processor", append(args, "--http=")...))
	got, log := p.exits(), string(p.log.all())
	if s.contains(log, parts...); got != status || strings.Count(log, "\n") != 1 || strings.Contains(log, "hush") {
		s.Fatalf("%s: want status %d and one line with no secret, got %d and %q", args, status, got, log)
	}
}

// A secured is a site on a broker that wants logins and ACLs.
type secured struct {
	*site
	broker *testbed.SecureKafka
	root   *kadm.Client
}

func (s secured) login(user string) []string {
	return []string{"--brokers", s.broker.SASL, "--tls-ca", s.broker.CA, "--sasl", "scram-sha-512", "--sasl-user", user, "--sasl-password", password}
}

func (s secured) addUser(user string, mechanism kadm.ScramMechanism) {
	s.Helper()
	altered, err := s.root.AlterUserSCRAMs(s.ctx, nil, []kadm.UpsertSCRAM{{User: user, Mechanism: mechanism, Iterations: 4096, Password: password}})
	s.must(err)
	s.must(altered.Error())
	s.until("the user exists", func() bool {
		users, err := s.root.DescribeUserSCRAMs(s.ctx, user)
		return err == nil && users.Error() == nil
	})
}

// A right is one ACL.
type right struct{ operation, resource, name string }

func (s secured) allow(user string, rights ...right) {
	s.Helper()
	for _, r := range rights {
		operation, err := kmsg.ParseACLOperation(r.operation)
		s.must(err)
		name, prefixed := strings.CutSuffix(r.name, "*")
		acl := kadm.NewACLs().Allow("User:" + user).AllowHosts("*").Operations(operation).ResourcePatternType(kadm.ACLPatternLiteral)
		if prefixed {
			acl.ResourcePatternType(kadm.ACLPatternPrefixed)
		}
		map[string]func(...string) *kadm.ACLBuilder{"topic": acl.Topics, "group": acl.Groups, "transactional id": acl.TransactionalIDs}[r.resource](name)
		created, err := s.root.CreateACLs(s.ctx, acl)
		s.must(err)
		s.must(created[0].Err)
		s.until("the ACL is in force", func() bool {
			described, err := s.root.DescribeACLs(s.ctx, acl)
			return err == nil && len(described[0].Described) > 0
		})
	}
}

// documented returns the ACLs that the manual gives someone.
func (s secured) documented(who string) (rights []right) {
	for _, row := range manual.Read(s, "docs/production.md").Section(s, "Kafka ACLs").Rows() {
		for operation := range strings.SplitSeq(row[1], ", ") {
			for _, name := range manual.Code(row[3]) {
				if row[0] == who {
					rights = append(rights, right{operation, row[2], strings.Replace(name, "NAME", s.config.Name, 1)})
				}
			}
		}
	}
	return rights
}

func unsignedToken(user string) string {
	part := base64.RawURLEncoding.EncodeToString
	now := time.Now().Unix()
	return part([]byte(`{"alg":"none"}`)) + "." + part(fmt.Appendf(nil, `{"sub":%q,"iat":%d,"exp":%d,"note":"hush"}`, user, now-60, now+3600)) + "."
}

func TestASecuredBroker(t *testing.T) {
	needApacheKafka(t)
	tool(t, "java")
	broker, err := testbed.StartSecureKafka(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(broker.Stop)
	root, err := kadm.NewOptClient(kgo.SeedBrokers(broker.Brokers...))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(root.Close)
	for name, test := range map[string]func(secured){"logins": testLogins, "wrong logins": testWrongLogins, "the least ACLs": testLeastACLs} {
		t.Run(name, func(t *testing.T) {
			s := newDeafSite(t, servers.DatabaseURL, 4*time.Minute).with(func(c *processor.Config) { c.Brokers = broker.Brokers })
			test(secured{s, broker, root})
		})
	}
}

func testLogins(s secured) {
	tokens := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if id, secret, _ := r.BasicAuth(); id != "oauth" || secret != password || r.FormValue("scope") != "kafka" {
			http.Error(w, "no", http.StatusUnauthorized)
			return
		}
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprintf(w, `{"access_token":%q,"token_type":"bearer","expires_in":3600}`, unsignedToken("oauth"))
	}))
	defer tokens.Close()
	s.addUser("scram256", kadm.ScramSha256)
	s.addUser("scram512", kadm.ScramSha512)
	s.must(processor.Migrate(s.ctx, s.config))

	b, sasl := s.broker, "--brokers "+s.broker.SASL+" --sasl "
	for user, flags := range map[string]string{
		"ANONYMOUS":       "--brokers " + b.TLS,
		"CN=client":       "--brokers " + b.MutualTLS + " --tls-cert " + b.ClientCert + " --tls-key " + b.ClientKey,
		testbed.PlainUser: sasl + "plain --sasl-user plain --sasl-password " + testbed.PlainPassword,
		"scram256":        sasl + "SCRAM-SHA-256 --sasl-user scram256 --sasl-password-file " + s.file("password", password+"\r\n"),
		"scram512":        sasl + "scram-sha-512 --sasl-user scram512 --sasl-password " + password,
		"oauth":           sasl + "oauthbearer --sasl-user oauth --sasl-password " + password + " --oauth-scopes kafka --oauth-token-url " + tokens.URL,
		"token":           sasl + "oauthbearer --sasl-password " + unsignedToken("token"),
	} {
		s.allow(user, right{"All", "topic", s.config.Name + "*"}, right{"All", "group", s.config.Name}, right{"All", "transactional id", s.config.Name})
		args := append(strings.Fields(flags), "--tls-ca", b.CA)
		p := s.start(append(args, "--log-level=debug", "--http-token="+password)...)
		s.cli(0, append([]string{"send", s.file("open.json", string(wallet(user, user, "open", `{"currency":"EUR"}`)))}, args...)...)
		if p.terminate(); strings.Contains(string(p.log.all()), "hush") || strings.Contains(string(p.log.all()), "eyJ") {
			s.Fatalf("%s: a secret is in the log: %s", user, p.log.all())
		}
	}
}

func testWrongLogins(s secured) {
	tokens := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		http.Error(w, "you sent hush", http.StatusUnauthorized)
	}))
	defer tokens.Close()
	b, ca := s.broker, " --tls-ca "+s.broker.CA
	for _, c := range []struct {
		status      int
		flags, want string
	}{
		{2, b.TLS + " --tls", "check tls-ca"},
		{2, b.MutualTLS + ca, "check tls-cert"},
		{2, b.SASL + ca + " --sasl plain --sasl-user plain --sasl-password hush", "check sasl-user"},
		{2, b.SASL + ca + " --sasl scram-sha-512 --sasl-user nobody --sasl-password hush", "check sasl-user"},
		{2, b.TLS + ca + " --sasl plain --sasl-user plain --sasl-password hush", "which sasl this port takes"},
		{1, b.SASL + ca + " --sasl oauthbearer --sasl-user u --sasl-password hush --oauth-token-url " + tokens.URL + "?hush", "oauth-token-url answered 401"},
		{1, b.SASL + ca, "tls and sasl"},
		{1, b.TLS, "tls"},
		{1, b.Brokers[0] + " --tls", "tls and sasl"},
	} {
		s.refuses(c.status, strings.Fields("run --brokers "+c.flags), "cannot use Kafka at 127.0.0.1", c.want)
	}
}

func testLeastACLs(s secured) {
	for _, who := range []string{"the processor", "whoever makes the topics", "a sender", "an operator"} {
		user := strings.ReplaceAll(who, " ", "-")
		s.addUser(user, kadm.ScramSha512)
		s.allow(user, s.documented(who)...)
	}
	as := func(who string, args ...string) []string { return append(args, s.login(who)...) }
	s.refuses(2, as("the-processor", "run"), "CREATE on topic "+s.Results)
	s.cli(0, as("whoever-makes-the-topics", "migrate")...)

	needed := s.documented("the processor")
	for i, lacking := range needed {
		user := fmt.Sprint("lacking", i)
		s.addUser(user, kadm.ScramSha512)
		s.allow(user, slices.Delete(slices.Clone(needed), i, i+1)...)
		operation, _ := kmsg.ParseACLOperation(lacking.operation)
		s.refuses(2, as(user, "run"), fmt.Sprintf("%s on %s %s\n", operation, lacking.resource, lacking.name))
	}

	p := s.start(s.login("the-processor")...)
	s.cli(0, as("a-sender", "send", s.file("opening.jsonl", opening))...)
	s.cli(1, as("a-sender", "send", s.file("bad.json", "{}"))...)
	s.contains(s.cli(0, as("an-operator", "dead-letters", "redrive", "--all")...), "1 redriven")
	s.untilValue(`SELECT count(*) FROM @.dead_letters`, "2")
	s.contains(s.cli(0, as("an-operator", "status")...), "dead letters  1")
	s.refuses(1, as("an-operator", "resume"), "nothing is halted")
	if p.terminate(); strings.Contains(string(p.log.all()), "WARN") {
		s.Fatalf("the processor lacked something: %s", p.log.all())
	}
}

func TestTheLeastPostgresPrivileges(t *testing.T) {
	needServers(t)
	s := newSiteOn(t, ownPostgres(t).URL())
	as := func(role, password string, args ...string) []string {
		address, err := url.Parse(s.config.DatabaseURL)
		s.must(err)
		address.User = url.UserPassword(role, password)
		return append(args, "--database-url", address.String())
	}
	s.exec(`DROP SCHEMA ` + s.config.Name + ` CASCADE`)
	for _, role := range []string{"migrator", "processor", "operator"} {
		s.exec(`CREATE ROLE ` + role + ` LOGIN PASSWORD '` + password + `'`)
	}
	s.refuses(2, as("processor", "wrong-hush", "run"), `password authentication failed for user "processor"`)
	s.refuses(2, as("migrator", password, "migrate"), "permission denied for database")
	s.exec(`CREATE SCHEMA ` + s.config.Name + ` AUTHORIZATION migrator`)
	s.cli(0, as("migrator", password, "migrate")...)
	grants := manual.Read(t, "docs/production.md").Section(t, "Postgres").Blocks("sql")[0]
	s.exec(strings.NewReplacer("onceward ", s.config.Name+" ", "onceward;", s.config.Name+";").Replace(grants))

	s.exec(`REVOKE DELETE ON @.outbox FROM processor`)
	s.refuses(2, as("processor", password, "run"), "lacks a privilege: DELETE on", ".outbox")
	s.exec(`GRANT DELETE ON @.outbox TO processor`)

	bank, _ := s.bank(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusBadGateway) })
	for range 2 { // the second takes partitions over, and so keeps marks
		s.start(as("processor", password)...).terminate()
	}
	p := s.start(as("processor", password, "--external", "bank.pay="+bank)...)
	s.cli(0, "send", s.file("opening.jsonl", opening))
	s.send(wallet("hold", "a", "hold", `{"hold_id":"h","amount":1,"expires_in":"1ms"}`), "committed@4")
	s.untilValue(`SELECT count(*) FROM @.events WHERE type = 'wallet.released'`, "1")
	s.send([]byte("{}"), "invalid")
	call := s.send(pay("call"), "outcome_unknown")
	s.cli(0, as("operator", password, "unknown", "resolve", call.Outcomes[0].AttemptID.String(), "--as=rejected")...)
	s.expect(call.Source, "outcome_unknown", "rejected:external_rejected")
	for _, command := range []string{"dead-letters redrive --all", "status", "audit", "inspect key acme call", "parked list", "cards list"} {
		s.cli(0, as("operator", password, strings.Fields(command)...)...)
	}
	s.refuses(1, as("operator", password, "parked", "retry", "--all"), "none matches")
	s.contains(s.cli(0, as("operator", password, "actions", "list", "--json")...), `"database_user":"operator","action":"unknown resolve"`)
	if p.terminate(); strings.Contains(string(p.log.all()), "denied") {
		t.Fatalf("the processor lacked something: %s", p.log.all())
	}
}
