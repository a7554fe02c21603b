package exectest

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"

	"github.com/onceward/onceward/internal/decision"
	"github.com/onceward/onceward/internal/rig"
	"github.com/onceward/onceward/pkg/domain"
	"github.com/onceward/onceward/pkg/envelope"
)

// Then requires that the last step appended exactly these events, each stream's in this order, and
// that its record, if it had one, committed.
func (x *Test) Then(expected ...domain.Facts) *Test {
	x.t.Helper()
	if x.answered {
		x.ThenOutcome(envelope.Committed)
	}
	type line struct{ stream, text string }
	var want, got []line
	for _, facts := range expected {
		for _, event := range facts.Events {
			t, err := x.rig.Catalog.EventOf(event)
			x.check(err)
			payload, err := decision.Encode(event)
			x.check(err)
			want = append(want, line{facts.Stream, fmt.Sprintf("%s %s", t.Name, payload)})
		}
	}
	for _, e := range x.Events() {
		if e.AccountID != x.account {
			e.Stream += " of the account " + e.AccountID
		}
		got = append(got, line{e.Stream, fmt.Sprintf("%s %s", e.Type, e.Payload)})
	}
	show := func(lines []line) string {
		slices.SortStableFunc(lines, func(a, b line) int { return cmp.Compare(a.stream, b.stream) })
		var text strings.Builder
		for _, l := range lines {
			fmt.Fprintf(&text, "\n\t%s: %s", l.stream, l.text)
		}
		return cmp.Or(text.String(), " none")
	}
	if show(got) != show(want) {
		x.t.Fatalf("got the events:%s\nwant:%s", show(got), show(want))
	}
	return x
}

// ThenRefused requires that the last command was rejected with this code.
func (x *Test) ThenRefused(code string) *Test {
	x.t.Helper()
	if status, problem := x.ending(); status != envelope.Rejected || problem.Code != code {
		x.t.Fatalf("got %s, want it rejected with %s", describe(status, problem), code)
	}
	return x
}

// ThenOutcome requires that the last record stands at this outcome: that of its first batch that
// has not committed, if there is one.
func (x *Test) ThenOutcome(want envelope.Status) *Test {
	x.t.Helper()
	if status, problem := x.ending(); status != want {
		x.t.Fatalf("got %s, want %s", describe(status, problem), want)
	}
	return x
}

func (x *Test) ending() (envelope.Status, *envelope.Problem) {
	x.t.Helper()
	result := x.Result()
	if result.Handled != nil {
		return result.Status, result.Error
	}
	for _, o := range result.Outcomes {
		if o.Status != envelope.Committed {
			return o.Status, o.Error
		}
	}
	return envelope.Committed, nil
}

func describe(status envelope.Status, problem *envelope.Problem) string {
	if problem == nil {
		return string(status)
	}
	return fmt.Sprintf("%s with %s (%s)", status, problem.Code, problem.Message)
}

// Result returns the latest result of the last command or occurrence that was delivered.
func (x *Test) Result() envelope.Result {
	x.t.Helper()
	return x.rig.Latest(x.source)
}

// Events returns the events of the last step, as consumers see them.
func (x *Test) Events() []envelope.Event {
	x.t.Helper()
	return rig.Published[envelope.Event](x.rig, rig.Topics.Events)[x.before:]
}

// State returns a stream's stored state.
func State[S any](x *Test, stream domain.Ref[S]) (state S) {
	x.t.Helper()
	if snapshot := x.rig.Stream(x.account, string(stream)).State; snapshot != nil {
		x.check(json.Unmarshal(snapshot, &state))
	}
	return state
}

// Published returns all that has been published to a topic so far.
func Published[T any](x *Test, topic domain.Topic[T]) []T {
	x.t.Helper()
	return rig.Published[T](x.rig, string(topic))
}
