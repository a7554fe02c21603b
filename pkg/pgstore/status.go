package pgstore

import (
	"context"

	"github.com/jackc/pgx/v5"

	"github.com/onceward/onceward/pkg/exec"
)

// Status is how a deployment stands.
type Status struct {
	// The store leaves the lag out, and so does a deployment that cannot reach Kafka.
	Lag        *int64           `json:"lag,omitzero"`
	LagByTopic map[string]int64 `json:"lag_by_topic,omitzero"`
	LagError   string           `json:"lag_error,omitzero"`

	Passed      int64    `json:"offsets_passed"` // over all input partitions
	OutboxAge   float64  `json:"outbox_age_seconds"`
	OutboxBytes int64    `json:"outbox_bytes"`
	Retrying    int64    `json:"parked_retrying"`
	Quarantined int64    `json:"parked_quarantined"`
	Waiting     int64    `json:"parked_waiting"`
	Unknown     int64    `json:"unknown"`
	Cards       int64    `json:"cards"`
	DeadLetters int64    `json:"dead_letters"`
	Halted      []string `json:"halted"`
}

// Parked returns how many records are parked, in any state.
func (s Status) Parked() int64 { return s.Retrying + s.Quarantined + s.Waiting }

const (
	haltCauses = `SELECT format('the deployment is halted: %s', halted) FROM @.relay WHERE halted <> ''
		UNION ALL SELECT format('partition %s of %s is halted: %s', partition, topic, halted) FROM @.partitions WHERE halted <> ''`

	readStatus = `SELECT (SELECT coalesce(sum(next_offset), 0)::bigint FROM @.partitions), outbox.*, held.*,
			(SELECT count(*) FROM @.dead_letters WHERE ` + isOpen + `), ARRAY(` + haltCauses + `)
		FROM (SELECT greatest(0, round(extract(epoch FROM clock_timestamp() - min(created_at)), 3))::float8, coalesce(sum(size), 0) FROM @.outbox) outbox,
			(SELECT count(*) FILTER (WHERE ` + isParked + ` AND h.error <> '' AND h.due_at IS NOT NULL),
				count(*) FILTER (WHERE ` + isParked + ` AND h.error <> '' AND h.due_at IS NULL AND h.failures >= $1),
				count(*) FILTER (WHERE ` + isParked + `), count(*) FILTER (WHERE ` + isUnknown + `), count(*) FILTER (WHERE h.kind = 'carded')
			FROM @.held h WHERE told <> '') held`
)

// Status reads how the deployment stands, from one snapshot.
func (s *Store) Status(ctx context.Context) (Status, error) {
	return one(lookUp(ctx, s, func(row pgx.CollectableRow) (st Status, err error) {
		var parked int64
		err = row.Scan(&st.Passed, &st.OutboxAge, &st.OutboxBytes, &st.Retrying, &st.Quarantined, &parked, &st.Unknown, &st.Cards, &st.DeadLetters, &st.Halted)
		st.Waiting = parked - st.Retrying - st.Quarantined
		return st, err
	}, readStatus, exec.MaxFailures))
}
