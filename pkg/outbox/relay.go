package outbox

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/onceward/onceward/pkg/envelope"
)

const (
	maxShipmentSegments = 2000
	maxShipmentBytes    = 16 << 20

	// Other instances' commits are found by looking: often while there are some, seldom when idle.
	minPoll, maxPoll = 2 * time.Millisecond, 100 * time.Millisecond

	gatherTime = 20 * time.Millisecond // before a shipment, while the instance is behind
)

// A Relay publishes a deployment's outbox. Only one runs at a time; a new one fences the last.
type Relay struct {
	Store           Store
	Kafka           []kgo.Opt // how to connect
	TransactionalID string
	Topic           string         // of the checkpoints: compacted, with one partition
	MaxBytes        map[string]int // of a batch, by topic
	Log             *slog.Logger

	Alone  func() bool     // whether no other instance is likely to commit; may be nil
	Behind func() bool     // whether a long run of small commits is under way; may be nil
	Wake   <-chan struct{} // signalled after a local commit
	Finish <-chan struct{} // once it is closed, Run publishes what is there and returns
}

// Run publishes until ctx ends, Finish is closed, owns says no or the deployment halts; only the last
// is an error. It waits out every other failure.
func (r *Relay) Run(ctx context.Context, owns func(context.Context) (bool, error)) error {
	for failures := 0; ; failures++ {
		began := time.Now()
		err := r.session(ctx, owns)
		if _, halted := errors.AsType[*HaltError](err); halted {
			return err
		}
		if err == nil || ctx.Err() != nil {
			return nil
		}
		if time.Since(began) > time.Minute {
			failures = 0
		}
		wait := min(50*time.Millisecond<<min(failures, 8), 2*time.Second)
		r.Log.Warn("cannot publish; nothing is lost, trying again", "error", err, "in", wait)
		select {
		case <-time.After(wait):
		case <-ctx.Done():
		}
	}
}

// session ships with one Kafka client until anything fails. A client is never used after an error:
// its transaction may have ended either way, and only fencing it and reading the checkpoint tells.
func (r *Relay) session(ctx context.Context, owns func(context.Context) (bool, error)) error {
	var ends endWatch
	client, err := kgo.NewClient(slices.Concat(r.Kafka, []kgo.Opt{
		kgo.WithHooks(&ends), kgo.TransactionalID(r.TransactionalID), kgo.TransactionTimeout(kafkaTimeout),
		kgo.RecordPartitioner(partitioner{r.Topic}), kgo.MaxBufferedRecords(1 << 20), kgo.ProducerLinger(5 * time.Millisecond),
		kgo.ProducerBatchMaxBytesFn(func(topic string) int32 { return int32(max(r.MaxBytes[topic], 64<<10)) }),
	})...)
	if err != nil {
		return err
	}
	defer client.Close()

	// Fencing always succeeds, also against a rightful owner, so ask before and after.
	if owner, err := owns(ctx); err != nil || !owner {
		return err
	}
	if err := fence(ctx, client); err != nil {
		return err
	}
	if owner, err := owns(ctx); err != nil || !owner {
		return err
	}
	checkpoint, standing, err := r.compare(ctx, true)
	if err != nil {
		return err
	}
	if checkpoint.Shipment > standing.Shipments {
		if err := r.finish(ctx, checkpoint); err != nil {
			return err
		}
	}
	return r.shipAll(ctx, client, &ends, checkpoint.Shipment)
}

// An EndTxn that got no reply, and that the client sent again, may still be on its way. Before Kafka 4
// it would commit part of the next shipment, unless a new session's epoch has fenced it.
var errEndUnanswered = errors.New("the end of a transaction had to be sent again")

type endWatch struct{ unanswered atomic.Bool }

func (c *endWatch) OnBrokerE2E(_ kgo.BrokerMetadata, key int16, e2e kgo.BrokerE2E) {
	if key == kmsg.EndTxn.Int16() && e2e.Err() != nil {
		c.unanswered.Store(true)
	}
}

func fence(ctx context.Context, client *kgo.Client) error {
	ctx, cancel := context.WithTimeout(ctx, kafkaTimeout)
	defer cancel()
	if _, _, err := client.ProducerID(ctx); err != nil {
		return fmt.Errorf("fencing the last relay: %w", err)
	}
	return nil
}

func (r *Relay) shipAll(ctx context.Context, client *kgo.Client, ends *endWatch, shipments int64) error {
	var memory shipmentMemory
	for wait, open := time.Duration(0), true; ctx.Err() == nil; {
		select {
		case <-r.Wake:
		case <-time.After(r.pollAfter(wait)):
		case <-r.Finish:
			open = false
		case <-ctx.Done():
		}
		// A Kafka transaction costs more than a small commit, and would slow those that are still to come.
		if r.Behind != nil && r.Behind() {
			time.Sleep(gatherTime)
		}
		if wait == 0 {
			r.awaitMarkers(ctx, client)
		}
		pending, err := r.Store.Pending(ctx, maxShipmentSegments, maxShipmentBytes, memory.messages)
		if err != nil {
			return err
		}
		if pending.Shipments != shipments {
			return ErrOutOfStep
		}
		if wait = min(max(wait+wait/2, minPoll), maxPoll); len(pending.Segments) > 0 {
			shipments, wait = shipments+1, 0
			checkpoint, err := r.ship(ctx, client, shipments, pending.Segments, &memory)
			if err == nil {
				err = r.finish(ctx, checkpoint)
			}
			if err == nil && ends.unanswered.Load() {
				err = errEndUnanswered
			}
			if err != nil {
				return err
			}
		}
		if !open && !pending.More {
			break
		}
	}
	return nil
}

func (r *Relay) pollAfter(wait time.Duration) time.Duration {
	if wait > 0 && r.Alone != nil && r.Alone() {
		return time.Second
	}
	return wait
}

// awaitMarkers waits, briefly, until the broker has completed the last transaction, which it does after
// it has answered EndTxn. A produce that comes sooner is put off for 20 ms.
func (r *Relay) awaitMarkers(ctx context.Context, client *kgo.Client) {
	request := kmsg.DescribeTransactionsRequest{TransactionalIDs: []string{r.TransactionalID}}
	for until := time.Now().Add(20 * time.Millisecond); time.Now().Before(until); time.Sleep(200 * time.Microsecond) {
		response, err := request.RequestWith(ctx, client)
		if err != nil || len(response.TransactionStates) == 0 || response.TransactionStates[0].State != "PrepareCommit" {
			return
		}
	}
}

func (r *Relay) ship(ctx context.Context, client *kgo.Client, shipment int64, segments []Segment, memory *shipmentMemory) (Checkpoint, error) {
	ctx, cancel := context.WithTimeout(ctx, kafkaTimeout)
	defer cancel()
	// Flush alone would wait for ever on a record whose broker has gone.
	defer context.AfterFunc(ctx, client.Close)()

	checkpoint := Checkpoint{Shipment: shipment}
	if err := client.BeginTransaction(); err != nil {
		return checkpoint, err
	}
	failure := kgo.AbortingFirstErrPromise(client)
	for _, segment := range segments {
		checkpoint.Segments = append(checkpoint.Segments, segment.ID)
		if err := envelope.ReadMessages(segment.Messages, func(m envelope.Message) {
			client.Produce(ctx, memory.record(m), failure.Promise())
		}); err != nil {
			return checkpoint, fmt.Errorf("segment %d: %w", segment.ID, err)
		}
	}
	record, err := r.checkpointRecord(checkpoint)
	if err != nil {
		return checkpoint, err
	}
	client.Produce(ctx, record, failure.Promise())
	// EndTransaction neither flushes nor notices a record that failed.
	if err := errors.Join(client.Flush(ctx), failure.Err()); err != nil {
		return checkpoint, err
	}
	memory.recycle(segments)
	return checkpoint, client.EndTransaction(ctx, kgo.TryCommit)
}

func (r *Relay) finish(ctx context.Context, checkpoint Checkpoint) error {
	err := r.Store.Shipped(ctx, checkpoint)
	if errors.Is(err, ErrSegmentMissing) {
		return r.halt(ctx, fmt.Sprintf("shipment %d was published, but Postgres has since lost a commit that was in it", checkpoint.Shipment))
	}
	return err
}

// partitioner hashes keys as Java does, and keeps checkpoints on partition 0 even if someone
// adds partitions to their topic.
type partitioner struct{ checkpoints string }

func (p partitioner) ForTopic(topic string) kgo.TopicPartitioner {
	if topic == p.checkpoints {
		return kgo.ManualPartitioner().ForTopic(topic)
	}
	return kgo.StickyKeyPartitioner(nil).ForTopic(topic)
}
