package integration

import (
	"encoding/hex"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"
	"github.com/twmb/franz-go/pkg/kgo"
	collector "go.opentelemetry.io/proto/otlp/collector/trace/v1"
	otlp "go.opentelemetry.io/proto/otlp/trace/v1"
	"google.golang.org/protobuf/proto"

	"github.com/onceward/onceward/internal/manual"
)

func TestMetricsAndWhatIsBuiltOnThem(t *testing.T) {
	s := newSite(t)
	tool(t, "promtool")
	p := s.start()
	s.open("a")
	s.send(wallet("fund-a", "a", "deposit", `{"amount":100}`), "committed@2*")
	s.send([]byte("{}"), "invalid")
	var metrics string
	s.until("the last bundle is counted", func() bool {
		metrics = strings.ReplaceAll(s.request(200, p.url()+"/metrics", ""), s.config.Name, "N")
		return strings.Contains(metrics, `onceward_commit_seconds_count`) && strings.Contains(metrics, `outcome="invalid"} 1`)
	})
	s.contains(metrics, `onceward_outcomes_total{deployment="N",outcome="committed"} 3`, `onceward_replays_total{deployment="N"} 1`,
		`onceward_latency_seconds_count{deployment="N"} 4`, `onceward_lag_records{deployment="N",topic="N.commands"} 0`,
		`onceward_dead_letters{deployment="N"} 1`, `onceward_reachable{deployment="N",server="kafka"} 1`)
	s.shell(0, manual.Root(), "promtool check metrics < "+s.file("metrics", metrics)+"; promtool test rules deploy/alerts_test.yaml")

	name := regexp.MustCompile(`onceward_\w+`)
	for _, path := range []string{"deploy/alerts.yaml", "deploy/dashboard.json", "docs/monitoring.md"} {
		for _, used := range name.FindAllString(string(manual.Read(t, path)), -1) {
			if !regexp.MustCompile(used + `[ {]`).MatchString(metrics) {
				t.Errorf("%s names %s, which is not served", path, used)
			}
		}
	}
	for _, served := range regexp.MustCompile(`TYPE (onceward_\w+)`).FindAllStringSubmatch(metrics, -1) {
		s.contains(string(manual.Read(t, "docs/monitoring.md")), "`"+served[1]+"`")
	}

	var dashboard struct {
		Panels []struct {
			Targets []struct {
				Expr string `json:"expr"`
			} `json:"targets"`
		} `json:"panels"`
	}
	s.must(json.Unmarshal([]byte(manual.Read(t, "deploy/dashboard.json")), &dashboard))
	rules := "groups:\n- name: dashboard\n  rules:\n"
	for i, panel := range dashboard.Panels {
		for j, target := range panel.Targets {
			rules += fmt.Sprintf("  - {record: 'panel_%d_%d', expr: %q}\n", i, j, strings.ReplaceAll(target.Expr, "$__rate_interval", "1m"))
		}
	}
	s.contains(s.shell(0, "", "promtool check rules "+s.file("rules.yaml", rules)), "SUCCESS: 18 rules")
}

const (
	traceID, producerSpan = "0af7651916cd43dd8448eb211c80319c", "b7ad6b7169203331"
	traceParent           = "00-" + traceID + "-" + producerSpan + "-01"
)

// parentOf waits for the output whose value has this text, and returns its traceparent header.
func (s *site) parentOf(topic, text string) (parent string) {
	s.Helper()
	if !s.published.watch(s.ctx, func(records []*kgo.Record) bool {
		at := slices.IndexFunc(records, func(r *kgo.Record) bool { return r.Topic == topic && strings.Contains(string(r.Value), text) })
		for i := 0; at >= 0 && i < len(records[at].Headers); i++ {
			if h := records[at].Headers[i]; h.Key == "traceparent" {
				parent = string(h.Value)
			}
		}
		return at >= 0
	}) {
		s.Fatalf("%s has no record with %s", topic, text)
	}
	return parent
}

func (s *site) produceTraced(topic, parent string, value []byte) {
	s.Helper()
	s.must(s.kafka.ProduceSync(s.ctx, &kgo.Record{Topic: topic, Value: value, Headers: []kgo.RecordHeader{{Key: "traceparent", Value: []byte(parent)}}}).FirstErr())
}

func TestWithNoCollectorATraceIsPassedOn(t *testing.T) {
	s := ledgerSite(t)
	s.produceTraced(s.Commands, traceParent, deposit("traced", "1"))
	s.produceTraced(s.Commands, "nonsense", deposit("garbled", "1"))
	equal(s, []string{s.parentOf(s.Results, "traced"), s.parentOf(s.Events, "traced"), s.parentOf(s.Events, "garbled")}, []string{traceParent, traceParent, ""})
}

func TestATraceRunsFromTheProducerToEveryOutput(t *testing.T) {
	s, spans, calls := newSite(t), newBoard[*otlp.Span](), make(chan string, 1)
	receiver := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		var export collector.ExportTraceServiceRequest
		if body, err := io.ReadAll(r.Body); err == nil && proto.Unmarshal(body, &export) == nil {
			spans.post(export.ResourceSpans[0].ScopeSpans[0].Spans...)
		}
	}))
	defer receiver.Close()
	bank, _ := s.bank(func(_ http.ResponseWriter, r *http.Request) { calls <- r.Header.Get("traceparent") })
	cmd := s.command("processor", "run", "--external", "wallet.send_payout="+bank, "--log-format=json")
	cmd.Env = append(cmd.Env, "OTEL_EXPORTER_OTLP_ENDPOINT="+receiver.URL)
	p := s.launch(cmd)
	address := p.logs(`"address":"(.*?)"`)
	s.open("a")

	s.request(200, "http://"+address+"/v1/commands", string(wallet("out", "a", "payout", `{"to":"b","amount":5}`)), "traceparent", traceParent)
	held, debited := s.parentOf(s.Events, "wallet.held"), s.parentOf(s.Events, "wallet.debited")
	s.produceTraced(s.Occurrences, traceParent, []byte(`{"occurrence_id":"fee-1","namespace":"acme","type":"wallet.fee_due","payload":{"wallet":"wallet/a","amount":1}}`))
	charged := s.parentOf(s.Events, "fee-1")
	equal(s, []string{s.parentOf(s.Results, `"out"`), <-calls, s.parentOf(s.Results, "fee-1")}, []string{held, debited, charged})
	p.terminate() // which exports the spans

	ancestry := func(header string) (names []string) {
		for id := strings.Split(header, "-")[2]; id != producerSpan; {
			at := slices.IndexFunc(spans.all(), func(span *otlp.Span) bool { return hex.EncodeToString(span.SpanId) == id })
			if at < 0 || hex.EncodeToString(spans.all()[at].TraceId) != traceID {
				t.Fatalf("span %s is not in the producer's trace", id)
			}
			names, id = append(names, spans.all()[at].Name), hex.EncodeToString(spans.all()[at].ParentSpanId)
			s.contains(spans.all()[at].String(), "onceward.key", "onceward.outcome")
		}
		return names
	}
	equal(s, ancestry(held), []string{"process " + s.Commands})
	equal(s, ancestry(debited), []string{"process follow-up", "process " + s.Commands})
	equal(s, ancestry(charged), []string{"process " + s.Occurrences})
}
