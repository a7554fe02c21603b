package pgstore

import (
	"context"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/onceward/onceward/pkg/envelope"
	"github.com/onceward/onceward/pkg/exec"
)

// A HeldReport is a held input as an operator sees it.
type HeldReport struct {
	ID       envelope.ID     `json:"id"`
	State    string          `json:"state"` // retrying, quarantined, waiting or discarding
	Account  string          `json:"account_id"`
	Stream   string          `json:"stream,omitzero"`
	Key      string          `json:"key"`
	Type     string          `json:"type"`
	Since    envelope.Time   `json:"since"`
	Due      envelope.Time   `json:"due_at,omitzero"`
	Failures int32           `json:"failures"`
	Error    string          `json:"error,omitzero"`
	Source   envelope.Source `json:"source,omitzero"`
}

func reportHeld(h *exec.Held) HeldReport {
	report := HeldReport{
		ID: h.ID, State: "waiting", Account: h.Account, Stream: h.Stream, Key: h.Key, Type: h.Type,
		Since: envelope.At(h.Since), Failures: h.Failures, Error: h.Error, Source: h.Record.Source,
	}
	switch {
	case h.Discard:
		report.State = "discarding"
	case h.Error == "":
	case !h.Due.IsZero():
		report.State, report.Due = "retrying", envelope.At(h.Due)
	case h.Failures >= exec.MaxFailures:
		report.State = "quarantined"
	}
	return report
}

// A Filter picks parked inputs. A zero field picks all.
type Filter struct {
	IDs           []envelope.ID
	Account, Type string
	Since, Until  time.Time
}

// The parked are those that failed, and those that are queued behind them.
const (
	parkedFilter = ` (h.kind IN ('queued', 'calling', 'occurrence', 'timer') AND h.told = 'parked') AND (cardinality($1::uuid[]) = 0 OR h.id = ANY($1))
		AND $2 IN ('', h.account_id) AND $3 IN ('', h.type) AND h.since >= coalesce($4, h.since) AND h.since <= coalesce($5, h.since) `
	listParked  = `SELECT ` + heldColumns + ` FROM @.held h WHERE` + parkedFilter + `ORDER BY h.account_id, h.stream, h.position, h.since`
	retryParked = `UPDATE @.held h SET due_at = $6 WHERE` + parkedFilter + `AND h.error <> ''`
	// The new token makes a bundle that has already read the row decide again.
	discardParked = `UPDATE @.held h SET due_at = $6, discard = true, token = token + 1 WHERE` + parkedFilter +
		`AND h.awaits IS NULL` // a call that may have been made cannot be given up
)

func (f Filter) values() []any {
	return []any{column(f.IDs, nullableID), f.Account, f.Type, nullableTime(f.Since), nullableTime(f.Until)}
}

// Parked calls each for the parked inputs, every stream's in the order of its queue.
func (s *Store) Parked(ctx context.Context, filter Filter, each func(HeldReport) error) error {
	rows, _ := s.pool.Query(ctx, s.sql(listParked), filter.values()...)
	return forEach(rows, scanHeld, func(h *exec.Held) error { return each(reportHeld(h)) })
}

func forEach[T any](rows pgx.Rows, scan pgx.RowToFunc[T], each func(T) error) error {
	defer rows.Close()
	for rows.Next() {
		row, err := scan(rows)
		if err == nil {
			err = each(row)
		}
		if err != nil {
			return err
		}
	}
	return rows.Err()
}

// RetryParked makes inputs that failed due now, and returns how many. Those behind them follow.
func (s *Store) RetryParked(ctx context.Context, filter Filter) (int64, error) {
	return s.changeParked(ctx, retryParked, filter)
}

// DiscardParked marks inputs to be discarded, and returns how many. A running processor then frees
// their keys and answers their senders.
func (s *Store) DiscardParked(ctx context.Context, filter Filter) (int64, error) {
	return s.changeParked(ctx, discardParked, filter)
}

func (s *Store) changeParked(ctx context.Context, statement string, filter Filter) (changed int64, err error) {
	err = s.transact(ctx, func(b *batch) {
		b.add(statement, append(filter.values(), time.Now())...).Exec(func(tag pgconn.CommandTag) error {
			changed = tag.RowsAffected()
			return nil
		})
	})
	return changed, err
}
