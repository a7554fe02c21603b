package main

import (
	"context"
	"errors"

	"github.com/jackc/pgx/v5"
	"github.com/twmb/franz-go/pkg/kgo"
)

const relayRows = 10000 // most outbox rows in one Kafka transaction

// relay publishes the outbox until wake is closed and the outbox is empty. There is one writer, so
// ids commit in order and a cursor can skip the deleted rows that are still in the index.
func relay(ctx context.Context, db *pgx.Conn, producer *kgo.Client, wake <-chan struct{}) error {
	var published int64
	for {
		var last int64
		rows, _ := db.Query(ctx, `SELECT id, topic, key, value FROM outbox WHERE id > $1 ORDER BY id LIMIT $2`,
			published, relayRows)
		records, err := pgx.CollectRows(rows, func(row pgx.CollectableRow) (*kgo.Record, error) {
			r := new(kgo.Record)
			return r, row.Scan(&last, &r.Topic, &r.Key, &r.Value)
		})
		if err != nil {
			return err
		}
		if len(records) == 0 {
			if _, open := <-wake; !open {
				return nil
			}
			continue
		}
		if err := producer.BeginTransaction(); err != nil {
			return err
		}
		first := kgo.AbortingFirstErrPromise(producer)
		for _, r := range records {
			producer.Produce(ctx, r, first.Promise())
		}
		if err := errors.Join(producer.Flush(ctx), first.Err()); err != nil { // Flush cuts the linger short
			return err
		}
		if err := producer.EndTransaction(ctx, kgo.TryCommit); err != nil {
			return err
		}
		if _, err := db.Exec(ctx, `DELETE FROM outbox WHERE id > $1 AND id <= $2`, published, last); err != nil {
			return err
		}
		published = last
	}
}
