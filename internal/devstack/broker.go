package devstack

import (
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"
)

// A Broker is a one-node kfake cluster inside this process. It speaks Kafka's
// protocol, transactions included, but is laxer than Kafka about fencing.
type Broker struct {
	cluster *kfake.Cluster
	addr    string
	lock    *os.File // nil in memory
	running string   // see markRunning
}

// StartBroker starts a broker on a loopback port, a free one if port is 0. It
// keeps its data in dir, which it owns alone, or in memory if dir is empty. It
// never creates a topic unasked.
func StartBroker(dir string, port int) (*Broker, error) {
	b := new(Broker)
	options := []kfake.Opt{kfake.Ports(port), kfake.GroupMinSessionTimeout(time.Second)}
	var err error
	if dir != "" {
		if b.lock, err = own(dir); err != nil {
			return nil, fmt.Errorf("starting the broker: %w", err)
		}
		options = append(options, kfake.DataDir(dir))
	}
	if b.cluster, err = kfake.NewCluster(options...); err != nil {
		b.lock.Close()
		return nil, fmt.Errorf("starting the broker: %w", err)
	}
	b.addr = b.cluster.ListenAddrs()[0]
	if dir != "" {
		if err := b.markRunning(filepath.Join(dir, "running")); err != nil {
			b.Stop()
			return nil, fmt.Errorf("recovering the broker in %s: %w", dir, err)
		}
	}
	return b, nil
}

// markRunning leaves a file that Stop removes. One that is there already tells
// of a crash.
func (b *Broker) markRunning(path string) error {
	if _, err := os.Stat(path); err == nil {
		if err := abortCutTransactions(b.addr); err != nil {
			return err
		}
	}
	b.running = path
	return os.WriteFile(path, nil, 0o600)
}

// Addr returns the broker's host and port.
func (b *Broker) Addr() string { return b.addr }

// Stop saves the broker's state and ends it.
func (b *Broker) Stop() {
	b.cluster.Close()
	if b.running != "" {
		os.Remove(b.running)
		b.running = ""
	}
	b.lock.Close()
}
