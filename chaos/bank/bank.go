// Package bank is the other side of the external command. It is not idempotent: it pays
// as often as it is asked, and writes every request down.
package bank

import (
	"hash/crc32"
	"io"
	"net/http"
	"slices"
	"sync"

	"github.com/go-json-experiment/json"

	"github.com/onceward/onceward/chaos/wire"
)

// A Reply is what the bank did with a request.
type Reply string

// The replies.
const (
	Paid     Reply = "paid"
	Silent   Reply = "paid, and never answered"
	Declined Reply = "declined"
	Busy     Reply = "turned away" // the only one after which it may be asked again
)

// A Request is a line of the bank's log.
type Request struct {
	IdempotencyKey string
	Reply          Reply
}

// A Bank is an http.Handler. The zero value is ready.
type Bank struct {
	mu     sync.Mutex
	log    map[string][]Request // by reference
	voided map[string]bool
}

func (b *Bank) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var payment wire.Payload
	body, err := io.ReadAll(r.Body)
	if err != nil || json.Unmarshal(body, &payment) != nil {
		w.WriteHeader(http.StatusInternalServerError)
		return
	}
	switch b.decide(payment.Reference, r.Header.Get("Idempotency-Key")) {
	case Paid:
		w.WriteHeader(http.StatusNoContent)
	case Declined:
		w.WriteHeader(http.StatusPaymentRequired)
	case Busy:
		w.WriteHeader(http.StatusTooManyRequests)
	case Silent:
		if lot(payment.Reference)%2 == 0 {
			<-r.Context().Done() // the caller times out
		}
		panic(http.ErrAbortHandler) // breaks the connection
	}
}

// lot depends on the payment alone, so that a seed repeats the bank's replies too.
func lot(reference string) uint32 { return crc32.ChecksumIEEE([]byte(reference)) % 20 }

func (b *Bank) decide(reference, key string) Reply {
	b.mu.Lock()
	defer b.mu.Unlock()
	reply := Paid
	switch n := lot(reference); {
	case b.voided[reference], n < 3:
		reply = Declined
	case n < 5:
		reply = Silent
	case n < 7 && len(b.log[reference]) == 0:
		reply = Busy
	}
	if b.log == nil {
		b.log = map[string][]Request{}
	}
	b.log[reference] = append(b.log[reference], Request{key, reply})
	return reply
}

// Settle reports whether a payment was made, and declines it from now on: a frozen
// instance may still send it.
func (b *Bank) Settle(reference string) (paid bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.voided == nil {
		b.voided = map[string]bool{}
	}
	b.voided[reference] = true
	return HasPaid(b.log[reference])
}

// HasPaid reports whether any of the requests moved money.
func HasPaid(requests []Request) bool {
	return slices.ContainsFunc(requests, func(r Request) bool { return r.Reply == Paid || r.Reply == Silent })
}

// Log returns the requests so far, by reference.
func (b *Bank) Log() map[string][]Request {
	b.mu.Lock()
	defer b.mu.Unlock()
	log := make(map[string][]Request, len(b.log))
	for reference, requests := range b.log {
		log[reference] = slices.Clone(requests)
	}
	return log
}
