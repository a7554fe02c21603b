package domain_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/onceward/onceward/internal/decision"
	"github.com/onceward/onceward/pkg/domain"
	"github.com/onceward/onceward/pkg/envelope"
	"github.com/onceward/onceward/pkg/exectest"
)

type state struct{ N int }

type with[T any] struct{ Field T }

func (with[T]) Decide(*domain.Stream[state]) error { return nil }
func (with[T]) Apply(*state)                       {}

type otherEvent struct{}

func (otherEvent) Apply(*with[int]) {}

type wrongRole struct{ with[int] }

func (wrongRole) Role() []string { return []string{"admin"} }

type pointerGuard struct{ with[int] }

func (*pointerGuard) FollowUpOnly() {}

func TestMistakesInADeclarationAreFoundAtStart(t *testing.T) {
	for want, parts := range map[string][]domain.Part{
		"would be lost in JSON":   {domain.Events[state]{"e": with[struct{ hidden int }]{struct{ hidden int }{1}}}},
		"numbers rounded":         {domain.Events[state]{"e": with[map[string]any]{}}},
		"use domain.Duration":     {domain.Commands[state]{"c": with[time.Duration]{}}},
		"declared twice":          {domain.Events[state]{"e": with[int]{}, "f": with[int]{}}},
		"two state types":         {domain.Events[state]{"e": with[int]{}}, domain.Events[with[int]]{"f": otherEvent{}}},
		"one from 1 is needed":    {domain.Events[state]{"e": with[int]{}}, domain.Upcast(2, func(state) with[int] { return with[int]{} })},
		"not a declared event":    {domain.Upcast(1, func(state) with[int] { return with[int]{} })},
		"must be a func() string": {domain.Commands[state]{"c": wrongRole{}}},
		"with a value receiver":   {domain.Commands[state]{"c": pointerGuard{}}},
		"is nil":                  {domain.Commands[state]{"c": nil}},
	} {
		if _, err := decision.NewCatalog(domain.New("d", parts...)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

type line struct {
	Item  domain.Ref[state]
	Count int
	Note  string `json:"note,omitzero"`
}

func TestAPayloadMustHaveItsRequiredMembers(t *testing.T) {
	x := exectest.New(t, domain.New("d", domain.Commands[state]{"c": with[struct {
		Lines    []line
		IsUrgent bool
	}]{}}))
	for payload, member := range map[string]string{
		`{"field":{"is_urgent":false,"lines":[{"item":"i","count":0}]}}`:                                                     "",
		`{"field":{"is_urgent":true,"lines":[{"item":"i","count":2.0},{"item":"i","count":-1e2},{"item":"i","count":0.0}]}}`: "",
		`{}`:                          "payload/Field",
		`{"field":{"isUrgent":null}}`: "payload/Field/IsUrgent",
		`{"field":{"isUrgent":true,"lines":[{"item":"i"}]}}`:             "payload/Field/Lines/0/Count",
		`{"field":{"isUrgent":true,"lines":[{"item":"","count":1}]}}`:    "payload/Field/Lines/0/Item",
		`{"field":{"isUrgent":true,"is_urgent":false}}`:                  "payload/field/is_urgent",
		`{"field":{"isUrgent":true,"lines":[{"item":"i","count":1.5}]}}`: "payload/field/lines/0/count",
	} {
		x.WhenRecord(fmt.Sprintf(`{"account_id":"a","stream":"s","idempotency_key":%q,"type":"d.c","payload":%s}`, payload, payload))
		if member == "" {
			x.ThenOutcome(envelope.Committed)
		} else if got := x.ThenOutcome(envelope.Invalid).Result().Outcomes[0].Error; got.Member != member {
			t.Errorf("%s: got %+v, want %s", payload, got, member)
		}
	}
}
