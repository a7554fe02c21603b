package exec_test

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/onceward/onceward/internal/lab"
	. "github.com/onceward/onceward/internal/lab/labtest"
	"github.com/onceward/onceward/internal/memstore"
	"github.com/onceward/onceward/internal/rig"
	"github.com/onceward/onceward/pkg/domain"
	"github.com/onceward/onceward/pkg/envelope"
	"github.com/onceward/onceward/pkg/exec"
)

var schedules = flag.Int("schedules", 2000, "seeds that the simulation runs; -run TestSimulation/SEED repeats one")

// TestSimulation runs three executors on one store. Only one goroutine's call of the store proceeds
// at a time, and the seed picks which, and whether it fails, so a schedule repeats exactly.
func TestSimulation(t *testing.T) {
	for seed := range uint64(*schedules) {
		if !t.Run(fmt.Sprint(seed), func(t *testing.T) { simulate(t, seed) }) {
			break
		}
	}
}

func TestAScheduleRepeatsFromItsSeed(t *testing.T) {
	for seed := range uint64(20) {
		equal(t, simulate(t, seed), simulate(t, seed))
	}
}

// A move takes n from one stream, if it has that much, and gives it to another.
type move struct {
	key      string
	from, to lab.Ref
	n        int
}

type storeCall struct {
	instance, order int
	proceed         chan fault
}

type fault int

const (
	none fault = iota
	lostRequest
	lostReply
)

type simulation struct {
	t         *testing.T
	random    *rand.Rand
	store     *memstore.Store
	clock     *rig.Clock
	instances []Lab
	logs      [3][][]byte
	moves     map[string]move
	leases    map[[2]int]*exec.Lease // by instance and partition
	fed       map[*exec.Lease]int64
	trace     []string

	mu      sync.Mutex
	waiting []storeCall
	calls   int
	healed  bool
}

func simulate(t *testing.T, seed uint64) (trace []string) {
	synctest.Test(t, func(t *testing.T) {
		s := &simulation{
			t: t, random: rand.New(rand.NewPCG(seed, 0)), store: memstore.New(), clock: new(rig.Clock),
			moves: map[string]move{}, leases: map[[2]int]*exec.Lease{}, fed: map[*exec.Lease]int64{},
		}
		s.writeLogs()
		for i := range s.logs {
			s.instances = append(s.instances, Start(t, rig.Options{Store: s.store, Clock: s.clock, Configure: func(c *exec.Config) {
				c.Store, c.Overlap = meddler{s.store, s.gate(i)}, 1
			}}, lab.Domain()))
			s.take(i, i)
		}
		for range 150 {
			s.step()
			synctest.Wait()
		}
		s.heal()
		s.check()
		trace = s.trace
	})
	return trace
}

func (s *simulation) writeLogs() {
	streams := []lab.Ref{A, B, C}
	for i := range 24 {
		m := move{fmt.Sprint("k", i), streams[s.random.IntN(3)], streams[s.random.IntN(3)], 1 + s.random.IntN(8)}
		s.moves[m.key] = m
		brokenUntil := rig.Epoch
		if s.random.IntN(8) == 0 {
			brokenUntil = rig.Epoch.Add(2 * time.Second)
		}
		record := do(m.key, m.from, func(from *lab.Stream) error {
			if from.Now().Before(brokenUntil) {
				return errors.New("broken")
			}
			if 10+from.State.Sum < m.n {
				return domain.Refuse("too_little")
			}
			return errors.Join(from.Emit(lab.Added{N: -m.n}), m.to.In(from).Emit(lab.Added{N: m.n}))
		})
		for range 1 + s.random.IntN(5)/3 {
			partition := s.random.IntN(len(s.logs))
			s.logs[partition] = append(s.logs[partition], record)
		}
	}
}

func (s *simulation) gate(instance int) func(*exec.CommitBundle, func() error) error {
	return func(b *exec.CommitBundle, proceed func() error) error {
		if b != nil && b.After != nil {
			if err := b.After(context.Background()); err != nil {
				return err
			}
		}
		call := storeCall{instance: instance, proceed: make(chan fault, 1)}
		s.mu.Lock()
		if b != nil { // commits can arrive together with a load, but not with each other
			s.calls++
			call.order = s.calls
		}
		if s.waiting = append(s.waiting, call); s.healed {
			call.proceed <- none
		}
		s.mu.Unlock()
		switch <-call.proceed {
		case lostRequest:
			return errAway
		case lostReply:
			_ = proceed()
			return errAway
		}
		return proceed()
	}
}

func partition(number int) exec.Partition {
	return exec.Partition{Topic: rig.Topics.Commands, Number: int32(number)}
}

// take leaves the last owner running, as a frozen instance would be.
func (s *simulation) take(instance, p int) {
	lease := s.instances[instance].Take(partition(p))
	s.leases[[2]int{instance, p}], s.fed[lease] = lease, lease.Next()
}

func (s *simulation) feed(instance, p, n int) {
	if lease := s.leases[[2]int{instance, p}]; lease != nil {
		records := s.logs[p][s.fed[lease]:]
		records = records[:min(n, len(records))]
		s.fed[lease] += int64(len(records))
		s.instances[instance].Feed(partition(p), records...)
	}
}

func (s *simulation) step() {
	instance, p := s.random.IntN(3), s.random.IntN(3)
	switch roll := s.random.IntN(100); {
	case roll < 35:
		s.feed(instance, p, 1+s.random.IntN(3))
	case roll < 39:
		s.take(instance, p)
	case roll < 47:
		s.clock.Set(s.clock.Now().Add(400 * time.Millisecond))
		time.Sleep(3 * time.Second) // of the bubble's time, which ends the executors' pauses
		synctest.Wait()
		_, err := s.instances[instance].Waker.Wake(context.Background())
		equal(s.t, err, nil)
	default:
		s.release()
	}
}

func (s *simulation) release() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.waiting) == 0 {
		return
	}
	slices.SortFunc(s.waiting, func(a, b storeCall) int { return cmp.Or(a.instance-b.instance, a.order-b.order) })
	at, f := s.random.IntN(len(s.waiting)), none
	if s.random.IntN(8) == 0 {
		f = lostRequest + fault(s.random.IntN(2))
	}
	s.trace = append(s.trace, fmt.Sprint(s.waiting[at].instance, s.waiting[at].order > 0, f, len(s.store.Outputs())))
	s.waiting[at].proceed <- f
	s.waiting = slices.Delete(s.waiting, at, at+1)
}

// heal ends the faults, and lets one instance finish all that is left.
func (s *simulation) heal() {
	s.mu.Lock()
	s.healed = true
	for _, call := range s.waiting {
		call.proceed <- none
	}
	s.mu.Unlock()
	for _, l := range s.instances {
		equal(s.t, l.Settle(context.Background()), nil)
	}
	for p := range s.logs {
		s.take(0, p)
		s.feed(0, p, len(s.logs[p]))
	}
	s.instances[0].Quiet()
	s.instances[0].Advance(time.Hour)
}

// check replays the results, which are in commit order, on a model that runs one command at a time.
func (s *simulation) check() {
	l := s.instances[0]
	sums, ran, answered := map[lab.Ref]int{}, map[string]envelope.Status{}, map[envelope.Source]bool{}
	lastRun := map[string]int64{} // the offset, by partition and stream
	for _, result := range rig.Published[envelope.Result](l.Rig, rig.Topics.Results) {
		o := result.Outcomes[0]
		if answered[result.Source] {
			s.t.Fatalf("%v was answered after its final result", result.Source)
		}
		if answered[result.Source] = o.Final; !o.Final {
			continue
		}
		if _, known := ran[o.Key]; known != o.Replayed {
			s.t.Fatalf("%s: replayed is %v", o.Key, o.Replayed)
		}
		if m := s.moves[o.Key]; !o.Replayed {
			if ran[o.Key] = envelope.Rejected; 10+sums[m.from] >= m.n {
				ran[o.Key] = envelope.Committed
				sums[m.from] -= m.n
				sums[m.to] += m.n
			}
			queue := fmt.Sprint(result.Source.Partition, m.from)
			if result.Source.Offset < lastRun[queue] {
				s.t.Fatalf("%s ran out of order", o.Key)
			}
			lastRun[queue] = result.Source.Offset
		}
		equal(s.t, o.Status, ran[o.Key])
	}
	for p, log := range s.logs {
		for offset := range log {
			if !answered[envelope.Source{Topic: rig.Topics.Commands, Partition: int32(p), Offset: int64(offset)}] {
				s.t.Fatalf("offset %d of partition %d has no final result", offset, p)
			}
		}
	}
	published, revisions := map[lab.Ref]int{}, map[string]int64{}
	for _, e := range l.Events() {
		if e.Index == 0 {
			revisions[e.Stream]++
		}
		equal(s.t, e.Revision, revisions[e.Stream])
		var added lab.Added
		equal(s.t, envelope.Unmarshal(e.Payload, &added), nil)
		published[lab.Ref(e.Stream)] += added.N
	}
	for _, stream := range []lab.Ref{A, B, C} {
		equal(s.t, [2]int{l.State(stream).Sum, published[stream]}, [2]int{sums[stream], sums[stream]})
	}
	l.NothingHeld()
}
