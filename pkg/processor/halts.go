package processor

import (
	"cmp"
	"context"
	"fmt"

	"github.com/go-json-experiment/json"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/onceward/onceward/internal/consumer"
	"github.com/onceward/onceward/internal/topics"
	"github.com/onceward/onceward/pkg/exec"
	"github.com/onceward/onceward/pkg/pgstore"
)

// A Halt is something that has stopped rather than risk repeating or skipping work.
type Halt struct {
	Cause       string
	Consequence string // of resuming
	Resume      func(context.Context, pgstore.Operator) error
}

// Halts returns what is halted, each with the way to let it go on.
func (d *Deployment) Halts(ctx context.Context) (halts []Halt, err error) {
	if err := d.ping(ctx); err != nil {
		return nil, err
	}
	inputs, err := d.inputs(ctx)
	if err != nil {
		return nil, err
	}
	checkpoint, checkpointErr := d.relay().LastCheckpoint(ctx, true)
	standing, standingErr := d.Store.Standing(ctx, nil)
	beginnings, beginErr := consumer.Beginnings(ctx, d.admin, inputs)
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
		lost, err := d.lostCalls(ctx)
		if err != nil {
			return nil, err
		}
		consequence += fmt.Sprintf("; %d external calls that Postgres does not know of become unknown, and are not made again", len(lost))
		for _, key := range lost[:min(len(lost), 20)] {
			consequence += fmt.Sprintf("\n  key %q of %q", key.Name, key.Account)
		}
		halts = append(halts, Halt{standing.Halted, consequence, func(ctx context.Context, by pgstore.Operator) error {
			if err := d.Store.MarkLostCalls(ctx, lost); err != nil {
				return err
			}
			return d.Store.Resume(ctx, checkpoint, by)
		}})
	}
	for _, p := range partitions {
		if beginning, ok := beginnings[p.Partition]; ok && p.Halted != "" {
			halts = append(halts, Halt{
				Cause: fmt.Sprintf("partition %d of %s: %s", p.Number, p.Topic, p.Halted),
				Consequence: fmt.Sprintf("it stopped at offset %d and starts again at %d, the first that Kafka has; "+
					"records that are gone never run, and keys that are known are replayed", p.Next, beginning.Next),
				Resume: func(ctx context.Context, by pgstore.Operator) error {
					return d.Store.ResumePartition(ctx, beginning, by)
				},
			})
		}
	}
	return halts, nil
}

// lostCalls compares the calls that Kafka knows to have begun with the journal.
func (d *Deployment) lostCalls(ctx context.Context) (lost []exec.Name, err error) {
	found := map[exec.Name]bool{}
	err = topics.ReadAll(ctx, d.Kafka, d.topics.Calls, func(records []*kgo.Record) error {
		notices := make([]exec.CallNotice, len(records))
		for i, record := range records {
			if err := json.Unmarshal(record.Value, &notices[i]); err != nil {
				return err
			}
		}
		keys, err := d.Store.LostCalls(ctx, notices)
		for _, key := range keys {
			if !found[key] {
				lost, found[key] = append(lost, key), true
			}
		}
		return err
	})
	return lost, err
}
