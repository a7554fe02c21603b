// Package stock is a second example domain: items with reservations that expire. It shows a unique
// claim, a timer, a read model in SQL and a transactional command.
package stock

import (
	"context"
	"errors"
	"time"

	"github.com/onceward/onceward/pkg/domain"
	"github.com/onceward/onceward/pkg/occurrence"
)

// Domain declares the stock.
var Domain = domain.New("stock",
	domain.Commands[Item]{
		"list": List{}, "receive": Receive{}, "reserve": Reserve{}, "ship": Ship{}, "cancel": Cancel{}, "receive_delivery": ReceiveDelivery{},
	},
	domain.Events[Item]{"listed": Listed{}, "received": Received{}, "reserved": Reserved{}, "shipped": Shipped{}, "cancelled": Cancelled{}},
	occurrence.Handlers{"reservation_expired": ReservationExpired{}},
	levels, deliveries,
)

// An Item is the state of one stream.
type Item struct {
	Barcode      string         `json:"barcode"`
	Available    int            `json:"available"`
	Reservations map[string]int `json:"reservations,omitempty"` // by order
}

// The events.
type (
	// Listed starts an item.
	Listed struct {
		Barcode string `json:"barcode"`
	}
	// Received adds to what is available.
	Received struct {
		Quantity int `json:"quantity"`
	}
	// Reserved sets some aside for an order.
	Reserved struct{ Reservation }
	// Shipped takes a reservation out of the stock.
	Shipped struct{ Reservation }
	// Cancelled makes a reservation available again.
	Cancelled struct{ Reservation }
)

// A Reservation is a quantity for an order.
type Reservation struct {
	Order    string `json:"order"`
	Quantity int    `json:"quantity"`
}

// Apply implements domain.Event.
func (e Listed) Apply(i *Item) { i.Barcode = e.Barcode }

// Apply implements domain.Event.
func (e Received) Apply(i *Item) { i.Available += e.Quantity }

// Apply implements domain.Event.
func (e Reserved) Apply(i *Item) {
	if i.Reservations == nil {
		i.Reservations = map[string]int{}
	}
	i.Available, i.Reservations[e.Order] = i.Available-e.Quantity, e.Quantity
}

// Apply implements domain.Event.
func (e Shipped) Apply(i *Item) { delete(i.Reservations, e.Order) }

// Apply implements domain.Event.
func (e Cancelled) Apply(i *Item) {
	i.Available += e.Quantity
	delete(i.Reservations, e.Order)
}

// List starts an item. No two items of an account have one barcode.
type List struct {
	Barcode string `json:"barcode"`
}

// Decide implements domain.Command.
func (c List) Decide(item *domain.Stream[Item]) error {
	if item.Revision() > 0 || item.State.Barcode != "" {
		return domain.Refuse("already_listed")
	}
	if c.Barcode == "" {
		return domain.RefuseMember("invalid_barcode", "barcode", "it is empty")
	}
	return errors.Join(item.Claim("barcode", c.Barcode), item.Emit(Listed(c)))
}

func checkQuantity(quantity int) error {
	if quantity < 1 || quantity > 1_000_000 {
		return domain.RefuseMember("invalid_quantity", "quantity", "it must be from 1 to 1,000,000")
	}
	return nil
}

// Receive adds to an item's stock.
type Receive struct {
	Quantity int `json:"quantity"`
}

// Validate runs before Decide.
func (c Receive) Validate() error { return checkQuantity(c.Quantity) }

// Decide implements domain.Command.
func (c Receive) Decide(item *domain.Stream[Item]) error {
	if item.State.Barcode == "" {
		return domain.Refuse("not_listed")
	}
	return item.Emit(Received(c))
}

// Reserve sets stock aside for an order, until it is shipped or cancelled or For has passed.
type Reserve struct {
	Reservation
	For domain.Duration `json:"for"`
}

// Validate runs before Decide.
func (c Reserve) Validate() error { return checkQuantity(c.Quantity) }

// Decide implements domain.Command.
func (c Reserve) Decide(item *domain.Stream[Item]) error {
	if _, exists := item.State.Reservations[c.Order]; exists {
		return domain.Refuse("already_reserved")
	}
	if c.Quantity > item.State.Available {
		return domain.Refusef("out_of_stock", "only %d are available", item.State.Available)
	}
	expiry := item.Now().Add(time.Duration(c.For))
	return errors.Join(item.Emit(Reserved{c.Reservation}), occurrence.SetTimer(item, c.Order, expiry, ReservationExpired{item.Ref(), c.Order}))
}

// Ship sends out what an order has reserved.
type Ship struct {
	Order string `json:"order"`
}

// Decide implements domain.Command.
func (c Ship) Decide(item *domain.Stream[Item]) error {
	reservation, err := endReservation(item, c.Order)
	return errors.Join(err, item.Emit(Shipped{reservation}))
}

// Cancel gives back what an order has reserved.
type Cancel struct {
	Order string `json:"order"`
}

// Decide implements domain.Command.
func (c Cancel) Decide(item *domain.Stream[Item]) error {
	reservation, err := endReservation(item, c.Order)
	return errors.Join(err, item.Emit(Cancelled{reservation}))
}

func endReservation(item *domain.Stream[Item], order string) (Reservation, error) {
	quantity, exists := item.State.Reservations[order]
	if !exists {
		return Reservation{}, domain.Refuse("not_reserved")
	}
	occurrence.CancelTimer(item, order)
	return Reservation{order, quantity}, nil
}

// ReservationExpired is a reservation's timer.
type ReservationExpired struct {
	Item  domain.Ref[Item] `json:"item"`
	Order string           `json:"order"`
}

// Handle implements occurrence.Handler.
func (r ReservationExpired) Handle(ctx context.Context, o *occurrence.Occurrence) error {
	_, err := occurrence.Execute(ctx, r.Item.Do(Cancel{r.Order}), o, "cancel")
	return err
}
