package cli

import (
	"math"
	"strconv"

	"github.com/onceward/onceward/pkg/envelope"
	"github.com/onceward/onceward/pkg/pgstore"
	"github.com/onceward/onceward/pkg/processor"
)

const unlimited = math.MaxInt32

type parkedCommand struct {
	List    parkedList    `cmd:"" help:"List inputs that failed, and those that wait behind them."`
	Retry   parkedRetry   `cmd:"" help:"Try failed inputs again now. Those behind them follow in order."`
	Discard parkedDiscard `cmd:"" help:"Give inputs up for good: free their keys and answer their senders."`
}

type parkedFilter struct {
	IDs    []envelope.ID `arg:"" optional:"" name:"id" help:"Ids from the list; for a key, use --key."`
	Scope  scope         `embed:""`
	Key    string        `help:"Only this idempotency key, the first of its batch, or this occurrence id." env:"-"`
	Stream string        `help:"Only this stream." env:"-"`
}

func (f parkedFilter) stored(change pgstore.Change) pgstore.Filter {
	return pgstore.Filter{Scope: f.Scope.stored(), IDs: f.IDs, Key: f.Key, Stream: f.Stream, For: change}
}

type parkedList struct {
	Filter parkedFilter `embed:""`
	Format format       `embed:""`
}

func (c parkedList) Run(a *app) error {
	return a.with(func(d *processor.Deployment) error {
		_, err := listParked(a, d, c.Format, c.Filter.stored(""))
		return err
	})
}

func listParked(a *app, d *processor.Deployment, f format, filter pgstore.Filter) (int64, error) {
	heading := []string{"ID", "STATE", "ACCOUNT", "STREAM", "KEY", "TYPE", "SINCE", "FAILURES", "DUE", "ERROR"}
	cells := func(h pgstore.HeldReport) []string {
		return []string{h.ID.String(), h.State, h.Account, h.Stream, h.Key, h.Type, string(h.Since), strconv.Itoa(int(h.Failures)), string(h.Due), h.Error}
	}
	return printList(a, f, heading, cells, func(each func(pgstore.HeldReport) error) error { return d.Store.Parked(a.ctx, filter, unlimited, each) })
}

type parkedChange struct {
	Filter parkedFilter `embed:""`
	Bulk   bulk         `embed:""`
}

func (c parkedChange) run(a *app, change pgstore.Change, w wording) error {
	if err := c.Bulk.check(len(c.Filter.IDs) > 0 || c.Filter.Scope != scope{} || c.Filter.Key+c.Filter.Stream != ""); err != nil {
		return err
	}
	return a.with(func(d *processor.Deployment) (err error) {
		var changed int64
		if filter := c.Filter.stored(change); c.Bulk.DryRun {
			changed, err = listParked(a, d, c.Bulk.Format, filter)
		} else {
			changed, err = d.Store.ChangeParked(a.ctx, filter, c.Bulk.Signature.operator())
		}
		if err != nil {
			return err
		}
		return c.Bulk.report(a, changed, len(c.Filter.IDs), w)
	})
}

type parkedRetry struct {
	Change parkedChange `embed:""`
}

func (c parkedRetry) Run(a *app) error {
	return c.Change.run(a, pgstore.Retry, wording{"due now", "a record that only waits behind another, or is being discarded, is not retried"})
}

type parkedDiscard struct {
	Change parkedChange `embed:""`
}

func (c parkedDiscard) Run(a *app) error {
	return c.Change.run(a, pgstore.Discard, wording{"marked to be discarded", "a call that may have been made is not discarded"})
}
