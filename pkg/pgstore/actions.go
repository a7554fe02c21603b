package pgstore

import (
	"context"
	"fmt"
	"time"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/jackc/pgx/v5"

	"github.com/onceward/onceward/pkg/envelope"
)

// An Operator is who changes something by hand, and why. Every such change is recorded in its own transaction.
type Operator struct{ By, Why string }

// An Action is something that an operator has done.
type Action struct {
	At           envelope.Time  `json:"at"`
	By           string         `json:"by"`
	DatabaseUser string         `json:"database_user"`
	Action       string         `json:"action"`
	Detail       string         `json:"detail,omitzero"`
	Why          string         `json:"why,omitzero"`
	Records      int64          `json:"records"`
	Keys         jsontext.Value `json:"keys,omitzero"`
}

const (
	intoActions   = `INSERT INTO @.onceward_actions (operator, reason, action, detail, records, keys) `
	recordChanged = intoActions + `SELECT a[1], a[2], a[3], a[4], records, keys FROM CAST($%d AS text[]) a,
		(SELECT count(*) AS records, jsonb_agg(jsonb_build_object('account_id', account_id, 'key', key)) AS keys FROM changed) c WHERE records > 0 RETURNING records`
	recordAction = intoActions + `SELECT a[1], a[2], a[3], a[4], 0, '[]' FROM CAST($1 AS text[]) a`

	actionColumns = `done_at, operator, database_user, action, detail, reason, records`
	listActions   = `SELECT ` + actionColumns + `, CASE WHEN $2 THEN keys END FROM @.onceward_actions WHERE done_at >= coalesce($1, done_at) ORDER BY id`
	actionsOnKey  = `SELECT ` + actionColumns + `, NULL::jsonb FROM @.onceward_actions
		WHERE keys @> jsonb_build_array(jsonb_build_object('account_id', $1::text, 'key', $2::text)) ORDER BY id DESC LIMIT 20`
)

func (o Operator) values(action, detail string) []string {
	const limit = 4096
	return []string{envelope.Clip(o.By, limit), envelope.Clip(o.Why, limit), action, envelope.Clip(detail, limit)}
}

func (b *batch) record(o Operator, action, detail string) {
	b.add(recordAction, o.values(action, detail))
}

// change records an action together with what it does, and returns to how many rows. That is a WITH
// clause whose query "changed" gives their account_id and key.
func (s *Store) change(ctx context.Context, o Operator, action, detail, with string, args ...any) (int64, error) {
	var counts []int64
	err := s.transact(ctx, func(b *batch) {
		b.Queue(usualPlans)
		collect(b, &counts, pgx.RowTo[int64], with+" "+fmt.Sprintf(recordChanged, len(args)+1), append(args, o.values(action, detail))...)
	})
	if err != nil || len(counts) == 0 {
		return 0, err
	}
	return counts[0], nil
}

func scanAction(row pgx.CollectableRow) (a Action, err error) {
	var at time.Time
	if err = row.Scan(&at, &a.By, &a.DatabaseUser, &a.Action, &a.Detail, &a.Why, &a.Records, (*[]byte)(&a.Keys)); err == nil {
		a.At = envelope.At(at)
	}
	return a, err
}

// Actions calls each for what operators have done since a time, oldest first.
func (s *Store) Actions(ctx context.Context, since time.Time, withKeys bool, each func(Action) error) error {
	rows, _ := s.pool.Query(ctx, s.sql(listActions), nullableTime(since), withKeys)
	return forEach(rows, scanAction, each)
}
