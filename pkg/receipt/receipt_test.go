package receipt

import (
	"slices"
	"strings"
	"testing"
	"unicode/utf16"
	"unicode/utf8"
)

// Effect keys are stored, so this value can never change.
func TestKeyIsStable(t *testing.T) {
	if got, want := Key("acme", "fee-1", "charge-fee").String(), "07f5a20a-ecee-8ecc-8162-6d921ba973dc"; got != want {
		t.Errorf("got %s, want %s", got, want)
	}
	if Key("a", "bc", "d") == Key("ab", "c", "d") {
		t.Error("parts run into each other")
	}
}

func TestTheWorstReceiptIsBounded(t *testing.T) {
	long := strings.Repeat("\U0001F4A5", 5000)
	text := Text(long, Refused, 0, slices.Repeat([]Reason{{"validation", "\n" + long}}, 100))
	if escaped := len(`\uXXXX`) * len(utf16.Encode([]rune(text))); escaped >= 64<<10 {
		t.Errorf("with every character escaped it takes %d bytes", escaped)
	}
	lines := strings.Split(strings.TrimSpace(text), "\n")
	if len(lines) != 3+16+1 || lines[19] != "[84 more reasons omitted]" {
		t.Fatalf("got %d lines, the last %q", len(lines), lines[len(lines)-1])
	}
	for _, line := range slices.Concat(lines[:1], lines[3:19]) {
		if _, value, _ := strings.Cut(line, ": "); utf8.RuneCountInString(value) != 256 || !strings.HasSuffix(value, "[truncated]") {
			t.Errorf("%d characters in %q", utf8.RuneCountInString(value), line)
		}
	}
	if exact := strings.Repeat("é", 256); !strings.Contains(Text(exact, Appended, 1, nil), exact) {
		t.Error("a name of 256 characters was cut")
	}
}
