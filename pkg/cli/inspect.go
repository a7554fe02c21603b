package cli

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"github.com/onceward/onceward/pkg/pgstore"
	"github.com/onceward/onceward/pkg/processor"
)

type inspectCommand struct {
	Stream inspectStream `cmd:"" help:"Show a stream's revision, state and events."`
	Key    inspectKey    `cmd:"" help:"Show what became of the command with this idempotency key."`
}

type inspectStream struct {
	Account string `arg:""`
	Stream  string `arg:""`
	Events  uint   `help:"Show at most this many of the latest events." default:"10000"`
	Format  format `embed:""`
}

func (c inspectStream) Run(a *app) error {
	return a.with(func(d *processor.Deployment) error {
		report, err := d.Store.InspectStream(a.ctx, c.Account, c.Stream, int(c.Events))
		if errors.Is(err, pgstore.ErrNotFound) {
			return fmt.Errorf("account %q has no stream %q", c.Account, c.Stream)
		} else if err != nil {
			return err
		}
		if events := report.Events; len(events) > 0 && (events[0].Revision > 1 || events[0].Index > 0) {
			a.note("showing the last %d events; --events shows more", len(events))
		}
		return printJSON(a, c.Format, report)
	})
}

type inspectKey struct {
	Account string `arg:""`
	Key     string `arg:""`
	Format  format `embed:""`
}

type notSeen struct {
	Key     string `json:"idempotency_key"`
	Outcome string `json:"outcome"`
	Lag     *int64 `json:"lag,omitzero"`
}

func (c inspectKey) Run(a *app) error {
	return a.with(func(d *processor.Deployment) error {
		report, err := d.Store.InspectKey(a.ctx, c.Account, c.Key)
		if !errors.Is(err, pgstore.ErrNotFound) {
			if err != nil {
				return err
			}
			return printJSON(a, c.Format, report)
		}
		// The lag is read between two looks, so that a lag of 0 means that the key is not on its way.
		lag, lagErr := d.Lag(a.ctx)
		if report, err := d.Store.InspectKey(a.ctx, c.Account, c.Key); err == nil {
			return printJSON(a, c.Format, report)
		}
		answer := notSeen{Key: c.Key, Outcome: "not_seen", Lag: &lag}
		if lagErr != nil {
			answer.Lag = nil
			a.note("the lag is not known: %v", lagErr)
		}
		return cmp.Or(printJSON(a, c.Format, answer), errReported)
	})
}

type auditCommand struct {
	Format format `embed:""`
}

func (c auditCommand) Run(a *app) error {
	return a.with(func(d *processor.Deployment) error {
		audit, err := d.Store.Audit(a.ctx)
		if err != nil {
			return err
		}
		if c.Format.JSON {
			err = printJSON(a, c.Format, audit)
		} else {
			_, err = fmt.Fprint(a.stdout, describeAudit(audit))
		}
		if err == nil && len(audit.Breaches) > 0 {
			return errReported
		}
		return err
	})
}

func describeAudit(audit pgstore.Audit) string {
	var text strings.Builder
	for _, breach := range audit.Breaches {
		fmt.Fprintf(&text, "breach: %s\n", plain(breach))
	}
	if audit.Unfolded > 0 {
		fmt.Fprintf(&text, "%d snapshots were not checked: this binary has another version of their state, or none\n", audit.Unfolded)
	}
	fmt.Fprintf(&text, "%d commands, %d events, %d streams: %d breaches\n", audit.Commands, audit.Events, audit.Streams, len(audit.Breaches))
	return text.String()
}
