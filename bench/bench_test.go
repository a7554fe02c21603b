package main

import (
	"encoding/xml"
	"fmt"
	"slices"
	"strings"
	"testing"
)

// A benchmark that accepted wrong answers would reward the subject that gives them.
func TestTallyAcceptsOnlyOneCommittedResultForEachKey(t *testing.T) {
	_, counted := prepare("name", []message{{idempotencyKey: "a"}}, false)
	for _, step := range []struct {
		key, outcome string
		replayed, ok bool
	}{
		{"a", "rejected", false, false},
		{"a", "committed", true, false},
		{"b", "committed", false, false},
		{"a", "committed", false, true},
		{"a", "committed", false, false},
	} {
		result := fmt.Appendf(nil, `{"outcomes":[{"idempotency_key":%q,"outcome": %q,"replayed":%t}]}`,
			step.key, step.outcome, step.replayed)
		if _, err := counted.count(result); (err == nil) != step.ok {
			t.Errorf("%s: got %v, want accepted=%t", result, err, step.ok)
		}
	}
}

func TestBalancesMustMatchToTheCent(t *testing.T) {
	w := &workload{cents: []int64{1205, 7}}
	if err := w.checkBalances(map[string]string{"wallet/0": "12.05", "wallet/1": "0.07"}); err != nil {
		t.Error(err)
	}
	for _, wrong := range []map[string]string{
		{"wallet/0": "12.05", "wallet/1": "0.08"},
		{"wallet/0": "12.05"},
		{"wallet/0": "12.05", "wallet/1": "0.07", "wallet/2": "1.00"},
	} {
		if w.checkBalances(wrong) == nil {
			t.Errorf("accepted %v", wrong)
		}
	}
}

func TestTableComparesMediansWithinAMix(t *testing.T) {
	got := table([]row{
		{deposits, yardstick, []sample{{rate: 1}}},
		{transfers, yardstick, []sample{{rate: 900}, {rate: 100}, {rate: 200}}},
		{transfers, onceward(nil), []sample{{rate: 400}, {rate: 200}}},
	})
	if want := "| transfers | onceward | 0 | 300 | 200 to 400 | 1.50 |"; !strings.Contains(got, want) {
		t.Errorf("no row starts %q in\n%s", want, got)
	}
}

func TestSearchCoversEveryCombination(t *testing.T) {
	var got []string
	for _, s := range onceward(nil).tuned(knob{"a", []int{1, 2}}, knob{"b", []int{3, 4}}).candidates() {
		got = append(got, strings.Join(s.args[1:], " "))
	}
	if want := []string{"--a=1 --b=3", "--a=1 --b=4", "--a=2 --b=3", "--a=2 --b=4"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestChartDrawsMediansToOneScale(t *testing.T) {
	var svg struct {
		Bars []struct {
			Width float64 `xml:"width,attr"`
		} `xml:"rect"`
	}
	if err := xml.Unmarshal([]byte(chart([]row{
		{deposits, yardstick, []sample{{rate: 100}, {rate: 400}, {rate: 200}}},
		{transfers, onceward(nil), []sample{{rate: 400}}},
	})), &svg); err != nil {
		t.Fatal(err)
	}
	if len(svg.Bars) != 2 || svg.Bars[1].Width != 2*svg.Bars[0].Width {
		t.Errorf("the second of two bars should be twice as long: %v", svg.Bars)
	}
}
