// Tickets sells the seats of a show, and never one too many.
package main

import (
	"github.com/onceward/onceward/pkg/cli"
	"github.com/onceward/onceward/pkg/domain"
)

// Show is the state of one stream.
type Show struct {
	Free int `json:"free"`
}

// SeatsAdded and SeatsSold are events. Only events change a state.
type (
	SeatsAdded struct {
		Seats int `json:"seats"`
	}
	SeatsSold struct {
		Seats int `json:"seats"`
	}
)

func (e SeatsAdded) Apply(s *Show) { s.Free += e.Seats }
func (e SeatsSold) Apply(s *Show)  { s.Free -= e.Seats }

// AddSeats and Sell are commands. Their fields are the payload.
type (
	AddSeats struct {
		Seats uint16 `json:"seats"`
	}
	Sell struct {
		Seats uint16 `json:"seats"`
	}
)

func (c AddSeats) Decide(show *domain.Stream[Show]) error {
	return show.Emit(SeatsAdded{int(c.Seats)})
}

func (c Sell) Decide(show *domain.Stream[Show]) error {
	if int(c.Seats) > show.State.Free {
		return domain.Refusef("sold_out", "only %d seats are free", show.State.Free)
	}
	return show.Emit(SeatsSold{int(c.Seats)})
}

var Domain = domain.New("show",
	domain.Commands[Show]{"add_seats": AddSeats{}, "sell": Sell{}},
	domain.Events[Show]{"seats_added": SeatsAdded{}, "seats_sold": SeatsSold{}},
)

func main() { cli.Main(Domain) }
