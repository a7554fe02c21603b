package envelope

import (
	"encoding/hex"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
)

func fingerprintOf(t *testing.T, members string) Fingerprint {
	t.Helper()
	turn, problem := DecodeTurn([]byte(`{"idempotency_key":"k",` + members + `}`))
	if problem != nil {
		t.Fatalf("%s: %v", members, problem)
	}
	return turn.Batches[0].Commands[0].Fingerprint
}

const addressed = `"stream":"s","type":"t",`

// Fingerprints are stored, so this value can never change.
func TestFingerprintIsStable(t *testing.T) {
	got := fingerprintOf(t, addressed+`"expected_revision":3,"payload":{"n":12.50,"a":"x"}`)
	if want := "38887117e82a4fe4be6b90b5797104eb"; hex.EncodeToString(got[:]) != want {
		t.Errorf("got %x, want %s", got, want)
	}
}

func TestFingerprintsAreEqualExactlyWithinAGroup(t *testing.T) {
	payloads := func(values ...string) (group []string) {
		for _, value := range values {
			group = append(group, addressed+`"payload":`+value)
		}
		return group
	}
	groups := [][]string{
		append(payloads(`{}`, `null`, `{"a":null}`), addressed+`"actor":"a","correlation_id":"c","metadata":1,"not_after":"2027-01-01T00:00:00Z"`),
		{`"stream":"st","type":"t"`}, {`"stream":"s","type":"tt"`}, {addressed + `"expected_revision":0`}, {addressed + `"expected_revision":1`},
		payloads(`12.5`, `12.50`, `1.25e1`, `125E-1`, `0.0125e+3`), payloads(`"12.5"`), payloads(`"12.50"`), payloads(`-12.5`), payloads(`125`),
		payloads(`0`, `-0`, `0.00`, `0e9`), payloads(`100`, `1e2`), payloads(`9007199254740993`), payloads(`9007199254740992`),
		payloads(`{"a":"é","b":1}`, `{ "b" : 1, "\u0061" : "\u00e9" }`), payloads(`{"A":"é","b":1}`), payloads(`{"a":"e\u0301","b":1}`),
		payloads(`[1,2]`), payloads(`[2,1]`), payloads(`[1,2,null]`), payloads(`[[1],2]`), payloads(`[[1,2]]`), payloads(`[]`),
		payloads(`{"a":{"b":1}}`), payloads(`{"a":{},"b":1}`), payloads(`["a","b"]`), payloads(`["ab"]`), payloads(`{"a":"b"}`), payloads(`true`), payloads(`false`),
	}
	seen := map[Fingerprint]string{}
	for _, group := range groups {
		first := fingerprintOf(t, group[0])
		if other, taken := seen[first]; taken {
			t.Errorf("%s and %s have one fingerprint", other, group[0])
		}
		seen[first] = group[0]
		for _, members := range group {
			if fingerprintOf(t, members) != first {
				t.Errorf("%s and %s differ", group[0], members)
			}
		}
	}
}

// spell writes the value that meaning draws, in the way that style draws.
func spell(meaning, style *rand.Rand, depth int) string {
	switch kind := meaning.IntN(4); {
	case kind == 0 && depth < 4:
		members := []string{`"none": null`}[:style.IntN(2)]
		for i := range meaning.IntN(4) {
			members = append(members, fmt.Sprintf([]string{`"%c":%s`, `"\u%04x" : %s`}[style.IntN(2)], 'a'+i, spell(meaning, style, depth+1)))
		}
		style.Shuffle(len(members), func(i, j int) { members[i], members[j] = members[j], members[i] })
		return "{" + strings.Join(members, ",") + "}"
	case kind == 1 && depth < 4:
		return "[" + spell(meaning, style, depth+1) + "," + spell(meaning, style, depth+1) + "]"
	}
	zeros := style.IntN(4)
	return fmt.Sprintf("%d%se-%d", 1+meaning.Uint64N(1<<63), strings.Repeat("0", zeros), zeros)
}

func TestFingerprintFollowsMeaningAndNotSpelling(t *testing.T) {
	for seed := range uint64(2000) {
		of := func(style uint64, wrap string) Fingerprint {
			value := spell(rand.New(rand.NewPCG(seed, 0)), rand.New(rand.NewPCG(seed, style)), 0)
			return fingerprintOf(t, addressed+`"payload":`+fmt.Sprintf(wrap, value))
		}
		if of(1, `{"x":%s,"y":1}`) != of(2, `{"y":1.0,"x":%s}`) || of(1, `{"x":%s,"y":1}`) == of(1, `{"y":%s,"x":1}`) {
			t.Fatalf("seed %d", seed)
		}
	}
}
