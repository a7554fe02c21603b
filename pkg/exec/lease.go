package exec

import (
	"context"
	"sync/atomic"
)

// A Partition is one partition of an input topic.
type Partition struct {
	Topic  string
	Number int32
}

// A Position is a partition's row in the store.
type Position struct {
	Partition
	Epoch       int64 // raised by each instance that takes the partition
	Next        int64 // the first offset that has not been passed
	LeaderEpoch int32 // Kafka's, of the record before Next
}

// An Advance moves a partition's offset. The zero value does not move it.
type Advance struct {
	From, To    int64
	LeaderEpoch int32
}

// A Lease is an instance's hold on a partition under one epoch. Inputs whose lease has ended are
// dropped: the partition's next owner reads them again.
type Lease struct {
	Partition
	Epoch int64

	next  atomic.Int64
	ended atomic.Bool
	ctx   context.Context
	end   context.CancelCauseFunc
}

// NewLease returns the lease on a partition that has just been taken.
func NewLease(taken Position) *Lease {
	l := &Lease{Partition: taken.Partition, Epoch: taken.Epoch}
	l.ctx, l.end = context.WithCancelCause(context.Background())
	l.next.Store(taken.Next)
	return l
}

// Next returns the offset up to which the partition is known to be committed.
func (l *Lease) Next() int64 { return l.next.Load() }

// End gives the lease up.
func (l *Lease) End(cause error) {
	l.ended.Store(true)
	l.end(cause)
}

// Context ends with the lease. Its cause is ErrFenced if the partition was taken away.
func (l *Lease) Context() context.Context { return l.ctx }
