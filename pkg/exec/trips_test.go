package exec_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/onceward/onceward/internal/lab"
	. "github.com/onceward/onceward/internal/lab/labtest"
	"github.com/onceward/onceward/internal/memstore"
	"github.com/onceward/onceward/internal/rig"
	"github.com/onceward/onceward/pkg/domain"
	"github.com/onceward/onceward/pkg/envelope"
	"github.com/onceward/onceward/pkg/exec"
	"github.com/onceward/onceward/pkg/occurrence"
	"github.com/onceward/onceward/pkg/receipt"
)

// A tripCounter counts the trips to a store, and the keys that they look up.
type tripCounter struct {
	*memstore.Store
	trips, keys atomic.Int64
}

func (c *tripCounter) Load(ctx context.Context, q exec.Query) (exec.Snapshot, error) {
	c.trips.Add(1)
	c.keys.Add(int64(len(q.Keys)))
	return c.Store.Load(ctx, q)
}

func counted(t *testing.T) (Lab, *tripCounter) {
	store := &tripCounter{Store: memstore.New()}
	return Start(t, rig.Options{Store: store.Store, Configure: func(c *exec.Config) { c.Store = store }}, lab.Domain()), store
}

// feed runs n records together, and returns their first results.
func feed(l Lab, n int, record func(i int) []byte) []envelope.Result {
	records := make([][]byte, n)
	for i := range records {
		records[i] = record(i)
	}
	before := len(l.Store.Outputs())
	first := l.Feed(Commands, records...)[0]
	l.Quiet()
	var results []envelope.Result
	for _, m := range l.Store.Outputs()[before:] {
		var result envelope.Result
		if m.Topic == rig.Topics.Results && envelope.Unmarshal(m.Value, &result) == nil && result.Source.Offset >= first.Offset {
			results = append(results, result)
		}
	}
	return results
}

func tally(results []envelope.Result) map[string]int {
	counts := map[string]int{}
	for _, result := range results {
		counts[lab.Brief(result)]++
	}
	return counts
}

func own(i int) lab.Ref { return lab.Ref(fmt.Sprint("s", i)) }

func TestAKnownKeyIsFoundAfterALongRunOfNewOnes(t *testing.T) {
	l, store := counted(t)
	fresh := func(from int) func(int) []byte {
		return func(i int) []byte { return lab.Turn(add(fmt.Sprint("k", from+i), own(from+i), 1)) }
	}
	feed(l, 33000, fresh(0))
	store.keys.Store(0)
	equal(t, tally(feed(l, 2000, fresh(33000))), map[string]int{"committed@1": 2000})
	equal(t, store.keys.Load(), 0)

	equal(t, tally(feed(l, 2000, func(i int) []byte {
		switch i {
		case 700:
			return fresh(0)(7)
		case 1400:
			return lab.Turn(add("k8", own(8), 99))
		}
		return fresh(35000)(i)
	})), map[string]int{"committed@1": 1998, "committed@1*": 1, "idempotency_mismatch": 1})
	l.Added(own(7), 1)
	l.Added(own(8), 1)
}

func TestAReceiptIsFoundAfterALongRunOfNewKeys(t *testing.T) {
	l, _ := counted(t)
	charge := lab.Occurrence("fee", lab.On(func(ctx context.Context, o *occurrence.Occurrence) error {
		_, err := occurrence.Execute(ctx, A.Do(lab.Add{N: 1}).At(0), o, "charge")
		return err
	}))
	l.Occur(charge, "committed charge=recorded/appended")
	feed(l, 33000, func(i int) []byte { return lab.Turn(add(fmt.Sprint(i), own(i), 1)) })

	// The effect goes into a large bundle, where its stale revision fails it before anything is inserted.
	done := make(chan exec.ExecutionReport, 1)
	inputs := []*exec.Input{{Done: func(report exec.ExecutionReport) { done <- report }, Effect: &exec.Effect{
		Firing: &exec.Firing{Account: lab.Account}, Key: receipt.Key(lab.Account, "fee", "charge"), Type: l.Catalog.Command("lab.add"), Call: A.Do(lab.Add{N: 1}).At(0),
	}}}
	for range 2000 {
		inputs = append(inputs, new(exec.Input))
	}
	if err := l.Submit(t.Context(), inputs...); err != nil {
		t.Fatal(err)
	}
	equal(t, (<-done).Effect.Disposition, receipt.AlreadyRecorded)
}

func TestClaimsShareTrips(t *testing.T) {
	l, store := counted(t)
	claim := lab.Do(func(s *lab.Stream) error {
		_, n, _ := strings.Cut(s.Key(), "-")
		return errors.Join(s.Claim("email", n), s.Claim("phone", n), s.Emit(lab.Added{N: 1}))
	})
	equal(t, tally(feed(l, 1000, func(i int) []byte { return lab.Record(fmt.Sprint(i, "-", i%900), own(i).Do(claim)) })),
		map[string]int{"committed@1": 900, "rejected:already_claimed": 100})
	if trips := store.trips.Load(); trips > 100 {
		t.Fatalf("2,000 claims took %d trips", trips)
	}
}

func TestAnswersToCardsShareTrips(t *testing.T) {
	l, store := counted(t)
	ask := lab.Do(func(s *lab.Stream) error {
		return errors.Join(s.Confirm(domain.Card{Summary: "sure?"}), s.Emit(lab.Added{N: 1}))
	})
	asked := feed(l, 200, func(i int) []byte { return lab.Record(fmt.Sprint("ask", i), own(i).Do(ask)) })
	store.trips.Store(0)
	feed(l, 200, func(i int) []byte {
		return lab.Record(fmt.Sprint("answer", i), lab.Answer(own(i), asked[i].Outcomes[0].CardID, "confirm"))
	})
	equal(t, store.trips.Load(), 2)
	equal(t, len(l.Events()), 200)
}

func TestAHandlerThatTriesValuesUntilOneIsFreeEnds(t *testing.T) {
	l, _ := counted(t)
	search := lab.Do(func(s *lab.Stream) error {
		for n := 0; s.Claim("seat", fmt.Sprint(s.Key(), n)) != nil; n++ {
			if n == 1000 {
				t.Error("it would never end")
				break
			}
		}
		return s.Emit(lab.Added{N: 1})
	})
	equal(t, tally(feed(l, 40, func(i int) []byte { return lab.Record(fmt.Sprint(i, "-"), own(i).Do(search)) })), map[string]int{"committed@1": 40})
}

// A command taken for new invalidates the card of the record that has its key, which is then turned away.
func TestAReservedKeyThatIsFreedInTheSameBundleWasNotNew(t *testing.T) {
	l := New(t)
	l.Command(lab.Turn(asking("k", 1, domain.Card{})), awaiting)
	l.Kill()
	l.Store.Operate(l.Row("k").ID, l.Row("k").Due, func(h *exec.Held) { h.Record.Source.Topic = "no longer an input" })
	l = l.Restart()
	feed(l, 33000, func(i int) []byte { return lab.Turn(add(fmt.Sprint(i), own(i), 1)) })
	results := feed(l, 2000, func(i int) []byte {
		if i == 1000 {
			return lab.Turn(add("k", A, 7))
		}
		return lab.Turn(add(fmt.Sprint("more", i), own(i), 1))
	})
	equal(t, tally(results), map[string]int{"committed@2": 1999, "idempotency_mismatch": 1})
	l.Added(A)
}

// transact runs n transactional effects that are submitted together. Each calls during.
func transact(t *testing.T, l Lab, n int, during func()) {
	call := A.Do(lab.SQL{Run: lab.Do(func(s *lab.Stream) error { during(); return s.Emit(lab.Added{N: 1}) })})
	kind, err := l.Catalog.CommandOf(call.Command)
	if err != nil {
		t.Fatal(err)
	}
	inputs := make([]*exec.Input, n)
	for i := range inputs {
		inputs[i] = &exec.Input{Effect: &exec.Effect{
			Firing: &exec.Firing{Account: lab.Account}, Key: receipt.Key(lab.Account, fmt.Sprint(i), "charge"), Type: kind, Call: call,
		}}
	}
	if err := errors.Join(l.Submit(t.Context(), inputs...), l.Drain(t.Context())); err != nil {
		t.Fatal(err)
	}
	equal(t, len(l.Events()), n)
}

// Each needs a bundle of its own. If that showed only when it ran, the whole queue would be loaded again for each.
func TestTransactionalEffectsAreNotLoadedTogether(t *testing.T) {
	l, store := counted(t)
	transact(t, l, 100, func() {})
	equal(t, store.keys.Load(), 0) // each looks its own up, in its transaction
}

func TestTheExecutorIsBehindOnlyWhileManyBundlesWait(t *testing.T) {
	l, _ := counted(t)
	var behind []bool
	transact(t, l, 40, func() { behind = append(behind, l.Behind()) })
	equal(t, behind, slices.Concat([]bool{false}, slices.Repeat([]bool{true}, 8), make([]bool, 31)))
}
