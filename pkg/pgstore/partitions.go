package pgstore

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/onceward/onceward/pkg/exec"
)

// A Partition is all that is stored of an input partition.
type Partition struct {
	exec.Position
	TopicID [16]byte
	Halted  string // the cause, if it is halted
}

const (
	partitionColumns = `p.topic, p.partition, p.epoch, p.next_offset, p.leader_epoch, p.topic_id, p.halted`

	takePartition = `INSERT INTO @.partitions AS p (topic, partition, topic_id, epoch, next_offset, leader_epoch) VALUES ($1, $2, $3, 1, $4, -1)
		ON CONFLICT (topic, partition) DO UPDATE SET epoch = p.epoch + 1 RETURNING ` + partitionColumns
	lockPartition   = `SELECT ` + partitionColumns + ` FROM @.partitions p WHERE topic = $1 AND partition = $2 FOR UPDATE`
	readPartitions  = `SELECT ` + partitionColumns + ` FROM @.partitions p ORDER BY topic, partition`
	haltPartition   = `UPDATE @.partitions SET halted = $4 WHERE topic = $1 AND partition = $2 AND epoch = $3`
	resumePartition = `UPDATE @.partitions SET halted = '', topic_id = $3, next_offset = $4, leader_epoch = -1, epoch = epoch + 1
		WHERE topic = $1 AND partition = $2 AND halted <> ''`
)

func scanPartition(row pgx.CollectableRow) (p Partition, err error) {
	err = row.Scan(&p.Topic, &p.Number, &p.Epoch, &p.Next, &p.LeaderEpoch, &p.TopicID, &p.Halted)
	return p, err
}

func comparePartitions(a, b exec.Partition) int {
	return cmp.Or(strings.Compare(a.Topic, b.Topic), cmp.Compare(a.Number, b.Number))
}

// Take raises the epochs of partitions, which fences their last owners, and returns them as they
// are stored. One that is new starts with the topic id and the offset given.
func (s *Store) Take(ctx context.Context, wanted []Partition) (taken []Partition, err error) {
	err = s.transact(ctx, func(b *batch) {
		for _, p := range sorted(wanted, func(a, b *Partition) int { return comparePartitions(a.Partition, b.Partition) }) {
			collect(b, &taken, scanPartition, takePartition, p.Topic, p.Number, p.TopicID, p.Next)
		}
	})
	return taken, err
}

// Positions implements exec.Store.
func (s *Store) Positions(ctx context.Context, partitions []exec.Partition) ([]exec.Position, error) {
	var stored []Partition
	err := s.transact(ctx, func(b *batch) {
		for _, p := range slices.SortedFunc(slices.Values(partitions), comparePartitions) {
			collect(b, &stored, scanPartition, lockPartition, p.Topic, p.Number)
		}
	})
	return column(stored, func(p Partition) exec.Position { return p.Position }), err
}

// Partitions returns every partition that has ever been taken.
func (s *Store) Partitions(ctx context.Context) ([]Partition, error) {
	return query(ctx, s, scanPartition, readPartitions)
}

// HaltPartition records why a partition cannot go on.
func (s *Store) HaltPartition(ctx context.Context, lease *exec.Lease, cause string) error {
	return s.transact(ctx, func(b *batch) { b.add(haltPartition, lease.Topic, lease.Number, lease.Epoch, cause) })
}

// ResumePartition lets a halted partition go on from another topic id and offset. Its owner finds
// itself fenced, and takes it again.
func (s *Store) ResumePartition(ctx context.Context, p Partition, by Operator) error {
	return s.transact(ctx, func(b *batch) {
		b.record(by, "resume", fmt.Sprintf("partition %d of %s, at offset %d", p.Number, p.Topic, p.Next))
		b.add(resumePartition, p.Topic, p.Number, p.TopicID, p.Next)
	})
}
