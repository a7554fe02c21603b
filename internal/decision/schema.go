package decision

import (
	"encoding"
	"maps"
	"math"
	"reflect"
	"slices"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/google/jsonschema-go/jsonschema"

	"github.com/onceward/onceward/pkg/envelope"
	"github.com/onceward/onceward/pkg/money"
)

// Schema returns the JSON Schema of the type's payloads, by the rules that DecodePayload applies.
func (t *Type) Schema() *jsonschema.Schema { return t.shape.schema(nil) }

// Commands, Occurrences and Events return the catalog's types in the order of their names.
func (c *Catalog) Commands() []*CommandType { return inOrder(c.commands) }
func (c *Catalog) Occurrences() []*Type     { return inOrder(c.occurrences) }
func (c *Catalog) Events() []*EventType     { return inOrder(c.events) }

func inOrder[T any](byName map[string]*T) (list []*T) {
	for _, name := range slices.Sorted(maps.Keys(byName)) {
		list = append(list, byName[name])
	}
	return list
}

func knownSchema(t reflect.Type) *jsonschema.Schema {
	switch t {
	case reflect.TypeFor[money.Amount](), reflect.TypeFor[money.Text]():
		return &jsonschema.Schema{Types: []string{"string", "number"}, Pattern: `^-?[0-9]+(\.[0-9]+)?([eE][+-]?[0-9]+)?$`,
			Description: "An exact decimal. A string keeps every digit in any language."}
	case reflect.TypeFor[time.Time]():
		return &jsonschema.Schema{Type: "string", Format: "date-time"}
	case reflect.TypeFor[envelope.ID]():
		return &jsonschema.Schema{Type: "string", Format: "uuid"}
	case reflect.TypeFor[Choice]():
		return &jsonschema.Schema{Enum: []any{"confirm", "decline"}}
	}
	switch p := reflect.PointerTo(t); {
	case p.Implements(reflect.TypeFor[encoding.TextMarshaler]()), p.Implements(reflect.TypeFor[encoding.TextUnmarshaler]()):
		if !p.Implements(reflect.TypeFor[json.Marshaler]()) {
			return &jsonschema.Schema{Type: "string"}
		}
	case !marshalsItself(t) && !p.Implements(reflect.TypeFor[json.Unmarshaler]()) && !p.Implements(reflect.TypeFor[json.UnmarshalerFrom]()):
		return nil
	}
	return new(jsonschema.Schema) // only its own code knows
}

// schema allows anything where a type that is open contains itself.
func (s *shape) schema(open []*shape) *jsonschema.Schema {
	if slices.Contains(open, s) {
		return new(jsonschema.Schema)
	}
	if known := knownSchema(s.goType); known != nil {
		return known
	}
	open = append(open, s)
	switch zero := reflect.Zero(s.goType); {
	case s.reference:
		return &jsonschema.Schema{Type: "string", MinLength: new(1), MaxLength: new(envelope.MaxNameBytes), Description: "A stream."}
	case s.kind == reflect.String:
		return &jsonschema.Schema{Type: "string"}
	case s.kind == reflect.Bool:
		return &jsonschema.Schema{Type: "boolean"}
	case zero.CanFloat():
		return &jsonschema.Schema{Type: "number"}
	case zero.CanInt(), zero.CanUint():
		return integerSchema(s.goType.Bits(), zero.CanInt())
	case s.kind == reflect.Pointer:
		return s.element.schema(open)
	case s.kind == reflect.Map:
		return &jsonschema.Schema{Type: "object", AdditionalProperties: s.element.schema(open)}
	case s.kind == reflect.Struct:
		object := &jsonschema.Schema{Type: "object", Properties: map[string]*jsonschema.Schema{}, AdditionalProperties: &jsonschema.Schema{Not: new(jsonschema.Schema)}}
		s.addMembers(object, open, true)
		return object
	case s.element.goType == reflect.TypeFor[byte]():
		return &jsonschema.Schema{Type: "string", ContentEncoding: "base64"}
	case s.kind == reflect.Array:
		return &jsonschema.Schema{Type: "array", Items: s.element.schema(open), MinItems: new(s.goType.Len()), MaxItems: new(s.goType.Len())}
	}
	return &jsonschema.Schema{Type: "array", Items: s.element.schema(open)}
}

// integerSchema leaves out the bounds of 64 bits, which a reader's floats could not hold.
func integerSchema(bits int, signed bool) *jsonschema.Schema {
	schema := &jsonschema.Schema{Type: "integer"}
	if !signed {
		schema.Minimum = new(0.0)
	}
	if bits < 64 && signed {
		schema.Minimum, schema.Maximum = new(-math.Exp2(float64(bits-1))), new(math.Exp2(float64(bits-1))-1)
	} else if bits < 64 {
		schema.Maximum = new(math.Exp2(float64(bits)) - 1)
	}
	return schema
}

func (s *shape) addMembers(object *jsonschema.Schema, open []*shape, present bool) {
	if s.kind == reflect.Pointer {
		s = s.element
	}
	for _, f := range s.fields {
		if inner := f.shape; f.embedded && (inner.kind == reflect.Struct || inner.kind == reflect.Pointer) && !slices.Contains(open, inner) {
			inner.addMembers(object, append(open, inner), present && f.required)
			continue
		}
		member := f.schema(open)
		if f.quoted && (member.Type == "integer" || member.Type == "number") {
			member = &jsonschema.Schema{Type: "string"}
		}
		if present && f.required {
			object.Required = append(object.Required, f.name)
		} else {
			AllowNull(member)
		}
		object.Properties[f.name] = member
	}
}

// AllowNull changes the schema of an optional member, since null is the same as absent.
func AllowNull(s *jsonschema.Schema) {
	switch {
	case s.Type != "":
		s.Type, s.Types = "", []string{s.Type, "null"}
	case s.Types != nil && !slices.Contains(s.Types, "null"):
		s.Types = append(slices.Clip(s.Types), "null")
	}
	if s.Enum != nil {
		s.Enum = append(slices.Clip(s.Enum), nil)
	}
}
