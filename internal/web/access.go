package web

import (
	"crypto/sha256"
	"crypto/subtle"
	"net/http"
	"net/netip"
	"net/url"
	"strings"
)

// Access says who may use anything but the health checks.
type Access struct {
	Loopback bool   // the listener can be reached only from this machine
	Token    string // if set, every request needs it
}

var browserHeaders = map[string]string{
	"Content-Security-Policy":      "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src data:; form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
	"Cross-Origin-Opener-Policy":   "same-origin",
	"Cross-Origin-Resource-Policy": "same-origin",
	"X-Content-Type-Options":       "nosniff",
	"Referrer-Policy":              "no-referrer",
	"Cache-Control":                "no-store",
}

func (a Access) guard(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		for name, value := range browserHeaders {
			w.Header().Set(name, value)
		}
		refusal := a.refusal(r)
		if refusal == nil {
			next.ServeHTTP(w, r)
			return
		}
		if refusal.status == http.StatusUnauthorized {
			w.Header().Set("WWW-Authenticate", `Basic realm="Onceward: any user name, and the token as the password"`)
		}
		refusal.write(w)
	})
}

func (a Access) refusal(r *http.Request) *failure {
	switch {
	case isFromAnotherSite(r):
		return failf(http.StatusForbidden, "cross_site", "a page from another site cannot use this address")
	case a.Token != "" && !a.accepts(r):
		return failf(http.StatusUnauthorized, "token_required", "send the processor's http-token as Authorization: Bearer TOKEN")
	case a.Token != "":
		return nil
	case !a.Loopback:
		return failf(http.StatusForbidden, "token_required", "off loopback only the health checks are served, unless the processor has an http-token")
	case !namesLoopback(r.Host):
		// Another site can make its own name resolve to this machine, and the browser then trusts it.
		return failf(http.StatusForbidden, "token_required", "without an http-token, the host must be localhost or a loopback address")
	}
	return nil
}

var sameOrigin = http.NewCrossOriginProtection()

// isFromAnotherSite lets a link to the console through, as the page that has the link learns nothing.
func isFromAnotherSite(r *http.Request) bool {
	if r.Method == http.MethodGet && r.URL.Path == "/" && r.Header.Get("Sec-Fetch-Dest") == "document" {
		return false
	}
	site := r.Header.Get("Sec-Fetch-Site")
	return site == "cross-site" || site == "same-site" || sameOrigin.Check(r) != nil
}

func (a Access) accepts(r *http.Request) bool {
	_, token, basic := r.BasicAuth()
	if scheme, bearer, _ := strings.Cut(r.Header.Get("Authorization"), " "); !basic && strings.EqualFold(scheme, "Bearer") {
		token = strings.TrimSpace(bearer)
	}
	got, want := sha256.Sum256([]byte(token)), sha256.Sum256([]byte(a.Token))
	return subtle.ConstantTimeCompare(got[:], want[:]) == 1
}

func namesLoopback(host string) bool {
	name := (&url.URL{Host: host}).Hostname()
	address, _ := netip.ParseAddr(name) // what is not an address is not loopback
	return strings.EqualFold(name, "localhost") || address.IsLoopback()
}
