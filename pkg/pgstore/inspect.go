package pgstore

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/jackc/pgx/v5"

	"github.com/onceward/onceward/pkg/envelope"
	"github.com/onceward/onceward/pkg/exec"
)

// ErrNotFound means that there is no such stream, key or held input.
var ErrNotFound = errors.New("not found")

// A StreamReport is a stream as an operator sees it.
type StreamReport struct {
	Revision  int64            `json:"revision"`
	State     jsontext.Value   `json:"state"`
	Completed bool             `json:"completed,omitzero"`
	Blocked   int64            `json:"blocked,omitzero"` // records in its queue
	Events    []envelope.Event `json:"events"`
	Truncated bool             `json:"truncated,omitzero"` // there are earlier events
}

// A KeyReport is the story of one command.
type KeyReport struct {
	envelope.Outcome
	Type          string           `json:"type"`
	Source        envelope.Source  `json:"source,omitzero"`
	RecordedAt    envelope.Time    `json:"recorded_at"`
	Actor         string           `json:"actor,omitzero"`
	CorrelationID string           `json:"correlation_id,omitzero"`
	Attempts      int32            `json:"attempts"`
	Published     bool             `json:"published"`
	Turn          *exec.TurnRecord `json:"turn,omitzero"`
	Call          *exec.CallRecord `json:"call,omitzero"`
	Receipt       string           `json:"receipt,omitzero"`
	Held          *HeldReport      `json:"held,omitzero"`
	Events        []envelope.Event `json:"events"` // of its batch
	Actions       []Action         `json:"actions,omitempty"`
}

// NotSeen is what is known of a key that the journal does not have.
type NotSeen struct {
	Key         string   `json:"idempotency_key"`
	Outcome     string   `json:"outcome"`
	Lag         *int64   `json:"lag,omitzero"` // the store leaves it out
	LagError    string   `json:"lag_error,omitzero"`
	DeadLetters []Letter `json:"dead_letters,omitempty"` // the latest that had it
	Actions     []Action `json:"actions,omitempty"`
}

const (
	findStream = `SELECT ` + streamColumns + ` FROM @.streams s WHERE (account_id, name, internal) = ($1, $2, false)`
	findEntry  = `SELECT ` + entryColumns + `, s.name, NOT EXISTS (SELECT FROM @.outbox WHERE id = j.bundle_id)
		FROM @.journal j JOIN @.streams s ON s.id = j.stream_id WHERE (j.account_id, j.idempotency_key) = ($1, $2) ORDER BY j.internal LIMIT 1`
	findHolder = `SELECT ` + heldColumns + ` FROM @.held h WHERE (account_id, stream, key) = ($1, $2, $3) AND ` + inQueue

	// The streams' index starts with the account, so it is read by skipping from one to the next.
	accountsWith = `WITH RECURSIVE accounts(id) AS (
			SELECT min(account_id) FROM @.streams
			UNION ALL SELECT (SELECT min(account_id) FROM @.streams WHERE account_id > a.id) FROM accounts a WHERE a.id IS NOT NULL)
		SELECT a.id FROM accounts a, LATERAL (SELECT FROM @.streams WHERE (account_id, name, internal) = (a.id, $1, false) LIMIT 1) s
		UNION SELECT account_id FROM @.journal WHERE idempotency_key = $1
		UNION SELECT account_id FROM @.dead_letters WHERE keys @> to_jsonb(ARRAY[$1::text]) ORDER BY 1 LIMIT $2`

	selectWireEvents = `SELECT ` + entryColumns + `, s.name, ` + eventColumns + ` FROM @.events e JOIN @.streams s ON s.id = e.stream_id
		JOIN @.journal j ON (j.account_id, j.idempotency_key, j.internal) = (s.account_id, e.idempotency_key, e.internal) `
	lastEvents   = selectWireEvents + `WHERE e.stream_id = $1 AND e.revision <= $2 ORDER BY e.revision DESC, e.index DESC LIMIT $3`
	eventsWithin = `SELECT count(*) FROM (
		SELECT sum(octet_length(payload::text) + 1024) OVER (ORDER BY revision DESC, index DESC) AS bytes
		FROM @.events WHERE stream_id = $1 AND revision <= $2 ORDER BY revision DESC, index DESC LIMIT $3) latest WHERE bytes <= $4`
	eventsAt = selectWireEvents + `WHERE e.stream_id = $1 AND e.revision = $2 ORDER BY e.index`
)

func scanWireEvent(row pgx.CollectableRow) (envelope.Event, error) {
	var event exec.Event
	cause, err := scanEntryAnd(row, append([]any{&event.Stream}, eventFields(&event)...)...)
	return event.Wire(cause), err
}

func one[T any](rows []T, err error) (row T, _ error) {
	if err == nil && len(rows) == 0 {
		err = ErrNotFound
	}
	if err != nil {
		return row, err
	}
	return rows[0], nil
}

// InspectStream returns a stream with its last events, oldest first, up to about maxBytes of them.
func (s *Store) InspectStream(ctx context.Context, account, name string, events int, maxBytes int64) (*StreamReport, error) {
	stream, err := one(query(ctx, s, scanStream, findStream, account, name))
	if err == nil && stream.Revision == 0 && stream.Head == stream.Tail {
		err = ErrNotFound
	}
	if err != nil {
		return nil, err
	}
	report := &StreamReport{Revision: stream.Revision, State: stream.State, Completed: stream.Completed, Blocked: stream.Tail - stream.Head}
	fit, err := one(query(ctx, s, pgx.RowTo[int], eventsWithin, stream.ID, stream.Revision, events, maxBytes))
	if err != nil {
		return nil, err
	}
	report.Events, err = query(ctx, s, scanWireEvent, lastEvents, stream.ID, stream.Revision, fit)
	slices.Reverse(report.Events)
	report.Truncated = stream.Revision > 0 && (len(report.Events) == 0 || report.Events[0].Revision > 1 || report.Events[0].Index > 0)
	return report, err
}

// InspectKey returns what became of the command with this key.
func (s *Store) InspectKey(ctx context.Context, account, key string) (*KeyReport, error) {
	entry, report, err := s.findEntry(ctx, account, key)
	if err != nil {
		return nil, err
	}
	lead := entry
	if entry.Lead != "" {
		if lead, _, err = s.findEntry(ctx, account, entry.Lead); err != nil {
			return nil, err
		}
	}
	b := s.newBatch()
	for pair := range slices.Chunk(slices.Concat([]int64{lead.StreamID, lead.Revision}, lead.Elsewhere), 2) {
		if lead.Events > 0 {
			collect(b, &report.Events, scanWireEvent, eventsAt, pair[0], pair[1])
		}
	}
	var holders []*exec.Held
	if !report.Final {
		collect(b, &holders, scanHeld, findHolder, account, report.Stream, lead.Key.Name)
	}
	if err := b.send(ctx, s.pool); err != nil {
		return nil, err
	}
	// A batch that appended only to other streams left its own at an earlier batch's revision.
	own := lead.Outcome("").EventIDs
	report.Events = slices.DeleteFunc(report.Events, func(e envelope.Event) bool { return !slices.Contains(own, e.EventID) })
	for _, held := range holders {
		if report.Held = new(reportHeld(held)); report.Call == nil {
			report.Attempts = held.Failures
		}
	}
	report.Actions, err = lookUp(ctx, s, scanAction, actionsOnKey, account, lead.Key.Name)
	return report, err
}

// InspectMissing returns why the journal may not have a key: it was turned away, or discarded.
func (s *Store) InspectMissing(ctx context.Context, account, key string) (*NotSeen, error) {
	letters, lettersErr := lookUp(ctx, s, scanLetter, lettersOfKey, account, key)
	actions, actionsErr := lookUp(ctx, s, scanAction, actionsOnKey, account, key)
	return &NotSeen{Key: key, Outcome: "not_seen", DeadLetters: letters, Actions: actions}, cmp.Or(lettersErr, actionsErr)
}

// AccountsWith returns some of the accounts that have a key, a stream or a dead letter of this name.
func (s *Store) AccountsWith(ctx context.Context, name string, limit int) ([]string, error) {
	return lookUp(ctx, s, pgx.RowTo[string], accountsWith, name, limit)
}

func (s *Store) findEntry(ctx context.Context, account, key string) (*exec.Entry, *KeyReport, error) {
	var stream string
	var published bool
	e, err := one(query(ctx, s, func(row pgx.CollectableRow) (*exec.Entry, error) {
		return scanEntryAnd(row, &stream, &published)
	}, findEntry, account, key))
	if err != nil {
		return nil, nil, err
	}
	report := &KeyReport{
		Outcome: e.Outcome(stream), Type: e.Type, Source: e.Source, RecordedAt: envelope.At(e.At),
		Actor: e.Actor, CorrelationID: e.CorrelationID, Attempts: 1, Published: published,
	}
	if detail := e.Detail; detail != nil {
		report.Turn, report.Call, report.Receipt = detail.Turn, detail.Call, detail.Receipt
		if report.Attempts += detail.Failures; detail.Call != nil {
			report.Attempts = detail.Call.Attempts
		}
	}
	return e, report, nil
}
