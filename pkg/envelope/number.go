package envelope

import (
	"bytes"
	"strconv"

	"github.com/go-json-experiment/json/jsontext"
)

// A number is a JSON number by its exact value: digits × 10^exponent, with no zero at either end of digits.
type number struct {
	negative bool
	digits   []byte
	exponent int64
}

// parseNumber never expands the exponent. It keeps the digits in scratch.
func parseNumber(raw, scratch []byte) (n number, ok bool) {
	raw, n.negative = bytes.CutPrefix(raw, []byte("-"))
	if at := bytes.IndexAny(raw, "eE"); at >= 0 {
		var err error
		if n.exponent, err = strconv.ParseInt(string(raw[at+1:]), 10, 48); err != nil {
			return n, false
		}
		raw = raw[:at]
	}
	whole, fraction, _ := bytes.Cut(raw, []byte("."))
	scratch = append(append(scratch[:0], whole...), fraction...)
	n.digits = bytes.TrimRight(scratch, "0")
	n.exponent += int64(len(scratch) - len(n.digits) - len(fraction))
	if n.digits = bytes.TrimLeft(n.digits, "0"); len(n.digits) == 0 {
		return number{}, true
	}
	return n, true
}

// plainWholes spells 2.0 and 1e2 as 2 and 100, since many languages write a whole number so.
func plainWholes(data []byte) (out []byte) {
	const maxDigits = 20 // of a 64-bit integer
	decoder, copied := jsontext.NewDecoder(bytes.NewBuffer(data)), 0
	for {
		if decoder.PeekKind() != '0' {
			if _, err := decoder.ReadToken(); err != nil {
				return append(out, data[copied:]...)
			}
			continue
		}
		raw, err := decoder.ReadValue()
		if err != nil {
			return data
		}
		if n, ok := parseNumber(raw, nil); ok && n.exponent >= 0 && int64(len(n.digits))+n.exponent <= maxDigits {
			end := int(decoder.InputOffset())
			if out, copied = append(out, data[copied:end-len(raw)]...), end; n.negative {
				out = append(out, '-')
			}
			out = append(append(out, n.digits...), bytes.Repeat([]byte("0"), max(int(n.exponent), 1-len(n.digits)))...)
		}
	}
}
