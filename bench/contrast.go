package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"slices"
)

// A variant is a deployment in some state, and the backlog to time on it.
type variant struct {
	label       string
	mix         mix
	args        []string
	instances   int
	databaseURL string
	workload    *workload // if not the usual one
	prepare     func(*line, *workload) error
	describe    func(*line) (string, error) // its state before the middle run
	release     func()                      // before it is stopped
}

// contrast runs two deployments side by side and gives each a backlog in turn.
func (r *rig) contrast(ctx context.Context, control, other variant) (figures string, err error) {
	variants := [2]variant{control, other}
	var rows [2]row
	var lines [2]*line
	for i := range variants {
		v, s := &variants[i], onceward(slices.Concat(r.args, variants[i].args))
		s.instances, s.databaseURL = v.instances, v.databaseURL
		if lines[i], err = r.start(ctx, s); err != nil {
			return "", err
		}
		defer func() {
			if v.release != nil {
				v.release()
			}
			err = errors.Join(err, lines[i].close(ctx))
		}()
		if err := v.ready(lines[i]); err != nil {
			return "", err
		}
	}
	for round := range r.runs {
		for _, i := range []int{round % 2, 1 - round%2} {
			v := &variants[i]
			if v.describe != nil && round == r.runs/2 {
				state, err := v.describe(lines[i])
				if err != nil {
					return "", err
				}
				v.label += ", " + state + ":"
			}
			if _, err := r.db.Exec(ctx, "CHECKPOINT"); err != nil {
				return "", err
			}
			got, err := lines[i].send(v.workload.draw(v.mix, r.size.commands), false)
			if err != nil {
				return "", err
			}
			log.Printf("run %d  %s  %s", round+1, v.label, got)
			rows[i].samples = append(rows[i].samples, got)
		}
	}
	for i, v := range variants {
		if err := lines[i].check(v.workload); err != nil {
			return "", err
		}
		rates := rows[i].sorted(rate)
		figures += fmt.Sprintf("%s %.0f/s (%.0f to %.0f), peak RSS %.0f MiB; ",
			v.label, rows[i].median(rate), rates[0], rates[len(rates)-1], rows[i].samples[r.runs-1].peakRSS/(1<<20))
	}
	return figures + fmt.Sprintf("ratio %.2f", rows[1].median(rate)/rows[0].median(rate)), nil
}

// ready brings a new deployment into the variant's state, and warms it with one backlog.
func (v *variant) ready(l *line) error {
	if v.workload == nil {
		v.workload = newWorkload(l.rig.size.wallets, l.rig.seed)
	}
	if err := l.open(v.workload); err != nil {
		return err
	}
	if v.prepare != nil {
		if err := v.prepare(l, v.workload); err != nil {
			return err
		}
	}
	return l.sendAll(v.workload.draw(v.mix, l.rig.size.commands))
}

// vacuum does now what autovacuum would do during some of the runs.
func (l *line) vacuum() error {
	_, err := l.rig.db.Exec(l.ctx, "VACUUM ANALYZE")
	return err
}
