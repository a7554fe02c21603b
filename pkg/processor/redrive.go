package processor

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/onceward/onceward/pkg/pgstore"
)

// Redrive produces dead letters again, byte for byte, to the partitions that they came from and in
// their order. It tells progress how many so far. If it is cut short, running it again is safe.
func (d *Deployment) Redrive(ctx context.Context, filter pgstore.LetterFilter, by pgstore.Operator, progress func(int64)) (redriven int64, err error) {
	if err := d.ping(ctx); err != nil {
		return 0, err
	}
	producer, err := kgo.NewClient(slices.Concat(d.Kafka, []kgo.Opt{
		kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.RecordDeliveryTimeout(time.Minute),
		kgo.ProducerBatchMaxBytes(64 << 20), kgo.MaxBufferedBytes(64 << 20),
	})...)
	if err != nil {
		return 0, err
	}
	defer producer.Close()
	inputs, err := d.inputs(ctx)
	if err != nil {
		return 0, err
	}
	var unread []int64
	err = d.Store.Letters(ctx, filter, func(page []pgstore.Letter) error {
		page = slices.DeleteFunc(page, func(l pgstore.Letter) bool {
			if !slices.Contains(inputs, l.Source.Topic) {
				unread = append(unread, l.ID)
				return true
			}
			return false
		})
		for len(page) > 0 {
			n := oneRequest(page)
			if err := produce(ctx, producer, page[:n]); err != nil {
				return err
			}
			if err := d.Store.MarkRedriven(ctx, page[:n], filter, by); err != nil {
				return err
			}
			page, redriven = page[n:], redriven+int64(n)
			progress(redriven)
		}
		return nil
	})
	if err == nil && len(unread) > 0 {
		err = fmt.Errorf("%d dead letters, the first with id %d, are follow-ups or from a topic that is no longer an input, and stay on the list", len(unread), unread[0])
	}
	return redriven, err
}

// oneRequest returns how many letters make a batch that any input topic takes, or 1 if the first is larger.
func oneRequest(letters []pgstore.Letter) (n int) {
	const batchBytes, overhead = 900 << 10, 480 // Size counts a batch of its own for each
	for size := 0; n < len(letters); n++ {
		if size += letters[n].Record.Message("").Size() - overhead; size > batchBytes && n > 0 {
			break
		}
	}
	return n
}

func produce(ctx context.Context, producer *kgo.Client, letters []pgstore.Letter) error {
	records := make([]*kgo.Record, len(letters))
	for i, l := range letters {
		records[i] = &kgo.Record{Topic: l.Source.Topic, Partition: l.Source.Partition, Key: l.Record.Key, Value: l.Record.Value}
		for _, h := range l.Record.Headers {
			records[i].Headers = append(records[i].Headers, kgo.RecordHeader(h))
		}
	}
	for _, result := range producer.ProduceSync(ctx, records...) {
		if result.Err != nil {
			return fmt.Errorf("producing dead letter %d to %s (discard it to go on without it): %w", letters[slices.Index(records, result.Record)].ID, result.Record.Topic, result.Err)
		}
	}
	return nil
}
