package pgstore

import (
	"context"

	"github.com/jackc/pgx/v5"
)

const (
	putMark    = `INSERT INTO @.marks (id, inputs) VALUES ($1, $2) ON CONFLICT (id) DO UPDATE SET inputs = excluded.inputs`
	deleteMark = `DELETE FROM @.marks WHERE id = $1`
	readMarks  = `WITH old AS (DELETE FROM @.marks WHERE made_at < now() - interval '1 day')
		SELECT inputs FROM @.marks ORDER BY made_at DESC LIMIT 100`
)

// Mark implements exec.MarkStore.
func (s *Store) Mark(ctx context.Context, id int64, inputs []int64) error {
	b := s.newBatch()
	if len(inputs) > 0 {
		b.add(putMark, id, inputs)
	} else {
		b.add(deleteMark, id)
	}
	return b.send(ctx, s.pool)
}

// Marks implements exec.MarkStore.
func (s *Store) Marks(ctx context.Context) ([][]int64, error) {
	return query(ctx, s, pgx.RowTo[[]int64], readMarks)
}
