// Package topics creates a deployment's topics and checks those that someone else created.
package topics

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/onceward/onceward/pkg/envelope"
)

const (
	// A full record fits with its key and headers.
	usualMaxBytes = envelope.MaxRecordBytes + 64<<10
	// Results repeat the stream for each command, and dead letters add headers to any input.
	roomyMaxBytes = 4 << 20
	// Below this, even a shrunk result might not fit. Above the largest, a batch would not fit a request.
	leastMaxBytes, largestMaxBytes = 256 << 10, 32 << 20

	retention = 30 * 24 * time.Hour

	uncleanElection = "unclean.leader.election.enable"
)

// A Set is all the topics of a deployment.
type Set struct {
	envelope.Topics
	Inputs     []string // all that are consumed
	Published  []string // by handlers
	Partitions int32
	Fragile    bool // topics that one broker's failure can cut short are accepted
}

type topic struct {
	name       string
	partitions int32
	maxBytes   int
	compacted  bool
	needs      []kmsg.ACLOperation
}

var (
	read, write = []kmsg.ACLOperation{kmsg.ACLOperationRead}, []kmsg.ACLOperation{kmsg.ACLOperationWrite}
	readWrite   = slices.Concat(write, read)
)

func (s Set) list() []topic {
	list := []topic{
		{s.Results, s.Partitions, roomyMaxBytes, false, write},
		{s.Events, s.Partitions, usualMaxBytes, false, write},
		{s.DeadLetters, s.Partitions, roomyMaxBytes, false, write},
		{s.Checkpoints, 1, usualMaxBytes, true, readWrite},
		{s.Calls, 1, usualMaxBytes, false, write},
	}
	for _, name := range s.Published {
		list = append(list, topic{name, s.Partitions, usualMaxBytes, false, write})
	}
	for _, name := range s.Inputs {
		list = append(list, topic{name, s.Partitions, usualMaxBytes, false, read})
	}
	return list
}

// Ensure creates the topics that are missing, and returns the largest batch that each output takes.
func (s Set) Ensure(ctx context.Context, client *kgo.Client) (maxBytes map[string]int, err error) {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	cluster, err := s.describe(ctx, client)
	if err != nil {
		return nil, err
	}
	for _, t := range s.list() {
		if found(cluster, t.name).ErrorCode == kerr.UnknownTopicOrPartition.Code {
			if err := t.create(ctx, kadm.NewClient(client), len(cluster.Brokers)); err != nil {
				return nil, fmt.Errorf("creating topic %s: %w", t.name, err)
			}
		}
	}
	// A new topic takes a moment to reach every broker.
	for {
		maxBytes, err = s.check(ctx, client)
		if !errors.Is(err, kerr.UnknownTopicOrPartition) {
			return maxBytes, err
		}
		select {
		case <-time.After(50 * time.Millisecond):
		case <-ctx.Done():
			return nil, err
		}
	}
}

func (t topic) create(ctx context.Context, admin *kadm.Client, brokers int) error {
	replicas := min(brokers, 3)
	configs := map[string]*string{
		"max.message.bytes":   new(strconv.Itoa(t.maxBytes)),
		"min.insync.replicas": new(strconv.Itoa(min(replicas, 2))),
		"cleanup.policy":      new("compact"),
	}
	if !t.compacted {
		configs["cleanup.policy"], configs["retention.ms"] = new("delete"), new(strconv.FormatInt(retention.Milliseconds(), 10))
	}
	// Some clusters allow unclean elections by default, and others forbid naming the setting at all.
	tried, _ := admin.ValidateCreateTopics(ctx, t.partitions, int16(replicas), configs, t.name) // creating it gives the error again
	if unclean, ok := tried[t.name].Configs[uncleanElection]; ok && unclean.MaybeValue() == "true" {
		configs[uncleanElection] = new("false")
	}
	created, err := admin.CreateTopic(ctx, t.partitions, int16(replicas), configs, t.name)
	if errors.Is(err, kerr.TopicAuthorizationFailed) || errors.Is(err, kerr.ClusterAuthorizationFailed) {
		return &AccessError{kmsg.ACLOperationCreate, "topic", t.name}
	}
	if errors.Is(err, kerr.TopicAlreadyExists) {
		return nil
	}
	if err != nil && created.ErrMessage != "" {
		return fmt.Errorf("%s (%w)", created.ErrMessage, err)
	}
	return err
}
