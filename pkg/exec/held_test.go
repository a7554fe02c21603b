package exec_test

import (
	"bytes"
	"testing"
	"time"

	"github.com/onceward/onceward/internal/lab"
	. "github.com/onceward/onceward/internal/lab/labtest"
	"github.com/onceward/onceward/internal/rig"
	"github.com/onceward/onceward/pkg/envelope"
	"github.com/onceward/onceward/pkg/exec"
)

const failed, waiting = "parked:handler_failed", "parked:waiting"

func discard(row *exec.Held) { row.Discard = true }
func retry(*exec.Held)       {}

func TestAFailingHandlerParksItsStreamAndNoOther(t *testing.T) {
	l, broken := New(t), new(lab.Switch)
	head := lab.Record("head", A.Do(broken.Add(1)))
	first := l.Command(head, failed)
	behind := l.Command(lab.With(envelope.Turn{NotAfter: new(rig.Epoch)}, add("behind", A, 2)), waiting)
	resent := l.Command(head, failed+"*")
	l.Command(lab.Turn(add("behind", C, 9)), "idempotency_mismatch") // a queued record has reserved its key
	l.Command(do("into", B, func(s *lab.Stream) error { return A.In(s).Emit(lab.Added{N: 7}) }), "committed@0")
	l.Command(do("panics", C, func(*lab.Stream) error { panic("boom") }), failed)

	l = l.Restart()
	broken.Mend()
	l.Advance(time.Second)
	l.Expect(first.Source, failed, "committed@2")
	l.Expect(behind.Source, waiting, "committed@3") // its deadline was judged when it came
	l.Expect(resent.Source, failed+"*", "committed@2*")
	l.Command(lab.Turn(add("later", A, 3)), "committed@4")
	l.Added(A, 7, 1, 2, 3)
}

func TestBackoffDoublesAndEndsInQuarantine(t *testing.T) {
	l := New(t)
	var at []time.Duration
	source := l.Command(do("k", A, func(s *lab.Stream) error {
		if at = append(at, s.Now().Sub(rig.Epoch)/time.Second); len(at) <= exec.MaxFailures {
			panic("not yet")
		}
		return nil
	}), failed).Source
	l.Advance(24 * time.Hour)
	equal(t, at, []time.Duration{0, 1, 3, 7, 15, 31, 63, 127, 255, 511})
	l.Operate("k", retry)
	l.Expect(source, failed, "committed@0")
	l.NothingHeld()
}

func TestDiscardingFreesKeysAndAnswersEverySender(t *testing.T) {
	l := New(t)
	head := lab.Record("head", A.Do(new(lab.Switch).Add(1)))
	first, resent := l.Command(head, failed), l.Command(head, failed+"*")
	second, third := l.Command(lab.Turn(add("second", A, 2)), waiting), l.Command(lab.Turn(add("third", A, 3), add("rest", B, 1)), waiting+" "+waiting)
	fourth := l.Command(lab.Turn(add("fourth", A, 4)), waiting)

	l.Operate("fourth", retry) // which cannot jump the queue
	l.Operate("third", discard)
	l.Expect(third.Source, waiting+" "+waiting, "discarded skipped")
	l.Added(A)
	l.Operate("head", discard)
	l.Expect(first.Source, failed, "discarded")
	l.Expect(resent.Source, failed+"*", "discarded")
	l.Expect(second.Source, waiting, "committed@1")
	l.Expect(fourth.Source, waiting, "committed@2")
	l.Command(lab.Turn(add("head", A, 5), add("third", A, 6)), "committed@3 committed@4")
	l.Added(A, 2, 4, 5, 6)
	l.NothingHeld()
}

func TestAParkedTurnGoesOnFromWhereItStopped(t *testing.T) {
	l, first, second := New(t), new(lab.Switch), new(lab.Switch)
	blocker := l.Command(lab.Record("blocker", C.Do(second.Add(9))), failed)
	turn := l.Command(lab.Turn(add("k1", A, 1), lab.Batch("k2", B.Do(first.Add(2))), add("k3", B, 3), add("k4", C, 4)),
		"committed@1 "+failed+" "+waiting+" "+waiting)
	l.Command(lab.Turn(add("passes", A, 5)), "committed@2")
	l.Command(lab.Turn(add("behind", B, 6)), waiting)

	first.Mend()
	l.Advance(time.Second)
	equal(t, l.Entry("k1").Detail.Turn.Phase, 3)
	second.Mend()
	l.Advance(time.Minute)
	l.Expect(blocker.Source, failed, "committed@1")
	l.Expect(turn.Source, "committed@1 "+failed+" "+waiting+" "+waiting,
		"committed@1 committed@1 committed@2 "+waiting, "committed@1 committed@1 committed@2 committed@2")
	l.Added(B, 2, 3, 6)
	l.Added(C, 9, 4)
	equal(t, l.Entry("k1").Detail.Turn.Phase, 4)
	l.NothingHeld()
}

func restartWith(t *testing.T, l Lab, topic string, accounts ...string) Lab {
	l.Kill()
	return Start(t, rig.Options{Store: l.Store, Clock: l.Clock, Configure: func(c *exec.Config) { c.Grants[topic] = exec.Grant{Accounts: accounts} }}, lab.Domain())
}

func TestAHeldRecordThatIsNoLongerAllowedFreesItsKeyAndItsStream(t *testing.T) {
	l := New(t)
	head := l.Command(lab.Record("head", A.Do(new(lab.Switch).Add(1))), failed)
	l = restartWith(t, l, rig.Topics.Commands, "other")
	l.Advance(time.Second)
	l.Expect(head.Source, failed, "unauthorized")
	l.Restart().Command(lab.Turn(add("head", A, 2)), "committed@1")
}

func TestAHeldRecordWaitsForAnInstanceThatHasItsTopic(t *testing.T) {
	broken := new(lab.Switch)
	l := restartWith(t, New(t), "new", lab.Account)
	source := l.Send("new", bytes.Replace(lab.Record("k", A.Do(broken.Add(1))), []byte(`"account_id":"default",`), nil, 1)).Source
	broken.Mend()
	l = l.Restart()
	l.Advance(time.Minute)
	l.Expect(source, failed)
	l = restartWith(t, l, "new", lab.Account)
	l.Advance(time.Second)
	l.Expect(source, failed, "committed@1")
}
