package occurrence_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/google/go-cmp/cmp"

	"github.com/onceward/onceward/internal/lab"
	. "github.com/onceward/onceward/internal/lab/labtest"
	"github.com/onceward/onceward/internal/rig"
	"github.com/onceward/onceward/pkg/domain"
	"github.com/onceward/onceward/pkg/envelope"
	"github.com/onceward/onceward/pkg/exec"
	"github.com/onceward/onceward/pkg/exectest"
	"github.com/onceward/onceward/pkg/occurrence"
	"github.com/onceward/onceward/pkg/receipt"
)

func equal[T any](t *testing.T, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Fatalf("(-want +got)\n%s", diff)
	}
}

// A probe is an occurrence with the one effect "e", and keeps what its last Execute returned.
type probe struct {
	lab.Happen
	result receipt.Result
	err    error
}

func executing(call domain.Call, roles ...string) *probe {
	p := new(probe)
	p.Happen = lab.On(func(ctx context.Context, o *occurrence.Occurrence) error {
		p.result, p.err = occurrence.Execute(ctx, call, o, "e", roles...)
		return p.err
	})
	return p
}

func (p *probe) record() []byte { return lab.Occurrence("o", p.Happen) }

func do(decide func(*lab.Stream) error) domain.Call { return A.Do(lab.Do(decide)) }

const failedEffect = "parked:handler_failed e=failed"

func TestASettledEffectHasOneReceipt(t *testing.T) {
	for name, c := range map[string]struct {
		call             domain.Call
		outcome, receipt string
	}{
		"events":     {A.Do(lab.Add{N: 1}), "appended", "command: lab.add\noutcome: appended\nevents: 1\n"},
		"no events":  {do(func(s *lab.Stream) error { return domain.Respond(s, 7) }), "no_events", "outcome: no_events\nevents: 0\n"},
		"validation": {A.Do(lab.Add{N: 13}), "refused", "reason: validation validation_failed\n"},
		"members": {do(func(*lab.Stream) error {
			return errors.Join(domain.RefuseMember("bad", "amount", "no"), domain.Refuse("too_little"))
		}), "refused", "reason: validation amount\nreason: business too_little\n"},
		"constraint": {do(func(s *lab.Stream) error {
			return errors.Join(B.In(s).Claim("email", "e"), s.Claim("email", "e"))
		}), "refused", "reason: constraint email\n"},
	} {
		t.Run(name, func(t *testing.T) {
			l, p := New(t), executing(c.call)
			l.Occur(p.record(), "committed e=recorded/"+c.outcome)
			first := p.result
			if !first.IsSettled() || first.Command == nil || !strings.HasSuffix(first.Receipt, c.receipt) {
				t.Fatalf("got %+v", first)
			}
			l = l.Restart()
			l.Occur(p.record(), "committed e=already_recorded/"+c.outcome)
			equal(t, p.result, receipt.Result{Key: first.Key, Disposition: receipt.AlreadyRecorded, Outcome: first.Outcome, Receipt: first.Receipt})
			equal(t, len(l.Events()), strings.Count(c.outcome, "appended"))
		})
	}
}

func TestAFailedEffectLeavesNothing(t *testing.T) {
	broken := errors.New("broken")
	emitting := func(misuse func(*lab.Stream) error) domain.Call {
		return do(func(s *lab.Stream) error {
			_ = misuse(s) // swallowed
			return s.Emit(lab.Added{N: 1})
		})
	}
	for want, call := range map[error]domain.Call{
		broken:                         do(func(s *lab.Stream) error { return errors.Join(s.Emit(lab.Added{N: 1}), broken) }),
		occurrence.ErrRevisionConflict: A.Do(lab.Add{N: 1}).At(5),
		occurrence.ErrUnauthorized:     A.Do(lab.Guarded{Add: lab.Add{N: 1}}),
		occurrence.ErrNeedsFollowUp:    emitting(func(s *lab.Stream) error { return s.Confirm(domain.Card{}) }),
		occurrence.ErrCompleteInEffect: emitting((*lab.Stream).Complete),
		occurrence.ErrAppendInEffect:   emitting(func(s *lab.Stream) error { return domain.Append(s.Context(), B.Has(lab.Added{N: 1})) }),
		occurrence.ErrNestedExecute: emitting(func(s *lab.Stream) error {
			_, err := occurrence.Execute(s.Context(), B.Do(lab.Add{N: 1}), new(occurrence.Occurrence), "inner")
			return err
		}),
	} {
		l, p := New(t), executing(call)
		l.Send(rig.Topics.Occurrences, p.record())
		if !errors.Is(p.err, want) || p.result.IsSettled() || p.result.Disposition != receipt.Failed || len(l.Store.Entries())+len(l.Events()) > 0 {
			t.Errorf("got %+v and %v with %d entries, want %v", p.result, p.err, len(l.Store.Entries()), want)
		}
	}

	external := executing(A.Call(lab.Calling(lab.Bank{})))
	if New(t).Occur(external.record(), failedEffect); !errors.Is(external.err, occurrence.ErrNeedsFollowUp) {
		t.Errorf("an external command: %v", external.err)
	}
}

func TestAppendingAndCompletingWorkRightAfterAnEffect(t *testing.T) {
	l := New(t)
	l.Occur(lab.Occurrence("o", lab.On(func(ctx context.Context, o *occurrence.Occurrence) error {
		_, err := occurrence.Execute(ctx, do(func(s *lab.Stream) error {
			_, err := s.Send(B.Do(lab.Do((*lab.Stream).Complete)))
			return errors.Join(err, s.Emit(lab.Added{N: 1}))
		}), o, "e")
		return errors.Join(err, domain.Append(ctx, A.Has(lab.Added{N: 2})))
	})), "committed e=recorded/appended")
	l.Added(A, 1, 2)
	equal(t, l.Stream(lab.Account, "b").Completed, true)
}

func TestAnEffectHasOnlyTheRolesPassedAndPassesABlockedStream(t *testing.T) {
	l := New(t)
	l.Command(lab.Record("blocker", A.Do(new(lab.Switch).Add(9))), "parked:handler_failed")
	call := A.Do(lab.Guarded{Add: lab.Add{N: 1}})
	l.Occur(executing(call, "teller").record(), failedEffect)
	l.Occur(executing(call, "admin").record(), "committed e=recorded/appended")
	l.Added(A, 1)
}

func TestEachAttemptHasItsOwnCorrelationAndCausation(t *testing.T) {
	l := New(t)
	var keys []string
	h := lab.On(func(ctx context.Context, o *occurrence.Occurrence) error {
		keys = append(keys, o.EffectKey("first"))
		if _, err := occurrence.Execute(ctx, A.Do(lab.Add{N: 1}), o, "first"); err != nil || o.Attempt == 1 {
			panic("between the effects")
		}
		_, err := occurrence.Execute(ctx, A.Do(lab.Add{N: 2}), o, "second")
		return err
	})
	record := fmt.Sprintf(`{"occurrenceId":"o","namespace":"acme","type":"lab.happen","payload":{"hook":%d},
		"kind":"schedule","trigger_id":"t","recorded_at":"2026-12-01T00:00:00Z","due_at":"2026-12-02T00:00:00Z"}`, h.ID)
	source := l.Occur([]byte(record), "parked:handler_failed first=recorded/appended").Source
	l.Take(Commands)
	l.Advance(time.Second)
	result := l.Expect(source, "parked:handler_failed first=recorded/appended", "committed first=already_recorded/appended second=recorded/appended")

	first, second := l.Events()[0], l.Events()[1]
	if first.CorrelationID == "" || first.CorrelationID == second.CorrelationID {
		t.Errorf("the attempts have the correlation ids %q and %q", first.CorrelationID, second.CorrelationID)
	}
	equal(t, keys, []string{result.Effects[0].Key.String(), result.Effects[0].Key.String()})
	equal(t, second.Causation[0], envelope.Cause{Type: "occurrence", OccurrenceCause: &envelope.OccurrenceCause{
		OccurrenceID: "o", TriggerID: "t", Kind: "schedule", RecordedAt: "2026-12-01T00:00:00.000Z", DueAt: "2026-12-02T00:00:00.000Z",
		Attempt: 2, Epoch: 2, EffectKey: result.Effects[1].Key,
	}})
	equal(t, []string{second.AccountID, second.Actor, second.Causation[1].CommandType, string(second.OccurredAt)},
		[]string{"acme", "system", "lab.add", "2027-01-01T00:00:01.000Z"})
}

func TestANamespaceMustMapBackToItself(t *testing.T) {
	l := Start(t, rig.Options{Configure: func(c *exec.Config) { c.Namespaces = exec.Namespaces{"shop": "acme"} }}, lab.Domain())
	p := executing(A.Do(lab.Add{N: 1}))
	in := func(namespace string) []byte {
		return fmt.Appendf(nil, `{"occurrence_id":"o","namespace":%q,"type":"lab.happen","payload":{"hook":%d}}`, namespace, p.ID)
	}
	equal(t, l.Occur(in("shop"), "committed e=recorded/appended").AccountID, "acme")
	equal(t, l.Occur(in(""), "committed e=recorded/appended").AccountID, "default")
	if l.Occur(in("acme"), failedEffect); !errors.Is(p.err, occurrence.ErrNamespaceMismatch) {
		t.Errorf("got %v", p.err)
	}
}

func TestWithoutTheCapabilityNothingRuns(t *testing.T) {
	p := executing(do(func(*lab.Stream) error { t.Error("the command ran"); return nil }))
	exectest.New(t, lab.Domain()).HideEffectReceipts().WhenOccurs(p.Happen).ThenOutcome(envelope.Parked)
	hidden := p.err
	Start(t, rig.Options{Configure: func(c *exec.Config) { c.Store = struct{ exec.Store }{c.Store} }}, lab.Domain()).Occur(p.record(), failedEffect)
	if !errors.Is(hidden, occurrence.ErrEffectReceiptsNotSupported) || !errors.Is(p.err, occurrence.ErrEffectReceiptsNotSupported) {
		t.Errorf("hidden: %v; unknown: %v", hidden, p.err)
	}
}

func TestNoValueReachesAReceipt(t *testing.T) {
	l, random := New(t), rand.New(rand.NewPCG(3, 0))
	for i := range 200 {
		secret := fmt.Sprintf("s3cret%x", random.Uint64())
		p := executing([]domain.Call{
			A.Do(lab.Add{N: 1, Tag: secret}),
			A.Do(lab.Add{N: 13, Tag: secret}),
			do(func(s *lab.Stream) error { return domain.Respond(s, secret) }),
			do(func(*lab.Stream) error { return domain.RefuseMember("bad", "pin", secret) }),
			do(func(*lab.Stream) error { return fmt.Errorf("%s: %w", secret, domain.Refuse("no "+secret)) }),
			do(func(s *lab.Stream) error {
				return errors.Join(B.In(s).Claim("email", secret), s.Claim("email", secret))
			}),
		}[random.IntN(6)])
		result := l.Send(rig.Topics.Occurrences, lab.Occurrence(fmt.Sprint(i), p.Happen))
		entry := l.Entry(p.result.Key.String())
		stored, err := json.Marshal([]any{entry, result, p.result.Receipt})
		if err != nil || entry.Detail.Receipt == "" || strings.Contains(string(stored), "s3cret") {
			t.Fatalf("%v: %s", err, stored)
		}
	}
}

func TestOfTwoRacingAttemptsTheLoserKeepsNothing(t *testing.T) {
	var bothDecided sync.WaitGroup
	bothDecided.Add(2)
	results := make(chan receipt.Result, 2)
	first := New(t)
	labs := []Lab{first, Start(t, rig.Options{Store: first.Store}, lab.Domain())}
	for i, l := range labs {
		stream := []lab.Ref{A, B}[i]
		l.Feed(exec.Partition{Topic: rig.Topics.Occurrences, Number: int32(i)}, lab.Occurrence("o", lab.On(func(ctx context.Context, o *occurrence.Occurrence) error {
			result, err := occurrence.Execute(ctx, stream.Do(lab.Do(func(s *lab.Stream) error {
				bothDecided.Done()
				bothDecided.Wait()
				return s.Emit(lab.Added{N: 1}, lab.Added{N: i})
			})), o, "e")
			results <- result
			return err
		})))
	}
	winner, loser := <-results, <-results
	if loser.Disposition == receipt.Recorded {
		winner, loser = loser, winner
	}
	equal(t, winner.Disposition, receipt.Recorded)
	equal(t, loser, receipt.Result{Key: winner.Key, Disposition: receipt.AlreadyRecorded, Outcome: receipt.Appended, Receipt: winner.Receipt})
	equal(t, []int{len(first.Store.Entries()), len(first.Events())}, []int{1, 2})
}
