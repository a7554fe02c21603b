// Bank is a fake bank for trying payouts. What it does depends on the payout's "to": it refuses
// "closed", pays "slow" but never answers, and pays any other. GET /payouts/KEY says 200 if it has paid.
package main

import (
	"flag"
	"log"
	"net"
	"net/http"
	"sync"
	"time"

	"github.com/go-json-experiment/json"
)

type payout struct {
	To       string `json:"to"`
	Amount   string `json:"amount"`
	Currency string `json:"currency"`
}

type bank struct{ paid sync.Map }

func (b *bank) pay(w http.ResponseWriter, r *http.Request) {
	var p payout
	if err := json.UnmarshalRead(r.Body, &p); err != nil || p.To == "closed" {
		w.WriteHeader(http.StatusUnprocessableEntity)
		return
	}
	b.paid.Store(r.Header.Get("Idempotency-Key"), p)
	log.Printf("paid %q to %q", p.Amount+" "+p.Currency, p.To)
	if p.To == "slow" {
		<-r.Context().Done()
	}
}

func (b *bank) lookUp(w http.ResponseWriter, r *http.Request) {
	if _, paid := b.paid.Load(r.PathValue("key")); !paid {
		w.WriteHeader(http.StatusNotFound)
	}
}

func main() {
	address := flag.String("listen", "127.0.0.1:8090", "the address to listen on")
	flag.Parse()
	listener, err := net.Listen("tcp", *address)
	if err != nil {
		log.Fatal(err)
	}
	log.Printf("listening on http://%s", listener.Addr())
	b := new(bank)
	http.HandleFunc("POST /payouts", b.pay)
	http.HandleFunc("GET /payouts/{key}", b.lookUp)
	log.Fatal((&http.Server{ReadHeaderTimeout: 10 * time.Second}).Serve(listener))
}
