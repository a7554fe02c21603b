package topics

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// A SettingError is a topic whose setting would lose records or stall the deployment.
type SettingError struct{ Topic, Setting, Is, Need string }

func (e *SettingError) Error() string {
	return fmt.Sprintf("topic %s has %s=%s, and needs %s", e.Topic, e.Setting, e.Is, e.Need)
}

// settings are a topic as the cluster has it.
type settings struct {
	values            map[string]string
	replicas, brokers int
}

func (s settings) number(key string) int {
	n, _ := strconv.Atoi(s.values[key]) // 0 if the broker does not have the setting
	return n
}

func (s Set) check(ctx context.Context, client *kgo.Client) (map[string]int, error) {
	cluster, err := s.describe(ctx, client)
	if err != nil {
		return nil, err
	}
	maxBytes := map[string]int{}
	for _, t := range s.list() {
		is, err := readSettings(ctx, kadm.NewClient(client), cluster, t.name)
		if err != nil {
			return nil, err
		}
		if wrong := cmp.Or(s.unfit(t, is), s.fragile(t, is)); wrong != nil {
			return nil, wrong
		}
		maxBytes[t.name] = min(is.number("max.message.bytes"), largestMaxBytes)
	}
	return maxBytes, nil
}

func readSettings(ctx context.Context, admin *kadm.Client, cluster *kmsg.MetadataResponse, name string) (settings, error) {
	described, err := admin.DescribeTopicConfigs(ctx, name)
	resource, missing := described.On(name, nil)
	metadata := found(cluster, name)
	if err = cmp.Or(err, missing, resource.Err); errors.Is(err, kerr.TopicAuthorizationFailed) {
		return settings{}, &AccessError{kmsg.ACLOperationDescribeConfigs, "topic", name}
	} else if err == nil && len(metadata.Partitions) == 0 {
		err = kerr.UnknownTopicOrPartition
	}
	if err != nil {
		return settings{}, fmt.Errorf("reading the settings of topic %s: %w", name, err)
	}
	is := settings{values: map[string]string{}, replicas: len(metadata.Partitions[0].Replicas), brokers: len(cluster.Brokers)}
	for _, p := range metadata.Partitions {
		is.replicas = min(is.replicas, len(p.Replicas))
	}
	for _, setting := range resource.Configs {
		is.values[setting.Key] = setting.MaybeValue()
	}
	return is, nil
}

func (s Set) unfit(t topic, is settings) *SettingError {
	switch policy := is.values["cleanup.policy"]; {
	case t.compacted && policy != "compact":
		return &SettingError{t.name, "cleanup.policy", policy, "compact, so that the last checkpoint never expires"}
	case !t.compacted && !slices.Contains(s.Published, t.name) && strings.Contains(policy, "compact"):
		return &SettingError{t.name, "cleanup.policy", policy, "delete, since compaction drops records that share a key"}
	case slices.Contains(t.needs, kmsg.ACLOperationWrite) && is.number("max.message.bytes") < leastMaxBytes:
		return &SettingError{t.name, "max.message.bytes", is.values["max.message.bytes"], fmt.Sprint("at least ", leastMaxBytes)}
	}
	return nil
}

// fragile asks no more of a small cluster than it can give.
func (s Set) fragile(t topic, is settings) *SettingError {
	const why = ", or one broker's failure can lose acknowledged records (fragile-topics accepts that)"
	switch {
	case s.Fragile:
	case is.brokers >= 3 && is.replicas < 2:
		return &SettingError{t.name, "replication.factor", strconv.Itoa(is.replicas), "3" + why}
	case is.brokers >= 3 && is.number("min.insync.replicas") == 1:
		return &SettingError{t.name, "min.insync.replicas", "1", "2" + why}
	case is.replicas > 1 && is.values[uncleanElection] == "true":
		return &SettingError{t.name, uncleanElection, "true", "false" + why}
	}
	return nil
}
