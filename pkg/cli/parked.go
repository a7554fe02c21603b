package cli

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/onceward/onceward/pkg/envelope"
	"github.com/onceward/onceward/pkg/pgstore"
	"github.com/onceward/onceward/pkg/processor"
)

type parkedCommand struct {
	List    parkedList    `cmd:"" help:"List inputs that failed, and those that wait behind them."`
	Retry   parkedRetry   `cmd:"" help:"Try failed inputs again now. Those behind them follow in order."`
	Discard parkedDiscard `cmd:"" help:"Give inputs up: free their keys and answer their senders."`
}

type filter struct {
	IDs     []envelope.ID `arg:"" optional:"" name:"id" help:"Ids from the list."`
	Account string        `help:"Only this account." env:"-"`
	Type    string        `help:"Only this type." env:"-"`
	Since   time.Time     `help:"Only those from this time on (RFC 3339)." env:"-"`
	Until   time.Time     `help:"Only those up to this time (RFC 3339)." env:"-"`
}

type parkedList struct {
	Filter filter `embed:""`
	Format format `embed:""`
}

func (c parkedList) Run(a *app) error {
	heading := []string{"ID", "STATE", "ACCOUNT", "STREAM", "KEY", "TYPE", "FAILURES", "DUE", "ERROR"}
	cells := func(h pgstore.HeldReport) []string {
		return []string{h.ID.String(), h.State, h.Account, h.Stream, h.Key, h.Type, strconv.Itoa(int(h.Failures)), string(h.Due), h.Error}
	}
	return a.with(func(d *processor.Deployment) error {
		return printList(a, c.Format, heading, cells, func(each func(pgstore.HeldReport) error) error {
			return d.Store.Parked(a.ctx, pgstore.Filter(c.Filter), each)
		})
	})
}

// A selection is a filter for a command that changes things, which never picks all by accident.
type selection struct {
	Filter filter `embed:""`
	All    bool   `help:"Every one." env:"-"`
}

func (s selection) change(a *app, done string, change func(*pgstore.Store, context.Context, pgstore.Filter) (int64, error)) error {
	if f := s.Filter; !s.All && len(f.IDs) == 0 && f.Account == "" && f.Type == "" && f.Since.IsZero() && f.Until.IsZero() {
		return usagef("say which: give ids, a filter or --all")
	}
	return a.with(func(d *processor.Deployment) error {
		changed, err := change(d.Store, a.ctx, pgstore.Filter(s.Filter))
		if err != nil {
			return err
		}
		if changed == 0 {
			return errors.New("none matches")
		}
		_, err = fmt.Fprintf(a.stdout, "%d %s\n", changed, done)
		return err
	})
}

type parkedRetry struct {
	Selection selection `embed:""`
}

func (c parkedRetry) Run(a *app) error {
	return c.Selection.change(a, "due now", (*pgstore.Store).RetryParked)
}

type parkedDiscard struct {
	Selection selection `embed:""`
}

func (c parkedDiscard) Run(a *app) error {
	return c.Selection.change(a, "to be discarded", (*pgstore.Store).DiscardParked)
}
