// Package occurrence is for work that no one requested: a timer came due, a clock rule fired, a
// process started or stopped, another service announced something.
//
// An occurrence may be delivered more than once. Its handler is ordinary Go code on a goroutine of
// its own, and calls [Execute] for each effect that must happen once.
package occurrence

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/onceward/onceward/internal/decision"
	"github.com/onceward/onceward/internal/engine"
	"github.com/onceward/onceward/pkg/domain"
	"github.com/onceward/onceward/pkg/exec"
	"github.com/onceward/onceward/pkg/receipt"
)

type (
	// An Occurrence is one delivery. It has an ID, a Namespace with its Account, a Kind, a TriggerID,
	// RecordedAt and DueAt, the Attempt's number, and EffectKey(name).
	Occurrence = engine.Occurrence

	// A Handler is an occurrence's payload, with the method
	//
	//	Handle(ctx context.Context, o *Occurrence) error
	//
	// After an error it is called again, with a growing wait. Its context ends after five minutes.
	Handler = engine.Handler
)

// Handlers declares occurrence types by name. It is a part of a domain.
type Handlers map[string]Handler

// AddTo implements domain.Part.
func (h Handlers) AddTo(d domain.Domain) {
	for _, name := range slices.Sorted(maps.Keys(h)) {
		d.Occurrences = append(d.Occurrences, d.NewType(name, h[name]))
	}
}

// Execute runs a command once for this occurrence and effect name, however often either is
// delivered, and returns when its receipt has committed. The command runs as the system, with only
// the roles given. The error is nil exactly when the effect is settled, which a refusal also is.
//
// An effect name must be the same in every attempt, and unique within its occurrence.
func Execute(ctx context.Context, call domain.Call, o *Occurrence, effectName string, roles ...string) (receipt.Result, error) {
	return engine.Execute(ctx, call, o, effectName, roles)
}

// Errors of [Execute]. None leaves a receipt.
var (
	ErrNamespaceMismatch          = engine.ErrNamespaceMismatch
	ErrEffectReceiptsNotSupported = engine.ErrEffectReceiptsNotSupported
	ErrUnauthorized               = exec.ErrUnauthorized
	ErrRevisionConflict           = exec.ErrRevisionConflict
	ErrTimerChanged               = exec.ErrTimerChanged
	ErrNeedsFollowUp              = decision.ErrNeedsFollowUp
)

// Programming errors. Each reaches the occurrence's handler even if the command swallowed it, and
// leaves no receipt and no events.
var (
	ErrNestedExecute    = decision.ErrNestedExecute
	ErrEarlyCommit      = decision.ErrEarlyCommit
	ErrCompleteInEffect = decision.ErrCompleteInEffect
	ErrAppendInEffect   = decision.ErrAppendInEffect
)

// SetTimer raises an occurrence at a time, if the decision commits. It takes the place of the
// stream's timer with that key, which then never acts.
func SetTimer[S any](on *domain.Stream[S], key string, at time.Time, handler Handler) error {
	return decision.UnitOf(on.Context()).SetTimer(string(on.Ref()), key, at, handler)
}

// CancelTimer makes sure, if the decision commits, that the stream's timer with that key has no
// further effect, even if its handler is already running.
func CancelTimer[S any](on *domain.Stream[S], key string) {
	decision.UnitOf(on.Context()).CancelTimer(string(on.Ref()), key)
}
