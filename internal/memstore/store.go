// Package memstore is a store in memory, for tests. It takes no locks: a transaction's reads are
// guarded at commit like any other's.
package memstore

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/onceward/onceward/internal/decision"
	"github.com/onceward/onceward/pkg/envelope"
	"github.com/onceward/onceward/pkg/exec"
	"github.com/onceward/onceward/pkg/receipt"
)

// A Store is safe for concurrent use.
type Store struct {
	mu         sync.Mutex
	positions  map[exec.Partition]exec.Position
	streams    map[exec.Name]exec.Stream
	names      map[int64]exec.Name
	lastID     int64
	entries    map[exec.Name]*exec.Entry
	events     map[int64][]exec.Event
	held       map[envelope.ID]*exec.Held
	vocabulary decision.Vocabulary
	outputs    []envelope.Message
}

// New returns an empty store.
func New() *Store {
	return &Store{
		positions: map[exec.Partition]exec.Position{}, streams: map[exec.Name]exec.Stream{}, names: map[int64]exec.Name{},
		entries: map[exec.Name]*exec.Entry{}, events: map[int64][]exec.Event{}, held: map[envelope.ID]*exec.Held{},
		vocabulary: decision.Vocabulary{},
	}
}

// Capabilities implements exec.Capable.
func (s *Store) Capabilities() []string { return []string{receipt.Capability} }

// Take raises a partition's epoch.
func (s *Store) Take(p exec.Partition) exec.Position {
	s.mu.Lock()
	defer s.mu.Unlock()
	position, known := s.positions[p]
	if !known {
		position = exec.Position{Partition: p, LeaderEpoch: -1}
	}
	position.Epoch++
	s.positions[p] = position
	return position
}

// Announce adds to what running instances understand.
func (s *Store) Announce(_ context.Context, vocabulary decision.Vocabulary) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	maps.Copy(s.vocabulary, vocabulary)
	return nil
}

// Positions implements exec.Store.
func (s *Store) Positions(_ context.Context, partitions []exec.Partition) (positions []exec.Position, _ error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, p := range partitions {
		if position, known := s.positions[p]; known {
			positions = append(positions, position)
		}
	}
	return positions, nil
}

// Load implements exec.Reader.
func (s *Store) Load(_ context.Context, q exec.Query) (snapshot exec.Snapshot, _ error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, name := range q.Streams {
		stream, exists := s.streams[name]
		if !exists {
			s.lastID++
			stream = exec.Stream{Name: name, ID: s.lastID}
		}
		snapshot.Streams = append(snapshot.Streams, stream)
	}
	for _, key := range q.Keys {
		if entry := s.entries[key]; entry != nil {
			snapshot.Entries = append(snapshot.Entries, entry)
		}
	}
	for _, id := range q.Held {
		if row := s.held[id]; row != nil {
			snapshot.Held = append(snapshot.Held, new(*row))
		}
	}
	if q.Vocabulary {
		snapshot.Vocabulary = maps.Clone(s.vocabulary)
	}
	return snapshot, nil
}

// History implements exec.Reader.
func (s *Store) History(_ context.Context, streamID, upTo int64, each func(*exec.Event) error) error {
	s.mu.Lock()
	events := s.events[streamID]
	s.mu.Unlock()
	for _, e := range events {
		if e.Revision > upTo {
			break
		}
		if err := each(&e); err != nil {
			return err
		}
	}
	return nil
}

// Due implements exec.Store.
func (s *Store) Due(_ context.Context, q exec.DueQuery) (due []exec.Due, _ error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	partitions := int32(1)
	for p := range s.positions {
		if p.Topic == q.Topic {
			partitions = max(partitions, p.Number+1)
		}
	}
	rows := s.sortedHeld()
	add := func(row *exec.Held) {
		if len(due) < q.Rows && q.Bytes > 0 && !slices.Contains(q.Except, row.ID) {
			due, q.Bytes = append(due, exec.Due{Held: row, Partition: row.Home % partitions}), q.Bytes-len(row.Record.Value)
		}
	}
	for _, row := range rows {
		if !row.Due.IsZero() && !row.Due.After(q.Now) && !slices.Contains(q.ExceptKinds, row.Kind) && slices.Contains(q.Partitions, row.Home%partitions) {
			add(row)
		}
	}
	for _, head := range due {
		for _, row := range rows {
			if !head.LeadsQueue() || !row.InQueue() || !row.Due.IsZero() ||
				row.Account != head.Account || row.Stream != head.Stream || row.Position <= head.Position {
				continue
			}
			if row.Kind == exec.Calling {
				break
			}
			add(row)
		}
	}
	return due, nil
}

func (s *Store) sortedHeld() (rows []*exec.Held) {
	for _, row := range s.held {
		rows = append(rows, new(*row))
	}
	slices.SortFunc(rows, func(a, b *exec.Held) int {
		return cmp.Or(a.Due.Compare(b.Due), cmp.Compare(a.Position, b.Position), cmp.Compare(a.Key, b.Key))
	})
	return rows
}

// Published implements exec.Store. Here a commit is its own publication.
func (s *Store) Published(context.Context, int64, exec.Name) (bool, error) { return true, nil }

// Held returns copies of all held inputs, by due time.
func (s *Store) Held() []*exec.Held {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.sortedHeld()
}

// Operate changes a held input as an operator does, and makes it due.
func (s *Store) Operate(id envelope.ID, now time.Time, change func(*exec.Held)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	row := s.held[id]
	change(row)
	row.Due = now
	row.Token++
}

// Entries returns the whole journal.
func (s *Store) Entries() []*exec.Entry {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Collect(maps.Values(s.entries))
}

// Outputs returns all that has been published, in order.
func (s *Store) Outputs() []envelope.Message {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clip(s.outputs)
}
