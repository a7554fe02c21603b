package main

import (
	"testing"

	"github.com/onceward/onceward/pkg/domain"
	"github.com/onceward/onceward/pkg/exectest"
)

func TestSell(t *testing.T) {
	const hamlet domain.Ref[Show] = "show/hamlet"
	exectest.New(t, Domain).Given(hamlet.Has(SeatsAdded{3})).
		When(hamlet.Do(Sell{2})).Then(hamlet.Has(SeatsSold{2})).
		WhenRedelivered().Then(). // the same key again sells nothing
		When(hamlet.Do(Sell{2})).ThenRefused("sold_out")
}
