// Package metrics is what an instance tells Prometheus.
package metrics

import (
	"context"
	"errors"
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	dto "github.com/prometheus/client_model/go"

	"github.com/onceward/onceward/pkg/envelope"
	"github.com/onceward/onceward/pkg/exec"
	"github.com/onceward/onceward/pkg/pgstore"
)

// Metrics counts an instance's own work, and asks how the deployment stands when it is scraped.
type Metrics struct {
	registry               *prometheus.Registry
	outcomes, failures     *prometheus.CounterVec
	replays                prometheus.Counter
	latency, commit, batch prometheus.Histogram
}

// New returns the metrics of an instance of the named deployment.
func New(name string, status func(context.Context) (pgstore.Status, error)) *Metrics {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	own := prometheus.WrapRegistererWithPrefix("onceward_", prometheus.WrapRegistererWith(prometheus.Labels{"deployment": name}, registry))
	own.MustRegister(standing(status))

	counters := func(name, help, label string, values ...string) *prometheus.CounterVec {
		counter := promauto.With(own).NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, []string{label})
		for _, value := range values {
			counter.WithLabelValues(value) // at 0, so that the first one counts as an increase
		}
		return counter
	}
	histogram := func(name, help string, buckets []float64) prometheus.Histogram {
		return promauto.With(own).NewHistogram(prometheus.HistogramOpts{Name: name, Help: help, Buckets: buckets})
	}
	var outcomes []string
	for _, status := range envelope.Statuses {
		outcomes = append(outcomes, string(status))
	}
	seconds := []float64{.001, .002, .003, .005, .0075, .01, .015, .025, .05, .075, .1, .15, .25, .5, 1, 2.5, 5, 10, 30, 60, 300}
	return &Metrics{
		registry: registry,
		outcomes: counters("outcomes_total", "Outcomes of commands and occurrences. A record that is tried again counts again.", "outcome", outcomes...),
		failures: counters("bundle_failures_total", "Bundles that were decided again.", "cause", "conflict", "fenced", "unstorable", "outage"),
		replays:  promauto.With(own).NewCounter(prometheus.CounterOpts{Name: "replays_total", Help: "Outcomes that were given again for a known key."}),
		latency:  histogram("latency_seconds", "From a record's Kafka timestamp to its commit.", seconds),
		commit:   histogram("commit_seconds", "From a bundle's first load to its commit.", seconds),
		batch:    histogram("bundle_inputs", "Inputs in a bundle.", prometheus.ExponentialBuckets(1, 4, 8)),
	}
}

// Handler serves the metrics.
func (m *Metrics) Handler() http.Handler {
	return promhttp.HandlerFor(m.registry, promhttp.HandlerOpts{})
}

// Committed implements exec.Observer.
func (m *Metrics) Committed(inputs []*exec.Input, began, ended time.Time) {
	counts, replays := map[envelope.Status]int{}, 0
	for _, in := range inputs {
		result := in.Result()
		for status := range result.Statuses() {
			counts[status]++
		}
		for i := range result.Outcomes {
			if result.Outcomes[i].Replayed {
				replays++
			}
		}
		if in.Record != nil && in.Sent.Unix() > 0 { // a producer may leave the timestamp out
			m.latency.Observe(max(0, ended.Sub(in.Sent).Seconds()))
		}
	}
	for status, n := range counts {
		m.outcomes.WithLabelValues(string(status)).Add(float64(n))
	}
	m.replays.Add(float64(replays))
	m.commit.Observe(ended.Sub(began).Seconds())
	m.batch.Observe(float64(len(inputs)))
}

// Failed implements exec.Observer.
func (m *Metrics) Failed(err error) {
	cause := "outage"
	switch {
	case errors.Is(err, exec.ErrConflict):
		cause = "conflict"
	case errors.Is(err, exec.ErrFenced):
		cause = "fenced"
	case errors.Is(err, exec.ErrUnstorable):
		cause = "unstorable"
	}
	m.failures.WithLabelValues(cause).Inc()
}

// A Bucket counts the records that took at most so many seconds.
type Bucket struct {
	Seconds float64 `json:"seconds"`
	Records uint64  `json:"records"`
}

// Latency returns the latency's buckets so far, and the number of all records, the slowest included.
func (m *Metrics) Latency() (buckets []Bucket, records uint64) {
	var sample dto.Metric
	_ = m.latency.Write(&sample) // a histogram never fails to
	for _, b := range sample.GetHistogram().GetBucket() {
		buckets = append(buckets, Bucket{b.GetUpperBound(), b.GetCumulativeCount()})
	}
	return buckets, sample.GetHistogram().GetSampleCount()
}
