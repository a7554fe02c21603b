// Package topics creates a deployment's topics and checks those that someone else created.
package topics

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"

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
)

// A Set is all the topics of a deployment.
type Set struct {
	envelope.Topics
	Inputs     []string // all that are consumed
	Published  []string // by handlers
	Partitions int32
}

type topic struct {
	name       string
	partitions int32
	maxBytes   int
	compacted  bool
	output     bool
}

func (s Set) list() []topic {
	list := []topic{
		{s.Results, s.Partitions, roomyMaxBytes, false, true},
		{s.Events, s.Partitions, usualMaxBytes, false, true},
		{s.DeadLetters, s.Partitions, roomyMaxBytes, false, true},
		{s.Checkpoints, 1, usualMaxBytes, true, true},
		{s.Calls, 1, usualMaxBytes, false, true},
	}
	for _, name := range s.Published {
		list = append(list, topic{name, s.Partitions, usualMaxBytes, false, true})
	}
	for _, name := range s.Inputs {
		list = append(list, topic{name, s.Partitions, usualMaxBytes, false, false})
	}
	return list
}

// Ensure creates the topics that are missing, and returns the largest batch that each output takes.
func (s Set) Ensure(ctx context.Context, admin *kadm.Client) (maxBytes map[string]int, err error) {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	var names []string
	for _, t := range s.list() {
		names = append(names, t.name)
	}
	cluster, err := admin.Metadata(ctx, names...)
	if err != nil {
		return nil, fmt.Errorf("cannot use Kafka: %w", err)
	}
	for _, t := range s.list() {
		if !cluster.Topics.Has(t.name) {
			if err := t.create(ctx, admin, len(cluster.Brokers)); err != nil {
				return nil, fmt.Errorf("creating topic %s: %w", t.name, err)
			}
		}
	}
	// A new topic takes a moment to reach every broker.
	for {
		maxBytes, err = s.check(ctx, admin, names)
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
	created, err := admin.CreateTopic(ctx, t.partitions, int16(replicas), configs, t.name)
	if errors.Is(err, kerr.TopicAlreadyExists) {
		return nil
	}
	if err != nil && created.ErrMessage != "" {
		return fmt.Errorf("%s (%w)", created.ErrMessage, err)
	}
	return err
}

// A SettingError is a topic whose setting would lose records or stall the deployment.
type SettingError struct{ Topic, Setting, Is, Need string }

func (e *SettingError) Error() string {
	return fmt.Sprintf("topic %s has %s=%s, and needs %s", e.Topic, e.Setting, e.Is, e.Need)
}

func (s Set) check(ctx context.Context, admin *kadm.Client, names []string) (map[string]int, error) {
	described, err := admin.DescribeTopicConfigs(ctx, names...)
	if err != nil {
		return nil, fmt.Errorf("reading the topics' settings: %w", err)
	}
	maxBytes := map[string]int{}
	for _, t := range s.list() {
		resource, err := described.On(t.name, nil)
		if err := cmp.Or(err, resource.Err); err != nil {
			return nil, fmt.Errorf("reading the settings of topic %s: %w", t.name, err)
		}
		settings := map[string]string{}
		for _, setting := range resource.Configs {
			settings[setting.Key] = setting.MaybeValue()
		}
		policy := settings["cleanup.policy"]
		limit, _ := strconv.Atoi(settings["max.message.bytes"])
		switch {
		case t.compacted && policy != "compact":
			return nil, &SettingError{t.name, "cleanup.policy", policy, "compact, so that the last checkpoint never expires"}
		case !t.compacted && !slices.Contains(s.Published, t.name) && strings.Contains(policy, "compact"):
			return nil, &SettingError{t.name, "cleanup.policy", policy, "delete, since compaction drops records that share a key"}
		case t.output && limit < leastMaxBytes:
			return nil, &SettingError{t.name, "max.message.bytes", settings["max.message.bytes"], fmt.Sprint("at least ", leastMaxBytes)}
		}
		maxBytes[t.name] = min(limit, largestMaxBytes)
	}
	return maxBytes, nil
}
