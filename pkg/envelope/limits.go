package envelope

import (
	"strings"
	"unicode/utf8"
)

// Limits on input. A record past one of them is invalid.
const (
	MaxRecordBytes = 1 << 20
	MaxNesting     = 64
	MaxCommands    = 1000
	MaxNameBytes   = 512  // a key, an account, a stream or a type
	MaxLabelBytes  = 4096 // an actor, a correlation id or a turn id
)

const nulCause = `contains \u0000, which Postgres cannot store`

// CheckName reports why the value of member cannot be a key, an account or a stream.
func CheckName(member, value string) *Problem {
	if value == "" {
		return Malformed(member, "is required and must not be empty")
	}
	return checkText(member, value, MaxNameBytes)
}

func checkText(member, value string, limit int) *Problem {
	switch {
	case len(value) > limit:
		return Malformed(member, "has %d bytes; the limit is %d", len(value), limit)
	case strings.IndexByte(value, 0) >= 0:
		return Malformed(member, nulCause)
	case !utf8.ValidString(value):
		return Malformed(member, "is not valid UTF-8")
	}
	return nil
}

// Clip makes any text fit to be stored and shown: valid UTF-8, NUL spelt out, and at most
// limit characters, which include a closing "[truncated]".
func Clip(text string, limit int) string {
	const marker = "[truncated]"
	text = text[:min(len(text), (limit+1)*utf8.UTFMax)]
	text = strings.ReplaceAll(strings.ToValidUTF8(text, "\uFFFD"), "\x00", `\u0000`)
	if utf8.RuneCountInString(text) <= limit {
		return text
	}
	return string([]rune(text)[:limit-len(marker)]) + marker
}
