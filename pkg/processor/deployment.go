package processor

import (
	"context"
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/onceward/onceward/internal/reach"
	"github.com/onceward/onceward/internal/topics"
	"github.com/onceward/onceward/pkg/domain"
	"github.com/onceward/onceward/pkg/outbox"
	"github.com/onceward/onceward/pkg/pgstore"
)

// A Deployment is an open connection to a deployment's servers, for looking at it and for
// operating it. It processes nothing.
type Deployment struct {
	Store *pgstore.Store

	*plan
	kafka *kgo.Client
	admin *kadm.Client
}

// Open connects to a deployment that exists. Kafka is not contacted until it is needed.
func Open(ctx context.Context, config Config, domains ...domain.Domain) (*Deployment, error) {
	d, err := connect(ctx, config, domains)
	if err != nil {
		return nil, err
	}
	if err := d.Store.CheckExists(ctx); err != nil {
		d.Close()
		return nil, err
	}
	return d, nil
}

func connect(ctx context.Context, config Config, domains []domain.Domain) (*Deployment, error) {
	p, err := config.plan(domains)
	if err != nil {
		return nil, err
	}
	return p.connect(ctx)
}

func (p *plan) connect(ctx context.Context) (_ *Deployment, err error) {
	d := &Deployment{plan: p}
	if d.Store, err = pgstore.Open(ctx, p.DatabaseURL, p.Name, p.catalog); errors.Is(err, pgstore.ErrBadURL) {
		return nil, &ConfigError{err}
	} else if err != nil {
		return nil, asConfigError(err)
	}
	if d.kafka, err = kgo.NewClient(p.Kafka...); err != nil {
		d.Store.Close()
		return nil, err
	}
	d.admin = kadm.NewClient(d.kafka)
	return d, nil
}

// Close ends the connections.
func (d *Deployment) Close() {
	d.kafka.Close()
	d.Store.Close()
}

// Migrate creates or updates a deployment's schema and creates its missing topics. Run does too.
func Migrate(ctx context.Context, config Config, domains ...domain.Domain) error {
	d, err := connect(ctx, config, domains)
	if err != nil {
		return err
	}
	defer d.Close()
	_, err = d.migrate(ctx)
	return err
}

// migrate returns the largest batch that each output topic takes.
func (d *Deployment) migrate(ctx context.Context) (map[string]int, error) {
	if err := d.ping(ctx); err != nil {
		return nil, err
	}
	if err := d.Store.Migrate(ctx); err != nil {
		return nil, asConfigError(fmt.Errorf("migrating schema %s: %w", d.Name, err))
	}
	maxBytes, err := d.topics.Ensure(ctx, d.kafka)
	return maxBytes, asConfigError(err)
}

// asConfigError marks the errors of the servers that only a change of settings or rights mends.
func asConfigError(err error) error {
	_, setting := errors.AsType[*topics.SettingError](err)
	_, access := errors.AsType[*topics.AccessError](err)
	if setting || access || pgstore.IsDenied(err) || reach.IsRefused(err) {
		return &ConfigError{err}
	}
	return err
}

func (d *Deployment) ping(ctx context.Context) error {
	return asConfigError(reach.Kafka(ctx, d.kafka, d.Brokers))
}

func (d *Deployment) relay() *outbox.Relay {
	return &outbox.Relay{Store: d.Store, Kafka: d.Kafka, TransactionalID: d.Name, Topic: d.topics.Checkpoints, Log: d.Log}
}
