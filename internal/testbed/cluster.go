package testbed

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sync/errgroup"

	"github.com/onceward/onceward/internal/devstack/host"
)

// ClusterSize is the number of nodes in a Cluster. Each is a broker and a controller.
const ClusterSize = 3

// A Front gives one client a way of its own to a broker that listens at addr, and
// returns the address that the broker advertises to that client.
type Front func(addr string) (advertised string, err error)

// A Cluster is Apache Kafka as child processes, with three replicas of everything.
type Cluster struct {
	Brokers []string // reached directly, behind no Front

	libs  string
	nodes [ClusterSize]node
}

type node struct {
	config, log string // files
	process     *host.Process
}

// StartCluster starts a cluster with its data and logs in the given folders. Every
// broker gets one listener for each front. It needs Java.
func StartCluster(ctx context.Context, dataDir, logDir string, fronts []Front) (*Cluster, error) {
	libs, err := kafkaJars(ctx)
	if err != nil {
		return nil, err
	}
	c := &Cluster{libs: libs}
	if err := c.configure(dataDir, logDir, fronts); err != nil {
		return nil, err
	}
	var starting errgroup.Group
	for i := range c.nodes {
		starting.Go(func() error {
			if output, err := localTool(ctx, storageTool, formatArgs(c.nodes[i].config)...); err != nil {
				return fmt.Errorf("formatting Kafka's storage: %w\n%s", err, output)
			}
			return c.Restart(ctx, i)
		})
	}
	if err := starting.Wait(); err != nil {
		c.Stop()
		return nil, err
	}
	return c, nil
}

func (c *Cluster) configure(dataDir, logDir string, fronts []Front) error {
	perNode := 2 + len(fronts)
	ports, err := host.FreePorts(ClusterSize * perNode)
	if err != nil {
		return err
	}
	addr := func(node, listener int) string { return fmt.Sprintf("127.0.0.1:%d", ports[node*perNode+listener]) }
	var voters []string
	for i := range c.nodes {
		voters, c.Brokers = append(voters, fmt.Sprintf("%d@%s", i, addr(i, 0))), append(c.Brokers, addr(i, 1))
	}
	for i := range c.nodes {
		listeners := "CONTROLLER://" + addr(i, 0) + ",INTERNAL://" + addr(i, 1)
		advertised, protocols := "INTERNAL://"+addr(i, 1), "CONTROLLER:PLAINTEXT,INTERNAL:PLAINTEXT"
		for j, front := range fronts {
			outside, err := front(addr(i, 2+j))
			if err != nil {
				return err
			}
			listeners += fmt.Sprintf(",FRONT%d://%s", j, addr(i, 2+j))
			advertised += fmt.Sprintf(",FRONT%d://%s", j, outside)
			protocols += fmt.Sprintf(",FRONT%d:PLAINTEXT", j)
		}
		name := fmt.Sprint("kafka-", i)
		c.nodes[i] = node{config: filepath.Join(dataDir, name+".properties"), log: filepath.Join(logDir, name+".log")}
		properties := fmt.Appendf(nil, clusterProperties, i, listeners, advertised, protocols, strings.Join(voters, ","), filepath.Join(dataDir, name))
		if err := os.WriteFile(c.nodes[i].config, properties, 0o600); err != nil {
			return err
		}
	}
	return nil
}

const clusterProperties = `process.roles=broker,controller
node.id=%d
listeners=%s
advertised.listeners=%s
listener.security.protocol.map=%s
inter.broker.listener.name=INTERNAL
controller.listener.names=CONTROLLER
controller.quorum.voters=%s
log.dirs=%s
auto.create.topics.enable=false
default.replication.factor=3
min.insync.replicas=2

# Three of these share a small machine.
num.network.threads=1
num.io.threads=4
log.cleaner.dedupe.buffer.size=8388608
offsets.topic.num.partitions=2
transaction.state.log.num.partitions=2

# A dead node is noticed soon, and has little log to recover when it returns.
broker.heartbeat.interval.ms=500
broker.session.timeout.ms=4000
replica.lag.time.max.ms=10000
log.segment.bytes=8388608
group.initial.rebalance.delay.ms=0
group.min.session.timeout.ms=1000
`

// Kill ends a node with SIGKILL. It reports whether the node was running.
func (c *Cluster) Kill(i int) bool {
	process := c.nodes[i].process
	if process == nil {
		return false
	}
	c.nodes[i].process = nil
	running := process.Signal(os.Kill) == nil
	_ = process.Wait() // it was killed
	return running
}

// Restart starts a node that is down, and waits until the cluster is whole: every
// broker is registered and every replica is in sync.
func (c *Cluster) Restart(ctx context.Context, i int) error {
	n := &c.nodes[i]
	log, err := os.OpenFile(n.log, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	defer log.Close()
	// These brokers do not live long enough to repay the optimizing compiler.
	cmd := exec.Command("java", append([]string{"-Xmx400M", "-Xmn100M", "-Dlog4j2.level=WARN"}, toolArgs(c.libs, "kafka.Kafka", []string{n.config})...)...)
	cmd.Stdout, cmd.Stderr = log, log
	if n.process, err = host.Start(cmd, os.Kill); err != nil {
		return err
	}
	if err := n.process.Await(ctx, func(ctx context.Context) error { return whole(ctx, c.Brokers[i]) }); err != nil {
		return fmt.Errorf("starting Kafka node %d: %w\n%s", i, err, host.LogTail(n.log))
	}
	return nil
}

func whole(ctx context.Context, broker string) error {
	client, err := kgo.NewClient(kgo.SeedBrokers(broker), kgo.RequestRetries(0))
	if err != nil {
		return err
	}
	defer client.Close()
	cluster, err := kadm.NewClient(client).Metadata(ctx)
	if err != nil {
		return err
	}
	if len(cluster.Brokers) < ClusterSize {
		return errors.New("a broker has not registered")
	}
	cluster.Topics.EachPartition(func(p kadm.PartitionDetail) {
		if len(p.ISR) < len(p.Replicas) {
			err = fmt.Errorf("a replica of %s is behind", p.Topic)
		}
	})
	return err
}

// Stop kills every node.
func (c *Cluster) Stop() {
	for i := range c.nodes {
		c.Kill(i)
	}
}
