package service

import (
	"context"
	"errors"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/twmb/franz-go/pkg/kgo"
)

const (
	relayRows  = 10000                 // most outbox rows in one Kafka transaction
	relayPause = 50 * time.Millisecond // lets the rows of many small transactions gather
)

// relay publishes the outbox until wake is closed and the outbox is empty. With one writer, ids
// commit in order and a cursor can skip the deleted rows that are still in the index. With many, a
// lower id may commit later, so each round starts from the beginning.
func relay(ctx context.Context, db *pgx.Conn, producer *kgo.Client, wake <-chan struct{}, manyWriters bool) error {
	var published int64
	var ids []int64
	for {
		if ids = ids[:0]; manyWriters {
			time.Sleep(relayPause)
		}
		var last int64
		rows, _ := db.Query(ctx, `SELECT id, topic, key, value FROM outbox WHERE id > $1 ORDER BY id LIMIT $2`,
			published, relayRows)
		records, err := pgx.CollectRows(rows, func(row pgx.CollectableRow) (*kgo.Record, error) {
			r := new(kgo.Record)
			err := row.Scan(&last, &r.Topic, &r.Key, &r.Value)
			if manyWriters {
				ids = append(ids, last)
			}
			return r, err
		})
		if err != nil {
			return err
		}
		if len(records) == 0 {
			var again <-chan time.Time // an engine's workers do not wake the relay
			if manyWriters {
				again = time.After(time.Millisecond)
			}
			select {
			case _, open := <-wake:
				if !open {
					return nil
				}
			case <-again:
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
		if manyWriters {
			_, err = db.Exec(ctx, `DELETE FROM outbox WHERE id = ANY($1)`, ids)
		} else {
			_, err = db.Exec(ctx, `DELETE FROM outbox WHERE id > $1 AND id <= $2`, published, last)
			published = last
		}
		if err != nil {
			return err
		}
	}
}
