package exec_test

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/onceward/onceward/internal/decision"
	"github.com/onceward/onceward/internal/lab"
	. "github.com/onceward/onceward/internal/lab/labtest"
	"github.com/onceward/onceward/internal/rig"
	"github.com/onceward/onceward/pkg/domain"
	"github.com/onceward/onceward/pkg/envelope"
	"github.com/onceward/onceward/pkg/exec"
)

const unknown = "outcome_unknown"

type reply struct {
	domain.Answer
	err error
}

var (
	yes     = reply{Answer: domain.Yes([]byte(`{"ref":7}`))}
	no      = reply{Answer: domain.No("closed", "the account is closed")}
	timeout = reply{err: errors.New("timeout")}
	refused = reply{err: domain.NotSent(errors.New("connection refused"))}
)

// A script gives its replies in order, and keeps the attempts.
type script struct {
	mu       sync.Mutex
	replies  []reply
	attempts []domain.Attempt
}

func replying(replies ...reply) *script { return &script{replies: replies} }

func (s *script) ask(_ context.Context, a domain.Attempt) (domain.Answer, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.attempts = append(s.attempts, a)
	r := s.replies[len(s.attempts)-1]
	return r.Answer, r.err
}

func TestACallEndsAsItsAnswerSays(t *testing.T) {
	for want, r := range map[string]reply{"committed@1": yes, "rejected:closed": no, unknown: timeout, unknown + " ": {}} {
		l, bank := New(t), replying(r)
		record := lab.Record("k", A.Call(lab.Calling(lab.Bank{Call: bank.ask})))
		want = strings.TrimSpace(want)
		outcome := l.Command(record, want).Outcomes[0]
		l.Command(record, want+"*")
		l.Restart().Advance(24 * time.Hour)
		equal(t, len(bank.attempts), 1)
		equal(t, outcome.AttemptID, bank.attempts[0].ID)
		equal(t, outcome.Response, r.Body)
	}
}

func TestNothingIsCalledThatCouldNotCommit(t *testing.T) {
	l, bank := New(t), replying()
	call := A.Call(lab.Calling(lab.Bank{Call: bank.ask}))
	l.Command(lab.Record("stale", call.At(3)), "revision_conflict@0")
	l.Command(lab.Turn(lab.Batch("together", call, add("other", A, 1))), "invalid invalid")
	l.Command(do("complete", A, (*lab.Stream).Complete), "committed@0")
	l.Command(lab.Record("completed", call), "rejected:stream_completed")
	equal(t, len(bank.attempts), 0)
}

func TestACallThatWasNotSentIsTriedAgain(t *testing.T) {
	l, bank := New(t), replying(refused, refused, yes)
	source := l.Command(lab.Record("k", A.Call(lab.Calling(lab.Bank{Call: bank.ask}))), "parked:not_sent").Source
	l.Advance(time.Minute)
	l.Expect(source, "parked:not_sent", "committed@1")
	if a := bank.attempts; a[0].Key != a[2].Key || a[0].ID == a[2].ID {
		t.Errorf("attempts must share their key and not their id: %+v", a)
	}
}

func TestOnlyADefiniteAnswerSettlesAnUnknownOutcome(t *testing.T) {
	l, bank, asked := New(t), replying(timeout), replying(timeout, refused, no)
	record := lab.Turn(lab.Batch("k", A.Call(lab.Calling(lab.Bank{Call: bank.ask, Reconcile: asked.ask}).Askable())), add("next", B, 1))
	first, resent := l.Command(record, unknown+" "+waiting), l.Command(record, unknown+"* "+waiting)
	behind := l.Command(lab.Turn(add("behind", A, 2)), waiting)
	l.Operate("k", func(row *exec.Held) { row.Discard = true }) // a call that may have been made keeps its key
	l.Advance(time.Hour)
	l.Expect(first.Source, unknown+" "+waiting, "rejected:closed skipped")
	l.Expect(resent.Source, unknown+"* "+waiting, "rejected:closed* skipped")
	l.Expect(behind.Source, waiting, "committed@1")
	equal(t, []int{len(bank.attempts), len(asked.attempts)}, []int{1, 3})
	l.NothingHeld()
}

func TestAnOperatorSettlesAnUnknownOutcomeAndTheTurnGoesOn(t *testing.T) {
	l := New(t)
	turn := l.Command(lab.Turn(lab.Batch("k", A.Call(lab.Calling(lab.Bank{Call: replying(timeout).ask}))), add("next", A, 1)), unknown+" "+waiting)
	l.Command(do("moves", B, func(s *lab.Stream) error { return A.In(s).Emit(lab.Added{N: 5}) }), "committed@0")
	l = l.Restart()
	l.Operate("k", func(row *exec.Held) {
		row.Resolution = &domain.Answer{Status: envelope.Committed, By: "ann", Why: "statement"}
	})
	l.Expect(turn.Source, unknown+" "+waiting, "committed@2 committed@3")
	equal(t, l.Entry("k").Detail.Call.Answer.By, "ann")
	l.Added(A, 5, 100, 1)
}

func TestAFailingSettleStepNeverCallsAgain(t *testing.T) {
	l, bank, broken := New(t), replying(yes), new(lab.Switch)
	source := l.Command(lab.Record("k", A.Call(lab.Calling(lab.Bank{Call: bank.ask, Settle: func(s *lab.Stream, _ domain.Answer) error {
		if broken.Err() != nil {
			return domain.Refuse("too_late")
		}
		return s.Emit(lab.Added{N: 1})
	}}))), failed).Source
	l.Operate("k", discard)
	broken.Mend()
	l.Restart().Advance(time.Hour)
	l.Expect(source, failed, "committed@1")
	equal(t, len(bank.attempts), 1)
}

// hanging starts a call and returns while the bank has the request. Release gives it an answer.
func hanging(l Lab, later *script, wrap func(lab.Call) domain.External[lab.State]) (_ envelope.Source, release chan<- reply) {
	called, replies := make(chan struct{}), make(chan reply)
	var first sync.Once
	source := l.Feed(Commands, lab.Record("k", A.Call(wrap(lab.Calling(lab.Bank{Call: func(ctx context.Context, a domain.Attempt) (domain.Answer, error) {
		hangs := false
		first.Do(func() { hangs = true })
		if !hangs {
			return later.ask(ctx, a)
		}
		close(called)
		select {
		case r := <-replies:
			return r.Answer, r.err
		case <-ctx.Done():
			return domain.Answer{}, ctx.Err()
		}
	}})))))[0]
	_ = l.Settle(context.Background())
	_, _ = l.Waker.Wake(context.Background())
	<-called
	return source, replies
}

func plain(c lab.Call) domain.External[lab.State] { return c }

func TestRecoveryRepeatsACallOnlyIfItIsDeclaredIdempotent(t *testing.T) {
	safe := func(c lab.Call) domain.External[lab.State] { return c.Safe() }
	for name, c := range map[string]struct {
		wrap  func(lab.Call) domain.External[lab.State]
		later *script
		want  string
	}{
		"plain":                                  {plain, replying(), unknown},
		"idempotent":                             {safe, replying(yes), "committed@1"},
		"idempotent, and the repeat is not sent": {safe, replying(refused), unknown},
	} {
		t.Run(name, func(t *testing.T) {
			l := New(t)
			source, _ := hanging(l, c.later, c.wrap)
			l = l.Restart()
			l.Advance(time.Hour)
			l.Expect(source, c.want)
			equal(t, len(c.later.attempts), len(c.later.replies))
		})
	}
}

func TestALateAnswerSettlesOrIsKeptAsAContradiction(t *testing.T) {
	for _, resolved := range []bool{false, true} {
		frozen := New(t)
		source, release := hanging(frozen, replying(), plain)
		l := Start(t, rig.Options{Store: frozen.Store, Clock: frozen.Clock}, lab.Domain())
		l.Advance(time.Minute)
		if resolved {
			l.Operate("k", func(row *exec.Held) { row.Resolution = &no.Answer })
		}
		release <- yes
		frozen.Quiet()
		if late := l.Entry("k").Detail.Call.Late; resolved {
			l.Expect(source, unknown, "rejected:closed")
			equal(t, late, &yes.Answer)
		} else {
			l.Expect(source, unknown, "committed@1")
			equal(t, late, nil)
		}
	}
}

func TestTheCommitAfterACallSurvivesAConflict(t *testing.T) {
	l := New(t)
	source, release := hanging(l, replying(), plain)
	other := Start(t, rig.Options{Store: l.Store, Clock: l.Clock}, lab.Domain())
	other.Feed(exec.Partition{Topic: rig.Topics.Commands, Number: 1}, do("into", B, func(s *lab.Stream) error { return A.In(s).Emit(lab.Added{N: 5}) }))
	equal(t, other.Settle(t.Context()), nil)
	release <- yes
	equal(t, l.Settle(t.Context()), nil)
	l.Expect(source, "committed@2")
	l.Added(A, 5, 100)
}

func TestADiscardedExternalFollowUpSettlesAsNo(t *testing.T) {
	l := New(t)
	call := lab.Calling(lab.Bank{Call: replying(refused).ask, Settle: func(s *lab.Stream, answer domain.Answer) error {
		return s.Emit(lab.Added{N: -1, Tag: answer.Error.Code})
	}})
	var key string
	l.Command(do("k", A, func(s *lab.Stream) (err error) {
		key, err = s.Send(A.Call(call))
		return err
	}), "committed@0")
	l.Operate(key, discard)
	equal(t, l.State(A).Tags, map[string]int{"discarded": 1})
	l.NothingHeld()
}

func TestAFollowUpThatIsRefusedBeforeItsCallSettlesAsNo(t *testing.T) {
	l := New(t)
	l.Command(do("k", A, func(s *lab.Stream) error {
		_, err := s.Send(A.Call(lab.Calling(lab.Bank{Settle: func(s *lab.Stream, answer domain.Answer) error {
			return s.Emit(lab.Added{N: -1, Tag: answer.Error.Code})
		}})).At(7))
		return err
	}), "committed@0")
	equal(t, l.State(A).Tags, map[string]int{"revision_conflict": 1})
}

func TestAnAnswerIsStoredWhateverComesWithIt(t *testing.T) {
	l, odd := New(t), domain.Yes([]byte(strings.Repeat("[", 9999)+strings.Repeat("]", 9999)))
	odd.Why = "\xff\x00"
	l.Command(lab.Record("k", A.Call(lab.Calling(lab.Bank{Call: replying(reply{Answer: odd}).ask}))), "committed@1")
	equal(t, l.Entry("k").Detail.Call.Answer, &domain.Answer{Status: envelope.Committed, Why: "\uFFFD\\u0000"})
}

type marks struct {
	mu   sync.Mutex
	byID map[int64][]int64
}

func (m *marks) Mark(_ context.Context, id int64, inputs []int64) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.byID[id] = inputs
	return nil
}

func (m *marks) Marks(context.Context) ([][]int64, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.Collect(maps.Values(m.byID)), nil
}

func TestASettleThatHangsIsQuarantinedAndItsCallIsNotRepeated(t *testing.T) {
	suspects := &exec.Suspects{Store: &marks{byID: map[int64][]int64{}}}
	wary := func(c *exec.Config) { c.Suspects = suspects }
	l, bank, settles := Start(t, rig.Options{Configure: wary}, lab.Domain()), replying(yes), 0
	l.Command(lab.Record("k", A.Call(lab.Calling(lab.Bank{Call: bank.ask, Settle: func(*lab.Stream, domain.Answer) error {
		if settles++; settles == 2 { // as the watchdog does when a handler hangs
			return errors.Join(errors.New("hung"), suspects.Convict(t.Context(), l.Running()))
		}
		return errors.New("broken")
	}}))), "parked:handler_failed")
	before := *l.Row("k")
	l.Advance(time.Second)
	l.Kill()

	// The process died, so that attempt never committed.
	l.Store.Operate(before.ID, l.Clock.Now(), func(h *exec.Held) { h.Failures = before.Failures })
	if err := suspects.Alert(t.Context()); err != nil {
		t.Fatal(err)
	}
	l = Start(t, rig.Options{Store: l.Store, Clock: l.Clock, Configure: wary}, lab.Domain())
	l.Advance(time.Hour)
	equal(t, []int{settles, len(bank.attempts), int(l.Row("k").Failures)}, []int{2, 1, exec.MaxFailures})
}

type askable struct{}

func (askable) Settle(*lab.Stream, domain.Answer) error { return nil }

func (askable) Reconcile(context.Context, domain.Attempt) (domain.Answer, error) {
	return domain.Yes(nil), nil
}

func TestAnEndpointKeepsTheTypesOwnReconciler(t *testing.T) {
	l := Start(t, rig.Options{Configure: func(c *exec.Config) {
		if err := c.Catalog.Bind("lab.askable", decision.Endpoint{Call: func(context.Context, decision.Value, domain.Attempt) (domain.Answer, error) {
			return domain.Answer{}, timeout.err
		}}); err != nil {
			t.Fatal(err)
		}
	}}, lab.Domain(domain.Externals[lab.State]{"askable": askable{}}))
	sent := l.Command([]byte(`{"account_id":"default","stream":"a","idempotency_key":"k","type":"lab.askable"}`), unknown)
	l.Advance(time.Minute)
	l.Expect(sent.Source, unknown, "committed@0")
}
