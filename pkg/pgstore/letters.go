package pgstore

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/onceward/onceward/pkg/envelope"
	"github.com/onceward/onceward/pkg/exec"
)

// A Letter is a dead letter as an operator sees it.
type Letter struct {
	ID         int64           `json:"id"`
	RecordedAt envelope.Time   `json:"recorded_at"`
	Account    string          `json:"account_id,omitzero"`
	Keys       []string        `json:"keys"`
	Type       string          `json:"type,omitzero"`
	Cause      string          `json:"cause"`
	Message    string          `json:"message"`
	Source     envelope.Source `json:"source"`
	RedrivenAt envelope.Time   `json:"redriven_at,omitzero"`
	Record     envelope.Record `json:"-"`
}

// A LetterFilter picks dead letters that have been neither redriven nor discarded. A zero field picks all.
type LetterFilter struct {
	Scope
	IDs   []int64
	Cause string
}

const (
	insertDeadLetters = `INSERT INTO @.dead_letters (recorded_at, source_partition, source_offset, account_id, type, cause, message, record, keys)
		SELECT $1, * FROM unnest($2::int[], $3::bigint[], $4::text[], $5::text[], $6::text[], $7::text[], $8::bytea[], $9::jsonb[])`

	isOpen        = `redriven_at IS NULL AND discarded_at IS NULL`
	letterColumns = `id, recorded_at, account_id, keys, type, cause, message, source_partition, source_offset, redriven_at, record`
	letterFilter  = ` ` + isOpen + ` AND (coalesce(cardinality($1::bigint[]), 0) = 0 OR id = ANY($1)) AND $2 IN ('', cause) AND $3 IN ('', account_id) AND $4 IN ('', type)
		AND recorded_at >= coalesce($5, recorded_at) AND recorded_at <= coalesce($6, recorded_at) `
	pageOfLetters = `SELECT ` + letterColumns + ` FROM (
		SELECT *, sum(octet_length(record)) OVER (ORDER BY id) - octet_length(record) AS before FROM (
			SELECT * FROM @.dead_letters WHERE` + letterFilter + `AND id > $7 AND id <= $8 ORDER BY id LIMIT $9) page
		) l WHERE before < $10 ORDER BY id`
	lastLetter     = `SELECT coalesce(max(id), 0) FROM @.dead_letters`
	latestLetters  = `SELECT ` + letterColumns + ` FROM @.dead_letters WHERE ` + isOpen + ` ORDER BY id DESC LIMIT $1`
	lettersOfKey   = `SELECT ` + letterColumns + ` FROM @.dead_letters WHERE keys @> to_jsonb(ARRAY[$2::text]) AND account_id IN ($1, '') ORDER BY id DESC LIMIT 5`
	markRedriven   = `WITH changed AS (UPDATE @.dead_letters SET redriven_at = now() WHERE id = ANY($1) RETURNING account_id, keys ->> 0 AS key)`
	discardLetters = `WITH changed AS (UPDATE @.dead_letters SET discarded_at = now() WHERE` + letterFilter + `RETURNING account_id, keys ->> 0 AS key)`

	pageLetters, pageBytes = 10000, 16 << 20
)

func (b *batch) writeDeadLetters(at time.Time, letters []exec.DeadLetter) {
	if len(letters) == 0 {
		return
	}
	b.add(insertDeadLetters, at,
		column(letters, func(l exec.DeadLetter) int32 { return l.Record.Source.Partition }),
		column(letters, func(l exec.DeadLetter) int64 { return l.Record.Source.Offset }),
		column(letters, func(l exec.DeadLetter) string { return l.Account }),
		column(letters, func(l exec.DeadLetter) string { return l.Type }),
		column(letters, func(l exec.DeadLetter) string { return l.Cause.Code }),
		column(letters, func(l exec.DeadLetter) string { return l.Cause.Message }),
		column(letters, func(l exec.DeadLetter) []byte { return storedRecord(&l.Record) }),
		column(letters, func(l exec.DeadLetter) []byte {
			keys, _ := json.Marshal(l.Keys) // they have been clipped
			return keys
		}))
}

func scanLetter(row pgx.CollectableRow) (l Letter, err error) {
	var (
		recorded, redriven pgtype.Timestamptz
		record             []byte
	)
	source := &l.Record.Source
	if err := row.Scan(&l.ID, &recorded, &l.Account, &l.Keys, &l.Type, &l.Cause, &l.Message, &source.Partition, &source.Offset, &redriven, &record); err != nil {
		return l, err
	}
	err = readRecord(record, &l.Record)
	l.RecordedAt, l.RedrivenAt, l.Source = envelope.At(recorded.Time), envelope.At(redriven.Time), *source
	return l, err
}

func (f LetterFilter) values() []any {
	return []any{f.IDs, f.Cause, f.Account, f.Type, nullableTime(f.Since), nullableTime(f.Until)}
}

// DiscardLetters takes dead letters off the list, and returns how many. Their rows stay.
func (s *Store) DiscardLetters(ctx context.Context, f LetterFilter, by Operator) (int64, error) {
	detail := describe(f.Scope, "cause", f.Cause, "ids", strings.Trim(fmt.Sprint(f.IDs), "[]"))
	return s.change(ctx, by, "dead-letters discard", detail, discardLetters, f.values()...)
}

// Letters calls each with pages of dead letters, oldest first. Those that come meanwhile are left out,
// so a redrive ends even if every record comes back.
func (s *Store) Letters(ctx context.Context, f LetterFilter, each func([]Letter) error) error {
	var last int64
	if err := s.pool.QueryRow(ctx, s.sql(lastLetter)).Scan(&last); err != nil {
		return err
	}
	for after := int64(0); ; {
		page, err := query(ctx, s, scanLetter, pageOfLetters, append(f.values(), after, last, pageLetters, pageBytes)...)
		if err != nil || len(page) == 0 {
			return err
		}
		after = page[len(page)-1].ID
		if err := each(page); err != nil {
			return err
		}
	}
}

// LatestLetters returns the newest of those that are open.
func (s *Store) LatestLetters(ctx context.Context, limit int) ([]Letter, error) {
	return query(ctx, s, scanLetter, latestLetters, limit)
}

// MarkRedriven notes that dead letters have been produced again.
func (s *Store) MarkRedriven(ctx context.Context, letters []Letter, f LetterFilter, by Operator) error {
	detail := fmt.Sprintf("%s; ids %d to %d", describe(f.Scope, "cause", f.Cause), letters[0].ID, letters[len(letters)-1].ID)
	_, err := s.change(ctx, by, "dead-letters redrive", detail, markRedriven, column(letters, func(l Letter) int64 { return l.ID }))
	return err
}
