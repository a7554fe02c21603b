package main

import (
	"context"
	"errors"
	"fmt"
	"log"
)

// A sample is what one run measured.
type sample struct {
	commands int
	rate     float64 // commands a second
	peakRSS  float64 // bytes
	cost     usage   // for each command, while the clock ran
	stored   float64 // bytes for each distinct command, setup included; 0 unless weighed
}

func (s sample) String() string {
	return fmt.Sprintf("%.0f/s; CPU µs a command: subject %.1f, Postgres %.1f, broker %.1f; WAL %.0f bytes",
		s.rate, s.cost.subject*1e6, s.cost.postgres*1e6, s.cost.broker*1e6, s.cost.wal)
}

// measure makes one run under a new name, checks it and erases it.
func (r *rig) measure(ctx context.Context, stage string, s subject, m mix, weigh bool) (got sample, err error) {
	label := fmt.Sprintf("%-6s  %s  %s", stage, m, s)
	defer func() {
		if err != nil {
			err = fmt.Errorf("%s: %w", label, err)
		}
	}()
	scaled := r.size.scaled(m, s.slowdown)
	l, err := r.start(ctx, s)
	if err != nil {
		return got, err
	}
	got, err = l.drive(m, scaled)
	if err = errors.Join(err, l.stop()); err == nil {
		log.Printf("%s: %s", label, got)
	}
	if err == nil && weigh {
		got.stored, err = r.storedBytes(ctx, l.name)
		got.stored /= float64(2*scaled.wallets + scaled.commands)
	}
	return got, errors.Join(err, r.erase(ctx, l.name))
}

// drive opens the wallets, times a backlog and checks the balances.
func (l *line) drive(m mix, s size) (got sample, err error) {
	w := newWorkload(s.wallets, l.rig.seed)
	backlog := w.draw(m, s.commands)
	if err := l.open(w); err != nil {
		return got, err
	}
	if m == duplicates {
		if err := l.sendAll(backlog); err != nil {
			return got, fmt.Errorf("first delivery: %w", err)
		}
	}
	if got, err = l.send(backlog, m == duplicates); err != nil {
		return got, err
	}
	return got, l.check(w)
}
