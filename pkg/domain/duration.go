package domain

import (
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/onceward/onceward/pkg/envelope"
)

// A Duration is a time.Duration that JSON writes as "30s" or "1h30m".
type Duration time.Duration

// MarshalText implements encoding.TextMarshaler.
func (d Duration) MarshalText() ([]byte, error) { return []byte(time.Duration(d).String()), nil }

// UnmarshalJSON implements json.Unmarshaler.
func (d *Duration) UnmarshalJSON(data []byte) error {
	text, _ := jsontext.AppendUnquote(nil, data) // what is not a string does not parse
	parsed, err := time.ParseDuration(string(text))
	if *d = Duration(parsed); err != nil && string(data) != "null" {
		return envelope.Malformed("", `must be a duration such as "30s" or "1h30m"`)
	}
	return nil
}
