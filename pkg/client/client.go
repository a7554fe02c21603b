// Package client sends commands from Go and awaits their results.
//
// Sending the same keys again is always safe, so the remedy for any error here is to resend.
package client

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"go.opentelemetry.io/otel/trace"

	"github.com/onceward/onceward/internal/reach"
	"github.com/onceward/onceward/pkg/envelope"
)

// Config says where a deployment lives. A field left at zero takes its default.
type Config struct {
	Brokers []string  // localhost:9092
	Kafka   []kgo.Opt // further options, such as TLS and SASL
	Name    string    // onceward
	Topic   string    // to send to; NAME.commands
}

// ErrClosed is the error of a record whose client was closed before its result came.
var ErrClosed = errors.New("the client is closed")

// ErrNotAnInput is the error of New for a topic that no processor would read.
var ErrNotAnInput = errors.New("not an input topic")

// A Client is safe for concurrent use. It reads all of the deployment's results to find its own,
// so a program should keep one.
type Client struct {
	kafka   *kgo.Client
	results string
	prefix  string // of its reply ids
	ctx     context.Context
	cancel  context.CancelFunc
	running sync.WaitGroup

	mu      sync.Mutex
	sent    int64
	pending map[string]*Pending
}

// New connects, and starts reading results from this moment on.
func New(ctx context.Context, config Config) (*Client, error) {
	if len(config.Brokers) == 0 {
		config.Brokers = []string{"localhost:9092"}
	}
	topics := envelope.TopicsOf(cmp.Or(config.Name, "onceward"))
	if config.Topic = cmp.Or(config.Topic, topics.Commands); topics.IsOutput(config.Topic) {
		return nil, fmt.Errorf("%w: %s is an output of the deployment", ErrNotAnInput, config.Topic)
	}
	kafka, err := kgo.NewClient(slices.Concat([]kgo.Opt{
		kgo.SeedBrokers(config.Brokers...), kgo.DefaultProduceTopic(config.Topic), kgo.ProducerLinger(0), kgo.RecordDeliveryTimeout(time.Minute), kgo.MaxBufferedBytes(32 << 20),
		kgo.ProducerBatchMaxBytes(envelope.MaxRecordBytes + 8<<10), kgo.FetchIsolationLevel(kgo.ReadCommitted()),
	}, config.Kafka)...)
	if err != nil {
		return nil, err
	}
	c := &Client{kafka: kafka, results: topics.Results, prefix: rand.Text(), pending: map[string]*Pending{}}
	if err := reach.Kafka(ctx, kafka, config.Brokers); err != nil {
		kafka.Close()
		return nil, err
	}
	followed, err := c.follow(ctx, nil)
	if err != nil {
		kafka.Close()
		return nil, fmt.Errorf("cannot use Kafka at %s: %w", strings.Join(config.Brokers, ","), err)
	}
	if listed, err := kadm.NewClient(kafka).ListTopics(ctx, config.Topic); err == nil && !listed.Has(config.Topic) {
		kafka.Close()
		return nil, fmt.Errorf("%w: there is no topic %s; the deployment's own are %s and %s", ErrNotAnInput, config.Topic, topics.Commands, topics.Occurrences)
	}
	c.ctx, c.cancel = context.WithCancel(context.Background())
	c.running.Go(c.read)
	c.running.Go(func() { c.keepFollowing(followed) })
	return c, nil
}

// follow reads the partitions of the results that it does not read yet: from their end at first,
// and from their start if they were added later.
func (c *Client) follow(ctx context.Context, followed map[int32]kadm.ListedOffset) (map[int32]kadm.ListedOffset, error) {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	ends, err := kadm.NewClient(c.kafka).ListCommittedOffsets(ctx, c.results)
	if err = cmp.Or(err, ends.Error()); errors.Is(err, kerr.UnknownTopicOrPartition) {
		return followed, fmt.Errorf("topic %s does not exist; check the name, or start a processor first", c.results)
	} else if err != nil {
		return followed, fmt.Errorf("reading %s: %w", c.results, err)
	}
	added := map[int32]kgo.Offset{}
	for partition, end := range ends[c.results] {
		if _, known := followed[partition]; !known && followed == nil {
			added[partition] = kgo.NewOffset().At(end.Offset)
		} else if !known {
			added[partition] = kgo.NewOffset().AtStart()
		}
	}
	c.kafka.AddConsumePartitions(map[string]map[int32]kgo.Offset{c.results: added})
	return ends[c.results], nil
}

func (c *Client) keepFollowing(followed map[int32]kadm.ListedOffset) {
	for {
		select {
		case <-time.After(30 * time.Second):
			followed, _ = c.follow(c.ctx, followed) // it is tried again
		case <-c.ctx.Done():
			return
		}
	}
}

func (c *Client) read() {
	for c.ctx.Err() == nil {
		for record := range c.kafka.PollFetches(c.ctx).RecordsAll() {
			for _, h := range record.Headers {
				if h.Key == envelope.HeaderReplyID {
					c.answer(string(h.Value), record.Value, nil)
				}
			}
		}
	}
}

// Close ends the client. Records that are still awaited get ErrClosed, and may yet run.
func (c *Client) Close() {
	c.cancel()
	c.running.Wait()
	c.kafka.Close()
}

// Send sends a turn and returns its first result, which may not be final.
func (c *Client) Send(ctx context.Context, turn envelope.Turn) (envelope.Result, error) {
	value, err := json.Marshal(turn)
	if err != nil {
		return envelope.Result{}, err
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	reply, err := c.Start(ctx, KeyOf(value), value).First(ctx)
	return reply.Result, err
}

// KeyOf returns the record key that keeps a record in order with the others of its stream.
func KeyOf(value []byte) []byte {
	if record, problem := (&envelope.Record{Value: value}).Unwrap(false); problem == nil {
		value = record.Value
	}
	turn, _ := envelope.DecodeTurn(value) // a bad record is answered whatever its key
	return envelope.StreamKey(turn.AccountID, turn.Batches[0].Stream)
}

// Start sends a record and does not wait. Its results are followed until the final one, or until
// ctx ends. Records with one key run in the order in which they were started. A span in ctx becomes
// the parent of the processor's.
func (c *Client) Start(ctx context.Context, key, value []byte) *Pending {
	p := &Pending{client: c}
	p.produced.ready, p.first.ready, p.final.ready = make(chan struct{}), make(chan struct{}), make(chan struct{})
	c.mu.Lock()
	c.sent++
	id := c.prefix + strconv.FormatInt(c.sent, 36)
	c.pending[id] = p
	p.release = context.AfterFunc(ctx, func() { c.answer(id, nil, ctx.Err()) })
	c.mu.Unlock()
	if ctx.Err() != nil {
		p.produced.set(Reply{}, ctx.Err())
		return p
	}

	record := &kgo.Record{Key: key, Value: value, Headers: []kgo.RecordHeader{{Key: envelope.HeaderReplyID, Value: []byte(id)}}}
	for _, h := range envelope.TraceHeaders(trace.SpanContextFromContext(ctx)) {
		record.Headers = append(record.Headers, kgo.RecordHeader(h))
	}
	// A buffered record whose context ends takes the other callers' records of its partition with it.
	// So ctx only ends the wait for room in the buffer.
	buffering, giveUp := context.WithCancel(context.Background())
	defer context.AfterFunc(ctx, giveUp)()
	c.kafka.Produce(buffering, record, func(r *kgo.Record, err error) {
		if p.produced.set(Reply{}, err); err != nil {
			c.answer(id, nil, fmt.Errorf("producing to %s: %w", r.Topic, err))
		}
	})
	return p
}

func (c *Client) answer(id string, result []byte, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	p := c.pending[id]
	if p == nil {
		return
	}
	reply := Reply{JSON: result}
	if err == nil {
		err = json.Unmarshal(result, &reply.Result)
	}
	p.first.set(reply, err)
	if err != nil || reply.IsFinal() {
		p.final.set(reply, err)
		p.release()
		delete(c.pending, id)
	}
}
