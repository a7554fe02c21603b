package consumer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/onceward/onceward/pkg/exec"
	"github.com/onceward/onceward/pkg/pgstore"
)

// take fences the last owners of newly assigned partitions, and starts each where Postgres says.
func (s *session) take(ctx context.Context, assigned map[string]map[int32]kgo.Offset) (map[string]map[int32]kgo.Offset, error) {
	<-s.created
	if err := s.Verify(ctx); err != nil {
		return nil, err
	}
	beginnings, err := Beginnings(ctx, kadm.NewClient(s.client), slices.Collect(maps.Keys(assigned)))
	if err != nil {
		return nil, err
	}
	var wanted []pgstore.Partition
	for topic, offsets := range assigned {
		for number := range offsets {
			beginning, ok := beginnings[exec.Partition{Topic: topic, Number: number}]
			if !ok {
				return nil, fmt.Errorf("the broker does not know partition %d of %s yet", number, topic)
			}
			wanted = append(wanted, beginning)
		}
	}
	taken, err := s.Store.Take(ctx, wanted)
	if err != nil {
		return nil, err
	}
	if slices.ContainsFunc(taken, func(p pgstore.Partition) bool { return p.Epoch > 1 }) {
		if err := s.TookOver(ctx); err != nil {
			return nil, err
		}
	}
	for _, p := range taken {
		o := s.own(p)
		if p.TopicID != beginnings[p.Partition].TopicID {
			p.Halted = cmp.Or(p.Halted, "the topic was deleted and made again, so its offsets mean other records now")
		}
		if p.Halted != "" {
			s.halt(ctx, o, p.Halted)
		} else {
			s.client.ResumeFetchPartitions(map[string][]int32{p.Topic: {p.Number}})
		}
		assigned[p.Topic][p.Number] = kgo.NewOffset().At(p.Next).WithEpoch(p.LeaderEpoch)
		s.Took(o.Lease)
	}
	return assigned, nil
}

func (s *session) own(p pgstore.Partition) *owned {
	s.release(map[string][]int32{p.Topic: {p.Number}})
	o := &owned{Lease: exec.NewLease(p.Position), topicID: p.TopicID, polled: p.Next}
	context.AfterFunc(o.Context(), func() {
		if cause := context.Cause(o.Context()); errors.Is(cause, exec.ErrFenced) {
			s.end(cause)
		}
	})
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.owned == nil {
		s.owned = map[exec.Partition]*owned{}
	}
	s.owned[p.Partition] = o
	return o
}

// Beginnings returns every partition of the topics as it would be stored if it were new: with the
// topic's id, at the first offset that the log still has.
func Beginnings(ctx context.Context, admin *kadm.Client, topics []string) (map[exec.Partition]pgstore.Partition, error) {
	beginnings := map[exec.Partition]pgstore.Partition{}
	if len(topics) == 0 {
		return beginnings, nil
	}
	details, listErr := admin.ListTopics(ctx, topics...)
	starts, startErr := admin.ListStartOffsets(ctx, topics...)
	if err := cmp.Or(listErr, startErr, details.Error(), starts.Error()); err != nil {
		return nil, fmt.Errorf("reading the input topics' offsets: %w", err)
	}
	starts.Each(func(start kadm.ListedOffset) {
		p := exec.Partition{Topic: start.Topic, Number: start.Partition}
		beginnings[p] = pgstore.Partition{Position: exec.Position{Partition: p, Next: start.Offset}, TopicID: details[start.Topic].ID}
	})
	return beginnings, nil
}
