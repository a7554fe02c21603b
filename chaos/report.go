//go:build unix

package main

import (
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"text/tabwriter"
	"time"

	"github.com/onceward/onceward/chaos/check"
	"github.com/onceward/onceward/chaos/load"
)

// A history that lacks one of these has not tested it, so the run fails.
var (
	expected = []string{
		check.SeenCommitted, check.SeenRefused, check.SeenReplayed, check.SeenConflicts, check.SeenMismatches, check.SeenBad,
	}
	expectedOf = map[load.Feature][]string{
		load.Fees:     {check.SeenFees, check.SeenRedelivery},
		load.Holds:    {check.SeenExpired},
		load.Cards:    {check.SeenConfirmed, check.SeenDeclined, check.SeenLapsed},
		load.Payments: {check.SeenPayments, check.SeenUnknown},
	}
)

// report prints the figures, and returns the verdict on a run that ended with err.
func (r *run) report(out io.Writer, err error) error {
	checker := r.watcher.checker
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	records, commands := r.traffic.sent()
	fmt.Fprintf(table, "\nseed\t%d\ntime\t%s\n", r.workload.Seed, time.Since(r.diary.began).Round(time.Second))
	fmt.Fprintf(table, "commands sent\t%d in %d records\nfaults\t%d\n", commands, records, r.diary.total())
	for _, k := range r.kinds {
		fmt.Fprintf(table, "  %s\t%d\n", k.name, r.diary.counts[k.name])
	}
	fmt.Fprintln(table, "checked\t")
	for _, what := range slices.Sorted(maps.Keys(checker.Seen)) {
		fmt.Fprintf(table, "  %s\t%d\n", what, checker.Seen[what])
	}
	slow := r.reportRecoveries(table)
	fmt.Fprintf(table, "breaches\t%d\n", len(checker.Breaches))
	table.Flush()
	for _, breach := range checker.Breaches {
		fmt.Fprintln(out, " ", breach)
	}

	switch {
	case len(checker.Breaches) > 0 && !errors.Is(err, errBreach):
		return errors.Join(errBreach, err)
	case err != nil:
		return err
	case r.judgeRecovery:
		return errors.Join(slow, r.untested())
	}
	return r.untested()
}

// reportRecoveries returns an error if one took longer than promised.
func (r *run) reportRecoveries(table io.Writer) (slow error) {
	for _, rec := range recoveries {
		times := r.diary.recoveries[rec.after]
		if len(times) == 0 {
			continue
		}
		longest, limit := slices.Max(times), rec.limit(r.sessionTimeout)
		fmt.Fprintf(table, "resumed after %s\t%s at most (limit %s), of %v\n", rec.after, longest, limit, times)
		if longest > limit {
			slow = errors.Join(slow, fmt.Errorf("work resumed %s after %s, and the limit is %s", longest, rec.after, limit))
		}
	}
	return slow
}

func (r *run) untested() error {
	missing := slices.Clone(expected)
	for feature, more := range expectedOf {
		if r.workload.Has(feature) {
			missing = append(missing, more...)
		}
	}
	if missing = slices.DeleteFunc(missing, func(what string) bool { return r.watcher.checker.Seen[what] > 0 }); len(missing) > 0 {
		return fmt.Errorf("the history has no %q; send more commands", missing)
	}
	return nil
}
