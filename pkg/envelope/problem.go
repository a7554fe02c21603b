package envelope

import (
	"encoding"
	"errors"
	"fmt"
	"reflect"
	"strconv"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

const (
	maxMessageChars = 1000
	maxMemberChars  = 256
)

// A Problem says why a command did not commit.
type Problem struct {
	Code    string `json:"code"`
	Message string `json:"message"`
	Member  string `json:"member,omitempty"` // a path such as commands/0/payload/amount
}

// NewProblem returns a Problem that can be stored and published whatever its texts hold.
func NewProblem(code, member, message string) *Problem {
	return &Problem{
		Code:    Clip(code, maxMemberChars),
		Member:  Clip(member, maxMemberChars),
		Message: Clip(message, maxMessageChars),
	}
}

// Malformed returns the problem of an invalid record. The cause continues a sentence that
// starts with the member.
func Malformed(member, cause string, args ...any) *Problem {
	return &Problem{Code: string(Invalid), Member: member, Message: fmt.Sprintf(cause, args...)}
}

// Within moves a Malformed problem under the member that holds it.
func (p *Problem) Within(parent string) *Problem {
	return &Problem{Code: p.Code, Member: strings.Trim(parent+"/"+p.Member, "/"), Message: p.Message}
}

// Sentence completes a Malformed problem, so that its message names the member.
func (p *Problem) Sentence() *Problem {
	subject := "the record"
	if p.Member != "" {
		subject = "member " + Clip(p.Member, maxMemberChars)
	}
	return NewProblem(p.Code, p.Member, subject+" "+p.Message)
}

func (p *Problem) Error() string { return p.Message }

// explain turns a decoding error into words that a producer in any language can act on.
func explain(err error) *Problem {
	if syntax, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
		if errors.Is(err, jsontext.ErrDuplicateName) {
			return Malformed(path(syntax.JSONPointer), "is repeated")
		}
		return Malformed(path(syntax.JSONPointer), "is not valid JSON: %v at byte %d", syntax.Err, syntax.ByteOffset)
	}
	semantic, ok := errors.AsType[*json.SemanticError](err)
	if !ok {
		return Malformed("", "is not valid JSON: %v", err)
	}
	member := path(semantic.JSONPointer)
	if own, ok := errors.AsType[*Problem](err); ok {
		return own.Within(member)
	}
	switch {
	case errors.Is(err, json.ErrUnknownName):
		return Malformed(member, unknownCause)
	case semantic.GoType == reflect.TypeFor[time.Time]():
		return Malformed(member, "must be an RFC 3339 time with a zone, such as 2027-01-02T10:00:05Z")
	case semantic.Err == nil && semantic.JSONKind == '"':
		return Malformed(member, "must be %s, with no quotes around it", expected(semantic.GoType))
	case semantic.Err != nil && !errors.Is(err, strconv.ErrSyntax):
		return Malformed(member, "must be %s: %v", expected(semantic.GoType), semantic.Err)
	}
	return Malformed(member, "must be %s", expected(semantic.GoType))
}

const unknownCause = "is unknown"

// UnknownMember returns the last name of the member, if the problem is that nothing takes it.
func (p *Problem) UnknownMember() (string, bool) {
	return jsontext.Pointer("/" + p.Member).LastToken(), strings.HasSuffix(p.Message, unknownCause)
}

func path(pointer jsontext.Pointer) string { return strings.TrimPrefix(string(pointer), "/") }

func expected(t reflect.Type) string {
	if t == nil {
		return "of another type"
	}
	if p := reflect.PointerTo(t); p.Implements(reflect.TypeFor[json.Unmarshaler]()) || p.Implements(reflect.TypeFor[encoding.TextUnmarshaler]()) {
		return "a valid " + strings.ToLower(t.Name())
	}
	switch zero := reflect.Zero(t); {
	case zero.CanInt():
		return fmt.Sprintf("a whole number of %d bits", t.Bits())
	case zero.CanUint():
		return fmt.Sprintf("a whole number of %d bits, not below 0", t.Bits())
	case zero.CanFloat():
		return "a number"
	case t.Kind() == reflect.Bool:
		return "true or false"
	case t.Kind() == reflect.String:
		return "a string"
	case t.Kind() == reflect.Slice, t.Kind() == reflect.Array:
		return "an array"
	}
	return "an object"
}
