// Package outbox publishes committed outputs to Kafka, each once and in order.
//
// A bundle's outputs are one segment. A shipment is the segments that the relay can see, sent in
// one Kafka transaction together with a checkpoint that names them. The store then deletes them
// and counts the shipment, before the next one starts. So after any crash the last checkpoint
// says whether the segments that are still stored have been published.
package outbox

import (
	"context"
	"errors"
	"fmt"
)

// A Store keeps the segments until they are published.
type Store interface {
	// Pending reads, from one snapshot, the oldest segments up to about maxBytes. Their messages
	// go into buffer while they fit.
	Pending(ctx context.Context, maxSegments, maxBytes int, buffer []byte) (Pending, error)
	// Standing reads, from one snapshot, how far the store is and how many of these segments it has.
	Standing(ctx context.Context, segments []int64) (Standing, error)
	// Shipped deletes a checkpoint's segments and counts its shipment, together. It returns
	// ErrOutOfStep or ErrSegmentMissing, and does nothing, if it cannot do both.
	Shipped(context.Context, Checkpoint) error
	// Halt stops the whole deployment until an operator resumes it.
	Halt(ctx context.Context, cause string) error
}

// Errors of [Store.Shipped].
var (
	ErrOutOfStep      = errors.New("the store is not at the shipment before this one")
	ErrSegmentMissing = errors.New("a segment of the shipment is not in the store")
)

// A Segment is one bundle's outputs, as messages in their stored form.
type Segment struct {
	ID       int64
	Messages []byte
}

// Pending is what the next shipment would hold.
type Pending struct {
	Shipments int64 // so far
	Segments  []Segment
	More      bool // the limits may have left some out
}

// Standing is how the store compares with a checkpoint.
type Standing struct {
	Shipments int64
	Present   int
	Halted    string // the cause, if the deployment is halted
}

// A Checkpoint names one shipment. The zero value stands before the first.
type Checkpoint struct {
	Shipment int64   `json:"shipment"`
	Segments []int64 `json:"segments"`
}

// A HaltError means that Postgres and Kafka disagree about what has been published, so that going
// on could repeat or lose work.
type HaltError struct{ Cause string }

func (e *HaltError) Error() string {
	return "halted: " + e.Cause + "; restore the missing data, or accept its loss with the resume command"
}

// judge returns why the deployment must halt, or "". Counted is how many shipments the store had
// before the checkpoint was read, and store how it stood afterwards: read in this order, a relay
// at work in between cannot look like a loss on either side.
func judge(counted int64, checkpoint Checkpoint, store Standing) string {
	switch ahead := checkpoint.Shipment - store.Shipments; {
	case store.Halted != "":
		return store.Halted
	case ahead > 1, ahead == 1 && store.Present < len(checkpoint.Segments):
		return fmt.Sprintf("Kafka holds shipment %d, but Postgres has only counted %d and lacks commits that were published: "+
			"it is another database, was restored from an older backup or lost commits in a failover", checkpoint.Shipment, store.Shipments)
	case checkpoint.Shipment < counted:
		return fmt.Sprintf("Postgres has counted %d shipments, but the last in Kafka is %d: "+
			"it is another cluster, or its topics were deleted or lost records", counted, checkpoint.Shipment)
	}
	return ""
}
