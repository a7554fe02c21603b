package exectest_test

import (
	"fmt"
	"runtime"
	"strings"
	"testing"

	"github.com/onceward/onceward/internal/lab"
	"github.com/onceward/onceward/pkg/envelope"
	"github.com/onceward/onceward/pkg/exectest"
)

const a, b lab.Ref = "a", "b"

// A recorder keeps the failure that would have ended a test.
type recorder struct {
	testing.TB
	failure string
}

func (r *recorder) Fatal(args ...any) { r.Fatalf("%s", fmt.Sprint(args...)) }

func (r *recorder) Fatalf(format string, args ...any) {
	r.failure = fmt.Sprintf(format, args...)
	runtime.Goexit()
}

func TestAWrongExpectationFailsAndSaysWhatHappened(t *testing.T) {
	for want, steps := range map[string]func(*exectest.Test){
		"":                                   func(x *exectest.Test) { x.Then(a.Has(lab.Added{N: 1})) },
		`want: none`:                         func(x *exectest.Test) { x.Then() },
		`a: lab.added {"n":2}`:               func(x *exectest.Test) { x.Then(a.Has(lab.Added{N: 2})) },
		`b: lab.added {"n":1}`:               func(x *exectest.Test) { x.Then(b.Has(lab.Added{N: 1})) },
		"got committed, want it rejected":    func(x *exectest.Test) { x.ThenRefused("no") },
		"got committed, want parked":         func(x *exectest.Test) { x.ThenOutcome(envelope.Parked) },
		"13 is unlucky, and so is ), want c": func(x *exectest.Test) { x.When(a.Do(lab.Add{N: 13})).Then() },
	} {
		r, done := &recorder{TB: t}, make(chan struct{})
		go func() {
			defer close(done)
			steps(exectest.New(r, lab.Domain()).Given(a.Has(lab.Added{N: 5})).When(a.Do(lab.Add{N: 1})))
		}()
		if <-done; !strings.Contains(r.failure, want) || want == "" && r.failure != "" {
			t.Errorf("got %q, want %q", r.failure, want)
		}
	}
}

func TestGivenBuildsState(t *testing.T) {
	x := exectest.New(t, lab.Domain()).Given(a.Has(lab.Added{N: 5}, lab.Added{N: 1}), a.Has(lab.Added{N: 2})).
		When(a.Do(lab.Do(func(s *lab.Stream) error { return lab.Notices.Publish(s, "", fmt.Sprint(s.Revision())) }))).Then()
	if sum, notices := exectest.State(x, a).Sum, exectest.Published(x, lab.Notices); sum != 8 || notices[0] != "2" {
		t.Errorf("got the sum %d at revision %v", sum, notices)
	}
}
