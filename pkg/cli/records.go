package cli

import (
	"bytes"
	"errors"
	"fmt"
	"io"

	"github.com/go-json-experiment/json/jsontext"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/onceward/onceward/pkg/envelope"
)

// A record is one JSON value of a file.
type record struct {
	line  int
	value jsontext.Value
}

// readRecords reads JSON Lines, pretty-printed values or arrays of them. It reads them all before
// any is sent, so that a damaged file does not half run.
func readRecords(from io.Reader) ([]record, error) {
	data, err := io.ReadAll(transform.NewReader(from, unicode.BOMOverride(transform.Nop)))
	if err != nil {
		return nil, err
	}
	line, counted := 1, 0
	lineAt := func(offset int) int {
		line, counted = line+bytes.Count(data[counted:offset], []byte("\n")), offset
		return line
	}

	var records []record
	// A repeated member is for the processor to answer, like any other fault within a record.
	decoder := jsontext.NewDecoder(bytes.NewBuffer(data), jsontext.AllowDuplicateNames(true))
	for err == nil {
		if kind := decoder.PeekKind(); kind == ']' || kind == '[' && decoder.StackDepth() == 0 {
			_, err = decoder.ReadToken()
			continue
		}
		var value jsontext.Value
		if value, err = decoder.ReadValue(); err != nil {
			break
		}
		end := int(decoder.InputOffset())
		r := record{lineAt(end - len(value)), data[end-len(value) : end]}
		if len(r.value) > envelope.MaxRecordBytes {
			if r.value = r.value.Clone(); r.value.Compact() != nil || len(r.value) > envelope.MaxRecordBytes {
				return nil, fmt.Errorf("line %d: the record has %d bytes; the limit is %d", r.line, len(r.value), envelope.MaxRecordBytes)
			}
		}
		records = append(records, r)
	}
	if syntax, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
		rest := bytes.TrimLeft(data[decoder.InputOffset():], ", \t\r\n")
		start := lineAt(len(data) - len(rest))
		if at := lineAt(max(counted, min(int(syntax.ByteOffset), len(data)))); at != start {
			return nil, fmt.Errorf("line %d: the record that starts here is not valid JSON: %w on line %d", start, syntax.Err, at)
		}
		return nil, fmt.Errorf("line %d is not valid JSON: %w", start, syntax.Err)
	}
	if !errors.Is(err, io.EOF) {
		return nil, err
	}
	if len(records) == 0 {
		return nil, errors.New("the input holds no record")
	}
	return records, nil
}
