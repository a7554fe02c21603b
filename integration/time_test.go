package integration

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/onceward/onceward/internal/lab"
	"github.com/onceward/onceward/pkg/envelope"
	"github.com/onceward/onceward/pkg/occurrence"
	"github.com/onceward/onceward/pkg/pgstore"
)

func adding(stream lab.Ref) lab.Happen {
	return lab.On(func(ctx context.Context, o *occurrence.Occurrence) error {
		_, err := occurrence.Execute(ctx, stream.Do(lab.Add{N: 1}), o, "add")
		return err
	})
}

func dueTimes(s *site, stream string, n int) (times []time.Time) {
	s.Helper()
	for _, e := range await(s, s.Events, n, func(e envelope.Event) bool { return e.Stream == stream }) {
		due, err := time.Parse(time.RFC3339, string(e.Causation[0].DueAt))
		s.must(err)
		times = append(times, due)
	}
	slices.SortFunc(times, time.Time.Compare)
	return times
}

func TestADailyRuleFiresOnceEachDayOf2027(t *testing.T) {
	const zone = "America/Los_Angeles"
	s := newSite(t)
	// The year has to be over, whenever the test runs. Its rules start on its eve, and catch up.
	d := lab.Domain(occurrence.Cron("a", "30 2 * * *", zone, adding("02:30")), occurrence.Cron("b", "30 1 * * *", zone, adding("01:30")))
	for _, now := range []string{"2027-01-01T08:00:00Z", "2028-01-01T08:00:00Z"} {
		at, _ := time.Parse(time.RFC3339, now)
		s.config.Now = func() time.Time { return at }
		stop := s.serve(d)
		if s.untilValue(`SELECT count(*) FROM @.held WHERE kind = 'rule'`, "2"); at.Year() == 2027 {
			stop()
		}
	}
	angeles, err := time.LoadLocation(zone)
	s.must(err)
	for _, clock := range []string{"02:30", "01:30"} {
		for i, due := range dueTimes(s, clock, 365) {
			want := time.Date(2027, 1, 1+i, 0, 0, 0, 0, time.UTC).Format("2006-01-02 ") + clock
			equal(s, due.In(angeles).Format("2006-01-02 15:04"), strings.Replace(want, "03-14 02:30", "03-14 03:00", 1))
		}
	}
}

func TestARuleFiresOnceForEachDueTimeThroughRestarts(t *testing.T) {
	s := newSite(t)
	d := lab.Domain(occurrence.Every("rule", time.Minute, adding("rule")), occurrence.OnStartup("up", adding("up")), occurrence.OnShutdown("down", adding("down")))
	start := time.Date(2027, 1, 1, 0, 0, 7, 0, time.UTC)
	restarts := []int{0, 20, 40, 60, 80, 100, 120, 260, 280, 300} // seconds, with downtime over two due times
	for _, elapsed := range restarts {
		now := start.Add(time.Duration(elapsed) * time.Second)
		s.config.Now = func() time.Time { return now }
		stop := s.serve(d)
		dueTimes(s, "rule", now.Minute())
		stop()
	}
	equal(s, len(readAll[envelope.Event](s, s.Events)), 5+2*len(restarts))
	for i, due := range dueTimes(s, "rule", 5) {
		equal(s, due, time.Date(2027, 1, 1, 0, 1+i, 0, 0, time.UTC))
	}
}

func TestAHoldIsCapturedOrExpiresAndItsTimerSparesTheNext(t *testing.T) {
	const wallets = 60
	s := newSite(t)
	s.start()
	s.start()
	for i := range wallets {
		name := fmt.Sprint(i)
		s.produce(s.Commands, int32(i%partitions), wallet("open-"+name, name, "open", `{"currency":"EUR","overdraft_limit":100}`))
	}
	await[envelope.Result](s, s.Results, wallets, nil)
	// Each capture is sent as its hold's result comes, and the holds last from far less to far more than that takes.
	for i := range wallets {
		name, partition := fmt.Sprint(i), int32(i%partitions)
		s.expect(s.produce(s.Commands, partition, wallet("hold-"+name, name, "hold", fmt.Sprintf(`{"hold_id":"h","amount":10,"expires_in":"%dus"}`, 1+i*i*i)))[0], "committed@2")
		s.produce(s.Commands, partition, wallet("capture-"+name, name, "capture", `{"hold_id":"h"}`), wallet("again-"+name, name, "hold", `{"hold_id":"h","amount":7}`))
	}
	await(s, s.Results, wallets, func(r envelope.Result) bool {
		return r.Handled == nil && strings.HasPrefix(r.Outcomes[0].Key, "again-")
	})
	s.untilValue(`SELECT count(*) FROM @.held`, "0")
	for _, r := range await(s, s.Results, wallets, func(r envelope.Result) bool {
		return r.Handled == nil && strings.HasPrefix(r.Outcomes[0].Key, "capture-")
	}) {
		want := map[string]string{"committed@3": "-10.00 7.00 4", "rejected:hold_not_found": "0.00 7.00 4"}[lab.Brief(r)]
		equal(s, s.value(`SELECT concat_ws(' ', state->>'balance', state->>'held', revision) FROM @.streams WHERE name = $1`, r.Outcomes[0].Stream), want)
	}
	s.cli(0, "audit")
}

func TestAnOccurrenceTakesEffectOnceOnAnyPartition(t *testing.T) {
	s := newSite(t)
	s.start()
	s.start()
	s.open("a")
	fee := `{"occurrence_id":"fee-1","namespace":"acme","type":"wallet.fee_due","payload":{"wallet":"wallet/a","amount":"2.00"}}`
	for partition := range int32(partitions) {
		s.produce(s.Occurrences, partition, []byte(fee))
	}
	var got []string
	for _, r := range await(s, s.Results, partitions, func(r envelope.Result) bool { return r.Handled != nil }) {
		got = append(got, lab.Brief(r))
	}
	slices.Sort(got)
	const again = "committed charge-fee=already_recorded/appended"
	equal(s, got, []string{again, again, "committed charge-fee=recorded/appended"})
	s.contains(s.cli(0, "send", "--topic", s.Occurrences, s.file("fee.json", fee)), `"disposition":"already_recorded"`)
	s.deadLetter(s.expect(s.produce(s.Occurrences, 0, []byte(`{"occurrence_id":"o","type":"wallet.nothing"}`))[0], "invalid").Source)
	equal(s, s.balance("a"), "98.00")

	var shown pgstore.StreamReport
	s.must(json.Unmarshal([]byte(s.cli(0, "inspect", "stream", "acme", "wallet/a")), &shown))
	equal(s, shown.Events[2].Causation, await[envelope.Event](s, s.Events, 3, nil)[2].Causation)
}
