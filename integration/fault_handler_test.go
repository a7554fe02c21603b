package integration

import (
	"bytes"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/onceward/onceward/internal/lab"
	"github.com/onceward/onceward/pkg/envelope"
)

func TestAHandlerEmits2MBToA1MBTopic(t *testing.T) {
	s := faultSite(t)
	// With the clock stopped no backoff ends, so a second run would be a hot loop.
	start, elapsed := time.Now(), new(atomic.Int64)
	s.config.Now = func() time.Time { return start.Add(time.Duration(elapsed.Load())) }
	s.with(steady).serve(lab.Domain())
	var runs atomic.Int32
	large := lab.Record("large", lab.Ref("x").Do(lab.Do(func(stream *lab.Stream) error {
		runs.Add(1)
		return stream.Emit(lab.Added{N: 1}, lab.Added{Tag: strings.Repeat("x", 2<<20)})
	})))
	sources := s.produce(s.Commands, 0, addTo("y", "before"), large, addTo("x", "behind"))
	s.contains(s.expect(sources[1], "parked:handler_failed").Outcomes[0].Error.Message, "too large for topic "+s.Events)
	s.expect(sources[2], "parked:waiting")
	for i := range 20 {
		s.send(addTo("y", fmt.Sprint(i)), fmt.Sprint("committed@", i+2))
	}
	equal(s, runs.Load(), 1)
	elapsed.Store(int64(time.Minute))
	s.untilValue(`SELECT failures FROM @.held WHERE key = 'large'`, "2")
	equal(s, runs.Load(), 2)

	s.cli(0, "parked", "discard", "--type", "lab.run")
	s.expect(sources[2], "parked:waiting", "committed@1")
	s.publishedOnce()
}

// hazard returns a record for the program of that name.
func hazard(key, stream, command string) []byte {
	return fmt.Appendf(nil, `{"account_id":"default","stream":%q,"idempotency_key":%q,"type":"hazard.%s","payload":{}}`, stream, key, command)
}

func hazardDue(id, name string) []byte {
	return fmt.Appendf(nil, `{"occurrence_id":%q,"type":"hazard.%s_due","payload":{}}`, id, name)
}

// restartUntilParked is a supervisor. It requires each death to be a failure that gives this cause.
func (s *site) restartUntilParked(cause string, flags ...string) {
	s.Helper()
	const aFew = 6
	for deaths := 0; deaths <= aFew; deaths++ {
		p, died := s.launch(s.command("hazard", append([]string{"run"}, flags...)...)), false
		s.until("it dies or parks the input", func() bool {
			select {
			case <-p.Done():
				died = true
			default:
			}
			return died || s.value(`SELECT EXISTS (SELECT FROM @.held WHERE failures > 0)`) == "true"
		})
		if !died {
			s.Logf("parked after %d deaths", deaths)
			return
		}
		if status := p.exits(); status == 0 || !bytes.Contains(p.log.all(), []byte(cause)) {
			s.Fatalf("it exited with %d, and should have failed with %q", status, cause)
		}
	}
	s.Fatalf("not parked after %d restarts", aFew)
}

const fatalCause = "the process died or hung"

func (s *site) surviveCommand(command, cause string, flags ...string) {
	sources := s.produce(s.Commands, 0, hazard("before", "y", "count"), hazard("fatal", "x", command), hazard("behind", "x", "count"), hazard("after", "y", "count"))
	s.restartUntilParked(cause, flags...)
	s.expect(sources[0], "committed@1")
	s.contains(s.expect(sources[1], "parked:handler_failed").Outcomes[0].Error.Message, fatalCause)
	s.expect(sources[2], "parked:waiting")
	s.expect(sources[3], "committed@2")
	s.contains(s.cli(0, "parked", "list"), "quarantined")

	s.cli(0, "parked", "discard", "--type", "hazard."+command)
	s.expect(sources[2], "parked:waiting", "committed@1")
	s.publishedOnce()
}

func TestARecordMakesTheProcessRunOutOfMemory(t *testing.T) {
	faultSite(t).surviveCommand("exhaust", "out of memory")
}

func TestARecordMakesTheProcessHang(t *testing.T) {
	faultSite(t).surviveCommand("hang", "a handler has run for more than 2s", "--handler-timeout=2s")
}

func TestAnOccurrenceMakesTheProcessRunOutOfMemory(t *testing.T) {
	s := faultSite(t)
	sources := s.produce(s.Occurrences, 0, hazardDue("before", "count"), hazardDue("fatal", "exhaust"), hazardDue("after", "count"))
	s.restartUntilParked("out of memory")
	s.contains(s.expect(sources[1], "parked:handler_failed").Error.Message, fatalCause)
	for _, innocent := range []envelope.Source{sources[0], sources[2]} {
		await(s, s.Results, 1, func(r envelope.Result) bool { return r.Source == innocent && r.Committed() })
	}
	equal(s, s.value(`SELECT state->>'count' FROM @.streams WHERE name = 'occurred'`), "2")
}
