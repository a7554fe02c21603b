package occurrence

import (
	"errors"
	"fmt"
	"time"

	"github.com/onceward/onceward/internal/decision"
	"github.com/onceward/onceward/pkg/domain"
	"github.com/onceward/onceward/pkg/envelope"
)

// A Trigger raises occurrences with a fixed payload. It is a part of a domain, which must also
// list the payload's type among its Handlers. Its name identifies it for good.
type Trigger struct {
	trigger decision.Trigger
	err     error
}

func newTrigger(name string, kind envelope.OccurrenceKind, handler Handler) Trigger {
	return Trigger{trigger: decision.Trigger{Name: name, Kind: kind, Handler: handler}}
}

// Every is a clock rule that fires at each multiple of interval since the Unix epoch, so a restart
// does not shift it. After downtime it fires for each time that it missed.
func Every(name string, interval time.Duration, handler Handler) Trigger {
	t, step := newTrigger(name, envelope.Schedule, handler), interval.Milliseconds()
	if step < 100 || interval%time.Millisecond != 0 {
		t.err = errors.New("its interval must be whole milliseconds, at least 100")
	}
	t.trigger.Next = func(after time.Time) time.Time { return time.UnixMilli((after.UnixMilli()/step + 1) * step).UTC() }
	return t
}

// Cron is a clock rule by the five fields of cron, read on the clocks of an IANA zone such as
// "Europe/Berlin". L is the last day of the month, and a month without the day named is skipped. A
// time that summer time skips fires right after the gap, and one that it repeats fires once. After
// downtime it fires for each time that it missed.
func Cron(name, expression, zone string, handler Handler) Trigger {
	t := newTrigger(name, envelope.Schedule, handler)
	t.trigger.Next, t.err = parseCron(expression, zone)
	return t
}

// OnStartup fires each time that a processor starts, in that process.
func OnStartup(name string, handler Handler) Trigger {
	return newTrigger(name, envelope.Startup, handler)
}

// OnShutdown fires each time that a processor is told to stop, in that process. A crash raises nothing.
func OnShutdown(name string, handler Handler) Trigger {
	return newTrigger(name, envelope.Shutdown, handler)
}

// SkipOlderThan makes a clock rule skip the times that it missed by more than age.
func (t Trigger) SkipOlderThan(age time.Duration) Trigger {
	if t.trigger.MaxAge = age; age < time.Second {
		t.err = errors.New("SkipOlderThan needs at least a second")
	}
	return t
}

// In sets the namespace of the trigger's occurrences, which is otherwise "default".
func (t Trigger) In(namespace string) Trigger {
	if problem := envelope.CheckName("", namespace); problem != nil {
		t.err = fmt.Errorf("its namespace %w", problem)
	}
	t.trigger.Namespace = namespace
	return t
}

// AddTo implements domain.Part.
func (t Trigger) AddTo(d domain.Domain) {
	t.trigger.Name = d.NewType(t.trigger.Name, t.trigger.Handler).Name
	if t.err != nil {
		d.Errors = append(d.Errors, fmt.Errorf("trigger %s: %w", t.trigger.Name, t.err))
	}
	d.Triggers = append(d.Triggers, t.trigger)
}
