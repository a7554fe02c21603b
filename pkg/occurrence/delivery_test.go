package occurrence_test

import (
	"bytes"
	"context"
	"errors"
	"runtime"
	"testing"
	"time"

	"github.com/onceward/onceward/internal/lab"
	. "github.com/onceward/onceward/internal/lab/labtest"
	"github.com/onceward/onceward/internal/rig"
	"github.com/onceward/onceward/pkg/domain"
	"github.com/onceward/onceward/pkg/exec"
	"github.com/onceward/onceward/pkg/occurrence"
)

func TestABadOccurrenceIsAnsweredAndDeadLettered(t *testing.T) {
	l := Start(t, rig.Options{Configure: func(c *exec.Config) {
		c.Grants[rig.Topics.Occurrences] = exec.Grant{Accounts: exec.Names{lab.Account}, Occurrences: true}
	}}, lab.Domain())
	for record, member := range map[string]string{
		`not JSON`:              "",
		`{"type":"lab.happen"}`: "occurrence_id",
		`{"occurrence_id":"o","type":"lab.nothing"}`:                           "type",
		`{"occurrence_id":"o","type":"lab.happen","kind":"whim"}`:              "kind",
		`{"occurrence_id":"o","type":"lab.happen","payload":{"hook":1,"x":1}}`: "payload/x",
	} {
		equal(t, l.Occur([]byte(record), "invalid").Error.Member, member)
		outputs := l.Store.Outputs()
		equal(t, string(outputs[len(outputs)-2].Value), record)
	}
	l.Occur([]byte(`{"occurrence_id":"o","type":"lab.happen","namespace":"other"}`), "unauthorized")
	l.NothingHeld()
}

func TestAFailingOccurrenceBacksOffAndIsQuarantined(t *testing.T) {
	l, broken := New(t), new(lab.Switch)
	source := l.Occur(lab.Occurrence("o", lab.On(func(context.Context, *occurrence.Occurrence) error { return broken.Err() })), "parked:handler_failed").Source
	l.Advance(7 * time.Second)
	equal(t, broken.Tries.Load(), 4)
	l.Advance(24 * time.Hour)
	l.Operate("o", func(row *exec.Held) { row.Discard = true })
	equal(t, broken.Tries.Load(), exec.MaxFailures)
	l.Expect(source, "parked:handler_failed", "discarded")
	l.NothingHeld()
}

func TestAConflictCountsAsNoAttempt(t *testing.T) {
	l := New(t)
	source := l.Occur(executing(A.Do(lab.Add{N: 2}).At(1)).record(), "parked:waiting e=failed").Source
	l.Advance(24 * time.Hour)
	l.Command(lab.Record("k", A.Do(lab.Add{N: 1})), "committed@1")
	l.Advance(10 * time.Minute)
	l.Expect(source, "parked:waiting e=failed", "committed e=recorded/appended")
}

func TestASlowOccurrenceIsHeldAndDelaysNoOther(t *testing.T) {
	for _, crash := range []bool{false, true} {
		passed, release := make(chan struct{}, 1), make(chan struct{})
		l := Start(t, rig.Options{Configure: func(c *exec.Config) {
			c.Committed = func(b *exec.CommitBundle) {
				if bytes.Contains(b.Outputs, []byte(`"occurrence_id":"o","outcome"`)) { // the second one's result
					passed <- struct{}{}
				}
			}
		}}, lab.Domain())
		l.Quiet()
		sources := l.Feed(Occurrences, lab.Occurrence("slow", lab.On(func(ctx context.Context, o *occurrence.Occurrence) error {
			select {
			case <-release:
			case <-ctx.Done():
			}
			_, err := occurrence.Execute(ctx, A.Do(lab.Add{N: 2}), o, "e")
			return err
		})), executing(A.Do(lab.Add{N: 1})).record())
		<-passed
		l.Expect(sources[1], "committed e=recorded/appended")
		equal(t, l.Row("slow").Kind, exec.Occurring)
		if woken, _ := l.Waker.Wake(t.Context()); woken > 0 {
			t.Error("it was delivered again while it ran")
		}
		if crash {
			l = l.Restart()
		}
		close(release)
		l.Quiet()
		l.Expect(sources[0], "committed e=recorded/appended")
		l.Added(A, 1, 2)
		l.NothingHeld()
	}
}

func setTimer(key string, in time.Duration, h lab.Happen) []byte {
	return lab.Record(key, do(func(s *lab.Stream) error { return occurrence.SetTimer(s, "t", s.Now().Add(in), h) }))
}

func cancelTimer(s *lab.Stream) error {
	occurrence.CancelTimer(s, "t")
	return nil
}

func adding(n int) lab.Happen {
	return lab.On(func(ctx context.Context, o *occurrence.Occurrence) error {
		_, err := occurrence.Execute(ctx, A.Do(lab.Add{N: n}), o, "e")
		return err
	})
}

func TestATimerCommitsWithItsDecision(t *testing.T) {
	l := New(t)
	l.Command(setTimer("set", time.Minute, adding(1)), "committed@0")
	l.Command(setTimer("move", time.Hour, adding(2)), "committed@0")
	l.Command(lab.Record("refused", do(func(s *lab.Stream) error { return errors.Join(cancelTimer(s), domain.Refuse("no")) })), "rejected:no")
	l = l.Restart()
	l.Advance(time.Hour - time.Millisecond)
	l.Added(A)
	l.Advance(time.Millisecond)
	l.Added(A, 2)
	l.Command(setTimer("again", -time.Second, adding(3)), "committed@1")
	l.Command(setTimer("cancelled", time.Second, adding(4)), "committed@2")
	l.Command(lab.Record("cancel", do(cancelTimer)), "committed@2")
	l.Advance(time.Hour)
	l.Added(A, 2, 3)
	l.NothingHeld()
}

func TestATimerThatIsMovedWhileItsHandlerRunsNeverActs(t *testing.T) {
	l := New(t)
	entered, moved := make(chan struct{}), make(chan struct{})
	old := executing(A.Do(lab.Add{N: 1}))
	l.Command(setTimer("set", time.Second, lab.On(func(ctx context.Context, o *occurrence.Occurrence) error {
		close(entered)
		<-moved
		return old.Handle(ctx, o)
	})), "committed@0")
	l.Clock.Set(l.Clock.Now().Add(time.Second))
	_, _ = l.Waker.Wake(t.Context())
	<-entered
	l.Feed(Commands, setTimer("move", time.Hour, adding(2)))
	equal(t, l.Drain(t.Context()), nil)
	close(moved)
	l.Quiet()
	if l.Added(A); !errors.Is(old.err, occurrence.ErrTimerChanged) {
		t.Errorf("got %v", old.err)
	}
	l.Advance(time.Hour)
	l.Added(A, 2)
}

func TestATimerThatRearmsItselfKeepsItsOtherEffects(t *testing.T) {
	l := New(t)
	l.Command(setTimer("set", time.Second, lab.On(func(ctx context.Context, o *occurrence.Occurrence) error {
		rearm := do(func(s *lab.Stream) error { return occurrence.SetTimer(s, "t", s.Now().Add(time.Hour), adding(2)) })
		if _, err := occurrence.Execute(ctx, rearm, o, "rearm"); err != nil || o.Attempt == 1 {
			return errors.New("between the effects")
		}
		return adding(1).Handle(ctx, o)
	})), "committed@0")
	l.Advance(2 * time.Hour)
	l.Added(A, 1, 2)
	l.NothingHeld()
}

func TestAHandlerThatUsesUpItsContextOrExitsHasFailed(t *testing.T) {
	for _, handle := range []func(context.Context, *occurrence.Occurrence) error{
		func(ctx context.Context, o *occurrence.Occurrence) error {
			ctx, cancel := context.WithCancel(ctx)
			cancel()
			return adding(1).Handle(ctx, o)
		},
		func(context.Context, *occurrence.Occurrence) error { runtime.Goexit(); return nil },
	} {
		l := New(t)
		l.Send(rig.Topics.Occurrences, lab.Occurrence("o", lab.On(handle)))
		l.Advance(time.Hour)
		equal(t, l.Row("o").Failures, exec.MaxFailures)
	}
}
