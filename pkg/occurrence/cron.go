package occurrence

import (
	"errors"
	"strings"
	"time"
	_ "time/tzdata" // for hosts that have no zone files

	cron "github.com/netresearch/go-cron"
)

const cronFields = cron.Minute | cron.Hour | cron.Dom | cron.Month | cron.Dow | cron.DowOrDom | cron.Extended

// parseCron has the library match readings of the wall clock, written as UTC, and turns those into
// instants by Onceward's own rule.
func parseCron(expression, zoneName string) (next func(time.Time) time.Time, err error) {
	if zoneName == "" || zoneName == "Local" || strings.Contains(expression, "TZ=") {
		return nil, errors.New("it needs a zone such as UTC or Europe/Berlin, apart from its expression")
	}
	zone, err := time.LoadLocation(zoneName)
	if err != nil {
		return nil, err
	}
	schedule, err := cron.MustNewParser(cronFields).Parse("TZ=UTC " + expression)
	if err != nil {
		return nil, err
	}
	if schedule.Next(time.Now()).IsZero() {
		return nil, errors.New("it never fires")
	}
	return func(after time.Time) time.Time {
		for wall := schedule.Next(wallClock(after, zone)); !wall.IsZero(); wall = schedule.Next(wall) {
			if instant := firstInstant(wall, zone); instant.After(after) {
				return instant
			}
		}
		return time.Time{}
	}, nil
}

func wallClock(instant time.Time, zone *time.Location) time.Time {
	_, offset := instant.In(zone).Zone()
	return instant.UTC().Add(time.Duration(offset) * time.Second)
}

// firstInstant returns the first instant at which the zone's clocks show wall or later.
func firstInstant(wall time.Time, zone *time.Location) time.Time {
	// No zone is more than a day from UTC, so this walks through every period that could show it.
	for period := wall.Add(-24 * time.Hour); ; {
		start, end := period.In(zone).ZoneBounds()
		instant := wall.Add(period.Sub(wallClock(period, zone)))
		if instant.Before(start) {
			return start.UTC()
		}
		if end.IsZero() || instant.Before(end) {
			return instant
		}
		period = end
	}
}
