package devstack

import (
	"context"
	"errors"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// abortCutTransactions writes abort markers for the transactions that a crash
// cut short. kfake aborts them only in memory. After a second crash it would
// take their records for part of the producer's next transaction, and show them
// as committed.
func abortCutTransactions(addr string) error {
	ctx, cancel := context.WithTimeout(context.Background(), 2*time.Minute)
	defer cancel()
	client, err := kgo.NewClient(kgo.SeedBrokers(addr), kgo.KeepControlRecords(),
		kgo.MetadataMinAge(10*time.Millisecond), kgo.FetchMaxWait(10*time.Millisecond))
	if err != nil {
		return err
	}
	defer client.Close()
	producers, err := kadm.NewClient(client).ListTransactions(ctx, nil, nil)
	if err != nil || len(producers) == 0 {
		return err
	}
	cut, err := cutTransactions(ctx, client)
	if err != nil {
		return err
	}
	for id, producer := range producers {
		if partitions := cut[producer.ProducerID]; len(partitions) > 0 {
			if err := abort(ctx, client, id, partitions); err != nil {
				return err
			}
		}
	}
	return nil
}

type partition struct {
	topic  string
	number int32
}

// cutTransactions reads every topic and returns, by producer id, the partitions
// where no marker follows the producer's last transactional record.
func cutTransactions(ctx context.Context, client *kgo.Client) (map[int64]map[partition]bool, error) {
	admin := kadm.NewClient(client)
	starts, startErr := admin.ListStartOffsets(ctx)
	ends, endErr := admin.ListEndOffsets(ctx)
	if err := errors.Join(startErr, endErr, starts.Error(), ends.Error()); err != nil {
		return nil, err
	}
	unread := map[partition]int64{}
	ends.Each(func(end kadm.ListedOffset) {
		if start, _ := starts.Lookup(end.Topic, end.Partition); start.Offset < end.Offset {
			unread[partition{end.Topic, end.Partition}] = end.Offset
		}
	})
	client.AddConsumePartitions(starts.KOffsets())

	cut := map[int64]map[partition]bool{}
	for len(unread) > 0 {
		fetches := client.PollFetches(ctx)
		if err := fetches.Err(); err != nil {
			return nil, err
		}
		for r := range fetches.RecordsAll() {
			p := partition{r.Topic, r.Partition}
			if r.Attrs.IsControl() {
				delete(cut[r.ProducerID], p)
			} else if r.Attrs.IsTransactional() {
				if cut[r.ProducerID] == nil {
					cut[r.ProducerID] = map[partition]bool{}
				}
				cut[r.ProducerID][p] = true
			}
			if r.Offset+1 >= unread[p] {
				delete(unread, p)
			}
		}
	}
	return cut, nil
}

// abort opens an empty transaction on the partitions as the producer id, and aborts it.
func abort(ctx context.Context, client *kgo.Client, id string, partitions map[partition]bool) error {
	begin := kmsg.NewPtrInitProducerIDRequest()
	begin.TransactionalID, begin.TransactionTimeoutMillis = &id, 60_000
	producer, err := begin.RequestWith(ctx, client)
	if err != nil {
		return err
	}
	if err := kerr.ErrorForCode(producer.ErrorCode); err != nil {
		return err
	}

	add := kmsg.NewPtrAddPartitionsToTxnRequest()
	add.TransactionalID, add.ProducerID, add.ProducerEpoch = id, producer.ProducerID, producer.ProducerEpoch
	for p := range partitions {
		add.Topics = append(add.Topics, kmsg.AddPartitionsToTxnRequestTopic{Topic: p.topic, Partitions: []int32{p.number}})
	}
	if _, err := add.RequestWith(ctx, client); err != nil {
		return err
	}

	end := kmsg.NewPtrEndTxnRequest()
	end.TransactionalID, end.ProducerID, end.ProducerEpoch = id, producer.ProducerID, producer.ProducerEpoch
	ended, err := end.RequestWith(ctx, client)
	if err != nil {
		return err
	}
	return kerr.ErrorForCode(ended.ErrorCode)
}
