package integration

import (
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"os/user"
	"strconv"
	"sync/atomic"
	"testing"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/onceward/onceward/internal/devstack"
	"github.com/onceward/onceward/internal/devstack/host"
	"github.com/onceward/onceward/internal/lab"
	"github.com/onceward/onceward/pkg/envelope"
	executor "github.com/onceward/onceward/pkg/exec"
	"github.com/onceward/onceward/pkg/processor"
)

// groupOffset returns the first partition's offset as Kafka's lag tools see it.
func (s *site) groupOffset() int64 {
	s.Helper()
	offsets, err := s.admin.FetchOffsets(s.ctx, s.config.Name)
	s.must(err)
	return offsets[s.Commands][0].At
}

func TestPostgresIsAwayForLongerThanAnyRetryBudget(t *testing.T) {
	needApacheKafka(t)
	postgres := ownPostgres(t)
	s := newSiteOn(t, postgres.URL())
	p := s.start()
	s.open("a")
	s.until("the group has the offset", func() bool { return s.groupOffset() == 2 })

	postgres.Crash()
	sources := s.produce(s.Commands, 0, deposit("1", "1"), wallet("2", "a", "withdraw", `{"amount":500}`), deposit("3", "2"))
	p.logs(fmt.Sprintf(`(?s)(cannot commit.*){%d}`, executor.MaxFailures+1))
	equal(s, s.groupOffset(), 2)
	equal(s, len(readAll[envelope.Result](s, s.Results)), 2)

	s.must(postgres.Restart(s.ctx))
	s.db.Reset()
	for i, want := range []string{"committed@3", "rejected:insufficient_funds", "committed@4"} {
		s.expect(sources[i], want) // and not first "parked"
	}
	s.publishedOnce()
	p.terminate()
}

func TestACommitLandsAndItsReplyIsLost(t *testing.T) {
	t.Parallel()
	for name, statement := range map[string]string{"of a bundle": `INSERT INTO \S+\.outbox`, "of the relay": `DELETE FROM \S+\.outbox`} {
		t.Run(name, func(t *testing.T) {
			s := faultSite(t)
			postgres, through := s.postgresWire()
			s.with(through, steady).serve(lab.Domain())
			var runs atomic.Int32
			add := lab.Ref("a").Do(lab.Do(func(stream *lab.Stream) error {
				runs.Add(1)
				return stream.Emit(lab.Added{N: 1})
			}))
			commit := postgres.hold(statement)
			source := s.produce(s.Commands, 0, lab.Record("k", add))[0]
			commit.await().losesCommit.Store(true)
			commit.release()
			equal(s, commit.ending(), "COMMIT")

			s.expect(source, "committed@1")
			s.send(lab.Record("k", add), "committed@1*")
			equal(s, runs.Load(), 1)
			s.send(lab.Record("next", add), "committed@2")
			s.publishedOnce()
		})
	}
}

func TestTheOldPrimaryStaysReachableAndReadOnly(t *testing.T) {
	needApacheKafka(t)
	s := newSiteOn(t, ownPostgres(t).URL())
	p := s.start()
	s.open("a")
	s.drain()

	s.exec(`ALTER SYSTEM SET default_transaction_read_only = on`)
	s.exec(`SELECT pg_reload_conf()`)
	s.untilValue(`current_setting('transaction_read_only')`, "on")
	source := s.produce(s.Commands, 0, deposit("k", "1"))[0]
	p.logs("SQLSTATE 25006")
	equal(s, s.passed(), 2)

	// As when a name has moved to the new primary: new connections can write, and old ones never will.
	s.exec(`BEGIN READ WRITE; ALTER ROLE CURRENT_USER SET default_transaction_read_only = off; COMMIT`)
	s.expect(source, "committed@3")
	s.publishedOnce()
	p.terminate()
}

// pgbouncer starts a pooler in transaction mode, with fewer servers than the instances have connections.
func (s *site) pgbouncer() (url string) {
	s.Helper()
	program := tool(s.T, "pgbouncer")
	server, err := pgconn.ParseConfig(s.config.DatabaseURL)
	s.must(err)
	ports, err := host.FreePorts(1)
	s.must(err)
	config, err := os.CreateTemp("", "onceward-pgbouncer") // another user cannot enter the test's own folder
	s.must(err)
	s.Cleanup(func() { os.Remove(config.Name()) })
	defer config.Close()
	_, err = fmt.Fprintf(config, `[databases]
pooled = host=%s port=%d dbname=%s user=%s password='%s'
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = %d
unix_socket_dir =
auth_type = any
pool_mode = transaction
default_pool_size = 10
server_round_robin = 1
`, server.Host, server.Port, server.Database, server.User, server.Password, ports[0])
	s.must(err)

	cmd := exec.Command(program, config.Name())
	if os.Geteuid() == 0 { // it refuses root
		nobody, err := user.Lookup("nobody")
		s.must(err)
		uid, _ := strconv.Atoi(nobody.Uid)
		gid, _ := strconv.Atoi(nobody.Gid)
		s.must(config.Chown(uid, gid))
		host.RunAs(cmd, uid, gid)
	}
	p := s.launch(cmd)
	url = fmt.Sprintf("postgres://any@127.0.0.1:%d/pooled?sslmode=disable", ports[0])
	s.must(p.Await(s.ctx, func(ctx context.Context) error { return devstack.Ping(ctx, url) }))
	return url
}

func TestThroughPgBouncerInTransactionMode(t *testing.T) {
	const wallets, commands = 20, 3000
	direct := faultSite(t)
	// Before 1.21, and with max_prepared_statements = 0, PgBouncer keeps no named statements.
	url := direct.pgbouncer() + "&default_query_exec_mode=cache_describe"
	s := direct.with(func(c *processor.Config) { c.DatabaseURL = url })
	s.exec(`DROP SCHEMA ` + s.config.Name + ` CASCADE`) // migrations go through it too
	frozen := s.start()

	m := newModel(wallets)
	s.kcat("murmur2_random", m.lines)
	s.drain()
	m.draw(rand.New(rand.NewPCG(3, 0)), wallets, commands)
	half := len(m.lines) / 2

	// The next instance must find and end the frozen one's transaction behind the pooler.
	sprung, release := s.trap("INSERT ON @.events", "true", false)
	s.kcat("murmur2_random", m.lines[2*wallets:half])
	sprung()
	frozen.freeze()
	release()
	next := s.start()
	s.drain()
	frozen.wake()
	s.kcat("consistent", m.lines[half:])
	s.drain()
	frozen.terminate()
	next.terminate()
	s.checkAgainst(m, len(m.lines))
}
