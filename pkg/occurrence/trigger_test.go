package occurrence_test

import (
	"context"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/onceward/onceward/internal/decision"
	"github.com/onceward/onceward/internal/lab"
	. "github.com/onceward/onceward/internal/lab/labtest"
	"github.com/onceward/onceward/internal/rig"
	"github.com/onceward/onceward/pkg/envelope"
	"github.com/onceward/onceward/pkg/exectest"
	"github.com/onceward/onceward/pkg/occurrence"
)

func dueTimes(events []envelope.Event) (times []string) {
	for _, e := range events {
		times = append(times, string(e.Causation[0].DueAt)[5:16])
	}
	slices.Sort(times)
	return times
}

func TestCronAcrossChangesOfTheClock(t *testing.T) {
	const angeles = "America/Los_Angeles"
	for _, c := range []struct {
		expression, zone, from string
		days                   int
		want                   []string // in UTC
	}{
		{"30 2 * * *", angeles, "03-13", 3, []string{"03-13T10:30", "03-14T10:00", "03-15T09:30"}},
		{"30 1 * * *", angeles, "03-13", 3, []string{"03-13T09:30", "03-14T09:30", "03-15T08:30"}},
		{"30 2 * * *", angeles, "11-06", 3, []string{"11-06T09:30", "11-07T10:30", "11-08T10:30"}},
		{"30 1 * * *", angeles, "11-06", 3, []string{"11-06T08:30", "11-07T08:30", "11-08T09:30"}},
		{"0,30 2-3 28 3 *", "Europe/Berlin", "03-27", 2, []string{"03-28T01:00", "03-28T01:30"}},
		{"0,30 2-3 31 10 *", "Europe/Berlin", "10-30", 2, []string{"10-31T00:00", "10-31T00:30", "10-31T02:00", "10-31T02:30"}},
		{"0 0 31 * *", "UTC", "01-02", 120, []string{"01-31T00:00", "03-31T00:00"}},
		{"0 0 L * *", "UTC", "01-02", 90, []string{"01-31T00:00", "02-28T00:00", "03-31T00:00"}},
		{"0 0 13 * FRI", "UTC", "01-02", 14, []string{"01-08T00:00", "01-13T00:00", "01-15T00:00"}},
	} {
		from, _ := time.Parse(time.DateOnly, "2027-"+c.from)
		x := exectest.New(t, lab.Domain(occurrence.Cron("rule", c.expression, c.zone, adding(1)).SkipOlderThan(time.Second)))
		x.WhenDownFor(from.Sub(x.Now())).WhenTimePasses(time.Duration(c.days) * 24 * time.Hour)
		if got := dueTimes(x.Events()); !slices.Equal(got, c.want) {
			t.Errorf("%s in %s: got %v, want %v", c.expression, c.zone, got, c.want)
		}
	}
}

func TestARuleFiresOnceForEachDueTimeThroughRestartsAndDowntime(t *testing.T) {
	d := lab.Domain(occurrence.Every("rule", time.Minute, adding(1)))
	l := Start(t, rig.Options{}, d)
	l.Advance(7 * time.Second)
	for restart := range 9 {
		equal(t, l.StartRules(t.Context()), nil)
		l.Quiet()
		l.Advance(20 * time.Second)
		if l = l.Restart(d); restart == 4 {
			l.Clock.Set(l.Clock.Now().Add(2 * time.Minute))
		}
	}
	equal(t, dueTimes(l.Events()), []string{"01-01T00:01", "01-01T00:02", "01-01T00:03", "01-01T00:04", "01-01T00:05"})
}

func TestAfterDowntimeARuleCatchesUpOrSkips(t *testing.T) {
	rule := occurrence.Every("rule", time.Minute, adding(1))
	equal(t, len(exectest.New(t, lab.Domain(rule)).WhenDownFor(2500*time.Minute).Events()), 2500)
	equal(t, dueTimes(exectest.New(t, lab.Domain(rule.SkipOlderThan(2*time.Minute))).WhenDownFor(time.Hour).Events()),
		[]string{"01-01T00:58", "01-01T00:59", "01-01T01:00"})
}

func TestEachActivationHasItsOwnOccurrences(t *testing.T) {
	var kinds []string
	noting := lab.On(func(ctx context.Context, o *occurrence.Occurrence) error {
		kinds = append(kinds, string(o.Kind)+" "+o.TriggerID+" "+o.Account)
		return adding(1).Handle(ctx, o)
	})
	x := exectest.New(t, lab.Domain(occurrence.OnStartup("up", noting), occurrence.OnShutdown("down", noting).In("acme")))
	x.WhenStarted().Then(A.Has(lab.Added{N: 1})).
		In("acme").WhenStopped().Then(A.Has(lab.Added{N: 1})).
		In(exectest.Account).WhenStarted().Then(A.Has(lab.Added{N: 1}))
	equal(t, kinds, []string{"startup lab.up default", "shutdown lab.down acme", "startup lab.up default"})
}

func TestABadRuleIsFoundAtStart(t *testing.T) {
	for want, trigger := range map[string]occurrence.Trigger{
		"needs a zone":      occurrence.Cron("r", "* * * * *", "", lab.Happen{}),
		"unknown time zone": occurrence.Cron("r", "* * * * *", "Mars/Olympus", lab.Happen{}),
		"5 fields":          occurrence.Cron("r", "* * *", "UTC", lab.Happen{}),
		"never fires":       occurrence.Cron("r", "0 0 30 2 *", "UTC", lab.Happen{}),
		"interval":          occurrence.Every("r", 0, lab.Happen{}),
	} {
		if _, err := decision.NewCatalog(lab.Domain(trigger)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
