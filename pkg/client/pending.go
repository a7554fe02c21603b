package client

import (
	"context"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/onceward/onceward/pkg/envelope"
)

// A Reply is a result, decoded and as it was published.
type Reply struct {
	envelope.Result
	JSON jsontext.Value
}

// Pending is a record that has been started.
type Pending struct {
	client       *Client
	first, final answer
	release      func() bool
	produced     answer // by Kafka
}

// Accepted waits until Kafka has acknowledged the record, which will then run.
func (p *Pending) Accepted(ctx context.Context) error {
	_, err := p.wait(ctx, &p.produced)
	return err
}

// First waits for the record's first result.
func (p *Pending) First(ctx context.Context) (Reply, error) { return p.wait(ctx, &p.first) }

// Final waits for the result that no other follows.
func (p *Pending) Final(ctx context.Context) (Reply, error) { return p.wait(ctx, &p.final) }

func (p *Pending) wait(ctx context.Context, a *answer) (Reply, error) {
	select {
	case <-a.ready:
		return a.reply, a.err
	case <-ctx.Done():
		return Reply{}, ctx.Err()
	case <-p.client.ctx.Done():
		return Reply{}, ErrClosed
	}
}

// An answer is set once, under the client's lock or by the producer alone.
type answer struct {
	ready chan struct{}
	given bool
	reply Reply
	err   error
}

func (a *answer) set(reply Reply, err error) {
	if !a.given {
		a.given, a.reply, a.err = true, reply, err
		close(a.ready)
	}
}
