package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"maps"
	"net/http"
	"net/http/httptest"
	"strings"

	"github.com/twmb/franz-go/pkg/kgo"
)

var featureNames = []string{"occurrences", "hanging-calls", "pending-timers", "timer-burst", "timer-lateness"}

const hangingCalls, pendingTimers = 1000, 1_000_000

// timeFeatures prints a line of figures for each feature of Onceward that was asked for.
func (r *rig) timeFeatures(ctx context.Context) error {
	plain := variant{label: "commands", mix: deposits}
	features := map[string]func() (string, error){
		"occurrences": func() (string, error) { return r.contrast(ctx, plain, variant{label: "occurrences", mix: fees}) },
		"hanging-calls": func() (string, error) {
			hanging, release := withHangingCalls()
			defer release()
			return r.contrast(ctx, plain, hanging)
		},
		// The control has the same holds without their timers, so that only the timers differ.
		"pending-timers": func() (string, error) {
			return r.contrast(ctx, withHolds("1,000,000 holds", ""), withHolds("1,000,000 holds with timers", `,"expires_in":"24h"`))
		},
		"timer-burst":    func() (string, error) { return r.alone(ctx, timerBurst) },
		"timer-lateness": func() (string, error) { return r.alone(ctx, timerLateness) },
	}
	fmt.Printf("%s\n\n", r.describe())
	for _, name := range r.features {
		figures, err := features[name]()
		if err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
		fmt.Printf("- %s: %s\n", name, figures)
	}
	return nil
}

// A variant is a deployment in some state, and the backlog to time on it.
type variant struct {
	label   string
	mix     mix
	args    []string
	prepare func(*line) error
	release func() // before it is stopped
}

// contrast runs two deployments side by side and gives each a backlog in turn.
func (r *rig) contrast(ctx context.Context, variants ...variant) (figures string, err error) {
	rows, lines, loads := make([]row, 2), make([]*line, 2), make([]*workload, 2)
	for i, v := range variants {
		if lines[i], err = r.startNext(ctx, v.args); err != nil {
			return "", err
		}
		defer func() {
			if v.release != nil {
				v.release()
			}
			err = errors.Join(err, lines[i].stop(), r.erase(ctx, lines[i].name))
		}()
		loads[i] = newWorkload(v.mix, r.size, r.seed)
		// The first backlog is not timed: it warms the deployment.
		if _, err = lines[i].send(loads[i].setup, false); err == nil && v.prepare != nil {
			err = v.prepare(lines[i])
		}
		if err == nil {
			_, err = lines[i].send(loads[i].backlog, false)
		}
		if err != nil {
			return "", err
		}
	}
	for round := range r.runs {
		for _, i := range []int{round % 2, 1 - round%2} {
			if _, err := r.db.Exec(ctx, "CHECKPOINT"); err != nil {
				return "", err
			}
			got, err := lines[i].send(loads[i].draw(variants[i].mix, r.size.commands), false)
			if err != nil {
				return "", err
			}
			log.Printf("run %d  %s: %.0f/s; CPU µs each: subject %.1f, Postgres %.1f", round+1, variants[i].label, got.rate, got.cost.subject*1e6, got.cost.postgres*1e6)
			rows[i].samples = append(rows[i].samples, got)
		}
	}
	var medians [2]float64
	for i, v := range variants {
		balances, err := r.balances(ctx, processor, lines[i].name)
		maps.DeleteFunc(balances, func(stream, _ string) bool { return !strings.HasPrefix(stream, "wallet/") })
		if err := errors.Join(err, loads[i].checkBalances(balances)); err != nil {
			return "", err
		}
		rates := rows[i].sorted(rate)
		medians[i] = rows[i].median(rate)
		figures += fmt.Sprintf("%s %.0f/s (%.0f to %.0f); ", v.label, medians[i], rates[0], rates[len(rates)-1])
	}
	return figures + fmt.Sprintf("ratio %.2f", medians[1]/medians[0]), nil
}

func (r *rig) startNext(ctx context.Context, args []string) (*line, error) {
	r.started++
	return r.start(ctx, fmt.Sprintf("bench%d", r.started), onceward(args))
}

func (r *rig) alone(ctx context.Context, measure func(*line) (string, error)) (string, error) {
	l, err := r.startNext(ctx, nil)
	if err != nil {
		return "", err
	}
	figures, err := measure(l)
	return figures, errors.Join(err, l.stop(), r.erase(ctx, l.name))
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
	return variant{label: label, mix: deposits, prepare: func(l *line) error {
		if _, err := l.send(holds(pendingTimers/5, pendingTimers, func(int) string { return expiry }), false); err != nil {
			return err
		}
		_, err := l.rig.db.Exec(l.ctx, "VACUUM ANALYZE") // now, and not by autovacuum during some of the runs
		return err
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
		prepare: func(l *line) error {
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
