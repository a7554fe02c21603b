package integration

import (
	"cmp"
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/onceward/onceward/internal/devstack"
	"github.com/onceward/onceward/internal/testbed"
	"github.com/onceward/onceward/internal/topics"
	"github.com/onceward/onceward/pkg/domain"
	"github.com/onceward/onceward/pkg/envelope"
	"github.com/onceward/onceward/pkg/processor"
)

// fenceCheck is the first statement of a bundle's commit. Held there, it is decided and has no lock.
const fenceCheck = `^UPDATE \S+\.partitions`

func needApacheKafka(t *testing.T) {
	t.Helper()
	if needServers(t); servers.Kind == testbed.Kfake {
		t.Skip("needs Apache Kafka: kfake proves nothing about fencing or lost logs")
	}
}

func faultSite(t *testing.T) *site {
	t.Helper()
	needApacheKafka(t)
	return newSiteOn(t, servers.DatabaseURL)
}

// ownPostgres starts a cluster that a test may break.
func ownPostgres(t *testing.T) *devstack.Postgres {
	t.Helper()
	postgres, err := devstack.StartPostgres(t.Context(), t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		postgres.Crash()
		_ = postgres.Stop()
	})
	return postgres
}

// tool finds a program that the machine may lack.
func tool(t *testing.T, name string) string {
	t.Helper()
	for _, candidate := range []string{name, "/usr/sbin/" + name} {
		if path, err := exec.LookPath(candidate); err == nil {
			return path
		}
	}
	t.Skip("needs " + name)
	return ""
}

// freeze returns once every thread has stopped, which is later than the signal is sent.
func (p *process) freeze() {
	p.site.Helper()
	p.site.must(p.Signal(syscall.SIGSTOP))
	p.site.until("it has stopped", func() bool {
		pid, _ := syscall.Wait4(p.PID(), nil, syscall.WUNTRACED|syscall.WNOHANG, nil)
		return pid == p.PID()
	})
}

func (p *process) wake() { p.site.must(p.Signal(syscall.SIGCONT)) }

// steady keeps a busy machine from moving partitions in a test that kills no instance.
func steady(c *processor.Config) { c.SessionTimeout = time.Minute }

// A peer is one of two instances in this process.
type peer struct {
	*wire              // to Postgres
	partitions []int32 // of the commands topic, which it owns
	stop       func()
}

// pair starts two instances, and waits until they have shared the partitions out.
func (s *site) pair(first, second []domain.Domain) (a, b *peer) {
	s.Helper()
	// However the group splits 10 partitions evenly, each member gets 2 or more of these 7.
	const commands, all = 7, 7 + partitions
	added, err := s.admin.UpdatePartitions(s.ctx, commands, s.Commands)
	s.must(cmp.Or(err, added.Error()))
	s.until("the partitions are there", func() bool {
		ends, err := s.admin.ListEndOffsets(s.ctx, s.Commands)
		return err == nil && ends.Error() == nil && len(ends[s.Commands]) == commands
	})
	peers := map[string]*peer{}
	for i, domains := range [][]domain.Domain{first, second} {
		w, through := s.postgresWire()
		named := func(c *processor.Config) { c.Kafka = []kgo.Opt{kgo.ClientID(fmt.Sprint(i))} }
		peers[fmt.Sprint(i)] = &peer{wire: w, stop: s.with(through, named, steady).serve(domains...)}
	}
	s.until("each instance has half of the partitions", func() bool {
		groups, err := s.admin.DescribeGroups(s.ctx, s.config.Name)
		group := groups[s.config.Name]
		return err == nil && group.State == "Stable" && len(group.Members) == 2 && !slices.ContainsFunc(group.Members, func(m kadm.DescribedGroupMember) bool {
			assigned, ok := m.Assigned.AsConsumer()
			if !ok {
				return true
			}
			owned := 0
			for _, topic := range assigned.Topics {
				if owned += len(topic.Partitions); topic.Topic == s.Commands {
					peers[m.ClientID].partitions = topic.Partitions
				}
			}
			return owned != all/2
		})
	})
	return peers["0"], peers["1"]
}

// twins is pair with the same domains twice.
func (s *site) twins(domains ...domain.Domain) (a, b *peer) { return s.pair(domains, domains) }

// send gives records to this instance, and returns the source of the last.
func (p *peer) send(values ...[]byte) envelope.Source {
	p.site.Helper()
	return p.site.produce(p.site.Commands, p.partitions[0], values...)[len(values)-1]
}

// sent returns the end offsets of the commands topic, and their sum.
func (s *site) sent() (ends map[int32]kadm.ListedOffset, total int64) {
	s.Helper()
	listed, err := s.admin.ListEndOffsets(s.ctx, s.Commands)
	s.must(cmp.Or(err, listed.Error()))
	listed.Each(func(end kadm.ListedOffset) { total += end.Offset })
	return listed[s.Commands], total
}

func (s *site) passed() (total int64) {
	s.Helper()
	s.must(s.db.QueryRow(s.ctx, s.sql(`SELECT coalesce(sum(next_offset), 0) FROM @.partitions WHERE topic = $1`), s.Commands).Scan(&total))
	return total
}

// drain waits until every command record has been passed and all outputs are published.
func (s *site) drain() {
	s.Helper()
	_, sent := s.sent()
	s.until("every offset is passed", func() bool { return s.passed() == sent })
	s.untilValue(`SELECT EXISTS (SELECT FROM @.outbox)`, "false")
}

// eachValue reads a topic to its end, keeping nothing.
func eachValue[T any](s *site, topic string, each func(T)) {
	s.Helper()
	s.must(topics.ReadAll(s.ctx, []kgo.Opt{kgo.SeedBrokers(servers.Brokers...)}, topic, func(records []*kgo.Record) error {
		for _, r := range records {
			var value T
			if err := json.Unmarshal(r.Value, &value); err != nil {
				return err
			}
			each(value)
		}
		return nil
	}))
}

// publishedOnce drains the deployment. It then requires one final result for each command record,
// and on the events topic exactly the stored events, each stream's in order.
func (s *site) publishedOnce() {
	s.Helper()
	s.drain()
	ends, _ := s.sent()
	finals := map[int32][]uint8{}
	for partition, end := range ends {
		finals[partition] = make([]uint8, end.Offset)
	}
	eachValue(s, s.Results, func(r envelope.Result) {
		if r.Source.Topic == s.Commands && r.Outcomes[0].Final {
			finals[r.Source.Partition][r.Source.Offset]++
		}
	})
	for partition, counts := range finals {
		if offset := slices.IndexFunc(counts, func(n uint8) bool { return n != 1 }); offset >= 0 {
			s.Fatalf("offset %d of partition %d has %d final results", offset, partition, counts[offset])
		}
	}

	type place struct {
		revision int64
		index    int32
	}
	last, events := map[string]place{}, 0
	eachValue(s, s.Events, func(e envelope.Event) {
		stream, at := e.AccountID+"/"+e.Stream, place{e.Revision, e.Index}
		if before := last[stream]; at != (place{before.revision + 1, 0}) && at != (place{before.revision, before.index + 1}) {
			s.Fatalf("%s has event %v after %v", stream, at, before)
		}
		last[stream], events = at, events+1
	})
	equal(s, fmt.Sprint(events), s.value(`SELECT count(*) FROM @.events`))
}

// resume runs the resume command with this answer to its question, and returns what it showed.
func (s *site) resume(answer string) string {
	s.Helper()
	cmd, status := s.command("processor", "resume"), 1
	if cmd.Stdin = strings.NewReader(answer + "\n"); answer == "yes" {
		status = 0
	}
	return s.output(cmd, status)
}
