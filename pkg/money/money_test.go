package money

import (
	"math/big"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"
)

func TestParseTakesOnlyPlainNumbers(t *testing.T) {
	for text, want := range map[string]string{"12.50": "12.50", "1e3": "1000", "1E-7": "0.0000001", "-0": "0", "-1.5": "-1.5"} {
		if got, err := Parse(text); err != nil || got.String() != want {
			t.Errorf("%s: got %s, %v", text, got, err)
		}
	}
	for _, text := range []string{"", "NaN", "inf", "+1", ".5", "5.", "1,50", "1 000", "1e", "0x10", "1e999999", "1e-999999", "0e999", strings.Repeat("1", 300)} {
		if got, err := Parse(text); err == nil {
			t.Errorf("%.20s was read as %.20s", text, got)
		}
	}
}

func TestWithDecimalsNeverRounds(t *testing.T) {
	for text, want := range map[string]string{"1": "1.00", "1.500": "1.50", "1e2": "100.00", "0": "0.00", "2.345": "", "0.0001": "", "-0.001": "", "1e-200": ""} {
		if got, err := MustParse(text).WithDecimals(2); (err != nil) != (want == "") || err == nil && got.String() != want {
			t.Errorf("%s: got %s, %v", text, got, err)
		}
	}
}

func TestArithmeticAgreesWithRationals(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	draw := func() (Amount, *big.Rat) {
		r := big.NewRat(random.Int64()-1<<62, 100)
		r.Mul(r, big.NewRat(random.Int64N(1<<uint(1+random.IntN(62))), 1))
		return MustParse(r.FloatString(2)), r
	}
	for range 2000 {
		a, x := draw()
		b, y := draw()
		before := a.String()
		if a.Add(b).String() != new(big.Rat).Add(x, y).FloatString(2) || a.Sub(b).String() != new(big.Rat).Sub(x, y).FloatString(2) ||
			a.Mul(b).String() != new(big.Rat).Mul(x, y).FloatString(4) || a.Cmp(b) != x.Cmp(y) || a.String() != before {
			t.Fatalf("%s and %s", a, b)
		}
	}
}

func TestJSONKeepsEveryDigit(t *testing.T) {
	var amounts []Amount
	if err := json.Unmarshal([]byte(`[9007199254740993,"12345678901234567.89",1.10]`), &amounts); err != nil {
		t.Fatal(err)
	}
	if got, _ := json.Marshal(amounts); string(got) != `["9007199254740993","12345678901234567.89","1.10"]` {
		t.Errorf("got %s", got)
	}
	if json.Unmarshal([]byte(`[true]`), &amounts) == nil {
		t.Error("true is no amount")
	}
}
