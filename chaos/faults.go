//go:build unix

package main

import (
	"context"
	"fmt"
	"hash/crc32"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/onceward/onceward/chaos/proxy"
	"github.com/onceward/onceward/internal/testbed"
)

// A kind of fault. Its inject reports whether the fault took effect; only then does it count.
type kind struct {
	name     string
	perMille int // the slow kinds are rare
	inject   func(*injector, context.Context) (bool, error)
}

var kinds = []kind{
	{"kill", 50, (*injector).kill},
	{"short-freeze", 160, (*injector).shortFreeze},
	{"long-freeze", 30, (*injector).longFreeze},
	{"restart", 50, (*injector).restart},
	{"add-partition", 20, (*injector).addPartition},
	{"cut", 220, (*injector).cut},
	{"delay", 180, (*injector).delay},
	{"lost-commit", 170, (*injector).loseCommit},
	{"lost-endtxn", 80, (*injector).loseEndTxn},
	{"broker-loss", 20, (*injector).loseBroker},
	{"postgres-crash", 20, (*injector).crashPostgres},
}

// patience is how long a kind may keep missing before the run is given up.
const patience = 3 * time.Minute

// An injector makes all faults of one kind. The kinds run side by side, so they overlap.
type injector struct {
	*run
	random *rand.Rand
	done   int
}

// injectAll spreads a kind's faults over the commands that follow the first.
func (r *run) injectAll(ctx context.Context, k kind, first int) error {
	in := &injector{run: r, random: rand.New(rand.NewPCG(r.workload.Seed, uint64(crc32.ChecksumIEEE([]byte(k.name)))))}
	count := (r.faults*k.perMille + 999) / 1000
	for ; in.done < count; in.done++ {
		due := first + int((float64(in.done)+in.random.Float64()*0.7)/float64(count)*float64(r.commands))
		if err := until(ctx, func() bool { return r.traffic.commandsSent() >= due }); err != nil {
			return err
		}
		for began := time.Now(); ; pause(ctx, 100*time.Millisecond) {
			tried := time.Now()
			took, err := k.inject(in, ctx)
			if err != nil {
				return fmt.Errorf("%s: %w", k.name, err)
			}
			if ctx.Err() != nil {
				return context.Cause(ctx)
			}
			if took {
				r.diary.fault(k.name, tried)
				break
			}
			if time.Since(began) > patience {
				return fmt.Errorf("no %s took effect in %s", k.name, patience)
			}
		}
	}
	return nil
}

func (in *injector) between(least, most time.Duration) time.Duration {
	return least + time.Duration(in.random.Int64N(int64(most-least)))
}

// relay returns the instance that last committed a Kafka transaction.
func (r *run) relay() *instance {
	return slices.MaxFunc(r.instances, func(a, b *instance) int { return a.kafka.LastCommit().Compare(b.kafka.LastCommit()) })
}

func (in *injector) victim() *instance { return in.instances[in.random.IntN(instanceCount)] }

func (in *injector) link() (*instance, *proxy.Link, string) {
	n := in.victim()
	if in.random.IntN(2) == 0 {
		return n, n.postgres, "Postgres"
	}
	return n, n.kafka, "Kafka"
}

func (in *injector) interrupt(ctx context.Context, what string, how interruption, d time.Duration) (bool, error) {
	n := in.victim()
	return n.interrupt(how, func() {
		in.diary.note("%s %s for %s", n.name, what, d)
		pause(ctx, d)
	})
}

func (in *injector) kill(ctx context.Context) (bool, error) {
	return in.interrupt(ctx, "killed", kill, in.between(0, in.sessionTimeout))
}

func (in *injector) shortFreeze(ctx context.Context) (bool, error) {
	return in.interrupt(ctx, "frozen", freeze, in.between(50*time.Millisecond, in.sessionTimeout/3))
}

func (in *injector) longFreeze(ctx context.Context) (bool, error) {
	return in.interrupt(ctx, "frozen", freeze, in.between(in.sessionTimeout*3/2, in.sessionTimeout*3))
}

func (in *injector) restart(ctx context.Context) (bool, error) {
	return in.interrupt(ctx, "shut down", shutDown, in.between(0, time.Second))
}

// addPartition leaves the outputs alone: a stream's events are in order within one partition.
func (in *injector) addPartition(ctx context.Context) (bool, error) {
	topic := commandsTopic
	if in.traffic.partitions(commandsTopic) > in.traffic.partitions(occurrencesTopic) {
		topic = occurrencesTopic
	}
	return in.traffic.addPartition(ctx, topic), nil
}

func (in *injector) cut(context.Context) (bool, error) {
	n, link, to := in.link()
	in.diary.note("%s cut from %s", n.name, to)
	return link.Cut(), nil
}

// delay is now and then so long that the instance is replaced while its requests are on their way.
func (in *injector) delay(ctx context.Context) (bool, error) {
	n, link, to := in.link()
	by := in.between(10*time.Millisecond, 300*time.Millisecond)
	if in.random.IntN(10) == 0 {
		by = in.between(in.sessionTimeout, 2*in.sessionTimeout)
	}
	in.diary.note("%s delayed to %s by %s", n.name, to, by)
	ctx, cancel := context.WithTimeout(ctx, in.between(300*time.Millisecond, 1500*time.Millisecond))
	defer cancel()
	return link.Delay(ctx, by), nil
}

func (in *injector) loseCommit(ctx context.Context) (bool, error) {
	n := in.victim()
	return in.lose(ctx, n, n.postgres, "COMMIT"), nil
}

// loseEndTxn also kills the relay one time in four, and the first time. A client that lives just
// asks again; a successor has only the checkpoint to tell it what is out.
func (in *injector) loseEndTxn(ctx context.Context) (bool, error) {
	n := in.relay()
	if lost := in.lose(ctx, n, n.kafka, "EndTxn"); !lost || in.done%4 != 0 {
		return lost, nil
	}
	_, err := n.interrupt(kill, func() { in.diary.note("%s killed", n.name) })
	return true, err
}

func (in *injector) lose(ctx context.Context, n *instance, link *proxy.Link, request string) bool {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Second)
	defer cancel()
	lost := link.LoseCommit(ctx)
	if lost {
		in.diary.note("%s lost the reply to %s", n.name, request)
	}
	return lost
}

// loseBroker returns once the cluster is whole again, so two brokers are never away at once.
func (in *injector) loseBroker(ctx context.Context) (bool, error) {
	node := in.random.IntN(testbed.ClusterSize)
	in.diary.note("broker %d killed", node)
	if !in.kafka.Kill(node) {
		return false, fmt.Errorf("broker %d had ended by itself", node)
	}
	pause(ctx, in.between(0, 2*time.Second))
	return true, in.kafka.Restart(ctx, node)
}

func (in *injector) crashPostgres(ctx context.Context) (bool, error) {
	in.diary.note("Postgres crashed")
	in.postgres.Crash()
	pause(ctx, in.between(0, time.Second))
	return true, in.postgres.Restart(ctx)
}
