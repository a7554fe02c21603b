package topics

import (
	"errors"
	"testing"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/onceward/onceward/pkg/envelope"
)

func threeBrokers(t *testing.T) *kgo.Client {
	t.Helper()
	cluster, err := kfake.NewCluster(kfake.NumBrokers(3))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(cluster.Close)
	client, err := kgo.NewClient(kgo.SeedBrokers(cluster.ListenAddrs()...))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(client.Close)
	return client
}

func setOf(name string) Set {
	own := envelope.TopicsOf(name)
	return Set{Topics: own, Inputs: []string{own.Commands}, Partitions: 2}
}

func TestCreatedTopicsAreDurable(t *testing.T) {
	client, set := threeBrokers(t), setOf("new")
	_, err := set.Ensure(t.Context(), client)
	cluster, describeErr := set.describe(t.Context(), client)
	if err := errors.Join(err, describeErr); err != nil {
		t.Fatal(err)
	}
	is, err := readSettings(t.Context(), kadm.NewClient(client), cluster, set.Events)
	if err != nil || is.replicas != 3 || is.number("min.insync.replicas") != 2 || is.values["retention.ms"] != "2592000000" {
		t.Errorf("got %+v, %v", is, err)
	}
}

func TestATopicThatSomeoneElseMadeIsChecked(t *testing.T) {
	client := threeBrokers(t)
	for setting, made := range map[string]struct {
		replicas int16
		value    string
		waivable bool
	}{
		"replication.factor": {1, "", true}, "min.insync.replicas": {3, "1", true},
		"cleanup.policy": {3, "compact,delete", false}, "max.message.bytes": {3, "1000", false},
	} {
		set, configs := setOf(setting), map[string]*string{"min.insync.replicas": new("2")}
		if made.value != "" {
			configs[setting] = &made.value
		}
		if _, err := kadm.NewClient(client).CreateTopic(t.Context(), 1, made.replicas, configs, set.Events); err != nil {
			t.Fatal(err)
		}
		_, err := set.Ensure(t.Context(), client)
		if wrong, ok := errors.AsType[*SettingError](err); !ok || wrong.Setting != setting || wrong.Topic != set.Events {
			t.Errorf("%s: got %v", setting, err)
		}
		set.Fragile = true
		if _, err := set.Ensure(t.Context(), client); (err == nil) != made.waivable {
			t.Errorf("%s, with fragile topics: got %v", setting, err)
		}
	}
	unclean := settings{values: map[string]string{uncleanElection: "true"}, replicas: 3, brokers: 3}
	if wrong := (Set{}).fragile(topic{}, unclean); wrong == nil || wrong.Setting != uncleanElection {
		t.Errorf("with unclean elections: got %v", wrong)
	}
}
