package integration

import (
	"context"
	"flag"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"
)

var screenshots = flag.String("screenshots", "", "a `folder` for pictures of the console")

// A browser is a tab of Chromium.
type browser struct {
	*site
	tab context.Context
}

func (s *site) browser() browser {
	s.Helper()
	options := append(chromedp.DefaultExecAllocatorOptions[:], chromedp.ExecPath(tool(s.T, "chromium")), chromedp.WindowSize(1280, 900),
		chromedp.Flag("disable-component-update", true), chromedp.Flag("no-sandbox", os.Geteuid() == 0),
		chromedp.Flag("host-resolver-rules", "MAP rebound.example 127.0.0.1, MAP other.example 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"))
	allocator, closeBrowser := chromedp.NewExecAllocator(s.ctx, options...)
	tab, closeTab := chromedp.NewContext(allocator)
	s.Cleanup(func() { closeTab(); closeBrowser() })
	return browser{s, tab}
}

func (b browser) do(actions ...chromedp.Action[chromedp.Void]) {
	b.Helper()
	b.must(chromedp.Do(b.tab, actions...))
}

func (b browser) holds(script string) bool {
	b.Helper()
	holds, err := chromedp.Run(b.tab, chromedp.Evaluate[bool](script))
	b.must(err)
	return holds
}

// shows waits until an element's text has all the parts.
func (b browser) shows(selector string, parts ...string) {
	b.Helper()
	for _, part := range parts {
		b.until(fmt.Sprintf("%s shows %q", selector, part), func() bool {
			text, err := chromedp.Run(b.tab, chromedp.Evaluate[string](fmt.Sprintf(`document.querySelector(%q)?.innerText ?? ""`, selector)))
			return err == nil && strings.Contains(text, part) // it fails while a page loads
		})
	}
}

func (b browser) search(name string) {
	b.Helper()
	b.do(chromedp.Evaluate[chromedp.Void](fmt.Sprintf(`document.forms[0].q.value = %q; document.forms[0].account.value = ""`, name)))
	_, err := chromedp.RunResponse(b.tab, chromedp.Click(chromedp.CSS("button")))
	b.must(err)
}

func (b browser) screenshot(name string) {
	b.Helper()
	if *screenshots != "" {
		picture, err := chromedp.Run(b.tab, chromedp.FullScreenshot(100))
		b.must(err)
		b.must(os.WriteFile(filepath.Join(*screenshots, name+".png"), picture, 0o644))
	}
}

func TestTheConsole(t *testing.T) {
	s := newSite(t)
	b := s.browser()
	bank, _ := s.bank(func(w http.ResponseWriter, r *http.Request) {
		w.WriteHeader(map[bool]int{true: http.StatusTooManyRequests, false: http.StatusBadGateway}[r.URL.Path == "/busy"])
	})
	p := s.start("--external", "bank.pay="+bank, "--external", "bank.busy="+bank+"/busy", "--http-token", password)
	s.cli(0, "send", s.file("opening.jsonl", opening))
	s.send(deposit("large", "12345678901234567.89"), "committed@4")
	b.do(chromedp.Navigate(strings.Replace(p.url(), "//", "//anyone:"+password+"@", 1)))

	// These come after the page has loaded.
	const markup = `<img src=x onerror=document.title='run'></td><script>document.title='run'</script>`
	s.askToTransfer("c")
	s.send(wallet("hold", "b", "hold", `{"hold_id":"h","amount":1,"expires_in":"24h"}`), "committed@4")
	s.send([]byte(`{"account_id":"acme","stream":"payout/1","idempotency_key":"unsure","type":"bank.pay"}`), "outcome_unknown")
	s.send(fmt.Appendf(nil, `{"account_id":"acme","stream":%q,"actor":%[1]q,"idempotency_key":%[1]q,"type":"bank.busy"}`, markup), "parked:not_sent")
	s.send(fmt.Appendf(nil, `{"account_id":"acme","stream":"s","idempotency_key":"misspelt","type":%q}`, markup), "invalid")
	b.shows("#parked", markup, "retrying", "answered 429")
	b.shows("#unknown", "unsure", "answered 502")
	b.shows("#cards", "EUR to wallet/")
	b.shows("#timers", "wallet.hold_expired")
	b.shows("#letters", markup)

	sent := 0
	b.until("the charts show the load", func() bool {
		sent++
		s.produce(s.Commands, 1, wallet(fmt.Sprint(sent), "b", "deposit", `{"amount":1}`))
		return b.holds(`/^[1-9]/.test(document.querySelector("#throughput output").innerText) && /p99 \d/.test(document.querySelector("#latency output").innerText) &&
			[...document.querySelectorAll("figure path")].filter(path => path.getAttribute("d").includes("L")).length === 4`)
	})

	b.search(" pay ")
	b.shows("#found", "in acme", "partition", "offset 3", "wallet.transfer on wallet/a", "committed, at revision 3", "Published", `"amount":"12.50"`)
	b.screenshot("key")
	b.search("wallet/a")
	b.shows("#found", `"balance":"12345678901234655.39"`, `"amount":"12345678901234567.89"`)
	b.screenshot("stream")
	b.search("misspelt")
	b.shows("#found", "not seen", "Turned away", "unknown command type")
	b.search("nothing")
	b.shows("#found", "not seen", "the lag is")
	b.search(markup)
	b.shows("#found", "Key "+markup, "from "+markup, "It is retrying")
	equal(s, b.holds(`document.title === "run" || document.querySelector("img, body script") !== null`), false)
	b.do(chromedp.EmulateViewport(420, 800))
	b.screenshot("narrow")

	p.terminate()
	b.shows("body", "The processor does not answer")
}

func TestAPageFromAnotherSiteCannotUseTheProcessor(t *testing.T) {
	s := newSite(t)
	b, base := s.browser(), s.start().url()
	s.open("a")
	other := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprintf(w, `<body><script>
			const send = fetch("%s/v1/commands", {method: "POST", mode: "no-cors", body: %q});
			const read = fetch("%[1]s/v1/accounts/acme/streams/wallet/a");
			Promise.allSettled([send, read]).then(tries => document.body.innerText = "reading was " + tries[1].status);
		</script>`, base, deposit("forged", "1"))
	}))
	defer other.Close()
	for _, page := range []string{other.URL, strings.Replace(other.URL, "127.0.0.1", "other.example", 1)} {
		b.do(chromedp.Navigate(page))
		b.shows("body", "reading was rejected")
	}
	b.do(chromedp.Navigate(strings.Replace(base, "127.0.0.1", "rebound.example", 1)))
	b.shows("body", "must be localhost")
	_, sent := s.sent()
	equal(s, sent, 2)
}
