package web

import (
	"errors"
	"net/http"
	"strconv"

	"github.com/onceward/onceward/pkg/envelope"
	"github.com/onceward/onceward/pkg/pgstore"
)

const maxEvents, maxEventBytes = 10000, 16 << 20

func namesOf(r *http.Request) (account, name string, err error) {
	account, name = r.PathValue("account"), r.PathValue("name")
	for _, text := range []string{account, name} {
		if problem := envelope.CheckName("", text); problem != nil {
			return "", "", failf(http.StatusBadRequest, "bad_request", "a name in the path %s", problem.Message)
		}
	}
	return account, name, nil
}

func (s *Site) getKey(w http.ResponseWriter, r *http.Request) error {
	account, key, err := namesOf(r)
	if err != nil {
		return err
	}
	report, missing, err := s.Deployment.InspectKey(r.Context(), account, key)
	if err != nil {
		return err
	} else if missing != nil {
		return writeJSON(w, http.StatusNotFound, missing)
	}
	return writeJSON(w, http.StatusOK, report)
}

func (s *Site) getStream(w http.ResponseWriter, r *http.Request) error {
	account, stream, err := namesOf(r)
	if err != nil {
		return err
	}
	events := maxEvents
	if r.URL.Query().Has("events") {
		if events, err = strconv.Atoi(r.URL.Query().Get("events")); err != nil || events < 0 || events > maxEvents {
			return failf(http.StatusBadRequest, "bad_request", "events must be a number from 0 to %d", maxEvents)
		}
	}
	report, err := s.Store.InspectStream(r.Context(), account, stream, events, maxEventBytes)
	if errors.Is(err, pgstore.ErrNotFound) {
		return failf(http.StatusNotFound, "not_found", "account %q has no stream %q", account, stream)
	} else if err != nil {
		return err
	}
	return writeJSON(w, http.StatusOK, report)
}

func (s *Site) getStatus(w http.ResponseWriter, r *http.Request) error {
	status, err := s.Deployment.Status(r.Context())
	if err != nil {
		return err
	}
	return writeJSON(w, http.StatusOK, status)
}
