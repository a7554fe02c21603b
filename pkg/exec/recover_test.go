package exec_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"testing"

	"github.com/onceward/onceward/internal/lab"
	. "github.com/onceward/onceward/internal/lab/labtest"
	"github.com/onceward/onceward/internal/memstore"
	"github.com/onceward/onceward/internal/rig"
	"github.com/onceward/onceward/pkg/domain"
	"github.com/onceward/onceward/pkg/exec"
)

var (
	errAway         = errors.New("the store is away")
	secondPartition = exec.Partition{Topic: rig.Topics.Commands, Number: 1}
)

// A meddler passes every call of the store through around, which runs it with proceed.
type meddler struct {
	*memstore.Store
	around func(bundle *exec.CommitBundle, proceed func() error) error // the bundle is nil unless it is a commit
}

func (m meddler) Commit(ctx context.Context, b *exec.CommitBundle) error {
	return m.around(b, func() error { return m.Store.Commit(ctx, b) })
}

func (m meddler) Load(ctx context.Context, q exec.Query) (snapshot exec.Snapshot, err error) {
	err = m.around(nil, func() error { snapshot, err = m.Store.Load(ctx, q); return err })
	return snapshot, err
}

func (m meddler) Positions(ctx context.Context, p []exec.Partition) (positions []exec.Position, err error) {
	err = m.around(nil, func() error { positions, err = m.Store.Positions(ctx, p); return err })
	return positions, err
}

func (m meddler) Begin(ctx context.Context) (exec.Tx, error) {
	tx, err := m.Store.Begin(ctx)
	return meddledTx{m, tx.Lend}, err
}

type meddledTx struct {
	meddler
	lend func(context.Context, func(context.Context) error) (error, error)
}

func (meddledTx) Rollback() {}

func (t meddledTx) Lend(ctx context.Context, run func(context.Context) error) (verdict, err error) {
	return t.lend(ctx, run)
}

func meddling(t *testing.T, around func(*exec.CommitBundle, func() error) error) Lab {
	store := memstore.New()
	return Start(t, rig.Options{Store: store, Configure: func(c *exec.Config) { c.Store = meddler{store, around} }}, lab.Domain())
}

// atFirstCommit runs meddle in place of the first commit.
func atFirstCommit(meddle func(proceed func() error) error) func(*exec.CommitBundle, func() error) error {
	var once sync.Once
	return func(b *exec.CommitBundle, proceed func() error) error {
		first := false
		if b != nil {
			once.Do(func() { first = true })
		}
		if first {
			return meddle(proceed)
		}
		return proceed()
	}
}

func sibling(t *testing.T, l Lab) Lab {
	return Start(t, rig.Options{Store: l.Store, Clock: l.Clock}, lab.Domain())
}

func TestALostCommitReplyRunsNothingTwice(t *testing.T) {
	l := meddling(t, atFirstCommit(func(proceed func() error) error { return errors.Join(proceed(), errAway) }))
	sources := l.Feed(Commands, lab.Turn(add("k", A, 1)), []byte("bad"))
	l.Quiet()
	l.Expect(sources[0], "committed@1")
	l.Expect(sources[1], "invalid")
	l.Command(lab.Turn(add("k", A, 1)), "committed@1*")
	l.Added(A, 1)
}

func TestAnOutageCountsAsNoAttempt(t *testing.T) {
	calls := 0
	l := meddling(t, func(_ *exec.CommitBundle, proceed func() error) error {
		if calls++; calls == 2 || calls == 3 || calls == 7 { // the load inside the handler, the recovery, a commit
			return errAway
		}
		return proceed()
	})
	l.Command(do("k", A, func(s *lab.Stream) error { return B.In(s).Emit(lab.Added{N: 1}) }), "committed@0")
	l.Added(B, 1)
	equal(t, l.Entry("k").Detail, nil)
}

func TestAFencedInstanceCommitsNothing(t *testing.T) {
	stale := New(t)
	lease := stale.Take(Commands)
	sibling(t, stale).Take(Commands)
	stale.Feed(Commands, lab.Turn(add("k", A, 1)))
	equal(t, stale.Settle(t.Context()), nil)
	if cause := context.Cause(lease.Context()); !errors.Is(cause, exec.ErrFenced) {
		t.Errorf("the lease ended with %v", cause)
	}
	equal(t, len(stale.Store.Outputs()), 0)
}

func TestABundleBuiltOnALoserIsDropped(t *testing.T) {
	dependent, first := make(chan struct{}), make(chan struct{})
	var other Lab
	var once sync.Once
	lose := atFirstCommit(func(proceed func() error) error {
		close(first)
		<-dependent
		// The other instance makes its own version 1 of the stream, which is what the dependent bundle expects.
		other.Feed(secondPartition, lab.Turn(add("theirs", A, 1000)))
		return errors.Join(other.Settle(context.Background()), proceed())
	})
	l := meddling(t, func(b *exec.CommitBundle, proceed func() error) error {
		if b != nil && b.After != nil {
			after := b.After
			b.After = func(ctx context.Context) error { once.Do(func() { close(dependent) }); return after(ctx) }
		}
		return lose(b, proceed)
	})
	other = sibling(t, l)

	l.Feed(Commands, lab.Turn(add("ours", A, 1)))
	<-first
	var records [][]byte
	for i := range 1100 { // enough to start a bundle before the first has committed
		records = append(records, lab.Turn(add(fmt.Sprint(i), A, 1)))
	}
	l.Feed(exec.Partition{Topic: rig.Topics.Commands, Number: 2}, records...) // under another fence
	l.Quiet()
	equal(t, l.State(A).Sum, 2101)
}

func TestWhatADecisionReadIsGuarded(t *testing.T) {
	unlessExists := func(stream lab.Ref) func(*lab.Stream) error {
		return func(s *lab.Stream) error {
			if stream.In(s).Revision() > 0 {
				return domain.Refuse("exists")
			}
			return s.Emit(lab.Added{N: 1})
		}
	}
	claim := func(s *lab.Stream) error { return s.Claim("email", "e") }
	for name, c := range map[string]struct {
		ours, theirs []byte
		want         string
	}{
		"an absent stream": {do("ours", A, unlessExists(B)), do("theirs", B, unlessExists(A)), "rejected:exists"},
		"a free claim":     {do("ours", A, claim), do("theirs", B, claim), "rejected:already_claimed"},
		"a free key":       {lab.Turn(add("k", A, 1)), lab.Turn(add("k", B, 1)), "idempotency_mismatch"},
		"a conflict":       {lab.Record("ours", A.Do(lab.Add{N: 1}).At(1)), lab.Turn(add("theirs", A, 1)), "committed@2"},
	} {
		t.Run(name, func(t *testing.T) {
			var other Lab
			l := meddling(t, atFirstCommit(func(proceed func() error) error {
				other.Feed(secondPartition, c.theirs)
				return errors.Join(other.Settle(context.Background()), proceed())
			}))
			other = sibling(t, l)
			l.Command(c.ours, c.want)
		})
	}
}

func TestARefusalOnStaleStateIsDecidedAgain(t *testing.T) {
	l := New(t)
	l.Command(lab.Turn(add("cached", A, 1)), "committed@1")
	other := sibling(t, l)
	other.Feed(secondPartition, lab.Turn(add("theirs", A, 1)))
	equal(t, other.Settle(t.Context()), nil)
	l.Command(do("k", A, func(s *lab.Stream) error {
		if s.State.Sum < 2 {
			return domain.Refuse("too_little")
		}
		return nil
	}), "committed@2")
}

func TestABundleThatTheStoreRefusesIsSplitToTheGuiltyInput(t *testing.T) {
	l := meddling(t, func(b *exec.CommitBundle, proceed func() error) error {
		if b != nil && slices.ContainsFunc(b.Events, func(e exec.Event) bool { return e.Stream == "617" }) {
			return exec.ErrUnstorable
		}
		return proceed()
	})
	var records [][]byte
	for i := range 1000 {
		records = append(records, lab.Turn(add(fmt.Sprint(i), lab.Ref(fmt.Sprint(i)), 1)))
	}
	sources := l.Feed(Commands, records...)
	l.Quiet()
	l.Expect(sources[617], failed)
	equal(t, len(l.Events()), 999)
}

func TestOnlyTheGuiltyBatchOfATurnIsParked(t *testing.T) {
	l := meddling(t, func(b *exec.CommitBundle, proceed func() error) error {
		if b != nil && slices.ContainsFunc(b.Events, func(e exec.Event) bool { return e.Stream == string(B) }) {
			return exec.ErrUnstorable
		}
		return proceed()
	})
	l.Command(lab.Turn(add("1", A, 1), add("2", B, 2), add("3", C, 3), add("4", C, 4)), "committed@1 "+failed+" "+waiting+" "+waiting)
}
