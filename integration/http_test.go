package integration

import (
	"io"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"testing"
)

func (p *process) url() string {
	return "http://127.0.0.1:" + p.logs(`address=\S+:(\d+)`)
}

// request requires a status, and returns the body. A request with a body is a POST.
func (s *site) request(status int, address, body string, headers ...string) string {
	s.Helper()
	method := map[bool]string{true: http.MethodGet, false: http.MethodPost}[body == ""]
	request, err := http.NewRequestWithContext(s.ctx, method, address, strings.NewReader(body))
	s.must(err)
	for i := 0; i < len(headers); i += 2 {
		request.Header.Set(headers[i], headers[i+1])
	}
	request.Host = request.Header.Get("Host")
	response, err := http.DefaultClient.Do(request)
	s.must(err)
	defer response.Body.Close()
	answer, err := io.ReadAll(response.Body)
	if s.must(err); response.StatusCode != status {
		s.Fatalf("%s %s %q: got %d, want %d: %s", method, address, headers, response.StatusCode, status, answer)
	}
	return string(answer)
}

func TestTheHTTPRoutes(t *testing.T) {
	s := newSite(t)
	base := s.start().url()
	commands, keys := base+"/v1/commands", base+"/v1/accounts/acme/keys/"
	s.open("a")

	const awkward = "../a//b?c#d %"
	record := string(deposit(awkward, "12345678901234567.89"))
	s.contains(s.request(200, commands, record), `"outcome":"committed"`, `"replayed":false`)
	s.contains(s.request(200, commands, "\uFEFF"+record+"\r\n"), `"replayed":true`)
	s.contains(s.request(200, commands, "amount=5"), `"outcome":"invalid"`)
	s.contains(s.request(200, keys+url.PathEscape(awkward), ""), `"amount":"12345678901234567.89"`)
	equal(s, s.request(200, base+"/v1/accounts/acme/streams/wallet/a", ""), s.cli(0, "inspect", "stream", "acme", "wallet/a", "--json"))
	s.contains(s.request(200, base+"/v1/accounts/acme/streams/wallet/a?events=1", ""), `"truncated":true`)
	s.contains(s.request(404, keys+"none", ""), `"outcome":"not_seen","lag":0`)
	s.request(404, base+"/v1/accounts/other/streams/wallet/a", "")
	s.request(400, keys+"%00", "")
	s.request(400, keys+"/a", "")
	s.contains(s.request(405, commands, "")+s.request(404, base+"/v1/command", record), "with POST", "no_such_route")
	s.request(400, commands+"?wait=5", record)
	s.request(413, commands, strings.Repeat(" ", 1<<20+1))
	s.contains(s.request(200, base+"/v1/status", ""), `"dead_letters":1`)

	var callers sync.WaitGroup
	for _, key := range strings.Split("abcdefghijklmnopqrstuvwxyz", "") {
		callers.Go(func() { s.contains(s.request(200, commands, string(deposit(key, "1"))), `"idempotency_key":"`+key+`"`) })
	}
	callers.Wait()

	sprung, release := s.trap("INSERT ON @.journal", "NEW.idempotency_key = 'slow'", false)
	s.contains(s.request(202, commands+"?wait=50ms", string(deposit("slow", "1"))), `"accepted":true`)
	sprung()
	release()
	s.contains(s.request(200, commands, string(deposit("slow", "1"))), `"replayed":true`)
}

func TestARecordThatKafkaHasNotTakenIsNotAccepted(t *testing.T) {
	s := faultSite(t)
	wire, through := s.kafkaWire()
	p := s.with(through).start()
	wire.hold("^Produce")
	s.contains(s.request(503, p.url()+"/v1/commands?wait=0s", string(deposit("k", "1"))), "may still run")
}

func TestWhoMayUseHTTP(t *testing.T) {
	s := newSite(t)
	record, guarded := string(deposit("k", "1")), []string{"/", "/metrics", "/console/live", "/console/console.js", "/v1/status", "/v1/accounts/acme/keys/k"}

	p := s.start()
	for _, headers := range [][]string{
		{"Origin", "http://other.example"}, {"Origin", "null"}, {"Sec-Fetch-Site", "cross-site"}, {"Sec-Fetch-Site", "same-site"},
		{"Host", "rebound.example:8080", "Sec-Fetch-Site", "same-origin"}, {"Host", "localhost.example"},
	} {
		s.request(403, p.url()+"/v1/commands", record, headers...)
	}
	for _, path := range guarded {
		s.request(403, p.url()+path, "", "Host", "rebound.example")
		s.request(403, p.url()+path, "", "Sec-Fetch-Site", "cross-site", "Sec-Fetch-Dest", "iframe")
	}
	s.request(200, p.url()+"/", "", "Sec-Fetch-Site", "cross-site", "Sec-Fetch-Dest", "document", "Host", "localhost:1")
	p.terminate()

	p = s.start("--http=0.0.0.0:0")
	for _, path := range guarded {
		s.request(403, p.url()+path, "")
	}
	s.request(403, p.url()+"/v1/commands", record, "Authorization", "Bearer ")
	s.request(200, p.url()+"/readyz", "")
	p.terminate()

	p = s.start("--http=0.0.0.0:0", "--http-token="+password)
	for _, path := range guarded {
		s.request(401, p.url()+path, "", "Authorization", "Bearer "+password+"x")
	}
	s.request(401, p.url()+"/v1/commands", record)
	s.request(200, p.url()+"/healthz", "")
	s.request(403, p.url()+"/v1/commands", record, "Authorization", "Bearer "+password, "Origin", "http://other.example")
	equal(s, s.passed(), 0)
	s.request(200, p.url()+"/v1/commands", record, "Authorization", "Bearer "+password, "Host", "ledger.example")
	s.request(200, strings.Replace(p.url(), "//", "//anyone:"+password+"@", 1)+"/metrics", "")
}
