package cli

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/onceward/onceward/pkg/pgstore"
	"github.com/onceward/onceward/pkg/processor"
)

type statusCommand struct {
	Format format `embed:""`
}

func (c statusCommand) Run(a *app) error {
	return a.with(func(d *processor.Deployment) error {
		status, err := d.Status(a.ctx)
		if err != nil {
			return err
		}
		if c.Format.JSON {
			err = printJSON(a, c.Format, status)
		} else {
			err = a.printf("%s", describeStatus(status))
		}
		if err == nil && (len(status.Halted) > 0 || status.Lag == nil) {
			return errReported
		}
		return err
	})
}

func describeStatus(s pgstore.Status) string {
	lag, outbox, halted := "not known: "+oneLine(s.LagError), "empty", "nothing"
	if s.Lag != nil {
		var topics []string
		for _, topic := range slices.Sorted(maps.Keys(s.LagByTopic)) {
			topics = append(topics, fmt.Sprint(topic, " ", s.LagByTopic[topic]))
		}
		lag = fmt.Sprintf("%d (%s)", *s.Lag, strings.Join(topics, ", "))
	}
	if s.OutboxBytes > 0 {
		outbox = fmt.Sprintf("%d bytes, the oldest for %.1f s", s.OutboxBytes, s.OutboxAge)
	}
	if len(s.Halted) > 0 {
		halted = strings.Join(s.Halted, "\n              ")
	}
	return fmt.Sprintf(`lag           %s
outbox        %s
parked        %d (%d retrying, %d quarantined, %d waiting)
unknown       %d
cards         %d
dead letters  %d
halted        %s
`, lag, outbox, s.Parked(), s.Retrying, s.Quarantined, s.Waiting, s.Unknown, s.Cards, s.DeadLetters, halted)
}

type actionsCommand struct {
	List actionsList `cmd:"" help:"List what operators have done, oldest first. JSON also has the keys that it was done to."`
}

type actionsList struct {
	Since  moment `help:"Only from this time on: RFC 3339, or how long ago, as in 2h." env:"-" placeholder:"TIME"`
	Format format `embed:""`
}

func (c actionsList) Run(a *app) error {
	heading := []string{"AT", "BY", "DATABASE USER", "ACTION", "RECORDS", "DETAIL", "WHY"}
	cells := func(r pgstore.Action) []string {
		return []string{string(r.At), r.By, r.DatabaseUser, r.Action, strconv.FormatInt(r.Records, 10), r.Detail, r.Why}
	}
	return a.with(func(d *processor.Deployment) error {
		_, err := printList(a, c.Format, heading, cells, func(each func(pgstore.Action) error) error {
			return d.Store.Actions(a.ctx, c.Since.at, c.Format.JSON, each)
		})
		return err
	})
}
