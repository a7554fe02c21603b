package testbed

import (
	"context"
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
)

// KafkaVersion is the release of Apache Kafka that is started.
const KafkaVersion = "4.4.0"

// ConsumerGroupsTool is the class behind kafka-consumer-groups.sh.
const ConsumerGroupsTool = "org.apache.kafka.tools.consumer.group.ConsumerGroupCommand"

const storageTool = "kafka.tools.StorageTool"

// kafkaConfig describes a one-node KRaft cluster. Clients use the listener
// CLIENT. The broker itself uses INTERNAL, as do tools inside its container,
// where the address that clients are given leads nowhere.
type kafkaConfig struct {
	client, advertised, internal, controller string // host:port
	dataDir                                  string
}

func (c kafkaConfig) properties() []byte {
	return fmt.Appendf(nil, `process.roles=broker,controller
node.id=1
listeners=CLIENT://%[1]s,INTERNAL://%[3]s,CONTROLLER://%[4]s
advertised.listeners=CLIENT://%[2]s,INTERNAL://%[3]s
listener.security.protocol.map=CLIENT:PLAINTEXT,INTERNAL:PLAINTEXT,CONTROLLER:PLAINTEXT
inter.broker.listener.name=INTERNAL
controller.listener.names=CONTROLLER
controller.quorum.voters=1@%[4]s
log.dirs=%[5]s

# There is one node.
offsets.topic.replication.factor=1
transaction.state.log.replication.factor=1
transaction.state.log.min.isr=1

# Tests should not wait.
offsets.topic.num.partitions=2
transaction.state.log.num.partitions=2
group.initial.rebalance.delay.ms=0
group.min.session.timeout.ms=1000
`, c.client, c.advertised, c.internal, c.controller, c.dataDir)
}

func formatArgs(configFile string) []string {
	return []string{"format", "--cluster-id", "b25jZXdhcmQtdGVzdGJlZA", "--config", configFile}
}

// toolArgs are java's arguments for a tool, which ends too soon to gain from
// the optimizing compiler.
func toolArgs(libs, mainClass string, args []string) []string {
	return append([]string{"-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-cp", libs + "/*", mainClass}, args...)
}

// brokerArgs are java's arguments for the broker, with the heap and collector
// that kafka-server-start.sh sets.
func brokerArgs(libs, configFile string) []string {
	return []string{
		"-Xms1G", "-Xmx1G", "-XX:+UseG1GC", "-XX:MaxGCPauseMillis=20", "-XX:InitiatingHeapOccupancyPercent=35",
		"-Dlog4j2.level=WARN", "-cp", libs + "/*", "kafka.Kafka", configFile,
	}
}

// kafkaReady succeeds once the broker is registered, and so can host topics.
func (s *Servers) kafkaReady(ctx context.Context) error {
	client, err := kgo.NewClient(kgo.SeedBrokers(s.Brokers...), kgo.RequestRetries(0))
	if err != nil {
		return err
	}
	defer client.Close()
	brokers, err := kadm.NewClient(client).ListBrokers(ctx)
	if err == nil && len(brokers) == 0 {
		return errors.New("the broker has not registered")
	}
	return err
}
