package stock

import (
	"context"
	"errors"

	"github.com/jackc/pgx/v5"

	"github.com/onceward/onceward/pkg/domain"
	"github.com/onceward/onceward/pkg/pgstore"
)

// levels is a read model: what each item has available and reserved.
var levels = pgstore.Projection{
	Name: "levels",
	Migrations: []string{`CREATE TABLE stock_levels (
		account text, item text, available bigint NOT NULL, reserved bigint NOT NULL, PRIMARY KEY (account, item))`},
	Reset: `DELETE FROM stock_levels`,
	Apply: func(ctx context.Context, tx pgx.Tx, events []pgstore.Event) error {
		var accounts, items []string
		var available, reserved []int
		for _, event := range events {
			var more, held int
			switch e := event.Value.(type) {
			case Listed:
			case Received:
				more = e.Quantity
			case Reserved:
				more, held = -e.Quantity, e.Quantity
			case Cancelled:
				more, held = e.Quantity, -e.Quantity
			case Shipped:
				held = -e.Quantity
			default:
				continue // another domain's
			}
			accounts, items = append(accounts, event.Account), append(items, event.Stream)
			available, reserved = append(available, more), append(reserved, held)
		}
		_, err := tx.Exec(ctx, `INSERT INTO stock_levels AS old
			SELECT account, item, sum(available), sum(reserved)
			FROM unnest($1::text[], $2::text[], $3::bigint[], $4::bigint[]) change(account, item, available, reserved) GROUP BY 1, 2
			ON CONFLICT (account, item) DO UPDATE SET available = old.available + excluded.available, reserved = old.reserved + excluded.reserved`,
			accounts, items, available, reserved)
		return err
	},
}

// deliveries is a table that the purchasing department's own program fills.
var deliveries = pgstore.Projection{
	Name: "deliveries",
	Migrations: []string{`CREATE TABLE expected_deliveries (
		account text, item text, note text, quantity int NOT NULL, PRIMARY KEY (account, item, note))`},
}

// ReceiveDelivery receives what a delivery note announced, and ticks it off in the same commit.
type ReceiveDelivery struct {
	Note string `json:"note"`
}

// Transactional gives the command the transaction.
func (ReceiveDelivery) Transactional() {}

// Decide implements domain.Command.
func (c ReceiveDelivery) Decide(item *domain.Stream[Item]) error {
	var receive Receive
	err := pgstore.Tx(item).QueryRow(item.Context(),
		`DELETE FROM expected_deliveries WHERE (account, item, note) = ($1, $2, $3) RETURNING quantity`,
		item.Account(), item.Ref(), c.Note).Scan(&receive.Quantity)
	if errors.Is(err, pgx.ErrNoRows) {
		return domain.Refuse("not_expected")
	} else if err != nil {
		return err
	}
	return item.Run(receive)
}
