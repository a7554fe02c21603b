package processor

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/onceward/onceward/internal/consumer"
	"github.com/onceward/onceward/pkg/envelope"
)

const (
	shutdownGrace = 20 * time.Second // what is cut off after it is done by the next instance
	handOverWait  = 500 * time.Millisecond
)

// consume runs the consumer until ctx ends, and then finishes what is in flight.
func (n *instance) consume(ctx context.Context, waker *sync.WaitGroup) error {
	var grace *time.Timer
	var settled bool
	n.consumer.Finish = func() {
		grace = time.AfterFunc(shutdownGrace, func() {
			n.Log.Warn("stopping before all work in flight has finished; the next instance does it")
			n.stop(nil)
		})
		waker.Wait()
		settled = n.handOver()
	}
	if err := n.consumer.Run(ctx); errors.Is(err, consumer.ErrSessionTimeout) {
		return &ConfigError{err}
	} else if err != nil {
		return err
	}
	defer grace.Stop()
	if !settled && n.engine.Settle(n.work) == nil { // a call's answer needs no lease
		n.relay.flushAgain()
	}
	return nil
}

// handOver completes what needs the leases, and reports whether nothing at all is left. It does not
// wait long for calls and slow handlers, since no one else can work on the partitions meanwhile.
func (n *instance) handOver() (settled bool) {
	n.engine.StopCalling()
	if n.work.Err() != nil || n.engine.Announce(n.work, envelope.Shutdown) != nil {
		return false
	}
	briefly, cancel := context.WithTimeout(n.work, handOverWait)
	defer cancel()
	if settled = n.engine.Settle(briefly) == nil; settled || n.engine.Drain(n.work) == nil {
		n.relay.flush()
	}
	return settled
}
