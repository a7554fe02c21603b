package exec_test

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/onceward/onceward/internal/lab"
	. "github.com/onceward/onceward/internal/lab/labtest"
	"github.com/onceward/onceward/internal/rig"
	"github.com/onceward/onceward/pkg/domain"
	"github.com/onceward/onceward/pkg/envelope"
)

func do(key string, stream lab.Ref, decide func(*lab.Stream) error) []byte {
	return lab.Record(key, stream.Do(lab.Do(decide)))
}

func TestADiscardedDecisionLeavesNothingBehind(t *testing.T) {
	l := New(t)
	l.Command(lab.Record("first", A.Do(lab.Add{N: 1, Tag: "x"})), "committed@1")
	meddle := func(s *lab.Stream) error {
		s.State.Tags["x"], s.State.Order[0] = 99, 99
		_, err := s.Send(C.Do(lab.Add{N: 1}))
		return errors.Join(err, s.Emit(lab.Added{N: 5, Tag: "y"}), B.In(s).Emit(lab.Added{N: 5}), s.Claim("email", "e"), lab.Notices.Publish(s, "", "n"))
	}
	l.Command(do("refused", A, func(s *lab.Stream) error { return errors.Join(meddle(s), domain.Refuse("no")) }), "rejected:no")
	l.Command(do("direct", A, func(s *lab.Stream) error {
		s.State.Tags["x"] = 77 // only events change a state
		return s.Emit(lab.Added{N: 2})
	}), "committed@2")
	l.Command(do("claim", C, func(s *lab.Stream) error { return s.Claim("email", "e") }), "committed@0")

	equal(t, l.State(A), lab.State{Sum: 3, Tags: map[string]int{"x": 1}, Order: []int{1, 2}})
	l.Added(B)
	l.Added(C)
	equal(t, rig.Published[string](l.Rig, string(lab.Notices)), nil)
}

func TestAFailureBesideARefusalIsNotFinal(t *testing.T) {
	New(t).Command(do("k", A, func(*lab.Stream) error { return errors.Join(domain.Refuse("no"), errors.New("oops")) }), "parked:handler_failed")
}

type undeclared struct{}

func (undeclared) Apply(*lab.State) {}

func TestAnIgnoredErrorCannotCommitHalfADecision(t *testing.T) {
	l := New(t)
	for stream, event := range map[lab.Ref]domain.Event[lab.State]{B: undeclared{}, C: lab.Added{Tag: "\x00"}} {
		l.Command(do(string(stream), stream, func(s *lab.Stream) error {
			_ = s.Emit(event)
			return A.In(s).Emit(lab.Added{N: 1})
		}), "parked:handler_failed")
	}
	l.Added(A)
}

func TestANestedCommandSharesTheUnitAndIsUndoneAlone(t *testing.T) {
	l := New(t)
	l.Command(do("k", A, func(s *lab.Stream) error {
		refused := s.Run(lab.Do(func(s *lab.Stream) error {
			return errors.Join(s.Emit(lab.Added{N: 7}), B.In(s).Emit(lab.Added{N: 7}), domain.Refuse("no"))
		}))
		if refused == nil || s.State.Sum != 0 || s.Run(lab.Add{N: 13}) == nil {
			return errors.New("a nested refusal was lost or left something")
		}
		return errors.Join(s.Emit(lab.Added{N: 1}), B.In(s).Run(lab.Add{N: 2}), domain.Respond(s, s.State.Sum))
	}), "committed@1")
	l.Added(A, 1)
	l.Added(B, 2)
	causes := l.Events()[1].Causation
	equal(t, []string{causes[0].CommandType, causes[1].CommandType, causes[1].Key}, []string{"lab.run", "lab.add", "k"})
	equal(t, string(l.Entry("k").Detail.Response), "1")
}

func TestAClaimHasOneHolderInAnAccount(t *testing.T) {
	l := New(t)
	claim := lab.Do(func(s *lab.Stream) error { return s.Claim("email", "ann@example.com") })
	release := lab.Do(func(s *lab.Stream) error { return s.Release("email", "ann@example.com") })
	l.Command(lab.Record("1", A.Do(claim)), "committed@0")
	l.Command(lab.Record("2", A.Do(claim)), "committed@0")
	l.Command(lab.Record("3", B.Do(release)), "committed@0")
	l = l.Restart()
	l.Command(lab.Record("4", B.Do(claim)), "rejected:already_claimed")
	l.Command(lab.With(envelope.Turn{AccountID: "other"}, lab.Batch("5", B.Do(claim))), "committed@0")
	l.Command(lab.Turn(lab.Batch("6", A.Do(release)), lab.Batch("7", B.Do(claim))), "committed@0 committed@0")
}

func TestPublishingAndFollowUpsHappenOnce(t *testing.T) {
	l := New(t)
	record := do("k", A, func(s *lab.Stream) error {
		for n := range 5 {
			if _, err := s.Send(B.Do(lab.Guarded{Add: lab.Add{N: n}})); err != nil {
				return err
			}
		}
		return lab.Notices.Publish(s, "key", "hello")
	})
	l.Command(record, "committed@0")
	l.Command(record, "committed@0*")
	l.Added(B, 0, 1, 2, 3, 4)
	equal(t, rig.Published[string](l.Rig, string(lab.Notices)), []string{"hello"})

	// A producer cannot take or read a follow-up's key.
	l.Command(lab.Turn(add(l.Events()[0].Causation[0].Key, C, 9)), "committed@1")
	l.Command(do("undeclared", C, func(s *lab.Stream) error { return domain.Topic[int]("other").Publish(s, "", 1) }), "parked:handler_failed")
}

func TestAnOutputTooLargeForItsTopicParksOnlyItsCommand(t *testing.T) {
	l := New(t)
	sources := l.Feed(Commands, lab.Turn(add("before", B, 1)),
		do("big", A, func(s *lab.Stream) error { return s.Emit(lab.Added{N: 1}, lab.Added{Tag: strings.Repeat("x", 2<<20)}) }),
		lab.Turn(add("after", B, 2)))
	l.Quiet()
	if message := l.Expect(sources[1], "parked:handler_failed").Outcomes[0].Error.Message; !strings.Contains(message, "too large for topic test.events") {
		t.Error(message)
	}
	l.Added(B, 1, 2)
	equal(t, len(l.Events()), 2)
}

func TestCompletionAndDirectAppend(t *testing.T) {
	l := New(t)
	l.Command(do("noted", A, func(s *lab.Stream) error {
		return errors.Join(s.Emit(lab.Added{N: 1}), domain.Append(s.Context(), B.Has(lab.Added{N: 2})), domain.Refuse("no"))
	}), "rejected:no")
	l.Added(A)
	l.Added(B, 2)
	l.Command(do("last", A, func(s *lab.Stream) error { return errors.Join(s.Emit(lab.Added{N: 3}), s.Complete()) }), "committed@1")
	l.Restart().Command(lab.Turn(add("more", A, 4)), "rejected:stream_completed")
}

// The second release of a counter: its event has a new member, and its state means something else.
type (
	counter1 struct{ Total int }
	counted1 struct{ N int }
	count1   struct{ N int }

	counter2 struct{ Total int }
	counted2 struct{ Cents int }
	count2   struct {
		N     int
		Times *int
	}
	reset2 struct{}
)

func (e counted1) Apply(c *counter1)                     { c.Total += e.N }
func (c count1) Decide(s *domain.Stream[counter1]) error { return s.Emit(counted1(c)) }
func (counter2) StateVersion() int32                     { return 2 }
func (e counted2) Apply(c *counter2)                     { c.Total += e.Cents }
func (c count2) Decide(s *domain.Stream[counter2]) error { return s.Emit(counted2{100 * c.N}) }
func (reset2) Decide(s *domain.Stream[counter2]) error   { return s.Emit(counted2{-s.State.Total}) }

var (
	release1 = domain.New("counter", domain.Commands[counter1]{"count": count1{}}, domain.Events[counter1]{"counted": counted1{}})
	release2 = domain.New("counter",
		domain.Commands[counter2]{"count": count2{}, "reset": reset2{}}, domain.Events[counter2]{"counted": counted2{}},
		domain.Upcast(1, func(old counted1) counted2 { return counted2{100 * old.N} }))
)

func counting(key, stream, command, payload string) []byte {
	return []byte(`{"account_id":"default","stream":"` + stream + `","idempotency_key":"` + key + `","type":"counter.` + command + `","payload":` + payload + `}`)
}

func TestAnOldSnapshotIsRebuiltFromUpcastEvents(t *testing.T) {
	l := Start(t, rig.Options{}, release1)
	l.Command(counting("1", "a", "count", `{"n":3}`), "committed@1")
	l = l.Restart(release2, lab.Domain())
	l.Command(counting("2", "a", "count", `{"n":4}`), "committed@2")
	equal(t, string(l.Stream(lab.Account, "a").State), `{"Total":700}`)
	equal(t, []int32{l.Events()[0].Version, l.Events()[1].Version}, []int32{1, 2})
	l.Command(lab.Turn(add("3", A, 1)), "rejected:wrong_stream_kind")
}

type (
	counter3 struct{ Total, Events int } // and no one raised its version
	counted3 counted1
	count3   count1
)

func (e counted3) Apply(c *counter3)                     { c.Total, c.Events = c.Total+e.N, c.Events+1 }
func (c count3) Decide(s *domain.Stream[counter3]) error { return s.Emit(counted3(c)) }

func TestAStateWithOtherMembersIsRebuilt(t *testing.T) {
	l := Start(t, rig.Options{}, release1)
	l.Command(counting("1", "a", "count", `{"n":3}`), "committed@1")
	l = l.Restart(domain.New("counter", domain.Commands[counter3]{"count": count3{}}, domain.Events[counter3]{"counted": counted3{}}))
	l.Command(counting("2", "a", "count", `{"n":4}`), "committed@2")
	equal(t, string(l.Stream(lab.Account, "a").State), `{"Total":7,"Events":2}`)
}

func TestAnOlderInstanceParksWhatOnlyANewerOneUnderstands(t *testing.T) {
	l := Start(t, rig.Options{}, release2)
	l.Command(counting("1", "a", "count", `{"n":1}`), "committed@1")
	l = l.Restart(release1)
	const waits = "parked:awaiting_newer_instance"
	state := l.Command(counting("2", "a", "count", `{"n":2}`), waits)
	command := l.Command(counting("3", "b", "reset", `{}`), waits)
	behind := l.Command(counting("4", "b", "count", `{"n":5}`), "parked:waiting")
	member := l.Command(counting("5", "c", "count", `{"n":1,"times":2}`), waits)
	l.Command(counting("6", "c", "count", `{"n":1,"tiems":2}`), "invalid")
	l.Advance(time.Minute)
	equal(t, l.Row("3").Failures, 0)

	l = l.Restart(release2)
	l.Advance(time.Second)
	l.Expect(state.Source, waits, "committed@2")
	l.Expect(command.Source, waits, "committed@1")
	l.Expect(behind.Source, "parked:waiting", "committed@2")
	l.Expect(member.Source, waits, "committed@1")
	equal(t, string(l.Stream(lab.Account, "b").State), `{"Total":500}`)
}
