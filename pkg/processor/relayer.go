package processor

import (
	"context"
	"slices"
	"sync"

	"github.com/onceward/onceward/pkg/exec"
	"github.com/onceward/onceward/pkg/outbox"
	"github.com/onceward/onceward/pkg/pgstore"
)

// A relayer runs the relay while its instance owns the first partition of the commands topic.
type relayer struct {
	*outbox.Relay
	instance *instance
	wake     chan struct{}
	finish   chan struct{}

	mu      sync.Mutex
	lease   *exec.Lease   // that the last relay ran under
	running chan struct{} // closed when the last relay that was started has returned
}

func newRelayer(n *instance, maxBytes map[string]int) *relayer {
	r := &relayer{Relay: n.Deployment.relay(), instance: n, wake: make(chan struct{}, 1), finish: make(chan struct{}), running: make(chan struct{})}
	r.MaxBytes, r.Alone, r.Wake, r.Finish = maxBytes, n.consumer.OwnsAll, r.wake, r.finish
	r.Behind = func() bool { return n.engine.Behind() }
	close(r.running)
	return r
}

func (r *relayer) runIfFirst(lease *exec.Lease) {
	n := r.instance
	if lease.Partition != (exec.Partition{Topic: n.topics.Commands}) {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	previous, running := r.running, make(chan struct{})
	r.running, r.lease = running, lease
	go func() {
		defer close(running)
		<-previous
		ctx, cancel := context.WithCancel(lease.Context())
		defer cancel()
		defer context.AfterFunc(n.work, cancel)()
		r.run(ctx, lease)
	}()
}

func (r *relayer) run(ctx context.Context, lease *exec.Lease) {
	if err := r.Run(ctx, func(ctx context.Context) (bool, error) { return r.instance.owns(ctx, lease) }); err != nil {
		r.instance.stop(err)
	}
}

// flushAgain publishes what was committed after the instance left its group, unless another has taken
// the relay over and will.
func (r *relayer) flushAgain() {
	if r.lease != nil {
		r.run(r.instance.work, r.lease)
	}
}

func (n *instance) owns(ctx context.Context, lease *exec.Lease) (bool, error) {
	stored, err := n.Store.Partitions(ctx)
	return slices.ContainsFunc(stored, func(p pgstore.Partition) bool { return p.Partition == lease.Partition && p.Epoch == lease.Epoch }), err
}

func (r *relayer) nudge() {
	select {
	case r.wake <- struct{}{}:
	default:
	}
}

// flush lets the relay publish what has been committed, and waits for it to return.
func (r *relayer) flush() {
	close(r.finish)
	r.wait()
}

func (r *relayer) wait() {
	r.mu.Lock()
	running := r.running
	r.mu.Unlock()
	<-running
}
