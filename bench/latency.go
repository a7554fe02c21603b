package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"runtime"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
)

const (
	halfTopRate = -1          // stands for a rate that is not known before the subject has run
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
	figures := fmt.Sprintf("top rate %.0f/s", top.rate)
	for _, perSecond := range l.rig.rates {
		if perSecond == halfTopRate {
			perSecond = max(1, int(top.rate/2))
		}
		waits, err := l.pace(w.draw(deposits, int((leadIn+l.rig.duration).Seconds()*float64(perSecond))), perSecond)
		if err != nil {
			return figures, err
		}
		waits = waits[int(leadIn.Seconds())*perSecond:]
		slices.Sort(waits)
		n := len(waits)
		figures += fmt.Sprintf("; at %d/s p50 %.1f ms, p99 %.1f ms, at most %.1f ms", perSecond, millis(waits[n/2]), millis(waits[n*99/100]), millis(waits[n-1]))
	}
	return figures, l.check(w)
}

// pace sends at a steady rate whatever comes back, and returns each message's wait for its result.
// A wait counts from when the message should have been sent, so that a stall hides nothing.
func (l *line) pace(messages []message, perSecond int) ([]time.Duration, error) {
	producer, err := l.rig.client(kgo.ProducerLinger(0))
	if err != nil {
		return nil, err
	}
	defer producer.Close()
	records, t := prepare(l.name, messages, false)
	waits := make([]time.Duration, len(messages))
	runtime.GC() // now, not on the subject's time

	began := time.Now()
	due := func(i int) time.Time { return began.Add(time.Duration(i) * time.Second / time.Duration(perSecond)) }
	produced := make(chan error, 1)
	go func() {
		first := kgo.AbortingFirstErrPromise(producer)
		for i, record := range records {
			time.Sleep(time.Until(due(i)))
			producer.Produce(l.ctx, record, first.Promise())
		}
		produced <- first.Err()
	}()
	if err := l.await(t, func(i int) { waits[i] = time.Since(due(i)) }); err != nil {
		return nil, err
	}
	return waits, errors.Join(<-produced, l.awaitSink(messages))
}

func millis(d time.Duration) float64 { return d.Seconds() * 1000 }
