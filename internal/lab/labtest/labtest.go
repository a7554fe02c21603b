// Package labtest runs the lab on a rig, with short assertions.
package labtest

import (
	"slices"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"

	"github.com/onceward/onceward/internal/lab"
	"github.com/onceward/onceward/internal/rig"
	"github.com/onceward/onceward/pkg/domain"
	"github.com/onceward/onceward/pkg/envelope"
	"github.com/onceward/onceward/pkg/exec"
)

// Streams for tests.
const A, B, C lab.Ref = "a", "b", "c"

// The first partitions of the input topics.
var (
	Commands    = exec.Partition{Topic: rig.Topics.Commands}
	Occurrences = exec.Partition{Topic: rig.Topics.Occurrences}
)

// A Lab is one instance of the lab.
type Lab struct {
	*rig.Rig
	t *testing.T
}

// New starts a deployment.
func New(t *testing.T, parts ...domain.Part) Lab {
	t.Helper()
	return Start(t, rig.Options{}, lab.Domain(parts...))
}

// Start starts an instance.
func Start(t *testing.T, options rig.Options, domains ...domain.Domain) Lab {
	t.Helper()
	return Lab{rig.Start(t, options, domains...), t}
}

// Restart kills the instance and starts another on its store, by default with the plain lab.
func (l Lab) Restart(domains ...domain.Domain) Lab {
	l.t.Helper()
	l.Kill()
	if domains == nil {
		domains = append(domains, lab.Domain())
	}
	return Start(l.t, rig.Options{Store: l.Store, Clock: l.Clock}, domains...)
}

// Command sends a record and requires its results so far, as Expect does.
func (l Lab) Command(record []byte, want ...string) envelope.Result {
	l.t.Helper()
	return l.Expect(l.Send(rig.Topics.Commands, record).Source, want...)
}

// Occur is Command for an occurrence.
func (l Lab) Occur(record []byte, want ...string) envelope.Result {
	l.t.Helper()
	return l.Expect(l.Send(rig.Topics.Occurrences, record).Source, want...)
}

// Expect requires all the results of a record, each in the words of lab.Brief, and returns the last.
func (l Lab) Expect(source envelope.Source, want ...string) (last envelope.Result) {
	l.t.Helper()
	var got []string
	for _, last = range l.Results(source) {
		got = append(got, lab.Brief(last))
	}
	if !slices.Equal(got, want) {
		detail, _ := json.Marshal(last)
		l.t.Fatalf("got the results\n\t%s\nwant\n\t%s\nthe last is %.1500s", strings.Join(got, " | "), strings.Join(want, " | "), detail)
	}
	return last
}

// State returns a stream's stored state.
func (l Lab) State(stream lab.Ref) (state lab.State) {
	l.t.Helper()
	if snapshot := l.Stream(lab.Account, string(stream)).State; snapshot != nil {
		if err := json.Unmarshal(snapshot, &state); err != nil {
			l.t.Fatal(err)
		}
	}
	return state
}

// Added requires what has been added to a stream, in order.
func (l Lab) Added(stream lab.Ref, want ...int) {
	l.t.Helper()
	if got := l.State(stream).Order; !slices.Equal(got, want) {
		l.t.Fatalf("%s has had %v added, want %v", stream, got, want)
	}
}

// Row returns the held input with this key that is not a waiter.
func (l Lab) Row(key string) *exec.Held {
	l.t.Helper()
	for _, row := range l.Store.Held() {
		if row.Key == key && row.Kind != exec.Waiter {
			return row
		}
	}
	l.t.Fatalf("%s is not held", key)
	return nil
}

// Operate changes a held input as an operator does, and runs what follows.
func (l Lab) Operate(key string, change func(*exec.Held)) {
	l.t.Helper()
	l.Store.Operate(l.Row(key).ID, l.Clock.Now(), change)
	l.Quiet()
}

// NothingHeld requires that no input waits.
func (l Lab) NothingHeld() {
	l.t.Helper()
	for _, row := range l.Store.Held() {
		l.t.Errorf("a %s input %q is still held: %s", row.Kind, row.Key, row.Error)
	}
}

// Events returns all that have been published.
func (l Lab) Events() []envelope.Event {
	return rig.Published[envelope.Event](l.Rig, rig.Topics.Events)
}

// Entry returns the journal's entry under a producer's key.
func (l Lab) Entry(key string) *exec.Entry {
	l.t.Helper()
	for _, entry := range l.Store.Entries() {
		if entry.Key.Name == key {
			return entry
		}
	}
	l.t.Fatalf("%s is not in the journal", key)
	return nil
}
