// Package web is all that an instance serves over HTTP: health checks, metrics, the routes for
// callers with no Kafka client, and the console.
package web

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"path"
	"time"

	"github.com/go-json-experiment/json"

	"github.com/onceward/onceward/internal/metrics"
	"github.com/onceward/onceward/pkg/client"
	"github.com/onceward/onceward/pkg/envelope"
	"github.com/onceward/onceward/pkg/pgstore"
)

// A Deployment answers what takes both Postgres and Kafka.
type Deployment interface {
	Status(context.Context) (pgstore.Status, error)
	InspectKey(ctx context.Context, account, key string) (*pgstore.KeyReport, *pgstore.NotSeen, error)
}

// A Site is one instance's routes.
type Site struct {
	Name       string
	Deployment Deployment
	Store      *pgstore.Store
	Client     client.Config
	Metrics    *metrics.Metrics
	Ready      func() bool
	Access     Access
	Log        *slog.Logger

	sender  *sender
	readers chan struct{}
}

// Requests that read share the processor's pool, and must leave its commits their connections.
const maxReaders = 4

// A caller that reads its answer slowly gives up its place after this.
const readerTimeout = 20 * time.Second

// Handler returns the routes. Close releases what they hold.
func (s *Site) Handler() http.Handler {
	s.sender, s.readers = newSender(s.Client), make(chan struct{}, maxReaders)

	guarded := http.NewServeMux()
	guarded.Handle("GET /metrics", s.Metrics.Handler())
	guarded.HandleFunc("POST /v1/commands", s.postCommands)
	guarded.HandleFunc("GET /v1/accounts/{account}/keys/{name...}", s.reading(s.getKey))
	guarded.HandleFunc("GET /v1/accounts/{account}/streams/{name...}", s.reading(s.getStream))
	guarded.HandleFunc("GET /v1/status", s.reading(s.getStatus))
	guarded.HandleFunc("/v1/commands", func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Allow", http.MethodPost)
		failf(http.StatusMethodNotAllowed, "bad_request", "commands are sent with POST").write(w)
	})
	guarded.HandleFunc("/v1/", func(w http.ResponseWriter, _ *http.Request) {
		failf(http.StatusNotFound, "no_such_route", "there are POST /v1/commands, GET /v1/status and GET /v1/accounts/ACCOUNT/keys/KEY or .../streams/STREAM").write(w)
	})
	guarded.HandleFunc("GET /{$}", s.reading(s.getConsole))
	guarded.HandleFunc("GET /console/lists", s.reading(s.getLists))
	guarded.HandleFunc("GET /console/live", s.reading(s.getLive))
	guarded.Handle("GET /console/", http.FileServerFS(consoleFiles))

	routes := http.NewServeMux()
	routes.Handle("/", s.Access.guard(guarded))
	routes.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { _, _ = fmt.Fprintln(w, "ok") })
	routes.HandleFunc("GET /readyz", func(w http.ResponseWriter, _ *http.Request) {
		if !s.Ready() {
			http.Error(w, "not a member of the consumer group", http.StatusServiceUnavailable)
			return
		}
		_, _ = fmt.Fprintln(w, "ok")
	})
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		// The mux would redirect to the tidied path, which names another key.
		if sent := r.URL.EscapedPath(); path.Clean(sent) != sent && path.Clean(sent)+"/" != sent {
			failf(http.StatusBadRequest, "bad_request", "the path has an empty or a dot segment; percent-encode the slashes in a name").write(w)
			return
		}
		routes.ServeHTTP(w, r)
	})
}

// Close ends the connections to Kafka.
func (s *Site) Close() { s.sender.close() }

// A failure is an error that has its own status and code.
type failure struct {
	status  int
	problem envelope.Problem
}

func (f *failure) Error() string { return f.problem.Message }

func failf(status int, code, format string, args ...any) *failure {
	return &failure{status, *envelope.NewProblem(code, "", fmt.Sprintf(format, args...))}
}

func (f *failure) write(w http.ResponseWriter) {
	_ = writeJSON(w, f.status, struct { // a problem is always valid JSON
		Error envelope.Problem `json:"error"`
	}{f.problem})
}

// reading takes one of the readers' places for a route, and answers its error.
func (s *Site) reading(route func(http.ResponseWriter, *http.Request) error) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		select {
		case s.readers <- struct{}{}:
			defer func() { <-s.readers }()
		case <-r.Context().Done():
			return
		}
		ctx, cancel := context.WithTimeout(r.Context(), readerTimeout/2)
		defer cancel()
		_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(readerTimeout)) // the server supports it
		err := route(w, r.WithContext(ctx))
		if own, ok := errors.AsType[*failure](err); ok {
			own.write(w)
		} else if err != nil && r.Context().Err() == nil {
			s.Log.Warn("cannot answer a request", "route", r.Pattern, "error", err)
			failf(http.StatusServiceUnavailable, "unavailable", "cannot read the database; the processor's log has the cause").write(w)
		}
	}
}

func writeJSON[T any](w http.ResponseWriter, status int, value T) error {
	data, err := json.Marshal(value)
	if err != nil {
		return err
	}
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_, _ = w.Write(append(data, '\n')) // the caller may have gone
	return nil
}
