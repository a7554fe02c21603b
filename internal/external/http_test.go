package external

import (
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/onceward/onceward/internal/decision"
	"github.com/onceward/onceward/pkg/domain"
)

func verdict(t *testing.T, ask decision.Ask, payload string) string {
	t.Helper()
	answer, err := ask(t.Context(), nil, domain.Attempt{Key: "key-1", Account: "a\r\nb", Payload: []byte(payload)})
	switch {
	case err != nil && strings.Contains(err.Error(), "hush"):
		t.Errorf("the secret is in %q", err)
	case errors.Is(err, decision.ErrNotSent):
		return "parked"
	case err != nil:
		return "unknown"
	}
	return string(answer.Status)
}

func endpoint(t *testing.T, config HTTP) decision.Endpoint {
	t.Helper()
	e, err := config.Endpoint()
	if err != nil {
		t.Fatal(err)
	}
	return e
}

// bank answers with the status that is posted to it, and hangs up on 0.
func bank(t *testing.T) (url string, requests *atomic.Int32) {
	requests = new(atomic.Int32)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		requests.Add(1)
		body, _ := io.ReadAll(r.Body)
		status, _ := strconv.Atoi(string(body))
		switch {
		case r.Method == http.MethodGet && r.URL.Path == "/calls/key-1" && r.Header.Get("Authorization") == "Bearer hush":
			status = http.StatusGone
		case status == 0 || r.Header.Get("Idempotency-Key") != "key-1":
			panic(http.ErrAbortHandler)
		}
		w.Header().Set("Location", "/elsewhere")
		w.WriteHeader(status)
	}))
	t.Cleanup(server.Close)
	return server.URL, requests
}

func TestEachCallIsOneRequest(t *testing.T) {
	url, requests := bank(t)
	call := endpoint(t, HTTP{URL: url + "?token=hush"}).Call
	for want, statuses := range map[string]string{
		"committed": "200 201 204", "rejected": "400 402 422", "parked": "401 403 404 429", "unknown": "202 301 302 303 307 308 409 500 503 0",
	} {
		for status := range strings.FieldsSeq(statuses) {
			verdict(t, call, "200") // leaves a connection to be reused
			requests.Store(0)
			if got := verdict(t, call, status); got != want || requests.Load() != 1 {
				t.Errorf("%s: %s after %d requests, want %s after one", status, got, requests.Load(), want)
			}
		}
	}
}

func TestAConnectionThatCannotBeMadeSentNothing(t *testing.T) {
	server := httptest.NewServer(nil)
	server.Close()
	if got := verdict(t, endpoint(t, HTTP{URL: server.URL + "?token=hush"}).Call, "200"); got != "parked" {
		t.Errorf("got %s", got)
	}
}

func TestConfiguredStatusesSecretsAndReconciler(t *testing.T) {
	t.Setenv("BANK_TOKEN", "hush\n")
	url, _ := bank(t)
	e := endpoint(t, HTTP{
		URL: url, Headers: map[string]string{"Authorization": "Bearer ${BANK_TOKEN}"}, Rejected: []int{404},
		Reconcile: &Reconcile{URL: url + "/calls/{key}", Rejected: []int{410}},
	})
	got := []string{verdict(t, e.Call, "404"), verdict(t, e.Call, "400"), verdict(t, e.Call, "401"), verdict(t, e.Reconcile, "")}
	if strings.Join(got, " ") != "rejected unknown parked rejected" {
		t.Errorf("got %v", got)
	}
	for want, config := range map[string]HTTP{
		"${NO_SUCH_TOKEN} is not set": {URL: url, Headers: map[string]string{"Authorization": "${NO_SUCH_TOKEN}"}},
		"must start with http":        {URL: "bank:8080"},
		"listed twice":                {URL: url, Committed: []int{200}, Parked: []int{200}},
		"must list the statuses":      {URL: url, Reconcile: &Reconcile{URL: url}},
	} {
		if _, err := config.Endpoint(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}
