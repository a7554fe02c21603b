package exec

import (
	"fmt"

	"github.com/go-json-experiment/json"

	"github.com/onceward/onceward/internal/decision"
)

// A query gathers what a draft has to load.
type query struct {
	Query
	draft *draft
}

func (q *query) stream(name Name) {
	d := q.draft
	s := d.cache.streams[name]
	switch {
	case name.Name == "" || s != nil && (d.tx == nil || s.drafts.loaded == d.number):
		return
	case s == nil:
		s = d.cache.add(name)
	}
	s.drafts.loaded = d.number
	q.Streams = append(q.Streams, name)
}

func (d *draft) load(q Query) {
	if d.err != nil || len(q.Streams)+len(q.Keys)+len(q.Held) == 0 && !q.Vocabulary {
		return
	}
	defer d.running.Store(d.running.Swap(nil)) // waiting for the store is not a handler's hang
	var snapshot Snapshot
	if snapshot, d.err = d.reader.Load(d.ctx, q); d.err != nil {
		return
	}
	for _, row := range snapshot.Streams {
		s := d.cache.streams[row.Name]
		if s.Version == row.Version && s.ID == row.ID {
			continue
		}
		d.stale = d.stale || s.Version > 0
		s.Stream, s.decoded = row, nil
		d.cache.weigh(s)
	}
	for _, entry := range snapshot.Entries {
		d.loaded[entry.Key] = entry
	}
	d.noteHeld(q.Held, snapshot.Held)
	if q.Vocabulary {
		d.vocabulary = snapshot.Vocabulary
	}
}

// stream returns a stream, loading it if no input declared it, and guards it.
func (d *draft) stream(name Name) *stream {
	s := d.cache.streams[name]
	if s == nil || d.tx != nil && s.drafts.loaded != d.number {
		q := query{draft: d}
		q.stream(name)
		d.load(q.Query)
		d.trips++
		s = d.cache.streams[name]
	}
	if s.drafts.read != d.number {
		s.drafts.read = d.number
		d.streams = append(d.streams, s)
		if d.tx != nil && s.drafts.declared != d.number {
			d.learned, d.current.learned = true, append(d.current.learned, name)
		}
	}
	return s
}

// Open implements decision.World.
func (d *draft) Open(account, name string, kind *decision.Kind) (*decision.Base, error) {
	s := d.stream(Name{Account: account, Name: name})
	if d.err != nil {
		return nil, d.err
	}
	return d.open(s, kind)
}

func (d *draft) open(s *stream, kind *decision.Kind) (*decision.Base, error) {
	name := s.Name.Name
	if s.base.Revision, s.base.Completed = s.Revision, s.Completed; kind == nil {
		return &s.base, nil
	}
	if s.appended && s.decoded != kind {
		return nil, decision.WrongKind(name, s.decoded.Name, kind)
	}
	if s.Kind != "" && s.Kind != kind.Name {
		return nil, decision.WrongKind(name, s.Kind, kind)
	}
	if s.decoded != kind {
		state, err := d.stateOf(s, kind)
		if err != nil {
			return nil, fmt.Errorf("the state of %s: %w", name, err)
		}
		s.base.State, s.decoded = state, kind
	}
	return &s.base, nil
}

// stateOf decodes the snapshot, or rebuilds one that an older domain wrote from the events.
func (d *draft) stateOf(s *stream, kind *decision.Kind) (decision.State, error) {
	switch {
	case s.Kind == "":
		return kind.New(), nil
	case s.StateVersion > kind.Version:
		return nil, fmt.Errorf("version %d: %w", s.StateVersion, decision.ErrNewer)
	case s.StateVersion == kind.Version && s.StateLayout == kind.Layout:
		if state, err := kind.Decode(s.State); err == nil {
			return state, nil
		}
	}
	state := kind.New()
	defer d.running.Store(d.running.Swap(nil))
	var unfit error
	err := d.reader.History(d.ctx, s.ID, s.Revision, func(e *Event) error {
		unfit = d.config.Catalog.Replay(state, e.Type, e.Version, e.Payload)
		return unfit
	})
	if unfit == nil {
		d.err = err
	}
	return state, err
}

// Holder implements decision.World.
func (d *draft) Holder(account, claim string) (string, error) {
	s := d.stream(Name{Account: account, Name: claim, Internal: true})
	if d.err != nil {
		return "", d.err
	}
	return s.holder()
}

func (s *stream) holder() (holder string, err error) {
	if s.State != nil {
		err = json.Unmarshal(s.State, &holder)
	}
	return holder, err
}
