package envelope

import (
	"bytes"
	"errors"
	"strconv"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
)

var (
	strict  = json.JoinOptions(json.MatchCaseInsensitiveNames(true), json.RejectUnknownMembers(true))
	lenient = json.JoinOptions(json.MatchCaseInsensitiveNames(true),
		jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
)

// Unmarshal reads JSON by the rules of the wire: names match in any letter case, snake or
// camel, and an unknown or repeated member is an error. The problem is a [Malformed] one.
func Unmarshal(data []byte, into any) *Problem {
	err := json.Unmarshal(data, into, strict)
	if errors.Is(err, strconv.ErrSyntax) {
		err = json.Unmarshal(plainWholes(data), into, strict)
	}
	if err != nil {
		return explain(err)
	}
	return nil
}

// unmarshalRecord checks a record's value against the limits before it reads it.
func unmarshalRecord[T any](value []byte, into *T) *Problem {
	switch {
	case value == nil:
		return Malformed("", "has a null value")
	case len(value) > MaxRecordBytes:
		return Malformed("", "has %d bytes; the limit is %d", len(value), MaxRecordBytes)
	case len(bytes.TrimSpace(value)) == 0:
		return Malformed("", "is empty")
	case TooDeep(value):
		return Malformed("", "is nested more than %d deep", MaxNesting)
	}
	return Unmarshal(withoutBOM(value), into)
}

// salvage reads what it can of an invalid record, so that the answer can be addressed.
func salvage[T any](value []byte) (into T) {
	if len(value) <= 4*MaxRecordBytes {
		_ = json.Unmarshal(withoutBOM(value), &into, lenient) // what came before an error still counts
	}
	return into
}

func withoutBOM(value []byte) []byte { return bytes.TrimPrefix(value, []byte("\uFEFF")) }

// TooDeep reports whether JSON is nested past the limit.
func TooDeep(value []byte) bool {
	if bytes.Count(value, []byte("{"))+bytes.Count(value, []byte("[")) <= MaxNesting {
		return false
	}
	decoder := jsontext.NewDecoder(bytes.NewBuffer(withoutBOM(value)))
	for decoder.StackDepth() <= MaxNesting {
		if _, err := decoder.ReadToken(); err != nil {
			return false // the end, or a syntax error that decoding will name
		}
	}
	return true
}

// looseText is a member of an invalid record: its text if it is a usable string, else empty.
type looseText string

func (t *looseText) UnmarshalJSON(data []byte) error {
	if text, err := jsontext.AppendUnquote(nil, data); err == nil && len(text) <= MaxLabelBytes {
		*t = looseText(text)
	}
	return nil
}

func absent(value jsontext.Value) bool { return len(value) == 0 || value.Kind() == 'n' }
