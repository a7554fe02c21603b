package exec_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/onceward/onceward/internal/lab"
	. "github.com/onceward/onceward/internal/lab/labtest"
	"github.com/onceward/onceward/internal/rig"
	"github.com/onceward/onceward/pkg/domain"
	"github.com/onceward/onceward/pkg/envelope"
	"github.com/onceward/onceward/pkg/exec"
)

func add(key string, stream lab.Ref, n int) envelope.Batch {
	return lab.Batch(key, stream.Do(lab.Add{N: n}))
}

func equal[T any](t *testing.T, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Fatalf("(-want +got)\n%s", diff)
	}
}

func TestAKeyGetsItsFirstOutcomeBack(t *testing.T) {
	l := New(t)
	first := l.Command(lab.Turn(add("k", A, 1)), "committed@1")
	l.Command(lab.Turn(add("k", A, 99)), "idempotency_mismatch")
	l.Command(lab.Turn(add("k", B, 1)), "idempotency_mismatch")
	l.Command(lab.Turn(add("other", A, 2)), "committed@2")
	again := l.Command(lab.With(envelope.Turn{Actor: "another", NotAfter: new(rig.Epoch.Add(-time.Hour))}, add("k", A, 1)), "committed@1*")
	equal(t, again.Outcomes[0].EventIDs, first.Outcomes[0].EventIDs)
	l.Command(lab.With(envelope.Turn{AccountID: "elsewhere"}, add("k", A, 5)), "committed@1")
	l.Added(A, 1, 2)
}

func TestRefusalsAndConflictsAreFinalForTheirKey(t *testing.T) {
	l := New(t)
	early, unlucky := lab.Record("early", A.Do(lab.Add{N: 2}).At(1)), lab.Turn(add("unlucky", A, 13))
	late := lab.With(envelope.Turn{NotAfter: new(rig.Epoch.Add(-time.Millisecond))}, add("late", A, 3))
	l.Command(early, "revision_conflict@0")
	l.Command(unlucky, "rejected:validation_failed")
	l.Command(late, "rejected:expired")
	l.Command(lab.Record("first", A.Do(lab.Add{N: 1}).At(0)), "committed@1")
	l.Command(early, "revision_conflict@0*")
	l.Command(unlucky, "rejected:validation_failed*")
	l.Command(lab.Turn(add("late", A, 3)), "rejected:expired*")
	l.Added(A, 1)
}

func TestABatchIsOneRevisionOrNothing(t *testing.T) {
	l := New(t)
	both := lab.Batch("k1", A.Do(lab.Add{N: 1}), add("k2", A, 2))
	result := l.Command(lab.Turn(both), "committed@1 committed@1")
	events := l.Events()
	equal(t, result.Outcomes[0].EventIDs, []envelope.ID{events[0].EventID, events[1].EventID})
	equal(t, result.Outcomes[1].EventIDs, nil)
	equal(t, fmt.Sprint(events[1].Revision, events[1].Index, events[1].Causation[0].Key), "1 1k2")

	l.Command(lab.Turn(lab.Batch("k3", A.Do(lab.Add{N: 3}), add("k4", A, 13))), "rejected:validation_failed rejected:validation_failed")
	l.Command(lab.Turn(both), "committed@1* committed@1*")
	l.Command(lab.Turn(add("alone", A, 5)), "committed@2")
	for _, mixed := range []envelope.Batch{add("new", A, 7), add("alone", A, 5)} {
		l.Command(lab.Turn(lab.Batch("k1", A.Do(lab.Add{N: 1}), mixed)), "idempotency_mismatch idempotency_mismatch")
	}
	l.Command(lab.Turn(add("new", A, 7)), "committed@3")
	l.Command(lab.Record("quiet", A.Do(lab.Do(func(*lab.Stream) error { return nil }))), "committed@3")
	l.Added(A, 1, 2, 5, 7)
}

func TestBadInputIsAnsweredDeadLetteredAndLeavesItsKeyFree(t *testing.T) {
	l := New(t)
	for payload, member := range map[string]string{
		`"type":"lab.nothing"`:                         "type",
		`"type":"lab.add"`:                             "payload/n",
		`"type":"lab.add","payload":{"n":"1"}`:         "payload/n",
		`"type":"lab.add","payload":{"n":1,"tga":"x"}`: "payload/tga",
		`"type":"lab.careful","payload":{"n":1}`:       "expected_revision",
	} {
		record := []byte(`{"account_id":"default","stream":"a","idempotency_key":"k",` + payload + `}`)
		outcome := l.Command(record, "invalid").Outcomes[0]
		if outcome.Key != "k" || outcome.Error.Member != member || !strings.Contains(outcome.Error.Message, member) {
			t.Errorf("%s: got %+v for key %q", payload, outcome.Error, outcome.Key)
		}
		outputs := l.Store.Outputs()
		if letter := outputs[len(outputs)-2]; letter.Topic != rig.Topics.DeadLetters || !bytes.Equal(letter.Value, record) {
			t.Errorf("%s: got %s on %s", payload, letter.Value, letter.Topic)
		}
	}
	l.Command(lab.Turn(add("k", A, 1), lab.Batch("bad", domain.Call{Stream: "a", Command: lab.Careful{}})), "invalid invalid")
	l.Command(lab.Record("k", A.Do(lab.Careful{Add: lab.Add{N: 1}}).At(0)), "committed@1")
}

func TestATopicGrantsAndAMessageOnlyNarrows(t *testing.T) {
	l := Start(t, rig.Options{Configure: func(c *exec.Config) {
		c.Grants["tellers"] = exec.Grant{Accounts: exec.Names{lab.Account}, Roles: exec.Names{"teller"}}
	}}, lab.Domain())
	teller := func(record []byte, want string) {
		t.Helper()
		l.Expect(l.Send("tellers", record).Source, want)
	}
	guarded := lab.Batch("g", A.Do(lab.Guarded{Add: lab.Add{N: 1}}))
	teller(lab.With(envelope.Turn{Roles: []string{"admin", "*"}}, guarded), "unauthorized")
	teller(lab.With(envelope.Turn{AccountID: "other"}, add("k", A, 1)), "unauthorized")
	l.Command(lab.With(envelope.Turn{Roles: []string{}}, guarded), "unauthorized")
	l.Command(lab.With(envelope.Turn{Roles: []string{"admin"}}, guarded), "committed@1")
	teller(lab.Turn(guarded), "unauthorized") // not the stored outcome

	noAccount := []byte(`{"stream":"a","idempotency_key":"k","type":"lab.add","payload":{"n":2}}`)
	l.Command(noAccount, "invalid")
	teller(noAccount, "committed@2")
}

func TestATurnStopsAtTheFirstBatchThatDoesNotCommit(t *testing.T) {
	l := New(t)
	l.Command(lab.With(envelope.Turn{TurnID: "t"}, add("k1", A, 1), add("k2", B, 13), add("k3", C, 3)), "committed@1 rejected:validation_failed skipped")
	marker := &exec.TurnRecord{TurnID: "t", Batches: []string{"k1", "k2", "k3"}, Phase: 1, Status: envelope.Rejected}
	equal(t, l.Entry("k1").Detail.Turn, marker)

	// A resent turn is admitted batch by batch, and leaves the first one's marker alone.
	l.Command(lab.Turn(add("k1", A, 1), add("k3", C, 3)), "committed@1* committed@1")
	equal(t, l.Entry("k1").Detail.Turn, marker)
}

func TestAResultAlwaysFitsItsTopic(t *testing.T) {
	const limit = 256 << 10
	l := Start(t, rig.Options{Configure: func(c *exec.Config) {
		c.Topics.MaxBytes[rig.Topics.Results], c.Topics.MaxBytes[rig.Topics.DeadLetters] = limit, limit
	}}, lab.Domain())
	wide := lab.Ref(strings.Repeat("\x01", 512))
	batch := add("first", wide, 1)
	for i := range 999 {
		batch.Commands = append(batch.Commands, add(fmt.Sprintf("%0512d", i), wide, 1).Commands...)
	}
	if result := l.Send(rig.Topics.Commands, lab.Turn(batch)); !result.Truncated || !result.Committed() {
		t.Errorf("truncated %v, committed %v", result.Truncated, result.Committed())
	}
	l.Command(bytes.Repeat([]byte("x"), 1<<20), "invalid")
	for _, m := range l.Store.Outputs() {
		if m.Size() > limit {
			t.Errorf("%d bytes for %s", m.Size(), m.Topic)
		}
	}
}

// These are stored, or known to other systems. They can never change.
func TestDerivedIDsAndLabelsAreStable(t *testing.T) {
	l := New(t)
	var attempt domain.Attempt
	l.Command(lab.Record("k", A.Do(lab.Do(func(s *lab.Stream) error {
		key, err := s.Send(B.Call(lab.Calling(lab.Bank{Call: func(_ context.Context, a domain.Attempt) (domain.Answer, error) {
			attempt = a
			return domain.Yes(nil), nil
		}})))
		return errors.Join(err, s.Run(lab.Add{N: 1, Tag: s.NewID()}), lab.Notices.Publish(s, "", key))
	}))), "committed@1")
	event, notice := l.Events()[0], l.Store.Outputs()[1]
	equal(t, []string{
		event.EventID.String(), event.Causation[0].CommandID.String(), event.Causation[0].CommandType, event.Causation[1].CommandType,
		string(event.Payload), string(notice.Headers[0].Value), string(notice.Value), attempt.Key, attempt.ID.String(),
	}, []string{
		"6ffd586c-d620-85e1-b7fc-f76d2dd2987e", "0bfa0e3f-7122-8f3e-8e4c-306ad3050bea", "lab.run", "lab.add",
		`{"n":1,"tag":"b6cade0e-fa14-88a1-aaae-c7376e61ab6b"}`, "c6585fa5-4129-87c9-80ab-5c69dda75355",
		`"577a3737-f3ce-8b45-9256-b51ba1298ede"`, "149440c7-67d3-8d2e-a4b2-66f2425e25f6", "ec9cf2fd-81b5-8181-a64d-3b62db558a9a",
	})
}
