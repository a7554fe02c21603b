package outbox

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
)

const kafkaTimeout = 30 * time.Second

// Verify returns a *HaltError, and halts the deployment, if the store lacks something that has been
// published. Every instance calls it before it runs anything.
func (r *Relay) Verify(ctx context.Context) error {
	_, _, err := r.compare(ctx, false)
	return err
}

// compare halts if Kafka and the store disagree. Only a relay that has fenced the last one can see
// every checkpoint, so only it judges a store that is ahead.
func (r *Relay) compare(ctx context.Context, fenced bool) (_ Checkpoint, before Standing, err error) {
	if fenced {
		if before, err = r.Store.Standing(ctx, nil); err != nil {
			return Checkpoint{}, before, err
		}
	}
	checkpoint, err := r.LastCheckpoint(ctx, fenced)
	if err != nil {
		return checkpoint, Standing{}, err
	}
	standing, err := r.Store.Standing(ctx, checkpoint.Segments)
	if err != nil {
		return checkpoint, standing, err
	}
	if cause := judge(before.Shipments, checkpoint, standing); cause != "" {
		return checkpoint, standing, r.halt(ctx, cause)
	}
	return checkpoint, standing, nil
}

func (r *Relay) halt(ctx context.Context, cause string) error {
	return errors.Join(&HaltError{cause}, r.Store.Halt(ctx, cause))
}

// LastCheckpoint returns the last committed checkpoint. With wait, it first waits for every
// transaction that is open on the topic, since one of those hides all that follows it.
func (r *Relay) LastCheckpoint(ctx context.Context, wait bool) (Checkpoint, error) {
	ctx, cancel := context.WithTimeout(ctx, kafkaTimeout)
	defer cancel()
	client, err := kgo.NewClient(slices.Concat(r.Kafka, []kgo.Opt{
		kgo.FetchIsolationLevel(kgo.ReadCommitted()), kgo.KeepControlRecords(), kgo.FetchMaxWait(50 * time.Millisecond),
	})...)
	if err != nil {
		return Checkpoint{}, err
	}
	defer client.Close()
	admin := kadm.NewClient(client)
	listEnd := admin.ListCommittedOffsets
	if wait {
		listEnd = admin.ListEndOffsets
	}
	starts, startErr := admin.ListStartOffsets(ctx, r.Topic)
	ends, endErr := listEnd(ctx, r.Topic)
	if err := cmp.Or(startErr, endErr, starts.Error(), ends.Error()); err != nil {
		return Checkpoint{}, fmt.Errorf("reading the offsets of %s: %w", r.Topic, err)
	}
	start, end := starts[r.Topic][0].Offset, ends[r.Topic][0].Offset

	// The topic may be long and not yet compacted, so look at its tail first.
	for from, span := end, int64(16); from > start; span *= 16 {
		from = max(start, end-span)
		last, err := r.lastBetween(ctx, client, from, end)
		if err != nil {
			return Checkpoint{}, fmt.Errorf("reading %s: %w", r.Topic, err)
		}
		if last != nil {
			var checkpoint Checkpoint
			err = json.Unmarshal(last, &checkpoint, json.StringifyNumbers(true))
			return checkpoint, err
		}
	}
	return Checkpoint{}, nil
}

func (r *Relay) lastBetween(ctx context.Context, client *kgo.Client, from, end int64) (last []byte, err error) {
	client.AddConsumePartitions(map[string]map[int32]kgo.Offset{r.Topic: {0: kgo.NewOffset().At(from)}})
	defer client.RemoveConsumePartitions(map[string][]int32{r.Topic: {0}})
	for next := from; next < end; {
		fetches := client.PollFetches(ctx)
		if err := fetches.Err(); err != nil {
			return nil, err
		}
		for record := range fetches.RecordsAll() {
			if next = record.Offset + 1; !record.Attrs.IsControl() && string(record.Key) == checkpointKey {
				last = record.Value
			}
		}
	}
	return last, nil
}

const checkpointKey = "relay"

func (r *Relay) checkpointRecord(checkpoint Checkpoint) (*kgo.Record, error) {
	value, err := json.Marshal(checkpoint, json.StringifyNumbers(true))
	return &kgo.Record{Topic: r.Topic, Key: []byte(checkpointKey), Value: value}, err
}
