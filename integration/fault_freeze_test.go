package integration

import (
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
)

// A freezer is a site with one instance, whose wallet a has 100.00 and whose requests can be held.
type freezer struct {
	*site
	instance        *process
	postgres, kafka *wire
	frozenAt        time.Time
}

func newFreezer(t *testing.T) *freezer {
	s := faultSite(t)
	postgres, throughPostgres := s.postgresWire()
	kafka, throughKafka := s.kafkaWire()
	f := &freezer{site: s, postgres: postgres, kafka: kafka, instance: s.with(throughPostgres, throughKafka).start()}
	s.open("a")
	s.drain()
	return f
}

func (f *freezer) freeze() {
	f.instance.freeze()
	f.frozenAt = time.Now()
}

// takeOver requires another instance to answer the frozen one's deposit, and to go on.
func (f *freezer) takeOver() *process {
	f.Helper()
	next := f.start()
	f.send(wallet("meanwhile", "a", "withdraw", `{"amount":101}`), "committed@4")
	f.Logf("went on %.1f s after the freeze, with a session timeout of %v", time.Since(f.frozenAt).Seconds(), f.config.SessionTimeout)
	return next
}

// finish requires that the woken instance has done no harm, and can do all the work again.
func (f *freezer) finish(next *process) {
	f.Helper()
	next.terminate()
	f.send(deposit("afterwards", "5"), "committed@5")
	f.publishedOnce()
	f.instance.terminate()
	equal(f.site, f.balance("a"), "5.00")
	f.cli(0, "audit")
}

// The new owner has not moved the offset or the stream yet, so only the epoch can refuse the old one.
func TestAnInstanceFreezesWithADecisionAndNoLocks(t *testing.T) {
	f := newFreezer(t)
	stale := f.postgres.hold(fenceCheck)
	source := f.produce(f.Commands, 0, deposit("k", "1"))[0]
	stale.await()
	f.freeze()

	postgres, through := f.postgresWire()
	fresh := postgres.hold(fenceCheck)
	next := f.with(through).start()
	fresh.await()
	f.instance.wake()
	stale.release()
	equal(f.site, stale.ending(), "ROLLBACK")

	fresh.release()
	f.expect(source, "committed@3")
	f.send(wallet("meanwhile", "a", "withdraw", `{"amount":101}`), "committed@4")
	f.finish(next)
}

func TestAnInstanceFreezesBeforeItsCommit(t *testing.T) {
	f := newFreezer(t)
	sprung, release := f.trap("INSERT ON @.events", "true", false)
	f.produce(f.Commands, 0, deposit("k", "1"))
	sprung()
	f.freeze()
	release()

	next := f.takeOver()
	next.logs("ended the connections of a frozen instance")
	f.instance.wake()
	f.finish(next)
}

func TestAnInstanceFreezesInACopy(t *testing.T) {
	f := newFreezer(t)
	rows := f.postgres.hold("^CopyData$")
	f.produce(f.Commands, 0, deposit("k", "1"))
	rows.await()
	f.freeze()
	f.untilValue(`SELECT count(*) FROM pg_stat_progress_copy WHERE relid IN ('@.journal'::regclass, '@.events'::regclass)`, "1")

	next := f.takeOver()
	next.logs("ended the connections of a frozen instance")
	f.instance.wake()
	rows.release()
	f.finish(next)
}

func TestAnInstanceFreezesInAKafkaTransaction(t *testing.T) {
	f := newFreezer(t)
	end := f.kafka.hold("^EndTxn$")
	f.produce(f.Commands, 0, deposit("k", "1"))
	end.await()
	f.freeze()

	next := f.takeOver()
	end.release()
	equal(f.site, end.endTxnError(), kerr.ProducerFenced.Code)
	f.instance.wake()
	f.finish(next)
}
