package decision

import (
	"cmp"
	"encoding"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	clone "github.com/huandu/go-clone"

	"github.com/onceward/onceward/pkg/envelope"
	"github.com/onceward/onceward/pkg/money"
)

// A Reference is a field that names a stream.
type Reference interface{ StreamName() string }

// A shape is how a Go type looks in JSON.
type shape struct {
	reference bool
	fields    []field // of a struct
	element   *shape  // of a pointer, slice, array or map
	kind      reflect.Kind
	goType    reflect.Type
}

type field struct {
	*shape
	index              int
	name               string
	required, embedded bool
	quoted             bool // a number in a string
}

func shapeOf(t reflect.Type, known map[reflect.Type]*shape) (*shape, error) {
	if s, ok := known[t]; ok {
		return s, nil
	}
	s := &shape{kind: t.Kind(), goType: t, reference: t.Kind() == reflect.String && t.Implements(reflect.TypeFor[Reference]())}
	known[t] = s
	if marshalsItself(t) {
		return s, nil
	}
	var err error
	switch t.Kind() {
	case reflect.Pointer, reflect.Slice, reflect.Array, reflect.Map:
		s.element, err = shapeOf(t.Elem(), known)
	case reflect.Struct:
		s.fields, err = fieldsOf(t, known)
	case reflect.Interface:
		err = fmt.Errorf("%v would come back from JSON as another type, with numbers rounded; use a concrete type or jsontext.Value", t)
	case reflect.Chan, reflect.Func, reflect.Complex64, reflect.Complex128, reflect.UnsafePointer:
		err = fmt.Errorf("JSON cannot carry %v", t)
	case reflect.Int64:
		if t == reflect.TypeFor[time.Duration]() {
			err = fmt.Errorf("%v has no JSON form; use domain.Duration", t)
		}
	}
	return s, err
}

func marshalsItself(t reflect.Type) bool {
	return slices.ContainsFunc([]reflect.Type{
		reflect.TypeFor[json.Marshaler](), reflect.TypeFor[json.MarshalerTo](), reflect.TypeFor[encoding.TextMarshaler](),
	}, reflect.PointerTo(t).Implements)
}

func fieldsOf(t reflect.Type, known map[reflect.Type]*shape) (fields []field, err error) {
	for i := range t.NumField() {
		f := t.Field(i)
		name, options, _ := strings.Cut(f.Tag.Get("json"), ",")
		if name == "-" || !f.IsExported() && !f.Anonymous {
			return nil, fmt.Errorf("field %s of %v would be lost in JSON; export it", f.Name, t)
		}
		s, err := shapeOf(f.Type, known)
		if err != nil {
			return nil, fmt.Errorf("field %s: %w", f.Name, err)
		}
		optional := strings.Contains(options, "omit") || slices.Contains([]reflect.Kind{reflect.Pointer, reflect.Slice, reflect.Map}, s.kind)
		fields = append(fields, field{s, i, cmp.Or(name, f.Name), !optional, f.Anonymous && name == "", slices.Contains(strings.Split(options, ","), "string")})
	}
	return fields, nil
}

// What an amount or a time points to never changes, so copies can share it.
var immutable = []reflect.Type{reflect.TypeFor[money.Amount](), reflect.TypeFor[time.Time]()}

func init() {
	for _, t := range immutable {
		clone.MarkAsScalar(t)
	}
}

// references returns the paths of the fields of t, which is itself at path, that point elsewhere.
func references(t reflect.Type, path []int) (paths [][]int) {
	switch t.Kind() {
	case reflect.Pointer, reflect.Slice, reflect.Map, reflect.Interface:
		return [][]int{path}
	case reflect.Array:
		if references(t.Elem(), nil) != nil {
			return [][]int{path}
		}
	case reflect.Struct:
		for i := 0; i < t.NumField() && !slices.Contains(immutable, t); i++ {
			paths = append(paths, references(t.Field(i).Type, append(slices.Clip(path), i))...)
		}
	}
	return paths
}

type findings struct {
	streams      []string
	zeroRequired bool // so the member may have been missing
}

// search collects the streams that a value names.
func (s *shape) search(v reflect.Value, found *findings) *envelope.Problem {
	switch {
	case s.reference:
		found.streams = append(found.streams, v.String())
		return envelope.CheckName("", v.String())
	case s.element == nil:
		for _, f := range s.fields {
			if v.Field(f.index).IsZero() && (!f.required || !f.reference) {
				found.zeroRequired = found.zeroRequired || f.required
			} else if problem := f.search(v.Field(f.index), found); problem != nil && f.embedded {
				return problem
			} else if problem != nil {
				return problem.Within(f.name)
			}
		}
	case s.kind == reflect.Pointer:
		if !v.IsNil() {
			return s.element.search(v.Elem(), found)
		}
	default:
		for key, element := range v.Seq2() {
			if problem := s.element.search(element, found); problem != nil {
				return problem.Within(fmt.Sprint(key))
			}
		}
	}
	return nil
}

// missing names the first required member that data lacks. Data has been decoded once already.
func (s *shape) missing(data jsontext.Value) *envelope.Problem {
	if s.kind == reflect.Pointer && s.element != nil {
		return s.element.missing(data)
	}
	var items []jsontext.Value
	if s.element != nil && json.Unmarshal(data, &items) == nil {
		for i, item := range items {
			if problem := s.element.missing(item); problem != nil {
				return problem.Within(strconv.Itoa(i))
			}
		}
	}
	var members map[string]jsontext.Value
	if json.Unmarshal(data, &members) != nil {
		return nil
	}
	present := make(map[string]jsontext.Value, len(members))
	for _, name := range slices.Sorted(maps.Keys(members)) {
		if members[name].Kind() == 'n' {
			continue
		}
		present[Fold(name)] = members[name]
		if s.element != nil {
			if problem := s.element.missing(members[name]); problem != nil {
				return problem.Within(name)
			}
		}
	}
	for _, f := range s.fields {
		value, ok := present[Fold(f.name)]
		switch {
		case f.embedded && f.required:
			if problem := f.missing(data); problem != nil {
				return problem
			}
		case ok:
			if problem := f.missing(value); problem != nil {
				return problem.Within(f.name)
			}
		case f.required:
			return envelope.Malformed(f.name, "is required")
		}
	}
	return nil
}

// members lists the folded names at every depth, each with its field's shape.
func (s *shape) members(seen map[*shape]bool, each func(name string, of *shape)) {
	if s == nil || seen[s] {
		return
	}
	seen[s] = true
	for _, f := range s.fields {
		each(Fold(f.name), f.shape)
		f.members(seen, each)
	}
	s.element.members(seen, each)
}

var separators = strings.NewReplacer("_", "", "-", "")

// Fold returns the one spelling of a member's name that all its spellings share.
func Fold(name string) string { return strings.ToLower(separators.Replace(name)) }
