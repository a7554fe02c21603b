package cli

import (
	"errors"
	"fmt"

	"github.com/onceward/onceward/pkg/domain"
	"github.com/onceward/onceward/pkg/envelope"
	"github.com/onceward/onceward/pkg/pgstore"
	"github.com/onceward/onceward/pkg/processor"
)

type cardsCommand struct {
	List cardsList `cmd:"" help:"List the cards that await an answer."`
}

type cardsList struct {
	Format format `embed:""`
}

func (c cardsList) Run(a *app) error {
	heading := []string{"CARD", "ACCOUNT", "STREAM", "KEY", "TYPE", "REQUESTER", "ROLE", "EXPIRES", "SUMMARY"}
	cells := func(r pgstore.CardReport) []string {
		return []string{r.ID.String(), r.Account, r.Stream, r.Key, r.Type, r.Requester, r.Role, string(envelope.At(r.ExpiresAt)), r.Summary}
	}
	return a.with(func(d *processor.Deployment) error {
		_, err := printList(a, c.Format, heading, cells, func(each func(pgstore.CardReport) error) error { return d.Store.Cards(a.ctx, unlimited, each) })
		return err
	})
}

type unknownCommand struct {
	List    unknownList    `cmd:"" help:"List external calls whose outcome is not known."`
	Resolve unknownResolve `cmd:"" help:"Say what the other system did with a call."`
}

type unknownList struct {
	Format format `embed:""`
}

func (c unknownList) Run(a *app) error {
	heading := []string{"ATTEMPT", "ACCOUNT", "STREAM", "KEY", "TYPE", "CALL KEY", "SINCE", "ERROR"}
	cells := func(r pgstore.UnknownReport) []string {
		return []string{r.AttemptID.String(), r.Account, r.Stream, r.Key, r.Type, r.CallKey.String(), string(r.Since), r.Error}
	}
	return a.with(func(d *processor.Deployment) error {
		_, err := printList(a, c.Format, heading, cells, func(each func(pgstore.UnknownReport) error) error { return d.Store.Unknown(a.ctx, unlimited, each) })
		return err
	})
}

type unknownResolve struct {
	AttemptID envelope.ID     `arg:""`
	As        envelope.Status `required:"" enum:"committed,rejected" help:"committed or rejected." env:"-"`
	Signature signature       `embed:""`
}

func (c unknownResolve) Run(a *app) error {
	answer := domain.Yes(nil)
	if c.As == envelope.Rejected {
		answer = domain.No("external_rejected", "an operator found that the other system did not do it")
	}
	answer.By, answer.Why = c.Signature.operator().By, c.Signature.Why
	return a.with(func(d *processor.Deployment) error {
		err := d.Store.Resolve(a.ctx, c.AttemptID, answer)
		if errors.Is(err, pgstore.ErrNotFound) {
			return fmt.Errorf("attempt %s is not among the unknown outcomes; it may have been settled already", c.AttemptID)
		} else if err != nil {
			return err
		}
		return a.printf("Recorded as %s by %s. A running processor settles it.\n", c.As, printable(answer.By))
	})
}

type projectionsCommand struct {
	Rebuild projectionsRebuild `cmd:"" help:"Empty a projection and build it again from history, while commands keep flowing."`
}

type projectionsRebuild struct {
	Projection string    `arg:"" help:"Its name, as DOMAIN.NAME."`
	Signature  signature `embed:""`
}

func (c projectionsRebuild) Run(a *app) error {
	return a.with(func(d *processor.Deployment) error {
		err := d.Store.Rebuild(a.ctx, c.Projection, c.Signature.operator())
		if err == nil {
			a.note("Rebuilt.")
		}
		return err
	})
}
