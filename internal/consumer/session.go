package consumer

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/onceward/onceward/pkg/envelope"
	"github.com/onceward/onceward/pkg/exec"
)

const (
	pollRecords  = 4096
	fetchBytes   = 4 << 20
	copyInterval = 500 * time.Millisecond

	// Under a steady, heavy load a commit takes tens of milliseconds. Fetching each producer's batch as it
	// arrives would gain nothing then, and costs the broker as much as taking it did.
	busyPoll, busyPause = 24, 5 * time.Millisecond
)

// A session is one membership of the group.
type session struct {
	*Consumer
	client  *kgo.Client
	created chan struct{} // closed once client is set
	ctx     context.Context
	end     context.CancelCauseFunc
	copied  map[*exec.Lease]int64
	copying chan struct{}
}

func (c *Consumer) join(ctx context.Context) (*session, error) {
	s := &session{Consumer: c, created: make(chan struct{}), copying: make(chan struct{})}
	s.ctx, s.end = context.WithCancelCause(ctx)
	var err error
	s.client, err = kgo.NewClient(slices.Concat(c.Kafka, []kgo.Opt{
		kgo.ConsumerGroup(c.Group), kgo.ConsumeTopics(c.Topics...),
		kgo.SessionTimeout(c.SessionTimeout), kgo.HeartbeatInterval(min(c.SessionTimeout/4, 500*time.Millisecond)),
		kgo.FetchIsolationLevel(kgo.ReadCommitted()), kgo.FetchMaxBytes(fetchBytes),
		kgo.FetchMaxWait(250 * time.Millisecond), // a partition that was just taken waits for the fetch that is out
		kgo.KeepControlRecords(),                 // a marker takes an offset, and the lag must reach 0
		kgo.DisableAutoCommit(), kgo.ConsumeResetOffset(kgo.NoResetOffset()),
		kgo.BlockRebalanceOnPoll(), // until the polled records are tied to their leases
		kgo.MetadataMaxAge(30 * time.Second),
		kgo.AdjustFetchOffsetsFn(s.take),
		kgo.OnPartitionsAssigned(func(context.Context, *kgo.Client, map[string][]int32) {
			c.joined.Store(true)
			c.Joined()
		}),
		kgo.OnPartitionsRevoked(func(_ context.Context, _ *kgo.Client, revoked map[string][]int32) { c.release(revoked) }),
		kgo.OnPartitionsLost(func(_ context.Context, _ *kgo.Client, lost map[string][]int32) {
			c.joined.Store(false)
			c.release(lost)
		}),
	})...)
	if err != nil {
		return nil, err
	}
	close(s.created)
	go s.keepCopying()
	return s, nil
}

func (s *session) leave() {
	s.end(errReleased)
	<-s.copying
	s.joined.Store(false)
	s.client.AllowRebalance()
	ctx, cancel := context.WithTimeout(context.Background(), 2*time.Second)
	defer cancel()
	s.copyOffsets(ctx)
	_ = s.client.LeaveGroupContext(ctx) // otherwise the session times out
	for _, o := range s.all() {
		s.release(map[string][]int32{o.Topic: {o.Number}})
	}
	s.client.Close()
}

func (s *session) poll() {
	for s.ctx.Err() == nil {
		fetches := s.client.PollRecords(s.ctx, pollRecords)
		var inputs []*exec.Input
		for _, fetch := range fetches {
			for _, topic := range fetch.Topics {
				for _, partition := range topic.Partitions {
					inputs = s.read(inputs, topic, partition)
				}
			}
		}
		s.client.AllowRebalance()
		if err := s.Deliver(s.ctx, inputs); err != nil {
			s.end(err)
		}
		if len(inputs) >= busyPoll && len(inputs) < pollRecords/4 {
			time.Sleep(busyPause)
		}
	}
}

// read appends the inputs of one partition's records, and deals with its error.
func (s *session) read(inputs []*exec.Input, topic kgo.FetchTopic, fetched kgo.FetchPartition) []*exec.Input {
	s.mu.Lock()
	o := s.owned[exec.Partition{Topic: topic.Topic, Number: fetched.Partition}]
	s.mu.Unlock()

	_, truncated := errors.AsType[*kgo.ErrDataLoss](fetched.Err)
	switch err := fetched.Err; {
	case o != nil && o.halted.Load(), s.ctx.Err() != nil:
		return inputs
	case o != nil && topic.TopicID != [16]byte{} && topic.TopicID != o.topicID, errors.Is(err, kerr.UnknownTopicID):
		s.end(fmt.Errorf("topic %s has been deleted", topic.Topic)) // taking it again tells whether it is another
		return inputs
	case o != nil && truncated:
		s.halt(s.ctx, o, "Kafka has lost records that were already processed, and their offsets may hold others now")
		return inputs
	case o != nil && errors.Is(err, kerr.OffsetOutOfRange):
		s.halt(s.ctx, o, fmt.Sprintf("offset %d is no longer in the log: retention removed records before they were processed, or the log was cut", o.polled))
		return inputs
	case errors.Is(err, kerr.InvalidSessionTimeout):
		s.end(ErrSessionTimeout)
	case err != nil:
		s.Log.Warn("cannot consume; trying again", "topic", topic.Topic, "error", err)
	}
	if o == nil {
		return inputs
	}

	block := make([]struct {
		input  exec.Input
		record envelope.Record
	}, len(fetched.Records))
	for i, r := range fetched.Records {
		in := &block[i].input
		in.Lease, in.Advance = o.Lease, exec.Advance{From: o.polled, To: r.Offset + 1, LeaderEpoch: r.LeaderEpoch}
		o.polled = in.Advance.To
		if !r.Attrs.IsControl() {
			in.Record, in.Sent = &block[i].record, r.Timestamp
			*in.Record = envelope.Record{Source: envelope.Source{Topic: r.Topic, Partition: r.Partition, Offset: r.Offset}, Key: r.Key, Value: r.Value}
			for _, h := range r.Headers {
				in.Record.Headers = append(in.Record.Headers, envelope.Header(h))
			}
		}
		inputs = append(inputs, in)
	}
	return inputs
}

// halt stops reading a partition. Its lease stays, and with it its held inputs and the relay.
func (s *session) halt(ctx context.Context, o *owned, cause string) {
	o.halted.Store(true)
	s.client.PauseFetchPartitions(map[string][]int32{o.Topic: {o.Number}})
	s.Log.Error("partition halted; the resume command lets it go on", "topic", o.Topic, "partition", o.Number, "cause", cause)
	if err := s.Store.HaltPartition(ctx, o.Lease, cause); err != nil {
		s.end(err) // the next session finds the same cause
	}
}

func (s *session) keepCopying() {
	defer close(s.copying)
	for {
		select {
		case <-time.After(copyInterval):
			s.copyOffsets(s.ctx)
		case <-s.ctx.Done():
			return
		}
	}
}

// copyOffsets commits the offsets to the group, for lag tools only. Nothing reads them back.
func (s *session) copyOffsets(ctx context.Context) {
	now := map[*exec.Lease]int64{}
	offsets := map[string]map[int32]kgo.EpochOffset{}
	for _, o := range s.all() {
		if now[o.Lease] = o.Next(); offsets[o.Topic] == nil {
			offsets[o.Topic] = map[int32]kgo.EpochOffset{}
		}
		offsets[o.Topic][o.Number] = kgo.EpochOffset{Epoch: -1, Offset: now[o.Lease]}
	}
	if maps.Equal(now, s.copied) {
		return
	}
	s.client.CommitOffsetsSync(ctx, offsets, func(_ *kgo.Client, _ *kmsg.OffsetCommitRequest, response *kmsg.OffsetCommitResponse, err error) {
		refused := func(t kmsg.OffsetCommitResponseTopic) bool {
			return slices.ContainsFunc(t.Partitions, func(p kmsg.OffsetCommitResponseTopicPartition) bool { return p.ErrorCode != 0 })
		}
		if err == nil && !slices.ContainsFunc(response.Topics, refused) {
			s.copied = now
		}
	})
}
