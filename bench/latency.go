package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"runtime"
	"slices"
	"syscall"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

const (
	halfTopRate = -1 // stands for a rate that is not known before the subject has run
	warmRate    = 1000
	leadIn      = time.Second // of load before the clock counts, while the producer connects
)

// latency gives a line of figures for each subject at each of its settings, since the best
// for a backlog need not be the best here.
func (r *rig) latency(ctx context.Context) (figures string, err error) {
	for _, s := range r.subjects {
		if err := r.warmJVM(ctx, s, deposits); err != nil {
			return figures, err
		}
		for _, candidate := range s.candidates() {
			found, err := r.with(ctx, candidate, latencies)
			log.Printf("latency  %s: %s", candidate, found)
			if figures += fmt.Sprintf("\n  - %s: %s", candidate, found); err != nil {
				return figures, err
			}
		}
	}
	return figures, nil
}

func latencies(l *line) (string, error) {
	scaled := l.rig.size.scaled(deposits, l.subject.slowdown)
	w := newWorkload(scaled.wallets, l.rig.seed)
	if err := l.open(w); err != nil {
		return "", err
	}
	top, err := l.send(w.draw(deposits, scaled.commands), false)
	if err != nil {
		return "", err
	}
	steady := func(perSecond int) (acked, answered waits, err error) {
		return l.pace(w.draw(deposits, int((leadIn+l.rig.duration).Seconds()*float64(perSecond))), perSecond)
	}
	// Backlogs make few requests, and so leave a JVM's code for many small ones cold.
	for range l.rig.warmUps(l.rig.paced) {
		if _, _, err := steady(warmRate); err != nil {
			return "", err
		}
	}
	l.rig.paced = true
	figures := fmt.Sprintf("top rate %.0f/s", top.rate)
	for _, perSecond := range l.rig.rates {
		if perSecond == halfTopRate {
			perSecond = max(1, int(top.rate/2))
		}
		var acked, answered spells
		for range l.rig.runs {
			acks, answers, err := steady(perSecond)
			if err != nil {
				return figures, err
			}
			acked, answered = append(acked, acks), append(answered, answers)
		}
		figures += fmt.Sprintf("; at %d/s %s (the broker's acknowledgement: %s)", perSecond, answered, acked)
	}
	return figures, l.check(w)
}

type waits []time.Duration

func (w waits) percentile(p int) float64 {
	return millis(slices.Sorted(slices.Values(w))[(len(w)-1)*p/100])
}

func (w waits) String() string {
	return fmt.Sprintf("p50 %.1f ms, p99 %.1f ms, at most %.1f ms", w.percentile(50), w.percentile(99), w.percentile(100))
}

// spells are the waits of several runs at one rate.
type spells []waits

func (s spells) String() string {
	var p50, p99 []float64
	for _, w := range s {
		p50, p99 = append(p50, w.percentile(50)), append(p99, w.percentile(99))
	}
	return fmt.Sprintf("p50 %.1f ms, p99 %.1f ms (%.1f to %.1f)", median(p50), median(p99), slices.Min(p99), slices.Max(p99))
}

// pace sends at a steady rate whatever comes back, and returns the waits after the lead-in. Each
// counts from when its message should have been sent, so that a stall hides nothing.
func (l *line) pace(messages []message, perSecond int) (acked, answered waits, err error) {
	producer, err := l.rig.client(kgo.ProducerLinger(l.rig.linger))
	if err != nil {
		return nil, nil, err
	}
	defer producer.Close()
	records, t := prepare(l.name, messages, false)
	acked, answered = make(waits, len(messages)), make(waits, len(messages))
	runtime.GC()   // now, not on the subject's time
	syscall.Sync() // likewise what earlier runs have left unwritten

	began := time.Now()
	due := func(i int) time.Time { return began.Add(time.Duration(i) * time.Second / time.Duration(perSecond)) }
	produced := make(chan error, 1)
	go func(acked waits) {
		first := kgo.AbortingFirstErrPromise(producer)
		for i, record := range records {
			time.Sleep(time.Until(due(i)))
			promise := first.Promise()
			producer.Produce(l.ctx, record, func(r *kgo.Record, err error) {
				acked[i] = time.Since(due(i))
				promise(r, err)
			})
		}
		produced <- first.Err()
	}(acked)
	if err := l.await(t, func(i int) { answered[i] = time.Since(due(i)) }); err != nil {
		return nil, nil, err
	}
	skip := int(leadIn.Seconds()) * perSecond
	return acked[skip:], answered[skip:], errors.Join(<-produced, l.awaitSink(messages))
}

func millis(d time.Duration) float64 { return d.Seconds() * 1000 }
