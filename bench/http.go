package main

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/onceward/onceward/internal/devstack/host"
)

const httpRate = 500

var httpClient = &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 1000}}

// withHTTP returns the subject on a port that is known, and the address of its commands.
func withHTTP(s subject) (_ subject, url string, err error) {
	ports, err := host.FreePorts(1)
	if err != nil {
		return s, "", err
	}
	s.http = fmt.Sprint("127.0.0.1:", ports[0])
	return s, "http://" + s.http + "/v1/commands", nil
}

// post requires a command to commit.
func post(ctx context.Context, url string, m message) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, url, bytes.NewReader(m.value))
	if err != nil {
		return err
	}
	response, err := httpClient.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	result, err := io.ReadAll(response.Body)
	if err == nil && (string(member(result, `"outcome"`)) != "committed" || string(member(result, `"idempotency_key"`)) != m.idempotencyKey) {
		err = fmt.Errorf("%s: %s", response.Status, result)
	}
	return err
}

// httpLatency times send-and-wait in an open loop, from when each request should have been made.
func (r *rig) httpLatency(ctx context.Context) (string, error) {
	s, url, err := withHTTP(onceward(r.args))
	if err != nil {
		return "", err
	}
	return r.with(ctx, s, func(l *line) (string, error) {
		w := newWorkload(r.size.wallets, r.seed)
		if err := l.open(w); err != nil {
			return "", err
		}
		l.results.PauseFetchTopics(l.name + ".results")
		warmUps := r.warmUps(r.paced)
		r.paced = true
		var all spells
		for range warmUps + r.runs {
			messages := w.draw(deposits, int(r.duration.Seconds()*httpRate))
			syscall.Sync()
			answered, began := make(waits, len(messages)), time.Now()
			var requests errgroup.Group
			for i, m := range messages {
				due := began.Add(time.Duration(i) * time.Second / httpRate)
				time.Sleep(time.Until(due))
				requests.Go(func() error {
					defer func() { answered[i] = time.Since(due) }()
					return post(l.ctx, url, m)
				})
			}
			if err := requests.Wait(); err != nil {
				return "", err
			}
			all = append(all, answered)
		}
		return fmt.Sprintf("at %d/s %s", httpRate, all[warmUps:]), l.check(w)
	})
}
