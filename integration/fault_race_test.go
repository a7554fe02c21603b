package integration

import (
	"fmt"
	"slices"
	"testing"

	"github.com/onceward/onceward/examples/ledger"
	"github.com/onceward/onceward/internal/lab"
	"github.com/onceward/onceward/pkg/domain"
	"github.com/onceward/onceward/pkg/envelope"
)

func withdrawal(key, amount string) []byte {
	return wallet(key, "a", "withdraw", `{"amount":`+amount+`}`)
}

// open gives wallet a 100.00, and leaves it in this instance's cache.
func (p *peer) open() {
	p.site.Helper()
	p.site.expect(p.send(wallet("open", "a", "open", `{"currency":"EUR"}`), deposit("fund", "100")), "committed@2")
}

func TestABundleLosesWhileTheNextIsInFlight(t *testing.T) {
	s := faultSite(t)
	a, b := s.twins(ledger.Domain)
	a.open()
	first := a.hold(fenceCheck)
	loser := a.send(withdrawal("loser", "10"))
	first.await()
	// This takes the version and the revision that the next bundle expects its predecessor to leave.
	s.expect(b.send(withdrawal("winner", "100")), "committed@3")

	// They are enough to start a bundle early, and on another partition, whose offset cannot give it away.
	var cents [][]byte
	for i := range 2000 {
		cents = append(cents, withdrawal(fmt.Sprint(i), "0.01"))
	}
	second := a.hold(`^COPY \S+\.events`)
	s.produce(s.Commands, a.partitions[1], cents...)
	second.await().release()
	first.release()
	equal(s, []string{first.ending(), second.ending()}, []string{"ROLLBACK", "ROLLBACK"})

	s.expect(loser, "rejected:insufficient_funds")
	s.publishedOnce()
	equal(s, []string{s.balance("a"), s.value(`SELECT count(*) FROM @.events`)}, []string{"0.00", "3"})
	s.cli(0, "audit")
}

func TestTwoInstancesEachFindTheOthersStreamAbsent(t *testing.T) {
	s := faultSite(t)
	a, b := s.twins(lab.Domain())
	unless := func(own, other lab.Ref) []byte {
		return lab.Record(string(own), own.Do(lab.Do(func(stream *lab.Stream) error {
			if other.In(stream).State.Sum > 0 {
				return domain.Refuse("taken")
			}
			return stream.Emit(lab.Added{N: 1})
		})))
	}
	holds := []*hold{a.hold(fenceCheck), b.hold(fenceCheck)}
	sources := []envelope.Source{a.send(unless("x", "y")), b.send(unless("y", "x"))}
	holds[0].await()
	holds[1].await()
	holds[0].release()
	holds[1].release()

	got := []string{lab.Brief(s.resultsOf(sources[0], 1)[0]), lab.Brief(s.resultsOf(sources[1], 1)[0])}
	slices.Sort(got)
	equal(s, got, []string{"committed@1", "rejected:taken"})
	s.publishedOnce()
}

// Neither case writes an event that collides with another, so only the version shows the stale cache.
func TestAStaleCacheDecidesNothing(t *testing.T) {
	t.Parallel()
	t.Run("a refusal", func(t *testing.T) {
		s := faultSite(t)
		a, b := s.twins(ledger.Domain)
		a.open()
		s.expect(b.send(deposit("more", "100")), "committed@3")
		s.expect(a.send(withdrawal("k", "150")), "committed@4")
	})
	t.Run("passing a parked record", func(t *testing.T) {
		s := faultSite(t)
		a, b := s.twins(lab.Domain())
		const x lab.Ref = "x"
		s.expect(a.send(lab.Record("1", x.Do(lab.Add{N: 1}))), "committed@1")
		s.expect(b.send(lab.Record("2", x.Do(new(lab.Switch).Add(2)))), "parked:handler_failed")
		s.expect(a.send(lab.Record("3", x.Do(lab.Add{N: 3}))), "parked:waiting")
	})
}
