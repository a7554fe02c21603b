// Package storetest is the conformance suite that every store must pass.
package storetest

import (
	"context"
	"errors"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"github.com/google/uuid"

	"github.com/onceward/onceward/internal/decision"
	"github.com/onceward/onceward/pkg/envelope"
	"github.com/onceward/onceward/pkg/exec"
)

// A Subject is an empty store, with the few things that stores do in their own ways.
type Subject struct {
	exec.Store
	Take     func(exec.Partition) exec.Position
	Outputs  func() []envelope.Message
	Announce func(context.Context, decision.Vocabulary) error
}

type suite struct {
	Subject
	*testing.T
}

// Run runs the suite, with a new store for each test.
func Run(t *testing.T, open func(*testing.T) Subject) {
	for name, test := range map[string]func(suite){
		"everything comes back as it was written":  roundTrip,
		"a failed check writes nothing":            checks,
		"a dependent bundle needs its predecessor": dependent,
		"an entry can be changed or freed":         entries,
		"due inputs come with their queues":        due,
		"history is whole and in order":            history,
		"a transaction reads and commits the same": transaction,
		"the vocabulary is that of all that run":   vocabulary,
	} {
		t.Run(name, func(t *testing.T) { test(suite{open(t), t}) })
	}
}

var (
	now   = time.Date(2027, 1, 2, 3, 4, 5, 6e6, time.UTC)
	first = exec.Partition{Topic: "commands"}
)

func equal[T any](s suite, got, want T) {
	s.Helper()
	if diff := cmp.Diff(want, got, cmpopts.EquateEmpty()); diff != "" {
		s.Fatalf("(-want +got)\n%s", diff)
	}
}

func (s suite) commit(b exec.CommitBundle) error {
	b.ID, b.At = rand.Int64(), now
	return s.Commit(s.Context(), &b)
}

func (s suite) mustCommit(b exec.CommitBundle) {
	s.Helper()
	equal(s, s.commit(b), nil)
}

func (s suite) load(q exec.Query) exec.Snapshot {
	s.Helper()
	snapshot, err := s.Load(s.Context(), q)
	equal(s, err, nil)
	return snapshot
}

func name(text string) exec.Name { return exec.Name{Account: "acme", Name: text} }

func (s suite) stream(name exec.Name) exec.Stream {
	s.Helper()
	return s.load(exec.Query{Streams: []exec.Name{name}}).Streams[0]
}

func next(stream exec.Stream) exec.Stream {
	stream.Version++
	return stream
}

func entry(key string) *exec.Entry {
	return &exec.Entry{Key: name(key), Status: envelope.Parked, At: now}
}

func held(key string, kind exec.HeldKind, position int64, due time.Time) *exec.Held {
	return &exec.Held{
		ID: envelope.Derive("test", key), Token: 1, Kind: kind, Account: "acme", Stream: "s", Key: key, Position: position, Since: now, Due: due,
		Record: envelope.Record{Value: []byte("0123456789")},
	}
}

func output(value string) []byte {
	return envelope.Message{Topic: "t", Value: []byte(value)}.AppendTo(nil)
}

func roundTrip(s suite) {
	noise := make([]rune, 512)
	for i := range noise {
		noise[i] = rune('!' + rand.IntN(90)) // it does not compress, and holds quotes and backslashes
	}
	odd := exec.Name{Account: string(noise), Name: string(noise[1:]) + "\n"}
	claim := exec.Name{Account: odd.Account, Name: odd.Name, Internal: true}
	position, stream := s.Take(first), s.stream(odd)
	equal(s, stream, exec.Stream{Name: odd, ID: stream.ID})

	stream = exec.Stream{
		Name: odd, ID: stream.ID, Version: 1, Revision: 1 << 40, Kind: "k", StateVersion: 2, StateLayout: -3,
		State: []byte(`{"n":12345678901234567.890}`), Completed: true, Card: uuid.New(), Head: 4, Tail: 5,
	}
	record := envelope.Record{Source: envelope.Source{Topic: "commands", Partition: 3, Offset: 1 << 40}, Value: []byte{0, 0xff}, Headers: []envelope.Header{{Key: "h"}}}
	written := &exec.Entry{
		Key: odd, Fingerprint: envelope.Fingerprint{1, 15: 2}, Lead: "lead", Type: "t", StreamID: stream.ID, Status: envelope.Committed, Revision: 6,
		Events: 7, Elsewhere: []int64{8, 9}, Source: record.Source, At: now, Actor: "é", CorrelationID: "c",
		Detail: &exec.Detail{Error: &envelope.Problem{Code: "c"}, Response: []byte(`9007199254740993`), Call: &exec.CallRecord{Attempts: 1}},
	}
	row := &exec.Held{
		ID: uuid.New(), Token: 1, Kind: exec.Calling, Home: 2, Account: odd.Account, Stream: odd.Name, Position: 4, Batch: 5, Key: "k", Type: "t",
		Awaits: uuid.New(), Told: envelope.Unknown, Since: now, Due: now.Add(time.Hour), Failures: 6, Error: "e", Discard: true, Record: record,
	}
	s.mustCommit(exec.CommitBundle{
		Fences:  []exec.Fence{{Partition: first, Epoch: position.Epoch, Advance: exec.Advance{To: 10, LeaderEpoch: 3}}},
		Streams: []exec.Stream{stream}, NewEntries: []*exec.Entry{written}, PutHeld: []*exec.Held{row}, Outputs: output("out"),
		DeadLetters: []exec.DeadLetter{{Record: record, Cause: &envelope.Problem{}}},
	})
	equal(s, s.load(exec.Query{Streams: []exec.Name{odd}, Keys: []exec.Name{odd, claim}, Held: []envelope.ID{row.ID, uuid.New()}}),
		exec.Snapshot{Streams: []exec.Stream{stream}, Entries: []*exec.Entry{written}, Held: []*exec.Held{row}})
	equal(s, s.stream(claim).Version, 0)
	equal(s, s.Outputs(), []envelope.Message{{Topic: "t", Value: []byte("out")}})
	equal(s, s.Take(first), exec.Position{Partition: first, Epoch: position.Epoch + 1, Next: 10, LeaderEpoch: 3})
}

func checks(s suite) {
	stale := s.Take(first)
	position, absent := s.Take(first), s.stream(name("taken"))
	taken, row := next(s.stream(name("taken"))), held("h", exec.Timer, 0, now)
	s.mustCommit(exec.CommitBundle{Streams: []exec.Stream{taken}, NewEntries: []*exec.Entry{entry("taken")}, PutHeld: []*exec.Held{row}})
	s.mustCommit(exec.CommitBundle{Streams: []exec.Stream{next(taken)}})

	for what, c := range map[string]struct {
		exec.CommitBundle
		want error
	}{
		"epoch":          {exec.CommitBundle{Fences: []exec.Fence{{Partition: first, Epoch: stale.Epoch}}}, exec.ErrFenced},
		"offset":         {exec.CommitBundle{Fences: []exec.Fence{{Partition: first, Epoch: position.Epoch, Advance: exec.Advance{From: 1, To: 2}}}}, exec.ErrFenced},
		"written stream": {exec.CommitBundle{Streams: []exec.Stream{next(taken)}}, exec.ErrConflict},
		"absent stream":  {exec.CommitBundle{Streams: []exec.Stream{next(absent)}}, exec.ErrConflict},
		"read stream":    {exec.CommitBundle{StreamGuards: []exec.Guard[int64]{{ID: taken.ID, Seen: 1}}}, exec.ErrConflict},
		"held input":     {exec.CommitBundle{HeldGuards: []exec.Guard[envelope.ID]{{ID: row.ID, Seen: 2}}}, exec.ErrConflict},
		"gone input":     {exec.CommitBundle{HeldGuards: []exec.Guard[envelope.ID]{{ID: uuid.New(), Seen: 1}}}, exec.ErrConflict},
		"key":            {exec.CommitBundle{NewEntries: []*exec.Entry{entry("taken")}}, exec.ErrConflict},
	} {
		b := c.CommitBundle
		if b.Fences == nil {
			b.Fences = []exec.Fence{{Partition: first, Epoch: position.Epoch, Advance: exec.Advance{To: 1}}}
		}
		b.NewEntries, b.Streams = append(b.NewEntries, entry("new")), append(b.Streams, next(s.stream(name("new"))))
		b.DeleteHeld, b.Outputs = []envelope.ID{row.ID}, output("out")
		if err := s.commit(b); !errors.Is(err, c.want) {
			s.Errorf("%s: got %v, want %v", what, err, c.want)
		}
	}
	after := s.load(exec.Query{Streams: []exec.Name{name("new")}, Keys: []exec.Name{name("new")}, Held: []envelope.ID{row.ID}})
	positions, err := s.Positions(s.Context(), []exec.Partition{first})
	equal(s, err, nil)
	equal(s, positions, []exec.Position{position})
	equal(s, []int{int(after.Streams[0].Version), len(after.Entries), len(after.Held), len(s.Outputs())}, []int{0, 0, 1, 0})
	s.mustCommit(exec.CommitBundle{StreamGuards: []exec.Guard[int64]{{ID: taken.ID, Seen: 2}}, HeldGuards: []exec.Guard[envelope.ID]{{ID: row.ID, Seen: 1}}})
}

func dependent(s suite) {
	stream := next(s.stream(name("s")))
	lost := errors.New("the predecessor lost")
	after := func(version exec.Stream, outcome error) func(context.Context) error {
		return func(context.Context) error {
			return errors.Join(s.commit(exec.CommitBundle{Streams: []exec.Stream{version}, Outputs: output("before")}), outcome)
		}
	}
	// Someone else makes the very version that the bundle was built on.
	err := s.commit(exec.CommitBundle{After: after(stream, lost), Streams: []exec.Stream{next(stream)}, NewEntries: []*exec.Entry{entry("k")}})
	equal(s, errors.Is(err, lost), true)
	equal(s, s.stream(name("s")).Version, 1)

	stream = next(stream)
	s.mustCommit(exec.CommitBundle{After: after(stream, nil), Streams: []exec.Stream{next(stream)}, NewEntries: []*exec.Entry{entry("k")}, Outputs: output("after")})
	equal(s, string(s.Outputs()[2].Value), "after")
}

func entries(s suite) {
	s.mustCommit(exec.CommitBundle{NewEntries: []*exec.Entry{entry("changed"), entry("freed")}})
	changed := entry("changed")
	changed.Status = envelope.Committed
	s.mustCommit(exec.CommitBundle{FreedKeys: []exec.Name{name("changed"), name("freed")}, ChangedEntries: []*exec.Entry{changed}})
	equal(s, s.load(exec.Query{Keys: []exec.Name{name("changed"), name("freed")}}).Entries, []*exec.Entry{changed})
}

func due(s suite) {
	s.Take(exec.Partition{Topic: first.Topic, Number: 1})
	never := time.Time{}
	elsewhere, waiter := held("elsewhere", exec.Timer, 0, now), held("waiter", exec.Waiter, 0, never)
	elsewhere.Home, waiter.Awaits = 3, uuid.New()
	s.mustCommit(exec.CommitBundle{PutHeld: []*exec.Held{
		held("head", exec.Queued, 5, now), held("gap", exec.Gap, 6, never), held("next", exec.Queued, 7, never),
		held("call", exec.Calling, 8, never), held("last", exec.Queued, 9, never),
		held("early", exec.Timer, 0, now.Add(-time.Hour)), held("later", exec.Timer, 0, now.Add(time.Microsecond)), elsewhere, waiter,
	}})
	keys := func(change func(*exec.DueQuery)) (keys []string) {
		q := exec.DueQuery{Now: now, Topic: first.Topic, Partitions: []int32{0}, Rows: 100, Bytes: 1000}
		change(&q)
		rows, err := s.Due(s.Context(), q)
		equal(s, err, nil)
		for _, row := range rows {
			keys = append(keys, row.Key)
			equal(s, row.Partition, q.Partitions[0])
		}
		return keys
	}
	equal(s, keys(func(*exec.DueQuery) {}), []string{"early", "head", "gap", "next"})
	equal(s, keys(func(q *exec.DueQuery) { q.Partitions = []int32{1} }), []string{"elsewhere"})
	equal(s, keys(func(q *exec.DueQuery) { q.ExceptKinds = []exec.HeldKind{exec.Queued} }), []string{"early"})
	equal(s, keys(func(q *exec.DueQuery) { q.Rows = 3 }), []string{"early", "head", "gap"})
	equal(s, keys(func(q *exec.DueQuery) { q.Bytes = 1 }), []string{"early"})
	equal(s, keys(func(q *exec.DueQuery) { q.Except = []envelope.ID{envelope.Derive("test", "head")} }), []string{"early"})

	s.mustCommit(exec.CommitBundle{
		DeleteHeld: []envelope.ID{envelope.Derive("test", "head"), envelope.Derive("test", "early")},
		WakeHeads:  []exec.Stream{{Name: name("s"), Head: 8}}, WakeAwaits: []envelope.ID{waiter.Awaits},
	})
	equal(s, keys(func(*exec.DueQuery) {}), []string{"waiter", "call"})
}

func history(s suite) {
	stream := next(s.stream(name("s")))
	var events []exec.Event
	for i := range 25000 {
		events = append(events, exec.Event{
			StreamID: stream.ID, Revision: int64(1 + i/3), Index: int32(i % 3), ID: uuid.New(), Type: "t", Version: 2, Payload: []byte(`{}`),
			At: now, Key: exec.Name{Name: "k"}, Nested: []string{"a", `"b`}[:i%3],
		})
	}
	s.mustCommit(exec.CommitBundle{Streams: []exec.Stream{stream}, Events: events})
	read := 0
	equal(s, s.History(s.Context(), stream.ID, 8000, func(e *exec.Event) error {
		if equal(s, e.ID.String(), events[read].ID.String()); read < 3 {
			equal(s, *e, events[read])
		}
		read++
		return nil
	}), nil)
	equal(s, read, 24000)
}

func transaction(s suite) {
	stream := next(s.stream(name("s")))
	s.mustCommit(exec.CommitBundle{Streams: []exec.Stream{stream}})
	for _, commit := range []bool{false, true} {
		tx, err := s.Begin(s.Context())
		equal(s, err, nil)
		snapshot, err := tx.Load(s.Context(), exec.Query{Streams: []exec.Name{name("s")}})
		equal(s, err, nil)
		equal(s, snapshot.Streams, []exec.Stream{stream})
		if commit {
			equal(s, tx.Commit(s.Context(), &exec.CommitBundle{Streams: []exec.Stream{next(stream)}}), nil)
		} else {
			tx.Rollback()
		}
	}
	equal(s, s.stream(name("s")), next(stream))
}

func vocabulary(s suite) {
	equal(s, s.Announce(s.Context(), decision.Vocabulary{{Type: "a"}: "", {Type: "b"}: "role"}), nil)
	equal(s, s.Announce(s.Context(), decision.Vocabulary{{Type: "a"}: "", {Type: "a", Member: "m"}: ""}), nil)
	equal(s, s.load(exec.Query{Vocabulary: true}).Vocabulary, decision.Vocabulary{{Type: "a"}: "", {Type: "a", Member: "m"}: "", {Type: "b"}: "role"})
}
