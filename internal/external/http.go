// Package external makes external commands' calls over HTTP.
package external

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"os"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/go-json-experiment/json/jsontext"
	"go.opentelemetry.io/otel/propagation"
	"golang.org/x/net/http/httpguts"

	"github.com/onceward/onceward/internal/decision"
	"github.com/onceward/onceward/pkg/domain"
)

const maxBodyBytes = 64 << 10

// HTTP is where and how an external command is posted. In URLs and headers' values, ${NAME} stands
// for an environment variable.
type HTTP struct {
	URL     string            `yaml:"url"`
	Headers map[string]string `yaml:"headers"`
	// A status that a list names is taken out of the defaults. One that none names is unknown.
	Committed []int `yaml:"committed"` // 200, 201, 204
	Rejected  []int `yaml:"rejected"`  // 400, 402, 422
	Parked    []int `yaml:"parked"`    // 401, 403, 404, 429: turned away unread
	// Idempotent lets recovery post again under the same Idempotency-Key; see domain.Idempotent.
	Idempotent bool       `yaml:"idempotent"`
	Reconcile  *Reconcile `yaml:"reconcile"`
}

// Reconcile is a URL that says, to a GET, what became of a call. In it, {key} stands for the call's
// Idempotency-Key. The statuses have no defaults, since a 200 may as well describe a failed payment.
type Reconcile struct {
	URL       string `yaml:"url"`
	Committed []int  `yaml:"committed"`
	Rejected  []int  `yaml:"rejected"`
}

// The client follows no redirect: one would turn the POST into a GET, or send it again.
var client = &http.Client{
	CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	// A connection that the server closes just as it is reused makes an outcome unknown, so few are kept for long.
	Transport: &http.Transport{Proxy: http.ProxyFromEnvironment, ForceAttemptHTTP2: true, MaxIdleConnsPerHost: 256, IdleConnTimeout: time.Second},
}

// Endpoint checks the configuration and reads its secrets.
func (h HTTP) Endpoint() (decision.Endpoint, error) {
	var errs []error
	expand := func(text string) string {
		return variable.ReplaceAllStringFunc(text, func(reference string) string {
			value := strings.TrimSpace(os.Getenv(reference[2 : len(reference)-1]))
			if value == "" {
				errs = append(errs, fmt.Errorf("the environment variable in %s is not set", reference))
			}
			return value
		})
	}
	headers := http.Header{}
	for name, value := range h.Headers {
		if headers.Set(name, expand(value)); !httpguts.ValidHeaderFieldName(name) || !httpguts.ValidHeaderFieldValue(headers.Get(name)) {
			errs = append(errs, fmt.Errorf("header %q has a character that HTTP does not allow", name))
		}
	}
	newTarget := func(method, address string, committed, rejected, parked []int) target {
		t := target{method, expand(address), headers, committed, rejected, parked}
		errs = append(errs, t.check())
		return t
	}

	named := slices.Concat(h.Committed, h.Rejected, h.Parked)
	orDefault := func(given []int, defaults ...int) []int {
		if given != nil {
			return given
		}
		return slices.DeleteFunc(defaults, func(status int) bool { return slices.Contains(named, status) })
	}
	endpoint := decision.Endpoint{Idempotent: h.Idempotent, Call: newTarget(http.MethodPost, h.URL,
		orDefault(h.Committed, 200, 201, 204), orDefault(h.Rejected, 400, 402, 422), orDefault(h.Parked, 401, 403, 404, 429)).ask}
	if r := h.Reconcile; r != nil {
		if len(r.Committed)+len(r.Rejected) == 0 {
			errs = append(errs, errors.New("reconcile must list the statuses that mean committed or rejected"))
		}
		endpoint.Reconcile = newTarget(http.MethodGet, r.URL, r.Committed, r.Rejected, nil).ask
	}
	return endpoint, errors.Join(errs...)
}

var variable = regexp.MustCompile(`\$\{\w+\}`)

type target struct {
	method, url                 string
	headers                     http.Header
	committed, rejected, parked []int
}

func (t target) check() error {
	if u, err := url.Parse(t.url); err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https" {
		return errors.New("a url must start with http:// or https:// and name a host") // it may hold a secret
	}
	statuses := slices.Sorted(slices.Values(slices.Concat(t.committed, t.rejected, t.parked)))
	for i, status := range statuses {
		if status < 200 || status > 599 || i > 0 && status == statuses[i-1] {
			return fmt.Errorf("status %d is not one, or is listed twice", status)
		}
	}
	return nil
}

func (t target) ask(ctx context.Context, _ decision.Value, attempt domain.Attempt) (domain.Answer, error) {
	// Until there is a connection nothing has been sent. No later signal proves either way.
	var connected atomic.Bool
	ctx = httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{GotConn: func(httptrace.GotConnInfo) { connected.Store(true) }})
	var body io.Reader
	if t.method == http.MethodPost {
		body = bytes.NewReader(attempt.Payload)
	}
	request, err := http.NewRequestWithContext(ctx, t.method, strings.ReplaceAll(t.url, "{key}", attempt.Key), body)
	if err != nil {
		return domain.Answer{}, domain.NotSent(withoutURL(err))
	}
	request.GetBody = nil // with it, net/http would silently resend when a reused connection breaks
	request.Header = t.headers.Clone()
	request.Header.Set("Content-Type", cmp.Or(t.headers.Get("Content-Type"), "application/json"))
	request.Header.Set("Idempotency-Key", attempt.Key)
	request.Header.Set("Onceward-Account", url.PathEscape(attempt.Account))
	propagation.TraceContext{}.Inject(ctx, propagation.HeaderCarrier(request.Header))

	response, err := client.Do(request)
	if err != nil && !connected.Load() {
		return domain.Answer{}, domain.NotSent(withoutURL(err))
	} else if err != nil {
		return domain.Answer{}, withoutURL(err)
	}
	defer response.Body.Close()
	return t.read(response)
}

// read goes by the status alone. A body that is cut short or is not JSON is left out.
func (t target) read(response *http.Response) (answer domain.Answer, err error) {
	status := fmt.Errorf("the other system answered %d", response.StatusCode)
	switch {
	case slices.Contains(t.committed, response.StatusCode):
		answer = domain.Yes(nil)
	case slices.Contains(t.rejected, response.StatusCode):
		answer = domain.No("external_rejected", status.Error())
	case slices.Contains(t.parked, response.StatusCode):
		return answer, domain.NotSent(status)
	default:
		return answer, status
	}
	if body, err := io.ReadAll(io.LimitReader(response.Body, maxBodyBytes+1)); err == nil && jsontext.Value(body).IsValid() {
		answer.Body = body
	}
	return answer, nil
}

// withoutURL keeps a secret in the address out of results and logs.
func withoutURL(err error) error {
	if wrapped, ok := errors.AsType[*url.Error](err); ok {
		return wrapped.Err
	}
	return err
}
