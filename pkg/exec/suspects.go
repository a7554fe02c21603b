package exec

import (
	"context"
	"encoding/binary"
	"errors"
	"math/rand/v2"
	"strconv"
	"sync"
	"time"

	"github.com/onceward/onceward/pkg/envelope"
)

const (
	waryFor = 30 * time.Second // after a partition has been taken from an earlier owner
	// One death while an input ran alone may be chance. So many convict it.
	convictAfter = 2
)

// ErrFatal parks an input, at once in quarantine, without running it.
var ErrFatal = errors.New("the process died or hung each time that it ran this input")

// A MarkStore keeps marks where they outlive the process.
type MarkStore interface {
	// Mark stores which inputs are about to run, in place of any mark with this id. None removes it.
	Mark(ctx context.Context, id int64, inputs []int64) error
	// Marks returns all that have not been removed.
	Marks(context.Context) ([][]int64, error)
}

// Suspects finds an input that kills the process, which no recover can catch. For a while after a
// takeover, inputs are marked before they run and unmarked afterwards. Those in a mark that was left
// behind are marked one at a time, and one that leaves its own mark twice is convicted.
//
// A nil *Suspects does nothing.
type Suspects struct {
	Store MarkStore

	mu     sync.Mutex
	until  time.Time
	deaths map[int64]int // of the inputs in marks left behind: how many had that input alone
}

// Alert reads the marks that were left behind, and starts marking.
func (s *Suspects) Alert(ctx context.Context) error {
	marks, err := s.Store.Marks(ctx)
	deaths := map[int64]int{}
	for _, mark := range marks {
		for _, input := range mark {
			if _, known := deaths[input]; !known {
				deaths[input] = 0
			}
		}
		if len(mark) == 1 {
			deaths[mark[0]]++
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.until, s.deaths = time.Now().Add(waryFor), deaths
	return err
}

// Convict makes the next owner park an input without running it.
func (s *Suspects) Convict(ctx context.Context, in *Input) (err error) {
	for range convictAfter {
		err = errors.Join(err, s.Store.Mark(ctx, rand.Int64(), []int64{in.identity()}))
	}
	return err
}

// identity is the same on every instance, and changes when an operator gives a held input another try.
func (in *Input) identity() int64 {
	var id envelope.ID
	switch {
	case in.Effect != nil:
		id = envelope.Child(in.Effect.Key, "suspect", int(in.Effect.Firing.Attempt))
	case in.Woken != nil:
		id = envelope.Derive("suspect", in.Woken.ID.String(), in.Woken.Key, strconv.Itoa(int(in.Woken.Failures)))
	case in.Record != nil:
		source := in.Record.Source
		id = envelope.Derive("suspect", source.Topic, strconv.Itoa(int(source.Partition)), strconv.FormatInt(source.Offset, 10))
	}
	return int64(binary.BigEndian.Uint64(id[8:]))
}

// A Watch marks some inputs while they run. A nil *Watch does nothing.
type Watch struct {
	ctx    context.Context
	store  MarkStore
	id     int64
	deaths map[int64]int
	others []int64 // the inputs that are not suspects
	alone  bool    // the mark holds a suspect
}

// Watch marks inputs that are about to run, if the instance is wary. Marking is a precaution, and
// work goes on if it fails.
func (s *Suspects) Watch(ctx context.Context, inputs []*Input) *Watch {
	if s == nil || len(inputs) == 0 {
		return nil
	}
	s.mu.Lock()
	wary, deaths := time.Now().Before(s.until), s.deaths
	s.mu.Unlock()
	if !wary {
		return nil
	}
	w := &Watch{ctx: ctx, store: s.Store, id: rand.Int64(), deaths: deaths}
	for _, in := range inputs {
		w.others = append(w.others, in.identity())
	}
	w.others = append(w.others, 0) // so that not even a bundle of one counts towards a conviction
	w.mark(w.others)
	return w
}

func (w *Watch) mark(inputs []int64) { _ = w.store.Mark(w.ctx, w.id, inputs) }

// Before is called as each input starts. A suspect must run alone until the next call.
func (w *Watch) Before(in *Input) (suspect, convicted bool) {
	if w == nil || len(w.deaths) == 0 {
		return false, false
	}
	deaths, suspect := w.deaths[in.identity()]
	if deaths >= convictAfter {
		return false, true
	}
	if suspect {
		w.mark([]int64{in.identity()})
	} else if w.alone {
		w.mark(w.others)
	}
	w.alone = suspect
	return suspect, false
}

// End removes the mark: the process has survived.
func (w *Watch) End() {
	if w != nil {
		w.mark(nil)
	}
}
