package processor

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/onceward/onceward/internal/consumer"
	"github.com/onceward/onceward/pkg/exec"
	"github.com/onceward/onceward/pkg/pgstore"
)

// Kafka being away must not keep anyone from what Postgres knows.
const lagTimeout = 3 * time.Second

// inputs includes those that only the instances' configuration has.
func (d *Deployment) inputs(ctx context.Context) ([]string, error) {
	announced, err := d.Store.Inputs(ctx)
	return slices.Compact(slices.Sorted(slices.Values(append(announced, d.topics.Inputs...)))), err
}

// lag returns how many offsets of each input topic have not been passed, and their sum.
func (d *Deployment) lag(ctx context.Context) (byTopic map[string]int64, sum *int64, err error) {
	ctx, cancel := context.WithTimeout(ctx, lagTimeout)
	defer cancel()
	if err := d.ping(ctx); err != nil {
		return nil, nil, err
	}
	inputs, err := d.inputs(ctx)
	if err != nil {
		return nil, nil, err
	}
	next, beginErr := consumer.Beginnings(ctx, d.admin, inputs)
	ends, endErr := d.admin.ListEndOffsets(ctx, inputs...)
	stored, storeErr := d.Store.Partitions(ctx)
	if err := cmp.Or(beginErr, endErr, ends.Error(), storeErr); err != nil {
		return nil, nil, err
	}
	for _, p := range stored {
		next[p.Partition] = p
	}
	byTopic, sum = map[string]int64{}, new(int64)
	for topic, partitions := range ends {
		for number, end := range partitions {
			byTopic[topic] += max(0, end.Offset-next[exec.Partition{Topic: topic, Number: number}].Next)
		}
		*sum += byTopic[topic]
	}
	return byTopic, sum, nil
}

// Status returns how the deployment stands. If Kafka does not answer, it says so in place of the lag.
func (d *Deployment) Status(ctx context.Context) (pgstore.Status, error) {
	status, err := d.Store.Status(ctx)
	if err != nil {
		return status, err
	}
	if status.LagByTopic, status.Lag, err = d.lag(ctx); err != nil {
		status.LagError = err.Error()
	}
	return status, nil
}

// InspectKey returns what became of a key or, if the journal does not have it, what is known of that.
func (d *Deployment) InspectKey(ctx context.Context, account, key string) (*pgstore.KeyReport, *pgstore.NotSeen, error) {
	if report, err := d.Store.InspectKey(ctx, account, key); !errors.Is(err, pgstore.ErrNotFound) {
		return report, nil, err
	}
	// The lag is read between two looks, so that a lag of 0 means that the key is not on its way.
	_, lag, lagErr := d.lag(ctx)
	if report, err := d.Store.InspectKey(ctx, account, key); !errors.Is(err, pgstore.ErrNotFound) {
		return report, nil, err
	}
	missing, err := d.Store.InspectMissing(ctx, account, key)
	if missing.Lag = lag; lagErr != nil {
		missing.LagError = lagErr.Error()
	}
	return nil, missing, err
}

// recentStatus lets scrapes and consoles that come together share one reading.
type recentStatus struct {
	*Deployment
	turn   *semaphore.Weighted // a lock that a caller can stop waiting for
	readAt time.Time
	last   pgstore.Status
}

func (r *recentStatus) Status(ctx context.Context) (pgstore.Status, error) {
	asked := time.Now()
	if err := r.turn.Acquire(ctx, 1); err != nil {
		return pgstore.Status{}, err
	}
	defer r.turn.Release(1)
	if r.readAt.After(asked) {
		return r.last, nil
	}
	status, err := r.Deployment.Status(ctx)
	if err == nil {
		r.last, r.readAt = status, time.Now()
	}
	return status, err
}
