package main

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/onceward/onceward/internal/devstack/host"
)

// timerBurst makes 100,000 holds expire within one second, and times from that second's start to the
// last release that a consumer reads.
func timerBurst(l *line) (string, error) {
	const timers = 100_000
	if _, err := l.send(holds(timers, timers, func(int) string { return `,"expires_in":"24h"` }), false); err != nil {
		return "", err
	}
	// A hold's expiry counts from its decision, so only the table can put them all in one second.
	due := time.Now().Add(8 * time.Second)
	if _, err := l.rig.db.Exec(l.ctx, fmt.Sprintf(`UPDATE %s.held SET due_at = $1::timestamptz + random() * interval '1s'`, l.name), due); err != nil {
		return "", err
	}
	if time.Now().After(due) {
		return "", fmt.Errorf("the timers were due before they were all set")
	}
	if err := l.releases(timers, func([]byte) error { return nil }); err != nil {
		return "", err
	}
	took := time.Since(due)

	var fired, left int
	err := host.Poll(l.ctx, func(ctx context.Context) error {
		err := l.rig.db.QueryRow(ctx, fmt.Sprintf(`SELECT (SELECT count(*) FROM %s.journal WHERE internal), (SELECT count(*) FROM %[1]s.held)`, l.name)).Scan(&fired, &left)
		if err == nil && left > 0 {
			err = fmt.Errorf("%d timers are left", left)
		}
		return err
	})
	if err == nil && fired != timers {
		err = fmt.Errorf("%d timers left %d receipts", timers, fired)
	}
	return fmt.Sprintf("100,000 timers due in one second each fired once, within %.1f s", took.Seconds()), err
}

// timerLateness times from each due time to the moment that a consumer reads its event.
func timerLateness(l *line) (string, error) {
	const timers = 300
	expiry := func(i int) string { return fmt.Sprintf(`,"expires_in":"%dms"`, 3000+i*137) }
	if _, err := l.send(holds(timers, timers, expiry), false); err != nil {
		return "", err
	}
	var late []time.Duration
	if err := l.releases(timers, func(event []byte) error {
		due, err := time.Parse(time.RFC3339, string(member(event, `"due_at"`)))
		late = append(late, time.Since(due).Round(time.Millisecond))
		return err
	}); err != nil {
		return "", err
	}
	slices.Sort(late)
	return fmt.Sprintf("%d timers on an idle system were late by %v at p50, %v at p99, %v at most", timers, late[timers/2], late[timers*99/100], late[timers-1]), nil
}

// releases calls each for the releases of n holds, and fails if one is released twice.
func (l *line) releases(n int, each func(event []byte) error) error {
	events, err := l.consume(".events")
	if err != nil {
		return err
	}
	defer events.Close()
	for released := map[string]bool{}; len(released) < n; {
		fetches := events.PollFetches(l.ctx)
		if err := fetches.Err(); err != nil {
			return err
		}
		for record := range fetches.RecordsAll() {
			if !bytes.Contains(record.Value, []byte(`"wallet.released"`)) {
				continue
			}
			hold := string(member(record.Value, `"hold_id"`))
			if released[hold] {
				return fmt.Errorf("hold %s was released twice", hold)
			}
			released[hold] = true
			if err := each(record.Value); err != nil {
				return err
			}
		}
	}
	return nil
}
