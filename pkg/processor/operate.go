package processor

import (
	"cmp"
	"context"
	"fmt"

	"github.com/onceward/onceward/internal/consumer"
	"github.com/onceward/onceward/pkg/exec"
	"github.com/onceward/onceward/pkg/pgstore"
)

// Lag returns how many offsets of the input topics have not been passed.
func (d *Deployment) Lag(ctx context.Context) (lag int64, err error) {
	if err := d.ping(ctx); err != nil {
		return 0, err
	}
	next, beginErr := consumer.Beginnings(ctx, d.admin, d.topics.Inputs)
	stored, storeErr := d.Store.Partitions(ctx)
	ends, endErr := d.admin.ListEndOffsets(ctx, d.topics.Inputs...)
	if err := cmp.Or(beginErr, storeErr, endErr, ends.Error()); err != nil {
		return 0, err
	}
	for _, p := range stored {
		next[p.Partition] = p
	}
	for topic, partitions := range ends {
		for number, end := range partitions {
			lag += max(0, end.Offset-next[exec.Partition{Topic: topic, Number: number}].Next)
		}
	}
	return lag, nil
}

// Audit checks the promises against the stored data.
func (d *Deployment) Audit(ctx context.Context) (pgstore.Audit, error) {
	return d.Store.Audit(ctx, d.catalog)
}

// A Halt is something that has stopped rather than risk repeating or skipping work.
type Halt struct {
	Cause       string
	Consequence string // of resuming
	Resume      func(context.Context) error
}

// Halts returns what is halted, each with the way to let it go on.
func (d *Deployment) Halts(ctx context.Context) (halts []Halt, err error) {
	if err := d.ping(ctx); err != nil {
		return nil, err
	}
	checkpoint, checkpointErr := d.relay().LastCheckpoint(ctx, true)
	standing, standingErr := d.Store.Standing(ctx, nil)
	beginnings, beginErr := consumer.Beginnings(ctx, d.admin, d.topics.Inputs)
	partitions, storeErr := d.Store.Partitions(ctx)
	if err := cmp.Or(checkpointErr, standingErr, beginErr, storeErr); err != nil {
		return nil, err
	}
	if standing.Halted != "" {
		consequence := fmt.Sprintf("the outputs of %d shipments stay missing from Kafka", standing.Shipments-checkpoint.Shipment)
		if checkpoint.Shipment >= standing.Shipments {
			consequence = fmt.Sprintf("the inputs behind up to %d shipments run again from the stored offsets; "+
				"their results and events are published a second time, and may differ", max(1, checkpoint.Shipment-standing.Shipments))
		}
		halts = append(halts, Halt{standing.Halted, consequence, func(ctx context.Context) error { return d.Store.Resume(ctx, checkpoint) }})
	}
	for _, p := range partitions {
		if beginning, ok := beginnings[p.Partition]; ok && p.Halted != "" {
			halts = append(halts, Halt{
				Cause: fmt.Sprintf("partition %d of %s: %s", p.Number, p.Topic, p.Halted),
				Consequence: fmt.Sprintf("it stopped at offset %d and starts again at %d, the first that Kafka has; "+
					"records that are gone never run, and keys that are known are replayed", p.Next, beginning.Next),
				Resume: func(ctx context.Context) error { return d.Store.ResumePartition(ctx, beginning) },
			})
		}
	}
	return halts, nil
}
