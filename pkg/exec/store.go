package exec

import (
	"context"
	"errors"
	"time"

	"github.com/onceward/onceward/internal/decision"
	"github.com/onceward/onceward/pkg/envelope"
)

// A Store keeps what the executor commits.
type Store interface {
	Reader
	// Commit writes the whole bundle or none of it. After an error that is none of ErrConflict,
	// ErrFenced and ErrUnstorable, the bundle may have committed.
	Commit(context.Context, *CommitBundle) error
	// Begin starts a transaction whose first load locks the streams that it finds.
	Begin(context.Context) (Tx, error)
	// Positions waits for any commit that is under way on the partitions, and returns them.
	Positions(context.Context, []Partition) ([]Position, error)
	// Due returns held inputs whose time has come, each followed by those queued behind it.
	Due(context.Context, DueQuery) ([]Due, error)
	// Published reports whether the bundle that wrote this key is still there and has been published.
	Published(ctx context.Context, bundleID int64, key Name) (bool, error)
}

// A Capable store says what it can do. Of any other, nothing is assumed.
type Capable interface{ Capabilities() []string }

// A Reader loads what decisions need.
type Reader interface {
	// Load reads the streams no later than the rest, so that a stream's version also vouches for
	// the keys and held inputs that wait on it.
	Load(context.Context, Query) (Snapshot, error)
	// History calls each for a stream's events up to a revision, in order.
	History(ctx context.Context, streamID, upTo int64, each func(*Event) error) error
}

// A Tx is a transaction that ends with Commit or Rollback.
type Tx interface {
	Reader
	// Lend runs users' code with the transaction in its context, and undoes what it did there if it
	// fails. The verdict is the code's error; err is the store's, and ends the transaction.
	Lend(ctx context.Context, run func(context.Context) error) (verdict, err error)
	Commit(context.Context, *CommitBundle) error
	Rollback()
}

// The ways in which a commit is known not to have happened.
var (
	ErrConflict   = errors.New("something that the bundle read has changed")
	ErrFenced     = errors.New("the partition has another owner or another offset")
	ErrUnstorable = errors.New("the store refuses the bundle's data")
)

// A Query lists what to load in one trip.
type Query struct {
	Streams, Keys []Name
	Held          []envelope.ID
	Vocabulary    bool
}

// A Snapshot answers a Query.
type Snapshot struct {
	// Streams has every stream asked for. One that has no row has version 0 and a new id.
	Streams []Stream
	Entries []*Entry
	Held    []*Held
	// Vocabulary is what the instances that are running understand between them.
	Vocabulary decision.Vocabulary
}

// A DueQuery asks for the held inputs that belong to some partitions of a topic. A row belongs to
// its Home modulo the number of partitions that the store knows, so that all instances agree.
type DueQuery struct {
	Now         time.Time
	Topic       string
	Partitions  []int32
	Except      []envelope.ID
	ExceptKinds []HeldKind
	Rows        int
	Bytes       int // the row that passes this is the last
}

// Due is a held input with the partition that it belongs to.
type Due struct {
	*Held
	Partition int32
}
