package pgstore

import (
	"context"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/jackc/pgx/v5"

	"github.com/onceward/onceward/pkg/domain"
	"github.com/onceward/onceward/pkg/envelope"
	"github.com/onceward/onceward/pkg/exec"
)

// A CardReport is an open card with the command that awaits it.
type CardReport struct {
	exec.Card
	Account  string `json:"account_id"`
	Stream   string `json:"stream"`
	Revision int64  `json:"revision"`
	Key      string `json:"idempotency_key"`
	Type     string `json:"type"`
}

// An UnknownReport is an external call whose outcome is not known.
type UnknownReport struct {
	AttemptID envelope.ID   `json:"attempt_id"`
	Account   string        `json:"account_id"`
	Stream    string        `json:"stream"`
	Key       string        `json:"idempotency_key"`
	Type      string        `json:"type"`
	CallKey   envelope.ID   `json:"call_key"` // what the other system got as its idempotency key
	Since     envelope.Time `json:"since"`
	Error     string        `json:"error"`
}

const (
	listCards = `SELECT ` + entryColumns + `, h.stream, h.key, h.type FROM @.held h
		JOIN @.journal j ON (j.account_id, j.idempotency_key, j.internal) = (h.account_id, 'card/' || h.id, true)
		WHERE h.told = 'awaiting_confirmation' AND h.kind = 'carded' ORDER BY h.since, h.id LIMIT $1`
	listTimers = `SELECT ` + heldColumns + ` FROM @.held h WHERE due_at IS NOT NULL AND kind IN ('timer', 'rule') ORDER BY due_at LIMIT $1`

	isUnknown      = ` h.kind = 'calling' AND h.told = 'outcome_unknown' AND h.resolution IS NULL `
	listUnknown    = `SELECT ` + heldColumns + ` FROM @.held h WHERE` + isUnknown + `ORDER BY h.since, h.id LIMIT $1`
	resolveUnknown = `WITH changed AS (UPDATE @.held h SET resolution = $2, due_at = $3, token = token + 1 WHERE h.awaits = $1 AND` + isUnknown + `RETURNING account_id, key)`
)

// Cards calls each for the open cards, oldest first.
func (s *Store) Cards(ctx context.Context, limit int, each func(CardReport) error) error {
	rows, _ := s.pool.Query(ctx, s.sql(listCards), limit)
	return forEach(rows, func(row pgx.CollectableRow) (report CardReport, err error) {
		entry, err := scanEntryAnd(row, &report.Stream, &report.Key, &report.Type)
		if err == nil {
			report.Card, report.Account, report.Revision = *entry.Detail.Card, entry.Key.Account, entry.Revision
			report.Questions = nil
		}
		return report, err
	}, each)
}

// Unknown calls each for the calls whose outcome is not known, oldest first.
func (s *Store) Unknown(ctx context.Context, limit int, each func(UnknownReport) error) error {
	rows, _ := s.pool.Query(ctx, s.sql(listUnknown), limit)
	return forEach(rows, scanHeld, func(h *exec.Held) error {
		key := exec.Name{Account: h.Account, Name: h.Key, Internal: h.Record.Source.Topic == ""}
		return each(UnknownReport{h.Awaits, h.Account, h.Stream, h.Key, h.Type, key.CommandID(), envelope.At(h.Since), h.Error})
	})
}

// A TimerReport is a timer or a clock rule.
type TimerReport struct {
	Due             envelope.Time
	Account, Stream string
	Key, Type       string
	Rule            bool
}

// Timers returns the timers and clock rules that are due next.
func (s *Store) Timers(ctx context.Context, limit int) ([]TimerReport, error) {
	rows, err := query(ctx, s, scanHeld, listTimers, limit)
	return column(rows, func(h *exec.Held) TimerReport {
		return TimerReport{envelope.At(h.Due), h.Account, h.Stream, h.Key, h.Type, h.Kind == exec.Rule}
	}), err
}

// Resolve records an operator's answer to an unknown outcome, which a running processor then
// settles. It returns ErrNotFound unless the attempt is unknown and not yet resolved.
func (s *Store) Resolve(ctx context.Context, attempt envelope.ID, answer domain.Answer) error {
	resolution, err := json.Marshal(answer.Storable())
	if err != nil {
		return err
	}
	detail := fmt.Sprintf("attempt %s as %s", attempt, answer.Status)
	changed, err := s.change(ctx, Operator{answer.By, answer.Why}, "unknown resolve", detail, resolveUnknown, nullableID(attempt), resolution, time.Now())
	if err == nil && changed == 0 {
		return ErrNotFound
	}
	return err
}

// LostCalls returns the keys of those published calls that the journal does not know to have been made.
func (s *Store) LostCalls(ctx context.Context, notices []exec.CallNotice) (lost []exec.Name, err error) {
	var q exec.Query
	known := map[exec.Name]bool{}
	for _, notice := range notices {
		q.Keys = append(q.Keys, notice.Command(), exec.LostCallKey(notice.Command()))
	}
	snapshot, err := s.Load(ctx, q)
	for _, e := range snapshot.Entries {
		known[e.Key] = e.Status.Final() || e.Detail != nil && e.Detail.Call != nil && e.Detail.Call.Open
	}
	for _, notice := range notices {
		if key := notice.Command(); !known[key] && !known[exec.LostCallKey(key)] {
			lost, known[key] = append(lost, key), true
		}
	}
	return lost, err
}

// MarkLostCalls makes sure that the commands with these keys become unknown instead of being called.
func (s *Store) MarkLostCalls(ctx context.Context, keys []exec.Name) error {
	bundle := &exec.CommitBundle{ID: rand.Int64()}
	for _, key := range keys {
		bundle.NewEntries = append(bundle.NewEntries, &exec.Entry{Key: exec.LostCallKey(key), Type: "lost call", Status: envelope.Committed, At: time.Now()})
	}
	return s.Commit(ctx, bundle)
}
