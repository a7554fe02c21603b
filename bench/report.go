package main

import (
	"fmt"
	"slices"
	"strings"
)

// A row is one subject's runs on one mix. The first of them was weighed.
type row struct {
	mix     mix
	subject subject
	samples []sample
}

func (r row) sorted(figure func(sample) float64) (values []float64) {
	for _, s := range r.samples {
		values = append(values, figure(s))
	}
	slices.Sort(values)
	return values
}

func (r row) median(figure func(sample) float64) float64 { return median(r.sorted(figure)) }

func median(values []float64) float64 {
	values = slices.Sorted(slices.Values(values))
	return (values[(len(values)-1)/2] + values[len(values)/2]) / 2
}

func rate(s sample) float64 { return s.rate }

func table(rows []row) string {
	var b strings.Builder
	b.WriteString("| Mix | Subject | Backlog | Commands/s | Slowest to fastest | Ratio | Peak RSS, MiB " +
		"| Subject, µs | Postgres, µs | Broker, µs | WAL, bytes | Stored, bytes |\n")
	b.WriteString("|---|---" + strings.Repeat("|--:", 10) + "|\n")
	for _, r := range rows {
		ratio := "-"
		if i := slices.IndexFunc(rows, func(o row) bool { return o.mix == r.mix && o.subject.name == yardstick.name }); i >= 0 {
			ratio = fmt.Sprintf("%.2f", r.median(rate)/rows[i].median(rate))
		}
		rates := r.sorted(rate)
		fmt.Fprintf(&b, "| %s | %s | %d | %.0f | %.0f to %.0f | %s | %.0f | %.1f | %.1f | %.1f | %.0f | %.1f |\n",
			r.mix, r.subject, r.samples[0].commands, r.median(rate), rates[0], rates[len(rates)-1], ratio,
			r.median(func(s sample) float64 { return s.peakRSS / (1 << 20) }),
			r.median(func(s sample) float64 { return s.cost.subject * 1e6 }),
			r.median(func(s sample) float64 { return s.cost.postgres * 1e6 }),
			r.median(func(s sample) float64 { return s.cost.broker * 1e6 }),
			r.median(func(s sample) float64 { return s.cost.wal }),
			r.samples[0].stored)
	}
	return b.String()
}

const legend = "Ratio is to the yardstick's median. CPU time (µs) and bytes are for each command. " +
	"Stored is Postgres tables and indexes after VACUUM FULL."
