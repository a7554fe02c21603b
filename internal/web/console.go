package web

import (
	"bytes"
	"cmp"
	"context"
	"embed"
	"errors"
	"html/template"
	"net/http"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/onceward/onceward/internal/metrics"
	"github.com/onceward/onceward/pkg/envelope"
	"github.com/onceward/onceward/pkg/pgstore"
)

const (
	listRows       = 25
	streamEvents   = 50
	streamBytes    = 2 << 20
	searchAccounts = 10
	shownChars     = 20000 // of a state or a payload
)

//go:embed console/console.css console/console.js
var consoleFiles embed.FS

//go:embed console/page.html
var pageText string

// The server writes all users' text into the page. So the template escapes it, and no amount passes
// through a JavaScript number.
var page = template.Must(template.New("page").Funcs(template.FuncMap{
	"json": func(value jsontext.Value) string { return envelope.Clip(string(value), shownChars) },
}).Parse(pageText))

type console struct {
	Name, Query, Account string
	Problem              string // with the search
	Found                []found
	More                 bool // accounts may have the name
	Lists                lists
}

// found is what one account has under the name that was searched for.
type found struct {
	Account, Name string
	Key           *pgstore.KeyReport
	Missing       *pgstore.NotSeen
	Stream        *pgstore.StreamReport
}

type lists struct {
	Status  pgstore.Status
	Parked  []pgstore.HeldReport
	Unknown []pgstore.UnknownReport
	Cards   []pgstore.CardReport
	Timers  []pgstore.TimerReport
	Letters []pgstore.Letter
}

func (s *Site) getConsole(w http.ResponseWriter, r *http.Request) (err error) {
	c := console{Name: s.Name, Query: r.FormValue("q"), Account: r.FormValue("account")}
	if c.Lists, err = s.readLists(r.Context()); err != nil {
		return err
	}
	err = s.search(r.Context(), &c)
	// Names are compared byte for byte, but one that was pasted often brings a space along.
	if query, account := strings.TrimSpace(c.Query), strings.TrimSpace(c.Account); err == nil && !c.hasFinds() && query+account != c.Query+c.Account {
		c.Query, c.Account, c.Found = query, account, nil
		err = s.search(r.Context(), &c)
	}
	if err != nil {
		return err
	}
	return render(w, "page", c)
}

func (c *console) hasFinds() bool {
	return len(c.Found) > 1 || len(c.Found) == 1 && (c.Found[0].Key != nil || c.Found[0].Stream != nil)
}

func (s *Site) search(ctx context.Context, c *console) (err error) {
	if c.Query == "" {
		return nil
	}
	if problem := cmp.Or(envelope.CheckName("", c.Query), envelope.CheckName("", cmp.Or(c.Account, "any"))); problem != nil {
		c.Problem = "That name " + problem.Message + "."
		return nil
	}
	accounts := []string{c.Account}
	if c.Account == "" {
		if accounts, err = s.Store.AccountsWith(ctx, c.Query, searchAccounts); err != nil {
			return err
		}
	}
	if c.More = len(accounts) == searchAccounts; len(accounts) == 0 {
		accounts = []string{""}
	}
	for _, account := range accounts {
		f := found{Account: account, Name: c.Query}
		if f.Stream, err = s.Store.InspectStream(ctx, account, c.Query, streamEvents, streamBytes); err != nil && !errors.Is(err, pgstore.ErrNotFound) {
			return err
		}
		if f.Key, f.Missing, err = s.Deployment.InspectKey(ctx, account, c.Query); err != nil {
			return err
		}
		c.Found = append(c.Found, f)
	}
	return nil
}

func appendTo[T any](list *[]T) func(T) error {
	return func(row T) error {
		*list = append(*list, row)
		return nil
	}
}

func (s *Site) readLists(ctx context.Context) (l lists, err error) {
	var statusErr, timersErr, lettersErr error
	l.Status, statusErr = s.Deployment.Status(ctx)
	l.Timers, timersErr = s.Store.Timers(ctx, listRows)
	l.Letters, lettersErr = s.Store.LatestLetters(ctx, listRows)
	err = cmp.Or(statusErr, timersErr, lettersErr,
		s.Store.Parked(ctx, pgstore.Filter{For: pgstore.Retry}, listRows, appendTo(&l.Parked)),
		s.Store.Unknown(ctx, listRows, appendTo(&l.Unknown)),
		s.Store.Cards(ctx, listRows, appendTo(&l.Cards)))
	return l, err
}

func (s *Site) getLists(w http.ResponseWriter, r *http.Request) error {
	l, err := s.readLists(r.Context())
	if err != nil {
		return err
	}
	return render(w, "lists", l)
}

// getLive gives totals, which the page turns into rates.
func (s *Site) getLive(w http.ResponseWriter, r *http.Request) error {
	status, err := s.Deployment.Status(r.Context())
	if err != nil {
		return err
	}
	live := struct {
		Status  pgstore.Status   `json:"status"`
		Latency []metrics.Bucket `json:"latency"`
		Records uint64           `json:"records"`
	}{Status: status}
	live.Latency, live.Records = s.Metrics.Latency()
	return writeJSON(w, http.StatusOK, live)
}

func render[T console | lists](w http.ResponseWriter, name string, data T) error {
	var html bytes.Buffer
	if err := page.ExecuteTemplate(&html, name, data); err != nil {
		return err
	}
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	_, _ = html.WriteTo(w) // the caller may have gone
	return nil
}
