package processor

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/onceward/onceward/pkg/exec"
	"github.com/onceward/onceward/pkg/outbox"
)

const (
	watchInterval  = time.Second
	announceEvery  = time.Minute
	maxOutboxBytes = 512 << 20 // before compression; more pauses intake
)

// watch does the instance's periodic duties.
func (n *instance) watch(ctx context.Context) {
	for announced := time.Now(); ; {
		select {
		case <-time.After(watchInterval):
		case <-ctx.Done():
			return
		}
		err := n.check(ctx)
		if err == nil && time.Since(announced) > announceEvery {
			announced, err = time.Now(), n.announce(ctx)
		}
		if err != nil && ctx.Err() == nil {
			n.Log.Debug("cannot watch the deployment", "error", err)
		}
	}
}

func (n *instance) announce(ctx context.Context) error {
	return n.Store.Announce(ctx, exec.Config{Catalog: n.catalog, Grants: n.grants}.Vocabulary())
}

func (n *instance) check(ctx context.Context) error {
	ended, err := n.Store.EndFrozen(ctx, n.SessionTimeout)
	if err != nil && ctx.Err() == nil {
		n.Log.Warn("cannot look for frozen instances", "error", err)
	} else if ended > 0 {
		n.Log.Warn("ended the connections of a frozen instance, which held locks", "connections", ended)
	}
	health, err := n.Store.Health(ctx)
	if err != nil {
		return err
	}
	if health.Halted != "" {
		n.stop(&outbox.HaltError{Cause: health.Halted})
	}
	if full := health.OutboxBytes > maxOutboxBytes; n.intake.set(full) && full {
		n.Log.Warn("intake is paused until the outbox has been published", "bytes", health.OutboxBytes)
	}
	return n.consumer.CheckLeases(ctx)
}

// watchHandlers stops the instance if a handler hangs, since that holds up every stream and no
// goroutine can be ended from outside. The partition's next owner parks its input.
func (n *instance) watchHandlers(ctx context.Context) {
	var last *exec.Input
	for since := 0; ctx.Err() == nil; since++ {
		const looks = 30 // not a time, which would also pass while the whole process is frozen
		if running := n.engine.Running(); running == nil || running != last {
			last, since = running, 0
		} else if since >= looks {
			n.stop(errors.Join(fmt.Errorf("a handler has run for more than %v; its input is parked at the next start", n.HandlerTimeout), n.suspects.Convict(ctx, last)))
		}
		select {
		case <-time.After(n.HandlerTimeout / looks):
		case <-ctx.Done():
		}
	}
}

// buildProjections finishes those that are new, have missed events or were left half rebuilt.
func (n *instance) buildProjections(ctx context.Context) {
	for ctx.Err() == nil {
		wait := watchInterval
		if err := n.Store.CatchUp(ctx); err != nil && ctx.Err() == nil {
			n.Log.Warn("cannot build a projection; trying again", "error", err)
			wait *= 5
		}
		select {
		case <-time.After(wait):
		case <-ctx.Done():
		}
	}
}

// A gate holds up those who wait while it is shut. The zero value is open.
type gate struct {
	mu     sync.Mutex
	opened chan struct{} // nil while it is open
}

// set reports whether the gate changed.
func (g *gate) set(shut bool) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	switch {
	case shut == (g.opened != nil):
		return false
	case shut:
		g.opened = make(chan struct{})
	default:
		close(g.opened)
		g.opened = nil
	}
	return true
}

func (g *gate) isShut() bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.opened != nil
}

func (g *gate) wait(ctx context.Context) error {
	g.mu.Lock()
	opened := g.opened
	g.mu.Unlock()
	if opened == nil {
		return nil
	}
	select {
	case <-opened:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
