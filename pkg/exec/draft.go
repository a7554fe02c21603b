package exec

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/onceward/onceward/internal/decision"
	"github.com/onceward/onceward/pkg/envelope"
)

// A draft is a bundle while it is being decided: what has been read for it, and what it will write.
type draft struct {
	*Executor
	ctx     context.Context
	number  int64
	inputs  []*Input
	bundle  CommitBundle
	reader  Reader
	tx      Tx    // set if the streams are locked first
	err     error // a load failed, so nothing that was decided since counts
	cut     bool  // it ended before its inputs did
	learned bool  // it read a stream that it had not locked first
	stale   bool  // someone else had changed a cached stream

	unchecked bool // it takes most keys for new, without a look

	trips, scoutings int // for single streams that no input had declared; to save those

	current     *Input                 // the one that is running
	closedCards []envelope.ID          // whose records go on once it has run
	carded      map[envelope.ID]*Input // records whose cards the inputs answer, with all that they need loaded

	fences     map[*Lease]*Fence
	streams    []*stream // those that were read
	loaded     map[Name]*Entry
	entries    map[Name]entryChange
	held       map[envelope.ID]*heldRow
	vocabulary decision.Vocabulary
	scratch    []byte
	at         envelope.Time // the bundle's, as it is written
	ids        idMemo
}

func (e *Executor) newDraft(ctx context.Context, inputs []*Input) *draft {
	e.cache.drafts++
	var spare CommitBundle
	if last := len(e.spares) - 1; last >= 0 {
		spare = e.spares[last]
		e.spares = slices.Delete(e.spares, last, last+1)
	}
	return &draft{
		Executor: e, ctx: ctx, number: e.cache.drafts, inputs: inputs, reader: e.config.Store,
		bundle:  CommitBundle{ID: rand.Int64(), Outputs: spare.Outputs[:0], Events: spare.Events[:0], Streams: spare.Streams[:0]},
		fences:  map[*Lease]*Fence{},
		loaded:  map[Name]*Entry{},
		entries: make(map[Name]entryChange, len(inputs)),
		held:    map[envelope.ID]*heldRow{},
	}
}

// decide loads what the inputs need, runs as many as fit a bundle, and seals it.
func (d *draft) decide() (err error) {
	// Handlers' panics are caught where they run. This is for an Apply that passed there and
	// failed on the cached state, or a state's own MarshalJSON.
	defer func() {
		if decision.StackOf(err) != "" {
			err = fmt.Errorf("%w: %w", ErrUnstorable, err)
		}
	}()
	defer decision.Recover(&err)

	if d.locked > 0 || d.inputs[0].alone {
		if d.tx, err = d.config.Store.Begin(d.ctx); err != nil {
			return err
		}
		d.reader = d.tx
	}
	d.unchecked = d.tx == nil && d.novelty.trusted(len(d.inputs))
	q := query{draft: d}
	for _, in := range d.inputs {
		if !in.dropped() && !in.landed {
			in.needs(&q)
		}
	}
	if d.load(q.Query); !d.unchecked {
		d.novelty.looked(len(q.Keys), len(d.loaded))
	}
	for _, name := range q.Streams {
		d.cache.streams[name].drafts.declared = d.number
	}
	if d.loadCarded(); d.err != nil {
		return d.err
	}
	watch := d.config.Suspects.Watch(d.ctx, d.inputs)
	defer watch.End()
	d.bundle.At = d.config.Now().UTC().Truncate(time.Millisecond)
	d.at = envelope.At(d.bundle.At)

	began := d.config.Now()
	for i, in := range d.inputs {
		if d.err != nil {
			return d.err
		}
		if d.cut = i > 0 && (len(d.bundle.Outputs) > maxBundleBytes || d.config.Now().Sub(began) > maxDecideTime); d.cut {
			d.inputs = d.inputs[:i]
			break
		}
		if d.trips >= tripsBeforeScouting<<d.scoutings && watch == nil { // a crash in a scout could not be traced
			d.scoutings++
			if d.scout(d.inputs[i:], began.Add(maxDecideTime/2)); d.err != nil {
				return d.err
			}
			d.trips = 0
		}
		if _, convicted := watch.Before(in); convicted {
			in.blame = ErrFatal
		}
		d.run(in)
	}
	if d.err != nil {
		return d.err
	}
	return d.seal()
}

func (d *draft) run(in *Input) {
	if in.landed {
		return
	}
	if in.report = (ExecutionReport{Dropped: in.dropped()}); in.report.Dropped {
		return
	}
	d.fence(in)
	switch d.current, in.units = in, 0; {
	case in.Effect != nil:
		d.runEffect(in)
	case in.Firing != nil:
		d.settleFiring(in)
	case in.Rule != "":
		d.runRule(in.Rule)
	case in.Record != nil:
		d.runTurn(in)
	}
	d.resumeCarded()
}

func (d *draft) fence(in *Input) {
	if in.Lease == nil {
		return
	}
	fence := d.fences[in.Lease]
	if fence == nil {
		fence = &Fence{Partition: in.Lease.Partition, Epoch: in.Lease.Epoch}
		d.fences[in.Lease] = fence
	}
	if fence.To == 0 {
		fence.Advance = in.Advance
	} else if in.Advance.To > 0 {
		fence.To, fence.LeaderEpoch = in.Advance.To, in.Advance.LeaderEpoch
	}
}

// seal turns what the draft read and changed into the bundle's guards and writes.
func (d *draft) seal() error {
	b := &d.bundle
	for _, fence := range d.fences {
		b.Fences = append(b.Fences, *fence)
	}
	for _, s := range d.streams {
		if err := d.sealStream(s); err != nil {
			return err
		}
	}
	if err := d.sealEntries(); err != nil {
		return err
	}
	d.sealHeld()
	d.streams, d.loaded = nil, nil
	return nil
}

func (d *draft) sealStream(s *stream) (err error) {
	b := &d.bundle
	if !s.changed && s.Version > 0 {
		b.StreamGuards = append(b.StreamGuards, Guard[int64]{s.ID, s.Version})
		return nil
	}
	if s.appended {
		if s.State, err = decision.Encode(s.base.State.Pointer()); err != nil {
			return fmt.Errorf("%w: the state of %s: %w", ErrUnstorable, s.Name.Name, err)
		}
		s.Kind, s.StateVersion, s.StateLayout = s.decoded.Name, s.decoded.Version, s.decoded.Layout
		d.cache.weigh(s)
	}
	s.Version++
	b.Streams = append(b.Streams, s.Stream)
	if s.newHead && s.blocked() {
		b.WakeHeads = append(b.WakeHeads, s.Stream)
	}
	s.changed, s.appended, s.newHead = false, false, false
	return nil
}
