package decision

import (
	"errors"
	"fmt"
	"hash/crc32"
	"slices"
	"strings"

	"github.com/onceward/onceward/pkg/envelope"
)

// A State is one stream's typed state.
type State interface {
	// Pointer returns the user's value, for JSON to read or fill.
	Pointer() Value
	// CopyFrom makes this state an independent copy of another of its kind.
	CopyFrom(other State, kind *Kind)
	Apply(event Value)
}

// A Kind is a domain's state type. A stream belongs to the kind of its first event.
type Kind struct {
	Type
	Version int32
	New     func() State
	// Layout changes with the state's members, so that a snapshot is rebuilt even if no one
	// raised the version.
	Layout int32
}

func (k *Kind) computeLayout() {
	var members []string
	k.shape.members(map[*shape]bool{}, func(name string, of *shape) { members = append(members, name+":"+of.kind.String()) })
	slices.Sort(members)
	k.Layout = int32(crc32.ChecksumIEEE([]byte(strings.Join(members, ","))))
}

// Decode reads a snapshot.
func (k *Kind) Decode(snapshot []byte) (State, error) {
	state := k.New()
	if problem := envelope.Unmarshal(snapshot, state.Pointer()); problem != nil {
		return nil, problem.Within("state").Sentence()
	}
	return state, nil
}

// An EventType is an event as it is written today, and the ways from its older versions.
type EventType struct {
	Type
	Kind    *Kind
	Version int32
	upcasts map[int32]Upcast
}

// An Upcast turns an event of one older version into today's.
type Upcast struct {
	Old     Type
	Version int32
	Sample  Value // of today's type
	Convert func(old Value) Value
}

// ErrNewer marks data that a newer release of the domain wrote.
var ErrNewer = errors.New("only a newer instance understands it")

// ErrNotNow marks a failure that will pass by itself, and so counts as no attempt.
var ErrNotNow = errors.New("it cannot run yet")

// DecodeEvent returns a stored event as today's type. It returns nil for one of version 0, which
// only notes something and has no type.
func (c *Catalog) DecodeEvent(name string, version int32, payload []byte) (event Value, err error) {
	defer Recover(&err)
	t := c.events[name]
	switch {
	case version == 0:
		return nil, nil
	case t == nil || version > t.Version:
		return nil, fmt.Errorf("event %s version %d: %w", name, version, ErrNewer)
	}
	stored, convert := &t.Type, func(v Value) Value { return v }
	if version < t.Version {
		upcast := t.upcasts[version]
		stored, convert = &upcast.Old, upcast.Convert
	}
	if event, err = stored.decodeStored(payload); err != nil {
		return nil, fmt.Errorf("event %s version %d no longer fits its type and needs an Upcast: %w", name, version, err)
	}
	return convert(event), nil
}

// Replay applies a stored event to a state.
func (c *Catalog) Replay(state State, name string, version int32, payload []byte) (err error) {
	defer Recover(&err)
	event, err := c.DecodeEvent(name, version, payload)
	if event != nil {
		state.Apply(event)
	}
	return err
}
