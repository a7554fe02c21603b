package stock

import (
	"testing"
	"time"

	"github.com/onceward/onceward/pkg/domain"
	"github.com/onceward/onceward/pkg/envelope"
	"github.com/onceward/onceward/pkg/exectest"
)

const pen, ink domain.Ref[Item] = "item/pen", "item/ink"

func TestABarcodeBelongsToOneItem(t *testing.T) {
	exectest.New(t, Domain).
		When(pen.Do(List{"4006381333931"})).Then(pen.Has(Listed{"4006381333931"})).
		When(ink.Do(List{"4006381333931"})).ThenRefused("already_claimed")
}

func TestAReservationIsShippedOrExpires(t *testing.T) {
	const tenMinutes = domain.Duration(10 * time.Minute)
	exectest.New(t, Domain).Given(pen.Has(Listed{"1"}, Received{5})).
		When(pen.Do(Reserve{Reservation{"first", 3}, tenMinutes}), pen.Do(Reserve{Reservation{"second", 2}, tenMinutes})).ThenOutcome(envelope.Committed).
		When(pen.Do(Reserve{Reservation{"third", 1}, tenMinutes})).ThenRefused("out_of_stock").
		When(pen.Do(Ship{"first"})).Then(pen.Has(Shipped{Reservation{"first", 3}})).
		WhenTimePasses(time.Hour).Then(pen.Has(Cancelled{Reservation{"second", 2}})).
		When(pen.Do(Ship{"second"})).ThenRefused("not_reserved")
}
