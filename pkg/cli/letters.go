package cli

import (
	"fmt"
	"strconv"
	"time"
	"unicode/utf8"

	"github.com/onceward/onceward/pkg/pgstore"
	"github.com/onceward/onceward/pkg/processor"
)

type lettersCommand struct {
	List    lettersList    `cmd:"" help:"List inputs that were invalid or not authorized."`
	Redrive lettersRedrive `cmd:"" help:"Produce them again, unchanged and in order, to where they came from."`
	Discard lettersDiscard `cmd:"" help:"Take them off the list, so that no redrive picks them."`
}

type letterFilter struct {
	IDs   []int64 `arg:"" optional:"" name:"id" help:"Ids from the list."`
	Scope scope   `embed:""`
	Cause string  `help:"Only invalid, or only unauthorized." enum:"invalid,unauthorized," default:"" env:"-"`
}

func (f letterFilter) stored() pgstore.LetterFilter {
	return pgstore.LetterFilter{Scope: f.Scope.stored(), IDs: f.IDs, Cause: f.Cause}
}

type lettersList struct {
	Filter letterFilter `embed:""`
	Format format       `embed:""`
}

func (c lettersList) Run(a *app) error {
	return a.with(func(d *processor.Deployment) error {
		_, err := listLetters(a, d, c.Format, c.Filter.stored())
		return err
	})
}

// A wholeLetter has its value too, so that it can be mended and sent.
type wholeLetter struct {
	pgstore.Letter
	Value  string `json:"value,omitzero"`
	Binary []byte `json:"value_base64,omitzero"` // if it is not UTF-8
}

func whole(l pgstore.Letter) wholeLetter {
	if utf8.Valid(l.Record.Value) {
		return wholeLetter{Letter: l, Value: string(l.Record.Value)}
	}
	return wholeLetter{Letter: l, Binary: l.Record.Value}
}

func listLetters(a *app, d *processor.Deployment, f format, filter pgstore.LetterFilter) (int64, error) {
	heading := []string{"ID", "AT", "SOURCE", "ACCOUNT", "KEY", "TYPE", "CAUSE", "MESSAGE"}
	cells := func(l wholeLetter) []string {
		source := fmt.Sprintf("%s/%d/%d", l.Source.Topic, l.Source.Partition, l.Source.Offset)
		return []string{strconv.FormatInt(l.ID, 10), string(l.RecordedAt), source, l.Account, append(l.Keys, "")[0], l.Type, l.Cause, l.Message}
	}
	return printList(a, f, heading, cells, func(each func(wholeLetter) error) error {
		return d.Store.Letters(a.ctx, filter, func(page []pgstore.Letter) error {
			for _, l := range page {
				if err := each(whole(l)); err != nil {
					return err
				}
			}
			return nil
		})
	})
}

type lettersChange struct {
	Filter letterFilter `embed:""`
	Bulk   bulk         `embed:""`
}

func (c lettersChange) run(a *app, done string, change func(*processor.Deployment, pgstore.LetterFilter, pgstore.Operator) (int64, error)) error {
	if err := c.Bulk.check(len(c.Filter.IDs) > 0 || c.Filter.Scope != scope{} || c.Filter.Cause != ""); err != nil {
		return err
	}
	return a.with(func(d *processor.Deployment) (err error) {
		var changed int64
		if c.Bulk.DryRun {
			changed, err = listLetters(a, d, c.Bulk.Format, c.Filter.stored())
		} else if changed, err = change(d, c.Filter.stored(), c.Bulk.Signature.operator()); err != nil && changed > 0 {
			err = fmt.Errorf("after %d were %s: %w", changed, done, err)
		}
		if err != nil {
			return err
		}
		return c.Bulk.report(a, changed, len(c.Filter.IDs), wording{done, "what has been redriven or discarded is off the list"})
	})
}

type lettersRedrive struct {
	Change lettersChange `embed:""`
}

func (c lettersRedrive) Run(a *app) error {
	shown := time.Now()
	return c.Change.run(a, "redriven", func(d *processor.Deployment, filter pgstore.LetterFilter, by pgstore.Operator) (int64, error) {
		return d.Redrive(a.ctx, filter, by, func(soFar int64) {
			if time.Since(shown) > progressInterval {
				a.note("%d so far", soFar)
				shown = time.Now()
			}
		})
	})
}

type lettersDiscard struct {
	Change lettersChange `embed:""`
}

func (c lettersDiscard) Run(a *app) error {
	return c.Change.run(a, "discarded", func(d *processor.Deployment, filter pgstore.LetterFilter, by pgstore.Operator) (int64, error) {
		return d.Store.DiscardLetters(a.ctx, filter, by)
	})
}
