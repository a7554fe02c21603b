package cli

import (
	"cmp"
	"errors"
	"fmt"
	"math"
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
		report, err := d.Store.InspectStream(a.ctx, c.Account, c.Stream, int(c.Events), math.MaxInt64)
		if errors.Is(err, pgstore.ErrNotFound) {
			return fmt.Errorf("account %q has no stream %q", c.Account, c.Stream)
		} else if err != nil {
			return err
		}
		if report.Truncated {
			a.note("showing the last %d events; --events shows more", len(report.Events))
		}
		return printJSON(a, c.Format, report)
	})
}

type inspectKey struct {
	Account string `arg:""`
	Key     string `arg:""`
	Format  format `embed:""`
}

func (c inspectKey) Run(a *app) error {
	return a.with(func(d *processor.Deployment) error {
		report, missing, err := d.InspectKey(a.ctx, c.Account, c.Key)
		if err != nil {
			return err
		} else if missing != nil {
			return cmp.Or(printJSON(a, c.Format, missing), errReported)
		}
		return printJSON(a, c.Format, report)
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
			err = a.printf("%s", describeAudit(audit))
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
		fmt.Fprintf(&text, "breach: %s\n", printable(breach))
	}
	if audit.Unfolded > 0 {
		fmt.Fprintf(&text, "%d snapshots were not checked: this binary has another version of their state, or none\n", audit.Unfolded)
	}
	fmt.Fprintf(&text, "%d commands, %d events, %d streams: %d breaches\n", audit.Commands, audit.Events, audit.Streams, len(audit.Breaches))
	return text.String()
}
