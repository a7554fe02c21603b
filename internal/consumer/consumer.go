// Package consumer reads the input topics in a Kafka consumer group, from the offsets in Postgres.
//
// The group only shares the partitions out. What keeps two instances from both committing one is
// the epoch that is raised in Postgres when a partition is taken.
package consumer

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/onceward/onceward/pkg/exec"
	"github.com/onceward/onceward/pkg/pgstore"
)

// A Consumer turns records into inputs under the leases that it holds.
type Consumer struct {
	Kafka          []kgo.Opt
	Group          string
	Topics         []string
	SessionTimeout time.Duration
	Store          *pgstore.Store
	Log            *slog.Logger

	// Verify must pass before partitions are taken.
	Verify func(context.Context) error
	// Joined is called after each rebalance.
	Joined func()
	// TookOver is called before partitions that had an earlier owner are read.
	TookOver func(context.Context) error
	// Took is told of each new lease. It must not block.
	Took func(*exec.Lease)
	// Deliver takes inputs in the order of their partitions, and blocks to slow the consumer down.
	Deliver func(context.Context, []*exec.Input) error
	// Finish is called when Run's context has ended, while the leases still hold.
	Finish func()

	joined atomic.Bool
	stored atomic.Int64 // how many partitions the store has
	mu     sync.Mutex
	owned  map[exec.Partition]*owned
}

// owned is a partition under its lease. Apart from the lease, it belongs to the polling goroutine.
type owned struct {
	*exec.Lease
	topicID [16]byte
	polled  int64 // the offset that the next input advances from
	halted  atomic.Bool
}

// ErrSessionTimeout ends Run, since trying again would not help.
var ErrSessionTimeout = errors.New("the broker does not allow this session-timeout; see its group.min.session.timeout.ms and group.max.session.timeout.ms")

var errReleased = errors.New("the partition was released")

// IsMember reports whether the consumer is a member of its group.
func (c *Consumer) IsMember() bool { return c.joined.Load() }

// OwnsAll reports whether the consumer has every partition, as of the last CheckLeases.
func (c *Consumer) OwnsAll() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return int64(len(c.owned)) == c.stored.Load()
}

// Leases returns the leases on one topic, by partition.
func (c *Consumer) Leases(topic string) exec.Homes {
	homes := exec.Homes{}
	for _, o := range c.all() {
		if o.Topic == topic && o.Context().Err() == nil {
			homes[o.Number] = o.Lease
		}
	}
	return homes
}

func (c *Consumer) all() (all []*owned) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, o := range c.owned {
		all = append(all, o)
	}
	return all
}

// CheckLeases ends the leases that are fenced.
// An idle or halted partition has no commit that would show it.
func (c *Consumer) CheckLeases(ctx context.Context) error {
	held := c.all()
	stored, err := c.Store.Partitions(ctx)
	if err != nil {
		return err
	}
	c.stored.Store(int64(len(stored)))
	epochs := make(map[exec.Partition]int64, len(stored))
	for _, p := range stored {
		epochs[p.Partition] = p.Epoch
	}
	for _, o := range held {
		if epochs[o.Partition] != o.Epoch {
			o.End(exec.ErrFenced)
		}
	}
	return nil
}

// Run consumes until ctx ends. When a lease turns out to be fenced, it joins the group anew and
// takes again whatever it is then assigned.
func (c *Consumer) Run(ctx context.Context) error {
	for {
		s, err := c.join(ctx)
		if err != nil {
			return err
		}
		s.poll()
		if ctx.Err() != nil {
			c.Finish()
			s.leave()
			return nil
		}
		cause := context.Cause(s.ctx)
		if s.leave(); errors.Is(cause, ErrSessionTimeout) {
			return cause
		}
		c.Log.Warn("joining the group again", "cause", cause)
	}
}

func (c *Consumer) release(partitions map[string][]int32) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for topic, numbers := range partitions {
		for _, number := range numbers {
			p := exec.Partition{Topic: topic, Number: number}
			if o := c.owned[p]; o != nil {
				o.End(errReleased)
				delete(c.owned, p)
			}
		}
	}
}
