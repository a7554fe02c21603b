package envelope

import (
	"crypto/sha256"
	"strconv"

	"github.com/google/uuid"
)

// An ID is a UUID. Derived ones are version 8, so every replay makes the same.
type ID = uuid.UUID

// Derive returns the id that belongs to these parts. The purpose keeps kinds of ids apart.
func Derive(purpose string, parts ...string) ID {
	input := appendSized(make([]byte, 0, 256), purpose)
	for _, part := range parts {
		input = appendSized(input, part)
	}
	sum := sha256.Sum256(input)
	id := ID(sum[:16])
	id[6], id[8] = id[6]&0x0f|0x80, id[8]&0x3f|0x80
	return id
}

// Child returns the id of the nth thing of one purpose that parent caused.
func Child(parent ID, purpose string, n int) ID {
	return Derive(purpose, string(parent[:]), strconv.Itoa(n))
}

// EventID returns the id of the nth event of the batch that starts with this command.
func EventID(command ID, n int) ID { return Child(command, "event", n) }
