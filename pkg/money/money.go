// Package money holds exact decimal amounts. Nothing in it rounds.
package money

import (
	"bytes"
	"errors"
	"fmt"
	"strings"

	"github.com/bojanz/currency"
	"github.com/cockroachdb/apd/v3"
	"github.com/go-json-experiment/json/jsontext"
)

const (
	maxTextBytes = 256
	maxDigits    = 80 // on either side of the point, so that an exponent cannot make a number huge
)

// An Amount is an exact decimal that remembers how many decimals it has. The zero value is 0.
// Amounts never change, so they can be copied freely; compare them with Cmp.
//
// In JSON an amount is written as a plain string, and read from a string or a number.
type Amount struct{ value apd.Decimal }

// Parse reads a number as JSON spells it: no plus sign, white space, comma, NaN or infinity.
func Parse(text string) (Amount, error) {
	var a Amount
	if len(text) > maxTextBytes {
		return a, fmt.Errorf("it is longer than %d characters", maxTextBytes)
	}
	if !isNumber(text) {
		return a, errors.New("it is not a decimal number such as 12.50")
	}
	_, _, err := a.value.SetString(text)
	if err != nil || a.value.Exponent < -maxTextBytes || a.wholeDigits() > maxDigits {
		return Amount{}, errors.New("it is out of range")
	}
	a.value.Negative = a.value.Negative && !a.value.IsZero()
	return a, nil
}

// isNumber holds text to the JSON grammar, as apd also takes NaN, inf, +1 and .5.
func isNumber(text string) bool {
	digits := func(s string) (rest string, ok bool) {
		rest = strings.TrimLeftFunc(s, func(r rune) bool { return '0' <= r && r <= '9' })
		return rest, len(rest) < len(s)
	}
	rest, ok := digits(strings.TrimPrefix(text, "-"))
	if ok && strings.HasPrefix(rest, ".") {
		rest, ok = digits(rest[1:])
	}
	if ok && (strings.HasPrefix(rest, "e") || strings.HasPrefix(rest, "E")) {
		if rest = rest[1:]; strings.HasPrefix(rest, "+") || strings.HasPrefix(rest, "-") {
			rest = rest[1:]
		}
		rest, ok = digits(rest)
	}
	return ok && rest == ""
}

// MustParse is Parse for constants and tests. It panics on an error.
func MustParse(text string) Amount {
	a, err := Parse(text)
	if err != nil {
		panic(fmt.Sprintf("money: amount %q: %v", text, err))
	}
	return a
}

func (a Amount) wholeDigits() int64 { return a.value.NumDigits() + int64(a.value.Exponent) }

// Decimals returns the number of decimals that ISO 4217 gives a currency, such as 2 for EUR.
func Decimals(code string) (decimals int, known bool) {
	digits, known := currency.GetDigits(code)
	return int(digits), known
}

var exact = apd.Context{
	Precision: maxDigits + maxTextBytes, MaxExponent: apd.MaxExponent, MinExponent: apd.MinExponent,
	Traps: apd.DefaultTraps | apd.Inexact,
}

// WithDecimals returns the same value with exactly that many decimals, or an error if digits
// would be lost.
func (a Amount) WithDecimals(decimals int) (Amount, error) {
	if int(a.value.Exponent) == -decimals {
		return a, nil
	}
	var scaled Amount
	if _, err := exact.Quantize(&scaled.value, &a.value, int32(-decimals)); err != nil || scaled.Cmp(a) != 0 {
		return Amount{}, fmt.Errorf("it has more than %d decimals", decimals)
	}
	return scaled, nil
}

// Add returns a + b.
func (a Amount) Add(b Amount) (sum Amount) {
	must(apd.BaseContext.Add(&sum.value, &a.value, &b.value))
	return sum
}

// Sub returns a - b.
func (a Amount) Sub(b Amount) (difference Amount) {
	must(apd.BaseContext.Sub(&difference.value, &a.value, &b.value))
	return difference
}

// Mul returns a × b with every digit; WithDecimals says whether it fits a currency.
func (a Amount) Mul(b Amount) (product Amount) {
	must(apd.BaseContext.Mul(&product.value, &a.value, &b.value))
	product.value.Negative = product.value.Negative && !product.value.IsZero()
	return product
}

// must holds because BaseContext is exact and fails only past an exponent of 100,000.
func must(_ apd.Condition, err error) {
	if err != nil {
		panic("money: " + err.Error())
	}
}

// Cmp returns -1, 0 or 1 as a is less than, equal to or greater than b.
func (a Amount) Cmp(b Amount) int { return a.value.Cmp(&b.value) }

// Sign returns -1, 0 or 1.
func (a Amount) Sign() int { return a.value.Sign() }

// IsZero reports whether the amount is 0.
func (a Amount) IsZero() bool { return a.value.IsZero() }

// String writes the amount with all its decimals and no exponent.
func (a Amount) String() string { return a.value.Text('f') }

// MarshalJSON writes the amount as a string, which no reader turns into a float.
func (a Amount) MarshalJSON() ([]byte, error) {
	return append(a.value.Append(append(make([]byte, 0, 24), '"'), 'f'), '"'), nil
}

// UnmarshalJSON reads a string or a number exactly.
func (a *Amount) UnmarshalJSON(data []byte) (err error) {
	var text Text
	if err := text.UnmarshalJSON(data); err != nil || bytes.Equal(data, []byte("null")) {
		return err
	}
	*a, err = Parse(string(text))
	return err
}

// Text is an amount as its sender wrote it, in a JSON string or number, not yet parsed. Use it
// in a command to refuse a bad amount with a code of your own; an Amount that cannot be read
// makes the whole record invalid.
type Text string

// UnmarshalJSON keeps every character of a string or a number.
func (t *Text) UnmarshalJSON(data []byte) error {
	switch jsontext.Value(data).Kind() {
	case '"':
		text, err := jsontext.AppendUnquote(make([]byte, 0, 32), data)
		*t = Text(text)
		return err
	case '0':
		*t = Text(data)
		return nil
	case 'n':
		return nil
	}
	return errors.New("an amount is a string or a number")
}
