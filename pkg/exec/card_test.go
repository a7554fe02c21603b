package exec_test

import (
	"errors"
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

const awaiting = "awaiting_confirmation"

func asking(key string, n int, card domain.Card) envelope.Batch {
	return lab.Batch(key, A.Do(lab.Do(func(s *lab.Stream) error { return errors.Join(s.Emit(lab.Added{N: n}), s.Confirm(card)) })))
}

func answer(key string, to envelope.Result, choice decision.Choice) envelope.Batch {
	for _, o := range to.Outcomes {
		if o.Status == envelope.Awaiting {
			return lab.Batch(key, lab.Answer(A, o.CardID, choice))
		}
	}
	panic("no card")
}

func TestConfirmingRunsTheHeldTurnInTheAnswersBundle(t *testing.T) {
	var bundles []int
	l := Start(t, rig.Options{Configure: func(c *exec.Config) {
		c.Committed = func(b *exec.CommitBundle) { bundles = append(bundles, len(b.Events)) }
	}}, lab.Domain())
	record := lab.Turn(add("before", B, 1), asking("ask", 2, domain.Card{}), add("after", B, 3))
	asked := l.Command(record, "committed@1 "+awaiting+" "+waiting)
	resent := l.Command(record, "committed@1* "+awaiting+"* "+waiting)
	l.Command(do("passes", A, func(*lab.Stream) error { return nil }), "committed@0")
	l.Advance(23 * time.Hour)
	l.Added(A)

	bundles = nil
	l.Command(lab.Turn(answer("yes", asked, "confirm")), "committed@0")
	equal(t, bundles[0], 2)
	l.Expect(asked.Source, "committed@1 "+awaiting+" "+waiting, "committed@1 committed@1 committed@2")
	l.Expect(resent.Source, "committed@1* "+awaiting+"* "+waiting, "committed@1* committed@1* committed@2*")
	l.Command(lab.Turn(answer("yes", asked, "confirm")), "committed@0*")
	l.Command(lab.Turn(answer("no", asked, "decline")), "rejected:card_confirmed")
	l.Added(A, 2)
	l.NothingHeld()
}

func TestEveryOtherEndOfACardRejectsItsCommand(t *testing.T) {
	for name, c := range map[string]struct {
		end  func(Lab, envelope.Result)
		want string
	}{
		"declined": {func(l Lab, asked envelope.Result) { l.Command(lab.Turn(answer("no", asked, "decline")), "committed@0") }, "card_declined"},
		"expired":  {func(l Lab, _ envelope.Result) { l.Advance(24 * time.Hour) }, "card_expired"},
		"answered late, before the waker": {func(l Lab, asked envelope.Result) {
			l.Clock.Set(l.Clock.Now().Add(24 * time.Hour))
			l.Command(lab.Turn(answer("late", asked, "confirm")), "rejected:card_expired")
		}, "card_expired"},
		"moved": {func(l Lab, _ envelope.Result) { l.Command(lab.Turn(add("k", A, 5)), "committed@1") }, "card_invalidated"},
		"moved by another stream": {func(l Lab, _ envelope.Result) {
			l.Command(do("k", B, func(s *lab.Stream) error { return A.In(s).Emit(lab.Added{N: 5}) }), "committed@0")
		}, "card_invalidated"},
		"replaced": {func(l Lab, _ envelope.Result) { l.Command(lab.Turn(asking("k", 5, domain.Card{})), awaiting) }, "card_invalidated"},
	} {
		t.Run(name, func(t *testing.T) {
			l := New(t)
			asked := l.Command(lab.Turn(asking("ask", 1, domain.Card{}), add("after", B, 2)), awaiting+" "+waiting)
			l = l.Restart()
			c.end(l, asked)
			l.Expect(asked.Source, awaiting+" "+waiting, "rejected:"+c.want+" skipped")
			l.Command(lab.Turn(answer("yes", asked, "confirm")), "rejected:"+c.want)
			if l.State(A).Sum%5 != 0 {
				t.Error("the held batch ran")
			}
		})
	}
}

func TestACardCanNeedARoleAndASecondActor(t *testing.T) {
	l := New(t)
	asked := l.Command(lab.With(envelope.Turn{Actor: "ann"}, asking("ask", 1, domain.Card{Role: "approver", SecondActor: true})), awaiting)
	by := func(actor, role, key string) []byte {
		return lab.With(envelope.Turn{Actor: actor, Roles: []string{role}}, answer(key, asked, "confirm"))
	}
	l.Command(by("ben", "teller", "yes"), "unauthorized")
	l.Command(by("ann", "approver", "own"), "rejected:same_actor")
	l.Command(by("", "approver", "nameless"), "rejected:same_actor")
	l.Command(lab.Record("elsewhere", lab.Answer(B, asked.Outcomes[0].CardID, "confirm")), "rejected:card_not_found")
	l.Command(lab.With(envelope.Turn{AccountID: "other"}, answer("foreign", asked, "confirm")), "rejected:card_not_found")
	l.Command(lab.Turn(answer("unclear", asked, "yes")), "invalid")
	l.Command(by("ben", "approver", "yes"), "committed@0")
	l.Command(by("ben", "teller", "yes"), "unauthorized")
	l.Added(A, 1)
}

func TestAConfirmationHoldsOnlyAtItsRevision(t *testing.T) {
	for moved, last := range map[bool]string{false: "committed@1", true: awaiting} {
		l, broken := New(t), new(lab.Switch)
		asked := l.Command(do("ask", A, func(s *lab.Stream) error {
			if err := s.Confirm(domain.Card{}); err != nil {
				return err
			}
			return s.Run(broken.Add(1))
		}), awaiting)
		l.Command(lab.Turn(answer("yes", asked, "confirm")), "committed@0")
		if moved {
			l.Command(do("move", B, func(s *lab.Stream) error { return A.In(s).Emit(lab.Added{N: 5}) }), "committed@0")
		}
		broken.Mend()
		l.Advance(time.Second)
		l.Expect(asked.Source, awaiting, failed, last)
	}
}

func TestAnAnswerThatWaitedInTheQueueStillRunsItsBatchFirst(t *testing.T) {
	l := New(t)
	asked := l.Command(lab.Turn(asking("ask", 1, domain.Card{})), awaiting)
	l.Command(lab.Record("blocker", A.Do(new(lab.Switch).Add(9))), failed)
	l.Command(lab.Turn(answer("yes", asked, "confirm")), waiting)
	l.Command(lab.Turn(add("behind", A, 2)), waiting)
	l.Operate("blocker", discard)
	l.Added(A, 1, 2)
	l.NothingHeld()
}

func TestEachQuestionOfABatchNeedsItsOwnCard(t *testing.T) {
	l := New(t)
	both := asking("small", 1, domain.Card{})
	both.Commands = append(both.Commands, asking("large", 2, domain.Card{Role: "chief"}).Commands...)
	const waits = awaiting + " " + awaiting
	first := l.Command(lab.Turn(both), waits)
	teller := envelope.Turn{Roles: []string{"teller"}}
	l.Command(lab.With(teller, answer("1", first, "confirm")), "committed@0")
	second := l.Expect(first.Source, waits, waits)
	l.Command(lab.With(teller, answer("2", second, "confirm")), "unauthorized")
	l.Added(A)
	l.Command(lab.Turn(answer("2", second, "confirm")), "committed@0")
	l.Added(A, 1, 2)
}

func TestARefusalComesBeforeACard(t *testing.T) {
	New(t).Command(do("k", A, func(s *lab.Stream) error { return errors.Join(s.Confirm(domain.Card{}), domain.Refuse("no")) }), "rejected:no")
}

func TestATurnThatCameInTimeDoesNotExpireHalfway(t *testing.T) {
	l := New(t)
	asked := l.Command(lab.With(envelope.Turn{NotAfter: new(rig.Epoch)}, asking("ask", 1, domain.Card{}), add("next", B, 2)), awaiting+" "+waiting)
	l.Advance(time.Hour)
	l.Command(lab.Turn(answer("yes", asked, "confirm")), "committed@0")
	l.Added(B, 2)
}
