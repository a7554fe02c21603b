package topics

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
)

// ReadAll calls each with a topic's committed records, some at a time, up to its end as it is now.
// It waits for transactions that are open before that end.
func ReadAll(ctx context.Context, options []kgo.Opt, topic string, each func([]*kgo.Record) error) error {
	client, err := kgo.NewClient(slices.Concat(options, []kgo.Opt{
		kgo.ConsumeTopics(topic), kgo.FetchIsolationLevel(kgo.ReadCommitted()), kgo.KeepControlRecords(), kgo.FetchMaxWait(100 * time.Millisecond),
	})...)
	if err != nil {
		return err
	}
	defer client.Close()
	starts, startErr := kadm.NewClient(client).ListStartOffsets(ctx, topic)
	ends, endErr := kadm.NewClient(client).ListEndOffsets(ctx, topic)
	if err := cmp.Or(startErr, endErr, starts.Error(), ends.Error()); err != nil {
		return fmt.Errorf("reading the offsets of %s: %w", topic, err)
	}
	unread := ends[topic]
	maps.DeleteFunc(unread, func(partition int32, end kadm.ListedOffset) bool {
		return end.Offset <= starts[topic][partition].Offset
	})
	for len(unread) > 0 {
		fetches := client.PollRecords(ctx, 10000)
		if err := fetches.Err(); err != nil {
			return fmt.Errorf("reading %s: %w", topic, err)
		}
		var records []*kgo.Record
		for record := range fetches.RecordsAll() {
			if record.Offset+1 >= unread[record.Partition].Offset {
				delete(unread, record.Partition)
			}
			if !record.Attrs.IsControl() {
				records = append(records, record)
			}
		}
		if err := each(records); err != nil {
			return err
		}
	}
	return nil
}
