package web

import (
	"context"
	"net/http"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/onceward/onceward/pkg/client"
	"github.com/onceward/onceward/pkg/envelope"
)

const (
	idleClient = time.Minute
	// The budget bounds the requests that wait, in bytes of body and of what each costs besides.
	sendBudget, requestOverhead = 64 << 20, 16 << 10
)

// A sender keeps a client only while callers come, since a client reads all of the deployment's results.
type sender struct {
	config     client.Config
	budget     *semaphore.Weighted
	connecting *semaphore.Weighted // a lock that a caller can stop waiting for

	mu     sync.Mutex
	client *client.Client
	users  int
	idle   *time.Timer
}

func newSender(config client.Config) *sender {
	s := &sender{config: config, budget: semaphore.NewWeighted(sendBudget), connecting: semaphore.NewWeighted(1)}
	s.idle = time.AfterFunc(idleClient, s.close)
	return s
}

// admit takes a request's share of the budget. A body of unknown length counts as the largest.
func (s *sender) admit(length int64) (weight int64, _ *failure) {
	if length > envelope.MaxRecordBytes {
		return 0, errTooLarge
	} else if length < 0 {
		length = envelope.MaxRecordBytes
	}
	if weight = length + requestOverhead; !s.budget.TryAcquire(weight) {
		return 0, failf(http.StatusServiceUnavailable, "busy", "nothing was sent: too many requests are waiting for their results")
	}
	return weight, nil
}

func (s *sender) acquire(ctx context.Context) (_ *client.Client, release func(), err error) {
	if err := s.connecting.Acquire(ctx, 1); err != nil {
		return nil, nil, err
	}
	defer s.connecting.Release(1)
	s.mu.Lock()
	c := s.client
	s.users++
	s.mu.Unlock()
	if c == nil {
		if c, err = client.New(ctx, s.config); err != nil {
			s.release()
			return nil, nil, err
		}
		s.mu.Lock()
		s.client = c
		s.mu.Unlock()
	}
	return c, s.release, nil
}

func (s *sender) release() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.users--; s.users == 0 {
		s.idle.Reset(idleClient)
	}
}

// close ends the client, unless it is in use.
func (s *sender) close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.client != nil && s.users == 0 {
		s.client.Close()
		s.client = nil
	}
}
