package metrics

import (
	"context"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/onceward/onceward/pkg/pgstore"
)

const scrapeTimeout = 8 * time.Second // Prometheus gives up after 10

// standing collects the gauges of the whole deployment, which every instance reports alike.
type standing func(context.Context) (pgstore.Status, error)

var (
	reachable   = prometheus.NewDesc("reachable", "Whether the server answered this scrape.", []string{"server"}, nil)
	lag         = prometheus.NewDesc("lag_records", "Offsets of an input topic that have not been passed.", []string{"topic"}, nil)
	outboxAge   = prometheus.NewDesc("outbox_age_seconds", "Age of the oldest commit that is not published.", nil, nil)
	outboxBytes = prometheus.NewDesc("outbox_bytes", "Outputs that are not published.", nil, nil)
	parked      = prometheus.NewDesc("parked_records", "Records that failed, or wait behind one.", []string{"state"}, nil)
	unknown     = prometheus.NewDesc("unknown_outcomes", "External calls whose outcome is not known.", nil, nil)
	cards       = prometheus.NewDesc("open_cards", "Cards that await an answer.", nil, nil)
	deadLetters = prometheus.NewDesc("dead_letters", "Dead letters that have been neither redriven nor discarded.", nil, nil)
	halts       = prometheus.NewDesc("halts", "Halted partitions, and the deployment itself if it is.", nil, nil)
)

func (standing) Describe(to chan<- *prometheus.Desc) {
	for _, desc := range []*prometheus.Desc{reachable, lag, outboxAge, outboxBytes, parked, unknown, cards, deadLetters, halts} {
		to <- desc
	}
}

// Collect leaves out what it cannot read, since a 0 would silence an alert.
func (read standing) Collect(to chan<- prometheus.Metric) {
	gauge := func(desc *prometheus.Desc, value float64, labels ...string) {
		to <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, value, labels...)
	}
	ctx, cancel := context.WithTimeout(context.Background(), scrapeTimeout)
	defer cancel()
	status, err := read(ctx)
	if err != nil {
		gauge(reachable, 0, "postgres")
		return
	}
	gauge(reachable, 1, "postgres")
	gauge(reachable, float64(min(1, len(status.LagByTopic))), "kafka")
	for topic, records := range status.LagByTopic {
		gauge(lag, float64(records), topic)
	}
	gauge(outboxAge, status.OutboxAge)
	gauge(outboxBytes, float64(status.OutboxBytes))
	gauge(parked, float64(status.Retrying), "retrying")
	gauge(parked, float64(status.Quarantined), "quarantined")
	gauge(parked, float64(status.Waiting), "waiting")
	gauge(unknown, float64(status.Unknown))
	gauge(cards, float64(status.Cards))
	gauge(deadLetters, float64(status.DeadLetters))
	gauge(halts, float64(len(status.Halted)))
}
