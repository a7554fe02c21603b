// Package decision is the side of a domain that the executor sees: a catalog of users' types
// with their type parameters erased, and the unit of work that their handlers run in.
package decision

import (
	"bytes"
	"errors"
	"fmt"
	"reflect"
	"slices"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	clone "github.com/huandu/go-clone"

	"github.com/onceward/onceward/pkg/envelope"
)

// A Value is a user's command, event or state. Package domain restores its type.
type Value any

// A Type is a user's Go type under its name on the wire.
type Type struct {
	Name       string
	goType     reflect.Type
	shape      *shape
	references [][]int // the fields that assignment would not copy whole
	pointer    bool    // it was declared as one
}

// NewType describes the type of sample, or says why JSON could not carry it whole.
func NewType(name string, sample Value) (Type, error) {
	if sample == nil {
		return Type{}, fmt.Errorf("%s is nil", name)
	}
	if problem := envelope.CheckName("", name); problem != nil {
		return Type{}, fmt.Errorf("the name %q %w", name, problem)
	}
	t := Type{Name: name, goType: goTypeOf(sample), references: references(goTypeOf(sample), nil)}
	t.pointer = t.goType != reflect.TypeOf(sample)
	var err error
	if t.shape, err = shapeOf(t.goType, map[reflect.Type]*shape{}); err != nil {
		return Type{}, fmt.Errorf("%s: %w", name, err)
	}
	return t, nil
}

func goTypeOf(v Value) reflect.Type {
	t := reflect.TypeOf(v)
	if t != nil && t.Kind() == reflect.Pointer {
		return t.Elem()
	}
	return t
}

// Copy returns a value that shares no map, slice or pointer with v.
func (t *Type) Copy(v Value) Value {
	if len(t.references) == 0 && !t.pointer {
		return v
	}
	return clone.Clone(v)
}

// SharesNothing reports whether assignment copies the value that pointer points to whole, as it
// does while all its maps, slices and pointers are nil.
func (t *Type) SharesNothing(pointer Value) bool {
	value := reflect.ValueOf(pointer).Elem()
	return !slices.ContainsFunc(t.references, func(path []int) bool {
		if len(path) == 0 {
			return !value.IsZero()
		}
		return !value.FieldByIndex(path).IsZero()
	})
}

// A Payload is a decoded command or occurrence.
type Payload struct {
	Value   Value
	Streams []string // what its Ref fields name
}

// DecodePayload reads a producer's payload. The problem is a Malformed one.
func (t *Type) DecodePayload(data jsontext.Value) (_ Payload, problem *envelope.Problem) {
	defer func() {
		if cause := recover(); cause != nil { // in a type's own UnmarshalJSON
			problem = envelope.Malformed("payload", "cannot be read: panic: %v", cause)
		}
	}()
	value := reflect.New(t.goType)
	if problem := envelope.Unmarshal(data, value.Interface()); problem != nil {
		return Payload{}, problem.Within("payload")
	}
	var found findings
	problem = t.shape.search(value.Elem(), &found)
	if problem == nil && found.zeroRequired {
		problem = t.shape.missing(data)
	}
	if problem != nil {
		return Payload{}, problem.Within("payload")
	}
	return Payload{Value: value.Interface(), Streams: found.streams}, nil
}

// Streams returns what a value's Ref fields name, as far as those are names that a stream can have.
func (t *Type) Streams(v Value) []string {
	var found findings
	if t.shape.search(reflect.Indirect(reflect.ValueOf(v)), &found) != nil {
		return nil
	}
	return found.streams
}

// decodeStored reads what Encode wrote. A member that the type lacks is an error: dropping it
// would silently change a state.
func (t *Type) decodeStored(data []byte) (Value, error) {
	value := reflect.New(t.goType)
	if problem := envelope.Unmarshal(data, value.Interface()); problem != nil {
		return nil, problem.Within("payload").Sentence()
	}
	if !t.pointer {
		value = value.Elem()
	}
	return value.Interface(), nil
}

var deterministic = json.Deterministic(true)

// Encode returns a value as JSON that Postgres can store and query.
func Encode(v Value) (jsontext.Value, error) {
	data, err := json.Marshal(v, deterministic)
	if err == nil && hasNUL(data) {
		err = errors.New(`it contains \u0000, which Postgres cannot query`)
	}
	return data, err
}

func hasNUL(data []byte) bool {
	nul := []byte(`\u0000`)
	return bytes.Contains(data, nul) && bytes.Contains(bytes.ReplaceAll(data, []byte(`\\`), []byte("  ")), nul)
}
