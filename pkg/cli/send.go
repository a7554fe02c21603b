package cli

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/onceward/onceward/pkg/client"
)

const (
	sendWindow       = 20000 // records that await their result
	progressInterval = 2 * time.Second
)

type sendCommand struct {
	File    string        `arg:"" optional:"" help:"JSON Lines, one JSON value or an array; standard input if not given."`
	Topic   string        `help:"The input topic; NAME.commands if not given. Occurrences go to NAME.occurrences."`
	Timeout time.Duration `help:"How long to wait for the next result." default:"60s"`
	JSON    bool          `hidden:""` // results are JSON anyway
}

func (c sendCommand) Run(a *app) error {
	records, err := c.read(a)
	if err != nil {
		return fmt.Errorf("%w; nothing was sent", err)
	}
	sender, err := client.New(a.ctx, client.Config{Brokers: a.Brokers, Kafka: a.kafka, Name: a.Name, Topic: c.Topic})
	if err != nil {
		return err
	}
	defer sender.Close()
	ctx, cancel := context.WithCancel(a.ctx)
	defer cancel()

	// One key puts the whole file on one partition, so that it runs from top to bottom.
	key, started := client.KeyOf(records[0].value), make(chan *client.Pending, sendWindow)
	go func() {
		for _, r := range records {
			select {
			case started <- sender.Start(ctx, key, r.value):
			case <-ctx.Done():
				return
			}
		}
	}()
	return c.print(ctx, a, records, started)
}

func (c sendCommand) read(a *app) ([]record, error) {
	if c.File == "" || c.File == "-" {
		return readRecords(a.stdin)
	}
	file, err := os.Open(c.File)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }() // it was only read
	return readRecords(file)
}

func (c sendCommand) print(ctx context.Context, a *app, records []record, started <-chan *client.Pending) (err error) {
	out := bufio.NewWriter(a.stdout)
	defer func() { err = errors.Join(err, out.Flush()) }()
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	silence := time.AfterFunc(c.Timeout, func() { cancel(fmt.Errorf("no result within %v; is a processor running?", c.Timeout)) })
	defer silence.Stop()

	failed, firstFailed, shown := 0, 0, time.Now()
	for i, r := range records {
		var reply client.Reply
		select {
		case pending := <-started:
			reply, err = pending.First(ctx)
		case <-ctx.Done():
			err = ctx.Err()
		}
		if err != nil {
			return fmt.Errorf("line %d: %w (this record and later ones may still run; sending them again is safe)", r.line, cmp.Or(context.Cause(ctx), err))
		}
		silence.Reset(c.Timeout)
		if _, err := fmt.Fprintf(out, "%s\n", reply.JSON); err != nil {
			return err
		}
		if !reply.Committed() {
			failed, firstFailed = failed+1, cmp.Or(firstFailed, r.line)
		}
		if time.Since(shown) > progressInterval {
			a.note("%d of %d answered", i+1, len(records))
			shown = time.Now()
		}
	}
	if failed > 0 {
		return fmt.Errorf("%d of %d records did not commit; the first is on line %d", failed, len(records), firstFailed)
	}
	return nil
}
