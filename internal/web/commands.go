package web

import (
	"context"
	"errors"
	"io"
	"net/http"
	"time"

	"github.com/go-json-experiment/json/jsontext"
	"go.opentelemetry.io/otel/propagation"

	"github.com/onceward/onceward/pkg/client"
	"github.com/onceward/onceward/pkg/envelope"
)

const (
	// MaxWait is the longest that a caller can wait for a result.
	MaxWait     = time.Minute
	defaultWait = 10 * time.Second
	// However short the wait, Kafka gets this long to acknowledge the record.
	acceptWait = 10 * time.Second
)

const resendAdvice = "it may still run, and sending it again is safe"

func (s *Site) postCommands(w http.ResponseWriter, r *http.Request) {
	if refusal := s.send(w, r); refusal != nil {
		if refusal.status == http.StatusServiceUnavailable {
			w.Header().Set("Retry-After", "1")
		}
		refusal.write(w)
	}
}

func (s *Site) send(w http.ResponseWriter, r *http.Request) *failure {
	wait, refusal := waitOf(r)
	if refusal != nil {
		return refusal
	}
	weight, refusal := s.sender.admit(r.ContentLength)
	if refusal != nil {
		return refusal
	}
	defer s.sender.budget.Release(weight)
	body, refusal := readBody(w, r)
	if refusal != nil {
		return refusal
	}
	ctx, cancel := context.WithTimeout(propagation.TraceContext{}.Extract(r.Context(), propagation.HeaderCarrier(r.Header)), max(wait, acceptWait))
	defer cancel()
	kafka, release, err := s.sender.acquire(ctx)
	if err != nil {
		s.Log.Warn("cannot send a command for an HTTP caller", "error", err)
		return failf(http.StatusServiceUnavailable, "unavailable", "nothing was sent: %v", err)
	}
	defer release()

	began, pending := time.Now(), kafka.Start(ctx, client.KeyOf(body), body)
	if err := pending.Accepted(ctx); err != nil {
		return failf(http.StatusServiceUnavailable, "unavailable", "Kafka has not acknowledged the record (%v); %s", err, resendAdvice)
	}
	waiting, stopWaiting := context.WithDeadline(ctx, began.Add(wait))
	defer stopWaiting()
	if reply, err := pending.First(waiting); err == nil {
		_ = writeJSON(w, http.StatusOK, reply.JSON) // it has just been decoded
	} else {
		_ = writeJSON(w, http.StatusAccepted, jsontext.Value(`{"accepted":true,"message":"the record is in Kafka and will run; send it again, or look its key up, for the result"}`))
	}
	return nil
}

func waitOf(r *http.Request) (time.Duration, *failure) {
	if !r.URL.Query().Has("wait") {
		return defaultWait, nil
	}
	wait, err := time.ParseDuration(r.URL.Query().Get("wait"))
	if err != nil || wait < 0 || wait > MaxWait {
		return 0, failf(http.StatusBadRequest, "bad_request", "wait must be a duration from 0s to 60s, such as 2s")
	}
	return wait, nil
}

var errTooLarge = failf(http.StatusRequestEntityTooLarge, "too_large", "a record has at most %d bytes", envelope.MaxRecordBytes)

func readBody(w http.ResponseWriter, r *http.Request) ([]byte, *failure) {
	if encoding := r.Header.Get("Content-Encoding"); encoding != "" && encoding != "identity" {
		return nil, failf(http.StatusUnsupportedMediaType, "bad_request", "the body must not be compressed")
	}
	if r.Header.Get("Ce-Specversion") != "" {
		return nil, failf(http.StatusUnsupportedMediaType, "bad_request", "send a CloudEvent in structured mode, with its attributes in the body")
	}
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, envelope.MaxRecordBytes))
	if _, large := errors.AsType[*http.MaxBytesError](err); large {
		return nil, errTooLarge
	} else if err != nil {
		return nil, failf(http.StatusBadRequest, "bad_request", "nothing was sent, since the body is not whole: %v", err)
	}
	return body, nil
}
