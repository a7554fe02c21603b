package memstore

import (
	"context"
	"slices"

	"github.com/onceward/onceward/pkg/envelope"
	"github.com/onceward/onceward/pkg/exec"
)

// Begin implements exec.Store.
func (s *Store) Begin(context.Context) (exec.Tx, error) { return tx{s}, nil }

type tx struct{ *Store }

func (tx) Rollback() {}

func (tx) Lend(ctx context.Context, run func(context.Context) error) (verdict, err error) {
	return run(ctx), nil
}

// Commit implements exec.Store.
func (s *Store) Commit(ctx context.Context, b *exec.CommitBundle) error {
	if b.After != nil {
		if err := b.After(ctx); err != nil {
			return err
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := s.check(b); err != nil {
		return err
	}
	for _, f := range b.Fences {
		if f.To > 0 {
			s.positions[f.Partition] = exec.Position{Partition: f.Partition, Epoch: f.Epoch, Next: f.To, LeaderEpoch: f.LeaderEpoch}
		}
	}
	for _, stream := range b.Streams {
		s.streams[stream.Name], s.names[stream.ID] = stream, stream.Name
	}
	for _, key := range b.FreedKeys {
		delete(s.entries, key)
	}
	for _, entry := range slices.Concat(b.NewEntries, b.ChangedEntries) {
		s.entries[entry.Key] = entry
	}
	for _, e := range b.Events {
		s.events[e.StreamID] = append(s.events[e.StreamID], e)
	}
	s.writeHeld(b)
	return envelope.ReadMessages(slices.Clone(b.Outputs), func(m envelope.Message) { s.outputs = append(s.outputs, m) })
}

func (s *Store) check(b *exec.CommitBundle) error {
	if slices.ContainsFunc(b.Fences, func(f exec.Fence) bool {
		stored := s.positions[f.Partition]
		return stored.Epoch != f.Epoch || f.To > 0 && stored.Next != f.From
	}) {
		return exec.ErrFenced
	}
	if slices.ContainsFunc(b.Streams, func(w exec.Stream) bool { return s.streams[w.Name].Version != w.Version-1 }) ||
		slices.ContainsFunc(b.StreamGuards, func(g exec.Guard[int64]) bool { return s.streams[s.names[g.ID]].Version != g.Seen }) ||
		slices.ContainsFunc(b.HeldGuards, func(g exec.Guard[envelope.ID]) bool { return s.held[g.ID] == nil || s.held[g.ID].Token != g.Seen }) ||
		slices.ContainsFunc(b.NewEntries, func(e *exec.Entry) bool { return s.entries[e.Key] != nil }) {
		return exec.ErrConflict
	}
	return nil
}

func (s *Store) writeHeld(b *exec.CommitBundle) {
	for _, id := range b.DeleteHeld {
		delete(s.held, id)
	}
	for _, put := range b.PutHeld {
		row := *put
		if old := s.held[row.ID]; old != nil && old.Awaits == row.Awaits {
			row.Resolution = old.Resolution
		}
		s.held[row.ID] = &row
	}
	if len(b.WakeHeads)+len(b.WakeAwaits) == 0 {
		return
	}
	for _, row := range s.held {
		if slices.Contains(b.WakeAwaits, row.Awaits) || row.InQueue() && slices.ContainsFunc(b.WakeHeads, func(q exec.Stream) bool {
			return q.Account == row.Account && q.Name.Name == row.Stream && q.Head == row.Position
		}) {
			row.Due = b.At
		}
	}
}
