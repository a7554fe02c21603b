package exec

import (
	"errors"
	"hash/crc32"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/onceward/onceward/internal/decision"
	"github.com/onceward/onceward/pkg/envelope"
)

// A HeldKind says why an input waits.
type HeldKind string

// The kinds of held input.
const (
	// Queued is a record in its stream's queue, holding the keys of the batch that it stopped at.
	// The head of a queue is a record that failed; the others wait behind it.
	Queued HeldKind = "queued"
	// Gap keeps the place in a queue of a record that was discarded.
	Gap HeldKind = "gap"
	// Waiter is a resend of a batch that is not final. It is answered when that settles.
	Waiter HeldKind = "waiter"
	// Calling is a record in its stream's queue that stopped at an external command.
	Calling HeldKind = "calling"
	// Carded is a record that awaits a card, holding its batch's keys. It is due when the card expires.
	Carded HeldKind = "carded"
	// FollowUp is a command that another has sent, and that has not been admitted yet.
	FollowUp HeldKind = "follow_up"
	// Timer is an occurrence that its stream can still move or cancel.
	Timer HeldKind = "timer"
	// Occurring is any other occurrence: one that failed, is slow or was raised by a trigger.
	Occurring HeldKind = "occurrence"
	// Rule is a clock rule. Since is its cursor.
	Rule HeldKind = "rule"
)

// Failures are tried again after 1 s, doubling up to maxBackoff. After MaxFailures an input is
// quarantined: it has no due time until an operator gives it one.
const (
	MaxFailures = 10
	maxBackoff  = 600 * time.Second
	freeRetry   = time.Second // after a failure that counts as no attempt
)

// A Held is an input that waits, with its bytes.
type Held struct {
	ID    envelope.ID
	Token int64 // random, and new with every write, so that commits can compare it
	Kind  HeldKind
	Home  int32 // picks the partition whose owner wakes it

	Account, Stream string
	Position        int64           // in the stream's queue; else the order among those due together
	Batch           int32           // of its turn, the one that it stopped at
	Key, Type       string          // of that batch's first command, or of the occurrence
	Awaits          envelope.ID     // a waiter's: the first command of the batch; a call's: the attempt that may have been sent
	Told            envelope.Status // what its sender has heard of that batch

	Since    time.Time
	Due      time.Time // zero while it waits for something other than time
	Failures int32
	Error    string

	// An operator's word, carried out when the row is woken.
	Discard    bool
	Resolution *decision.Answer

	Record envelope.Record
}

// InQueue reports whether the row has a place in its stream's queue.
func (h *Held) InQueue() bool { return h.Kind == Queued || h.Kind == Calling || h.Kind == Gap }

// LeadsQueue reports whether the rows behind this one are worth waking with it.
func (h *Held) LeadsQueue() bool { return h.InQueue() && h.Kind != Calling && !h.Discard }

func (h *Held) holdsKeys() bool { return h.Kind == Queued || h.Kind == Calling || h.Kind == Carded }

func homeOf(account, name string) int32 {
	return int32(crc32.ChecksumIEEE(envelope.StreamKey(account, name)) >> 1)
}

// fail notes why a held input did not run, sets when to try again, and returns what to tell its sender.
func (d *draft) fail(row *Held, cause error) *envelope.Problem {
	now, problem := d.bundle.At, envelope.NewProblem("handler_failed", "", cause.Error())
	switch row.Error = problem.Message; {
	case errors.Is(cause, decision.ErrNewer):
		problem.Code, row.Due = "awaiting_newer_instance", now.Add(freeRetry)
	case errors.Is(cause, decision.ErrNotNow):
		problem.Code, row.Due = "waiting", now.Add(freeRetry)
	case errors.Is(cause, ErrRevisionConflict):
		problem.Code, row.Due = "waiting", row.later(now)
	default:
		if errors.Is(cause, ErrFatal) {
			row.Failures = max(row.Failures, MaxFailures-1)
		}
		if row.Failures, row.Due = row.Failures+1, (time.Time{}); row.Failures < MaxFailures {
			row.Due = now.Add(min(time.Second<<(row.Failures-1), maxBackoff))
		}
		if errors.Is(cause, decision.ErrNotSent) {
			problem.Code = "not_sent"
		}
		d.config.Log.Warn("an input failed and is parked", "account", row.Account, "stream", row.Stream, "key", row.Key,
			"type", row.Type, "failures", row.Failures, "error", row.Error, "stack", decision.StackOf(cause))
	}
	return problem
}

// later backs off without counting: it waits as long again as the row has been held.
func (h *Held) later(now time.Time) time.Time {
	return now.Add(min(max(now.Sub(h.Since), time.Second), maxBackoff))
}

// A heldRow is what a draft knows of one held input.
type heldRow struct {
	row     *Held // nil if there is none
	seen    int64 // the token that it had when it was loaded
	read    bool
	changed bool
}

// noteHeld takes loaded rows, unless a bundle in flight or this draft has changed them since.
func (d *draft) noteHeld(asked []envelope.ID, found []*Held) {
	stored := make(map[envelope.ID]*Held, len(found))
	for _, row := range found {
		stored[row.ID] = row
	}
	for _, id := range asked {
		if d.held[id] != nil {
			continue
		}
		known := &heldRow{row: stored[id]}
		for _, f := range d.flights {
			if earlier := f.held[id]; earlier != nil && earlier.changed {
				known.row = earlier.row
			}
		}
		if known.row != nil {
			known.seen = known.row.Token
		}
		d.held[id] = known
	}
}

// readHeld returns a copy of a row, or nil, and guards it.
func (d *draft) readHeld(id envelope.ID) *Held {
	if d.held[id] == nil {
		d.load(Query{Held: []envelope.ID{id}})
	}
	known := d.held[id]
	if known == nil || known.row == nil {
		return nil
	}
	known.read = true
	return new(*known.row)
}

func (d *draft) putHeld(row Held) {
	row.Token = 1 + rand.Int64N(1<<62)
	d.setHeld(row.ID, &row)
}

func (d *draft) setHeld(id envelope.ID, row *Held) {
	if d.held[id] == nil {
		d.held[id] = new(heldRow)
	}
	d.held[id].row, d.held[id].changed = row, true
}

func (d *draft) sealHeld() {
	b := &d.bundle
	for id, known := range d.held {
		if known.read && known.seen != 0 {
			b.HeldGuards = append(b.HeldGuards, Guard[envelope.ID]{id, known.seen})
		}
		if known.changed && known.row != nil {
			b.PutHeld = append(b.PutHeld, known.row)
		} else if known.changed {
			b.DeleteHeld = append(b.DeleteHeld, id)
		}
	}
	slices.SortFunc(b.PutHeld, func(a, b *Held) int { return slices.Compare(a.ID[:], b.ID[:]) })
}

// leave takes a row from where it waits. Positions in a queue stay dense, so that the stream's
// row alone says which is the head: one that leaves from the middle is replaced by a gap.
func (d *draft) leave(row *Held) {
	d.setHeld(row.ID, nil)
	s := d.stream(Name{Account: row.Account, Name: row.Stream})
	s.changed = true
	switch {
	case !row.InQueue():
	case row.Position == s.Head:
		s.Head++
		s.newHead = true
	default:
		d.putHeld(Held{
			ID: envelope.Child(row.ID, "gap", 0), Kind: Gap, Home: row.Home,
			Account: row.Account, Stream: row.Stream, Position: row.Position, Since: row.Since,
		})
	}
}
