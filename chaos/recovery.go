//go:build unix

package main

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/onceward/onceward/chaos/load"
)

// A recovery is timed with no other fault under way: from the signal until every partition has
// answered a record that was sent after the instance had stopped.
type recovery struct {
	after string
	how   interruption
	limit func(sessionTimeout time.Duration) time.Duration
}

var recoveries = []recovery{
	{"a kill", kill, func(session time.Duration) time.Duration { return 2 * session }},
	{"a freeze", freeze, func(session time.Duration) time.Duration { return 2 * session }},
	{"a clean shutdown", shutDown, func(time.Duration) time.Duration { return 2 * time.Second }},
}

// timeRecoveries takes turns between the instance with the relay, which is the worst to lose, and another.
func (r *run) timeRecoveries(ctx context.Context) error {
	for i := range r.recoveries {
		for _, rec := range recoveries {
			if err := r.calm(ctx); err != nil {
				return err
			}
			n := r.instances[(slices.Index(r.instances, r.relay())+i%2)%instanceCount]
			began := time.Now()
			var answered time.Time
			took, err := n.interrupt(rec.how, func() {
				r.diary.note("%s stopped %s into %s", n.name, time.Since(began), rec.after)
				answered = r.probe(ctx)
			})
			switch {
			case err != nil:
				return err
			case ctx.Err() != nil:
				return context.Cause(ctx)
			case !took:
				return fmt.Errorf("%s was not at work before %s", n.name, rec.after)
			}
			r.diary.recovered(rec.after, n.name, began, answered)
		}
	}
	return nil
}

// calm waits until all instances share the partitions, and have worked off what had piled up.
func (r *run) calm(ctx context.Context) error {
	stable := func() bool {
		for _, n := range r.instances {
			if l := n.current.Load(); l == nil || !l.ready.Load() || l.doomed.Load() {
				return false
			}
		}
		groups, err := r.traffic.admin.DescribeGroups(ctx, deployment)
		group, working := groups[deployment], 0
		for _, member := range group.Members {
			if assigned, ok := member.Assigned.AsConsumer(); ok && len(assigned.Topics) > 0 {
				working++
			}
		}
		return err == nil && group.State == "Stable" && working == instanceCount
	}
	for ; ctx.Err() == nil; pause(ctx, 100*time.Millisecond) {
		if stable() {
			if r.probe(ctx); stable() {
				break
			}
		}
	}
	return context.Cause(ctx)
}

// probe sends a record to every partition, and returns when the last was answered.
func (r *run) probe(ctx context.Context) (last time.Time) {
	r.probeRounds++
	ids := make([]string, r.traffic.partitions(commandsTopic))
	for partition := range ids {
		ids[partition] = fmt.Sprintf("probe-%d-%d", r.probeRounds, partition)
		r.traffic.send(ctx, load.Probe(ids[partition], partition))
	}
	for _, id := range ids {
		var answered time.Time
		_ = until(ctx, func() bool { // the caller looks at ctx
			r.watcher.with(func() { answered = r.watcher.probes[id] })
			return !answered.IsZero()
		})
		if answered.After(last) {
			last = answered
		}
	}
	return last
}
