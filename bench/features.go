package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/onceward/onceward/internal/devstack/host"
)

const hangingCalls, pendingTimers = 1000, 1_000_000

// A feature is a scenario that ends in its figures.
type feature struct {
	name string
	run  func(*rig, context.Context) (string, error)
}

var plain = variant{label: "commands", mix: deposits}

var features = []feature{
	{"latency", (*rig).latency},
	{"http", (*rig).httpLatency},
	{"idle", alone(idle)},
	{"distant-postgres", (*rig).distantPostgres},
	{"three-instances", contrasting(variant{label: "one instance", mix: transfers},
		variant{label: "three instances", mix: transfers, instances: 3, prepare: awaitSharing})},
	{"large-journal", (*rig).largeJournal},
	{"many-wallets", (*rig).manyWallets},
	{"occurrences", contrasting(plain, variant{label: "occurrences", mix: fees})},
	{"hanging-calls", func(r *rig, ctx context.Context) (string, error) {
		hanging, release := withHangingCalls()
		defer release()
		return r.contrast(ctx, plain, hanging)
	}},
	// The control has the same holds without their timers, so that only the timers differ.
	{"pending-timers", contrasting(withHolds("1,000,000 holds", ""), withHolds("1,000,000 holds with timers", `,"expires_in":"24h"`))},
	{"timer-burst", alone(timerBurst)},
	{"timer-lateness", alone(timerLateness)},
	{"interfaces", (*rig).interfaces},
}

// timeFeatures prints the figures of each feature that was asked for. One that fails does not stop the rest.
func (r *rig) timeFeatures(ctx context.Context) (failed error) {
	for _, f := range r.features {
		figures, err := f.run(r, ctx)
		if err != nil {
			failed = errors.Join(failed, fmt.Errorf("%s: %w", f.name, err))
			figures += fmt.Sprintf(" FAILED: %v", err)
		}
		fmt.Printf("- %s: %s\n", f.name, figures)
		if ctx.Err() != nil {
			break
		}
	}
	return failed
}

func contrasting(control, other variant) func(*rig, context.Context) (string, error) {
	return func(r *rig, ctx context.Context) (string, error) { return r.contrast(ctx, control, other) }
}

func alone(measure func(*line) (string, error)) func(*rig, context.Context) (string, error) {
	return func(r *rig, ctx context.Context) (string, error) { return r.with(ctx, onceward(r.args), measure) }
}

// with runs a subject for as long as measure takes.
func (r *rig) with(ctx context.Context, s subject, measure func(*line) (string, error)) (string, error) {
	l, err := r.start(ctx, s)
	if err != nil {
		return "", err
	}
	figures, err := measure(l)
	return figures, errors.Join(err, l.close(ctx))
}

// idle measures a deployment that has worked and now has nothing to do.
func idle(l *line) (string, error) {
	if err := l.open(newWorkload(l.rig.size.wallets, l.rig.seed)); err != nil {
		return "", err
	}
	l.results.PauseFetchTopics(l.name + ".results") // our own polling is not the deployment's cost
	time.Sleep(2 * time.Second)
	before, err := l.usage()
	if err != nil {
		return "", err
	}
	time.Sleep(l.rig.duration)
	after, err := l.usage()
	spent, percent := after.since(before, 1), 100/l.rig.duration.Seconds()
	return fmt.Sprintf("over %v the processor used %.1f%% of a core, Postgres %.1f%% and the broker %.1f%%",
		l.rig.duration, spent.subject*percent, spent.postgres*percent, spent.broker*percent), errors.Join(err, context.Cause(l.ctx))
}

// awaitSharing waits until every instance has its share of the commands' partitions.
func awaitSharing(l *line, _ *workload) error {
	return host.Poll(l.ctx, func(ctx context.Context) error {
		groups, err := l.rig.admin.DescribeGroups(ctx, l.name)
		if err != nil {
			return err
		}
		sharing := 0
		for _, member := range groups[l.name].Members {
			if assigned, ok := member.Assigned.AsConsumer(); ok {
				for _, topic := range assigned.Topics {
					if topic.Topic == l.name+".commands" && len(topic.Partitions) == partitions/len(l.instances) {
						sharing++
					}
				}
			}
		}
		if sharing < len(l.instances) {
			return fmt.Errorf("%d of %d instances have an even share of the partitions", sharing, len(l.instances))
		}
		return nil
	})
}

// aside returns a command to a stream that no backlog touches.
func aside(stream int, key, kind, payload string) message {
	return message{idempotencyKey: key, key: fmt.Append(nil, stream), value: fmt.Appendf(nil,
		`{"account_id":"%s","stream":"aside/%d","idempotency_key":"%s","type":"%s","payload":{%s}}`, account, stream, key, kind, payload)}
}

// holds opens wallets and spreads holds over them. Expiry returns the rest of each one's payload.
func holds(wallets, n int, expiry func(int) string) (messages []message) {
	for i := range wallets {
		messages = append(messages, aside(i, fmt.Sprint("open-", i), "wallet.open", `"currency":"EUR","overdraft_limit":1000`))
	}
	for i := range n {
		messages = append(messages, aside(i%wallets, fmt.Sprint("hold-", i), "wallet.hold", fmt.Sprintf(`"hold_id":"%d","amount":1%s`, i, expiry(i))))
	}
	return messages
}

func withHolds(label, expiry string) variant {
	return variant{label: label, mix: deposits, prepare: func(l *line, _ *workload) error {
		if _, err := l.send(holds(pendingTimers/5, pendingTimers, func(int) string { return expiry }), false); err != nil {
			return err
		}
		return l.vacuum()
	}}
}

func withHangingCalls() (_ variant, closeBank func()) {
	called, released := make(chan struct{}, hangingCalls), make(chan struct{})
	bank := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		called <- struct{}{}
		<-released
	}))
	return variant{
		label: "commands beside 1,000 hanging calls", mix: deposits, args: []string{"--external=bank.pay=" + bank.URL, "--external-timeout=1h"},
		release: func() { close(released) },
		prepare: func(l *line, _ *workload) error {
			var calls []message
			for i := range hangingCalls {
				calls = append(calls, aside(i, fmt.Sprint("call-", i), "bank.pay", ""))
			}
			records, _ := prepare(l.name, calls, false)
			if err := errors.Join(l.produce(records), l.commands.EndTransaction(l.ctx, kgo.TryCommit)); err != nil {
				return err
			}
			for range hangingCalls {
				select {
				case <-called:
				case <-l.ctx.Done():
					return context.Cause(l.ctx)
				}
			}
			return nil
		},
	}, bank.Close
}
