package decision

import (
	"errors"
	"fmt"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/onceward/onceward/pkg/envelope"
)

// A Timer sets, moves or, without an occurrence, cancels one timer of a stream.
type Timer struct {
	Stream, Key        string
	At                 time.Time
	OccurrenceID, Type string
	Occurrence         []byte // as it would arrive from Kafka
}

// A FollowUp is a command for a later unit.
type FollowUp struct {
	Stream, Key, Type string
	Turn              []byte // as it would arrive from Kafka
}

// SetTimer raises an occurrence at a time, in place of the stream's timer of that key.
func (u *Unit) SetTimer(stream, key string, at time.Time, handler Value) error {
	t, err := u.catalog.OccurrenceOf(handler)
	if err != nil {
		return u.Fail(err)
	}
	payload, err := Encode(handler)
	if err != nil {
		return u.Fail(fmt.Errorf("timer %s: %w", t.Name, err))
	}
	// The id includes the command, so that a key which is used again makes another occurrence.
	id := envelope.Child(u.CommandID, "timer", len(u.Timers)).String()
	record, err := marshalRecord(envelope.Occurrence{
		ID: id, Type: t.Name, Payload: payload, Kind: envelope.Schedule, RecordedAt: u.Now, DueAt: at.UTC(),
		TriggerID: envelope.Clip(stream+"#"+key, envelope.MaxLabelBytes/4),
	})
	if err != nil {
		return u.Fail(fmt.Errorf("timer %s: %w", t.Name, err))
	}
	u.Timers = append(u.Timers, Timer{stream, key, at, id, t.Name, record})
	return nil
}

// CancelTimer removes the stream's timer of that key, if it has one.
func (u *Unit) CancelTimer(stream, key string) {
	u.Timers = append(u.Timers, Timer{Stream: stream, Key: key})
}

// Send adds a follow-up, and returns its key.
func (u *Unit) Send(call Call) (string, error) {
	key := envelope.Child(u.CommandID, "follow-up", len(u.FollowUps)).String()
	batch, err := u.catalog.Batch(call, key)
	if err != nil {
		return "", u.Fail(fmt.Errorf("follow-up: %w", err))
	}
	t := u.catalog.Command(batch.Commands[0].Type)
	if t.External != nil && t.External.Call == nil {
		return "", u.Fail(&Refusal{Category: Business, Code: "external_not_configured", Message: "the processor has no --external for " + t.Name})
	}
	record, err := marshalRecord(envelope.Turn{AccountID: u.Account, Actor: u.Actor, CorrelationID: u.CorrelationID, Batches: []envelope.Batch{batch}})
	if err == nil {
		err = checkFollowUp(record, t)
	}
	if err != nil {
		return "", u.Fail(fmt.Errorf("follow-up %s: %w", t.Name, err))
	}
	u.FollowUps = append(u.FollowUps, FollowUp{call.Stream, key, t.Name, record})
	return key, nil
}

// checkFollowUp finds now what would make the follow-up invalid once its cause has committed.
func checkFollowUp(record []byte, t *CommandType) error {
	turn, problem := envelope.DecodeTurn(record)
	if problem != nil {
		return problem
	}
	if _, problem := t.DecodePayload(turn.Batches[0].Commands[0].Payload); problem != nil {
		return problem.Sentence()
	}
	if t.NeedsRevision && turn.Batches[0].ExpectedRevision == nil {
		return errors.New("it requires an expected revision")
	}
	return nil
}

func marshalRecord[T envelope.Turn | envelope.Occurrence](value T) ([]byte, error) {
	record, err := json.Marshal(value)
	if len(record) > envelope.MaxRecordBytes {
		return nil, fmt.Errorf("it has %d bytes; the limit is %d", len(record), envelope.MaxRecordBytes)
	}
	return record, err
}
