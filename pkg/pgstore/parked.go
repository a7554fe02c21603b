package pgstore

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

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

// A Scope narrows a choice of records. A zero field picks all.
type Scope struct {
	Account, Type string
	Since, Until  time.Time
}

// describe names a scope and further pairs of a name and a value, for the record of actions.
func describe(s Scope, further ...string) (text string) {
	own := []string{"account", s.Account, "type", s.Type, "since", string(envelope.At(s.Since)), "until", string(envelope.At(s.Until))}
	for pair := range slices.Chunk(append(own, further...), 2) {
		if pair[1] != "" {
			text += fmt.Sprintf(", %s %s", pair[0], pair[1])
		}
	}
	return cmp.Or(strings.TrimPrefix(text, ", "), "all")
}

// A Filter picks parked inputs. A zero field picks all.
type Filter struct {
	Scope
	IDs         []envelope.ID
	Key, Stream string
	For         Change // only those that this applies to
}

// A Change is what an operator can do to parked inputs.
type Change string

const (
	// Retry makes inputs that failed due now, in the order of their arrival. Those behind them follow.
	Retry Change = "retry"
	// Discard has a running processor free the inputs' keys and answer their senders. It does not apply
	// to a call that may have been made.
	Discard Change = "discard"
)

const (
	// The parked are those that failed, and those that are queued behind them.
	isParked = `h.told = 'parked' AND h.kind IN ('queued', 'calling', 'occurrence', 'timer')`

	parkedFilter = isParked + ` AND (cardinality($1::uuid[]) = 0 OR h.id = ANY($1))
		AND $2 IN ('', h.account_id) AND $3 IN ('', h.type) AND h.since >= coalesce($4, h.since) AND h.since <= coalesce($5, h.since)
		AND CASE $6::text WHEN 'retry' THEN h.error <> '' AND NOT h.discard WHEN 'discard' THEN h.awaits IS NULL ELSE true END
		AND $7 IN ('', h.key) AND $8 IN ('', h.stream)`
	listParked = `SELECT ` + heldColumns + ` FROM @.held h WHERE ` + parkedFilter + ` ORDER BY h.account_id, h.stream, h.position, h.since LIMIT $9`
	// A discard's new token makes a bundle that has already read the row decide again.
	changeParked = `WITH chosen AS (
			SELECT id, row_number() OVER (ORDER BY since DESC, source_offset DESC) AS earlier FROM @.held h WHERE ` + parkedFilter + `),
		changed AS (
			UPDATE @.held h SET due_at = $9::timestamptz - earlier * interval '1 microsecond', discard = discard OR $6 = 'discard', token = token + ($6 = 'discard')::int
			FROM chosen WHERE h.id = chosen.id AND ` + parkedFilter + ` RETURNING h.account_id, h.key)`
)

func (f Filter) values() []any {
	return []any{column(f.IDs, nullableID), f.Account, f.Type, nullableTime(f.Since), nullableTime(f.Until), string(f.For), f.Key, f.Stream}
}

// Parked calls each for the parked inputs, every stream's in the order of its queue.
func (s *Store) Parked(ctx context.Context, filter Filter, limit int, each func(HeldReport) error) error {
	rows, _ := s.pool.Query(ctx, s.sql(listParked), append(filter.values(), limit)...)
	return forEach(rows, scanHeld, func(h *exec.Held) error { return each(reportHeld(h)) })
}

// ChangeParked does what the filter is for, and returns to how many.
func (s *Store) ChangeParked(ctx context.Context, filter Filter, by Operator) (int64, error) {
	ids := strings.Join(column(filter.IDs, envelope.ID.String), " ")
	detail := describe(filter.Scope, "key", filter.Key, "stream", filter.Stream, "ids", ids)
	return s.change(ctx, by, "parked "+string(filter.For), detail, changeParked, append(filter.values(), time.Now())...)
}
